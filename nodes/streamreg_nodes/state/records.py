"""Records on disk: msgpack behind a length and a checksum. Nothing in them is ever executed."""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack

_HEAD = struct.Struct("<QI")


def record(value: Any) -> bytes:
    (packer := msgpack.Packer(autoreset=False)).pack(value)
    with packer.getbuffer() as body:
        return _HEAD.pack(len(body), zlib.crc32(body)) + body


def records(stored: bytes, salvage: bool = False) -> Iterator[tuple[Any, int]]:
    """Each whole record with the offset of its end, up to the first that is cut or damaged.

    To `salvage` is to step over a damaged one.
    """
    view = memoryview(stored)
    at = 0
    while at + _HEAD.size <= len(view):
        length, checksum = _HEAD.unpack_from(view, at)
        body = view[at + _HEAD.size :][:length]
        at += _HEAD.size + length
        if length and len(body) == length and zlib.crc32(body) == checksum:
            yield msgpack.unpackb(body), at
        elif not (salvage and length):
            return


def is_cut_short(rest: bytes) -> bool:
    """Whether what follows the last whole record is the start of one, as a crash leaves it."""
    # After a power cut, the unwritten end of a file may read as zeros.
    if len(rest := rest.rstrip(b"\0")) <= _HEAD.size:
        return True
    length, _ = _HEAD.unpack_from(rest)
    # The body tells where it ends too, and damage seldom strikes both.
    body = msgpack.Unpacker(max_buffer_size=0)
    body.feed(rest[_HEAD.size :])
    try:
        body.skip()
    except msgpack.OutOfData:
        return bool(len(rest) < _HEAD.size + length)
    except ValueError:
        return False
    return False


def replace(path: Path, contents: bytes) -> None:
    """A reader, or a crash, finds the old contents or the new and never a mixture."""
    draft = path.with_name(f"{path.name}~")
    with draft.open("wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
