"""The times that a caller gives beside samples."""

from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from streamreg.core import checks, frames
from streamreg.core.types import Floats

_SECOND = np.timedelta64(1, "s")


class Clock(NamedTuple):
    """How far the times of a stream have come."""

    latest: float
    epoch: str | None = None
    """Where times are dates: the first, in ISO 8601. Time is counted from it, in seconds."""


def read_times(times: Any, count: int, clock: Clock | None) -> tuple[Floats, Clock]:
    """The times of `count` samples, one or more, as numbers; and the clock after them."""
    given, zoned = frames.to_dates(times)
    if given.shape != (count,) or given.dtype.kind == "c":
        raise ValueError(f"times must be {count} real numbers or dates, one for each sample")
    epoch = None
    if given.dtype.kind == "M":
        zone = "+00:00" if zoned else ""
        epoch = (clock and clock.epoch) or f"{given[0].astype('M8[us]')}{zone}"
        if epoch.endswith("+00:00") != zoned:
            raise ValueError("times must have a time zone in every call or in none")
        given = given - np.datetime64(epoch.removesuffix(zone))
    if clock and (clock.epoch is None) != (epoch is None):
        raise ValueError("times must be dates in every call or in none")
    seconds = checks.finite("times", given / _SECOND if given.dtype.kind == "m" else given)
    before = np.append(clock.latest if clock else -np.inf, seconds[:-1])
    if len(back := np.flatnonzero(seconds < before)):
        row = back[0]
        raise ValueError(f"times go backwards, from {before[row]} to {seconds[row]}, at row {row}")
    return seconds, Clock(float(seconds[-1]), epoch)


def since(times: Any, start: str | None) -> Floats:
    """Times in any order, as numbers. Dates are counted in seconds from the `start`."""
    given, zoned = frames.to_dates(times)
    if given.dtype.kind == "M":
        if start is None:
            raise ValueError("times must be numbers, since the stream has no date")
        origin, has_zone = frames.to_dates(datetime.fromisoformat(start))
        if zoned != has_zone:
            raise ValueError(f"times must have {'a' if has_zone else 'no'} zone, like {start}")
        given = given - origin
    if given.dtype.kind == "c":
        raise ValueError("times must be real numbers or dates")
    return checks.finite("times", given / _SECOND if given.dtype.kind == "m" else given)
