"""The tracker on a stream that comes in blocks, clean and with gaps."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks import Cases, Row
from benchmarks.growth import growth
from streamreg import SinusoidTracker
from streamreg.simulate import FadingChannel

_BLOCK = 2000


def _prepare(
    seed: int, missing: float, stream: int, window: int, channels: int
) -> Callable[[], None]:
    channel = FadingChannel(seed=seed)
    y = channel.samples(0, stream * channels).reshape(channels, -1).T.copy()
    y[np.random.default_rng(seed).random(y.shape) < missing] = np.nan

    def job() -> None:
        tracker = SinusoidTracker(channel.frequencies, window)
        for start in range(0, stream, _BLOCK):
            tracker.update(y[start : start + _BLOCK])

    return job


def tracker(seed: int) -> Iterator[Row]:
    yield from growth("Tracker", partial(_prepare, seed, 0), stream=300_000, window=300, channels=1)
    gappy = partial(_prepare, seed, 0.01)
    yield from growth("Tracker, 1% missing", gappy, stream=20_000, window=300, channels=1)


CASES: Cases = {"tracker": tracker}
