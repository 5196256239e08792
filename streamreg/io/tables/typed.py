"""Tables whose columns have types already."""

import polars as pl

from streamreg.io.tables.cells import Kind
from streamreg.io.tables.dialect import decimal_mark
from streamreg.io.tables.schema import SAMPLE_ROWS, Schema, TableColumn, describe_column, unit_of


def schema_of(
    names: list[str], units: list[str], first: pl.DataFrame, decimal: str | None
) -> Schema:
    """From a table's first frame. Its text is judged as a text table's would be."""
    texts = {
        place: [(cell or "").strip() for cell in values.head(SAMPLE_ROWS)]
        for place, values in enumerate(first)
        if values.dtype == pl.String
    }
    decimal = decimal or decimal_mark(list(texts.values()), ";")
    columns = [
        describe_column(name, unit, texts[place], decimal)
        if place in texts
        else TableColumn(name, _kind(first.dtypes[place]), unit_of(name, unit))
        for place, (name, unit) in enumerate(zip(names, units, strict=True))
    ]
    return Schema(columns, decimal)


def _kind(dtype: pl.DataType) -> Kind:
    if dtype.is_temporal():
        return Kind.DATE if dtype in (pl.Date, pl.Datetime) else Kind.CLOCK
    return Kind.NUMBER if dtype.is_numeric() or dtype == pl.Boolean else Kind.EMPTY
