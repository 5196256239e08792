"""Uneven times: from packets to an even grid, and from its forecasts back to the packets.

A point of the grid takes the nearest packet, moved by how much the signal changed between the two
times. That change is found by `kriging` from the latest packets. So the noise stays white, and even
packets are taken as they are. The first points are made before the spectrum is known, so they are
made again in hindsight.

A packet's forecast is moved back likewise. The forecasts made at earlier points say what the signal
does before its time, and two more horizons what it does after.
"""

from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.kriging import MEMORY, Kriging
from streamreg.forecast.plan import ForecastPlan, Forecasts, joined, new_forecasts, restore_all

_NEIGHBOURS = 16  # packets
_WIDEST_HOLE = 4.0  # a longer step between packets leaves the grid missing
_WATCHED = 16  # channels that the covariance comes from
_EARLIER = 12  # points whose forecasts help to move the latest
_FORECAST_NOISE = 0.1  # over that of a packet
_LOST = 1e12  # the noise of a packet that is missing
_LATER = 2  # horizons beyond each, likewise
_PAUSE = 96  # a longer step between packets is crossed without them
_FIRST_STRIDE = 32  # packets between two lessons in the spectrum: at first, and in the end
_LAST_STRIDE = 256
_OPENING = 256  # packets


class EvenForecaster(Protocol):
    def run(self, samples: Array) -> Forecasts: ...

    def skip(self, count: int) -> None: ...

    def revise(self, samples: Array) -> None: ...


def stencils(horizons: Ints) -> Ints:
    """(horizons, points): the whole horizons from which each is moved."""
    return np.asarray(horizons[:, None] + np.arange(_LATER + 1))


