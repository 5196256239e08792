"""Arrays laid out for packs. A pack that straddles cache lines takes twice as long to move."""

import math

import numpy as np
from numpy.typing import DTypeLike

from streamreg._simd.jit import Array, helper
from streamreg._simd.vectors import WIDTH

LANES = np.arange(float(WIDTH))
"""`get(LANES)` is each lane's index."""

CACHE_LINE = 64  # bytes
_FEW_ITEMS = 512


def aligned(*shape: int, dtype: DTypeLike = float) -> Array:
    """An empty array that starts on a cache line, if it is large enough to repay the trouble."""
    if math.prod(shape) < _FEW_ITEMS:
        return np.empty(shape, dtype)
    return _cache_aligned(shape, dtype)


def lasting_cells(count: int, dtype: DTypeLike = float) -> Array:
    """Empty aligned cells, made in Python as the workspace of a kernel that allocates nothing."""
    return _cache_aligned((count, WIDTH), dtype)


def _cache_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    raw = np.empty(math.prod(shape) + CACHE_LINE // 8, dtype)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % CACHE_LINE)


def recast(array: Array, dtype: DTypeLike) -> Array:
    """The same cells as another type: a complex cell is two real ones."""
    return array.reshape(-1).view(dtype).reshape(-1, WIDTH)


cells_as = helper(recast)
"""`recast`, in a kernel."""


@helper
def cells(count: int, dtype: DTypeLike = np.float64) -> Array:
    """Empty aligned cells, allocated in a kernel."""
    raw = np.empty(count * WIDTH + CACHE_LINE // 8, dtype)
    skip = -np.int64(raw.ctypes.data) % CACHE_LINE // raw.itemsize
    return raw[skip : skip + count * WIDTH].reshape(count, WIDTH)


@helper
def packs_for(lanes: int) -> int:
    """How many packs it takes to hold so many lanes."""
    return (lanes + WIDTH - 1) // WIDTH


def by_planes(array: Array) -> Array:
    """A view of cells as real numbers, (..., planes, lanes)."""
    return array.view(float).reshape(*array.shape[:-1], -1, array.shape[-1])
