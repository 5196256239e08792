"""From a table's cells to stamps, values and the names of series."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from streamreg.core.types import Array, Floats
from streamreg.io import fill, limits
from streamreg.io.choice import Channels, find_column, find_columns
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import cells, long_form
from streamreg.io.tables.cells import Kind
from streamreg.io.tables.clock import Clock, with_order
from streamreg.io.tables.numerals import NumberReader
from streamreg.io.tables.schema import Table
from streamreg.io.tables.steps import Steps
from streamreg.io.tables.time_columns import (
    TimeColumns,
    TimeSearch,
    looks_like_time,
    unreadable_time,
)

_COUNTERS = {"index", "sequence", "seq", "record", "#", ""}
_COUNTED_ROWS = 16  # fewer may rise evenly by chance
_MANY = 0.1  # of the rows


class Readings(NamedTuple):
    values: Array
    """A row for each reading and a column for each name, with NaN where one is missing."""
    names: list[str]
    units: list[str]
    stamps: Floats | None
    """In seconds since the table's first, as written: they may repeat or go back."""
    series: Array | None
    """For each row, the name of the series that it belongs to."""

    def by_series(self) -> Iterator[tuple[str, Array | slice]]:
        """The name and the rows of each series."""
        if self.series is None:
            yield "", slice(None)
            return
        rows = pl.DataFrame({"name": pl.Series(self.series.tolist(), dtype=pl.String)})
        groups = rows.with_row_index().group_by("name", maintain_order=True).agg("index")
        for name, index in zip(groups["name"], groups["index"], strict=True):
            yield name, index.to_numpy()


def _is_off(option: object) -> bool:
    return isinstance(option, str) and option.lower() == "none"


