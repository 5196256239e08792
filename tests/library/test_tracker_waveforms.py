"""Pulses, edges and clipping are the signal. Spikes and fill values are not, however they come."""

import numpy as np
import pytest

from streamreg import SinusoidTracker, Status

N = np.arange(6000)
SHAPES = {
    "a rectifier's current": lambda phase: 5 * np.sign(np.cos(phase)) * (abs(np.cos(phase)) > 0.96),
    "narrow pulses": lambda phase: 1.0 * (phase < 0.63),
    "a tachometer": lambda phase: 5.0 * (phase < 0.32),
    "a sawtooth": lambda phase: phase,
    "a square wave": lambda phase: 1.0 * (phase < np.pi),
    "a dimmer": lambda phase: np.sin(phase) * (phase % np.pi > 2.3),
    "a half wave": lambda phase: np.maximum(np.sin(phase), 0),
}


def wave(rng, shape, period):
    return SHAPES[shape](2 * np.pi * (N / period % 1)) + 0.01 * rng.normal(size=len(N))


def assert_read_as_by_least_squares(y, frequencies, window):
    """But for a fill value, which must still go."""
    y[4321] = -999
    ours = SinusoidTracker(frequencies, window, hop=100).update(y)[20:]
    y[4321] = np.nan
    naive = SinusoidTracker(frequencies, window, 0, hop=100).update(y)[20:]
    assert abs(ours.amplitudes - naive.amplitudes).max() < 0.05 * abs(naive.amplitudes).max()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("period", [20, 20.37, 100.14, 200])
def test_pulses_and_edges_that_come_every_cycle_are_the_tone(rng, shape, period):
    y = wave(rng, shape, period)
    assert_read_as_by_least_squares(y, np.array([1, 3, 5]) / period, round(10 * period))


@pytest.mark.parametrize("listed", [1.002, 0.98, 2, 3])
def test_pulses_count_for_a_tone_that_is_a_little_off_or_is_their_harmonic(rng, listed):
    tracker = SinusoidTracker([listed / 73.3], 733)
    assert not (tracker.update(wave(rng, "a tachometer", 73.3)).status[733:] & Status.OUTLIER).any()
    assert tracker.rejected == 0


def test_short_pulses_that_slip_count_for_a_tone_that_is_a_little_off(rng):
    y = 5.0 * ((N / 15.3 + 0.5) % 1 < 1 / 15.3) + 0.01 * rng.normal(size=len(N))
    found = SinusoidTracker([1.02 / 15.3], 153).update(y)
    assert not (found.status[1000:] & Status.OUTLIER).any()


@pytest.mark.parametrize("moving", [{"follow": True}, {"frequencies": "auto"}], ids=str)
def test_pulses_are_followed_and_found(rng, moving):
    y = wave(rng, "a tachometer", 73.3)[:2400]
    tracker = SinusoidTracker(**{"frequencies": [1 / 72]} | moving, window=600, hop=600)
    last = tracker.update(y)[-1:]
    nearest = np.nanargmin(abs(last.frequencies[0] - 1 / 73.3))
    assert abs(last.amplitudes[0, nearest]) == pytest.approx(5 * 0.32 / np.pi, rel=0.1)
    assert tracker.rejected == 0


@pytest.mark.parametrize("limit", [0.9, 1.3, 1.45])
def test_clipped_samples_are_kept(rng, limit):
    y = np.cos(0.2 * N) + 0.5 * np.cos(0.73 * N) + 0.001 * rng.normal(size=len(N))
    frequencies = np.array([0.2, 0.73]) / (2 * np.pi)
    assert_read_as_by_least_squares(np.clip(y, -limit, limit), frequencies, 500)


def test_a_reading_that_seldom_changes_is_kept(rng):
    y = np.round(0.2 * np.cos(2 * np.pi * 0.013 * N) + 0.15 * rng.normal(size=len(N)))
    assert_read_as_by_least_squares(y, [0.013], 1000)


def test_a_fill_value_that_comes_every_cycle_is_still_rejected(rng):
    y = np.cos(2 * np.pi * N[:2400] / 24) + 0.1 * rng.normal(size=2400)
    y[23::24] = -999
    tracker = SinusoidTracker([1 / 24], 240, hop=240)
    assert tracker.update(y).amplitudes == pytest.approx(1, abs=0.05)
    assert tracker.rejected == 100


@pytest.mark.parametrize(("frequency", "interval"), [(0.05, 100), (0.11, 50), (0.013, 47)])
def test_spikes_that_keep_a_time_of_their_own_are_rejected(rng, frequency, interval):
    y = np.cos(2 * np.pi * frequency * N) + 0.1 * rng.normal(size=len(N))
    y[::interval] += 30
    tracker = SinusoidTracker([frequency], 500, hop=500)
    assert tracker.update(y).amplitudes == pytest.approx(1, abs=0.03)
    assert tracker.rejected == len(y[::interval])


@pytest.mark.parametrize("frequency", [0.25, 0.1, 0.0371, 0.002])
def test_many_equal_spikes_at_random_never_pass_for_pulses(rng, frequency):
    y = np.cos(2 * np.pi * frequency * np.arange(100_000)) + 0.1 * rng.normal(size=100_000)
    spikes = rng.random(len(y)) < 0.02
    tracker = SinusoidTracker([frequency], 1000, hop=10_000)
    tracker.update(y + 30 * spikes)
    assert tracker.rejected == pytest.approx(spikes.sum(), abs=2)


