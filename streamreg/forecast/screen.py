"""Marks missing samples and outliers, before any model sees them.

The verdict is that of `core.outliers`, on the error of a short linear predictor that is fitted by
Burg's (1975) method and coasts through what is left out. Waiting to see whether a jump lasts costs
a forecast dearly, so some jumps pass at once: one that has come at regular intervals, any in a
stream whose jumps have lately been steps, and any in a stream that is mostly zeros.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare, lean_kernel
from streamreg._simd.pinned import pin
from streamreg.core import outliers
from streamreg.core.checks import LARGEST_SAMPLE
from streamreg.core.outliers import CHANGE, KEEP, REJECT
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.plan import Plan, restore_all

_LINE = 128  # samples that the predictor is fitted to
_ORDER = 8
_STRIDE = 64  # samples between its fits
_COASTING = 64  # steps ahead that it can look
_FINEST = 1e-6  # of the line's variance: a smaller error depends on the fit more than on the data
_STEP_PATIENCE = 12  # outliers in a row that make a step, if they are all off by about as much
_BURST_PATIENCE = 32
_TRUSTED = 2  # steps, after which a jump is taken for another
_EVENTS = 64  # jumps remembered
_COINCIDENCE = 1e-3  # the chance that jumps at random look regular
_FEWEST_VOTES = 4  # channels whose outliers condemn a packet
_DOUBT_KEPT = 0.7  # of an uneven step's effect, after one more sample
_EVEN = np.empty(0)
_OUTLIER = int(Status.OUTLIER)

MISSING, REJECTED = range(2)
(
    _AGE,  # samples since the first that was present
    _GAP,  # samples left out since one was kept
    _ABSENT,  # missing samples since one was present
    _UNREPORTED,  # whether an outlier was rejected since the last row
    _RUN,  # outliers since a sample was kept
    _ERRATIC,  # whether their errors differed
    _PASSING,  # whether they are let through
    _TRUST,
    _JUMPS,
) = range(9)
_LEVEL, _FIRST_ERROR, _LAST_ERROR, _LARGEST_STEP = range(4)
_VARIANCE = 4  # of the line
_MOTION = 5  # the mean squared change from one of its samples to the next
_DOUBT = 6  # the variance that uneven times add to a prediction


class _Channel(NamedTuple):
    """What is known of one channel. For a whole stream, each has an axis of channels first."""

    gate: Floats
    line: Array
    """A ring by age, with predictions in place of what was left out."""
    holes: Array
    """Beside `line`: where those are."""
    taps: Array
    """Newest first."""
    spreads: Floats
    """The variance of a prediction from so many more steps back, over that of one step."""
    counts: Ints
    """Indexed by `_AGE` and the names after it."""
    values: Array
    """Indexed by `_LEVEL` and the names after it."""
    jumped_at: Ints
    """A ring of the latest jumps' indices."""
    jumped_by: Array


class _Work(NamedTuple):
    rejecting: bool
    real: bool
    window: int
    patience: int
    channels: _Channel
    tally: Ints
    """How many samples were `MISSING` and `REJECTED`."""
    spare: Array
    """(2, line)"""


