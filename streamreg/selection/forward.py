"""Judging each λ of a fixed grid by its recent forecast errors, for `forward` and `auto`."""

import math
from typing import NamedTuple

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
    total,
    where,
)
from streamreg._simd.jit import abs2, bare, kernel, plain
from streamreg._simd.stages import stage
from streamreg.core.state import restore
from streamreg.core.status import FORWARD
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.selection.search import GRID, fill_grid, growth, settle, vertex

RULES = {"auto": 64, "forward": 256}
"""The most errors that each rule keeps. Longer windows and horizons score every few samples."""

_NEVER = -(2**62)
assert GRID == 3 * WIDTH


class Forecasts(NamedTuple):
    """Each lane's forecast, at any λ. The first three fields are those of a `Spectrum`."""

    singular: Floats
    samples: Floats
    projection: Floats
    """Coordinates beyond those of the singular values are not penalised."""
    weights: Array
    """Of the coordinates, as (owners, outputs, coordinates). Lane l's is `l // share % owners`."""
    share: int
    output: int
    """The one that is scored."""
    offsets: Array
    """What is added to each lane's; or empty. NaN makes no forecast."""


class Targets(NamedTuple):
    """Lanes run over `channels`, then over `ends`. Each forecasts `lead` samples past its end."""

    channels: Ints
    ends: Ints
    rows: Ints
    """A choice is due for each end where this is not negative."""
    lead: int
    samples: Array
    """As (channels, time), from sample `offset`."""
    offset: int


class Verdicts(NamedTuple):
    """For each lane."""

    penalty: Floats
    """Comes in as the λ that was proposed, and is overruled where the record says so."""
    status: Ints
    error: Floats
    """The best mean squared error on record, or 0."""


class _Records(NamedTuple):
    """The first axis runs over channels. Tick t is the scored sample `t × stride − 1`."""

    forecasts: Floats
    """A ring of those that wait for their samples, each as (2, GRID)."""
    ticks: Ints
    """Which tick each of those is for."""
    errors: Floats
    """A ring of squared errors, a row of zeros, and the total since the ring last went round.

    In each row, the count of errors follows the grid.
    """
    due: Ints
    """The next tick to score."""


class _Board(NamedTuple):
    always: bool
    """Whether the best λ on record is taken even where the proposed one is as good."""
    stride: int
    grid: Floats
    gains: Floats
    """Room for `σ / (σ² + λ)`, as (coordinates, GRID). It is 1 for an unpenalised one."""
    scores: Floats
    active: Floats
    """Channels that have 0 here are passed over."""