def test_a_step_is_not_taken_for_pulses(rng):
    frequencies = np.array([0.206, -0.079, -0.144])
    y = np.exp(2j * np.pi * np.outer(N[:2000], frequencies)).sum(axis=1)
    y[1443:] *= 10
    y[1900] += 5
    found = SinusoidTracker(frequencies, 542).update(y + 0.03 * rng.normal(size=2000))
    assert found.status[1900] & Status.OUTLIER


def test_spikes_go_again_once_the_pulses_have_stopped(rng):
    y = wave(rng, "a tachometer", 73.3)
    y[1500:] = 0.01 * rng.normal(size=4500)
    spikes = (rng.random(len(N)) < 0.01) & (N > 1500)
    found = SinusoidTracker([1 / 73.3], 300).update(y + 5 * spikes)
    assert (found.status & Status.OUTLIER > 0)[5000:].tolist() == spikes[5000:].tolist()


@pytest.mark.parametrize(("period", "duty"), [(40, 0.5), (40.37, 0.05), (200, 0.2), (7.3, 0.05)])
@pytest.mark.parametrize("exact", ["dark", "light"])
def test_chopped_light_may_sit_at_a_limit_of_its_converter(rng, period, duty, exact):
    light = N / period % 1 < duty
    y = 4095 * light + rng.normal(size=len(N)) * (light if exact == "dark" else ~light)
    found = SinusoidTracker([1 / period], 400, hop=100).update(y)[20:]
    assert not (found.status & Status.MISSING).any()
    whole = 2 * np.mean(y * np.exp(-2j * np.pi * N / period))
    assert found.amplitudes.mean() == pytest.approx(whole, rel=0.02)


@pytest.mark.parametrize("fill", [-999, np.float32(99.9), -32768, 9.97e36])
@pytest.mark.parametrize(("share", "start"), [(0.15, 0), (0.6, 0), (0.3, 500)])
def test_a_fill_value_is_as_good_as_missing_however_often_it_comes(rng, fill, share, start):
    y = np.cos(0.23 * N[:1500]) + 0.01 * rng.normal(size=1500)
    lost = (rng.random(1500) < share) & (N[:1500] >= start)
    y[lost] = fill
    whole = SinusoidTracker([0.23 / (2 * np.pi)], hop=10)
    found = whole.update(y)
    assert found.amplitudes[45:] == pytest.approx(1, abs=0.01)
    assert whole.rejected == lost.sum()
    pieces = SinusoidTracker([0.23 / (2 * np.pi)], hop=10)
    for block in np.array_split(y, 37):
        last = pieces.update(block)
        pieces = SinusoidTracker.from_state(pieces.get_state())
    assert last.amplitudes[-1] == pytest.approx(found.amplitudes[-1], abs=1e-7)


@pytest.mark.parametrize("lost", [slice(0, 300), slice(0, None, 2), slice(3, None, 10)])
def test_nines_go_if_the_stream_starts_with_them_or_they_keep_time(rng, lost):
    y = np.cos(0.23 * N[:600]) + 0.01 * rng.normal(size=600)
    y[lost] = -999
    found = SinusoidTracker([0.23 / (2 * np.pi)]).update(y)
    assert found.amplitudes[430:] == pytest.approx(1, abs=0.01)  # a refit may wait 128 samples


def test_a_spike_beyond_the_range_of_a_waveform_with_edges_is_rejected(rng):
    y = wave(rng, "narrow pulses", 100.14)
    spikes = [2050, 3070, 4030, 5080]
    y[spikes] += [2, -1.5, -2, 1.8]
    status = SinusoidTracker([1 / 100.14], 400).update(y).status
    assert (np.flatnonzero(status[2000:] & Status.OUTLIER) + 2000).tolist() == spikes


@pytest.mark.parametrize(("rate", "follow"), [(0.05, False), (0.02, False), (0.05, True)])
def test_random_counts_whose_rate_carries_the_tone_are_the_signal(rng, rate, follow):
    n = np.arange(24_000)
    y = rng.poisson(rate * (1 + 0.8 * np.cos(2 * np.pi * 0.0373 * n))) + rng.normal(0, 0.02, len(n))
    y[20_000] = 500
    estimates = SinusoidTracker([0.0373], 4000, hop=1000, follow=follow).update(y)[10:]
    errors = abs(estimates.amplitudes) - 0.8 * rate
    assert abs(errors).max() < 4 * np.sqrt(2 * rate / 4000)


def test_dropouts_that_show_only_at_the_crests_carry_no_tone(rng):
    n = np.arange(60_000)
    y = 1 + np.cos(2 * np.pi * 0.0373 * n) + 0.05 * rng.normal(size=len(n))
    y[rng.random(len(n)) < 0.04] = 0
    amplitudes = SinusoidTracker([0.0373], 2000, hop=1000).update(y).amplitudes[10:]
    assert abs(amplitudes - 1).max() < 0.01


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("frequency", [0.17177, 0.0626, 0.2003])
def test_a_coarse_converters_errors_are_no_outliers(rng, frequency, real):
    steps = 3.2 * np.exp(2j * np.pi * frequency * np.arange(12_000)) + rng.normal(0, 0.01, 12_000)
    tracker = SinusoidTracker([frequency], 2000, hop=500)
    tracker.update(np.round(steps.real if real else steps))
    assert tracker.rejected <= 2
