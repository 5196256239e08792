"""One channel of results, as the views see it."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamreg.core.columns import Layout
from streamreg.core.status import Status
from streamreg.core.types import Array
from streamreg.views.clock import TimeScale
from streamreg.views.envelope import Rows, part
from streamreg.views.view import Axis, Series

_UNEVEN_STEPS = 10  # of the usual length, which even random arrivals seldom leave between them


@dataclass(frozen=True)
class TimedRows:
    """Rows in order of time, perhaps with gaps."""

    rows: Rows
    step: float
    """The usual time from one sample to the next."""
    hop: int = 1
    """The fewest samples from one row to the next."""
    grain: float = 0.0
    """Where each pair of rows stands for a stretch of time, its length."""

    def __len__(self) -> int:
        return len(self.rows.get("index", ()))

    def __contains__(self, name: str) -> bool:
        return name in self.rows

    def __getitem__(self, name: str) -> Array:
        return self.rows[name]

    def only(self, kept: Array | slice) -> "TimedRows":
        return replace(self, rows=part(self.rows, kept))

    @property
    def fitted_time(self) -> Array:
        """The moment that each row's amplitudes are for."""
        return self.rows.get("centre_time", self["time"])

    def settled(self) -> "TimedRows":
        """Without the rows of a filling window, which would set the scale for all the rest."""
        full = self["status"] & Status.FILLING == 0
        return self.only(full) if full.sum() > 1 else self

    @cached_property
    def _breaks(self) -> Array:
        """The rows that follow a gap."""
        waits = np.diff(self["time"])
        long = waits > (1.5 * self.hop + _UNEVEN_STEPS) * self.step
        skipped = np.diff(self["index"]) >= 2 * self.hop
        return np.flatnonzero((long | skipped) & (waits > self.grain)) + 1

    def broken(self, series: Series) -> Series:
        """A series with a value for each row, and now with a break at each gap."""
        at = self._breaks
        spread = None if series.spread is None else np.insert(series.spread, at, np.nan)
        x = np.insert(series.x * 1.0, at, (series.x[at - 1] + series.x[at]) / 2)
        return replace(series, x=x, y=np.insert(series.y * 1.0, at, np.nan), spread=spread)


@dataclass(frozen=True)
class Track:
    layout: Layout
    unit: str
    """Of the samples, or "" if it is unknown."""
    uneven: bool
    whole: TimedRows
    """The fields of `Estimates` with no channel axis, and what `ChannelHistory` adds to them."""
    latest: TimedRows
    """The last of those rows, none of them left out."""
    signal: TimedRows
    """What the predictions are of, as `value`, over the whole run. Empty if it is not at hand."""
    latest_signal: TimedRows
    count: int
    """Of rows."""
    flagged: Counter[Status]
    """How many of them have each flag."""

    @cached_property
    def clock(self) -> TimeScale:
        return TimeScale.of(self.layout, self.uneven)

    @property
    def time_axis(self) -> Axis:
        return Axis(clock=self.clock)


def furthest_horizon(layout: Layout) -> int:
    return max(layout.horizons, default=0)


def furthest(values: Array, layout: Layout) -> Array:
    """Of a field that may have a column for each horizon."""
    by_horizon = values.reshape(len(values), -1)
    return by_horizon[:, np.argmax(layout.horizons) if len(layout.horizons) > 1 else -1]


def half_interval(std: Array, values: Array) -> Array:
    """Of 95%, along one direction: a complex value shares its variance between two."""
    return std * (1.96 / 2**0.5 if values.dtype.kind == "c" else 1.96)
