"""The one rule that tells spikes, bursts and fill values from real changes.

An estimator predicts each sample from the earlier ones that it kept, and asks `judge`. A sample is
an outlier if its error is beyond what Student's t allows on the recent errors' scale. Outliers that
keep coming, or that build up from the noise, are a change in the signal and are let through.

All that the rule remembers of a stream is its *gate*: `GATE_SIZE` floats, which start as zeros.
"""

import math

import numpy as np

from streamreg._simd import WIDTH, Pack, get, least, total, where
from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Floats

KEEP = 0
REJECT = 1
CHANGE = 2
"""Keep the sample. The outliers just before it were the start of a step, a sag or an onset."""

GATE_SIZE = 20
(
    _SCALE,  # the mean of recent squared errors, each over its spread
    _COUNT,  # how many errors that mean is worth
    _LIMIT,  # the multiple of the scale beyond which an error is an outlier
    _QUIET,  # how many errors in a row were far below the scale
    _QUIET_SUM,
    _QUANTUM,  # the square of the least step between two samples
    _FLAT,  # counts down from the last kept sample that was equal to the one before
    _SUSPICION,  # outliers in the present run, less a share of its other samples
    _RUN_COUNT,
    _RUN_LOGS,
    _RUN_ERRORS,
    _RUN_SWINGS,
    _RUN_CROSS,  # this one and the rest are complex, and take two places
) = range(13)
_RUN_START = 14  # the run's first error, if it was not far beyond the limit
_LEVEL = 16
_LAST = 18

_MEMORY = 64
FEWEST_ERRORS = 5  # errors before any is judged
_SURPRISE = math.log(5e6)  # the odds against a Gaussian error passing the limit
_NORMAL_POINT = 27.0  # the squared normal deviate with those odds
_TINY = 0.01  # of the scale
_QUIET_RUN = 12
_SHORTEST_SAG = 6
_LEVEL_MEMORY = 256
_GENTLE = 9.0  # times the limit
_FILL = 25.0  # times the limit: a value that repeats this far out is no reading
# The weight of each lane of a pack in a mean that fades.
_SCALE_WEIGHTS = (1 - 1 / _MEMORY) ** np.arange(WIDTH - 1, -1, -1) / _MEMORY
_LEVEL_WEIGHTS = (1 - 1 / _LEVEL_MEMORY) ** np.arange(WIDTH - 1, -1, -1) / _LEVEL_MEMORY
_SCALE_FADING = (1 - 1 / _MEMORY) ** WIDTH
_LEVEL_FADING = (1 - 1 / _LEVEL_MEMORY) ** WIDTH


