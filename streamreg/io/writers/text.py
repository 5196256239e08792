"""CSV and JSON Lines."""

import csv
import io
import json
import math
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from streamreg.core.columns import Layout
from streamreg.io.samples import Description
from streamreg.io.writers.base import Arrays, Writer, joined
from streamreg.io.writers.frames import to_frame, with_only

if TYPE_CHECKING:
    import polars as pl

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _date_format(source: Description) -> str:
    zoned = source.start_time and datetime.fromisoformat(source.start_time).tzinfo
    return "%Y-%m-%dT%H:%M:%S%.fZ" if zoned else "%Y-%m-%d %H:%M:%S%.f"


def as_text(text: str) -> str:
    """Guarded, if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


class CsvWriter(Writer):
    _columns: list[str] | None = None
    """Of a file that is continued."""

    def _read_columns(self) -> None:
        self._columns = next(csv.reader(line.decode() for line in self._file))

    def _store(self, blocks: list[Arrays]) -> None:
        layout = replace(self._layout, channels=list(map(as_text, self._layout.channels)))
        frame = to_frame(joined(blocks), layout, self._source)
        if self._columns:
            frame = with_only(frame.rename(as_text), self._columns, math.nan)
        elif not self._started:
            frame = frame.rename(as_text)
        text = io.BytesIO()
        frame.write_csv(
            text, include_header=not self._started, datetime_format=_date_format(self._source)
        )
        self._file.write(text.getbuffer())


def json_lines(flat: Arrays, layout: Layout, source: Description) -> bytes:
    """The columns that `flatten` gives, with null for NaN and infinity, which JSON lacks."""
    return _as_json(to_frame(flat, layout, source), source)


def _as_json(frame: "pl.DataFrame", source: Description) -> bytes:
    import polars as pl

    if source.start_time:
        frame = frame.with_columns(pl.selectors.datetime().dt.to_string(_date_format(source)))
    text = io.BytesIO()
    frame.write_ndjson(text)
    return text.getvalue()


class JsonLinesWriter(Writer):
    _columns: list[str] | None = None
    """Of a file that is continued."""

    def _read_columns(self) -> None:
        self._columns = list(json.loads(self._file.readline()))

    def _store(self, blocks: list[Arrays]) -> None:
        frame = to_frame(joined(blocks), self._layout, self._source)
        if self._columns:
            frame = with_only(frame, self._columns, None)
        self._file.write(_as_json(frame, self._source))
