"""Least-squares fits of the model to the recent samples that the screen learns from."""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH, load, store, where
from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.noise.algebra import cholesky, inner, solve_lower, solve_upper
from streamreg.tracker.noise.autoregression import mark_rows, sum_lags

JITTER = 1e-12
"""Times the count of rows, what is added to a Gram matrix so that any tones can be fitted."""


class Span(NamedTuple):
    """Consecutive samples of one channel, and their rows."""

    samples: Array
    """NaN where left out."""
    rows: Array
    """As (width, time). The first sample's is at `start`."""
    start: int
    free: int
    """How many columns are unpenalised."""


class Room(NamedTuple):
    """Work space, for spans of up to `length` samples and filters of order up to `most`."""

    weights: Floats
    """(length,): 1 for a row that counts, and otherwise 0."""
    residual: Array
    """(length,)."""
    whitened: Array
    """(length,)."""
    used: Ints
    """(width,): the columns in a fit."""
    gram: Array
    """(width, width): their Gram matrix, and then its factor."""
    vector: Array
    """(width,)."""
    coefficients: Array
    """(width,)."""
    cross: Array
    """(most + 1, width): each lag of the residual, in an orthonormal basis of the tones."""
    covariance: Array
    """(most + 1, most + 1)."""
    lower: Array
    """(most + 1, most + 1)."""
    filters: Array
    """(2, most + 1)."""
    ratios: Floats
    """(width,): for each tone, the variance of its whitened amplitude over that in white noise."""
    scatter: Floats
    """(width,): that variance times the window, from whole windows; infinite for a short span."""

    @classmethod
    def sized(cls, length: int, width: int, most: int, dtype: np.dtype) -> "Room":
        return cls(
            weights=np.zeros(length),
            residual=np.zeros(length, dtype),
            whitened=np.zeros(length, dtype),
            used=np.zeros(width, np.int64),
            gram=np.zeros((width, width), dtype),
            vector=np.zeros(width, dtype),
            coefficients=np.zeros(width, dtype),
            cross=np.zeros((most + 1, width), dtype),
            covariance=np.zeros((most + 1, most + 1), dtype),
            lower=np.zeros((most + 1, most + 1), dtype),
            filters=np.zeros((2, most + 1), dtype),
            ratios=np.zeros(width),
            scatter=np.zeros(width),
        )


class Fit(NamedTuple):
    """Of a span, whose residual, lag covariance and marked rows are in the `Room`."""

    columns: int
    floor: float
    """The least variance to trust. A smaller one may be the jitter's doing, or rounding's."""
    depth: int
    """The covariance's greatest lag."""
    rows: int


@bare
def count_rows(weights: Floats) -> int:
    count = 0
    for weight in weights:
        count += weight > 0
    return count


@stage
def factor_columns(span: Span, room: Room, size: int) -> None:
    """Factor the Gram matrix of the first `size` columns in `room.used`, over the marked rows."""
    weights = room.weights[: len(span.samples)]
    for i in range(size):
        left = span.rows[room.used[i], span.start :]
        for j in range(i + 1):
            room.gram[i, j] = inner(weights, left, span.rows[room.used[j], span.start :])
    cholesky(room.gram, size, JITTER * count_rows(weights))


@stage
def take_out(span: Span, room: Room, size: int, values: Array) -> None:
    """Subtract from `values` their fit by the factored columns, which `room.vector` gets."""
    weights = room.weights[: len(values)]
    fit = room.vector[:size]
    for i in range(size):
        fit[i] = inner(weights, span.rows[room.used[i], span.start :], values)
    solve_lower(room.gram, 0, fit)
    solve_upper(room.gram, fit)
    for first in range(0, len(values), WIDTH):
        count = len(values) - first
        left = load(values, (first, count))
        for i in range(size):
            left -= fit[i] * load(span.rows, room.used[i], (span.start + first, count))
        store(values, (first, count), where(load(weights, (first, count)) > 0, left, 0.0))


@stage
def fit_columns(span: Span, room: Room, size: int) -> Fit:
    """Fit the factored columns, and mark the rows that have all their lags."""
    samples = span.samples
    residual = room.residual[: len(samples)]
    energy = 0.0
    steps = 0.0
    last = samples[0]
    for t in range(len(samples)):
        residual[t] = samples[t] if room.weights[t] else 0
        if room.weights[t]:
            energy += abs2(samples[t])
            steps += abs2(samples[t] - last) if last == last else 0.0
            last = last if last == last else samples[t]
    room.coefficients.fill(0)
    # The second pass makes up for the digits that a Gram matrix loses.
    for _ in range(2):
        take_out(span, room, size, residual)
        for i in range(size):
            room.coefficients[room.used[i]] += room.vector[i]
    spread = steps if span.free else energy
    floor = max((JITTER * spread + 1e-28 * energy) / len(samples), 1e-300)
    weights = room.weights[: len(samples)]
    depth = mark_rows(samples, len(room.lower) - 1, size, weights)
    rows = count_rows(weights)
    sum_lags(room.residual, weights, depth, 1 / max(rows, 1), room.covariance)
    return Fit(size, floor, depth if room.covariance[0, 0].real < math.inf else 0, rows)
