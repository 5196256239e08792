"""Picking λ by `auto`, `ml` or `gcv` for every lane of a spectrum."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from streamreg._simd import (
    LANES,
    WIDTH,
    Pack,
    aligned,
    cells,
    get,
    greatest,
    least,
    load,
    packed,
    packs_for,
    put,
    store,
    where,
)
from streamreg._simd.jit import bare, kernel, shared_kernel
from streamreg._simd.stages import stage
from streamreg.core.status import AT_LOWER
from streamreg.core.types import Floats, Ints
from streamreg.linalg.spectrum import Spectrum, load_bases
from streamreg.selection.criteria import Problems, gcv_slope, gcv_weights, ml_slope, ml_weights
from streamreg.selection.search import (
    GRID,
    TIE,
    Grid,
    GridRange,
    grid_for,
    lower_bound,
    search_by,
)

_Weights: TypeAlias = Callable[[Problems, Pack], None]
_Slope: TypeAlias = Callable[[Problems, Pack], tuple[Pack, Pack]]
_Spectra: TypeAlias = tuple[Floats, Floats, Floats]
"""The singular values, counts of samples and powers of a `Spectrum`."""

_STRIP = 16 * WIDTH  # lanes whose scores are bounded together


class _Room(NamedTuple):
    """Work space for problems with n components."""

    eigen: Floats
    """n cells."""
    weights: Floats
    """n + 1 cells."""
    scores: Floats
    """A cell for each point of the grid."""
    table: Floats
    """One basis' weights, as (n + 1, GRID)."""
    bounds: Floats
    """The least and the greatest score in a strip, as (2, GRID + WIDTH), from column 1 on."""
    strip: Floats
    """The powers of a strip of lanes, as (packs, n + 1) cells."""


