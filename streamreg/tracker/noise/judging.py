"""Judging each sample by its prediction from the earlier ones that were kept."""

import math
from typing import Any

from streamreg._simd import WIDTH, load, packs, store
from streamreg._simd.jit import abs2
from streamreg._simd.stages import stage
from streamreg.core.outliers import KEEP, REJECT, bound, judge, keep_all, scale, suspicious
from streamreg.tracker.history import FILLED, KEPT, RAW, UNEXPLAINED
from streamreg.tracker.noise.autoregression import filter_around_gaps
from streamreg.tracker.noise.changes import look_back
from streamreg.tracker.noise.fills import FEWEST_READINGS, is_fill, is_marker, is_never_read
from streamreg.tracker.noise.repetition import copy_if_better, matches_copy
from streamreg.tracker.noise.work import (
    FIRST_FIT,
    NEVER,
    STEP,
    Tape,
    Work,
    is_edge,
    leave_out,
    subtract_fit,
)


@stage
def _predict_around_gaps(work: Work, tape: Tape, channel: int, now: int) -> tuple[Any, float]:
    """A sample's prediction from those of its lags that were kept, and that one's spread.

    An old predictor bridges a gap badly, so a refit then falls due.
    """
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
    age = (now - fitted) / min(max(fitted - work.marks.since[channel], FIRST_FIT), work.plan.span)
    excess = max(variance / predictors.innovation[channel] - 1, 0.0)
    if work.predictors.order[channel] and now - fitted > work.plan.span:
        work.marks.due[channel] = now + 1
    spread = 1 + excess * (1 + 2 * age) ** 2
    return copy_if_better(work, tape, channel, place, prediction, spread)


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
def judge_samples(work: Work, tape: Tape, channel: int, start: int, stop: int) -> int:
    """Judge samples until `stop`, or until a refit is due. Returns where it stopped."""
    plan = work.plan
    marks = work.marks
    gate = work.gates[channel]
    versions = tape.versions
    raw = versions[RAW, channel]
    unexplained = versions[UNEXPLAINED, channel]
    taps = work.predictors.filter[channel, : work.predictors.order[channel] + 1]
    expected = work.predictors.expected[channel]
    fill = work.fills[channel]
    earliest = marks.fitted[channel] + plan.span // 4
    left_out = start - len(taps)
    subtract_fit(work, tape, channel, RAW, start, stop)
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
        before = load(raw, (at[0] - 1, at[1]))
        # The gate has not seen a known fill value, so it cannot step from one.
        whole = at[1] == WIDTH and not (fill != 0 and raw[at[0] - 1] == fill)
        if expected and whole and keep_all(gate, load(raw, at), before, errors):
            marks.newest[channel] = last - 1
            first = last
        for now in range(first, last):
            place = now - tape.offset
            sample = raw[place]
            if sample.real != sample.real:
                _pass_gap(work, tape, channel, now)
            elif expected:
                marks.newest[channel] = now
                prediction = sample - errors[now - first]
                spread = 1.0
                lacks_lags = prediction.real != prediction.real or now - left_out < len(taps)
                if lacks_lags:
                    prediction, spread = _predict_around_gaps(work, tape, channel, now)
                if _is_outlier(work, tape, channel, now, prediction, spread) and plan.rejects:
                    prediction, _ = copy_if_better(work, tape, channel, place, prediction, spread)
                    leave_out(work, tape, channel, place, prediction)
                    left_out = now
                    fill = work.fills[channel]
                elif lacks_lags:
                    look_back(work, tape, channel, now + 1, len(taps))
            else:
                marks.newest[channel] = now
                if (fill != 0 and sample == fill) or (plan.rejects and is_never_read(sample)):
                    leave_out(work, tape, channel, place, math.nan)
                if marks.since[channel] == NEVER:
                    marks.since[channel] = now
                    marks.latest_change[channel] = now
                    marks.due[channel] = now + FIRST_FIT
            if marks.due[channel] <= now + 1:
                return now + 1
        checked = expected > 0 and last == boundary + WIDTH and last > earliest
        if checked and not suspicious(gate) and not 0.4 * expected < scale(gate) < 2 * expected:
            marks.due[channel] = last
            return last
    return stop


@stage
def _is_fill(work: Work, tape: Tape, channel: int, place: int) -> bool:
    """Whether a surprise is the fill value, which one that repeats the last may prove to be."""
    start = place - work.plan.span
    raw = tape.versions[RAW, channel, start : place + 1]
    sample = raw[-1]
    if sample == 0 or sample == work.fills[channel]:
        return bool(sample != 0)
    repeats = sample == work.rhythms.began_at[channel] and sample != raw[-2]
    kept = tape.versions[KEPT, channel, start : place + 1]
    if repeats and is_fill(sample, raw, kept, work.rhythms.cycles[channel]):
        work.fills[channel] = sample
    return bool(sample == work.fills[channel])


@stage
def _is_outlier(
    work: Work, tape: Tape, channel: int, now: int, prediction: Any, spread: float
) -> bool:
    """Judge a sample. If it shows earlier outliers to have been signal, a refit falls due."""
    marks = work.marks
    gate = work.gates[channel]
    raw = tape.versions[RAW, channel]
    place = now - tape.offset
    before = tape.versions[KEPT, channel, place - 1]
    if raw[place] != before and before == raw[place - 2] and is_marker(abs(before.real)):
        # What was taken for a level may be a fill value, which a few readings will show.
        marks.due[channel] = min(marks.due[channel], now + FEWEST_READINGS)
    error = raw[place] - prediction
    surprising = abs2(error) > spread * bound(gate)
    if surprising and work.plan.rejects and _is_fill(work, tape, channel, place):
        return True
    if surprising and matches_copy(work, tape, channel, place):
        return False
    if surprising and is_edge(work, tape, channel, (now - work.plan.span, now), error):
        return False
    under_way = suspicious(gate)
    verdict = judge(gate, raw[place], prediction, spread, work.plan.patience, raw.itemsize == 8)
    if verdict != KEEP and not under_way:
        marks.suspect[channel] = now
    elif verdict != KEEP and not suspicious(gate):
        marks.changed[channel] = STEP
        marks.due[channel] = now + 1
    return bool(verdict == REJECT)
