"""The one λ search: bracket on a grid that scales with the data, then refine by Newton's method.

A criterion scores the grid itself, since it knows how to do that fastest, and gives `searcher` two
compiled functions for the rest. Both take `(data, penalties, lanes, out)` and fill in the first
`lanes` columns of `out`:

- `value` puts each lane's score in `out[0]`. Scores are positive, and lower is better.
- `slope` puts the first two derivatives, by log λ, of any increasing function of the score in
  `out[0]` and `out[1]`.

The other rows of `out` are the criterion's to use. The search reads only a *span* of the grid,
which must hold the lowest score and the points beside it.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streamreg._jit import helper
from streamreg._types import Floats, Ints
from streamreg.status import Status

GRID = 48
AT_LOWER, AT_UPPER = int(Status.AT_LOWER), int(Status.AT_UPPER)
NO_SOLUTION = int(Status.NO_SOLUTION)

TIE = 1e-10  # scores closer than this, relatively, differ only by rounding
_CONVERGED = 1e-4  # a Newton step this short leaves an error near its square
_MOST_STEPS = 60

Callback: TypeAlias = Callable[[Any, Floats, int, Floats], None]
Workspace: TypeAlias = tuple[Floats, Floats, Ints]
Span: TypeAlias = tuple[int, int]
Search: TypeAlias = Callable[[Any, Floats, Floats, Span, Workspace, Floats, Ints], None]


@helper
def fill_grid(largest: float, smallest: float, grid: Floats) -> None:
    """Cover, evenly in log λ, every λ that matters to eigenvalues from `smallest` to `largest`."""
    if not largest > 0:
        largest = smallest = 1.0
    lowest = max(1e-12 * smallest, 1e-24 * largest)
    ratio = (1e6 * largest / lowest) ** (1 / (GRID - 1))
    grid[0] = lowest
    for g in range(1, GRID):
        grid[g] = grid[g - 1] * ratio


@helper
def fill_penalty_grid(singular: Floats, grid: Floats) -> None:
    largest = smallest = 0.0
    for sigma in singular:
        if sigma > 0:
            largest, smallest = max(largest, sigma * sigma), sigma * sigma
    fill_grid(largest, smallest, grid)


@helper
def settle(best: int, lowest: float, first: float, last: float) -> tuple[int, int]:
    """The grid point and status for a best point, given the scores there and at both ends."""
    tie = lowest * (1 + TIE)
    if not last > tie:
        return GRID - 1, AT_UPPER if first > tie else NO_SOLUTION
    if not first > tie:
        return 0, AT_LOWER
    return best, 0


@helper
def vertex(left: float, middle: float, right: float) -> float:
    """Where the parabola through three scores is lowest, in grid steps from the middle one."""
    bend = left + right - 2 * middle
    return 0.5 * (left - right) / bend if bend > 0 else 0.0


@helper
def workspace(lanes: int) -> Workspace:
    return np.empty((6, lanes)), np.empty((5, lanes)), np.empty((3, lanes), np.int64)


@helper
def growth(step: float) -> float:
    # Near enough to exp(step) for a search, and unlike exp it vectorises.
    even = 1 + step * step / 12
    return (even + step / 2) / (even - step / 2)


@helper
def _scan(scores: Floats, span: Span, lanes: int, lowest: Floats, best: Ints, dips: Ints) -> None:
    """Find each lane's best grid point, and count its local minima."""
    start, stop = span
    first, second = scores[start], scores[start + 1]
    for lane in range(lanes):
        lowest[lane], best[lane], dips[lane] = first[lane], start, first[lane] < second[lane]
    for g in range(start + 1, stop):
        before, here, after = scores[g - 1], scores[g], scores[min(g + 1, stop - 1)]
        for lane in range(lanes):
            score, so_far = here[lane], lowest[lane]
            best[lane] = g if score < so_far else best[lane]
            lowest[lane] = score if score < so_far else so_far
            dips[lane] += (score < before[lane]) & (score <= after[lane])


@helper
def hope(left: float, middle: float, right: float) -> float:
    """How low a score might fall near the middle point: twice as far as a parabola could."""
    return middle - abs(left + right - 2 * middle) / 4


@helper
def _rival(scores: Floats, span: Span, lane: int, best: int) -> int:
    """Another local minimum that might be the deepest between grid points, or 0."""
    rival, to_beat = 0, scores[best, lane] * (1 - TIE)
    for g in range(span[0] + 1, span[1] - 1):
        left, middle, right = scores[g - 1, lane], scores[g, lane], scores[g + 1, lane]
        if g != best and left > middle <= right and hope(left, middle, right) < to_beat:
            rival, to_beat = g, hope(left, middle, right)
    return rival


