"""Two forecasts mixed in the proportion that would have given the least error lately.

Where noise makes most of the error, a far better forecast has only a slightly smaller one. So the
weight comes from a regression of one's errors on their difference (Granger and Ramanathan, 1984),
in which the noise cancels.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare, lean_kernel
from streamreg._simd.pinned import pin
from streamreg.core.status import UNPREDICTABLE
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.plan import (
    RANK,
    RUNNING_ERROR,
    STATUS,
    STD,
    ForecastPlan,
    ForecastRows,
    restore_all,
)

_BLOCK = 8  # samples between two weighings
_RECORD = 512
_RECENT_BLOCKS = 4  # their errors make half of an interval's variance
_EVIDENCE = 2.0  # the log likelihood ratio that earns a forecast its weight
_CLEAR = 4.0  # and that which shows it to be of use
_FARTHEST = 50.0  # times their usual squared distance, the rival is not believed
_SETTLING = 32  # samples that new models take to find their weights
_HUGE = 1e300

# The first three also index a row of pending forecasts.
_OWN, _RIVAL, _RESULT, _CROSS, _PAIRS, _RESULTS, _LAGGED = range(7)
_WEIGHT, _STD, _ERROR, _DISTANCE, _FOR_OWN, _FOR_RIVAL = range(6)


class _Record(NamedTuple):
    """Of one channel at one horizon. That of a stream has those two axes first."""

    pending: Array
    """(ring, 3): forecasts that await their sample, and then their errors."""
    sums: Floats
    """(ring, 7): for each block, the sums of squared errors, of own times rival, of two counts,
    and of each of the result's errors times its last."""
    figures: Floats
    """The rival's weight; the result's std and error; the mean squared distance between the two
    forecasts; and the evidence that each adds something to the other."""


class _Work(NamedTuple):
    real: bool
    horizons: Ints
    record: _Record
    compared_from: Ints
    """(channels,): the first index whose errors count."""
    spare: Floats
    """(2, 7)"""


class Rival(NamedTuple):
    prediction: Array
    """(time, channels, horizons), with NaN for none."""
    gaps: Ints
    """(time,): how many samples it has gone without."""
    rank: int = 0
    """To note in each row that it has a share of."""


