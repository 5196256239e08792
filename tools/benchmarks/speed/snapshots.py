"""The recursive covariance and SVD beside bare BLAS and LAPACK."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg.blas import zherk

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import SnapshotCovariance
from streamreg.core.types import Array


def _snapshots(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0]


def covariance(seed: int) -> Iterator[Row]:
    blocks = _snapshots(seed, 400, 256, 64)

    def ours() -> Array:
        running = SnapshotCovariance(window=1024)
        for block in blocks:
            running.update(block)
            latest = running.covariance
        return latest

    def peer() -> Array:
        recent: list[Array] = []
        for block in blocks:
            recent = [*recent[-3:], zherk(1.0, block.T)]
        return np.asarray(np.mean(recent, axis=0) / 256)

    def check(whole: Array, upper: Array) -> None:
        assert_allclose(np.triu(whole), upper, atol=1e-12)

    work = "`SnapshotCovariance`: 64 sensors, window 1,024, read after every 256"
    yield comparison(work, "Bare `zherk`", race(400 * 256, ours, [peer], check), 0.5)


def svd(seed: int) -> Iterator[Row]:
    steps = 600
    snapshots = _snapshots(seed, 32 + steps, 1024)

    def ours() -> Array:
        running = SnapshotCovariance(window=32)
        running.update(snapshots[:32])
        for snapshot in snapshots[32:]:
            running.update(snapshot)
            values = running.svd().S
        return values

    def peer() -> Array:
        for stop in range(33, len(snapshots) + 1):
            values: Array = np.linalg.svd(snapshots[stop - 32 : stop].T, full_matrices=False).S
        return values

    rates = race(steps, ours, [peer], partial(assert_allclose, rtol=1e-10))
    work = "SVD after every snapshot: 1,024 sensors, window 32"
    yield comparison(work, "`numpy.linalg.svd`", rates, 5)


CASES: Cases = {
    "covariance": covariance,
    "svd": svd,
}
