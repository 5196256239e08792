"""`WindowRidge` on a stream that comes in blocks. Its channels are targets."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import Cases, Row
from benchmarks.growth import growth
from benchmarks.sweep.regression import rows
from streamreg import WindowRidge

_BLOCK = 1000


def _prepare(seed: int, stream: int, window: int, channels: int) -> Callable[[], None]:
    X, y = rows(seed, stream, targets=channels)

    def job() -> None:
        model = WindowRidge(window)
        for start in range(0, stream, _BLOCK):
            model.update(X[start : start + _BLOCK], y[start : start + _BLOCK])

    return job


def window_ridge(seed: int) -> Iterator[Row]:
    job = partial(_prepare, seed)
    yield from growth("`WindowRidge`, 10 columns", job, stream=50_000, window=1000, channels=1)


CASES: Cases = {"ridge": window_ridge}
