"""Finding in hindsight the outliers that came when there was nothing yet to judge them by.

Doubtful rows are set aside by medians, which outliers cannot mask. They are then let back in, for
as long as the fit to the others accepts any: the forward search of Hadi and Simonoff (1993).
"""

from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import kernel
from streamreg.core.outliers import threshold
from streamreg.core.types import Array, Floats
from streamreg.linalg.projection import column_norms
from streamreg.linalg.spectrum import squared
from streamreg.regression.screen import FEWEST, FOLLOWED, SPIKE

_FAR = 10  # median deviations, for an entry of a column to be doubtful
_STRAY = 6  # the same, for a residual
_DOMINANT = 0.64  # of the residual energy: with few rows, one outlier raises the median too
_ROUNDS = 4


class _Judged(NamedTuple):
    """Every row, against least squares on some of them."""

    errors: Array
    leverages: Floats
    unknowns: Array
    rss: float
    freedom: int


def outliers_among(rows: Array, weights: Floats, patience: int) -> Array:
    """A mask of the outliers among rows `[x y]`, oldest first."""
    kept: Array = np.logical_not(_far_entries(rows).any(axis=1))
    if 2 * kept.sum() < len(rows) or kept.sum() <= FEWEST + 1:
        return np.zeros(len(rows), bool)
    weighted = rows * np.sqrt(weights)[:, None]
    for _ in range(_ROUNDS):
        stray = _stray_residuals(_judge(weighted, kept), kept)
        if not stray.any():
            break
        kept &= ~stray
    while not kept.all():
        accepted = ~kept & _acceptable(rows, weights, _judge(weighted, kept), kept)
        if not accepted.any():
            break
        kept |= accepted
    return ~kept & ~_lasting(rows, ~kept, patience)


def _far_entries(rows: Array) -> Array:
    """A column that mostly has one value has none."""
    parts = np.ascontiguousarray(rows).view(float)
    distances = np.abs(parts - _median(parts))
    typical = _median(distances)
    far = (distances > _FAR * typical) & (typical > 0)
    by_entry: Array = far.reshape(*rows.shape, -1).any(axis=2)
    return by_entry


def _median(values: Floats) -> Floats:
    """The upper one, along the first axis, at a fraction of the cost of `np.median`."""
    middle: Floats = np.sort(values, axis=0)[len(values) // 2]
    return middle


def _judge(rows: Array, kept: Array) -> _Judged:
    design = rows[:, :-1]
    norms = column_norms(design[kept])
    design = design / np.where(norms > 0, norms, 1)
    fitted = design[kept]
    # Digits enough to tell a gross error. The floor gives a new direction a vast leverage.
    eigen, vectors = np.linalg.eigh(fitted.conj().T @ fitted)
    live = eigen > 1e-13
    root = vectors / np.sqrt(np.where(live, eigen, 1e-13))
    white = design @ root
    shares = live * (white[kept].conj().T @ rows[kept, -1])
    errors = rows[:, -1] - white @ shares
    rss = squared(errors[kept]).sum() + 1e-14 * squared(rows[kept, -1]).sum()
    unknowns = root @ shares / np.where(norms > 0, norms, 1)
    return _Judged(errors, squared(white).sum(axis=1), unknowns, rss, kept.sum() - live.sum())


def _stray_residuals(judged: _Judged, kept: Array) -> Array:
    studentised = kept * squared(judged.errors) / np.maximum(1 - judged.leverages, 1e-6)
    bar = min(_STRAY**2 * float(_median(studentised[kept])), _DOMINANT * judged.rss)
    stray: Array = studentised > bar
    return stray & (judged.freedom - stray.sum() >= FEWEST)


def _acceptable(rows: Array, weights: Floats, judged: _Judged, kept: Array) -> Array:
    """As `screen` would have it, but sparing all except gross errors."""
    real = np.isrealobj(rows)
    deviations = rows - rows[kept].mean(axis=0)
    variances = squared(deviations[kept]).mean(axis=0)
    spikes = squared(deviations) > SPIKE * _threshold(kept.sum() - 1.0, real) * variances
    spikes &= _far_entries(rows)
    in_regressor = spikes[:, :-1].any(axis=1)
    if judged.freedom < FEWEST:
        together: Array = in_regressor == spikes[:, -1]
        return together
    bound = _threshold(float(judged.freedom), real) * judged.rss / judged.freedom
    fits = squared(judged.errors) <= SPIKE * bound * (1 + judged.leverages)
    moved = np.sqrt(weights) * ((deviations * spikes)[:, :-1] @ judged.unknowns)
    followed = squared(judged.errors + moved) > bound + FOLLOWED * squared(judged.errors)
    accepted: Array = fits & (followed | ~in_regressor)
    return accepted


def _lasting(rows: Array, doubtful: Array, patience: int) -> Array:
    """The rows amid more doubtful ones than a burst has, unless they repeat a fill value."""
    if doubtful.sum() <= patience:
        return np.zeros(len(rows), bool)
    near = np.convolve(doubtful, np.ones(2 * patience + 1))[patience:-patience]
    repeats = (_far_entries(rows)[1:] & (rows[1:] == rows[:-1])).any(axis=1)
    filled = np.append(repeats, False) | np.append(False, repeats)
    lasting: Array = (near > patience) & ~filled
    return lasting


@kernel
def _threshold(count: float, real: bool) -> float:
    return threshold(count, real)
