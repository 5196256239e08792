"""The shared λ search, for a criterion that scores several γ in one pass over its data."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamreg._simd.jit import helper, shared_kernel
from streamreg.core.types import Floats
from streamreg.selection.search import GRID, fill_grid, grid_for, search_by

# of the smallest eigenvalue, and of the largest
_FLAT_BELOW = 1e-2
_FLAT_ABOVE = 10.0
_FAR = 2.0
_REACH = 1e-3  # of the differences, in log γ


@shared_kernel
def gamma_grid(eigen: Floats) -> Floats:
    grid = np.empty(GRID)
    fill_grid(1.0, eigen[-1], grid)
    return grid


def minimiser(score: Callable[[Any, Floats], Floats]) -> Callable[[Any], tuple[float, int]]:
    """Compile `data -> (γ, status)`. The data's first item is the sample's eigenvalues."""

    @helper
    def around(data: Any, gamma: float) -> Floats:
        near = np.empty(3)
        for side in range(3):
            near[side] = gamma * math.exp((side - 1) * _REACH)
        return score(data, near)

    @helper
    def value(data: Any, gamma: float) -> float:
        return around(data, gamma)[1]

    @helper
    def slope(data: Any, gamma: float) -> tuple[float, float]:
        below, here, above = around(data, gamma)
        return (above - below) / (2 * _REACH), (above - 2 * here + below) / _REACH**2

    search = search_by(value, slope)

    @helper
    def select(data: Any) -> tuple[float, int]:
        grid = gamma_grid(data[0])
        scores = np.empty(GRID)
        start = 0
        stop = GRID
        while grid[start + 1] < _FLAT_BELOW * data[0][-1]:
            start += 1
        while grid[stop - 2] > _FLAT_ABOVE:
            stop -= 1
        first = start
        last = stop
        lowest = np.inf
        # Past the eigenvalues a score levels off, so only an end that is close can still win.
        while last > first:
            for g, found in enumerate(score(data, grid[first:last])):
                scores[first + g] = found
                lowest = min(lowest, found)
            if start > 0 and not scores[start] > _FAR * lowest:
                first = 0
                last = start
                start = 0
            elif stop < GRID and not scores[stop - 1] > _FAR * lowest:
                first = stop
                last = GRID
                stop = GRID
            else:
                break
        gamma, status = search(data, grid_for(1.0, data[0][-1]), scores, (start, stop))
        return gamma, int(status)

    return select
