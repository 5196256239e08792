"""The recursive covariance and SVD beside bare BLAS and LAPACK."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg.blas import zherk

from benchmarks import Case
from streamreg import SnapshotCovariance
from streamreg._types import Array


def _snapshots(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0]


def covariance(seed: int) -> Case:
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

    return Case(400 * 256, ours, [peer], check, 0.5)


def svd(seed: int) -> Case:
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

    return Case(steps, ours, [peer], partial(assert_allclose, rtol=1e-10), 5)


CASES: dict[str, Callable[[int], Case]] = {
    "covariance": covariance,
    "svd": svd,
}
