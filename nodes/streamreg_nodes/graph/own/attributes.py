"""An own node's attributes as plain data, for a checkpoint. Nothing is pickled.

A number or text stays as it is. Anything else is a list that begins with its type's name. Values
that share an object, or arrays that share memory, still do when they come back.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from inspect import isclass, ismodule, isroutine
from pathlib import Path
from typing import Any

import numpy as np

import streamreg
from streamreg.core.types import Array, State

_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set}
_MAPPINGS: dict[str, type] = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}
_FACTORIES = {kind.__name__: kind for kind in (int, float, complex, list, set, dict, deque)}
_LARGEST_INT = 2**63  # that msgpack holds


class Unsaveable(TypeError):
    """A value that has no plain form."""


def of(node: object) -> State:
    """With those of its class that can change. Less code, which is the same in every life."""
    of_class = {
        name: value
        for kind in reversed(type(node).__mro__)
        for name, value in vars(kind).items()
        if not name.startswith("__") and _is_mutable(value) and can_be_saved(value)
    }
    return of_class | {name: value for name, value in vars(node).items() if not _is_code(value)}


def can_be_saved(value: object) -> bool:
    try:
        _Encoder(set()).encode(value)
    except Unsaveable:
        return False
    return True


def encode(state: State) -> State:
    """Refuses, by its name, a value that has no plain form."""
    encoder = _Encoder(set())
    encoded = encoder.encode_all(state)
    shared = {owner for owner, arrays in encoder.arrays_by_owner.items() if arrays > 1}
    return _Encoder(shared).encode_all(state) if shared else encoded


def decode(encoded: State) -> State:
    decoder = _Decoder()
    return {name: decoder.decode(value) for name, value in encoded.items()}


def _is_estimator(value: object) -> bool:
    return type(value).__name__ in streamreg.__all__ and hasattr(value, "from_state")


def _is_mutable(value: object) -> bool:
    kinds = (list, set, dict, deque, np.ndarray, np.random.Generator)
    return isinstance(value, kinds) or _is_estimator(value)


def _is_method_of_data(value: Any) -> bool:
    """Like `self.recent.append`, which must follow its object."""
    return isroutine(value) and _is_mutable(getattr(value, "__self__", None))


def _is_code(value: Any) -> bool:
    if _is_method_of_data(value):
        return not can_be_saved(value)
    return isroutine(value) or isclass(value) or ismodule(value) or type(value) is np.ufunc


def _owner(array: Array) -> Array:
    """The array whose memory this one is a view of; or itself."""
    base = array.base
    return base if type(base) is np.ndarray and base.flags.forc else array


class _Encoder:
    def __init__(self, shared: set[int]) -> None:
        """`shared` has the ids of the arrays whose views are saved as views, and not as copies."""
        self._shared = shared
        self._seen: dict[int, tuple[int, object]] = {}
        """By id: each mutable value's number, and the value, so that its id is not used again."""
        self.arrays_by_owner: Counter[int] = Counter()

    def encode_all(self, state: State) -> State:
        encoded = {}
        for name, value in state.items():
            try:
                encoded[name] = self.encode(value)
            except Unsaveable as error:
                raise ValueError(
                    f"a checkpoint cannot hold {name}, which is or contains a {error}; create it "
                    "in open() if it is a file or a connection, or define get_state and set_state"
                ) from None
        return encoded

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, float, str, bytes):
            return value
        if kind is int:
            return value if abs(value) < _LARGEST_INT else ["int", hex(value)]
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        encoded = self._tagged(value)
        if _is_mutable(value):
            self._seen[id(value)] = len(self._seen), value
        return encoded

    def _tagged(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is complex:
            return ["complex", value.real, value.imag]
        if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufcmM":
            scalar = kind is not np.ndarray
            return ["scalar", value.dtype.str, value.tobytes()] if scalar else self._array(value)
        if kind in _SEQUENCES.values():
            return [kind.__name__, *map(self.encode, value)]
        if kind is deque:
            return ["deque", value.maxlen, *map(self.encode, value)]
        if kind in _MAPPINGS.values():
            return [kind.__name__, *map(self.encode, value.items())]
        if kind is defaultdict and value.default_factory in _FACTORIES.values():
            return ["defaultdict", value.default_factory.__name__, *map(self.encode, value.items())]
        if isinstance(value, Path):
            return ["path", str(value)]
        if kind is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
            return ["generator", self.encode(value.bit_generator.state)]
        if _is_estimator(value):
            return ["estimator", kind.__name__, value.get_state()]
        if _is_method_of_data(value) and not value.__name__.startswith("_"):
            return ["method", self.encode(value.__self__), value.__name__]
        raise Unsaveable(kind.__name__)

    def _array(self, array: Array) -> list[Any]:
        owner = _owner(array)
        self.arrays_by_owner[id(owner)] += 1
        if owner is array or id(owner) not in self._shared:
            order = "F" if np.isfortran(array) else "C"
            return ["array", array.dtype.str, list(array.shape), order, array.tobytes("A")]
        offset = array.ctypes.data - owner.ctypes.data
        layout = [list(array.shape), offset, list(array.strides)]
        return ["view", self.encode(owner), array.dtype.str, *layout]


class _Decoder:
    def __init__(self) -> None:
        self._seen: list[Any] = []

    def decode(self, encoded: Any) -> Any:
        if not isinstance(encoded, list | tuple):
            return encoded
        if encoded[0] == "same":
            return self._seen[encoded[1]]
        value = self._untagged(encoded)
        if _is_mutable(value):
            self._seen.append(value)
        return value

    def _untagged(self, encoded: Any) -> Any:
        match encoded:
            case ["int", digits]:
                return int(digits, 16)
            case ["complex", real, imag]:
                return complex(real, imag)
            case ["array", dtype, shape, order, contents]:
                return np.frombuffer(contents, dtype).reshape(shape, order=order).copy(order)
            case ["view", owner, dtype, shape, offset, strides]:
                return np.ndarray(shape, dtype, self.decode(owner), offset, strides)
            case ["scalar", dtype, contents]:
                return np.frombuffer(contents, dtype)[0]
            case ["deque", longest, *items]:
                return deque(map(self.decode, items), longest)
            case ["defaultdict", factory, *items]:
                return defaultdict(_FACTORIES[factory], map(self.decode, items))
            case ["path", text]:
                return Path(text)
            case ["generator", state]:
                generator = np.random.default_rng()
                generator.bit_generator.state = self.decode(state)
                return generator
            case ["estimator", name, state] if name in streamreg.__all__:
                return getattr(streamreg, name).from_state(state)
            case ["method", owner, name] if not name.startswith("_"):
                return getattr(self.decode(owner), name)
            case [name, *items] if name in _MAPPINGS:
                return _MAPPINGS[name](dict(map(self.decode, items)))
        return _SEQUENCES[encoded[0]](map(self.decode, encoded[1:]))
