"""The tracker against dense solutions, known truth and real radio channels."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.signal import fftconvolve, lfilter

from battery import covered
from benchmarks import Cases, Row
from benchmarks.accuracy import DATA, finding, unmeasured
from reference import ToneWindow, decibels, gaussian, phasors
from streamreg import Estimates, SinusoidTracker, Status
from streamreg.core.common_settings import PENALTY_RULES
from streamreg.core.types import Array
from streamreg.simulate import FadingChannel

BANDS = ((-0.16, 0.99), (0.02, 0.89), (0.21, 0.58))
"""In hertz, where each shortwave channel has its power."""
TIDAL_PERIODS = np.array([12.4206, 12, 12.6583, 23.9345, 25.8193, 6.2103])
"""In hours: M2, S2, N2, K1, O1 and M4."""
LAYOUTS = {
    "apart": ([0.11, 0.12, 0.3], 256),
    "short": ([0.1, 0.3], 24),
    "crowded": (np.linspace(0.1, 0.12, 12), 256),
}


def relative_error(estimates: Any, row: int, rows: Array, y: Array) -> float:
    """Of one row's amplitudes, against the dense solution for the window `rows` and `y`."""
    dense = ToneWindow(rows, y).amplitudes(estimates.penalty[row])
    return float(np.abs(estimates.amplitudes[row] - dense).max() / np.abs(dense).max())


def error_of_any_rule(seed: int) -> float:
    """The worst of windows that are filling, full, gappy, or just past an outlier."""
    rng, tones, errors = np.random.default_rng(seed), [0.11, 0.12, 0.31], []
    rows = phasors(tones, range(500))
    for real, rule in product((False, True), [*sorted(set(PENALTY_RULES) - {"bayes"}), 0.5, 0]):
        y = rows @ gaussian(rng, 3) + 0.3 * gaussian(rng, 500)
        y = y.real + 3 if real else y
        y[[150, 300]] = np.nan, 1e140
        known = {"noise_variance": 0.09} if rule == "discrepancy" else {}
        textbook = {"noise": "white", "outliers": "keep"}
        estimates = SinusoidTracker(tones, 64, rule, **textbook, **known).update(y)
        for end in (40, 100, 180, 364, 365, 499):
            span = slice(max(end - 63, 0), end + 1)
            errors.append(relative_error(estimates, end, rows[span], y[span]))
    return max(errors)


def error_after_long_use(seed: int) -> float:
    """After 10⁸ samples."""
    frequencies, period = [0.11, 0.12], 10**6
    y = np.exp(2j * np.pi * np.outer(np.arange(period) % 100, frequencies)) @ [1, 2j]
    y += 0.3 * gaussian(np.random.default_rng(seed), period)
    tracker = SinusoidTracker(frequencies, 256, "ml", hop=10, error_bars=False)
    for _ in range(100):
        estimates = tracker.update(y)
    assert estimates.index[-1] == 10**8 - 1
    return relative_error(estimates, -1, phasors(frequencies, range(10**8 - 256, 10**8)), y[-256:])


def dense_forecasts(y: Array, frequencies: Array, horizon: int, penalty: float) -> Array:
    """From every full window of 256, by the one filter that a fixed λ amounts to."""
    A = np.exp(2j * np.pi * np.outer(np.arange(256 + horizon), frequencies))
    past = A[:256]
    gram = past.conj().T @ past + penalty * np.eye(A.shape[1])
    return fftconvolve(y, (A[-1] @ np.linalg.solve(gram, past.conj().T))[::-1], "valid")


def power(values: Any) -> float:
    return float(np.mean(np.abs(values) ** 2))


def loss_to_the_true_penalty(seed: int, paths: int) -> float:
    """In dB, over 20 simulated channels."""
    ours, best = [], []
    for number in range(20 * seed, 20 * seed + 20):
        channel = FadingChannel(paths, seed=number)
        y, truth = channel.samples(0, 2000), channel.signal(255 + 25, 2000 - 255)
        estimates: Any = SinusoidTracker(channel.frequencies, 256, horizon=25).update(y)
        ours.append(estimates.prediction[255:] - truth)
        best.append(dense_forecasts(y, channel.frequencies, 25, channel.true_penalty) - truth)
    return float(decibels(power(ours) / power(best)))


class Shortwave(NamedTuple):
    """Forecast errors in dB of the signal, which is also the error of predicting zero."""

    ours: float
    held: float
    best_fixed: float
    cover: float
    misfit: float


def shortwave(data: Path, column: int) -> Shortwave:
    y = np.load(data / "hf_channel" / "w2naf_2024-04-08T14_3ch.npy")[:, column].astype(complex)
    frequencies, truth = np.linspace(*BANDS[column], 48), y[265:]
    found: Any = SinusoidTracker(frequencies, 256, sample_rate=10, horizon=10).update(y)[255:-10]
    fixed = [dense_forecasts(y[:-10], frequencies / 10, 10, p) for p in np.logspace(-5, 3, 33)]
    ours, held, *others = (
        float(decibels(power(forecast - truth) / power(truth)))
        for forecast in (found.prediction, y[255:-10], *fixed)
    )
    cover = covered(found.prediction - truth, found.prediction_std)
    return Shortwave(ours, held, min(others), cover, misfit_share(found))


