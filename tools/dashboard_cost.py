"""What `--dashboard` costs a pipeline at full rate.

The viewer asks for pictures as the page does, but draws nothing: it stands for a browser that has
a core of its own.
"""

import json
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.request import ProxyHandler, build_opener

import numpy as np

from streamreg.simulate import FadingChannel
from streamreg_nodes.state import health

_SAMPLES, _ROUNDS = 16_000_000, 3
_CONFIG = """[nodes]
radio = { kind = "replay", path = "in.npy", block = 4096 }
tracker = { kind = "sinusoids", input = "radio", frequencies = [-0.02, -0.01, 0.01, 0.02] }
out = { kind = "publish", input = "tracker" }
"""


def _view(address: str) -> None:
    with suppress(OSError):
        while True:
            with build_opener(ProxyHandler({})).open(address + "state") as reply:
                period = json.load(reply)["period"]
            time.sleep(period)


def _run(watched: bool) -> tuple[float, float]:
    """The tracker's samples a second once under way, by its own reports, and the whole time."""
    command = [sys.executable, "-m", "streamreg_nodes", "run", "pipeline.toml"]
    options = ["--dashboard-port", "0"] if watched else []
    began, reached = time.perf_counter(), {}
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as run:
        if watched and run.stderr:
            Thread(target=_view, args=[run.stderr.readline().split()[-1]], daemon=True).start()
        while run.poll() is None:
            status = health.read(Path("pipeline.toml.state", "tracker.status"))
            if status and _SAMPLES // 5 < status["index"] < _SAMPLES:
                reached[status["written"]] = status["index"]
            time.sleep(0.1)
    if run.returncode or len(reached) < 2:
        sys.exit("the pipeline failed, or was too quick to time")
    first, last = min(reached), max(reached)
    return (reached[last] - reached[first]) / (last - first), time.perf_counter() - began


def main() -> None:
    with TemporaryDirectory() as folder, chdir(folder):
        samples = FadingChannel().samples(0, 100_000).astype(np.complex64)
        np.save("in.npy", np.resize(samples, _SAMPLES))
        Path("pipeline.toml").write_text(_CONFIG)
        rounds = np.array([(_run(False), _run(True)) for _ in range(_ROUNDS)])
    for name, runs in zip(("alone", "watched"), rounds.swapaxes(0, 1), strict=True):
        print(
            f"{name:>8}:",
            ", ".join(f"{rate / 1e6:.2f} M/s ({whole:.1f} s)" for rate, whole in runs),
        )
    alone, watched = np.median(rounds[..., 0], axis=0)
    print(f"rate lost: {1 - watched / alone:.1%}")


if __name__ == "__main__":
    main()
