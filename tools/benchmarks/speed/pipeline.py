"""Pipelines of real processes, with checkpoints on. Start-up is left out of every figure."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import zmq
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import Cases, Row
from benchmarks.files import scratch
from benchmarks.pipelines import PATIENCE_SECONDS, RELAY, chain, record, running
from benchmarks.speed import comparison
from streamreg import SinusoidTracker
from streamreg.simulate import FadingChannel
from streamreg_nodes import Publisher
from streamreg_nodes.sockets.subscriber import Message

SECONDS = 1.2
PERIOD = 2**17
SAMPLES = 2**26
WINDOW = 256
SMALL = 64
LARGE = 2**16
EZMSG_BUFFERS = (64, 256)  # the fastest from 32 to 4,096
# for latency; a round is long enough to hold a checkpoint
ROUNDS = 3
ROUND = 1100
UNTIMED = 300
MESSAGES = UNTIMED + ROUNDS * ROUND
FORWARDER = """import sys, zmq
inlet, outlet = (zmq.Context.instance().socket(kind) for kind in (zmq.PULL, zmq.PUSH))
inlet.bind(sys.argv[1])
outlet.connect(sys.argv[2])
while True:
    outlet.send(inlet.recv())
"""


class Scene:
    """A period of a fading channel, which the stream repeats, and the right answers to it."""

    def __init__(self, seed: int) -> None:
        channel = FadingChannel(paths=8, seed=seed)
        self.period = channel.samples(0, PERIOD).astype(np.complex64)[:, None]
        self.settings = {"frequencies": channel.frequencies.tolist(), "window": WINDOW}
        self.settings |= {"penalty": "ml", "error_bars": False}
        self.tracker = {"kind": "sinusoids", **self.settings}

    def check(self, message: Message) -> None:
        """Compare a message with the samples, or with a tracker that is given its windows."""
        index = message.arrays["index"]
        if "samples" in message.arrays:
            assert_array_equal(message.arrays["samples"], self.period[index % PERIOD])
            return
        seen = np.arange(max(index[0] - WINDOW, 0), index[-1] + 1)
        expected = SinusoidTracker(**self.settings).update(self.period[seen % PERIOD], seen[0])
        for name in ("prediction", "amplitudes", "penalty"):
            assert_allclose(message.arrays[name], expected.arrays()[name][-len(index) :], 1e-4)


def replayed(folder: Path, scene: Scene, block: int, middle: dict[str, Any]) -> float:
    """Samples a second."""
    with running(
        folder, chain({"kind": "replay", "path": "in.npy", "block": block}, middle)
    ) as run:
        run.glimpse()
        rate, message = run.rate(SECONDS, SAMPLES)
    # A glimpse is a new subscription, so all that was published before it counts as missed.
    assert message.missed == message.arrays["index"][0]
    scene.check(message)
    return rate


def ezmsg(folder: Path, scene: Scene, tracked: bool) -> float:
    np.save(path := folder / "blocks.npy", scene.period.reshape(-1, SMALL, 1))
    program = [sys.executable, Path(__file__).with_name("ezmsg_relay.py"), path]
    settings = [json.dumps(scene.settings)] * tracked
    commands = ([*program, str(buffers), *settings] for buffers in EZMSG_BUFFERS)
    return max(float(subprocess.check_output(c, stderr=subprocess.DEVNULL)) for c in commands)


def in_process(scene: Scene) -> float:
    tracker = SinusoidTracker(**scene.settings)
    blocks = scene.period.reshape(-1, LARGE, 1)
    tracker.update(blocks[-1])
    began = time.perf_counter()
    count = 0
    while (spent := time.perf_counter() - began) < SECONDS / 2:
        count += sum(len(tracker.update(block)) for block in blocks)
    return count / spent


def throughput(seed: int) -> Iterator[Row]:
    scene = Scene(seed)
    with scratch() as folder:
        record(folder / "in.npy", scene.period, SAMPLES)
        before = in_process(scene)  # which also compiles the kernels
        large = replayed(folder, scene, LARGE, scene.tracker)
        alone = max(before, in_process(scene))
        relayed, tracked = (
            replayed(folder, scene, SMALL, m) / SMALL for m in (RELAY, scene.tracker)
        )
        relaying, tracking = (ezmsg(folder, scene, with_tracker) for with_tracker in (False, True))
    work = f"Pipeline of three processes: blocks of {SMALL} samples"
    yield comparison(f"{work}, relayed", "ezmsg", (relayed, relaying), 2)
    yield comparison(
        f"{work}, through the tracker", "ezmsg, with the tracker", (tracked, tracking), 2
    )
    yield comparison("The same", "ezmsg, only relaying", (tracked, relaying), 2)
    work = f"Pipeline of three processes: samples through the tracker, in blocks of {LARGE:,}"
    yield comparison(work, "The tracker in one process", (large, alone), 0.6)


def p99(send: Callable[[int], object], arrivals: Iterator[int]) -> float:
    """The 99th percentile of the delay in µs, at one message a millisecond, in the median round."""
    # Filled, since first touching a page can take a virtual machine milliseconds.
    sent = np.full(MESSAGES, np.nan)
    delays = np.full(MESSAGES, np.nan)

    def feed() -> None:
        began = time.perf_counter()
        for index in range(len(sent)):
            time.sleep(max(began + index / 1000 - time.perf_counter(), 0))
            sent[index] = time.perf_counter()
            send(index)

    (feeder := Thread(target=feed)).start()
    for index, arrived in zip(range(len(sent)), arrivals, strict=False):
        delays[index] = time.perf_counter() - sent[index]
        assert arrived == index
    feeder.join()
    return float(np.median(np.percentile(delays[UNTIMED:].reshape(ROUNDS, -1), 99, axis=1)) * 1e6)


def bare_latency(folder: Path, scene: Scene) -> float:
    hops = [f"ipc://{folder}/{hop}" for hop in range(4)]
    with ExitStack() as cleanup:
        for ends in pairwise(hops):
            forwarder = subprocess.Popen([sys.executable, "-c", FORWARDER, *ends])
            cleanup.enter_context(forwarder)
            cleanup.callback(forwarder.kill)
        context = cleanup.enter_context(zmq.Context())
        first, last = (cleanup.enter_context(context.socket(k)) for k in (zmq.PUSH, zmq.PULL))
        first.connect(hops[0])
        last.bind(hops[-1])
        first.send(b"")
        last.recv()
        arrivals = (int.from_bytes(frame[:4]) for frame in iter(last.recv, None))
        return p99(lambda i: first.send(i.to_bytes(4) + scene.period[i].tobytes()), arrivals)


def our_latency(folder: Path, scene: Scene, middle: dict[str, Any]) -> float:
    source = {"kind": "live", "url": f"zmq+ipc://{folder}/feed", "latency": 0}
    with (
        Publisher(source["url"], 1, ["x"]) as feed,
        running(folder, chain(source, middle)) as run,
        run.subscribe() as subscriber,
    ):
        feed.wait_for_readers(timeout=PATIENCE_SECONDS)
        messages = iter(subscriber)
        lead = 2 * WINDOW
        for samples in (scene.period[: lead - 1], scene.period[lead - 1 : lead]):
            feed.send(samples)
            next(messages)
        indices = (i - lead for message in messages for i in message.arrays["index"].tolist())
        delay = p99(lambda i: feed.send(scene.period[lead + i : lead + i + 1]), indices)
        feed.send(scene.period[lead + MESSAGES :][:1])
        scene.check(next(messages))
        return delay


def latency(seed: int) -> Iterator[Row]:
    scene = Scene(seed)
    with scratch() as folder:
        peer = bare_latency(folder, scene)
        for how, middle in (("relayed", RELAY), ("through the tracker", scene.tracker)):
            work = f"Delay over four hops, 99th percentile: single samples at 1 kHz, {how}"
            figures = our_latency(folder, scene, middle), peer
            yield comparison(work, "Bare pyzmq, only relaying", figures, 3, " µs", at_most=True)


CASES: Cases = {"pipeline-throughput": throughput, "pipeline-latency": latency}
