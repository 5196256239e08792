"""Run a pipeline at full rate, with a stalled subscriber, and watch its memory and disk.

python tools/soak.py [--live] [SECONDS]
"""

import argparse
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import drifting
from benchmarks.pipelines import Nodes, chain, running
from example_sensor import sensor
from streamreg_nodes.state import health

PARTS = 5


def simulated() -> Nodes:
    source = {"kind": "simulate", "scene": "fading", "paths": 2}
    return chain(source, {"kind": "sinusoids", "frequencies": [-0.01, 0.0, 0.01]})


def live(url: str) -> Nodes:
    tracker = {"kind": "sinusoids", "frequencies": [drifting.TONE_HZ]}
    return chain({"kind": "live", "url": url}, tracker)


def _sizes(supervisor: int, state: Path) -> list[float]:
    """The largest node and all nodes in MB, and the state in kB."""
    nodes = [node.memory_info().rss / 1e6 for node in psutil.Process(supervisor).children()]
    stored = sum(path.stat().st_size for path in state.iterdir()) / 1e3
    return [max(nodes, default=0), sum(nodes), stored]


def soak(folder: Path, nodes: Nodes, seconds: float) -> None:
    print("| Minutes | Samples so far | Lost | Largest node, MB | All nodes, MB | State, kB |")
    print("|---|---|---|---|---|---|")
    state = folder / "run.toml.state"
    with running(folder, nodes) as run, run.subscribe():
        began = time.monotonic()
        for part in range(1, PARTS + 1):
            peaks = [0.0, 0.0, 0.0]
            while time.monotonic() - began < seconds * part / PARTS:
                time.sleep(0.5)
                with suppress(FileNotFoundError):
                    peaks = list(map(max, peaks, _sizes(run.process.pid, state)))
            index = (health.read(state / "sink.status") or {}).get("index", 0)
            lost = (health.read(state / "source.status") or {}).get("lost", 0)
            figures = " | ".join(f"{figure:,.0f}" for figure in (index, lost, *peaks))
            print(f"| {seconds * part / PARTS / 60:g} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=600)
    parser.add_argument("--live", action="store_true", help="read a sensor whose clock drifts")
    options = parser.parse_args()
    with TemporaryDirectory() as name, ExitStack() as sensors:
        nodes = (
            live(sensors.enter_context(sensor(*drifting.SENSOR))) if options.live else simulated()
        )
        soak(Path(name), nodes, options.seconds)