class Scoreboard:
    """For each channel and grid λ, the sum of squared forecast errors over the last window.

    Sums never subtract: each time that the ring of errors goes round it is turned into suffix sums,
    and a score is one of those plus the errors since.
    """

    def __init__(self, rule: str, window: int, lead: int, coordinates: int, active: Floats) -> None:
        """`active` has an entry for each channel, and may change."""
        # Odd, so as not to meet a tone with a period of 2, 4 or 8 samples always at one phase.
        self.stride = -(-max(window, lead) // RULES[rule]) | 1
        # Counting back from the forecasts' origins, so that all is forgotten in two windows.
        errors = max(max(window - lead + 1, window // 2) // self.stride, 1)
        self.memory = lead + (errors + 2) * self.stride
        """A forecast made longer ago than this has no say."""
        waiting = lead // self.stride + 2
        self._records = _Records(
            forecasts=aligned(len(active), waiting, 2, GRID),
            ticks=np.empty((len(active), waiting), np.int64),
            errors=aligned(len(active), errors + 2, GRID + WIDTH),
            due=np.empty(len(active), np.int64),
        )
        self.forget(slice(None))
        board = _Board(
            always=rule == "forward",
            stride=self.stride,
            grid=_grid(float(window)),
            gains=aligned(coordinates, GRID),
            scores=aligned(GRID + WIDTH),
            active=active,
        )
        board.gains.fill(1)
        self.work = board, self._records
        """The first arguments of `judge_forecasts`."""
        self._own = plain(board), plain(self._records)

    def forget(self, channels: int | slice) -> None:
        for array in self._records:
            array[channels] = 0 if array.dtype == float else _NEVER

    def choose(self, forecasts: Forecasts, targets: Targets, verdicts: Verdicts) -> None:
        """Take in a run of forecasts, and fill in the verdicts."""
        judge_forecasts(*self._own, forecasts, targets, verdicts)

    def get_state(self) -> State:
        return self._records._asdict()

    def set_state(self, state: State, stop: int) -> None:
        """`stop` is the index of the next sample."""
        for name, array in self.get_state().items():
            restore(array, state[name], name)
        due = self._records.due
        if ((due != _NEVER) & ((due < 0) | (due > stop // self.stride + 2))).any():
            raise ValueError("its record of forecasts is ahead of its samples")


@kernel
def _grid(window: float) -> Floats:
    """The grid for columns of energy `window`, which is what a tone has."""
    grid = np.empty(GRID)
    fill_grid(window / 10, window, grid)
    return grid


@bare
def _bar(scores: Floats, lowest: float) -> float:
    """The score above which a record is clearly worse than the best."""
    # The best of many λ looks better than it is, and the more so after few errors.
    return float(lowest * (1.1 + 16 / scores[GRID]))


@bare
def _just_below(penalty: float, grid: Floats) -> int:
    """The first of the three grid points nearest to a λ."""
    below = packed(0.0)
    for g in range(0, GRID, WIDTH):
        below += where(load(grid, g) * math.sqrt(grid[1] / grid[0]) < penalty, 1.0, 0.0)
    return min(max(int(total(below)) - 1, 0), GRID - 3)


@bare
def _tolerated(scores: Floats, lowest: float, grid: Floats, step: float) -> tuple[float, float]:
    """The range of λ whose record is not clearly worse than the best."""
    bar = _bar(scores, lowest)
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
        return grid[g], status | FORWARD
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
    return grid[g] * growth(shift * step), FORWARD


@bare
def _record(errors: Floats, place: int, forecast: Floats, truth: complex) -> None:
    """Put a forecast's errors in the ring. A NaN truth leaves a blank."""
    length = len(errors) - 2
    known = truth == truth
    if place == 0:
        for g in range(0, GRID + WIDTH, WIDTH):
            later = packed(0.0)
            for earlier in range(length - 1, -1, -1):
                later += load(errors, earlier, g)
                store(errors, earlier, g, later)
            store(errors, length + 1, g, 0.0)
    for g in range(0, GRID + WIDTH, WIDTH):
        square = packed(1.0 if known else 0.0)
        if known and g < GRID:
            square = abs2(truth - complex(load(forecast, 0, g), load(forecast, 1, g)))
            square = where(square < 1e304, square, 1e304)
        store(errors, place, g, square)
        store(errors, length + 1, g, load(errors, length + 1, g) + square)


@bare
def _forecast(forecasts: Forecasts, lane: int, gains: Floats, out: Floats) -> None:
    """For each grid λ."""
    projection = forecasts.projection
    owner = lane // forecasts.share % len(forecasts.weights) if len(forecasts.weights) > 1 else 0
    weights = forecasts.weights[owner, forecasts.output]
    low = packed(complex(forecasts.offsets[lane] if len(forecasts.offsets) else 0.0))
    middle = low
    high = low
    for k in range(len(weights)):
        coordinate = complex(projection[0, k, lane], projection[-1, k, lane])
        term = weights[k] * (coordinate if len(projection) == 2 else coordinate.real)
        low += term * load(gains, k, 0)
        middle += term * load(gains, k, WIDTH)
        high += term * load(gains, k, 2 * WIDTH)
    for third, value in enumerate((low, middle, high)):
        store(out, 0, third * WIDTH, value.real)
        store(out, 1, third * WIDTH, value.imag)


@bare
def _fill_gains(singular: Floats, grid: Floats, gains: Floats) -> None:
    for k, sigma in enumerate(singular):
        for g in range(0, GRID, WIDTH):
            store(gains, k, g, sigma / (sigma * sigma + load(grid, g)))


@bare
def _score(errors: Floats, place: int, scores: Floats) -> float:
    """Fill in the scores once the error at `place` is recorded. Returns the lowest."""
    lowest = packed(np.inf)
    for g in range(0, GRID + WIDTH, WIDTH):
        score = load(errors, place + 1, g) + load(errors, len(errors) - 1, g)
        store(scores, g, score)
        lowest = min(lowest, score) if g < GRID else lowest
    return least(lowest)


@bare
def _next(place: int, length: int) -> int:
    """In a ring. Divisions are slow, so places are counted along."""
    return place + 1 if place + 1 < length else 0


@stage
def judge_forecasts(
    board: _Board, records: _Records, forecasts: Forecasts, targets: Targets, verdicts: Verdicts
) -> None:
    stride = board.stride
    scores = board.scores
    ends = targets.ends
    ring = records.ticks.shape[1]
    length = records.errors.shape[1] - 2
    step = math.log(board.grid[1] / board.grid[0])
    gains_basis = -1
    for slot, channel in enumerate(targets.channels):
        errors = records.errors[channel]
        ticks = records.ticks[channel]
        due = records.due[channel]
        stale = True
        tick = -(-(ends[0] + targets.lead + 1) // stride)
        target = tick % ring
        source = due % ring
        place = due % length
        chosen = 0.0
        flags = 0
        lowest = 0.0
        recent = 0.0
        below = 0.0
        above = np.inf
        near = 0
        settled = True
        for row in range(len(ends) if board.active[channel] else 0):
            lane = slot * len(ends) + row
            end = ends[row]
            if tick * stride - 1 < end + targets.lead:
                tick = -(-(end + targets.lead + 1) // stride)
                target = tick % ring
            if due == _NEVER or (due + length + ring) * stride < end:
                due = (end + 1) // stride
                source = due % ring
                place = due % length
                errors.fill(0.0)
            if tick * stride - 1 == end + targets.lead:
                basis = lane if len(forecasts.singular) > 1 else 0
                offset = forecasts.offsets[lane].real if len(forecasts.offsets) else 0.0
                if forecasts.samples[basis] > 0 and offset == offset:
                    if gains_basis != basis:
                        _fill_gains(forecasts.singular[basis], board.grid, board.gains)
                    gains_basis = basis
                    ticks[target] = tick
                    _forecast(forecasts, lane, board.gains, records.forecasts[channel, target])
                tick += 1
                target = _next(target, ring)
            while due * stride - 1 <= end:
                at = due * stride - 1 - targets.offset
                truth = targets.samples[channel, at] if at >= 0 and ticks[source] == due else np.nan
                _record(errors, place, records.forecasts[channel, source], truth)
                source = _next(source, ring)
                place = _next(place, length)
                due += 1
                stale = True
            if targets.rows[row] < 0:
                continue
            if stale:
                stale = False
                lowest = _score(errors, (place if place else length) - 1, scores)
                flags = 0
                recent = 0.0
                below = 0.0
                above = np.inf
                settled = board.always or not scores[GRID]
                if scores[GRID]:
                    recent = lowest / scores[GRID]
                    below = np.inf
                # Most often, the grid points around the last λ that was proposed are good enough.
                if not settled and max(scores[near], scores[near + 2]) <= _bar(scores, lowest):
                    below = board.grid[near]
                    above = board.grid[near + 2]
            verdicts.error[lane] = recent
            proposed = verdicts.penalty[lane]
            if not (settled or below <= proposed <= above):
                settled = True
                below, above = _tolerated(scores, lowest, board.grid, step)
                near = _just_below(proposed, board.grid)
            if not below <= proposed <= above:
                if not flags:
                    chosen, flags = _best(scores, lowest, board.grid, step)
                verdicts.penalty[lane] = chosen
                verdicts.status[lane] = flags if board.always else verdicts.status[lane] | FORWARD
        records.due[channel] = due
