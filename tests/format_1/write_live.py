"""Write live.zip: the folder of a live run that was killed, with checkpoints and spools.

It was run once, with release 0.1.0 on the path, and is kept to show what the fixture holds.
"""

import os
import pty
import subprocess
import sys
import tempfile
import time
import tty
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZIP_LZMA, ZipFile

import numpy as np
import psutil

from streamreg_nodes import Publisher

CONFIG = """
[nodes.gauge]
kind = "live"
url = "serial://port"
process = "all"

[nodes.tone]
kind = "sinusoids"
input = "gauge"
frequencies = [1.0]
window = 20
penalty = 0.0
process = "all"

[nodes.amplitudes]
kind = "file"
input = "tone"
path = "tone.csv"
process = "all"

[nodes.radio]
kind = "live"
url = "zmq+ipc://radio"
process = "all"

[nodes.copy]
kind = "file"
input = "radio"
path = "radio.csv"
process = "all"
"""
START = 1_700_000_000
CHECKPOINTED = 40
SPOOLED = 60


def lines(start, stop):
    rows = (f"{START + k / 10},{np.cos(2 * np.pi * k / 10):.6f}\n" for k in range(start, stop))
    return "".join(rows).encode()


@contextmanager
def serial_port(folder):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    (folder / "port").symlink_to(os.ttyname(theirs))
    yield ours
    (folder / "port").unlink()
    os.close(ours)
    os.close(theirs)


def await_rows(folder, count):
    paths = [folder / "tone.csv", folder / "radio.csv"]
    while not all(path.exists() and path.read_text().count("\n") > count for path in paths):
        time.sleep(0.005)


def write(archive, folder):
    (folder / "pipeline.toml").write_text(CONFIG)
    command = [sys.executable, "-P", "-m", "streamreg_nodes", "run", "pipeline.toml"]
    with serial_port(folder) as port, Publisher(f"ipc://{folder}/radio", 100) as radio:
        run = psutil.Process(subprocess.Popen(command, cwd=folder).pid)
        radio.wait_for_readers()
        time.sleep(3)
        os.write(port, b"time,level\n" + lines(0, CHECKPOINTED))
        radio.send(np.arange(CHECKPOINTED))
        await_rows(folder, CHECKPOINTED)
        time.sleep(4.2)
        os.write(port, lines(CHECKPOINTED, SPOOLED))
        radio.send(np.arange(CHECKPOINTED, SPOOLED))
        await_rows(folder, SPOOLED)
        for process in [*run.children(recursive=True), run]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    for path in [*folder.glob("*.csv"), *folder.glob("*.state/*"), folder / "pipeline.toml"]:
        name = str(path.relative_to(folder))
        if path.suffix == ".outputs":
            archive.writestr(name, path.read_text().replace(str(folder), "FOLDER"))
        elif path.suffix != ".status":
            archive.write(path, name)


if __name__ == "__main__":
    with (
        ZipFile(Path(__file__).with_name("live.zip"), "w", ZIP_LZMA) as stored,
        tempfile.TemporaryDirectory() as scratch,
    ):
        write(stored, Path(scratch))
