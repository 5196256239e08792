"""Measure pipelines beside their peers. Start-up is left out of every figure.

python tools/pipeline_speed.py [relay] [tracker] [latency] [shards]
"""

import json
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import numpy as np
import zmq
from threadpoolctl import threadpool_limits

from streamreg import SinusoidTracker
from streamreg.simulate import FadingChannel
from streamreg_nodes import Publisher, Subscriber
from streamreg_nodes.state import health

CHANNEL = FadingChannel(8)
ML = {"frequencies": CHANNEL.frequencies.tolist(), "penalty": "ml", "error_bars": False}
MIDDLES = {
    "": {"kind": "split", "part": 1, "parts": 1},  # passes blocks on as they are, like the peers
    ", through a tracker": {"kind": "sinusoids", **ML},
}
SECONDS = 3


@contextmanager
def running(
    folder: Path, source: dict[str, Any], middle: dict[str, Any], **sink: Any
) -> Iterator[Path]:
    nodes = {"source": source, "middle": {"input": "source", **middle}}
    nodes["sink"] = {"kind": "publish", "input": "middle", **sink}
    lines = [
        f"nodes.{n}.{k} = {json.dumps(v)}" for n, table in nodes.items() for k, v in table.items()
    ]
    (config := folder / "run.toml").write_text("\n".join(lines))
    run = subprocess.Popen([sys.executable, "-m", "streamreg_nodes", "run", config, "--fresh"])
    try:
        yield config
    finally:
        run.terminate()
        run.wait()


def throughput(folder: Path, samples: Any, block: int, middle: dict[str, Any]) -> float:
    """Samples a second at the end of replay → middle → publish, from its status reports."""
    np.save(folder / "in.npy", samples.astype(np.complex64))
    path, seen = folder / "run.toml.state" / "sink.status", {}
    path.unlink(missing_ok=True)
    with running(folder, {"kind": "replay", "path": "in.npy", "block": block}, middle):
        while len(seen) <= 2 * SECONDS and (path.exists() or not seen):
            status = health.read(path) or {"index": 0}
            if 0 < status["index"] < len(samples):
                seen[status["written"]] = status["index"]
            time.sleep(0.1)
    return float(np.polyfit(list(seen), list(seen.values()), 1)[0])


def relay(folder: Path) -> Iterator[tuple[str, float, float, float]]:
    peer = float(
        subprocess.check_output(
            [sys.executable, Path(__file__).with_name("ezmsg_relay.py")], stderr=subprocess.DEVNULL
        )
    )
    samples = np.tile(CHANNEL.samples(0, 10**5), 150)[:, None]
    for name, middle in MIDDLES.items():
        ours = throughput(folder, samples, 64, middle) / 64
        yield f"relay{name} (messages a second)", ours, peer, ours / peer


def tracker(folder: Path) -> Iterator[tuple[str, float, float, float]]:
    samples, block, best = np.tile(CHANNEL.samples(0, 10**5), 500), 65536, np.inf
    estimator = SinusoidTracker(**ML)
    for _ in range(4):
        began = time.perf_counter()
        for start in range(0, 50 * block, block):
            estimator.update(samples[start : start + block])
        best = min(best, time.perf_counter() - began)
    ours, peer = throughput(folder, samples, block, {"kind": "sinusoids", **ML}), 50 * block / best
    yield "tracker (samples a second)", ours, peer, ours / peer


def shards(folder: Path) -> Iterator[tuple[str, float, float, float]]:
    samples = CHANNEL.samples(0, 4 * 10**6).reshape(8, -1).T
    rates = [
        throughput(folder, samples, 256, {"kind": "forecast", "horizon": 10, "shards": n})
        for n in (2, 1)
    ]
    yield "shards (samples a second)", rates[0], rates[1], rates[0] / rates[1]


def _p99(send: Callable[[int], object], arrivals: Iterator[int], count: int = 5000) -> float:
    """In microseconds, at one message a millisecond, after a thousand to warm up."""
    sent, delays = np.zeros(count), []

    def feed() -> None:
        began = time.perf_counter()
        for index in range(count):
            time.sleep(max(began + index / 1000 - time.perf_counter(), 0))
            sent[index] = time.perf_counter()
            send(index)

    (feeder := Thread(target=feed)).start()
    for index in arrivals:
        delays.append(time.perf_counter() - sent[index])
        if index == count - 1:
            break
    feeder.join()
    return float(np.percentile(delays[len(delays) // 5 :], 99) * 1e6)


def _forward(source: str, target: str) -> None:
    inlet, outlet = zmq.Context.instance().socket(zmq.PULL), zmq.Context.instance().socket(zmq.PUSH)
    inlet.bind(source)
    outlet.connect(target)
    while True:
        outlet.send_multipart(inlet.recv_multipart())


def latency(folder: Path) -> Iterator[tuple[str, float, float, float]]:
    hops, samples = [f"ipc://{folder}/{hop}" for hop in range(4)], CHANNEL.samples(0, 7000)
    spawn = multiprocessing.get_context("spawn")
    relays = [spawn.Process(target=_forward, args=hops[n : n + 2], daemon=True) for n in range(3)]
    with (
        zmq.Context() as context,
        context.socket(zmq.PUSH) as first,
        context.socket(zmq.PULL) as last,
    ):
        first.connect(hops[0])
        last.bind(hops[3])
        for process in relays:
            process.start()
        first.send(b"")
        last.recv()
        arrivals = (int(frames[0]) for frames in iter(last.recv_multipart, None))
        peer = _p99(lambda i: first.send_multipart([b"%d" % i, samples[i : i + 1]]), arrivals)
    for process in relays:
        process.kill()
    for name, middle in MIDDLES.items():
        ours = _through(folder, middle, samples[:, None])
        yield f"latency{name} (µs, 99th percentile)", ours, peer, ours / peer


def _through(folder: Path, middle: dict[str, Any], samples: Any) -> float:
    source = {"kind": "live", "url": f"zmq+ipc://{folder}/feed", "latency": 0}
    with (
        Publisher(source["url"], 1, ["x"]) as feed,
        running(folder, source, middle, wait_for=1) as config,
        Subscriber.from_config(config, timeout=60) as subscriber,
    ):
        feed.wait_for_readers()
        feed.send(samples[:2000])
        indices = (int(message.arrays["index"][-1]) - 2000 for message in subscriber)
        next(index for index in indices if index == -1)
        return _p99(lambda i: feed.send(samples[2000 + i : 2001 + i]), indices)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (relay, tracker, latency, shards)}
    print("| Case | streamreg | Peer | Ratio |\n|---|---|---|---|")
    for name in sys.argv[1:] or cases:
        with TemporaryDirectory() as scratch, threadpool_limits(1):
            for title, ours, peer, ratio in cases[name](Path(scratch)):
                print(f"| {title} | {ours:,.0f} | {peer:,.0f} | {ratio:.2f}× |", flush=True)
