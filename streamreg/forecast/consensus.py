"""Two forecasts of all channels, mixed in one proportion for each horizon.

As in `blend`, it comes from a regression of the first's errors on their difference. All channels
give evidence for it, so it is steadier and can follow a change sooner.
"""

from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, lean_kernel
from streamreg._simd.pinned import pin
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.plan import ForecastPlan, restore_all

_ERRORS = 2048  # of all channels together, that the proportion rests on
_SHORTEST_MEMORY = 32
_WILD = 1e12  # a squared error, over the noise's
_CROSS, _DISTANCE = range(2)


class _Work(NamedTuple):
    horizons: Ints
    fading: Floats
    """(horizons,)"""
    pending: Array
    """(ring, channels, horizons, 2): both forecasts, as they await their sample."""
    sums: Floats
    """(horizons, 2)"""


class Consensus:
    def __init__(self, plan: ForecastPlan, channels: int) -> None:
        slots = len(plan.horizons)
        memory = np.maximum(4 * plan.horizons, max(_ERRORS // channels, _SHORTEST_MEMORY))
        pending = np.full((plan.farthest + 1, channels, slots, 2), np.nan, complex)
        self._work = pin(_Work(plan.horizons, 1 - 1 / memory, pending, np.zeros((slots, 2))))

    def run(self, first: Array, second: Array, samples: Array, gains: Floats, start: int) -> None:
        """Replace the `first` forecasts (time, channels, horizons) by the mixture.

        Where one is NaN, the other stands. `gains` put the channels in units of their noise.
        """
        _mix(self._work, (first, second), samples, gains, start)

    def forget(self) -> None:
        self._work.pending[:] = np.nan
        self._work.sums[:] = 0

    def get_state(self) -> State:
        return {"pending": self._work.pending, "sums": self._work.sums}

    def set_state(self, state: State) -> None:
        restore_all(self.get_state(), state)


@lean_kernel
def _mix(work: _Work, both: tuple[Array, Array], samples: Array, gains: Floats, start: int) -> None:
    (first, second) = both
    ring = len(work.pending)
    for row in range(len(samples)):
        made = work.pending[(start + row) % ring]
        for slot, horizon in enumerate(work.horizons):
            due = work.pending[(start + row - horizon) % ring]
            sums = work.sums[slot]
            sums[_CROSS] *= work.fading[slot]
            sums[_DISTANCE] *= work.fading[slot]
            for c in range(len(gains) if horizon > 0 else 0):
                error = (samples[row, c] - due[c, slot, 0]) * gains[c]
                apart = (due[c, slot, 1] - due[c, slot, 0]) * gains[c]
                if abs2(error) + abs2(apart) < _WILD:
                    sums[_CROSS] += (error * apart.conjugate()).real
                    sums[_DISTANCE] += abs2(apart)
            share = min(max(sums[_CROSS] / (sums[_DISTANCE] + 1e-300), 0.0), 1.0)
            for c in range(len(gains)):
                one = made[c, slot, 0] = first[row, c, slot]
                other = made[c, slot, 1] = second[row, c, slot]
                if other == other:
                    first[row, c, slot] = one + share * (other - one) if one == one else other
