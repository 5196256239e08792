"""The λ search for criteria that score one problem at one λ at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamreg._jit import helper, kernel
from streamreg._types import Floats, Ints
from streamreg.selection.search import (
    GRID,
    fill_penalty_grid,
    searcher,
    slope_by_differences,
    workspace,
)


@kernel
def search_grid(singular: Floats) -> Floats:
    """The λ that every rule starts from. Its ends are those of the search."""
    grid = np.empty(GRID)
    fill_penalty_grid(singular, grid)
    return grid


def minimiser(score: Callable[[Any, float], float]) -> Callable[[Any, Floats, Floats, Ints], None]:
    """Compile `minimise(data, grid, penalty, status)`, whose outputs have length 1."""

    @helper
    def value(data: Any, penalties: Floats, lanes: int, out: Floats) -> None:
        out[0, 0] = score(data, penalties[0])

    search = searcher(value, slope_by_differences(value))

    @helper
    def minimise(data: Any, grid: Floats, penalty: Floats, status: Ints) -> None:
        scores = np.empty((GRID, 1))
        for g in range(GRID):
            scores[g, 0] = score(data, grid[g])
        search(data, grid, scores, (0, len(grid)), workspace(len(penalty)), penalty, status)

    return minimise
