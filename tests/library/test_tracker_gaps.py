"""Windows with a few gaps, which share the basis of a full one."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from reference import ToneWindow, gaussian, whitened_fit
from streamreg import Estimates, SinusoidTracker, Status
from streamreg.tracker import stream
from streamreg.tracker.irregular import IrregularWindows

KINDS = pytest.mark.parametrize("real", [False, True], ids=["complex", "real"])
TONES = [0.05, 0.11, 0.113, 0.23, 0.4]


def scene(rng, real, frequencies=TONES, noise=0.3, pole=0.0, length=1500):
    """With 2% of the samples missing, some of them in a row."""
    rows = np.exp(2j * np.pi * np.outer(np.arange(length), frequencies))
    y = rows @ gaussian(rng, len(frequencies)) + lfilter([noise], [1, -pole], gaussian(rng, length))
    y[200 + rng.choice(length - 200, length // 50)] = np.nan
    y[700:703] = np.nan
    return rows, 3 + y.real if real else y


@pytest.fixture
def factored(monkeypatch):
    """The ends of the windows that have had an SVD of their own."""
    ends = []
    factor = IrregularWindows.factor

    def noting(self, tile, correlated):
        ends.extend(tile.ends.tolist())
        return factor(self, tile, correlated)

    monkeypatch.setattr(IrregularWindows, "factor", noting)
    return ends


@KINDS
@pytest.mark.parametrize("options", [{}, {"hop": 7}, {"trend": True, "horizon": [0, 4]}], ids=str)
def test_results_are_those_of_each_windows_own_svd(rng, monkeypatch, factored, real, options):
    y = np.column_stack([scene(rng, real)[1] for _ in range(3)])
    y[900, 1] = 1e4
    found = SinusoidTracker(TONES, 150, noise="white", **options).update(y)
    assert max(factored) < 150
    monkeypatch.setattr(stream, "most_gaps", lambda model: (0, 0))
    expected = SinusoidTracker(TONES, 150, noise="white", **options).update(y)
    assert max(factored) > 1000
    for name in "penalty", "amplitudes", "noise_variance", *["intercept"][:real]:
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-5, err_msg=name)
    flags = int(Status.MISSING | Status.OUTLIER | Status.FILLING)
    assert_array_equal(found.status & flags, expected.status & flags)
    # The residuals' correlation and the record of forecasts come from the filled windows.
    for name in "amplitude_std", "prediction_std":
        ratios = getattr(found, name)[200:] / getattr(expected, name)[200:]
        assert np.nanquantile(abs(ratios - 1), 0.75) < 1e-3, name


@KINDS
@pytest.mark.parametrize("noise", [1.0, 1e-3, 1e-6])
@pytest.mark.parametrize("spacing", [0.03, 0.002], ids=["apart", "crowded"])
def test_each_row_is_exact_at_its_own_penalties(rng, real, noise, spacing):
    frequencies = 0.05 + spacing * np.arange(12)
    rows, y = scene(rng, real, frequencies, noise)
    y[800:] += (rows[800:] @ gaussian(rng, 12)).real * noise
    tracker = SinusoidTracker(frequencies, 128, noise="white", horizon=3)
    for start, stop in pairwise([0, *range(300, 1490, 13)]):
        row = tracker.update(y[start:stop])[-1:]
        dense = ToneWindow(rows[stop - 128 : stop], tracker.noise_model().samples[-128:])
        amplitudes = dense.amplitudes(row.penalty[0])
        # The reference's phases are rounded by 1e-13, which a crowded window magnifies by 1 / √λ.
        slack = 1e-9 + 1e-12 / min(row.penalty[0], row.prediction_penalty[0]) ** 0.5
        assert_allclose(row.amplitudes[0], amplitudes, rtol=0, atol=slack)
        forecast = dense.predict(rows[stop + 2, None], row.prediction_penalty[0])
        assert_allclose(row.prediction, forecast, rtol=0, atol=slack)


@KINDS
def test_a_forecast_is_exact_at_a_penalty_that_its_record_chose(rng, factored, real):
    _, y = scene(rng, real, [0.1, 0.2], 0.01)
    listed = np.exp(2j * np.pi * np.outer(np.arange(1600), [0.104, 0.205]))
    found = SinusoidTracker([0.104, 0.205], 128, noise="white", horizon=60).update(y)
    both = Status.FORWARD | Status.MISSING
    overruled = found.index[(found.status & both == both) & (found.index > 127)]
    assert len(set(overruled.tolist()) - set(factored)) > 100
    for end in overruled[::20]:
        dense = ToneWindow(listed[end - 127 : end + 1], y[end - 127 : end + 1])
        forecast = dense.predict(listed[end + 60, None], found.prediction_penalty[end])
        assert_allclose(found.prediction[end], forecast, rtol=0, atol=1e-9)


@KINDS
def test_a_long_window_with_more_gaps_than_tones(rng, factored, real):
    rows, y = scene(rng, real, length=5000)
    found = SinusoidTracker(TONES, 2000, noise="white").update(y)
    assert max(factored) < 2000
    for end in range(2000, 5000, 331):
        dense = ToneWindow(rows[end - 1999 : end + 1], y[end - 1999 : end + 1])
        penalty = found.penalty[end]
        assert_allclose(found.amplitudes[end], dense.amplitudes(penalty), rtol=1e-9)
        assert_allclose(found.noise_variance[end], dense.noise_variance(penalty), rtol=1e-9)


@KINDS
def test_gaps_in_coloured_noise_are_solved_for(rng, real):
    rows, y = scene(rng, real, noise=0.05, pole=0.95)
    tracker = SinusoidTracker(TONES, 150)
    interpolated = 0
    for start, stop in pairwise([0, *range(400, 1500, 11)]):
        row = tracker.update(y[start:stop])[-1:]
        model = tracker.noise_model()
        tones = rows[stop - len(model.samples) : stop]
        terms = np.ones((len(tones), int(real)))
        amplitudes, mean = whitened_fit(model, 150, tones, terms, row.penalty[0])
        assert_allclose(row.amplitudes[0], amplitudes, rtol=1e-8)
        assert_allclose(row.intercept if real else [], mean, rtol=1e-8)
        interpolated += model.interpolated and len(model.whitening) > 1
    assert interpolated > 80


@KINDS
def test_no_row_depends_on_chunking_or_on_another_channel(rng, real):
    y = np.column_stack([scene(rng, real, pole=pole)[1] for pole in (0, 0.9, -0.9)])
    tracker = SinusoidTracker(TONES, 150)
    cuts = [0, *range(690, 720), 1000, 1007, 1500]
    found = Estimates.concatenate([tracker.update(y[a:b]) for a, b in pairwise(cuts)])[200:]
    for channel in range(3):
        alone = SinusoidTracker(TONES, 150).update(y[:, channel])[200:]
        for name in "amplitudes", "amplitude_std", "prediction", "prediction_std", "status":
            assert_allclose(getattr(found, name)[:, channel], getattr(alone, name), 1e-6)


@KINDS
def test_predict_is_near_a_row_that_solved_for_its_gaps(rng, real):
    tracker = SinusoidTracker(TONES, 150, horizon=2)
    row = tracker.update(scene(rng, real, noise=0.05, pole=0.95)[1])[-1:]
    assert tracker.noise_model().interpolated
    assert abs(tracker.predict([1501.0]) - row.prediction) < 0.2 * row.prediction_std
