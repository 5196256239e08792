"""Autoregressions, by the covariance method (Makhoul, 1975), on samples that may have gaps.

A *covariance* has the mean of `conj(e[t − i]) e[t − j]` at (i, j), and a filter is `[1, h₁, ...]`.
"""

import math

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats
from streamreg.tracker.noise.algebra import cholesky, inner, solve_upper

_LAG_PRICE = 3.0
_ENTRY_PRICE = 5.0  # beside BIC's, so that white noise seldom passes for coloured


@bare
def _mark(samples: Array, order: int, weights: Floats) -> int:
    run = 0
    count = 0
    for t in range(len(samples)):
        run = run + 1 if samples[t].real == samples[t].real else 0
        weights[t] = run > order
        count += run > order
    return count


@stage
def mark_rows(samples: Array, most: int, fitted: int, weights: Floats) -> int:
    """Give weight 1 to the samples that have all their lags, and return how many lags that is.

    It is as many as the samples can bear, up to `most`, after `fitted` columns took their share.
    """
    spare = _mark(samples, 0, weights) - fitted
    order = min(most, max(spare, 0) // 5)
    while order and _mark(samples, order, weights) - fitted < max(3 * order + 4, spare // 4):
        order -= (order + 3) // 4
    if not order:
        _mark(samples, 0, weights)
    return order


@stage
def sum_lags(residual: Array, weights: Floats, order: int, share: float, out: Array) -> None:
    """Fill in the covariance, as `share` of the sums over the rows that `mark_rows` chose."""
    for i in range(order + 1):
        for j in range(order + 1):
            out[i, j] = 0
    # Each entry is the one up and to its left, but for the two ends of each run of rows.
    for t in range(order, len(weights) + 1):
        edge = (weights[t] if t < len(weights) else 0.0) - (weights[t - 1] if t else 0.0)
        if not edge:
            continue
        for i in range(order):
            left = edge * share * residual[t - 1 - i].conjugate()
            for j in range(i + 1):
                out[i + 1, j + 1] += left * residual[t - 1 - j]
    for i in range(order + 1):
        out[i, 0] = share * inner(weights[order:], residual[order - i :], residual[order:])
        for j in range(1, i + 1):
            out[i, j] += out[i - 1, j - 1]
        for j in range(i):
            out[j, i] = out[i, j].conjugate()


@stage
def fit_filter(
    covariance: Array, most: int, loading: float, freedom: float, lower: Array, out: Array
) -> int:
    """Fill in the best filter of order up to `most`, and return its order.

    Whether there is any colour is decided by BIC. If so, each lag has a lower price, since a filter
    that is too short does more harm than one that is too long.
    """
    for i in range(most + 1):
        for j in range(i + 1):
            lower[i, j] = covariance[(i + 1) % (most + 1), (j + 1) % (most + 1)]
    # With lag 0 last, the factor's last row holds what each further lag explains.
    cholesky(lower, most + 1, loading)
    left = abs2(lower[most, most])
    best = 0
    lowest = math.inf
    strictest = math.inf
    for order in range(most, -1, -1):
        misfit = freedom * math.log(left)
        if misfit + order * _LAG_PRICE <= lowest:
            lowest = misfit + order * _LAG_PRICE
            best = order
        if order:
            strictest = min(strictest, misfit + order * math.log(freedom) + _ENTRY_PRICE)
        elif misfit <= strictest:
            best = 0
        left += abs2(lower[most, order - 1]) if order else 0.0
    out.fill(0)
    out[0] = 1
    for i in range(best):
        out[i + 1] = -lower[most, i].conjugate()
    solve_upper(lower, out[1 : best + 1])
    return best


@stage
def output_variance(covariance: Array, taps: Array) -> float:
    """What is left of the noise after a filter."""
    variance = 0.0
    for i in range(len(taps)):
        for j in range(len(taps)):
            variance += (taps[i].conjugate() * covariance[i, j] * taps[j]).real
    return variance


@stage
def filter_around_gaps(
    covariance: Array, earlier: Array, order: int, lower: Array, out: Array
) -> float:
    """Fill in the best filter on the latest `order` of the `earlier` samples that are not NaN.

    They end with the one at lag 1. Returns the variance that the filter leaves.
    """
    depth = len(earlier)
    size = 0
    furthest = 0
    for i in range(1, depth + 1):
        if size < order and earlier[depth - i].real == earlier[depth - i].real:
            _copy_row(covariance[i], earlier[depth - i :], lower[size])
            size += 1
            furthest = i
    _copy_row(covariance[0], earlier[depth - furthest :], lower[size])
    lower[size, size] = covariance[0, 0]
    cholesky(lower, size + 1, 0.0)
    variance = abs2(lower[size, size])
    out.fill(0)
    out[0] = 1
    for i in range(size):
        out[i + 1] = -lower[size, i].conjugate()
    solve_upper(lower, out[1 : size + 1])
    for lag in range(furthest, 0, -1):
        if earlier[depth - lag].real == earlier[depth - lag].real:
            out[lag] = out[size]
            size -= 1
        else:
            out[lag] = 0
    return float(variance)


@bare
def _copy_row(covariances: Array, earlier: Array, out: Array) -> None:
    """Those for the lags whose samples are not NaN."""
    column = 0
    for lag in range(1, len(earlier) + 1):
        if earlier[len(earlier) - lag].real == earlier[len(earlier) - lag].real:
            out[column] = covariances[lag]
            column += 1


@bare
def keep_covariance(covariance: Array, depth: int, loading: float, out: Array) -> None:
    out.fill(0)
    for i in range(depth + 1):
        for j in range(depth + 1):
            out[i, j] = covariance[i, j]
        out[i, i] += loading
