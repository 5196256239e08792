"""The loop over rows: predict, take the row in, re-select λ where due, choose a window, solve."""

from typing import Any

import numpy as np

from streamreg._checks import LARGEST_SAMPLE
from streamreg._jit import abs2, bare, bare_sum, lean_entry, unsigned
from streamreg._types import Array, Floats
from streamreg.factor.padded import (
    dot,
)
from streamreg.regression import bars
from streamreg.regression.memory import (
    BY_ML,
    ENERGY,
    FIXED,
    FRESH,
    PIVOTS,
    PREDICTED,
    RECORD,
    TAKEN,
    Memory,
    Output,
)
from streamreg.regression.pinned import stage
from streamreg.regression.solution import solve
from streamreg.regression.window import find_spectrum, move, rebuild, select
from streamreg.status import Status

_FILLING, _MISSING, _EMPTY = int(Status.FILLING), int(Status.MISSING), int(Status.EMPTY)
_RANK_DEFICIENT = int(Status.RANK_DEFICIENT)
_LARGEST_ENERGY = LARGEST_SAMPLE**2 * (1 + 1e-15)
_HANDICAP = 1.01  # of each window against the next longer, so that luck alone seldom shortens it


@bare
def _load(x: Array, lead: int, row: Array) -> int:
    """Copy a row's columns, after the intercept's, and count the missing ones."""
    row[0], columns, missing = 1.0, row[lead:], 0
    for k in range(len(x)):
        columns[k] = x[k]
        missing += not abs2(x[k]) <= _LARGEST_ENERGY
    return missing


@bare
def _complete(memory: Memory, row: Array, y: Array, weight: float) -> int:
    """Put the targets after the columns, and count those that are present."""
    size, found, gain = len(memory.table), 0, max(weight, 1.0)
    for k in range(size if weight > 1 else 0):
        weight = weight if gain * abs2(row[k]) <= _LARGEST_ENERGY else 0.0
    for t in range(len(memory.targets)):
        target = memory.targets[t]
        row[size + t] = value = y[target.place]
        target.present = weight > 0 and gain * abs2(value) <= _LARGEST_ENERGY
        found += target.present
    return found


@bare
def _compete(memory: Memory, t: int, row: Array, present: bool) -> None:
    """Record each window's error on a row that it has yet to see."""
    place, size = memory.plan[0].index % RECORD, len(memory.table)
    for w in range(len(memory.windows)):
        fit, errors, y = memory.fits[w, t], memory.errors[w, t], row[size + t]
        error = abs(y - dot(row, memory.unknowns[w, t], size))
        # A window that was empty is taken to have predicted 0.
        error = min(error if error == error else abs(y), 1e300) if present else 0.0
        leaving, errors[place] = errors[place], error
        fit.score += error - leaving
        if place == 0 or leaving > fit.score:
            fit.score = _sum(errors, 0, RECORD)


@bare
def _choose(memory: Memory, t: int) -> int:
    best, bar = 0, memory.fits[0, t].score
    for w in range(1, len(memory.windows)):
        bar /= _HANDICAP
        if memory.fits[w, t].score < bar and memory.windows[w].count > 0:
            best, bar = w, memory.fits[w, t].score
    return best


@bare_sum
def _sum(values: Floats, start: int, stop: int) -> float:
    result = 0.0
    for k in range(unsigned(start), unsigned(stop)):
        result += values[k]
    return result


@bare
def _changed(energy: float, mark: float) -> bool:
    return (4 * energy < mark) | (energy > 16 * mark)


@stage
def _schedule(memory: Memory, w: int, collapsed: bool, unread: int) -> None:
    """Decide whether λ is due: on the timetable, while rows are few, or after an upheaval.

    No λ is selected that another would replace within the next `unread` rows.
    """
    plan, window, columns = memory.plan[0], memory.windows[w], memory.columns[w]
    size, filling = len(memory.table), plan.index - plan.began < window.length
    wait = -(plan.index + 1) % window.every
    x_energy = _sum(columns[ENERGY], plan.lead, size)
    pivots = memory.ridge_columns[w, 0, PIVOTS] if window.lapsed else columns[PIVOTS]
    few = window.count > 0 and (filling or 2 * window.count < window.length)
    evidence = max(window.count - size, min(window.count, size))
    wanted, window.due = (wait or window.every) > unread, 0
    for t in range(len(memory.targets)):
        fit, y_energy, residual = memory.fits[w, t], columns[ENERGY, size + t], pivots[size + t]
        upheaval = collapsed | _changed(x_energy, fit.x_mark) | _changed(y_energy, fit.y_mark)
        upheaval |= window.count > 2 * size + 8 and _changed(residual, fit.residual_mark)
        fit.since += 1
        # A window that is not in use keeps a slower timetable. While it fills, it has the rows
        # of the longest, and takes its λ.
        resting = plan.rest > 1 and memory.targets[t].chosen != w
        borrows = resting and filling and w > 0
        due = upheaval or (
            wait == 0 and not (resting and (plan.index + 1) % (plan.rest * window.every))
        )
        due = (
            memory.fits[0, t].since == 0 if borrows else due or (few and 8 * fit.since >= evidence)
        )
        if borrows:
            fit.penalty, fit.flags = memory.fits[0, t].penalty, memory.fits[0, t].flags
        if due:
            fit.x_mark, fit.y_mark, fit.residual_mark, fit.since = x_energy, y_energy, residual, 0
            if (plan.selection != FIXED or plan.standardize) and not plan.corrects:
                memory.factors[w, t * plan.own].slides = 0
        if upheaval:
            fit.stamp = -1
        fit.due = due and wanted and not borrows and plan.selection != FIXED
        window.due |= fit.due


