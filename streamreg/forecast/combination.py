"""Forecasts weighed by their own past errors, for one channel and one horizon.

Nothing here rests on the errors of the result, which would prolong each sample's influence by one
more record. They are only reported.
"""

import math

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Floats, Ints

BLOCK = 4
"""Samples between two weighings."""
_SHARPNESS = 4  # a weight is the mean squared error to minus this power
_EVIDENCE = 6.0  # the log likelihood ratio by which a model must beat the mean
_CLEARLY = 2.0  # or the ratio of their errors, where the record is too short to give that
_RECENT_BLOCKS = 8  # their errors make half of an interval's variance
_FADED_BLOCKS = 128  # by this age, unless the record is longer, an error counts for nothing
_BOLDEST = 3.0  # how far from the mean a forecast goes unchecked, in the mean's RMS errors
_HUGE = 1e300

_STD, _MEAN_ERROR, _GAP, LEADER, ERROR, HOLD_ERROR = range(6)
NO_RECORD, NO_LEADER = -1, -2
"""In place of the leading model: no error is known yet, or no model beats the mean."""


def new_record(channels: int, horizons: Ints, models: int, blocks: int) -> list[Array]:
    """Arrays that lead with channels and horizons. Rings go by the sample's index.

    - `pending`, a ring of forecasts that await their sample: each model's, and the result. Once
      scored, they give way to their errors.
    - `squares`, a ring of blocks' sums: of those errors' squares, of their count, and of each
      model's error times its last.
    - `weights`, one for each model.
    - `figures`, indexed by the names above.
    """
    lanes = (channels, len(horizons))
    return [
        np.full((*lanes, max(horizons.max(), 0) + 2, models + 1), np.nan, complex),
        np.zeros((*lanes, blocks, 2 * models + 2)),
        np.zeros((*lanes, models)),
        np.tile([np.inf, np.inf, 0, NO_RECORD, np.nan, np.nan], (*lanes, 1)),
    ]


@bare
def combine(
    pending: Array, squares: Floats, weights: Floats, figures: Floats, forecasts: Array,
    own: Floats, mean: int, real: bool, history: Array, index: int, horizon: int, spare: Floats,
) -> tuple[complex, float]:  # fmt: skip
    """The forecast and its std, as sample `index` has joined the ring `history`.

    Model 0 holds the last sample. Model `mean` is the fallback, and is scored in place of any with
    no forecast. `own` is overwritten.
    """
    models = len(weights)
    block = index // BLOCK % len(squares)
    if index % BLOCK == 0:
        _weigh(squares, block, mean, real, horizon, weights, figures, spare)
    made = pending[index % len(pending)]
    total = 0j
    voting = 0.0
    fallback = forecasts[mean]
    for k in range(models):
        usable = abs2(forecasts[k]) < _HUGE and own[k] < 0.99
        made[k], own[k] = (forecasts[k], own[k]) if usable else (fallback, own[mean])
        if usable:
            total = total + weights[k] * made[k]
            voting = voting + weights[k]
    departure = total * (1 / voting) - fallback if figures[LEADER] >= 0 and voting > 1e-200 else 0j

    # The record says nothing of a swing far beyond those in it. It may be a spike, so it is
    # followed only as far as two samples in a row bear it out.
    place = index % len(history)
    limit = (_BOLDEST * figures[_MEAN_ERROR]) ** 2
    last = abs2(history[place] - fallback)
    before = abs2(history[place - 1] - fallback)
    limit = min(last, before) if last > limit and before > limit else limit
    excess = math.sqrt(abs2(departure) / limit)
    made[models] = fallback + departure * (1 / excess if excess > 1 else 1.0)

    forecast = made[models]
    slot = (index - max(horizon, 0)) % len(pending)
    _score(history[place + min(horizon, 0)], pending[slot], pending[slot - 1], own, squares[block])

    # Missing samples lengthen the horizon, until the mean would do as well.
    figures[_GAP] = 0 if history[place] == history[place] else figures[_GAP] + 1
    stretched = figures[_STD] * (1 + figures[_GAP] / max(horizon, 1))
    return forecast, max(figures[_STD], min(stretched, figures[_MEAN_ERROR]))


@bare
def _score(target: complex, due: Array, last: Array, own: Floats, sums: Floats) -> None:
    models = len(own)
    scored = abs2(target - due[-1]) >= 0
    for k in range(models + 1):
        due[k] = target - due[k] if scored else np.nan
    if not scored:
        return
    for k in range(models):
        # A smoother has seen its target: score it as if that sample were left out.
        sums[k] += min(abs2(due[k]) / max(1 - own[k], 0.01) ** 2, _HUGE)
        product = due[k].real * last[k].real + due[k].imag * last[k].imag
        sums[models + 2 + k] += product if abs(product) < _HUGE else 0.0
    sums[models] += min(abs2(due[models]), _HUGE)
    sums[models + 1] += 1


@bare
def _weigh(
    squares: Floats, oldest: int, mean: int, real: bool, horizon: int,
    weights: Floats, figures: Floats, spare: Floats,
) -> None:  # fmt: skip
    """Set the weights and figures from the errors, the newer counting for more. Drop the oldest."""
    blocks = len(squares)
    models = len(weights)
    scores = spare[0]
    recent = spare[1]
    for k in range(len(scores)):
        scores[k] = recent[k] = 0.0
    concentration = 0.0
    for age in range(blocks):
        row = squares[oldest - 1 - age]
        taper = (1 - age / max(blocks, _FADED_BLOCKS)) / (1 + age / _RECENT_BLOCKS)
        for k in range(len(row)):
            scores[k] += taper * row[k]
        for k in range(len(row) if age < _RECENT_BLOCKS else 0):
            recent[k] += row[k]
        concentration += taper * taper * row[models + 1]
    for k in range(len(scores)):
        squares[oldest, k] = 0.0
    count = scores[models + 1]
    lately = recent[models + 1]
    best = mean
    for k in range(models):
        best = k if scores[k] < scores[best] else best
    figures[ERROR] = math.sqrt(scores[models] / count)
    figures[HOLD_ERROR] = math.sqrt(scores[0] / count)
    figures[_MEAN_ERROR] = math.sqrt(max(scores[mean] / count, recent[mean] / max(lately, 1)))
    if count == 0:
        figures[_STD] = np.inf
        figures[LEADER] = NO_RECORD
        return
    effective = count * count / concentration * (0.5 if real else 1.0)
    predictable = scores[mean] > scores[best] * min(math.exp(_EVIDENCE / effective), _CLEARLY)
    # Errors within a horizon of each other are alike, so far as they are not white noise.
    leader = best if predictable else mean
    alike = min((scores[models + 2 + leader] / (scores[leader] + 1e-300)) ** 2, 1.0)
    independent = effective / (1 + alike * 2 / 3 * max(horizon - 1, 0))
    variance = voting = 0.0
    for k in range(models):
        weights[k] = ((scores[best] + 1e-300) / (scores[k] + 1e-300)) ** _SHARPNESS
        vote = weights[k] if predictable else 1.0 * (k == mean)
        error = scores[k] / count
        variance += vote * ((error + recent[k] / lately) / 2 if lately else error)
        voting += vote
    figures[_STD] = math.sqrt(variance / voting * (1 + 2 / independent))
    figures[LEADER] = best if predictable else NO_LEADER
