"""`WindowRidge` and the river estimator beside polars-ds, scikit-learn and river."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import WindowRidge
from streamreg.core.types import Array

WINDOW = 512


def _rows(seed: int, count: int, n: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, n))
    return X, X @ rng.normal(size=n) + 0.3 * rng.normal(size=count)


def beside_polars(seed: int, n: int, target: float, **settings: Any) -> Iterator[Row]:
    import polars as pl
    import polars_ds

    X, y = _rows(seed, 1_600_000 // max(n, 16), n)
    names = [f"x{k}" for k in range(n)]
    frame = pl.DataFrame({**dict(zip(names, X.T, strict=True)), "y": y})
    rolling = partial(polars_ds.rolling_lin_reg, *names, target="y", window_size=WINDOW, l2_reg=0.1)

    def check(ours: Array, peer: Any) -> None:
        # The λ that `ml` picks is near the peer's, but not equal to it.
        theirs = np.array(peer.to_series().struct.field("coeffs")[WINDOW::97].to_list())
        assert np.allclose(ours[WINDOW::97], theirs, rtol=0, atol=1e-8 if settings else 2e-3)

    rates = race(
        len(y),
        lambda: WindowRidge(WINDOW, error_bars=False, **settings).update(X, y).amplitudes,
        [partial(frame.select, rolling(null_policy=policy)) for policy in ("raise", "ignore")],
        check,
    )
    penalty = "fixed λ" if settings else "λ re-selected every 64 rows"
    work = f"`WindowRidge`, window 512, {n} columns, {penalty}"
    yield comparison(work, "polars-ds `rolling_lin_reg`, fixed λ", rates, target)


def beside_refits(seed: int, n: int, target: float) -> Iterator[Row]:
    import sklearn
    from sklearn.linear_model import BayesianRidge

    X, y = _rows(seed, 160_000 // n, n)
    refits = 100  # of the last windows: each costs the peer the same

    def ours() -> Any:
        return WindowRidge(WINDOW, reselect_every=1, error_bars=False).update(X, y).amplitudes

    def peer() -> Any:
        model, fits = BayesianRidge(fit_intercept=False, copy_X=False), []
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for stop in range(len(y) - refits + 1, len(y) + 1):
                fits.append(model.fit(X[stop - WINDOW : stop], y[stop - WINDOW : stop]).coef_)
                model.alpha_init, model.lambda_init = model.alpha_, model.lambda_
        return fits

    def check(ours: Array, peer: Any) -> None:
        assert np.allclose(ours[-refits:], peer, rtol=0, atol=1e-6)

    runs = race(1, ours, [peer], check)
    rates = runs[0] * len(y), runs[1] * refits
    work = f"`WindowRidge`, window 512, {n} columns, λ re-selected at every row"
    yield comparison(work, "scikit-learn `BayesianRidge`, refitted from its last λ", rates, target)


def beside_river(seed: int, n: int) -> Iterator[Row]:
    from river.linear_model import BayesianLinearRegression

    from streamreg.river import RidgeRegressor

    X, y = _rows(seed, 5000, n)
    names = [f"x{k}" for k in range(n)]
    samples = [dict(zip(names, row, strict=True)) for row in X.tolist()]
    pairs = list(zip(samples, y.tolist(), strict=True))

    def run(make: Callable[[], Any]) -> float:
        model, error = make(), 0.0
        for x, target in pairs:
            error += abs(model.predict_one(x) - target)
            model.learn_one(x, target)
        return error

    def check(ours: float, peer: float) -> None:
        assert ours < 1.1 * peer

    ours = partial(run, RidgeRegressor)
    rates = race(len(y), ours, [partial(run, BayesianLinearRegression)], check)
    work = f"`RidgeRegressor()`, {n} features, `predict_one` and `learn_one`"
    yield comparison(work, "river `BayesianLinearRegression`", rates, 2)


CASES: Cases = {
    **{
        f"ridge-fixed-{n}": partial(beside_polars, n=n, target=2, penalty=0.1) for n in (8, 32, 128)
    },
    **{f"ridge-ml-{n}": partial(beside_polars, n=n, target=1) for n in (8, 32)},
    "ridge-every-row-8": partial(beside_refits, n=8, target=100),
    "ridge-every-row-32": partial(beside_refits, n=32, target=30),
    **{f"river-{n}": partial(beside_river, n=n) for n in (8, 32)},
}
