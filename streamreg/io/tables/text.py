"""Lines of text, delimited or JSON, as frames of cells."""

import re
from itertools import accumulate
from typing import Protocol

import polars as pl

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables.delimited import Delimited
from streamreg.io.tables.json_lines import JsonLines
from streamreg.io.tables.rows import RowReader

HEAD_LINES = 400
"""How many show the layout, unless they are very long."""
_HEAD_CHARACTERS = 60_000
_FEWEST_LINES = 20


class TextTable(Protocol):
    """Laid out as its first lines showed."""

    rows: RowReader
    headings: int
    """How many lines come before the data."""
    sample_rate: float | None

    def frame(self, text: str, report: Report) -> pl.DataFrame:
        """From whole lines of data, each with its newline."""


def text_table(head: str, options: ReadOptions, report: Report, live: bool = False) -> TextTable:
    lines = head.split("\n", HEAD_LINES)[:HEAD_LINES]
    fitting = sum(size <= _HEAD_CHARACTERS for size in accumulate(map(len, lines)))
    lines = lines[: max(fitting, _FEWEST_LINES)]
    objects = sum(bool(re.match(r'\s*(\{\s*"|\[\s*[-\d"n].*\]\s*$)', line)) for line in lines)
    is_json = 2 * objects > sum(bool(line.strip()) for line in lines)
    if not live and re.match(r"\s*(\[\s*\{|\{\s*\n)", head):
        raise ValueError("it is one JSON document; JSON Lines has a whole record on each line")
    return (JsonLines if is_json else Delimited)(lines, options, report, live)
