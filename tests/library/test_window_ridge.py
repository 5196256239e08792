import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from benchmarks.accuracy import regression as accuracy
from reference import gaussian
from regression_reference import NIST, RULES, fitted, general, scene
from streamreg import Estimates, Status, WindowRidge, penalty_curve, ridge

both_kinds = pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])


def last(end, window):
    return slice(max(end + 1 - window, 0), end + 1)


def in_chunks(model, X, y, size):
    parts = [model.update(X[at : at + size], y[at : at + size]) for at in range(0, len(y), size)]
    return Estimates.concatenate(parts)


def assert_exact(out, X, y, window, intercept=False, rows=None, tolerance=1e-8):
    for row in range(len(out)) if rows is None else rows:
        at = last(out.index[row], window)
        with np.errstate(over="ignore"):
            keep = (abs(np.c_[X[at], y[at]]) <= 1e150).all(axis=1)
        s, level = fitted(X[at][keep], y[at][keep], out.penalty[row], intercept)
        assert np.linalg.norm(out.amplitudes[row] - s) <= tolerance * np.linalg.norm(s) + 1e-14, row
        assert not intercept or out.intercept[row] == pytest.approx(level, rel=1e-7)


def assert_same(one, other, tolerance=0.0):
    assert one.arrays().keys() == other.arrays().keys()
    for name, array in one.arrays().items():
        np.testing.assert_allclose(array, getattr(other, name), tolerance, tolerance, err_msg=name)


@both_kinds
@pytest.mark.parametrize("penalty", [0, 0.5, "ml", "auto"])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("window", "chunk"), [(2, 1), (2, 6), (10, 7), (10, 30), (40, 1000)])
def test_every_step_equals_batch(rng, real, penalty, intercept, window, chunk):
    X, y = scene(rng, 200, 4, real)
    out = in_chunks(WindowRidge(window, penalty, intercept=intercept), X, y, chunk)
    assert_exact(out, X, y, window, intercept, range(1, 200))
    assert ((out.status & Status.FILLING > 0) == (out.index < window - 1)).all()
    levels = out.intercept[:-1] if intercept else 0
    assert out.prediction[1:] == pytest.approx((X[1:] * out.amplitudes[:-1]).sum(axis=1) + levels)
    assert np.isnan(out.prediction[0])


@both_kinds
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "options", [{"standardize": True}, {"prior_cov": "flattest", "prior_mean": 2}]
)
def test_each_rule_picks_what_batch_picks(rng, real, rule, options):
    X, y = scene(rng, 90, 5, real, decay=1)
    weights = rng.uniform(0.5, 2, 90)
    options = {
        "intercept": True,
        "noise_variance": 0.15 if rule == "discrepancy" else None,
        **options,
    }
    model = WindowRidge(40, rule, hop=15, reselect_every=15, **options)
    out = model.update(X, y, weights=weights)
    for row, end in enumerate(out.index):
        at = last(end, 40)
        fit = ridge(X[at], y[at], rule, weights=weights[at], **options)
        assert out.status[row] & ~(Status.FILLING | Status.MISFIT) == fit.status
        if not fit.status:
            assert out.penalty[row] == pytest.approx(fit.penalty, rel=1e-5)
        if rule != "bayes":
            fit = ridge(X[at], y[at], out.penalty[row], weights=weights[at], **options)
        assert out.amplitudes[row] == pytest.approx(fit.amplitudes, rel=1e-8)
        assert out.intercept[row] == pytest.approx(fit.intercept, rel=1e-7)
        assert out.noise_variance[row] == pytest.approx(fit.noise_variance, rel=1e-7)
    curve = penalty_curve(X[at], y[at], rule, [0.1, 3], weights=weights[at], **options)
    assert model.curve(penalties=[0.1, 3]).values == pytest.approx(curve.values, rel=1e-6)
    assert model.predict(X[:3]) == pytest.approx(fit.predict(X[:3]))


