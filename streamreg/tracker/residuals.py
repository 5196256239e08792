"""Energy and lag-1 correlation of residuals, computed from the samples themselves."""

import numpy as np

from streamreg._jit import abs2, summing_kernel
from streamreg._types import Array, Floats, Ints

ROUNDING = 1e-28
"""Energy this far below the samples' own is rounding error."""

_LONGEST = 4096  # samples enough to measure a correlation


@summing_kernel
def _moments(samples: Array, fitted: Array) -> tuple[float, complex]:
    energy = total = abs2(samples[0] - fitted[0])
    lagged = 0j
    for t in range(len(samples) - 1):
        earlier, later = samples[t] - fitted[t], samples[t + 1] - fitted[t + 1]
        total += abs2(samples[t + 1])
        energy += abs2(later)
        lagged += later * earlier.conjugate()
    return energy, lagged * (1 / energy) if energy > 1e4 * ROUNDING * total else 0j


@summing_kernel
def of_fits(samples: Array, fitted: Array, energy: Floats, correlation: Floats) -> None:
    """Fill in both measures for windows of shape (lanes, window)."""
    for lane in range(len(samples)):
        energy[lane], rho = _moments(samples[lane], fitted[lane])
        correlation[0, lane], correlation[1, lane] = rho.real, rho.imag


@summing_kernel
def of_coefficients(
    table: Array, coefficients: Array, starts: Ints, stops: Ints, correlation: Floats
) -> None:
    """Fill in the correlation for windows of `table = [A Y]^T`, fitted by (rows, n, channels)."""
    rows, n, channels = coefficients.shape
    spare = np.empty(_LONGEST, table.dtype)
    for row in range(rows):
        span = slice(max(starts[row], stops[row] - _LONGEST), stops[row])
        fitted = spare[: span.stop - span.start]
        for channel in range(channels):
            for t in range(len(fitted)):
                fitted[t] = 0
            for k in range(n):
                column, weight = table[k, span], coefficients[row, k, channel]
                for t in range(len(fitted)):
                    fitted[t] += weight * column[t]
            rho = _moments(table[n + channel, span], fitted)[1]
            lane = row * channels + channel
            correlation[0, lane], correlation[1, lane] = rho.real, rho.imag
