"""What a table's time columns say, as seconds from its first stamp."""

import math
import re
from dataclasses import replace
from datetime import UTC, timedelta, tzinfo
from typing import NamedTuple

import numpy as np
import polars as pl

from streamreg.core.columns import MONTH
from streamreg.core.types import Array, Floats
from streamreg.io import units
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import dates, zones
from streamreg.io.tables.schema import Schema
from streamreg.io.tables.steps import Steps
from streamreg.io.tables.time_columns import Numbers, TimeColumns
from streamreg.io.tables.time_search import UNIX_SCALES, stated_unit


class _Count(NamedTuple):
    """A way to write a date as one number."""

    title: str
    unit: float
    """In seconds."""
    at_1970: float
    least: float
    most: float
    name: str = ""
    """A pattern for the column's name, where the number's size is not evidence enough."""
    universal: bool = True

    def fits(self, first: float, unit: float | None, name: str) -> bool:
        named = re.search(self.name, name.lower())
        return bool(named) and unit in (None, self.unit) and self.least < first < self.most


_SPREADSHEET = _Count("a spreadsheet's day numbers", dates.DAY, 25569, 2e4, 8e4, "date", False)
_COUNTS = (
    # From 2000 to 2050. As Unix time in nanoseconds, these would all be within months of 1990.
    _Count(".NET ticks", 1e-7, 621355968e9, 6.308e17, 6.466e17, universal=False),
    _Count("Windows file times", 1e-7, 116444736e9, 1.259e17, 1.417e17),
    # As Unix time, these would be after 2065.
    _Count("seconds since 1904, as LabVIEW counts", 1.0, 2082844800, 3e9, 4.6e9),
    *(
        _Count(f"Unix time, in {units.duration_text(unit)}", unit, 0, 6e8 / unit, 4e9 / unit)
        for unit in UNIX_SCALES
    ),
    _Count("modified Julian days", dates.DAY, 40587, 1e4, 8e4, "mjd"),
    _Count("Julian days", dates.DAY, 2440587.5, 2.3e6, 2.5e6, "jd|julian"),
    _SPREADSHEET,
)


