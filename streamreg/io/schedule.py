"""The times of the week at which a dated series never has a sample: weekends, or nights."""

import math
from typing import Self

import numpy as np

from streamreg.core.columns import Layout
from streamreg.core.types import Array

_WEEK = 7 * 86400
_MOST_SLOTS = _WEEK // 60
_FEWEST_WEEKS = 3
_FALSE_ALARMS = 0.05  # the slots that samples lost at random may be expected to leave empty


class WeeklySchedule:
    """Counts the samples of an even stream in each slot of the week."""

    def __init__(self, slots: int, channels: int, slack: int = 0) -> None:
        """`slack` is how many slots a change to or from summer time may move the schedule by."""
        self._counts = np.zeros((slots, channels), np.int32)
        self._slack = slack

    @classmethod
    def of(cls, layout: Layout, channels: int) -> Self | None:
        """None unless the samples are dated, and a week holds a whole number of them."""
        slots = _WEEK * layout.sample_rate
        if not (layout.start_time and 1 < slots < _MOST_SLOTS + 1):
            return None
        if not math.isclose(slots, round(slots)):
            return None
        has_summer = "/" in (layout.timezone or "")
        return cls(round(slots), channels, round(3600 * layout.sample_rate) * has_summer)

    def see(self, index: Array, present: Array) -> None:
        """`present` has a row for each index, and perhaps a column for each channel."""
        rows = present.reshape(len(index), self._counts.shape[1]).astype(np.int32)
        np.add.at(self._counts, index % len(self._counts), rows)

    def closed(self, index: Array) -> Array:
        """For each index and channel, whether its slot is empty too often for chance."""
        counts = self._counts
        weeks = counts.max(axis=0)
        chances = np.count_nonzero(counts, axis=0) * weeks
        loss = 1 - counts.sum(axis=0) / np.maximum(chances, 1)
        sure = (weeks >= _FEWEST_WEEKS) & (len(counts) * loss**weeks < _FALSE_ALARMS)
        moves = np.array([-self._slack, 0, self._slack])
        seen = counts[(index[:, None] + moves) % len(counts)].any(axis=1)
        return np.asarray(sure & ~seen)
