"""What one cell of a table says."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

MISSING = frozenset(
    {"na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "-", "--", "---", "?", "."}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "<na>", "—", "–"}
)
COMMENT = r"^\s*(#|%|//)"
ERROR_VALUE = r"(?i)^\s*#(N/A|NV\b|[A-Z/0]+!)"
"""A spreadsheet's error, which only looks like a comment."""
CLOCK = (
    r"(?i)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?\s*(?:([-+])(\d\d?):?(\d\d)?)?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?i)\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?![\d,])|\d{{8}}[t ]\d\d:|\d{{4}}-\d\d$"
    rf"|([a-z]+,? +)?(\d+[a-z]{{0,2}}[-/. ]*{_MONTH}[-/., ]*\d\d|{_MONTH}[-/. ]+\d+)"
)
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


@lru_cache(4096)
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


def is_comment(line: str) -> bool:
    return bool(re.match(COMMENT, line)) and not re.match(ERROR_VALUE, line)
