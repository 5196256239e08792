"""The beamformer and the forecaster on longer streams, longer windows and more channels."""

from collections.abc import Callable, Iterator

import numpy as np

from benchmarks import Cases, Row
from benchmarks.growth import growth
from streamreg import Beamformer, Forecaster
from streamreg.core.types import Array
from streamreg.simulate import FadingChannel, LineInterference

BLOCK = 256


def _in_blocks(update: Callable[[Array], object], samples: Array) -> None:
    for start in range(0, len(samples), BLOCK):
        update(samples[start : start + BLOCK])


def beamformer(seed: int) -> Iterator[Row]:
    def prepare(stream: int, window: int, channels: int) -> Callable[[], None]:
        snapshots = LineInterference(channels, seed=seed).samples(0, stream)
        return lambda: _in_blocks(Beamformer(np.ones(channels), window, hop=64).update, snapshots)

    yield from growth("`Beamformer`, hop 64", prepare, stream=8192, window=128, channels=8)


def forecaster(seed: int) -> Iterator[Row]:
    def prepare(stream: int, window: int, channels: int) -> Callable[[], None]:
        y = FadingChannel(seed=seed).samples(0, stream * channels).reshape(channels, stream).T
        return lambda: _in_blocks(Forecaster(10, window).update, y)

    yield from growth("`Forecaster`", prepare, stream=8192, window=512, channels=1)


CASES: Cases = {"beamformer": beamformer, "forecaster": forecaster}
