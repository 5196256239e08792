"""Recordings, read a block at a time in bounded memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from streamreg.core.types import Array
from streamreg.io import limits
from streamreg.io.choice import ChannelChoice
from streamreg.io.options import ReadOptions
from streamreg.io.raw import RawFormat
from streamreg.io.samples import Description, Piece, Report, numbered
from streamreg.io.segment import Segment

READ_BYTES = 2**21
_RATE_AGREEMENT = 1e-9
_RAW_SUFFIXES = {".cfile": "cf32", ".fc32": "cf32", ".sc16": "ci16"} | {
    f".{name}": name for name in ("cf32", "cf64", "ci16", "cs16", "ci8", "cs8", "cu8", "f32")
}
# Imported on demand, since each brings a library of its own.
_READERS = {
    "recording.open_numpy": ".npy",
    "sigmf.open_sigmf": ".sigmf-meta .sigmf-data .sigmf",
    "audio.open_audio": ".wav .flac .w64 .rf64 .aiff",
    "journal.open_journal": ".srec",
    "tables.parquet.open_parquet": ".parquet",
}
_OPENERS = {suffix: name for name, suffixes in _READERS.items() for suffix in suffixes.split()}


@dataclass(frozen=True)
class Recording:
    description: Description
    rows: int | None
    """How many samples it holds, where that is known without reading them."""
    pieces: Callable[[int, int], Iterator[Piece]]
    """Takes the size of a piece, and the sample to start from."""
    report: Report = field(default_factory=Report)

    @property
    def sample_rate(self) -> float | None:
        return self.description.sample_rate

    def blocks(self, size: int, start: int = 0) -> Iterator[tuple[int, Array]]:
        """Yield `(index, samples)` from sample `start` on. The index jumps where there is a gap."""
        if self.description.uneven:
            raise ValueError("this recording's times are uneven: read them with `pieces`")
        return ((piece.start, piece.samples) for piece in self.pieces(size, start))

    def choose(self, options: ReadOptions) -> "Recording":
        """With only the channels that the options ask for."""
        choice = ChannelChoice(self.description, options)

        def pieces(size: int, start: int) -> Iterator[Piece]:
            return (p._replace(samples=choice(p.samples)) for p in self.pieces(size, start))

        return replace(self, description=choice.description, pieces=pieces)


def open_recording(path: str | PathLike[str], **options: Any) -> Recording:
    """Open a file by its suffix; any other is a text table. The options are `ReadOptions`."""
    path = Path(path)
    given = ReadOptions(**options)
    if not path.is_file():
        raise ValueError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    suffix = path.suffix.lower()
    if suffix not in _OPENERS and (dtype := given.dtype or _RAW_SUFFIXES.get(suffix)):
        recording = _open_raw(path, RawFormat.named(dtype, given.channels)).choose(given)
    else:
        module, _, name = _OPENERS.get(suffix, "tables.files.open_text").rpartition(".")
        recording = getattr(import_module(f"streamreg.io.{module}"), name)(path, given)
    return replace(recording, description=with_rate(recording.description, given, str(path)))


def with_rate(stated: Description, options: ReadOptions, source: str) -> Description:
    """The options may supply a rate, but not contradict one."""
    ours = options.sample_rate
    theirs = stated.sample_rate
    if ours and theirs and not math.isclose(ours, theirs, rel_tol=_RATE_AGREEMENT):
        raise ValueError(f"sample_rate is {ours:.10g}, but {source} states {theirs:.10g}")
    return replace(stated, sample_rate=theirs or ours)


def from_segments(
    description: Description, segments: list[Segment], decode: Callable[[Array], Array]
) -> Recording:
    def pieces(size: int, start: int) -> Iterator[Piece]:
        for segment in segments:
            row_bytes = segment.dtype.itemsize * math.prod(segment.shape[1:])
            batch = size * max(READ_BYTES // (size * row_bytes), 1)
            for first in range(max(start, segment.index), segment.stop, batch):
                yield from Piece(first, decode(segment.read(first, first + batch))).cut(size)

    return Recording(description, sum(segment.shape[0] for segment in segments), pieces)


def _open_raw(path: Path, form: RawFormat) -> Recording:
    count, rest = divmod(path.stat().st_size, form.size)
    if not count:
        raise ValueError(f"{path} is too short to hold a sample")
    segment = Segment(path, 0, (count, *form.shape), form.number, 0)
    recording = from_segments(form.describe(None), [segment], form.decode)
    recording.report.skip("cut short at the end of the file (or --dtype is wrong)", bool(rest))
    return recording


def map_numpy(path: Path) -> np.memmap:
    """The numeric array in a .npy file."""
    try:
        stored: np.memmap = np.lib.format.open_memmap(path, "r")
    except (ValueError, OSError) as error:
        raise ValueError(f"{path} is not a whole NumPy file of numbers: {error}") from None
    if stored.dtype.kind not in "biufc":
        raise ValueError(f"{path} must hold real or complex numbers, not {stored.dtype}")
    return stored


def open_numpy(path: Path, options: ReadOptions) -> Recording:
    stored = map_numpy(path)
    if stored.ndim not in (1, 2) or not stored.size:
        raise ValueError(f"{path} has shape {stored.shape}; expected (time,) or (time, channels)")
    limits.check_channels(count := stored.shape[1] if stored.ndim > 1 else 0)
    segment = Segment(
        path,
        0,
        stored.shape,
        stored.dtype,
        stored.offset,
        "C" if stored.flags.c_contiguous else "F",
    )
    description = Description(stored.dtype.kind != "c", numbered(count))
    return from_segments(description, [segment], as_samples).choose(options)


def as_samples(values: Array) -> Array:
    """Single precision stays as it is, and all else becomes double."""
    native = values.dtype.newbyteorder("=")
    wide = complex if native.kind == "c" else float
    return values.astype(native if native in (np.float32, np.complex64) else wide, copy=False)
