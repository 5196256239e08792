"""What one cell of a table says."""

import re
import unicodedata
from enum import IntEnum, auto
from functools import lru_cache

from streamreg.io.tables import dates

MISSING = frozenset(
    {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "?", "."}
    | {"-", "--", "---", "—", "–", "<na>", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"}
)
EMPTY_CELL = '""'
"""As pandas and Python write one that is alone in its row."""
COMMENT = r"[ \t]*(?:#(?!(?i:N/A|NV\b|[A-Z/0]+!))|%|//)"
"""How one starts. A spreadsheet's error, like #REF!, only looks like one."""
DIGITS = r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"

_PLAIN = re.compile(rf"[-+]?{DIGITS}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ’]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ’]\d{3})+(,\d*)?"),
}
_ACCOUNTANTS_MINUS = re.compile(r"\((\d[\d.,' ]*)\)|(\d[\d.,' ]*)-")
_MEASURE = re.compile(r"([-+−]?\s*[\d.,]*\d(?:[eE][-+]?\d+)?)\s*((?:[^\W\d_]|[*°%‰℃℉$€£�]).{0,11})")
_PRICE = re.compile(r"(-?)([$€£¥])\s*(.+)")


class Kind(IntEnum):
    EMPTY = auto()
    MISSING = auto()
    TEXT = auto()
    NUMBER = auto()
    MEASURE = auto()
    """A number with its unit."""
    DATE = auto()
    CLOCK = auto()
    """A time of day, or a time elapsed."""


VALUES = (Kind.NUMBER, Kind.MEASURE, Kind.DATE, Kind.CLOCK)


def number(cell: str, decimal: str) -> float | complex | None:
    """The cell's value, if it is a number when written with this decimal mark."""
    if decimal == "." and _PLAIN.fullmatch(cell):
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).partition(" #")[0].strip().removeprefix("'")
    text = re.sub(r"^([-+])\s+", r"\1", re.sub("[−–]", "-", text))
    if negative := _ACCOUNTANTS_MINUS.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    other_mark = "." if decimal == "," else ","
    raised = any(letter.isdigit() and not letter.isdecimal() for letter in cell)
    if "_" in text or other_mark in text or raised:
        return None
    # Fortran writes D for the exponent, and MATLAB i for the imaginary unit.
    text = re.sub(r"(?<=\d)[dD](?=[-+]\d)", "e", text.replace(",", "."))
    try:
        return float(text)
    except ValueError:
        if not re.search(r"\d\*?[ijIJ]\)?$|\d\s*[-+].*\d [ij]$", text):
            return None
    try:
        return complex(re.sub(r"\*?[iI]", "j", text.replace(" ", "")).replace("+-", "-"))
    except ValueError:
        return None


def _is_number(text: str) -> bool:
    return number(text, ".") is not None or number(text, ",") is not None


def measure(cell: str) -> tuple[str, str]:
    """The cell's number and its unit, or the whole cell and no unit.

    >>> measure("22.9 °C"), measure("-$5"), measure("1e3")
    (('22.9', '°C'), ('-5', '$'), ('1e3', ''))
    """
    if price := _PRICE.fullmatch(cell):
        return price[1] + price[3], price[2]
    found = _MEASURE.fullmatch(cell)
    # With a space in it, the unit may be the start of a second reading.
    if found and not re.search(r"\s[-+]?\d", found[2]) and not _is_number(cell):
        return found[1], found[2]
    return cell, ""


@lru_cache(2**14)
def kind(cell: str) -> Kind:
    if not (text := cell.strip()):
        return Kind.EMPTY
    if text.lower() in MISSING:
        return Kind.MISSING
    if _is_number(text):
        return Kind.NUMBER
    if re.fullmatch(dates.CLOCK, text):
        return Kind.CLOCK
    if dates.spelling(text):
        return Kind.DATE
    return Kind.MEASURE if _is_number(measure(text)[0]) else Kind.TEXT


def kinds(row: list[str]) -> tuple[Kind, ...]:
    """Up to the last cell that is not empty."""
    found = [kind(cell) for cell in row]
    while found and found[-1] is Kind.EMPTY:
        found.pop()
    return tuple(found)
