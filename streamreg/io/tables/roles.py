"""What each column of a table is for: the time, the name of a series, a reading, or nothing."""

import numpy as np
import polars as pl

from streamreg.core.types import Floats
from streamreg.io.choice import find_columns, find_listed
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import cells, long_form
from streamreg.io.tables.cells import Kind
from streamreg.io.tables.dates import DAY
from streamreg.io.tables.schema import Schema
from streamreg.io.tables.steps import EVEN, Steps
from streamreg.io.tables.time_columns import Numbers, TimeColumns
from streamreg.io.tables.time_search import TimeSearch, looks_like_time, unreadable_time

_COUNTERS = {"index", "sequence", "seq", "record", "#", ""}
_COUNTED_ROWS = 16  # fewer may rise evenly by chance
_NEARLY_ALL = 0.9


def _is_off(option: object) -> bool:
    return isinstance(option, str) and option.lower() == "none"


class Roles:
    """Settles them by what the user says, and otherwise by a sample of the rows."""

    def __init__(
        self,
        schema: Schema,
        sample: pl.DataFrame,
        numbers: Numbers,
        options: ReadOptions,
        report: Report,
    ) -> None:
        self._schema = schema
        self._columns = schema.columns
        self._names = schema.names
        self._sample = sample
        self._numbers = numbers
        self._options = options
        self._report = report
        self._asked = set(find_columns(options.columns, self._names, []))
        self._search = TimeSearch(schema.columns, sample, numbers)
        self._candidates = self._search.candidates()
        if options.in_order:
            self._candidates = [time for time in self._candidates if not self._is_regressor(time)]
        self.time = self._time()
        self._timing = set(self.time.places if self.time else ())

    def _is_regressor(self, time: TimeColumns) -> bool:
        """In a regression, a later column like `year` is one more that may explain the target."""
        place = time.places[0]
        later = time.numeric and place > 0 and "time" not in self._names[place].lower()
        return later or bool(self._asked & set(time.places))

    def _time(self) -> TimeColumns | None:
        given = self._options.time
        if _is_off(given):
            return None
        if given is not None:
            return self._search.named(find_listed(given, self._names))
        if self._search.lacks_year() and not self._options.in_order:
            raise ValueError(
                "its dates have a month and a day but no year: add a column of years. If the "
                "rows are oldest first with none absent, --time none and --sample-rate take them "
                "in order"
            )
        best = self._search.best(self._candidates)
        if self._options.in_order or (best and not self._lacks_clock(best)):
            return best
        for place, column in enumerate(self._columns):
            if not best and self._rises_by_stated_step(place):
                return TimeColumns(counts={place: 1.0})
            # Left out, it would leave the rows taken as even, or a day's as several series.
            if looks_like_time(column, self._sample.to_series(place), first=not (place or best)):
                raise ValueError(unreadable_time(column, self._sample.to_series(place)))
        return best

    def _lacks_clock(self, time: TimeColumns) -> bool:
        stamps = time.seconds(self._sample, self._numbers)
        return bool(time.day and Steps.of(stamps).repeated and not np.nansum(stamps % DAY))

    def _rises_by_stated_step(self, place: int) -> bool:
        rate = self._schema.sample_rate or (not place and self._options.sample_rate)
        alone = sum(column.numeric for column in self._columns) == 1
        if not (rate and self._columns[place].numeric) or place in self._asked or alone:
            return False
        steps = Steps.of(self._numbers(self._sample, place))
        enough = self._schema.sample_rate or steps.total >= _COUNTED_ROWS
        return bool(enough) and steps.evenness > EVEN and abs(steps.typical * rate - 1) < 0.01

    def series(self, stamps: Floats | None) -> list[int]:
        """The columns that name the series of a long table. The stamps are the sample's."""
        by = self._options.by
        if _is_off(by) or (by is None and self._options.in_order):
            return []
        if by is not None:
            return find_listed(by, self._names)
        free = [
            place
            for place, column in enumerate(self._columns)
            if column.kind in (Kind.TEXT, Kind.NUMBER) and place not in self._timing | self._asked
        ]
        if places := long_form.find_series(self._schema, self._sample, free, stamps):
            found = " and ".join(repr(self._names[place]) for place in places)
            self._report.note(f"each value of {found} is a channel; --by changes that")
        return places

    def readings(self, series: list[int]) -> list[int]:
        taken = {*self._timing, *series}
        numeric = [k for k, column in enumerate(self._columns) if column.numeric and k not in taken]
        other_times = self._other_times()
        usual = [k for k in numeric if k not in other_times and not self._is_bookkeeping(k)]
        chosen = find_columns(self._options.columns, self._names, usual or numeric)
        self._check(chosen, series)
        used = {*chosen, *taken}
        left = [c.name for place, c in enumerate(self._columns) if c.name and place not in used]
        if left and "*" in (self._options.columns or "*"):
            self._report.note(f"columns left out: {', '.join(left)}")
        rated = self.time or self._schema.sample_rate or self._options.sample_rate
        unnamed = self._columns[0].name.lower() not in _COUNTERS
        if not rated and 0 not in used and unnamed and self._first_rises_evenly():
            self._report.note(
                f"column {self._names[0]!r} rises evenly; if it is the time, pass --time 1 and "
                "its --time-unit"
            )
        return chosen

    def _other_times(self) -> set[int]:
        """They are no readings either, even under `--time none`."""
        times = [time for time in self._candidates if self._search.steps(time).advancing]
        if not self.time and (best := self._search.best(self._candidates)):
            times.append(best)
        return {place for time in times for place in time.places}

    def _is_bookkeeping(self, place: int) -> bool:
        """A counter, a station's number, or settings written beside the first readings."""
        column = self._columns[place]
        found = self._sample.to_series(place)
        if column.name.lower() in _COUNTERS or column.unit.lower() == "sequence":
            return True
        if self._options.in_order or len(found) < _COUNTED_ROWS:
            return False
        if column.words[-1:] in (["id"], ["no"]) and found.n_unique() == 1:
            return True
        if column.name == str(place + 1) and found.null_count() > _NEARLY_ALL * len(found):
            return True
        return not place and self._first_rises_evenly()

    def _first_rises_evenly(self) -> bool:
        if not self._columns[0].numeric or len(self._sample) < _COUNTED_ROWS:
            return False
        values = self._numbers(self._sample, 0)
        step = Steps.of(values).typical
        even = np.abs(np.diff(values) - step) < 0.01 * step
        return bool(even.mean() > _NEARLY_ALL)

    def _check(self, chosen: list[int], series: list[int]) -> None:
        if not chosen:
            raise ValueError(self._why_no_readings())
        for place in chosen:
            name = self._names[place]
            if place in self._timing:
                raise ValueError(f"column {name!r} is the time; if it is not, pass --time none")
            if self._columns[place].kind in (Kind.DATE, Kind.CLOCK) or place in series:
                raise ValueError(f"column {name!r} holds no readings: choose another")

    def _why_no_readings(self) -> str:
        texts = [place for place, column in enumerate(self._columns) if column.kind is Kind.TEXT]
        if texts:
            found = self._sample.to_series(texts[-1]).drop_nulls().unique(maintain_order=True)
            odd = [cell[:40] for cell in found if cells.kind(cell) is not Kind.NUMBER]
            shown = " and ".join(map(repr, odd[:2]))
            return f"there is no column of readings: {self._names[texts[-1]]!r} holds {shown}"
        if any(self._columns[place].numeric for place in self._timing):
            return "the only numbers are taken as the time; if they are readings, pass --time none"
        return "there is no column of readings beside the time"
