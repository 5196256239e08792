"""Triangular factors of overlapping windows, without ever removing a row.

Sixteen neighbouring windows share all but 15 of their rows: their *core*. Sixteen neighbouring
cores share a core in turn, and so on. Each factor is its core's with its own rows added, so a
window costs 15 rows for each level, and a row outside it never touches it.

Cores lie at fixed indices. They depend on the samples alone, so those that are kept between calls
are no part of a tracker's state.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH, aligned, cells, cells_as, get, put
from streamreg._simd.jit import bare, kernel
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.householder import absorb
from streamreg.tracker.design import Design
from streamreg.tracker.history import History
from streamreg.tracker.model import Model

_BITS = 4
_BATCH = 16  # rows absorbed at a time
# A lane's plan: its group of channels, and its own rows, which jump over its core.
_GROUP, _START, _STOP, _CORE = range(4)


class Level(NamedTuple):
    """Lanes run over groups of channels, then over `numbers`, then over `ways`."""

    numbers: Ints
    """Which windows: their ends, less the low bits."""
    ways: int
    """How many lanes shared the rows of each. All of them hold the result."""
    factors: Array
    """Cells of `[R, Q^H Y]`. For real data a column of ones comes first, which centres the rest."""
    tallies: Floats
    """Cells of each channel's residual energy, and last of the count of samples."""


