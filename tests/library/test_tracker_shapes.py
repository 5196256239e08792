"""Envelopes, tapers, priors and modulations, alone and together, against a dense solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import get_window, lfilter

from reference import ShapedWindow, gaussian
from streamreg import SinusoidTracker, Status
from streamreg.tracker.modulation import Modulation

RATE = 10
TONES = np.array([1.1, 2.3])
WINDOW = 60
FULL = np.array([[2, 0.6 + 0.5j], [0.6 - 0.5j, 0.5]])
SHAPES = {
    "taper": {"taper": ("kaiser", 6)},
    "forgetting": {"taper": 0.95 ** np.arange(WINDOW)[::-1]},
    "envelope": {"envelope": 2},
    "variances": {"prior_cov": [4, 0.01]},
    "covariance": {"prior_cov": FULL},
    "modulated": {"prior_cov": FULL},
    "all": {"taper": "hann", "envelope": 3, "prior_cov": FULL, "trend": True},
    "shared": {"taper": "hann", "envelope": 1, "prior_cov": [4, 0.01], "trend": True},
}


def slow(times):
    return (1 + 0.2 * np.cos(np.outer([0.1, 0.2], times))) * np.exp(0.03j * times)


class Modulated(SinusoidTracker):
    def _shapes(self, form, window):
        return [*super()._shapes(form, window), Modulation(slow)]


def columns_of(name):
    def columns(times):
        phasors = np.exp(2j * np.pi * np.outer(times, TONES))
        return phasors * slow(times).T if name == "modulated" else phasors

    return columns


def dense(name, tracker, times, channel=0):
    options = SHAPES[name]
    taper = options.get("taper", "boxcar")
    weights = taper if isinstance(taper, np.ndarray) else get_window(taper, WINDOW, False)
    prior = options.get("prior_cov")
    prior = np.diag(prior) if np.ndim(prior) == 1 else prior
    model = tracker.noise_model(channel)
    times = np.append(np.zeros(len(model.samples)), times)[-len(model.samples) :]
    shape = options.get("envelope", 0), prior, options.get("trend", False)
    return ShapedWindow(model, times, columns_of(name), weights, *shape)


def scene(rng, name, real, timed, count):
    """The second channel's noise is red."""
    times = np.arange(count) / RATE + (rng.uniform(0, 0.03, count) if timed else 0)
    noise = 0.05 * gaussian(rng, count, 3)
    noise[:, 1] = lfilter([1], [1, -0.95], noise[:, 1])
    y = (columns_of(name)(times) @ [1, 0.5j] + (3 if real else 0))[:, None] + noise
    return times, y.real.copy() if real else y


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])
@pytest.mark.parametrize("timed", [False, True], ids=["even", "uneven"])
@pytest.mark.parametrize("penalty", [0.7, "auto"])
def test_each_row_is_the_dense_solution(rng, name, real, timed, penalty):
    times, y = scene(rng, name, real, timed, 420)
    y[300:303, :2] = np.nan
    y[325, 1] += 40
    kind = Modulated if name == "modulated" else SinusoidTracker
    tracker = kind(TONES, WINDOW, penalty, RATE, horizon=3, hop=5, **SHAPES[name])
    for stop in (45, 280, 330, 420):
        new = slice(tracker.index, stop)
        found = tracker.update(y[new], times=times[new] if timed else None)
        now = times[stop - 1, None]
        for channel in range(3):
            window = dense(name, tracker, times[:stop], channel)
            row = -1, channel
            taylor = window.taylor(found.penalty[row])
            assert_allclose(found.amplitudes[row], taylor[0], 1e-6)
            tones = window.tones(now, found.penalty[row])
            assert_allclose(y[stop - 1, channel] - found.residual[row], tones, 1e-6)
            if penalty != "auto":
                assert_allclose(found.prediction[row], window.predict(now + 0.3, penalty), 1e-6)
            if len(taylor) > 1:
                first = taylor[1] / taylor[0]
                assert_allclose(found.centre_time[row], window.centre)
                assert_allclose(found.centre_frequency[row], TONES + first.imag / (2 * np.pi), 1e-6)
            if len(taylor) > 2:
                rocof = (2 * taylor[2] / taylor[0] - first**2).imag / (2 * np.pi)
                assert_allclose(found.rocof[row], rocof, 1e-5)
        lacks = found.status[-1, 0] & (Status.FILLING | Status.MISSING)
        assert lacks == {45: Status.FILLING, 330: Status.MISSING}.get(stop, 0)
    if penalty == "auto":
        assert len(tracker.noise_model(1).whitening) > 1
        assert tracker.rejected == 1
