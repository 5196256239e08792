"""How large each training snapshot is, beside what Gaussian noise would give."""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare, kernel
from streamreg.arrays.loading.sample import Sample
from streamreg.core.types import Array, Floats

ENERGY = 0
RESIDUAL = 1
"""The energy that the other snapshots leave unexplained."""
_LEAST = 1e-200
_LOWER_TAIL = 3.0  # how much further a logarithm strays below its mean than above


class Sizes(NamedTuple):
    """Each array has a row for `ENERGY` and one for `RESIDUAL`."""

    logs: Floats
    """(2, snapshots)"""
    expected: Floats
    """(2,): the variance of those logarithms in Gaussian noise."""
    dispersion: float
    """The variance that they have over that, for the row in which it is greater."""
    peak: float
    """How far the most unusual residual lies from the mean, in Gaussian standard deviations."""


def reference_gamma(sample: Sample) -> float:
    """A loading at about the noise's level, which no outlier can move far."""
    return float(sample.eigen[3 * sample.rank // 4])


def sizes(sample: Sample) -> Sizes:
    right = np.ascontiguousarray(sample.right, complex)
    return Sizes(*_sizes(sample.eigen, right, reference_gamma(sample), 0.5 if sample.real else 1.0))


@bare
def _log_variance(freedom: float) -> float:
    """Of the logarithm of a gamma variable: the trigamma function, to within 2%."""
    return 1 / freedom**2 + 1 / (freedom + 0.5)


@kernel
def _sizes(
    eigen: Floats, right: Array, gamma: float, half: float
) -> tuple[Floats, Floats, float, float]:
    """`right` is (rank, snapshots). Freedoms follow Satterthwaite, and real data have `half`."""
    rank, count = right.shape
    logs = np.zeros((2, count))
    kept = np.ones(count)  # 1 − leverage, by which holding a snapshot out divides its residual
    # Of each eigenvalue's share in the energy, in the residual, and in 1 − leverage.
    sums = np.zeros(3)
    squares = np.zeros(3)
    sums[2] = squares[2] = count - rank
    for k in range(rank):
        passed = gamma / (eigen[k] + gamma)
        left = passed * passed * eigen[k]
        for i in range(count):
            leverage = abs2(right[k, i])
            logs[ENERGY, i] += eigen[k] * leverage
            logs[RESIDUAL, i] += left * leverage
            kept[i] -= (1 - passed) * leverage
        for row, share in enumerate((eigen[k], left, passed)):
            sums[row] += share
            squares[row] += share * share
    expected = np.empty(2)
    dispersion = 0.0
    peak = 0.0
    for i in range(count):
        logs[RESIDUAL, i] /= max(kept[i], 1e-15) ** 2
    for row in range(2):
        expected[row] = _log_variance(half * sums[row] ** 2 / squares[row])
        if row == RESIDUAL:
            # Measured: without spare snapshots, a residual and its divisor partly move together.
            weight = 2 + 4 * min((count - rank) / rank, 1)
            expected[row] += weight * (squares[2] / sums[2] ** 2 - 1 / count) / half
        mean = 0.0
        for i in range(count):
            logs[row, i] = math.log(max(logs[row, i], _LEAST))
            mean += logs[row, i] / count
        variance = 0.0
        for i in range(count):
            variance += (logs[row, i] - mean) ** 2 / count
            if row == RESIDUAL:
                deviation = (logs[row, i] - mean) / math.sqrt(expected[row])
                peak = max(peak, deviation, -deviation / _LOWER_TAIL)
        dispersion = max(dispersion, variance / expected[row])
    return logs, expected, dispersion, peak
