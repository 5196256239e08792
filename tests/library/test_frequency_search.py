"""Tones are found where they are and nowhere else, and are followed without straying."""

import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import butter, lfilter, sosfilt

from reference import gaussian
from streamreg import SinusoidTracker

either_kind = pytest.mark.parametrize("real", [True, False])
POLES = {"red": [0.9], "blue": [-0.9], "walk": [1.0], "resonant": [0.7 + 0.55j, 0.7 - 0.55j]}


def found_in(y, window):
    return SinusoidTracker("auto", window, hop=window // 2).update(y).frequencies[1:]


def share_with(found, frequency, within):
    return (abs(found - frequency) < within).any(axis=1).mean()


@either_kind
@pytest.mark.parametrize("colour", POLES)
def test_coloured_noise_has_no_tones(rng, colour, real):
    noise = lfilter([1], np.poly(POLES[colour]), gaussian(rng, 128 * 30, real=real))
    assert np.isfinite(found_in(noise, 128)).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("band", [(0.1, 0.15), (0.1, 0.12), (0.3, 0.5)])
def test_a_band_of_noise_with_steep_edges_has_no_tones(rng, band):
    noise = sosfilt(butter(4, band, "band", output="sos"), rng.normal(size=12_000))[1000:]
    noise += 0.02 * noise.std() * rng.normal(size=len(noise))
    assert np.isfinite(found_in(noise, 1000)).any(axis=1).mean() <= 0.05


def test_pink_noise_has_no_slow_tones(rng):
    spectrum = np.fft.rfft(rng.normal(size=48_000))
    noise = np.fft.irfft(spectrum / np.sqrt(np.arange(1, len(spectrum) + 1)))
    assert np.isfinite(found_in(noise, 4000)).any(axis=1).mean() <= 0.05


def test_the_wobble_of_real_mains_is_no_tone_of_its_own(data):
    rate, mains = wavfile.read(data / "power" / "enf_001_ref.wav")
    found = found_in(mains[76_000:100_000], 800) * rate
    assert ((abs(found - 50) < 1.5).sum(axis=1) == 1).all()


@either_kind
@pytest.mark.parametrize("bins", [0.7, 1.5, 3])
def test_a_faint_tone_close_to_a_clear_one_is_no_wobble(rng, real, bins):
    frequencies = 0.11 + np.array([0, bins / 512])
    y = np.exp(2j * np.pi * np.outer(np.arange(2048), frequencies)) @ [1, 0.01]
    y = (y.real if real else y) + 3e-5 * gaussian(rng, len(y), real=real)
    assert share_with(found_in(y, 512), frequencies[1], 0.1 / 512) == 1


@either_kind
def test_a_tone_far_weaker_than_red_noise_is_found(rng, real):
    tone = 0.6 * np.exp(2j * np.pi * 0.3 * np.arange(512 * 8))
    noise = lfilter([1], [1, -0.98], gaussian(rng, len(tone), real=real))
    found = found_in(noise + (tone.real if real else tone), 512)
    assert share_with(found, 0.3, 1 / 512) > 0.8
    assert np.isfinite(found).sum(axis=1).max() == 1


@either_kind
def test_tones_that_wander_and_fade_are_not_taken_for_noise(rng, real):
    n = np.arange(256 * 8)
    phase = 2 * np.pi * np.cumsum(0.13 + np.sin(n / 100) / 512)
    y = (1 + 0.3 * np.sin(n / 80)) * np.exp(1j * phase) + 0.5 * np.exp(2j * phase)
    found = found_in((y.real if real else y) + 0.01 * gaussian(rng, len(n), real=real), 256)
    assert share_with(found, 0.13, 1 / 256) == 1
    assert share_with(found, 0.26, 2 / 256) == 1


# A subharmonic that is really there pulls the fit a little: a bin is 17 Hz.
@pytest.mark.parametrize(("subharmonic", "within"), [(0, 0.25), (0.2, 1)])
def test_a_fundamental_neither_falls_to_a_subharmonic_nor_wanders(rng, subharmonic, within):
    phase = 2 * np.pi * 49.9 * np.arange(1600) / 8000 + rng.uniform(0, 6)
    # The 11th and 13th harmonics are not in the model.
    current = sum(np.cos(order * phase + order) / order**1.5 for order in (1, 5, 7, 11, 13))
    current += subharmonic * np.cos(phase / 3) + 0.02 * rng.normal(size=1600)
    tracker = SinusoidTracker([50], 480, sample_rate=8000, hop=40, follow=True, harmonics=7)
    assert abs(tracker.update(current).frequencies[:, 0] - 49.9).max() < within


def test_a_filling_window_does_not_jump_to_a_stronger_tone(rng):
    n = np.arange(2048)
    y = (
        np.cos(2 * np.pi * 0.1 * n)
        + 5 * np.cos(2 * np.pi * 0.12 * n)
        + 0.05 * rng.normal(size=2048)
    )
    followed = SinusoidTracker([0.1], 1024, hop=64, follow=True).update(y).frequencies[:, 0]
    assert abs(followed - 0.1).max() < 4 / 1024


@either_kind
@pytest.mark.parametrize(("neighbour", "outage"), [(3, 0), (1, 1000), (3, 1000)])
def test_a_followed_tone_is_not_left_for_its_neighbour(rng, real, neighbour, outage):
    n = np.arange(4000)
    own = np.exp(2j * np.pi * 0.05 * n) * ((n < 1500) | (n >= 1500 + outage))
    y = own + neighbour * np.exp(2j * np.pi * 0.06 * n)
    y = (y.real if real else y) + 0.05 * gaussian(rng, len(n), real=real)
    followed = SinusoidTracker([0.05], 256, hop=32, follow=True).update(y).frequencies[:, 0]
    assert followed[8:].max() < 0.055
    assert abs(followed[-20:] - 0.05).max() < 1e-4


def test_three_phase_mains_is_followed_on_every_channel(data):
    path = data / "power" / "2020224_181521_PowRaw.csv"
    samples = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 7))
    tracker = SinusoidTracker([60], 2500, sample_rate=50_000, hop=500, follow=True, harmonics=7)
    followed = tracker.update(samples).frequencies[..., 0]
    assert abs(followed - 59.96).max() < 0.1
    assert abs(followed[4:].mean(axis=0) - 59.96).max() < 0.02


