"""What real records have beside their signal. Each function draws one series of a kind."""

import numpy as np
from scipy.signal import butter, lfilter, sosfilt

from battery import log_uniform
from streamreg.core.types import Array


def white(rng: np.random.Generator, size: int | tuple[int, ...], real: bool) -> Array:
    """Of unit power."""
    first = rng.normal(size=size)
    return first if real else (first + 1j * rng.normal(size=size)) / 2**0.5


def _filtered(rng: np.random.Generator, poles: list[complex], size: int, real: bool) -> Array:
    settling = 2000
    noise = lfilter([1], np.poly(poles), white(rng, settling + size, real))[settling:]
    return noise / np.std(noise)


def red(rng: np.random.Generator, size: int, real: bool) -> Array:
    """AR(1) noise of unit power, from mildly correlated to nearly a random walk."""
    return _filtered(rng, [1 - log_uniform(rng, 0.002, 0.5)], size, real)


def resonant(rng: np.random.Generator, size: int, real: bool) -> Array:
    """Noise of unit power with one peak, over a white floor."""
    pole = (1 - log_uniform(rng, 0.01, 0.2)) * np.exp(2j * np.pi * rng.uniform(0.02, 0.48))
    peak = _filtered(rng, [pole, pole.conjugate()] if real else [pole], size, real)
    return peak + log_uniform(rng, 0.01, 0.3) * white(rng, size, real)


def band(rng: np.random.Generator, size: int, real: bool, centre: float, width: float) -> Array:
    """Noise of unit power behind a receiver's filter, over a faint white floor."""
    settling = round(20 / width)
    sections = butter(rng.integers(1, 7), width, output="sos")
    noise = sosfilt(sections, white(rng, settling + size, False))[settling:]
    noise = noise * np.exp(2j * np.pi * centre * np.arange(size))
    noise = noise.real if real else noise
    return noise / np.std(noise) + log_uniform(rng, 1e-3, 0.1) * white(rng, size, real)


def flicker(rng: np.random.Generator, size: int, real: bool) -> Array:
    """1/f noise of unit power."""
    frequencies = np.maximum(np.abs(np.fft.fftfreq(2 * size)), 0.5 / size)
    noise = np.fft.ifft(white(rng, 2 * size, False) / frequencies**0.5)[:size]
    noise = noise.real if real else noise
    return noise / np.std(noise)


def drift(rng: np.random.Generator, size: int, window: int, real: bool) -> Array:
    """A ramp, a slow swell or a random walk, which moves by about 1 in a window."""
    time = np.arange(size) / window
    shape = rng.choice(["ramp", "swell", "walk"])
    if shape == "walk":
        return white(rng, size, real).cumsum() / window**0.5
    path = time if shape == "ramp" else np.sin(rng.uniform(0.3, 1.5) * time + rng.uniform(0, 6))
    return path * white(rng, 1, real)


def sharp_wave(rng: np.random.Generator, size: int, frequency: float) -> Array:
    """Of height 1: a tachometer's pulses, a sawtooth, or a rectifier's or dimmer's current."""
    phase = (frequency * np.arange(size) + rng.uniform()) % 1
    sine = np.sin(2 * np.pi * phase)
    width = max(log_uniform(rng, 0.005, 0.2), frequency)
    shapes = [
        1.0 * (phase < width),
        phase,
        np.sign(sine) * (abs(phase % 0.5 - 0.25) < width / 2),
        sine * (phase % 0.5 > rng.uniform(0.1, 0.4)),
    ]
    return shapes[rng.integers(len(shapes))]


def with_outliers(rng: np.random.Generator, clean: Array, noise: float, window: int) -> Array:
    """Up to 2% of the entries become spikes, short bursts or a logger's fill value."""
    shape = rng.choice(["spikes", "bursts", "fill"])
    run = 1 if shape == "spikes" else int(rng.integers(1, max(min(window // 50, 20), 1) + 1))
    starts = rng.uniform(size=clean.shape) < log_uniform(rng, 0.002, 0.02) / run
    hit = lfilter(np.ones(run), 1, starts, axis=0) > 0
    if shape == "fill":
        return np.where(hit, -999 * max(np.abs(clean).max() / 30, 1), clean)
    size = max(noise, np.std(clean) * rng.integers(2)) * log_uniform(rng, 30, 1000)
    signs = np.sign(white(rng, clean.shape, np.isrealobj(clean)))
    return clean + hit * size * signs * rng.uniform(1, 2, clean.shape)


def gaps(rng: np.random.Generator, size: int, window: int) -> Array:
    """True where a sample is lost: singly, or in runs of up to a fifth of a window."""
    run = int(rng.choice([1, max(window // 50, 1), window // 5]))
    starts = rng.uniform(size=size) < log_uniform(rng, 0.005, 0.1) / run
    return lfilter(np.ones(run), 1, starts) > 0
