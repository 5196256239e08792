"""Rows that are padded to whole packs, so that a kernel works along one a pack at a time.

The rows of a triangle are too short for the compiler's own vector loops, which spend longer on
their checks and remainders than on the work.
"""

import math
from typing import Any

import numpy as np

from streamreg._simd import (
    LANES,
    WIDTH,
    Pack,
    get,
    lasting_cells,
    load,
    load_zeroed,
    packed,
    packs,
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


@bare
def zeros(row: Array) -> Pack:
    return packed(row.dtype.type(0))


@bare
def load_from(row: Array, k: int, start: int) -> Pack:
    """The pack at k, with 0 for the columns before `start`."""
    return where(get(LANES) >= start - k, load(row, k), 0.0)


@bare
def load_until(row: Array, k: int, stop: int) -> Pack:
    return load_zeroed(row, (k, stop - k))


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
