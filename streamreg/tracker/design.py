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


class RowStore(NamedTuple):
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
        self.keep(history.reach)

    def keep(self, reach: int) -> None:
        """The rows of so many samples before the newest block."""
        self._dropped = self.history.reach - reach
        empty = np.empty((self._model.width, 0), self._model.dtype)
        self.ring = Ring(empty, reach + _AHEAD, time_last=True, slack=WIDTH)
        self.move_origin(0)

    def move_origin(self, origin: float) -> None:
        self.origin = origin
        self.ring.restart(self.history.oldest + self._dropped)

    def cover(self) -> Ring:
        """Hold the rows of all that the history promises, as far as they are kept."""
        history = self.history
        ring = self.ring
        if ring.stop < history.stop:
            if ring.stop < (oldest := history.oldest + self._dropped):
                ring.restart(oldest)
            index = np.arange(ring.stop, history.stop + (0 if history.timed else _AHEAD))
            ring.extend(len(index))
            self._model.write_rows(self.instants(index), ring.buffer, index.item(0) - ring.offset)
        return ring

    def source(self) -> RowStore:
        ring = self.cover()
        return RowStore(ring.buffer, ring.offset, self.history.samples, self.history.offset)

    def instants(self, index: Ints) -> Instants:
        history = self.history
        times = history.times[index - history.offset] if history.timed else None
        return Instants(index, times, self.origin)
