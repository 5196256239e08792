"""`WindowRidge` and the river estimator beside polars-ds, scikit-learn and river."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import WindowRidge
from streamreg._types import Array

WINDOW = 512


def _rows(seed: int, count: int, n: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, n))
    return X, X @ rng.normal(size=n) + 0.3 * rng.normal(size=count)


def beside_polars(seed: int, n: int, target: float, **settings: Any) -> Iterator[Row]:
    import polars as pl
    import polars_ds

    X, y = _rows(seed, 1_600_000 // max(n, 16) // (1 + n // 128), n)
    names = [f"x{k}" for k in range(n)]
    frame = pl.DataFrame({**dict(zip(names, X.T, strict=True)), "y": y})
    rolling = polars_ds.rolling_lin_reg(*names, target="y", window_size=WINDOW, l2_reg=0.1)

    def check(ours: Array, peer: Any) -> None:
        assert np.allclose(ours[-1], peer.to_series()[-1]["coeffs"], atol=1e-3)

    rates = race(
        len(y),
        lambda: WindowRidge(WINDOW, error_bars=False, **settings).update(X, y).amplitudes,
        [partial(frame.select, rolling)],
        check,
    )
    penalty = "fixed λ" if settings else "λ re-selected every 64 rows"
    work = f"`WindowRidge`, window 512, {n} columns, {penalty}"
    yield comparison(work, "polars-ds `rolling_lin_reg`, fixed λ", rates, target)


def beside_refits(seed: int, n: int, target: float) -> Iterator[Row]:
    from sklearn.linear_model import BayesianRidge

    X, y = _rows(seed, WINDOW + 200, n)
    # Filled beforehand, so that both sides are timed on the same 200 full windows.
    models = [WindowRidge(WINDOW, reselect_every=1, error_bars=False)]
    models[0].update(X[:WINDOW], y[:WINDOW])
    state = models[0].get_state()
    models += [WindowRidge.from_state(state) for _ in range(32)]

    def ours() -> Any:
        model = models.pop() if models else WindowRidge.from_state(state)
        return model.update(X[WINDOW:], y[WINDOW:]).amplitudes

    def peer() -> Any:
        windows = (slice(stop - WINDOW, stop) for stop in range(WINDOW + 1, len(y) + 1))
        return [BayesianRidge(fit_intercept=False).fit(X[at], y[at]).coef_ for at in windows]

    def check(ours: Array, peer: Any) -> None:
        assert np.allclose(ours, peer, atol=1e-6)

    rates = race(len(y) - WINDOW, ours, [peer], check)
    work = f"`WindowRidge`, window 512, {n} columns, λ re-selected at every row"
    yield comparison(work, "scikit-learn `BayesianRidge`, refitted", rates, target)


def beside_river(seed: int, n: int, **settings: Any) -> Iterator[Row]:
    from river.linear_model import BayesianLinearRegression

    from streamreg.river import RidgeRegressor

    X, y = _rows(seed, 5000, n)
    pairs = [
        ({f"x{k}": v for k, v in enumerate(row)}, t)
        for row, t in zip(X.tolist(), y.tolist(), strict=True)
    ]

    def run(make: Callable[[], Any]) -> float:
        model, error = make(), 0.0
        for x, target in pairs:
            error += abs(model.predict_one(x) - target)
            model.learn_one(x, target)
        return error

    def check(ours: float, peer: float) -> None:
        assert ours < 1.1 * peer

    ours = partial(run, partial(RidgeRegressor, **settings))
    rates = race(len(y), ours, [partial(run, BayesianLinearRegression)], check)
    work = f"river regressor, {n} features, {'one window' if settings else 'defaults'}"
    yield comparison(work, "river `BayesianLinearRegression`", rates, 2)


CASES: Cases = {
    **{
        f"ridge-fixed-{n}": partial(beside_polars, n=n, target=2, penalty=0.1) for n in (8, 32, 128)
    },
    **{f"ridge-ml-{n}": partial(beside_polars, n=n, target=1) for n in (8, 32)},
    "ridge-every-row-8": partial(beside_refits, n=8, target=100),
    "ridge-every-row-32": partial(beside_refits, n=32, target=30),
    **{f"river-{n}": partial(beside_river, n=n) for n in (8, 32)},
    **{
        f"river-one-window-{n}": partial(beside_river, n=n, window=WINDOW, standardize=False)
        for n in (8, 32)
    },
}