@helper
def _newton_step(first: Floats, second: Floats, low: Floats, high: Floats, lam: Floats) -> int:
    """Narrow each bracket and move λ within it. Returns how many lanes have not converged."""
    unfinished = 0
    for lane in range(len(lam)):
        here, below, above, slope, bend = (
            lam[lane],
            low[lane],
            high[lane],
            first[lane],
            second[lane],
        )
        below, above = (below, here) if slope > 0 else (here, above)
        move = -slope / bend
        newton, middle = here * growth(move), (below + above) / 2
        trusted = (bend > 0) & (abs(move) < 2) & (below <= newton) & (newton <= above)
        there = newton if trusted else middle
        done = (trusted & (abs(move) < _CONVERGED)) | (above - below < 1e-10 * here)
        # A closed bracket holds the lane still, so its neighbours cannot affect it.
        below, above = (there, there) if done else (below, above)
        low[lane], high[lane], lam[lane] = below, above, there
        unfinished += 0 if done else 1
    return unfinished


def searcher(value: Callback, slope: Callback) -> Search:
    """Compile the search for one criterion."""

    @helper
    def refine(
        data: Any, grid: Floats, scores: Floats, work: Workspace, start: Ints, lam: Floats
    ) -> None:
        out, low, high = work[0], work[1][0], work[1][1]
        lanes, step = len(lam), math.log(grid[1] / grid[0])
        first, second, third = out[0], out[1], out[2]
        for lane in range(lanes):
            g = np.uint64(start[lane])
            reach = np.uint64(0 < start[lane] < GRID - 1)
            low[lane], lam[lane], high[lane] = grid[g - reach], grid[g], grid[g + reach]
            first[lane], second[lane] = scores[g - reach, lane], scores[g, lane]
            third[lane] = scores[g + reach, lane]
        for lane in range(lanes):
            lam[lane] *= growth(step * vertex(first[lane], second[lane], third[lane]))
        for _ in range(_MOST_STEPS):
            slope(data, lam, lanes, out)
            if _newton_step(first, second, low, high, lam) == 0:
                break

    @helper
    def search(
        data: Any, grid: Floats, scores: Floats, span: Span, work: Workspace,
        penalty: Floats, status: Ints,
    ) -> None:  # fmt: skip
        lanes = len(penalty)
        out, lowest, other, held = work[0], work[1][2], work[1][3][:lanes], work[1][4]
        best, dips, rival = work[2][0], work[2][1], work[2][2]
        _scan(scores, span, lanes, lowest, best, dips)
        first, last, several = scores[span[0]], scores[span[1] - 1], 0
        for lane in range(lanes):
            left = first[lane] if span[0] == 0 else np.inf
            right = last[lane] if span[1] == GRID else np.inf
            best[lane], status[lane] = settle(best[lane], lowest[lane], left, right)
            several += dips[lane] > 1
        contested = 0
        for lane in range(lanes if several else 0):
            rival[lane] = _rival(scores, span, lane, best[lane]) if dips[lane] > 1 else 0
            contested += rival[lane]
        refine(data, grid, scores, work, best, penalty)
        if contested:
            refine(data, grid, scores, work, rival, other)
            value(data, penalty, lanes, out)
            for lane in range(lanes):
                held[lane] = out[0, lane]
            value(data, other, lanes, out)
            for lane in range(lanes):
                if rival[lane] and out[0, lane] < held[lane] * (1 - TIE):
                    penalty[lane], status[lane] = other[lane], 0

    return search


def slope_by_differences(value: Callback) -> Callback:
    """The `slope` of a criterion that has no handy derivatives. It takes rows 2 to 5 of `out`."""
    reach = 1e-3

    @helper
    def slope(data: Any, penalties: Floats, lanes: int, out: Floats) -> None:
        for side in range(3):
            for lane in range(lanes):
                out[5, lane] = penalties[lane] * math.exp((side - 1) * reach)
            value(data, out[5], lanes, out)
            for lane in range(lanes):
                out[2 + side, lane] = out[0, lane]
        for lane in range(lanes):
            out[0, lane] = (out[4, lane] - out[2, lane]) / (2 * reach)
            out[1, lane] = (out[4, lane] - 2 * out[3, lane] + out[2, lane]) / reach**2

    return slope
