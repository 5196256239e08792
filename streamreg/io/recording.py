"""Recordings, read a block at a time in bounded memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from streamreg.core.columns import numbered
from streamreg.core.types import Array
from streamreg.io import limits
from streamreg.io.choice import ChannelChoice
from streamreg.io.options import ReadOptions
from streamreg.io.raw import RAW_SUFFIXES, RawFormat
from streamreg.io.samples import Description, Piece, Report
from streamreg.io.scratch import Scratch
from streamreg.io.segment import Segment

READ_BYTES = 2**20
_RATE_AGREEMENT = 1e-9


@dataclass(frozen=True)
class Recording:
    description: Description
    rows: int | None
    """How many samples it holds, where that is known without reading them."""
    pieces: Callable[[int, int], Iterator[Piece]]
    """Takes the size of a piece, and the sample to start from."""
    report: Report = field(default_factory=Report)
    scratch: tuple[Scratch, ...] = ()
    """Holds the copies that are read, if there are any."""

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


def with_rate(stated: Description, options: ReadOptions, source: str) -> Description:
    """The options may supply a rate, but not contradict one."""
    ours = options.sample_rate
    theirs = stated.sample_rate
    if ours and theirs and not math.isclose(ours, theirs, rel_tol=_RATE_AGREEMENT):
        raise ValueError(
            f"sample_rate is {ours:.10g}, but {source} states {theirs:.10g}: "
            "leave out --sample-rate"
        )
    return replace(stated, sample_rate=theirs or ours)


def from_segments(
    description: Description, segments: list[Segment], decode: Callable[[Array], Array]
) -> Recording:
    def pieces(size: int, start: int) -> Iterator[Piece]:
        for segment in segments:
            row_bytes = segment.dtype.itemsize * math.prod(segment.shape[1:])
            batch = size * max(READ_BYTES // (size * row_bytes), 1)
            for first in range(max(start, segment.index), segment.stop, batch):
                samples = decode(segment.read(first, first + batch))
                restart = segment.restart and first == segment.index
                yield from Piece(first, samples, restart=restart).cut(size)

    return Recording(description, sum(segment.shape[0] for segment in segments), pieces)


def open_raw(path: Path, options: ReadOptions) -> Recording:
    suffix = path.suffix.lower()
    if not (dtype := options.dtype or RAW_SUFFIXES.get(suffix)):
        raise ValueError(f"{path} has no header to tell its samples' type: pass --dtype")
    form = RawFormat.named(dtype, options.channels)
    count, rest = divmod(path.stat().st_size, form.size)
    if not count:
        raise ValueError(f"{path} is too short to hold a sample")
    segment = Segment(path, 0, (count, *form.shape), form.number, 0)
    recording = from_segments(form.describe(None), [segment], form.decode)
    recording.report.skip("cut short at the end of the file (or --dtype is wrong)", bool(rest))
    return recording.choose(options)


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
