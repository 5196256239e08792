"""The tracker beside vectorised NumPy."""

import os
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.fft
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from benchmarks import Cases, Row
from benchmarks.speed import ROUNDS, comparison, race
from streamreg import Estimates, SinusoidTracker, Status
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
        # One clean sample in five million is taken for an outlier, which the peer keeps.
        rejected = np.convolve(ours.status & Status.OUTLIER, np.ones(256), "valid") > 0
        assert rejected.mean() < 1e-3
        assert_allclose(ours.noise_variance[255:][~rejected], peer["noise"][~rejected], rtol=0.02)

    sizes = (1024, 2048, 4096, 2**16)
    peers = [partial(numpy_tracker, y, channel.frequencies, 256, size) for size in sizes]
    peer = "NumPy: a cached SVD, FFT convolution in its best block size, a 41-point grid"
    yield comparison(title, peer, race(len(y), ours, peers, check), target)


def scene(seed: int, tones: int, length: int, pole: float = 0.0) -> tuple[Array, Array]:
    """Frequencies all over the band, and their sum in noise 17 dB under each tone."""
    rng = np.random.default_rng(seed)
    frequencies = (np.arange(tones) + rng.uniform(0.3, 0.7, tones)) * 0.9 / tones - 0.45
    y = lfilter([0.1], [1, -pole], rng.normal(size=(length, 2)).view(complex)[:, 0])
    for frequency in frequencies:
        y += np.exp(2j * np.pi * (frequency * np.arange(length) + rng.random()))
    return frequencies, y


def going_on(tracker: SinusoidTracker, y: Array) -> Callable[[], Estimates]:
    """A job that feeds the tracker the next of equal parts of y, one for each round of a race."""
    parts = iter(np.split(y, ROUNDS + 1))
    return lambda: tracker.update(next(parts))


def slowdown(work: str, peer: str, rates: tuple[float, float], target: float) -> Row:
    return comparison(work, peer, (1e9 / rates[0], 1e9 / rates[1]), target, " ns", at_most=True)


def agree(ours: Estimates, peer: Estimates) -> None:
    """On the forecasts, to well within the noise."""
    assert np.median(np.abs(ours.prediction - peer.prediction)) < 0.1


def with_gaps(seed: int, tones: int, window: int, count: int, pole: float = 0.0) -> Iterator[Row]:
    start = 2 * window
    frequencies, clean = scene(seed, tones, start + (ROUNDS + 1) * count, pole)
    gappy = np.where(np.random.default_rng(seed).random(len(clean)) < 0.01, np.nan, clean)
    first = SinusoidTracker(frequencies, window)
    first.update(clean[:start])
    ours = going_on(copy(first), gappy[start:])
    rates = race(count, ours, [going_on(first, clean[start:])], agree)
    noise = "red" if pole else "white"
    work = f"Tracker: 1% of samples missing, {tones} tones, window {window:,}, {noise} noise"
    yield slowdown(work, "Itself on clean data", rates, 10)


def against_itself(
    seed: int, work: str, ours: dict[str, Any], peer: dict[str, Any], **case: Any
) -> Iterator[Row]:
    """With two sets of settings."""
    count = case["count"]
    frequencies, y = scene(seed, 8, 1000 + (ROUNDS + 1) * count, case.get("pole", 0.0))
    jobs = []
    for settings in ours, peer:
        tracker = SinusoidTracker(frequencies, 256, **settings)
        tracker.update(y[:1000])
        jobs.append(going_on(tracker, y[1000:]))

    def check(first: Any, second: Any) -> None:
        assert np.median(np.abs(np.abs(first.amplitudes) - np.abs(second.amplitudes))) < 0.02

    yield slowdown(work, case["title"], race(count, jobs[0], jobs[1:], check), case["target"])


def against_ml(seed: int, what: str, pole: float = 0.0, hop: int = 1) -> Iterator[Row]:
    return against_itself(
        seed,
        f"Tracker's defaults: 8 tones, {what}",
        {"hop": hop},
        {"hop": hop, "penalty": "ml"},
        title='The same with `penalty="ml"`',
        target=2,
        count=100_000,
        pole=pole,
    )


