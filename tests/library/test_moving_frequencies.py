import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from reference import ToneWindow, gaussian, phasors
from streamreg import Estimates, SinusoidTracker, Status
from streamreg.core.columns import Layout, flatten

MODES = {
    "found": {"frequencies": "auto", "max_tones": 3},
    "followed": {"frequencies": [0.101], "follow": True, "harmonics": 2},
}


def tone(frequency, count):
    return np.exp(2j * np.pi * np.cumsum(np.broadcast_to(frequency, count)))


def scene(count, real, seed=0):
    y = tone(0.1, count) + 0.5 * tone(0.2, count)
    y = y + 0.05 * gaussian(np.random.default_rng(seed), count)
    return y.real + 2 if real else y


def assert_same(one, other, tolerance=0.0):
    for name, array in one.arrays().items():
        np.testing.assert_allclose(array, other.arrays()[name], tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("real", [False, True])
def test_amplitudes_are_the_batch_solution_at_the_reported_frequencies(mode, real):
    y = scene(300, real)
    y[150] = np.nan
    estimates = SinusoidTracker(**MODES[mode], window=96, horizon=3).update(y)
    for t in 100, 107, 170, 299:
        slots = ~np.isnan(estimates.frequencies[t])
        frequencies, penalty = estimates.frequencies[t, slots], estimates.penalty[t]
        np.testing.assert_allclose(np.sort(frequencies), [0.1, 0.2], atol=5e-4)
        dense = ToneWindow(phasors(frequencies, range(t - 95, t + 1)), y[t - 95 : t + 1])
        np.testing.assert_allclose(estimates.amplitudes[t, slots], dense.amplitudes(penalty), 1e-8)
        expected = dense.predict(phasors(frequencies, [t + 3]), penalty)[0]
        assert estimates.prediction[t] == pytest.approx(expected, rel=1e-8)
        assert not estimates.amplitudes[t, ~slots].any()
    assert estimates.status[170] & Status.MISSING


@given(st.sampled_from(list(MODES)), st.lists(st.integers(0, 120), max_size=4), st.booleans())
def test_chunking_and_restoring_change_nothing(mode, cuts, real):
    y = np.column_stack([scene(120, real, seed) for seed in (0, 1)])
    settings = {**MODES[mode], "window": 64, "hop": 4, "horizon": [1, 4]}
    tracker, parts = SinusoidTracker(**settings), []
    for part in np.split(y, sorted(cuts)):
        restored = SinusoidTracker.from_state(json.loads(json.dumps(tracker.get_state())))
        parts.append(tracker.update(part))
        assert_same(restored.update(part), parts[-1])
    assert_same(Estimates.concatenate(parts), SinusoidTracker(**settings).update(y), 1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_changing_the_future_changes_nothing(mode):
    y = scene(200, real=False)
    changed = np.where(np.arange(200) > 126, 5.0, y)
    assert_same(
        *(SinusoidTracker(**MODES[mode], window=64).update(z)[:127] for z in (y, changed)), 1e-9
    )


@pytest.mark.parametrize("real", [False, True])
def test_tones_keep_their_slots_as_they_drift_appear_and_die(rng, real):
    n = np.arange(3000)
    y = tone(0.1 + 4e-6 * n, 3000) + 0.05 * gaussian(rng, 3000)
    y += 0.5 * tone(0.2, 3000) * (n < 2000) + 0.7 * tone(0.3, 3000) * (n > 1000)
    estimates = SinusoidTracker("auto", hop=32).update(y.real if real else y)
    t, found = estimates.index, estimates.frequencies
    np.testing.assert_allclose(found[t > 256, 0], 0.1 + 4e-6 * (t[t > 256] - 128), atol=2e-4)
    np.testing.assert_allclose(found[(t > 256) & (t < 2000), 1], 0.2, atol=2e-4)
    newcomer = np.nanargmin(np.abs(found[-1] - 0.3))
    np.testing.assert_allclose(found[t > 1260, newcomer], 0.3, atol=2e-4)
    assert set(np.flatnonzero(~np.isnan(found[t > 2260]).all(axis=0))) == {0, newcomer}


def refits(estimates):
    """The indices of the rows that have new frequencies."""
    changes = np.diff(np.nan_to_num(estimates.frequencies), axis=0).any(axis=-1)
    return estimates.index[1:][changes]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("real", [False, True])
def test_refits_rest_on_steady_tones_and_wake_at_a_step(mode, real):
    y = scene(2400, real)
    y[2000:] += (tone(0.102, 400) - tone(0.1, 400)).real if real else 0
    y[2000:] *= 1 if real else tone(0.002, 400)
    estimates = SinusoidTracker(**MODES[mode], window=64).update(y)
    made = refits(estimates)
    assert ((made > 1200) & (made < 2000)).sum() < 40
    assert ((made > 2000) & (made < 2064)).sum() >= 5
    for t in 1500, 1999:
        slots = ~np.isnan(estimates.frequencies[t])
        rows = phasors(estimates.frequencies[t, slots], range(t - 63, t + 1))
        expected = ToneWindow(rows, y[t - 63 : t + 1]).amplitudes(estimates.penalty[t])
        np.testing.assert_allclose(estimates.amplitudes[t, slots], expected, 1e-8)


@pytest.mark.parametrize("errors_a_window", [0.3, 1, 30])
def test_a_slow_chirp_is_followed_to_its_standard_error(rng, errors_a_window):
    error = 0.01 * np.sqrt(6 / 64**3) / (2 * np.pi)
    frequency = 0.1 + errors_a_window * error * np.arange(4000) / 64
    y = tone(frequency, 4000) + 0.01 * gaussian(rng, 4000)
    followed = SinusoidTracker([0.1], 64, follow=True, hop=8).update(y)[8:]
    misses = followed.frequencies[:, 0] - frequency[followed.index - 31]
    assert np.sqrt(np.mean(misses**2)) < 1.25 * error


def test_a_faint_new_tone_ends_a_rest(rng):
    y = tone(0.1, 2600) + 0.1 * gaussian(rng, 2600)
    y[2400:] += 0.07 * tone(0.3, 200)
    estimates = SinusoidTracker("auto", 64, hop=8).update(y)
    assert (np.abs(estimates.frequencies[estimates.index > 2470] - 0.3) < 0.005).any(axis=1).all()


@pytest.mark.parametrize("mode", MODES)
def test_rests_outlast_chunking_and_restoring(mode):
    y = np.column_stack([scene(900, True, seed) for seed in (0, 1)])
    y[600, 1] = np.nan
    y[800, 0] = 50
    tracker = SinusoidTracker(**MODES[mode], window=64, hop=2)
    whole = SinusoidTracker(**MODES[mode], window=64, hop=2).update(y)
    parts = []
    for part in np.split(y, [301, 439, 440, 555, 610, 777, 801]):
        tracker = SinusoidTracker.from_state(json.loads(json.dumps(tracker.get_state())))
        parts.append(tracker.update(part))
    assert_same(Estimates.concatenate(parts), whole, 1e-6)
    assert whole.status[400, 0] & Status.OUTLIER
    assert len(np.unique(whole.frequencies[200:, 0, 0])) < 50


def test_tones_closer_than_the_window_resolves(rng):
    y = tone(0.1, 600) + 1j * tone(0.102, 600) + 0.03 * gaussian(rng, 600)
    found = np.sort(SinusoidTracker("auto", hop=100).update(y).frequencies[2:])
    np.testing.assert_allclose(found[:, :2], [[0.1, 0.102]] * 4, atol=2e-4)
    assert np.isnan(found[:, 2:]).all()


@pytest.mark.parametrize("real", [False, True])
def test_noise_has_no_tones(rng, real):
    estimates = SinusoidTracker("auto", hop=64).update(gaussian(rng, 6400, real=real))
    empty = np.isnan(estimates.frequencies).all(axis=1)
    assert empty.mean() > 0.95
    assert (estimates.status[empty] & Status.UNPREDICTABLE).all()
    assert np.abs(estimates.prediction[empty][4:]).max() < 0.3
    assert np.median(estimates.prediction_std) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fault", [0.0, np.nan, 1e140])
def test_recovery_from_a_dropout_or_an_outlier(mode, fault):
    y = scene(700, real=True)
    y[200 : 201 if fault > 1 else 400] = fault
    estimates = SinusoidTracker(**MODES[mode], window=96, hop=4).update(y)[-30:]
    np.testing.assert_allclose(np.sort(estimates.frequencies)[:, :2], [[0.1, 0.2]] * 30, atol=6e-4)


@pytest.mark.parametrize("mode", MODES)
def test_a_jump_keeps_the_tones(mode):
    y, tracker = scene(200, real=False), SinusoidTracker(**MODES[mode], window=64, hop=8)
    before = tracker.update(y).frequencies[-1]
    after = tracker.update(y, index=2**40)
    np.testing.assert_allclose(after.frequencies[-1], before, atol=1e-5)
    assert abs(after.prediction[-1] - scene(201, real=False)[-1]) < 0.2
    assert tracker.missing == 2**40 - 200


@pytest.mark.parametrize(
    "settings", [{"frequencies": "auto"}, {"frequencies": [7.2], "follow": True}]
)
def test_uneven_times(rng, settings):
    times = 1000 + np.cumsum(rng.uniform(0.006, 0.014, 400))
    y = np.cos(2 * np.pi * 7 * times) + 0.05 * rng.normal(size=400)
    estimates = SinusoidTracker(**settings, sample_rate=100, hop=50).update(y, times=times)
    assert estimates.frequencies[-1, 0] == pytest.approx(7, abs=0.01)
    assert abs(estimates.amplitudes[-1, 0]) == pytest.approx(1, abs=0.03)


def test_a_start_three_cells_off_is_captured():
    tracker = SinusoidTracker([0.1 + 3 / 256], follow=True, hop=256)
    assert tracker.update(scene(256, True)).frequencies[0, 0] == pytest.approx(0.1, abs=1e-4)


def test_fixed_harmonics_are_a_list_of_multiples():
    y = scene(100, real=True)
    assert_same(
        SinusoidTracker([0.1], harmonics=2).update(y), SinusoidTracker([0.1, 0.2]).update(y)
    )
    with pytest.raises(ValueError, match="alias"):
        SinusoidTracker([0.2], harmonics=3, follow=True).update(y)


@pytest.mark.parametrize(
    "settings",
    [
        {"frequencies": "all"},
        {"harmonics": 2},
        {"max_tones": 0},
        {"window": 4},
        {"penalty": "forward"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SinusoidTracker(**{"frequencies": "auto", **settings})


def test_tables_give_each_slots_frequency_and_present_phase():
    y = scene(400, real=False)
    arrays = SinusoidTracker("auto", hop=100, max_tones=2, sample_rate=10).update(y).arrays()
    table = flatten(arrays, Layout(10, horizons=[1]))
    assert table["frequency_2"][-1] == pytest.approx(2, abs=1e-3)
    assert table["magnitude_2"][-1] == pytest.approx(0.5, abs=0.02)
    assert table["phase_now_deg_1"][-1] == pytest.approx(0, abs=2)


@pytest.mark.parametrize("settings", [{"follow": True, "harmonics": 3}, {"frequencies": "auto"}])
def test_mains_agrees_with_its_zero_crossings(data, settings):
    rate, y = wavfile.read(data / "power" / "enf_001_ref.wav")
    blocks, expected = y[:192000].reshape(48, -1) - y.mean(), []
    for block in blocks:
        rising = np.flatnonzero((block[:-1] < 0) & (block[1:] >= 0))
        crossings = rising + block[rising] / (block[rising] - block[rising + 1])
        expected.append(rate / np.diff(crossings).mean())
    tracker = SinusoidTracker(**{"frequencies": [50], **settings}, sample_rate=rate, hop=200)
    followed = tracker.update(blocks.ravel()).frequencies[:, 0].reshape(48, -1).mean(axis=1)
    assert np.abs(followed - expected).max() < 0.002


def test_the_cycles_of_the_southern_oscillation(data):
    y = np.loadtxt(data / "regression" / "ENSO.dat", skiprows=60)[:, 0]
    found = SinusoidTracker("auto", window=168, hop=168).update(y).frequencies[0]
    np.testing.assert_allclose(np.sort(1 / found[~np.isnan(found)]), [12, 26.89, 44.31], rtol=0.01)
