"""The loop over rows: predict, screen, take the row in, re-select λ where due, solve, report."""

import numpy as np

from streamreg._simd.jit import abs2, bare, lean_kernel
from streamreg.core.checks import LARGEST_SAMPLE
from streamreg.core.status import EMPTY, FILLING, MISFIT, MISSING, OUTLIER, RANK_DEFICIENT
from streamreg.core.types import Array, Floats
from streamreg.linalg.padded import dot
from streamreg.regression import bars
from streamreg.regression.choices import choose, compete, schedule
from streamreg.regression.memory import (
    ABSENT,
    BY_LIKELIHOOD,
    FRESH,
    JUDGED,
    KEPT,
    REJECTED,
    TAKEN,
    Memory,
    Output,
)
from streamreg.regression.noise import learn_colour
from streamreg.regression.screen import blames_regressor, screen
from streamreg.regression.solution import solve
from streamreg.regression.spectrum import allow_for_noise, find_spectrum, guarded, select
from streamreg.regression.window import lacks_free, move, rebuild

_LARGEST_ENERGY = LARGEST_SAMPLE**2 * (1 + 1e-15)


@lean_kernel
def advance(memory: Memory, X: Array, Y: Array, weights: Floats, start: int, out: Output) -> int:
    """Work from row `start` on, and return where it stopped. Empty `weights` are all 1.

    X is (rows, regressors), and Y is (rows, the caller's targets). It stops early for its caller
    to review a window, to part targets that differ on a row, or to select λ. `progress.stage` is
    then `FRESH`, `JUDGED` or `TAKEN`, and the next call takes that row up from there.
    """
    plan = memory.plan[0]
    progress = memory.progress[0]
    first_index = progress.index - start
    estimate = (first_index % plan.hop + start) // plan.hop  # the next row of `out`
    to_estimate = -(progress.index + 1) % plan.hop  # rows before the one that completes it
    for i in range(start, len(X)):
        reports = to_estimate == 0
        # An estimate needs the solution at its own row, and for its prediction the one before.
        unread = max(to_estimate - 1, 0)
        row = memory.rows[progress.index & (len(memory.rows) - 1)]
        weight = weights[i] if len(weights) else 1.0
        if progress.stage == FRESH:
            if plan.rejects and _review_is_due(memory):
                return i
            whole = _load_regressors(X[i], plan.lead, row)
            if reports:
                _predict(memory, row, weight, whole, out, estimate)
            _load_targets(memory, row, Y[i], weight if whole else 0.0)
            if plan.rejects:
                screen(memory, row, weight)
                if reports:
                    _withdraw_predictions(memory, out, estimate)
            progress.stage = JUDGED
            if _verdicts_differ(memory):
                return i
        if progress.stage == JUDGED:
            _record(memory, row, weight)
            progress.stage = TAKEN
            # Competing windows read their solutions at every row, and a caller may at the last.
            skippable = min(unread, len(X) - 1 - i) if len(memory.windows) == 1 else 0
            if _move_windows(memory, skippable):
                return i
        if not unread or len(memory.windows) > 1:
            _solve_all(memory, progress.index, plan.bars and not unread)
        if reports:
            _report(memory, out, estimate)
            estimate += 1
        to_estimate = plan.hop - 1 if reports else to_estimate - 1
        progress.stage = FRESH
        progress.index += 1
    return len(X)


@lean_kernel
def predict(memory: Memory, X: Array, out: Output) -> None:
    """Fill in the predictions for rows that are not taken in, from the latest window."""
    plan = memory.plan[0]
    plan.bars = len(out.prediction_std) > 0
    _solve_all(memory, memory.progress[0].index - 1, plan.bars)
    row = memory.spare[2]
    for i in range(len(X)):
        _predict(memory, row, 1.0, _load_regressors(X[i], plan.lead, row), out, i)


@lean_kernel
def prepare_curve(memory: Memory, w: int, own_rule: bool) -> None:
    """Put the latest spectrum of a window in `memory`, whether or not it is due."""
    index = memory.progress[0].index - 1
    if memory.windows[w].suspended:
        rebuild(memory, w, index)
    find_spectrum(memory, w, index)
    if own_rule:
        allow_for_noise(memory, w, index)


@lean_kernel
def guard_curve(memory: Memory, w: int, t: int, chosen: float) -> float:
    """The λ of `auto`, from the best of its curve."""
    return guarded(memory, w, t, chosen)


@lean_kernel
def rebuild_all(memory: Memory) -> None:
    """Make the plain factors afresh, after stored rows have been changed."""
    for w in range(len(memory.windows)):
        rebuild(memory, w, memory.progress[0].index - 1)


@bare
def _review_is_due(memory: Memory) -> bool:
    due = False
    for t in range(len(memory.targets)):
        due |= memory.targets[t].review_at <= memory.progress[0].index
    return due


@bare
def _load_regressors(x: Array, lead: int, row: Array) -> bool:
    """Copy them into a row, after the intercept's 1. False if any is missing."""
    row[0] = 1.0
    regressors = row[lead:]
    missing = 0
    for k in range(len(x)):
        regressors[k] = x[k]
        missing += not abs2(x[k]) <= _LARGEST_ENERGY
    return missing == 0


