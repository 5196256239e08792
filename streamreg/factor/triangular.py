"""Triangular factors of overlapping windows of rows, without ever removing a row.

Windows that share a point are split there. One stack of factors grows backwards from it and one
forwards, and each window merges one of each. A row outside a window never touches its factor.
"""

import math

import numpy as np

from streamreg._jit import abs2, helper, kernel
from streamreg._types import Array, Floats, Ints


def window_factors(rows: Array, columns: int, starts: Ints, stops: Ints) -> tuple[Array, Floats]:
    """Factor each `rows[start:stop] = [A Y]`, where A has `columns` columns of size near 1.

    `starts` and `stops` must not decrease. Returns `[R, Q^H Y]` as (windows, columns, width) and
    the least-squares residual energy as (windows, targets).
    """
    width = rows.shape[1]
    factors = np.empty((len(starts), columns, width), rows.dtype)
    residuals = np.empty((len(starts), width - columns))
    _factor_windows(rows, starts, stops, factors, residuals)
    return factors, residuals


@helper
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@helper
def _absorb(factor: Array, residual: Floats, rows: Array, triangular: bool, spare: Array) -> None:
    """Fold `rows` into the factor by Householder reflections."""
    columns, width = factor.shape
    _copy(rows, spare)
    for j in range(columns):
        height = j + 1 if triangular else len(rows)
        tail = 0.0
        for i in range(height):
            tail += abs2(spare[i, j])
        if tail < 1e-280:
            continue
        # The diagonal is kept real and positive, which is why the reflected row changes sign.
        pivot = factor[j, j].real
        norm = math.sqrt(pivot * pivot + tail)
        lead = pivot + norm
        scale = 1 / (norm * lead)
        factor[j, j] = norm
        for c in range(j + 1, width):
            dot = lead * factor[j, c]
            for i in range(height):
                dot += spare[i, j].conjugate() * spare[i, c]
            dot *= scale
            factor[j, c] = lead * dot - factor[j, c]
            for i in range(height):
                spare[i, c] -= spare[i, j] * dot
    for i in range(len(rows)):
        for t in range(len(residual)):
            residual[t] += abs2(spare[i, columns + t])


@kernel
def _factor_windows(
    rows: Array, starts: Ints, stops: Ints, factors: Array, residuals: Floats
) -> None:
    columns, width = factors.shape[1:]
    spare = np.empty((max(columns, 32), width), rows.dtype)
    first = 0
    while first < len(starts):
        split, last = stops[first], first
        while last + 1 < len(starts) and starts[last + 1] < split:
            last += 1
        for forwards in (False, True):
            stack, energy = np.zeros((columns, width), rows.dtype), np.zeros(width - columns)
            edge = split
            for step in range(last - first + 1):
                w = first + step if forwards else last - step
                low, high = (edge, stops[w]) if forwards else (starts[w], edge)
                edge = high if forwards else low
                for at in range(low, high, len(spare)):
                    block = rows[at : min(at + len(spare), high)]
                    _absorb(stack, energy, block, False, spare)
                if forwards:
                    _absorb(factors[w], residuals[w], stack, True, spare)
                else:
                    _copy(stack, factors[w])
                for t in range(len(energy)):
                    residuals[w, t] = energy[t] + (residuals[w, t] if forwards else 0.0)
        first = last + 1
