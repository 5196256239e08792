"""The shared λ search, for one criterion of γ at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamreg._jit import helper, kernel
from streamreg._types import Floats
from streamreg.selection.search import GRID, Callback, fill_grid, searcher, workspace

_FLAT_BELOW, _FLAT_ABOVE = 1e-2, 10.0  # of the smallest eigenvalue, and of the largest
_FAR = 2.0
_REACH = 1e-3  # of the differences, in log γ


@kernel
def gamma_grid(eigen: Floats) -> Floats:
    grid = np.empty(GRID)
    fill_grid(1.0, eigen[-1], grid)
    return grid


def minimiser(value: Callback) -> Callable[[Any], tuple[float, int]]:
    """Compile `data -> (γ, status)`. The data's first item is the sample's eigenvalues."""

    @helper
    def slope(data: Any, gammas: Floats, lanes: int, out: Floats) -> None:
        # There is one lane, so its three points can share one pass over the data.
        near, scores = np.empty(3), np.empty((1, 3))
        for side in range(3):
            near[side] = gammas[0] * math.exp((side - 1) * _REACH)
        value(data, near, len(near), scores)
        out[0, 0] = (scores[0, 2] - scores[0, 0]) / (2 * _REACH)
        out[1, 0] = (scores[0, 2] - 2 * scores[0, 1] + scores[0, 0]) / _REACH**2

    search = searcher(value, slope)

    @helper
    def score(data: Any, grid: Floats, start: int, stop: int, scores: Floats) -> None:
        if stop > start:
            value(data, grid[start:stop], stop - start, scores[start:stop].reshape(1, stop - start))

    @helper
    def select(data: Any) -> tuple[float, int]:
        grid, scores = gamma_grid(data[0]), np.empty((GRID, 1))
        gamma, status = np.empty(1), np.empty(1, np.int64)
        start, stop = 0, GRID
        while grid[start + 1] < _FLAT_BELOW * data[0][-1]:
            start += 1
        while grid[stop - 2] > _FLAT_ABOVE:
            stop -= 1
        score(data, grid, start, stop, scores)
        lowest = np.inf
        for g in range(start, stop):
            lowest = min(lowest, scores[g, 0])
        # Past the eigenvalues a score levels off, so only an end that is close can still win.
        if not scores[start, 0] > _FAR * lowest:
            score(data, grid, 0, start, scores)
            start = 0
        if not scores[stop - 1, 0] > _FAR * lowest:
            score(data, grid, stop, len(grid), scores)
            stop = GRID
        search(data, grid, scores, (start, stop), workspace(len(gamma)), gamma, status)
        return gamma[0], status[0]

    return select
