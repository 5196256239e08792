"""Triangular factors of overlapping windows, without ever removing a row.

Sixteen neighbouring windows share all but 15 of their rows: their *core*. Sixteen neighbouring
cores share a core in turn, and so on. Each factor is its core's with its own rows added by
Householder reflections, so a window costs 15 rows for each level, and a row outside it never
touches it. Where rows are wide, and cost more than a level does, four windows share a core.

Cores lie at fixed indices. They depend on the rows alone, so those that are kept between calls are
no part of a tracker's state.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH, aligned, cells, cells_as, get, put
from streamreg._simd.jit import bare, kernel, plain
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.householder import absorb
from streamreg.tracker.design import RowStore

_WIDE = 48  # columns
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
    """Cells of the first rows of R, for the table `[F A Y]`."""
    tallies: Floats
    """Cells of the energy that those rows leave of each later column, and last of the count."""


class Request(NamedTuple):
    source: RowStore
    groups: Ints
    """Channels, as (groups, members). The members of a group miss the same samples."""
    limit: int
    """Windows that end before this will be asked for soon, and the source has their rows."""


class _Shape(NamedTuple):
    """Of the windows of one level."""

    window: int
    bits: int
    core: int
    """How many of their rows their cores have."""
    step: int
    """How many more bits their cores' level has."""


