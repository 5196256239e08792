"""Small operations across lanes that several kernels share."""

import numpy as np

from streamreg._jit import helper, kernel
from streamreg._types import Floats

STRIP = 256
"""Lanes worked on together: few enough to stay in the first-level cache."""


@helper
def extremes(values: Floats, count: int) -> tuple[float, float]:
    """The least and greatest of the first `count` values, none of them negative."""
    # As integers they keep their order, and the reduction vectorises.
    bits = values.view(np.int64)
    least = most = bits[0]
    for lane in range(count):
        least, most = min(least, bits[lane]), max(most, bits[lane])
    return np.int64(least).view(np.float64), np.int64(most).view(np.float64)


@helper
def _add_block(
    matrix: Floats, i: int, k: int, vectors: Floats, out: Floats, first: int, stop: int
) -> None:
    """Two rows times eight columns: as much as the vector registers hold."""
    upper, lower, a, b = out[i, first:], out[i + 1, first:], matrix[i, k:], matrix[i + 1, k:]
    a0, a1, a2, a3, a4, a5, a6, a7 = a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]
    b0, b1, b2, b3, b4, b5, b6, b7 = b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]
    v0, v1, v2, v3 = (
        vectors[k, first:],
        vectors[k + 1, first:],
        vectors[k + 2, first:],
        vectors[k + 3, first:],
    )
    v4, v5, v6, v7 = (
        vectors[k + 4, first:],
        vectors[k + 5, first:],
        vectors[k + 6, first:],
        vectors[k + 7, first:],
    )
    for t in range(stop - first):
        x0, x1, x2, x3, x4, x5, x6, x7 = v0[t], v1[t], v2[t], v3[t], v4[t], v5[t], v6[t], v7[t]
        upper[t] = (
            upper[t] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3 + a4 * x4 + a5 * x5 + a6 * x6 + a7 * x7
        )
        lower[t] = (
            lower[t] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4 + b5 * x5 + b6 * x6 + b7 * x7
        )


@helper
def multiply_strip(matrix: Floats, vectors: Floats, out: Floats, first: int, stop: int) -> None:
    """`out = matrix @ vectors` for some lanes. At these sizes BLAS spends longer packing."""
    rows, n = matrix.shape
    for i in range(rows):
        target = out[i, first:]
        for lane in range(stop - first):
            target[lane] = 0.0
        for k in range(n - n % 8 if i < rows - rows % 2 else 0, n):
            weight, source = matrix[i, k], vectors[k, first:]
            for lane in range(stop - first if weight else 0):
                target[lane] += weight * source[lane]
        for k in range(0, n - 7 if i % 2 else 0, 8):
            # A real matrix that acts on two planes is half zeros.
            size = 0.0
            for j in range(k, k + 8):
                size += abs(matrix[i - 1, j]) + abs(matrix[i, j])
            if size:
                _add_block(matrix, i - 1, k, vectors, out, first, stop)


def multiply(matrices: Floats, vectors: Floats) -> Floats:
    """Multiply each basis's run of lanes, in `vectors` (n, lanes), by its matrix."""
    out = empty_lanes(matrices.shape[1], vectors.shape[1])
    _multiply(matrices, vectors, out)
    return out


def empty_lanes(rows: int, lanes: int) -> Floats:
    """An array that starts on a cache line, when it is long enough for that to matter."""
    if lanes < STRIP:
        return np.empty((rows, lanes))
    raw = np.empty(rows * lanes + 8)
    skip = -raw.__array_interface__["data"][0] % 64 // 8
    return raw[skip : skip + rows * lanes].reshape(rows, lanes)


@kernel
def _multiply(matrices: Floats, vectors: Floats, out: Floats) -> None:
    shared = out.shape[1] // len(matrices)
    for basis in range(len(matrices)):
        stop = (basis + 1) * shared
        for first in range(basis * shared, stop, STRIP):
            multiply_strip(matrices[basis], vectors, out, first, min(first + STRIP, stop))
