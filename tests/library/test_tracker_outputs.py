"""`predict` and `residual`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from reference import ToneWindow, gaussian, phasors
from streamreg import Estimates, SinusoidTracker, Status

TONES = [1.1, 2.3]
SETTINGS = {
    "default": {},
    "hop": {"hop": 20},
    "bayes": {"penalty": "bayes"},
    "loo": {"penalty": "loo", "hop": 100, "taper": "hann"},
    "trend": {"trend": True},
    "envelope": {"envelope": 1, "taper": "hamming"},
    "prior": {"prior_cov": [[2, 0.5j], [-0.5j, 1]]},
    "follow": {"follow": True, "hop": 4},
}


def scene(rng, real, timed=False):
    """The second channel's noise is red."""
    times = np.arange(400) / 10 + (rng.uniform(0, 0.03, 400) if timed else 0)
    noise = 0.05 * gaussian(rng, 400, 2)
    noise[:, 1] = lfilter([1], [1, -0.95], noise[:, 1])
    y = (np.exp(2j * np.pi * np.outer(times, TONES)) @ [1, 0.5j])[:, None] + noise
    return times, y.real + 3 if real else y


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize(("real", "timed"), [(True, False), (False, True)])
def test_predict_gives_the_latest_rows_forecasts(rng, settings, real, timed):
    times, y = scene(rng, real, timed)
    y[370, 0] = np.nan
    # In coloured noise, an even stream's rows solve for a gap, where `predict` filters round it.
    y[370 if timed else 250, 1] = np.nan
    horizons = np.array([-2, 0, 1, 4, 9])
    tracker = SinusoidTracker(TONES, 80, sample_rate=10, horizon=horizons, **settings)
    found = tracker.update(y, times=times if timed else None)
    before = tracker.get_state()
    values, std = tracker.predict(times[-1] + horizons / 10, std=True)
    assert_allclose(values.T, found.prediction[-1], 1e-6)
    assert_allclose(std.T, found.prediction_std[-1], 1e-5)
    assert tracker.get_state() == before
    assert_allclose(SinusoidTracker.from_state(before).predict(times[-1] + horizons / 10), values)


@pytest.mark.parametrize("real", [True, False])
def test_predict_is_the_dense_solution_at_any_times(rng, real):
    y = scene(rng, real)[1][:395, 0]
    tracker = SinusoidTracker(TONES, 80, 0.5, 10, hop=50)
    tracker.update(y)
    times = rng.uniform(-100, 100, 1100)
    window = ToneWindow(phasors(TONES, range(315, 395), 10), y[-80:])
    expected = window.predict(np.exp(2j * np.pi * np.outer(times, TONES)), 0.5)
    assert_allclose(tracker.predict(times), expected, 1e-9)
    assert tracker.predict(times[0]).shape == ()
    assert tracker.predict([]).shape == (0,)


def test_predict_takes_dates_only_where_the_stream_has_them(rng):
    times, y = scene(rng, True)
    dates = np.datetime64("2024-05-01") + np.rint(times * 1000).astype("m8[ms]")
    tracker = SinusoidTracker(TONES, 80, sample_rate=10)
    with pytest.raises(ValueError, match="before the first sample"):
        tracker.predict([1.0])
    tracker.update(y[:300], times=dates[:300])
    assert_allclose(tracker.predict(dates[:299:-1]), tracker.predict(times[:299:-1]))
    undated = SinusoidTracker(TONES, 80, sample_rate=10)
    undated.update(y)
    for wrong in (dates, [np.nan], [1j], ["soon"]):
        with pytest.raises(ValueError, match="times must"):
            undated.predict(wrong)


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("hop", [1, 7])
def test_the_residual_is_the_sample_less_its_tones(rng, real, hop):
    y = scene(rng, real)[1][:, 0]
    start = 7 * 2**40
    y[209] += 50
    y[216] = np.inf
    found = SinusoidTracker(TONES, 80, sample_rate=10, hop=hop).update(y, start)
    tones = (phasors(TONES, found.index, 10) * found.amplitudes).sum(axis=1)
    expected = y[found.index - start] - (tones.real if real else tones)
    assert_allclose(found.residual, np.where(np.isinf(expected), np.nan, expected), atol=1e-9)
    assert found.status[209 // hop] & Status.OUTLIER


@pytest.mark.parametrize("settings", [{}, {"envelope": 1}, {"follow": True}])
def test_the_residual_is_a_column_only_on_request(rng, settings):
    y = scene(rng, True)[1]
    made = [SinusoidTracker(TONES, 80, sample_rate=10, residual=r, **settings) for r in (0, 1)]
    parts, asked = ([tracker.update(y[:200]), tracker.update(y[210:], 210)] for tracker in made)
    y[:] = 0
    expected = Estimates.concatenate(asked).arrays()["residual"]
    assert np.isnan(expected[200:210]).all()
    assert abs(expected[300:, 0] - 3).max() < 0.2
    assert_allclose(Estimates.concatenate(parts)[5:].residual, expected[5:])
    assert_allclose(pickle.loads(pickle.dumps(parts[1])).residual, expected[200:])
    assert_array_equal(parts[0].residual, expected[:200])
    assert_allclose(Estimates.concatenate(parts).residual, expected)
    assert "residual" not in parts[0].to_frame().columns
