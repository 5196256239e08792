"""The regularized linear predictor of some samples, fitted forwards and backwards in time.

This is the modified covariance method (Ulrych and Clayton, 1976), with a ridge penalty. It needs
unbroken stretches. Holes that leave few are filled, as by Janssen, Veldhuis and Vries (1986).
"""

import numpy as np

from streamreg._simd.jit import abs2, bare, dot, helper
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Ints
from streamreg.forecast.normal import fit_normal

WIDEST_HOLE = 8
"""Samples. A longer one is not filled."""
_SWEEPS = 4
_FILLINGS = 2


@helper
def fit_taps(products: Array, rows: int) -> Array:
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
def fit_around_holes(values: Array, present: Array, order: int) -> Array:
    """`fit_taps` for one window, or no taps if it is too short. It may fill holes, in place."""
    products = np.empty((order + 1, order + 1), np.complex128)
    spare = np.empty(len(values), np.complex128)
    taps = spare[:0]
    known = present.copy()
    fillings = _FILLINGS if join_stretches(values, present, order) else 0
    for attempt in range(fillings + 1):
        if attempt:
            _improve_holes(values, known, present, taps, spare)
        clear(products)
        rows = add_products(values, present, spare, products)
        if rows < order:
            break
        taps = fit_taps(products, rows)
    return taps


@stage
def join_stretches(values: Array, present: Array, order: int) -> bool:
    """Draw lines across short holes and mark them present, if that doubles the rows of a fit."""
    rows = 0
    joined_rows = 0
    run = 0
    joined_run = 0
    last = -WIDEST_HOLE - 2
    for t in range(len(values)):
        if present[t]:
            run = run + 1 if t == last + 1 else 1
            joined_run = joined_run + t - last if t - last <= WIDEST_HOLE + 1 else 1
            rows += run > order
            joined_rows += min(max(joined_run - order, 0), t - last)
            last = t
    if joined_rows <= 2 * rows:
        return False
    last = -WIDEST_HOLE - 2
    for t in range(len(values)):
        if present[t]:
            for k in range(1, t - last if t - last <= WIDEST_HOLE + 1 else 0):
                values[last + k] = values[last] + (values[t] - values[last]) * (k / (t - last))
                present[last + k] = True
            last = t
    return True


@stage
def _improve_holes(values: Array, known: Array, present: Array, taps: Array, errors: Array) -> None:
    """Move each filled value in turn to where the predictor's squared errors are least."""
    order = len(taps)
    run = 0
    for t in range(len(values)):
        run = run + 1 if present[t] else 0
        errors[t] = values[t] - dot(taps, values[t - order :]) if run > order else np.nan
    for _ in range(_SWEEPS):
        for t in range(len(values)):
            if known[t] or errors[t] != errors[t]:
                continue
            stop = t + 1
            pull = errors[t]
            stiffness = 1.0
            while stop < min(t + order + 1, len(values)) and present[stop]:
                pull -= taps[t - stop].conjugate() * errors[stop]
                stiffness += abs2(taps[t - stop])
                stop += 1
            move = pull * (-1 / stiffness)
            values[t] += move
            errors[t] += move
            for later in range(t + 1, stop):
                errors[later] -= taps[t - later] * move


@bare
def clear(products: Array) -> None:
    for i in range(len(products)):
        for j in range(len(products)):
            products[i, j] = 0


@stage
def add_products(values: Array, present: Array, turned: Array, out: Array) -> int:
    """Add `Σ conj(z) z^T` over the stretches z with none missing, and count them.

    `turned` is room for the values.
    """
    size = len(out)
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
    return rows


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
def iterate(one_step: Array, horizons: Ints, filters: Array, first: int) -> None:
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
