"""Uneven times: from packets to an even grid, and from its forecasts back to the packets.

A point of the grid takes the nearest packet, moved by how much the signal changed between the two
times. That change is found by ordinary kriging (Cressie, 1993) from the latest packets, with a
covariance learned from the grid. So the noise stays white, and even packets are taken as they are.
"""

from typing import Protocol

import numpy as np
import scipy.fft

from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.plan import Forecasts, Plan, joined, new_forecasts, restore_all
from streamreg.linalg.spectrum import squared

_NEIGHBOURS = 16  # packets
_WIDEST_HOLE = 4.0  # a longer step between packets leaves the grid missing
_RING = 256  # points of the grid that the covariance comes from
_WATCHED = 16  # channels, likewise
_FINENESS = 128  # entries of its table for each point
_RANGE = 96  # points that the table spans
_QUIETEST = 1e-4  # the least share of noise: the table is no more exact


class EvenForecaster(Protocol):
    def run(self, samples: Array) -> Forecasts: ...

    def skip(self, count: int) -> None: ...


def stencils(horizons: Ints, real: bool) -> Ints:
    """(horizons, points): the whole horizons around each. Those of a forecast all lie ahead."""
    around = 2 if real else 1  # a real tone has two frequencies
    middles = np.where(horizons > 0, np.maximum(horizons, around + 1), horizons)
    return np.asarray(middles[:, None] + np.arange(-around, around + 1))


