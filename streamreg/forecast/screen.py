"""Marks missing samples and outliers, before any model sees them.

The verdict is that of `core.outliers`, on the error of the short predictor in `burg`. The stream's
earlier `jumps` may shorten the wait for it.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare, lean_kernel
from streamreg._simd.pinned import pin
from streamreg.core import outliers
from streamreg.core.checks import LARGEST_SAMPLE
from streamreg.core.outliers import CHANGE, KEEP, REJECT
from streamreg.core.status import OUTLIER
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast import burg, jumps
from streamreg.forecast.burg import AGE, LEVEL, MISFIT, MOTION, VARIANCE, ShortPredictor
from streamreg.forecast.jumps import RUN, SEEN, Jumps, RunEntry
from streamreg.forecast.markers import is_full_scale, is_marker
from streamreg.forecast.plan import ForecastPlan, entry_point, restore_all, saved_arrays

_FEWEST_VOTES = 4  # channels whose outliers condemn a packet
_DOUBT_KEPT = 0.7  # of an uneven step's effect, after one more sample
_WANDERING = 0.7  # a stream wanders if the predictor leaves this share of holding's squared error
_ROUGH = 0.35  # and is no waveform if it leaves this share
_WANDER_REACH = 50.0  # times its variance: the square of a step that such a stream may well take
_WORSE_FIT = 4.0
_FEWEST_PULSES = 4  # at equal intervals, to be no faults
_EVEN = np.empty(0)

MISSING, REJECTED = range(2)
TAKEN, FAULT, MAY_BE_STEP, STAYED = range(4)
"""Verdicts. All but the first reject the sample. `STAYED` is level with one that `MAY_BE_STEP`."""


class Findings(NamedTuple):
    """Both are (time, channels)."""

    verdicts: Ints
    status: Ints
    """To add to each sample's row."""


class _Work(NamedTuple):
    rejecting: bool
    real: bool
    window: int
    patience: int
    predictors: ShortPredictor
    jumps: Jumps
    gates: Floats
    """(channels, gate)"""
    absent: Ints
    """(channels,): missing samples since one was present."""
    doubts: Floats
    """(channels,): the variance that uneven times add to a prediction."""
    unreported: Array
    """(channels,): whether an outlier was rejected since the last row."""
    tally: Ints
    """How many samples were `MISSING` and `REJECTED`."""
    spare: Array
    """(2, line)"""


class _Channel(NamedTuple):
    number: int
    predictor: ShortPredictor
    jumps: Jumps


