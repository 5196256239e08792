"""Which columns of a table tell the time: of all that might, those under which it runs evenly."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from streamreg.core.types import Array, Floats
from streamreg.io import units
from streamreg.io.tables import dates, zones
from streamreg.io.tables.cells import Kind
from streamreg.io.tables.date_order import open_orders
from streamreg.io.tables.schema import TableColumn
from streamreg.io.tables.steps import EVEN, Steps
from streamreg.io.tables.time_columns import Numbers, TimeColumns, as_text

UNIX_SCALES = (1.0, 1e-3, 1e-6, 1e-9)

_JULIAN = {"jd", "mjd"}
_TIME_WORDS = (
    {"time", "timestamp", "datetime", "date", "elapsed", "epoch", "unixtime", "unix", "ts"}
    | {"uptime", "utc", "zeit", "temps", "tiempo", "tempo", "tijd", "tid", "czas", "время"}
    | {"时间", "時間", "時刻", *_JULIAN}
)
_FIELD_NAMES = {
    "year": r"y+|yr|year|jahr|année|annee|año|ano|anno",
    "month": r"m|mm|mo|mon|mn|mth|month|monat|mois|mes",
    "day": r"d|dd|da|dy|day|tag|jour|d[ií]a",
    "yearday": r"doy|jd|jday|j?ddd|yday|julian|julianday|dayofyear|day",
    "hour": r"h|hh|hr|hours?|stunde|heure|hora|time|hhmm|hhmmss|hrmn|hourminute",
    "minute": r"m|mm|mi|mn|mins?|minutes?",
    "second": r"s|ss|secs?|seconds?",
    "milli": r"ms|msec|milli.*",
}
_SECONDS = {"yearday": dates.DAY, "hour": 3600, "minute": 60, "second": 1, "milli": 1e-3}
_MOST = {"month": 12, "day": 31, "yearday": 366, "hour": 24, "minute": 59, "second": 60}
_RECENT = (9.4e8, 2.2e9)  # Unix seconds, 2000 to 2040
_MARGIN = 0.25  # of evenness: by less, the evidence does not overrule the usual choice


def stated_unit(column: TableColumn) -> str | None:
    """Of a time, as in `time_ms`. A first word of one letter is a name, like `y`."""
    words = column.words
    found = (w for w in words[::-1] if w in units.SECONDS and (len(w) > 1 or w != words[0]))
    return next(found, "d" if _JULIAN & set(words) else None)


def named_like_time(column: TableColumn) -> bool:
    words = [word for word in column.words if word not in units.SECONDS]
    unit = stated_unit(column)
    # A capital T is more often a temperature.
    lone_t = words == ["t"] and (column.name[0] == "t" or unit)
    return bool(
        _TIME_WORDS & set(words) or lone_t or (unit and not words) or words == ["x", "value"]
    )


def _has_time_unit(column: TableColumn) -> bool:
    """Letter case matters, since W is no week and mS no millisecond."""
    unit = column.unit or column.name.rpartition("_")[2]
    return unit in ("s", "ms", "us", "µs", "ns", "h") or (
        len(unit) > 2 and unit.lower() in units.SECONDS
    )


class TimeSearch:
    """Looks for the time in a table's first rows."""

    def __init__(self, columns: list[TableColumn], sample: pl.DataFrame, numbers: Numbers) -> None:
        self._columns = columns
        self._sample = sample
        self._numbers = numbers

    def steps(self, time: TimeColumns, series: Array | None = None) -> Steps:
        """Under whichever order of day, month and year suits them best."""
        found = []
        for order in open_orders(time, self._sample) or [time.order]:
            stamps = replace(time, order=order).seconds(self._sample, self._numbers)
            found.append(Steps.of(stamps) if series is None else Steps.within(stamps, series))
        return max(found, key=lambda steps: (steps.total, steps.evenness))

    def candidates(self) -> list[TimeColumns]:
        """Dates first, and of them those in a stated zone; then clocks, then numbers."""
        days = list(filter(self._is_plausible, map(self._with_clock, self._days())))
        days.sort(key=lambda day: not zones.zone_in(self._columns[day.day[0]].name))
        clocks = [
            TimeColumns(clock=self._clock_at(place))
            for place, column in enumerate(self._columns)
            if column.kind is Kind.CLOCK and not any(place in day.places for day in days)
        ]
        counted = [
            TimeColumns(counts={place: 1.0})
            for place, column in enumerate(self._columns)
            if column.numeric and not column.complex and self._counts_time(place)
        ]
        taken = {place for day in days for place in day.places}
        return [*days, *clocks, *(time for time in counted if time.places[0] not in taken)]

    def best(self, candidates: list[TimeColumns]) -> TimeColumns | None:
        if len(candidates) < 2:
            return next(iter(candidates), None)
        steps = [self.steps(time) for time in candidates]
        kept = [pair for pair in zip(candidates, steps, strict=True) if pair[1].advancing]
        # A number in an unknown unit may run evenly, and yet give a wrong rate.
        kept = [pair for pair in kept if self._has_unit(pair[0])] or kept
        if not kept:
            return candidates[0]
        enough = max(found.evenness for _, found in kept) - _MARGIN
        fewest_repeats = min(found.repeated / found.total for _, found in kept) + _MARGIN
        even = [pair for pair in kept if pair[1].evenness >= enough]
        distinct = (time for time, found in even if found.repeated <= fewest_repeats * found.total)
        return next(distinct, even[0][0])

    def lacks_year(self) -> bool:
        """Whether the only date is a month and a day."""
        month = self._field("month", [])
        named = month is not None and len(self._columns[month].name) > 1
        return named and self._field("day", [month]) is not None and not any(self._days())

    def named(self, places: list[int]) -> TimeColumns:
        """The user's choice: one column, or a date's fields from the year down."""
        first, *rest = places
        column = self._columns[first]
        if not rest:
            for time in self.candidates():
                if first in (time.places[0], *time.clock[:1]):
                    return time
            if column.numeric:
                return TimeColumns(counts={first: 1.0})
            if column.kind is Kind.CLOCK:
                return TimeColumns(clock=self._clock_at(first))
            raise ValueError(unreadable_time(column, self._sample.to_series(first)))
        whole = column.kind is Kind.DATE or self._is_packed_date(first)
        day = (first,) if whole else (first, *rest[:2])
        later = rest[len(day) - 1 :]
        if later and self._columns[later[0]].kind is Kind.CLOCK:
            return TimeColumns(day, self._clock_at(later[0]))
        return TimeColumns(day, counts=dict(zip(later, (3600.0, 60.0, 1.0, 1e-3), strict=False)))

    def _values(self, place: int) -> Floats:
        values = self._numbers(self._sample, place)
        return values[np.isfinite(values)]

    def _has_unit(self, time: TimeColumns) -> bool:
        place = time.places[0]
        return not time.numeric or bool(stated_unit(self._columns[place])) or self._is_unix(place)

    def _is_unix(self, place: int) -> bool:
        first = self._values(place)[:1]
        return any(_RECENT[0] < value * s < _RECENT[1] for value in first for s in UNIX_SCALES)

    def _counts_time(self, place: int) -> bool:
        """A later column has to advance too, since `rise_time` is a reading."""
        column = self._columns[place]
        named = named_like_time(column)
        if named and (not place or column.name.lower() in ("time", "timestamp")):
            return True
        timed = _has_time_unit(column)
        if not (named or timed or self._is_unix(place)):
            return False
        steps = Steps.of(self._values(place))
        if timed and not place:
            return steps.advancing
        return steps.advancing and steps.total > 1 and (named or steps.evenness >= EVEN)

    def _is_packed_date(self, place: int) -> bool:
        """Whether its numbers are like 20240311, or 202403112000."""
        values = self._values(place)
        if not len(values) or not dates.spelling(f"{values[0]:.0f}"):
            return False
        read = np.isfinite(TimeColumns((place,)).seconds(self._sample, self._numbers))
        return bool(read.sum() >= 0.98 * len(values))

    def _is_plausible(self, time: TimeColumns) -> bool:
        """Numbers with no telling name are a date only if they advance like one."""
        column = self._columns[time.day[0]]
        return column.kind is Kind.DATE or named_like_time(column) or self.steps(time).advancing

    def _days(self) -> Iterator[TimeColumns]:
        for place, column in enumerate(self._columns):
            if column.kind is Kind.DATE or (column.numeric and self._is_packed_date(place)):
                yield TimeColumns((place,))
        year = self._field("year", [])
        if year is None:
            return
        month = self._field("month", [year])
        day = self._field("day", [year, month]) if month is not None else None
        if month is not None:
            yield TimeColumns((year, month) if day is None else (year, month, day))
        elif (yearday := self._field("yearday", [year])) is not None:
            yield TimeColumns((year,), counts={yearday: dates.DAY}, year_alone=True)

    def _field(self, role: str, taken: list[int | None]) -> int | None:
        """The column that is named for this field of a date, or else stands where it would."""
        unnamed = all(column.name == str(k + 1) for k, column in enumerate(self._columns))
        for place, column in enumerate(self._columns):
            if place in taken:
                continue
            name = re.sub(r"[(\[].*|_(rtm|utc|lst)$|[\W_]", "", column.name.lower())
            in_line = place - 1 == taken[-1] if taken else place == 0
            named = re.fullmatch(_FIELD_NAMES[role], name) and (len(name) > 1 or in_line)
            implied = unnamed and in_line and role not in ("yearday", "milli")
            if (named or implied) and self._fits(role, place, strictly=not named):
                return place
        return None

    def _fits(self, role: str, place: int, strictly: bool = False) -> bool:
        column = self._columns[place]
        if not column.numeric:
            return role == "month" and column.kind is Kind.TEXT and not strictly
        values = self._values(place)
        if not len(values) or values.min() < 0:
            return False
        whole = bool((values == values.round()).all())
        if role == "year":
            short = values.max() < 100 and len(column.name) > 1 and not strictly
            return whole and (short or 1500 < values.min() <= values.max() < 2200)
        most = np.inf if role == "hour" else _MOST.get(role, 999)
        return values.max() < most + 1 and (whole or not (strictly or role in ("month", "day")))

    def _clock_at(self, place: int) -> tuple[int, ...]:
        beside = self._columns[place + 1 : place + 2]
        if beside and beside[0].kind is Kind.TEXT:
            words = self._sample.to_series(place + 1).cast(pl.String).drop_nulls()
            if len(words) and words.str.contains(r"(?i)^\s*[ap]m\s*$").all():
                return place, place + 1
        return (place,)

    def _with_clock(self, time: TimeColumns) -> TimeColumns:
        """With the columns that give the time of day, where the date lacks it."""
        stamps = time.seconds(self._sample, self._numbers)
        stamps = stamps[np.isfinite(stamps)]
        roles = ["hour", "minute", "second", "milli"]
        if (stamps % dates.DAY).any():
            roles = [] if (stamps % 1).any() else ["milli"]
        else:
            clocks = [k for k, column in enumerate(self._columns) if column.kind is Kind.CLOCK]
            if clocks:
                nearest = min(clocks, key=lambda place: abs(place - max(time.places) - 0.5))
                time = replace(time, clock=self._clock_at(nearest))
                roles = ["milli"]
        for role in roles:
            place = self._field(role, list(time.places))
            if place is None:
                break
            longer = self._with_field(time, role, place)
            if not (longer and self._is_evener(longer, time, place)):
                break
            time = longer
            if time.packed:
                break
        return time

    def _with_field(self, time: TimeColumns, role: str, place: int) -> TimeColumns | None:
        """An hour of three digits or more is a clock time without its colons."""
        digits = as_text(self._sample.to_series(place)).str.extract(r"^(\d+)").str.len_chars()
        width = max(digits.drop_nulls(), default=0)
        if role != "hour" or width < 3:
            return replace(time, counts=time.counts | {place: _SECONDS[role]})
        if width > 6 or (self._values(place) % 100 >= 60).any():
            return None
        return replace(time, packed=(place, 4 if width <= 4 else 6))

    def _is_evener(self, longer: TimeColumns, time: TimeColumns, place: int) -> bool:
        """A field has to tell rows apart, or else be named and leave their steps as they are."""
        before = self.steps(time)
        after = self.steps(longer)
        if after.backward > before.backward + 0.1 * after.total:
            return False
        if after.repeated < before.repeated:
            return True
        named = self._columns[place].name != str(place + 1)
        return after.irregular <= before.irregular and (named or not np.ptp(self._values(place)))


def looks_like_time(column: TableColumn, cells: pl.Series, first: bool) -> bool:
    """Whether a column of text is meant as the time, by its name or the clock in its cells."""
    if column.kind is not Kind.TEXT:
        return False
    clocked = cells.str.contains(r"(^|[^:\d])\d\d?:\d\d(:\d\d)?([^:\d]|$)")
    varied = cells.n_unique() > min(len(cells) / 2, 3)
    return (first and named_like_time(column)) or (varied and clocked.sum() > 0.9 * len(cells))


def unreadable_time(column: TableColumn, cells: pl.Series) -> str:
    example = next(iter(cells.drop_nulls()), "")
    return (
        f"the time column {column.name!r} holds {str(example)[:40]!r}, which is neither a number "
        "nor a known kind of date: write the dates like 2024-03-11 20:00:00. If the rows are "
        "oldest first with none absent, --time none and --sample-rate take them in order"
    )