class Regrid:
    """Positions count points of the grid from the first packet."""

    def __init__(self, plan: Plan, horizons: Ints, channels: int, even: EvenForecaster) -> None:
        """`plan` is that of `even`, whose horizons include the `stencils` of these."""
        self._plan = plan
        self._even = even
        self._horizons = horizons
        self._stencils = stencils(horizons, plan.real)
        self._slots = np.searchsorted(plan.horizons, self._stencils)
        self._own_slots = np.searchsorted(plan.horizons, horizons)
        self._watched = np.arange(0, channels, -(-channels // _WATCHED))
        self._counts = np.zeros(2, np.int64)
        """Of the packets taken, and of the points made."""
        self._positions = np.full(_NEIGHBOURS - 1, -1e6)
        self._packets = np.full((_NEIGHBOURS - 1, channels), np.nan, complex)
        self._ring = np.full((_RING, len(self._watched)), np.nan, complex)
        self._last = new_forecasts(1, channels, len(plan.horizons))
        for array in self._last:
            array.fill(0)
        # Until it is learned: a flat spectrum to a fifth of the sample rate, and a little noise.
        self._table = np.sinc(0.4 * np.arange(_RANGE * _FINENESS + 1) / _FINENESS).astype(complex)
        self._noise = np.array([0.02])

    def steps(self, positions: Floats) -> Floats:
        """To each of the next packets from the one before."""
        return np.diff(positions, prepend=self._positions[-1])

    def run(self, packets: Array, positions: Floats) -> Forecasts:
        """Forecast for each horizon after each of the next packets (time, channels)."""
        parts = []
        while len(packets):
            taken = int(self._counts[0])
            stride = min(max(1 << taken.bit_length() >> 1, 32), _RING)
            if taken % stride == 0:
                self._learn_covariance()
            self._cross_gap(round(positions[0]))
            count = stride - taken % stride
            breaks = np.flatnonzero(np.diff(positions[:count]) > _RANGE)
            count = breaks[0] + 1 if len(breaks) else count
            parts.append(self._forecast(packets[:count], positions[:count]))
            packets = packets[count:]
            positions = positions[count:]
        return joined(parts)

    def _cross_gap(self, point: int) -> None:
        """Pass over the points before this one, if they are too many to be near any packet."""
        gap = point - int(self._counts[1])
        if gap <= 2 * _WIDEST_HOLE:
            return
        filled = min(gap, self._plan.reach)
        for start in range(0, filled, _RING):
            self._feed(np.full((min(filled - start, _RING), self._packets.shape[1]), np.nan + 0j))
        if gap > filled:
            self._even.skip(gap - filled)
            self._ring[:] = np.nan
            self._counts[1] += gap - filled

    def _feed(self, values: Array) -> Forecasts:
        self._ring = np.vstack([self._ring, values[:, self._watched]])[-_RING:]
        self._counts[1] += len(values)
        return self._even.run(values)

    def _forecast(self, packets: Array, positions: Floats) -> Forecasts:
        points = np.rint(positions).astype(np.int64)
        first = int(self._counts[1])
        every_position = np.append(self._positions, positions)
        every_packet = np.vstack([self._packets, packets])
        self._positions = every_position[1 - _NEIGHBOURS :].copy()
        self._packets = every_packet[1 - _NEIGHBOURS :].copy()
        self._counts[0] += len(packets)

        made = self._last
        if len(new := np.arange(first, points[-1] + 1)):
            # A point is made as soon as a packet is nearer to it than to any point before.
            rows = np.searchsorted(points, new)[:, None] + np.arange(_NEIGHBOURS)
            values = self._values(every_packet[rows], every_position[rows] - new[:, None])
            made = joined([made, self._feed(values)])
            self._last = made.rows(np.array([-1]))
        return self._moved(made.rows(points - first + 1), positions - points)

    def _values(self, packets: Array, offsets: Floats) -> Array:
        """At points of the grid, from packets (points, neighbours, channels), oldest first."""
        points = np.arange(len(packets))
        absent = np.isnan(packets)
        lost = np.asarray(absent.all(axis=2))
        nearest = np.abs(offsets).argmin(axis=1)
        anchor = packets[points, nearest]
        distance = offsets[points, nearest]
        between = np.abs(distance) > 0.5
        weights = self._kriging(offsets, lost, np.column_stack([0 * distance, distance]))
        # A point with no packet of its own would share another's noise, so it is kriged alone.
        weights = weights[..., 0] - np.where(between[:, None], 0, weights[..., 1])
        changes = packets - anchor[:, None]
        for k in reversed(range(_NEIGHBOURS) if absent.any() else ()):
            newer = changes[:, k + 1] if k + 1 < _NEIGHBOURS else 0
            changes[:, k] = np.where(absent[:, k], newer, changes[:, k])
        values: Array = anchor + (weights[:, None] @ changes)[:, 0]
        values[between & (offsets[:, -1] - offsets[:, -2] > _WIDEST_HOLE)] = np.nan
        return values

    def _moved(self, made: Forecasts, offsets: Floats) -> Forecasts:
        """From forecasts at the grid's points to those for packets that are this much later."""
        prediction = made.prediction[..., self._own_slots]
        for slot, horizon in enumerate(self._horizons):
            known = np.tile(self._stencils[slot] - horizon, (len(offsets), 1))
            wanted = np.column_stack([offsets, 0 * offsets])
            weights = self._kriging(known, np.zeros(known.shape, bool), wanted, exact=True)
            changes = made.prediction[..., self._slots[slot]] - prediction[..., [slot]]
            prediction[..., slot] += (changes @ (weights[..., :1] - weights[..., 1:]))[..., 0]
        return Forecasts(prediction, made.errors[:, :, self._own_slots], made.marks)

    def _kriging(self, known: Array, lost: Array, wanted: Floats, *, exact: bool = False) -> Array:
        """Weights (rows, known, wanted) of the values at some positions, for those at others."""
        unknown_mean = 100.0
        system = self._covariance(known[:, None, :] - known[:, :, None]) + unknown_mean
        noise = self._noise[0] * (0.1 if exact else 1.0) + _QUIETEST
        diagonal = np.arange(known.shape[1])
        system[:, diagonal, diagonal] += np.where(lost, 1e12, noise)
        right = self._covariance(wanted[:, None, :] - known[:, :, None]) + unknown_mean
        weights = np.linalg.solve(system, right)
        return weights.real if self._plan.real else weights

    def _covariance(self, lags: Array) -> Array:
        """`E y(t + lag) conj(y(t))` of the signal, whose power is 1."""
        places = np.minimum(np.abs(lags), _RANGE) * _FINENESS
        below = np.minimum(places.astype(np.int64), len(self._table) - 2)
        values = self._table[below] + (places - below) * (
            self._table[below + 1] - self._table[below]
        )
        return np.where(lags < 0, values.conj(), values) * (np.abs(lags) < _RANGE)

    def _learn_covariance(self) -> None:
        ring = self._ring[max(_RING - int(self._counts[1]), 0) :]
        present = ~np.isnan(ring)
        if np.count_nonzero(present.any(axis=1)) < 24:
            return
        values = np.where(present, ring, 0)
        values -= present * values.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
        values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
        taper = np.sin((np.arange(len(ring)) + 0.5) * (np.pi / len(ring)))
        power = squared(scipy.fft.fft(values * taper[:, None], _RING, axis=0)).sum(axis=1)
        power = np.convolve(np.tile(power, 3), np.ones(5), "same")[_RING : 2 * _RING]
        floor = np.median(power)
        signal = np.where(power > 3 * floor, power - floor, 0)
        if not signal.any():
            self._noise[0] = 10.0
            return
        padded = np.zeros(_RING * _FINENESS)
        padded[np.arange(-_RING // 2, _RING // 2)] = scipy.fft.fftshift(signal / signal.sum())
        # Bohman's window ends the covariance at the table's end, and keeps it positive definite.
        lags = np.linspace(0, 1, len(self._table))
        ending = (1 - lags) * np.cos(np.pi * lags) + np.sin(np.pi * lags) / np.pi
        self._table[:] = scipy.fft.rfft(padded)[: len(lags)].conj() * ending
        self._noise[0] = floor * _RING / signal.sum()

    def get_state(self) -> State:
        return {
            "counts": self._counts,
            "positions": self._positions,
            "packets": self._packets,
            "ring": self._ring,
            "table": self._table,
            "noise": self._noise,
            **self._last._asdict(),
        }

    def set_state(self, state: State) -> None:
        restore_all(self.get_state(), state)
