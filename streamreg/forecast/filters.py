"""Fitted models at work. Between refits, each is a linear filter about a level.

A refit rewrites a filter from its window alone, so that nothing older lingers in a bridged gap.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare, dot, shared_kernel
from streamreg.core.types import Array, Ints
from streamreg.forecast.means import Candidates

FEWEST = 8
"""Samples to fit a model to."""


class Filters(NamedTuple):
    """A channel's filters lie end to end."""

    horizons: Ints
    edges: Ints
    """(models + 1,): model k has the taps from `edges[k]` to `edges[k + 1]`."""
    taps: Array
    """(channels, horizons + 1, taps). The last row looks one step ahead, to bridge gaps. A first
    tap of NaN means that there is no forecast."""
    lines: Array
    """(channels, taps): the samples that the taps read, less the level, in rings by index."""
    levels: Array
    """(channels, models, 2): the level, and the farthest that the window strayed from it."""


@shared_kernel
def centred(
    history: Array, stop: int, window: int, dominance: float, level: Array
) -> tuple[Array, Array, int]:
    """The window before `stop`, about its `level` and in units of its reach, which are filled in.

    The level is the mean if that has `dominance` times the variance's power, and otherwise 0. Gives
    the values, with 0 for a missing one; where they are present; and how many are of any use.
    """
    values = np.zeros(window, np.complex128)
    present = np.empty(window, np.bool_)
    place = (stop - window) % len(history)
    count = 0
    total = 0j
    for t in range(window):
        present[t] = history[place] == history[place]
        if present[t]:
            values[t] = history[place]
            count = count + 1
            total = total + history[place]
        place = place + 1 if place + 1 < len(history) else 0
    mean = total * (1 / max(count, 1))
    spread = 0.0
    reach = 0.0
    for t in range(window):
        spread += abs2(values[t] - mean) if present[t] else 0.0
    mean = mean if abs2(mean) * count > spread * dominance else 0j
    for t in range(window):
        values[t] -= mean if present[t] else 0j
        reach = max(reach, abs2(values[t]))
    level[0] = mean
    level[1] = math.sqrt(reach)
    for t in range(window):
        values[t] *= 1 / max(level[1].real, 1e-300)
    return values, present, count if reach > 0 and count >= FEWEST else 0


@bare
def bridge(guess: complex, reach: float) -> complex:
    """What stands for a missing sample: a model's guess, unless that is wild."""
    return guess if abs2(guess) <= (2 * reach) ** 2 else 0j


@bare
def _output(taps: Array, line: Array, oldest: int) -> complex:
    split = len(line) - oldest
    return dot(taps[:split], line[oldest:]) + dot(taps[split:], line)


@bare
def run_filters(
    filters: Filters, channel: int, index: int, sample: complex, out: Candidates
) -> None:
    """Take a sample, and forecast with each filter."""
    for k in range(len(filters.edges) - 1):
        first = filters.edges[k]
        stop = filters.edges[k + 1]
        level = filters.levels[channel, k, 0]
        line = filters.lines[channel, first:stop]
        place = index % (stop - first)
        if sample == sample:
            line[place] = sample - level
        else:
            guess = _output(filters.taps[channel, -1, first:stop], line, place)
            line[place] = bridge(guess, filters.levels[channel, k, 1].real)
        for slot, horizon in enumerate(filters.horizons):
            taps = filters.taps[channel, slot, first:stop]
            out.values[k, slot] = level + _output(taps, line, place + 1)
            out.leverage[k, slot] = taps[horizon - 1].real if 0 <= -horizon < len(taps) else 0.0
