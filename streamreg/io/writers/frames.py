"""Flat results as a table for people to read: with channels' names, and with dates."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from streamreg.core.columns import Layout
from streamreg.io.samples import Description
from streamreg.io.writers.base import Arrays

if TYPE_CHECKING:
    import polars as pl

_CHUNK_ROWS = 2**13


def to_frame(flat: Arrays, layout: Layout, source: Description) -> "pl.DataFrame":
    """With each channel's name, and each time as the input told it: from its origin, or dated."""
    import polars as pl

    start = datetime.fromisoformat(source.start_time) if source.start_time else None
    columns: dict[str, Any] = {}
    for name, values in flat.items():
        columns[name] = values
        if name == "channel":
            columns[name] = pl.Series(layout.channels).gather(values)
        elif name == "time" or name.startswith("prediction_time"):
            columns[name] = values + source.origin
            if start:
                utc = np.datetime64(start.replace(tzinfo=None) - (start.utcoffset() or timedelta()))
                dates = pl.Series(utc + np.rint(values * 1e6).astype("m8[us]"))
                dates = dates.dt.replace_time_zone("UTC") if start.tzinfo else dates
                columns[name.replace("time", "date", 1)] = dates
    frame = pl.DataFrame(columns)
    # polars formats each chunk of a frame on one thread.
    return pl.concat(frame.iter_slices(_CHUNK_ROWS)) if len(frame) > _CHUNK_ROWS else frame


def with_only(frame: "pl.DataFrame", names: list[str], blank: float | None) -> "pl.DataFrame":
    """Just those columns, in that order. One that the frame lacks is filled with `blank`."""
    import polars as pl

    if frame.columns == names:
        return frame
    frame = frame.with_columns(pl.lit(blank).alias(name) for name in names if name not in frame)
    return pl.DataFrame([frame.get_column(name) for name in names])
