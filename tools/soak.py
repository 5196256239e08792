"""Run a pipeline at full rate, with a stalled subscriber, and watch its memory and disk.

python tools/soak.py [SECONDS]
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from streamreg_nodes import Subscriber
from streamreg_nodes.state import health

CONFIG = """
[nodes.source]
kind = "simulate"
scene = "fading"
paths = 2
[nodes.tracker]
kind = "sinusoids"
input = "source"
frequencies = [-0.01, 0.0, 0.01]
[nodes.viewers]
kind = "publish"
input = "tracker"
"""
PARTS = 5


def soak(folder: Path, seconds: float) -> None:
    (config := folder / "run.toml").write_text(CONFIG)
    state = folder / "run.toml.state"
    run = subprocess.Popen([sys.executable, "-m", "streamreg_nodes", "run", config])
    print(
        "| Minutes | Samples so far | Largest node, MB | All nodes, MB | State, kB |"
        "\n|---|---|---|---|---|"
    )
    try:
        with Subscriber.from_config(config):
            began = time.monotonic()
            for part in range(1, PARTS + 1):
                peaks = [0.0, 0.0, 0.0]
                while time.monotonic() - began < seconds * part / PARTS:
                    time.sleep(0.5)
                    sizes = [p.memory_info().rss / 1e6 for p in psutil.Process(run.pid).children()]
                    with suppress(FileNotFoundError):
                        stored = sum(path.stat().st_size for path in state.iterdir()) / 1e3
                        peaks = list(map(max, peaks, [max(sizes, default=0), sum(sizes), stored]))
                index = (health.read(state / "viewers.status") or {}).get("index", 0)
                figures = " | ".join(f"{figure:,.0f}" for figure in (index, *peaks))
                print(f"| {seconds * part / PARTS / 60:g} | {figures} |", flush=True)
    finally:
        run.terminate()
        run.wait()


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        soak(Path(name), float(sys.argv[1]) if sys.argv[1:] else 600)
