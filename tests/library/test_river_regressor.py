import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, preprocessing

from benchmarks.accuracy.regression import RIVER_LIMITS, progressive_error
from regression_reference import scene
from streamreg import WindowRidge, ridge
from streamreg.river import RidgeRegressor


def learn(model, X, y):
    for row, target in zip(X.tolist(), y.tolist(), strict=True):
        model.learn_one(dict(enumerate(row)), target)
    return model


def test_river_accepts_it_with_nothing_skipped():
    assert not RidgeRegressor()._unit_test_skips()
    checks.check_estimator(RidgeRegressor())


@pytest.mark.parametrize(("name", "limit"), RIVER_LIMITS.items())
def test_progressive_error_on_rivers_data(name, limit):
    assert progressive_error(RidgeRegressor(), name) <= limit


def test_it_works_after_an_encoder_in_a_pipeline():
    diets = compose.Select("diet") | preprocessing.OneHotEncoder()
    model = compose.Select("time") + diets | RidgeRegressor()
    assert progressive_error(model, "ChickWeights") < 24


@pytest.mark.parametrize(
    "options", [{"window": "auto"}, {"forgetting": 0.95}, {"window": 40, "penalty": "gcv"}]
)
def test_one_by_one_in_batches_and_as_arrays_agree(rng, options):
    X, y = scene(rng, 120, 3, True)
    arrays = WindowRidge(intercept=True, error_bars=False, standardize=True, **options)
    out = arrays.update(X[:-1], y[:-1])
    mean, std = arrays.predict(X[-1], std=True)
    single, batched = learn(RidgeRegressor(**options), X[:-1], y[:-1]), RidgeRegressor(**options)
    frame = pd.DataFrame(X)
    batched.learn_many(frame[:50], pd.Series(y[:50]))
    batched = pickle.loads(pickle.dumps(batched))
    batched.learn_many(frame[50:-1][[2, 0, 1]], pd.Series(y)[50:-1])
    x = dict(enumerate(X[-1].tolist()))
    assert single.predict_one(x) == pytest.approx(mean)
    assert batched.predict_many(frame[-1:])[119] == pytest.approx(mean)
    assert single.current_penalty == pytest.approx(out.penalty[-1])
    gaussian = single.predict_dist_one(x)
    assert (gaussian.mu, gaussian.sigma) == pytest.approx((mean, std))


@pytest.mark.parametrize(
    "options", [{"window": 40}, {"forgetting": 0.95}, {"window": 40, "standardize": False}]
)
def test_an_absent_feature_is_zero(rng, options):
    X, y = scene(rng, 80, 3, True)
    X[:60, 2], X[:2], X[70:, 0] = 0, 0, 0
    sparse = RidgeRegressor(penalty=0.5, **options)
    for row, target in zip(X, y, strict=True):
        sparse.learn_one({k: value for k, value in enumerate(row) if value}, target)
    dense = learn(RidgeRegressor(penalty=0.5, **options), X, y)
    assert sparse.weights == pytest.approx(dense.weights)
    assert sparse.bias == pytest.approx(dense.bias)


@pytest.mark.parametrize("penalty", [0.5, "ml"])
def test_short_windows_sit_out_as_features_come(rng, penalty):
    X, y = scene(rng, 400, 70, True)
    X[:100, 3:], X[:200, 20:] = 0, 0
    model = RidgeRegressor(penalty=penalty)
    for end, row in enumerate(X, 1):
        model.learn_one({k: value for k, value in enumerate(row) if value}, y[end - 1])
        if end in (101, 150, 201, 400):
            assert model.current_window > len(model.weights)
            at, n = slice(max(end - model.current_window, 0), end), len(model.weights)
            fit = ridge(X[at, :n], y[at], model.current_penalty, True, standardize=True)
            assert list(model.weights.values()) == pytest.approx(fit.amplitudes, abs=1e-9)


def test_the_last_fit_outlasts_a_window_of_missing_samples(rng):
    X, y = scene(rng, 30, 2, True)
    y[15:] = np.nan
    single, batched = learn(RidgeRegressor(10, 0.5), X, y), RidgeRegressor(10, 0.5)
    batched.learn_many(pd.DataFrame(X), pd.Series(y))
    assert single.bias == batched.bias == pytest.approx(y[14])


def test_missing_values_are_skipped_and_bad_ones_change_nothing(rng):
    X, y = scene(rng, 30, 2, True)
    model = RidgeRegressor(window=100, penalty=1.0)
    assert model.predict_one({"a": 1}) == 0
    assert model.predict_dist_one({"a": 1}).sigma > 1e100
    weights = learn(model, X, y).weights
    model.learn_one({0: None, 1: 1.0}, 5.0)
    model.learn_one({0: 1.0, 1: 1.0}, math.nan)
    assert model.weights == pytest.approx(weights)
    at_mean = model.predict_one({0: X[:, 0].mean(), 1: 2.0})
    assert model.predict_one({0: math.nan, 1: 2.0}) == pytest.approx(at_mean)
    before = pickle.dumps(model)
    bad = [({0: value, 1: 1.0}, 1) for value in ("1", 1j, np.complex64(1j))]
    for x, target in *bad, ({"new": "a"}, 1), ({"new": 1}, "b"), ({0: 1.0, 1: 1.0}, 1j):
        with pytest.raises(ValueError, match="must be a real number"):
            model.learn_one(x, target)
    with pytest.raises(ValueError, match="one for each row"):
        model.learn_many(pd.DataFrame(np.ones((3, 4))), pd.Series([1.0]))
    assert pickle.dumps(model) == before
