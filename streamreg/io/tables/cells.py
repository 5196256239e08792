"""What the cells of a table say."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from streamreg.io import limits

MISSING = frozenset(
    {"na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "-", "--", "---", "?", "."}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "<na>", "—", "–"}
)
EMPTY_CELL = '""'
"""As pandas and Python write one that is alone in its row."""
COMMENT = r"[ \t]*(?:#(?!(?i:N/A|NV\b|[A-Z/0]+!))|%|//)"
"""How one starts. A spreadsheet's error, like #REF!, only looks like one."""
CLOCK = (
    r"(?i)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?\s*(?:([-+])(\d\d?):?(\d\d)?)?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?i)\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?![\d,])|\d{{8}}[t ]\d\d:|\d{{4}}-\d\d$"
    rf"|([a-z]+,? +)?(\d+[a-z]{{0,2}}[-/. ]*{_MONTH}[-/., ]*\d\d|{_MONTH}[-/. ]+\d+)"
)
DIGITS = r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
_PLAIN = re.compile(rf"[-+]?{DIGITS}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ’]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ’]\d{3})+(,\d*)?"),
}
_ACCOUNTANTS_MINUS = re.compile(r"\((\d[\d.,' ]*)\)|(\d[\d.,' ]*)-")


class Kind(Enum):
    EMPTY = auto()
    MISSING = auto()
    TEXT = auto()
    NUMBER = auto()
    DATE = auto()
    CLOCK = auto()


VALUES = (Kind.NUMBER, Kind.DATE, Kind.CLOCK)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    unit: str = ""
    complex: bool = False


def number(cell: str, decimal: str) -> float | complex | None:
    """The cell's value, if it is a number when written with this decimal mark."""
    if decimal == "." and _PLAIN.fullmatch(cell):
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    text = text.partition(" #")[0].strip().removeprefix("'")
    if negative := _ACCOUNTANTS_MINUS.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    if (
        "_" in text
        or any(c.isdigit() and not c.isdecimal() for c in cell)
        or ("." if decimal == "," else ",") in text
    ):
        return None
    # Fortran writes D for the exponent, and MATLAB i for the imaginary unit.
    text = re.sub(r"(?<=\d)[dD](?=[-+]\d)", "e", text.replace(",", "."))
    try:
        return float(text)
    except ValueError:
        if not re.search(r"\d ?\*?[ijIJ]\)?$", text):
            return None
    try:
        return complex(re.sub(r"\*?[iI]", "j", text.replace(" ", "")).replace("+-", "-"))
    except ValueError:
        return None


@lru_cache(2**14)
def kind(cell: str) -> Kind:
    if not (text := cell.strip()):
        return Kind.EMPTY
    if text.lower() in MISSING:
        return Kind.MISSING
    if number(text, ".") is not None or number(text, ",") is not None:
        return Kind.NUMBER
    if _DATE.match(text):
        return Kind.DATE
    return Kind.CLOCK if re.fullmatch(CLOCK, text) else Kind.TEXT


def kinds(row: list[str]) -> tuple[Kind, ...]:
    """Up to the last cell that is not empty."""
    found = [kind(cell) for cell in row]
    while found and found[-1] is Kind.EMPTY:
        found.pop()
    return tuple(found)


def describe_columns(
    names: list[str], unit_row: list[str], data: list[list[str]], width: int, decimal: str | None
) -> list[Column]:
    limits.check_channels(width)
    columns = []
    for k in range(width):
        found = [row[k] for row in data if k < len(row)]
        counts = Counter(map(kind, found))
        usual = max((*VALUES, Kind.TEXT), key=counts.__getitem__)
        if not counts[usual]:
            usual = Kind.NUMBER if counts[Kind.MISSING] else Kind.EMPTY
        suspects = (cell for cell in found if cell.rstrip(")")[-1:] in "ijIJ")
        imaginary = any(isinstance(number(c, decimal or "."), complex) for c in suspects)
        name = names[k] if k < len(names) else "" if usual is Kind.EMPTY else str(k + 1)
        columns.append(Column(name, usual, unit_row[k] if k < len(unit_row) else "", imaginary))
    return columns
