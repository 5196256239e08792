"""Dates and clock times, as seconds.

One cell shows how a date is spelt, and polars then parses all the cells that are spelt alike.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from streamreg.core.types import Floats, Ints

DAY = 86400
ORDERS = ("dmy", "mdy", "ymd")
CLOCK = (
    r"(?i)\s*(?P<minus>-)?(?:(?P<days>\d+) days?,? \+?)?"
    r"(?P<first>\d+):(?P<second>\d\d?)(?::(?P<third>\d\d?))?(?:[.,:](?P<fraction>\d+))?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?)?\s*(?:z|utc|gmt|uhr)?(?:[-+]\d\d:?(?:\d\d)?)?\s*"
)

# In English, and then as German, French, Spanish, Italian, Dutch and Portuguese differ.
_MONTHS = (
    "jan|jän|ene|gen",
    "feb|f[eé]v",
    "mar|mär|mrz|mrt|maa",
    "apr|avr|abr",
    "ma[yig]|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|ao[uû]|ago",
    "se[pt]",
    "o[ckut]t",
    "nov",
    "d[eé][cz]|dic",
)
WORDY = (
    r"(?m)(^|[ \t])(?:\[(\d[^\[\]\n]*:\d\d[^\[\]\n]*)\]"
    r"|((?:[A-Z][a-z]{2},? )?(?:[A-Z][a-z]{2} +\d\d?,?|\d\d? [A-Z][a-z]{2})"
    r"(?: \d{4})? \d\d?:\d\d[:.\d]*(?: [AP]M)?(?: [A-Z]{2,4}T| UTC| GMT| [-+]\d{4})?"
    r"(?: (?:19|20)\d\d)?))([ \t])"
)
"""A date in brackets, or like `Sat Jun  1 00:00:00 CEST 2024`: one cell, even between spaces."""
DOTTED_CLOCK = r"^\s*([0-2]?\d)\.([0-5]\d)\.([0-5]\d)\s*$"
_HALVES = dict.fromkeys(["am", "上午", "午前", "오전"], "am")
_HALVES |= dict.fromkeys(["pm", "下午", "午後", "오후"], "pm")
_WEEKDAY = re.compile(r"(?i)(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?")
_FILLER = re.compile(r"(?i:t|st|nd|rd|th|at|de|h|uhr)|[A-Z]{2,4}T|[年月日時时分秒]")
_ZONE = re.compile(
    r"(?i)(?::\d\d?|[t ]\d{4,6}|t\d\d)(?:[.,]\d+)?(?:\s*[ap]m)?"
    r"(?P<zone>\s*(?:z|utc|gmt|(?:utc|gmt)?\s*(?P<sign>[-+])(?P<h>\d\d?):?(?P<m>\d\d)?)"
    r"(?: [a-z]+)?)(?: \d{4})?$"
)
_SEQUEL = r"(\d:\d\d.*?|T\d.*?)(?:/\d{4}-.*| - \d+[-/.:].*| \(\D+\)|\[\D+\])$"
"""The end of an interval, whose start counts, or a zone's name in words."""
_TOKEN = re.compile(r"(?i)[0-9]+|(?<![a-z])[ap]\.\s?m\.?|[^\W\d_]+|.")
_DATE_MARKS = re.compile(r"\s*[-/.年月]\s*")
_MARKS = ("-", "/", ".", ":")
_CLOCK_FIELDS = ("%H", "%M", "%S", "%f")
_NANOSECOND_YEARS = range(1679, 2261)
_YEAR_1000 = -3.1e10  # earlier, a year of two digits was taken for one of four
_MOST_SPELLINGS = 256
_EXAMPLES = 200


class Spelling(NamedTuple):
    format: str
    """As for strptime, of the cell with `padding` after it."""
    padding: str
    """Fields that the cell lacks, or gives in words."""
    shift: int
    """The seconds to add."""
    zone: str | None
    nanoseconds: bool


