"""A table of any length in bounded memory, as the extremes of equal stretches of time."""

import numpy as np

from streamreg.core.types import Array

Rows = dict[str, Array]

SUMS = ("error_power", "hold_power", "scored")
_MOST_BYTES = 2**21
_STRETCHES = 1024  # at most, and at least half as many
# These are taken from the row where their leader has its extreme.
_LEADERS = {
    "amplitude_std": "amplitudes",
    "threshold": "amplitudes",
    "detected": "amplitudes",
}


def joined(tables: list[Rows]) -> Rows:
    tables = [table for table in tables if table]
    if len(tables) < 2:
        return tables[0] if tables else {}
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def part(rows: Rows, kept: Array | slice) -> Rows:
    return {name: values[kept] for name, values in rows.items()}


def row_bytes(rows: Rows) -> int:
    """As if every value were of one size, so that the format of a file makes no difference."""
    return 8 * sum(values[:1].size for values in rows.values())


class Thinned:
    """Keeps every row while they are few. After that, two rows stand for each stretch.

    One has its lowest values and its first time, the other its highest and its last time. How the
    rows are cut into calls changes nothing, since stretches start at multiples of their length.
    """

    def __init__(self, step: float) -> None:
        self.rows: Rows = {}
        self.grain = 0.0
        """The length of a stretch: `step` times a power of two, or 0 while all rows are kept."""
        self._step = step

    def add(self, rows: Rows) -> None:
        if not len(rows["time"]):
            return
        self.rows = rows = joined([self.rows, rows])
        time = np.maximum.accumulate(rows["time"])
        if not self.grain and len(time) <= max(_MOST_BYTES // row_bytes(rows), 4 * _STRETCHES):
            return
        self.grain = self.grain or self._step
        while time[-1] - time[0] > _STRETCHES * self.grain:
            self.grain *= 2
        stretch = np.floor((time + self._step / 2) / self.grain)
        self.rows = _extremes(rows, np.flatnonzero(np.diff(stretch, prepend=-np.inf)))


def _extremes(rows: Rows, starts: Array) -> Rows:
    stops = np.append(starts[1:], len(rows["time"]))
    places = {
        name: _places(np.abs(values) if values.dtype.kind == "c" else values, starts, stops)
        for name, values in rows.items()
        if name == "amplitudes" or values.dtype.kind == "c"
    }
    kept = {}
    for name, values in rows.items():
        if name in ("index", "time"):
            pair = [values[starts], values[stops - 1]]
        elif name == "status":
            pair = [np.bitwise_or.reduceat(values, starts)] * 2
        elif name in SUMS:
            pair = [np.add.reduceat(values, starts) / 2] * 2
        elif chosen := places.get(_LEADERS.get(name, name)):
            pair = [np.take_along_axis(values, each, axis=0) for each in chosen]
        else:
            pair = [np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]
        kept[name] = np.stack(pair, axis=1).reshape(-1, *values.shape[1:])
    return kept


def _places(values: Array, starts: Array, stops: Array) -> list[Array]:
    """The rows of each stretch's lowest and highest value, for each column."""
    beside = (1,) * (values.ndim - 1)
    row = np.arange(len(values)).reshape(-1, *beside)
    places = []
    for extreme in (np.fmin, np.fmax):
        best = np.repeat(extreme.reduceat(values, starts), stops - starts, axis=0)
        first = np.minimum.reduceat(np.where(values == best, row, len(values)), starts)
        places.append(np.minimum(first, (stops - 1).reshape(-1, *beside)))
    return places
