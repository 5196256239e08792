"""The λ search for criteria that score one problem at one λ at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamreg._jit import bare, helper, kernel
from streamreg._types import Floats
from streamreg.selection.search import GRID, Grid, grid_for, search_by

_REACH = 1e-3  # in log λ, of the differences that stand in for derivatives


@bare
def _grid(singular: Floats) -> Grid:
    smallest = 0.0
    for sigma in singular:
        smallest = sigma if sigma > 0 else smallest
    return grid_for(singular[0] ** 2, smallest**2)


@kernel
def search_range(singular: Floats) -> tuple[float, float]:
    """The least and greatest λ that any rule picks."""
    lowest, step, _ = _grid(singular)
    return lowest, lowest * math.exp(step * (GRID - 1))


def minimiser(score: Callable[[Any, float], float]) -> Callable[[Any, Floats], tuple[float, int]]:
    """Compile `minimise(data, singular) -> (λ, status)`."""

    @bare
    def slope(data: Any, lam: float) -> tuple[float, float]:
        left = middle = right = 0.0
        for side in range(-1, 2):
            left, middle, right = middle, right, score(data, lam * math.exp(side * _REACH))
        return (right - left) / (2 * _REACH), (right - 2 * middle + left) / _REACH**2

    search = search_by(score, slope)

    @helper
    def minimise(data: Any, singular: Floats) -> tuple[float, int]:
        grid, scores = _grid(singular), np.empty(GRID)
        for g in range(GRID):
            scores[g] = score(data, grid[0] * math.exp(grid[1] * g))
        penalty, status = search(data, grid, scores, (0, len(scores)))
        return penalty, int(status)

    return minimise