def _room_size(n: int, lanes: int) -> int:
    """In cells. It is one allocation, since a single problem takes hardly longer than six would."""
    packs = -(-min(lanes, _STRIP) // WIDTH)
    return n + (n + 1) * (1 + GRID // WIDTH + packs) + GRID + 2 * (GRID // WIDTH + 1)


_cells_needed = bare(_room_size)


def search_memory(n: int, lanes: int) -> Floats:
    """For `search_likelihood`, on n components and up to so many lanes."""
    return aligned(_room_size(n, lanes), WIDTH)


@bare
def _room(room: Floats, n: int) -> _Room:
    weights = n
    scores = weights + n + 1
    table = scores + GRID
    bounds = table + (n + 1) * GRID // WIDTH
    strip = bounds + 2 * (GRID // WIDTH + 1)
    return _Room(
        room[:weights],
        room[weights:scores],
        room[scores:table],
        room[table:bounds].reshape(n + 1, GRID),
        room[bounds:strip].reshape(2, GRID + WIDTH),
        room[strip:].reshape((len(room) - strip) // (n + 1), n + 1, WIDTH),
    )


@bare
def _load_bases(
    singular: Floats,
    samples: Floats,
    at: tuple[int, int],
    shared: int,
    room: _Room,
) -> tuple[Grid, Pack, Pack]:
    """Fill in σ² for a pack of lanes. Returns their grid, N, and N less the rank."""
    eigen = room.eigen
    counts = load_bases(singular, samples, at, shared, eigen, room.weights)
    largest = packed(0.0)
    smallest = packed(0.0)
    rank = packed(0.0)
    for k in range(len(eigen)):
        value = get(eigen, k) * get(eigen, k)
        put(eigen, k, value)
        largest = max(largest, value)
        smallest = where(value > 0, value, smallest)
        rank += where(value > 0, 1.0, 0.0)
    counts = max(counts, 1.0)
    return grid_for(largest, smallest), counts, counts - rank


@bare
def _load_powers(power: Floats, at: tuple[int, int], eigen: Floats, out: Floats) -> None:
    """In units of r0, so that scores lie close and cannot overflow."""
    rest = load(power, len(power) - 1, at)
    fitted = 0.0
    for k in range(len(eigen)):
        put(out, k, where(get(eigen, k) > 0, load(power, k, at), 0.0))
        fitted += get(out, k)
    scale = 1 / (rest + 1e-30 * fitted + 1e-300)
    for k in range(len(eigen)):
        put(out, k, get(out, k) * scale)
    put(out, len(eigen), rest * scale)


@bare
def _contenders(table: Floats, strip: Floats, packs: int, bounds: Floats) -> GridRange:
    """The span of the grid outside which no lane of the strip can have its minimum.

    Weights are positive, so the least and greatest powers bound every lane's score.
    """
    for g in range(0, GRID, WIDTH):
        store(bounds, 0, g + 1, 0.0)
        store(bounds, 1, g + 1, 0.0)
    for k in range(len(table)):
        low = high = get(strip, 0, k)
        for pack in range(1, packs):
            low = min(low, get(strip, pack, k))
            high = max(high, get(strip, pack, k))
        for g in range(0, GRID, WIDTH):
            store(bounds, 0, g + 1, load(bounds, 0, g + 1) + load(table, k, g) * least(low))
            store(bounds, 1, g + 1, load(bounds, 1, g + 1) + load(table, k, g) * greatest(high))
    bounds[0, 0] = bounds[0, 1]
    bounds[0, GRID + 1] = bounds[0, GRID]
    bar = packed(np.inf)
    start = packed(GRID)
    stop = packed(0.0)
    for g in range(0, GRID, WIDTH):
        bar = min(bar, load(bounds, 1, g + 1))
    for g in range(0, GRID, WIDTH):
        floor = lower_bound(load(bounds, 0, g), load(bounds, 0, g + 1), load(bounds, 0, g + 2))
        contends = floor <= least(bar) * (1 + 10 * TIE)
        point = get(LANES) + g
        start = where(contends, min(start, point - 1), start)
        stop = where(contends, point + 2, stop)
    first = max(int(least(start)), 0)
    last = min(int(greatest(stop)), GRID)
    return (first, last) if first < last else (0, GRID)


@bare
def _score_by_table(table: Floats, powers: Floats, span: GridRange, scores: Floats) -> None:
    for g in range(span[0], span[1]):
        score = packed(0.0)
        for k in range(len(table)):
            score += table[k, g] * get(powers, k)
        put(scores, g, score)


def _selector(weigh: _Weights, slope: _Slope) -> Callable[..., None]:
    """Compile `select_by_likelihood`, or its like for another criterion."""

    @bare
    def value(problems: Problems, lam: Pack) -> Pack:
        weigh(problems, lam)
        score = packed(0.0)
        for k in range(len(problems.power)):
            score += get(problems.weights, k) * get(problems.power, k)
        return score

    search = search_by(value, slope)

    @bare
    def tabulate(problems: Problems, grid: Grid, table: Floats) -> None:
        for g in range(0, GRID, WIDTH):
            weigh(problems, grid[0] * math.exp(grid[1] * (get(LANES) + g)))
            for k in range(len(table)):
                store(table, k, g, get(problems.weights, k))

    @bare
    def score_grid(problems: Problems, grid: Grid, scores: Floats) -> None:
        lam = grid[0]
        for g in range(GRID):
            put(scores, g, value(problems, lam))
            lam = lam * grid[2]

    @bare
    def select(
        spectra: _Spectra, prior: float, memory: Floats, penalty: Floats, status: Ints
    ) -> None:
        singular, samples, power = spectra
        room = _room(memory, singular.shape[1])
        lanes = len(penalty)
        shared = lanes // len(singular)
        # A basis with several lanes, or one alone, has its grid's weights tabulated.
        tabulated = shared * 4 >= min(lanes, WIDTH)
        run = shared if tabulated else WIDTH
        for begin in range(0, lanes, run):
            at = begin, shared if tabulated else lanes - begin
            grid, count, freedom = _load_bases(singular, samples, at, shared, room)
            rank = count - freedom
            strength = where(rank > 0, min(count - 1, prior), 0.0)
            if tabulated:
                basis = Problems(room.eigen, room.eigen, room.weights, count, freedom, strength)
                tabulate(basis, grid, room.table)
            for first in range(begin, min(begin + run, lanes), _STRIP):
                width = min(begin + run, lanes, first + _STRIP) - first
                for pack in range(packs_for(width)):
                    at = first + pack * WIDTH, width - pack * WIDTH
                    _load_powers(power, at, room.eigen, room.strip[pack])
                span = 0, GRID
                if tabulated:
                    span = _contenders(room.table, room.strip, packs_for(width), room.bounds)
                for pack in range(packs_for(width)):
                    powers = room.strip[pack]
                    problems = Problems(room.eigen, powers, room.weights, count, freedom, strength)
                    if tabulated:
                        _score_by_table(room.table, powers, span, room.scores)
                    else:
                        score_grid(problems, grid, room.scores)
                    lam, flags = search(problems, grid, room.scores, span)
                    # The prior leaves a lone real column to least squares, whatever the noise.
                    expected = (strength > 0) & (rank <= strength) & (flags == AT_LOWER)
                    at = first + pack * WIDTH, width - pack * WIDTH
                    store(penalty, at, lam)
                    store(status, at, where(expected, 0, flags))

    return select


_by_likelihood = _selector(ml_weights, ml_slope)
_by_gcv = _selector(gcv_weights, gcv_slope)


@shared_kernel
def auto_prior(real: bool) -> float:
    """The strength of the prior on λ that `auto` has. A complex sample counts as two real ones."""
    return 1.0 if real else 0.5


# numba can cache a plain function, but not the closures above.
@shared_kernel
def select_by_likelihood(
    singular: Floats, samples: Floats, power: Floats, prior: float, penalty: Floats, status: Ints
) -> None:
    """Fill in λ and status bits for each lane, from those three fields of a `Spectrum`.

    This is the rule `ml` with a `prior` of 0, and `auto` with `auto_prior`'s.
    """
    memory = cells(_cells_needed(singular.shape[1], len(penalty)))
    search_likelihood((singular, samples, power), prior, memory, penalty, status)


@stage
def search_likelihood(
    spectra: _Spectra, prior: float, memory: Floats, penalty: Floats, status: Ints
) -> None:
    """`select_by_likelihood`, in the caller's `search_memory`."""
    _by_likelihood(spectra, prior, memory, penalty, status)


@stage
def _search_gcv(
    spectra: _Spectra, prior: float, memory: Floats, penalty: Floats, status: Ints
) -> None:
    _by_gcv(spectra, prior, memory, penalty, status)


def by_likelihood(spectrum: Spectrum, prior: float) -> tuple[Floats, Ints]:
    return _select(search_likelihood, spectrum, prior)


def by_gcv(spectrum: Spectrum) -> tuple[Floats, Ints]:
    return _select(_search_gcv, spectrum, 0.0)


def _select(select: Callable[..., None], spectrum: Spectrum, prior: float) -> tuple[Floats, Ints]:
    lanes = spectrum.power.shape[1]
    penalty = np.empty(lanes)
    status = np.zeros(lanes, np.int64)
    memory = search_memory(spectrum.singular.shape[1], lanes)
    select((spectrum.singular, spectrum.samples, spectrum.power), prior, memory, penalty, status)
    return penalty, status


def score_weights(
    rule: str, eigen: Floats, samples: float, prior: float, penalties: Floats
) -> Floats:
    """The matrix that takes the powers, with r0 last, to the score at each of `penalties`."""
    table = np.empty((len(eigen) + 1, len(penalties)))
    samples = max(samples, 1.0)
    strength = min(prior, samples - 1) if len(eigen) else 0.0
    _tabulate(rule == "gcv", eigen, samples, strength, np.ascontiguousarray(penalties), table)
    return np.ascontiguousarray(table.T)


@kernel
def _tabulate(
    gcv: bool, values: Floats, samples: float, prior: float, penalties: Floats, table: Floats
) -> None:
    eigen = cells(len(values))
    weights = cells(len(table))
    for k in range(len(values)):
        put(eigen, k, values[k])
    freedom = packed(samples - len(values))
    problems = Problems(eigen, eigen, weights, packed(samples), freedom, packed(prior))
    for first in range(0, len(penalties), WIDTH):
        at = first, len(penalties) - first
        if gcv:
            gcv_weights(problems, load(penalties, at))
        else:
            ml_weights(problems, load(penalties, at))
        for k in range(len(table)):
            store(table, k, at, get(weights, k))
