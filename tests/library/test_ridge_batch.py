import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import BayesianRidge, RidgeCV

import reference
from reference import gaussian
from regression_reference import RULES, criterion, general, scene
from streamreg import SinusoidTracker, Status, penalty_curve, ridge

both_kinds = pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])


@both_kinds
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("rule", ["ml", "gcv", "loo", "kfold", "forward", "slope", "lcurve"])
def test_a_rule_finds_the_optimum_of_its_definition(rng, rule, intercept, real):
    A, y = scene(rng, 24, 6, real, decay=3)
    fit = ridge(A, y, rule, intercept)
    definition = criterion(rule, A, y, intercept)
    best = reference.minimise(definition, 1e-6, 1e3, points=50)
    assert fit.penalty == pytest.approx(best, rel=2e-3)
    assert fit.amplitudes == pytest.approx(general(A, y, fit.penalty, intercept)[0], rel=1e-9)

    at = np.array([0.01, 0.3, 5.0])
    curve = penalty_curve(A, y, rule, at, intercept=intercept)
    sign = -1 if rule in ("slope", "lcurve") else 1
    assert sign * curve.values == pytest.approx([definition(p) for p in at], rel=1e-4)
    assert curve.chosen == fit.penalty


def test_discrepancy_matches_the_noise_or_says_that_it_cannot(rng):
    A, y = scene(rng, 40, 8, False)
    fit = ridge(A, y, "discrepancy", noise_variance=0.2)
    assert np.sum(abs(y - fit.predict(A)) ** 2) == pytest.approx(40 * 0.2, rel=1e-10)
    assert (fit.status, fit.noise_variance) == (0, 0.2)
    curve = penalty_curve(A, y, "discrepancy", [fit.penalty], noise_variance=0.2)
    assert curve.values == pytest.approx([1])
    for variance, end in (1e-6, Status.AT_LOWER), (1e6, Status.AT_UPPER):
        assert (
            ridge(A, y, "discrepancy", noise_variance=variance).status == Status.NO_SOLUTION | end
        )


@both_kinds
def test_bayes_is_the_posterior_average(rng, real):
    A, y = scene(rng, 20, 5, real)
    grid = penalty_curve(A, y, "bayes").penalties
    density = -(10 if real else 20) * np.array([reference.score("ml", A, y, p) for p in grid])
    weights = np.exp(density - density.max())
    weights[[0, -1]] /= 2
    expected = np.average([reference.solve(A, y, p) for p in grid], axis=0, weights=weights)
    assert ridge(A, y, "bayes").amplitudes == pytest.approx(expected, rel=1e-6)
    assert penalty_curve(A, y, "bayes").values == pytest.approx(density - density.max(), abs=1e-6)


@both_kinds
@pytest.mark.parametrize("shape", [(30, 6), (10, 20)])
@pytest.mark.parametrize("noise", ["weights", "variances", "matrix"])
@pytest.mark.parametrize("prior", ["variances", "matrix", "flattest", "smoothest"])
def test_the_general_form_equals_its_normal_equations(rng, real, shape, noise, prior):
    rows, n = shape
    A, y = scene(rng, rows, n, real)

    def covariance(kind, size):
        root = gaussian(rng, size, 2 * size, real=real)
        return root @ root.conj().T if kind == "matrix" else rng.uniform(0.2, 5, size)

    C_d, mean = covariance(noise, rows), gaussian(rng, n, real=real)
    C_m = prior if prior.endswith("est") else covariance(prior, n)
    given_noise = {"weights": 1 / C_d} if noise == "weights" else {"noise_cov": C_d}
    fit = ridge(A, y, 0.7, True, prior_mean=mean, prior_cov=C_m, **given_noise)
    amplitudes, level, variance, cov, dof = general(A, y, 0.7, True, C_d, mean, C_m)
    assert fit.amplitudes == pytest.approx(amplitudes, rel=1e-8)
    assert (fit.intercept, fit.noise_variance, fit.dof) == pytest.approx((level, variance, dof))
    assert fit.covariance == pytest.approx(cov, rel=1e-7)


@pytest.mark.parametrize("rule", RULES)
def test_standardising_equals_scaling_by_hand(rng, rule):
    A, y = scene(rng, 40, 5, True)
    A = (A + 3) * np.logspace(-4, 4, 5)
    fit = ridge(A, y, rule, True, 0.2, standardize=True)
    by_hand = ridge(A / A.std(axis=0), y, rule, True, 0.2)
    assert fit.penalty == pytest.approx(by_hand.penalty, rel=1e-6)
    assert fit.predict(A) == pytest.approx(by_hand.predict(A / A.std(axis=0)), rel=1e-6)


def test_loo_with_more_columns_than_rows_recentres_each_fold(rng):
    A, y = scene(rng, 10, 20, True)
    at = np.array([1e-9, 1e-3, 1.0, 100.0])
    expected = [criterion("loo", A, y, True)(p) for p in at]
    assert penalty_curve(A, y, "loo", at, intercept=True).values == pytest.approx(expected)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("gappy", [False, True])
def test_each_target_gets_its_own_fit(rng, rule, gappy):
    A, y = scene(rng, 30, 4, False)
    Y = np.column_stack([y, y + gaussian(rng, 30)])
    Y[3, 1] = np.nan if gappy else Y[3, 1]
    together = ridge(A, Y, rule, True, 0.5)
    for t in range(2):
        keep = np.isfinite(Y[:, t])
        alone = ridge(A[keep], Y[keep, t], rule, True, 0.5)
        assert together.amplitudes[t] == pytest.approx(alone.amplitudes, rel=1e-6)
        assert bool(together.status[t] & Status.MISSING) == (not keep.all())


