"""The `ml` and `gcv` rules for the penalty.

Each score is `Σ weight_k(λ) power_k`, so one matrix product scores the grid for many lanes.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from streamreg._jit import bare, helper, kernel
from streamreg._lanes import STRIP, extremes, multiply_strip
from streamreg._types import Floats, Ints
from streamreg.factor.spectrum import Spectrum
from streamreg.selection.search import (
    GRID,
    TIE,
    Callback,
    Span,
    fill_penalty_grid,
    hope,
    searcher,
    workspace,
)

RULES = ("ml", "gcv", "loo", "kfold", "bayes", "discrepancy", "slope", "lcurve")
"""The rules that judge a window by itself. `Rule` applies any of them."""

_Data: TypeAlias = tuple[Floats, float, Floats]
"""The nonzero σ², N, and the powers of a strip of lanes with r0 in the last row."""
_Weights: TypeAlias = Callable[[Floats, float, float, Floats], None]


@bare
def _ml_weights(eigen: Floats, samples: float, lam: float, out: Floats) -> None:
    """Marginal likelihood, `log q − Σ log f / N` with `q = r0 + Σ f |b|²`, exponentiated."""
    log_product, product = 0.0, 1.0
    for k in range(len(eigen)):
        out[k] = lam / (eigen[k] + lam)
    for k in range(len(eigen)):
        product *= out[k]
        if product < 1e-250:
            log_product, product = log_product + math.log(product), 1.0
    factor = math.exp((log_product + math.log(product)) * (-1 / samples))
    for k in range(len(eigen)):
        out[k] *= factor
    out[-1] = factor


@bare
def _ml_slope(data: _Data, lam: Floats, lanes: int, out: Floats) -> None:
    eigen, samples, power = data
    q1, q2, q, dof, bend = out[0], out[1], out[2], out[3], out[4]
    for lane in range(lanes):
        q[lane] = power[-1, lane]
        q1[lane] = q2[lane] = dof[lane] = bend[lane] = 0.0
    for k in range(len(eigen)):
        sigma2, energy = eigen[k], power[k]
        for lane in range(lanes):
            inverse = 1 / (sigma2 + lam[lane])
            f, h = lam[lane] * inverse, sigma2 * inverse
            q[lane] += f * energy[lane]
            q1[lane] += f * h * energy[lane]
            q2[lane] += f * h * (h - f) * energy[lane]
            dof[lane] += h
            bend[lane] += f * h
    share = 1 / samples
    for lane in range(lanes):
        inverse = 1 / q[lane]
        rise = q1[lane] * inverse
        q1[lane] = rise - dof[lane] * share
        q2[lane] = q2[lane] * inverse - rise * rise + bend[lane] * share


@bare
def _gcv_weights(eigen: Floats, samples: float, lam: float, out: Floats) -> None:
    """Generalized cross-validation, `RSS / (N − dof)²` with `RSS = r0 + Σ f² |b|²`."""
    freedom = samples - len(eigen)
    for k in range(len(eigen)):
        out[k] = lam / (eigen[k] + lam)
        freedom += out[k]
    for k in range(len(eigen)):
        out[k] = (out[k] / freedom) ** 2
    out[-1] = 1 / freedom**2


@bare
def _gcv_slope(data: _Data, lam: Floats, lanes: int, out: Floats) -> None:
    eigen, samples, power = data
    rss1, rss2, rss, free, free1, free2 = out[0], out[1], out[2], out[3], out[4], out[5]
    for lane in range(lanes):
        rss[lane], free[lane] = power[-1, lane], samples - len(eigen)
        rss1[lane] = rss2[lane] = free1[lane] = free2[lane] = 0.0
    for k in range(len(eigen)):
        sigma2, energy = eigen[k], power[k]
        for lane in range(lanes):
            inverse = 1 / (sigma2 + lam[lane])
            f, h = lam[lane] * inverse, sigma2 * inverse
            term = f * f * energy[lane]
            rss[lane] += term
            rss1[lane] += 2 * h * term
            rss2[lane] += 2 * h * (2 * h - f) * term
            free[lane] += f
            free1[lane] += f * h
            free2[lane] += f * h * (h - f)
    for lane in range(lanes):
        rise, gain = rss1[lane] / rss[lane], free1[lane] / free[lane]
        rss1[lane] = rise - 2 * gain
        rss2[lane] = rss2[lane] / rss[lane] - rise**2 - 2 * (free2[lane] / free[lane] - gain**2)


@bare
def _load_strip(power: Floats, first: int, lanes: int, scale: Floats, strip: Floats) -> None:
    """Copy lanes of `power`, in units of r0, so that scores lie close and cannot overflow."""
    rank = len(strip) - 1
    for lane in range(lanes):
        scale[lane] = 1e-300
    for k in range(rank + 1):
        source, target = power[k if k < rank else -1, first:], strip[k]
        for lane in range(lanes):
            target[lane] = source[lane]
            scale[lane] += source[lane] * (1e-30 if k < rank else 1.0)
    for lane in range(lanes):
        scale[lane] = 1 / scale[lane]
    for k in range(rank + 1):
        target = strip[k]
        for lane in range(lanes):
            target[lane] *= scale[lane]


@helper
def _contenders(table: Floats, strip: Floats, lanes: int, bounds: Floats) -> Span:
    """The span of the grid outside which no lane of the strip can have its minimum.

    Weights are positive, so the least and greatest powers bound every lane's score.
    """
    floor, ceiling = bounds[0], bounds[1]
    for g in range(GRID):
        floor[g] = ceiling[g] = 0.0
    for k in range(len(strip)):
        least, most = extremes(strip[k], lanes)
        for g in range(GRID):
            floor[g] += table[g, k] * least
            ceiling[g] += table[g, k] * most
    bar, start, stop = extremes(ceiling, GRID)[0] * (1 + 10 * TIE), GRID, 0
    for g in range(GRID):
        if hope(floor[max(g - 1, 0)], floor[g], floor[min(g + 1, GRID - 1)]) <= bar:
            start, stop = min(start, g - 1), g + 2
    return max(start, 0), min(stop, GRID)


@bare
def _score_alone(table: Floats, strip: Floats, scores: Floats) -> Span:
    """For a single lane, bounding the scores would cost more than working them all out."""
    for g in range(GRID):
        scores[g, 0] = 0.0
    for k in range(len(strip)):
        power = strip[k, 0]
        for g in range(GRID):
            scores[g, 0] += table[g, k] * power
    return 0, GRID


def _rule(weights: _Weights, slope: Callback) -> Callable[..., None]:
    @helper
    def value(data: _Data, lam: Floats, lanes: int, out: Floats) -> None:
        eigen, samples, power = data
        row = np.empty(len(power))
        for lane in range(lanes):
            weights(eigen, samples, lam[lane], row)
            out[0, lane] = 0.0
            for k in range(len(row)):
                out[0, lane] += row[k] * power[k, lane]

    @bare
    def tabulate(eigen: Floats, samples: float, grid: Floats, table: Floats) -> None:
        for g in range(GRID):
            weights(eigen, samples, grid[g], table[g])

    search = searcher(value, slope)

    @helper
    def select(
        singular: Floats, samples: Floats, power: Floats, penalty: Floats, status: Ints
    ) -> None:
        bases, n = singular.shape
        shared = len(penalty) // bases
        width = min(shared, STRIP)
        grid, scores, scale = np.empty(GRID), np.empty((GRID, width)), np.empty(width)
        eigen, strips, work = np.empty(n), np.zeros((n + 1, width)), workspace(width)
        bounds = np.empty((2, GRID))
        for basis in range(bases):
            rank = 0
            while rank < n and singular[basis, rank] > 0:
                eigen[rank] = singular[basis, rank] ** 2
                rank += 1
            count, strip = max(samples[basis], 1.0), strips[: rank + 1]
            data = (eigen[:rank], count, strip)
            fill_penalty_grid(singular[basis], grid)
            table = np.empty((GRID, rank + 1))
            tabulate(data[0], count, grid, table)
            for first in range(basis * shared, (basis + 1) * shared, width):
                stop = min(first + width, (basis + 1) * shared)
                _load_strip(power, first, stop - first, scale, strip)
                if width == 1:
                    span = _score_alone(table, strip, scores)
                else:
                    span = _contenders(table, strip, stop - first, bounds)
                    rows = slice(span[0], span[1])
                    multiply_strip(table[rows], strip, scores[rows], 0, stop - first)
                search(data, grid, scores, span, work, penalty[first:stop], status[first:stop])

    return select


_by_ml, _by_gcv = _rule(_ml_weights, _ml_slope), _rule(_gcv_weights, _gcv_slope)


# numba can cache a plain function, but not the closures above.
@kernel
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
    penalty, status = np.empty(lanes), np.zeros(lanes, np.int64)
    if isinstance(rule, str):
        _KERNELS[rule](spectrum.singular, spectrum.samples, spectrum.power, penalty, status)
    else:
        penalty[:] = rule
    return penalty, status


def score_weights(rule: str, eigen: Floats, samples: float, penalties: Floats) -> Floats:
    """The matrix that takes the powers, with r0 last, to the score at each of `penalties`."""
    table = np.empty((len(penalties), len(eigen) + 1))
    _tabulate(rule == "ml", eigen, max(samples, 1.0), penalties, table)
    return table


@kernel
def _tabulate(ml: bool, eigen: Floats, samples: float, penalties: Floats, table: Floats) -> None:
    for g in range(len(penalties)):
        if ml:
            _ml_weights(eigen, samples, penalties[g], table[g])
        else:
            _gcv_weights(eigen, samples, penalties[g], table[g])
