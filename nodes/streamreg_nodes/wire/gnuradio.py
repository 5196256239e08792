"""The messages of GNU Radio's ZeroMQ blocks: raw items, after a header of tags if `pass_tags`."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

_HEADER = struct.Struct("<HBQQ")
_MAGIC = 0x5FF0
_VERSION = 1
_PREFIX = _HEADER.pack(_MAGIC, _VERSION, 0, 0)[:3]
_DEPTH = 64
_SOURCE = "streamreg"

# The type codes of a serialised PMT, whose numbers are big-endian.
_SYMBOL = 2
_DOUBLE = 4
_PAIR = 7
_VECTOR = 8
_DICT = 9
_UNIFORM = 10
_UINT64 = 11
_TUPLE = 12
_CONSTANTS = (0, 1, 6)
_NUMBERS = {3: ">i", _DOUBLE: ">d", 5: ">dd", _UINT64: ">Q", 13: ">q"}
_ITEM_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


class Tag(NamedTuple):
    item: int
    key: str
    value: object
    """Text, a number or a tuple of such. Anything else is None."""


class Time(NamedTuple):
    """The value of `rx_time`, in two parts, since one float could not resolve a sample."""

    seconds: int
    fraction: float


def time_of(value: object) -> Time | None:
    match value:
        case (int(seconds), float(fraction)) if abs(fraction) < 2**32:
            return Time(seconds, fraction)
    return None


class Tagged(NamedTuple):
    first_item: int
    tags: list[Tag]
    payload: memoryview


def has_tags(frame: memoryview) -> bool:
    # The top bytes of the index and the count are zero, which samples will not be as well.
    header = bytes(frame[: _HEADER.size])
    return header.startswith(_PREFIX) and header[10:11] + header[15:] == bytes(5)


class _FrameReader:
    def __init__(self, frame: memoryview) -> None:
        self.rest = frame

    def take(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise ValueError("a tag runs past the end of its message")
        taken = self.rest[:size]
        self.rest = self.rest[size:]
        return taken

    def number(self, form: str) -> int:
        return struct.unpack(form, self.take(struct.calcsize(form)))[0]

    def value(self, depth: int = 0) -> object:
        """A PMT has no overall length, so even one of no interest must be walked through."""
        if depth > _DEPTH:
            raise ValueError("a tag is nested too deeply")
        code = self.number("B")
        while code in (_PAIR, _DICT):
            self.value(depth + 1)
            code = self.number("B")
        if code == _SYMBOL:
            return bytes(self.take(self.number(">H"))).decode(errors="replace")
        if code in _NUMBERS:
            return self.number(_NUMBERS[code])
        if code in (_VECTOR, _TUPLE):
            return tuple(self.value(depth + 1) for _ in range(self.number(">I")))
        if code == _UNIFORM and (item := self.number("B") & 0x7F) < len(_ITEM_BYTES):
            count = self.number(">I")
            self.take(self.number("B") + count * _ITEM_BYTES[item])
        elif code not in _CONSTANTS:
            raise ValueError("a tag has an unknown type")
        return None


def decode_tagged(frame: memoryview) -> Tagged:
    if not has_tags(frame):
        raise ValueError("no tag header, though the stream has had them (pass_tags)")
    cursor = _FrameReader(frame)
    tags = []
    _, _, first_item, count = _HEADER.unpack(cursor.take(_HEADER.size))
    for _ in range(count):
        item = cursor.number("<Q")
        key = cursor.value()
        value = cursor.value()
        _source = cursor.value()
        tags.append(Tag(item, str(key), value))
    return Tagged(first_item, tags, cursor.rest)


def _serialised(value: object) -> bytes:
    if isinstance(value, str):
        return struct.pack(">BH", _SYMBOL, len(value)) + value.encode("ascii")
    if isinstance(value, tuple):
        return struct.pack(">BI", _TUPLE, len(value)) + b"".join(map(_serialised, value))
    if isinstance(value, int):
        return struct.pack(">BQ", _UINT64, value)
    return struct.pack(">Bd", _DOUBLE, value)


def tag_header(first_item: int, tags: Sequence[Tag] = ()) -> bytes:
    parts = [_HEADER.pack(_MAGIC, _VERSION, first_item, len(tags))]
    for tag in tags:
        parts += [struct.pack("<Q", tag.item), *map(_serialised, (tag.key, tag.value, _SOURCE))]
    return b"".join(parts)
