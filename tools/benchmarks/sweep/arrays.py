"""The beamformer, the covariance and the forecaster, with one thing varied at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.signal import lfilter

from benchmarks import Cases, Row
from benchmarks.sweep import microseconds
from streamreg import Beamformer, Forecaster, SnapshotCovariance, steering
from streamreg.core.types import Array
from streamreg.simulate import FadingChannel, LineInterference


def _row(
    name: str, take: Callable[[Array], object], stream: Array, sizes: dict[str, tuple[int, int]]
) -> Row:
    """What `take` costs a sample, in blocks of each size. It goes round and round the stream."""
    row, at = {"µs a sample": name}, 0
    for heading, (size, calls) in sizes.items():

        def step(size: int = size, calls: int = calls) -> int:
            nonlocal at
            at = at if at + size * calls <= len(stream) else 0
            for _ in range(calls):
                take(stream[at : at + size])
                at += size
            return size * calls

        row[heading] = microseconds(step)
    return row


def _sizes(lap: int, large: int) -> dict[str, tuple[int, int]]:
    """Block sizes and calls, so that each step takes in a whole `lap` of upkeep."""
    return {"1 a call": (1, lap), "64": (64, -(-lap // 64)), "Large blocks": (large, 1)}


def _with_gaps(seed: int, stream: Array) -> Array:
    lost = np.random.default_rng(seed).random(len(stream)) < 0.01
    return np.where(lost.reshape(-1, *[1] * (stream.ndim - 1)), np.nan, stream)


def beamformer(seed: int) -> Iterator[Row]:
    def row(
        name: str, sensors: int = 16, change: Callable[[Array], Array] = np.asarray, **given: Any
    ) -> Row:
        window, hop = given.get("window", 128), given.setdefault("hop", 16)
        stream = change(LineInterference(sensors, seed=seed).samples(0, max(window, 4096)))
        target = np.ones(sensors, stream.dtype)
        beam = Beamformer(**{"steering": target, **given})
        beam.train(stream)
        return _row(name, beam.update, stream, _sizes(hop, max(hop, 256)))

    yield row("`Beamformer.update`: 16 sensors, window 128, hop 16")
    yield row("hop 1", hop=1)
    yield row("hop 1,024", hop=1024)
    yield row("real", change=np.real)
    yield row("1% missing", change=lambda stream: _with_gaps(seed, stream))
    yield row("correlated in time", change=lambda stream: lfilter([1], [1, -0.9], stream, axis=0))
    for sensors in (2, 64):
        yield row(f"{sensors} sensors", sensors)
    yield row("256 sensors, window 512, hop 128", 256, window=512, hop=128)
    yield row("1,024 sensors, window 16", 1024, window=16)
    yield row("window 100,000, hop 4,096", window=100_000, hop=4096)
    for rule in (1.0, "loo", "kfold", "ml", "bayes", "ledoit_wolf", "oas"):
        yield row(f"loading `{rule}`", loading=rule)
    targets = steering.line(16, [-50, -5, 5, 60])
    yield row("4 targets", steering=targets)
    yield row("4 targets, joint", steering=targets, joint=True)


def covariance(seed: int) -> Iterator[Row]:
    def row(name: str, sensors: int, read: str, gaps: bool = False, **memory: Any) -> Row:
        stream = LineInterference(sensors, seed=seed).samples(0, 2048)
        running = SnapshotCovariance(**memory)
        for _ in range(1 + memory.get("window", 0) // len(stream)):
            running.update(stream)

        def take(block: Array) -> object:
            running.update(block)
            return running.svd() if read == "svd" else running.covariance

        return _row(name, take, _with_gaps(seed, stream) if gaps else stream, _sizes(16, 2048))

    yield row("`covariance` after every call: 64 sensors, window 128", 64, "covariance")
    yield row("window 100,000", 64, "covariance", window=100_000)
    yield row("forgetting 0.99", 64, "covariance", forgetting=0.99)
    yield row("2 sensors, forgetting 0.99", 2, "covariance", forgetting=0.99)
    yield row("256 sensors, 1% missing", 256, "covariance", gaps=True)
    yield row("`svd` after every call: 64 sensors, window 128", 64, "svd")
    yield row("forgetting 0.99", 64, "svd", forgetting=0.99)
    yield row("1,024 sensors, window 32", 1024, "svd", window=32)
    yield row("the same, 1% missing", 1024, "svd", gaps=True, window=32)


def forecaster(seed: int) -> Iterator[Row]:
    def row(name: str, stream: Array, lap: int = 512, **given: Any) -> Row:
        model = Forecaster(**{"horizon": 10, **given})
        model.update(stream[: 2 * lap])
        return _row(name, model.update, stream[2 * lap :], _sizes(lap, lap))

    y = FadingChannel(seed=seed).samples(0, 2**17)
    yield row("`Forecaster(10)`, on a complex channel of 8 paths", y)
    yield row("real", y.real)
    yield row("1% missing", _with_gaps(seed, y))
    yield row("white noise", FadingChannel(snr_db=-60, seed=seed).samples(0, len(y)))
    yield row("hop 1,000", y, hop=1000)
    yield row("horizon 1,000", y, horizon=1000)
    yield row("8 horizons", y, horizon=[-5, 0, 1, 2, 5, 10, 25, 50])
    for window in (16, 128, 8192):
        yield row(f"window {window:,}", y, max(window // 2, 64), window=window)
    yield row("64 channels, window 256, for all", y.reshape(64, -1).T, 128, window=256)


CASES: Cases = {"beamformer": beamformer, "covariance": covariance, "forecaster": forecaster}