@pytest.mark.parametrize(("window", "n"), [(10, 20), (30, 29), (100, 33)])
def test_wide_and_ill_conditioned_windows(rng, window, n):
    X, y = scene(rng, 130, n, False)
    X = X * np.logspace(0, -5, n) @ gaussian(rng, n, n)
    y = X @ gaussian(rng, n) + 0.1 * gaussian(rng, 130)
    out = WindowRidge(window, "ml", hop=10, reselect_every=1, intercept=True).update(X, y)
    for row, end in enumerate(out.index):
        fit = ridge(X[last(end, window)], y[last(end, window)], "ml", intercept=True)
        assert fit.status & Status.AT_LOWER or out.penalty[row] == pytest.approx(
            fit.penalty, rel=1e-5
        )
    assert_exact(out, X, y, window, True)


@pytest.mark.parametrize("n", [1, 2, 7, 15, 16, 40])
def test_the_spectrum_of_patterned_columns(rng, n):
    steps, ones = np.eye(n) - np.eye(n, k=1), np.ones((n, n))
    patterns = [np.eye(n), steps, steps.T @ steps, np.eye(n, k=1), ones, np.tril(ones)]
    patterns += [steps * np.logspace(0, -12, n), np.kron(np.eye(n), [[1, 1], [0, 1]])[:n, :n]]
    patterns += [rng.integers(-1, 2, (n, n)) * (rng.random((n, n)) < 2 / n) for _ in range(20)]
    at = [1e-6, 0.1, 30]
    for pattern in patterns:
        X, y = np.vstack([pattern, np.zeros((3, n))]), rng.normal(size=n + 3)
        model = WindowRidge(penalty="ml", hop=1000)
        model.update(X, y)
        expected = penalty_curve(X, y, "ml", at).values
        assert model.curve(penalties=at).values == pytest.approx(expected, abs=1e-6)


@both_kinds
def test_white_noise_bars_are_the_dense_covariance(rng, real):
    X, y = scene(rng, 61, 4, real)
    root = gaussian(rng, 4, 8, real=real)
    C_m = root @ root.conj().T
    model = WindowRidge(60, 2.0, intercept=True, prior_cov=C_m, noise_variance=0.09)
    out = model.update(X[:60], y[:60])
    _, _, variance, covariance, _ = general(X[:60], y[:60], 2.0, True, prior_cov=C_m)
    assert out.amplitude_std[-1] ** 2 == pytest.approx(np.diag(covariance).real * 0.09 / variance)
    centred = X[60] - X[:60].mean(axis=0)
    expected = 0.09 * (1 + 1 / 60 + (centred @ covariance @ centred.conj()).real / variance)
    assert model.predict(X[60], std=True)[1] ** 2 == pytest.approx(expected)
    assert model.update(X[60], y[60]).prediction_std ** 2 == pytest.approx([expected])


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("intercept", [False, True])
def test_nist_certified_values_in_one_batch_and_row_by_row(data, name, intercept):
    assert min(accuracy.certified_digits(data / "regression", name, intercept)) >= NIST[name]


@pytest.mark.parametrize("penalty", [0, 0.1])
def test_a_fixed_penalty_still_tells_the_rank_and_gives_curves(rng, penalty):
    X, y = scene(rng, 600, 3, True)
    X[200:400, 2] = X[200:400, 0]
    model = WindowRidge(100, penalty)
    out = model.update(X, y)
    assert np.flatnonzero(out.status[2:] & Status.RANK_DEFICIENT).tolist() == [*range(297, 398)]
    assert_exact(out, X, y, 100, rows=range(3, 600, 5))
    before = model.get_state()
    assert model.curve("gcv").chosen == pytest.approx(ridge(X[500:], y[500:], "gcv").penalty)
    assert model.get_state() == before


def test_a_long_stream_does_not_drift(rng):
    X, y = scene(rng, 200_000, 4, True, decay=3)
    X = X @ rng.normal(size=(4, 4))
    out = WindowRidge(100, 1e-9, error_bars=False).update(X, y)
    assert_exact(out, X, y, 100, rows=range(199_000, 200_000, 37), tolerance=1e-9)


@pytest.mark.parametrize("size", [1e3, 1e9, 1e12, 1e140])
@pytest.mark.parametrize("where", ["row", "x", "y"])
@pytest.mark.parametrize("penalty", [0, 1.0, "ml"])
def test_an_outlier_leaves_no_trace(rng, size, where, penalty):
    X, y = scene(rng, 300, 4, True)
    X[101, : {"row": 4, "x": 1, "y": 0}[where]] = size
    y[101] = y[101] if where == "x" else size
    out = WindowRidge(64, penalty, intercept=True).update(X, y)
    assert np.isfinite(out.amplitudes).all()
    assert_exact(out, X, y, 64, True, range(165, 300))
    fit = ridge(X[102:166], y[102:166], penalty, True)
    assert out.penalty[165] == pytest.approx(fit.penalty, rel=1e-6)
    assert out.noise_variance[165] == pytest.approx(fit.noise_variance, rel=1e-8)


