"""Windows of whole cycles, where harmonics that are not listed leave least squares exact."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import battery
from battery import covered, mains, rms
from reference import whitened_fit
from streamreg import Estimates, SinusoidTracker, Status

N = np.arange(6000)
STEP = 3017


def supply(rng, period, gain=1.0):
    """Odd harmonics to the 13th, 70 dB above the noise. `gain` scales the fundamental."""
    orders = np.arange(1, 14, 2)
    waves = np.cos(2 * np.pi * np.outer(N, orders) / period + orders - 1) / orders**2
    waves[:, 0] *= gain
    return waves.sum(axis=1) + 3e-4 * rng.normal(size=len(N))


@pytest.mark.parametrize(("period", "window"), [(200, 400), (128, 384), (100, 500), (64, 192)])
@pytest.mark.parametrize("depth", [0.1, 0.9, 3])
@pytest.mark.parametrize("order", [1, 3])
def test_a_sag_that_has_passed_leaves_no_trace(rng, period, window, depth, order):
    gain = np.where(N < STEP, 1, depth)
    y = supply(rng, period, gain)
    truth = depth if order == 1 else np.exp(2j) / 9
    passed = STEP + window + window // 10
    ours, naive = (
        SinusoidTracker([order / period], window, penalty).update(y)[passed:]
        for penalty in ("auto", 0)
    )
    assert rms(ours.amplitudes - truth) < 1.12 * rms(naive.amplitudes - truth)


def test_a_step_that_the_predictor_soon_follows_is_put_back(rng):
    tracker = SinusoidTracker([3 / 200], 400)
    found = tracker.update(supply(rng, 200, np.where(N < STEP, 1, 0.9)))
    assert (found.status[STEP : STEP + 5] & Status.OUTLIER).any()
    assert tracker.rejected == 0


def test_a_filter_does_not_reach_back_over_a_step(rng):
    beside = 3 * np.cos(2 * np.pi * 0.2137 * N) + 1e-3 * rng.normal(size=len(N))
    y = np.where(N < STEP, 1, 0.1) * np.cos(2 * np.pi * 0.11 * N) + beside
    tracker = SinusoidTracker([0.11], 64)
    found = tracker.update(y[: STEP + 70])
    assert len(tracker.noise_model().whitening) > 8
    assert_allclose(found.amplitudes[STEP + 63 :], 0.1, rtol=0.01)


@pytest.mark.parametrize("fault", [np.nan, -999])
def test_a_short_gap_lets_no_harmonic_in(rng, fault):
    clean = supply(rng, 128)
    y = np.where(rng.random(len(N)) < 0.01, fault, clean)
    found, expected = (SinusoidTracker([1 / 128], 128).update(each)[600:] for each in (y, clean))
    assert rms(found.amplitudes - 1) < 2 * rms(expected.amplitudes - 1)
    assert covered(found.amplitudes - 1, found.amplitude_std) > 0.9
    assert np.median(found.amplitude_std) < 1e-3
    spoilt = np.convolve(y != clean, np.ones(128))[600 : len(N)] > 0
    assert_allclose(found.status & Status.MISSING > 0, spoilt)


def rich_supply(rng, period):
    """With more harmonics than an autoregression can hold."""
    orders = np.arange(3, 40, 2)
    phases = 2 * np.pi * (np.outer(N, orders) / period + rng.random(len(orders)))
    harmonics = 0.1 * np.cos(phases).sum(axis=1)
    return np.cos(2 * np.pi * N / period) + harmonics + 1e-4 * rng.normal(size=len(N))


@pytest.mark.parametrize(("period", "window"), [(100, 100), (128, 384), (200, 1000)])
@pytest.mark.parametrize("fault", [np.nan, -999])
@pytest.mark.parametrize("run", [1, 5])
def test_a_short_gap_lets_none_of_many_harmonics_in(rng, period, window, fault, run):
    clean = rich_supply(rng, period)
    y = np.where((2 * window < N) & (N % (71 * run) < run), fault, clean)
    found, expected = (SinusoidTracker([1 / period], window).update(each) for each in (y, clean))
    errors = found.amplitudes[3 * window :] - 1
    assert rms(errors) < 1.25 * rms(expected.amplitudes[3 * window :] - 1)


def test_copies_do_not_depend_on_the_chunks(rng):
    y = np.where(rng.random(len(N)) < 0.01, -999, rich_supply(rng, 100))[:2000]
    tracker = SinusoidTracker([1 / 100], 200)
    parts = []
    for chunk in np.array_split(y, 57):
        tracker = SinusoidTracker.from_state(tracker.get_state())
        parts.append(tracker.update(chunk))
    whole = SinusoidTracker([1 / 100], 200).update(y)
    assert_allclose(Estimates.concatenate(parts).amplitudes[200:], whole.amplitudes[200:], 1e-9)


def test_a_bridged_window_is_the_dense_solution_whatever_the_chunks_and_other_channels(rng):
    y = np.column_stack([supply(rng, 128), rng.normal(size=len(N))])[:2000]
    y[rng.random(y.shape) < 0.01] = np.nan
    tracker = SinusoidTracker([1 / 128], 128)
    parts = []
    bridged = 0
    for start, stop in pairwise([0, *range(600, 2001, 35)]):
        tracker = SinusoidTracker.from_state(tracker.get_state())
        parts.append(tracker.update(y[start:stop]))
        model = tracker.noise_model(0)
        times = np.arange(stop - len(model.samples), stop)[:, None]
        phasors = np.exp(2j * np.pi * times / 128)
        dense, _ = whitened_fit(model, 128, phasors, times**0, parts[-1].penalty[-1, 0])
        assert_allclose(parts[-1].amplitudes[-1, 0], dense, rtol=1e-8)
        bridged += np.isnan(model.samples).sum() < np.isnan(y[stop - 128 : stop, 0]).sum()
    assert bridged > 15
    found = Estimates.concatenate(parts)[200:]
    alone = SinusoidTracker([1 / 128], 128).update(y[:, 0])[200:]
    for name in "amplitudes", "amplitude_std", "prediction", "status":
        assert_allclose(getattr(found, name)[:, 0], getattr(alone, name), 1e-6, err_msg=name)


@pytest.mark.parametrize("family", ["steady", "a sag", "a DC step"])
def test_a_slice_of_the_battery(family):
    scores = [mains.score(scene) for scene in battery.scenes(mains, family, 12, 11, 500)]
    summary = battery.Summary.of(scores)
    assert summary.ratio < 1.12
    assert summary.cover > 0.9
