"""Packs of one lane, as plain numbers. `gain.py` puts this into a copy of `streamreg/_simd`.

The kernels then hold ordinary scalar loops, which LLVM is free to unroll and vectorise by itself.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from streamreg._simd.jit import bare
from streamreg._simd.memory import _Access

packs = range


@bare
def packed(value: Any) -> Any:
    return value * 1.0


total = least = greatest = running_total = running_peak = packed


@overload(operator.getitem)
def _only_lane(number: Any, lane: Any) -> Any:
    def itself(number: Any, lane: Any) -> Any:
        return number

    return itself if isinstance(number, types.Number) else None


def _if_unmasked(builder: Any, memory: _Access) -> Any:
    if memory._count is None:
        return builder.if_then(cgutils.true_bit)
    return builder.if_then(builder.icmp_signed(">", memory._count, memory._count.type(0)))


def _reader(zeroed: bool) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = signature.args[0].types
        memory = _Access(context, builder, kinds, cgutils.unpack_tuple(builder, values[0]))
        if not zeroed:
            return builder.load(memory.first)
        item = cgutils.alloca_once(builder, memory.first.type.pointee, zfill=True)
        with _if_unmasked(builder, memory):
            builder.store(builder.load(memory.first), item)
        return builder.load(item)

    def read(typing: Any, *kinds: Any) -> Any:
        return kinds[0].dtype(types.StarArgTuple.from_types(kinds)), lower

    return intrinsic(read)


@intrinsic
def store(typing: Any, *kinds: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *arguments, value = cgutils.unpack_tuple(builder, values[0])
        memory = _Access(context, builder, kinds[:-1], arguments)
        kind = kinds[-1]
        if isinstance(kind, types.Complex) and memory.planes == 1:
            value = builder.extract_value(value, 0)
            kind = types.float64
        with _if_unmasked(builder, memory):
            builder.store(context.cast(builder, value, kind, kinds[0].dtype), memory.first)
        return context.get_dummy_value()

    return types.none(types.StarArgTuple.from_types(kinds)), lower


put = store
get = load = _reader(zeroed=False)
load_zeroed = _reader(zeroed=True)
