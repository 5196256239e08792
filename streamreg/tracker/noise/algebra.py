"""Inner products, and Cholesky's method on the leading part of a small matrix."""

import math
from typing import Any

from streamreg._simd import WIDTH, load_zeroed, total
from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats

_BLOCK = 512  # samples whose rows stay in the cache


@stage
def inner(weights: Floats, left: Array, right: Array) -> Any:
    """`Σ weights × conj(left) × right`, over the length of `weights`."""
    summed = 0.0
    for first in range(0, len(weights), WIDTH):
        at = first, len(weights) - first
        weighted = load_zeroed(weights, at) * load_zeroed(right, at)
        summed += load_zeroed(left, at).conjugate() * weighted
    return total(summed)


@bare
def _dot(left: Array, right: Array) -> Any:
    """`Σ left × conj(right)`, over the length of `left`."""
    summed = 0.0
    for first in range(0, len(left), WIDTH):
        at = first, len(left) - first
        summed += load_zeroed(left, at) * load_zeroed(right, at).conjugate()
    return total(summed)


@stage
def add_products(weights: Floats, rows: Array, start: int, size: int, out: Array) -> None:
    """Add `inner` of each pair of the first `size` of `rows[:, start:]` to a lower triangle."""
    first = 0
    while first < len(weights):
        if not weights[first]:
            first += 1
            continue
        last = min(first + _BLOCK, len(weights))
        while not weights[last - 1]:
            last -= 1
        for i in range(size):
            for j in range(0, i + 1, 2):
                other = min(j + 1, i)
                sums = _two_inner(weights[first:last], rows, start + first, (i, j, other))
                out[i, j] += sums[0]
                out[i, other] += sums[1] if other > j else 0.0
        first = last


@bare
def _two_inner(
    weights: Floats, rows: Array, start: int, which: tuple[int, int, int]
) -> tuple[Any, Any]:
    """`inner` of the first of three rows with each of the others."""
    one = 0.0
    two = 0.0
    for first in range(0, len(weights), WIDTH):
        count = len(weights) - first
        at = start + first, count
        left = load_zeroed(weights, (first, count)) * load_zeroed(rows, which[0], at).conjugate()
        one += left * load_zeroed(rows, which[1], at)
        two += left * load_zeroed(rows, which[2], at)
    return total(one), total(two)


@stage
def cholesky(matrix: Array, size: int, loading: float) -> None:
    """Turn the lower triangle into L, where `L L^H = matrix + loading × I`."""
    for i in range(size):
        pivot = matrix[i, i].real + loading
        for j in range(i):
            value = matrix[i, j] - _dot(matrix[i, :j], matrix[j])
            matrix[i, j] = value * (1 / matrix[j, j].real)
            pivot -= abs2(matrix[i, j])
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
