"""How a stream is cut, interleaved, interrupted or saved does not change its estimates."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from reference import gaussian
from streamreg import Estimates, SinusoidTracker, Status

TONES, LENGTH = [0.11, 0.15], 500
SETTINGS = st.fixed_dictionaries(
    {
        "window": st.sampled_from([12, 40, 130]),
        "penalty": st.sampled_from(["auto", "forward", "ml", "gcv", 0.2]),
        "hop": st.sampled_from([1, 3, 50]),
        "horizon": st.sampled_from([1, 0, 30, [2, 9]]),
        "error_bars": st.booleans(),
    }
)
CUTS = st.lists(st.integers(0, LENGTH), max_size=8).map(lambda cuts: [0, *sorted(cuts), LENGTH])


@st.composite
def streams(draw, channels=()):
    """Two tones, one more that the model lacks, noise, and perhaps some missing samples."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = np.exp(2j * np.pi * np.outer(np.arange(LENGTH), [*TONES, 0.125]))
    y = rows @ gaussian(rng, 3, *channels) + 0.3 * gaussian(rng, LENGTH, *channels)
    y[rng.random(y.shape) < draw(st.sampled_from([0, 0.005]))] = np.nan
    return y.real + 2 if draw(st.booleans()) else y


def assert_same(got, expected):
    assert got.arrays().keys() == expected.arrays().keys()
    for name, array in expected.arrays().items():
        tolerance = 1e-6 if name == "penalty" else 1e-7
        assert_allclose(got.arrays()[name], array, rtol=tolerance, atol=1e-12, err_msg=name)


def feed(tracker, y, cuts):
    return Estimates.concatenate([tracker.update(y[a:b]) for a, b in pairwise(cuts)])


@given(SETTINGS, streams(), CUTS)
def test_chunking_does_not_matter(settings, y, cuts):
    whole = SinusoidTracker(TONES, **settings).update(y)
    assert_same(feed(SinusoidTracker(TONES, **settings), y, cuts), whole)


@given(SETTINGS, streams())
def test_a_hop_only_thins_the_rows(settings, y):
    every = SinusoidTracker(TONES, **settings | {"hop": 1}).update(y)
    hop = settings["hop"]
    assert_same(SinusoidTracker(TONES, **settings).update(y), every[hop - 1 :: hop])


@given(SETTINGS, streams(channels=(3,)))
def test_channels_do_not_affect_each_other(settings, y):
    together = SinusoidTracker(TONES, **settings).update(y).arrays()
    for channel in range(3):
        alone = {n: a if a.ndim == 1 else a[:, channel] for n, a in together.items()}
        assert_same(Estimates(**alone), SinusoidTracker(TONES, **settings).update(y[:, channel]))


@given(SETTINGS, streams(), st.integers(0, LENGTH))
def test_a_restored_tracker_continues_identically(settings, y, cut):
    tracker = SinusoidTracker(TONES, **settings)
    tracker.update(y[:cut])
    restored = SinusoidTracker.from_state(json.loads(json.dumps(tracker.get_state())))
    for name, array in tracker.update(y[cut:]).arrays().items():
        assert_array_equal(
            SinusoidTracker.from_state(restored.get_state()).update(y[cut:]).arrays()[name], array
        )


@given(SETTINGS, streams(), st.integers(1, LENGTH - 1))
def test_the_future_changes_no_estimate(settings, y, cut):
    other = np.concatenate([y[:cut], 1e6 * y[cut:][::-1]])
    first, second = (SinusoidTracker(TONES, **settings).update(v) for v in (y, other))
    assert_same(second[second.index < cut], first[first.index < cut])


@given(SETTINGS, streams(), st.integers(1, 300))
def test_a_jump_is_a_run_of_missing_samples_without_its_empty_windows(settings, y, gap):
    filled = y.copy()
    filled[150 : 150 + gap] = np.nan
    tracker, reference = (SinusoidTracker(TONES, **settings) for _ in range(2))
    jumped = Estimates.concatenate(
        [tracker.update(y[:150]), tracker.update(y[150 + gap :], 150 + gap)]
    )
    expected = reference.update(filled)
    inside = (expected.index >= 150) & (expected.index < 150 + gap)
    assert_same(jumped, expected[~(inside & (expected.status & Status.EMPTY > 0))])
    assert tracker.missing == reference.missing


@given(st.sampled_from(["auto", "ml", "gcv"]), streams(), st.sampled_from([1e-6, 1e6, 1e100]))
def test_scaling_the_data_scales_the_estimates_and_not_the_penalty(rule, y, scale):
    factor = scale * (np.exp(0.7j) if np.iscomplexobj(y) else -1)
    plain, scaled = (SinusoidTracker(TONES, 40, rule).update(v)[10:] for v in (y, factor * y))
    assert_allclose(scaled.penalty, plain.penalty, rtol=1e-6)
    assert_allclose(scaled.prediction / factor, plain.prediction, rtol=1e-6)
    assert_allclose(scaled.amplitude_std / scale, plain.amplitude_std, rtol=1e-6)


def test_one_sample_a_call_and_a_block_larger_than_any_buffer(rng):
    y = np.exp(2j * np.pi * 0.11 * np.arange(70_000)) + gaussian(rng, 70_000)
    whole, tracker = SinusoidTracker(TONES).update(y), SinusoidTracker(TONES)
    assert_same(Estimates.concatenate([tracker.update(sample) for sample in y[:700]]), whole[:700])
    assert_same(feed(tracker, y, range(700, 70_001, 693)), whole[700:])


