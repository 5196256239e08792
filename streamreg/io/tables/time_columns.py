"""The columns that together give a row its time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from streamreg.core.types import Floats
from streamreg.io.tables import dates

Numbers = Callable[[pl.DataFrame, int], Floats]
"""Reads the column at a place."""


@dataclass(frozen=True)
class TimeColumns:
    """One way to read a time from a row: as the sum of a day, a clock and counts of seconds."""

    day: tuple[int, ...] = ()
    """A date, or a year and perhaps its month and day."""
    clock: tuple[int, ...] = ()
    """A clock time, and perhaps its AM or PM."""
    counts: dict[int, float] = field(default_factory=dict)
    """The seconds that one stands for, in each column of hours, minutes and the like."""
    packed: tuple[int, int] | None = None
    """A column of numbers like 1230 or 123000, and how many digits they have."""
    year_alone: bool = False
    order: str = "ymd"
    from_minutes: bool = False

    @property
    def places(self) -> list[int]:
        return [*self.day, *self.clock, *(self.packed or ())[:1], *self.counts]

    @property
    def numeric(self) -> bool:
        """It is one plain number, in a unit that is still to be found."""
        return not (self.day or self.clock)

    def day_cells(self, frame: pl.DataFrame) -> pl.Series:
        first = frame.to_series(self.day[0])
        if len(self.day) == 1 and not self.year_alone and not first.dtype.is_numeric():
            return first
        fields = [as_text(frame.to_series(place)) for place in self.day]
        if self.year_alone:
            return fields[0] + "-01-01"
        return pl.select(pl.concat_str(fields, separator="-")).to_series()

    def seconds(self, frame: pl.DataFrame, numbers: Numbers, epoch: int = 0) -> Floats:
        """NaN where a row has no time. Dates count from `epoch`."""
        parts = [numbers(frame, place) * size for place, size in self.counts.items()]
        if self.day:
            start = epoch + dates.DAY if self.year_alone else epoch  # its days count from 1
            parts.append(dates.seconds(self.day_cells(frame), start, self.order))
        if self.clock:
            clock = frame.to_series(self.clock[0])
            for place in self.clock[1:]:
                clock = clock + frame.to_series(place)
            parts.append(dates.elapsed(clock, self.from_minutes))
        if self.packed:
            hours, rest = np.divmod(
                numbers(frame, self.packed[0]) * 10 ** (6 - self.packed[1]), 1e4
            )
            parts.append(3600 * hours + 60 * (rest // 100) + rest % 100)
        return sum(parts[1:], parts[0])


def as_text(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().str.strip_suffix(".0")
