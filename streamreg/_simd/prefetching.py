"""Asking for memory before it is written."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamreg._simd.arrays import CACHE_LINE
from streamreg._simd.jit import Array, bare
from streamreg._simd.vectors import INT32, call_llvm


@bare
def prefetch(array: Array, first: int, count: int) -> None:
    """Start to fetch those items of a flat array. It does no harm if they are out of bounds."""
    for index in range(first, first + count, CACHE_LINE // array.itemsize):
        _prefetch_line(array, index)


@intrinsic
def _prefetch_line(typing: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer = builder.bitcast(builder.gep(data, [values[1]]), ir.IntType(8).as_pointer())
        to_write_into_nearest_data_cache = INT32(1), INT32(3), INT32(1)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, *to_write_into_nearest_data_cache)
        return context.get_dummy_value()

    return types.none(array, types.intp), lower
