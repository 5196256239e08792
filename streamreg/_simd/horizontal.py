"""Operations across the lanes of a pack: reductions, prefix scans and `pack[lane]`."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from streamreg._simd.arithmetic import extreme
from streamreg._simd.debugging import check_span
from streamreg._simd.vectors import (
    COMPLEX,
    INT32,
    INT64,
    MASK,
    REAL,
    WIDTH,
    ZEROS,
    PackType,
    Planes,
    join,
    promote,
    shuffle,
    split,
)

_LANE_TYPES = {MASK: types.boolean, REAL: types.float64, COMPLEX: types.complex128}
_DISTANCES = [2**power for power in range(WIDTH.bit_length() - 1)]


def _extract(context: Any, builder: Any, planes: Planes, lane: Any) -> Any:
    parts = [builder.extract_element(plane, lane) for plane in planes]
    if len(parts) == 1:
        return parts[0]
    number = context.make_complex(builder, types.complex128)
    number.real = parts[0]
    number.imag = parts[1]
    return number._getvalue()


@infer_global(operator.getitem)
class _Subscript(AbstractTemplate):
    def generic(self, kinds: Any, keywords: Any) -> Any:
        pack = kinds[0]
        return _LANE_TYPES[pack](pack, types.intp) if isinstance(pack, PackType) else None


@lower_builtin(operator.getitem, PackType, types.intp)
def _lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pack, lane = values
    check_span(context, builder, lane, INT64(1), INT64(WIDTH))
    return _extract(context, builder, split(context, builder, pack, signature.args[0]), lane)


@intrinsic
def some(typing: Any, mask: Any) -> Any:
    """Whether a condition holds in any lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if mask != MASK:
            return values[0]
        bits = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), lower


def _reduction(combine: Callable[..., Any]) -> Any:
    """Combine the two halves of a pack, then those of the result, until one lane is left."""

    def reduce_plane(builder: Any, plane: Any) -> Any:
        for half in reversed(_DISTANCES):
            low = shuffle(builder, plane, plane, range(half))
            high = shuffle(builder, plane, plane, range(half, 2 * half))
            plane = combine(builder, low, high)
        return plane

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        planes = split(context, builder, values[0], signature.args[0])
        reduced = [reduce_plane(builder, plane) for plane in planes]
        return _extract(context, builder, reduced, INT32(0))

    def reduce(typing: Any, pack: Any) -> Any:
        return _LANE_TYPES[promote(pack)](pack), lower

    return intrinsic(reduce)


def _prefix_scan(combine: Callable[..., Any]) -> Any:
    """Combine each lane with the one 1, 2, 4, ... before it (the scan of Hillis and Steele)."""

    def scan_plane(builder: Any, plane: Any) -> Any:
        for distance in _DISTANCES:
            earlier = shuffle(builder, ZEROS, plane, range(WIDTH - distance, 2 * WIDTH - distance))
            plane = combine(builder, plane, earlier)
        return plane

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        planes = split(context, builder, values[0], signature.args[0])
        return join(builder, [scan_plane(builder, plane) for plane in planes])

    def scan(typing: Any, pack: Any) -> Any:
        return pack(pack), lower

    return intrinsic(scan)


total = _reduction(ir.IRBuilder.fadd)
least = _reduction(partial(extreme, "<"))
greatest = _reduction(partial(extreme, ">"))
running_total = _prefix_scan(ir.IRBuilder.fadd)
"""The cumulative sum along the lanes."""
running_peak = _prefix_scan(partial(extreme, ">"))
"""The cumulative maximum along the lanes, for values that are not negative."""