class TableClock:
    dated = False
    """The times are given as dates."""
    unit = 1.0
    """Of the stamps as written, in seconds."""

    def __init__(
        self,
        time: TimeColumns,
        schema: Schema,
        sample: pl.DataFrame,
        numbers: Numbers,
        options: ReadOptions,
        report: Report,
    ) -> None:
        self._column = schema.columns[time.places[0]]
        self._numbers = numbers
        self._report = report
        self._zone: tzinfo | None = zones.zone_named(options.timezone) if options.timezone else None
        self._local: zones.LocalTime | None = None
        self._first_offset = 0.0
        """By which stamp 0 is ahead of UTC, if it is a local time."""
        self._epoch = 0
        self._start: float | None = None
        """Of stamp 0 in seconds since 1970, if it is a date."""
        self._period: float | None = None
        self._monthly = False
        unit = options.time_unit or stated_unit(self._column)
        if unit and unit.lower() not in units.SECONDS:
            raise ValueError(f"--time-unit {unit!r} is not one of ns, us, ms, s, min, h, d, w, y")
        in_minutes = options.time_unit == "s" or self._column.unit.lower().startswith("mm:ss")
        self._time = replace(time, from_minutes=in_minutes and not time.day)
        stamps = self._time.seconds(sample, numbers)
        known = np.flatnonzero(np.isfinite(stamps))
        if not len(known):
            order = f" in the order {options.date_order}" if options.date_order else ""
            raise ValueError(f"the first rows of {self._column.name!r} hold no valid time{order}")
        self._first = self._latest = float(stamps[known[0]])
        first_row = sample[int(known[0])]
        if time.day:
            self._begin_dates(schema, first_row, stamps[known])
        elif time.clock:
            self._begin_clock(first_row.item(0, time.clock[0]), stamps[known])
        else:
            scale = units.SECONDS[unit.lower()] if unit else None
            self._begin_numbers(scale, Steps.of(stamps), options.sample_rate, schema.sample_rate)

    @property
    def timezone(self) -> str | None:
        return zones.name_of(self._zone) if self._zone and self._start is not None else None

    @property
    def local(self) -> bool:
        """The stamps are dates in an unknown zone."""
        return self._start is not None and self._zone is None

    @property
    def start(self) -> float:
        """Of stamp 0, in seconds since 1970 on the stamps' own clock."""
        return self._start or 0.0

    def _begin_dates(self, schema: Schema, first_row: pl.DataFrame, stamps: Floats) -> None:
        self.dated = True
        steps = Steps.of(stamps)
        self._epoch = math.floor(self._first)
        self._first = float(self._time.seconds(first_row, self._numbers, self._epoch)[0])
        self._start = self._epoch + self._first
        cell = self._time.day_cells(first_row)
        spelt = dates.spelling(str(cell[0]).strip())
        columns = [schema.columns[place] for place in self._time.places]
        headings = [f"{column.name} {column.unit}" for column in columns]
        stated = zones.zone_in(" ".join([*headings, schema.timezone or ""]))
        if spelt and spelt.zone:
            self._zone = self._zone or stated or zones.zone_named(spelt.zone)
        else:
            self._zone = self._zone or stated
            self._localise(steps.typical)
        months = (stamps - stamps[0]) / MONTH
        by_month = np.abs(months - months.round()).max() * MONTH < 3.2 * dates.DAY
        if by_month and abs(steps.typical) > 27 * dates.DAY and np.ptp(np.diff(stamps)) > 0:
            self._monthly = True
            self._report.note("the rows are whole months apart, and count as evenly spaced")

    def _localise(self, step: float) -> None:
        if self._zone and self._start is not None:
            self._local = zones.LocalTime(self._zone, step)
            first = zones.LocalTime(self._zone, step).offsets(np.array([self._start]), None)
            self._first_offset = float(first[0])

    def _begin_clock(self, first_cell: object, stamps: Floats) -> None:
        """A clock starts again at midnight, but a time elapsed does not."""
        text = str(first_cell)
        if not (isinstance(first_cell, timedelta) or "day" in text or stamps.max() > dates.DAY):
            short = text.count(":") == 1 and (self._time.from_minutes or "." in text)
            self._period = 3600 if short else dates.DAY

    def _begin_numbers(
        self, unit: float | None, steps: Steps, given_rate: float | None, stated_rate: float | None
    ) -> None:
        rate = given_rate or stated_rate
        name = self._column.name
        first = self._first
        fitting = [
            s for s in units.SECONDS.values() if abs(abs(steps.typical) * s * (rate or 0) - 1) < 0.2
        ]
        if count := next((count for count in _COUNTS if count.fits(first, unit, name)), None):
            self.unit = count.unit
            start = (first - count.at_1970) * count.unit
            self._start = round(start) if count.unit == dates.DAY else start
            if count.universal:
                self._zone = self._zone or UTC
            else:
                self._localise(steps.typical * count.unit)
            self._report.note(f"{name!r} is taken as {count.title}")
        elif unit:
            self.unit = unit
        elif fitting:
            self.unit = fitting[0]
            self._report.note(f"at this rate, {name!r} counts in {units.duration_text(self.unit)}")
        elif rate and stated_rate and steps.typical and not (first % 1 or steps.typical % 1):
            self.unit = 1 / abs(rate * steps.typical)  # an instrument's own ticks
        elif "date" in name.lower():
            raise ValueError(f"{name!r} holds numbers, not dates: pass their --time-unit")
        elif _SPREADSHEET.fits(first, None, "date"):
            raise ValueError(
                f"{name!r} starts at {first:g}, which may be a spreadsheet's day number: "
                "pass --time-unit d, or the unit that it has"
            )
        else:
            self._report.note(f"{name!r} is taken as seconds; --time-unit changes that")

    def read(self, frame: pl.DataFrame, series: Array | None = None) -> Floats:
        """Not finite where a row has no time."""
        with np.errstate(over="ignore", invalid="ignore"):
            stamps = self._time.seconds(frame, self._numbers, self._epoch) - self._first
            if self.unit != 1:
                stamps *= self.unit
        if self._period and (known := np.isfinite(stamps)).any():
            since = np.r_[self._latest - self._first, stamps[known]]
            stamps[known] = np.unwrap(since, period=self._period)[1:]
            self._latest = self._first + stamps[known][-1]
        if self._monthly:
            return np.round(stamps / MONTH) * MONTH
        if self._local:
            stamps += self._first_offset - self._local.offsets(self.start + stamps, series)
            if skipped := self._local.skipped_hour:
                raise ValueError(
                    f"there was no {skipped} in {self.timezone}, since summer time began: if the "
                    "clock kept one offset all year, pass that, like --timezone +01:00"
                )
        return stamps

    def start_time(self, seconds: float) -> str | None:
        """The date of a stamp in ISO 8601, if it has one."""
        if self._start is None:
            return None
        # Kept apart, since one float would round the fraction of a second.
        whole = self._epoch if self.dated else self._start
        part = self._first if self.dated else 0.0
        moment = (
            zones.EPOCH
            + timedelta(seconds=whole - self._first_offset)
            + timedelta(seconds=part + seconds)
        )
        if self._zone:
            moment = moment.replace(tzinfo=UTC).astimezone(self._zone)
        return moment.isoformat()

    def origin(self, seconds: float) -> float:
        """What a clock that tells no date read at a stamp."""
        return self._first * self.unit + seconds if self._start is None else 0.0

    def text(self, seconds: float) -> str:
        """A stamp for a message, much as the table gave it."""
        if self._time.numeric:
            return f"{self._first + seconds / self.unit:.12g}"
        return self.start_time(seconds) or str(timedelta(seconds=self.origin(seconds)))
