"""What is known of a table before its rows are read, whatever its format."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from streamreg.io import limits, units
from streamreg.io.samples import Report
from streamreg.io.scratch import Scratch
from streamreg.io.tables import cells, dates
from streamreg.io.tables.cells import VALUES, Kind

SAMPLE_ROWS = 400
"""How many lines show a table's layout, and how many rows what its columns are."""

_BRACKETED = re.compile(r"[(\[]\s*([^()\[\]]{1,16}?)\s*[)\]]")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


class NoData(ValueError):
    """The lines so far hold no table."""


@dataclass(frozen=True)
class TableColumn:
    name: str
    kind: Kind
    unit: str = ""
    complex: bool = False

    @property
    def words(self) -> list[str]:
        """Of its name and unit, in lower case: `TimeUS` has two."""
        return [word.lower() for word in _WORD.findall(f"{self.name} {self.unit}")]

    @property
    def numeric(self) -> bool:
        return self.kind in (Kind.NUMBER, Kind.MEASURE)


@dataclass(frozen=True)
class Schema:
    columns: list[TableColumn]
    decimal: str | None = None
    """None while no number has shown it."""
    sample_rate: float | None = None
    """Where the headings state it."""
    timezone: str | None = None
    """Where the headings state it."""
    keyed: bool = False
    """Each row names its own cells, so that rows may be messages of several kinds."""

    @property
    def names(self) -> list[str]:
        return [column.name or str(place + 1) for place, column in enumerate(self.columns)]


class Table(NamedTuple):
    schema: Schema
    frames: Callable[[Report], Iterator[pl.DataFrame]]
    """Gives the rows as often as asked, in frames that have the schema's columns in order."""
    scratch: Scratch | None = None
    """Holds the copy that is read, if there is one."""


def describe_column(name: str, unit: str, found: list[str], decimal: str | None) -> TableColumn:
    """From its heading, and some of its cells."""
    counts = Counter(map(cells.kind, found))
    usual = max(VALUES, key=counts.__getitem__)
    # However often a sensor says "unavailable", that is one word among many readings.
    distinct = Counter(map(cells.kind, set(found)))
    if counts[Kind.TEXT] > counts[usual] and distinct[Kind.TEXT] >= distinct[usual]:
        usual = Kind.TEXT
    elif not counts[usual]:
        usual = Kind.NUMBER if counts[Kind.MISSING] else Kind.EMPTY
    if usual is Kind.DATE and _are_dotted_clocks(found):
        usual = Kind.CLOCK
    if usual is Kind.MEASURE:
        written = Counter(cells.measure(cell)[1] for cell in found if cells.kind(cell) is usual)
        unit = written.most_common(1)[0][0]
        alike = sum(count for other, count in written.items() if units.ratio(other, unit))
        return TableColumn(name, usual if alike >= 0.8 * written.total() else Kind.TEXT, unit)
    suspects = (cell for cell in found if cell.rstrip(")")[-1:] in "ijIJ")
    imaginary = any(isinstance(cells.number(cell, decimal or "."), complex) for cell in suspects)
    return TableColumn(name, usual, unit_of(name, unit), imaginary)


def _are_dotted_clocks(found: list[str]) -> bool:
    """Like 13.45.00, whose middle is no month."""
    clocks = list(filter(None, (re.match(dates.DOTTED_CLOCK, cell) for cell in found)))
    return 2 * sum(not 1 <= int(clock[2]) <= 12 for clock in clocks) > len(found)


def describe_columns(
    names: list[str], unit_row: list[str], rows: list[list[str]], width: int, decimal: str | None
) -> list[TableColumn]:
    limits.check_channels(width)
    columns = []
    for place in range(width):
        found = [row[place] for row in rows if place < len(row)]
        number = str(place + 1) if any(found) else ""
        name = names[place] if place < len(names) else number
        unit = unit_row[place] if place < len(unit_row) else ""
        columns.append(describe_column(name, unit, found, decimal))
    return columns


def unit_of(name: str, stated: str = "") -> str:
    """The one stated, or else that in a name like `Level (m)`, `U / mV` or `lead_mV`."""
    if stated.strip("-") and cells.kind(stated) not in VALUES:
        bracketed = _BRACKETED.fullmatch(stated)
        return bracketed[1] if bracketed else stated
    if bracketed := _BRACKETED.search(name):
        return bracketed[1]
    ending = re.split(r"[_ /]", name)[1:][-1:]
    return ending[0] if ending and units.is_symbol(ending[0]) else ""


def matched(frame: pl.DataFrame, names: list[str], first: list[str]) -> pl.DataFrame:
    """A frame whose columns have these `names`, laid out as under the `first` heading."""
    places = {name.casefold(): place for place, name in enumerate(names)}
    absent = pl.Series(dtype=pl.String).clear(len(frame))
    found = [places.get(name.casefold()) for name in first]
    return frame_of([absent if place is None else frame.to_series(place) for place in found])


def warn_of_change(names: list[str], first: list[str], where: str, report: Report) -> None:
    for told, among, lacking in (
        ("adds {}, which is left out", names, first),
        ("lacks {}, which is missing from there on", first, names),
    ):
        known = {name.casefold() for name in lacking}
        if changed := [repr(name) for name in among if name and name.casefold() not in known]:
            report.warn(f"{where} {told.format(', '.join(changed))}")


def frame_of(columns: list[pl.Series]) -> pl.DataFrame:
    """Named by their places, since a table's own names may repeat."""
    return pl.DataFrame([column.alias(str(place)) for place, column in enumerate(columns)])
