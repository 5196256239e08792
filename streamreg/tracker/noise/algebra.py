"""Inner products, and Cholesky's method on the leading part of a small matrix."""

import math
from typing import Any

from streamreg._simd import WIDTH, load_zeroed, total
from streamreg._simd.jit import abs2
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats


@stage
def inner(weights: Floats, left: Array, right: Array) -> Any:
    """`Σ weights × conj(left) × right`, over the length of `weights`."""
    summed = 0.0
    for first in range(0, len(weights), WIDTH):
        at = first, len(weights) - first
        weighted = load_zeroed(weights, at) * load_zeroed(right, at)
        summed += load_zeroed(left, at).conjugate() * weighted
    return total(summed)


@stage
def cholesky(matrix: Array, size: int, loading: float) -> None:
    """Turn the lower triangle into L, where `L L^H = matrix + loading × I`."""
    for i in range(size):
        for j in range(i):
            value = matrix[i, j]
            for k in range(j):
                value -= matrix[i, k] * matrix[j, k].conjugate()
            matrix[i, j] = value * (1 / matrix[j, j].real)
        pivot = matrix[i, i].real + loading
        for k in range(i):
            pivot -= abs2(matrix[i, k])
        matrix[i, i] = math.sqrt(max(pivot, loading, 1e-300))


@stage
def solve_lower(lower: Array, skipped: int, vector: Array) -> None:
    """`vector = L⁻¹ vector`, where L lacks its first `skipped` rows and columns."""
    for i in range(len(vector)):
        row = lower[skipped + i, skipped:]
        value = vector[i]
        for k in range(i):
            value -= row[k] * vector[k]
        vector[i] = value * (1 / row[i].real)


@stage
def solve_upper(lower: Array, vector: Array) -> None:
    """`vector = L^−H vector`."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= 1 / lower[i, i].real
        for k in range(i):
            vector[k] -= lower[i, k].conjugate() * vector[i]
