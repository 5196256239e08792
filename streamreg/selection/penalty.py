"""Picking λ by `ml` or `gcv` for every lane of a spectrum."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from streamreg._simd import (
    LANES,
    WIDTH,
    Pack,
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
from streamreg._simd.jit import bare, helper, kernel, shared_kernel
from streamreg.core.types import Floats, Ints
from streamreg.linalg.spectrum import Spectrum, load_bases
from streamreg.selection.criteria import Data, gcv_slope, gcv_weights, ml_slope, ml_weights
from streamreg.selection.search import GRID, TIE, Grid, Span, grid_for, hope, search_by

RULES = ("ml", "gcv", "loo", "kfold", "bayes", "discrepancy", "slope", "lcurve")
"""The rules that judge a window by itself. `Rule` applies any of them."""

_Weights: TypeAlias = Callable[[Data, Pack], None]

_STRIP = 16 * WIDTH  # lanes whose scores are bounded together


@bare
def _load_bases(
    singular: Floats,
    samples: Floats,
    at: tuple[int, int],
    shared: int,
    eigen: Floats,
    spare: Floats,
) -> tuple[Grid, Pack, Pack]:
    """Fill in σ² for a pack of lanes. Returns their grid, N, and N less the rank."""
    counts = load_bases(singular, samples, at, shared, eigen, spare)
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
def _contenders(table: Floats, strip: Floats, packs: int, bounds: Floats) -> Span:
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
    bounds[0, 0], bounds[0, GRID + 1] = bounds[0, 1], bounds[0, GRID]
    bar = packed(np.inf)
    start = packed(GRID)
    stop = packed(0.0)
    for g in range(0, GRID, WIDTH):
        bar = min(bar, load(bounds, 1, g + 1))
    for g in range(0, GRID, WIDTH):
        floor = hope(load(bounds, 0, g), load(bounds, 0, g + 1), load(bounds, 0, g + 2))
        contends = floor <= least(bar) * (1 + 10 * TIE)
        point = get(LANES) + g
        start = where(contends, min(start, point - 1), start)
        stop = where(contends, point + 2, stop)
    first = max(int(least(start)), 0)
    last = min(int(greatest(stop)), GRID)
    return (first, last) if first < last else (0, GRID)


def _rule(weigh: _Weights, slope: Callable[[Data, Pack], tuple[Pack, Pack]]) -> Callable[..., None]:
    @bare
    def value(data: Data, lam: Pack) -> Pack:
        weigh(data, lam)
        score = packed(0.0)
        for k in range(len(data[1])):
            score += get(data[2], k) * get(data[1], k)
        return score

    search = search_by(value, slope)

    @bare
    def select_in(
        singular: Floats, samples: Floats, power: Floats, penalty: Floats, status: Ints,
        eigen: Floats, weights: Floats, scores: Floats, table: Floats, bounds: Floats,
        strip: Floats,
    ) -> None:  # fmt: skip
        lanes = len(penalty)
        shared = len(penalty) // len(singular)
        # A basis with several lanes, or one alone, has its grid's weights tabulated.
        tabulated = shared * 4 >= min(lanes, WIDTH)
        run = shared if tabulated else WIDTH
        for begin in range(0, lanes, run):
            at = begin, shared if tabulated else lanes - begin
            grid, count, free = _load_bases(singular, samples, at, shared, eigen, weights)
            for g in range(0, GRID if tabulated else 0, WIDTH):
                lam = grid[0] * math.exp(grid[1] * (get(LANES) + g))
                weigh((eigen, eigen, weights, count, free), lam)
                for k in range(len(table)):
                    store(table, k, g, get(weights, k))
            for first in range(begin, min(begin + run, lanes), _STRIP):
                width = min(begin + run, lanes, first + _STRIP) - first
                for pack in range(packs_for(width)):
                    at = first + pack * WIDTH, width - pack * WIDTH
                    _load_powers(power, at, eigen, strip[pack])
                span = 0, GRID
                if tabulated:
                    span = _contenders(table, strip, packs_for(width), bounds)
                for pack in range(packs_for(width)):
                    data = (eigen, strip[pack], weights, count, free)
                    lam = grid[0]
                    for g in range(span[0], span[1]):
                        score = packed(0.0)
                        if tabulated:
                            for k in range(len(table)):
                                score += table[k, g] * get(strip, pack, k)
                        else:
                            score = value(data, lam)
                            lam = lam * grid[2]
                        put(scores, g, score)
                    lam, flags = search(data, grid, scores, span)
                    at = first + pack * WIDTH, width - pack * WIDTH
                    store(penalty, at, lam)
                    store(status, at, flags)

    @helper
    def select(
        singular: Floats, samples: Floats, power: Floats, penalty: Floats, status: Ints
    ) -> None:
        n = singular.shape[1]
        packs = packs_for(min(len(penalty), _STRIP))
        # One allocation, since a single problem takes hardly longer than six would.
        weights = n
        scores = 2 * n + 1
        table = scores + GRID
        bounds = table + (n + 1) * GRID // WIDTH
        strip = bounds + 2 * (GRID // WIDTH + 1)
        room = cells(strip + packs * (n + 1))
        select_in(
            singular, samples, power, penalty, status,
            room[:weights], room[weights:scores], room[scores:table],
            room[table:bounds].reshape(n + 1, GRID), room[bounds:strip].reshape(2, GRID + WIDTH),
            room[strip:].reshape(packs, n + 1, WIDTH),
        )  # fmt: skip

    return select


_by_ml = _rule(ml_weights, ml_slope)
_by_gcv = _rule(gcv_weights, gcv_slope)


# numba can cache a plain function, but not the closures above.
@shared_kernel
def select_by_ml(
    singular: Floats, samples: Floats, power: Floats, penalty: Floats, status: Ints
) -> None:
    _by_ml(singular, samples, power, penalty, status)


@kernel
def _gcv(singular: Floats, samples: Floats, power: Floats, penalty: Floats, status: Ints) -> None:
    _by_gcv(singular, samples, power, penalty, status)


_KERNELS = {"ml": select_by_ml, "gcv": _gcv}


def select_penalty(spectrum: Spectrum, rule: float | str) -> tuple[Floats, Ints]:
    """λ and status bits for each lane, by "ml", by "gcv" or at a fixed number."""
    lanes = spectrum.power.shape[1]
    penalty = np.empty(lanes)
    status = np.zeros(lanes, np.int64)
    if isinstance(rule, str):
        _KERNELS[rule](spectrum.singular, spectrum.samples, spectrum.power, penalty, status)
    else:
        penalty[:] = rule
    return penalty, status


def score_weights(rule: str, eigen: Floats, samples: float, penalties: Floats) -> Floats:
    """The matrix that takes the powers, with r0 last, to the score at each of `penalties`."""
    table = np.empty((len(eigen) + 1, len(penalties)))
    _tabulate(rule == "ml", eigen, max(samples, 1.0), np.ascontiguousarray(penalties), table)
    return np.ascontiguousarray(table.T)


@kernel
def _tabulate(ml: bool, values: Floats, samples: float, penalties: Floats, table: Floats) -> None:
    eigen = cells(len(values))
    weights = cells(len(table))
    for k in range(len(values)):
        put(eigen, k, values[k])
    data = eigen, eigen, weights, packed(samples), packed(samples - len(values))
    for first in range(0, len(penalties), WIDTH):
        at = first, len(penalties) - first
        if ml:
            ml_weights(data, load(penalties, at))
        else:
            gcv_weights(data, load(penalties, at))
        for k in range(len(table)):
            store(table, k, at, get(weights, k))
