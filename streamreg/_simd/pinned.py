"""Handing a long-lived named tuple to kernels as one pointer.

At every call from Python, numba finds the type of each field of a tuple and converts it. `pin` does
that once, and writes the result to a table from which kernels read the fields that they use.
"""

from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from streamreg._simd.cache import describe, short_hash

_Fields = TypeVar("_Fields", bound=tuple[Any, ...])
_WORD = ir.IntType(64)
_WORD_BYTES = 8
_NUMBER_WORDS = 2  # enough for a complex number
_FEW_FIELDS = 4
_TYPES: dict[tuple[type, bytes], Any] = {}


def pin(fields: _Fields) -> _Fields:
    """A stand-in for a named tuple, whose fields Python and kernels read by name.

    A field is a C-contiguous array, a number, None, or a tuple of those. Arrays are shared and kept
    alive. Numbers are fixed, so one that changes belongs in an array. A kernel must not return a
    pinned array or a view of one. To a kernel, a named tuple of over four fields inside this one is
    pinned too, so it cannot be unpacked.
    """
    return cast(_Fields, _Pinned(fields))


class _Pinned:
    def __init__(self, fields: Any) -> None:
        table = np.array(_encode(fields), np.int64)
        # numba's typeof takes far longer than all the rest, and some engines are short-lived.
        key = type(fields), compute_fingerprint(fields)
        if key not in _TYPES:
            _TYPES[key] = _PinnedType(numba.typeof(fields))
        vars(self).update(
            fields._asdict(),
            _tuple=fields,
            _table=table,
            _address=table.ctypes.data,
            _numba_type_=_TYPES[key],
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"kernels would not see a new {name}: pin a new tuple")

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy has its arrays at other addresses.
        return pin, (vars(self)["_tuple"],)


def _encode(value: Any) -> list[int]:
    """A field's part of the table. That of an array is its address and its shape."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("only C-contiguous arrays can be pinned")
        return [value.ctypes.data, *value.shape]
    if isinstance(value, tuple):
        return [word for member in value for word in _encode(member)]
    if isinstance(value, int | float | complex | np.number | np.bool_):
        padded = np.array(value).tobytes().ljust(_NUMBER_WORDS * _WORD_BYTES, b"\0")
        return memoryview(padded).cast("q").tolist()
    if value is None:
        return []
    raise TypeError(f"a {type(value).__name__} cannot be pinned")


def _stays_pinned(kind: Any) -> bool:
    """Code that hands a long tuple around, field by field, is slow to compile."""
    return isinstance(kind, types.BaseNamedTuple) and len(kind) > _FEW_FIELDS


def _words(kind: Any) -> int:
    """The length of a field's part of the table."""
    if isinstance(kind, types.BaseTuple):
        return sum(map(_words, kind))
    if isinstance(kind, types.Array):
        return 1 + kind.ndim
    return 0 if kind == types.none else _NUMBER_WORDS


def _decode(context: Any, builder: Any, table: Any, offset: int, kind: Any) -> Any:
    """Emit code that reads the field at `offset`."""
    if isinstance(kind, types.BaseTuple):
        members = []
        for member in kind:
            members.append(_decode(context, builder, table, offset, member))
            offset += _words(member)
        return context.make_tuple(builder, kind, members)
    if kind == types.none:
        return context.get_dummy_value()
    if not isinstance(kind, types.Array):
        number = _read(builder, table, offset, context.get_data_type(kind))
        return context.data_model_manager[kind].from_data(builder, number)
    array = context.make_array(kind)(context, builder)
    data = _read(builder, table, offset, array.data.type)
    shape = [_read(builder, table, offset + 1 + axis, _WORD) for axis in range(kind.ndim)]
    itemsize = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides: list[Any] = []
    stride = itemsize
    for length in reversed(shape):
        strides.insert(0, stride)
        stride = builder.mul(stride, length)
    populate_array(array, data, shape, strides, itemsize, meminfo=None)
    return array._getvalue()


def _read(builder: Any, table: Any, offset: int, llvm_type: Any) -> Any:
    pointer = builder.bitcast(builder.gep(table, [_WORD(offset)]), llvm_type.as_pointer())
    value = builder.load(pointer, align=_WORD_BYTES)
    # The table never changes. Knowing that, LLVM can read a field once for a whole loop.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


class _PinnedType(types.Type):
    def __init__(self, fields: Any) -> None:
        self.fields = dict(zip(fields.fields, fields.types, strict=True))
        # Symbols are named after their arguments' types, and the full name is too long for that.
        super().__init__(f"pinned_{fields.instance_class.__name__}_{short_hash(describe(fields))}")


@register_model(_PinnedType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _PinnedType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(_PinnedType)
def _unbox(kind: _PinnedType, pinned: Any, unboxer: Any) -> Any:
    number = unboxer.pyapi.object_getattr_string(pinned, "_address")
    address = unboxer.pyapi.long_as_voidptr(number)
    unboxer.pyapi.decref(number)
    return NativeValue(unboxer.builder.bitcast(address, _WORD.as_pointer()))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _PinnedType

    def generic_resolve(self, kind: _PinnedType, name: str) -> Any:
        field = kind.fields.get(name)
        return _PinnedType(field) if _stays_pinned(field) else field


@lower_getattr_generic(_PinnedType)
def _field(context: Any, builder: Any, kind: _PinnedType, table: Any, name: str) -> Any:
    earlier = list(kind.fields.values())[: list(kind.fields).index(name)]
    offset = sum(map(_words, earlier))
    if _stays_pinned(kind.fields[name]):
        return builder.gep(table, [_WORD(offset)])
    return _decode(context, builder, table, offset, kind.fields[name])
