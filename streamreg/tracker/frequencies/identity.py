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
_DRIFT_CYCLES = 0.5  # in a window
_CANCELLING = 2.0  # times the largest sample: only tones that cancel have such amplitudes
_CAPTURE = 4.0  # cells about a followed tone in which it is sought
_HARMONIC_CAPTURE = 0.2  # of a fundamental: half of it, or two thirds, would fit its harmonics too
_LEAST_CYCLES = 1.25  # harmonics of any fundamental fit one cycle of it
_FILLING_CYCLES = 3.0
_FILLING_CAPTURE = 0.25  # cells of the full window: a short one cannot tell a tone from the next
_RIVAL = 0.05  # of a followed tone's energy: a weaker peak beside it is ignored
_SIDEBAND = 0.003  # of a neighbour's energy
_CREEP = 0.25  # of the clearance
_APART = 1.5  # cells: a closer peak is the same tone, drifting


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
    kept = ~_is_drift(window, fit)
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


def _cluster_heads(window: Window, fit: ToneFit) -> Floats:
    """The tones with no worthier one close by, free to drift."""
    close = np.abs(fit.frequencies[:, None] - fit.frequencies) * window.span < 1.5 * _SAME_TONE
    heads = fit.frequencies[~(close & (fit.worth > fit.worth[:, None])).any(axis=1)]
    return np.column_stack([heads, np.zeros(len(heads))])


def follow(
    window: Window, known: Floats, clearance: Floats, filled: float
) -> tuple[Floats, Floats]:
    """The frequencies moved to fit the window. One whose tone is absent stays where it was.

    `clearance`, which is also returned, is how far each may move without meeting a neighbour that
    was seen beside it. `filled` is the share of its full length that the window has reached.
    """
    cells = _CAPTURE if filled == 1 else _FILLING_CAPTURE * filled
    capture = np.full(len(known), min(cells / window.span, 0.25))
    if window.harmonics > 1:
        capture = np.minimum(capture, _HARMONIC_CAPTURE * np.abs(known))
    if not (free := _measurable(window, known, filled)).any():
        return known, clearance
    fit = window.refine(known[:, None])
    residual = Residual(window, fit)
    seen = np.full(len(known), np.inf)
    for tone in np.flatnonzero(free).tolist():
        # A tone that is more than a cell from its frequency is out of refinement's reach.
        peak, power = _peak_near(residual, known, tone, capture[tone])
        noise = fit.rss / len(window.values)
        if power < max(_RIVAL * fit.worth[tone], threshold(window) * noise):
            continue
        both = window.refine(np.vstack([fit.tones, [peak]]))
        distance = abs(both.frequencies[-1] - both.frequencies[tone])
        if distance * window.span > _APART and _are_two(window, both, tone):
            fit = both
            seen[tone] = distance / 2
        elif abs(peak - known[tone]) > clearance[tone]:
            fit = both
            seen[tone] = clearance[tone]
            # The two are not told apart now, so long steps towards the neighbour are suspect.
            if abs(peak - fit.frequencies[tone]) < abs(peak - known[tone]):
                capture[tone] = min(capture[tone], _CREEP * clearance[tone])
        else:
            tones = fit.tones.copy()
            tones[tone] = peak
            fit = min(fit, window.refine(tones), key=lambda trial: trial.rss)
    colour = Residual(window, fit).colour(fit.frequencies)
    moved = fit.frequencies[: len(known)]
    moved = np.copysign(moved, known) if window.real else moved
    present = free & (evidence(window, fit, colour)[: len(known)] > threshold(window) / 2)
    present &= np.abs(moved - known) <= np.minimum(capture, clearance)
    return np.where(present, moved, known), np.where(present, seen, clearance)


def _peak_near(residual: Residual, known: Floats, tone: int, reach: float) -> tuple[float, float]:
    """The frequency and power of the highest bin within reach that is nearest to this tone."""
    size = len(residual.power)
    bins = int(np.rint(known[tone] * size)) + np.arange(-int(reach * size), int(reach * size) + 1)
    nearest = np.abs(bins[:, None] / size - known).argmin(axis=1) == tone
    power = residual.power[bins % size] * nearest
    return bins[power.argmax()] / size, power.max()


def _are_two(window: Window, fit: ToneFit, tone: int) -> bool:
    """Whether a tone and the fit's last are two steady ones, and not parts of one that moves."""
    own = fit.worth[tone]
    if evidence(window, fit)[tone] < threshold(window) or own < _SIDEBAND * fit.worth[-1]:
        return False
    reach = min(_CAPTURE / window.span, 0.25)
    _, left_over = _peak_near(Residual(window, fit), fit.frequencies[[tone]], 0, reach)
    noise = fit.rss / len(window.values)
    return bool(left_over < max(_RIVAL * min(own, fit.worth[-1]), threshold(window) * noise / 2))


def _measurable(window: Window, known: Floats, filled: float) -> Array:
    """Which tones have made enough cycles to be told from a mean and from their harmonics."""
    if filled < 1 and (window.real or window.harmonics > 1):
        least = _FILLING_CYCLES
    else:
        least = _LEAST_CYCLES if window.harmonics > 1 else 0
    return np.abs(known) * window.span >= least
