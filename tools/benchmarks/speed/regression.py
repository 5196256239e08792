"""`WindowRidge` and the river estimator beside polars-ds, scikit-learn and river."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.blas import dsymv, dsyr
from scipy.signal import lfilter

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import WindowRidge
from streamreg.core.types import Array

WINDOW = 512


def _rows(seed: int, count: int, n: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, n))
    return X, X @ rng.normal(size=n) + 0.3 * rng.normal(size=count)


def beside_polars(seed: int, n: int, target: float, penalty: float | str) -> Iterator[Row]:
    import polars as pl
    import polars_ds

    X, y = _rows(seed, 1_600_000 // max(n, 16), n)
    names = [f"x{k}" for k in range(n)]
    frame = pl.DataFrame({**dict(zip(names, X.T, strict=True)), "y": y})
    rolling = partial(polars_ds.rolling_lin_reg, *names, target="y", window_size=WINDOW, l2_reg=0.1)

    fixed = not isinstance(penalty, str)

    def check(ours: Array, peer: Any) -> None:
        # The λ that `ml` picks is near the peer's, but not equal to it.
        theirs = np.array(peer.to_series().struct.field("coeffs")[WINDOW::97].to_list())
        assert np.allclose(ours[WINDOW::97], theirs, rtol=0, atol=1e-8 if fixed else 2e-3)

    rates = race(
        len(y),
        lambda: WindowRidge(WINDOW, penalty, error_bars=False).update(X, y).amplitudes,
        [partial(frame.select, rolling(null_policy=policy)) for policy in ("raise", "ignore")],
        check,
    )
    choice = "fixed λ" if fixed else "`ml` every 64 rows"
    work = f"`WindowRidge`, window 512, {n} columns, {choice}"
    yield comparison(work, "polars-ds `rolling_lin_reg`, fixed λ", rates, target)


def beside_refits(seed: int, n: int, target: float) -> Iterator[Row]:
    import sklearn
    from sklearn.linear_model import BayesianRidge

    X, y = _rows(seed, 160_000 // n, n)
    refits = 100  # of the last windows: each costs the peer the same

    def ours() -> Any:
        model = WindowRidge(WINDOW, "ml", reselect_every=1, error_bars=False)
        return model.update(X, y).amplitudes

    def peer() -> Any:
        model = BayesianRidge(fit_intercept=False, copy_X=False)
        fits = []
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for stop in range(len(y) - refits + 1, len(y) + 1):
                fits.append(model.fit(X[stop - WINDOW : stop], y[stop - WINDOW : stop]).coef_)
                model.alpha_init = model.alpha_
                model.lambda_init = model.lambda_
        return fits

    def check(ours: Array, peer: Any) -> None:
        assert np.allclose(ours[-refits:], peer, rtol=0, atol=1e-6)

    runs = race(1, ours, [peer], check)
    rates = runs[0] * len(y), runs[1] * refits
    work = f"`WindowRidge`, window 512, {n} columns, `ml` at every row"
    yield comparison(work, "scikit-learn `BayesianRidge`, refitted from its last λ", rates, target)


def beside_ml(seed: int, n: int, coloured: bool) -> Iterator[Row]:
    """What the noise model and the screening for outliers cost."""
    X, y = _rows(seed, 800_000 // max(n, 16), n)
    if coloured:
        y += lfilter([1], [1, -0.95], np.random.default_rng(seed + 1).normal(size=len(y)))

    def run(penalty: str) -> Array:
        return WindowRidge(WINDOW, penalty).update(X, y).amplitudes

    def check(ours: Array, peer: Array) -> None:
        assert np.allclose(ours[WINDOW:], peer[WINDOW:], rtol=0, atol=0.2)

    rates = race(len(y), partial(run, "auto"), [partial(run, "ml")], check)
    work = f"`WindowRidge()`, {n} columns, {'red' if coloured else 'white'} noise"
    yield comparison(work, 'the same with `penalty="ml"`', rates, 0.5)


def beside_rls(seed: int) -> Iterator[Row]:
    """A long adaptive filter, from its first sample until its window has been replaced once."""
    taps = 1024
    window = 4 * taps
    rng = np.random.default_rng(seed)
    response = rng.normal(size=taps) * np.exp(-np.arange(taps) / 200)
    x = rng.normal(size=2 * window)
    y = lfilter(response, [1], x) + 0.1 * rng.normal(size=len(x))
    WindowRidge(taps=2).update(x, y)  # to compile

    began = time.perf_counter()
    ours = WindowRidge(window, taps=taps, hop=256).update(x, y).amplitudes[-1]
    between = time.perf_counter()
    theirs = _rls(sliding_window_view(np.pad(x, (taps - 1, 0)), taps)[:, ::-1], y, 1 - 1 / window)
    rates = len(y) / (between - began), len(y) / (time.perf_counter() - between)
    assert np.allclose([ours, theirs], response, rtol=0, atol=0.02)
    work = "`WindowRidge(4096, taps=1024, hop=256)`, filling included"
    yield comparison(work, "RLS on BLAS, with a fixed λ and no error bars", rates, 4)


def _rls(rows: Array, y: Array, forgetting: float) -> Array:
    """The inverse covariance is `inverse / faded`, which spares a pass over it."""
    amplitudes = np.zeros(rows.shape[1])
    inverse = np.asfortranarray(100 * np.eye(len(amplitudes)))
    faded = 1.0
    for row, target in zip(rows, y, strict=True):
        faded *= forgetting
        pull = dsymv(1.0, inverse, row)
        gain = 1 / (faded + row @ pull)
        amplitudes += gain * (target - row @ amplitudes) * pull
        inverse = dsyr(-gain, pull, a=inverse, overwrite_a=True)
    return amplitudes


def beside_river(seed: int, n: int) -> Iterator[Row]:
    from river.linear_model import BayesianLinearRegression

    from streamreg.river import RidgeRegressor

    X, y = _rows(seed, 5000, n)
    names = [f"x{k}" for k in range(n)]
    samples = [dict(zip(names, row, strict=True)) for row in X.tolist()]
    pairs = list(zip(samples, y.tolist(), strict=True))

    def run(make: Callable[[], Any]) -> float:
        model = make()
        error = 0.0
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
    **{f"ridge-ml-{n}": partial(beside_polars, n=n, target=1, penalty="ml") for n in (8, 32)},
    "ridge-every-row-8": partial(beside_refits, n=8, target=100),
    "ridge-every-row-32": partial(beside_refits, n=32, target=30),
    **{f"ridge-auto-{n}": partial(beside_ml, n=n, coloured=False) for n in (8, 32)},
    **{f"ridge-auto-red-{n}": partial(beside_ml, n=n, coloured=True) for n in (8, 32)},
    "ridge-taps": beside_rls,
    **{f"river-{n}": partial(beside_river, n=n) for n in (8, 32)},
}
