"""The SVD of a diagonal matrix with one more row, in O(n²).

The squared singular values are the roots of `1/ρ + Σ z_k² / (d_k² − x)`, one between each two
poles. All are sought at once, a lane for each, which is several times faster than LAPACK's one at a
time. The vectors follow Gu and Eisenstat (1995): they are exact for a row recomputed from the
roots, and so orthogonal however close the values lie.
"""

import math

import numpy as np

from streamreg._simd.jit import helper, shared_kernel, summing
from streamreg.core.types import Floats
from streamreg.linalg.spectrum import EPS

_MOST_STEPS = 60


@helper
def _sums(z: Floats, poles: Floats, x: Floats, out: Floats) -> None:
    """For each root's trial x: the terms of the poles below it and above it, and their slopes.

    `z` and `x` are (n,), `poles` is (pole, root) from each root's origin, and `out` is (4, n).
    """
    below = out[0]
    below_slope = out[1]
    above = out[2]
    above_slope = out[3]
    for i in range(len(x)):
        below[i] = below_slope[i] = above[i] = above_slope[i] = 0.0
    for k in range(len(z)):
        weight = z[k] * z[k]
        pole = poles[k]
        for i in range(len(x)):
            inverse = 1 / (pole[i] - x[i])
            under = weight * inverse if k <= i else 0.0
            below[i] += under
            below_slope[i] += under * inverse
            over = weight * inverse - under
            above[i] += over
            above_slope[i] += over * inverse


@helper
def _measure_from(d: Floats, origins: Floats, poles: Floats) -> None:
    """`poles[k, i] = d[k]² − origins[i]²`, without cancellation."""
    for k in range(len(d)):
        here = d[k]
        pole = poles[k]
        for i in range(len(d)):
            pole[i] = (here - origins[i]) * (here + origins[i])


@helper
def _roots(d: Floats, z: Floats, rho: float) -> tuple[Floats, Floats]:
    """The singular values, and `d[k]² − values[i]²` as (k, i). NaN if a root does not converge."""
    n = len(d)
    poles = np.empty((n, n))
    sums = np.empty((4, n))
    origins = d.copy()
    x = np.empty(n)
    low = np.zeros(n)
    high = np.empty(n)
    _measure_from(d, origins, poles)
    for i in range(n):
        x[i] = high[i] = poles[i + 1, i] / 2 if i < n - 1 else rho
    _sums(z, poles, x, sums)
    # Each root is measured from its nearer pole, so that the difference keeps all its digits.
    for i in range(n - 1):
        if 1 / rho + sums[0, i] + sums[2, i] < 0:
            origins[i] = d[i + 1]
            x[i] = low[i] = -x[i]
            high[i] = 0.0
    _measure_from(d, origins, poles)
    unfinished = n
    for _ in range(_MOST_STEPS):
        unfinished = 0
        for i in range(n):
            value = 1 / rho + sums[0, i] + sums[2, i]
            if abs(value) <= 8 * EPS * (1 / rho - sums[0, i] + sums[2, i]):
                continue
            if value < 0:
                low[i] = x[i]
            else:
                high[i] = x[i]
            # The root of `c + r / (left − x) + s / (right − x)`, fitted to the sums and slopes.
            left = poles[i, i]
            right = poles[i + 1, i] if i < n - 1 else 2 * rho
            r = sums[1, i] * (left - x[i]) ** 2
            s = sums[3, i] * (right - x[i]) ** 2
            c = value - sums[1, i] * (left - x[i]) - sums[3, i] * (right - x[i])
            a = c * (left + right) + r + s
            b = r * right + s * left
            root = math.sqrt(abs(a * a - 4 * b * c))
            there = 2 * b / (a + root) if a > 0 else (a - root) / (2 * c)
            there = there if low[i] <= there <= high[i] and there else (low[i] + high[i]) / 2
            unfinished += abs(there - x[i]) > 4 * EPS * abs(x[i])
            x[i] = there
        if not unfinished:
            break
        _sums(z, poles, x, sums)
    for k in range(n):
        for i in range(n):
            poles[k, i] -= x[i]
    for i in range(n):
        x[i] = np.nan if unfinished else math.sqrt(origins[i] ** 2 + x[i])
    return x, poles


@shared_kernel
@summing
def _vectors(d: Floats, z: Floats, gaps: Floats, right: Floats, left: Floats) -> None:
    """One root's singular vectors, (n,) and (n + 1,), from its `gaps` to the poles."""
    right_norm = 0.0
    left_norm = 1.0
    for k in range(len(d)):
        right[k] = z[k] / gaps[k]
    for k in range(len(d)):
        right_norm += right[k] ** 2
        left_norm += (d[k] * right[k]) ** 2
    right_scale = 1 / math.sqrt(right_norm)
    left_scale = 1 / math.sqrt(left_norm)
    for k in range(len(d)):
        left[k] = d[k] * right[k] * left_scale
    for k in range(len(d)):
        right[k] *= right_scale
    left[-1] = -left_scale


@helper
def append_row(diagonal: Floats, row: Floats, weight: float) -> tuple[Floats, Floats, Floats]:
    """Factor `[diag(diagonal); weight × row]` into its values, right and left vectors (as rows).

    `diagonal` rises from 0 or more to at most 1, and `row` is non-negative with unit norm. The
    values rise too, and are all NaN on failure.
    """
    n = len(diagonal)
    d = np.empty(n)
    z = np.empty(n)
    for k in range(n):
        # Nudging by a few rounding errors does the work of deflation: no ties and no zeros.
        d[k] = max(diagonal[k], d[k - 1] + 4 * EPS) if k else diagonal[k]
        z[k] = max(row[k], EPS)
    values, by_pole = _roots(d, z, max(weight, EPS) ** 2)
    gaps = np.empty((n, n))
    for k in range(n):
        z[k] = by_pole[k, n - 1]
        for i in range(n):
            gaps[i, k] = by_pole[k, i]
    for i in range(n - 1):
        gap = gaps[i]
        below = d[i]
        above = d[i + 1]
        for k in range(n):
            other = below if i < k else above
            z[k] *= gap[k] / ((d[k] - other) * (d[k] + other))
    for k in range(n):
        z[k] = math.sqrt(abs(z[k]))
    right = np.empty((n, n))
    left = np.empty((n, n + 1))
    for i in range(n):
        _vectors(d, z, gaps[i], right[i], left[i])
    return values, right, left
