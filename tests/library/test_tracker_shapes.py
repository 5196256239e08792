"""Envelopes, tapers, priors and modulations, alone and together, against a dense solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import get_window, lfilter

from reference import ShapedWindow, gaussian
from streamreg import SinusoidTracker, Status, ridge
from streamreg.tracker import factored, grams
from streamreg.tracker.modulation import Modulation

RATE = 10
TONES = np.array([1.1, 2.3])
WINDOW = 60
FULL = np.array([[2, 0.6 + 0.5j], [0.6 - 0.5j, 0.5]])
SHAPES = {
    "taper": {"taper": ("kaiser", 6)},
    "forgetting": {"taper": 0.95 ** np.arange(WINDOW)[::-1]},
    "envelope": {"envelope": 2},
    "variances": {"prior_cov": [4, 0.01]},
    "covariance": {"prior_cov": FULL},
    "modulated": {"prior_cov": FULL},
    "all": {"taper": "hann", "envelope": 3, "prior_cov": FULL, "trend": True},
    "shared": {"taper": "hann", "envelope": 1, "prior_cov": [4, 0.01], "trend": True},
}


def slow(times):
    return (1 + 0.2 * np.cos(np.outer([0.1, 0.2], times))) * np.exp(0.03j * times)


class Modulated(SinusoidTracker):
    def _shapes(self, form, window):
        return [*super()._shapes(form, window), Modulation(slow)]


def columns_of(name):
    def columns(times):
        phasors = np.exp(2j * np.pi * np.outer(times, TONES))
        return phasors * slow(times).T if name == "modulated" else phasors

    return columns


def dense(name, tracker, times, channel=0):
    options = SHAPES[name]
    taper = options.get("taper", "boxcar")
    weights = taper if isinstance(taper, np.ndarray) else get_window(taper, WINDOW, False)
    prior = options.get("prior_cov")
    prior = np.diag(prior) if np.ndim(prior) == 1 else prior
    model = tracker.noise_model(channel)
    times = np.append(np.zeros(len(model.samples)), times)[-len(model.samples) :]
    shape = options.get("envelope", 0), prior, options.get("trend", False)
    return ShapedWindow(model, times, columns_of(name), weights, *shape)


def scene(rng, name, real, timed, count):
    """The second channel's noise is red."""
    times = np.arange(count) / RATE + (rng.uniform(0, 0.03, count) if timed else 0)
    noise = 0.05 * gaussian(rng, count, 3)
    noise[:, 1] = lfilter([1], [1, -0.95], noise[:, 1])
    y = (columns_of(name)(times) @ [1, 0.5j] + (3 if real else 0))[:, None] + noise
    return times, y.real.copy() if real else y


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])
@pytest.mark.parametrize("timed", [False, True], ids=["even", "uneven"])
@pytest.mark.parametrize("penalty", [0.7, "auto"])
def test_each_row_is_the_dense_solution(rng, name, real, timed, penalty):
    times, y = scene(rng, name, real, timed, 420)
    y[300:303, :2] = np.nan
    y[325, 1] += 40
    kind = Modulated if name == "modulated" else SinusoidTracker
    tracker = kind(TONES, WINDOW, penalty, RATE, horizon=3, hop=5, **SHAPES[name])
    for stop in (45, 280, 330, 420):
        new = slice(tracker.index, stop)
        found = tracker.update(y[new], times=times[new] if timed else None)
        now = times[stop - 1, None]
        for channel in range(3):
            window = dense(name, tracker, times[:stop], channel)
            row = -1, channel
            taylor = window.taylor(found.penalty[row])
            assert_allclose(found.amplitudes[row], taylor[0], 1e-6)
            tones = window.tones(now, found.penalty[row])
            assert_allclose(y[stop - 1, channel] - found.residual[row], tones, 1e-6)
            if penalty != "auto":
                assert_allclose(found.prediction[row], window.predict(now + 0.3, penalty), 1e-6)
            if len(taylor) > 1:
                first = taylor[1] / taylor[0]
                assert_allclose(found.centre_time[row], window.centre)
                assert_allclose(found.centre_frequency[row], TONES + first.imag / (2 * np.pi), 1e-6)
            if len(taylor) > 2:
                rocof = (2 * taylor[2] / taylor[0] - first**2).imag / (2 * np.pi)
                assert_allclose(found.rocof[row], rocof, 1e-5)
        lacks = found.status[-1, 0] & (Status.FILLING | Status.MISSING)
        assert lacks == {45: Status.FILLING, 330: Status.MISSING}.get(stop, 0)
    if penalty == "auto":
        assert len(tracker.noise_model(1).whitening) > 1
        assert tracker.rejected == 1


@pytest.mark.parametrize("name", ["taper", "envelope", "variances", "shared"])
def test_full_windows_share_one_factorisation(rng, name, monkeypatch):
    y = scene(rng, name, True, False, 600)[1]
    tracker = SinusoidTracker(TONES, WINDOW, "ml", RATE, **SHAPES[name])
    tracker.update(y[:100])
    monkeypatch.delattr(np.linalg, "svd")
    monkeypatch.delattr(factored, "decompose")
    assert len(tracker.update(y[100:])) == 500


