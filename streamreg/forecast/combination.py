"""Forecasts weighed by their own past errors, with intervals calibrated on the result's."""

import math
from typing import NamedTuple

import numpy as np

from streamreg._jit import abs2, helper, kernel
from streamreg._types import Array, Floats, Ints

_BLOCK = 4  # samples between two weighings
_CALIBRATE_EVERY = 32
_SHARPNESS = 4  # a weight is the mean squared error to minus this power
_EVIDENCE = 6.0  # the log likelihood ratio by which a model must beat the mean
_RECENT_BLOCKS = 8  # their errors make half of an interval's variance
_COVERAGE = 0.95
_NARROWEST = 0.8  # an outlier makes later errors look small: calibration never narrows more
_BOLDEST = 3.0  # how far from the mean a forecast goes unchecked, in the mean's RMS errors
_HUGE = 1e300


class Record(NamedTuple):
    """What is remembered for each channel and horizon. Rings go by the sample's index."""

    pending: Array
    """A ring of forecasts that await their sample: each model's, the result, and its bare std."""
    squares: Floats
    """A ring of blocks' summed squared errors: each model's, the result's, and their count."""
    ratios: Floats
    """A ring of the result's errors over their bare std; NaN where there is none."""
    weights: Floats
    figures: Floats
    """Indexed by the names below."""


_BARE, _FACTOR, _ERROR, _HOLD_ERROR, _MEAN_ERROR, _LEADER, _GAP = range(7)
NO_RECORD, NO_LEADER = -1, -2
"""In place of the leading model: no error is known yet, or no model beats the mean."""


class Combined(NamedTuple):
    """Each of shape (time, channels, horizons)."""

    prediction: Array
    prediction_std: Floats
    running_error: Floats
    hold_error: Floats
    leader: Ints


