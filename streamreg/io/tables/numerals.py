"""A table's cells as numbers."""

import numpy as np
import polars as pl

from streamreg.core.types import Array, Floats
from streamreg.io import units
from streamreg.io.samples import Report
from streamreg.io.tables import cells
from streamreg.io.tables.cells import Kind
from streamreg.io.tables.schema import Schema, TableColumn

_COMPLEX = rf"^\(?([-+]?{cells.DIGITS})([-+]{cells.DIGITS})[ij]\)?$"
"""As programs write it. Other spellings are read a cell at a time."""


class NumberReader:
    """polars parses the plain cells, and Python each distinct cell of the rest."""

    def __init__(self, schema: Schema, missing: frozenset[str], report: Report, live: bool) -> None:
        self._schema = schema
        self._missing = cells.MISSING | missing
        self._report = report
        self._live = live
        self._noted: set[str] = set()

    def times(self, frame: pl.DataFrame, place: int) -> Floats:
        """Without complaint, since a row with no time is counted as such."""
        return self._read(frame.to_series(place), self._schema.columns[place], None).real

    def readings(self, frame: pl.DataFrame, place: int, unreadable: Array) -> Array:
        """Marks the rows whose cell is neither a number nor a sign that it is missing."""
        return self._read(frame.to_series(place), self._schema.columns[place], unreadable)

    def _read(self, found: pl.Series, column: TableColumn, unreadable: Array | None) -> Array:
        if found.dtype != pl.String:
            return found.cast(pl.Float64).to_numpy()
        if self._schema.decimal != "," and column.kind is Kind.NUMBER and not column.complex:
            parsed = found.cast(pl.Float64, strict=False)
            if parsed.null_count() == found.null_count():
                return parsed.to_numpy()
        text = found.str.strip_chars()
        plain = text
        if column.kind is Kind.MEASURE:
            plain = plain.str.strip_suffix(column.unit).str.strip_chars_end()
        if self._schema.decimal == ",":
            # A point may then part thousands, and must not pass for the decimal mark.
            plain = plain.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        parsed = plain.cast(pl.Float64, strict=False)
        values = parsed.to_numpy().astype(complex if column.complex else float)
        if column.complex:
            real, imaginary = plain.str.extract_groups(_COMPLEX).struct.unnest()
            parsed = parsed.fill_null(real.cast(pl.Float64))
            values.real = parsed
            values.imag = imaginary.cast(pl.Float64).fill_null(0)
        rows = (parsed.is_null() & (text != "")).arg_true().to_numpy()
        odd = text.gather(rows).to_list()
        known = {
            cell: self._odd_cell(cell, column, unreadable is None) for cell in dict.fromkeys(odd)
        }
        values[rows] = [np.nan if known[cell] is None else known[cell] for cell in odd]
        if unreadable is not None:
            unreadable[rows] |= np.array([known[cell] is None for cell in odd], bool)
        return values

    def _odd_cell(self, cell: str, column: TableColumn, quietly: bool) -> float | complex | None:
        if cell.lower() in self._missing:
            return np.nan
        text, unit = cells.measure(cell)
        scale = units.ratio(unit, column.unit) if unit else 1.0
        decimal = self._schema.decimal
        point = cells.number(text, ".") if scale else None
        comma = cells.number(text, ",") if scale else None
        value = comma if decimal == "," or (decimal is None and point is None) else point
        problem = None
        if decimal is None and None not in (point, comma) and point != comma:
            problem = "whose comma may mark decimals or thousands: pass --decimal , or --decimal ."
        elif value is None and (point, comma) != (None, None):
            problem = f"but the other numbers have {decimal!r} as their decimal mark: mend the file"
        elif isinstance(value, complex) and not column.complex:
            problem = "but the first rows are real: write one of them as complex"
        if problem and not (self._live or quietly):
            raise ValueError(f"column {column.name!r} has {cell!r}, {problem}")
        if value is not None and scale and not problem:
            return value * scale
        if not quietly and column.name not in self._noted:
            self._noted.add(column.name)
            self._report.note(
                f"text in column {column.name!r}, such as {cell[:40]!r}, is taken as missing"
            )
        return None
