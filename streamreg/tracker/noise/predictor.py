"""What samples are judged by: a fit of the model, and an autoregression on what that leaves.

Only tones that the span separates well are fitted, since others extrapolate wildly. The rest lie in
narrow bands, which the autoregression predicts.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.outliers import threshold
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.noise.algebra import solve_lower
from streamreg.tracker.noise.autoregression import (
    fit_filter,
    keep_covariance,
    output_variance,
)
from streamreg.tracker.noise.span import (
    FEWEST,
    Room,
    Span,
    SpanFit,
    factor_columns,
    fit_columns,
    multiply_columns,
)

_WORST_INFLATION = 10.0  # of a fitted column's variance, by the other columns
_MOST_OUTLIERS = 0.2  # the share of a span beyond which they are signal


class Predictors(NamedTuple):
    """The first axis runs over channels."""

    coefficients: Array
    order: Ints
    filter: Array
    depth: Ints
    """The greatest lag in `covariance`."""
    covariance: Array
    innovation: Floats
    """The variance that the filter leaves of the span that it was fitted on."""
    expected: Floats
    """The variance that it should leave of later samples; 0 before the first fit."""
    freedom: Floats

    @classmethod
    def unfitted(cls, channels: int, width: int, most: int, dtype: np.dtype) -> "Predictors":
        return cls(
            coefficients=np.zeros((channels, width), dtype),
            order=np.zeros(channels, np.int64),
            filter=np.zeros((channels, most + 1), dtype),
            depth=np.zeros(channels, np.int64),
            covariance=np.zeros((channels, most + 1, most + 1), dtype),
            innovation=np.zeros(channels),
            expected=np.zeros(channels),
            freedom=np.zeros(channels),
        )


@bare
def _choose_columns(span: Span, room: Room, count: int) -> tuple[int, float]:
    """Factor the columns that extrapolate well. Returns how many, and the variance they add."""
    width = len(span.rows)
    size = width if count >= 2 * width + FEWEST else span.free
    for k in range(size):
        room.used[k] = k
    factor_columns(span, room, size)
    chosen = span.free
    added = float(span.free)
    each = 2 if span.samples.itemsize == 8 else 1
    for k in range(span.free, size):
        unit = room.vector[: size - k]
        unit.fill(0)
        unit[0] = 1
        solve_lower(room.gram, k, unit)
        inflation = 0.0
        for value in unit:
            inflation += abs2(value) * count / each
        if inflation <= _WORST_INFLATION:
            room.used[chosen] = k
            chosen += 1
            added += inflation
    if chosen < size:
        factor_columns(span, room, chosen)
    return chosen, added / count


@stage
def fit_predictor(span: Span, room: Room, predictors: Predictors, channel: int) -> SpanFit:
    size, added = _choose_columns(span, room, multiply_columns(span, room))
    fit = fit_columns(span, room, size)
    for k in range(len(span.rows)):
        predictors.coefficients[channel, k] = room.coefficients[k]
    most = fit.depth
    rows = fit.rows
    loading = fit.floor + 1e-13 * room.covariance[0, 0].real
    taps = predictors.filter[channel]
    order = fit_filter(room.covariance, most, loading, fit.freedom, room.lower, taps)
    keep_covariance(room.covariance, most, loading, predictors.covariance[channel])
    innovation = max(output_variance(predictors.covariance[channel], taps[: order + 1]), loading)
    freedom = max(rows - size - order, 1)
    predictors.order[channel] = order
    predictors.depth[channel] = most
    predictors.innovation[channel] = innovation
    predictors.expected[channel] = innovation * (rows + order) / freedom * (1 + added)
    predictors.freedom[channel] = freedom
    return fit


@bare
def _stands_alone(span: Span, room: Room, fit: SpanFit, place: int, total: float) -> bool:
    """Whether a sample is far from the fit of all the others, whose residuals it may have spoilt.

    This is its externally studentised residual. `total` is the sum of the squared residuals.
    """
    row = room.vector[: fit.columns]
    for k in range(len(row)):
        row[k] = span.rows[room.used[k], span.start + place].conjugate()
    solve_lower(room.gram, 0, row)
    share = 1.0
    for value in row:
        share -= abs2(value)
    own = abs2(room.residual[place]) / max(share, 0.1)
    variance = max(total - own, 0.0) / max(fit.freedom - 1, 1.0) + fit.floor
    return bool(own > variance * threshold(max(fit.freedom - 1, 3.0), span.samples.itemsize == 8))


@stage
def hindsight_bound(span: Span, room: Room, fit: SpanFit, freedom: float) -> float:
    """The squared residual beyond which a sample of the span is an outlier, or infinity if none is.

    This is for samples that came before there was a predictor good enough to judge them.
    """
    samples = span.samples
    real = samples.itemsize == 8
    logs = 0.0
    total = 0.0
    count = 0
    repeats = 0
    worst = 0.0
    place = 0
    for t in range(len(samples)):
        if samples[t] == samples[t]:
            square = abs2(room.residual[t])
            logs += math.log(square + fit.floor)
            total += square
            place = t if square > worst else place
            worst = max(worst, square)
            count += 1
            repeats += t > 0 and samples[t] == samples[t - 1]
    # At the span's end they may be the start of a change.
    latest = abs2(room.residual[len(samples) - 1])
    if 2 * repeats > count or latest == worst:
        return math.inf
    # A Gaussian's variance from the geometric mean of its squares, which outliers hardly move.
    variance = math.exp(logs / count) * (3.56 if real else 1.78)
    limit = variance * threshold(max(freedom * (0.35 if real else 0.5), 3.0), real)
    if not worst > limit:
        return 0.99 * worst if _stands_alone(span, room, fit, place, total) else math.inf
    beyond = 0
    for t in range(len(samples)):
        beyond += abs2(room.residual[t]) > limit
    if latest > limit or beyond > _MOST_OUTLIERS * count:
        return math.inf
    # The worst spoil the fit of the others, which are judged again without them.
    return max(limit, worst / 16)