def test_a_huge_jump_allocates_nothing(rng):
    tracker = SinusoidTracker(TONES, 10)
    tracker.update(gaussian(rng, 20))
    estimates = tracker.update(gaussian(rng, 2), index=10**15)
    assert estimates.index.tolist() == [*range(20, 29), 10**15, 10**15 + 1]
    assert tracker.missing == 10**15 - 20


@pytest.mark.parametrize("window", [16, 32, 64])
def test_a_long_gap_is_not_taken_for_quiet_noise(rng, window):
    noise = 0.1 * rng.normal(size=(12 * window, 50))
    y = np.cos(2 * np.pi * 0.11 * np.arange(len(noise)))[:, None] + noise
    y[3 * window : 6 * window] = np.nan
    estimates = SinusoidTracker(TONES, window).update(y)
    assert not (estimates.status[7 * window :] & Status.AT_LOWER).any()


def test_a_whole_window_of_nan_is_flagged_and_later_output_is_clean(rng):
    clean = np.exp(2j * np.pi * 0.11 * np.arange(400)) + 0.1 * gaussian(rng, 400)
    y = np.ma.masked_array(clean, mask=(np.arange(400) // 100 == 1))
    estimates = SinusoidTracker(TONES, 32).update(y)
    empty = estimates.status & Status.EMPTY > 0
    assert_array_equal(np.flatnonzero(empty), range(131, 200))
    assert_array_equal(np.isnan(estimates.prediction), empty)
    assert_same(estimates[270:], SinusoidTracker(TONES, 32).update(clean)[270:])


@pytest.mark.parametrize("penalty", ["auto", "ml", "gcv", "forward", 0])
@pytest.mark.parametrize(
    ("frequencies", "y", "flag"),
    [
        (TONES, np.exp(2j * np.pi * 0.11 * np.arange(200)), Status.AT_LOWER),
        (TONES, np.full(200, 0.1), Status.NO_SOLUTION),
        (TONES, np.zeros(200, complex), Status.NO_SOLUTION),
        ([0.11, 0.11], np.exp(2j * np.pi * 0.11 * np.arange(200)), Status.RANK_DEFICIENT),
        ([0.0, 0.5], 1 + (-1.0) ** np.arange(200), Status.RANK_DEFICIENT),
    ],
    ids=["noise-free", "constant", "zero", "equal tones", "mean and Nyquist"],
)
def test_degenerate_data_give_a_finite_answer_and_a_status(frequencies, y, flag, penalty):
    estimates = SinusoidTracker(frequencies, 32, penalty).update(y)
    assert np.isfinite(estimates.amplitudes).all()
    assert np.isfinite(estimates.penalty).all()
    assert_allclose(estimates.prediction[80:-1], y[81:], atol=1e-9)
    assert np.isfinite(estimates.prediction_std[80:]).all()
    if penalty != 0 or flag == Status.RANK_DEFICIENT:
        assert (estimates.status[80:] & flag).all()


def test_a_signal_after_long_noise_is_found_within_a_window(rng):
    y = gaussian(rng, 3100)
    y[3000:] += 100 * np.exp(2j * np.pi * 0.11 * np.arange(3000, 3100))
    estimates = SinusoidTracker(TONES, 64).update(y)
    assert np.isfinite(estimates.penalty).all()
    assert abs(estimates.amplitudes[64:3000]).max() < 0.5
    assert_allclose(estimates.amplitudes[3063:, 0], 100, atol=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"y": np.ones(3, complex)}, "complex"),
        ({"y": np.ones((3, 2))}, "shape"),
        ({"y": np.ones((3, 2, 2))}, "shape"),
        ({"y": ["1"]}, "numbers"),
        ({"y": [1.0], "index": 49}, "backwards"),
        ({"y": [1.0], "index": 60.5}, "whole number"),
        ({"y": [1j], "index": 60}, "complex"),
        ({"y": [1.0], "times": [60.0]}, "every call"),
    ],
)
def test_a_refused_call_changes_nothing(rng, arguments, cause):
    tracker = SinusoidTracker(TONES, 20)
    tracker.update(rng.normal(size=50))
    before = tracker.get_state()
    with pytest.raises(ValueError, match=cause):
        tracker.update(**arguments)
    assert tracker.get_state() == before


def test_time_may_leap_but_not_go_back():
    tracker = SinusoidTracker(TONES, 20)
    with pytest.raises(ValueError, match=r"backwards, from 2\.0 to 1\.0, at row 3"):
        tracker.update(np.ones(6), times=[0, 1, 2, 1, 2, 1e9])
    assert len(tracker.update(np.ones(4), times=[0, 1, 2, 1e9])) == 4


@pytest.mark.parametrize(
    "settings",
    [
        {"frequencies": []},
        {"frequencies": [np.nan]},
        {"frequencies": [1.5]},
        {"frequencies": np.arange(2000) / 5000},
        {"window": 0},
        {"window": 2.5},
        {"penalty": -1},
        {"penalty": "lm"},
        {"sample_rate": 0},
        {"hop": 0},
        {"horizon": 1.5},
        {"horizon": []},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SinusoidTracker(**{"frequencies": TONES} | settings)


def test_aliasing_depends_on_the_kind_of_input():
    tracker = SinusoidTracker([0.7])
    with pytest.raises(ValueError, match="alias"):
        tracker.update(np.ones(3))
    assert len(tracker.update(np.ones(3, complex))) == 3
    assert len(SinusoidTracker([0.7], allow_aliasing=True).update(np.ones(3))) == 3