@lru_cache(4096)
def spelling(cell: str, order: str = "dmy") -> Spelling | None:
    """How the cell is read as a date, if it is one. `order` settles what it leaves open.

    >>> spelling("3/11/24 8:05 pm", "mdy")[:2]
    ('%m/%d/%y %I:%M pm %p', ' pm')
    """
    cell = re.sub(_SEQUEL, r"\1", cell)
    if len(cell) > 60 or "%" in cell:
        return None
    zone = _ZONE.search(cell)
    start, stop = zone.span("zone") if zone else (len(cell), len(cell))
    tokens = _TOKEN.findall(cell[:start])
    zone_place = len(tokens)
    tokens += ["", *_TOKEN.findall(cell[stop:])]
    added = _words(tokens)
    fields = None if added is None else _fields(tokens, "%m" in added, order)
    if added is None or fields is None:
        return None
    shift = 0
    if any(field == "%H" and tokens[place] == "24" for place, field in fields.items()):
        # The midnight that ends a day.
        fields = {place: field for place, field in fields.items() if field not in _CLOCK_FIELDS}
        shift = DAY
    tokens[zone_place] = cell[start:stop]
    text = _format(tokens, fields)
    if "%H" in text and "%M" not in text:
        added["%M"] = "00"
    if "%d" not in text and "%j" not in text:
        added["%d"] = "01"
    name = None
    if zone:
        minutes = 60 * int(zone["h"] or 0) + int(zone["m"] or 0)
        shift += 60 * (minutes if zone["sign"] == "-" else -minutes)
        name = f"{zone['sign']}{minutes // 60:02}:{minutes % 60:02}" if minutes else "UTC"
    years = [int(tokens[place][:4]) for place, field in fields.items() if field[:2] == "%Y"]
    fine = bool(re.search(r"[.,]\d{7}", cell)) and all(y in _NANOSECOND_YEARS for y in years)
    text = " ".join([text.replace("%H", "%I") if "%p" in added else text, *added])
    return Spelling(text, "".join(f" {value}" for value in added.values()), shift, name, fine)


def _words(tokens: list[str]) -> dict[str, str] | None:
    """The fields that are given in words, with their values. None if a word fits no date."""
    added = {}
    for word in (token for token in tokens if token[:1].isalpha()):
        plain = re.sub(r"[.\s]", "", word.lower())
        months = [k for k, start in enumerate(_MONTHS, 1) if re.match(start, plain)]
        if plain in _HALVES:
            added["%p"] = _HALVES[plain]
        elif months:
            added["%m"] = f"{months[0]:02}"
        elif not (_WEEKDAY.fullmatch(word) or _FILLER.fullmatch(word)):
            return None
    return added


def _fields(tokens: list[str], month_named: bool, order: str) -> dict[int, str] | None:
    """What each run of digits is, by its place among the tokens."""
    runs = [place for place, token in enumerate(tokens) if token.isdecimal()]
    if not runs:
        return None
    first = tokens[runs[0]]
    if len(first) in (8, 10, 12, 14) and first[:2] in ("18", "19", "20", "21"):
        days = runs[:1]
        names = ["%Y%m%d%H%M%S"[: len(first) - 2]]
    else:
        days = _day_runs(tokens, runs, month_named, order)
        names = _day_fields([tokens[place] for place in days], month_named, order)
        marks = "".join(tokens[days[0] + 1 : days[1]]) if len(days) > 1 else ""
        spaced = month_named or (len(first) == 4 and marks == ":")
        if not names or not (spaced or _DATE_MARKS.fullmatch(marks)):
            return None
    fields = dict(zip(days, names, strict=True))
    coming = [field for field in _CLOCK_FIELDS if field not in "".join(names)]
    for place in (place for place in runs if place not in days):
        width = 1 if coming[:1] == ["%f"] else (len(tokens[place]) + 1) // 2
        if width > len(coming):
            return None
        fields[place] = "".join(coming[:width])
        del coming[:width]
    return fields


def _day_runs(tokens: list[str], runs: list[int], month_named: bool, order: str) -> list[int]:
    """The day comes first, but a clock with colons may stand before it or before its year."""
    count = 2 if month_named else 3
    hours = [
        place
        for place in runs[:count]
        if tokens[place + 1] == ":" and len(tokens[place]) < 3 and tokens[place - 1] not in _MARKS
    ]
    days = runs[: runs.index(hours[0]) if hours else count]
    if len(days) == count or _day_fields([tokens[place] for place in days], month_named, order):
        return days
    # Not the clock's own minutes, seconds or fraction.
    later = [p for p in runs[len(days) + 1 :] if tokens[p - 1] != ":"]
    later = [p for p in later if tokens[p - 1].isspace() or tokens[p - 3] != ":"]
    return days + later


def _day_fields(runs: list[str], month_named: bool, order: str) -> list[str]:
    """Empty if these runs of digits make no day."""
    widths = "".join(str(max(len(run), 2)) for run in runs)
    if month_named:
        short = ["%y", "%d"] if order == "ymd" else ["%d", "%y"]
        return {"42": ["%Y", "%d"], "24": ["%d", "%Y"], "4": ["%Y"], "22": short}.get(widths, [])
    known = {
        "422": ["%Y", "%m", "%d"],
        "224": ["%m", "%d", "%Y"] if order == "mdy" else ["%d", "%m", "%Y"],
        "222": [f"%{letter}" for letter in order],
        "42": ["%Y", "%m"],
        "43": ["%Y", "%j"],
    }
    return known.get(widths, [])


