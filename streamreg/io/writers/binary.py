"""NumPy arrays and .srec recordings, which hold every value exactly."""

import io
from typing import Any

import numpy as np

from streamreg.core.columns import STEP
from streamreg.core.types import Array
from streamreg.io import journal
from streamreg.io.samples import Piece
from streamreg.io.writers.base import Arrays, Writer, joined


class NumpyWriter(Writer):
    """A structured array with a field for each name; raw samples make a plain array."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stored = self.rows
        self._dtype: np.dtype | None = None
        """That of the first rows, which all later ones get too."""

    def _read_columns(self) -> None:
        np.lib.format.read_magic(self._file)
        shape, _, self._dtype = np.lib.format.read_array_header_1_0(self._file)
        self._write_header(np.empty((0, *shape[1:]), self._dtype))

    def _prepare(self, arrays: Arrays) -> Arrays:
        if "samples" in arrays:
            return {"samples": arrays["samples"]}
        return {name: array for name, array in arrays.items() if name != STEP}

    def _store(self, blocks: list[Arrays]) -> None:
        arrays = joined(blocks)
        if "samples" in arrays:
            block = np.ascontiguousarray(arrays["samples"], self._dtype)
        else:
            block = self._records(arrays)
        self._dtype = block.dtype
        if not self._started:
            self._write_header(block)
        self._file.seek(0, io.SEEK_END)
        self._file.write(block.data)
        self._stored += len(block)
        self._write_header(block)

    def _records(self, arrays: Arrays) -> Array:
        fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
        records = np.empty(len(arrays["index"]), self._dtype or fields)
        for name in records.dtype.names or ():
            blank = np.nan if records[name].dtype.kind in "fc" else 0
            records[name] = arrays.get(name, blank)
        return records

    def _write_header(self, like: Array) -> None:
        # NumPy pads the header so that the first axis can grow in place.
        header = np.lib.format.header_data_from_array_1_0(like)
        self._file.seek(0)
        np.lib.format.write_array_header_1_0(
            self._file, {**header, "shape": (self._stored, *like.shape[1:])}
        )

    def close(self) -> None:
        super().close()
        if not self._started:
            np.save(self._file, np.empty(0))


class JournalWriter(Writer):
    """Samples, exactly as they came."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._restart = False
        if not self._started:
            self._file.write(journal.encode_description(self._source))

    def restart(self) -> None:
        self._restart = True

    def _prepare(self, arrays: Arrays) -> bytes:
        if not len(index := arrays["index"]):
            return b""
        on_grid = np.array_equal(arrays["time"], index / self._layout.sample_rate)
        times = None if on_grid and not self._source.uneven else arrays["time"]
        restart = self._restart
        self._restart = False
        return journal.encode_piece(Piece(int(index[0]), arrays["samples"], times, restart))

    def _store(self, blocks: list[bytes]) -> None:
        self._file.writelines(blocks)
