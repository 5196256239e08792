"""The plainest forecasts: running means of several lengths, and a trend through two of them.

A mean of n samples cuts the stream into segments of n, as van Herk (1992) does for running maxima.
When a segment ends, its samples become suffix sums, which the next segment overwrites one by one.
A window is one suffix and one prefix, so nothing is ever subtracted.
"""

from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import bare
from streamreg.core.types import Array, Floats, Ints

TRENDS = 2
"""How many forecasts `run_trends` makes."""


class Means(NamedTuple):
    lengths: Ints
    """(means,), rising. The mean of length 1 holds the last sample."""
    sums: Floats
    """(channels, rows, 3): real part, imaginary part and count. Each mean has a row for every
    sample of a segment, one for the prefix, and one for the mean itself."""


class Candidates(NamedTuple):
    """What some models forecast from one sample of one channel. Both are (models, horizons)."""

    values: Array
    """NaN where a model has no forecast."""
    leverage: Floats
    """The weight that a smoother gives to its own target."""


def new_means(channels: int, window: int) -> Means:
    lengths = np.array([*(4**k for k in range(31) if 2 * 4**k <= window), window])
    return Means(lengths, np.zeros((channels, (lengths + 2).sum(), 3)))


@bare
def run_means(
    means: Means, channel: int, horizons: Ints, index: int, sample: complex, out: Candidates
) -> int:
    """Take a sample, and count those in the longest mean. A mean of none stays as it was."""
    first = 0
    count = 0.0
    entry = (sample.real, sample.imag, 1.0) if sample == sample else (0.0, 0.0, 0.0)
    for k, length in enumerate(means.lengths):
        sums = means.sums[channel, first : first + length + 2]
        first += length + 2
        place = index % length
        prefix = sums[length]
        for part in range(3):
            sums[place, part] = entry[part]
            prefix[part] += entry[part]
        if place == length - 1:
            _end_segment(sums, length)
        suffix = sums[place + 1 if place + 1 < length else 0]
        mean = sums[length + 1]
        count = suffix[2] + prefix[2]
        if count:
            mean[0] = (suffix[0] + prefix[0]) / count
            mean[1] = (suffix[1] + prefix[1]) / count
        for slot in range(len(horizons)):
            out.values[k, slot] = complex(mean[0], mean[1])
            out.leverage[k, slot] = 1 / max(count, 1.0) if 0 <= -horizons[slot] < length else 0.0
    return int(count)


@bare
def _end_segment(sums: Floats, length: int) -> None:
    for t in range(length - 2, -1, -1):
        for part in range(3):
            sums[t, part] += sums[t + 1, part]
    for part in range(3):
        sums[length, part] = 0.0


@bare
def run_trends(lengths: Ints, horizons: Ints, seen: int, values: Array) -> None:
    """After the means' rows of `values`: a line, and the last sample drifting along its slope.

    The line joins the longest mean, of `seen` samples, to one of at most half as many.
    """
    longest = len(lengths) - 1
    shorter = 0
    while 2 * lengths[shorter + 1] <= seen:
        shorter += 1
    slope = (values[shorter, 0] - values[longest, 0]) * (2 / max(seen - lengths[shorter], 1))
    lag = (lengths[shorter] - 1) / 2
    for slot, horizon in enumerate(horizons):
        rise = slope if horizon > 0 else np.nan
        values[longest + 1, slot] = values[shorter, slot] + rise * (horizon + lag)
        values[longest + 2, slot] = values[0, slot] + rise * horizon
