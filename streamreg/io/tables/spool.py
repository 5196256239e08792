"""Arrays kept to be read any number of times: the first in memory, the rest on disk."""

import os
import weakref
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats
from streamreg.io.timeline.record import blank_rows

MEMORY_BYTES = 2**23


class _StoredFrame(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class ArrayStore:
    """Holds the arrays of any number of series, in one budget of memory and one file."""

    def __init__(self) -> None:
        self._bytes = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def store(self, values: Array) -> Array | _StoredFrame:
        self._bytes += values.nbytes
        if self._bytes <= MEMORY_BYTES:
            values.flags.writeable = False
            return values
        stored = _StoredFrame(self._file.tell(), values.shape, values.dtype)
        # A table comes a column at a time, so this is the order that needs no copy.
        self._file.write(np.ascontiguousarray(values.T).data)
        self._file.flush()
        return stored

    def load(self, stored: Array | _StoredFrame) -> Array:
        if not isinstance(stored, _StoredFrame):
            return stored
        values = np.empty(stored.shape[::-1], stored.dtype)
        os.preadv(self._file.fileno(), [values.data], stored.offset)
        return values.T


class _Chunk(NamedTuple):
    stamps: Array | _StoredFrame
    values: Array | _StoredFrame
    reading_stamps: Array | _StoredFrame
    """Of the rows that are not blank."""


class SpooledSeries:
    def __init__(self, spool: ArrayStore) -> None:
        self.spool = spool
        self._chunks: list[_Chunk] = []
        self._direction = 1
        self.count = 0
        self.blank = 0
        """How many rows hold no reading, as a logger's events do."""
        self.width = 0
        self.mend: Callable[[Array], Array] = np.asarray
        """Is applied to the values as they are read."""

    def append(self, stamps: Floats | None, values: Array) -> None:
        """Rows with no stamps are numbered."""
        if not len(values):
            return
        if stamps is None:
            stamps = np.arange(self.count, self.count + len(values), dtype=float)
        blank = blank_rows(values)
        stored = self.spool.store(stamps)
        of_readings = self.spool.store(stamps[~blank]) if blank.any() else stored
        self._chunks.append(_Chunk(stored, self.spool.store(values), of_readings))
        self.count += len(values)
        self.blank += int(np.count_nonzero(blank))
        self.width = values.shape[1]

    def reversed(self) -> "SpooledSeries":
        turned = copy(self)
        turned._direction = -self._direction
        return turned

    def _load(self, stored: Array | _StoredFrame) -> Array:
        return self.spool.load(stored)[:: self._direction]

    def chunks(self) -> Iterator[tuple[Floats, Array]]:
        for chunk in self._chunks[:: self._direction]:
            yield self._load(chunk.stamps), self.mend(self._load(chunk.values))

    def reading_stamps(self) -> Iterator[Floats]:
        for chunk in self._chunks[:: self._direction]:
            if chunk.reading_stamps.shape[0]:
                yield self._load(chunk.reading_stamps)

    def has_readings(self) -> bool:
        return any(not blank_rows(values).all() for _, values in self.chunks())