class Blend:
    """Horizons of 0 or less keep their own forecast: a smoother's errors flatter it."""

    def __init__(self, plan: ForecastPlan, channels: int) -> None:
        lanes = channels, len(plan.horizons)
        blocks = min(plan.window // 2, max(_RECORD, 4 * plan.farthest)) // _BLOCK + 1
        self._record = _Record(
            np.full((*lanes, plan.farthest + 2, 3), np.nan, complex),
            np.zeros((*lanes, blocks, _LAGGED + 1)),
            np.tile([0, np.inf, np.nan, np.inf, 0, 0], (*lanes, 1)),
        )
        self._farthest = plan.farthest
        self._compared_from = np.zeros(channels, np.int64)
        spare = np.empty((2, _LAGGED + 1))
        self._work = pin(_Work(plan.real, plan.horizons, self._record, self._compared_from, spare))

    @property
    def weights(self) -> Floats:
        """The rival's, as (channels, horizons)."""
        return self._record.figures[..., _WEIGHT]

    @property
    def errors(self) -> Floats:
        """The mixture's running error, as (channels, horizons)."""
        return self._record.figures[..., _ERROR]

    def own_helps(self) -> Array:
        """For each channel: whether its own forecast clearly earns a good share, at any horizon."""
        clear = self._record.figures[..., _FOR_OWN] > _CLEAR
        return np.asarray(np.any(clear & (self.weights < 0.6), axis=1))

    def rival_suffices(self) -> Array:
        """For each channel: whether the rival clearly earns most of the weight, at all horizons."""
        clear = self._record.figures[..., _FOR_RIVAL] > _CLEAR
        return np.asarray(np.all(clear & (self.weights >= 0.6), axis=1))

    def run(self, own: ForecastRows, rival: Rival, samples: Array, start: int) -> None:
        """Replace `own` by the mixture. `samples` are (time, channels), from index `start`."""
        _blend(self._work, own[:], rival[:], samples, start)

    def compare_anew(self, channels: Array, index: int) -> None:
        """Forget how the two compared in those channels, whose own models have changed."""
        self._record.sums[channels, :, :, _OWN] = self._record.sums[channels, :, :, _RIVAL]
        self._record.sums[channels, :, :, _CROSS] = self._record.sums[channels, :, :, _RIVAL]
        self._compared_from[channels] = index + 2 * self._farthest + _SETTLING

    def leave_to_rival(self, channels: Array, errors: Floats) -> None:
        """In those channels, expect own forecasts to have these RMS errors (channels, horizons)."""
        squares = np.nan_to_num(errors[channels] ** 2)
        sums = self._record.sums[channels]
        sums[..., _OWN] = sums[..., _RIVAL] + sums[..., _PAIRS] * squares[..., None]
        sums[..., _CROSS] = sums[..., _RIVAL]
        self._record.sums[channels] = sums
        self._record.figures[channels, :, _WEIGHT] = self.weights[channels] > 0
        self._record.figures[channels, :, _DISTANCE] = np.inf

    def inherit(self, other: "Blend", nearest: Ints, convert: Callable[[Array], Array]) -> None:
        """As `Ensemble.inherit`."""
        self._record.pending[:] = convert(other._record.pending)
        self._record.sums[:] = other._record.sums[nearest]
        self._record.figures[:] = other._record.figures[nearest]

    def get_state(self) -> State:
        return {"compared_from": self._compared_from, **self._record._asdict()}

    def set_state(self, state: State) -> None:
        restore_all(self.get_state(), state)


@lean_kernel
def _blend(work: _Work, own: ForecastRows, rival: Rival, samples: Array, start: int) -> None:
    every = work.record
    for c in range(samples.shape[1]):
        for slot, horizon in enumerate(work.horizons):
            record = _Record(every.pending[c, slot], every.sums[c, slot], every.figures[c, slot])
            figures = record.figures
            for row in range(len(samples) if horizon > 0 else 0):
                index = start + row
                if index % _BLOCK == 0:
                    _weigh(record, index, horizon, work.real, work.spare)
                made = record.pending[index % len(record.pending)]
                made[_OWN] = own.prediction[row, c, slot]
                made[_RIVAL] = rival.prediction[row, c, slot]
                apart = made[_RIVAL] - made[_OWN]
                errors = own.errors[row, c, slot]
                if figures[_WEIGHT] > 0 and abs2(apart) <= _FARTHEST * figures[_DISTANCE]:
                    own.prediction[row, c, slot] += figures[_WEIGHT] * apart
                    own.marks[row, c, RANK] = rival.rank
                    stretched = figures[_STD] * (1 + rival.gaps[row] / horizon)
                    errors[STD] = max(figures[_STD], min(stretched, errors[STD]))
                    if figures[_FOR_RIVAL] > 2 * _CLEAR:
                        own.marks[row, c, STATUS] &= ~UNPREDICTABLE
                errors[RUNNING_ERROR] = figures[_ERROR]
                made[_RESULT] = own.prediction[row, c, slot]
                _score(record, samples[row, c], index, horizon, index >= work.compared_from[c])


@bare
def _score(record: _Record, target: complex, index: int, horizon: int, compared: bool) -> None:
    slot = (index - horizon) % len(record.pending)
    due = record.pending[slot]
    sums = record.sums[index // _BLOCK % len(record.sums)]
    for k in range(len(due)):
        due[k] = target - due[k]
    if abs2(due[_RESULT]) < _HUGE:
        sums[_RESULT] += abs2(due[_RESULT])
        sums[_RESULTS] += 1
        lagged = (due[_RESULT] * record.pending[slot - 1, _RESULT].conjugate()).real
        sums[_LAGGED] += lagged if abs(lagged) < _HUGE else 0.0
    own = due[_OWN] if compared else due[_RIVAL]
    if abs2(own) + abs2(due[_RIVAL]) < _HUGE:
        sums[_OWN] += abs2(own)
        sums[_RIVAL] += abs2(due[_RIVAL])
        sums[_CROSS] += (own * due[_RIVAL].conjugate()).real
        sums[_PAIRS] += 1


@bare
def _weigh(record: _Record, index: int, horizon: int, real: bool, spare: Floats) -> None:
    """Set the figures from the errors, the newer counting for more. Drop the oldest."""
    figures = record.figures
    total = spare[0]
    recent = spare[1]
    blocks = len(record.sums)
    oldest = index // _BLOCK % blocks
    for k in range(len(total)):
        total[k] = 0.0
        recent[k] = 0.0
    for age in range(blocks):
        sums = record.sums[oldest - 1 - age]
        taper = (1 - age / blocks) ** 2
        for k in range(len(total)):
            total[k] += taper * sums[k]
        for k in range(len(total) if age < _RECENT_BLOCKS else 0):
            recent[k] += sums[k]
    for k in range(len(total)):
        record.sums[oldest, k] = 0.0

    # Errors within a horizon of each other are alike, so far as they are not white noise.
    alike = min((total[_LAGGED] / (total[_RESULT] + 1e-300)) ** 2, 1.0)
    independent = total[_PAIRS] * (0.5 if real else 1.0) / (1 + alike * 2 / 3 * (horizon - 1))
    figures[_ERROR] = math.sqrt(total[_RESULT] / total[_RESULTS])
    if total[_PAIRS] == 0:
        figures[_WEIGHT] = 0.0
        figures[_FOR_OWN] = 0.0
        figures[_FOR_RIVAL] = 0.0
        return
    _choose_weight(figures, total, independent)
    variance = _mixed(total, figures[_WEIGHT]) / total[_PAIRS]
    if recent[_PAIRS]:
        variance = (variance + _mixed(recent, figures[_WEIGHT]) / recent[_PAIRS]) / 2
    figures[_STD] = math.sqrt(variance * (1 + 1 / independent))


@bare
def _mixed(sums: Floats, weight: float) -> float:
    """The squared errors that a weight would have given."""
    rest = 1 - weight
    mixed = rest**2 * sums[_OWN] + 2 * weight * rest * sums[_CROSS] + weight**2 * sums[_RIVAL]
    return float(max(mixed, 1e-15 * min(sums[_OWN], sums[_RIVAL]), 1e-300))


@bare
def _choose_weight(figures: Floats, total: Floats, independent: float) -> None:
    """A forecast that adds nothing gets none. While neither does, the weight stays."""
    distance = total[_OWN] + total[_RIVAL] - 2 * total[_CROSS]
    weight = figures[_WEIGHT]
    figures[_DISTANCE] = np.inf
    if distance > 1e-9 * total[_RIVAL]:
        weight = min(max((total[_OWN] - total[_CROSS]) / distance, 0.0), 1.0)
        figures[_DISTANCE] = max(distance, _mixed(total, weight)) / total[_PAIRS]
    least = _mixed(total, weight)
    figures[_FOR_OWN] = independent * math.log(_mixed(total, 1.0) / least)
    figures[_FOR_RIVAL] = independent * math.log(_mixed(total, 0.0) / least)
    if figures[_FOR_RIVAL] > _EVIDENCE:
        figures[_WEIGHT] = weight if figures[_FOR_OWN] > _EVIDENCE / 2 else 1.0
    elif figures[_FOR_OWN] > _EVIDENCE / 2:
        figures[_WEIGHT] = 0.0
