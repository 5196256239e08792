"""The λ search for criteria that take one problem at a time, and score it at a pack of λ."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamreg._simd import LANES, WIDTH, Pack, get, load, packed, store, total
from streamreg._simd.jit import bare, helper, shared_kernel
from streamreg.core.types import Floats
from streamreg.selection.search import GRID, Grid, grid_for, search_by

Score = Callable[[Any, Pack], Pack]

# Derivatives by log λ come from a polynomial through nine scores. Fewer would have to lie so close
# together that rounding would hide a flat minimum.
_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4])
_REACH = 0.03
_STENCIL = np.exp(np.pad(_REACH * _OFFSETS, (0, WIDTH - len(_OFFSETS))))
_FIRST, _SECOND = (
    np.pad(np.linalg.inv(np.vander(_OFFSETS, increasing=True))[k], (0, WIDTH - len(_OFFSETS)))
    * (k / _REACH**k)
    for k in (1, 2)
)


@bare
def _grid(singular: Floats) -> Grid:
    smallest = 0.0
    for sigma in singular:
        smallest = sigma if sigma > 0 else smallest
    return grid_for(singular[0] ** 2, smallest**2)


@shared_kernel
def search_range(singular: Floats) -> tuple[float, float]:
    """The least and greatest λ that any rule picks."""
    lowest, step, _ = _grid(singular)
    return lowest, lowest * math.exp(step * (GRID - 1))


def tabulator(score: Score) -> Callable[[Any, Floats], Floats]:
    """Compile `tabulate(data, penalties) -> scores`."""

    @helper
    def tabulate(data: Any, penalties: Floats) -> Floats:
        scores = np.empty(len(penalties))
        for first in range(0, len(scores), WIDTH):
            at = first, len(scores) - first
            store(scores, at, score(data, load(penalties, at)))
        return scores

    return tabulate


def minimiser(score: Score) -> Callable[[Any, Floats], tuple[float, int]]:
    """Compile `minimise(data, singular) -> (λ, status)`."""

    @bare
    def value(data: Any, lam: float) -> float:
        return score(data, packed(lam))[0]

    @bare
    def slope(data: Any, lam: float) -> tuple[float, float]:
        near = score(data, lam * get(_STENCIL))
        near -= near[0]
        return total(near * get(_FIRST)), total(near * get(_SECOND))

    search = search_by(value, slope)

    @helper
    def minimise(data: Any, singular: Floats) -> tuple[float, int]:
        grid = _grid(singular)
        scores = np.empty(GRID)
        for g in range(0, GRID, WIDTH):
            store(scores, g, score(data, grid[0] * math.exp(grid[1] * (get(LANES) + g))))
        penalty, status = search(data, grid, scores, (0, len(scores)))
        return penalty, int(status)

    return minimise