def test_missing_rows_are_counted_and_leave_no_trace(rng):
    X, y = scene(rng, 200, 3, True)
    X[30, 1], y[33], X[36, 0], y[80:105] = np.nan, np.inf, 1e200, np.nan
    model = WindowRidge(20, intercept=True, prior_mean=0.0)
    assert len(model.update(np.empty((0, 3)), [])) == 0
    out = model.update(X, y)
    assert len(model.update([], [])) == 0
    assert model.missing == 28
    assert np.flatnonzero(out.status & Status.MISSING).tolist() == [*range(30, 56), *range(80, 124)]
    assert np.flatnonzero(out.status & Status.EMPTY).tolist() == [*range(99, 105)]
    assert np.isnan(out.amplitudes[99:105]).all()
    assert np.isnan(out.prediction[30])
    assert np.isfinite(out.prediction[33])
    assert_exact(out, X, y, 20, True, [*range(1, 98), *range(106, 200)])


@pytest.mark.parametrize(
    "memory", [{"window": 20}, {"forgetting": 0.99}, {"window": [8, 30], "taps": 2}]
)
@pytest.mark.parametrize("gap", [5, 2000])
def test_a_jump_equals_missing_rows(rng, memory, gap):
    X, y = scene(rng, 100 + gap, 3, True)
    X[50:-50] = np.nan
    whole, model = (
        WindowRidge(penalty=0.5, **memory).update(X, y),
        WindowRidge(penalty=0.5, **memory),
    )
    model.update(X[:50], y[:50])
    out = model.update(X[-50:], y[-50:], index=50 + gap)
    assert not (out.status[:-50] & Status.EMPTY).any()
    assert_same(out[-50:], whole[-50:], 1e-9)
    assert model.missing >= gap
    assert np.isfinite(model.update(X[:9], y[:9], index=2**60).amplitudes[-1]).all()


@both_kinds
def test_forgetting_never_fades_the_penalty(rng, real):
    X, y = scene(rng, 10_100, 3, real)
    X[100:] = np.outer(X[100:, 0], [1, 2, -1])
    out = WindowRidge(forgetting=0.99, penalty=0.3, intercept=True).update(X, y)
    for end in 50, 400, 3000, 10_099:
        weights = 0.99 ** np.arange(end, -1, -1)
        fit = ridge(X[: end + 1], y[: end + 1], 0.3, True, weights=weights)
        assert out.amplitudes[end] == pytest.approx(fit.amplitudes, rel=1e-8)


@pytest.mark.parametrize("penalty", [0, 0.01, "ml", "auto"])
def test_forgetting_survives_a_long_silence(rng, penalty):
    X, y = scene(rng, 100_020, 3, True, noise=0.01)
    X[10:100_000], y[10:100_000] = 0, 0
    out = WindowRidge(forgetting=0.99, penalty=penalty).update(X, y)
    assert np.isfinite(out.amplitudes).all()
    assert np.isfinite(out.prediction_std[10:]).all()
    assert abs(out.prediction - y)[-12:].max() < 0.1


def test_signal_after_noise_is_found_within_a_window(rng):
    X, y = scene(rng, 3200, 4, True, noise=0.01)
    y[:3000] = 0.01 * rng.normal(size=3000)
    out = WindowRidge(128).update(X, y)
    assert np.isfinite(out.penalty).all()
    assert abs(out.prediction - y)[3128:].max() < 0.05


