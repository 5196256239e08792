"""Following listed tones from window to window, past the unlisted ones that sound beside them.

A peak beside a tone is either where that tone has gone or a *neighbour*. A neighbour sounds through
the window together with the tone. It is remembered and fitted too, so that it cannot capture the
tone when that falls silent or passes through it.
"""

import math

import numpy as np
from scipy.special import gammainccinv

from streamreg.core.types import Array, Floats
from streamreg.tracker.frequencies.refine import ToneFit, Window
from streamreg.tracker.frequencies.search import Residual, evidence, threshold

NEIGHBOURS = 2  # remembered for each tone
_CAPTURE = 4.0  # cells about a followed tone in which it is sought
_HARMONIC_CAPTURE = 0.2  # of a fundamental: half of it, or two thirds, would fit its harmonics too
_LEAST_CYCLES = 1.25  # harmonics of any fundamental fit one cycle of it
_FILLING_CYCLES = 3.0
_FILLING_CAPTURE = 0.25  # cells of the full window: a short one cannot tell a tone from the next
_RIVAL = 0.05  # of a followed tone's energy: a weaker peak beside it is ignored
_SIDEBAND = 0.003  # of a neighbour's energy
_APART = 1.5  # cells: a closer peak is the same tone, drifting
_LEAP = 0.5  # cells in one refit
_FADED = 0.25  # of a tone's energy in another part of the window


def follow(
    window: Window, known: Floats, neighbours: Floats, filled: float
) -> tuple[Floats, Floats]:
    """The frequencies moved to fit the window, and their neighbours', which are padded with NaN.

    A frequency whose tone is absent stays where it was. `filled` is the share of its full length
    that the window has reached.
    """
    cells = _CAPTURE if filled == 1 else _FILLING_CAPTURE * filled
    reach = min(cells / window.span, 0.25)
    capture = np.full(len(known), reach)
    if window.harmonics > 1:
        capture = np.minimum(capture, _HARMONIC_CAPTURE * np.abs(known))
    if not (free := _measurable(window, known, filled)).any():
        return known, neighbours
    search = _Search(window, known, neighbours[~np.isnan(neighbours)])
    for tone in np.flatnonzero(free).tolist():
        search.look_beside(tone, reach)
        search.renumber(tone, capture[tone])
    moved = search.fit.frequencies[: len(known)]
    moved = np.copysign(moved, known) if window.real else moved
    present = free & search.present() & (np.abs(moved - known) <= capture)
    heard = np.append(search.neighbours(), np.full(len(neighbours), np.nan))
    return np.where(present, moved, known), heard[: len(neighbours)]