@pytest.mark.parametrize("rule", ["ml", "gcv", "loo", "kfold", "bayes"])
@pytest.mark.parametrize("prior", [FULL, [4, 0.01]], ids=["covariance", "variances"])
def test_rules_choose_as_the_batch_solver_does_under_a_prior(rng, rule, prior):
    times, y = scene(rng, "covariance", False, False, 100)
    found = SinusoidTracker(TONES, WINDOW, rule, RATE, hop=100, prior_cov=prior).update(y[:, 0])
    columns = columns_of("covariance")(times[-WINDOW:])
    batch = ridge(columns, y[-WINDOW:, 0], rule, prior_cov=prior, intercept=False)
    assert_allclose(found.penalty[-1], batch.penalty, 1e-3)
    assert_allclose(found.amplitudes[-1], batch.amplitudes, 1e-5)


@pytest.mark.parametrize("name", ["taper", "envelope", "covariance", "shared"])
@pytest.mark.parametrize("pole", [0, 0.9], ids=["white", "red"])
def test_error_bars_cover(name, pole):
    rng = np.random.default_rng(5)
    truth = np.array([1, 0.1j])
    tones = (columns_of(name)(np.arange(2400) / RATE) @ truth).real
    y = tones[:, None] + lfilter([0.1], [1, -pole], rng.normal(size=(2400, 20)), axis=0)
    y[rng.uniform(size=y.shape) < 0.002] = np.nan
    found = SinusoidTracker(TONES, 200, "auto", RATE, hop=200, **SHAPES[name]).update(y)[2:]
    inside = abs(found.amplitudes - truth) < np.log(20) ** 0.5 * found.amplitude_std
    assert 0.9 < inside.mean() < 0.995


def test_least_squares_bars_under_a_taper_are_the_sandwich(rng):
    times, y = scene(rng, "all", False, False, WINDOW)
    options = {"taper": ("kaiser", 10), "envelope": 3, "noise_variance": 4, "error_bars": True}
    found = SinusoidTracker(TONES, WINDOW, 0, RATE, **options).update(y[:, 0])
    powers = np.vander(np.linspace(-1, 1, WINDOW), 4, increasing=True)
    design = np.hstack([columns_of("all")(times) * power[:, None] for power in powers.T])
    roots = get_window(("kaiser", 10), WINDOW, False) ** 0.5
    filters = np.linalg.pinv(design * roots[:, None]) * roots
    assert_allclose(found.amplitude_std[-1], 2 * np.linalg.norm(filters[:2], axis=1), 1e-6)


def test_a_high_order_keeps_its_digits_and_the_default_noise_model_spares_the_tone():
    seconds = np.arange(3000) / 1000
    y = np.cos(2 * np.pi * (63 * seconds + 0.25 * seconds**2))
    settings = {"hop": 100, "envelope": 13, "taper": ("kaiser", 16)}
    found = SinusoidTracker([60], 217, sample_rate=1000, **settings).update(y)[3:]
    assert_allclose(abs(found.amplitudes), 1, 1e-6)
    assert_allclose(found.centre_frequency[:, 0], 63 + 0.5 * found.centre_time, atol=1e-5)
    assert_allclose(found.rocof, 0.5, atol=1e-3)


@pytest.mark.parametrize("frequencies", [[0.1], "auto"])
def test_an_envelope_rides_on_a_followed_tone(rng, frequencies):
    t = np.arange(1500)
    y = np.cos(2 * np.pi * (0.1 * t + 2e-6 * t**2)) + 0.01 * rng.normal(size=len(t))
    settings = {"hop": 50, "follow": True, "envelope": 2, "taper": "hann", "max_tones": 1}
    found = SinusoidTracker(frequencies, 200, **settings).update(y)[10:]
    assert_allclose(found.centre_frequency[:, 0], 0.1 + 4e-6 * found.centre_time, atol=2e-5)
    assert_allclose(found.rocof, 4e-6, atol=1e-6)
    assert_allclose(abs(found.amplitudes), 1, atol=0.01)


def test_a_taper_can_leave_tones_unresolved():
    for taper, expected in [(None, False), (("kaiser", 30), True)]:
        tracker = SinusoidTracker([0.2, 0.207], 100, hop=100, taper=taper)
        status = tracker.update(np.exp(0.4j * np.pi * np.arange(100))).status[-1]
        assert bool(status & Status.UNRESOLVED) == expected == tracker.unresolved().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"taper": "nope"}, "taper 'nope'"),
        ({"taper": "kaiser"}, "taper 'kaiser'"),
        ({"taper": "kaiser,ten"}, "taper must be a finite number"),
        ({"taper": "flattop"}, "0 or more"),
        ({"taper": np.ones(7)}, "taper must be 60"),
        ({"taper": np.zeros(60)}, "above 0"),
        ({"envelope": 16}, "at most 15"),
        ({"envelope": 1, "taper": np.eye(60)[0]}, "more than 1 sample"),
        ({"envelope": 15, "harmonics": 40}, "the most is 1,024"),
        ({"prior_cov": [1, 2, 3]}, r"shape \(2,\)"),
        ({"prior_cov": [1, 0]}, "above 0"),
        ({"prior_cov": [[1, 2], [2, 1]]}, "positive definite"),
        ({"prior_cov": [[1, 0.5j], [0.5j, 1]]}, "Hermitian"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, message):
    with pytest.raises(ValueError, match=message):
        SinusoidTracker(TONES, WINDOW, sample_rate=1000, **settings)


