"""The default's error bars in noise that differs from row to row, and in 1/f noise."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.signal import lfilter

from battery import covered, disturbances, rms
from reference import gaussian
from regression_reference import flicker_covariance, hc3_variances
from streamreg import Status, WindowRidge, ridge
from streamreg.river import RidgeRegressor

both_kinds = pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])
TRUTH = np.array([2.0, 1.0])
SIZES = {
    "in proportion to the reading": lambda X: 0.05 * (X @ TRUTH),
    "as its root": lambda X: 0.2 * np.sqrt(X @ TRUTH),
    "in proportion to a column": lambda X: 0.1 * X[:, 1],
}


def readings(rng, rows, kind="in proportion to the reading"):
    """X, y and each row's standard deviation."""
    X = rng.lognormal(0, 0.8, (rows, 2))
    sizes = SIZES[kind](X)
    return X, X @ TRUTH + sizes * rng.normal(size=rows), sizes


@both_kinds
def test_bars_in_unequal_noise_are_a_dense_sandwich(real):
    """No law fits noise that grows so fast, so the residuals' own sandwich is the larger."""
    rng = np.random.default_rng(1)
    A = gaussian(rng, 2000, 2, real=real)
    y = A @ TRUTH + abs(A[:, 0]) ** 2 * gaussian(rng, 2000, real=real)
    fit = ridge(A, y, 0, noise="coloured")
    assert fit.amplitude_std[0] ** 2 == pytest.approx(hc3_variances(A, y)[0], rel=0.01)
    assert fit.amplitude_std[0] > 1.5 * ridge(A, y, 0).amplitude_std[0]
    streamed = WindowRidge(2000, 0, hop=2000, noise="coloured").update(A, y)
    assert streamed.amplitude_std[0] == pytest.approx(fit.amplitude_std, rel=1e-6)


@pytest.mark.parametrize("power", [1, 2])
def test_a_predictions_bar_follows_the_law_of_greatest_likelihood(power):
    rng = np.random.default_rng(power)
    x = rng.normal(size=4000)
    y = 3 * x + np.sqrt(0.1 + abs(x) ** power) * rng.normal(size=4000)
    squares = (y - x * (x @ y) / (x @ x)) ** 2

    def variance(logs, at):
        return np.exp(logs[0]) + np.exp(logs[1]) * abs(at) ** power

    def deviance(logs):
        return np.sum(np.log(variance(logs, x)) + squares / variance(logs, x))

    model = WindowRidge(4000, hop=4000)
    model.update(x, y)
    at = np.array([0.3, 1.0, -3.0])
    expected = variance(minimize(deviance, [0, 0]).x, at) ** 0.5
    assert model.predict(at[:, None], std=True)[1] == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("kind", SIZES)
def test_ridge_covers_amplitudes_in_unequal_noise(rng, kind):
    fits = [ridge(*readings(rng, 200, kind)[:2], intercept=True) for _ in range(300)]
    errors = np.array([fit.amplitudes - TRUTH for fit in fits])
    bars = np.array([fit.amplitude_std for fit in fits])
    for column in range(2):
        assert covered(errors[:, column], bars[:, column]) > 0.9
        assert np.median(bars[:, column]) < 1.4 * rms(errors[:, column])
    assert np.mean([fit.status != 0 for fit in fits]) < 0.02


def test_a_noisier_group_has_the_bar_of_its_own_mean(rng):
    group = np.arange(1000) % 8 == 0
    y = np.where(group, 5, 1) * rng.normal(size=1000)
    fit = ridge(group[:, None] * 1.0, y + 10 * group, intercept=True)
    welch = np.sqrt(y[group].var() / group.sum() + y[~group].var() / (~group).sum())
    assert fit.amplitude_std == pytest.approx([welch], rel=0.05)


def test_noise_that_fits_no_law_is_still_covered(rng):
    X = rng.lognormal(0, 0.8, (200, 1))
    noise = np.where(X > 2, 0.5, 0.1) * rng.normal(size=(200, 300))
    fit = ridge(X, X + noise, intercept=True)
    assert covered(fit.amplitudes - 1, fit.amplitude_std) > 0.9


@pytest.mark.parametrize("memory", [{"window": 200}, {"forgetting": 0.99}, {"window": [100, 400]}])
def test_a_stream_covers_its_loudest_and_quietest_rows_and_keeps_them(rng, memory):
    X, y, sizes = readings(rng, 30_000)
    model = WindowRidge(intercept=True, **memory)
    out = model.update(X, y)
    assert covered(out.amplitudes[400:] - TRUTH, out.amplitude_std[400:]) > 0.9
    loud = sizes > np.quantile(sizes, 0.9)
    assert covered((out.prediction - y)[loud], out.prediction_std[loud]) > 0.9
    assert 0.9 < np.nanmedian(out.prediction_std / sizes) < 1.2
    assert model.rejected < 10


def test_the_river_regressor_covers_its_loudest_rows(rng):
    X, y, sizes = readings(rng, 4000)
    model = RidgeRegressor()
    inside = []
    for row, target, size in zip(X.tolist(), y.tolist(), sizes, strict=True):
        features = dict(enumerate(row))
        if size > 0.35:
            forecast = model.predict_dist_one(features)
            inside.append(abs(forecast.mu - target) < 1.96 * forecast.sigma)
        model.learn_one(features, target)
    assert np.mean(inside) > 0.9


