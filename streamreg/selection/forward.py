"""The `forward` and `auto` rules: judge each λ of a fixed grid by its recent forecast errors."""

import math

import numpy as np

from streamreg._jit import helper, kernel, lean_kernel
from streamreg._lanes import extremes
from streamreg._types import Array, Floats, Ints, State
from streamreg.factor.spectrum import Spectrum
from streamreg.packs import Pack
from streamreg.selection.search import GRID, fill_grid, growth, settle, vertex
from streamreg.status import Status

RULES = {"auto": 64, "forward": 256}
"""The most errors that each rule keeps. Longer windows and horizons score every few samples."""

_FORWARD = int(Status.FORWARD)
_NEVER = -(2**62)


class Scoreboard:
    """For each channel and grid λ, the sum of squared forecast errors over the last window.

    Sums never subtract: the ring of errors is turned into suffix sums once a lap, and a score is
    one of those plus the errors of the current lap.
    """

    def __init__(self, rule: str, window: int, lead: int, channels: int) -> None:
        self.lead, self._always = lead, rule == "forward"
        # Odd, so as not to meet a tone with a period of 2, 4 or 8 samples always at one phase.
        self.stride = -(-max(window, lead) // RULES[rule]) | 1
        # Counting back from the forecasts' origins, so that all is forgotten in two windows.
        errors = max(max(window - lead + 1, window // 2) // self.stride, 1)
        self._grid = _grid(float(window))
        self._arrays: dict[str, Array] = {
            "forecasts": np.zeros((channels, lead // self.stride + 2, 2, GRID)),
            "ticks": np.full((channels, lead // self.stride + 2), _NEVER),
            # The last row is the current lap's total; the last column counts the errors.
            "errors": np.zeros((channels, errors + 2, GRID + 1)),
            "due": np.full(channels, _NEVER),
        }

    def choose(
        self, spectrum: Spectrum, row: Array, level: Floats, targets: Ints, ends: Ints,
        samples: Array, offset: int, channels: Ints, slots: Ints,
        penalty: Floats, status: Ints, error: Floats,
    ) -> None:  # fmt: skip
        """Take in a run of forecasts, and overrule `penalty` where the record says so.

        Row i of `spectrum` forecasts sample `targets[i]` through `row = a V` and `level`. It is
        known at sample `ends[i]`, where a choice is due in row `slots[i]` of the outputs, unless
        that is −1. `samples` (channels, time) starts at index `offset`. `error` gets the best
        mean squared error on record.
        """
        forecasts, ticks, errors, due = self._arrays.values()
        _follow(
            spectrum.singular, spectrum.samples, spectrum.projection, row, level, targets, ends,
            samples, offset, channels, slots, self._always, self.stride, self._grid,
            forecasts, ticks, errors, due, penalty, status, error,
            np.empty((row.shape[1], GRID)), np.empty(GRID + 1),
        )  # fmt: skip

    def get_state(self) -> State:
        return self._arrays

    def set_state(self, state: State) -> None:
        for name, array in self._arrays.items():
            array[:] = state[name]


@kernel
def _grid(window: float) -> Floats:
    """The grid for columns of energy `window`, which is what a tone has."""
    grid = np.empty(GRID)
    fill_grid(window / 10, window, grid)
    return grid


@helper
def _tolerated(scores: Floats, lowest: float, grid: Floats, step: float) -> tuple[float, float]:
    """The range of λ whose record is not clearly worse than the best."""
    # The best of many λ looks better than it is, and the more so after few errors.
    bar = lowest * (1.1 + 16 / scores[GRID])
    low, high = GRID, -1
    for g in range(len(grid)):
        low, high = (
            min(low, g if scores[g] <= bar else GRID),
            max(high, g if scores[g] <= bar else -1),
        )
    least, most = 0.0, np.inf
    if low > 0:
        least = grid[low] * growth(step * (scores[low] - bar) / (scores[low - 1] - scores[low]))
    if high < GRID - 1:
        most = grid[high] * growth(step * (bar - scores[high]) / (scores[high + 1] - scores[high]))
    return least, most


@helper
def _best(scores: Floats, lowest: float, grid: Floats, step: float) -> tuple[Pack, Pack]:
    """The λ with the best record, and its status. Between grid points, scores are interpolated."""
    g = 0
    while scores[g] > lowest:
        g += 1
    g, status = settle(g, lowest, scores[0], scores[GRID - 1])
    if status:
        return grid[g], status | _FORWARD
    shift = vertex(scores[g - 1], scores[g], scores[g + 1])
    if 1 < g < GRID - 2 and lowest > 0:
        # One Newton step from there, on the quartic through five log scores.
        near_left, near_right = math.log(scores[g - 1] / lowest), math.log(scores[g + 1] / lowest)
        far_left, far_right = math.log(scores[g - 2] / lowest), math.log(scores[g + 2] / lowest)
        d3 = (far_right - far_left) / 2 - (near_right - near_left)
        d4 = far_right + far_left - 4 * (near_right + near_left)
        d1, d2 = (near_right - near_left) / 2 - d3 / 6, near_right + near_left - d4 / 12
        bend = d2 + shift * (d3 + shift * d4 / 2)
        move = (d1 + shift * (d2 + shift * (d3 / 2 + shift * d4 / 6))) / bend
        shift -= move if bend > 0 and abs(move) < 0.5 else 0.0
    return grid[g] * growth(shift * step), _FORWARD


@helper
def _record(errors: Floats, place: int, re: Floats, im: Floats, truth: complex) -> None:
    """Put a forecast's errors in the ring. A NaN truth leaves a blank."""
    laps, width = len(errors) - 2, errors.shape[1]
    newest, total = errors[place], errors[laps + 1]
    if place == 0:
        for earlier in range(laps - 2, -1, -1):
            for g in range(width):
                errors[np.uint64(earlier), g] += errors[np.uint64(earlier + 1), g]
        for g in range(width):
            total[g] = 0.0
    known = truth == truth
    for g in range(len(re)):
        square = (truth.real - re[g]) ** 2 + (truth.imag - im[g]) ** 2
        square = (square if square < 1e304 else 1e304) if known else 0.0
        newest[g], total[g] = square, total[g] + square
    newest[-1], total[-1] = known, total[-1] + known


@lean_kernel
def _follow(
    singular: Floats, counts: Floats, projection: Floats, row: Array, level: Floats,
    targets: Ints, ends: Ints, samples: Array, offset: int, channels: Ints, slots: Ints,
    always: bool, stride: int, grid: Floats,
    forecasts: Floats, ticks: Ints, all_errors: Floats, all_due: Ints,
    penalty: Floats, status: Ints, error: Floats, gains: Floats, scores: Floats,
) -> None:  # fmt: skip
    """A *tick* is a scored sample: tick t is sample `t × stride − 1`.

    Loops run to `len(grid)`: one to the constant GRID would be unrolled instead of vectorised.
    """
    bases, n = singular.shape
    ring, laps, step = ticks.shape[1], all_errors.shape[1] - 2, math.log(grid[1] / grid[0])
    gains_basis = -1
    for slot, c in enumerate(channels):
        errors, due, stale, upcoming = all_errors[c], all_due[c], True, targets[0]
        if due < (ends[0] + 1) // stride - laps - ring:
            due = (ends[0] + 1) // stride
            for place in range(laps + 2):
                for g in range(GRID + 1):
                    errors[place, g] = 0.0
        chosen, flags, lowest, recent, least, most = 0.0, 0, 0.0, 0.0, 0.0, np.inf
        for i in range(len(ends)):
            basis, lane = i if bases > 1 else 0, i * len(channels) + slot
            if targets[i] >= upcoming:
                tick = (targets[i] + 1) // stride
                upcoming = (tick + 1) * stride - 1
                if targets[i] + stride == upcoming and counts[basis] > 0:
                    if gains_basis != basis:
                        gains_basis = basis
                        for k in range(n):
                            sigma = singular[basis, k]
                            for g in range(len(grid)):
                                gains[k, g] = sigma / (sigma * sigma + grid[g])
                    place, mean = tick % ring, level[lane]
                    ticks[c, place], re, im = tick, forecasts[c, place, 0], forecasts[c, place, 1]
                    for g in range(len(grid)):
                        re[g], im[g] = mean, 0.0
                    for k in range(n):
                        imaginary = projection[1, k, lane] if len(projection) == 2 else 0.0
                        term = row[basis, k] * complex(projection[0, k, lane], imaginary)
                        for g in range(len(grid)):
                            gain = gains[k, g]
                            re[g] += term.real * gain
                            im[g] += term.imag * gain
            while due * stride - 1 <= ends[i]:
                at, source = due * stride - 1 - offset, due % ring
                truth = samples[c, at] if at >= 0 and ticks[c, source] == due else np.nan
                _record(errors, due % laps, forecasts[c, source, 0], forecasts[c, source, 1], truth)
                due, stale = due + 1, True
            if slots[i] >= 0:
                if stale:
                    stale, older, newer = False, errors[(due - 1) % laps + 1], errors[laps + 1]
                    for g in range(len(older)):
                        scores[g] = older[g] + newer[g]
                    lowest, flags, recent, least, most = (
                        extremes(scores, len(grid))[0],
                        0,
                        0.0,
                        0.0,
                        np.inf,
                    )
                    if scores[GRID]:
                        recent = lowest / scores[GRID]
                        least, most = (
                            (np.inf, 0.0) if always else _tolerated(scores, lowest, grid, step)
                        )
                out = slots[i] * len(channels) + slot
                error[out] = recent
                if not least <= penalty[out] <= most:
                    if not flags:
                        chosen, flags = _best(scores, lowest, grid, step)
                    penalty[out], status[out] = chosen, flags
        all_due[c] = due
