"""Samples as 32-bit floating-point WAV. Audio libraries cannot continue a file that was cut."""

import io
import struct

import numpy as np

from streamreg.io import limits
from streamreg.io.writers.base import Arrays, Writer, joined

_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_FLOAT_FORMAT = 3
_MOST_BYTES = 2**32 - _HEADER.size


class WavWriter(Writer):
    """A complex channel becomes two, I and Q."""

    def _prepare(self, arrays: Arrays) -> Arrays:
        size = (self.rows + len(arrays["index"])) * self._frame_bytes
        limits.check("a .wav file's size in bytes", size, _MOST_BYTES, "use .npy or .srec")
        dtype = "<f4" if self._source.real else "<c8"
        return {"samples": np.ascontiguousarray(arrays["samples"], dtype)}

    @property
    def _frame_bytes(self) -> int:
        return max(len(self._layout.channels), 1) * (4 if self._source.real else 8)

    def _store(self, blocks: list[Arrays]) -> None:
        self._write_header()
        self._file.write(joined(blocks)["samples"].tobytes())
        self._write_header()

    def _read_columns(self) -> None:
        self._write_header()

    def _write_header(self) -> None:
        """For the samples that the file holds. It leaves the position at their end."""
        size = max(self._file.seek(0, io.SEEK_END) - _HEADER.size, 0)
        rate = round(self._layout.sample_rate)
        frame = self._frame_bytes
        riff = b"RIFF", _HEADER.size - 8 + size, b"WAVE"
        form = b"fmt ", 16, _FLOAT_FORMAT, frame // 4, rate, rate * frame % 2**32, frame, 32
        self._file.seek(0)
        self._file.write(_HEADER.pack(*riff, *form, b"data", size))
        self._file.seek(0, io.SEEK_END)

    def close(self) -> None:
        super().close()
        self._write_header()
