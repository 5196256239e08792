"""Flat results as the frames that polars writes."""

from dataclasses import replace
from typing import TYPE_CHECKING

from streamreg.core import columns
from streamreg.core.columns import Layout
from streamreg.io.samples import Description
from streamreg.io.writers.base import Arrays

if TYPE_CHECKING:
    import polars as pl

_CHUNK_ROWS = 2**13


def to_frame(flat: Arrays, layout: Layout, source: Description) -> "pl.DataFrame":
    import polars as pl

    timed = replace(layout, start_time=source.start_time, origin=source.origin)
    frame = columns.to_frame(flat, timed)
    # polars formats each chunk of a frame on one thread.
    return pl.concat(frame.iter_slices(_CHUNK_ROWS)) if len(frame) > _CHUNK_ROWS else frame


def with_only(frame: "pl.DataFrame", names: list[str], blank: float | None) -> "pl.DataFrame":
    """Just those columns, in that order. One that the frame lacks is filled with `blank`."""
    import polars as pl

    if frame.columns == names:
        return frame
    frame = frame.with_columns(pl.lit(blank).alias(name) for name in names if name not in frame)
    return pl.DataFrame([frame.get_column(name) for name in names])
