"""The screen's kernel: judge each sample, refit when that is due, and whiten.

Most refits change nothing that an estimate depends on. One that does is a *revision*: a new colour,
or another verdict on earlier samples. It may be made only where a channel's run starts, when all
earlier rows have been estimated. Anywhere else the channel stops, and resumes in the next run.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamreg._simd import WIDTH, load, packs, store
from streamreg._simd.jit import abs2, bare, lean_kernel
from streamreg._simd.stages import stage
from streamreg.core import outliers
from streamreg.core.outliers import bound, judge, keep_all, rescale, scale, suspicious
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.colours import Colours
from streamreg.tracker.history import ERRORS, FILLED, KEPT, RAW, UNEXPLAINED, WHITENED
from streamreg.tracker.noise.autoregression import filter_around_gaps
from streamreg.tracker.noise.colour import Target, make_white, revise_colour
from streamreg.tracker.noise.predictor import Predictors, fit_predictor, hindsight_bound
from streamreg.tracker.noise.recurrence import recurs
from streamreg.tracker.noise.span import Room, Span

NEVER = 2**62 + 2**61
_REJECT = outliers.REJECT
_KEEP = outliers.KEEP
_STEP = 1
_PULSES = 2
_LIKE_A_PULSE = 4.0  # times the squared error of one that recurs
_FIRST_FIT = 16  # samples
_LONGEST_REST = 4  # spans between two refits, while nothing changes
_COLOURED_REST = 2048  # samples between them in coloured noise, or half a span if that is more
_STRETCH = 256  # samples whose residuals are worked out together
_HINDSIGHT_PASSES = 6
_ALIKE = 100.0  # times the typical squared error of a change: a larger one is no part of it


class Plan(NamedTuple):
    rejects: bool
    whitens: bool
    window: int
    span: int
    """The most samples that a refit learns from."""
    reach: int
    """The history's."""
    patience: int
    free: int
    cycles: Floats
    """Each tone's frequency, in cycles per nominal sample."""
    sample_rate: float
    intervals: Floats
    """At which a pulse that recurs belongs to a tone."""


class Marks(NamedTuple):
    """Sample indices and counts, for each channel."""

    position: Ints
    """The next sample to judge."""
    since: Ints
    """Where the signal as it is now began, or `NEVER` before its first sample."""
    newest: Ints
    """The latest sample that was not missing."""
    fitted: Ints
    due: Ints
    """The sample before which the next refit comes."""
    suspect: Ints
    """Where the latest run of outliers began."""
    changed: Ints
    """`_STEP` or `_PULSES` if that run has proved to be signal, until the next refit; or 0."""
    latest_change: Ints
    """Where it began, or `since` if there has been none after that."""
    rejected: Ints
    """How many samples are left out."""
    revised: Ints
    """1 if the last run began with a revision."""


class Work(NamedTuple):
    plan: Plan
    marks: Marks
    gates: Floats
    predictors: Predictors
    colours: Colours
    room: Room


class Tape(NamedTuple):
    """The arrays of a `History` and its `Design`."""

    versions: Array
    offset: int
    times: Floats
    rows: Array
    rows_offset: int


@lean_kernel
def sift(work: Work, tape: Tape, stop: int) -> bool:
    """Take each channel as far towards `stop` as it may go.

    Returns whether all got there, with no revision and no sample rejected.
    """
    marks = work.marks
    calm = True
    for channel in range(len(marks.position)):
        start = marks.position[channel]
        rejected = marks.rejected[channel]
        marks.revised[channel] = 0
        now = start
        while now < stop:
            if now >= marks.due[channel] and not _refit(work, tape, channel, now, now == start):
                break
            now = _judge(work, tape, channel, now, min(stop, marks.due[channel], now + _STRETCH))
        revised = marks.revised[channel]
        most = len(work.room.lower) - 1
        _whiten(work, tape, channel, start - work.plan.reach + most if revised else start, now)
        marks.position[channel] = now
        calm = calm and now == stop and not revised and marks.rejected[channel] == rejected
    return calm


