"""What `penalty="auto"` promises in regression: the right λ and honest bars in real noise."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.signal import lfilter

from battery import Summary, regression, rms, scenes
from reference import gaussian
from regression_reference import auto_criterion, burg_correlation, scene
from streamreg import Status, WindowRidge, penalty_curve, ridge

both_kinds = pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])


def tone(frequency, rows):
    phasor = np.exp(2j * np.pi * frequency * np.arange(rows))
    return np.c_[phasor.real, phasor.imag]


def red(rng, pole, rows, real=True):
    return lfilter([1], [1, -pole], gaussian(rng, rows + 200, real=real))[200:]


def cover(estimates, truth):
    return np.mean(abs(estimates.amplitudes - truth) < 1.96 * estimates.amplitude_std)


def best_penalty(A, y, quietness=1.0):
    def score(log_penalty):
        return auto_criterion(A, y, np.exp(log_penalty), quietness)

    return np.exp(minimize_scalar(score, bounds=(-12, 12), options={"xatol": 1e-8}).x)


@both_kinds
def test_in_white_noise_the_penalty_is_the_dense_posteriors_mode(rng, real):
    A, y = scene(rng, 60, 5, real, noise=3)
    expected = best_penalty(A, y)
    assert ridge(A, y, noise="white").penalty == pytest.approx(expected, rel=1e-4)
    assert penalty_curve(A, y, noise="white").chosen == pytest.approx(expected, rel=1e-4)
    out = WindowRidge(60, hop=60, reselect_every=60, noise="white").update(A, y)
    assert out.penalty == pytest.approx([expected], rel=1e-4)


@both_kinds
def test_in_coloured_noise_all_agree_with_a_dense_sandwich(real):
    rng = np.random.default_rng(3)
    rows = 400
    A = tone(0.3, rows) if real else np.exp(2j * np.pi * np.outer(np.arange(rows), [0.3, 0.32]))
    poles = [0.9 * np.exp(0.5j), 0.9 * np.exp(-0.5j) if real else 0.7]
    y = A @ [0.2, 0.1] + lfilter([1], np.poly(poles), gaussian(rng, rows, real=real))
    inverse = np.linalg.pinv(A)
    residuals = y - A @ (inverse @ y)
    correlation = burg_correlation(residuals, 2)
    levels = np.diag(A.conj().T @ correlation @ A).real / np.sum(abs(A) ** 2, axis=0)
    fit = ridge(A, y)
    assert fit.penalty == pytest.approx(best_penalty(A, y, levels.mean()), rel=1e-4)

    exact = ridge(A, y, 0, noise="coloured")
    variances = exact.noise_variance * np.diag(inverse @ correlation @ inverse.conj().T).real
    # The bars also allow for the autoregression being an estimate, which 400 rows make a good one.
    assert (exact.amplitude_std**2 > variances).all()
    assert (exact.amplitude_std**2 < 1.2 * variances).all()

    model = WindowRidge(rows, hop=rows)
    out = model.update(A, y)
    assert out.penalty[0] == pytest.approx(fit.penalty, rel=1e-5)
    assert model.curve().chosen == pytest.approx(fit.penalty, rel=1e-5)
    assert out.amplitudes[0] == pytest.approx(fit.amplitudes, rel=1e-5)
    streamed = WindowRidge(rows, 0, hop=rows, noise="coloured").update(A, y)
    assert streamed.amplitude_std[0] == pytest.approx(exact.amplitude_std, rel=1e-6)


def test_colour_never_weighs_the_rows(rng):
    A = tone(0.02, 300)
    y = A @ [1, 2] + red(rng, 0.95, 300)
    fit = ridge(A, y, intercept=True)
    assert fit.amplitudes == pytest.approx(ridge(A, y, fit.penalty, True).amplitudes, rel=1e-10)


DISTURBANCES = {
    "ramp": lambda rng, n: 0.01 * n + 0.01 * rng.normal(size=len(n)),
    "walk": lambda rng, n: 0.1 * rng.normal(size=len(n)).cumsum(),
    "unlisted tone": lambda rng, n: 3 * np.cos(0.3186 * n) + 0.001 * rng.normal(size=len(n)),
    "red noise": lambda rng, n: 0.3 * red(rng, 0.98, len(n)),
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("kind", DISTURBANCES)
def test_a_faint_tone_beside_a_loud_disturbance_is_kept(rng, kind, intercept):
    A = tone(0.11, 60_000)
    y = A @ [0.1, 0] + DISTURBANCES[kind](rng, np.arange(len(A)))
    out = WindowRidge(500, hop=47, intercept=intercept).update(A, y)[11:]
    plain = WindowRidge(500, 0, hop=47, intercept=intercept).update(A, y)[11:]
    assert out.amplitudes[:, 0].mean() == pytest.approx(0.1, rel=0.1)
    assert rms(out.amplitudes - [0.1, 0]) < 1.12 * rms(plain.amplitudes - [0.1, 0])
    assert cover(out, [0.1, 0]) > 0.9
    assert rms(out.amplitude_std) < 3 * rms(out.amplitudes - [0.1, 0])
    assert not out.status.any()
    assert ridge(A[:500], y[:500], intercept=intercept).amplitudes[0] > 0.04


def test_faint_hum_in_a_real_ecg_is_measured_and_cancelled(data):
    lead = np.loadtxt(data / "ecg" / "ecg_hum_60hz.csv", delimiter=",", skiprows=1)[:, 2]
    mains = tone(60 / 500, len(lead))
    out = WindowRidge(1000, intercept=True).update(mains, lead)[1000:]
    plain = WindowRidge(1000, 0, intercept=True).update(mains, lead)[1000:]
    assert rms(out.amplitudes) == pytest.approx(rms(plain.amplitudes), rel=0.1)
    for taps in 2, 16:
        cleaned = lead - WindowRidge(taps=taps, intercept=True).update(mains[:, 0], lead).prediction
        hum = [np.linalg.norm(series[1000:] @ mains[1000:]) for series in (cleaned, lead)]
        assert hum[0] < hum[1] / 10


@pytest.mark.parametrize(("forgetting", "noise"), [(0.8, 0.01), (0.95, 0.01), (0.95, 2), (0.99, 2)])
def test_forgetting_copes_with_more_columns_than_its_weights_sum_to(rng, forgetting, noise):
    X = rng.normal(size=(8000, 20))
    truth = rng.normal(size=20)
    y = X @ truth + noise * rng.normal(size=8000)
    out = WindowRidge(forgetting=forgetting, hop=5).update(X, y)[100:]
    plain = WindowRidge(forgetting=forgetting, hop=5, penalty=0).update(X, y)[100:]
    assert rms(out.amplitudes - truth) < 1.02 * rms(plain.amplitudes - truth)
    assert 0.92 < cover(out, truth) < 0.99
    assert np.median(out.noise_variance) == pytest.approx(noise**2, rel=0.3)


def test_one_weak_column_in_few_rows_is_not_shrunk(rng):
    x = rng.normal(size=40_000)
    out = WindowRidge(20, hop=20).update(x, x + 2 * rng.normal(size=len(x)))
    assert out.amplitudes.mean() == pytest.approx(1, abs=0.04)
    assert 0.93 < cover(out, 1) < 0.97
    assert not (out.status & (Status.AT_LOWER | Status.AT_UPPER)).any()


@pytest.mark.parametrize(("rows", "frequency"), [(200, 0.01), (1000, 0.005)])
def test_ridge_covers_a_slow_tone_in_red_noise(rng, rows, frequency):
    A = tone(frequency, rows)
    fits = [ridge(A, A @ [3, 0] + red(rng, 0.9, rows), intercept=True) for _ in range(200)]
    assert 0.9 < np.mean([cover(fit, [3, 0]) for fit in fits]) < 0.99


def test_rows_sorted_by_their_target_give_the_same_fit(rng):
    A, y = scene(rng, 300, 5, True, noise=2)
    order = np.argsort(y)
    fit = ridge(A, y, noise="white")
    assert ridge(A[order], y[order]).amplitudes == pytest.approx(fit.amplitudes)
    assert ridge(A[order], y[order]).amplitude_std == pytest.approx(fit.amplitude_std)
    streamed = WindowRidge(300, hop=300).update(A[order], y[order])
    assert streamed.amplitudes[0] == pytest.approx(fit.amplitudes, rel=0.05)


def test_a_column_of_small_numbers_keeps_its_large_amplitude(rng):
    units = np.geomspace(0.03, 30, 40)
    X = rng.normal(size=(2000, 40))
    y = X.sum(axis=1) + 1.5 * rng.normal(size=2000)
    out = WindowRidge(100, hop=100).update(X * units, y)
    plain = WindowRidge(100, 0, hop=100).update(X * units, y)
    assert rms(out.amplitudes - 1 / units) < 1.05 * rms(plain.amplitudes - 1 / units)
    fit = ridge(X[-100:] * units, y[-100:], noise="white")
    assert fit.penalty < ridge(X[-100:] * units, y[-100:], "ml").penalty / 3
    assert fit.curve().chosen == pytest.approx(fit.penalty)


def test_bars_allow_for_a_penalty_that_rests_on_one_direction(rng):
    covers = []
    for _ in range(400):
        A = rng.normal(size=(50, 1)) + 0.02 * rng.normal(size=(50, 6))
        truth = rng.normal(size=6)
        y = A @ truth + rng.normal(size=50)
        fit = ridge(A, y, noise="white")
        covers.append(cover(fit, truth))
    assert np.mean(covers) > 0.88
    out = WindowRidge(50, hop=50, reselect_every=50, noise="white").update(A, y)
    assert out.amplitude_std[0] == pytest.approx(fit.amplitude_std, rel=1e-4)


def test_misfit_says_that_a_column_cannot_be_told_from_drift(rng):
    time = np.linspace(-1, 1, 500)
    walks = rng.normal(size=(500, 40)).cumsum(axis=0)
    assert np.mean(ridge(time[:, None], walks, intercept=True).status == Status.MISFIT) > 0.7
    assert not (ridge(tone(0.2, 500), walks, intercept=True).status & Status.MISFIT).any()


def test_a_named_rule_keeps_its_flag_for_correlated_residuals(rng):
    A = tone(0.1, 2000)
    out = WindowRidge(500, "ml", hop=500).update(A, A @ [5, 3] + red(rng, 0.9, 2000))
    assert (out.status & Status.MISFIT).all()


@pytest.mark.parametrize("family", regression.FAMILIES)
def test_a_slice_of_the_battery(family):
    drawn = scenes(regression, family, count=12, seed=50, longest=300)
    assert Summary.of([regression.score(each) for each in drawn]).met
