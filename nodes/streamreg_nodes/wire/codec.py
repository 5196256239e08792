"""Messages as frames: a msgpack header, then one frame of little-endian bytes for each array."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import msgpack
import numpy as np
from pydantic import TypeAdapter

from streamreg.core.types import Array
from streamreg_nodes.errors import WireError
from streamreg_nodes.wire.messages import Batch, Block, Data, LinkRequest, Notice, Stream

VERSION = 1
_DTYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<c8", "<c16", "<i8", "|b1")}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_STREAM = TypeAdapter(Stream)
_MALFORMED = (ValueError, TypeError, LookupError)
_STREAM_KEY = msgpack.packb("stream")
_NIL = msgpack.packb(None)

Frames: TypeAlias = Sequence[Any]
"""Anything with the buffer protocol."""
Layout: TypeAlias = list[tuple[str, str, tuple[int, ...]]]
"""Each array's name, type and shape."""


def layout_of(arrays: dict[str, Array]) -> Layout | None:
    """None unless their types are the wire's own."""
    try:
        return [(name, _NAMES[array.dtype], array.shape) for name, array in arrays.items()]
    except KeyError:
        return None


def encode_stream(stream: Stream | None) -> bytes:
    return _pack(vars(stream)) if stream else _NIL


def encode_data(message: Data, sent: float | None = None, stream: bytes = b"") -> Frames:
    """The frames share the arrays' memory, so those must not change afterwards.

    `sent` is the time on a publisher's own steady clock. `stream` is the message's own, from
    `encode_stream`, which spares a publisher from encoding it every time.
    """
    block = message.block
    arrays = []
    layout = []
    for name, array in block.arrays.items():
        dtype = _NAMES.get(array.dtype) or array.dtype.newbyteorder("<").str
        arrays.append(array := np.ascontiguousarray(array, _DTYPES[dtype]))
        layout.append((name, dtype, array.shape))
    header: dict[str, Any] = {
        "last": block.last,
        "version": VERSION,
        "sequence": message.sequence,
        "stop": block.stop,
        "restart": block.restart,
        "rows_before": message.rows_before,
        "arrays": layout,
    }
    # Not in the last message: subscribers know that one by its first bytes, which count the keys.
    if sent is not None and not block.last:
        header["sent"] = sent
    # Last, so that its bytes can be put on here and taken off by `_published`.
    header["stream"] = None
    return [_pack(header)[:-1] + (stream or encode_stream(message.stream)), *arrays]


def encode_batch(
    sequence: int, layouts: list[Layout], blocks: list[tuple[int, int]], contents: bytes
) -> Frames:
    header = {"version": VERSION, "sequence": sequence, "layouts": layouts, "blocks": blocks}
    return [_pack(header), contents]


def _pack(header: dict[str, Any]) -> bytes:
    frame: bytes = msgpack.Packer().pack(header)
    return frame


LAST_PREFIX: bytes = encode_data(Data(0, None, Block(0, {}, last=True)))[0].partition(b"version")[0]
"""How the last message of a stream begins, so that a SUB socket can ask for that one alone."""


def encode_notice(notice: Notice) -> bytes:
    stream = notice.stream and vars(notice.stream)
    return _pack({"version": VERSION, **notice._asdict(), "stream": stream})


def decode_data(frames: Frames) -> Data:
    """The arrays are views of the frames."""
    return decode_published(frames)[0]


def decode_published(frames: Frames) -> tuple[Data, float | None]:
    """A message, and when it was sent, if its publisher tells."""
    try:
        header, stream = _published(bytes(frames[0]))
        sent = header.get("sent")
        message = Data(
            _count(header["sequence"]),
            stream,
            _block(header, frames),
            _count(header["rows_before"]),
        )
        return message, None if sent is None else float(sent)
    except _MALFORMED as error:
        raise WireError(f"not a streamreg message: {error}") from error


def _published(frame: bytes) -> tuple[dict[str, Any], Stream | None]:
    """A header, and its stream. One that comes last is known by its bytes, and not parsed again."""
    before, key, stream = frame.partition(_STREAM_KEY)
    try:
        return _header(before + key + _NIL), _stream(stream)
    except _MALFORMED:
        header = _header(frame)
        return header, _stream_in(header)


def decode_link(frames: Frames) -> Batch | Notice:
    try:
        header = _header(frames[0])
        if "notice" in header:
            stream = _stream_in(header) if "stream" in header else None
            late = bool(header.get("late"))
            return Notice(str(header["notice"]), _count(header["sequence"]), stream, late)
        if "blocks" in header:
            return Batch(_count(header["sequence"]), None, _batched(header, frames[1]))
        return Batch(_count(header["sequence"]), _stream_in(header), [_block(header, frames)])
    except _MALFORMED as error:
        raise WireError(f"not a streamreg message: {error}") from error


def _batched(header: dict[str, Any], contents: memoryview) -> list[Block]:
    blocks = []
    at = 0
    for stop, number in header["blocks"]:
        arrays = {}
        for name, dtype, shape in header["layouts"][number]:
            array: Array = np.ndarray(shape, _DTYPES[dtype], contents, at)
            arrays[name] = array if array.flags.aligned else array.copy()
            at += array.nbytes
        blocks.append(Block(_count(stop), arrays))
    if not blocks or at != len(contents):
        raise ValueError("its blocks do not fill it")
    return blocks


def _block(header: dict[str, Any], frames: Frames) -> Block:
    arrays = {}
    for (name, dtype, shape), frame in zip(header["arrays"], frames[1:], strict=True):
        array = np.frombuffer(frame, _DTYPES[dtype]).reshape(shape)
        arrays[str(name)] = array if array.flags.aligned else array.copy()
    return Block(_count(header["stop"]), arrays, bool(header["last"]), bool(header.get("restart")))


def _stream_in(header: dict[str, Any]) -> Stream | None:
    return _stream(_pack(header["stream"])) if header["stream"] else None


@lru_cache(maxsize=8)
def _stream(packed: bytes) -> Stream | None:
    """Cached, since a publisher repeats it in every message."""
    return None if packed == _NIL else _STREAM.validate_python(msgpack.unpackb(packed))


def encode_request(request: LinkRequest) -> bytes:
    return _pack({"version": VERSION, **request._asdict()})


def decode_request(frames: Frames) -> LinkRequest:
    try:
        (frame,) = frames
        header = LinkRequest._field_defaults | _header(frame)
        return LinkRequest(
            str(header["consumer"]), *(_count(header[key]) for key in LinkRequest._fields[1:])
        )
    except _MALFORMED as error:
        raise WireError(f"not a streamreg request: {error}") from error


def _header(frame: bytes) -> dict[str, Any]:
    header: dict[str, Any] = msgpack.unpackb(frame)
    if header["version"] != VERSION:
        raise ValueError(f"it has version {header['version']!r}, and this is version {VERSION}")
    return header


def _count(value: object) -> int:
    if not isinstance(value, int) or value < 0:
        raise ValueError(f"{value!r} is not a count")
    return value
