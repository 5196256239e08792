"""The `forward` and `auto` rules: judge each λ of a fixed grid by its recent forecast errors."""

import math

import numpy as np

from streamreg._simd import (
    LANES,
    WIDTH,
    Pack,
    aligned,
    get,
    greatest,
    least,
    load,
    packed,
    store,
    where,
)
from streamreg._simd.jit import abs2, bare, kernel, lean_kernel
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.linalg.spectrum import Spectrum
from streamreg.selection.search import GRID, fill_grid, growth, settle, vertex

RULES = {"auto": 64, "forward": 256}
"""The most errors that each rule keeps. Longer windows and horizons score every few samples."""

_FORWARD = int(Status.FORWARD)
_NEVER = -(2**62)
assert GRID == 3 * WIDTH


class Scoreboard:
    """For each channel and grid λ, the sum of squared forecast errors over the last window.

    Sums never subtract: the ring of errors is turned into suffix sums once a lap, and a score is
    one of those plus the errors of the current lap.
    """

    def __init__(self, rule: str, window: int, lead: int, channels: int, columns: int) -> None:
        self.lead = lead
        self._always = rule == "forward"
        # Odd, so as not to meet a tone with a period of 2, 4 or 8 samples always at one phase.
        self.stride = -(-max(window, lead) // RULES[rule]) | 1
        # Counting back from the forecasts' origins, so that all is forgotten in two windows.
        errors = max(max(window - lead + 1, window // 2) // self.stride, 1)
        self.memory = lead + (errors + 2) * self.stride
        """A forecast made longer ago than this has no say."""
        self._grid = _grid(float(window))
        self._arrays: dict[str, Array] = {
            "forecasts": aligned(channels, lead // self.stride + 2, 2, GRID),
            "ticks": np.empty((channels, lead // self.stride + 2), np.int64),
            # The last row is the current lap's total. The count of errors follows the grid.
            "errors": aligned(channels, errors + 2, GRID + WIDTH),
            "due": np.empty(channels, np.int64),
        }
        for array in self._arrays.values():
            array.fill(0 if array.dtype == float else _NEVER)
        self._gains = aligned(columns, GRID)
        self._scores = aligned(GRID + WIDTH)

    def choose(
        self, spectrum: Spectrum, rows: Array, scored: int, period: int, level: Floats, lead: int,
        ends: Ints, samples: Array, offset: int, channels: Ints, wanted: Ints,
        penalty: Floats, status: Ints, error: Floats,
    ) -> None:  # fmt: skip
        """Take in a run of forecasts, and overrule `penalty` where the record says so.

        Lanes run over `channels`, then over `ends`. Each forecasts the sample `lead` after its end,
        through `level` and `a V = rows[pack, scored]`: numbers, or cells that repeat after `period`
        lanes. A choice is due where `wanted` is not negative. `samples` (channels, time) starts at
        index `offset`. `error` gets the best mean squared error on record.
        """
        _follow(
            spectrum.singular, spectrum.samples, spectrum.projection,
            rows.view(float).reshape(*rows.shape[:3], -1), scored, period, level, lead, ends,
            samples, offset, channels, wanted, self._always, self.stride, self._grid,
            *self._arrays.values(), penalty, status, error, self._gains, self._scores,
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


@bare
def _tolerated(scores: Floats, lowest: float, grid: Floats, step: float) -> tuple[float, float]:
    """The range of λ whose record is not clearly worse than the best."""
    # The best of many λ looks better than it is, and the more so after few errors.
    bar = lowest * (1.1 + 16 / scores[GRID])
    first = packed(GRID)
    last = packed(-1.0)
    for g in range(0, GRID, WIDTH):
        good = load(scores, g) <= bar
        point = get(LANES) + g
        first = where(good, min(first, point), first)
        last = where(good, point, last)
    low = int(least(first))
    high = int(greatest(last))
    below = 0.0
    above = np.inf
    if low > 0:
        below = grid[low] * growth(step * (scores[low] - bar) / (scores[low - 1] - scores[low]))
    if high < GRID - 1:
        above = grid[high] * growth(step * (bar - scores[high]) / (scores[high + 1] - scores[high]))
    return below, above


@bare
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
        near_left = math.log(scores[g - 1] / lowest)
        near_right = math.log(scores[g + 1] / lowest)
        far_left = math.log(scores[g - 2] / lowest)
        far_right = math.log(scores[g + 2] / lowest)
        d3 = (far_right - far_left) / 2 - (near_right - near_left)
        d4 = far_right + far_left - 4 * (near_right + near_left)
        d1 = (near_right - near_left) / 2 - d3 / 6
        d2 = near_right + near_left - d4 / 12
        bend = d2 + shift * (d3 + shift * d4 / 2)
        move = (d1 + shift * (d2 + shift * (d3 / 2 + shift * d4 / 6))) / bend
        shift -= move if bend > 0 and abs(move) < 0.5 else 0.0
    return grid[g] * growth(shift * step), _FORWARD


@bare
def _record(errors: Floats, place: int, forecast: Floats, truth: complex) -> None:
    """Put a forecast's errors in the ring. A NaN truth leaves a blank."""
    laps = len(errors) - 2
    known = truth == truth
    if place == 0:
        for g in range(0, GRID + WIDTH, WIDTH):
            later = packed(0.0)
            for earlier in range(laps - 1, -1, -1):
                later += load(errors, earlier, g)
                store(errors, earlier, g, later)
            store(errors, laps + 1, g, 0.0)
    for g in range(0, GRID + WIDTH, WIDTH):
        square = packed(1.0 if known else 0.0)
        if known and g < GRID:
            square = abs2(truth - complex(load(forecast, 0, g), load(forecast, 1, g)))
            square = where(square < 1e304, square, 1e304)
        store(errors, place, g, square)
        store(errors, laps + 1, g, load(errors, laps + 1, g) + square)


@bare
def _forecast(
    projection: Floats, lane: int, row: Floats, place: int, mean: float, gains: Floats, out: Floats
) -> None:
    """For each grid λ. `row` is `a V`, as (n, planes × depth), and `place` the lane within it."""
    depth = row.shape[1] // len(projection)
    low = middle = high = packed(complex(mean))
    for k in range(len(gains)):
        term = complex(row[k, place] * projection[0, k, lane])
        if len(projection) == 2:
            term = complex(row[k, place], row[k, depth + place])
            term *= complex(projection[0, k, lane], projection[1, k, lane])
        low += term * load(gains, k, 0)
        middle += term * load(gains, k, WIDTH)
        high += term * load(gains, k, 2 * WIDTH)
    for third, value in enumerate((low, middle, high)):
        store(out, 0, third * WIDTH, value.real)
        store(out, 1, third * WIDTH, value.imag)


@bare
def _score(errors: Floats, place: int, scores: Floats) -> float:
    """Fill in the scores once the error at `place` is recorded. Returns the lowest."""
    lowest = packed(np.inf)
    for g in range(0, GRID + WIDTH, WIDTH):
        score = load(errors, place + 1, g) + load(errors, len(errors) - 1, g)
        store(scores, g, score)
        lowest = min(lowest, score) if g < GRID else lowest
    return least(lowest)


@lean_kernel
def _follow(
    singular: Floats, counts: Floats, projection: Floats, rows: Floats, scored: int, period: int,
    level: Floats, lead: int, ends: Ints, samples: Array, offset: int, channels: Ints, wanted: Ints,
    always: bool, stride: int, grid: Floats,
    forecasts: Floats, ticks: Ints, all_errors: Floats, all_due: Ints,
    penalty: Floats, status: Ints, error: Floats, gains: Floats, scores: Floats,
) -> None:  # fmt: skip
    """A *tick* is a scored sample: tick t is sample `t × stride − 1`."""
    ring = ticks.shape[1]
    laps = all_errors.shape[1] - 2
    step = math.log(grid[1] / grid[0])
    gains_basis = -1
    own = rows.shape[3] > 2
    for slot, c in enumerate(channels):
        errors = all_errors[c]
        due = all_due[c]
        stale = True
        tick = -(-(ends[0] + lead + 1) // stride)
        # Divisions are slow, so the places in both rings are counted along.
        target = tick % ring
        source = due % ring
        place = due % laps
        chosen = 0.0
        flags = 0
        lowest = 0.0
        recent = 0.0
        below = 0.0
        above = np.inf
        for i in range(len(ends)):
            lane = slot * len(ends) + i
            end = ends[i]
            if tick * stride - 1 < end + lead:
                tick = -(-(end + lead + 1) // stride)
                target = tick % ring
            if due == _NEVER or (due + laps + ring) * stride < end:
                due = (end + 1) // stride
                source = due % ring
                place = due % laps
                for earlier in range(laps + 2):
                    for g in range(0, GRID + WIDTH, WIDTH):
                        store(errors, earlier, g, 0.0)
            if tick * stride - 1 == end + lead:
                basis = lane if len(singular) > 1 else 0
                if counts[basis] > 0:
                    for k in range(len(gains) if gains_basis != basis else 0):
                        sigma = singular[basis, k]
                        for g in range(0, GRID, WIDTH):
                            store(gains, k, g, sigma / (sigma * sigma + load(grid, g)))
                    gains_basis = basis
                    ticks[c, target] = tick
                    pack, within = divmod(lane % period, WIDTH) if own else (0, 0)
                    row = rows[pack, scored]
                    out = forecasts[c, target]
                    _forecast(projection, lane, row, within, level[lane], gains, out)
                tick = tick + 1
                target = target + 1 if target + 1 < ring else 0
            while due * stride - 1 <= end:
                at = due * stride - 1 - offset
                truth = samples[c, at] if at >= 0 and ticks[c, source] == due else np.nan
                _record(errors, place, forecasts[c, source], truth)
                source = source + 1 if source + 1 < ring else 0
                place = place + 1 if place + 1 < laps else 0
                due = due + 1
                stale = True
            if wanted[i] < 0:
                continue
            if stale:
                stale = False
                lowest = _score(errors, (place if place else laps) - 1, scores)
                flags = 0
                recent = 0.0
                below = 0.0
                above = np.inf
                if scores[GRID]:
                    recent = lowest / scores[GRID]
                    below, above = (
                        (np.inf, 0.0) if always else _tolerated(scores, lowest, grid, step)
                    )
            error[lane] = recent
            if not below <= penalty[lane] <= above:
                if not flags:
                    chosen, flags = _best(scores, lowest, grid, step)
                penalty[lane] = chosen
                status[lane] = flags
        all_due[c] = due