class TableReader:
    """Settles what each column is from a sample of the rows, and then reads frames in order."""

    def __init__(
        self,
        table: Table,
        sample: pl.DataFrame,
        options: ReadOptions,
        report: Report,
        live: bool = False,
    ) -> None:
        self._schema = schema = table.schema
        self._options = options
        self._report = report
        self._live = live
        self._missing, words = fill.declared(options.missing)
        self._numbers = NumberReader(schema, words, report, live)
        self._seeks_fill = "none" not in words
        self._fills: dict[str, fill.FillValues] = {}
        self._rows = 0
        self._failed_rows = 0
        search = TimeSearch(schema.columns, sample, self._numbers.times)
        candidates = search.candidates()
        if options.in_order:
            candidates = [time for time in candidates if not self._is_regressor(time)]
        self.clock: Clock | None = None
        stamps = None
        if time := self._time(search, candidates, sample):
            given = options.date_order
            numbers = self._numbers.times
            time = with_order(time, sample, lambda: table.frames(Report()), numbers, given)
            self.clock = Clock(time, schema, sample, numbers, options, report)
            stamps = time.seconds(sample, numbers)
        timing = set(time.places if time else ())
        self._by = self._series_columns(sample, timing, stamps)
        other_times = {
            k for other in candidates if search.steps(other).advancing for k in other.places
        }
        if not time and (unused := search.best(candidates)) and not options.in_order:
            other_times.update(unused.places)
        self._chosen = self._reading_columns(sample, timing, other_times)
        names = [schema.names[place] for place in self._chosen]
        self._channels = Channels.of(names, options.iq)
        self._complex = any(schema.columns[place].complex for place in self._chosen)
        self.real = not (self._complex or self._channels.paired)
        self.names = self._channels.names
        self.units = [schema.columns[self._chosen[part[0]]].unit for part in self._channels.parts]
        self.series_units: dict[str, str] = {}
        """Where each column is a series of its own, since rows are messages of several kinds."""
        mixed = schema.keyed and self.real and not self._by
        if mixed and long_form.are_kinds_of_message(sample, self._chosen):
            self.series_units = dict(zip(self.names, self.units, strict=True))

    def _is_regressor(self, time: TimeColumns) -> bool:
        """In a regression, a later column like `year` is one more that may explain the target."""
        place = time.places[0]
        return time.numeric and place > 0 and "time" not in self._schema.names[place].lower()

    def _time(
        self, search: TimeSearch, candidates: list[TimeColumns], sample: pl.DataFrame
    ) -> TimeColumns | None:
        options = self._options
        columns = self._schema.columns
        if _is_off(options.time):
            return None
        if options.time is not None:
            return search.named(options.time, self._schema.names)
        if options.in_order:
            asked = set(find_columns(options.columns or ["*"], self._schema.names, []))
            return search.best([time for time in candidates if not asked & set(time.places)])
        candidates = candidates or self._by_stated_step(sample)
        for place, column in enumerate([] if candidates else columns):
            # Left out, it would leave the rows taken as even.
            if looks_like_time(column, sample.to_series(place), first=not place):
                raise ValueError(unreadable_time(column, sample.to_series(place)))
        return search.best(candidates)

    def _by_stated_step(self, sample: pl.DataFrame) -> list[TimeColumns]:
        """A column that rises by the very step that the headings state."""
        rate = self._schema.sample_rate
        for place, column in enumerate(self._schema.columns if rate else []):
            steps = Steps.of(self._numbers.times(sample, place)) if column.numeric else None
            if rate and steps and steps.evenness > 0.8 and abs(steps.typical * rate - 1) < 0.01:
                return [TimeColumns(counts={place: 1.0})]
        return []

    def _series_columns(
        self, sample: pl.DataFrame, timing: set[int], stamps: Floats | None
    ) -> list[int]:
        by = self._options.by
        names = self._schema.names
        if _is_off(by) or (by is None and self._options.in_order):
            return []
        if by is not None:
            items = by.split(",") if isinstance(by, str) and by not in names else [by]
            return [find_column(item, names) for item in items]
        asked = find_columns(self._options.columns, names, [])
        kinds = (Kind.TEXT, Kind.NUMBER)
        free = [
            k for k, c in enumerate(self._schema.columns) if c.kind in kinds and k not in timing
        ]
        places = long_form.find_series(self._schema, sample, free, stamps)
        if not places or set(places) & set(asked):
            return []
        found = " and ".join(repr(names[place]) for place in places)
        self._report.note(f"each value of {found} is a channel; --by changes that")
        return places

    def _reading_columns(
        self, sample: pl.DataFrame, timing: set[int], other_times: set[int]
    ) -> list[int]:
        columns = self._schema.columns
        names = self._schema.names
        numeric = [k for k, column in enumerate(columns) if column.numeric and k not in self._by]
        untimed = [place for place in numeric if place not in timing]
        usual = [k for k in untimed if k not in other_times and not self._is_counter(sample, k)]
        chosen = find_columns(self._options.columns, names, usual or untimed)
        used = {*chosen, *timing, *self._by}
        left = [place for place, column in enumerate(columns) if column.name and place not in used]
        if left and "*" in (self._options.columns or "*"):
            self._report.note(f"columns left out: {', '.join(names[place] for place in left)}")
        rated = self.clock or self._schema.sample_rate or self._options.sample_rate
        unused = not rated and 0 in untimed and 0 not in chosen
        if unused and columns[0].name.lower() not in _COUNTERS and self._is_counter(sample, 0):
            self._report.note(
                f"column {names[0]!r} rises evenly; if it is the time, pass --time 1 and its "
                "--time-unit"
            )
        if not chosen:
            raise ValueError(self._no_readings(sample, timing))
        for place in chosen:
            if place in timing:
                raise ValueError(
                    f"column {names[place]!r} is the time; if it is not, pass --time none"
                )
            if columns[place].kind in (Kind.DATE, Kind.CLOCK) or place in self._by:
                raise ValueError(f"column {names[place]!r} holds no readings: choose another")
        return chosen

    def _no_readings(self, sample: pl.DataFrame, timing: set[int]) -> str:
        others = [k for k, c in enumerate(self._schema.columns) if c.kind is Kind.TEXT]
        if others:
            found = sample.to_series(others[-1]).drop_nulls()
            cell = next((cell for cell in found if cells.kind(cell) is Kind.TEXT), "")[:40]
            name = self._schema.names[others[-1]]
            return f"there is no column of readings: {name!r} holds text like {cell!r}"
        if any(self._schema.columns[place].numeric for place in timing):
            return "the only numbers are taken as the time; if they are readings, pass --time none"
        return "there is no column of readings beside the time"

    def _is_counter(self, sample: pl.DataFrame, place: int) -> bool:
        column = self._schema.columns[place]
        if column.name.lower() in _COUNTERS or column.unit.lower() == "sequence":
            return True
        if self._options.in_order or len(sample) < _COUNTED_ROWS:
            return False
        if column.name == str(place + 1) and sample.to_series(place).null_count() > 0.9 * len(
            sample
        ):
            return True  # settings, written beside the first readings
        if column.words[-1:] in (["id"], ["no"]):
            return sample.to_series(place).n_unique() == 1  # a station's number
        if place:
            return False
        values = self._numbers.times(sample, place)
        step = Steps.of(values).typical
        return step > 0 and bool(np.mean(np.abs(np.diff(values) - step) < 0.01 * step) > 0.9)

    def read(self, frame: pl.DataFrame) -> Readings:
        """Fill values that nobody declared are still in it: see `fill_values`."""
        unreadable = np.zeros(len(frame), bool)
        values = np.empty((len(self._chosen), len(frame)), complex if self._complex else float)
        for row, place in zip(values, self._chosen, strict=True):
            row[:] = fill.without(self._numbers.readings(frame, place, unreadable), self._missing)
        series = long_form.series_names(frame, self._by) if self._by else None
        stamps = self.clock.read(frame, series) if self.clock else None
        kept = self._kept(frame, stamps, unreadable)
        if self._schema.keyed:
            kept &= self._present(frame).any(axis=0)
        joined = self._channels.join(values.T)
        joined = joined if joined.ndim > 1 else joined[:, None]
        readings = Readings(joined, self.names, self.units, stamps, series)
        if self.series_units:
            rows, columns = np.nonzero((self._present(frame) & kept).T)
            series = np.array(self.names, object)[columns]
            stamps = None if stamps is None else stamps[rows]
            readings = Readings(joined[rows, columns, None], [""], [""], stamps, series)
        elif not kept.all():
            stamps = None if stamps is None else stamps[kept]
            series = None if series is None else series[kept]
            readings = Readings(joined[kept], self.names, self.units, stamps, series)
        self._see(readings)
        return readings

    def _present(self, frame: pl.DataFrame) -> Array:
        return np.array([frame.to_series(k).is_not_null().to_numpy() for k in self._chosen])

    def _kept(self, frame: pl.DataFrame, stamps: Floats | None, unreadable: Array) -> Array:
        """Which rows have a place in time. With no stamps, only a remark has none."""
        if stamps is not None:
            kept = np.isfinite(stamps)
        elif frame.width > 1 and unreadable.any() and not self._schema.keyed:
            rest = pl.all_horizontal(pl.all().exclude("0").is_null())
            remark = rest & pl.col("0").cast(pl.String).str.contains(r"^\s*[^-+.\d\s]")
            kept = ~frame.select(remark.fill_null(False)).to_series().to_numpy()
        else:
            kept = np.full(len(frame), True)
        self._report.skip("text" if stamps is None else "no readable time", len(kept) - kept.sum())
        if self._live:
            self._report.skip("malformed cell, taken as missing", (unreadable & kept).sum())
        self._rows += len(frame)
        self._failed_rows += int(np.count_nonzero(unreadable | ~kept))
        return kept

    def _see(self, readings: Readings) -> None:
        for name, rows in readings.by_series():
            if name not in self._fills:
                limits.check("the number of series", len(self._fills) + 1, limits.CHANNELS)
                labels = [name or column for column in readings.names]
                self._fills[name] = fill.FillValues(labels, self._report)
            if self._seeks_fill:
                self._fills[name].see(readings.values[rows])

    def fill_values(self, series: str) -> dict[int, list[float]]:
        """Those of each column, on the evidence of the rows read so far."""
        return self._fills[series].found()

    def warn_of_loss(self, skipped_lines: int) -> None:
        """If much of the table could not be read, with lines that gave no row at all."""
        failed = self._failed_rows + skipped_lines
        total = self._rows + skipped_lines
        if failed > max(_MANY * total, 2):
            self._report.warn(f"{failed:,} of {total:,} lines could not be read, wholly or in part")
