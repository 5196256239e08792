"""Rows that are padded to whole packs, so that a kernel works along one a pack at a time.

The rows of a triangle are too short for the compiler's own vector loops, which spend longer on
their checks and remainders than on the work.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from streamreg._simd import (
    LANES,
    WIDTH,
    Pack,
    get,
    lasting_cells,
    load,
    packed,
    store,
    total,
    where,
)
from streamreg._simd.jit import bare
from streamreg.core.types import Array


def padded(dtype: np.dtype, *shape: int) -> Array:
    """Zeros whose rows are widened to whole packs, and start on cache lines."""
    shape = (*shape[:-1], -(-shape[-1] // WIDTH) * WIDTH)
    array = lasting_cells(math.prod(shape) // WIDTH, dtype).reshape(shape)
    array.fill(0)
    return array


class _Starts(types.SimpleIteratorType):
    pass


_STARTS = _Starts("pack_starts", types.intp)


@register_model(_Starts)
class _Model(models.StructModel):
    def __init__(self, manager: Any, starts: Any) -> None:
        members = [("next", types.EphemeralPointer(types.intp)), ("stop", types.intp)]
        super().__init__(manager, starts, members)


@intrinsic
def packs(typing: Any, start: Any, stop: Any) -> Any:
    """Where each pack starts that holds a column from `start` up to `stop`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = context.make_helper(builder, _STARTS)
        first = builder.and_(values[0], values[0].type(-WIDTH))
        starts.next = cgutils.alloca_once_value(builder, first)
        starts.stop = values[1]
        return starts._getvalue()

    return _STARTS(types.intp, types.intp), lower


@lower_builtin("iternext", _STARTS)
@iternext_impl(RefType.UNTRACKED)
def _next_start(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    starts = context.make_helper(builder, _STARTS, values[0])
    here = builder.load(starts.next)
    result.set_valid(builder.icmp_signed("<", here, starts.stop))
    result.yield_(here)
    # Empty assembly hides the count of steps, so that these short loops are not unrolled.
    hide = ir.FunctionType(here.type, [here.type])
    after = builder.asm(hide, "", "=r,0", [builder.add(here, here.type(WIDTH))], False)
    after.attributes.add("readnone")
    after.attributes.add("nounwind")
    builder.store(after, starts.next)


@bare
def zeros(row: Array) -> Pack:
    return packed(row.dtype.type(0))


@bare
def load_from(row: Array, k: int, start: int) -> Pack:
    """The pack at k, with 0 for the columns before `start`."""
    return where(get(LANES) >= start - k, load(row, k), 0.0)


@bare
def load_until(row: Array, k: int, stop: int) -> Pack:
    return where(get(LANES) < stop - k, load(row, k), 0.0)


@bare
def clear(row: Array) -> None:
    for k in packs(0, len(row)):
        store(row, k, 0.0)


@bare
def copy(source: Array, target: Array, stop: int) -> None:
    """Fill all of `target`, with 0 from column `stop` on."""
    for k in packs(0, len(target)):
        store(target, k, load_until(source, k, stop))


@bare
def dot(one: Array, other: Array, stop: int) -> Any:
    """`Σ one × other` over the columns before `stop`. The rest of `other` must be finite."""
    products = zeros(one)
    for k in packs(0, stop):
        products += load_until(one, k, stop) * load(other, k)
    return total(products)


@bare
def inner(one: Array, other: Array, stop: int) -> Any:
    """`Σ one × conj(other)` over the packs that hold the columns before `stop`."""
    products = zeros(one)
    for k in packs(0, stop):
        products += load(one, k) * load(other, k).conjugate()
    return total(products)


@bare
def add_multiple(target: Array, scale: complex, source: Array, start: int, stop: int) -> None:
    """`target += scale × source` in the packs that hold those columns."""
    for k in packs(start, stop):
        store(target, k, load(target, k) + scale * load(source, k))
