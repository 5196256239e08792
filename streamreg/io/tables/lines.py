"""Lines of text as readings, whether they come from a file or one by one from a feed."""

import re
from collections import Counter
from copy import copy
from itertools import accumulate

from streamreg.io import fill
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import cells
from streamreg.io.tables.clock import TableClock
from streamreg.io.tables.delimited import Delimited
from streamreg.io.tables.keyed import JsonLines, Keyed
from streamreg.io.tables.readings import Readings, TableReader
from streamreg.io.tables.schema import SAMPLE_ROWS, NoData, Table

HEAD_LINES = 4000
"""The most that are looked at for a table's layout, comments included."""

_HEAD_CHARACTERS = 60_000
_FEWEST_LINES = 20
_ROWS_TO_BEGIN = 4  # fewer could be headings
_NUMERIC = re.compile(r'[\s"]*[-+.]?\d')
_DOCUMENT = re.compile(r"\s*(\[\s*\{|\{\s*\n|\{[^\[\n]*\[.*\}\s*\Z)")
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[-\d"n][^\]]*\]\s*,?\s*$|\[\s*[-\d"n].*\]\]\s*$)')

Layout = Delimited | Keyed
"""How lines hold cells. Its `frame` takes whole lines from below its `headings`."""


def find_layout(lines: list[str], options: ReadOptions, report: Report, live: bool) -> Layout:
    lines = _head(lines, options.header or 0)
    # Headings may be labelled too, so it is the last lines that tell.
    last = [line for line in lines if line.strip() and not re.match(cells.COMMENT, line)][-60:]
    if not live and _DOCUMENT.match("\n".join(lines[:3])):
        raise ValueError(
            "it is one JSON document: save its rows as CSV, or as JSON Lines with one on each line"
        )
    objects = sum(bool(_JSON.match(line)) for line in last)
    records = [] if options.header or options.separator else list(map(Keyed.record, last))
    # A heading has each label once.
    labels = Counter(list(record)[-1] for record in records if record)
    labelled = sum(count for count in labels.values() if count > 1 or len(last) == 1)
    plain = sum(bool(_NUMERIC.match(line)) and not Keyed.record(line) for line in last)
    if objects > plain and objects >= labelled:
        return JsonLines(lines, options, report, live)
    if labelled > 2 * plain and 3 * labelled > len(last):
        return Keyed(lines, options, report, live)
    return Delimited(lines, options, report, live)


def _head(lines: list[str], skipped: int) -> list[str]:
    """The headings, and enough lines that start to hold numbers."""
    with_numbers = (bool(_NUMERIC.match(line)) for line in lines[skipped:])
    first = skipped + next((k for k, found in enumerate(with_numbers) if found), 0)
    body = lines[first : first + SAMPLE_ROWS]
    fitting = sum(size <= _HEAD_CHARACTERS for size in accumulate(map(len, body)))
    return lines[: first + max(fitting, _FEWEST_LINES)]


class LineParser:
    """Reads the lines of one sender as they come. The first are held until they show the layout."""

    def __init__(self, options: ReadOptions, report: Report) -> None:
        self._options = options
        self._report = report
        self._held: list[str] = []
        self._layout: Layout | None = None
        self._reader: TableReader | None = None

    @property
    def clock(self) -> TableClock | None:
        return self._reader.clock if self._reader else None

    @property
    def stated_rate(self) -> float | None:
        return self._layout.schema.sample_rate if self._layout else None

    def parse(self, lines: list[str], final: bool = False) -> list[Readings]:
        """From whole lines, without their last newline. `final` settles the layout at once.

        Once it is settled, an item may hold many lines.
        """
        self._held += lines
        if not self._held or not (self._reader or self._begin(final)):
            return []
        assert self._layout
        assert self._reader
        text = "\n".join([*self._held, ""])
        self._held = []
        readings = self._reader.read(self._layout.frame(text, self._report))
        for name, rows in readings.by_series():
            if found := self._reader.fill_values(name):
                readings.values[rows] = fill.emptied(readings.values[rows], found)
        return [readings] if len(readings.values) else []

    def _begin(self, final: bool) -> bool:
        """Settle the layout, if the lines so far are enough. A trial leaves no notes."""
        enough = final or len(self._held) >= SAMPLE_ROWS
        try:
            layout, _, rows = self._settle(Report())
        except ValueError as error:
            if isinstance(error, NoData) and len(self._held) < HEAD_LINES and not final:
                return False
            # Another kind of message may yet bring a column, and more dates their order.
            if len(self._held) < _FEWEST_LINES and not final:
                return False
            raise
        if rows < _ROWS_TO_BEGIN and not enough:
            return False
        self._layout, self._reader, _ = self._settle(self._report)
        del self._held[: layout.headings]
        return True

    def _settle(self, report: Report) -> tuple[Layout, TableReader, int]:
        layout = find_layout(self._held[:HEAD_LINES], self._options, report, live=True)
        text = "\n".join([*self._held[layout.headings :], ""])
        frame = copy(layout).frame(text, Report())
        table = Table(layout.schema, lambda _: iter([frame]))
        reader = TableReader(table, frame.head(SAMPLE_ROWS), self._options, report, live=True)
        return layout, reader, len(frame)