@pytest.mark.parametrize("penalty", [0, 0.1, "ml", "loo"])
@pytest.mark.parametrize("standardize", [False, True])
def test_degenerate_data_give_a_finite_answer_and_a_status(rng, penalty, standardize):
    X, y = scene(rng, 150, 3, True)
    hot = rng.integers(2, size=150)

    def run(X, y):
        out = WindowRidge(30, penalty, 10, None, True, standardize=standardize).update(X, y)
        assert np.isfinite(out.amplitudes).all()
        fit = ridge(X[-30:], y[-30:], out.penalty[-1], True, standardize=standardize)
        assert out.amplitudes[-1] == pytest.approx(fit.amplitudes, abs=1e-8)
        return out.status[-1]

    for extra in X[:, 0], np.full(150, 0.1), np.c_[hot, 1 - hot], np.arange(150) < 70:
        assert run(np.c_[X, extra], y) & Status.RANK_DEFICIENT
    assert bool(run(X, np.full(150, 0.1))) == isinstance(penalty, str)
    assert run(X, X @ [1, 2, 3]) == Status.AT_LOWER * isinstance(penalty, str)


@both_kinds
@pytest.mark.parametrize("noise", [0.01, 100])
@pytest.mark.parametrize("memory", [{"window": 24}, {"window": 200}, {"forgetting": 0.98}])
def test_intervals_cover_in_white_noise(rng, real, noise, memory):
    *cover, out = accuracy.cover_in_white_noise(rng, real, noise, 60_000, **memory)
    assert 0.93 < min(cover) <= max(cover) < 0.97
    assert np.mean(out.status & Status.MISFIT > 0) < 0.01


@both_kinds
@pytest.mark.parametrize("frequency", [0.005, 0.1, 0.4])
def test_intervals_cover_in_correlated_noise(rng, real, frequency):
    cover, out = accuracy.cover_in_correlated_noise(rng, real, frequency, 400_000)
    assert cover == pytest.approx(0.94, abs=0.04)
    assert not (out.status & Status.MISFIT).any()


def test_the_window_shortens_after_a_change_and_is_exact(rng):
    X, y = scene(rng, 4000, 4, True)
    y[2000:] += X[2000:] @ [3, 0, -3, 0]
    out = WindowRidge("auto").update(X, y)
    assert np.median(out.window[1200:2000]) == np.median(out.window[3300:]) == 1024
    assert out.window[2020:2060].max() <= 64
    assert abs(out.prediction - y)[1200:2000].mean() < 1.05 * 0.3 * (2 / np.pi) ** 0.5
    assert abs(out.prediction - y)[2030:].mean() < 0.3
    y[out.status & Status.OUTLIER > 0] = np.nan
    for row in range(1900, 2400, 7):
        assert_exact(out, X, y, out.window[row], rows=[row])


@both_kinds
def test_taps_identify_a_filter(rng, real):
    x, response = gaussian(rng, 500, 2, real=real), gaussian(rng, 2, 5, real=real)
    y = sum(lfilter(response[k], 1, x[:, k]) for k in range(2))
    out = in_chunks(WindowRidge(100, taps=5), x, y + 1e-3 * gaussian(rng, 500, real=real), 3)
    assert out.amplitudes[-1] == pytest.approx(response.ravel(), abs=1e-3)


@both_kinds
@pytest.mark.parametrize("penalty", [0.5, "auto", "ml", "loo", "bayes"])
@pytest.mark.parametrize("memory", [{"window": 30}, {"window": [12, 40]}, {"forgetting": 0.9}])
def test_each_target_is_regressed_as_if_alone(rng, real, penalty, memory):
    X, y = scene(rng, 100, 3, real)
    Y = y[:, None] + gaussian(rng, 100, 19, real=real) * np.logspace(-1, 1, 19)
    X[20, 0], Y[25], Y[30, 5], Y[60, 1:3], Y[70, 2] = np.nan, np.nan, 1e9, np.nan, np.nan
    model = WindowRidge(penalty=penalty, hop=3, intercept=True, **memory)
    first = model.update(X[:55], Y[:55], times=np.arange(55) ** 2)
    assert len(model.get_state()["engine"]["groups"]) == 1 + (penalty == "auto")
    second = model.update(X[55:65], Y[55:65], times=np.arange(55, 65) ** 2)
    model = WindowRidge.from_state(model.get_state())
    third = model.update(X[65:], Y[65:], times=np.arange(65, 100) ** 2)
    out = Estimates.concatenate([first, second, third])[2:]
    assert (out.time == out.index**2).all()
    assert model.missing == 2 * 19 + 3
    for t in 0, 1, 2, 5, 18:
        single = WindowRidge(penalty=penalty, hop=3, intercept=True, **memory)
        for name, array in single.update(X, Y[:, t])[2:].arrays().items():
            if name not in ("index", "time"):
                np.testing.assert_allclose(getattr(out, name)[:, t], array, 1e-6, err_msg=name)
        assert model.predict(X[0], std=True)[1][t] == pytest.approx(single.predict(X[0], True)[1])
        assert model.curve("gcv", target=t).chosen == pytest.approx(single.curve("gcv").chosen)


