"""Uneven times: from packets to an even grid, and from its forecasts back to the packets.

A point of the grid takes the nearest packet, moved by how much the signal changed between the two
times. That change is found by `kriging` from the latest packets. So the noise stays white, and even
packets are taken as they are. The first points are made before the spectrum is known, so they are
made again in hindsight.

A packet's forecast is moved back likewise. The forecasts made at earlier points say what the signal
does before its time, and two more horizons what it does after.
"""

from typing import NamedTuple, Protocol

import numpy as np

from streamreg._simd.jit import bare, lean_kernel
from streamreg._simd.pinned import pin
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.calibration import Calibration
from streamreg.forecast.kriging import (
    MEMORY,
    NEIGHBOURS,
    CovarianceTable,
    Kriging,
    covariance_at,
    factor,
    solve,
)
from streamreg.forecast.plan import (
    ForecastPlan,
    ForecastRows,
    joined,
    new_forecasts,
    restore_all,
    saved_arrays,
)

_WIDEST_HOLE = 4.0  # a longer step between packets leaves the grid missing
_WATCHED = 16  # channels that the covariance comes from
_EARLIER = 24  # points whose forecasts help to move the latest
_FORECAST_NOISE = 0.1  # over that of a packet
_LOST = 1e12  # the noise of a packet that is missing
_LATER = 2  # horizons beyond each, likewise
_PAUSE = 96  # a longer step between packets is crossed without them
_FIRST_STRIDE = 32  # packets between two lessons in the spectrum: at first, and in the end
_LAST_STRIDE = 512
_OPENING = 256  # packets
_STENCIL = _EARLIER + 1 + _LATER
_TAKEN, _MADE = range(2)
_UNSAVED = "covariance", "slots", "watched", "known", "noise", "weights", "system"


class EvenForecaster(Protocol):
    def run(self, samples: Array) -> ForecastRows: ...

    def skip(self, count: int) -> None: ...

    def revise(self, samples: Array) -> None: ...


def stencils(horizons: Ints) -> Ints:
    """(horizons, points): the whole horizons from which each is moved."""
    return np.asarray(horizons[:, None] + np.arange(_LATER + 1))


class _Work(NamedTuple):
    covariance: CovarianceTable
    slots: Ints
    """(horizons, 1 + later): where their `stencils` are among the plan's horizons."""
    watched: Ints
    counts: Ints
    """Of the packets `_TAKEN`, and of the points `_MADE`."""
    positions: Floats
    """A ring, of the latest packets."""
    packets: Array
    """(ring, channels)"""
    points: Array
    """(ring, watched channels)"""
    last: ForecastRows
    """One row, made at the last point."""
    earlier: Array
    """(channels, horizons, points): the forecasts made before that, oldest first."""
    known: Floats
    """This and the rest are room for kriging."""
    noise: Floats
    weights: Array
    system: Array


