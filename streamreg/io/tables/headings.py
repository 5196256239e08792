"""The lines above a table's data: where they end, and the names, units and facts in them."""

import re
from contextlib import suppress

from streamreg.io import units
from streamreg.io.tables import cells
from streamreg.io.tables.cells import VALUES, Kind

_UNIT = re.compile(r"(?i)[(\[].*[)\]]|[^(\[]*[°%/^].*|volts?|db.?|deg.*|-|")
_SETTLED = 3  # lines of data in a row that mark the end of the headings
_COMPARED = 16  # rows
_FAR = 10  # times the range of a column
_MISTYPED = re.compile(
    r"[-+]?[.,]?\d\S*( \S\S?)?|\S?[.,]\d+|(?i:about|approx\.?|ca\.|[~<>]) ?\d\S*"
)

RATE_KEY = r"(?:sampl\w*|scan|acquisition)[ _.]?(?:rate|freq[a-z]*)|f_?s|s_?rate|sr|abtastrate"
STEP_KEY = (
    r"(?:[xt]|time)?[ _]?(?:inc|incr|increment)|(?:time[ _]?)?step|dt|delta[ _]?[tx]|hresolution"
    r"|(?:sampl\w*|scan|log\w*)[ _]?(?:interval|period)"
)
_FACT = re.compile(
    rf"(?i)(?:^|[,;\t|(])[\s\"#%/*]*(?:(?P<rate>{RATE_KEY})|(?P<step>{STEP_KEY})|interval)"
    r"(?![a-z])"
    r"[ _]*[(\[]?(?P<unit>[a-zµμ/]*)[)\]]?[\s\":=,;]+"
    r"(?P<number>\+?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)(?![\d:.])[\s\",;]*(?P<after>[a-zµμ/]*)"
)
_ZONE_FACT = re.compile(r"(?i)\W*time[ _]?zone\W+(.+?)\W*")


def first_data(rows: list[list[str]], usual: tuple[Kind, ...]) -> int:
    """The place of the first row of data, which has the `usual` kinds of cell."""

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
    if len(usual) == 1 and good.index(True) <= _SETTLED - 1:
        first = good.index(True)  # a word among a lone column's first readings is a failed one
    # Early rows may be damaged, but a heading is wrong from its first value on.
    for k in range(first - 1, -1, -1):
        kinds = cells.kinds(rows[k])
        under_names = k and cells.kinds(rows[k - 1]) == (Kind.TEXT,) * len(usual)
        if agrees(rows[k], 1) or (under_names and Kind.NUMBER in kinds[: len(usual)]):
            first = k
        elif kinds[:1] == (Kind.TEXT,) and len(kinds) >= len(usual):
            one_word = len(usual) > 1 and len(set(rows[k])) == 1  # like ERR,ERR
            if not (one_word and k and good[k - 1]):
                break
    counting = [str(k) for k in range(len(rows[first]))]
    numbers_as_names = rows[first] in (counting, ["", *counting[:-1]]) and len(counting) > 1
    later = rows[first + 1 : first + 1 + _SETTLED]
    return first + bool(numbers_as_names and later and all("." in row[-1] for row in later))


def in_one_column(lines: list[str], count: int, named: bool) -> int:
    """How many of the first `count` lines are headings, where no neighbour shows what a cell is.

    A word is a name. A failed reading has to keep its place, or all times would be off by one.
    """
    for number in range(count, 0, -1):
        cell = lines[number - 1].strip()
        mistyped = cells.kind(cell) in (Kind.TEXT, Kind.MEASURE) and _MISTYPED.fullmatch(cell)
        # Under a name, a dash says that there is no unit.
        if not (mistyped or cell == cells.EMPTY_CELL or (cell, number) == ("-", 1)):
            return number
        if mistyped and number == 1 and not named:
            raise ValueError(
                f"line 1, {cell!r}, may be the column's name or a mistyped number: "
                "pass --header 1, or --header 0 to take it as a missing value"
            )
    return 0


def refuse_numeric_heading(rows: list[list[str]], decimal: str) -> None:
    """If a first line of numbers is unlike all the others, as a station's codes would be."""
    if len(rows) < _COMPARED or len(rows[0]) < 3 or len(set(rows[0])) < len(rows[0]) / 2:
        return
    far = []
    for column in zip(*(row for row in rows if len(row) == len(rows[0])), strict=True):
        first, *others = (cells.number(cell, decimal) for cell in column)
        values = [value for value in others if isinstance(value, float)]
        if not (isinstance(first, float) and values):
            return
        distance = max(min(values) - first, first - max(values))
        far.append(distance > _FAR * (max(values) - min(values)))
    if far[0] and 2 * sum(far) > len(far):
        raise ValueError(
            "line 1 is unlike the others, and may be a heading of numbers: pass --header 1, or "
            "--header 0 if it holds readings"
        )


def _is_units(row: list[str]) -> bool:
    words = [cell for cell in row if cell]
    known = [c.lower() in units.SECONDS or units.is_symbol(c) or _UNIT.fullmatch(c) for c in row]
    first = row[0].lower().strip("()[]")
    timed = first in {*units.SECONDS, "sequence", "utc"} - {"y", "year", "day", "hour"}
    # As in a row of units or of types: "m, m, s", or "5s, 20d, 14n".
    coded = len(set(words)) < len(words) or all(word[0].isdigit() for word in words)
    return all(known) or timed or coded or "yy" in row[0].lower()


def names_and_units(above: list[list[str]], usual: tuple[Kind, ...]) -> list[list[str]]:
    """The row of names and those below it, from the headings that are as wide as the data."""
    wide: list[list[str]] = []
    for row in above[::-1]:
        if all(re.fullmatch(r"[-=+ ]*", cell) for cell in row):
            continue
        if len(row) < len(usual) - 1 or (wide and 2 * sum(map(bool, row)) <= len(usual)):
            break
        wide.insert(0, row)
        if not (_is_units(row) or _names_time(above[: above.index(row)][-2:], usual)):
            break
    return wide


def _names_time(rows: list[list[str]], usual: tuple[Kind, ...]) -> bool:
    """Whether one of them names every column, and the first as the time."""
    full = (row for row in rows if len(row) > 2 and cells.kinds(row) == (Kind.TEXT,) * len(usual))
    return any(row[0].lower() in ("timestamp", "datetime") for row in full)


def stated_rate(lines: list[str], separator: str, decimal: str | None) -> float | None:
    """From a heading like `Sample rate,200 kHz`, `Increment: 5e-6` or `interval (min) = 10`."""
    for fact in (fact for line in lines for fact in _FACT.finditer(line)):
        text = fact["number"]
        if separator == "," and not fact["after"]:
            text = text.partition(",")[0]
        value = cells.number(text, decimal or ".") or cells.number(text.replace(",", "."), ".")
        unit = fact["unit"] or fact["after"]
        with suppress(ValueError, ZeroDivisionError):
            if unit.lower() in units.SECONDS or (fact["step"] and not unit):
                return float(f"{1 / units.samples(f'{value}{unit}', 1.0):.12g}")
            if fact["rate"]:
                return units.hertz(f"{value}{unit}") or None
    return None


def stated_zone(lines: list[str]) -> str | None:
    """From a heading like `Time zone: UTC`."""
    facts = (_ZONE_FACT.fullmatch(line) for line in lines)
    return next((fact[1] for fact in facts if fact), None)