@bare
def _write(memory: Memory, t: int, out: Output, at: int) -> None:
    plan, w, place = memory.plan[0], memory.targets[t].chosen, memory.targets[t].place
    window, fit, amplitudes = memory.windows[w], memory.fits[w, t], out.amplitudes[at, place]
    unknowns = memory.unknowns[w, t, plan.lead :]
    for k in range(len(amplitudes)):
        amplitudes[k] = unknowns[k]
    flags = _FILLING if plan.index - plan.began + 1 < window.length else 0
    flags |= _MISSING if plan.index - plan.last_missing < window.length else 0
    deficient = window.dead or window.count - window.samples < plan.free - 0.5 < window.count
    fitted = fit.flags | fit.misfit | (_RANK_DEFICIENT if deficient else 0)
    out.status[at, place] = flags | (_EMPTY if window.count < 1e-200 else fitted)
    out.penalty[at, place], out.window[at, place] = fit.penalty, window.length
    out.intercept[at, place] = memory.unknowns[w, t, 0]
    if plan.bars:
        out.noise_variance[at, place] = fit.noise
        bars.amplitude_std(memory, w, t, out.amplitude_std[at, place])


@bare
def _predict(memory: Memory, row: Array, weight: float, blank: float, out: Output, at: int) -> None:
    for t in range(len(memory.targets)):
        w, place = memory.targets[t].chosen, memory.targets[t].place
        guess = dot(row, memory.unknowns[w, t], len(memory.table))
        out.prediction[at, place] = np.nan if blank else guess
        if memory.plan[0].bars:
            std = bars.prediction_std(memory, w, t, row, weight)
            out.prediction_std[at, place] = np.nan if blank else std


@lean_entry
def advance(
    memory: Memory, X: Array, Y: Array, weights: Floats, start: int,
    outputs: tuple[Any, ...],
) -> int:  # fmt: skip
    """Work from row `start` on, and return where it stopped. Empty `weights` are all 1.

    It stops early at a row that only some targets miss, and at one that needs the caller's λ.
    `memory` comes `Pinned`, and `Output` as a plain tuple, which numba takes in sooner.
    """
    out = Output(*outputs)
    plan, windows, targets, hop = memory.plan[0], memory.windows, memory.targets, memory.plan[0].hop
    at, ahead = ((plan.index - start) % hop + start) // hop, -(plan.index + 1) % hop
    for i in range(start, len(X)):
        emits, ahead = ahead == 0, ahead - 1 if ahead else hop - 1
        # The next row's prediction is made from this row's solution.
        unread = 0 if emits else ahead
        if plan.stage != TAKEN:
            place = plan.index & (len(memory.rows) - 1)
            row = memory.spare[2] if plan.peeking else memory.rows[place]
            blank, weight = _load(X[i], plan.lead, row), weights[i] if len(weights) else 1.0
            if emits and plan.stage == FRESH:
                _predict(memory, row, weight, blank, out, at)
            if plan.peeking:
                at += 1
                continue
            found = _complete(memory, row, Y[i], 0.0 if blank else weight)
            if 0 < found < len(targets):
                plan.stage = PREDICTED
                return i
            for t in range(len(targets) if len(windows) > 1 else 0):
                _compete(memory, t, row, found > 0)
            memory.weights[place] = weight if found else 0.0
            if not found:
                plan.missing, plan.last_missing = plan.missing + 1, plan.index
                for k in range(len(row)):
                    row[k] = 0.0
            skippable = min(unread, len(X) - 1 - i) if len(windows) == 1 else 0
            for w in range(len(windows)):
                _schedule(memory, w, move(memory, w, plan.index), skippable)
                if not windows[w].due:
                    continue
                find_spectrum(memory, w, plan.index)
                if plan.selection == BY_ML:
                    select(memory, w)
                else:
                    plan.stage = TAKEN
            if plan.stage == TAKEN:
                return i
        plan.stage = FRESH
        for t in range(len(targets) if not unread or len(windows) > 1 else 0):
            chosen = targets[t].chosen = _choose(memory, t)
            for w in range(len(windows)):
                solve(memory, w, t, plan.index, w == chosen)
            if plan.bars and not unread:
                bars.assess(memory, chosen, t, plan.index)
            if emits:
                _write(memory, t, out, at)
        for g in range(memory.factors.shape[1] if emits and plan.sparse else 0):
            memory.factors[0, g].slides = 0
        at += emits
        plan.index += 1
    return len(X)


@lean_entry
def prepare_curve(memory: Memory, w: int) -> None:
    """Put the latest spectrum of a window in `memory`, whether or not it is due."""
    index = memory.plan[0].index - 1
    if memory.windows[w].lapsed:
        rebuild(memory, w, index)
    find_spectrum(memory, w, index)
