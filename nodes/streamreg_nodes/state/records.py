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


def records(stored: bytes) -> Iterator[tuple[Any, int]]:
    """Each whole record with the offset of its end, up to the first that is cut or damaged."""
    view = memoryview(stored)
    at = 0
    while at + _HEAD.size <= len(view):
        length, checksum = _HEAD.unpack_from(view, at)
        body = view[at + _HEAD.size :][:length]
        if not length or len(body) < length or zlib.crc32(body) != checksum:
            return
        at += _HEAD.size + length
        yield msgpack.unpackb(body), at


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
