"""The rows that a pack of windows' gaps give: `E^H U`, `E^H y` and `E^H E`. See `gaps.py`."""

from typing import NamedTuple

import numpy as np

from streamreg._simd import LANES, WIDTH, Pack, get, lasting_cells, load, put, where
from streamreg._simd.jit import bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.householder import absorb
from streamreg.tracker.basis import Basis
from streamreg.tracker.colours import Colours, Corrections
from streamreg.tracker.lanes import Lanes
from streamreg.tracker.model import Model

# The cells of `GapRows.tallies`.
UNKNOWNS = 0
"""How many gaps reach into each window."""
PRESENT = 1
QUIETEST = 2
"""As in `Corrections`."""
EXPLAINED = 3
"""The energy that the unknowns take up outside the rows."""


class GapRows(NamedTuple):
    window: int
    backward: Array
    """U transposed, from its last row to its first, with zeros on both sides."""
    penalised: int
    filters: Array
    orders: Ints
    quietest: Floats
    rows: Array
    """Cells for each gap. The first columns go with the solver's coordinates, whose unpenalised
    ones are not whitened. Then come the whitened unpenalised ones, and last the samples."""
    overlaps: Array
    """Cells of the lower half of `E^H E`."""
    spare: Array
    """As `rows`."""
    tallies: Floats
    leftovers: Floats
    """A cell for each column that is not the solver's."""


class Samples(NamedTuple):
    """Of the lanes' channels, laid end to end."""

    whitened: Array
    gaps: Ints
    """Their places, rising, and then one beyond all."""
    stops: Ints
    """Where each lane's window stops."""


def gap_rows(
    model: Model, basis: Basis, colours: Colours, corrections: Corrections, most: int
) -> GapRows:
    """With room for windows of up to `most` gaps."""
    height = most + WIDTH
    columns = model.width + model.free + 1
    margin = colours.whitening.shape[1] + 2 * WIDTH
    return GapRows(
        window=model.window,
        backward=np.pad(basis.left[:, model.window - 1 :: -1], [(0, 0), (margin, margin)]),
        penalised=model.penalised,
        filters=colours.whitening,
        orders=colours.order,
        quietest=corrections.quietest,
        rows=lasting_cells(height * columns, model.dtype).reshape(height, columns, WIDTH),
        overlaps=lasting_cells(height * height, model.dtype).reshape(height, height, WIDTH),
        spare=lasting_cells(height * columns, model.dtype).reshape(height, columns, WIDTH),
        tallies=lasting_cells(EXPLAINED + 1),
        leftovers=lasting_cells(model.free + 1),
    )


@stage
def gather(work: GapRows, lanes: Lanes, samples: Samples, at: tuple[int, int]) -> int:
    """Returns how many rows there are. A lane with fewer gaps has unknowns that touch nothing."""
    first, size = at
    put(work.tallies, UNKNOWNS, 0.0)
    put(work.tallies, PRESENT, work.window)
    put(work.tallies, EXPLAINED, 0.0)
    rank = 0
    coloured = False
    low = 0
    # Neighbouring windows see the same gap at neighbouring places, so they are laid out together.
    while low < size:
        slot, row = divmod(first + low, len(lanes.ends))
        start = samples.stops[first + low] - work.window - low
        high = low + 1
        wanted = lanes.rows[row] >= 0
        while high < size and samples.stops[first + high] == start + work.window + high:
            wanted |= lanes.rows[row + high - low] >= 0
            high += 1
        channel = lanes.channels[slot]
        taps = work.filters[channel, : work.orders[channel] + 1]
        coloured |= len(taps) > 1
        work.tallies[QUIETEST, low:].fill(work.quietest[channel])
        own = (get(LANES) >= low) & (get(LANES) < high)
        gaps = samples.gaps[_first_above(samples.gaps, start + low - len(taps)) :]
        i = 0
        while wanted and gaps[i] < start + high - 1 + work.window:
            if i == rank:
                _add_blank(work, rank)
                rank += 1
            _lay_row(work, taps, samples.whitened[gaps[i] :], gaps[i] - start, i, own)
            _lay_overlaps(work, taps, gaps[: i + 1], gaps[i] - start, own)
            i += 1
        low = high
    return rank if coloured or rank <= len(work.backward) + 1 else _compress(work, rank)


@bare
def _first_above(rising: Ints, value: int) -> int:
    low = 0
    high = len(rising) - 1
    while low < high:
        middle = (low + high) >> 1
        if rising[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@bare
def _add_blank(work: GapRows, i: int) -> None:
    for column in range(work.rows.shape[1]):
        put(work.rows, i, column, 0.0)
    for j in range(i + 1):
        put(work.overlaps, i, j, 1.0 if i == j else 0.0)


@bare
def _inside(work: GapRows, place: int) -> Pack:
    """Which lanes' windows hold the sample that is at `place` in the window of lane 0."""
    return (get(LANES) <= place) & (get(LANES) > place - work.window)


@bare
def _lay_row(work: GapRows, taps: Array, whitened: Array, place: int, i: int, own: Pack) -> None:
    """For a gap at `place`, with the samples from there on. Its column of E is the taps."""
    width, length = work.backward.shape
    origin = (length + work.window) // 2 - 1 - place
    row = work.rows[i]
    for k in range(width):
        plain = load(work.backward, k, origin)
        filtered = plain
        for lag in range(1, len(taps)):
            filtered += taps[lag].conjugate() * load(work.backward, k, origin - lag)
        column = k
        if k >= work.penalised:
            put(row, k, where(own, plain, get(row, k)))
            column += width - work.penalised
        put(row, column, where(own, filtered, get(row, column)))
    sample = get(row, len(row) - 1)
    for lag in range(min(len(taps), len(whitened))):
        sample += where(
            own & _inside(work, place + lag), taps[lag].conjugate() * whitened[lag], 0.0
        )
    put(row, len(row) - 1, sample)
    missing = where(own & _inside(work, place), 1.0, 0.0)
    put(work.tallies, PRESENT, get(work.tallies, PRESENT) - missing)


@bare
def _lay_overlaps(work: GapRows, taps: Array, gaps: Ints, place: int, own: Pack) -> None:
    """Of the last of the `gaps`, which is at `place`, with itself and the others."""
    i = len(gaps) - 1
    reaches = own & (get(LANES) < place + len(taps)) & (get(LANES) > place - work.window)
    put(work.tallies, UNKNOWNS, get(work.tallies, UNKNOWNS) + where(reaches, 1.0, 0.0))
    for j in range(i, -1, -1):
        apart = gaps[i] - gaps[j]
        if apart >= len(taps):
            break
        overlap = 0.0
        for lag in range(len(taps) - apart):
            product = taps[lag].conjugate() * taps[lag + apart]
            overlap += where(_inside(work, place + lag), product, 0.0)
        put(work.overlaps, i, j, where(reaches, overlap, get(work.overlaps, i, j)))


@bare
def _compress(work: GapRows, rank: int) -> int:
    """In white noise `E^H E` is I, so a rotation leaves as few rows as there are coordinates."""
    width = len(work.backward)
    triangle = work.spare[:width]
    for i in range(width):
        for column in range(triangle.shape[1]):
            put(triangle, i, column, 0.0)
    work.leftovers.fill(0.0)
    absorb(triangle, work.leftovers, work.rows, rank)
    for i in range(width):
        for column in range(triangle.shape[1]):
            put(work.rows, i, column, get(triangle, i, column))
    put(work.tallies, EXPLAINED, get(work.leftovers, len(work.leftovers) - 1))
    return width
