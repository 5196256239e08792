"""Error bars for packets, from those for the points of a grid.

A point with no packet of its own is kriged, which smooths its noise away. Where packets come in
bursts most points are such, and their errors understate those of a packet.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, lean_kernel
from streamreg._simd.pinned import pin
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.plan import STD, ForecastPlan, ForecastRows, restore_all, saved_arrays

_FADING = 1 - 1 / 256  # from one point to the next
_LARGEST = 25.0  # squared error, over the variance
_PRESUMED = 8.0  # errors that show no difference
_ALL, _OWN = range(2)


class _Work(NamedTuple):
    horizons: Ints
    watched: Ints
    pending: Array
    """(ring, watched channels, horizons, 2): forecasts and their std, as they await their point."""
    sums: Floats
    """(horizons, 2, 2): over `_ALL` points and those with their `_OWN` packet, the squared errors
    in units of their variance, and their count."""


class Calibration:
    def __init__(self, plan: ForecastPlan, watched: Ints) -> None:
        slots = len(plan.horizons)
        pending = np.full((plan.farthest + 1, len(watched), slots, 2), np.nan, complex)
        work = _Work(plan.horizons, watched, pending, np.zeros((slots, 2, 2)))
        self._work = pin(work)
        self._saved = saved_arrays(work, without=("horizons", "watched"))

    def run(self, made: ForecastRows, points: Array, own: Array, first: int) -> None:
        """Widen the bars `made` at points (time, channels), from number `first`."""
        _widen(self._work, made[:], points, own, first)

    def forget_pending(self) -> None:
        self._work.pending[:] = np.nan

    def get_state(self) -> State:
        return dict(self._saved)

    def set_state(self, state: State) -> None:
        restore_all(self._saved, state)


@lean_kernel
def _widen(work: _Work, made: ForecastRows, points: Array, own: Array, first: int) -> None:
    ring = len(work.pending)
    for row in range(len(points)):
        for slot, horizon in enumerate(work.horizons):
            sums = work.sums[slot]
            squares = 0.0
            count = 0
            for k, c in enumerate(work.watched):
                latest = work.pending[(first + row) % ring, k, slot]
                latest[0] = made.prediction[row, c, slot]
                latest[1] = made.errors[row, c, slot, STD]
                (forecast, std) = work.pending[(first + row - horizon) % ring, k, slot]
                square = abs2(points[row, c] - forecast) / abs2(std)
                if horizon > 0 and square > 0:
                    squares += min(square, _LARGEST)
                    count += 1
            for kind in (_ALL, _OWN):
                counts = kind == _ALL or own[row]
                sums[kind, 0] = _FADING * sums[kind, 0] + counts * squares
                sums[kind, 1] = _FADING * sums[kind, 1] + counts * count
            of_all = (sums[_ALL, 0] + _PRESUMED) / (sums[_ALL, 1] + _PRESUMED)
            of_own = (sums[_OWN, 0] + _PRESUMED) / (sums[_OWN, 1] + _PRESUMED)
            for c in range(points.shape[1] if of_own > of_all else 0):
                made.errors[row, c, slot, STD] *= math.sqrt(of_own / of_all)
