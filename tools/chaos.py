"""Kill random nodes, and the supervisor, and compare the output with that of an unbroken run.

python tools/chaos.py [--kills 200] [--seed 0] [GRAPH ...]
"""

import argparse
import hashlib
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import drifting
from example_sensor import sensor
from streamreg_nodes.state import health

GRAPHS = {
    "chain": """
        [nodes.source]
        kind = "simulate"
        scene = "fading"
        samples = {samples}
        block = 100
        sample_rate = 1000
        pace = {pace}
        [nodes.tracker]
        kind = "sinusoids"
        input = "source"
        frequencies = [-15, -5, 5, 15]
        [nodes.out]
        kind = "file"
        input = "tracker"
        path = "out.npy"
    """,
    "diamond": """
        [nodes.source]
        kind = "simulate"
        scene = "stap"
        antennas = 2
        pulses = 4
        samples = {samples}
        block = 100
        sample_rate = 1000
        pace = {pace}
        [nodes.covariance]
        kind = "covariance"
        input = "source"
        hop = 64
        [nodes.loading]
        kind = "loading"
        input = "covariance"
        steering = [1, "1j", -1, "-1j", 1, "1j", -1, "-1j"]
        [nodes.beamformer]
        kind = "beamformer"
        input = "source"
        weights = "loading"
        guard = 150
        [nodes.out]
        kind = "file"
        input = "beamformer"
        path = "out.npy"
        [nodes.table]
        kind = "file"
        input = "beamformer"
        path = "out.csv"
    """,
}


LIVE = "live"
"""A chain whose source is a sensor with a drifting clock, checked against its own recording."""
_OFTEN = "checkpoint_seconds = 0.1"


def _write_config(folder: Path, text: str, common: str) -> None:
    (folder / "run.toml").write_text(text.replace("kind =", f"{common}\nkind ="))


def _start(folder: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "streamreg_nodes", "run", "run.toml"]
    with (folder / "log").open("ab") as log:
        return subprocess.Popen(command, cwd=folder, stderr=log)


def _finish(folder: Path, run: subprocess.Popen[bytes]) -> None:
    if run.wait():
        raise RuntimeError((folder / "log").read_text()[-2000:])


def _gave_up(folder: Path, run: subprocess.Popen[bytes]) -> bool:
    """As a supervisor should, if kills come faster than a busy machine can restart nodes."""
    last_line = (folder / "log").read_text().rstrip().rpartition("\n")[2] if run.wait() else ""
    return "giving up" in last_line and "SIGKILL" in last_line


def _digests(folder: Path) -> dict[str, str]:
    return {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.glob("out.*")}


def _victims(folder: Path, since: float, dead: set[int]) -> list[int]:
    """The processes that the current run has lately reported as its own."""
    statuses = filter(None, map(health.read, folder.glob("run.toml.state/*.status")))
    lately = max(since, time.time() - 1)
    return sorted(
        {s["pid"] for s in statuses if s["written"] > lately and s["state"] != "down"} - dead
    )


def unbroken(graph: str, samples: int) -> dict[str, str]:
    """In one process at full speed, so that its placement and batches differ too."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        _write_config(
            folder, GRAPHS[graph].format(samples=samples, pace='"max"'), 'process = "all"'
        )
        _finish(folder, _start(folder))
        return _digests(folder)


def _run_with_kills(folder: Path, most: int, rng: random.Random) -> int:
    """Run the folder's config to its end, and return how many kills there were time for."""
    dead: set[int] = set()
    since = time.time()
    run = _start(folder)
    made = 0
    while made < most and run.poll() is None:
        time.sleep(rng.uniform(0.05, 0.9))
        if not (victims := _victims(folder, since, dead)):
            continue
        made += 1
        if rng.random() < 0.1:
            run.kill()
            run.wait()
            if not (folder / "run.toml.state").exists():
                return made  # It had finished.
            dead.update(victims)
            since = time.time()
            run = _start(folder)
        else:
            dead.add(victim := rng.choice(victims))
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
    if made and _gave_up(folder, run):
        print("the supervisor gave up between kills, so the same command is run again")
        return made + _run_with_kills(folder, most - made, rng)
    _finish(folder, run)
    return made


def survives(graph: str, kills: int, seed: int, samples: int) -> bool:
    """Runs are repeated until there have been that many kills."""
    rng = random.Random(seed)
    expected = None if graph == LIVE else unbroken(graph, samples)
    made = 0
    runs = 0
    while made < kills:
        with TemporaryDirectory() as name, ExitStack() as sensors:
            folder = Path(name)
            if graph == LIVE:
                text = drifting.config(sensors.enter_context(sensor(*drifting.SENSOR)), samples)
            else:
                text = GRAPHS[graph].format(samples=samples, pace=2)
            _write_config(folder, text, _OFTEN)
            made += _run_with_kills(folder, kills - made, rng)
            runs += 1
            if graph == LIVE:
                fault = drifting.fault(folder)
            else:
                fault = None if _digests(folder) == expected else "the output differs"
            if fault:
                print(f"{graph}: after {made} kills, {fault}")
                return False
    print(f"{graph}: {made} kills in {runs} runs, and every output is right")
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", help=" or ".join([*GRAPHS, LIVE]))
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int, default=20_000)
    options = parser.parse_args()
    graphs = options.graphs or [*GRAPHS, LIVE]
    sys.exit(not all(survives(g, options.kills, options.seed, options.samples) for g in graphs))