def followed_from(start, frequency, amplitudes, rng, beside=0.0):
    """The last second's errors, in Hz, for a waveform whose fundamental takes that course."""
    phase = 2 * np.pi * np.cumsum(frequency) / 2000
    orders = range(1, len(amplitudes) + 1)
    y = sum(size * np.cos(k * phase + k) for k, size in zip(orders, amplitudes, strict=True))
    y = y + beside + 0.1 * rng.normal(size=len(y))
    settings = {"sample_rate": 2000, "hop": 250, "follow": True, "harmonics": len(amplitudes)}
    estimates = SinusoidTracker([start], 1000, **settings).update(y)
    return (estimates.frequencies[:, 0] - frequency[estimates.index - 500])[-8:]


@pytest.mark.parametrize("blades", [3, 5, 7])
@pytest.mark.parametrize("speed", [23.1, 24.2, 26.9])
def test_a_shaft_is_followed_by_its_loud_high_harmonic(rng, blades, speed):
    amplitudes = [0.1] + [0] * (blades - 2) + [1]
    assert abs(followed_from(25, np.full(5000, speed), amplitudes, rng)).max() < 0.02


@pytest.mark.parametrize(("after", "amplitudes"), [(47, [1]), (33, [1]), (47, [1, 0.4, 0.2])])
def test_a_step_in_frequency_is_followed(rng, after, amplitudes):
    frequency = np.repeat([40.0, after], [3100, 4900])
    assert abs(followed_from(40, frequency, amplitudes, rng)).max() < 0.05


@pytest.mark.parametrize("amplitudes", [[1], [1, 0.4, 0.2]])
def test_a_run_up_passes_through_louder_mains(rng, amplitudes):
    seconds = np.arange(14_000) / 2000
    mains = 2 * np.cos(2 * np.pi * 50 * seconds)
    assert abs(followed_from(40, 40 + 3 * seconds, amplitudes, rng, mains)).max() < 0.3
