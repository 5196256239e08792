"""The .srec format: a stream exactly as it came, with its gaps, times and block boundaries.

It is a sequence of msgpack values: a description, then one for each block. So a file whose writer
was killed is readable up to its last whole block.
"""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from pydantic import TypeAdapter

from streamreg.core import checks
from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.recording import Recording
from streamreg.io.samples import Description, Piece, Report

_FORMAT = "streamreg recording 1"
_DTYPES = {True: ("<f4", "<f8"), False: ("<c8", "<c16")}
_DAMAGE = (ValueError, TypeError, LookupError, msgpack.UnpackException)


def encode_description(description: Description) -> bytes:
    return msgpack.packb([_FORMAT, asdict(description)])


def encode_piece(piece: Piece) -> bytes:
    samples = piece.samples.astype(piece.samples.dtype.newbyteorder("<"), copy=False)
    times = None if piece.times is None else piece.times.astype("<f8").tobytes()
    return msgpack.packb([piece.start, samples.dtype.str, samples.tobytes(), times, piece.restart])


def _values(path: Path, report: Report) -> Iterator[Any]:
    with path.open("rb") as file:
        unpacker = msgpack.Unpacker(
            file, max_buffer_size=4 * limits.MESSAGE_BYTES, max_array_len=limits.CHANNELS
        )
        whole = 0
        for value in unpacker:
            whole = unpacker.tell()
            yield value
        report.skip("last block cut short", whole < file.tell())


def _piece(value: Any, description: Description, earliest: int) -> Piece:
    start, dtype, samples, times, restart = value
    if dtype not in _DTYPES[description.real] or (times is None and description.uneven):
        raise ValueError("a block does not match the description")
    samples = np.frombuffer(samples, dtype)
    samples = samples.reshape(-1, len(description.channels)) if description.channels else samples
    times = None if times is None else np.frombuffer(times, "<f8").reshape(len(samples))
    return Piece(checks.whole("index", start, earliest), samples, times, bool(restart))


def open_journal(path: Path, options: ReadOptions) -> Recording:
    report = Report()
    try:
        name, fields = next(_values(path, report))
        if name != _FORMAT:
            raise ValueError(name)
        description = TypeAdapter(Description).validate_python(fields)
        checks.positive("sample_rate", description.sample_rate or 1.0)
    except (*_DAMAGE, StopIteration):
        raise ValueError(f"{path} was not made by this version of `streamreg record`") from None

    def pieces(size: int, start: int) -> Iterator[Piece]:
        # `size` is ignored: the same blocks give the same rounding as in the live run.
        values = _values(path, report)
        stop = 0
        try:
            next(values)
            for value in values:
                piece = _piece(value, description, stop)
                stop = piece.stop
                yield from piece.cut(len(piece.samples) or 1, start)
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged after sample {stop}: {error}") from None

    return Recording(description, None, pieces, report).choose(options)
