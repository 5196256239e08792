"""Tides beside UTide, and phasors beside a Taylor–Fourier fit in NumPy."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import gauges
from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import Estimates, SinusoidTracker
from streamreg.core.types import Floats, Ints

_YEAR = 8760
_REFITS = 3  # that are timed; each takes as long as any other


def tides(seed: int) -> Iterator[Row]:
    gauge = gauges.simulated("mixed", seed, 4 * _YEAR)
    gauge.tracker(hop=24).update(gauge.levels[:1000])
    started = time.perf_counter()
    tracker = gauge.tracker(window=_YEAR, hop=24)
    ours = tracker.update(gauge.levels)
    # The rows of the first year, while the window fills, are timed but not counted.
    rate = np.sum(ours.index >= _YEAR - 1) / (time.perf_counter() - started)
    seconds = []
    for days_back in range(_REFITS)[::-1]:
        started = time.perf_counter()
        peer = gauges.by_utide(gauge.part(3 * _YEAR - 24 * days_back, _YEAR))
        seconds.append(time.perf_counter() - started)
    constants = dict(zip(tracker.names, ours.amplitudes[-1], strict=True))
    assert max(abs(constants[name] - peer[name]) for name in gauges.MAIN) < 0.003
    work = "`tides`: a year's window moved daily over four years"
    yield comparison(
        work, "UTide, refitted at its defaults", (rate, 1 / np.median(seconds)), 50, " windows/s"
    )


def taylor_fourier(y: Floats, tracker: SinusoidTracker, ends: Ints, refit: bool) -> Floats:
    """Each frame's frequency, by `lstsq` or by one pseudo-inverse. The matrix is made once."""
    window = tracker.window
    seconds = (np.arange(window) - (window - 1) / 2) / tracker.sample_rate
    powers = (seconds[:, None] / seconds[-1]) ** np.arange(tracker.envelope + 1)
    tones = powers * np.exp(2j * np.pi * tracker.tones * seconds[:, None])
    roots = np.sqrt(np.kaiser(window, tracker.taper[1]))
    design = np.column_stack([tones.real, -tones.imag, np.ones(window)]) * roots[:, None]
    frames = sliding_window_view(y, window)[ends + 1 - window]
    if refit:
        fits = np.array([np.linalg.lstsq(design, frame * roots)[0] for frame in frames])
    else:
        fits = frames @ (np.linalg.pinv(design) * roots).T
    coefficients = fits[:, :-1].reshape(len(ends), 2, -1)
    level, slope = (coefficients[:, 0, :2] + 1j * coefficients[:, 1, :2]).T
    return tracker.tones + (slope / level).imag / (2 * np.pi * seconds[-1])


def phasors(seed: int) -> Iterator[Row]:
    rate = 4800
    seconds = np.arange(60 * rate) / rate
    y = np.random.default_rng(seed).normal(np.cos(2 * np.pi * 50.1 * seconds), 1e-3)

    def meter() -> SinusoidTracker:
        return SinusoidTracker([50], sample_rate=rate, phasor="M")

    def check(ours: Estimates, peer: Floats) -> None:
        assert_allclose(ours.frequency, peer, atol=1e-7)

    ends = meter().update(y).index
    for peer, refit, target in (
        ("a Taylor–Fourier fit by NumPy's `lstsq` for each frame", True, 10),
        ("the same as one product with a pseudo-inverse: no gaps, flags or noise", False, None),
    ):
        peers = [partial(taylor_fourier, y, meter(), ends, refit)]
        figures = race(len(ends), lambda: meter().update(y), peers, check)
        yield comparison('`phasor="M"`, 50 Hz at 4.8 kHz', peer, figures, target, " frames/s")


CASES: Cases = {"tides": tides, "phasors": phasors}
