"""From a table's cells to times and samples."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from streamreg.core.types import Array, Floats
from streamreg.io.choice import Channels, find_columns
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description, Report
from streamreg.io.tables import cells
from streamreg.io.tables.cells import Column, Kind
from streamreg.io.tables.clock import Clock, find_time, is_counter
from streamreg.io.tables.grid import Grid

_COMPLEX = rf"^\(?([-+]?{cells.DIGITS})([-+]{cells.DIGITS})[ij]\)?$"
"""As programs write it. Other spellings are read a cell at a time."""


class Rows(NamedTuple):
    samples: Array
    times: Floats | None


class RowReader:
    """Reads frames whose columns are named by their places, and hold text or values."""

    def __init__(
        self,
        columns: list[Column],
        decimal: str | None,
        options: ReadOptions,
        report: Report,
        live: bool = False,
    ) -> None:
        self._columns = columns
        self.decimal = decimal
        self.report = report
        self._live = live
        self.clock = Clock.of(columns, options, report)
        names = [column.name or str(k + 1) for k, column in enumerate(columns)]
        timing = self.clock.places if self.clock else [find_time(columns)]
        numeric = [k for k, column in enumerate(columns) if column.kind is Kind.NUMBER]
        usual = [k for k in numeric if k not in timing and not is_counter(columns[k])]
        self.chosen = find_columns(options.columns, names, usual or ([] if self.clock else numeric))
        used = {*self.chosen, *timing}
        left = [k for k, c in enumerate(columns) if c.name and k not in used]
        if left and "*" in (options.columns or "*"):
            report.note(f"columns left out: {', '.join(names[k] for k in left)}")
        if not self.chosen:
            raise ValueError("there is no column of readings; if it is the time, pass --time none")
        for k in self.chosen:
            if self.clock and k in timing:
                raise ValueError(f"column {names[k]!r} is the time; if it is not, pass --time none")
            if columns[k].kind in (Kind.DATE, Kind.CLOCK):
                raise ValueError(f"column {names[k]!r} holds times, not readings")
        self._channels = Channels.of([names[k] for k in self.chosen], options.iq)
        self._complex = any(columns[k].complex for k in self.chosen)
        self._complained: set[str] = set()
        self._unreadable = np.empty(0, bool)

    @property
    def used(self) -> list[int]:
        """The places of the columns that are read."""
        return self.chosen + (self.clock.places if self.clock else [])

    @property
    def numeric(self) -> list[int]:
        """Those of them that are read as numbers."""
        return self.used if self.clock and self.clock.numeric else self.chosen

    def describe(self, sample_rate: float | None, grid: Grid | None) -> Description:
        real = not (self._complex or self._channels.paired)
        axis = self._channels.axis
        if not (grid and self.clock):
            return Description(real, axis, sample_rate)
        start = self.clock.start_time(grid.origin)
        origin = self.clock.origin(grid.origin)
        return Description(real, axis, grid.rate, start, origin, self.clock.dated, not grid.even)

    def read(self, frame: pl.DataFrame) -> Rows:
        values = np.empty((len(self.chosen), len(frame)), complex if self._complex else float)
        if not len(frame):
            return Rows(self._channels.join(values.T), np.empty(0) if self.clock else None)
        self._unreadable = np.zeros(len(frame), bool)
        times = self.clock.read(frame, self._numbers) if self.clock else None
        for row, place in zip(values, self.chosen, strict=True):
            # Part by part, since joining a column's parts would copy it once more.
            column = frame[str(place)]
            parts = [column] if column.dtype == pl.String else column.get_chunks()
            np.concatenate([self._numbers(part) for part in parts], out=row)
        if times is not None:
            dropped = ~np.isfinite(times)
            reason = "no readable time"
        else:
            dropped = self._prose(frame, values)
            reason = "text"
        self.report.skip(reason, dropped.sum())
        if self._live:
            self.report.skip(
                "malformed cell, taken as missing", (self._unreadable & ~dropped).sum()
            )
        if dropped.any():
            values = values[:, ~dropped]
            times = None if times is None else times[~dropped]
        return Rows(self._channels.join(values.T), times)

    def _prose(self, frame: pl.DataFrame, values: Array) -> Array:
        """Rows that are remarks or repeated headings. A word in every cell is a failed reading."""
        dropped = self._unreadable & np.isnan(values).all(axis=0)
        for row in np.flatnonzero(dropped).tolist():
            found = [(frame[str(k)][row] or "").strip() for k in self.chosen]
            repeated = found[0] in (
                self._columns[self.chosen[0]].name,
                self._columns[self.chosen[0]].unit,
            )
            dropped[row] = repeated or not all(re.fullmatch(r"\S*[\w*]\S*", c) for c in found)
        return dropped

    def _numbers(self, column: pl.Series) -> Array:
        if column.dtype != pl.String:
            return column.cast(pl.Float64).to_numpy()
        text = column.str.strip_chars()
        plain = text.str.replace(".", "?", literal=True) if self.decimal == "," else text
        plain = plain.str.replace(",", ".", literal=True) if self.decimal == "," else plain
        parsed = plain.cast(pl.Float64, strict=False)
        values = parsed.to_numpy().astype(complex if self._complex else float)
        if self._complex and parsed.null_count():
            real, imaginary = plain.str.extract_groups(_COMPLEX).struct.unnest()
            parsed = parsed.fill_null(real.cast(pl.Float64))
            values.real = parsed
            values.imag = imaginary.cast(pl.Float64).fill_null(0)
        if len(odd := (parsed.is_null() & (text != "")).arg_true()):
            found = text.gather(odd).to_list()
            known = {cell: self._odd_cell(cell, int(column.name)) for cell in dict.fromkeys(found)}
            places = odd.to_numpy()
            values[places] = [np.nan if known[cell] is None else known[cell] for cell in found]
            self._unreadable[places] |= np.array([known[cell] is None for cell in found])
        return values

    def _odd_cell(self, cell: str, place: int) -> float | complex | None:
        name = self._columns[place].name
        if cell.lower() in cells.MISSING:
            return np.nan
        point = cells.number(cell, ".")
        comma = cells.number(cell, ",")
        value = comma if self.decimal == "," or (self.decimal is None and point is None) else point
        problem = None
        if self.decimal is None and None not in (point, comma) and point != comma:
            problem = "whose comma may mark decimals or thousands: pass --decimal"
        elif value is None and (point, comma) != (None, None):
            problem = f"but the decimal mark is {self.decimal!r}: mend the file, or pass --decimal"
        elif isinstance(value, complex) and not self._complex:
            problem = "but the first rows are real: write one of them as complex"
        if problem and not self._live:
            raise ValueError(f"column {name!r} has {cell!r}, {problem}")
        if problem or value is None:
            if name not in self._complained and cell != name and place in self.chosen:
                self._complained.add(name)
                self.report.note(f"text in column {name!r}, such as {cell[:40]!r}, is left out")
            return None
        return value
