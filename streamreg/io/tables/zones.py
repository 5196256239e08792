"""Local time, and the changes of summer time in it."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from streamreg.core.types import Array, Floats

EPOCH = datetime(1970, 1, 1)

_HOUR = 3600
_QUARTER = 900  # seconds: no zone changes its offset in between
_OFFSET = re.compile(r"(?i)(?:utc|gmt)?\s*([-+])(\d\d?)(?::?(\d\d))?")
_IN_HEADING = re.compile(r"(?i)(?<![a-z])(?:utc|gmt)(?:\s*[-+]\d\d?(?::?\d\d)?)?(?![a-z])")
_SERIES = 256  # last rows of a frame, in which every series is taken to appear
_RARE = 0.01  # of all steps: with more gaps of an hour, one may fall on a change by chance
# One for each common rule of summer time.
_EXAMPLES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Athens",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
    "America/Santiago",
    "America/Mexico_City",
    "America/Sao_Paulo",
    "Asia/Jerusalem",
    "Africa/Cairo",
)


def zone_named(name: str) -> tzinfo:
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if (offset := _OFFSET.fullmatch(name)) and int(offset[2]) < 24:
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = sorted(available_timezones())
    wanted = name.casefold().replace(" ", "_")
    for zone in known:
        if wanted in (zone.casefold(), zone.casefold().rpartition("/")[2]):
            return ZoneInfo(zone)
    raise ValueError(f"{name!r} is not a time zone like Europe/Berlin, UTC or +05:30")


def name_of(zone: tzinfo) -> str:
    return str(zone).removeprefix("UTC") or "UTC"


def zone_in(heading: str) -> tzinfo | None:
    """The one that a heading like `Time (UTC)`, `GMT+02:00` or `Europe/Oslo` states."""
    found = _IN_HEADING.search(heading) or re.search(r"[A-Z][a-z]+/[\w/]+|[-+]\d\d:\d\d", heading)
    try:
        return zone_named(found[0]) if found else None
    except ValueError:
        return None


def _offset(zone: tzinfo, local: float, fold: int) -> float:
    moment = (EPOCH + timedelta(seconds=local)).replace(fold=fold)
    return (zone.utcoffset(moment) or timedelta()).total_seconds()


class LocalTime:
    """Turns a zone's clock readings into universal time, in the order in which they were taken."""

    def __init__(self, zone: tzinfo, step: float) -> None:
        self._zone = zone
        self._step = step
        self._latest: dict[object, float] = {}
        """The last time of each series."""
        self.skipped_hour: datetime | None = None
        """A time that was read, though the zone's clocks jumped over it."""

    def offsets(self, local: Floats, series: Array | None) -> Floats:
        """The seconds by which these times, in seconds since 1970, are ahead of UTC."""
        quarters, places = np.unique(np.nan_to_num(local) // _QUARTER, return_inverse=True)
        starts = (quarters * _QUARTER).tolist()
        first = np.array([_offset(self._zone, start, 0) for start in starts])[places]
        second = np.array([_offset(self._zone, start, 1) for start in starts])[places]
        if (first < second).any():
            self.skipped_hour = EPOCH + timedelta(seconds=local[np.argmax(first < second)])
        twice = first > second
        names = np.full(len(local), None) if series is None else series
        # In the hour that comes twice, a row is the one nearer to a step after the last.
        for row in range(0 if twice.any() else max(len(local) - _SERIES, 0), len(local)):
            if twice[row]:
                expected = self._latest.get(names[row], -np.sign(self._step) * 1e12) + self._step
                if abs(local[row] - second[row] - expected) < abs(
                    local[row] - first[row] - expected
                ):
                    first[row] = second[row]
            if np.isfinite(local[row]):
                self._latest[names[row]] = local[row] - first[row]
        return first


def refuse_summer_time(chunks: Iterable[Floats], start: float, step: float) -> None:
    """If dates with no zone jump by an hour just when clocks change. `start` is their stamp 0."""
    if not step > 0:
        return
    jumps = []
    count = 0
    last = np.empty(0)
    for chunk in chunks:
        stamps = np.r_[last, chunk]
        excess = np.diff(stamps) - step
        found = np.flatnonzero(np.abs(np.abs(excess) - _HOUR) < min(step, _HOUR / 2))
        jumps += [(stamps[k] + start, stamps[k + 1] + start, excess[k]) for k in found[:1000]]
        count += len(chunk)
        last = stamps[-1:]
    gaps = sum(excess > 0 for _, _, excess in jumps)
    for before, after, excess in jumps:
        if excess > 0 and gaps > max(2, _RARE * count):
            continue
        for name in _EXAMPLES:
            zone = ZoneInfo(name)
            if _offset(zone, after, 1) - _offset(zone, before, 0) == np.sign(excess) * _HOUR:
                when = EPOCH + timedelta(seconds=round(before))
                raise ValueError(
                    f"the clock jumps an hour after {when}, as at a change of summer time: pass "
                    f"the dates' zone, such as --timezone {name}, or --timezone UTC if that clock "
                    "never changes"
                )
