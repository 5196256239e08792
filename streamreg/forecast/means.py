"""The plainest forecasts: running means of several lengths, down to the last sample alone.

A mean of n samples works in laps of n. As a lap ends, its samples become sums from each to the
last, and the next lap overwrites those one by one. Nothing is ever subtracted.
"""

import numpy as np

from streamreg._simd.jit import bare
from streamreg.core.types import Array, Floats, Ints


def mean_windows(window: int) -> Ints:
    """The lengths of the running means, rising. That of length 1 holds the last sample."""
    return np.array([*(4**k for k in range(31) if 2 * 4**k <= window), window])


def new_laps(channels: int, lengths: Ints) -> Floats:
    """Rows of a sum's two parts and its count. After each lap: its total so far, and the mean."""
    return np.zeros((channels, (lengths + 2).sum(), 3))


@bare
def run_means(
    lengths: Ints, laps: Floats, horizons: Ints, index: int, sample: complex,
    out: Array, own: Floats,
) -> int:  # fmt: skip
    """Like `run_filters`, and counts the longest mean's samples. One with none stays as it was."""
    first = 0
    count = 0.0
    entry = (sample.real, sample.imag, 1.0) if sample == sample else (0.0, 0.0, 0.0)
    for k, length in enumerate(lengths):
        lap = laps[first : first + length + 2]
        place = index % length
        first += length + 2
        for part in range(3):
            lap[place, part] = entry[part]
            lap[length, part] += entry[part]
        if place == length - 1:
            for t in range(length - 2, -1, -1):
                for part in range(3):
                    lap[t, part] += lap[t + 1, part]
            lap[length, 0] = lap[length, 1] = lap[length, 2] = 0.0
        older = lap[place + 1 if place + 1 < length else 0]
        newer = lap[length]
        mean = lap[-1]
        count = older[2] + newer[2]
        if count:
            mean[0] = (older[0] + newer[0]) / count
            mean[1] = (older[1] + newer[1]) / count
        for slot in range(len(horizons)):
            out[k, slot] = complex(mean[0], mean[1])
            own[k, slot] = 1 / max(count, 1.0) if 0 <= -horizons[slot] < length else 0.0
    return int(count)
