"""How a delimited table is laid out, worked out from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from streamreg.io import limits, units
from streamreg.io.options import ReadOptions
from streamreg.io.tables import cells
from streamreg.io.tables.cells import VALUES, Column, Kind

SPACES = " "
WORD = r'"[^"]*"|\S+'
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_NAMED = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
_UNIT = re.compile(r"(?i)[(\[].*[)\]]|.*[°%/^].*|[mkuµ]?(v|a|m|g|pa|hz|w|c)|volts?|db.?|deg.*|-|")
_STEP_KEY = re.compile(r"(?i)(x.?|time.?)?(increment|step)|sampl\w+.?(interval|period)|dt|delta.?t")
_RATE_KEY = re.compile(r"(?i)sampl\w+.?(rate|frequency)|fs")
_SETTLED = 3  # lines of data in a row that mark the end of the headings


class NoData(ValueError):
    """The lines so far hold no table."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str | None
    """None while no number has shown it."""
    headings: int
    """How many lines come before the data."""
    columns: list[Column]
    sample_rate: float | None
    """Where the headings state it."""


def _split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [word.strip('"') for word in re.findall(WORD, line)]
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in row]


def _kinds(row: list[str]) -> tuple[Kind, ...]:
    kinds = [cells.kind(cell) for cell in row]
    while kinds and kinds[-1] is Kind.EMPTY:
        kinds.pop()
    return tuple(kinds)


def _usual(rows: list[list[str]]) -> tuple[Kind, ...]:
    """The commonest pattern among rows with values, the later on a tie."""
    patterns = Counter(kinds for kinds in map(_kinds, rows[::-1]) if set(kinds) & set(VALUES))
    return patterns.most_common(1)[0][0] if patterns else ()


def _separator(lines: list[str], options: ReadOptions) -> str:
    if given := options.separator:
        if len((given := _NAMED.get(given, given)).encode()) != 1 or given in '"\r\n':
            raise ValueError(f"--separator must be one character, or one of {', '.join(_NAMED)}")
        return given
    lines = lines[-60:]
    holding = {}
    for separator in _SEPARATORS:
        rows = [_split(line, separator) for line in lines]
        holding[separator] = sum(len(r) > 1 and bool(set(_kinds(r)) & set(VALUES)) for r in rows)
    alone = sum(cells.kind(line) in (*VALUES, Kind.MISSING) for line in lines)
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


def _decimal(rows: list[list[str]], separator: str) -> str | None:
    doubtful = None
    for cell in (cell for row in rows for cell in row if "," in cell or "." in cell):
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


def _first_data(rows: list[list[str]], usual: tuple[Kind, ...]) -> int:
    def agrees(row: list[str], columns: int = len(usual)) -> bool:
        pairs = [p for p in zip(usual, map(cells.kind, row), strict=False) if p[0] in VALUES]
        return (
            any(found in (kind, Kind.MISSING) for kind, found in pairs)
            and all(found in (kind, Kind.EMPTY, Kind.MISSING) for kind, found in pairs[:columns])
            and len(row) >= len(usual)
            and bool("".join(row).strip("-"))  # a rule, or a row of no units
        )

    good = [agrees(row) for row in rows]
    settled = (k for k in range(len(rows)) if all(good[k : k + _SETTLED]))
    first = next(settled, good.index(True))
    # Early rows may be damaged, but a heading is wrong from its first value on.
    for k in range(first - 1, -1, -1):
        under_names = k and _kinds(rows[k - 1]) == (Kind.TEXT,) * len(usual)
        if agrees(rows[k], 1) or (under_names and Kind.NUMBER in _kinds(rows[k])[: len(usual)]):
            first = k
        elif _kinds(rows[k])[:1] == (Kind.TEXT,) and len(_kinds(rows[k])) >= len(usual):
            break
    counting = [str(k) for k in range(len(rows[first]))]
    numbers_as_names = rows[first] in (counting, ["", *counting[:-1]]) and len(counting) > 1
    later = rows[first + 1 : first + 1 + _SETTLED]
    return first + bool(numbers_as_names and later and all("." in row[-1] for row in later))


def _is_units(row: list[str]) -> bool:
    words = [cell for cell in row if cell]
    known = [c.lower() in units.SECONDS or bool(_UNIT.fullmatch(c)) for c in row]
    timed = row[0].lower().strip("()[]") in (*units.SECONDS, "sequence", "utc") and row[0] != "y"
    return all(known) or timed or len(set(words)) < len(words) or "yy" in row[0].lower()


