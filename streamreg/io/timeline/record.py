"""Placing the rows of a whole record, whose rate rests on all of them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from streamreg.core.types import Array, Floats
from streamreg.io.samples import Piece, Report
from streamreg.io.timeline.pace import HEAD, Pace, burst_pace, even_pace, loose_pace, mended_pace
from streamreg.io.timeline.stamps import MOST_JITTER, Dial, Timeline

Chunks: TypeAlias = Callable[[], Iterable[tuple[Floats, Array]]]
"""Gives the stamps and the values, oldest first, as often as asked."""

_NEVER = 2**62
_PERIOD = 256  # rows, over which a change of rate shows


@dataclass(frozen=True)
class Placed:
    rate: float
    origin: float
    """The time of sample 0, on the stamps' scale."""
    uneven: bool
    follows: Literal["stamps", "arrivals"] | None
    pieces: Callable[[], Iterator[Piece]]


def blank_rows(values: Array) -> Array:
    """Which rows hold no reading, as a logger's events do."""
    blank = np.isnan(values if values.ndim == 1 else values[:, 0])
    if values.ndim > 1 and blank.any():
        blank[blank] = np.isnan(values[blank]).all(axis=1)
    return blank


def readings(chunks: Chunks) -> Iterator[tuple[Floats, Array]]:
    """Without the blank rows."""
    for stamps, values in chunks():
        if not (blank := blank_rows(values)).any():
            yield stamps, values
        elif not blank.all():
            yield stamps[~blank], values[~blank]


def head_of(chunks: Iterable[Floats]) -> Floats:
    head = np.empty(0)
    for stamps in chunks:
        if len(head := np.r_[head, stamps[: HEAD - len(head)]]) == HEAD:
            break
    return head


def place_record(
    chunks: Chunks,
    *,
    report: Report,
    unit: float = 1.0,
    rate: float | None = None,
    uneven: bool = False,
    in_order: bool = False,
    stamps: Callable[[], Iterable[Floats]] | None = None,
    dial: Dial | None = None,
) -> Placed | None:
    """None if `in_order` is allowed, and the rows come in no steps that can be counted.

    `unit` is that of the stamps as written, in seconds, and `rate` one that was stated. `stamps`
    gives those of the rows that hold readings, if that is cheaper than `chunks`.
    """
    stamps = stamps or (lambda: (chunk[0] for chunk in readings(chunks)))
    try:
        pace = _pace(stamps, unit, rate, uneven)
    except ValueError:
        if in_order:
            return None
        raise
    if in_order and pace.uneven and not pace.follows:
        return None
    if pace.slip:
        report.note(
            f"the clock slips by up to {pace.slip:.0%} of a step, which is ignored; "
            "--uneven keeps each row's own time"
        )
    if pace.bursts:
        report.note(burst_note(pace))
    if pace.uneven and not pace.spread and _only_jitters(stamps(), pace.rate):
        pieces = partial(_as_stamped, chunks, pace)
    elif pace.uneven or pace.follows:
        pieces = partial(_along_timeline, chunks, pace, report, dial, _rising(stamps()))
    else:
        first = next(float(chunk[0][0]) for chunk in chunks() if len(chunk[0]))
        blanks_before = max(int((pace.origin - first) * pace.rate + pace.tolerance), 0)
        pace = replace(pace, origin=pace.origin - blanks_before / pace.rate)
        pieces = partial(_on_grid, chunks, pace)
    return Placed(pace.rate, pace.origin, pace.uneven, pace.follows, pieces)


def burst_note(pace: Pace) -> str:
    return (
        f"the rows are stamped in bursts, and taken as even at {pace.rate:.7g} Hz; "
        "--uneven keeps each row's own time"
    )


def _pace(
    stamps: Callable[[], Iterable[Floats]], unit: float, rate: float | None, uneven: bool
) -> Pace:
    head = head_of(stamps())
    even = even_pace(head, stamps, unit, rate)
    if uneven:
        pace = even or loose_pace(head, rate)
        return Pace(pace.rate, pace.origin, uneven=True)
    if even and rate in (None, even.rate):
        return even
    mended = None if even else mended_pace(head, rate)
    return mended or burst_pace(head, rate) or even or loose_pace(head, rate)


def _rising(chunks: Iterable[Floats]) -> bool:
    last = -math.inf
    for stamps in chunks:
        if (np.diff(stamps, prepend=last) < 0).any():
            return False
        last = stamps[-1]
    return True


def _only_jitters(chunks: Iterable[Floats], rate: float) -> bool:
    """Whether each row comes about a step after the last, so that a timeline would mend nothing."""
    last = np.empty(0)
    for stamps in chunks:
        errors = np.diff(stamps, prepend=last) * rate - 1
        periods = errors[: len(errors) // _PERIOD * _PERIOD].reshape(-1, _PERIOD)
        if (np.abs(errors) > MOST_JITTER).any() or (np.abs(periods.mean(axis=1)) > 0.1).any():
            return False
        last = stamps[-1:]
    return True


def _as_stamped(chunks: Chunks, pace: Pace) -> Iterator[Piece]:
    stop = 0
    for stamps, values in readings(chunks):
        yield Piece(stop, values, stamps - pace.origin)
        stop += len(values)


def _along_timeline(
    chunks: Chunks, pace: Pace, report: Report, dial: Dial | None, rising: bool
) -> Iterator[Piece]:
    timeline = Timeline(pace, report, dial)
    if rising and pace.uneven:
        timeline.trust = math.inf
    for stamps, values in readings(chunks):
        yield from timeline.place(stamps, values)
    yield from timeline.release(final=True)


def _on_grid(chunks: Chunks, pace: Pace) -> Iterator[Piece]:
    stop = 0
    for stamps, values in chunks():
        exact = (stamps - pace.origin) * pace.rate
        index = np.rint(np.clip(exact, -_NEVER, _NEVER)).astype(np.int64)
        if (blank := blank_rows(values)).any():
            # A row without readings keeps its place only if it has one of its own.
            following = np.minimum.accumulate(np.where(blank, _NEVER, index)[::-1])[::-1]
            aligned = np.abs(exact - index) <= pace.tolerance
            kept = np.flatnonzero(~blank | (aligned & (index < following)))
            kept = kept[index[kept] > np.maximum.accumulate(np.r_[stop - 1, index[kept]])[:-1]]
            index = index[kept]
            values = values[kept]
        if len(index):
            stop = int(index[-1]) + 1
            edges = [0, *(np.flatnonzero(np.diff(index) != 1) + 1).tolist(), len(index)]
            yield from (Piece(int(index[a]), values[a:b]) for a, b in pairwise(edges))