@bare
def _load_targets(memory: Memory, row: Array, y: Array, weight: float) -> None:
    """Put them after the regressors, each `KEPT` or `ABSENT`. A weight may make a row too large."""
    size = len(memory.table)
    usable = weight > 0
    if weight > 1:
        for k in range(size):
            usable &= weight * abs2(row[k]) <= _LARGEST_ENERGY
    for t in range(len(memory.targets)):
        target = memory.targets[t]
        row[size + t] = y[target.place]
        present = usable and max(weight, 1.0) * abs2(row[size + t]) <= _LARGEST_ENERGY
        target.verdict = KEPT if present else ABSENT


@bare
def _verdicts_differ(memory: Memory) -> bool:
    differ = False
    for t in range(1, len(memory.targets)):
        differ |= memory.targets[t].verdict != memory.targets[0].verdict
    return differ


@bare
def _record(memory: Memory, row: Array, weight: float) -> None:
    """Score the windows on a row, and then give it its weight in the ring, or leave it out."""
    progress = memory.progress[0]
    verdict = memory.targets[0].verdict
    kept_weight = weight if verdict == KEPT else 0.0
    if len(memory.windows) > 1:
        for t in range(len(memory.targets)):
            compete(memory, t, row, kept_weight)
    memory.weights[progress.index & (len(memory.rows) - 1)] = kept_weight
    if verdict == KEPT:
        return
    for k in range(len(row)):
        row[k] = 0.0
    progress.last_left_out = progress.index
    if verdict == REJECTED:
        progress.rejected += 1
        progress.last_rejected = progress.index
    else:
        progress.missing += 1


@bare
def _move_windows(memory: Memory, skippable: int) -> bool:
    """Take the latest row into each, and do what is then due. True if the caller must select λ."""
    plan = memory.plan[0]
    index = memory.progress[0].index
    needs_caller = False
    for w in range(len(memory.windows)):
        collapsed = move(memory, w, index)
        schedule(memory, w, collapsed, skippable)
        if plan.coloured:
            for t in range(len(memory.targets)):
                if memory.fits[w, t].colour_due:
                    learn_colour(memory, w, t, index)
        if memory.windows[w].due:
            find_spectrum(memory, w, index)
            if plan.prior or plan.colours_penalty:
                allow_for_noise(memory, w, index)
            if plan.selection == BY_LIKELIHOOD:
                select(memory, w)
            else:
                needs_caller = True
    return needs_caller


@bare
def _solve_all(memory: Memory, index: int, with_bars: bool) -> None:
    for t in range(len(memory.targets)):
        chosen = choose(memory, t)
        memory.targets[t].chosen = chosen
        for w in range(len(memory.windows)):
            solve(memory, w, t, index, w == chosen)
        if with_bars:
            bars.assess(memory, chosen, t, index)


@bare
def _predict(
    memory: Memory, row: Array, weight: float, whole: bool, out: Output, estimate: int
) -> None:
    for t in range(len(memory.targets)):
        w = memory.targets[t].chosen
        place = memory.targets[t].place
        prediction = dot(row, memory.unknowns[w, t], len(memory.table))
        out.prediction[estimate, place] = prediction if whole else np.nan
        if memory.plan[0].bars:
            std = bars.prediction_std(memory, w, t, row, weight)
            out.prediction_std[estimate, place] = std if whole else np.nan


@bare
def _withdraw_predictions(memory: Memory, out: Output, estimate: int) -> None:
    """A regressor that is not believed predicts no more than a missing one."""
    for t in range(len(memory.targets)):
        if blames_regressor(memory, t):
            place = memory.targets[t].place
            out.prediction[estimate, place] = np.nan
            if memory.plan[0].bars:
                out.prediction_std[estimate, place] = np.nan


@bare
def _status(memory: Memory, w: int, t: int) -> int:
    plan = memory.plan[0]
    progress = memory.progress[0]
    window = memory.windows[w]
    flags = FILLING if progress.index - plan.began + 1 < window.length else 0
    flags |= MISSING if progress.index - progress.last_left_out < window.length else 0
    flags |= OUTLIER if progress.index - progress.last_rejected < plan.hop else 0
    if window.count < 1e-200:
        return flags | EMPTY
    if progress.index - memory.targets[t].changed_at + 1 < window.reach:
        flags |= MISFIT
    if window.dead or (lacks_free(window, plan.free) and window.count > plan.free - 0.5):
        flags |= RANK_DEFICIENT
    return int(flags | memory.fits[w, t].flags | memory.fits[w, t].misfit)


@bare
def _report(memory: Memory, out: Output, estimate: int) -> None:
    plan = memory.plan[0]
    for t in range(len(memory.targets)):
        w = memory.targets[t].chosen
        place = memory.targets[t].place
        amplitudes = out.amplitudes[estimate, place]
        unknowns = memory.unknowns[w, t, plan.lead :]
        for k in range(len(amplitudes)):
            amplitudes[k] = unknowns[k]
        out.intercept[estimate, place] = memory.unknowns[w, t, 0]
        out.status[estimate, place] = _status(memory, w, t)
        out.penalty[estimate, place] = memory.fits[w, t].penalty
        out.window[estimate, place] = memory.windows[w].length
        if plan.bars:
            out.noise_variance[estimate, place] = memory.fits[w, t].noise
            bars.amplitude_std(memory, w, t, out.amplitude_std[estimate, place])
    if plan.sparse:
        # The penalised factors are made afresh for the next estimate.
        for g in range(memory.factors.shape[1]):
            memory.factors[0, g].slides = 0
