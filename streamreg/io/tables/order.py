"""Putting the rows of a series oldest first."""

from itertools import chain

import numpy as np

from streamreg.io.samples import Report
from streamreg.io.tables import zones
from streamreg.io.tables.clock import TableClock
from streamreg.io.tables.spool import SpooledSeries
from streamreg.io.tables.steps import Steps
from streamreg.io.timeline.record import head_of, readings

SORTED_VALUES = 2**23
"""The most that are sorted, since that takes them all into memory."""
_HEAD = 4096  # stamps that show the step


class Disorder(ValueError):
    """Time goes back at a row, which another series may begin with."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


def put_in_order(
    series: SpooledSeries, clock: TableClock, report: Report, *, sort: bool, follow: bool
) -> SpooledSeries:
    """With `follow`, a clock that was set back is left for the timeline to follow."""
    step = Steps.of(head_of(series.reading_stamps())[:_HEAD]).typical
    if step < 0:
        series = series.reversed()
    if clock.local:
        zones.refuse_summer_time(series.reading_stamps(), clock.start, abs(step))
    fall = _first_fall(series)
    if fall and sort and (ordered := _sorted(series, report)):
        return ordered
    if follow or not fall:
        if step < 0:
            report.note("the newest row comes first, so the rows are read backwards")
        return series
    row, before, after = fall
    raise Disorder(
        f"time goes backwards at reading {row + 1}, from {clock.text(before)} to "
        f"{clock.text(after)}. If a column names several series, pass it with --by; if the clock "
        "was set back, pass the --sample-rate; otherwise sort the rows",
        series.count - row if step < 0 else row,
    )


def _first_fall(series: SpooledSeries) -> tuple[int, float, float] | None:
    """The row at which time first goes back, and the stamps on either side.

    One wild stamp does not count, since the timeline mends it.
    """
    row = 0
    last = np.full(3, -np.inf)
    for chunk in chain(series.reading_stamps(), [np.full(1, np.inf)]):
        if chunk[0] < last[-1] or last[-1] < last[-2] or (chunk[1:] < chunk[:-1]).any():
            stamps = np.r_[last, chunk]
            for k in np.flatnonzero(stamps[2:-1] < stamps[1:-2]) + 2:
                was_ahead = stamps[k - 2] < stamps[k] and stamps[k - 1] > stamps[k + 1]
                is_behind = stamps[k - 1] < stamps[k + 1] and stamps[k] < stamps[k - 2]
                if not (was_ahead or is_behind):
                    return row + int(k) - 3, stamps[k - 1], stamps[k]
        row += len(chunk)
        last = np.r_[last, chunk[-3:]][-3:]
    return None


def _sorted(series: SpooledSeries, report: Report) -> SpooledSeries | None:
    """Without repeated rows, if no time is then left with two readings and the steps are evener."""
    if series.count * (series.width + 1) > SORTED_VALUES:
        return None
    chunks = list(readings(series.chunks))
    given = np.concatenate([chunk[0] for chunk in chunks])
    order = np.argsort(given, kind="stable")
    stamps = given[order]
    values = np.concatenate([chunk[1] for chunk in chunks])[order]
    again = np.flatnonzero(np.diff(stamps) == 0) + 1
    if not np.array_equal(values[again], values[again - 1], equal_nan=True):
        return None
    stamps = np.delete(stamps, again)
    if Steps.of(stamps).irregular >= Steps.of(given).irregular:
        return None
    report.note("the rows are not in order, and are sorted by their times")
    report.skip("repeated row", len(again))
    ordered = SpooledSeries(series.spool)
    ordered.append(stamps, np.delete(values, again, axis=0))
    return ordered
