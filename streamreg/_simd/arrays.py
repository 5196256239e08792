"""Arrays laid out for packs. A pack that straddles cache lines takes twice as long to move."""

import math

import numpy as np
from numpy.typing import DTypeLike

from streamreg._simd.arithmetic import WIDTH
from streamreg._simd.jit import Array, helper

LANES = np.arange(float(WIDTH))
"""`get(LANES)` is each lane's number."""

_LINE = 64


def aligned(*shape: int, dtype: DTypeLike = float) -> Array:
    """An empty array that starts on a cache line, if it is large enough to repay the trouble."""
    return np.empty(shape, dtype) if math.prod(shape) < 512 else _on_a_line(shape, dtype)


def lasting_cells(count: int, dtype: DTypeLike = float) -> Array:
    """Empty cells, to lend to a kernel that allocates nothing."""
    return _on_a_line((count, WIDTH), dtype)


def _on_a_line(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    raw = np.empty(math.prod(shape) + _LINE // 8, dtype)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % _LINE)


def recast(array: Array, dtype: DTypeLike) -> Array:
    """The same cells as another type: a complex cell is two real ones."""
    return array.reshape(-1).view(dtype).reshape(-1, WIDTH)


cells_as = helper(recast)
"""`recast`, in a kernel."""


@helper
def cells(count: int, dtype: DTypeLike = np.float64) -> Array:
    """Empty cells, for a kernel's own use."""
    raw = np.empty(count * WIDTH + _LINE // 8, dtype)
    skip = -np.int64(raw.ctypes.data) % _LINE // raw.itemsize
    return raw[skip : skip + count * WIDTH].reshape(count, WIDTH)


@helper
def packs_for(lanes: int) -> int:
    return (lanes + WIDTH - 1) // WIDTH


def by_planes(array: Array) -> Array:
    """A view of cells as real numbers, (..., planes, lanes)."""
    return array.view(float).reshape(*array.shape[:-1], -1, array.shape[-1])