class Regrid:
    """Positions count points of the grid from the first packet."""

    def __init__(
        self, plan: ForecastPlan, horizons: Ints, channels: int, even: EvenForecaster
    ) -> None:
        """`plan` is that of `even`, whose horizons include the `stencils` of these."""
        self._plan = plan
        self._even = even
        self._slots = np.searchsorted(plan.horizons, stencils(horizons))
        self._own_slots = np.searchsorted(plan.horizons, horizons)
        self._watched = np.arange(0, channels, -(-channels // _WATCHED))
        self._counts = np.zeros(2, np.int64)
        """Of the packets taken, and of the points made."""
        self._positions = np.full(_OPENING, -1e6)
        self._packets = np.full((_OPENING, channels), np.nan, complex)
        self._ring = np.full((MEMORY, len(self._watched)), np.nan, complex)
        self._last = new_forecasts(1, channels, len(plan.horizons))
        for array in self._last:
            array.fill(0)
        self._earlier = np.full((_EARLIER, channels, len(horizons)), np.nan, complex)
        """The forecasts made at the points before the last."""
        self._kriging = Kriging(plan.real)

    def steps(self, positions: Floats) -> Floats:
        """To each of the next packets from the one before."""
        return np.diff(positions, prepend=self._positions[-1])

    def run(self, packets: Array, positions: Floats) -> Forecasts:
        """Forecast for each horizon after each of the next packets (time, channels)."""
        parts = []
        while len(packets):
            taken = int(self._counts[0])
            stride = min(max(1 << taken.bit_length() >> 2, _FIRST_STRIDE), _LAST_STRIDE)
            if taken and taken % stride == 0:
                self._learn()
                if taken <= _OPENING:
                    self._remake_opening()
            self._cross_gap(round(positions[0]))
            count = stride - taken % stride
            breaks = np.flatnonzero(np.diff(positions[:count]) > _PAUSE)
            count = breaks[0] + 1 if len(breaks) else count
            parts.append(self._forecast(packets[:count], positions[:count]))
            packets = packets[count:]
            positions = positions[count:]
        return joined(parts)

    @property
    def _kept(self) -> int:
        """How many packets: all of the opening, and then only those that the next point needs."""
        return _OPENING if self._counts[0] <= _OPENING else _NEIGHBOURS - 1

    def _learn(self) -> None:
        self._kriging.learn(self._ring[max(MEMORY - int(self._counts[1]), 0) :])

    def _remake_opening(self) -> None:
        """From the packets on both sides of each point. Better points give a better spectrum."""
        made = int(self._counts[1])
        points = np.arange(max(made - MEMORY, 0), made)
        starts = np.searchsorted(self._positions, points) - _NEIGHBOURS // 2
        starts = starts.clip(_OPENING - self._counts[0], _OPENING - _NEIGHBOURS)
        rows = starts[:, None] + np.arange(_NEIGHBOURS)
        for _ in range(2):
            values = self._values(self._packets[rows], self._positions[rows] - points[:, None])
            self._ring[-len(points) :] = values[:, self._watched]
            self._learn()
        self._even.revise(values)

    def _cross_gap(self, point: int) -> None:
        """Pass over the points before this one, if they are too many to be near any packet."""
        gap = point - int(self._counts[1])
        if gap <= 2 * _WIDEST_HOLE:
            return
        filled = min(gap, self._plan.reach)
        for start in range(0, filled, MEMORY):
            self._feed(np.full((min(filled - start, MEMORY), self._packets.shape[1]), np.nan + 0j))
        if gap > filled:
            self._even.skip(gap - filled)
            self._ring[:] = np.nan
            self._counts[1] += gap - filled

    def _feed(self, values: Array) -> tuple[Forecasts, Array]:
        """The forecasts at the last point and at these new ones, and the `earlier` ones of each."""
        self._ring = np.vstack([self._ring, values[:, self._watched]])[-MEMORY:]
        self._counts[1] += len(values)
        made = joined([self._last, self._even.run(values)]) if len(values) else self._last
        own = np.vstack([self._earlier, made.prediction[..., self._own_slots]])
        self._last = made.rows(np.array([-1]))
        self._earlier = own[-1 - _EARLIER : -1].copy()
        return made, sliding_window_view(own, _EARLIER, axis=0)

    def _forecast(self, packets: Array, positions: Floats) -> Forecasts:
        points = np.rint(positions).astype(np.int64)
        first = int(self._counts[1])
        every_position = np.append(self._positions, positions)
        every_packet = np.vstack([self._packets, packets])
        self._counts[0] += len(packets)
        self._positions = every_position[-self._kept :].copy()
        self._packets = every_packet[-self._kept :].copy()

        # A point is made as soon as a packet is nearer to it than to any point before.
        new = np.arange(first, points[-1] + 1)
        latest = np.searchsorted(points, new) - len(points)
        near = latest[:, None] + np.arange(1 - _NEIGHBOURS, 1)
        values = self._values(every_packet[near], every_position[near] - new[:, None])
        (made, earlier) = self._feed(values)
        rows = points - first + 1
        return self._moved(made.rows(rows), earlier[rows], positions - points)

    def _values(self, packets: Array, offsets: Floats) -> Array:
        """At points of the grid, from packets (points, neighbours, channels), oldest first."""
        points = np.arange(len(packets))
        lost = np.isnan(packets).all(axis=2)
        nearest = np.abs(offsets).argmin(axis=1)
        anchor = packets[points, nearest]
        distance = offsets[points, nearest]
        between = np.abs(distance) > 0.5
        noise = np.where(lost, _LOST, self._kriging.noise)
        weights = self._kriging.weights(offsets, noise, np.column_stack([0 * distance, distance]))
        # A point with no packet of its own would share another's noise, so it is kriged alone.
        weights = weights[..., 0] - np.where(between[:, None], 0, weights[..., 1])
        changes = _filled(packets - anchor[:, None], axis=1)
        values: Array = anchor + (weights[:, None] @ changes)[:, 0]
        after = (offsets > 0).argmax(axis=1)
        hole = offsets[points, after] - offsets[points, after - 1]
        values[between & (hole > _WIDEST_HOLE)] = np.nan
        return values

    def _moved(self, made: Forecasts, earlier: Array, offsets: Floats) -> Forecasts:
        """From forecasts at the grid's points to those for packets that are this much later.

        `earlier` is (packets, channels, horizons, points before).
        """
        prediction = made.prediction[..., self._own_slots]
        values = np.concatenate([earlier, made.prediction[..., self._slots]], axis=-1)
        changes = _filled(values - prediction[..., None], axis=-1)
        known = np.arange(-_EARLIER, _LATER + 1)
        noise = self._kriging.noise * _FORECAST_NOISE
        weights = self._kriging.weights(known[None], noise, np.append(offsets, 0)[None])[0].T
        prediction += (changes @ (weights[:-1] - weights[-1])[:, None, :, None])[..., 0]
        return Forecasts(prediction, made.errors[:, :, self._own_slots], made.marks)

    def _arrays(self) -> dict[str, Array]:
        return {
            "counts": self._counts,
            "positions": self._positions,
            "packets": self._packets,
            "ring": self._ring,
            "earlier": self._earlier,
            **self._last._asdict(),
        }

    def get_state(self) -> State:
        return self._arrays() | self._kriging.get_state()

    def set_state(self, state: State) -> None:
        restore_all({"counts": self._counts}, state)
        self._positions = self._positions[: self._kept]
        self._packets = self._packets[: self._kept]
        restore_all(self._arrays(), state)
        self._kriging.set_state(state)


def _filled(changes: Array, axis: int) -> Array:
    """In place: one that is missing is as the next along the axis, or 0."""
    if np.isnan(changes).any():
        later = 0j
        for values in np.moveaxis(changes, axis, 0)[::-1]:
            np.copyto(values, later, where=np.isnan(values))
            later = values
    return changes
