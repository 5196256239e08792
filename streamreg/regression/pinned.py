"""Handing many arrays to a kernel as one pointer, and compiling its stages apart.

numba takes a tuple of arrays to pieces at every call from Python, and copies each function into all
those that reach it. The first would cost more than a row's arithmetic. The second would make one
huge kernel, which is slow to compile and keeps its values on the stack.
"""

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)
from numba.np.arrayobj import populate_array

from streamreg._simd.jit import lean_kernel

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SLOTS = 5  # for each array: its address, and up to four lengths
_NUMBERS = {int: types.intp, float: types.float64, bool: types.boolean, None: types.none}
_STAGES: list[Callable[[Any], None]] = []


class Pinned:
    """A named tuple of contiguous arrays, whose fields a kernel reads as it would the tuple's."""

    def __init__(self, arrays: Any) -> None:
        self._arrays = arrays
        self._table = np.zeros((len(arrays), _SLOTS), np.intp)
        for slots, array in zip(self._table, arrays, strict=True):
            assert array.flags.carray
            slots[: 1 + array.ndim] = array.ctypes.data, *array.shape
        self.address = self._table.ctypes.data
        self._numba_type_ = _PinnedType(numba.typeof(arrays))
        _link(self._numba_type_)


def stage(function: _Function) -> _Function:
    """Compile and cache by itself a function that kernels call with a `Pinned` and some numbers.

    There is only ever one copy of it, so it gives the same bits whether compiled or loaded.
    """
    *numbers, result = (_NUMBERS[kind] for kind in [*function.__annotations__.values()][1:])
    compiled: Any = lean_kernel(function)

    def symbol(kind: _PinnedType) -> str:
        return f"{function.__module__}.{function.__name__}.{kind.mangling_args[0]}"

    def link(kind: _PinnedType) -> None:
        compiled.compile(result(kind, *numbers))
        done = compiled.overloads[kind, *numbers]
        address = done.library.get_pointer_to_function(done.fndesc.mangled_name)
        binding.add_symbol(symbol(kind), address)

    @type_callable(function)
    def typer(context: Any) -> Any:
        def signature(*kinds: Any) -> Any:
            return result(kinds[0], *numbers)

        signature.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        return signature

    @lower_builtin(function, _PinnedType, *numbers)
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        kinds = signature.args
        shape = convention.get_function_type(result, kinds)
        callee = cgutils.get_or_insert_function(builder.module, shape, symbol(kinds[0]))
        status, value = convention.call_function(builder, callee, result, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    _STAGES.append(link)
    return function


@cache
def _link(kind: "_PinnedType") -> None:
    # In the order of their definition, each comes after the stages that it calls.
    for link in _STAGES:
        link(kind)


class _PinnedType(types.Type):
    def __init__(self, kind: Any) -> None:
        super().__init__(f"pinned {kind.name}")
        self.fields = dict(zip(kind.fields, kind.types, strict=True))

    @property
    def mangling_args(self) -> Any:
        """Kernels are named after their arguments, and the whole name is too long for that."""
        return f"pinned{zlib.crc32(self.name.encode())}", ()


@register_model(_PinnedType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _PinnedType) -> None:
        super().__init__(manager, kind, manager.lookup(types.intp).get_value_type().as_pointer())


@unbox(_PinnedType)
def _unbox(kind: _PinnedType, pinned: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(pinned, "address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.bitcast(address, c.context.get_value_type(kind)))


@infer_getattr
class _Fields(AttributeTemplate):
    key = _PinnedType

    def generic_resolve(self, kind: _PinnedType, name: str) -> Any:
        return kind.fields.get(name)


@lower_getattr_generic(_PinnedType)
def _field(context: Any, builder: Any, kind: _PinnedType, table: Any, name: str) -> Any:
    wanted = kind.fields[name]
    first = _SLOTS * list(kind.fields).index(name)
    slots = (builder.gep(table, [ir.IntType(32)(first + k)]) for k in range(1 + wanted.ndim))
    address, *shape = map(builder.load, slots)
    array = context.make_array(wanted)(context, builder)
    strides = [address.type(context.get_abi_sizeof(context.get_data_type(wanted.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(address, array.data.type)
    populate_array(array, data, shape, strides, strides[-1], meminfo=None)
    return array._getvalue()
