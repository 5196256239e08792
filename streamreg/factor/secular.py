"""The SVD of a diagonal matrix with one more row, in O(n²).

The singular values are roots of the secular equation, which LAPACK's `dlasd4` finds. The vectors
follow Gu and Eisenstat: they are exact for a row recomputed from those roots, and so orthogonal.
"""

import math

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from streamreg._jit import helper, summing_kernel
from streamreg._types import Floats
from streamreg.factor.spectrum import EPS

# Calling through a named symbol, unlike ctypes, lets numba cache the callers.
llvmlite.binding.add_symbol(
    "streamreg_dlasd4", get_cython_function_address("scipy.linalg.cython_lapack", "dlasd4")
)
_INT, _REAL = types.CPointer(types.int32), types.CPointer(types.float64)
_dlasd4 = types.ExternalFunction(
    "streamreg_dlasd4", types.void(_INT, _INT, _REAL, _REAL, _REAL, _REAL, _REAL, _REAL, _INT)
)


@summing_kernel
def _vectors(d: Floats, z: Floats, gaps: Floats, right: Floats, left: Floats) -> None:
    right_norm, left_norm = 0.0, 1.0
    for k in range(len(d)):
        entry = right[k] = z[k] / gaps[k]
        right_norm += entry**2
        left_norm += (d[k] * entry) ** 2
    right_scale, left_scale = 1 / math.sqrt(right_norm), 1 / math.sqrt(left_norm)
    for k in range(len(d)):
        left[k], right[k] = d[k] * right[k] * left_scale, right[k] * right_scale
    left[-1] = -left_scale


@helper
def append_row(diagonal: Floats, row: Floats, weight: float) -> tuple[Floats, Floats, Floats]:
    """Factor `[diag(diagonal); weight × row]` into its values, right and left vectors (as rows).

    `diagonal` has two entries or more, and rises from 0 or more to at most 1. `row` is non-negative
    with unit norm. The values rise too, and are all NaN if LAPACK gave up.
    """
    n = len(diagonal)
    d, z = np.empty(n), np.empty(n)
    for k in range(n):
        # Nudging by a few rounding errors does the work of deflation: no ties and no zeros.
        d[k] = max(diagonal[k], d[k - 1] + 4 * EPS) if k else diagonal[k]
        z[k] = max(row[k], EPS)
    values, gaps, sums = np.empty(n), np.empty((n, n)), np.empty(n)
    size, root, info = np.empty(1, np.int32), np.empty(1, np.int32), np.empty(1, np.int32)
    rho, failed = np.empty(1), False
    size[0], rho[0] = n, weight * weight
    # LAPACK can fail on the root of a row that dwarfs the rest, which is simply its weight.
    for i in range(n - 1 if weight > 1 / EPS else n):
        root[0] = i + 1
        _dlasd4(
            size.ctypes, root.ctypes, d.ctypes, z.ctypes, gaps[i].ctypes, rho.ctypes,
            values[i:].ctypes, sums.ctypes, info.ctypes,
        )  # fmt: skip
        failed |= info[0] != 0
        for k in range(n):
            gaps[i, k] *= sums[k]  # d[k]² − values[i]²
    if weight > 1 / EPS:
        values[n - 1] = weight
        for k in range(n):
            gaps[n - 1, k] = -rho[0]
    for k in range(n):
        z[k] = gaps[n - 1, k]
    for i in range(n - 1):
        gap, below, above = gaps[i], d[i], d[i + 1]
        for k in range(n):
            other = below if i < k else above
            z[k] *= gap[k] / ((d[k] - other) * (d[k] + other))
    for k in range(n):
        z[k] = math.sqrt(abs(z[k]))
    right, left = np.empty((n, n)), np.empty((n, n + 1))
    for i in range(n):
        _vectors(d, z, gaps[i], right[i], left[i])
        values[i] = np.nan if failed else values[i]
    return values, right, left
