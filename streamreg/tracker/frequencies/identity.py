"""Finding one channel's tones from window to window, each in a slot that it keeps."""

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
from streamreg.tracker.frequencies.sidebands import without_sidebands

_SAME_TONE = 2.0  # resolution cells that a tone may move between refits
_SETTLED = 16  # refits after which a tone has half of the claim to its slot that age can give
_DRIFT_CYCLES = 0.5  # in a window
_SLOW_CYCLES = 2.0
_STEEPEST = 8.0  # times more noise at a slow tone than can be seen above it
_CANCELLING = 2.0  # times the largest sample: only tones that cancel have such amplitudes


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
    fit = without_sidebands(window, in_coloured_noise(window, fit, most))
    kept = ~_is_drift(window, fit) & ~_is_red_noise(window, fit)
    found = fit.frequencies[kept]
    worth = fit.worth[kept]

    cells = np.abs(found[:, None] - known)
    cells = np.minimum(cells, np.abs(1 - cells)) * window.span
    # Failing a match, a tone takes an unused slot, then a dead one, and a dying one last.
    far = 10 * _SAME_TONE * (1 + ~np.isnan(known) + alive)
    far = far + np.arange(most) / most
    # When a tone splits or merges, its slot goes to the strongest part, and the oldest slot stays.
    near = cells + _SAME_TONE / (1 + ages / _SETTLED)
    strength = 0.01 + worth / max(worth.max(initial=0), 1e-300)
    cost = np.where(cells < _SAME_TONE, near, far) * strength[:, None]
    tones, slots = linear_sum_assignment(cost)
    known = known.copy()
    known[slots] = found[tones]
    return known, (ages + 1) * np.isin(np.arange(most), slots)


def _is_drift(window: Window, fit: ToneFit) -> Array:
    """Which tones only mimic a ramp or a swell: by a part of a cycle, or by cancelling another."""
    slow: Array = np.abs(fit.frequencies) * window.span < _DRIFT_CYCLES
    if window.real or slow.sum() < 2:
        return slow & window.real
    amplitudes = np.linalg.lstsq(window.basis(fit.tones).T, window.values)[0]
    return slow & (np.abs(amplitudes[slow]).max() > _CANCELLING * np.abs(window.values).max())


def _is_red_noise(window: Window, fit: ToneFit) -> Array:
    """Which slow tones may be noise that goes on rising below the frequencies where it is seen."""
    slow: Array = np.abs(fit.frequencies) * window.span < _SLOW_CYCLES
    if not slow.any():
        return slow
    colour = Residual(window, fit).colour(fit.frequencies)
    return slow & (
        evidence(window, fit, colour * np.minimum(colour, _STEEPEST)) < threshold(window)
    )


def _cluster_heads(window: Window, fit: ToneFit) -> Floats:
    """The tones with no worthier one close by, free to drift."""
    close = np.abs(fit.frequencies[:, None] - fit.frequencies) * window.span < 1.5 * _SAME_TONE
    heads = fit.frequencies[~(close & (fit.worth > fit.worth[:, None])).any(axis=1)]
    return np.column_stack([heads, np.zeros(len(heads))])
