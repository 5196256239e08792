"""Forecast errors and error bars, against known truth and on real channels."""

import numpy as np
import pytest
from scipy.signal import fftconvolve, lfilter

from reference import decibels, gaussian
from streamreg import SinusoidTracker, Status
from streamreg.simulate import FadingChannel


def dense_forecasts(y, frequencies, window, horizon, penalty):
    """Forecasts from every full window, by the one filter that a fixed λ amounts to."""
    A = np.exp(2j * np.pi * np.outer(np.arange(window + horizon), frequencies))
    past = A[:window]
    taps = A[-1] @ np.linalg.solve(
        past.conj().T @ past + penalty * np.eye(A.shape[1]), past.conj().T
    )
    return fftconvolve(y, taps[::-1], "valid")


def power(values):
    return np.mean(np.abs(values) ** 2)


@pytest.mark.parametrize("paths", [8, 30])
def test_forecasts_are_within_half_a_decibel_of_those_at_the_true_penalty(paths):
    ours, best = [], []
    for seed in range(20):
        channel = FadingChannel(paths, seed=seed)
        y, truth = channel.samples(0, 2000), channel.signal(255 + 25, 2000 - 255)
        estimates = SinusoidTracker(channel.frequencies, 256, horizon=25).update(y)
        ours.append(estimates.prediction[255:] - truth)
        best.append(dense_forecasts(y, channel.frequencies, 256, 25, channel.true_penalty) - truth)
    assert decibels(power(ours) / power(best)) < 0.5


@pytest.mark.parametrize(
    ("column", "band"), [(0, (-0.16, 0.99)), (1, (0.02, 0.89)), (2, (0.21, 0.58))]
)
def test_the_default_forecasts_real_shortwave_channels(data, column, band):
    y = np.load(data / "hf_channel" / "w2naf_2024-04-08T14_3ch.npy")[:, column].astype(complex)
    frequencies, truth = np.linspace(*band, 48), y[265:]
    estimates = SinusoidTracker(frequencies, 256, sample_rate=10, horizon=10).update(y)[255:-10]
    error = power(estimates.prediction - truth)
    fixed = [dense_forecasts(y[:-10], frequencies / 10, 256, 10, p) for p in np.logspace(-5, 3, 33)]
    assert error < min(power(truth), power(y[255:-10] - truth))
    assert decibels(error / min(power(forecast - truth) for forecast in fixed)) < 1
    assert np.mean(estimates.status & Status.MISFIT > 0) > 0.9
    assert 0.9 < covered(estimates.prediction - truth, estimates.prediction_std) < 0.98


def covered(errors, std):
    return np.mean(np.abs(errors) <= (1.731 if np.iscomplexobj(errors) else 1.96) * std)


def trials(rng, frequencies, length, noise, real):
    """Many channels with their own amplitudes, in the given noise."""
    amplitudes = gaussian(rng, noise.shape[1], len(frequencies))
    signal = np.exp(2j * np.pi * np.outer(np.arange(length), frequencies)) @ amplitudes.T
    return amplitudes, (signal.real + 7 if real else signal) + noise


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("scale", [0.01, 100])
@pytest.mark.parametrize(
    ("frequencies", "window"),
    [([0.11, 0.12, 0.3], 256), ([0.1, 0.3], 24), (np.linspace(0.1, 0.12, 12), 256)],
    ids=["apart", "short", "crowded"],
)
def test_intervals_cover_95_percent_in_white_noise(rng, real, scale, frequencies, window):
    noise = 0.3 * gaussian(rng, 2 * window + 5, 1500, real=real)
    amplitudes, y = trials(rng, frequencies, len(noise), noise, real)
    estimates = SinusoidTracker(frequencies, window, horizon=5, hop=2 * window).update(scale * y)
    assert (
        0.93
        < covered(estimates.amplitudes[0] - scale * amplitudes, estimates.amplitude_std[0])
        < 0.97
    )
    assert (
        0.93 < covered(estimates.prediction[0] - scale * y[-1], estimates.prediction_std[0]) < 0.97
    )
    assert np.mean(estimates.status & Status.MISFIT > 0) < 0.005


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("frequency", [0.01, 0.11])
@pytest.mark.parametrize("gaps", [0, 0.02])
def test_intervals_allow_for_correlated_noise(rng, real, frequency, gaps):
    noise = lfilter([0.2], [1, -0.9], gaussian(rng, 1100, 1000, real=real), axis=0)[100:]
    amplitudes, y = trials(rng, [frequency], 1000, noise, real)
    y[rng.random(1000) < gaps] = np.nan
    estimates = SinusoidTracker([frequency], 1000, hop=1000).update(y)
    assert 0.9 < covered(estimates.amplitudes[0] - amplitudes, estimates.amplitude_std[0]) < 0.98
    assert (estimates.status & Status.MISFIT).all()