@bare
def _whiten(work: Work, tape: Tape, channel: int, start: int, stop: int) -> None:
    taps = work.colours.whitening[channel, : work.colours.order[channel] + 1]
    kept = tape.versions[KEPT, channel]
    for first in range(start - tape.offset, stop - tape.offset, WIDTH):
        count = stop - tape.offset - first
        value = load(kept, (first, count))
        for i in range(1, len(taps)):
            value += taps[i] * load(kept, (first - i, count))
        store(tape.versions, WHITENED, channel, (first, count), value)


@bare
def _subtract_fit(
    work: Work, tape: Tape, channel: int, version: int, start: int, stop: int
) -> None:
    """Fill in what the predictor's columns leave of one version of the samples."""
    coefficients = work.predictors.coefficients[channel]
    for first in range(start, stop, WIDTH):
        at = first - tape.offset, stop - first
        value = load(tape.versions, version, channel, at)
        for k in range(len(coefficients)):
            value -= coefficients[k] * load(tape.rows, k, (first - tape.rows_offset, stop - first))
        store(tape.versions, UNEXPLAINED, channel, at, value)


@bare
def _predict_around_gaps(work: Work, tape: Tape, channel: int, now: int) -> tuple[Any, float]:
    """A sample's prediction from those of its lags that were kept, and that one's spread."""
    predictors = work.predictors
    place = now - tape.offset
    depth = predictors.depth[channel]
    earlier = tape.versions[UNEXPLAINED, channel, place - depth : place]
    taps = work.room.filters[0]
    covariance = predictors.covariance[channel]
    variance = filter_around_gaps(
        covariance, earlier, predictors.order[channel], work.room.lower, taps
    )
    prediction = 0.0
    for k in range(len(tape.rows)):
        prediction += predictors.coefficients[channel, k] * tape.rows[k, now - tape.rows_offset]
    for lag in range(1, depth + 1):
        if taps[lag] != 0:
            prediction -= taps[lag] * earlier[depth - lag]
    # What the lags no longer predict may be a drift, which has gone on since the fit.
    fitted = work.marks.fitted[channel]
    age = (now - fitted) / min(max(fitted - work.marks.since[channel], _FIRST_FIT), work.plan.span)
    excess = max(variance / predictors.innovation[channel] - 1, 0.0)
    return prediction, 1 + excess * (1 + 2 * age) ** 2


@stage
def _pass_gap(work: Work, tape: Tape, channel: int, now: int) -> None:
    """Fill in a missing sample, unless its gap is too long for that."""
    marks = work.marks
    length = now - marks.newest[channel]
    if work.predictors.expected[channel] and length < len(work.room.lower):
        prediction, _ = _predict_around_gaps(work, tape, channel, now)
        tape.versions[FILLED, channel, now - tape.offset] = prediction
    if length >= work.plan.span and marks.since[channel] != NEVER:
        marks.due[channel] = now + 1


@stage
def _judge(work: Work, tape: Tape, channel: int, start: int, stop: int) -> int:
    """Judge samples until `stop`, or until a refit is due. Returns where it stopped."""
    plan = work.plan
    marks = work.marks
    gate = work.gates[channel]
    versions = tape.versions
    raw = versions[RAW, channel]
    unexplained = versions[UNEXPLAINED, channel]
    taps = work.predictors.filter[channel, : work.predictors.order[channel] + 1]
    expected = work.predictors.expected[channel]
    earliest = marks.fitted[channel] + plan.span // 4
    left_out = start - len(taps)
    _subtract_fit(work, tape, channel, RAW, start, stop)
    # Packs lie at fixed indices, and the scale is checked at their ends, whatever the chunking.
    for boundary in packs(start, stop):
        first = max(boundary, start)
        last = min(boundary + WIDTH, stop)
        at = first - tape.offset, last - first
        store(versions, KEPT, channel, at, load(raw, at))
        store(versions, FILLED, channel, at, load(raw, at))
        errors = load(unexplained, at)
        for lag in range(1, len(taps)):
            errors += taps[lag] * load(unexplained, (at[0] - lag, at[1]))
        store(versions, ERRORS, channel, at, errors if expected else 0 * errors)
        before = load(raw, (at[0] - 1, at[1]))
        if expected and at[1] == WIDTH and keep_all(gate, load(raw, at), before, errors):
            marks.newest[channel] = last - 1
            first = last
        for now in range(first, last):
            place = now - tape.offset
            sample = raw[place]
            if sample.real != sample.real:
                _pass_gap(work, tape, channel, now)
            elif expected:
                marks.newest[channel] = now
                prediction = sample - versions[ERRORS, channel, place]
                spread = 1.0
                if prediction.real != prediction.real or now - left_out < len(taps):
                    prediction, spread = _predict_around_gaps(work, tape, channel, now)
                    versions[ERRORS, channel, place] = sample - prediction
                if _is_outlier(work, tape, channel, now, prediction, spread) and plan.rejects:
                    _leave_out(work, tape, channel, place, prediction)
                    left_out = now
            else:
                marks.newest[channel] = now
                if marks.since[channel] == NEVER:
                    marks.since[channel] = now
                    marks.latest_change[channel] = now
                    marks.due[channel] = now + _FIRST_FIT
            if marks.due[channel] <= now + 1:
                return now + 1
        checked = expected > 0 and last == boundary + WIDTH and last > earliest
        if checked and not suspicious(gate) and not 0.4 * expected < scale(gate) < 2 * expected:
            marks.due[channel] = last
            return last
    return stop