def patience_for(window: int) -> int:
    """How many outliers in a row make a change, for an estimate from so many samples."""
    return min(max(window // 8, 8), 64)


@bare
def threshold(count: float, real: bool) -> float:
    """The squared error, in units of a mean of `count` others, that one in five million passes.

    For real errors this is Wallace's (1959) approximation to Student's t. For complex it is exact.
    """
    if real:
        return count * math.expm1(_NORMAL_POINT * (count - 1.5) / (count - 1) ** 2)
    return count * math.expm1(_SURPRISE / count)


@bare
def scale(gate: Floats) -> float:
    """The variance of recent errors, for a spread of 1."""
    return float(gate[_SCALE])


@bare
def bound(gate: Floats) -> float:
    """The squared error beyond which a sample is an outlier, for a spread of 1."""
    if gate[_COUNT] < FEWEST_ERRORS:
        return np.inf
    # A sensor that sits on one value has no noise to show, but may flicker to the next.
    return float(gate[_LIMIT] * max(gate[_SCALE], gate[_QUANTUM] / 4 if gate[_FLAT] else 0.0))


@bare
def suspicious(gate: Floats) -> bool:
    """Whether a run of outliers is under way, which may yet prove to be a change."""
    return bool(gate[_SUSPICION] > 0)


@bare
def rescale(gate: Floats, variance: float, count: float, real: bool) -> None:
    """Start from this scale, as if from `count` errors: for when the predictor has changed."""
    gate[_SCALE] = variance
    gate[_COUNT] = min(count, _MEMORY)
    # A mean that fades is worth up to twice as many errors as its memory.
    worth = max(gate[_COUNT] * (2 if count >= _MEMORY else 1), FEWEST_ERRORS)
    gate[_LIMIT] = threshold(worth, real)
    gate[_QUIET] = 0
    gate[_QUIET_SUM] = 0


@bare
def judge(
    gate: Floats, sample: complex, prediction: complex, spread: float, patience: int, real: bool
) -> int:
    """`KEEP`, `REJECT` or `CHANGE`, for a sample that is not missing.

    `spread` is the error's variance up to a constant factor: 1 if all predictions are alike, or
    `1 + leverage` for a regression. A prediction that is not finite keeps the sample.
    """
    error = sample - prediction
    square = abs2(error) / spread
    if not square < np.inf:
        return KEEP
    limit = bound(gate)
    step = abs2(sample - _read(gate, _LAST))
    _write(gate, _LAST, sample)
    if gate[_COUNT] and step > 0 and (step < gate[_QUANTUM] or gate[_QUANTUM] == 0):
        gate[_QUANTUM] = step
    level = _read(gate, _LEVEL) if gate[_COUNT] else complex(sample)
    swing = prediction - level
    if square <= limit:
        _write(gate, _LEVEL, level + (sample - level) * (1 / _LEVEL_MEMORY))
        gate[_FLAT] = _MEMORY if step == 0 else max(gate[_FLAT] - 1, 0.0)
        # One that passes only as the run has blurred its prediction does not show the run's end.
        blurred = suspicious(gate) and square * spread > limit
        gate[_SUSPICION] = max(gate[_SUSPICION] + (1.0 if blurred else -0.25), 0.0)
        _learn(gate, square + _rounding(sample, step), real)
        return KEEP
    if step == 0 and square > _FILL * limit and gate[_FLAT] < _MEMORY:
        return REJECT
    _extend_run(gate, error, swing, square)
    if gate[_RUN_COUNT] == 1 and square < _GENTLE * limit:
        _write(gate, _RUN_START, error)
    if gate[_SUSPICION] <= patience and not _is_sag(gate) and not _builds_up(gate, error):
        _learn(gate, 4 * gate[_SCALE], real)
        return REJECT
    # A geometric mean, so that a spike amid the change does not set the scale.
    rescale(gate, 2 * math.exp(gate[_RUN_LOGS] / gate[_RUN_COUNT]), 8.0, real)
    gate[_SUSPICION] = 0
    return CHANGE if square <= bound(gate) else REJECT


@bare
def keep_all(gate: Floats, samples: Pack, before: Pack, errors: Pack) -> bool:
    """`judge` for a pack of consecutive samples with a spread of 1, if all are plainly ordinary.

    `before` has the sample before each. If it returns False, nothing has changed.
    """
    if gate[_COUNT] < _MEMORY or gate[_SUSPICION] or gate[_FLAT] or gate[_QUIET] > 2:
        return False
    steps = abs2(samples - before)
    squares = abs2(errors) + _rounding(samples, steps)
    ordinary = (steps > 0) & (squares < _SCALE_FADING * bound(gate))
    # Within the pack, the scale stays under ten times what it is now.
    tiny = where(squares < 10 * _TINY * gate[_SCALE], 1.0, 0.0)
    variance = _SCALE_FADING * gate[_SCALE] + total(squares * get(_SCALE_WEIGHTS))
    unsure = total(tiny) + gate[_QUIET] >= _QUIET_RUN or squares[WIDTH - 1] < 2 * _TINY * variance
    if unsure or total(where(ordinary, 1.0, 0.0)) < WIDTH:
        return False
    gate[_SCALE] = variance
    gate[_QUIET] = 0
    gate[_QUIET_SUM] = 0
    gate[_QUANTUM] = min(gate[_QUANTUM], least(steps)) if gate[_QUANTUM] else least(steps)
    _write(gate, _LAST, samples[WIDTH - 1])
    _write(gate, _LEVEL, _LEVEL_FADING * _read(gate, _LEVEL) + total(samples * get(_LEVEL_WEIGHTS)))
    return True


@bare
def _rounding(sample: Pack, step: Pack) -> Pack:
    """Added to each squared error, since rounding errors are far from Gaussian."""
    return 1e-16 * step + 1e-26 * abs2(sample)


@bare
def _learn(gate: Floats, square: float, real: bool) -> None:
    """Take one more squared error into the scale."""
    if square < _TINY * gate[_SCALE]:
        gate[_QUIET] += 1
        gate[_QUIET_SUM] += square
        if gate[_QUIET] >= _QUIET_RUN:
            # What raised the scale has passed, and would take long to fade.
            rescale(gate, 2 * gate[_QUIET_SUM] / _QUIET_RUN, _QUIET_RUN / 2, real)
            return
    else:
        gate[_QUIET] = 0
        gate[_QUIET_SUM] = 0
    if gate[_COUNT] >= _MEMORY:
        gate[_SCALE] += (square - gate[_SCALE]) * (1 / _MEMORY)
        return
    gate[_COUNT] += 1
    gate[_SCALE] += (square - gate[_SCALE]) / gate[_COUNT]
    gate[_LIMIT] = threshold(max(gate[_COUNT], FEWEST_ERRORS), real)


@bare
def _extend_run(gate: Floats, error: complex, swing: complex, square: float) -> None:
    if gate[_SUSPICION] == 0:
        for place in range(_RUN_COUNT, _LEVEL):
            gate[place] = 0
    gate[_SUSPICION] += 1
    gate[_RUN_COUNT] += 1
    gate[_RUN_LOGS] += math.log(square)
    gate[_RUN_ERRORS] += abs2(error)
    gate[_RUN_SWINGS] += abs2(swing)
    _write(gate, _RUN_CROSS, _read(gate, _RUN_CROSS) + error * swing.conjugate())


@bare
def _is_sag(gate: Floats) -> bool:
    """Whether the run's samples are the predicted ones at another gain, of at most 3."""
    errors = gate[_RUN_ERRORS]
    swings = gate[_RUN_SWINGS]
    coherent = abs(_read(gate, _RUN_CROSS)) > 0.95 * math.sqrt(errors) * math.sqrt(swings)
    return bool(gate[_RUN_COUNT] >= _SHORTEST_SAG and errors <= 4 * swings and coherent)


@bare
def _builds_up(gate: Floats, error: complex) -> bool:
    """Whether this error is the run's second, and carries on from a gentle first.

    A surge or a heartbeat starts so. A fault is at its full size at once.
    """
    first = _read(gate, _RUN_START)
    onward = (error * first.conjugate()).real
    grows = 1.4 * abs2(first) < onward and abs2(error) < 36 * abs2(first)
    return bool(gate[_SUSPICION] == 2 and gate[_RUN_COUNT] == 2 and grows)


@bare
def _read(gate: Floats, place: int) -> complex:
    return complex(gate[place], gate[place + 1])


@bare
def _write(gate: Floats, place: int, value: complex) -> None:
    gate[place] = value.real
    gate[place + 1] = value.imag
