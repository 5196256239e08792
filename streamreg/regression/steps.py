"""The loop over rows: predict, take the row in, re-select λ where due, choose a window, solve."""

import numpy as np

from streamreg._simd.jit import abs2, bare, lean_kernel
from streamreg.core.checks import LARGEST_SAMPLE
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats
from streamreg.linalg.padded import dot
from streamreg.regression import bars
from streamreg.regression.choices import choose, compete, schedule
from streamreg.regression.memory import (
    BY_ML,
    FRESH,
    PREDICTED,
    TAKEN,
    Memory,
    Output,
)
from streamreg.regression.solution import solve
from streamreg.regression.spectrum import find_spectrum, select
from streamreg.regression.window import lacks_free, move, rebuild

_FILLING = int(Status.FILLING)
_MISSING = int(Status.MISSING)
_EMPTY = int(Status.EMPTY)
_RANK_DEFICIENT = int(Status.RANK_DEFICIENT)
_LARGEST_ENERGY = LARGEST_SAMPLE**2 * (1 + 1e-15)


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
    size = len(memory.table)
    found = 0
    gain = max(weight, 1.0)
    for k in range(size if weight > 1 else 0):
        weight = weight if gain * abs2(row[k]) <= _LARGEST_ENERGY else 0.0
    for t in range(len(memory.targets)):
        target = memory.targets[t]
        row[size + t] = value = y[target.place]
        target.present = weight > 0 and gain * abs2(value) <= _LARGEST_ENERGY
        found += target.present
    return found


@bare
def _write(memory: Memory, t: int, out: Output, at: int) -> None:
    plan = memory.plan[0]
    w = memory.targets[t].chosen
    place = memory.targets[t].place
    window = memory.windows[w]
    fit = memory.fits[w, t]
    amplitudes = out.amplitudes[at, place]
    unknowns = memory.unknowns[w, t, plan.lead :]
    for k in range(len(amplitudes)):
        amplitudes[k] = unknowns[k]
    flags = _FILLING if plan.index - plan.began + 1 < window.length else 0
    flags |= _MISSING if plan.index - plan.last_missing < window.length else 0
    deficient = window.dead or (lacks_free(window, plan.free) and window.count > plan.free - 0.5)
    fitted = fit.flags | fit.misfit | (_RANK_DEFICIENT if deficient else 0)
    out.status[at, place] = flags | (_EMPTY if window.count < 1e-200 else fitted)
    out.penalty[at, place] = fit.penalty
    out.window[at, place] = window.length
    out.intercept[at, place] = memory.unknowns[w, t, 0]
    if plan.bars:
        out.noise_variance[at, place] = fit.noise
        bars.amplitude_std(memory, w, t, out.amplitude_std[at, place])


@bare
def _predict(memory: Memory, row: Array, weight: float, blank: int, out: Output, at: int) -> None:
    for t in range(len(memory.targets)):
        w = memory.targets[t].chosen
        place = memory.targets[t].place
        guess = dot(row, memory.unknowns[w, t], len(memory.table))
        out.prediction[at, place] = np.nan if blank else guess
        if memory.plan[0].bars:
            std = bars.prediction_std(memory, w, t, row, weight)
            out.prediction_std[at, place] = np.nan if blank else std


@lean_kernel
def advance(memory: Memory, X: Array, Y: Array, weights: Floats, start: int, out: Output) -> int:
    """Work from row `start` on, and return where it stopped. Empty `weights` are all 1.

    It stops early at a row that only some targets miss, and at one that needs the caller's λ.
    """
    plan = memory.plan[0]
    windows = memory.windows
    targets = memory.targets
    hop = memory.plan[0].hop
    at = ((plan.index - start) % hop + start) // hop
    ahead = -(plan.index + 1) % hop
    for i in range(start, len(X)):
        emits = ahead == 0
        ahead = ahead - 1 if ahead else hop - 1
        # The next row's prediction is made from this row's solution.
        unread = 0 if emits else ahead
        if plan.stage != TAKEN:
            place = plan.index & (len(memory.rows) - 1)
            row = memory.spare[2] if plan.peeking else memory.rows[place]
            blank = _load(X[i], plan.lead, row)
            weight = weights[i] if len(weights) else 1.0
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
                compete(memory, t, row, found > 0)
            memory.weights[place] = weight if found else 0.0
            if not found:
                plan.missing = plan.missing + 1
                plan.last_missing = plan.index
                for k in range(len(row)):
                    row[k] = 0.0
            skippable = min(unread, len(X) - 1 - i) if len(windows) == 1 else 0
            for w in range(len(windows)):
                schedule(memory, w, move(memory, w, plan.index), skippable)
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
            chosen = targets[t].chosen = choose(memory, t)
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


@lean_kernel
def prepare_curve(memory: Memory, w: int) -> None:
    """Put the latest spectrum of a window in `memory`, whether or not it is due."""
    index = memory.plan[0].index - 1
    if memory.windows[w].lapsed:
        rebuild(memory, w, index)
    find_spectrum(memory, w, index)