class ScreenStage:
    def __init__(
        self, plan: ForecastPlan, channels: int, hop: int, *, rejecting: bool, together: bool
    ) -> None:
        """With `together`, a packet is rejected whole if many of its channels are."""
        self.tally = np.zeros(2, np.int64)
        self._hop = hop
        self._quorum = max(_FEWEST_VOTES, channels // 3) if together else channels + 1
        self._verdicts: Ints = np.zeros((0, channels), np.int64)
        """All `TAKEN` between calls."""
        work = _Work(
            rejecting,
            plan.real,
            plan.window,
            outliers.patience_for(plan.window),
            burg.new_predictors(channels),
            jumps.new_jumps(channels),
            np.zeros((channels, outliers.GATE_SIZE)),
            np.zeros(channels, np.int64),
            np.zeros(channels),
            np.zeros(channels, bool),
            self.tally,
            np.empty((2, burg.LINE), complex),
        )
        self._work = pin(work)
        self._saved = saved_arrays(work, without=("spare",))

    def run(self, samples: Array, start: int, steps: Floats = _EVEN) -> Findings | None:
        """Write NaN over what is to be left out of complex, C-contiguous samples (time, channels).

        `steps` are the times since the samples before, in usual steps. Gives None if there is
        nothing to report.
        """
        if len(samples) > len(self._verdicts):
            self._verdicts = np.zeros(samples.shape, np.int64)
        if not self._screen(self._work, samples, start, steps, self._verdicts):
            return None
        verdicts = self._verdicts[: len(samples)].copy()
        self._verdicts[: len(samples)] = TAKEN
        rejected = verdicts != TAKEN
        outvoted = (rejected.sum(axis=1, keepdims=True) >= self._quorum) & ~np.isnan(samples)
        samples[outvoted] = np.nan
        rejected |= outvoted
        self.tally[REJECTED] += np.count_nonzero(rejected)
        return Findings(verdicts, self._flags(rejected, start))

    @cached_property
    def _screen(self) -> Callable[..., bool]:
        samples = np.empty((1, 1), complex)
        return entry_point(_screen, self._work, samples, 0, _EVEN, self._verdicts)

    def _flags(self, rejected: Array, start: int) -> Ints:
        """`OUTLIER` in each row at a hop that follows a rejected sample."""
        unreported = self._work.unreported
        rows = np.arange((-start - 1) % self._hop, len(rejected), self._hop)
        so_far = rejected.cumsum(axis=0) + unreported
        news = np.diff(so_far[np.append(rows, -1)], axis=0, prepend=0) > 0
        unreported[:] = news[-1]
        status = np.zeros(rejected.shape, np.int64)
        status[rows] = np.where(news[:-1], OUTLIER, 0)
        return status

    def continue_counts(self, old: "ScreenStage", rejected: Array) -> None:
        """Count on from another screen of the same samples, which missed those `rejected`."""
        self.tally[:] = old.tally
        self.tally[REJECTED] += np.count_nonzero(rejected)
        self._work.unreported[:] = old._work.unreported | rejected.any(axis=0)

    def get_state(self) -> State:
        return dict(self._saved)

    def set_state(self, state: State) -> None:
        restore_all(self._saved, state)
        if min(self._work.predictors.counts.min(), self._work.jumps.counts[:, SEEN].min()) < 0:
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


def come_regularly(marked: Array) -> Array:
    """For each channel of (time, channels): whether its marked runs start at equal intervals."""
    starts = marked[1:] & ~marked[:-1]
    regular = starts.sum(axis=0) >= _FEWEST_PULSES
    for channel in np.flatnonzero(regular):
        regular[channel] = not np.diff(np.flatnonzero(starts[:, channel]), 2).any()
    return np.asarray(regular)


@lean_kernel
def _screen(work: _Work, samples: Array, start: int, steps: Floats, verdicts: Ints) -> bool:
    """Says whether any sample was rejected, or one before them is still to be reported."""
    found = False
    for c in range(samples.shape[1]):
        channel = _channel(work, c)
        moments = channel.predictor.moments
        for row in range(len(samples)):
            if not abs2(samples[row, c]) <= LARGEST_SAMPLE**2:
                samples[row, c] = complex(np.nan, np.nan)
                work.tally[MISSING] += 1
            if len(steps):
                # The predictor takes samples to be even, so it errs by how far the signal moved.
                moved = (steps[row] - 1) ** 2 * moments[MOTION].real
                doubt = _DOUBT_KEPT * work.doubts[c] + moved
                work.doubts[c] = min(doubt, 4 * moments[VARIANCE].real)
            if work.rejecting and _rejects(work, channel, samples[row, c], start + row):
                verdicts[row, c] = _kind_of_outlier(channel.jumps, samples[row, c])
                samples[row, c] = complex(np.nan, np.nan)
                found = True
        found |= work.unreported[c]
    return found


@bare
def _channel(work: _Work, c: int) -> _Channel:
    every = work.predictors
    predictor = ShortPredictor(
        every.line[c],
        every.holes[c],
        every.taps[c],
        every.spreads[c],
        every.counts[c],
        every.moments[c],
    )
    (counts, errors, indices, sizes) = work.jumps
    return _Channel(c, predictor, Jumps(counts[c], errors[c], indices[c], sizes[c]))


@bare
def _rejects(work: _Work, channel: _Channel, sample: complex, index: int) -> bool:
    c = channel.number
    predictor = channel.predictor
    gate = work.gates[c]
    missing = sample != sample
    if predictor.counts[AGE] == 0:
        if missing or is_marker(sample) or _opens_at_full_scale(predictor, sample):
            return not missing
        _begin(work, channel, sample)
        return False
    (prediction, spread) = burg.predict(predictor)
    square = abs2(sample - prediction)
    limit = outliers.bound(gate) * spread
    if limit < np.inf:
        filled = square > limit and is_marker(sample)
    else:
        filled = is_marker(sample) or (is_full_scale(sample) and 4 * square > abs2(sample))
    verdict = REJECT
    if not filled and limit < square < limit + 25 * work.doubts[c]:
        verdict = KEEP
        jumps.drop_run(channel.jumps)
    elif not (missing or filled):
        error = sample - prediction
        rough = outliers.scale(gate) > _ROUGH * predictor.moments[MOTION].real
        power = abs2(predictor.moments[LEVEL]) + predictor.moments[VARIANCE].real
        entry = RunEntry(index, sample, error, outliers.bound(gate), rough, power)
        patience = jumps.patience(channel.jumps, entry, _likely_step(predictor, gate, prediction))
        patience = min(patience, work.patience)
        verdict = outliers.judge(gate, sample, prediction, spread, patience, work.real)
        if verdict == REJECT:
            _extend_run(channel, entry)
        elif channel.jumps.counts[RUN]:
            jumps.end_run(channel.jumps, error, verdict == CHANGE)

    if burg.append(predictor, prediction if verdict == REJECT else sample, verdict == REJECT):
        count = burg.refit(predictor, work.spare)
        finest = burg.FINEST * predictor.moments[VARIANCE].real
        # On a stream without noise, new taps may err far more than the old ones did.
        misfit = predictor.moments[MISFIT].real
        if outliers.scale(gate) < max(finest, misfit / _WORSE_FIT):
            outliers.rescale(gate, max(finest, misfit), count, work.real)
    work.absent[c] = work.absent[c] + 1 if missing else 0
    if work.absent[c] >= 2 * work.window:
        predictor.counts[AGE] = 0
    return filled or (verdict == REJECT and not missing and not jumps.passes(channel.jumps))


@bare
def _begin(work: _Work, channel: _Channel, sample: complex) -> None:
    for k in range(outliers.GATE_SIZE):
        work.gates[channel.number, k] = 0
    work.absent[channel.number] = 0
    work.doubts[channel.number] = 0
    burg.begin(channel.predictor, sample)
    jumps.forget(channel.jumps)


@bare
def _likely_step(predictor: ShortPredictor, gate: Floats, prediction: complex) -> float:
    """The square of the largest jump that is more likely a step than a burst."""
    wandering = outliers.scale(gate) > _WANDERING * predictor.moments[MOTION].real
    spread = max(predictor.moments[VARIANCE].real, abs2(prediction - predictor.moments[LEVEL]))
    return float(_WANDER_REACH * spread) if wandering else 0.0


@bare
def _extend_run(channel: _Channel, outlier: RunEntry) -> None:
    jumps.extend_run(channel.jumps, outlier)
    # Rainfall and rare sales are flat but for their events.
    if channel.jumps.counts[RUN] == 1 and burg.mostly_zero(channel.predictor):
        jumps.admit_event(channel.jumps, burg.largest_kept(channel.predictor))


@bare
def _opens_at_full_scale(predictor: ShortPredictor, sample: complex) -> bool:
    """Whether there has been nothing but this one value. A swing to another is a clipped signal."""
    before = predictor.line[0]
    predictor.line[0] = sample
    return is_full_scale(sample) and (sample == before or not is_full_scale(before))


@bare
def _kind_of_outlier(record: Jumps, sample: complex) -> int:
    if is_marker(sample) or is_full_scale(sample) or not jumps.may_be_step(record):
        return FAULT
    return MAY_BE_STEP if record.counts[RUN] == 1 else STAYED
