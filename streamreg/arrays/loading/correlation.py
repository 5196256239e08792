"""How far apart two snapshots must be to count as independent."""

import numpy as np

from streamreg._simd.jit import abs2, kernel, summing
from streamreg.core.types import Array
from streamreg.linalg.spectrum import squared

_WORTH_NOTICE = 1.5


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
