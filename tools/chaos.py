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
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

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


def _start(folder: Path, graph: str, samples: int, calm: bool = False) -> subprocess.Popen[bytes]:
    """A calm run is in one process at full speed, so its placement and batches differ too."""
    text = GRAPHS[graph].format(samples=samples, pace='"max"' if calm else 2)
    common = 'process = "all"' if calm else "checkpoint_seconds = 0.1"
    (folder / "run.toml").write_text(text.replace("kind =", f"{common}\nkind ="))
    command = [sys.executable, "-m", "streamreg_nodes", "run", "run.toml"]
    with (folder / "log").open("ab") as log:
        return subprocess.Popen(command, cwd=folder, stderr=log)


def _digests(folder: Path, run: subprocess.Popen[bytes]) -> dict[str, str]:
    if run.wait():
        raise RuntimeError((folder / "log").read_text()[-2000:])
    return {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.glob("out.*")}


def _victims(folder: Path, since: float, dead: set[int]) -> list[int]:
    """The processes that the current run has lately reported as its own."""
    statuses = filter(None, map(health.read, folder.glob("run.toml.state/*.status")))
    lately = max(since, time.time() - 1)
    return sorted(
        {s["pid"] for s in statuses if s["written"] > lately and s["state"] != "down"} - dead
    )


def unbroken(graph: str, samples: int) -> dict[str, str]:
    with TemporaryDirectory() as name:
        return _digests(Path(name), _start(Path(name), graph, samples, calm=True))


def survives(graph: str, kills: int, seed: int, samples: int) -> bool:
    """Runs are repeated until there have been that many kills."""
    rng, made, runs = random.Random(seed), 0, 0
    expected = unbroken(graph, samples)
    while made < kills:
        with TemporaryDirectory() as name:
            folder, dead, since = Path(name), set[int](), time.time()
            run = _start(folder, graph, samples)
            while made < kills and run.poll() is None:
                time.sleep(rng.uniform(0.05, 0.9))
                if not (victims := _victims(folder, since, dead)):
                    continue
                if rng.random() < 0.1:
                    run.kill()
                    run.wait()
                    dead.update(victims)
                    if (folder / "run.toml.state").exists():
                        run, since = _start(folder, graph, samples), time.time()
                    else:
                        run.returncode = 0  # It had finished.
                else:
                    dead.add(victim := rng.choice(victims))
                    with suppress(ProcessLookupError):
                        os.kill(victim, signal.SIGKILL)
                made += 1
            runs += 1
            if _digests(folder, run) != expected:
                print(f"{graph}: the output differs after {made} kills")
                return False
    print(f"{graph}: {made} kills in {runs} runs, and every output is that of an unbroken run")
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", help=" or ".join(GRAPHS))
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int, default=20_000)
    options = parser.parse_args()
    graphs = options.graphs or GRAPHS
    sys.exit(not all(survives(g, options.kills, options.seed, options.samples) for g in graphs))