def following(seed: int) -> Iterator[Row]:
    work = "Tracker with `follow=True`: 8 tones, window 256"
    title = "The same at fixed frequencies"
    return against_itself(seed, work, {"follow": True}, {}, title=title, target=30, count=4000)


def numpy_rls(y: Array, frequencies: Array) -> Array:
    """Each sample's forecast, by recursive least squares with a fixed λ and forgetting."""
    steps = np.exp(2j * np.pi * frequencies)
    row = np.ones(len(steps), complex)
    amplitudes = np.zeros(len(steps), complex)
    inverse = 100 * np.eye(len(steps), dtype=complex)
    forgetting = 1 - 2 / 256
    forecasts = np.empty(len(y), complex)
    for t, sample in enumerate(y):
        spread = inverse @ row.conj()
        gain = spread / (forgetting + (row @ spread).real)
        amplitudes += gain * (sample - row @ amplitudes)
        inverse = (inverse - np.outer(gain, spread.conj())) / forgetting
        row = row * steps
        forecasts[t] = row @ amplitudes
    return forecasts


def one_sample_a_call(seed: int) -> Iterator[Row]:
    frequencies, y = scene(seed, 8, 3000)
    first = SinusoidTracker(frequencies, 256)
    first.update(y[:1000])
    trackers = [copy(first) for _ in range(ROUNDS + 1)]
    for each in trackers:
        each.update(y[1000:1500])

    def ours() -> Any:
        tracker = trackers.pop()
        return [tracker.update(sample).prediction for sample in y[1500:, None]]

    def check(ours: Any, peer: Array) -> None:
        assert np.median(np.abs(np.ravel(ours) - peer)) < 0.03

    rates = race(1500, ours, [partial(numpy_rls, y[1500:], frequencies)], check)
    yield comparison("Tracker: 8 tones, one sample a call", "RLS in NumPy, fixed λ", rates, 0.5)


def on_two_cores(seed: int) -> Iterator[Row]:
    frequencies, y = scene(seed, 8, 1000 + (ROUNDS + 1) * 8192)
    noise = np.random.default_rng(seed).normal(scale=0.1, size=(len(y), 128)).view(complex)
    channels = y[:, None] + noise

    def on(threads: str) -> Callable[[], Estimates]:
        tracker = SinusoidTracker(frequencies, 256)
        tracker.update(channels[:1000])
        job = going_on(tracker, channels[1000:])
        return patch.dict(os.environ, OMP_NUM_THREADS=threads)(job)

    def check(ours: Estimates, peer: Estimates) -> None:
        for name, array in peer.arrays().items():
            assert_array_equal(getattr(ours, name), array)

    rates = race(64 * 8192, on("2"), [on("1")], check)
    yield comparison("Tracker: 64 channels in one call, on two cores", "Itself on one", rates, 1.7)


CASES: Cases = {
    "tracker-ml": partial(
        tracker,
        title="Tracker: 8 complex tones, window 256, `ml` at every sample, no error bars",
        target=2,
        penalty="ml",
        error_bars=False,
    ),
    "tracker-defaults": partial(tracker, title="The same, with all defaults", target=1),
    "tracker-gaps-2": partial(with_gaps, tones=2, window=256, count=100_000),
    "tracker-gaps-8": partial(with_gaps, tones=8, window=256, count=50_000),
    "tracker-gaps-red": partial(with_gaps, tones=8, window=1000, count=50_000, pole=0.9),
    "tracker-gaps-64": partial(with_gaps, tones=64, window=300, count=8000),
    "tracker-gaps-256": partial(with_gaps, tones=256, window=1000, count=2000),
    "tracker-white": partial(against_ml, what="white noise"),
    "tracker-red": partial(against_ml, what="red noise", pole=0.9),
    "tracker-hop": partial(against_ml, what="hop 100", hop=100),
    "tracker-follow": following,
    "tracker-call": one_sample_a_call,
    "tracker-cores": on_two_cores,
}
