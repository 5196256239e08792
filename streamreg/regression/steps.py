"""The loop over rows: predict, take the row in, re-select λ where due, solve, choose a window."""

from typing import Any

import numpy as np

from streamreg._checks import LARGEST_SAMPLE
from streamreg._jit import abs2, bare, bare_sum, lean_kernel
from streamreg._types import Array, Floats
from streamreg.regression import bars as error_bars
from streamreg.regression.memory import (
    AVERAGED,
    BY_ML,
    ENERGY,
    FIXED,
    PIVOTS,
    RECORD,
    RIDGE_PIVOTS,
    Bars,
    Memory,
    Output,
)
from streamreg.regression.window import by_ml, find_spectrum, measure_scales, move, rebuild, solve
from streamreg.status import Status

_FILLING, _MISSING, _EMPTY = int(Status.FILLING), int(Status.MISSING), int(Status.EMPTY)
_RANK_DEFICIENT = int(Status.RANK_DEFICIENT)
_LARGEST_ENERGY = LARGEST_SAMPLE**2 * (1 + 1e-15)
_HANDICAP = 1.01  # of each window against the next longer, so that luck alone seldom shortens it


@bare
def _load(X: Array, i: int, lead: int, row: Array) -> bool:
    """Copy a row's columns, after the intercept's. False if one is missing."""
    present, row[0] = True, 1.0
    columns = row[lead:]
    for k in range(X.shape[1]):
        columns[k] = X[i, k]
        present &= abs2(X[i, k]) <= _LARGEST_ENERGY
    return present


@bare_sum
def _predict(row: Array, unknowns: Array) -> complex:
    total = row[0] - row[0]
    for k in range(len(unknowns)):
        total += row[k] * unknowns[k]
    return total


@bare
def _score(memory: Memory, row: Array, present: bool) -> None:
    """Record each window's error on a row that it has yet to see."""
    place = memory.plan[0].index % RECORD
    for w in range(len(memory.windows)):
        window, errors = memory.windows[w], memory.errors[w]
        error = abs(row[-1] - _predict(row, memory.served[w]))
        # A window that was empty is taken to have predicted 0.
        error = min(error if error == error else abs(row[-1]), 1e300) if present else 0.0
        leaving, errors[place] = errors[place], error
        window.score += error - leaving
        if place == 0 or leaving > window.score:
            window.score = 0.0
            for k in range(RECORD):
                window.score += errors[k]


@bare
def _choose(memory: Memory) -> int:
    best, bar = 0, memory.windows[0].score
    for w in range(1, len(memory.windows)):
        bar /= _HANDICAP
        if memory.windows[w].score < bar and memory.windows[w].count > 0:
            best, bar = w, memory.windows[w].score
    return best


@bare
def _changed(energy: float, mark: float) -> bool:
    return 4 * energy < mark or energy > 16 * mark


@bare
def _schedule(memory: Memory, w: int, collapsed: bool) -> None:
    """Decide whether λ is due: on the timetable, while rows are few, or after an upheaval."""
    plan, window, columns = memory.plan[0], memory.windows[w], memory.columns[w]
    size, x_energy = columns.shape[1] - 1, 0.0
    for k in range(plan.lead, size):
        x_energy += columns[ENERGY, k]
    y_energy, residual = (
        columns[ENERGY, size],
        columns[RIDGE_PIVOTS if window.lapsed else PIVOTS, size],
    )
    upheaval = collapsed or _changed(x_energy, window.x_mark) or _changed(y_energy, window.y_mark)
    upheaval |= window.count > 2 * size + 8 and _changed(residual, window.residual_mark)
    few = plan.index - plan.began < window.length or 2 * window.count < window.length
    window.since += 1
    due = upheaval or (plan.index + 1) % window.every == 0
    due |= few and 8 * window.since >= window.count - size
    if due:
        window.x_mark, window.y_mark, window.residual_mark = x_energy, y_energy, residual
        window.since = 0
    window.due = plan.selection != FIXED and (due or plan.selection == AVERAGED)
    if upheaval:
        window.stamp = -1


@bare
def _take(memory: Memory, y: complex, weight: float, present: bool) -> None:
    """Complete the row that `_load` began in the ring, and move every window on to it."""
    plan, place = memory.plan[0], memory.plan[0].index & (len(memory.rows) - 1)
    row = memory.rows[place]
    row[-1], present = y, present and weight > 0 and abs2(y) <= _LARGEST_ENERGY
    for k in range(len(row) if weight > 1 else 0):
        present &= weight * abs2(row[k]) <= _LARGEST_ENERGY
    if len(memory.windows) > 1:
        _score(memory, row, present)
    memory.weights[place] = weight if present else 0.0
    if not present:
        plan.missing, plan.last_missing = plan.missing + 1, plan.index
        for k in range(len(row)):
            row[k] = 0.0
    for w in range(len(memory.windows)):
        _schedule(memory, w, move(memory, w, plan.index))