@bare
def _is_outlier(
    work: Work, tape: Tape, channel: int, now: int, prediction: Any, spread: float
) -> bool:
    """Judge a sample. If it shows earlier outliers to have been signal, a refit falls due."""
    marks = work.marks
    gate = work.gates[channel]
    raw = tape.versions[RAW, channel]
    place = now - tape.offset
    if abs2(raw[place] - prediction) > spread * bound(gate):
        reach = recurs(raw, tape.versions[ERRORS, channel], place, work.plan.intervals)
        if reach:
            marks.latest_change[channel] = now
            limit = _LIKE_A_PULSE * abs2(raw[place] - prediction)
            if _rejected_within(tape, channel, now - reach, now, limit):
                marks.suspect[channel] = now - reach
                marks.changed[channel] = _PULSES
                marks.due[channel] = now + 1
            return False
    under_way = suspicious(gate)
    verdict = judge(gate, raw[place], prediction, spread, work.plan.patience, raw.itemsize == 8)
    if verdict != _KEEP and not under_way:
        marks.suspect[channel] = now
    elif verdict != _KEEP and not suspicious(gate):
        marks.changed[channel] = _STEP
        marks.due[channel] = now + 1
    return bool(verdict == _REJECT)


@bare
def _rejected_within(tape: Tape, channel: int, start: int, stop: int, limit: float) -> bool:
    """Whether a sample in that range was rejected for a squared error under the limit."""
    versions = tape.versions
    for place in range(start - tape.offset, stop - tape.offset):
        error = versions[RAW, channel, place] - versions[FILLED, channel, place]
        if np.isnan(versions[KEPT, channel, place].real) and abs2(error) < limit:
            return True
    return False


@bare
def _leave_out(work: Work, tape: Tape, channel: int, place: int, prediction: Any) -> None:
    tape.versions[KEPT, channel, place] = np.nan
    tape.versions[UNEXPLAINED, channel, place] = np.nan
    tape.versions[FILLED, channel, place] = prediction
    work.marks.rejected[channel] += 1


@bare
def _forget(work: Work, channel: int) -> None:
    """Become as before the first sample."""
    work.gates[channel].fill(0)
    work.predictors.expected[channel] = 0
    work.predictors.order[channel] = 0
    work.marks.since[channel] = NEVER
    work.marks.due[channel] = NEVER
    work.marks.changed[channel] = 0
    make_white(work.colours, channel)


@bare
def _accept_change(work: Work, tape: Tape, channel: int, now: int) -> None:
    """Put back the samples that a change began with, and learn from them on."""
    marks = work.marks
    start = max(marks.suspect[channel], now - work.plan.span)
    raw = tape.versions[RAW, channel]
    kept = tape.versions[KEPT, channel]
    filled = tape.versions[FILLED, channel]
    logs = 0.0
    count = 0
    for place in range(start - tape.offset, now - tape.offset):
        square = abs2(raw[place] - filled[place])
        if square > 0 and raw[place] != raw[place - 1]:
            logs += math.log(square)
            count += 1
    # Spikes and fill values amid the change stay out.
    limit = _ALIKE * math.exp(logs / count) if count else 0.0
    if marks.changed[channel] == _PULSES:
        limit = _LIKE_A_PULSE * abs2(tape.versions[ERRORS, channel, now - 1 - tape.offset])
    for place in range(start - tape.offset, now - tape.offset):
        if np.isnan(kept[place].real) and abs2(raw[place] - filled[place]) <= limit:
            kept[place] = raw[place]
            filled[place] = raw[place]
            marks.rejected[channel] -= 1
            marks.revised[channel] = 1
    # Changes that follow one another closely are the signal's nature.
    if start - marks.latest_change[channel] >= max(work.plan.window, 4 * _FIRST_FIT):
        marks.since[channel] = start
    marks.latest_change[channel] = max(marks.latest_change[channel], start)
    marks.changed[channel] = 0