@both_kinds
@pytest.mark.parametrize("noise", [0.1, 30])
@pytest.mark.parametrize(
    "options",
    [
        {"window": 150, "standardize": True},
        {"window": "auto", "standardize": True},
        {"forgetting": 0.99},
        {"window": 150, "reselect_every": 1, "error_bars": False},
    ],
    ids=["standardize", "auto", "forgetting", "every row"],
)
def test_a_drifting_penalty_is_met_exactly(rng, real, noise, options):
    X, y = scene(rng, 400, 33, real, decay=2, noise=noise)
    X[200, 3], y[300:] = 1e6, y[300:] + 20 * X[300:, 0]
    out = WindowRidge(intercept=True, outliers="keep", **options).update(X, y)
    for end in range(45, 400, 11):
        at = last(end, out.window[end] if out.window is not None else options.get("window", 400))
        weights = options.get("forgetting", 1.0) ** np.arange(len(y[at]))[::-1]
        same = {"weights": weights, "standardize": "standardize" in options}
        fit = ridge(X[at], y[at], out.penalty[end], True, **same)
        error = np.linalg.norm(out.amplitudes[end] - fit.amplitudes)
        assert error < 1e-9 * np.linalg.norm(fit.amplitudes), end


@both_kinds
@pytest.mark.parametrize("prior_cov", [None, "flattest"])
@pytest.mark.parametrize("memory", [{"window": 300}, {"forgetting": 0.995}])
def test_bars_that_follow_the_rows_equal_those_made_afresh(rng, real, prior_cov, memory):
    X, y = scene(rng, 800, 34, real)
    X[400] *= 1e4
    options = {"penalty": 0.2 if "window" in memory else 0, "prior_cov": prior_cov, **memory}
    every = WindowRidge(**options).update(X, y)
    some = WindowRidge(hop=7, **options).update(X, y)[20:]
    assert some.noise_variance == pytest.approx(every.noise_variance[some.index], rel=1e-7)
    # The residuals' colour is measured at different rows, and mostly there is none.
    same = np.isclose(some.amplitude_std, every.amplitude_std[some.index], 1e-7, 0).all(axis=1)
    assert same.mean() > 0.9


settings = st.fixed_dictionaries(
    {
        "penalty": st.sampled_from([0, 0.3, "auto", "ml", "gcv"]),
        "hop": st.integers(1, 7),
        "reselect_every": st.sampled_from([None, 1, 9]),
        "intercept": st.booleans(),
        "standardize": st.booleans(),
        "taps": st.sampled_from([None, 2]),
    }
)
memories = st.sampled_from([{"window": 16}, {"window": [12, 50]}, {"forgetting": 0.95}])


def gappy_scene(seed):
    rng = np.random.default_rng(seed)
    X, y = scene(rng, 150, 2, seed % 2)
    y[rng.random(150) < 0.03] = np.nan
    return X, y


@given(settings, memories, st.integers(1, 60), st.integers(0, 99))
def test_chunking_does_not_matter(options, memory, size, seed):
    X, y = gappy_scene(seed)
    whole = WindowRidge(**options, **memory).update(X, y)
    assert_same(in_chunks(WindowRidge(**options, **memory), X, y, size), whole, 1e-8)
    every = WindowRidge(**{**options, "hop": 1}, **memory).update(X, y)
    np.testing.assert_allclose(whole.prediction, every.prediction[whole.index], 1e-7)


@given(settings, memories, st.integers(0, 150), st.integers(0, 99))
def test_a_restored_estimator_continues_identically(options, memory, cut, seed):
    X, y = gappy_scene(seed)
    model = WindowRidge(**options, **memory)
    model.update(X[:cut], y[:cut])
    restored = WindowRidge.from_state(json.loads(json.dumps(model.get_state())))
    assert_same(restored.update(X[cut:], y[cut:]), model.update(X[cut:], y[cut:]))


