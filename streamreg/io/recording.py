"""Recordings, read a block at a time in bounded memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from streamreg._types import Array
from streamreg.io.segment import Segment

_READ_BYTES = 2**22


@dataclass(frozen=True)
class Recording:
    segments: list[Segment]
    decode: Callable[[Array], Array]
    """From rows as stored to samples."""
    sample_rate: float | None = None
    start_time: str | None = None
    """Of sample 0, in ISO 8601."""

    def empty_block(self) -> Array:
        """No samples, in the type and shape that blocks have."""
        first = self.segments[0]
        return self.decode(np.empty((0, *first.shape[1:]), first.dtype))

    def blocks(self, size: int, start: int = 0) -> Iterator[tuple[int, Array]]:
        """Yield `(index, samples)` from sample `start` on. The index jumps where there is a gap."""
        for segment in self.segments:
            row_bytes = segment.dtype.itemsize * math.prod(segment.shape[1:])
            batch = size * max(_READ_BYTES // (size * row_bytes), 1)
            for first in range(max(start, segment.index), segment.stop, batch):
                samples = self.decode(segment.read(first, first + batch))
                for at in range(0, len(samples), size):
                    yield first + at, samples[at : at + size]


def open_recording(path: str | PathLike[str]) -> Recording:
    """Open a NumPy array (time × channels) or a SigMF recording, by the file's suffix."""
    from streamreg.io.sigmf import open_sigmf

    path = Path(path)
    readers = {".npy": _open_numpy, ".sigmf-meta": open_sigmf, ".sigmf-data": open_sigmf}
    if path.suffix.lower() not in readers:
        raise ValueError(f"{path} is not a recording: the name must end in {', '.join(readers)}")
    if not path.is_file():
        raise ValueError(f"{path} does not exist")
    return readers[path.suffix.lower()](path)


def map_numpy(path: Path) -> np.memmap:
    """The numeric array in a .npy file."""
    try:
        stored: np.memmap = np.lib.format.open_memmap(path, "r")
    except (ValueError, OSError) as error:
        raise ValueError(f"{path} is not a whole NumPy file of numbers: {error}") from None
    if stored.dtype.kind not in "biufc":
        raise ValueError(f"{path} must hold real or complex numbers, not {stored.dtype}")
    return stored


def _open_numpy(path: Path) -> Recording:
    stored = map_numpy(path)
    if stored.ndim not in (1, 2) or not stored.size:
        raise ValueError(f"{path} has shape {stored.shape}; expected (time,) or (time, channels)")
    segment = Segment(
        path,
        0,
        stored.shape,
        stored.dtype,
        stored.offset,
        "C" if stored.flags.c_contiguous else "F",
    )
    single = stored.dtype.newbyteorder("=") in (np.float32, np.complex64)
    wide = complex if stored.dtype.kind == "c" else float
    dtype = stored.dtype.newbyteorder("=") if single else np.dtype(wide)
    return Recording([segment], lambda rows: rows.astype(dtype, copy=False))