class _Search:
    """A fit of the followed tones, and after them of their neighbours."""

    def __init__(self, window: Window, known: Floats, neighbours: Floats) -> None:
        self._window = window
        self._known = known
        self._remembered = neighbours
        # Too close to a tone to be told from it, a neighbour is taken to stay where it is.
        close = self._cells(neighbours, known).min(axis=1) < _APART
        self._pinned = np.append(np.zeros(len(known), bool), close)
        self._lasting = np.ones(len(self._pinned), bool)
        self._adopt(window.refine(np.append(known, neighbours)[:, None], self._pinned))

    def _adopt(self, fit: ToneFit) -> None:
        self.fit = fit
        self._residual = Residual(self._window, fit)

    def _cells(self, these: Floats, those: Floats) -> Floats:
        return np.abs(these[:, None] - those) * self._window.span

    def _bar(self, odds: float) -> float:
        """The evidence that noise gives all of a tone's harmonics, at these log odds against."""
        return float(gammainccinv(self._window.harmonics, math.exp(-odds)))

    def look_beside(self, tone: int, reach: float) -> None:
        """A tone that is more than a cell from its frequency is out of refinement's reach."""
        window = self._window
        fit = self.fit
        peak, power = self._peak_near(tone, reach)
        noise = fit.rss / len(window.values)
        if power < max(_RIVAL * fit.worth[tone], self._bar(threshold(window)) * noise):
            return
        pinned = np.append(self._pinned, False)
        both = window.refine(np.vstack([fit.tones, [peak]]), pinned)
        apart = self._cells(both.frequencies[-1:], both.frequencies[:-1]).min() > _APART
        heard = evidence(window, both)[tone] > self._bar(threshold(window))
        if apart and heard and both.worth[tone] > _SIDEBAND * both.worth[-1]:
            growth = window.growth(both.tones, 2)
            steady = (growth > _FADED) & (growth < 1 / _FADED)
            if steady[tone]:
                self._pinned = pinned
                self._lasting = np.append(self._lasting, steady[-1])
                self._adopt(both)
                return
            # A neighbour's onset leaks into the tone in one part or the other, but seldom in both.
            if max(growth[tone], window.growth(both.tones, 4)[tone]) > _FADED:
                return
        trial = window.refine(self._moved(tone, peak), self._pinned)
        if trial.rss < fit.rss:
            self._adopt(trial)

    def renumber(self, tone: int, reach: float) -> None:
        """Try the loudest harmonic as each other one. Of those that fit alike, take the nearest."""
        window = self._window
        known = self._known[tone]
        loudest = self.fit.partials[:, tone].argmax() + 1
        others = self.fit.frequencies[tone] * loudest / np.arange(1, window.harmonics + 1)
        others = others[np.abs(others - known) <= reach]
        if not len(others) or (others == self.fit.frequencies[tone]).all():
            return
        others = others[np.abs(others - known).argsort()]
        fits = [window.refine(self._moved(tone, other), self._pinned) for other in others]
        least = min(fit.rss for fit in fits)
        alike = least * (1 + self._bar(threshold(window) / 2) / len(window.values) * 2)
        self._adopt(next(fit for fit in fits if fit.rss <= alike))

    def _moved(self, tone: int, frequency: float) -> Floats:
        tones = self.fit.tones.copy()
        tones[tone] = frequency
        return tones

    def _peak_near(self, tone: int, reach: float) -> tuple[float, float]:
        """The best fundamental within reach that is nearest to this tone, and its summed power."""
        harmonics = self._window.harmonics
        power = self._residual.power
        steps = len(power) * harmonics
        offsets = np.arange(-int(reach * steps), int(reach * steps) + 1)
        trials = self._known[tone] + offsets / steps
        bins = np.rint(np.outer(trials, np.arange(1, harmonics + 1)) * len(power)).astype(int)
        nearest = self._cells(trials, self._known).argmin(axis=1) == tone
        summed = power[bins % len(power)].sum(axis=1) * nearest
        return trials[summed.argmax()], summed.max()

    def _sounding(self, strictness: float = 0.5) -> Array:
        fit = self.fit
        support = evidence(self._window, fit, self._residual.colour(fit.frequencies))
        return support > self._bar(strictness * threshold(self._window))

    def present(self) -> Array:
        """Which followed tones sound, and are no mere sideband of a neighbour."""
        count = len(self._known)
        worth = self.fit.worth
        beside = self._cells(self._known, self.fit.frequencies[count:]) < _CAPTURE
        loudest = (beside * worth[count:]).max(axis=1, initial=0)
        present = self._sounding()[:count] & (worth[:count] > _SIDEBAND * loudest)
        # Noise has many more chances far afield, and a neighbour is reached only by gliding.
        moved = self.fit.frequencies[:count]
        leapt = np.abs(moved - self._known) * self._window.span > _LEAP
        was_apart = self._cells(self._known, self._remembered) > _APART + _LEAP
        taken = (was_apart & (self._cells(moved, self._remembered) < _APART)).any(axis=1)
        return present & (~leapt | self._sounding(1.0)[:count] & ~taken)

    def neighbours(self) -> Floats:
        """Those worth remembering, the loudest first."""
        count = len(self._known)
        frequencies = self.fit.frequencies[count:]
        if not len(frequencies):
            return frequencies
        near = self._cells(frequencies, self._known).min(axis=1) < 2 * _CAPTURE
        kept = near & (self._lasting & (self._pinned | self._sounding()))[count:]
        return frequencies[kept][np.argsort(-self.fit.worth[count:][kept])]


def _measurable(window: Window, known: Floats, filled: float) -> Array:
    """Which tones have made enough cycles to be told from a mean and from their harmonics."""
    if filled < 1 and (window.real or window.harmonics > 1):
        least = _FILLING_CYCLES
    else:
        least = _LEAST_CYCLES if window.harmonics > 1 else 0
    return np.abs(known) * window.span >= least
