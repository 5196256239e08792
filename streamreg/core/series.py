"""What is shared by the estimators that take a series of samples and look ahead in it."""

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats


def horizons(horizon: object, least: int, most: int) -> list[int]:
    steps = np.ravel(np.array(horizon, object)).tolist()
    if not steps:
        raise ValueError("horizon must not be an empty list")
    return [checks.whole("horizon", step, least, most) for step in steps]


def samples(y: ArrayLike) -> Array:
    """The values as (time,) or (time, channels); a number is one sample."""
    block = checks.numbers("y", y)
    block = block.reshape(1) if block.ndim == 0 else block
    if block.ndim > 2 or 0 in block.shape[1:]:
        raise ValueError(f"y must have shape (time,) or (time, channels), not {block.shape}")
    return block


def stamps(times: ArrayLike | None, count: int, begun: bool, latest: float | None) -> Floats | None:
    """The times of `count` samples. `latest` is the last time of a stream that has times."""
    if count and begun and (latest is None) != (times is None):
        raise ValueError("times must be given in every call or in none")
    if times is None:
        return None
    given = np.atleast_1d(checks.finite("times", times))
    if given.shape != (count,) or given.dtype.kind == "c":
        raise ValueError(f"times must be {count} real numbers, one for each sample")
    before = np.append(-np.inf if latest is None else latest, given[:-1])
    if count and len(back := np.flatnonzero(given < before)):
        at = back[0]
        raise ValueError(f"times go backwards, from {before[at]} to {given[at]}, at row {at}")
    return given if count else None


def gap_times(latest: float | None, given: Floats | None, gap: int, count: int) -> Floats | None:
    """Evenly spread times for the first `count` samples of a gap before those `given`."""
    if latest is None:
        return None
    if given is None:
        raise ValueError("a stream with times can jump only to a sample that has one")
    return latest + (given[0] - latest) / (gap + 1) * np.arange(1, count + 1)


def without_empty(estimates: Estimates, channels: int) -> Estimates:
    """Less the rows at which no channel's window holds a sample, as inside a jump."""
    empty = (estimates.status & Status.EMPTY).reshape(-1, channels).all(axis=1)
    return estimates[np.flatnonzero(~empty)]
