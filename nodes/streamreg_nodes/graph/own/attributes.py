"""An own node's attributes as plain data, for a checkpoint. Nothing is pickled."""

from collections import deque
from inspect import isclass, ismodule, isroutine
from pathlib import Path
from typing import Any

import numpy as np

import streamreg
from streamreg.core.types import State

_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set}
_LARGEST_INT = 2**63  # that msgpack holds


class Unsaveable(TypeError):
    """A value that has no plain form."""


def of(node: object) -> State:
    """Less functions, classes and modules, which `__init__` sets the same each time."""
    return {
        name: value
        for name, value in vars(node).items()
        if not (isroutine(value) or isclass(value) or ismodule(value) or type(value) is np.ufunc)
    }


def encode(value: Any) -> Any:
    """A number or text as it is; anything else as a list that begins with its type's name."""
    kind = type(value)
    if value is None or kind in (bool, float, str, bytes):
        return value
    if kind is int:
        return value if abs(value) < _LARGEST_INT else ["int", hex(value)]
    if kind is complex:
        return ["complex", value.real, value.imag]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufcmM":
        form = "array" if kind is np.ndarray else "scalar"
        return [form, value.dtype.str, list(value.shape), value.tobytes()]
    if kind in _SEQUENCES.values():
        return [kind.__name__, *map(encode, value)]
    if kind is deque:
        return ["deque", value.maxlen, *map(encode, value)]
    if kind is dict:
        return ["dict", *map(encode, value.items())]
    if isinstance(value, Path):
        return ["path", str(value)]
    if kind is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
        return ["generator", encode(value.bit_generator.state)]
    if kind.__name__ in streamreg.__all__ and hasattr(kind, "from_state"):
        return ["estimator", kind.__name__, value.get_state()]
    raise Unsaveable(kind.__name__)


def decode(value: Any) -> Any:
    match value:
        case ["int", digits]:
            return int(digits, 16)
        case ["complex", real, imag]:
            return complex(real, imag)
        case ["array", dtype, shape, contents]:
            return np.frombuffer(contents, dtype).reshape(shape).copy()
        case ["scalar", dtype, _, contents]:
            return np.frombuffer(contents, dtype)[0]
        case ["deque", longest, *items]:
            return deque(map(decode, items), longest)
        case ["dict", *items]:
            return dict(map(decode, items))
        case ["path", text]:
            return Path(text)
        case ["generator", state]:
            generator = np.random.default_rng()
            generator.bit_generator.state = decode(state)
            return generator
        case ["estimator", name, state] if name in streamreg.__all__:
            return getattr(streamreg, name).from_state(state)
        case [name, *items]:
            return _SEQUENCES[name](map(decode, items))
    return value
