"""Arrays kept to be read any number of times: the first in memory, the rest on disk."""

import os
import weakref
from collections.abc import Iterator
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from streamreg.core.types import Array

MEMORY_BYTES = 2**23


class _Stored(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Spool:
    def __init__(self) -> None:
        self._entries: list[Array | _Stored] = []
        self._bytes = self.rows = 0
        self.direction = 1
        """-1 reads the rows from last to first."""

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, values: Array) -> None:
        if not len(values):
            return
        self.rows = self.rows + len(values)
        self._bytes = self._bytes + values.nbytes
        if self._bytes <= MEMORY_BYTES:
            values.flags.writeable = False
            self._entries.append(values)
        else:
            # A table comes a column at a time, so this is the order that needs no copy.
            self._entries.append(_Stored(self._file.tell(), values.shape, values.dtype))
            self._file.write(np.ascontiguousarray(values.T).data)
            self._file.flush()

    def _load(self, stored: _Stored) -> Array:
        values = np.empty(stored.shape[::-1], stored.dtype)
        os.preadv(self._file.fileno(), [values.data], stored.offset)
        return values.T

    def __iter__(self) -> Iterator[Array]:
        for entry in self._entries[:: self.direction]:
            yield (self._load(entry) if isinstance(entry, _Stored) else entry)[:: self.direction]