@both_kinds
@pytest.mark.parametrize("memory", [{"window": "auto"}, {"window": 90}, {"forgetting": 0.98}])
def test_copies_of_a_wide_estimator_continue_identically(rng, real, memory):
    X, y = scene(rng, 400, 20, real)
    Y = np.c_[y, X[:, 0] + lfilter([1], [1, -0.8], rng.normal(size=400))]
    X.flags.writeable, Y[300, 0] = False, np.nan
    model = WindowRidge(intercept=True, standardize=True, **memory)
    model.update(X[:203], Y[:203])
    copies = WindowRidge.from_state(model.get_state()), pickle.loads(pickle.dumps(model))
    model.predict(X[:2], std=True)
    model.curve("gcv", target=1)
    expected = model.update(X[203:], Y[203:], index=210)
    for other in copies:
        assert_same(other.update(X[203:], Y[203:], index=210), expected)


@given(memories, st.integers(-6, 6), st.integers(-6, 6), st.floats(0, 6))
def test_units_and_phase_do_not_matter(memory, x_power, y_power, angle):
    X, y = gappy_scene(0)
    a, b = 10.0**x_power * np.exp(1j * angle), 10.0**y_power
    plain = WindowRidge(intercept=True, **memory).update(X, y)[10:]
    scaled = WindowRidge(intercept=True, **memory).update(X * a, y * b)[10:]
    assert scaled.penalty / abs(a) ** 2 == pytest.approx(plain.penalty, rel=1e-6)
    assert scaled.prediction / b == pytest.approx(plain.prediction, rel=1e-6)
    assert scaled.prediction_std / b == pytest.approx(plain.prediction_std, rel=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones((2, 4))}, "this stream's is"),
        ({"X": np.ones((2, 3)) * 1j}, "X is complex"),
        ({"y": [1j, 1]}, "y is complex"),
        ({"y": [1, 2, 3]}, "X has 2 rows"),
        ({"y": np.ones((2, 2))}, "this stream's is"),
        ({"y": ["a", "b"]}, "numbers"),
        ({"index": 3}, "backwards"),
        ({"index": 99, "weights": [1, -1]}, "weights must be"),
        ({"times": [1, 2]}, "every call or in none"),
    ],
)
def test_a_refused_call_changes_nothing(rng, change, message):
    model = WindowRidge(20, taps=2)
    model.update(*scene(rng, 30, 3, True))
    before = model.get_state()
    with pytest.raises(ValueError, match=message):
        model.update(**{"X": np.ones((2, 3)), "y": [1, 2], **change})
    assert model.get_state() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 0}, "window must be at least 1"),
        ({"window": "best"}, "'auto'"),
        ({"window": 10, "forgetting": 0.9}, "give one"),
        ({"forgetting": 1}, "below 1"),
        ({"penalty": "discrepancy"}, "needs noise_variance"),
        ({"prior_cov": [1, -1]}, "above 0"),
        ({"prior_mean": "zero"}, "prior_mean must hold"),
        ({"taps": 0}, "taps must be"),
        ({"taps": 100_000}, "taps must be at most 4,?096"),
        ({"noise": "pink"}, "noise"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        WindowRidge(**arguments)


@pytest.mark.parametrize(
    ("columns", "targets", "message"),
    [(3, 1, "6000 regressors, taps included"), (1, 200, "200 targets are more than the limit")],
)
def test_sizes_past_the_limits_are_refused_by_name(columns, targets, message):
    with pytest.raises(ValueError, match=message):
        WindowRidge(taps=2000).update(np.ones((2, columns)), np.ones((2, targets)))


@pytest.mark.parametrize("hop", [7, 40])
def test_a_hop_leaves_the_penalties_of_a_filling_window_as_they_were(rng, hop):
    X = rng.normal(size=(400, 12))
    y = X @ rng.normal(size=12) + rng.normal(size=400)
    X[rng.random(400) < 0.1] = np.nan
    every = WindowRidge(300, reselect_every=100).update(X, y)
    some = WindowRidge(300, reselect_every=100, hop=hop).update(X, y)
    assert some.penalty == pytest.approx(every.penalty[some.index], rel=1e-9)
    assert some.prediction == pytest.approx(every.prediction[some.index], rel=1e-7, nan_ok=True)