@pytest.mark.parametrize(("real", "count"), [(True, 25), (False, 50)])
@pytest.mark.parametrize(("spacing", "level"), [(1e-2, 0.1), (1e-5, 0.1), (1e-2, 1e-7)])
def test_long_wide_windows_are_the_dense_solution(rng, real, count, spacing, level, monkeypatch):
    """They come from Gram matrices, unless tones are close or there is next to no noise."""
    tones = np.append(np.linspace(0.01, 0.4, count - 3), 0.45 + spacing * np.arange(3))
    prior = np.eye(count) + 0.3 * np.exp(1j * np.subtract.outer(range(count), range(count)))

    def columns(times):
        return np.exp(2j * np.pi * np.outer(times, tones))

    times = np.arange(3000.0)
    y = columns(times) @ gaussian(rng, count) + lfilter([level], [1, -0.8], gaussian(rng, 3000))
    y = y.real + 2 if real else y
    y[[400, 2500, 2501]] = np.nan
    tracker = SinusoidTracker(tones, 2100, "ml", hop=100, prior_cov=prior, noise="coloured")
    found = tracker.update(y)
    model = tracker.noise_model()
    window = ShapedWindow(model, times[-len(model.samples) :], columns, np.ones(2100), 0, prior)
    assert_allclose(found.amplitudes[-1], window.taylor(found.penalty[-1])[0], 1e-7)
    assert_allclose(found.prediction[-1], tracker.predict(3000), 1e-7)
    twin = SinusoidTracker.from_state(tracker.get_state())
    assert_array_equal(twin.update(y[:300]).amplitudes, tracker.update(y[:300]).amplitudes)
    monkeypatch.setattr(grams, "_WIDE", 1000)
    reflected = SinusoidTracker(**tracker.settings()).update(y)
    assert_allclose(found.noise_variance[20:], reflected.noise_variance[20:], 1e-6)


@pytest.mark.parametrize("name", ["variances", "covariance"])
def test_a_prior_does_not_take_a_loud_line_elsewhere_for_noise_at_the_tones(rng, name):
    times = np.arange(1000) / RATE
    truth = np.array([1, 0.03])
    y = (columns_of(name)(times) @ truth).real + 3 * np.cos(2 * np.pi * 1.7 * times)
    tracker = SinusoidTracker(TONES, 200, "auto", RATE, hop=200, **SHAPES[name])
    assert_allclose(tracker.update(rng.normal(y, 1e-3)).amplitudes[-1], truth, atol=1e-3)


def test_what_an_envelope_follows_is_not_taken_for_coloured_noise(rng):
    y = rng.normal(3 * np.cos(2 * np.pi * 0.0502 * np.arange(3000)), 0.01)
    found = [
        SinusoidTracker([0.05], 500, penalty, hop=500, envelope=2, taper="hann").update(y)
        for penalty in ("auto", 0)
    ]
    assert_allclose(found[0].amplitude_std[-1], found[1].amplitude_std[-1], 0.3)


def test_a_faint_steady_tone_loses_nothing_to_the_empty_orders_of_its_envelope():
    y = np.random.default_rng(3).normal(np.cos(0.4 * np.arange(2000))[:, None], size=(2000, 8))
    settings = {"hop": 200, "envelope": 7, "taper": ("kaiser", 16)}
    default, least_squares = (
        SinusoidTracker([0.2 / np.pi], 200, penalty, **settings).update(y).amplitudes - 1
        for penalty in ("auto", 0)
    )
    assert np.linalg.norm(default) < 0.9 * np.linalg.norm(least_squares)


@pytest.mark.parametrize(
    ("order", "taper", "cycles_off"),
    [(1, "hann", 0.6), (2, "hann", 0.8), (3, None, 0.4), (3, "hann", 0.4), (3, "hann", 1)],
)
def test_an_envelopes_bars_cover_a_tone_that_it_cannot_quite_follow(rng, order, taper, cycles_off):
    offset = cycles_off / 200
    y = rng.normal(np.cos(2 * np.pi * (0.11 + offset) * np.arange(1600)), 1e-3)
    errors = []
    for penalty in (0, "auto"):
        tracker = SinusoidTracker([0.11], 200, penalty, hop=50, envelope=order, taper=taper)
        rows = tracker.update(y)[4:]
        errors.append(abs(rows.amplitudes[:, 0] - np.exp(2j * np.pi * offset * rows.centre_time)))
        assert 0.2 < np.quantile(errors[-1] / rows.amplitude_std[:, 0], 0.9) < 1.73
    assert errors[1].mean() < 1.1 * errors[0].mean()
