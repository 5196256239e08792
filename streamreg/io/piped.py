"""Telling a file that is piped in from a live feed, so that it gives what it would from disk."""

import os
import select
import stat
import time
from pathlib import Path

from streamreg.io import formats

NAME = "standard input"
PAUSE_SECONDS = 0.25
"""A pipe that falls silent for so long, or flows for `LONGEST_SECONDS`, is a live feed."""
LONGEST_SECONDS = 1.0
MOST_BYTES = 2**26
ADVICE = (
    "standard input did not end at once, so it was read as a live feed. If it is a file, give "
    "/dev/stdin in place of -, which waits for its end"
)

_READ_BYTES = 2**20


def gather(descriptor: int, folder: Path) -> Path | bytes:
    """A copy of all the input if it is a file, or else those of its bytes that were read."""
    regular = stat.S_ISREG(os.fstat(descriptor).st_mode)
    held = bytearray(os.read(descriptor, _READ_BYTES))
    deadline = time.monotonic() + LONGEST_SECONDS
    # A binary format is of no use before its end.
    while held and not (regular or formats.signed_formats(bytes(held[: formats.HEAD_BYTES]))):
        flowing = select.select([descriptor], [], [], PAUSE_SECONDS)[0]
        if not flowing or time.monotonic() > deadline or len(held) > MOST_BYTES:
            return bytes(held)
        if not (more := os.read(descriptor, _READ_BYTES)):
            break
        held += more
    return copied(descriptor, folder, bytes(held))


def copied(descriptor: int, folder: Path, held: bytes = b"") -> Path:
    """All the input, however long it takes. `held` was read from it already."""
    path = folder / NAME
    with path.open("wb") as copy:
        copy.write(held)
        while more := os.read(descriptor, _READ_BYTES):
            copy.write(more)
    return path