def _format(tokens: list[str], fields: dict[int, str]) -> str:
    parts = ["%A" if _WEEKDAY.fullmatch(token) else token for token in tokens]
    for place, field in fields.items():
        parts[place] = field
        if field.endswith("%f"):
            digits = len(tokens[place]) - (len(field) - 2)
            if digits in (3, 6, 9):
                parts[place] = f"{field[:-2]}%{digits}f"  # a fixed width parses fastest
            else:
                parts[place - 1 : place + 1] = ["", "%.f"]
    return "".join(parts)


def seconds(cells: pl.Series, epoch: int, order: str) -> Floats:
    """Since `epoch`, itself in seconds since 1970. NaN where a cell is not a date."""
    if cells.dtype != pl.String:
        return _since(cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells, epoch)
    found = np.full(len(cells), np.nan)
    left = np.arange(len(cells))
    tried: set[Spelling] = set()
    while len(tried) < _MOST_SPELLINGS and (new := _untried(cells, left, tried, order)):
        example, spelt = new
        tried.add(spelt)
        alike = cells if len(left) == len(cells) else cells.gather(left)
        if len(tried) > 1 or example != example.strip():
            alike = alike.str.strip_chars()
        if "%.f" in spelt.format and "," in example:
            alike = alike.str.replace(r"(:\d\d),", "${1}.")
        if re.search(_SEQUEL, example):
            alike = alike.str.replace(_SEQUEL, "${1}")
        parsed = _parse(alike, spelt, epoch)
        found[left] = parsed
        left = left[np.isnan(parsed)]
    return found


def _untried(
    cells: pl.Series, left: Ints, tried: set[Spelling], order: str
) -> tuple[str, Spelling] | None:
    """A cell that is spelt in a new way, from a spread of those that are left."""
    for row in left[:: len(left) // _EXAMPLES + 1].tolist():
        example = cells[row] or ""
        if (spelt := spelling(example.strip(), order)) and spelt not in tried:
            return example, spelt
    return None


def _parse(cells: pl.Series, spelt: Spelling, epoch: int) -> Floats:
    padded = cells + spelt.padding if spelt.padding else cells
    try:
        moments = padded.str.to_datetime(
            spelt.format, time_unit="ns" if spelt.nanoseconds else "us", strict=False, cache=False
        )
    except pl.exceptions.PolarsError:
        return np.full(len(cells), np.nan)
    found = _since(moments, epoch - spelt.shift)
    found[found < _YEAR_1000 - epoch] = np.nan
    return found


def _since(moments: pl.Series, epoch: int) -> Floats:
    assert isinstance(moments.dtype, pl.Datetime)
    ticks = {"ms": 10**3, "us": 10**6, "ns": 10**9}[moments.dtype.time_unit]
    # Subtracted as integers, since a float holds a date to a quarter of a microsecond only.
    nearest = min(max(epoch, -(2**62) // ticks), 2**62 // ticks)
    return (moments.to_physical() - nearest * ticks).to_numpy() / ticks + (nearest - epoch)


def elapsed(cells: pl.Series, from_minutes: bool = False) -> Floats:
    """Clock times in seconds. Two fields are hours and minutes, unless `from_minutes`."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Duration("ns")).to_physical().to_numpy() / 1e9
    if not cells.str.contains(":", literal=True).any():
        cells = cells.str.replace(DOTTED_CLOCK, "${1}:${2}:${3}")
    parts = cells.str.extract_groups(f"^{CLOCK}$").struct.unnest()
    days, first, second, third = (
        pl.col(name).cast(pl.Float64) for name in ("days", "first", "second", "third")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(first).otherwise(first % 12 + 12 * (half == "p"))
    short = third.is_null() & (pl.col("fraction").is_not_null() | from_minutes)
    whole = pl.when(short).then(60 * first + second)
    clock = whole.otherwise(3600 * hour + 60 * second + third.fill_null(0))
    clock += ("0." + pl.col("fraction")).cast(pl.Float64).fill_null(0)
    # Python signs only the days: "-1 days 23:00:00" is an hour before zero.
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    total = pl.when(days.is_null()).then(sign * clock).otherwise(sign * days * DAY + clock)
    return parts.select(total).to_series().to_numpy()