def new_record(channels: int, horizons: Ints, models: int, memory: int) -> Record:
    lanes = (channels, len(horizons))
    figures = np.tile([np.inf, 1, np.nan, np.nan, np.inf, NO_RECORD, 0], (*lanes, 1))
    return Record(
        np.full((*lanes, max(horizons.max(), 0) + 1, models + 2), np.nan, complex),
        np.zeros((*lanes, memory // _BLOCK, models + 2)),
        np.full((*lanes, memory), np.nan),
        np.zeros((*lanes, models)),
        figures,
    )


def combine(
    record: Record, forecasts: Array, own: Floats, samples: Array,
    start: int, horizons: Ints, mean: int, real: bool,
) -> Combined:  # fmt: skip
    """Combine `forecasts` (models, time, channels, horizons), made from index `start` on.

    Model 0 holds the last sample. Model `mean` is the fallback, and is scored in place of any
    with no forecast. `samples` is (channels, time), and ends where the forecasts do.
    """
    shape = forecasts.shape[1:]
    stds, errors, holds = np.empty((3, *shape))
    out = Combined(np.empty(shape, complex), stds, errors, holds, np.empty(shape, np.int64))
    _combine(*record, forecasts, own, samples, start, horizons, mean, real, *out)
    return out


@kernel
def _combine(
    pending: Array, squares: Floats, ratios: Floats, all_weights: Floats, all_figures: Floats,
    forecasts: Array, own: Floats, samples: Array, start: int, horizons: Ints, mean: int,
    real: bool, prediction: Array, std: Floats, error: Floats, hold_error: Floats, leader: Ints,
) -> None:  # fmt: skip
    models, count = forecasts.shape[0], forecasts.shape[1]
    scores, shares = np.empty(models + 2), np.ones(models + 1)
    largest = np.empty(ratios.shape[2])
    for c in range(len(samples)):
        for slot in range(len(horizons)):
            ring, sums, ratio = pending[c, slot], squares[c, slot], ratios[c, slot]
            weights, figures, horizon = all_weights[c, slot], all_figures[c, slot], horizons[slot]
            for t in range(count):
                index, place = start + t, samples.shape[1] - count + t
                block = index // _BLOCK % len(sums)
                if index % _BLOCK == 0:
                    _weigh(sums, block, mean, real, scores, weights, figures)
                    for k in range(models + 2):
                        sums[block, k] = 0.0
                if index % _CALIBRATE_EVERY == 0:
                    figures[_FACTOR] = _calibrate(ratio, horizon, real, largest)

                made, total, voting = ring[index % len(ring)], 0j, 0.0
                for k in range(models):
                    usable = abs2(forecasts[k, t, c, slot]) < _HUGE and own[k, t, c, slot] < 0.99
                    source = k if usable else mean
                    made[k] = forecasts[source, t, c, slot]
                    # A smoother has seen its target: score it as if that sample were left out.
                    shares[k] = max(1 - own[source, t, c, slot], 0.01)
                    if usable:
                        total, voting = total + weights[k] * made[k], voting + weights[k]
                trusted = figures[_LEADER] >= 0 and voting > 1e-200
                departure = total * (1 / voting) - made[mean] if trusted else 0j
                # The record says nothing of a swing far beyond those in it. It may be a spike, so
                # it is followed only as far as two samples in a row bear it out.
                limit = (_BOLDEST * figures[_MEAN_ERROR]) ** 2
                last = abs2(samples[c, place] - made[mean])
                before = abs2(samples[c, place - 1] - made[mean])
                limit = min(last, before) if last > limit and before > limit else limit
                excess = math.sqrt(abs2(departure) / limit)
                made[models] = made[mean] + departure * (1 / excess if excess > 1 else 1.0)
                newest = samples[c, place]
                figures[_GAP] = 0 if newest == newest else figures[_GAP] + 1
                # Missing samples lengthen the horizon, until the mean would do as well.
                stretched = figures[_BARE] * (1 + figures[_GAP] / max(horizon, 1))
                bare = max(figures[_BARE], min(stretched, figures[_MEAN_ERROR]))
                made[models + 1] = bare
                prediction[t, c, slot], std[t, c, slot] = made[models], bare * figures[_FACTOR]
                error[t, c, slot], hold_error[t, c, slot] = figures[_ERROR], figures[_HOLD_ERROR]
                leader[t, c, slot] = int(figures[_LEADER])

                due = ring[(index - max(horizon, 0)) % len(ring)]
                target = samples[c, place + min(horizon, 0)]
                miss, expected = abs2(target - due[models]), due[models + 1].real
                ratio[index % len(ratio)] = (
                    math.sqrt(miss) / expected if expected < _HUGE else np.nan
                )
                if miss == miss:
                    for k in range(models + 1):
                        sums[block, k] += min(abs2(target - due[k]) / shares[k] ** 2, _HUGE)
                    sums[block, models + 1] += 1


@helper
def _weigh(
    sums: Floats, oldest: int, mean: int, real: bool, scores: Floats, weights: Floats,
    figures: Floats,
) -> None:  # fmt: skip
    """Set the weights and figures from the ring of errors, in which the newer count for more."""
    blocks, models = len(sums), len(weights)
    for k in range(models + 2):
        scores[k] = 0.0
    recent = recent_mean = recent_count = concentration = 0.0
    for age in range(blocks):
        row = sums[oldest - 1 - age]
        taper = (1 - age / blocks) / (1 + age / _RECENT_BLOCKS)
        for k in range(models + 2):
            scores[k] += taper * row[k]
        concentration += taper * taper * row[models + 1]
        if age < _RECENT_BLOCKS:
            recent, recent_count = recent + row[models], recent_count + row[models + 1]
            recent_mean += row[mean]
    count, best = scores[models + 1], mean
    for k in range(models):
        best = k if scores[k] < scores[best] else best
    for k in range(models):
        weights[k] = ((scores[best] + 1e-300) / (scores[k] + 1e-300)) ** _SHARPNESS
    figures[_ERROR] = math.sqrt(scores[models] / count)
    figures[_HOLD_ERROR] = math.sqrt(scores[0] / count)
    figures[_MEAN_ERROR] = math.sqrt(max(scores[mean] / count, recent_mean / max(recent_count, 1)))
    if count == 0:
        figures[_BARE], figures[_LEADER] = np.inf, NO_RECORD
        return
    variance = scores[models] / count
    variance = (variance + recent / recent_count) / 2 if recent_count else variance
    effective = count * count / concentration * (0.5 if real else 1.0)
    figures[_BARE] = math.sqrt(variance * (1 + 2 / effective))
    evidence = effective * math.log(scores[mean] / scores[best])
    figures[_LEADER] = best if evidence > _EVIDENCE else NO_LEADER


@helper
def _calibrate(ratios: Floats, horizon: int, real: bool, largest: Floats) -> float:
    """The factor on the bare std by which the usual 95% interval would have covered 95%."""
    count = 0
    for ratio in ratios:
        count += ratio == ratio
    # Errors within a horizon of each other are alike, so the record shows less than its length.
    rank = int((1 - _COVERAGE) * (count + 1 - 2 * max(horizon, 0)))
    if rank <= 0:
        return 1.0
    for k in range(rank):
        largest[k] = 0.0
    for ratio in ratios:
        k = rank - 1
        if ratio > largest[k]:
            while k and ratio > largest[k - 1]:
                largest[k] = largest[k - 1]
                k -= 1
            largest[k] = min(ratio, 1e100)
    return max(largest[rank - 1] / (1.959964 if real else 1.730818), _NARROWEST)