@given(st.sampled_from(RULES), st.integers(-6, 6), st.integers(-6, 6), st.floats(0, 6))
def test_units_and_phase_do_not_matter(rule, x_power, y_power, angle):
    A, y = scene(np.random.default_rng(1), 30, 6, False, decay=3)
    a, b = 10.0**x_power * np.exp(1j * angle), 10.0**y_power
    plain, scaled = ridge(A, y, rule, False, 0.2), ridge(A * a, y * b, rule, False, 0.2 * b**2)
    assert scaled.penalty / abs(a) ** 2 == pytest.approx(plain.penalty, rel=1e-6)
    assert scaled.predict(A * a) / b == pytest.approx(plain.predict(A), rel=1e-6)


@pytest.mark.parametrize("rule", [*RULES, 0])
def test_degenerate_data_give_a_finite_answer_and_a_status(rng, rule):
    A, y = scene(rng, 30, 3, True)
    for extra in A[:, 0], np.full(30, 0.1):
        fit = ridge(np.column_stack([A, extra]), y, rule, True, 0.2, standardize=True)
        assert fit.status & Status.RANK_DEFICIENT
        assert np.isfinite(fit.amplitudes).all()
    constant = ridge(A, np.full(30, 0.1), rule, True, 0.2)
    assert constant.predict(A) == pytest.approx(0.1)
    assert rule == 0 or constant.status
    assert ridge(A[:1], y[:1], rule, True, 0.2).predict(A) == pytest.approx(y[0])


def test_loo_and_ml_agree_with_scikit_learn(rng):
    A, y = scene(rng, 40, 8, True, decay=2)
    at = np.geomspace(1e-3, 1e2, 30)
    peer = RidgeCV(alphas=at, store_cv_results=True).fit(A, y)
    curve = penalty_curve(A, y, "loo", at, intercept=True)
    assert curve.values == pytest.approx(peer.cv_results_.mean(axis=0), rel=1e-9)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-14, max_iter=5000, **flat).fit(A, y)
    fit = ridge(A, y, "ml")
    assert fit.penalty == pytest.approx(peer.lambda_ / peer.alpha_, rel=1e-6)
    assert fit.amplitudes == pytest.approx(peer.coef_, rel=1e-6)
    assert fit.covariance == pytest.approx(peer.sigma_, rel=1e-5)


def test_the_published_longley_ridge(data):
    table = np.loadtxt(data / "regression" / "Longley.dat", skiprows=60)
    table -= table.mean(axis=0)
    A, y = np.delete(table, 1, axis=1), table[:, 1]
    curve = penalty_curve(A, y, "gcv", np.arange(1, 1001) / 1e4, standardize=True)
    assert curve.penalties[curve.values.argmin()] == 0.0057
    assert curve.chosen == pytest.approx(0.0057, abs=5e-5)
    plain = ridge(A / A.std(axis=0), y, 0)
    variance = plain.noise_variance * 10 / 9  # the published estimates count the mean
    assert 4 * variance / np.sum(plain.amplitudes**2) == pytest.approx(0.006836982, rel=1e-6)


@both_kinds
@pytest.mark.parametrize("rule", ["loo", "kfold", "bayes", "slope", "lcurve"])
def test_the_tracker_applies_a_rule_as_ridge_does(rng, rule, real):
    frequencies = [0.1, 0.104, 0.11]
    rows = reference.phasors(frequencies, range(150))
    y = rows @ gaussian(rng, 3) + 0.3 * gaussian(rng, 150)
    y = y.real if real else y
    y[10] = np.nan
    out = SinusoidTracker(frequencies, 50, rule, hop=25).update(y)
    A = np.hstack([rows.real, -rows.imag]) if real else rows
    for row, end in enumerate(out.index):
        window = slice(max(end - 49, 0), end + 1)
        fit = ridge(A[window], y[window], rule, real)
        assert out.penalty[row] == pytest.approx(fit.penalty, rel=1e-4)
        expected = fit.amplitudes[:3] + 1j * fit.amplitudes[3:] if real else fit.amplitudes
        assert out.amplitudes[row] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"penalty": "lcurv"}, "did you mean 'lcurve'"),
        ({"penalty": -1}, "penalty must be"),
        ({"penalty": "discrepancy"}, "needs noise_variance"),
        ({"folds": 1}, "folds must be at least 2"),
        ({"weights": [1, 1, -1]}, "weights must be 3"),
        ({"weights": [0, 0, 0]}, "no row"),
        ({"weights": [1, 1, 1], "noise_cov": [1, 1, 1]}, "give one"),
        ({"noise_cov": np.ones((3, 3))}, "positive definite"),
        ({"noise_cov": np.tri(3)}, "symmetric"),
        ({"prior_cov": [1, 2, 3]}, r"shape \(2,\)"),
        ({"prior_cov": "flatest"}, "did you mean 'flattest'"),
        ({"prior_cov": "smoothest"}, "more than 2 columns"),
        ({"prior_mean": [1, np.nan]}, "finite"),
        ({"prior_cov": [1, 2], "standardize": True}, "give one"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ridge(np.eye(3, 2), [1, 2, 3], **arguments)