class Cores:
    def __init__(self, model: Model, history: History, design: Design) -> None:
        self._model = model
        self._history = history
        self._design = design
        self._size = model.columns + model.real
        none = np.empty((0,) * 4, model.dtype), np.empty((0,) * 3)
        self._nothing = Level(np.empty(0, np.int64), 1, *none)
        self._kept = lru_cache(4)(lambda _: dict[int, Level]())

    def factor(self, channels: Ints, ends: Ints) -> Level:
        """`channels` is (groups, targets), and those of a group miss the same samples."""
        self._design.cover(ends.item(0) + 1 - self._model.window, ends.item(-1) + 1)
        return self._level(channels, ends, 0, self._kept((channels.shape, channels.tobytes())))

    def _level(self, channels: Ints, numbers: Ints, bits: int, kept: dict[int, Level]) -> Level:
        model = self._model
        history = self._history
        design = self._design
        size = self._size
        core = self._rows(bits + _BITS)
        ways = self._ways(bits)
        targets = channels.shape[1]
        parent = self._cores(channels, numbers, bits + _BITS, kept) if core else self._nothing
        packs = -(-len(channels) * len(numbers) * ways // WIDTH)
        factors = aligned(packs, size, size + targets, WIDTH, dtype=model.dtype)
        level = Level(numbers, ways, factors, np.empty((packs, targets + 1, WIDTH)))
        _extend(
            design.phasors, design.offset, history.samples, history.offset, channels, model.window,
            bits, core, *parent, *level,
        )  # fmt: skip
        return level

    def _cores(self, channels: Ints, members: Ints, bits: int, kept: dict[int, Level]) -> Level:
        """A level that holds the cores of `members`."""
        first = members.item(0) >> _BITS
        last = members.item(-1) >> _BITS
        if bits in kept:
            held = kept[bits].numbers
            low = held.item(0)
            high = held.item(-1)
            if low <= first and last <= high and len(held) == high - low + 1:
                return kept[bits]
        # Lanes that would be idle work ahead, as far as there are samples.
        room = WIDTH // (self._ways(bits) * len(channels))
        if last < first + room:
            last = min(first + room - 1, self._history.stop - 1 >> bits)
            numbers = np.arange(first, last + 1)
            self._design.cover((first + 1 << bits) - self._model.window, (last << bits) + 1)
        else:
            numbers = np.unique(members >> _BITS)
        kept[bits] = self._level(channels, numbers, bits, kept)
        return kept[bits]

    def _rows(self, bits: int) -> int:
        """How many rows `2**bits` neighbouring windows share, or 0 if too few to matter."""
        rows = self._model.window + 1 - (1 << bits)
        return rows if rows >= 2 * self._size else 0

    def _ways(self, bits: int) -> int:
        """Long runs of rows are few, so each is spread over several lanes."""
        spread = (self._rows(bits) - self._rows(bits + _BITS)) // (6 * self._size) if bits else 1
        return min(1 << max(spread.bit_length() - 1, 0), WIDTH)


@kernel
def _extend(
    phasors: Array, phasors_offset: int, samples: Array, offset: int, channels: Ints, window: int,
    bits: int, core: int,
    parent_numbers: Ints, parent_ways: int, parent_factors: Array, parent_tallies: Floats,
    numbers: Ints, ways: int, factors: Array, tallies: Floats,
) -> None:  # fmt: skip
    """Fill in a level from its parent, whose windows have `core` rows."""
    packs, size, width, _ = factors.shape
    spare = cells(max(_BATCH, size) * width, factors.dtype)
    spare_tallies = cells(tallies.shape[1])
    rows = spare.reshape(-1, width, WIDTH)
    # Lanes are moved one by one, as real numbers.
    planes = cells_as(spare, np.float64).reshape(len(rows), -1, WIDTH)
    own = cells_as(factors, np.float64).reshape(packs, size, planes.shape[1], WIDTH)
    given = cells_as(parent_factors, np.float64).reshape(len(parent_factors), *own.shape[1:])
    own.fill(0.0)
    tallies.fill(0.0)
    count = window + 1 - (1 << bits) - core
    plan = np.empty((4, WIDTH), np.int64)
    parent = 0
    share = -(-count // ways)
    batches = -(-share // _BATCH)
    merges = int(math.log2(ways))
    for pack in range(packs):
        factor = factors[pack]
        tally = tallies[pack]
        for lane in range(WIDTH):
            item, way = divmod(pack * WIDTH + lane, ways)
            group, place = divmod(item, len(numbers))
            start = ((numbers[place] + 1) << bits) - window
            high = numbers[place] >> _BITS
            used = group < len(channels)
            plan[_GROUP, lane] = group * used
            plan[_START, lane] = start + way * share
            plan[_STOP, lane] = start + min((way + 1) * share, count) * used
            plan[_CORE, lane] = ((high + 1) << bits + _BITS) - window
            if core and way == 0 and used:
                parent = parent if parent_numbers[parent] <= high else 0
                while parent_numbers[parent] < high:
                    parent += 1
                source = (group * len(parent_numbers) + parent) * parent_ways
                _copy_lane(given, parent_tallies, source, own, tallies, pack * WIDTH + lane)
        for step in range(batches + merges):
            if step < batches:
                height = min(_BATCH, share - step * _BATCH)
                _gather(
                    phasors, phasors_offset, samples, offset, channels, plan, core, step * _BATCH,
                    height, planes, tally,
                )  # fmt: skip
            else:
                height = size
                _exchange(own, tallies, pack, 1 << step - batches, planes, spare_tallies)
            absorb(factor, tally, rows, height)


@bare
def _copy_lane(
    factors: Floats, tallies: Floats, source: int, to_factors: Floats, to_tallies: Floats, lane: int
) -> None:
    pack = source // WIDTH
    place = source % WIDTH
    to_pack = lane // WIDTH
    to_place = lane % WIDTH
    for i in range(factors.shape[1]):
        for j in range(i, factors.shape[2]):
            to_factors[to_pack, i, j, to_place] = factors[pack, i, j, place]
    for i in range(tallies.shape[1]):
        to_tallies[to_pack, i, to_place] = tallies[pack, i, place]


@bare
def _gather(
    phasors: Array, phasors_offset: int, samples: Array, offset: int, channels: Ints, plan: Ints,
    core: int, first: int, height: int, planes: Floats, tally: Floats,
) -> None:  # fmt: skip
    """Lay each lane's next rows `[A Y]` in cells. A missing sample's row is zero."""
    real = int(samples.itemsize == 8)
    tones = len(phasors)
    targets = channels.shape[1]
    for row in range(height):
        for lane in range(WIDTH):
            group = plan[_GROUP, lane]
            index = plan[_START, lane] + first + row
            present = index < plan[_STOP, lane]
            index += core if index >= plan[_CORE, lane] else 0
            at = np.uint64(index - offset)
            column = np.uint64(index - phasors_offset)
            if not present or np.isnan(samples[channels[group, 0], at].real):
                for j in range(planes.shape[1]):
                    planes[row, j, lane] = 0.0
                continue
            tally[targets, lane] += 1
            planes[row, 0, lane] = 1.0
            for k in range(tones):
                cos = np.uint64(real + 2 * k)
                phasor = phasors[k, column]
                planes[row, cos, lane] = phasor.real
                planes[row, cos + np.uint64(1), lane] = -phasor.imag if real else phasor.imag
            for target in range(targets):
                last = real + 2 * tones + (2 - real) * (target + 1) - 1
                sample = samples[channels[group, target], at]
                planes[row, last, lane] = sample.imag
                planes[row, last - 1 + real, lane] = sample.real


@bare
def _exchange(
    factors: Floats, tallies: Floats, pack: int, distance: int, planes: Floats, spare: Floats
) -> None:
    """Give each lane the factor of another as rows, and add that one's tallies."""
    for i in range(factors.shape[1]):
        for j in range(factors.shape[2]):
            for lane in range(WIDTH):
                planes[i, j, lane] = factors[pack, i, j, lane ^ distance]
    for i in range(len(spare)):
        for lane in range(WIDTH):
            spare[i, lane] = tallies[pack, i, lane ^ distance]
        put(tallies, pack, i, get(tallies, pack, i) + get(spare, i))
