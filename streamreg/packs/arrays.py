"""Arrays laid out for packs. A pack that straddles cache lines takes twice as long to move."""

import math

import numpy as np
from numpy.typing import DTypeLike

from streamreg._jit import allocating, helper
from streamreg._types import Array, Floats
from streamreg.packs.arithmetic import WIDTH

_LINE = 64


def aligned(*shape: int, dtype: DTypeLike = float) -> Array:
    """An empty array that starts on a cache line, if it is large enough to repay the trouble."""
    if (size := math.prod(shape)) < 512:
        return np.empty(shape, dtype)
    raw = np.empty(size + _LINE // 8, dtype)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % _LINE)


@allocating
def cells(count: int) -> Floats:
    """Empty real cells, for a kernel's own use."""
    raw = np.empty(count * WIDTH + _LINE // 8)
    skip = -np.int64(raw.ctypes.data) % _LINE // 8
    return raw[skip : skip + count * WIDTH].reshape(count, WIDTH)


@helper
def packs_for(lanes: int) -> int:
    return (lanes + WIDTH - 1) // WIDTH


def by_planes(array: Array) -> Floats:
    """A view of cells as real numbers, (..., planes, lanes)."""
    return array.view(float).reshape(*array.shape[:-1], -1, array.shape[-1])
