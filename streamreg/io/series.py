"""Several series, each with times of its own, as the channels of one stream."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamreg.core.types import Array, Floats, Ints
from streamreg.io import limits, units
from streamreg.io.samples import Report
from streamreg.io.timeline.record import Chunks, head_of, readings

_TOGETHER = 0.75  # of a step: readings that are further apart never share a row
_NOTICED = 0.01  # of a step


def channel_names(series: Sequence[str], columns: Sequence[str]) -> list[str]:
    """
    >>> channel_names(["a", "b"], ["level"]), channel_names(["a"], ["x", "y"])
    (['a', 'b'], ['a.x', 'a.y'])
    """
    if len(columns) == 1:
        return list(series)
    return [f"{name}.{column}" for name in series for column in columns]


class Merger:
    """Puts readings that were taken within a step of each other in one row, and NaN for the rest.

    No reading is left out or averaged: a series that runs ahead of the others gets a row to itself.
    With a `step` of 0, only readings with equal times share a row.
    """

    def __init__(self, widths: Sequence[int], step: float, report: Report) -> None:
        limits.check("the number of channels", sum(widths), limits.CHANNELS)
        self._edges = np.cumsum([0, *widths]).tolist()
        self._step = step
        self._report = report
        self._waiting: list[list[tuple[Floats, Array]]] = [[] for _ in widths]
        self.reached = [-math.inf] * len(widths)
        """The latest time of each series."""
        self._lags = [0.0] * len(widths)
        self._row_time = -math.inf

    def add(self, series: int, times: Floats, values: Array) -> None:
        if len(times):
            self._waiting[series].append((times, values.reshape(len(times), -1)))
            self.reached[series] = float(times[-1])

    def take(self, until: float) -> tuple[Floats, Array]:
        """The times and values of the rows that are complete, if no series is behind `until`."""
        queues = {k: _joined(parts) for k, parts in enumerate(self._waiting) if parts}
        if not queues:
            return np.empty(0), np.empty((0, self._edges[-1]))
        # A series whose clock went back keeps its order.
        turns = np.concatenate([np.maximum.accumulate(times) for times, _ in queues.values()])
        order = np.argsort(turns, kind="stable")
        order = order[: np.searchsorted(turns[order], until, "right")]
        times = np.concatenate([times for times, _ in queues.values()])[order]
        owners = np.repeat(list(queues), [len(times) for times, _ in queues.values()])[order]
        row_times, rows = self._rows(times, owners, until)
        kind = np.result_type(*(values for _, values in queues.values()))
        table = np.full((len(row_times), self._edges[-1]), np.nan, kind)
        for k, (own_times, values) in queues.items():
            own = rows[owners[: len(rows)] == k]
            table[own, self._edges[k] : self._edges[k + 1]] = values[: len(own)]
            rest = (own_times[len(own) :], values[len(own) :])
            self._waiting[k] = [rest] if len(own) < len(values) else []
        apart = np.abs(times[: len(rows)] - row_times[rows])
        if apart.max(initial=0) > _NOTICED * self._step:
            reach = units.duration_text(_TOGETHER * self._step)
            self._report.note(
                f"the series' times differ, and readings less than {reach} apart share a row; "
                "--uneven keeps each reading's own time"
            )
        return row_times, table

    def _rows(self, times: Floats, owners: Ints, until: float) -> tuple[Floats, Ints]:
        """The complete rows' times, and the row of each reading in them."""
        count = len(self._lags)
        reach = _TOGETHER * self._step
        row_times: list[float] = []
        rows: list[int] = []
        lags: dict[int, float] = {}
        row_time = self._row_time

        def close() -> None:
            rows.extend([len(row_times)] * len(lags))
            # Lags are measured from a row's first reading, or jitter would add up in them.
            least = min(lags.values()) if len(lags) > 1 else 0.0
            self._row_time = row_time + least
            row_times.append(self._row_time)
            for owner, lag in lags.items():
                self._lags[owner] = lag - least
            lags.clear()

        for time, owner in zip(times.tolist(), owners.tolist(), strict=True):
            if lags and (owner in lags or not 0 <= time - row_time <= reach):
                close()
            if not lags:
                # When the first series misses its turn, the row keeps the time it would have had.
                usual = time - self._lags[owner]
                row_time = usual if usual - self._row_time > self._step / 2 else time
            lags[owner] = time - row_time
        if lags and (len(lags) == count or row_time + reach < until):
            close()
        return np.array(row_times), np.array(rows, np.int64)


def _joined(parts: list[tuple[Floats, Array]]) -> tuple[Floats, Array]:
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def widen(
    series: Mapping[str, Chunks], uneven: bool, report: Report
) -> Iterator[tuple[Floats, Array]]:
    """The stamps and rows of a record's series side by side, a chunk at a time."""
    sources = list(series.values())
    heads = [head_of(stamps for stamps, _ in readings(chunks)) for chunks in sources]
    steps = [float(np.median(np.diff(head))) for head in heads if len(head) > 1]
    widths = [math.prod(next(iter(chunks()))[1].shape[1:]) for chunks in sources]
    merger = Merger(widths, 0.0 if uneven else max(min(steps, default=0.0), 0.0), report)
    unread = {k: iter(chunks()) for k, chunks in enumerate(sources)}
    while unread:
        behind = min(unread, key=merger.reached.__getitem__)
        if chunk := next(unread[behind], None):
            merger.add(behind, *chunk)
        else:
            del unread[behind]
        until = min((merger.reached[k] for k in unread), default=math.inf)
        if until > -math.inf and len((rows := merger.take(until))[0]):
            yield rows
