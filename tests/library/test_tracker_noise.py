"""The default on real signals: coloured noise, drift, unlisted tones, outliers and steps."""

import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import battery
from battery import covered, rms, tones
from benchmarks.accuracy.tracker import TIDAL_PERIODS, halifax
from reference import gaussian, whitened_fit
from streamreg import Estimates, SinusoidTracker, Status

KINDS = pytest.mark.parametrize("real", [False, True], ids=["complex", "real"])
TONES = [0.11, 0.23]
N = np.arange(12_000)


def tone(frequency, times=N):
    return np.cos(2 * np.pi * frequency * times)


def rough(rng, real, times):
    """Two tones in red noise, with a drift, an unlisted tone, spikes, gaps and a step."""
    rows = np.exp(2j * np.pi * np.outer(times, [*TONES, 0.31]))
    y = rows @ [1, 0.5j, 2] + 0.02 * times + lfilter([0.05], [1, -0.9], gaussian(rng, len(times)))
    y[2 * len(y) // 3 :] += 3 * rows[2 * len(y) // 3 :, 0]
    y[rng.integers(30, len(y), 3)] += 100
    y[rng.integers(len(y), size=3)] = np.nan
    return y.real if real else y


@KINDS
@pytest.mark.parametrize("timed", [False, True], ids=["even", "uneven"])
@pytest.mark.parametrize("options", [{}, {"trend": True}, {"penalty": 0.3, "noise": "coloured"}])
def test_each_row_is_the_dense_solution_for_the_noise_model_it_reports(rng, real, timed, options):
    times = np.arange(900) + (rng.uniform(0, 0.1, 900) if timed else 0)
    y = rough(rng, real, times)
    tracker = SinusoidTracker(TONES, 64, horizon=0, **options)
    orders = []
    for start, stop in pairwise([0, *range(120, 900, 37)]):
        row = tracker.update(y[start:stop], times=times[start:stop] if timed else None)[-1:]
        model = tracker.noise_model()
        span = times[stop - len(model.samples) : stop]
        count = 2 if tracker.trend else int(real)
        terms = np.vander(span - span[-1], count, increasing=True)
        phasors = np.exp(2j * np.pi * np.outer(span, TONES))
        amplitudes, line = whitened_fit(model, 64, phasors, terms, row.penalty[0])
        assert_allclose(row.amplitudes[0], amplitudes, rtol=1e-6)
        for name, expected in zip(("intercept", "slope"), line, strict=False):
            assert_allclose(getattr(row, name)[0], expected, rtol=1e-6)
        orders.append(len(model.whitening) - 1)
    assert np.count_nonzero(orders) >= 5


@settings(max_examples=15)
@given(
    st.integers(0, 2**32),
    st.booleans(),
    st.sampled_from([{}, {"hop": 7}, {"trend": True}, {"horizon": [1, 9]}, {"penalty": "gcv"}]),
    st.lists(st.integers(0, 700), max_size=6),
)
def test_revisions_depend_on_no_chunking_restoring_or_other_channel(seed, real, options, cuts):
    rng = np.random.default_rng(seed)
    y = np.column_stack([rough(rng, real, np.arange(700)), gaussian(rng, 700, real=real)])
    options = {"noise": "coloured", "outliers": "reject"} | options
    tracker = SinusoidTracker(TONES, 48, **options)
    parts = []
    for start, stop in pairwise([0, *sorted(cuts), 700]):
        twin = SinusoidTracker.from_state(json.loads(json.dumps(tracker.get_state())))
        parts.append(tracker.update(y[start:stop]))
        for name, array in twin.update(y[start:stop]).arrays().items():
            assert_array_equal(array, getattr(parts[-1], name), err_msg=name)
    found = Estimates.concatenate(parts)
    for channel in range(2):
        alone = SinusoidTracker(TONES, 48, **options).update(y[:, channel])
        settled = alone.index > 20
        for name in "amplitudes", "amplitude_std", "prediction", "prediction_std", "status":
            expected = getattr(alone, name)[settled]
            assert_allclose(getattr(found, name)[settled, channel], expected, 1e-5, err_msg=name)


FAULTS = {
    "a ramp": (0.11, 0.1, lambda w: 0.01 * N + 0.01 * w, 0.1),
    "red noise": (0.3, 0.3, lambda w: lfilter([1], [1, -0.98], w), 1.1),
    "a random walk": (0.2, 0.05, lambda w: 0.1 * w.cumsum(), 1),
    "an unlisted fundamental": (0.1521, 0.03, lambda w: tone(0.0507) + 0.001 * w, 0.1),
    "an offset": (0.1113, 0.03, lambda w: 1 + 0.003 * (w + 1j * w[::-1]), 0.1),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_tone_is_read_beside(rng, name):
    frequency, amplitude, disturbance, ratio = FAULTS[name]
    y = disturbance(rng.normal(size=len(N)))
    y = y + amplitude * (tone(frequency) if np.isrealobj(y) else np.exp(2j * np.pi * frequency * N))
    ours, naive = (
        SinusoidTracker([frequency], 500, penalty, hop=20).update(y)[25:] for penalty in ("auto", 0)
    )
    assert rms(ours.amplitudes - amplitude) < ratio * rms(naive.amplitudes - amplitude)
    assert covered(ours.amplitudes - amplitude, ours.amplitude_std) > 0.85
    assert np.mean(ours.status & Status.MISFIT > 0) < 0.05


@pytest.mark.parametrize("moving", [{}, {"follow": True}, {"frequencies": "auto"}], ids=str)
def test_frequencies_that_move_get_the_same_cures(rng, moving):
    y = (0.1 * tone(0.11) + 0.002 * N + 0.01 * rng.normal(size=len(N)))[:2000]
    y[[700, 1810, 1811]] = -999
    tracker = SinusoidTracker(**{"frequencies": [0.11]} | moving, window=400, hop=200)
    last = tracker.update(y)[-1:]
    found = (
        last.amplitudes[0] if last.frequencies is None else last.amplitudes[last.frequencies > 0.1]
    )
    assert abs(found) == pytest.approx([0.1], abs=0.004)
    assert tracker.rejected == 3
    assert last.status[0] & Status.OUTLIER


@pytest.mark.parametrize("size", [0.1, 10, np.exp(1j)])
@pytest.mark.parametrize("drift", [0, 0.01])
def test_a_step_is_right_once_it_has_passed_and_loses_no_sample(rng, size, drift):
    amplitudes = np.where(N[:2600] < 2000, 1, size)
    y = (amplitudes * np.exp(2j * np.pi * N[:2600] / 32)).real + drift * N[:2600]
    tracker = SinusoidTracker([50], 320, sample_rate=1600)
    found = tracker.update(y + 0.001 * rng.normal(size=2600)).amplitudes[:, 0]
    assert_allclose(found[2319 + (16 if drift else 0) :], size, rtol=0.01)
    assert np.abs(found[2000:]).max() < 1.1 * max(abs(size), 1)
    assert tracker.rejected == 0


@pytest.mark.parametrize("step", [2880, 3333])
def test_bars_narrow_again_once_a_gentle_step_has_passed(rng, step):
    y = np.where(step > N, 1.2, 0.8) * np.cos(2 * np.pi * N / 74.5236 + 1)
    found = SinusoidTracker([1 / 74.5236, 1 / 144], hop=72).update(
        y + 0.03 * rng.normal(size=len(N))
    )
    widening = found.amplitude_std[:, 0] / (0.03 * np.sqrt(4 / 576))
    assert widening[found.index > step + 576 * 1.25].max() < 5
    assert widening[found.index > step + 576 * 2.25].max() < 1.2


@pytest.mark.parametrize(("window", "period"), [(32, 32), (64, 64), (200, 100), (1000, 1000)])
def test_a_comb_of_harmonics_that_looks_white_shrinks_no_tone(rng, window, period):
    cycle = rng.normal(size=(period, 4))
    y = cycle[N % period] + 1e-3 * rng.normal(size=(len(N), 4))
    truth = np.fft.fft(cycle, axis=0)[1] * 2 / period
    auto, plain = (SinusoidTracker([1 / period], window, p).update(y) for p in ("auto", 0))
    errors = [rms(each.amplitudes[4 * window :, :, 0] - truth) for each in (auto, plain)]
    assert errors[0] < 1.12 * errors[1]


def test_many_unlisted_harmonics_cost_nothing_over_whole_cycles(rng):
    y = sum(tone(k / 50, N + rng.uniform(0, 50)) for k in range(1, 17))
    y += 0.01 * rng.normal(size=len(N))
    y[9000] = np.nan
    truth = 2 * np.mean(y[:9000] * np.exp(-2j * np.pi * 3 / 50 * N[:9000]))
    ours, naive = (SinusoidTracker([3 / 50], 250, p, hop=25).update(y)[20:] for p in ("auto", 0))
    whole = ours.status & Status.MISSING == 0
    assert rms(ours.amplitudes[whole] - truth) < 1.1 * rms(naive.amplitudes[whole] - truth)
    assert covered(ours.amplitudes[~whole] - truth, ours.amplitude_std[~whole]) > 0.8


def test_no_tone_is_found_in_a_ramp(rng):
    y = (0.03 * N + tone(0.05) + 0.05 * rng.normal(size=len(N)))[:2000]
    found = SinusoidTracker("auto", hop=200).update(y)[2:]
    assert_allclose(found.frequencies[np.isfinite(found.frequencies)], [0.05] * 8, atol=1e-3)


def test_forecasts_are_covered_in_a_run_up(rng):
    y = (np.cos(2 * np.pi * (0.05 + 2.5e-6 * N) * N) + 0.05 * rng.normal(size=len(N)))[:8000]
    found = SinusoidTracker([0.05], hop=50, horizon=20, follow=True).update(y)[20:-1]
    assert covered(found.prediction - y[found.index + 20], found.prediction_std) > 0.87


def test_a_tone_a_little_off_its_frequency_is_not_whitened_away(rng):
    y = tone(0.11 + 0.3 / 500) + 0.001 * rng.normal(size=len(N))
    found = SinusoidTracker([0.11], 500, hop=20).update(y)[25:]
    assert_allclose(abs(found.amplitudes), np.sinc(0.3), rtol=0.05)
    assert np.mean(found.status & Status.MISFIT > 0) > 0.9


@pytest.mark.parametrize("penalty", ["auto", "ml", 0])
def test_outliers_are_flagged_and_are_as_if_missing(rng, penalty):
    clean = tone(0.11)[:3000] + 0.1 * rng.normal(size=3000)
    bad = rng.random(3000) < 0.02
    bad[:100] = False
    bad[1500:1510] = True
    spoilt = np.where(bad, rng.choice([-999, 30, -30], 3000), clean)
    tracker = SinusoidTracker([0.11], 500, penalty, noise="white", outliers="reject")
    found = tracker.update(spoilt)
    gappy = SinusoidTracker([0.11], 500, penalty, noise="white", outliers="keep")
    expected = gappy.update(np.where(bad, np.nan, clean))
    assert_array_equal(found.status & Status.OUTLIER > 0, bad)
    assert_allclose(found.amplitudes[20:], expected.amplitudes[20:], rtol=1e-8)
    assert (tracker.rejected, tracker.missing) == (bad.sum(), 0)


@pytest.mark.parametrize("place", [0, 3, 15, 20])
def test_a_fill_value_among_the_first_samples_is_found_in_hindsight(rng, place):
    y = tone(0.11)[:200] + 0.1 * rng.normal(size=200)
    y[place] = -999
    tracker = SinusoidTracker([0.11], 200, hop=200)
    assert tracker.update(y).amplitudes[0, 0] == pytest.approx(1, abs=0.05)
    assert tracker.rejected == 1


@KINDS
def test_clean_noise_is_left_alone(rng, real):
    tracker = SinusoidTracker(TONES, 100, hop=10_000)
    tracker.update(gaussian(rng, 20_000, 100, real=real))
    assert tracker.rejected <= 2


@KINDS
def test_forecasts_carry_a_drift_and_a_surge_on(rng, real):
    surge = lfilter([1], [1, -0.95], gaussian(rng, len(N), real=real))
    y = 5 * tone(0.11) + 0.1 * N + surge
    found = SinusoidTracker([0.11] if real else [0.11, -0.11], 300, horizon=[1, 5]).update(y)
    for place, (ahead, best) in enumerate([(1, 1), (5, 2.03)]):
        errors = found.prediction[600:-ahead, place] - y[600 + ahead :]
        assert rms(errors) < 1.15 * best
        assert covered(errors, found.prediction_std[600:-ahead, place]) == pytest.approx(
            0.95, abs=0.03
        )


@KINDS
def test_tones_too_close_to_separate_are_flagged_named_and_covered(rng, real):
    frequencies = [0.11, 0.11 + 1 / 40 / 256, 0.3]
    amplitudes = gaussian(rng, 600, 3)
    y = np.exp(2j * np.pi * np.outer(N[:256], frequencies)) @ amplitudes.T
    tracker = SinusoidTracker(frequencies, 256, hop=256)
    found = tracker.update((y.real if real else y) + gaussian(rng, 256, 600, real=real))
    assert (found.status & Status.UNRESOLVED).all()
    assert tracker.unresolved().tolist() == [True, True, False]
    assert covered(found.amplitudes[0] - amplitudes, found.amplitude_std[0]) > 0.9
    apart = SinusoidTracker([0.11, 0.11 + 1 / 256], 256).update(y[:, 0])
    assert not apart.status[-1] & Status.UNRESOLVED


def test_the_default_window_holds_four_cycles_of_the_slowest_real_tone():
    for y, frequencies, expected in [(1.0, [60, 180], 3334), (1.0, [5000], 256), (1j, [60], 256)]:
        tracker = SinusoidTracker(frequencies, sample_rate=50_000)
        tracker.update(y)
        assert tracker.window == expected


@pytest.mark.parametrize("family", tones.FAMILIES)
def test_a_slice_of_the_battery(family):
    scores = [tones.score(scene) for scene in battery.scenes(tones, family, 12, 11, 200)]
    assert battery.Summary.of(scores).met, scores


@pytest.mark.parametrize(
    ("family", "seed", "number"),
    [("white noise", 34, 17), ("band of noise", 33, 31)],
    ids=["an edge amid tolerated surprises", "noise that rises at a tone"],
)
def test_a_rare_scene_of_the_battery(family, seed, number):
    *_, scene = battery.scenes(tones, family, number + 1, seed, 10_000)
    score = tones.score(scene)
    assert battery.Summary.of([score]).met, score


def test_halifax_forecasts_follow_the_surge(data):
    levels = halifax(data)
    found = SinusoidTracker(1 / TIDAL_PERIODS, 720, horizon=[1, 6]).update(levels)
    for place, (ahead, most) in enumerate([(1, 0.045), (6, 0.086)]):
        errors = found.prediction[1440:-ahead, place] - levels[1440 + ahead :]
        assert np.sqrt(np.nanmean(errors**2)) < most
    assert np.mean(found.status & Status.MISFIT > 0) < 0.05


def test_the_hum_of_a_real_ecg(data):
    leads = np.loadtxt(data / "ecg" / "ecg_hum_60hz.csv", delimiter=",", skiprows=1)[:, 1:]
    tracker = SinusoidTracker([60], 1000, sample_rate=500, hop=500)
    microvolts = 1000 * abs(tracker.update(leads).amplitudes[1:, 1, 0])
    assert microvolts[-1] == pytest.approx(11.5, abs=1.5)
    assert microvolts.min() > 10
    assert tracker.rejected < 10, "heartbeats are signal"


def test_a_month_at_honolulu_is_flagged_and_covered(data):
    levels = np.loadtxt(data / "tides" / "HNL2010.asc")[:, 1]
    frequencies = pl.read_csv(data / "tides" / "HNL2010_answer.csv")["freq_cph"].to_numpy()
    year = SinusoidTracker(frequencies, 8760, 0, hop=8760).update(levels).amplitudes[0]
    months = SinusoidTracker(frequencies, 720, hop=720).update(levels)
    assert (months.status & Status.UNRESOLVED).all()
    strongest = np.argsort(abs(year))[-4:]
    errors = months.amplitudes - year
    assert covered(errors, months.amplitude_std) > 0.9
    assert covered(errors[:, strongest], months.amplitude_std[:, strongest]) > 0.9


def test_bars_cover_while_there_are_no_more_samples_than_parameters(rng):
    y = np.cos(0.23 * np.arange(4))[:, None] + 0.1 * rng.normal(size=(4, 400))
    found = SinusoidTracker([0.23 / (2 * np.pi)]).update(y[:3])
    assert np.mean(abs(found.amplitudes[2] - 1) < 1.731 * found.amplitude_std[2]) > 0.9
    assert np.mean(abs(found.prediction[2] - y[3]) < 1.96 * found.prediction_std[2]) > 0.9


@pytest.mark.parametrize("lead", [1, 20, 700])
@pytest.mark.parametrize(("fill", "delay"), [(-999, 0), (-9999.9, 0), (9999, 16), (1e20, 16)])
def test_a_stream_may_start_with_its_fill_value(rng, lead, fill, delay):
    y = (tone(0.11) + 0.05 * rng.normal(size=len(N)))[:1500]
    found, expected = (
        SinusoidTracker([0.11], 500).update(np.where(N[:1500] < lead, value, y))[lead + delay :]
        for value in (fill, np.nan)
    )
    assert_allclose(found.amplitudes, expected.amplitudes, atol=0.02)