@stage
def _refit_predictor(work: Work, tape: Tape, channel: int, now: int, may_revise: bool) -> bool:
    """Returns False if it needs a revision that it may not make."""
    plan = work.plan
    marks = work.marks
    predictors = work.predictors
    span = _span(work, tape, channel, now)
    young = now - marks.since[channel] <= plan.span
    for _ in range(_HINDSIGHT_PASSES):
        floor = fit_predictor(span, work.room, predictors, channel)
        if not (plan.rejects and young) or marks.latest_change[channel] > marks.since[channel]:
            break
        limit = hindsight_bound(span, work.room, floor, predictors.freedom[channel])
        if limit == math.inf:
            break
        if not may_revise:
            return False
        marks.revised[channel] = 1
        for t in range(len(span.samples)):
            if abs2(work.room.residual[t]) > limit:
                place = now - len(span.samples) + t - tape.offset
                tape.versions[ERRORS, channel, place] = work.room.residual[t]
                _leave_out(work, tape, channel, place, span.samples[t] - work.room.residual[t])
    _subtract_fit(work, tape, channel, KEPT, now - len(work.room.lower) + 1, now)
    return True


@bare
def _span(work: Work, tape: Tape, channel: int, now: int) -> Span:
    start = max(now - work.plan.span, min(work.marks.since[channel], now))
    samples = tape.versions[KEPT, channel, start - tape.offset : now - tape.offset]
    return Span(samples, tape.rows, start - tape.rows_offset, work.plan.free)


@stage
def _refit(work: Work, tape: Tape, channel: int, now: int, may_revise: bool) -> bool:
    """Returns False, having changed nothing that lasts, if it may not make a revision it needs."""
    plan = work.plan
    marks = work.marks
    forgets = now - marks.newest[channel] > plan.span or marks.since[channel] == NEVER
    if (forgets or marks.changed[channel]) and not may_revise:
        return False
    if forgets:
        _forget(work, channel)
        marks.revised[channel] = 1
        return True
    if marks.changed[channel]:
        _accept_change(work, tape, channel, now)
    span = _span(work, tape, channel, now)
    length = len(span.samples)
    settled = length == plan.span
    count = 0
    for sample in span.samples:
        count += sample.real == sample.real
    if count >= max(_FIRST_FIT - 4, length // 8):
        if not _refit_predictor(work, tape, channel, now, may_revise):
            return False
        pace = 1.0
        if len(tape.times):
            times = tape.times[now - length - tape.offset : now - tape.offset]
            pace = (times[-1] - times[0]) * plan.sample_rate / (length - 1)
        target = Target(plan.cycles, pace, plan.window, settled)
        if plan.whitens and revise_colour(
            span, work.room, target, work.colours, channel, may_revise
        ):
            if not may_revise:
                return False
            marks.revised[channel] = 1
        gate = work.gates[channel]
        expected = work.predictors.expected[channel]
        if not settled or scale(gate) < expected / 2:
            worth = min(work.predictors.freedom[channel] / 2, 32.0)
            rescale(gate, expected, worth, span.samples.itemsize == 8)
    rest = max(length // 2, _FIRST_FIT // 2)
    if settled and not marks.revised[channel] * may_revise:
        longest = _LONGEST_REST * plan.span
        if work.colours.carry_order[channel]:
            longest = min(longest, max(_COLOURED_REST, rest))
        rest = min(max(2 * (now - marks.fitted[channel]), rest), longest)
    marks.fitted[channel] = now
    marks.due[channel] = now + rest
    return True
