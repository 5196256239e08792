"""`streamreg run` from a recording to a `publish` node, beside the same nodes in one thread."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

import numpy as np

from benchmarks import Cases, Row, rounded
from benchmarks.pipelines import Nodes, chain, record, running
from streamreg.simulate import FadingChannel
from streamreg_nodes.graph import keys
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.wire.messages import Block

SECONDS, VALUES, PERIOD = 0.35, 2**25, 2**17
TRACKER = {"kind": "sinusoids", "frequencies": FadingChannel().frequencies.tolist()}
FORECASTER = {"kind": "forecast", "horizon": 10}
BEAMFORMER = [
    {"kind": "covariance", "hop": 64},
    {"kind": "loading", "angle": 0},
    {"kind": "beamformer", "input": "source", "weights": "step2"},
]


class Variation(NamedTuple):
    title: str
    steps: list[dict[str, Any]]
    block: int = 1024
    channels: int = 1
    everywhere: dict[str, Any] = {}  # noqa: RUF012
    dashboard: bool = False


VARIATIONS = [
    *(Variation("Tracker", [TRACKER], block) for block in (1, 64, 1024, 65_536)),
    Variation("Tracker, 64 channels", [TRACKER], channels=64),
    Variation("Tracker, all nodes in one process", [TRACKER], everywhere={"process": "all"}),
    Variation("Tracker, CURVE on every link", [TRACKER], everywhere={"keys": "keys"}),
    Variation("Tracker, with the dashboard open", [TRACKER], dashboard=True),
    Variation("Ridge, 7 regressors", [{"kind": "ridge", "target": 1}], channels=8),
    Variation("Beamformer, 64 sensors, hop 64", BEAMFORMER, channels=64),
    Variation("Forecaster, 8 channels", [FORECASTER], channels=8),
    Variation("The same in two shards", [FORECASTER | {"shards": 2}], channels=8),
]


def in_one_thread(nodes: Nodes) -> float:
    """Samples a second, after the first block and the first 1,024 samples."""
    marks: list[tuple[float, int]] = []

    def mark(block: Block) -> None:
        if block.stop >= 1024:
            marks.append((time.perf_counter(), block.stop))
            if marks[-1][0] - marks[0][0] > SECONDS / 3:
                pipeline.wind_down.set()

    *names, _ = nodes
    with Inline(overwrite=False) as pipeline:
        for name in names:
            pipeline.add_node(name, **nodes[name] | {"shards": None})
        pipeline.watch(names[-1], mark)
        pipeline.run(names[-1])
    (began, first), (ended, last) = marks[0], marks[-1]
    return (last - first) / (ended - began)


def view(address: str) -> None:
    """Ask for pictures as the page does: a browser that has a core of its own."""
    with suppress(OSError):
        while True:
            with build_opener(ProxyHandler({})).open(address + "views") as reply:
                time.sleep(json.load(reply)["period"])


def measure(folder: Path, variation: Variation, seed: int) -> Row:
    title, steps, block, channels, everywhere, dashboard = variation
    if not (path := folder / f"{channels}.npy").exists():
        period = FadingChannel(seed=seed).samples(0, PERIOD).astype(np.complex64)
        record(path, period.reshape(channels, -1).T, VALUES // channels)
    nodes = chain({"kind": "replay", "path": str(path), "block": block}, *steps)
    alone = in_one_thread(nodes)
    for name in list(nodes)[: -1 if "keys" in everywhere else None]:
        nodes[name] |= everywhere
    with running(folder, nodes, *["--dashboard-port", "0"] * dashboard) as run:
        if dashboard:
            Thread(target=view, args=[run.process.stderr.readline().split()[-1]]).start()
        started, _ = run.glimpse()
        rate, _ = run.rate(SECONDS, VALUES // channels)
        peak = max(run.peak_megabytes())
    return {
        "Pipeline": title,
        "Block": f"{block:,}",
        "µs a sample": rounded(1e6 / rate),
        "In one thread": rounded(1e6 / alone),
        "First result, s": f"{started - run.began:.1f}",
        "Largest process, MB": f"{peak:.0f}",
    }


def pipelines(seed: int) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        keys.generate(Path(folder, "keys"), ["source", "step1", "sink"])
        for variation in VARIATIONS:
            yield measure(Path(folder), variation, seed)


CASES: Cases = {"pipeline": pipelines}
