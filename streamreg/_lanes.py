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
def multiply_strip(matrix: Floats, vectors: Floats, out: Floats, first: int, stop: int) -> None:
    """`out = matrix @ vectors` for some lanes. At these sizes BLAS spends longer packing."""
    rows, n = matrix.shape
    lanes = range(np.uint64(first), np.uint64(stop))
    for i in range(0, rows - 1, 2):
        for k in range(0, n - 7, 8):
            for lane in lanes:
                upper, lower = (out[i, lane], out[i + 1, lane]) if k else (0.0, 0.0)
                for j in range(8):
                    upper += matrix[i, k + j] * vectors[k + j, lane]
                    lower += matrix[i + 1, k + j] * vectors[k + j, lane]
                out[i, lane], out[i + 1, lane] = upper, lower
    for i in range(rows):
        for k in range(n - n % 8 if i < rows - rows % 2 else 0, n):
            weight = matrix[i, k]
            for lane in lanes:
                out[i, lane] = weight * vectors[k, lane] + (out[i, lane] if k else 0.0)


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
