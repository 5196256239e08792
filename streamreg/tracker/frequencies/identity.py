"""One channel's frequencies from window to window, each in a slot that it keeps."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.frequencies.colour import in_coloured_noise
from streamreg.tracker.frequencies.refine import ToneFit, Window
from streamreg.tracker.frequencies.search import (
    Residual,
    description,
    evidence,
    revise,
    search,
    threshold,
)

_SAME_TONE = 2.0  # resolution cells that a tone may move between refits
_SETTLED = 16  # refits after which a tone has half of the claim to its slot that age can give
_CAPTURE = 4.0  # cells about a followed tone in which it is sought
_HARMONIC_CAPTURE = 0.2  # of a fundamental: half of it, or two thirds, would fit its harmonics too
_LEAST_CYCLES = 1.25  # harmonics of any fundamental fit one cycle of it
_FILLING_CYCLES = 3.0


def find(window: Window, known: Floats, ages: Ints) -> tuple[Floats, Ints]:
    """Each slot's frequency, and for how many refits its tone has been there, or 0.

    A dead tone's frequency stays in `known` until its slot is needed; an unused slot has NaN.
    """
    most = len(known)
    alive = ages > 0
    held = known[alive][:, None]
    fits = [revise(window, held, most, local=True), search(window, most, local=True)]
    steady = fits[int(description(window, fits[1]) < description(window, fits[0]) - 1)]
    # A tone that drifts looks like a cluster of steady ones.
    fits = [steady, revise(window, _cluster_heads(window, steady), most, local=True)]
    fit = fits[int(description(window, fits[1]) < description(window, fits[0]) - 1)]
    fit = in_coloured_noise(window, fit, most)
    found = fit.frequencies

    cells = np.abs(found[:, None] - known)
    cells = np.minimum(cells, np.abs(1 - cells)) * window.span
    # Failing a match, a tone takes an unused slot, then a dead one, and a dying one last.
    far = 10 * _SAME_TONE * (1 + ~np.isnan(known) + alive)
    far = far + np.arange(most) / most
    # When a tone splits or merges, its slot goes to the strongest part, and the oldest slot stays.
    near = cells + _SAME_TONE / (1 + ages / _SETTLED)
    strength = 0.01 + fit.worth / max(fit.worth.max(initial=0), 1e-300)
    cost = np.where(cells < _SAME_TONE, near, far) * strength[:, None]
    tones, slots = linear_sum_assignment(cost)
    known = known.copy()
    known[slots] = found[tones]
    return known, (ages + 1) * np.isin(np.arange(most), slots)


def _cluster_heads(window: Window, fit: ToneFit) -> Floats:
    """The tones with no worthier one close by, free to drift."""
    close = np.abs(fit.frequencies[:, None] - fit.frequencies) * window.span < 1.5 * _SAME_TONE
    heads = fit.frequencies[~(close & (fit.worth > fit.worth[:, None])).any(axis=1)]
    return np.column_stack([heads, np.zeros(len(heads))])


def follow(window: Window, known: Floats, filled: float = 1.0) -> Floats:
    """The frequencies moved to fit the window. One whose tone is absent stays where it was.

    `filled` is the share of its full length that the window has reached.
    """
    capture = np.full(len(known), min(_CAPTURE * filled / window.span, 0.25))
    if window.harmonics > 1:
        capture = np.minimum(capture, _HARMONIC_CAPTURE * np.abs(known))
    if not (free := _measurable(window, known, filled)).any():
        return known
    fit = window.refine(known[:, None])
    # A tone that is more than a cell from its frequency is out of refinement's reach.
    power = Residual(window, fit).power
    size = len(power)
    for tone in np.flatnonzero(free):
        reach = int(capture[tone] * size)
        bins = int(np.rint(known[tone] * size)) + np.arange(-reach, reach + 1)
        nearest = np.abs(bins[:, None] / size - known).argmin(axis=1) == tone
        near = power[bins % size] * nearest
        if near.max() > max(fit.worth[tone], threshold(window) * fit.rss / len(window.values)):
            tones = fit.tones.copy()
            tones[tone] = bins[near.argmax()] / size
            fit = min(fit, window.refine(tones), key=lambda trial: trial.rss)
    colour = Residual(window, fit).colour(fit.frequencies)
    moved = np.copysign(fit.frequencies, known) if window.real else fit.frequencies
    present = evidence(window, fit, colour) > threshold(window) / 2
    return np.where(free & present & (np.abs(moved - known) <= capture), moved, known)


def _measurable(window: Window, known: Floats, filled: float) -> Array:
    """Which tones have made enough cycles to be told from a mean and from their harmonics."""
    if filled < 1 and (window.real or window.harmonics > 1):
        least = _FILLING_CYCLES
    else:
        least = _LEAST_CYCLES if window.harmonics > 1 else 0
    return np.abs(known) * window.span >= least
