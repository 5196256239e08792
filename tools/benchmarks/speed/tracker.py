"""The tracker beside vectorised NumPy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.fft
from numpy.testing import assert_allclose

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import Estimates, SinusoidTracker
from streamreg.core.types import Array
from streamreg.simulate import FadingChannel


def numpy_tracker(y: Array, frequencies: Array, window: int, size: int) -> dict[str, Array]:
    """Vectorised NumPy: a cached SVD, FFT convolution in blocks of `size`, a 41-point grid."""
    step, count = size - window + 1, len(y) - window + 1
    basis = np.exp(2j * np.pi * np.outer(np.arange(max(window + 1, step)), frequencies))
    left, singular, right_h = np.linalg.svd(basis[:window], full_matrices=False)
    grid = singular[0] ** 2 * np.logspace(-8, 2, 41)
    f = grid[:, None] / (singular**2 + grid[:, None])
    factor = np.exp(-np.log(f).sum(axis=1) / window)
    weights = np.vstack([(f - 1).T, np.ones(len(grid))]) * factor
    variances = np.column_stack([f**2 - 1, np.ones(len(grid))]).T / (window - (1 - f).sum(axis=1))
    gains, back = singular / (singular**2 + grid[:, None]), basis.conj()
    filters = scipy.fft.fft(left.conj()[::-1].T, size)
    amplitudes = np.empty((count, len(frequencies)), complex)
    prediction, penalty, noise = np.empty(count, complex), np.empty(count), np.empty(count)
    for at in range(0, count, step):
        block = y[at : at + size]
        rows = slice(at, at + len(block) - window + 1)
        b = scipy.fft.ifft(filters * scipy.fft.fft(block, size), overwrite_x=True)
        b = b[:, window - 1 : len(block)]
        energy = np.cumsum(np.append(0, block.real**2 + block.imag**2))
        power = np.vstack([b.real**2 + b.imag**2, energy[window:] - energy[:-window]])
        best = (power.T @ weights).argmin(axis=1)
        turn = np.exp(-2j * np.pi * frequencies * at)
        s = (b.T * gains[best]) @ (right_h.conj() * turn)
        prediction[rows], penalty[rows] = s @ (basis[window] / turn), grid[best]
        noise[rows] = np.einsum("kt,kt->t", power, variances.take(best, axis=1))
        np.multiply(s, back[: len(s)], out=amplitudes[rows])
    return {"amplitudes": amplitudes, "prediction": prediction, "penalty": penalty, "noise": noise}


def tracker(seed: int, title: str, target: float, **settings: Any) -> Iterator[Row]:
    channel = FadingChannel(paths=8, seed=seed)
    y = channel.samples(0, 1_000_000)

    def ours() -> Estimates:
        return SinusoidTracker(channel.frequencies, 256, **settings).update(y)

    def check(ours: Any, peer: dict[str, Array]) -> None:
        # The peer's λ is on a grid of four to a decade.
        assert np.median(np.abs(np.log10(ours.penalty[255:] / peer["penalty"]))) < 0.13
        assert np.median(np.abs(ours.prediction[255:] - peer["prediction"])) < 0.003
        assert_allclose(ours.noise_variance[255:], peer["noise"], rtol=0.02)

    sizes = (1024, 2048, 4096, 2**16)
    peers = [partial(numpy_tracker, y, channel.frequencies, 256, size) for size in sizes]
    peer = "NumPy: a cached SVD, FFT convolution in its best block size, a 41-point grid"
    yield comparison(title, peer, race(len(y), ours, peers, check), target)


def tracker_with_gaps(seed: int) -> Iterator[Row]:
    channel = FadingChannel(paths=8, seed=seed)
    clean = channel.samples(0, 200_000)
    gappy = np.where(np.random.default_rng(seed).random(len(clean)) < 0.01, np.nan, clean)

    def run(y: Array) -> Any:
        return SinusoidTracker(channel.frequencies, 256).update(y).prediction

    def check(ours: Array, peer: Array) -> None:
        assert np.median(np.abs(ours - peer)[256:]) < 0.01

    rates = race(len(clean), partial(run, gappy), [partial(run, clean)], check)
    costs = 1e9 / rates[0], 1e9 / rates[1]
    work = "The same, with 1% of samples missing"
    yield comparison(work, "Itself on clean data", costs, 30, " ns", at_most=True)


CASES: Cases = {
    "tracker-ml": partial(
        tracker,
        title="Tracker: 8 complex tones, window 256, `ml` at every sample, no error bars",
        target=2,
        penalty="ml",
        error_bars=False,
    ),
    "tracker-defaults": partial(tracker, title="The same, with all defaults", target=1),
    "tracker-gaps": tracker_with_gaps,
}