class Screen:
    def __init__(
        self, plan: Plan, channels: int, hop: int, *, rejecting: bool, together: bool
    ) -> None:
        """With `together`, a packet is rejected whole if many of its channels are."""
        self._channels = _Channel(
            np.zeros((channels, outliers.GATE_SIZE)),
            np.zeros((channels, _LINE), complex),
            np.zeros((channels, _LINE), bool),
            np.zeros((channels, _ORDER), complex),
            np.zeros((channels, _COASTING)),
            np.zeros((channels, _JUMPS + 1), np.int64),
            np.zeros((channels, _DOUBT + 1), complex),
            np.zeros((channels, _EVENTS), np.int64),
            np.zeros((channels, _EVENTS), complex),
        )
        self.tally = np.zeros(2, np.int64)
        self._hop = hop
        self._quorum = max(_FEWEST_VOTES, channels // 3) if together else channels + 1
        self._rejected: Array = np.zeros((0, channels), bool)
        """All false between calls."""
        patience = outliers.patience_for(plan.window)
        spare = np.empty((2, _LINE), complex)
        self._work = pin(
            _Work(rejecting, plan.real, plan.window, patience, self._channels, self.tally, spare)
        )

    def run(self, samples: Array, start: int, steps: Floats = _EVEN) -> Ints | None:
        """Write NaN over what is to be left out of complex samples (time, channels).

        `steps` are the times since the samples before, in usual steps. Gives the status to add to
        each sample's row, or None for nothing.
        """
        if len(samples) > len(self._rejected):
            self._rejected = np.zeros(samples.shape, bool)
        if not _screen(self._work, samples, start, steps, self._rejected):
            return None
        rejected = self._rejected[: len(samples)].copy()
        self._rejected[: len(samples)] = False
        outvoted = (rejected.sum(axis=1, keepdims=True) >= self._quorum) & ~np.isnan(samples)
        samples[outvoted] = np.nan
        rejected |= outvoted
        self.tally[REJECTED] += np.count_nonzero(rejected)
        return self._flags(rejected, start)

    def _flags(self, rejected: Array, start: int) -> Ints:
        """`OUTLIER` in each row at a hop that follows a rejected sample."""
        unreported = self._channels.counts[:, _UNREPORTED]
        rows = np.arange((-start - 1) % self._hop, len(rejected), self._hop)
        so_far = rejected.cumsum(axis=0) + unreported
        news = np.diff(so_far[np.append(rows, -1)], axis=0, prepend=0) > 0
        unreported[:] = news[-1]
        status = np.zeros(rejected.shape, np.int64)
        status[rows] = np.where(news[:-1], _OUTLIER, 0)
        return status

    def continue_counts(self, old: "Screen", rejected: Array) -> None:
        """Count on from another screen of the same samples, which missed those `rejected`."""
        self.tally[:] = old.tally
        self.tally[REJECTED] += np.count_nonzero(rejected)
        unreported = old._channels.counts[:, _UNREPORTED]
        self._channels.counts[:, _UNREPORTED] = unreported | rejected.any(axis=0)

    def get_state(self) -> State:
        return {"tally": self.tally, **self._channels._asdict()}

    def set_state(self, state: State) -> None:
        restore_all(self.get_state(), state)
        if self._channels.counts.min() < 0:
            raise ValueError("a count is negative")


def far_from_the_rest(samples: Array, factor: float) -> Array:
    """In hindsight: where a sample is that many times as far out as three quarters of them."""
    enough = np.count_nonzero(~np.isnan(samples), axis=0) >= 6
    far = np.zeros(samples.shape, bool)
    if not enough.any():
        return far
    some = samples[:, enough]
    distance = np.abs(some - np.nanmedian(some.real, axis=0) - 1j * np.nanmedian(some.imag, axis=0))
    # NaN sorts last.
    counts = np.count_nonzero(~np.isnan(some), axis=0)
    usual = np.sort(distance, axis=0)[(3 * counts - 1) // 4, np.arange(len(counts))]
    far[:, enough] = (distance > factor * usual) & (usual > 0)
    return far


@lean_kernel
def _screen(work: _Work, samples: Array, start: int, steps: Floats, rejected: Array) -> bool:
    """Says whether any sample was rejected, or one before them is still to be reported."""
    found = False
    every = work.channels
    for c in range(samples.shape[1]):
        channel = _Channel(
            every.gate[c],
            every.line[c],
            every.holes[c],
            every.taps[c],
            every.spreads[c],
            every.counts[c],
            every.values[c],
            every.jumped_at[c],
            every.jumped_by[c],
        )
        for row in range(len(samples)):
            if not abs2(samples[row, c]) <= LARGEST_SAMPLE**2:
                samples[row, c] = complex(np.nan, np.nan)
                work.tally[MISSING] += 1
            if len(steps):
                _note_step(channel, steps[row])
            if work.rejecting and _rejects(work, channel, samples[row, c], start + row):
                samples[row, c] = complex(np.nan, np.nan)
                rejected[row, c] = True
                found = True
        found |= channel.counts[_UNREPORTED] > 0
    return found


@bare
def _note_step(channel: _Channel, step: float) -> None:
    """The predictor takes samples to be even, so it errs by how far the signal moved otherwise."""
    values = channel.values
    doubt = _DOUBT_KEPT * values[_DOUBT].real + (step - 1) ** 2 * values[_MOTION].real
    values[_DOUBT] = min(doubt, 4 * values[_VARIANCE].real)


@bare
def _rejects(work: _Work, channel: _Channel, sample: complex, index: int) -> bool:
    counts = channel.counts
    missing = sample != sample
    if counts[_AGE] == 0:
        if missing or _is_fill(sample):
            return not missing
        _begin(channel, sample)
        return False
    (prediction, spread) = _predict(channel)
    counts[_ABSENT] = counts[_ABSENT] + 1 if missing else 0
    error = sample - prediction
    limit = outliers.bound(channel.gate) * spread
    filled = _is_fill(sample) and (abs2(error) > limit or limit == np.inf) and abs2(error) > 0
    verdict = REJECT
    if not filled and limit < abs2(error) < limit + 25 * channel.values[_DOUBT].real:
        verdict = KEEP
        counts[_RUN] = 0
    elif not (missing or filled):
        is_step = counts[_RUN] >= _STEP_PATIENCE and not counts[_ERRATIC]
        patience = 0 if is_step else min(work.patience, _BURST_PATIENCE)
        verdict = outliers.judge(channel.gate, sample, prediction, spread, patience, work.real)
        _follow_run(channel, verdict, error, index)

    place = counts[_AGE] % _LINE
    channel.line[place] = prediction if verdict == REJECT else sample
    channel.holes[place] = verdict == REJECT
    counts[_GAP] = counts[_GAP] + 1 if verdict == REJECT else 0
    counts[_AGE] += 1
    age = counts[_AGE]
    if (age % _STRIDE == 0 or age == 16 or age == 32) and counts[_GAP] < _ORDER:
        _refit(channel, work.real, work.spare)
    if counts[_ABSENT] >= 2 * work.window:
        counts[_AGE] = 0
    return filled or (verdict == REJECT and not missing and not counts[_PASSING])


@bare
def _is_fill(sample: complex) -> bool:
    """Whether it is one of the values that loggers write for no reading."""
    value = -sample.real
    nines = value == 999 or value == 9999 or value == 99999 or value == 999.9
    return nines and sample.imag == 0


@bare
def _begin(channel: _Channel, sample: complex) -> None:
    """Start afresh, by holding the last sample."""
    for k in range(len(channel.gate)):
        channel.gate[k] = 0
    for k in range(len(channel.counts)):
        channel.counts[k] = channel.counts[k] if k == _UNREPORTED else 0
    for k in range(len(channel.values)):
        channel.values[k] = 0
    for k in range(_LINE):
        channel.line[k] = sample
        channel.holes[k] = False
    for k in range(_ORDER):
        channel.taps[k] = 1.0 if k == 0 else 0.0
    for k in range(_COASTING):
        channel.spreads[k] = k + 1
    channel.counts[_AGE] = 1


@bare
def _predict(channel: _Channel) -> tuple[complex, float]:
    """The next sample, and its error's variance over that with nothing left out."""
    gap = channel.counts[_GAP]
    newest = channel.counts[_AGE] - 1
    if gap >= _COASTING:
        return channel.line[newest % _LINE], 2 * channel.spreads[-1]
    level = channel.values[_LEVEL]
    prediction = level
    spread = channel.spreads[gap]
    for k in range(_ORDER):
        place = (newest - k) % _LINE
        prediction += channel.taps[k] * (channel.line[place] - level)
        if k > gap and channel.holes[place]:
            spread += abs2(channel.taps[k])
    return prediction, spread


@bare
def _follow_run(channel: _Channel, verdict: int, error: complex, index: int) -> None:
    """Decide whether a run of outliers passes, and learn from how it ends."""
    counts = channel.counts
    values = channel.values
    alike = abs2(error - values[_LAST_ERROR]) < abs2(error) / 2
    if verdict == REJECT:
        if counts[_RUN] == 0:
            values[_FIRST_ERROR] = error
            familiar = abs2(error) < 25 * values[_LARGEST_STEP].real
            regular = _is_regular(channel, error, index)
            # Rainfall and rare sales are flat but for their events.
            regular |= counts[_JUMPS] > _TRUSTED and _mostly_zero(channel)
            counts[_PASSING] = regular or (counts[_TRUST] >= _TRUSTED and familiar)
        elif not alike:
            counts[_ERRATIC] = 1
        if abs2(error) > 25 * abs2(values[_FIRST_ERROR]):
            counts[_PASSING] = 0
        values[_LAST_ERROR] = error
        counts[_RUN] += 1
    elif counts[_RUN]:
        if (verdict == KEEP and alike) or (verdict == CHANGE and not counts[_ERRATIC]):
            counts[_TRUST] = min(counts[_TRUST] + 1, 2 * _TRUSTED)
            values[_LARGEST_STEP] = max(abs2(error), 0.9 * values[_LARGEST_STEP].real)
        else:
            counts[_TRUST] = max(counts[_TRUST] - 2, 0)
        counts[_RUN] = 0
        counts[_ERRATIC] = 0


@bare
def _mostly_zero(channel: _Channel) -> bool:
    balance = 0
    for k in range(_LINE):
        if not channel.holes[k]:
            balance += 1 if channel.line[k] == 0 else -1
    return balance > 0


@bare
def _is_regular(channel: _Channel, error: complex, index: int) -> bool:
    """Note a jump, and say if like ones came at equal intervals more often than chance allows."""
    count = min(channel.counts[_JUMPS], _EVENTS)
    alike = 0
    earliest = index
    most = 0
    for k in range(count):
        earliest = min(earliest, channel.jumped_at[k])
        if not _is_like(channel.jumped_by[k], error):
            continue
        alike += 1
        interval = index - channel.jumped_at[k]
        repeats = 1
        while interval > 1 and _jumped(channel, count, index - (repeats + 1) * interval, error):
            repeats += 1
        most = max(most, repeats)
    place = channel.counts[_JUMPS] % _EVENTS
    channel.jumped_at[place] = index
    channel.jumped_by[place] = error
    channel.counts[_JUMPS] += 1
    rate = alike / max(index - earliest, 1)
    return most > 1 and alike / most * math.pow(rate, most - 1) < _COINCIDENCE


@bare
def _is_like(one: complex, other: complex) -> bool:
    return bool(abs2(one - other) < abs2(other) / 4)


@bare
def _jumped(channel: _Channel, count: int, index: int, error: complex) -> bool:
    for k in range(count):
        if channel.jumped_at[k] == index:
            return _is_like(channel.jumped_by[k], error)
    return False


@bare
def _refit(channel: _Channel, real: bool, spare: Array) -> None:
    age = channel.counts[_AGE]
    count = min(age, _LINE)
    forward = spare[0]
    backward = spare[1]
    level = 0j
    for t in range(count):
        forward[t] = channel.line[(age - count + t) % _LINE]
        level += forward[t] * (1 / count)
    energy = 0.0
    motion = 0.0
    for t in range(count):
        forward[t] -= level
        motion += abs2(forward[t] - forward[t - 1]) if t else 0.0
        backward[t] = forward[t]
        energy += abs2(forward[t])
    channel.values[_LEVEL] = level
    channel.values[_VARIANCE] = energy / count
    channel.values[_MOTION] = motion / count
    _burg(forward[:count], backward[:count], _FINEST**2 * energy, channel.taps)
    response = spare[0]
    total = 0.0
    for t in range(_COASTING):
        value = 0j if t else 1 + 0j
        for k in range(min(t, _ORDER)):
            value += channel.taps[k] * response[t - 1 - k]
        response[t] = value
        total += abs2(value)
        channel.spreads[t] = total
    if outliers.scale(channel.gate) < _FINEST * energy / count:
        outliers.rescale(channel.gate, _FINEST * energy / count, count, real)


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
