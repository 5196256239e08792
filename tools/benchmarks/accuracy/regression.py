"""Regression against dense solutions, NIST's certified values, known truth and river's data."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import lfilter

from battery import within_interval
from benchmarks import Cases, Row
from benchmarks.accuracy import DATA, finding, unmeasured
from reference import gaussian
from regression_reference import NIST, RULES, correct_digits, fitted, nist, scene
from streamreg import Estimates, WindowRidge, ridge
from streamreg.core.types import Array

MEMORIES: dict[str, dict[str, Any]] = {
    "window 24": {"window": 24},
    "window 512": {"window": 512},
    '`window="auto"`': {"window": "auto"},
    "forgetting 0.98": {"forgetting": 0.98},
}
RIVER_LIMITS = {"TrumpApproval": 0.30, "ChickWeights": 23.5}


def _error(amplitudes: Array, penalty: float, X: Array, y: Array) -> float:
    present = np.isfinite(y)
    dense = fitted(X[present], y[present], penalty, True)[0]
    return float(np.linalg.norm(amplitudes - dense) / np.linalg.norm(dense))


def exactness(seed: int) -> Iterator[Row]:
    rng, batch, streamed = np.random.default_rng(seed), [], []
    for real, rule in product((True, False), [*sorted(set(RULES) - {"bayes"}), 0.5, 0]):
        X, y = scene(rng, 500, 6, real, decay=1)
        y[150], X[300], y[300] = np.nan, 1e140, 1e140
        known = {"noise_variance": 0.09} if rule == "discrepancy" else {}
        out = WindowRidge(64, rule, intercept=True, **known).update(X, y)
        for end in 40, 100, 180, 364, 365, 499:
            span = slice(max(end - 63, 0), end + 1)
            fit = ridge(X[span], y[span], rule, True, **known)
            batch.append(_error(fit.amplitudes, fit.penalty, X[span], y[span]))
            streamed.append(_error(out.amplitudes[end], out.penalty[end], X[span], y[span]))

    X, y = scene(rng, 10**5, 2, True)
    model = WindowRidge(1000, hop=4, intercept=True, error_bars=False)
    for _ in range(1000):
        out = model.update(X, y)
    for title, error in {
        "`ridge` against a dense solve: every rule, real and complex": max(batch),
        "`WindowRidge`, the same: filling, with a gap, and after a row of 1e140": max(streamed),
        f"`WindowRidge` after {model.index:,} rows": _error(
            out.amplitudes[-1], out.penalty[-1], X[-1000:], y[-1000:]
        ),
    }.items():
        yield finding(title, f"{error:.0e} relative", "1e-8", error <= 1e-8)


def certified_digits(folder: Path, name: str, intercept: bool) -> tuple[float, float]:
    """By `ridge`, and by `WindowRidge` row by row. Without an intercept, 1 is another column."""
    A, y, certified = nist(folder, name)
    A = A if intercept else np.c_[np.ones(len(y)), A]
    model = WindowRidge(100, 0, intercept=intercept)
    *_, out = (model.update(row, target) for row, target in zip(A, y, strict=True))
    fit = ridge(A, y, 0, intercept)
    batch, streamed = [*fit.amplitudes], [*out.amplitudes[-1]]
    if intercept:
        batch, streamed = [fit.intercept, *batch], [out.intercept[-1], *streamed]
    return correct_digits(batch, certified), correct_digits(streamed, certified)


def certified(seed: int) -> Iterator[Row]:
    if not DATA.is_dir():
        yield unmeasured("NIST's certified regressions")
        return
    for name, least in NIST.items():
        batch, streamed = certified_digits(DATA / "regression", name, True)
        measured = f"{batch:.1f} correct digits in one batch, {streamed:.1f} row by row"
        yield finding(f"NIST's {name}, λ = 0", measured, f"{least}", min(batch, streamed) >= least)


def cover_in_white_noise(
    rng: np.random.Generator, real: bool, noise: float, rows: int, **memory: Any
) -> tuple[float, float, Estimates]:
    """How often the 95% intervals hold the amplitudes, and the observations."""
    X, s = gaussian(rng, rows, 4, real=real), 3 * noise * gaussian(rng, 4, real=real)
    y = X @ s + noise * gaussian(rng, rows, real=real)
    out = WindowRidge(hop=10, intercept=True, **memory).update(X, y)[30:]
    amplitudes = within_interval(out.amplitudes - s, out.amplitude_std)
    predictions = within_interval(out.prediction - y[out.index], out.prediction_std)
    return amplitudes.mean(), predictions.mean(), out


def cover_in_correlated_noise(
    rng: np.random.Generator, real: bool, frequency: float, rows: int
) -> tuple[Array, Estimates]:
    """The same for each of a tone's two amplitudes and a slow column's, in AR(1) noise of 0.9."""
    tone = np.exp(2j * np.pi * frequency * np.arange(rows))
    slow = lfilter([1], [1, -0.95], rng.normal(size=rows))
    X = np.c_[tone.real, tone.imag, slow] if real else np.c_[tone, tone.conj(), slow]
    pole, s = 0.9 if real else 0.9 * np.exp(0.3j), np.array([5, -3, 2])
    y = X @ s + lfilter([1], [1, -pole], gaussian(rng, rows, real=real))
    out = WindowRidge(1000, hop=500).update(X, y)[1:]
    return within_interval(out.amplitudes - s, out.amplitude_std).mean(axis=0), out


def intervals(seed: int) -> Iterator[Row]:
    rng = np.random.default_rng(seed)
    for title, memory in MEMORIES.items():
        *cover, _ = cover_in_white_noise(rng, True, 100, 500_000, **memory)
        yield finding(
            f"`WindowRidge`'s 95% intervals, white noise, {title}",
            f"cover {cover[0]:.1%} of amplitudes, {cover[1]:.1%} of observations",
            "93% to 97%",
            0.93 <= min(cover) <= max(cover) <= 0.97,
        )
    tones = np.array([cover_in_correlated_noise(rng, True, f, 10**6)[0] for f in (0.005, 0.1, 0.4)])
    yield finding(
        "The same for three tones and a slow column in AR(1) noise of 0.9, window 1,000",
        f"cover {tones.min():.1%} to {tones.max():.1%} of amplitudes",
        "90% to 98%",
        0.9 <= tones.min() <= tones.max() <= 0.98,
    )


def progressive_error(model: Any, dataset: str) -> float:
    from river import datasets, evaluate, metrics

    return evaluate.progressive_val_score(getattr(datasets, dataset)(), model, metrics.MAE()).get()


def rivers_data(seed: int) -> Iterator[Row]:
    from river.linear_model import BayesianLinearRegression

    from streamreg.river import RidgeRegressor

    for name, limit in RIVER_LIMITS.items():
        ours = progressive_error(RidgeRegressor(), name)
        peer = progressive_error(BayesianLinearRegression(), name)
        measured = f"progressive MAE {ours:.3g}; `BayesianLinearRegression()` {peer:.3g}"
        yield finding(f"`RidgeRegressor()` on river's {name}", measured, f"{limit}", ours <= limit)


CASES: Cases = {
    "ridge-exact": exactness,
    "ridge-nist": certified,
    "ridge-intervals": intervals,
    "river": rivers_data,
}
