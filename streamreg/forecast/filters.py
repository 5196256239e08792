"""Fitted models at work. Between refits, each is a linear filter about a level.

One channel's filters lie end to end: model k has the taps from `edges[k]` to `edges[k + 1]`.

- `filters` has a row for each horizon, and a last one that looks one step ahead, to bridge gaps.
- `lines` holds what they read, less the level. Each is a ring that goes by the sample's index.
- `levels` holds each model's level, and the farthest that its window strayed from it.

A refit rewrites all three from its window alone, so that nothing older lingers in a bridged gap.
"""

import math

import numpy as np

from streamreg._simd.jit import abs2, bare, dot, shared_kernel
from streamreg.core.types import Array, Floats, Ints

FEWEST = 8
"""Samples to fit a model to."""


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
    edges: Ints, filters: Array, lines: Array, levels: Array, horizons: Ints,
    index: int, sample: complex, out: Array, own: Floats,
) -> None:  # fmt: skip
    """Take a sample, and forecast into `out` (models, horizons).

    `own` gets the weight that a smoother gives its target.
    """
    for k in range(len(levels)):
        first = edges[k]
        stop = edges[k + 1]
        level = levels[k, 0]
        line = lines[first:stop]
        place = index % (stop - first)
        if sample == sample:
            line[place] = sample - level
        else:
            line[place] = bridge(_output(filters[-1, first:stop], line, place), levels[k, 1].real)
        for slot in range(len(horizons)):
            taps = filters[slot, first:stop]
            lag = -horizons[slot]
            out[k, slot] = level + _output(taps, line, place + 1)
            own[k, slot] = taps[-1 - lag].real if 0 <= lag < len(taps) else 0.0
