"""Refitting the predictor and the colour, and leaving out in hindsight what they had let in."""

import math

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.outliers import FEWEST_ERRORS, rescale, scale
from streamreg.tracker.history import FILLED, KEPT, RAW
from streamreg.tracker.noise.changes import LASTING, accept_change, let_go, look_back
from streamreg.tracker.noise.colour import (
    adopt_colour,
    calls_for_colour,
    fit_all_columns,
    highest_ratio,
    make_white,
)
from streamreg.tracker.noise.fills import kept_fill
from streamreg.tracker.noise.predictor import fit_predictor, hindsight_bound
from streamreg.tracker.noise.ratios import HIGH, Target, shortest_measured
from streamreg.tracker.noise.span import Span
from streamreg.tracker.noise.work import (
    FIRST_FIT,
    NEVER,
    Tape,
    Work,
    is_edge,
    leave_out,
    pace,
    subtract_fit,
)

# The most samples between two refits. A change in the size of the errors ends any rest.
_WHITE_REST = 16384  # or four spans, if that is more
_COLOURED_REST = 8192  # or half a span
_HINDSIGHT_PASSES = 5


@bare
def _unlearn(work: Work, channel: int) -> None:
    work.gates[channel].fill(0)
    work.predictors.expected[channel] = 0
    work.predictors.order[channel] = 0
    make_white(work.colours, channel)


@bare
def _forget(work: Work, channel: int) -> None:
    """Become as before the first sample."""
    _unlearn(work, channel)
    work.marks.since[channel] = NEVER
    work.marks.due[channel] = NEVER
    work.marks.changed[channel] = 0


@stage
def _reject_in_hindsight(work: Work, tape: Tape, channel: int, now: int, limit: float) -> None:
    """Leave out the span's samples whose squared residuals are beyond the limit."""
    samples = _span(work, tape, channel, now).samples
    start = now - len(samples)
    for t in range(len(samples)):
        error = work.room.residual[t]
        if abs2(error) <= limit:
            continue
        if is_edge(work, tape, channel, (start - 1, start + t), error):
            accept_change(work, tape, channel, now)
            return
        leave_out(work, tape, channel, start + t - tape.offset, samples[t] - error)


@stage
def _reject_fills(work: Work, tape: Tape, channel: int, now: int, may_revise: bool) -> bool:
    """Leave out a fill value that was taken for signal. Returns False if it may not."""
    stop = now - tape.offset
    start = stop - work.plan.span
    kept = tape.versions[KEPT, channel]
    raw = tape.versions[RAW, channel]
    fill = kept_fill(raw[start:stop], kept[start:stop], work.rhythms.cycles[channel])
    if fill == 0 or not may_revise:
        return bool(fill == 0)
    for place in range(start, stop):
        if kept[place] == fill:
            leave_out(work, tape, channel, place, math.nan)
    work.fills[channel] = fill
    work.marks.revised[channel] = 1
    _unlearn(work, channel)
    return True


@stage
def _relearn(work: Work, tape: Tape, channel: int, now: int, may_revise: bool) -> bool:
    """Fit the predictor and the colour. Returns False if it may not make a revision it needs."""
    plan = work.plan
    marks = work.marks
    room = work.room
    span = _span(work, tape, channel, now)
    since = marks.since[channel]
    young = plan.rejects and now - since <= plan.span
    fit = fit_predictor(span, room, work.predictors, channel)
    for _ in range(_HINDSIGHT_PASSES):
        if not young or marks.latest_change[channel] > since or work.rhythms.tolerance[channel]:
            break
        limit = hindsight_bound(span, room, fit, work.predictors.freedom[channel])
        if limit == math.inf:
            break
        if not may_revise:
            return False
        marks.revised[channel] = 1
        _reject_in_hindsight(work, tape, channel, now, limit)
        fit = fit_predictor(span, room, work.predictors, channel)
    subtract_fit(work, tape, channel, KEPT, now - len(room.lower) + 1, now)
    # A jolt at the span's very end would set the longest lags all by itself.
    jolted = marks.latest_change[channel] > max(since, now - LASTING - 1)
    if not plan.whitens or jolted:
        return True
    if fit.columns < len(span.rows):
        fit = fit_all_columns(span, room)
    start = now - len(span.samples)
    settled = now - start == plan.span
    age = (now - marks.recoloured[channel]) / plan.span
    target = Target(plan.cycles, pace(work, tape, start, now), plan.window, settled, age)
    if calls_for_colour(span, room, fit, target, work.colours, channel):
        if not may_revise:
            return False
        adopt_colour(span, room, fit, target, work.colours, channel)
        marks.revised[channel] = 1
        marks.recoloured[channel] = now
    return True