def _names_and_units(above: list[list[str]], usual: tuple[Kind, ...]) -> list[list[str]]:
    """The row of names and those below it, from the headings that are as wide as the data."""
    wide: list[list[str]] = []
    for row in above[::-1]:
        if all(re.fullmatch(r"[-=+ ]*", cell) for cell in row):
            continue
        if len(row) < len(usual) - 1 or (wide and 2 * sum(map(bool, row)) <= len(usual)):
            break
        wide.insert(0, row)
        if not _is_units(row):
            break
    return wide


def _stated_rate(facts: list[list[str]]) -> float | None:
    """From a heading like `Sample rate,200 kHz` or `Increment: 5e-6`."""
    for fact in facts:
        key, value, *_ = [*re.split(r"\s*[:=]\s*", "=".join(fact), maxsplit=1), ""]
        name, unit, *_ = [*re.split(r"\s*[(\[]", key.rstrip(")]")), ""]
        value = value.lstrip("=").replace("=", " ").strip() + unit
        try:
            if _RATE_KEY.fullmatch(name):
                return units.hertz(value) or None
            if _STEP_KEY.fullmatch(name):
                return float(f"{1 / units.samples(value, 1.0):.12g}")
        except (ValueError, ZeroDivisionError):
            continue
    return None


def sniff(lines: list[str], options: ReadOptions) -> Dialect:
    skipped = options.header or 0
    places = [
        k
        for k, line in enumerate(lines)
        if k >= skipped and line.strip(' \t,;|"') and not cells.is_comment(line)
    ]
    body = [lines[k] for k in places]
    separator = _separator(body, options)
    if separator == "," and _lone_commas(lines[max(skipped - 1, 0) : skipped] + body, options):
        separator = ";"
    limits.check_channels(max((line.count(separator.strip() or "\t") for line in body), default=0))
    rows = [_split(line, separator) for line in body]
    usual = _usual(rows)
    if not usual:
        raise NoData("there are no rows of numbers; for raw samples, pass --dtype")
    first = 0 if options.header == 0 else _first_data(rows, usual)
    data, headings = rows[first:], places[first]
    above = [_split(re.sub(cells.COMMENT, "", line), separator) for line in lines[:headings]]
    if options.header is None:
        plain = [above[k] for k in places[:first]]
        labels = _names_and_units(plain, usual) or _names_and_units(above, usual)
        # A sentence in a comment or title names no columns.
        labels = labels if labels and len(labels[0]) >= len(usual) - (Kind.CLOCK in usual) else []
        if not labels and plain and len(plain[-1]) == len(usual) - 1 > 1:
            labels = [["", *plain[-1]]]  # as R writes it, with no name over the row names
    else:
        labels = above[skipped - 1 :] if skipped else []
    names, unit_row = [*labels, [], []][:2]
    if separator == SPACES and len(names) == len(usual) + 1 and names[0].endswith(":"):
        names = names[1:]
    elif separator == SPACES and len(names) > len(usual):
        names = re.findall(r"\S+(?: [(\[]\S*[)\]])?", " ".join(names))
        names = names if len(names) == len(usual) else []
    elif len(names) == len(usual) - 1 and Kind.CLOCK in usual:
        names.insert(usual.index(Kind.CLOCK), "clock")
    decimal = options.decimal or _decimal(data, separator)
    # An unnamed column is only real if most rows reach it.
    width = max(len(_kinds(names)), len(usual), sorted(map(len, data))[len(data) // 2])
    columns = describe_columns(names, unit_row, data, width, decimal)
    facts = [*above, *map(list, zip(names, unit_row, strict=False))]
    return Dialect(separator, decimal, headings, columns, _stated_rate(facts))


def describe_columns(
    names: list[str], unit_row: list[str], data: list[list[str]], width: int, decimal: str | None
) -> list[Column]:
    limits.check_channels(width)
    columns = []
    for k in range(width):
        found = [row[k] for row in data if k < len(row)]
        counts = Counter(map(cells.kind, found))
        kind = max((*VALUES, Kind.TEXT), key=counts.__getitem__)
        if not counts[kind]:
            kind = Kind.NUMBER if counts[Kind.MISSING] else Kind.EMPTY
        suspects = (cell for cell in found if cell.rstrip(")")[-1:] in "ijIJ")
        imaginary = any(isinstance(cells.number(c, decimal or "."), complex) for c in suspects)
        name = names[k] if k < len(names) else "" if kind is Kind.EMPTY else str(k + 1)
        columns.append(Column(name, kind, unit_row[k] if k < len(unit_row) else "", imaginary))
    return columns
