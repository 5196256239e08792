"""How a delimited table is laid out, worked out from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from streamreg.io import limits, units
from streamreg.io.options import ReadOptions
from streamreg.io.tables import cells, dates, headings
from streamreg.io.tables.cells import VALUES, Kind
from streamreg.io.tables.schema import SAMPLE_ROWS, NoData, Schema, TableColumn, describe_columns

SPACES = " "
_WORD = r'"[^"]*"|\S+'
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_NAMED = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Dialect:
    separator: str
    headings: int
    """How many lines come before the data."""
    schema: Schema


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        quoted = re.sub(dates.WORDY, r'\1"\2\3"\4', line)
        return [word.strip('"') for word in re.findall(_WORD, quoted)]
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in row]


def _usual(rows: list[list[str]]) -> tuple[Kind, ...]:
    """The commonest pattern among rows with values, the later on a tie."""
    patterns = Counter(kinds for kinds in map(cells.kinds, rows[::-1]) if set(kinds) & set(VALUES))
    return patterns.most_common(1)[0][0] if patterns else ()


def _separator(lines: list[str], options: ReadOptions) -> str:
    if given := options.separator:
        if len((given := _NAMED.get(given, given)).encode()) != 1 or given in '"\r\n':
            raise ValueError(f"--separator must be one character, or one of {', '.join(_NAMED)}")
        return given
    lines = lines[-60:]
    holding = {}
    for separator in _SEPARATORS:
        rows = [split(line, separator) for line in lines]
        holding[separator] = sum(
            len(r) > 1 and bool(set(cells.kinds(r)) & set(VALUES)) for r in rows
        )
    alone = sum(cells.kind(line) in (*VALUES, Kind.MISSING) for line in lines)
    if 2 * sum(cells.kind(line) is Kind.MEASURE and "," not in line for line in lines) > len(lines):
        holding[SPACES] = 0  # the space in "22.9 °C" parts no cells
    most = max(alone, *holding.values())
    found = next((s for s in _SEPARATORS if 2 * holding[s] > most), ";" if alone else ",")
    # "1,5 2,5" has decimal commas, which "1, 5" and "a b,5" have not.
    spaced = sum(bool(re.fullmatch(r"\s*(-?\d+(,\d+)?\s+)+-?\d+,\d+\s*", line)) for line in lines)
    return SPACES if found == "," and 2 * spaced > most else found


def _lone_commas(lines: list[str], options: ReadOptions) -> bool:
    """Whether lines like `1,5` are one number each, and not two."""
    data = [k for k, line in enumerate(lines) if re.match(r"\s*[-+]?\d", line)]
    if options.separator or not all(cells.number(lines[k], ",") is not None for k in data):
        return False
    if options.decimal or not data or any("." in lines[k] for k in data):
        return options.decimal == ","
    if data[0]:
        return "," not in lines[data[0] - 1]
    raise ValueError(
        f"{lines[0].strip()!r} may be two columns, or one with a decimal comma: "
        "pass --separator , or --decimal ,"
    )


def decimal_mark(rows: list[list[str]], separator: str) -> str | None:
    doubtful = None
    for cell in (cells.measure(c)[0] for row in rows for c in row if "," in c or "." in c):
        point, comma = (cells.number(cell, mark) is not None for mark in ".,")
        if point != comma:
            return "." if point else ","
        if point and (doubtful is None or "," in cell):
            doubtful = cell
    if doubtful is None or "," not in doubtful:
        return doubtful and "."
    if separator == ";":
        return ","
    raise ValueError(
        f"the comma in {doubtful!r} may mark decimals or thousands: pass --decimal , or --decimal ."
    )


def _labels(
    above: list[list[str]], plain: list[list[str]], usual: tuple[Kind, ...]
) -> list[list[str]]:
    """The rows of names and units among the headings. Those in comments are a last resort."""
    labels = headings.names_and_units(plain, usual) or headings.names_and_units(above, usual)
    # A sentence in a comment or title names no columns.
    if labels and len(labels[0]) >= len(usual) - (Kind.CLOCK in usual):
        return labels
    readings = [kind for kind in usual if kind not in (Kind.CLOCK, Kind.TEXT)]
    if plain and len(plain[-1]) == len(readings) and usual[0] is not Kind.TEXT:
        return plain[-1:]
    # R writes no name over the row names.
    return [["", *plain[-1]]] if plain and len(plain[-1]) == len(usual) - 1 > 1 else []


def _aligned(names: list[str], separator: str, usual: tuple[Kind, ...]) -> list[str]:
    """One name for each column, where there are more words or fewer."""
    if separator == SPACES and len(names) == len(usual) + 1 and names[0].endswith(":"):
        return names[1:]
    if separator == SPACES and len(names) > len(usual):
        names = re.findall(r"\S+(?: [(\[]\S*[)\]])?", " ".join(names))
        names = names if len(names) <= len(usual) else []
    # The clock shares its date's name, and between spaces a unit shares its number's.
    for unnamed in ({Kind.CLOCK}, {Kind.TEXT}, {Kind.CLOCK, Kind.TEXT}):
        places = [k for k, kind in enumerate(usual) if kind not in unnamed or not k]
        if len(names) == len(places) < len(usual) and (
            separator == SPACES or Kind.TEXT not in unnamed
        ):
            named = dict(zip(places, names, strict=True))
            return [named.get(k, "") for k in range(len(usual))]
    return names


def _with_units_beside(
    columns: list[TableColumn], rows: list[list[str]], separator: str
) -> list[TableColumn]:
    """A column that says the same unit in every row gives it to the numbers on its left."""
    columns = list(columns)
    for place, (column, beside) in enumerate(pairwise(columns)):
        if column.kind is Kind.NUMBER and beside.kind is Kind.TEXT and not column.unit:
            said = {row[place + 1] for row in rows if len(row) > place + 1}
            unit = said.pop() if len(said) == 1 else ""
            # In a cell of its own, a letter like A is more often a flag.
            symbol = units.is_symbol(unit) and (separator == SPACES or len(unit) > 1)
            if symbol or "unit" in beside.words:
                columns[place] = replace(column, unit=unit)
    return columns


def _rejoined(lines: list[str]) -> list[str]:
    """With a line that breaks within quotes made whole, and an empty one for its second part."""
    lines = list(lines)
    for k in range(len(lines) - 1):
        odd = lines[k].count('"') % 2 and lines[k + 1].count('"') % 2
        if odd and re.search(r'(^|[,;|\t]) *"[^"]*$', lines[k]):
            lines[k] = f"{lines[k]} {lines[k + 1]}"
            lines[k + 1] = ""
    return lines


def sniff(lines: list[str], options: ReadOptions) -> Dialect:
    lines = _rejoined(lines)
    skipped = options.header or 0
    places = [
        k
        for k, line in enumerate(lines)
        if k >= skipped and line.strip(' \t,;|"') and not re.match(cells.COMMENT, line)
    ]
    body = [lines[k] for k in places]
    separator = _separator(body, options)
    if separator == "," and _lone_commas(lines[max(skipped - 1, 0) : skipped] + body, options):
        separator = ";"
    limits.check_channels(max((line.count(separator.strip() or "\t") for line in body), default=0))
    rows = [split(line, separator) for line in body]
    if not (usual := _usual(rows)):
        many = len(lines) > SAMPLE_ROWS
        cure = (
            f" in its first {len(lines):,} lines; if they come later, pass --header" if many else ""
        )
        raise NoData(f"there are no rows of numbers{cure}")
    first = 0 if options.header == 0 else headings.first_data(rows, usual)
    data = rows[first:]
    count = places[first]
    if len(usual) == 1:
        settled = options.header is not None
        count = skipped + headings.in_one_column(lines[skipped:], count - skipped, settled)
    above = [split(re.sub(f"^{cells.COMMENT}", "", line), separator) for line in lines[:count]]
    if options.header is None:
        labels = _labels(above, [above[k] for k in places if k < count], usual)
    else:
        labels = above[skipped - 1 :] if skipped else []
    names, unit_row = [*labels, [], []][:2]
    names = _aligned(names, separator, usual)
    decimal = options.decimal or decimal_mark(data, separator)
    # An unnamed column is only real if most rows reach it.
    width = max(len(cells.kinds(names)), len(usual), sorted(map(len, data))[len(data) // 2])
    columns = describe_columns(names, unit_row, data, width, decimal)
    columns = _with_units_beside(columns, data, separator)
    # Oscilloscopes put their settings under a name, or beside the first readings.
    facts = [*lines[:count], *map("=".join, zip(names, unit_row, strict=False))]
    facts += ["=".join(row[:2]) for row in data if cells.kind(row[0]) is Kind.TEXT]
    rate = headings.stated_rate(facts, separator, decimal)
    return Dialect(separator, count, Schema(columns, decimal, rate, headings.stated_zone(facts)))
