"""The model's rows for recent samples, each worked out once."""

from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH
from streamreg.core.rings import Ring
from streamreg.core.types import Array, Ints
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.terms import Instants

_AHEAD = 256  # rows made before they are needed, so that single samples share a call
_PART = 1024  # rows made at a time, where only some of their columns are kept


class Source(NamedTuple):
    """Rows `[F A]` and samples, by index. Both have room for a pack past the newest."""

    rows: Array
    """As (width, time), from sample `rows_offset`."""
    rows_offset: int
    samples: Array
    """As (channels, time), from sample `offset`. A row whose sample is NaN is left out."""
    offset: int


class Design:
    def __init__(self, model: Model, history: History) -> None:
        self._model = model
        self.history = history
        self.keep_columns(model.width)

    def keep_columns(self, count: int) -> None:
        """Only so many, from the first."""
        empty = np.empty((count, 0), self._model.dtype)
        self.ring = Ring(empty, self.history.reach + _AHEAD, time_last=True, slack=WIDTH)
        self.move_origin(0)

    def move_origin(self, origin: float) -> None:
        self.origin = origin
        self.ring.restart(self.history.oldest)

    def cover(self) -> Ring:
        """Hold the rows of all that the history promises."""
        history = self.history
        ring = self.ring
        if ring.stop < history.stop:
            if ring.stop < history.oldest:
                ring.restart(history.oldest)
            index = np.arange(ring.stop, history.stop + (0 if history.timed else _AHEAD))
            ring.extend(len(index))
            if len(ring.buffer) == self._model.width:
                start = index.item(0) - ring.offset
                self._model.write_rows(self.instants(index), ring.buffer, start)
            else:
                for part in np.split(index, range(_PART, len(index), _PART)):
                    rows = self._model.rows(self.instants(part))[: len(ring.buffer)]
                    ring.buffer[:, part.item(0) - ring.offset :][:, : len(part)] = rows
        return ring

    def source(self) -> Source:
        ring = self.cover()
        return Source(ring.buffer, ring.offset, self.history.samples, self.history.offset)

    def instants(self, index: Ints) -> Instants:
        history = self.history
        times = history.times[index - history.offset] if history.timed else None
        return Instants(index, times, self.origin)
