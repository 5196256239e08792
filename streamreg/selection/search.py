"""The one λ search: bracket on a grid that scales with the data, then refine by Newton's method.

A criterion scores the grid itself, since it knows how to do that fastest, and gives `search_by` two
compiled functions of `(data, λ)` for the rest. λ is a number, or a pack of problems.

- `value` returns the score. Scores are positive, and lower is better.
- `slope` returns the first two derivatives, by log λ, of any increasing function of the score.

The search reads only a *span* of the grid, which must hold the lowest score and its neighbours.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streamreg._simd import Pack, get, some, where
from streamreg._simd.jit import bare
from streamreg.core.status import AT_LOWER, AT_UPPER, NO_SOLUTION
from streamreg.core.types import Floats

GRID = 48

TIE = 1e-10  # scores closer than this, relatively, differ only by rounding
_CONVERGED = 1e-4  # a Newton step this short leaves an error near its square
_MOST_STEPS = 60

GridRange: TypeAlias = tuple[int, int]
Grid: TypeAlias = tuple[Pack, Pack, Pack]
"""The lowest λ, the step in log λ, and the ratio of each λ to the last."""


@bare
def grid_for(largest: Pack, smallest: Pack) -> Grid:
    """Cover, evenly in log λ, every λ that matters to eigenvalues from `smallest` to `largest`."""
    smallest = where(largest > 0, smallest, 1.0)
    largest = where(largest > 0, largest, 1.0)
    lowest = max(1e-12 * smallest, 1e-24 * largest)
    step = math.log(1e6 * largest / lowest) * (1 / (GRID - 1))
    return lowest, step, math.exp(step)


@bare
def fill_grid(largest: float, smallest: float, grid: Floats) -> None:
    grid[0], _, ratio = grid_for(largest, smallest)
    for g in range(1, GRID):
        grid[g] = grid[g - 1] * ratio


@bare
def settle(best: Pack, lowest: Pack, first: Pack, last: Pack) -> tuple[Pack, Pack]:
    """The grid point and status for a best point, given the scores there and at both ends."""
    tie = lowest * (1 + TIE)
    point = where(last > tie, where(first > tie, best, 0), GRID - 1)
    at_upper = where(first > tie, AT_UPPER, NO_SOLUTION)
    return point, where(last > tie, where(first > tie, 0, AT_LOWER), at_upper)


@bare
def vertex(left: Pack, middle: Pack, right: Pack) -> Pack:
    """Where the parabola through three scores is lowest, in grid steps from the middle one."""
    bend = left + right - 2 * middle
    return where(bend > 0, 0.5 * (left - right) / bend, 0.0)


@bare
def growth(step: Pack) -> Pack:
    # Near enough to exp(step) for a search, and unlike exp it vectorises.
    even = 1 + step * step * (1 / 12)
    return (even + step * 0.5) / (even - step * 0.5)


@bare
def lower_bound(left: Pack, middle: Pack, right: Pack) -> Pack:
    """How low a score might fall near the middle point: twice as far as a parabola could."""
    return middle - abs(left + right - 2 * middle) * 0.25


@bare
def _around(scores: Floats, span: GridRange, g: int) -> tuple[Pack, Pack, Pack]:
    return get(scores, max(g - 1, span[0])), get(scores, g), get(scores, min(g + 1, span[1] - 1))


@bare
def _best_point(scores: Floats, span: GridRange) -> tuple[Pack, Pack, Pack, Pack, Pack]:
    """The best grid point, its score, the vertex near it, its status, and the count of minima."""
    first, lowest, after = _around(scores, span, span[0])
    best = float(span[0])
    left = first
    right = after
    minima = where(lowest < after, 1.0, 0.0)
    for g in range(span[0] + 1, span[1]):
        before, here, after = _around(scores, span, g)
        lower = here < lowest
        best = where(lower, g, best)
        lowest = where(lower, here, lowest)
        left = where(lower, before, left)
        right = where(lower, after, right)
        minima += where((here < before) & (here <= after), 1.0, 0.0)
    ends = where(span[0] == 0, first, np.inf), where(span[1] == GRID, after, np.inf)
    best, status = settle(best, lowest, *ends)
    return best, lowest, where(status > 0, 0.0, vertex(left, lowest, right)), status, minima


@bare
def _rival_point(scores: Floats, span: GridRange, best: Pack, lowest: Pack) -> tuple[Pack, Pack]:
    """Another minimum that might be the deepest between grid points, or 0, and its vertex."""
    rival = 0.0
    shift = 0.0
    to_beat = lowest * (1 - TIE)
    for g in range(span[0] + 1, span[1] - 1):
        left, middle, right = _around(scores, span, g)
        deepest = lower_bound(left, middle, right)
        takes = (abs(best - g) > 0) & (left > middle) & (middle <= right) & (deepest < to_beat)
        rival = where(takes, g, rival)
        to_beat = where(takes, deepest, to_beat)
        shift = where(takes, vertex(left, middle, right), shift)
    return rival, shift


def search_by(
    value: Callable[[Any, Pack], Pack], slope: Callable[[Any, Pack], tuple[Pack, Pack]]
) -> Callable[[Any, Grid, Floats, GridRange], tuple[Pack, Pack]]:
    """Compile `search(data, grid, scores, span) -> (λ, status)`, for packs or for numbers."""

    @bare
    def search(data: Any, grid: Grid, scores: Floats, span: GridRange) -> tuple[Pack, Pack]:
        point, lowest, shift, status, minima = _best_point(scores, span)
        penalty = point
        # The second turn is for a rival. As a loop, the criterion is compiled in only once.
        for turn in range(2):
            lam = grid[0] * math.exp(grid[1] * point)
            inside = (point > 0) & (point < GRID - 1)
            low = where(inside, lam / grid[2], lam)
            high = where(inside, lam * grid[2], lam)
            move = 0 * lam
            lam = lam * growth(grid[1] * shift)
            for _ in range(_MOST_STEPS if some(inside) else 0):
                lam, low, high, move = _narrowed(lam, low, high, move, *slope(data, lam))
                if not some(low < high):
                    break
            if turn:
                deeper = inside & (value(data, lam) < value(data, penalty) * (1 - TIE))
                return where(deeper, lam, penalty), where(deeper, 0, status)
            penalty = lam
            if not some(minima > 1):
                break
            point, shift = _rival_point(scores, span, point, lowest)
            if not some(point > 0):
                break
        return penalty, status

    return search


@bare
def _narrowed(
    lam: Pack, low: Pack, high: Pack, last: Pack, slope: Pack, bend: Pack
) -> tuple[Pack, Pack, Pack, Pack]:
    """One Newton step within a bracket. A closed bracket holds its lane still while others move."""
    low = where(slope > 0, low, lam)
    high = where(slope > 0, lam, high)
    move = -slope / bend
    # A step in λ itself: where λ is small beside σ², slopes are straight lines in it.
    newton = lam + lam * move
    trusted = (bend > 0) & (low <= newton) & (newton <= high)
    # Each move is about a constant times the square of the `last`, which foretells the next.
    size = abs(move)
    converged = (size < _CONVERGED) | ((size < 3e-3) & (size * size * size < 1e-7 * last * last))
    done = (trusted & converged) | (high - low < 1e-10 * lam)
    lam = where(trusted, newton, (low + high) * 0.5)
    return lam, where(done, lam, low), where(done, lam, high), where(trusted, move, 0.0)