class Regrid:
    """Positions count points of the grid from the first packet."""

    def __init__(
        self, plan: ForecastPlan, horizons: Ints, channels: int, even: EvenForecaster
    ) -> None:
        """`plan` is that of `even`, whose horizons include the `stencils` of these."""
        self._plan = plan
        self._even = even
        self._shape = channels, len(horizons)
        self._kriging = Kriging(plan.real)
        watched = np.arange(0, channels, -(-channels // _WATCHED))
        self._calibration = Calibration(plan, watched)
        last = new_forecasts(1, channels, len(plan.horizons))
        for array in last:
            array.fill(0)
        room = max(*NEIGHBOURS, _STENCIL)
        work = _Work(
            self._kriging.covariance,
            np.searchsorted(plan.horizons, stencils(horizons)),
            watched,
            np.zeros(2, np.int64),
            np.full(_OPENING, -1e6),
            np.full((_OPENING, channels), np.nan, complex),
            np.full((MEMORY, len(watched)), np.nan, complex),
            last,
            np.full((*self._shape, _EARLIER), np.nan, complex),
            np.empty(room),
            np.empty(room),
            np.empty(room, complex),
            np.empty((room + 1, room), complex),
        )
        self._work = pin(work)
        self._saved = saved_arrays(work, without=_UNSAVED)
        self._counts = self._work.counts

    def steps(self, positions: Floats) -> Floats:
        """To each of the next packets from the one before."""
        steps = positions - self._work.positions[(self._counts.item(_TAKEN) - 1) % _OPENING]
        if len(positions) > 1:
            steps[1:] = np.diff(positions)
        return np.asarray(steps)

    def run(self, packets: Array, positions: Floats) -> ForecastRows:
        """Forecast for each horizon after each of the next packets (time, channels)."""
        parts = []
        done = 0
        while done < len(packets):
            taken = self._counts.item(_TAKEN)
            stride = min(max(1 << taken.bit_length() >> 2, _FIRST_STRIDE), _LAST_STRIDE)
            if taken and taken % stride == 0:
                self._learn()
                if taken <= _OPENING:
                    self._remake_opening()
            self._cross_gap(round(positions.item(done)))
            stop = min(done + stride - taken % stride, len(packets))
            if stop - done > 1 and (pauses := np.diff(positions[done:stop]) > _PAUSE).any():
                stop = done + int(pauses.argmax()) + 1
            parts.append(self._forecast(packets[done:stop], positions[done:stop]))
            done = stop
        return joined(parts)

    def _latest_points(self) -> Ints:
        made = self._counts.item(_MADE)
        return np.arange(max(made - MEMORY, 0), made)

    def _learn(self) -> None:
        self._kriging.learn(self._work.points[self._latest_points() % MEMORY])

    def _remake_opening(self) -> None:
        """From the packets on both sides of each point. Better points give a better spectrum."""
        taken = self._counts.item(_TAKEN)
        points = self._latest_points()
        later = np.searchsorted(self._work.positions[:taken], points)
        values = np.empty((len(points), self._shape[0]), complex)
        for _ in range(2):
            neighbours = self._work.covariance.neighbours.item(0)
            starts = (later - neighbours // 2).clip(0, taken - neighbours)
            _remake(self._work, points, starts, values)
            self._learn()
        self._even.revise(values)

    def _cross_gap(self, point: int) -> None:
        """Pass over the points before this one, if they are too many to be near any packet."""
        gap = point - self._counts.item(_MADE)
        if gap <= 2 * _WIDEST_HOLE:
            return
        self._work.points[np.arange(point - min(gap, MEMORY), point) % MEMORY] = np.nan
        self._counts[_MADE] = point
        self._calibration.forget_pending()
        filled = min(gap, self._plan.reach)
        for start in range(0, filled, MEMORY):
            missing = np.full((min(filled - start, MEMORY), self._shape[0]), np.nan + 0j)
            self._moved(self._even.run(missing), np.empty(0))
        if gap > filled:
            self._even.skip(gap - filled)

    def _forecast(self, packets: Array, positions: Floats) -> ForecastRows:
        first = self._counts.item(_MADE)
        count = round(positions.item(-1)) + 1 - first
        values = np.empty((count, self._shape[0]), complex)
        own = np.empty(count, bool)
        _to_grid(self._work, packets, positions, values, own)
        made = self._even.run(values) if count else self._work.last.rows(slice(0))
        self._calibration.run(made, values, own, first)
        return self._moved(made, positions)

    def _moved(self, made: ForecastRows, positions: Floats) -> ForecastRows:
        out = new_forecasts(len(positions), *self._shape)
        _to_packets(self._work, made[:], positions, out[:])
        return out

    def get_state(self) -> State:
        return self._saved | self._kriging.get_state() | self._calibration.get_state()

    def set_state(self, state: State) -> None:
        restore_all(self._saved, state)
        self._kriging.set_state(state)
        self._calibration.set_state(state)


@lean_kernel
def _to_grid(work: _Work, packets: Array, positions: Floats, values: Array, own: Array) -> None:
    """Take packets. A point is made as soon as one is nearer to it than to any point before.

    `own` is filled in: whether each point has a packet of its own.
    """
    counts = work.counts
    first = counts[_MADE]
    for row, position in enumerate(positions):
        place = counts[_TAKEN] % _OPENING
        work.positions[place] = position
        for c in range(packets.shape[1]):
            work.packets[place, c] = packets[row, c]
        counts[_TAKEN] += 1
        while counts[_MADE] <= np.rint(position) and counts[_MADE] - first < len(values):
            point = counts[_MADE]
            start = counts[_TAKEN] - work.covariance.neighbours[0]
            own[point - first] = _make_point(work, point, start, values[point - first])
            counts[_MADE] += 1


@lean_kernel
def _remake(work: _Work, points: Ints, starts: Ints, values: Array) -> None:
    for row, point in enumerate(points):
        _make_point(work, point, starts[row], values[row])


@bare
def _make_point(work: _Work, point: int, start: int, values: Array) -> bool:
    """Fill in each channel's value, from packet `start` on. True if a packet is the point's own."""
    neighbours = work.covariance.neighbours[0]
    offsets = work.known[:neighbours]
    weights = work.weights[:neighbours]
    nearest = 0
    hole = 0.0
    for k in range(neighbours):
        place = (start + k) % _OPENING
        offsets[k] = work.positions[place] - point
        work.noise[k] = _LOST if _is_lost(work.packets[place]) else work.covariance.noise[0]
        nearest = k if abs(offsets[k]) < abs(offsets[nearest]) else nearest
        if k and offsets[k - 1] <= 0 < offsets[k]:
            hole = offsets[k] - offsets[k - 1]
    between = abs(offsets[nearest]) > 0.5
    for k in range(neighbours):
        weights[k] = covariance_at(work.covariance, -offsets[k])
        # A point with no packet of its own would share another's noise, so it is kriged alone.
        if not between:
            weights[k] -= covariance_at(work.covariance, offsets[nearest] - offsets[k])
    factor(work.covariance, offsets, work.noise, work.system)
    solve(work.system, weights)
    for c in range(len(values)):
        anchor = work.packets[(start + nearest) % _OPENING, c]
        change = 0j
        moved = 0j
        for k in range(neighbours - 1, -1, -1):
            change = _present_or(work.packets[(start + k) % _OPENING, c] - anchor, change)
            moved += weights[k] * change
        values[c] = np.nan if between and hole > _WIDEST_HOLE else anchor + moved
    for k, c in enumerate(work.watched):
        work.points[point % MEMORY, k] = values[c]
    return not between


@lean_kernel
def _to_packets(work: _Work, made: ForecastRows, positions: Floats, out: ForecastRows) -> None:
    """From the forecasts `made` at the latest points, to those for packets at these positions."""
    known = work.known[:_STENCIL]
    weights = work.weights[:_STENCIL]
    for k in range(_STENCIL):
        known[k] = k - _EARLIER
        work.noise[k] = work.covariance.noise[0] * _FORECAST_NOISE
    factor(work.covariance, known, work.noise, work.system)
    first = work.counts[_MADE] - len(made.prediction)
    done = 0
    for row in range(len(made.prediction) + 1):
        while done < len(positions) and np.rint(positions[done]) < first + row:
            offset = positions[done] - np.rint(positions[done])
            for k in range(_STENCIL):
                weights[k] = covariance_at(work.covariance, offset - known[k])
                weights[k] -= covariance_at(work.covariance, -known[k])
            solve(work.system, weights)
            _move_last(work, out, done)
            done += 1
        if row < len(made.prediction):
            _keep_as_last(work, made, row)


@bare
def _move_last(work: _Work, out: ForecastRows, row: int) -> None:
    """Write a row: the last point's forecasts, moved by the `weights`."""
    last = work.last
    for c in range(last.prediction.shape[1]):
        for horizon, slots in enumerate(work.slots):
            anchor = last.prediction[0, c, slots[0]]
            change = 0j
            moved = 0j
            for k in range(_STENCIL - 1, -1, -1):
                if k < _EARLIER:
                    value = work.earlier[c, horizon, k]
                else:
                    value = last.prediction[0, c, slots[k - _EARLIER]]
                change = _present_or(value - anchor, change)
                moved += work.weights[k] * change
            out.prediction[row, c, horizon] = anchor + moved
            _copy(last.errors[0, c, slots[0]], out.errors[row, c, horizon])
        _copy(last.marks[0, c], out.marks[row, c])


@bare
def _keep_as_last(work: _Work, made: ForecastRows, row: int) -> None:
    last = work.last
    for c in range(last.prediction.shape[1]):
        for horizon, slots in enumerate(work.slots):
            earlier = work.earlier[c, horizon]
            _copy(earlier[1:], earlier)
            earlier[-1] = last.prediction[0, c, slots[0]]
        for slot in range(last.prediction.shape[2]):
            last.prediction[0, c, slot] = made.prediction[row, c, slot]
            _copy(made.errors[row, c, slot], last.errors[0, c, slot])
        _copy(made.marks[row, c], last.marks[0, c])


@bare
def _copy(source: Array, target: Array) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@bare
def _present_or(change: complex, later: complex) -> complex:
    """A change that is missing is taken to be as the next one."""
    return change if change == change else later


@bare
def _is_lost(packet: Array) -> bool:
    present = 0
    for value in packet:
        present += value == value
    return present == 0