def test_a_model_without_error_bars_predicts_with_the_same_ones(rng):
    X, y, _ = readings(rng, 600)
    bars = []
    for error_bars in True, False:
        model = WindowRidge(200, error_bars=error_bars)
        model.update(X, y)
        bars.append(model.predict(X[:20], std=True)[1])
    assert bars[1] == pytest.approx(bars[0], rel=1e-9)


def test_outliers_are_still_found_in_unequal_noise(rng):
    X, y, _ = readings(rng, 6000)
    clean = WindowRidge(300).update(X, y)[300:]
    places = np.arange(350, 6000, 50)
    y[places[::3]] = -999
    y[places[1::3]] *= 3
    X[places[2::3], 0] += 200
    out = WindowRidge(300).update(X, y)
    assert np.mean(out.status[places] & Status.OUTLIER > 0) > 0.9
    assert rms(out.amplitudes[300:] - TRUTH) < 1.25 * rms(clean.amplitudes - TRUTH)


def test_weights_that_match_the_noise_leave_nothing_to_allow_for(rng):
    X, y, sizes = readings(rng, 1000)
    expected = np.diag(np.linalg.inv((X.T / sizes**2) @ X)) ** 0.5
    assert ridge(X, y, weights=sizes**-2).amplitude_std == pytest.approx(expected, rel=0.08)
    out = WindowRidge(1000).update(X, y, weights=sizes**-2)
    assert out.amplitude_std[-1] == pytest.approx(expected, rel=0.08)
    assert out.prediction_std[-1] == pytest.approx(sizes[-1], rel=0.08)


def test_white_noise_is_also_taken_to_be_equal(rng):
    X, y, _ = readings(rng, 500)
    fit = ridge(X, y, 0, noise="white")
    expected = fit.noise_variance * np.diag(np.linalg.inv(X.T @ X))
    assert fit.amplitude_std**2 == pytest.approx(expected)


@pytest.mark.parametrize("hop", [1, 70])
def test_the_law_survives_cuts_and_restoring(rng, hop):
    X, y, _ = readings(rng, 2000)
    whole = WindowRidge(100, hop=hop, intercept=True).update(X, y)
    model = WindowRidge(100, hop=hop, intercept=True)
    parts = []
    for start, stop in pairwise([0, *np.sort(rng.choice(2000, 40, replace=False)), 2000]):
        parts.append(model.update(X[start:stop], y[start:stop]))
        model = WindowRidge.from_state(model.get_state())
    for field in "amplitudes", "amplitude_std", "prediction_std", "status":
        joined = np.concatenate([getattr(part, field) for part in parts])
        np.testing.assert_array_equal(joined, getattr(whole, field))


def test_the_law_does_not_depend_on_units_or_phase(rng):
    X, y, _ = readings(rng, 1000)
    X = X + 5 + 0j
    y = y + 5 * TRUTH.sum() + 0j
    plain = WindowRidge(200).update(X, y)[20:]
    turned = WindowRidge(200).update(X * 1e-6 * np.exp(2j), y * 1e5 * np.exp(-1j))[20:]
    assert turned.prediction_std / 1e5 == pytest.approx(plain.prediction_std, rel=1e-6)


@pytest.mark.parametrize("rows", [100, 1000])
@pytest.mark.parametrize("levels", [8, 1000], ids=["staircase", "trend"])
def test_a_slow_column_in_flicker_has_about_its_exact_bar(rng, rows, levels):
    x = np.arange(rows) * levels // rows / levels
    covariance = flicker_covariance(rows)
    noise = np.linalg.cholesky(covariance) @ rng.normal(size=(rows, 400))
    fit = ridge(x[:, None], 100 * x[:, None] + noise, intercept=True)
    influence = np.linalg.pinv(np.c_[x, np.ones(rows)])[0]
    exact = np.sqrt(influence @ covariance @ influence)
    assert 0.9 < np.median(fit.amplitude_std) / exact < 1.35
    assert covered(fit.amplitudes - 100, fit.amplitude_std) > 0.9


@both_kinds
def test_a_stream_allows_for_flicker_as_ridge_does_and_only_in_slow_columns(rng, real):
    A = np.c_[np.linspace(-1, 1, 1000), np.cos(2 * np.arange(1000))]
    y = A @ TRUTH + disturbances.flicker(rng, 1000, real)
    fit = ridge(A, y, 1e-9, True, noise="coloured")
    white = ridge(A, y, 1e-9, True)
    assert fit.amplitude_std[0] > 4 * white.amplitude_std[0]
    assert fit.amplitude_std[1] < white.amplitude_std[1]
    out = WindowRidge(1000, 1e-9, hop=1000, intercept=True, noise="coloured").update(A, y)
    assert out.amplitude_std[0] == pytest.approx(fit.amplitude_std, rel=1e-6)


def test_a_trend_in_noise_that_levels_off_is_not_widened_beyond_use(rng):
    x = np.linspace(0, 1, 1000)
    noise = lfilter([1], [1, -0.9], rng.normal(size=(1000, 300)), axis=0)
    fit = ridge(x[:, None], 100 * x[:, None] + noise, intercept=True)
    assert np.median(fit.amplitude_std) < 1.9 * rms(fit.amplitudes - 100)
    assert np.mean(fit.status != 0) < 0.02
