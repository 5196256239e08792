"""The rule that all estimators share, on predictions that are given."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reference import gaussian
from streamreg._simd.jit import kernel
from streamreg.core.outliers import CHANGE, GATE_SIZE, KEEP, REJECT, judge

PATIENCE = 16
TONE = np.cos(0.7 * np.arange(1000))


@kernel
def _verdicts(samples, predictions, real):
    gate = np.zeros(GATE_SIZE)
    found = np.empty(len(samples), np.int64)
    for t in range(len(samples)):
        found[t] = judge(gate, samples[t], predictions[t], 1.0, PATIENCE, real)
    return found


def verdicts(samples, predictions=0.0):
    predictions = predictions + np.zeros(len(samples), complex)
    return _verdicts(samples + 0j, predictions, np.isrealobj(samples))


@pytest.mark.parametrize("real", [False, True])
def test_clean_noise_loses_under_one_sample_in_a_million(rng, real):
    assert np.count_nonzero(verdicts(gaussian(rng, 5_000_000, real=real))) < 5


def test_spikes_bursts_and_long_runs_of_a_fill_value_are_rejected(rng):
    samples = TONE + 0.01 * rng.normal(size=1000)
    bad = np.zeros(1000, bool)
    bad[[40, 100, 101, *range(200, 214), *range(400, 700)]] = True
    samples[bad] += rng.choice([-1, 1], bad.sum()) * rng.uniform(0.3, 3, bad.sum())
    samples[400:700] = -999
    assert_array_equal(verdicts(samples, TONE), np.where(bad, REJECT, KEEP))


@pytest.mark.parametrize(("after", "delay"), [(TONE + 5, PATIENCE), (0.1 * TONE, 8)])
def test_a_step_gets_through_and_a_sag_sooner(rng, after, delay):
    samples = np.append(TONE[:500], after[500:]) + 0.01 * rng.normal(size=1000)
    found = verdicts(samples, TONE)
    (change,) = np.flatnonzero(found == CHANGE)
    assert 500 < change <= 500 + delay
    assert (found[change + 1 :] == KEEP).all()


def test_a_pulse_that_builds_up_from_the_noise_gets_through(rng):
    samples = rng.normal(size=300)
    samples[200:210] += [10, 25, 60, 100, 120, 100, 60, 25, 10, 3]
    found = verdicts(samples)
    assert found[200:202].tolist() == [REJECT, CHANGE]
    assert (found[202:] == KEEP).all()


def test_a_faint_spike_is_seen_on_a_tone_whose_samples_lie_far_apart(rng):
    tone = np.exp(2.5j * np.arange(300))
    samples = tone + 1e-4 * gaussian(rng, 300)
    samples[200] += 0.01
    assert np.flatnonzero(verdicts(samples, tone)).tolist() == [200]


def test_a_spike_among_the_first_samples_does_not_blind_it(rng):
    samples = rng.normal(size=200)
    samples[[2, 60]] = 1e6, 100
    assert np.flatnonzero(verdicts(samples)).tolist() == [60]


def test_a_sensor_that_sits_on_one_value_may_flicker_and_step(rng):
    samples = 20 + 0.1 * (rng.random(2000) < 0.02)
    samples[1500:] += 5
    samples[700] = -999
    found = verdicts(samples, 20.0)
    assert np.flatnonzero(found[300:1500]).tolist() == [400]
    assert (found[1500 + 2 * PATIENCE :] == KEEP).all()
