"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from streamreg.core.extras import require
from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.recording import READ_BYTES
from streamreg.io.samples import Report
from streamreg.io.tables.schema import Table, frame_of
from streamreg.io.tables.typed import schema_of


def parquet_table(path: Path, options: ReadOptions, report: Report) -> Table:
    parquet = require("pyarrow.parquet", "parquet")
    arrow = require("pyarrow", "parquet")
    stored = parquet.read_schema(path)
    fields = {field.name: field for field in stored.empty_table().flatten().schema}
    limits.check_channels(len(fields))
    # pandas stores its index last, or as a range in the metadata. In a CSV file it comes first.
    index = (stored.pandas_metadata or {}).get("index_columns", [])
    ranges = [entry for entry in index if isinstance(entry, dict) and entry["name"]]
    order = sorted(fields, key=lambda name: name not in index)

    def series(column: Any) -> pl.Series:
        if getattr(column.type, "tz", None):
            column = column.cast(arrow.timestamp(column.type.unit, "UTC"))
        found = pl.Series(column)
        return found.cast(pl.String) if found.dtype in (pl.Categorical, pl.Enum) else found

    def frames(_: Report) -> Iterator[pl.DataFrame]:
        row = 0
        with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            for batch in file.iter_batches(max(READ_BYTES // (8 * len(fields)), 1)):
                flat = arrow.table(batch).flatten()
                rows = pl.int_range(row, row + len(flat), eager=True)
                counted = [entry["start"] + entry["step"] * rows for entry in ranges]
                yield frame_of([*counted, *(series(flat[name]) for name in order)])
                row += len(flat)

    if (first := next(frames(report), None)) is None:
        raise ValueError("it has no rows")
    names = [str(entry["name"]) for entry in ranges]
    names += ["" if name.startswith("__index") else name for name in order]
    zones = [""] * len(ranges) + [getattr(fields[name].type, "tz", None) or "" for name in order]
    return Table(schema_of(names, zones, first, options.decimal), frames)
