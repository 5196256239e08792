"""From a table's cells to stamps, values and the names of series."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from streamreg.core.types import Array, Floats
from streamreg.io import fill, limits
from streamreg.io.choice import Channels
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import long_form
from streamreg.io.tables.clock import TableClock
from streamreg.io.tables.date_order import with_order
from streamreg.io.tables.numerals import NumberReader
from streamreg.io.tables.roles import Roles
from streamreg.io.tables.schema import Table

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
        self._report = report
        self._live = live
        self._missing, words = fill.declared(options.missing)
        self._numbers = NumberReader(schema, words, report, live)
        self._seeks_fill = "none" not in words
        self._fills: dict[str, fill.FillValues] = {}
        self._rows = 0
        self._failed_rows = 0
        numbers = self._numbers.times
        roles = Roles(schema, sample, numbers, options, report)
        self.clock: TableClock | None = None
        stamps = None
        if roles.time:
            time = with_order(roles.time, table, sample, numbers, options.date_order)
            self.clock = TableClock(time, schema, sample, numbers, options, report)
            stamps = time.seconds(sample, numbers)
        self._by = roles.series(stamps)
        self._chosen = roles.readings(self._by)
        names = schema.names
        self._channels = Channels.of([names[place] for place in self._chosen], options.iq)
        self._complex = any(schema.columns[place].complex for place in self._chosen)
        self.real = not (self._complex or self._channels.paired)
        self.names = self._channels.names
        self.units = [schema.columns[self._chosen[part[0]]].unit for part in self._channels.parts]
        self.series_units: dict[str, str] = {}
        """Where each column is a series of its own, since rows are messages of several kinds."""
        mixed = schema.keyed and self.real and not self._by
        if mixed and long_form.are_kinds_of_message(sample, self._chosen):
            self.series_units = dict(zip(self.names, self.units, strict=True))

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
