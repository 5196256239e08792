"""A vector autoregression, which forecasts each component from the past of the strongest ones.

A path has one Doppler shift in all components, so each knows something of the others' future. The
lags are first reduced to the few patterns in time that the components have in common. Each horizon
has its own ridge fit, with λ by generalised cross-validation (Golub, Heath and Wahba, 1979).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg._simd.jit import kernel
from streamreg.core.types import Array, Ints
from streamreg.forecast.plan import by_rows
from streamreg.forecast.prediction_filter import fit_around_holes
from streamreg.linalg.eigen import eigen
from streamreg.linalg.spectrum import squared

LAGS = 24
_PATTERNS = 8
_MOST_INPUTS = 12  # components
_ROWS_A_TERM = 4
_PENALTIES = np.logspace(-2, 6, 17)  # over the energy of a column of noise
_CAUTION = 1.4  # Kim and Gu's (2004) factor on the degrees of freedom


def _stretches(components: Array, inputs: int) -> Array:
    """(time, inputs, lags), from the row that ends the first whole stretch."""
    return sliding_window_view(components[:, :inputs], LAGS, axis=0)


def fit_vector(components: Array, horizons: Ints, real: bool) -> Array:
    """Taps (inputs, lags, horizons, rank) from components (time, rank). NaN gives no forecast."""
    (count, rank) = components.shape
    inputs = min(rank, _MOST_INPUTS)
    taps = np.full((inputs, LAGS, len(horizons), rank), np.nan, complex)
    served = (horizons > 0) & (horizons <= count // 4)
    if rank < 2 or not served.any() or count < 2 * LAGS:
        return taps
    ends = np.arange(LAGS - 1, count - horizons[served].max())
    sources = components[:, :inputs].T.copy()
    if np.isnan(sources[0]).any():
        _fill_holes(sources)
    lost = np.append(0, np.cumsum(np.isnan(sources).any(axis=0)))
    targets = components[ends[:, None] + horizons[served]].reshape(len(ends), -1)
    whole = (lost[ends + 1] == lost[ends + 1 - LAGS]) & ~np.isnan(targets).any(axis=1)
    patterns = min(int(whole.sum()) // (_ROWS_A_TERM * inputs), _PATTERNS)
    if patterns < 2:
        return taps
    past = _stretches(sources.T, inputs)[np.flatnonzero(whole)]
    targets = targets[whole]
    if real:
        past = past.real
        targets = targets.real
    some = past[::4].reshape(-1, LAGS)
    shapes = eigen(some.conj().T @ some)[1][:patterns].T
    design = (past.reshape(-1, LAGS) @ shapes).reshape(len(past), -1)
    coefficients = _ridge(design, targets).reshape(inputs, patterns, -1)
    taps[:, :, served] = (shapes @ coefficients).reshape(inputs, LAGS, -1, rank)
    return taps


@kernel
def _fill_holes(series: Array) -> None:
    """In each of (series, time), if they would leave few whole stretches."""
    for values in series:
        present = values == values
        for t in range(len(values)):
            values[t] = values[t] if present[t] else 0
        fit_around_holes(values, present, LAGS)
        for t in range(len(values)):
            values[t] = values[t] if present[t] else np.nan


def _ridge(design: Array, targets: Array) -> Array:
    count = len(design)
    adjoint = design.conj().T
    (energies, rows) = eigen(adjoint @ design)
    along = rows.conj() @ (adjoint @ targets)
    penalties = count * _PENALTIES
    inverse = 1 / (energies + penalties[:, None])
    kept = energies * inverse
    residuals = squared(targets).sum(axis=0) - (inverse * (2 - kept)) @ squared(along)
    scores = residuals / (count - _CAUTION * kept.sum(axis=1))[:, None] ** 2
    return np.asarray(rows.T @ (along * inverse[scores.argmin(axis=0)].T))


def bridge_vector(taps: Array, components: Array, rows: Ints) -> None:
    """Fill these rows, which have `LAGS` before them, by taps (inputs, lags, rank) for one step."""
    one_step = taps.reshape(len(taps) * LAGS, -1)
    for row in rows.tolist():
        components[row] = components[row - LAGS : row, : len(taps)].T.ravel() @ one_step


def run_vector(taps: Array, components: Array) -> Array:
    """Forecasts (time, horizons, rank) from all but the first `LAGS - 1` rows of components."""
    past = _stretches(components, len(taps)).reshape(-1, len(taps) * LAGS)
    made = by_rows(np.ascontiguousarray(past), taps.reshape(past.shape[1], -1))
    return made.reshape(len(past), *taps.shape[2:])
