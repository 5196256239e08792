"""Going back on verdicts once rejected samples prove to have begun a change.

A predictor with poles near the tones locks on to a new level within a few samples, so the outliers
may stop before they have shown themselves to be a step. But a fault is a surprise from both sides,
while the start of a change follows well from the samples after it.
"""

import math

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.outliers import bound, rescale
from streamreg.tracker.history import FILLED, KEPT, RAW
from streamreg.tracker.noise.work import FIRST_FIT, STEP, Tape, Work

LASTING = 3  # outliers that a change must begin with, for what came before to be forgotten
_ALIKE = 100.0  # times the typical squared error of a change: a larger one is no part of it


@bare
def _is_rejected(tape: Tape, channel: int, index: int) -> bool:
    kept = tape.versions[KEPT, channel, index - tape.offset]
    raw = tape.versions[RAW, channel, index - tape.offset]
    return bool(kept != kept and raw == raw)


@stage
def _first_of_cluster(work: Work, tape: Tape, channel: int, last: int, earliest: int) -> int:
    """Back from `last`, the first of the outliers that are each among the lags of the next."""
    first = last
    for index in range(last - 1, earliest - 1, -1):
        if index < first - work.predictors.order[channel]:
            break
        if _is_rejected(tape, channel, index):
            first = index
    return first


@bare
def _backward_miss(work: Work, tape: Tape, channel: int, index: int) -> float:
    """A sample's squared error, if it is predicted from the later ones as they came."""
    predictors = work.predictors
    error = 0.0
    for lead in range(predictors.order[channel] + 1):
        left = tape.versions[RAW, channel, index + lead - tape.offset]
        for k, coefficient in enumerate(predictors.coefficients[channel]):
            left -= coefficient * tape.rows[k, index + lead - tape.rows_offset]
        # An autoregression runs backwards with its taps conjugated.
        error += predictors.filter[channel, lead].conjugate() * left
    return float(abs2(error))


@stage
def look_back(work: Work, tape: Tape, channel: int, now: int, reach: int) -> None:
    """Judge again the latest outliers, if they are among the `reach` samples before `now`.

    A filter's length of samples must have been kept since. If the outliers were the start of a
    change, a refit falls due, which puts them back.
    """
    order = work.predictors.order[channel]
    earliest = max(now - work.plan.span, work.marks.latest_change[channel])
    last = now - 1
    while last >= now - reach and not _is_rejected(tape, channel, last):
        last -= 1
    if not order or not max(now - reach, earliest) <= last < now - order:
        return
    first = _first_of_cluster(work, tape, channel, last, earliest)
    limit = bound(work.gates[channel]) / 2
    for index in range(last, first - 1, -1):
        rejected = _is_rejected(tape, channel, index)
        if rejected and not _backward_miss(work, tape, channel, index) < limit:
            return
    work.marks.suspect[channel] = first
    work.marks.changed[channel] = STEP
    work.marks.due[channel] = now


@bare
def _put_back(work: Work, tape: Tape, channel: int, start: int, stop: int, limit: float) -> None:
    """Keep the samples that were rejected for a squared error of at most `limit`."""
    raw = tape.versions[RAW, channel]
    kept = tape.versions[KEPT, channel]
    filled = tape.versions[FILLED, channel]
    for place in range(start - tape.offset, stop - tape.offset):
        if kept[place] != kept[place] and abs2(raw[place] - filled[place]) <= limit:
            kept[place] = raw[place]
            filled[place] = raw[place]
            work.marks.rejected[channel] -= 1
            work.marks.revised[channel] = 1


@bare
def _typical_miss(tape: Tape, channel: int, start: int, stop: int) -> float:
    """The geometric mean of the squared errors of rejected samples that do not repeat."""
    raw = tape.versions[RAW, channel]
    logs = 0.0
    count = 0
    for place in range(start - tape.offset, stop - tape.offset):
        square = abs2(raw[place] - tape.versions[FILLED, channel, place])
        if square > 0 and raw[place] != raw[place - 1]:
            logs += math.log(square)
            count += 1
    return math.exp(logs / count) if count else 0.0


@stage
def accept_change(work: Work, tape: Tape, channel: int, now: int) -> None:
    """Put back the samples that a change began with, and learn from them on."""
    marks = work.marks
    earliest = now - work.plan.span
    is_step = marks.changed[channel] == STEP
    marks.changed[channel] = 0
    if not is_step:
        marks.latest_change[channel] = now
        _put_back(work, tape, channel, earliest, now, work.rhythms.tolerance[channel])
        return
    start = max(marks.suspect[channel], earliest)
    first = _first_of_cluster(work, tape, channel, start, earliest)
    miss = _typical_miss(tape, channel, start, now)
    rejected = marks.rejected[channel]
    # Spikes and fill values amid the change stay out.
    _put_back(work, tape, channel, first, now, _ALIKE * miss)
    # A mere jolt, or changes that follow one another closely, are the signal's nature.
    lasting = rejected - marks.rejected[channel] >= LASTING
    if lasting and start - marks.latest_change[channel] >= max(work.plan.window, 2 * FIRST_FIT):
        marks.since[channel] = start
        # Until there are samples enough for a new predictor, errors are the change's size.
        work.predictors.order[channel] = 0
        colour = work.predictors.covariance[channel, 0, 0].real
        rescale(work.gates[channel], 2 * miss + colour, 8.0, tape.versions.itemsize == 8)
    marks.latest_change[channel] = max(marks.latest_change[channel], start)


@stage
def let_go(work: Work, tape: Tape, channel: int, now: int, may_revise: bool) -> bool:
    """Once the window has passed a change, keep the filter from reaching back over it.

    Returns False if it may not.
    """
    since = work.marks.since[channel]
    place = since - tape.offset
    if now != since + work.plan.window - 1 or not work.colours.carry_order[channel]:
        return True
    if tape.versions[RAW, channel, place - 1] != tape.versions[RAW, channel, place - 1]:
        return True
    if may_revise:
        for earlier in range(place + 1 - len(work.room.lower), place):
            tape.versions[KEPT, channel, earlier] = math.nan
            tape.versions[FILLED, channel, earlier] = math.nan
        work.marks.revised[channel] = 1
    return may_revise
