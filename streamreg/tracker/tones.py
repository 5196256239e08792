"""The model's penalised columns: phasors that keep exact phase at any sample index."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH, Pack, cells, get, load, put, store
from streamreg._simd.jit import bare, kernel, plain
from streamreg.core.types import Array, Floats, Ints

_LOW_BITS = 10  # a phasor is a sine and cosine for the index's high bits, times a tabled one
_LOW = (1 << _LOW_BITS) - 1

UNKNOWN = -(2**62)


class PhaseSteps(NamedTuple):
    """Each tone's cycles per sample, less whole cycles, are `(ticks + remainder) / 2**64`."""

    ticks: Array
    remainder: Floats
    table: Array
    """Each tone's phasors from sample 0 on, as far as the low bits go."""


class Tones:
    def __init__(self, frequencies: Floats, sample_rate: float) -> None:
        self.frequencies = frequencies
        self.sample_rate = sample_rate
        steps = [Fraction(f) / Fraction(sample_rate) % 1 * 2**64 for f in frequencies.tolist()]
        ticks = np.array([int(step) for step in steps], np.uint64)
        remainder = np.array([float(step % 1) for step in steps])
        self.clock = PhaseSteps(ticks, remainder, _table(ticks, remainder))

    def __len__(self) -> int:
        return len(self.frequencies)

    def at(self, indices: Ints) -> Array:
        """`exp(2πj f index / sample_rate)` as (tones, indices)."""
        out = np.empty((len(self), len(indices)), complex)
        _columns(plain(self.clock), indices, out, 0)
        return out

    def write_columns(self, indices: Ints, times: Floats | None, out: Array, start: int) -> None:
        """Put the phasors in `out[:, start:]`. In a real array each is a cosine and minus a sine.

        They are at the `times` if there are any, and accurate however many cycles those hold.
        """
        if times is None:
            _columns(plain(self.clock), indices, out, start)
        else:
            _columns_at_times(self.frequencies, times, out, start)


@bare
def _phasor(ticks: Array, remainder: Floats, tone: int, index: int) -> complex:
    # The integer product wraps, which drops whole cycles and loses nothing else.
    turn = np.int64(ticks[tone] * np.uint64(index)) + remainder[tone] * index
    angle = turn * (2 * math.pi / 2.0**64)
    return complex(math.cos(angle), math.sin(angle))


@kernel
def _table(ticks: Array, remainder: Floats) -> Array:
    # Rows of a whole number of pages would compete for the same cache lines.
    table = np.empty((len(ticks), _LOW + 9), np.complex128)
    side = 1 << _LOW_BITS // 2
    for tone in range(len(ticks)):
        for index in range(side):
            table[tone, index] = _phasor(ticks, remainder, tone, index)
        for start in range(side, _LOW + 1, side):
            coarse = _phasor(ticks, remainder, tone, start)
            for index in range(side):
                table[tone, start + index] = coarse * table[tone, index]
    return table


@bare
def fill_phasors(clock: PhaseSteps, indices: Ints, high: int, spare: Array, out: Array) -> int:
    """Put in cells each tone's phasor at up to a pack of `indices`.

    `spare` is complex, with three rows a tone. It remembers the phasors for the high bits `high`
    (at first `UNKNOWN`); pass on the value returned.
    """
    ticks, remainder, table = clock
    tones = len(ticks)
    low = indices[0] & _LOW
    in_order = len(indices) >= WIDTH and low + WIDTH <= _LOW + 1
    for lane in range(WIDTH if in_order else 0):
        in_order &= indices[lane] == indices[0] + lane
    for lane in range(1 if in_order else WIDTH):
        index = indices[min(lane, len(indices) - 1)]
        if index >> _LOW_BITS != high:
            high = index >> _LOW_BITS
            for k in range(tones):
                spare[k, 0] = _phasor(ticks, remainder, k, high << _LOW_BITS)
        for k in range(0 if in_order else tones):
            spare[tones + k, lane] = spare[k, 0]
            spare[2 * tones + k, lane] = table[k, index & _LOW]
    for k in range(tones):
        if in_order:
            coarse = spare[k, 0]
            fine = load(table, k, low)
        else:
            coarse = load(spare, tones + k, 0)
            fine = load(spare, 2 * tones + k, 0)
        put(out, k, coarse * fine)
    return high


@bare
def _store_tone(out: Array, tone: int, at: tuple[int, int], phasor: Pack) -> None:
    if out.itemsize == 8:
        store(out, 2 * tone, at, phasor.real)
        store(out, 2 * tone + 1, at, -phasor.imag)
    else:
        store(out, tone, at, phasor)


@kernel
def _columns(clock: PhaseSteps, indices: Ints, out: Array, start: int) -> None:
    tones = len(clock.ticks)
    spare = cells(3 * tones, np.complex128)
    phasors = cells(tones, np.complex128)
    high = UNKNOWN
    for first in range(0, len(indices), WIDTH):
        high = fill_phasors(clock, indices[first:], high, spare, phasors)
        for k in range(tones):
            _store_tone(out, k, (start + first, len(indices) - first), get(phasors, k))


@bare
def _halves(value: float) -> tuple[float, float]:
    bits = np.float64(value).view(np.int64)
    high = float(np.int64((bits + (1 << 26)) >> 27 << 27).view(np.float64))
    return high, value - high


@bare
def _phasor_at_time(frequency: float, time: float) -> complex:
    cycles = 0.0
    # Products of 26-bit halves are exact, and so are their fractional parts.
    for time_half in _halves(time):
        for frequency_half in _halves(frequency):
            cycles += time_half * frequency_half - np.rint(time_half * frequency_half)
    angle = 2 * math.pi * (cycles - np.rint(cycles))
    return complex(math.cos(angle), math.sin(angle))


@kernel
def _columns_at_times(frequencies: Floats, times: Floats, out: Array, start: int) -> None:
    phasors = np.zeros(WIDTH, np.complex128)
    for k in range(len(frequencies)):
        for first in range(0, len(times), WIDTH):
            for lane in range(min(len(times) - first, WIDTH)):
                phasors[lane] = _phasor_at_time(frequencies[k], times[first + lane])
            _store_tone(out, k, (start + first, len(times) - first), load(phasors, 0))