@bare
def _write(memory: Memory, out: Output) -> None:
    plan = memory.plan[0]
    w, at = plan.chosen, plan.written
    window = memory.windows[w]
    for k in range(out.unknowns.shape[1]):
        out.unknowns[at, k] = memory.served[w, k]
    flags = _FILLING if plan.index - plan.began + 1 < window.length else 0
    flags |= _MISSING if plan.index - plan.last_missing < window.length else 0
    deficient = window.dead or window.count - window.samples < plan.free - 0.5 < window.count
    fitted = window.flags | window.misfit | (_RANK_DEFICIENT if deficient else 0)
    out.status[at] = flags | (_EMPTY if window.count < 1e-200 else fitted)
    out.penalty[at], out.window[at] = window.penalty, window.length
    plan.written += 1


@lean_kernel
def advance(
    remembered: tuple[Any, ...], X: Array, y: Array, weights: Floats, start: int,
    outputs: tuple[Any, ...], bars: Bars | None, inline_ml: bool | None,
) -> int:  # fmt: skip
    """Work from row `start` on, and return where it stopped: the end, or a row that needs a λ.

    Empty `weights` are all 1. `bars` and `inline_ml` are None to leave their code uncompiled.
    `Memory` and `Output` come as plain tuples, which numba takes in a microsecond sooner.
    """
    memory, out = Memory(*remembered), Output(*outputs)
    plan, windows = memory.plan[0], memory.windows
    phase = (plan.index + 1) % plan.hop
    plan.written = plan.written if plan.waiting else 0
    for i in range(start, len(y)):
        emits, phase = phase == 0, phase + 1 if phase + 1 < plan.hop else 0
        # The next row's prediction is made from this row's solution.
        read = emits or phase == 0
        needed = read or len(windows) > 1 or i == len(y) - 1
        if not plan.waiting:
            row = memory.rows[plan.index & (len(memory.rows) - 1)]
            present, weight = _load(X, i, plan.lead, row), weights[i] if len(weights) else 1.0
            if emits:
                guess = _predict(row, memory.served[plan.chosen])
                out.prediction[plan.written] = guess if present else np.nan
            if bars is not None and emits:
                _load(X, i, plan.lead, memory.spare[0])
                std = error_bars.prediction_std(memory, plan.chosen, memory.spare[0], weight)
                bars.prediction_std[plan.written] = std if present else np.nan
            _take(memory, y[i], weight, present)
            for w in range(len(windows)):
                window = windows[w]
                if plan.standardize and (needed or window.due):
                    measure_scales(memory, w)
                if window.due:
                    window.slides, plan.waiting = 0, plan.waiting | (plan.selection != BY_ML)
                if inline_ml is not None and window.due:
                    find_spectrum(memory, w)
                    window.penalty, window.flags = by_ml(
                        memory.singular[w], window.samples, memory.power[w]
                    )
            if plan.waiting:
                return i
        plan.waiting = 0
        for w in range(len(windows) if needed else 0):
            solve(memory, w)
        plan.chosen = _choose(memory)
        if bars is not None and read:
            # These have a row to spare, for a solution that only the next prediction reads.
            bars.noise_variance[plan.written] = error_bars.measure(
                memory, plan.chosen, bars, plan.index, bars.amplitude_std[plan.written]
            )
        if emits:
            _write(memory, out)
        plan.index += 1
    return len(y)


@lean_kernel
def prepare_selection(memory: Memory, w: int) -> None:
    """Put the window's spectrum in `memory`, for a rule that the caller applies."""
    if memory.windows[w].lapsed:
        rebuild(memory, w, memory.plan[0].index - 1)
    find_spectrum(memory, w)


@lean_kernel
def spread(memory: Memory, bars: Bars, X: Array) -> None:
    """Fill in the standard deviations of predictions for rows that are not taken in."""
    plan = memory.plan[0]
    error_bars.measure(memory, plan.chosen, bars, plan.index - 1, bars.amplitude_std[0])
    for i in range(len(X)):
        _load(X, i, plan.lead, memory.spare[0])
        bars.prediction_std[i] = error_bars.prediction_std(
            memory, plan.chosen, memory.spare[0], 1.0
        )
