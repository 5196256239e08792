"""Saved state as plain data, which JSON and msgpack both hold exactly, and its checks."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamreg.core.types import Array, State

FORMAT = 2
"""Format 1 has no checksum, and each estimator's `format_1.py` knows its layout."""
_DTYPES = ("<f8", "<c16", "<i8", "|b1")


def pack(estimator: str, contents: State) -> State:
    state = {"estimator": estimator, "format": FORMAT, **_plain(contents)}
    return {**state, "checksum": _checksum(state)}


def unpack(estimator: str, state: State) -> State:
    """With arrays in place of their text."""
    if not isinstance(state, dict) or state.get("estimator") != estimator:
        raise ValueError(f"this is not the saved state of a {estimator}")
    found: Any = state.get("format")
    if found not in range(1, FORMAT + 1):
        raise ValueError(f"the state has format {found!r}, and this version reads 1 to {FORMAT}")
    contents = {key: item for key, item in state.items() if key != "checksum"}
    with refusing_damage(estimator):
        if (found > 1 or "checksum" in state) and state["checksum"] != _checksum(contents):
            raise ValueError("it has changed since it was saved")
        return {key: _live(item) for key, item in contents.items()}


@contextmanager
def refusing_damage(estimator: str) -> Iterator[None]:
    """Whatever goes wrong while a state is read is reported as one kind of error."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"the state of this {estimator} is damaged: {reason}") from error


def restore(array: Array, saved: object, name: str) -> None:
    """Fill an array whose shape and type follow from the settings. Kernels rely on both."""
    if getattr(saved, "shape", None) != array.shape or np.asarray(saved).dtype != array.dtype:
        raise ValueError(f"{name} does not fit the settings")
    array[...] = saved


def _checksum(state: State) -> int:
    return _summed(state, 0)


def _summed(value: Any, total: int) -> int:
    """Blind to the order of keys and to 1.0 becoming 1, which stores of JSON do not keep."""
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            total = _summed(item, total)
        return zlib.crc32(b"]", total)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value if isinstance(value, str) else json.dumps(value)
    return zlib.crc32(b",", zlib.crc32(text.encode(), total))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        text = b64encode(value.tobytes()).decode()
        return {"dtype": value.dtype.str, "shape": list(value.shape), "base64": text}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _live(value: Any) -> Any:
    if isinstance(value, list):
        return [_live(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "estimator" in value:
        return value  # another estimator's state, for it to unpack
    if "base64" not in value:
        return {key: _live(item) for key, item in value.items()}
    if value["dtype"] not in _DTYPES:
        raise ValueError(f"it holds an array of unknown type {value['dtype']!r}")
    return np.frombuffer(b64decode(value["base64"]), value["dtype"]).reshape(value["shape"]).copy()
