"""The regularized linear predictor, fitted forwards and backwards in time.

This is the modified covariance method (Ulrych and Clayton, 1976), with a ridge penalty.
"""

from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import bare, dot, helper, kernel
from streamreg.core.types import Array, Ints
from streamreg.forecast.filters import Filters, bridge, centred
from streamreg.forecast.normal import fit_normal


class PredictorFit(NamedTuple):
    model: int
    """Its place among the filters, where it has a tap for each lag."""
    window: int
    dominance: float
    """As `centred` takes it."""


@kernel
def refit_predictor(
    predictor: PredictorFit, filters: Filters, history: Array, channels: Ints, stop: int
) -> None:
    """Fit the window before `stop` in some channels of `history`, which is (channels, ring)."""
    window = predictor.window
    first = filters.edges[predictor.model]
    order = filters.edges[predictor.model + 1] - first
    for c in channels:
        level = filters.levels[c, predictor.model]
        values, present, count = centred(history[c], stop, window, predictor.dominance, level)
        products, rows = _lagged_products(values, present, order + 1)
        if not count or rows < order:
            for slot in range(filters.taps.shape[1]):
                filters.taps[c, slot, first] = np.nan
            continue
        one_step = _fit(products, rows)
        _iterate(one_step, filters.horizons, filters.taps[c], first)
        for t in range(order, window):
            if not present[t]:
                values[t] = bridge(dot(one_step, values[t - order :]), 1.0)
        for age in range(1, order + 1):
            filters.lines[c, first + (stop - age) % order] = values[-age] * level[1]


@helper
def _fit(products: Array, rows: int) -> Array:
    """The taps that look one step ahead, oldest first."""
    order = len(products) - 1
    gram = np.empty((order, order), np.complex128)
    cross = np.empty(order, np.complex128)
    for i in range(order):
        cross[i] = products[i, order] + products[order - i, 0].conjugate()
        for j in range(order):
            gram[i, j] = products[i, j] + products[order - i, order - j].conjugate()
    energy = products[0, 0].real + products[order, order].real
    return fit_normal(gram, cross, energy, 2 * rows)[0]


@helper
def _lagged_products(values: Array, present: Array, size: int) -> tuple[Array, int]:
    """`Σ conj(z) z^T` over the stretches z of `size` samples with none missing, and their count."""
    out = np.zeros((size, size), np.complex128)
    turned = np.empty(len(values), np.complex128)
    for t in range(len(values)):
        turned[t] = values[t].conjugate()
    start = 0
    rows = 0
    for stop in range(len(values) + 1):
        if stop < len(values) and present[stop]:
            continue
        count = stop - start - size + 1
        if count > 0:
            _add_run(turned[start:stop], values[start:stop], count, out)
            rows += count
        start = stop + 1
    for i in range(size):
        for j in range(i):
            out[i, j] = out[j, i].conjugate()
    return out, rows


@bare
def _add_run(turned: Array, run: Array, count: int, out: Array) -> None:
    for lag in range(len(out)):
        later = run[lag:]
        total = dot(turned[:count], later)
        out[0, lag] += total
        # Along a diagonal, one product leaves and one enters.
        for i in range(len(out) - lag - 1):
            total += turned[count + i] * later[count + i] - turned[i] * later[i]
            out[i + 1, i + 1 + lag] += total


@helper
def _iterate(one_step: Array, horizons: Ints, filters: Array, first: int) -> None:
    """Feed the predictor its own forecasts. It gives none for a horizon of 0 or less."""
    order = len(one_step)
    farthest = 1
    for slot in range(len(horizons)):
        farthest = max(farthest, horizons[slot])
        filters[slot, first] = np.nan
    taps = np.empty(order, np.complex128)
    for k in range(order):
        filters[-1, first + k] = taps[k] = one_step[k]
    for step in range(1, farthest + 1):
        for slot in range(len(horizons)):
            for k in range(order if horizons[slot] == step else 0):
                filters[slot, first + k] = taps[k]
        newest = taps[order - 1]
        for k in range(order - 1, 0, -1):
            taps[k] = taps[k - 1] + newest * one_step[k]
        taps[0] = newest * one_step[0]
