"""The plainest forecasts: running means of several lengths, down to the last sample alone."""

import numpy as np

from streamreg._jit import kernel
from streamreg._types import Array, Floats, Ints

_BLOCK = 32


def mean_windows(window: int) -> Ints:
    """The lengths of the running means, rising. That of length 1 holds the last sample."""
    return np.array([*(4**k for k in range(31) if 2 * 4**k <= window), window])


@kernel
def running_means(
    samples: Array, first: int, lengths: Ints, horizons: Ints, out: Array, own: Floats, counts: Ints
) -> None:
    """Forecast by the mean of each length, and count the samples present in the longest.

    `samples` (channels, time) begins at index `first`. A mean with no sample to work on reaches
    back until it finds one. Nothing is ever subtracted, so a huge sample leaves no trace.
    """
    size, skew = samples.shape[1], first % _BLOCK
    # Sums within blocks, from each sample back to its block's start and on to its end.
    sums, tallies = np.empty((2, size), np.complex128), np.empty((2, size), np.int64)
    for c in range(len(samples)):
        for side in range(2):
            total, count = 0j, 0
            for step in range(size):
                k = size - 1 - step if side else step
                if (k + skew + side) % _BLOCK == 0:
                    total, count = 0j, 0
                if samples[c, k] == samples[c, k]:
                    total, count = total + samples[c, k], count + 1
                sums[side, k], tallies[side, k] = total, count
        for t in range(out.shape[1]):
            stop = size - out.shape[1] + t + 1
            total, count, at = 0j, 0, stop
            for m in range(len(lengths)):
                start = stop - lengths[m]
                while at > start or (count == 0 and at > stop - lengths[-1]):
                    edge = at - 1 - (at - 1 + skew) % _BLOCK
                    if edge >= start:
                        total, count, at = total + sums[0, at - 1], count + tallies[0, at - 1], edge
                    elif (at + skew) % _BLOCK == 0 and at > start:
                        total, count, at = total + sums[1, start], count + tallies[1, start], start
                    else:
                        at -= 1
                        if samples[c, at] == samples[c, at]:
                            total, count = total + samples[c, at], count + 1
                for slot in range(len(horizons)):
                    out[m, t, c, slot] = complex(total.real / count, total.imag / count)
                    own[m, t, c, slot] = 1 / count if 0 <= -horizons[slot] < stop - at else 0.0
            counts[t, c] = count
