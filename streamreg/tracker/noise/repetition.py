"""Predicting a sample by its *copy*, the one a window earlier, where the window holds whole cycles.

Least squares is then blind to any number of harmonics, but only while no sample is lost. A short
autoregression predicts a few of them. The copy has them all.
"""

import math
from typing import Any

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.outliers import bound, scale
from streamreg.core.types import Array
from streamreg.tracker.history import KEPT, RAW
from streamreg.tracker.noise.work import Tape, Work

_VOTES = 10  # recent samples that must agree with their copies before as many disagree
_FARTHEST = 64  # samples back
_AGREEMENT = 0.1  # of the autoregression's variance
_SPREAD = 0.25  # of that variance: a copy's, if half of its squared errors are within the above


@bare
def _copy(kept: Array, place: int, window: int) -> Any:
    """Never a prediction, whose error would be handed on for as long as losses keep time."""
    latest = kept[place - window]
    return latest if latest == latest else kept[place - 2 * window]


@stage
def _repeats(kept: Array, place: int, window: int, variance: float) -> bool:
    """Whether copies have lately done far better than a prediction of this variance would."""
    close = 0
    far = 0
    for earlier in range(place - 1, place - _FARTHEST, -1):
        square = abs2(kept[earlier] - kept[earlier - window])
        close += square < _AGREEMENT * variance
        far += square >= _AGREEMENT * variance
        if max(close, far) == _VOTES:
            break
    return close == _VOTES


@stage
def copy_if_better(
    work: Work, tape: Tape, channel: int, place: int, prediction: Any, spread: float
) -> tuple[Any, float]:
    """A prediction and its spread: this one, or a copy that is better and consistent with it.

    Not for a sample that the copy would let pass: the gate must learn from one kind of error.
    """
    gate = work.gates[channel]
    kept = tape.versions[KEPT, channel]
    copy = _copy(kept, place, work.plan.window)
    narrower = max(_SPREAD * spread, 1.0)
    passes = abs2(tape.versions[RAW, channel, place] - copy) <= narrower * bound(gate)
    consistent = abs2(copy - prediction) < spread * bound(gate)
    if consistent and not passes and _repeats(kept, place, work.plan.window, spread * scale(gate)):
        return copy, narrower
    return prediction, spread


@bare
def matches_copy(work: Work, tape: Tape, channel: int, place: int) -> bool:
    """If so, it is the prediction that is at fault, as after a small spike that was let in."""
    kept = tape.versions[KEPT, channel]
    variance = scale(work.gates[channel])
    error = tape.versions[RAW, channel, place] - _copy(kept, place, work.plan.window)
    return bool(abs2(error) < variance and _repeats(kept, place, work.plan.window, variance))


@stage
def variance_of_copies(samples: Array, window: int) -> float:
    """Their mean squared error, or infinity if there are too few."""
    total = 0.0
    count = 0
    for t in range(window, len(samples)):
        square = abs2(samples[t] - samples[t - window])
        if square == square:
            total += square
            count += 1
    return total / count if count >= _VOTES else math.inf
