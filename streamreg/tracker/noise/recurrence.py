"""Pulses and edges that come every cycle of a tone are part of that tone, however sharp they are.

A rectifier's current, a chopper, a sawtooth and a tachometer all look like outliers at first.
"""

import math

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats

_REPEATS = 3
_DETUNING = 0.002  # the share by which a period may be off


def intervals(frequencies: Floats, sample_rate: float, shortest: int, span: int) -> Floats:
    """For each tone that allows it, whole cycles that outlast a burst, in samples."""
    periods = sample_rate / np.abs(frequencies[np.abs(frequencies) > 0])
    lengths: Floats = periods * np.ceil(shortest / periods)
    return lengths[_REPEATS * lengths * (1 + _DETUNING) + 2 < span]


@stage
def recurs(samples: Array, errors: Array, now: int, lengths: Floats) -> int:
    """How far back a sample's like has come at each of one of the intervals, or else 0.

    `errors` are those of the samples' predictions.
    """
    for length in lengths:
        found = 0
        identical = 0
        for repeat in range(1, _REPEATS + 1):
            centre = now - math.floor(repeat * length + 0.5)
            slack = 1 + int(_DETUNING * repeat * length)
            distance = _nearest(samples, errors, now, centre - slack, centre + slack + 1)
            found += distance < 0.25 * abs2(errors[now])
            identical += distance == 0
            if found < repeat:
                break
        # In a signal with any noise, only a fill value comes again exactly.
        between = now - int(length / 2)
        flat = samples[between] == samples[between - 1] and samples[between] != samples[now]
        if found == _REPEATS and (identical < _REPEATS or flat):
            return int(_REPEATS * length * (1 + _DETUNING)) + 2
    return 0


@bare
def _nearest(samples: Array, errors: Array, now: int, start: int, stop: int) -> float:
    """The least squared distance to those earlier samples, if they held a surprise too."""
    distance = math.inf
    surprising = False
    for place in range(start, stop):
        distance = min(distance, abs2(samples[place] - samples[now]))
        surprising = surprising or abs2(errors[place]) > 0.1 * abs2(errors[now])
    return distance if surprising else math.inf
