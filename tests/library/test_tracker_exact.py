"""Every estimate is the dense solution of its own window."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reference import ToneWindow, gaussian, minimise, phasors
from streamreg import Estimates, SinusoidTracker, Status
from streamreg.simulate import FadingChannel

TONES = [0.11, 0.12, 0.31]
KINDS = pytest.mark.parametrize("real", [False, True], ids=["complex", "real"])


def tones(rng, rows, real, noise=0.3):
    y = rows @ gaussian(rng, rows.shape[1]) + noise * gaussian(rng, len(rows))
    return y.real + 3 if real else y


def assert_close(got, expected, tolerance=1e-8):
    assert np.abs(got - expected).max() <= tolerance * np.abs(expected).max()


def assert_exact(estimates, rows, y, window, picks, horizons=1):
    for pick in picks:
        index, penalty = estimates.index[pick], estimates.penalty[pick]
        span = slice(max(index + 1 - window, 0), index + 1)
        dense = ToneWindow(rows[span], y[span])
        assert_close(estimates.amplitudes[pick], dense.amplitudes(penalty))
        ahead = rows[index + np.atleast_1d(horizons)]
        forecast_penalty = estimates.arrays().get("prediction_penalty", estimates.penalty)[pick]
        assert_close(estimates.prediction[pick], dense.predict(ahead, forecast_penalty))
        if dense.real:
            assert_close(estimates.intercept[pick], dense.intercept(penalty))
        if len(dense.y) > 2 * rows.shape[1] + 3:
            assert_close(estimates.noise_variance[pick], dense.noise_variance(penalty))


@KINDS
@pytest.mark.parametrize("penalty", ["auto", "ml", "gcv", "forward", 0.5, 0])
def test_any_rule_with_gaps_and_several_horizons(rng, real, penalty):
    rows, horizons = phasors(TONES, range(720)), [-3, 0, 1, 20]
    y = tones(rng, rows[:700], real)
    y[[300, 301, 340]] = np.nan, np.inf, 1e200
    tracker = SinusoidTracker(TONES, 64, penalty, horizon=horizons)
    estimates = tracker.update(y)
    assert_exact(estimates, rows, y, 64, range(30, 700, 9), horizons)
    assert tracker.missing == 3
    assert_array_equal(np.flatnonzero(estimates.status & Status.FILLING), range(63))
    assert_array_equal(np.flatnonzero(estimates.status & Status.MISSING), range(300, 404))


@KINDS
@pytest.mark.parametrize("window", [1, 2, 10])
@pytest.mark.parametrize("chunk", [1, 7, 30])
def test_every_step_of_tiny_windows(rng, real, window, chunk):
    rows = phasors(TONES, range(61))
    y, tracker = tones(rng, rows[:60], real), SinusoidTracker(TONES, window, 0.1)
    estimates = Estimates.concatenate(
        [tracker.update(y[i : i + chunk]) for i in range(0, 60, chunk)]
    )
    assert_array_equal(estimates.index, range(60))
    assert_exact(estimates, rows, y, window, range(60))


@KINDS
@pytest.mark.parametrize("rule", ["ml", "gcv"])
def test_the_penalty_is_the_global_minimiser(rng, real, rule):
    frequencies = np.linspace(0.02, 0.06, 8)
    rows = phasors(frequencies, range(400))
    y = tones(rng, rows, real)
    y[250] = np.nan
    estimates = SinusoidTracker(frequencies, 64, rule).update(y)
    for index in range(40, 400, 30):
        span = slice(max(index - 63, 0), index + 1)
        dense = ToneWindow(rows[span], y[span])
        best = minimise(lambda x, dense=dense: dense.score(rule, x), 1e-12, 1e6, 100)
        assert dense.score(rule, estimates.penalty[index]) <= dense.score(rule, best) + 1e-9


def test_forward_minimises_the_last_windows_forecast_errors(rng):
    rows, window = phasors([*np.linspace(0.1, 0.13, 6), 0.17], range(201)), 40
    y = rows[:200] @ [1, 0, 1j, 0, 0, 1, 0.3] + 0.2 * gaussian(rng, 200)
    rows = rows[:, :6]
    chosen = SinusoidTracker(np.linspace(0.1, 0.13, 6), window, "forward").update(y).penalty[-1]
    origins = {o: ToneWindow(rows[o - 39 : o + 1], y[o - 39 : o + 1]) for o in range(159, 199)}

    def errors(penalty):
        return sum(abs(w.predict(rows[o + 1], penalty) - y[o + 1]) ** 2 for o, w in origins.items())

    assert errors(chosen) <= 1.002 * errors(minimise(errors, 1e-10, 1e4, 60))


@pytest.mark.parametrize(("paths", "snr_db"), [(30, 20), (8, 20), (3, 100)])
def test_ill_conditioned_bases_and_very_faint_noise(paths, snr_db):
    channel = FadingChannel(paths, snr_db=snr_db, seed=5)
    rows, y = phasors(channel.frequencies, range(1501)), channel.samples(0, 1500)
    estimates = SinusoidTracker(channel.frequencies, 256, "ml").update(y)
    assert_exact(estimates, rows, y, 256, range(255, 1500, 83))


@KINDS
@pytest.mark.parametrize("size", [1e3, 1e9, 1e12, 1e140])
@pytest.mark.parametrize(("penalty", "memory"), [("ml", 64), (0.5, 64), ("forward", 128)])
def test_an_outlier_leaves_no_trace(rng, real, size, penalty, memory):
    clean = tones(rng, phasors(TONES, range(600)), real)
    hit = clean.copy()
    hit[200] = size
    before, after = (SinusoidTracker(TONES, 64, penalty, horizon=5).update(y) for y in (clean, hit))
    assert np.isfinite(after.amplitudes).all()
    for name, array in after.arrays().items():
        for rows in (slice(20, 200), slice(200 + memory, None)):
            assert_allclose(array[rows], before.arrays()[name][rows], rtol=1e-6, err_msg=name)
    assert_exact(after, phasors(TONES, range(605)), hit, 64, [263, 264, 265], 5)


@KINDS
def test_phase_refers_to_sample_zero_at_any_index(rng, real):
    frequencies, start, rate = [1.1, 1.2, 1e-4], 2**40 + 3, 10.0
    rows = phasors(frequencies, range(start, start + 401), rate)
    y = tones(rng, rows[:400], real)
    late, early = (
        SinusoidTracker(frequencies, 64, sample_rate=rate).update(y, i) for i in (start, 0)
    )
    assert_array_equal(late.index, start + early.index)
    assert_allclose(late.time, late.index / rate)
    for end in (30, 399):
        dense = ToneWindow(rows[max(end - 63, 0) : end + 1], y[max(end - 63, 0) : end + 1])
        assert_close(late.amplitudes[end], dense.amplitudes(late.penalty[end]))
    late, early = (SinusoidTracker(frequencies, 64, "ml", rate).update(y, i) for i in (start, 0))
    assert_close(late.prediction[20:], early.prediction[20:])


@KINDS
@pytest.mark.parametrize("penalty", ["auto", "forward", "ml"])
def test_uneven_times(rng, real, penalty):
    times = 5 + np.cumsum(rng.uniform(0.02, 0.18, 300))
    rows = np.exp(2j * np.pi * np.outer(times, [1.1, 1.6]))
    y = tones(rng, rows, real)
    y[150] = np.nan
    tracker = SinusoidTracker([1.1, 1.6], 50, penalty, sample_rate=10, horizon=3)
    parts = [tracker.update(y[a:b], times=times[a:b]) for a, b in pairwise([0, 1, 77, 77, 300])]
    estimates = Estimates.concatenate(parts)
    assert_array_equal(estimates.time, times)
    assert np.median(estimates.penalty) < 10
    for end in range(49, 300, 25):
        dense, chosen = (
            ToneWindow(rows[end - 49 : end + 1], y[end - 49 : end + 1]),
            estimates.penalty[end],
        )
        assert_close(estimates.amplitudes[end], dense.amplitudes(chosen))
        ahead = np.exp(2j * np.pi * (times[end] + 0.3) * np.array([1.1, 1.6]))
        chosen = estimates.arrays().get("prediction_penalty", estimates.penalty)[end]
        assert_close(estimates.prediction[end], dense.predict(ahead, chosen))


def test_tuktoyaktuk_gives_foremans_amplitudes(data):
    levels = np.genfromtxt(data / "tides" / "tuk_time_elev.dat", delimiter="\t", usecols=1)
    answer = np.genfromtxt(data / "tides" / "tuk_foreman_answer.txt", names=True, dtype=None)
    mean, answer = answer["AL"][0], answer[~np.isin(answer["name"], ["Z0", "P1", "K2"])]
    tracker = SinusoidTracker(answer["frequency"], len(levels), 0, hop=len(levels))
    estimates = tracker.update(levels)
    assert (len(estimates), tracker.missing) == (1, 74)
    # The table adjusts these two for the constituents that it infers.
    unadjusted = ~np.isin(answer["name"], ["K1", "S2"])
    assert_allclose(
        np.abs(estimates.amplitudes[0])[unadjusted], answer["AL"][unadjusted], atol=5e-5
    )
    assert estimates.intercept[0] == pytest.approx(mean, abs=5e-5)
