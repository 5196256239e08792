"""Carrying the latest residuals on into forecasts, so that a surge or a drift does not vanish."""

import numpy as np

from streamreg._simd import WIDTH, load, store
from streamreg._simd.jit import abs2, kernel
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.colours import Colours, Corrections


def no_corrections(colours: Colours, steps: int) -> Corrections:
    """For channels that are all white so far. It shares arrays with the colours."""
    channels, length = colours.carry.shape
    return Corrections(
        coloured=np.zeros(channels),
        inverse_gains=colours.inverse_gains,
        ratios=colours.ratios,
        variance=colours.variance,
        misfit=colours.misfit,
        quietest=np.ones(channels),
        taps=np.zeros((channels, steps, length - 1), colours.carry.dtype),
        floors=np.ones((channels, 2 * steps)),
    )


def correct(corrections: Corrections, colours: Colours, channel: int, steps: Ints) -> None:
    """Bring a channel's corrections up to date with its colour."""
    order = colours.carry_order[channel]
    taps = corrections.taps[channel]
    floors = corrections.floors[channel]
    corrections.coloured[channel] = order > 0
    corrections.quietest[channel] = colours.quietest[channel]
    taps.fill(0)
    floors.fill(1)
    if order:
        floors.fill(colours.total[channel] / colours.innovation[channel])
        # Far beyond the samples that it was fitted on, the filter knows nothing.
        ahead = np.rint(steps / max(colours.pace[channel], 1e-9))
        ahead = np.where(steps > 0, np.maximum(ahead, 1), 0)
        ahead = np.where(ahead <= 2 * colours.evidence[channel], ahead, 0).astype(np.int64)
        _extrapolate(colours.carry[channel, : order + 1], ahead, taps, floors[len(steps) :])
        floors *= colours.innovation[channel] / colours.variance[channel]


def bridge_errors(colours: Colours, channel: int, missing: Array) -> Floats:
    """What the prediction in each gap adds to a fit's variance, as a share of leaving it out."""
    carry = colours.carry[channel, : colours.carry_order[channel] + 1]
    places = np.arange(len(missing))
    steps = places - np.maximum.accumulate(np.where(missing, -1, places))
    ahead = np.arange(min(steps.max(), colours.carry.shape[1]) + 1)
    variances = np.full(len(ahead), np.inf)
    _extrapolate(carry, ahead, np.empty((len(ahead), len(carry)), carry.dtype), variances)
    variances[0] = 0
    # The errors within a gap add up, and an earlier gap among the lags makes them larger.
    shares = 4 * ahead * variances * colours.innovation[channel] / colours.total[channel]
    return np.minimum(shares, 1).take(steps, mode="clip")


@kernel
def _extrapolate(carry: Array, steps: Ints, taps: Array, variances: Floats) -> None:
    """Run the autoregression forward, and note at each of `steps` its weights and its variance.

    Variances are in units of the innovation's, and come in as those of predicting 0. A step that
    would be far worse than that is left as it is.
    """
    order = len(carry) - 1
    weights = np.zeros(order + 1, carry.dtype)
    weights[0] = 1
    variance = 0.0
    for step in range(1, steps.max() + 1):
        newest = weights[0]
        variance += abs2(newest)
        for lag in range(order):
            weights[lag] = weights[lag + 1] - newest * carry[lag + 1]
        for place in range(len(steps)):
            if steps[place] == step and variance < 4 * variances[place]:
                variances[place] = variance
                for lag in range(order):
                    taps[place, lag] = weights[lag]


def carried(filled: Array, channels: Ints, ends: Ints, taps: Array, orders: Ints) -> Array:
    """The taps applied to the samples up to each of `ends`, as (steps, lanes)."""
    out = np.empty((taps.shape[1], len(channels) * len(ends)), filled.dtype)
    carry_into(filled, channels, ends, taps, orders, out)
    return out


@stage
def carry_into(
    filled: Array, channels: Ints, ends: Ints, taps: Array, orders: Ints, out: Array
) -> None:
    stride = WIDTH if ends[-1] - ends[0] < len(ends) else 1
    for slot, channel in enumerate(channels):
        for row in range(0, len(ends), stride):
            count = min(stride, len(ends) - row)
            for step in range(len(out)):
                value = 0.0
                for lag in range(orders[channel]):
                    latest = load(filled, channel, (ends[row] - lag, count))
                    value += taps[channel, step, lag] * latest
                store(out, step, (slot * len(ends) + row, count), value)
