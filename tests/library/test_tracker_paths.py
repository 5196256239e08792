"""The tracker's shortcuts: shared cores, SVDs across lanes, and fits taken out of its sums."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from reference import ToneWindow, gaussian
from streamreg import Estimates, SinusoidTracker
from streamreg.tracker import regular, stream

KINDS = pytest.mark.parametrize("real", [False, True], ids=["complex", "real"])


def scene(rng, frequencies, length, real, noise, channels=()):
    rows = np.exp(2j * np.pi * np.outer(np.arange(length), frequencies))
    y = rows @ gaussian(rng, len(frequencies), *channels) + noise * gaussian(rng, length, *channels)
    return rows, y.real if real else y


def assert_exact(rows, y, window, index, amplitudes, penalty):
    span = slice(max(index + 1 - window, 0), index + 1)
    expected = ToneWindow(rows[span], y[span]).amplitudes(penalty)
    assert_allclose(amplitudes, expected, atol=1e-8 * np.abs(expected).max(), rtol=0)


def in_pieces(tracker, y, cuts):
    return Estimates.concatenate([tracker.update(y[a:b]) for a, b in pairwise(cuts)])


@given(
    st.integers(0, 2**32),
    st.booleans(),
    st.sampled_from([1, 5, 23]),
    st.sampled_from([100, 257, 700, 4500]),
    st.sampled_from([1, 7, 300]),
)
def test_gappy_windows_of_any_length_in_any_pieces(seed, real, tones, window, hop):
    rng, length = np.random.default_rng(seed), window + 900
    frequencies = (np.arange(tones) + rng.uniform(0.3, 0.7, tones)) * 0.45 / tones
    hop *= 1 + 30 * (tones > 5 and hop == 1)
    rows, y = scene(rng, frequencies, length, real, 0.1, (4,))
    y[rng.random(length) < 0.01] = np.nan
    y[:, :2][rng.random((length, 2)) < 0.003] = np.nan
    cuts = [0, *np.sort([*rng.integers(window, length, 4), *(window + np.arange(40))]), length]
    tracker = SinusoidTracker(frequencies, window, "ml", hop=hop)
    first = in_pieces(tracker, y, cuts[:25])
    restored = SinusoidTracker.from_state(tracker.get_state())
    second, again = (in_pieces(each, y, cuts[24:]) for each in (tracker, restored))
    for name, array in second.arrays().items():
        assert_array_equal(again.arrays()[name], array)
    found = Estimates.concatenate([first, second])
    for row in rng.choice(np.flatnonzero(found.index >= 90), 3):
        for c in range(4):
            estimate = found.index[row], found.amplitudes[row, c], found.penalty[row, c]
            assert_exact(rows, y[:, c], window, *estimate)


@KINDS
def test_bars_count_directions_that_a_gappy_window_cannot_see(rng, real):
    frequencies = [0.11, 0.11, 0.3]
    rows, y = scene(rng, frequencies, 400, real, 0.3)
    y[::50] = np.nan
    found = SinusoidTracker(frequencies, 200, 0.01, noise_variance=1.0).update(y)
    A = ToneWindow(rows[200:], y[200:]).A
    variances = np.linalg.inv(A.conj().T @ A + 0.01 * np.eye(A.shape[1])).diagonal().real
    assert_allclose(found.amplitude_std[-1] ** 2, variances.reshape(-1, 3).sum(axis=0), rtol=1e-8)


@KINDS
@pytest.mark.parametrize(("noise", "offset"), [(1e-5, 0), (1e-9, 0), (0.1, 1e6), (0, 0)])
@pytest.mark.parametrize("hop", [1, 3])
def test_quiet_samples_slide_and_stay_exact(rng, monkeypatch, real, noise, offset, hop):
    frequencies = [0.11, 0.12, 0.31] if real else [0.11, 0.12, 0.31, 0.0]
    rows, y = scene(rng, frequencies, 4000, real, noise)
    y += offset
    direct, project = [], regular._from_samples
    monkeypatch.setattr(regular, "_from_samples", lambda *a: direct.extend(a[2]) or project(*a))
    tracker = SinusoidTracker(frequencies, 300, "ml", hop=hop)
    found = in_pieces(tracker, y, [0, 1000, *range(1320, 1345), 2500, 4000])
    assert len(direct) < 40
    for row in range(300 // hop, len(found), 157):
        index, penalty = found.index[row], found.penalty[row]
        assert_exact(rows, y, 300, index, found.amplitudes[row], penalty)
        if noise:
            span = slice(index - 299, index + 1)
            expected = ToneWindow(rows[span], y[span]).noise_variance(penalty)
            # Rounding the samples themselves moves it by this much.
            slack = 1e-8 + 1e-13 * (1 + offset) / noise
            assert found.noise_variance[row] == pytest.approx(expected, rel=slack, abs=0)


@KINDS
def test_a_loud_quiet_tone_that_stops_leaves_no_trace(rng, real):
    rows, faint = scene(rng, [0.11, 0.12], 3000, real, 0.1)
    loud = 1e9 * rows[:, 0] * (np.arange(3000) < 1500)
    both = faint + (loud.real if real else loud)
    before, after = (SinusoidTracker([0.11, 0.12], 128, "ml").update(y) for y in (faint, both))
    for name, array in before[1627:].arrays().items():
        assert_allclose(after[1627:].arrays()[name], array, rtol=1e-6, err_msg=name)


@KINDS
def test_bars_are_the_same_with_a_fit_taken_out(rng, real):
    rows, y = scene(rng, [0.11, 0.2], 2000, real, 0.1)
    y = y + np.roll(y, 1)
    loud = y + 1e4 * (rows[:, 0].real if real else rows[:, 0])
    plain, referred = (SinusoidTracker([0.11, 0.2], 200, 0).update(v)[200:] for v in (y, loud))
    assert_array_equal(referred.status, plain.status)
    assert_allclose(referred.amplitude_std, plain.amplitude_std, rtol=1e-7)


def test_a_long_window_on_tones_too_close_to_slide(rng):
    frequencies = 0.1 + np.arange(6) * 1e-6
    rows, y = scene(rng, frequencies, 3300, False, 0.1)
    found = SinusoidTracker(frequencies, 3000, "ml").update(y)
    for index in (3000, 3299):
        assert_exact(rows, y, 3000, index, found.amplitudes[index], found.penalty[index])


@pytest.mark.parametrize("timed", [False, True])
def test_a_hop_longer_than_the_memory_only_thins_the_rows(rng, timed):
    y = scene(rng, [0.11, 0.125], 3000, False, 0.1)[1]
    times = np.arange(3000) + rng.uniform(0, 0.3, 3000) if timed else None
    every, few = (
        SinusoidTracker([0.11, 0.12], 100, "forward", horizon=7, hop=hop).update(y, times=times)
        for hop in (1, 500)
    )
    for name, array in few.arrays().items():
        assert_allclose(array, every.arrays()[name][499::500], rtol=1e-7, err_msg=name)


@KINDS
@pytest.mark.parametrize(
    "options", [{}, {"hop": 3}, {"penalty": 0.1, "noise": "coloured"}], ids=str
)
def test_the_steady_kernel_gives_what_the_separate_steps_do(rng, monkeypatch, real, options):
    y = scene(rng, [0.11, 0.2], 2500, real, 0.1, (3,))[1]
    y[1200:, 1] += 0.05 * rng.normal(size=1300).cumsum()
    cuts = [0, 900, 901, 2000, 2001, 2500]
    tracker = SinusoidTracker([0.11, 0.2], 100, horizon=[1, 4], **options)
    found = in_pieces(tracker, y, cuts)
    assert len(tracker.noise_model(1).whitening) > 1
    monkeypatch.setattr(stream, "is_steady", lambda rule, windows: False)
    expected = in_pieces(SinusoidTracker([0.11, 0.2], 100, horizon=[1, 4], **options), y, cuts)
    for name, array in expected.arrays().items():
        assert_allclose(getattr(found, name), array, rtol=1e-6, err_msg=name)
