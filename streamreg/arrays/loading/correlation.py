"""How far apart two snapshots must be to count as independent."""

import numpy as np

from streamreg._simd.jit import abs2, kernel, summing
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared

_WORTH_NOTICE = 1.5
_BEYOND_CHANCE = 5.0  # variances: independent complex snapshots pass it under one time in a hundred
_CORRELATIONS = (0.45, 0.55, 0.65, 0.75, 0.82, 0.88, 0.93)


def correlation_time(series: Array) -> float:
    """`Σ |ρ(lag)|²` over all lags, averaged over rows of unit length; 1 if they look white.

    Given right singular vectors, every spatial component has one vote however strong it is.
    """
    count = series.shape[1]
    if not _is_correlated(np.ascontiguousarray(series, complex)):
        return 1.0
    lags = np.arange(1, count // 2 + 1)
    sums = np.fft.ifft(squared(np.fft.fft(series, 2 * count)))[:, lags]
    overlap = 1 - lags / count
    excess = (squared(sums).mean(axis=0) - overlap / (count + 1)) / overlap**2
    time = min(1 + 2 * float(excess.sum()), count)
    return time if time > _WORTH_NOTICE else 1.0


def first_order_time(right: Array, eigen: Floats) -> float:
    """The same for snapshots too few to show it lag by lag, if they are taken to be AR(1).

    Among independent snapshots, a component's strength says nothing of how it varies in time. Among
    correlated ones, the strong components are the slow ones. The correlation is raised until
    prewhitening by it leaves no such trend.
    """
    rank, count = right.shape
    trend = _trend(right)
    ranks = np.arange(1.0, rank + 1)
    variance = (ranks @ ranks - ranks.sum() ** 2 / count) / (count + 1)
    if not abs(trend) ** 2 > _BEYOND_CHANCE * variance * (1 if np.iscomplexobj(right) else 1.6):
        return 1.0
    turn = trend / abs(trend)
    snapshots = np.sqrt(eigen)[:, None] * right
    time = 1.0
    for size in _CORRELATIONS:
        white = snapshots.copy()
        white[:, 0] *= (1 - size**2) ** 0.5
        white[:, 1:] -= size * turn * snapshots[:, :-1]
        if (_trend(np.linalg.svd(white, full_matrices=False).Vh) / turn).real < 0:
            break
        time = (1 + size**2) / (1 - size**2)
    return min(time, count)


def _trend(right: Array) -> Array:
    """The sum of the rows' correlations at lag 1, each times its rank: the first has the most."""
    return np.asarray(np.arange(len(right), 0, -1) @ np.vecdot(right[:, :-1], right[:, 1:]))


@kernel
@summing
def _is_correlated(series: Array) -> bool:
    """Whether lag 1 or lag 2 shows more correlation than white noise would."""
    rows, count = series.shape
    for lag in range(1, 3):
        total = 0.0
        for k in range(rows):
            early = series[k]
            late = series[k, lag:]
            product = 0j
            for i in range(count - lag):
                product += early[i].conjugate() * late[i]
            total += count * abs2(product)
        # In white noise each row adds 1 on average, with a spread of 1 (complex) or 1.4 (real).
        if total > rows + 6 * rows**0.5:
            return True
    return False
