"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from streamreg.io import limits
from streamreg.io.extras import require
from streamreg.io.options import ReadOptions
from streamreg.io.recording import READ_BYTES, Recording
from streamreg.io.samples import Report
from streamreg.io.tables.cells import Column, Kind, describe_columns
from streamreg.io.tables.loading import load
from streamreg.io.tables.rows import RowReader
from streamreg.io.tables.text import HEAD_LINES


def open_parquet(path: Path, options: ReadOptions) -> Recording:
    parquet = require("pyarrow.parquet", "parquet")
    report = Report()

    def frames(_: Report) -> Iterator[pl.DataFrame]:
        with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            for batch in file.iter_batches(max(READ_BYTES // (8 * len(names)), 1)):
                frame = pl.DataFrame(batch)
                yield frame.rename({name: str(k) for k, name in enumerate(frame.columns)})

    try:
        limits.check_channels(len(names := parquet.read_schema(path).names))
        if (first := next(frames(report), None)) is None:
            raise ValueError("it has no rows")
        columns = [_column(*pair) for pair in zip(names, first, strict=True)]
        rows = RowReader(columns, options.decimal, options, report)
        return load(rows, frames, None, options, report)
    except (ValueError, OSError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{path}: {error}") from None


def _column(name: str, values: pl.Series) -> Column:
    if values.dtype == pl.String:
        cells = [[cell or ""] for cell in values.head(HEAD_LINES)]
        return describe_columns([name], [], cells, 1, ".")[0]
    if values.dtype.is_temporal():
        return Column(name, Kind.DATE if values.dtype in (pl.Date, pl.Datetime) else Kind.CLOCK)
    numeric = values.dtype.is_numeric() or values.dtype == pl.Boolean
    return Column("" if name.startswith("__index") else name, Kind.NUMBER if numeric else Kind.TEXT)
