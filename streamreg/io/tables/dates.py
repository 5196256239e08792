"""Dates and clock times, as nanoseconds since 1970."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import polars as pl
from dateutil import parser

from streamreg.io.tables.cells import CLOCK

DAY = 86400 * 10**9
_EPOCH = datetime(1970, 1, 1)
_YEARS = range(1678, 2262)  # what 64 bits of nanoseconds can hold
_FIELDS = re.compile(r"(\d{1,2})([-/.])(\d\d?)\2(\d\d|\d{4})\.?")
_PLAIN = re.compile(
    r"(?:\d{4}(?P<iso>[-/])\d\d(?P=iso)\d\d|\d\d(?P<mark>[-/.])\d\d(?P=mark)\d{4})"
    r"(?P<gap>[T ])\d\d:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?(?P<zone>Z|[-+]\d\d:\d\d|)"
)


@lru_cache(4096)
def _midnight(text: str, order: str) -> int | None:
    with suppress(ValueError, OverflowError):
        if fields := _FIELDS.fullmatch(text):
            pattern = " ".join(f"%{letter}" for letter in order)
            pattern = pattern.replace("y", "Y") if len(fields[4]) == 4 else pattern
            day = datetime.strptime(" ".join(fields.group(1, 3, 4)), pattern)
        else:
            day = parser.parse(text, default=datetime(1, 1, 1), ignoretz=True)
        if day.year in _YEARS:
            return (day - _EPOCH).days * DAY
    return None


def _days(column: pl.Series) -> pl.Series:
    return column.str.replace(rf"(?:[T_]|\b){CLOCK}", " ").str.strip_chars(' ,\t"')


def settle_order(columns: Iterable[pl.Series]) -> str:
    """Whether day or month comes first, reading no more of the columns than it takes."""
    orders: list[str] = []
    doubtful = None
    for column in columns:
        days = _days(column).drop_nulls().unique(maintain_order=True)
        for fields in filter(None, map(_FIELDS.fullmatch, days)):
            # Nobody puts the month first between dots, and few the year between slashes.
            usual = {".": ["dmy"], "/": ["dmy", "mdy"], "-": ["dmy", "mdy", "ymd"]}[fields[2]]
            readings = {order: _midnight(fields[0], order) for order in orders or usual}
            orders = [order for order in readings if readings[order] is not None] or orders
            if len(orders) == 1:
                return orders[0]
            if len({readings[order] for order in orders}) > 1:
                doubtful = doubtful or fields[0]
        if not orders:
            return "dmy"
    if doubtful:
        choices = " or ".join(f"--date-order {order}" for order in orders)
        raise ValueError(f"the date {doubtful!r} may have its day or month first: pass {choices}")
    return "dmy"


def has_zone(cell: str) -> bool:
    return bool((clock := re.search(CLOCK, cell)) and (clock[6] or clock[7]))


def since_midnight(column: pl.Series) -> pl.Series:
    """In UTC where a zone is given. Null where there is no valid clock time."""
    parts = column.str.extract_groups(CLOCK).struct.unnest()
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Int64, strict=False) for name in "12389"
    )
    fraction = pl.col("4").str.slice(0, 9).str.pad_end(9, "0").cast(pl.Int64, strict=False)
    half = pl.col("5").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    zone = (zone_hour * 60 + zone_minute.fill_null(0)) * (1 - 2 * (pl.col("7") == "-"))
    seconds = (hour * 60 + minute - zone.fill_null(0)) * 60 + second.fill_null(0)
    valid = (hour <= 24) & (minute < 60) & (second.fill_null(0) <= 60)
    return parts.select(pl.when(valid).then(seconds * 10**9 + fraction.fill_null(0))).to_series()


def _formats(cell: str, order: str) -> Iterator[str]:
    """Those that may suit a column of plain dates like this one. Fixed widths parse fastest."""
    if (form := _PLAIN.fullmatch(cell)) and (form["iso"] or order != "ymd"):
        fields = (f"%{letter}" for letter in ("ymd" if form["iso"] else order).replace("y", "Y"))
        start = f"{(form['iso'] or form['mark']).join(fields)}{form['gap']}%H:%M"
        zone = "%:z" if len(form["zone"]) > 1 else form["zone"]
        if not form["fraction"]:
            yield start + ":%S" * bool(form["seconds"]) + zone
        elif (digits := len(form["fraction"]) - 1) in (3, 6, 9):
            yield f"{start}:%S.%{digits}f{zone}"
        yield f"{start}:%S%.f{zone}"


def nanoseconds(column: pl.Series, order: str) -> pl.Series:
    """Null where a cell is not a date."""
    for form in _formats(column[0] or "", order):
        quick = column.str.to_datetime(form, time_unit="ns", strict=False, cache=False)
        if quick.null_count() == column.null_count():
            return quick.to_physical()
    # There are few distinct days, so those can go through a parser that knows every spelling.
    days = _days(column)
    known = {day: _midnight(day, order) for day in days.drop_nulls().unique()}
    midnight = days.replace_strict(known, default=None, return_dtype=pl.Int64)
    clock = since_midnight(column).zip_with(column.str.contains(":"), pl.Series([0]))
    return midnight + clock
