"""Which tones a window holds: ESPRIT's, refined, less the idle ones, plus those it missed."""

import math

import numpy as np
import scipy.fft

from streamreg._types import Array, Floats
from streamreg.factor.spectrum import squared
from streamreg.frequencies.refine import ToneFit, Window
from streamreg.frequencies.subspace import esprit

FEWEST_SAMPLES = 8
_SURPRISE = 9.0  # noise alone passes for a tone in about one window in exp(this - 2)
_CLOSEST = 0.05  # in resolution cells: a closer pair mimics one tone whose amplitude changes


def find_tones(samples: Array, most: int, thorough: bool = True) -> Floats:
    """The frequencies, in cycles a sample, in evenly spaced samples with NaN for the missing."""
    places = np.flatnonzero(~np.isnan(samples))
    if len(places) < FEWEST_SAMPLES:
        return np.empty(0)
    return search(Window(samples[places], places.astype(float)), most, thorough).frequencies


def search(window: Window, most: int, thorough: bool = True) -> ToneFit:
    """Without `thorough`, stop at ESPRIT's tones and a few steps of refinement."""
    most = min(most, len(window.values) // 6)
    start = esprit(_on_grid(window, window.values), most)[:most]
    if not thorough:
        return window.refine(start, steps=3, tolerance=1.0)
    return revise(window, start, most)


def revise(window: Window, frequencies: Floats, most: int) -> ToneFit:
    """Refine the frequencies, then drop and add tones until each one earns its place."""
    most = min(most, len(window.values) // 6)
    fit = _prune(window, window.refine(frequencies[:most]))
    while len(fit.frequencies) < most:
        size = scipy.fft.next_fast_len(4 * int(window.span + 1))
        power = squared(scipy.fft.fft(_on_grid(window, fit.residual), size))
        peak = int(power[: size // 2].argmax() if window.real else power.argmax())
        if power[peak] < 0.5 * _threshold(window) * fit.rss:
            break
        trial = _prune(window, window.refine(np.append(fit.frequencies, peak / size)))
        if description(window, trial) > description(window, fit) - 1:
            break
        fit = trial
    wrapped = (fit.frequencies + 0.5) % 1 - 0.5
    return fit._replace(frequencies=np.abs(wrapped) if window.real else wrapped)


def description(window: Window, fit: ToneFit) -> float:
    """Minus the log likelihood, plus a price for each tone: lower is better."""
    price = len(fit.frequencies) * _threshold(window)
    return (
        _freedom(window, fit) * math.log(max(fit.rss, 1e-300) / max(window.energy, 1e-300)) + price
    )


def _freedom(window: Window, fit: ToneFit) -> float:
    """In complex samples, of which a tone takes up one and a half."""
    return len(window.values) / (2 if window.real else 1) - 1.5 * len(fit.frequencies)


def _threshold(window: Window) -> float:
    return math.log(len(window.values)) + _SURPRISE


def _prune(window: Window, fit: ToneFit) -> ToneFit:
    while len(fit.frequencies):
        evidence = _freedom(window, fit) * np.log1p(fit.worth / fit.rss)
        apart = np.abs(fit.frequencies[:, None] - fit.frequencies) + np.eye(len(evidence))
        idle = (evidence < _threshold(window)) | (apart.min(axis=1) * window.span < _CLOSEST)
        if not idle.any():
            break
        weakest = np.where(idle, evidence, np.inf).argmin()
        fit = window.refine(np.delete(fit.frequencies, weakest), steps=5)
    return fit


def _on_grid(window: Window, values: Array) -> Array:
    """The values at their nearest whole sample, with 0 where there is none."""
    places = np.rint(window.times - window.times[0]).astype(int)
    grid = np.zeros(places[-1] + 1, values.dtype)
    grid[places] = values
    return grid
