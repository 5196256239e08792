"""Files through the commands: piped, several at once, and with warnings."""

import gzip
import json
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from command_line import streamreg
from streamreg_nodes.kinds.replay import ReplaySettings

ROWS = [f"2024 03 01 {hour:02} {99 if hour == 5 else np.sin(hour):.2f}\n" for hour in range(24)]
HEADING = "#YY MM DD hh TIDE\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_piped_file_gives_what_it_gives_from_disk(tmp_path, pack):
    data = pack("".join([HEADING, *ROWS[::-1]]).encode())
    (tmp_path / "buoy").write_bytes(data)
    command = [sys.executable, "-m", "streamreg_nodes", "record", "-", "-q"]
    piped = subprocess.run(command, input=data, capture_output=True, check=True).stdout.decode()
    assert piped == streamreg(tmp_path, "record", "buoy")[0]
    assert piped.splitlines()[6].endswith("NaN")


def test_several_files_give_what_one_would(tmp_path):
    for name, rows in {"all": ROWS, "early": ROWS[:9], "late": ROWS[9:]}.items():
        (tmp_path / name).write_text("".join([HEADING, *rows]))
    options = ["--timezone", "Asia/Tokyo", "--missing", "0"]
    whole = streamreg(tmp_path, "record", "all", *options)[0]
    assert streamreg(tmp_path, "record", "early", "late", *options)[0] == whole
    assert whole.count("NaN") == 2


def test_losing_most_lines_is_said_in_a_quiet_run(cli):
    (cli.folder / "x.csv").write_text("v\n1\n2\n3\n4\n" + "overload\n" * 20)
    assert "20 of 24 lines could not be read" in cli("record", "x.csv", "-q")[1]


def test_replay_reads_the_dataset_that_sigmf_metadata_names(tmp_path):
    path = tmp_path / "x.sigmf-meta"
    path.write_text(json.dumps({"global": {"core:datatype": "cu8", "core:dataset": "radio.bin"}}))
    assert tmp_path / "radio.bin" in ReplaySettings(kind="replay", path=path).reads()


def slowly(text, source="-"):
    """The run's status, output and errors. The last lines wait until the first are answered."""
    command = [sys.executable, "-m", "streamreg_nodes", "record", source, "-q"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as run:
        run.stdin.write("".join(text[:200]))
        first = run.stdout.readline() if source == "-" else ""
        with suppress(BrokenPipeError):
            run.stdin.write("".join(text[200:]))
        with suppress(BrokenPipeError):
            run.stdin.close()
        output = first + run.stdout.read()
        return run.wait(), output, run.stderr.read()


@pytest.mark.parametrize(
    ("minutes", "same"),
    [(range(400), True), (range(400, 0, -1), False), ([*range(100, 400), *range(100)], False)],
)
def test_a_slowly_piped_file_is_the_same_or_refused(tmp_path, minutes, same):
    text = ["time,v\n", *(f"{1709251200 + 60 * k},{np.sin(k):.3f}\n" for k in minutes)]
    (tmp_path / "x.csv").write_text("".join(text))
    expected = streamreg(tmp_path, "record", "x.csv")[0]
    status, output, errors = slowly(text)
    if not same:
        assert status
        assert "give /dev/stdin in place of -" in errors
        status, output, errors = slowly(text, "/dev/stdin")
    assert not status
    assert output == expected
