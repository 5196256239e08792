"""The model's columns: phasors that keep exact phase at any sample index."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from streamreg._jit import helper, kernel
from streamreg._types import Array, Floats, Ints

STRIDE_BITS = 8
"""A phasor is one sine and cosine for the index's high bits, times a table entry for these."""


class Clock(NamedTuple):
    """Each tone's cycles per sample, less whole cycles, as `(ticks + remainder) / 2**64`."""

    ticks: Array
    remainder: Floats
    table: Array


@helper
def phasors_at(ticks: Array, remainder: Floats, index: int, out: Array) -> None:
    for k in range(len(out)):
        # The integer product wraps, which drops whole cycles and loses nothing else.
        turn = np.int64(ticks[k] * np.uint64(index)) + remainder[k] * index
        angle = turn * (2 * math.pi / 2.0**64)
        out[k] = complex(math.cos(angle), math.sin(angle))


@kernel
def _phasors(ticks: Array, remainder: Floats, indices: Ints, out: Array) -> None:
    for row in range(len(indices)):
        phasors_at(ticks, remainder, indices[row], out[row])


class Tones:
    def __init__(self, frequencies: Floats, sample_rate: float) -> None:
        self.frequencies, self.sample_rate = frequencies, sample_rate
        steps = [Fraction(f) / Fraction(sample_rate) % 1 * 2**64 for f in frequencies.tolist()]
        self._ticks = np.array([int(step) for step in steps], np.uint64)
        self._remainder = np.array([float(step % 1) for step in steps])
        self.clock = Clock(self._ticks, self._remainder, self.at(np.arange(1 << STRIDE_BITS)))

    def __len__(self) -> int:
        return len(self.frequencies)

    def at(self, indices: Ints) -> Array:
        """`exp(2πj f index / sample_rate)` as (indices, tones)."""
        out = np.empty((len(indices), len(self)), complex)
        _phasors(self._ticks, self._remainder, indices, out)
        return out

    def at_times(self, times: Floats) -> Array:
        """`exp(2πj f t)` as (times, tones), accurate however many cycles t holds."""
        cycles = np.zeros((len(times), len(self)))
        # Products of 26-bit halves are exact, and so are their fractional parts.
        for time in _halves(times):
            for frequency in _halves(self.frequencies):
                product = np.outer(time, frequency)
                cycles += product - np.rint(product)
        return np.exp(2j * np.pi * cycles)


def _halves(values: Floats) -> tuple[Floats, Floats]:
    scaled = values * (2**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


def columns(phasors: Array, real: bool) -> Array:
    """The design's rows. Real data take cosines, then minus sines, for Re s and then Im s."""
    return np.concatenate([phasors.real, -phasors.imag], axis=-1) if real else phasors
