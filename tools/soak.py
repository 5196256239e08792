"""Run a pipeline at full rate, with a stalled subscriber, and watch its memory and disk.

python tools/soak.py [SECONDS]
"""

import argparse
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.pipelines import chain, running
from streamreg_nodes.state import health

NODES = chain(
    {"kind": "simulate", "scene": "fading", "paths": 2},
    {"kind": "sinusoids", "frequencies": [-0.01, 0.0, 0.01]},
)
PARTS = 5


def soak(folder: Path, seconds: float) -> None:
    print("| Minutes | Samples so far | Largest node, MB | All nodes, MB | State, kB |")
    print("|---|---|---|---|---|")
    with running(folder, NODES) as run, run.subscribe():
        began, state = time.monotonic(), folder / "run.toml.state"
        for part in range(1, PARTS + 1):
            peaks = [0.0, 0.0, 0.0]
            while time.monotonic() - began < seconds * part / PARTS:
                time.sleep(0.5)
                nodes = psutil.Process(run.process.pid).children()
                sizes = [node.memory_info().rss / 1e6 for node in nodes]
                with suppress(FileNotFoundError):
                    stored = sum(path.stat().st_size for path in state.iterdir()) / 1e3
                    peaks = list(map(max, peaks, [max(sizes, default=0), sum(sizes), stored]))
            index = (health.read(state / "sink.status") or {}).get("index", 0)
            figures = " | ".join(f"{figure:,.0f}" for figure in (index, *peaks))
            print(f"| {seconds * part / PARTS / 60:g} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=600)
    seconds = parser.parse_args().seconds
    with TemporaryDirectory() as name:
        soak(Path(name), seconds)