def halifax(data: Path) -> Array:
    """Hourly sea levels in metres, with NaN for the hours that have none."""
    path = data / "tides" / "490-01-JAN-2003_slev.csv"
    table = pl.read_csv(path, skip_rows=7, truncate_ragged_lines=True)
    dates = table[:, 0].str.to_datetime("%Y/%m/%d %H:%M").to_numpy()
    hours = (dates - dates[0]) // np.timedelta64(1, "h")
    levels = np.full(hours[-1] + 1, np.nan)
    levels[hours] = table[:, 1].to_numpy()
    return levels


def misfit_share(estimates: Estimates) -> float:
    return float(np.mean(estimates.status & Status.MISFIT > 0))


def _trials(rng: Any, frequencies: Any, noise: Array) -> tuple[Array, Array]:
    """Many channels with their own amplitudes, in the given noise."""
    amplitudes = gaussian(rng, noise.shape[1], len(frequencies))
    signal = np.exp(2j * np.pi * np.outer(np.arange(len(noise)), frequencies)) @ amplitudes.T
    return amplitudes, (signal if np.iscomplexobj(noise) else signal.real + 7) + noise


def cover_in_white_noise(rng: Any, layout: str, real: bool, scale: float) -> tuple[float, ...]:
    """The shares of amplitudes and of forecasts that are covered, and of windows flagged."""
    frequencies, window = LAYOUTS[layout]
    amplitudes, y = _trials(rng, frequencies, 0.3 * gaussian(rng, 2 * window + 5, 1500, real=real))
    found: Any = SinusoidTracker(frequencies, window, horizon=5, hop=2 * window).update(scale * y)
    return (
        covered(found.amplitudes[0] - scale * amplitudes, found.amplitude_std[0]),
        covered(found.prediction[0] - scale * y[-1], found.prediction_std[0]),
        misfit_share(found),
    )


def cover_in_correlated_noise(
    rng: Any, frequency: float, real: bool, gaps: float
) -> tuple[float, float]:
    """The shares of amplitudes that are covered, and of windows flagged."""
    noise = lfilter([0.2], [1, -0.9], gaussian(rng, 1100, 1000, real=real), axis=0)[100:]
    amplitudes, y = _trials(rng, [frequency], noise)
    y[rng.random(1000) < gaps] = np.nan
    found: Any = SinusoidTracker([frequency], 1000, hop=1000).update(y)
    return covered(found.amplitudes[0] - amplitudes, found.amplitude_std[0]), misfit_share(found)


def exactness(seed: int) -> Iterator[Row]:
    errors = {
        "every rule, with gaps and after an outlier of 1e140": error_of_any_rule(seed),
        "after 10⁸ samples": error_after_long_use(seed),
    }
    for when, error in errors.items():
        scene = f"Tracker against a dense solve: {when}"
        yield finding(scene, f"{error:.0e} relative", "1e-8", error <= 1e-8)


def forecasts(seed: int) -> Iterator[Row]:
    for paths in (8, 30):
        loss = loss_to_the_true_penalty(seed, paths)
        scene = f"Tracker: {paths} known paths, 25 samples ahead, error over that at the true λ"
        yield finding(scene, f"{loss:+.2f} dB", "0.5 dB", loss <= 0.5)
    for column, name in enumerate(("7.85", "20", "25")):
        scene = f"Tracker: shortwave at {name} MHz on 48 tones, error 1 s ahead"
        if not DATA.is_dir():
            yield unmeasured(scene)
            continue
        ours, held, fixed, *_ = shortwave(DATA, column)
        target = f"under 0 and holding ({held:+.1f}); within 1 of the best fixed λ ({fixed:+.1f})"
        yield finding(scene, f"{ours:+.1f} dB", target, ours < min(0, held, fixed + 1))


def surges(seed: int) -> Iterator[Row]:
    for ahead, most in (1, 4.5), (6, 8.6):
        scene = f"Tracker: Halifax on six tones, a window of 30 days, error {ahead} h ahead"
        if not DATA.is_dir():
            yield unmeasured(scene)
            continue
        levels = 100 * halifax(DATA)
        found: Any = SinusoidTracker(1 / TIDAL_PERIODS, 720, horizon=ahead).update(levels)
        squares = (found.prediction[:-ahead] - levels[ahead:]) ** 2
        error, later = (np.sqrt(np.nanmean(squares[24 * day :])) for day in (30, 60))
        measured = f"{error:.2f} cm from day 30, and {later:.2f} from day 60"
        yield finding(scene, measured, f"{most} cm from day 30", error <= most)


def intervals(seed: int) -> Iterator[Row]:
    rng, kinds = np.random.default_rng(seed), (False, True)
    white = [cover_in_white_noise(rng, *case, 100)[:2] for case in product(LAYOUTS, kinds)]
    cases = product((0.01, 0.11), kinds, (0, 0.02))
    coloured = [cover_in_correlated_noise(rng, *case)[0] for case in cases]
    for noise, shares, (low, high) in (
        ("amplitudes and forecasts, white noise", np.ravel(white), (0.93, 0.97)),
        ("amplitudes, AR(1) noise of 0.9", np.array(coloured), (0.9, 0.98)),
    ):
        measured, met = (
            f"{shares.min():.1%} to {shares.max():.1%}",
            (low <= shares) & (shares <= high),
        )
        yield finding(
            f"Tracker's 95% intervals: {noise}", measured, f"{low:.0%} to {high:.0%}", met.all()
        )


CASES: Cases = {
    "tracker-exact": exactness,
    "tracker-forecasts": forecasts,
    "tracker-surges": surges,
    "tracker-intervals": intervals,
}
