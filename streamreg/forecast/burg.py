"""The short linear predictor that samples are screened against, fitted by Burg's (1975) method.

It coasts through what is left out, and knows how much that widens its error.
"""

from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Floats, Ints

LINE = 128
"""Samples that it is fitted to."""
FINEST = 1e-6
"""Of the line's variance: a smaller error depends on the fit more than on the data."""
_ORDER = 8
_STRIDE = 64  # samples between its fits
_COASTING = 64  # steps ahead that it can look

AGE = 0
"""Samples taken, or 0 before the first."""
_GAP = 1  # samples left out since one was kept
LEVEL = 0
VARIANCE = 1
MOTION = 2
"""The mean squared change from one sample to the next."""
MISFIT = 3
"""The taps' mean squared error at one end of the line: the better, as a step may spoil one."""


class ShortPredictor(NamedTuple):
    """Of one channel. That of a stream has an axis of channels first."""

    line: Array
    """A ring by age, with predictions in place of what was left out."""
    holes: Array
    """Beside `line`: where those are."""
    taps: Array
    """Newest first."""
    spreads: Floats
    """The variance of a prediction from so many more steps back, over that of one step."""
    counts: Ints
    """`AGE` and `_GAP`."""
    moments: Array
    """The line's `LEVEL`, `VARIANCE`, `MOTION` and `MISFIT`, at the last fit."""


def new_predictors(channels: int) -> ShortPredictor:
    return ShortPredictor(
        np.zeros((channels, LINE), complex),
        np.zeros((channels, LINE), bool),
        np.zeros((channels, _ORDER), complex),
        np.zeros((channels, _COASTING)),
        np.zeros((channels, _GAP + 1), np.int64),
        np.zeros((channels, MISFIT + 1), complex),
    )


@bare
def begin(predictor: ShortPredictor, sample: complex) -> None:
    """Start afresh, by holding this sample."""
    for k in range(len(predictor.moments)):
        predictor.moments[k] = 0
    for k in range(LINE):
        predictor.line[k] = sample
        predictor.holes[k] = False
    for k in range(_ORDER):
        predictor.taps[k] = 1.0 if k == 0 else 0.0
    for k in range(_COASTING):
        predictor.spreads[k] = k + 1
    predictor.counts[AGE] = 1
    predictor.counts[_GAP] = 0


@bare
def predict(predictor: ShortPredictor) -> tuple[complex, float]:
    """The next sample, and its error's variance over that with nothing left out."""
    gap = predictor.counts[_GAP]
    newest = predictor.counts[AGE] - 1
    if gap >= _COASTING:
        return predictor.line[newest % LINE], 2 * predictor.spreads[-1]
    level = predictor.moments[LEVEL]
    prediction = level
    spread = predictor.spreads[gap]
    for k in range(_ORDER):
        place = (newest - k) % LINE
        prediction += predictor.taps[k] * (predictor.line[place] - level)
        if k > gap and predictor.holes[place]:
            spread += abs2(predictor.taps[k])
    return prediction, spread


@bare
def append(predictor: ShortPredictor, value: complex, left_out: bool) -> bool:
    """Take a sample, or its prediction if it was left out. Says whether a refit is due."""
    counts = predictor.counts
    place = counts[AGE] % LINE
    predictor.line[place] = value
    predictor.holes[place] = left_out
    counts[_GAP] = counts[_GAP] + 1 if left_out else 0
    counts[AGE] += 1
    age = counts[AGE]
    return bool((age % _STRIDE == 0 or age == 16 or age == 32) and counts[_GAP] < _ORDER)


@bare
def mostly_zero(predictor: ShortPredictor) -> bool:
    balance = 0
    for k in range(LINE):
        if not predictor.holes[k]:
            balance += 1 if predictor.line[k] == 0 else -1
    return balance > 0


@bare
def largest_kept(predictor: ShortPredictor) -> float:
    """The largest square in the line, but for what was left out."""
    largest = 0.0
    for k in range(LINE):
        if not predictor.holes[k]:
            largest = max(largest, abs2(predictor.line[k]))
    return largest


@bare
def refit(predictor: ShortPredictor, spare: Array) -> int:
    """Fit the line, and count its samples. `spare` has room for two lines."""
    age = predictor.counts[AGE]
    count = min(age, LINE)
    forward = spare[0]
    backward = spare[1]
    level = 0j
    for t in range(count):
        forward[t] = predictor.line[(age - count + t) % LINE]
        level += forward[t] * (1 / count)
    energy = 0.0
    motion = 0.0
    for t in range(count):
        forward[t] -= level
        motion += abs2(forward[t] - forward[t - 1]) if t else 0.0
        backward[t] = forward[t]
        energy += abs2(forward[t])
    predictor.moments[LEVEL] = level
    predictor.moments[VARIANCE] = energy / count
    predictor.moments[MOTION] = motion / count
    _burg(forward[:count], backward[:count], FINEST**2 * energy, predictor.taps)
    early = 0.0
    late = 0.0
    for t in range(_ORDER):
        early += abs2(forward[_ORDER + t]) / _ORDER
        late += abs2(forward[count - 1 - t]) / _ORDER
    predictor.moments[MISFIT] = min(early, late)
    response = spare[0]
    total = 0.0
    for t in range(_COASTING):
        value = 0j if t else 1 + 0j
        for k in range(min(t, _ORDER)):
            value += predictor.taps[k] * response[t - 1 - k]
        response[t] = value
        total += abs2(value)
        predictor.spreads[t] = total
    return int(count)


@bare
def _burg(forward: Array, backward: Array, floor: float, taps: Array) -> None:
    """From two copies of the samples, which become the prediction errors in each direction."""
    count = len(forward)
    for k in range(len(taps)):
        taps[k] = 0
    for m in range(min(len(taps), count // 8)):
        later = forward[m + 1 :]
        cross = 0j
        energy = 0.0
        for t in range(len(later)):
            cross += later[t] * backward[t].conjugate()
            energy += abs2(later[t]) + abs2(backward[t])
        if not energy > floor:
            return
        reflection = cross * (2 / energy)
        for t in range(len(later)):
            error = later[t]
            later[t] = error - reflection * backward[t]
            backward[t] -= reflection.conjugate() * error
        for k in range((m + 1) // 2):
            low = taps[k]
            high = taps[m - 1 - k]
            taps[k] = low - reflection * high.conjugate()
            taps[m - 1 - k] = high - reflection * low.conjugate()
        taps[m] = reflection
