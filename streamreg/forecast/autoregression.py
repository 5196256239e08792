"""The regularized linear predictor, fitted forwards and backwards in time."""

import numpy as np

from streamreg._jit import kernel, summing_kernel
from streamreg._types import Array, Floats, Ints
from streamreg.forecast.normal import fit_normal


def predictor_filters(values: Array, present: Array, horizons: Ints, order: int) -> Array:
    """Filters (batch, horizons, order) that iterate each window's one-step predictor."""
    products = np.zeros((len(values), order + 1, order + 1), complex)
    rows = np.zeros(len(values))
    _lagged_products(values, present, products, rows)
    products += products[:, ::-1, ::-1].conj()
    fit = fit_normal(
        products[:, :-1, :-1], products[:, :-1, -1], products[:, -1, -1].real, 2 * rows
    )
    filters = np.full((len(values), len(horizons), order), np.nan, complex)
    _iterate(fit.amplitudes, horizons, filters)
    filters[rows < order] = np.nan
    return filters


@summing_kernel
def _lagged_products(values: Array, present: Array, out: Array, rows: Floats) -> None:
    """Add up `conj(z) z^T` over every stretch z of consecutive samples with none missing."""
    length, size = values.shape[1], out.shape[1]
    for item in range(len(values)):
        start = 0
        for stop in range(length + 1):
            if stop < length and present[item, stop]:
                continue
            run, count = values[item, start:stop], stop - start - size + 1
            start = stop + 1
            if count <= 0:
                continue
            rows[item] += count
            for lag in range(size):
                later, total = run[lag:], 0j
                for t in range(count):
                    total += run[t].conjugate() * later[t]
                # Along a diagonal, one product leaves and one enters.
                for i in range(size - lag):
                    if i:
                        total += run[count + i - 1].conjugate() * later[count + i - 1]
                        total -= run[i - 1].conjugate() * later[i - 1]
                    out[item, i, i + lag] += total
                    if lag:
                        out[item, i + lag, i] += total.conjugate()


@kernel
def _iterate(coefficients: Array, horizons: Ints, out: Array) -> None:
    order, farthest = coefficients.shape[1], 1
    for horizon in horizons:
        farthest = max(farthest, horizon)
    taps = np.empty(order, np.complex128)
    for item in range(len(out)):
        one_step = coefficients[item]
        for k in range(order):
            taps[k] = one_step[k]
        for step in range(1, farthest + 1):
            for slot in range(len(horizons)):
                for k in range(order if horizons[slot] == step else 0):
                    out[item, slot, k] = taps[k]
            newest = taps[order - 1]
            for k in range(order - 1, 0, -1):
                taps[k] = taps[k - 1] + newest * one_step[k]
            taps[0] = newest * one_step[0]
