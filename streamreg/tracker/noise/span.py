"""Least-squares fits of the model to the recent samples that the screen learns from."""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH, load, store, where
from streamreg._simd.jit import abs2
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.noise.algebra import add_products, cholesky, inner, solve_lower, solve_upper
from streamreg.tracker.noise.autoregression import mark_rows, sum_lags

FEWEST = 10
"""Degrees of freedom to fit a colour on."""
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
    bridged: Array
    """The samples with predictions in their short gaps, if a fit may use those; or else empty."""


class Room(NamedTuple):
    """Work space, for spans of up to `length` samples and filters of order up to `most`."""

    weights: Floats
    """(length,): 1 for a row that counts, and otherwise 0."""
    dropped: Floats
    """(length,): −1 for a row that has ceased to count."""
    residual: Array
    """(length,)."""
    whitened: Array
    """(length,)."""
    used: Ints
    """(width,): the columns in a fit."""
    products: Array
    """(width, width): the lower triangle of the Gram matrix of all columns."""
    gram: Array
    """(width, width): the factor of the Gram matrix of those in a fit."""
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
            dropped=np.zeros(length),
            residual=np.zeros(length, dtype),
            whitened=np.zeros(length, dtype),
            used=np.zeros(width, np.int64),
            products=np.zeros((width, width), dtype),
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


class SpanFit(NamedTuple):
    """Of a span, whose residual, lag covariance and marked rows are in the `Room`."""

    columns: int
    floor: float
    """The least variance to trust. A smaller one may be the jitter's doing, or rounding's."""
    depth: int
    """The covariance's greatest lag."""
    rows: int
    freedom: float
    """The rows, less the columns."""


@stage
def count_rows(weights: Floats) -> int:
    count = 0
    for weight in weights:
        count += weight > 0
    return count


@stage
def multiply_columns(span: Span, room: Room) -> int:
    """Mark the rows that were kept, fill in `room.products`, and return how many rows there are.

    If they are too few to fit the tones on, it has the unpenalised columns alone.
    """
    weights = room.weights[: len(span.samples)]
    mark_rows(span.samples, 0, 0, weights)
    count = count_rows(weights)
    size = len(span.rows) if count >= len(span.rows) + FEWEST else span.free
    room.products[:size].fill(0)
    add_products(weights, span.rows, span.start, size, room.products)
    return count


@stage
def drop_unmarked(span: Span, room: Room) -> None:
    """Take out of `room.products` the rows that were kept but lack a lag."""
    dropped = room.dropped[: len(span.samples)]
    for t, sample in enumerate(span.samples):
        dropped[t] = room.weights[t] - (sample == sample)
    add_products(dropped, span.rows, span.start, len(span.rows), room.products)


@stage
def factor_columns(span: Span, room: Room, size: int) -> None:
    """Factor the Gram matrix of the first `size` columns in `room.used`, which are in order."""
    weights = room.weights[: len(span.samples)]
    for i in range(size):
        for j in range(i + 1):
            room.gram[i, j] = room.products[room.used[i], room.used[j]]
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
def fit_columns(span: Span, room: Room, size: int) -> SpanFit:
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
    depth = depth if room.covariance[0, 0].real < math.inf else 0
    return SpanFit(size, floor, depth, rows, float(rows - size))
