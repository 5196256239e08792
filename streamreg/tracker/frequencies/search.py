"""Which tones a window holds: ESPRIT's, refined, less the idle ones, plus those it missed."""

import math

import numpy as np
import scipy.fft

from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared
from streamreg.tracker.frequencies.refine import ToneFit, Window
from streamreg.tracker.frequencies.subspace import esprit

_SURPRISE = 8.0  # the log of the odds against noise passing for a tone at a given frequency
_DRIFT_PRICE = 5.0
_CLOSEST = 0.05  # in resolution cells: a closer pair mimics one tone whose amplitude changes
_NEIGHBOURHOOD = 24  # cells on each side of a tone in which the noise is measured
_FINENESS = 4  # periodogram bins to a cell


class Residual:
    """The periodogram of what a fit leaves. White noise has the same mean as its samples' power."""

    def __init__(self, window: Window, fit: ToneFit) -> None:
        size = scipy.fft.next_fast_len(_FINENESS * int(window.span + 1))
        self.power = squared(scipy.fft.fft(_on_grid(window, fit.residual), size)) / len(
            fit.residual
        )
        self._white = fit.rss / len(fit.residual)

    def colour(self, frequencies: Floats) -> Floats:
        """How many times stronger than on average the noise is about each frequency, or 1."""
        size = len(self.power)
        cells = _FINENESS * np.arange(-_NEIGHBOURHOOD, _NEIGHBOURHOOD + 1)
        near = self.power[(np.rint(frequencies * size).astype(int)[:, None] + cells) % size]
        levels = []
        for reach in _NEIGHBOURHOOD, _NEIGHBOURHOOD // 3:
            part = near[:, _NEIGHBOURHOOD - reach : _NEIGHBOURHOOD + reach + 1]
            # Less its own scatter, so that white noise seldom counts as coloured.
            levels.append(np.partition(part, reach, axis=1)[:, reach] / (1 + reach**-0.5))
        return np.maximum(np.maximum(*levels) / math.log(2) / self._white, 1)


def search(window: Window, most: int, local: bool) -> ToneFit:
    """The steady tones in a window, at most `most` of them."""
    most = min(most, len(window.values) // 6)
    start = esprit(_on_grid(window, window.values), most)
    return revise(window, start[:, None], most, local)


def revise(window: Window, tones: Floats, most: int, local: bool) -> ToneFit:
    """Refine the tones, then drop and add some until each one earns its place.

    If `local`, a tone must also stand out from the noise near it, which may be coloured.
    """
    most = min(most, len(window.values) // 6)
    fit = _prune(window, window.refine(tones[:most]), local)
    while len(fit.tones) < most and window.budget > 0:
        if (peak := _candidate(window, fit, local)) is None:
            break
        added = np.vstack([fit.tones, [peak, 0][: tones.shape[1]]])
        trial = _prune(window, window.refine(added), local)
        if description(window, trial) > description(window, fit) - 1:
            break
        fit = trial
    tones = fit.tones.copy()
    tones[:, 0] -= np.rint(tones[:, 0])
    return fit._replace(tones=tones * np.sign(tones[:, :1]) if window.real else tones)


def description(window: Window, fit: ToneFit) -> float:
    """Minus the log likelihood, plus a price for each tone: lower is better."""
    count, terms = fit.tones.shape
    price = threshold(window) + _DRIFT_PRICE * (terms - 1)
    return _freedom(window, fit) * math.log(fit.rss / window.energy) + count * price


def threshold(window: Window) -> float:
    """The evidence that a tone needs."""
    return math.log(len(window.values)) + _SURPRISE


def evidence(window: Window, fit: ToneFit, colour: Floats | float = 1.0) -> Floats:
    """For each tone, the log likelihood ratio of the fits with and without it."""
    return _freedom(window, fit) * np.log1p(fit.worth / (fit.rss * colour))


def _freedom(window: Window, fit: ToneFit) -> float:
    """In complex samples, of which a tone takes up one and a half."""
    return len(window.values) / (2 if window.real else 1) - 1.5 * len(fit.tones)


def _candidate(window: Window, fit: ToneFit, local: bool) -> float | None:
    """The highest peak of the residual that might pass for a tone."""
    residual = Residual(window, fit)
    power = residual.power
    size = len(residual.power)
    bar = 0.6 * threshold(window) * fit.rss / len(window.values)
    loud = np.flatnonzero(power > bar)
    peaks = loud[(power[loud] >= power[loud - 1]) & (power[loud] > power[loud + 1 - size])]
    if window.real:
        peaks = peaks[(peaks > 0) & (2 * peaks < size)]
    if local:
        peaks = peaks[power[peaks] > 1.5 * bar * residual.colour(peaks / size)]
    return float(peaks[power[peaks].argmax()] / size) if len(peaks) else None


def _prune(window: Window, fit: ToneFit, local: bool) -> ToneFit:
    while len(fit.tones) and window.budget > 0:
        colour = Residual(window, fit).colour(fit.frequencies) if local else 1.0
        support = evidence(window, fit, colour)
        apart = np.abs(fit.frequencies[:, None] - fit.frequencies) + np.eye(len(support))
        idle = (support < threshold(window)) | (apart.min(axis=1) * window.span < _CLOSEST)
        if not idle.any():
            break
        weakest = np.where(idle, support, np.inf).argmin()
        fit = window.refine(np.delete(fit.tones, weakest, axis=0))
    return fit


def _on_grid(window: Window, values: Array) -> Array:
    """The values at their nearest whole sample, with 0 where there is none."""
    places = np.rint(window.times - window.times[0]).astype(int)
    grid = np.zeros(places[-1] + 1, values.dtype)
    grid[places] = values
    return grid