@bare
def _rest(work: Work, channel: int, now: int, length: int) -> int:
    """How long until the next refit, after one on a span of that length."""
    span = work.plan.span
    marks = work.marks
    shortest = max(length, FIRST_FIT) // 2
    if length < span:
        return shortest
    if now - marks.recoloured[channel] < span and highest_ratio(work.colours, channel) > HIGH:
        return span // 8
    longest = max(_WHITE_REST, 4 * span)
    if work.colours.carry_order[channel]:
        longest = max(_COLOURED_REST, shortest)
    if marks.recoloured[channel] == now:
        return shortest
    return int(min(max(2 * (now - marks.fitted[channel]), shortest), longest))


@bare
def _span(work: Work, tape: Tape, channel: int, now: int) -> Span:
    start = max(now - work.plan.span, min(work.marks.since[channel], now))
    first = start - tape.offset
    length = now - start
    samples = tape.versions[KEPT, channel, first : first + length]
    bridged = tape.versions[FILLED, channel, first : first + length * work.plan.bridges]
    return Span(samples, tape.rows, start - tape.rows_offset, work.plan.free, bridged)


@stage
def refit(work: Work, tape: Tape, channel: int, now: int, may_revise: bool) -> bool:
    """Returns False, having changed nothing that lasts, if it may not make a revision it needs."""
    plan = work.plan
    marks = work.marks
    if not marks.changed[channel] and marks.rejected[channel]:
        # Errors that have stayed large since some outliers may only now have raised the limit.
        look_back(work, tape, channel, now, plan.window)
    forgets = now - marks.newest[channel] > plan.span or marks.since[channel] == NEVER
    if (forgets or marks.changed[channel]) and not may_revise:
        return False
    if forgets:
        _forget(work, channel)
        marks.revised[channel] = 1
        return True
    if marks.changed[channel]:
        accept_change(work, tape, channel, now)
    if plan.rejects and not _reject_fills(work, tape, channel, now, may_revise):
        return False
    if not let_go(work, tape, channel, now, may_revise):
        return False
    span = _span(work, tape, channel, now)
    length = len(span.samples)
    settled = length == plan.span
    count = 0
    for sample in span.samples:
        count += sample.real == sample.real
    if count >= max(FIRST_FIT - 4, length // 8):
        if not _relearn(work, tape, channel, now, may_revise):
            return False
        gate = work.gates[channel]
        expected = work.predictors.expected[channel]
        if not settled or scale(gate) < expected / 2:
            freedom = work.predictors.freedom[channel]
            worth = min(max(freedom / 2, FEWEST_ERRORS), freedom, 32.0)
            rescale(gate, expected, worth, span.samples.itemsize == 8)
    marks.due[channel] = now + _rest(work, channel, now, length)
    # The window passes the change, and a little later it can be seen whether a filter helps.
    if plan.whitens and length < plan.window - 1:
        marks.due[channel] = min(marks.due[channel], now - length + plan.window - 1)
    elif plan.whitens and length < shortest_measured(plan.window, work.room):
        measured = now - length + shortest_measured(plan.window, work.room)
        marks.due[channel] = min(marks.due[channel], measured)
    marks.fitted[channel] = now
    return True
