"""`WindowRidge` under each of its options, and `ridge` beside scikit-learn."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import Cases, Row
from benchmarks.sweep import by_call_size, microseconds
from streamreg import WindowRidge, ridge
from streamreg.core.types import Array

VARIATIONS: dict[str, dict[str, Any]] = {
    "Defaults: 10 real columns, window 512": {},
    "No error bars": {"error_bars": False},
    "Complex": {"real": False},
    "2 columns": {"n": 2},
    "50 columns": {"n": 50},
    "256 columns, window 2,000": {"n": 256, "window": 2000},
    "Window 16": {"window": 16},
    "Window 100,000": {"window": 100_000},
    '`window="auto"`, standardised': {"window": "auto", "standardize": True, "intercept": True},
    "Forgetting 0.998": {"forgetting": 0.998},
    "64 targets, for each": {"targets": 64},
    "Hop 1,000": {"hop": 1000},
    "1% missing": {"missing": 0.01},
    "Intercept, 10⁶ above zero": {"intercept": True, "offset": 1e6},
    "Two columns equal": {"repeated": 1},
    "No noise": {"noise": 0},
    "Noise with a lag-1 correlation of 0.9": {"pole": 0.9},
    **{f"`{rule}`": {"penalty": rule} for rule in ("gcv", "loo", "kfold", "bayes")},
}


def rows(
    seed: int, count: int, n: int = 10, targets: int = 1, real: bool = True, offset: float = 0,
    noise: float = 0.5, pole: float = 0, missing: float = 0, repeated: int = 0,
) -> tuple[Array, Array]:  # fmt: skip
    from scipy.signal import lfilter

    rng = np.random.default_rng(seed)

    def draw(*shape: int) -> Array:
        return rng.normal(size=shape) + (0 if real else 1j * rng.normal(size=shape))

    X = draw(count, n) + offset
    X[:, n - repeated :] = X[:, :repeated]
    Y = X @ draw(n, targets) + lfilter([noise], [1, -pole], draw(count, targets), axis=0)
    Y[rng.random(Y.shape) < missing] = np.nan
    return X, Y[:, 0] if targets == 1 else Y


def feeder(seed: int, **settings: Any) -> Callable[[int], int]:
    """A function that gives so many rows to an estimator whose window is already full."""
    scene = {key: settings.pop(key) for key in rows.__annotations__ if key in settings}
    window = settings["window"] if isinstance(settings.get("window"), int) else 1024
    X, y = rows(seed, window + 2**14, **scene)
    model = WindowRidge(**settings)
    model.update(X[:window], y[:window])

    def feed(count: int) -> int:
        start = model.index % len(y)
        model.update(X[start : start + count], y[start : start + count])
        return y[start : start + count].size

    return feed


def window_ridge(seed: int) -> Iterator[Row]:
    for title, settings in VARIATIONS.items():
        yield {"`WindowRidge`": title} | by_call_size(feeder(seed, **settings))


def batch(seed: int) -> Iterator[Row]:
    from sklearn.linear_model import BayesianRidge, RidgeCV

    def cost(fit: Callable[[], object]) -> str:
        return microseconds(lambda: fit() is not None)

    for count, n in (100, 5), (2000, 50), (50_000, 10), (60, 300):
        X, y = rows(seed, count, n)
        yield {
            "One batch, µs a fit": f"{count:,} rows × {n} columns",
            "`ridge`": cost(partial(ridge, X, y, intercept=True)),
            "scikit-learn `BayesianRidge`": cost(partial(BayesianRidge().fit, X, y)),
            "`ridge` by `loo`": cost(partial(ridge, X, y, "loo", True)),
            "`RidgeCV`, 48 λ": cost(partial(RidgeCV(np.logspace(-6, 6, 48)).fit, X, y)),
        }


CASES: Cases = {"ridge-stream": window_ridge, "ridge-batch": batch}
