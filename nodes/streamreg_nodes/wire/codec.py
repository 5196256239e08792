"""Messages as frames: a msgpack header, then one frame of little-endian bytes for each array."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import msgpack
import numpy as np
from pydantic import TypeAdapter

from streamreg_nodes.errors import WireError
from streamreg_nodes.wire.messages import Block, Data, Notice, Request, Stream

VERSION = 1
_DTYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<c8", "<c16", "<i8", "|b1")}
_STREAM = TypeAdapter(Stream)

Frames: TypeAlias = Sequence[Any]
"""Anything with the buffer protocol."""


def encode_data(message: Data) -> Frames:
    """The frames share the arrays' memory, so those must not change afterwards."""
    block = message.block
    arrays = [np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for a in block.arrays.values()]
    header = {
        "last": block.last,
        "version": VERSION,
        "sequence": message.sequence,
        "stream": message.stream and vars(message.stream),
        "stop": block.stop,
        "restart": block.restart,
        "rows_before": message.rows_before,
        "arrays": [
            (name, a.dtype.str, a.shape) for name, a in zip(block.arrays, arrays, strict=True)
        ],
    }
    return [msgpack.packb(header), *arrays]


LAST_PREFIX: bytes = encode_data(Data(0, None, Block(0, {}, last=True)))[0].partition(b"version")[0]
"""How the last message of a stream begins, so that a SUB socket can ask for that one alone."""


def encode_notice(notice: Notice) -> bytes:
    frame: bytes = msgpack.packb({"version": VERSION, **notice._asdict()})
    return frame


def decode_data(frames: Frames) -> Data:
    """The arrays are read-only views of the frames."""
    if not isinstance(message := decode_link(frames), Data):
        raise WireError("not a streamreg message: a notice belongs on a link")
    return message


def decode_link(frames: Frames) -> Data | Notice:
    try:
        header = _header(frames[0])
        if "notice" in header:
            return Notice(str(header["notice"]), _count(header["sequence"]))
        arrays = {}
        for (name, dtype, shape), frame in zip(header["arrays"], frames[1:], strict=True):
            array = np.frombuffer(frame, _DTYPES[dtype]).reshape(shape)
            arrays[str(name)] = array if array.flags.aligned else array.copy()
        stream = header["stream"] and _STREAM.validate_python(header["stream"])
        block = Block(
            _count(header["stop"]), arrays, bool(header["last"]), bool(header.get("restart"))
        )
        return Data(
            _count(header["sequence"]), stream or None, block, _count(header["rows_before"])
        )
    except (ValueError, TypeError, LookupError) as error:
        raise WireError(f"not a streamreg message: {error}") from error


def encode_request(request: Request) -> bytes:
    frame: bytes = msgpack.packb({"version": VERSION, **request._asdict()})
    return frame


def decode_request(frames: Frames) -> Request:
    try:
        (frame,) = frames
        header = _header(frame)
        return Request(
            str(header["consumer"]), *(_count(header[key]) for key in Request._fields[1:])
        )
    except (ValueError, TypeError, LookupError) as error:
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
