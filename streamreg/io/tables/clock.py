"""Which column of a table tells the time, and what it says."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from streamreg.core.types import Array, Floats
from streamreg.io import units
from streamreg.io.choice import find_column
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import dates
from streamreg.io.tables.cells import Column, Kind

_TIME_WORDS = {"time", "timestamp", "datetime", "date", "zeit", "elapsed", "epoch", "unixtime"}
_COUNTERS = {"index", "sequence", "seq", "record", "#", ""}
_UNIX_YEARS = (6e8, 4e9)  # seconds; 1989 to 2096
_SPREADSHEET_YEARS = (20_000, 80_000)  # days; 1954 to 2119
_SPREADSHEET_1970 = 25569


def _words(column: Column) -> list[str]:
    return re.findall(r"[^\W_]+", f"{column.name} {column.unit}".lower())


def _stated_unit(column: Column) -> str | None:
    words = _words(column)
    return next(
        (w for w in words[::-1] if w in units.SECONDS and (len(w) > 1 or w != words[0])), None
    )


def _is_time(column: Column, first: bool) -> bool:
    """A later column has to be called just that: `rise_time` is a reading."""
    words = [word for word in _words(column) if word not in units.SECONDS]
    if not first:
        return len(words) == 1 and words[0] in ("time", "timestamp")
    # A capital T is more often a temperature.
    lone_t = words == ["t"] and (column.name[0] == "t" or _stated_unit(column))
    by_unit = _stated_unit(column) and (not words or column.unit.lower() in units.SECONDS)
    return bool(_TIME_WORDS & set(words) or lone_t or by_unit)


def is_counter(column: Column) -> bool:
    return column.name.lower() in _COUNTERS or column.unit.lower() == "sequence"


def find_time(columns: list[Column]) -> int | None:
    dated = (k for k, c in enumerate(columns) if c.kind is Kind.DATE)
    clocked = (k for k, c in enumerate(columns) if c.kind is Kind.CLOCK)
    named = (k for k, c in enumerate(columns) if c.kind is Kind.NUMBER and _is_time(c, not k))
    return next(iter([*dated, *clocked, *named]), None)


class Clock:
    """Turns a table's time column into seconds from its first row."""

    def __init__(
        self, columns: list[Column], place: int, options: ReadOptions, report: Report
    ) -> None:
        self._column = columns[place]
        self._report = report
        self.places = [place]
        if self._column.kind is Kind.DATE:
            beside = [k for k in (place + 1, place - 1) if 0 <= k < len(columns)]
            self.places += [k for k in beside if columns[k].kind is Kind.CLOCK][:1]
        elif self._column.kind not in (Kind.NUMBER, Kind.CLOCK):
            raise ValueError(
                f"the time column {self._column.name!r} holds neither plain numbers nor known "
                "dates; pass --time none to take the rows in order"
            )
        unit = options.time_unit or _stated_unit(self._column)
        if unit and unit.lower() not in units.SECONDS:
            raise ValueError(f"--time-unit {unit!r} is not one of ns, us, ms, s, min, h, d, w, y")
        self._unit = units.SECONDS[unit.lower()] if unit else None
        self._order: str | None = options.date_order
        self._first: int | float | None = None
        self._latest = 0.0
        self._start: datetime | None = None
        self._origin = 0.0

    @classmethod
    def of(cls, columns: list[Column], options: ReadOptions, report: Report) -> "Clock | None":
        if str(options.time or "").lower() == "none":
            return None
        names = [column.name for column in columns]
        place = find_time(columns) if options.time is None else find_column(options.time, names)
        unreadable = columns[0].kind is Kind.TEXT and _is_time(columns[0], first=True)
        if place is None and unreadable and not options.in_order:
            place = 0  # to be refused: left out, it would leave the rows taken as even
        return None if place is None else cls(columns, place, options, report)

    @property
    def numeric(self) -> bool:
        return self._column.kind is Kind.NUMBER

    @property
    def dated(self) -> bool:
        return self._column.kind is Kind.DATE

    @property
    def unit(self) -> float:
        """In seconds."""
        return self._unit or 1.0 if self.numeric else 1.0

    def settle(self, frames: Callable[[], Iterable[pl.DataFrame]]) -> None:
        if self.dated and not self._order:
            columns = (frame[str(self.places[0])] for frame in frames())
            self._order = dates.settle_order(c for c in columns if c.dtype == pl.String)

    def read(self, frame: pl.DataFrame, numbers: Callable[[pl.Series], Array]) -> Floats:
        """NaN where a row has no time."""
        column = frame[str(self.places[0])]
        if self.numeric:
            values = numbers(column).real
            values = np.where(np.isfinite(values), values, np.nan)
            if self._first is None and len(known := values[~np.isnan(values)]):
                self._begin_numbers(float(known[0]))
            with np.errstate(over="ignore"):
                return (values - (self._first or 0.0)) * self.unit
        stamps = self._nanoseconds(frame, column)
        if self._first is None and stamps.null_count() < len(stamps):
            self._begin_dates(frame, int(stamps.is_not_null().arg_max() or 0), stamps)
        seconds: Floats = (stamps - (self._first or 0)).to_numpy() / 1e9
        if not self.dated and (known := ~np.isnan(seconds)).any():
            # A clock with no date starts again at midnight.
            seconds[known] = np.unwrap(np.r_[self._latest, seconds[known]], period=86400)[1:]
            self._latest = seconds[known][-1]
        return seconds

    def _nanoseconds(self, frame: pl.DataFrame, column: pl.Series) -> pl.Series:
        if column.dtype.is_temporal():
            return (column.cast(pl.Datetime("ns")) if self.dated else column).to_physical()
        if not self.dated:
            return dates.since_midnight(column)
        for place in self.places[1:]:
            column = column + " " + frame[str(place)]
        return dates.nanoseconds(column, self._order or "dmy")

    def _begin_dates(self, frame: pl.DataFrame, row: int, stamps: pl.Series) -> None:
        self._first = first = int(stamps[row])
        if not self.dated:
            self._origin = first / 1e9
            return
        zoned = dates.has_zone(str(frame[str(self.places[-1])][row]))
        self._start = datetime(1970, 1, 1, tzinfo=UTC if zoned else None)
        self._start += timedelta(microseconds=(first + 500) // 1000)

    def _begin_numbers(self, first: float) -> None:
        self._first = first
        name = self._column.name
        scales = [self._unit] if self._unit else [1.0, 1e-3, 1e-6, 1e-9]
        unix = [scale for scale in scales if _UNIX_YEARS[0] < first * scale < _UNIX_YEARS[1]]
        serial = _SPREADSHEET_YEARS[0] < first < _SPREADSHEET_YEARS[1]
        if unix and unix[0] <= 1:
            self._unit = unix[0]
            self._start = datetime.fromtimestamp(first * unix[0], UTC)
            self._report.note(f"{name!r} is taken as Unix time, in {units.duration_text(unix[0])}")
        elif not self._unit and "date" in name.lower():
            if not serial:
                raise ValueError(
                    f"{name!r} holds numbers, not dates: pass --time-unit or --time none"
                )
            self._unit = 86400.0
            seconds = round((first - _SPREADSHEET_1970) * 86400)
            self._start = datetime(1970, 1, 1) + timedelta(seconds=seconds)
            self._report.note(f"{name!r} is taken as a spreadsheet's day numbers")
        elif not self._unit and serial:
            raise ValueError(
                f"{name!r} starts at {first:g}, which may be a spreadsheet's day number: "
                "pass --time-unit d, or the unit that it has"
            )
        else:
            self._origin = first * self.unit
            if not self._unit:
                self._report.note(f"{name!r} is taken as seconds; --time-unit changes that")

    def start_time(self, seconds: float) -> str | None:
        return (self._start + timedelta(seconds=seconds)).isoformat() if self._start else None

    def origin(self, seconds: float) -> float:
        return 0.0 if self._start else self._origin + seconds

    def text(self, seconds: float) -> str:
        """A time for a message, much as the table gave it."""
        if self.numeric:
            return f"{(self._first or 0) + seconds / self.unit:.12g}"
        return self.start_time(seconds) or str(timedelta(seconds=self.origin(seconds)))