class Cores:
    def __init__(self, window: int, height: int, width: int, dtype: np.dtype) -> None:
        """Factors have `height` rows: so many of the `width` columns are eliminated."""
        self._step = 2 if width > _WIDE else 4
        self._window = window
        self._height = height
        self._dtype = dtype
        no_factors = np.empty((0, 0, 0, 0), dtype)
        self._nothing = Level(np.empty(0, np.int64), 1, no_factors, np.empty((0, 0, 0)))
        self._kept = lru_cache(4)(lambda _: dict[int, Level]())

    def forget(self) -> None:
        """For when earlier rows have changed."""
        self._kept.cache_clear()

    def factor(self, request: Request, ends: Ints) -> Level:
        groups = request.groups
        return self._level(request, ends, 0, self._kept((groups.shape, groups.tobytes())))

    def _level(self, request: Request, numbers: Ints, bits: int, kept: dict[int, Level]) -> Level:
        groups, members = request.groups.shape
        core = self._rows(bits + self._step)
        ways = self._ways(bits)
        parent = self._cores(request, numbers, bits + self._step, kept) if core else self._nothing
        packs = -(-groups * len(numbers) * ways // WIDTH)
        width = len(request.source.rows) + members
        factors = aligned(packs, self._height, width, WIDTH, dtype=self._dtype)
        level = Level(numbers, ways, factors, np.empty((packs, width - self._height + 1, WIDTH)))
        shape = plain(_Shape(self._window, bits, core, self._step))
        _extend(plain(request.source), request.groups, shape, plain(parent), plain(level))
        return level

    def _cores(self, request: Request, members: Ints, bits: int, kept: dict[int, Level]) -> Level:
        """A level that holds the cores of `members`."""
        first = members.item(0) >> self._step
        last = members.item(-1) >> self._step
        if bits in kept:
            held = kept[bits].numbers
            low = held.item(0)
            high = held.item(-1)
            if low <= first and last <= high and len(held) == high - low + 1:
                return kept[bits]
        # Lanes that would be idle work ahead.
        room = WIDTH // (self._ways(bits) * len(request.groups))
        if last < first + room:
            numbers = np.arange(first, min(first + room - 1, request.limit - 1 >> bits) + 1)
        else:
            numbers = np.unique(members >> self._step)
        kept[bits] = self._level(request, numbers, bits, kept)
        return kept[bits]

    def _rows(self, bits: int) -> int:
        """How many rows `2**bits` neighbouring windows share, or 0 if too few to matter."""
        rows = self._window + 1 - (1 << bits)
        return rows if rows >= 2 * self._height else 0

    def _ways(self, bits: int) -> int:
        """Long runs of rows are few, so each is spread over several lanes."""
        spread = (
            (self._rows(bits) - self._rows(bits + self._step)) // (6 * self._height) if bits else 1
        )
        return min(1 << max(spread.bit_length() - 1, 0), WIDTH)


@kernel
def _extend(source: RowStore, groups: Ints, shape: _Shape, parent: Level, level: Level) -> None:
    """Fill in a level from its parent."""
    packs, height, width, _ = level.factors.shape
    spare = cells(max(_BATCH, height) * width, level.factors.dtype)
    spare_tallies = cells(level.tallies.shape[1])
    rows = spare.reshape(-1, width, WIDTH)
    # Lanes are moved one by one, as real numbers.
    planes = cells_as(spare, np.float64).reshape(len(rows), -1, WIDTH)
    own = cells_as(level.factors, np.float64).reshape(packs, height, planes.shape[1], WIDTH)
    given = cells_as(parent.factors, np.float64).reshape(len(parent.factors), *own.shape[1:])
    own.fill(0.0)
    level.tallies.fill(0.0)
    ways = level.ways
    count = shape.window + 1 - (1 << shape.bits) - shape.core
    plan = np.empty((4, WIDTH), np.int64)
    found = 0
    share = -(-count // ways)
    batches = -(-share // _BATCH)
    for pack in range(packs):
        for lane in range(WIDTH):
            item, way = divmod(pack * WIDTH + lane, ways)
            group, place = divmod(item, len(level.numbers))
            start = ((level.numbers[place] + 1) << shape.bits) - shape.window
            high = level.numbers[place] >> shape.step
            used = group < len(groups)
            plan[_GROUP, lane] = group if used else 0
            plan[_START, lane] = start + way * share
            plan[_STOP, lane] = start + (min((way + 1) * share, count) if used else 0)
            plan[_CORE, lane] = ((high + 1) << shape.bits + shape.step) - shape.window
            if shape.core and way == 0 and used:
                found = found if parent.numbers[found] <= high else 0
                while parent.numbers[found] < high:
                    found += 1
                origin = (group * len(parent.numbers) + found) * parent.ways
                _copy_lane(given, parent.tallies, origin, own, level.tallies, pack * WIDTH + lane)
        for step in range(batches + int(math.log2(ways))):
            if step < batches:
                taken = min(_BATCH, share - step * _BATCH)
                _gather(source, groups, plan, shape.core, planes[:taken], level.tallies[pack])
            else:
                taken = height
                _exchange(
                    own[pack], level.tallies[pack], 1 << step - batches, planes, spare_tallies
                )
            absorb(level.factors[pack], level.tallies[pack], rows, taken)


@bare
def _copy_lane(
    factors: Floats, tallies: Floats, origin: int, to_factors: Floats, to_tallies: Floats, lane: int
) -> None:
    pack = origin // WIDTH
    place = origin % WIDTH
    to_pack = lane // WIDTH
    to_place = lane % WIDTH
    for i in range(factors.shape[1]):
        for j in range(i, factors.shape[2]):
            to_factors[to_pack, i, j, to_place] = factors[pack, i, j, place]
    for i in range(tallies.shape[1]):
        to_tallies[to_pack, i, to_place] = tallies[pack, i, place]


@bare
def _gather(
    source: RowStore, groups: Ints, plan: Ints, core: int, planes: Floats, tally: Floats
) -> None:
    """Lay each lane's next rows `[F A Y]` in cells. A missing sample's row is zero."""
    each = source.samples.itemsize // 8
    width = len(source.rows)
    for row in range(len(planes)):
        for lane in range(WIDTH):
            group = plan[_GROUP, lane]
            index = plan[_START, lane]
            plan[_START, lane] += 1
            present = index < plan[_STOP, lane]
            index += core if index >= plan[_CORE, lane] else 0
            at = np.uint64(index - source.offset)
            column = np.uint64(index - source.rows_offset)
            if not present or np.isnan(source.samples[groups[group, 0], at].real):
                for j in range(planes.shape[1]):
                    planes[row, j, lane] = 0.0
                continue
            tally[len(tally) - 1, lane] += 1
            for k in range(width):
                entry = source.rows[k, column]
                planes[row, np.uint64(each * k + each - 1), lane] = entry.imag
                planes[row, np.uint64(each * k), lane] = entry.real
            for member in range(groups.shape[1]):
                sample = source.samples[groups[group, member], at]
                planes[row, each * (width + member) + each - 1, lane] = sample.imag
                planes[row, each * (width + member), lane] = sample.real


@bare
def _exchange(factor: Floats, tally: Floats, distance: int, planes: Floats, spare: Floats) -> None:
    """Give each lane the factor of another as rows, and add that one's tallies."""
    for i in range(factor.shape[0]):
        for j in range(factor.shape[1]):
            for lane in range(WIDTH):
                planes[i, j, lane] = factor[i, j, lane ^ distance]
    for i in range(len(spare)):
        for lane in range(WIDTH):
            spare[i, lane] = tally[i, lane ^ distance]
        put(tally, i, get(tally, i) + get(spare, i))
