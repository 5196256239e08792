"""One channel's frequencies from window to window, each in a slot that it keeps."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from streamreg.core.types import Floats, Ints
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


def follow(window: Window, known: Floats) -> Floats:
    """The frequencies moved to fit the window. One whose tone is absent stays where it was."""
    fit = window.refine(known[:, None])
    # A tone that is more than a cell from its frequency is out of refinement's reach.
    power = Residual(window, fit).power
    reach = int(min(_CAPTURE / window.span, 0.25) * len(power))
    offsets = np.arange(-reach, reach + 1)
    for k in range(len(known)):
        bins = int(np.rint(known[k] * len(power))) + offsets
        nearest = np.abs(bins[:, None] / len(power) - known).argmin(axis=1) == k
        near = power[bins % len(power)] * nearest
        if near.max() > max(fit.worth[k], threshold(window) * fit.rss / len(window.values)):
            tones = fit.tones.copy()
            tones[k] = bins[near.argmax()] / len(power)
            fit = min(fit, window.refine(tones), key=lambda trial: trial.rss)
    colour = Residual(window, fit).colour(fit.frequencies)
    moved = np.copysign(fit.frequencies, known) if window.real else fit.frequencies
    return np.where(evidence(window, fit, colour) > threshold(window) / 2, moved, known)
