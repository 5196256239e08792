"""Forecasts' error bars, widened by how far recent forecasts missed.

A fit at steady frequencies cannot tell how far a tone will have moved, as in a run-up.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, kernel, lean_kernel
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.bars import surplus

_FEWEST = 16  # forecasts in the record's memory, or a window's if that is more
_LONGEST = 4  # windows ahead, beyond which a forecast is not waited for
_WORST = 9.0  # times the recent squared errors: a step must not widen the bars for long


class Record(NamedTuple):
    horizons: Ints
    hop: int
    memory: int
    made: Ints
    """The index of each row that waits for its samples. Its slot is its number, wrapped."""
    predictions: Array
    """As (slots, channels, horizons)."""
    variances: Floats
    misses: Floats
    """As (channels, horizons): the fading mean of squared errors over their variances."""

    @classmethod
    def blank(cls, horizons: Ints, hop: int, window: int, like: Array) -> "Record":
        """For samples `like` those of one instant."""
        slots = min(max(horizons.max(), 0), _LONGEST * window) // hop + 1
        shape = slots, len(like), len(horizons)
        return cls(
            horizons=horizons,
            hop=hop,
            memory=max(window // hop, _FEWEST),
            made=np.full(slots, -1),
            predictions=np.zeros(shape, like.dtype),
            variances=np.zeros(shape),
            misses=np.ones(shape[1:]),
        )

    def arrays(self) -> dict[str, Array]:
        """Those that change."""
        return {
            name: getattr(self, name) for name in ("made", "predictions", "variances", "misses")
        }

    def widening(self, steps: Floats) -> Floats:
        """As (steps, channels): the factor on the bars, interpolated between the horizons."""
        horizons, places = np.unique(self.horizons, return_index=True)
        factors = _factors(self.misses)[:, places]
        return np.array([np.interp(steps, horizons, each) for each in factors]).T


@kernel
def _factors(misses: Floats) -> Floats:
    factors = np.empty_like(misses)
    for place, miss in np.ndenumerate(misses):
        factors[place] = math.sqrt(1 + surplus(miss, 1.0))
    return factors


@lean_kernel
def widen(record: Record, kept: Array, start: int, predictions: Array, std: Floats) -> None:
    """Score earlier forecasts on `kept` (channels, time), and widen the `std` of those among them.

    `start` is the first sample's index. The forecasts are as (rows, channels, horizons).
    """
    row = 0
    for now in range(start, start + kept.shape[1]):
        for place, horizon in enumerate(record.horizons):
            slot = (now - horizon) // record.hop % len(record.made)
            if not 0 < horizon <= now or record.made[slot] != now - horizon:
                continue
            for channel in range(len(kept)):
                error = kept[channel, now - start] - record.predictions[slot, channel, place]
                miss = abs2(error) / record.variances[slot, channel, place]
                mean = record.misses[channel, place]
                if miss == miss:
                    miss = min(miss, _WORST * max(mean, 1.0))
                    record.misses[channel, place] += (miss - mean) / record.memory
        if (now + 1) % record.hop:
            continue
        slot = now // record.hop % len(record.made)
        record.made[slot] = now
        for channel in range(len(kept)):
            for place in range(len(record.horizons)):
                record.predictions[slot, channel, place] = predictions[row, channel, place]
                record.variances[slot, channel, place] = std[row, channel, place] ** 2
                std[row, channel, place] *= math.sqrt(
                    1 + surplus(record.misses[channel, place], 1.0)
                )
        row += 1
