"""One window's two factors: moving them on by a row, the spectrum for λ, and the solution.

A removal that cancels is never trusted: the factor is then made afresh from the stored rows, as
it also is every few windows, so that neither an outlier nor rounding leaves a trace.
"""

import math

import numpy as np

from streamreg._jit import abs2, allocating, bare
from streamreg._types import Floats
from streamreg.factor import ldl
from streamreg.factor.bidiagonal import decompose
from streamreg.factor.projection import NEGLIGIBLE
from streamreg.factor.spectrum import EPS
from streamreg.regression.memory import (
    ENERGY,
    ENERGY_PEAKS,
    FIXED,
    PEAKS,
    PIVOTS,
    RIDGE_PEAKS,
    RIDGE_PIVOTS,
    SCALES,
    SPARE,
    Memory,
)
from streamreg.selection.penalty import select_by_ml

_NEW, _OLD = 0, 1  # the spare rows
_WINDOWS_BETWEEN_REBUILDS = 16
_FIRM = 1e-6  # a penalty this near the largest pivot holds dependent columns against rounding
_TRACE = 1e-18  # a penalty this far below the least pivot only picks the solution of least norm


@bare
def _fetch(memory: Memory, index: int, slot: int) -> float:
    """Copy a stored row to a spare one, and return its weight."""
    place = index & (len(memory.rows) - 1)
    for k in range(memory.rows.shape[1]):
        memory.spare[slot, k] = memory.rows[place, k]
    return memory.weights[place]


@bare
def _grow(memory: Memory, w: int, index: int, fade: float) -> None:
    """Add a row to the plain factor, after fading what is there."""
    window, columns, row = memory.windows[w], memory.columns[w], memory.spare[0]
    weight = _fetch(memory, index, _NEW)
    window.count = fade * window.count + (weight > 0)
    window.count2 = fade * fade * window.count2 + (weight > 0)
    window.mass = fade * window.mass + weight
    for k in range(len(row)):
        columns[PIVOTS, k] *= fade
        columns[ENERGY, k] = fade * columns[ENERGY, k] + weight * abs2(row[k])
    if weight > 0:
        ldl.add(memory.plain[w], columns[PIVOTS], columns[ENERGY], row, weight, 0)


@bare
def rebuild(memory: Memory, w: int, index: int) -> None:
    window, columns = memory.windows[w], memory.columns[w]
    ldl.clear(memory.plain[w], columns[PIVOTS])
    window.count = window.count2 = window.mass = 0.0
    window.age = window.slides = window.lapsed = 0
    for k in range(columns.shape[1]):
        columns[ENERGY, k] = 0.0
    for earlier in range(index + 1 - window.length, index + 1):
        _grow(memory, w, earlier, 1.0)
    for k in range(columns.shape[1]):
        columns[PEAKS, k], columns[ENERGY_PEAKS, k] = columns[PIVOTS, k], columns[ENERGY, k]


@bare
def _slide(memory: Memory, w: int, index: int) -> bool:
    """Move both factors on. True if a row has left that was nearly all of some column."""
    window, columns = memory.windows[w], memory.columns[w]
    new, old, leaving = memory.spare[0], memory.spare[1], index - window.length
    gained, lost = _fetch(memory, index, _NEW), _fetch(memory, leaving, _OLD)
    window.count = window.count2 = window.count + (gained > 0) - (lost > 0)
    window.mass += gained - lost
    window.age += 1
    collapsed = False
    for k in range(len(new)):
        grown = columns[ENERGY, k] + gained * abs2(new[k])
        peak, left = max(columns[ENERGY_PEAKS, k], grown), grown - lost * abs2(old[k])
        columns[ENERGY, k], columns[ENERGY_PEAKS, k] = left, peak
        collapsed |= left < ldl.LOSS * peak
    sound = not collapsed and window.age < _WINDOWS_BETWEEN_REBUILDS * window.length
    if sound and not window.lapsed:
        sound = ldl.exchange(
            memory.plain[w], columns[PIVOTS], columns[PEAKS], columns[ENERGY],
            new, gained, old, lost,
        )  # fmt: skip
        _fetch(memory, index, _NEW)
        _fetch(memory, leaving, _OLD)
    if sound and window.slides:
        window.slides = ldl.exchange(
            memory.ridge[w], columns[RIDGE_PIVOTS], columns[RIDGE_PEAKS], columns[ENERGY],
            new, gained, old, lost,
        )  # fmt: skip
    if window.lapsed:
        sound = sound and window.slides and _clearly_independent(memory, w, 1.0)
    if not sound:
        rebuild(memory, w, index)
    return collapsed


@bare
def _clearly_independent(memory: Memory, w: int, margin: float) -> bool:
    """Whether the penalised factor alone shows that no column has come to depend on others.

    The pivot of one that does falls to a small multiple of λ.
    """
    columns, floor, clear = memory.columns[w], 4 * margin * memory.windows[w].penalty, True
    for k in range(columns.shape[1] - 1):
        clear &= columns[RIDGE_PIVOTS, k] > max(floor, columns[RIDGE_PEAKS, k] / 16)
    return clear


@bare
def move(memory: Memory, w: int, index: int) -> bool:
    """Take in the stored row `index`. True if a dominating row has left."""
    plan, window, columns = memory.plan[0], memory.windows[w], memory.columns[w]
    collapsed = False
    if plan.fade < 1:
        _grow(memory, w, index, plan.fade)
    else:
        collapsed = _slide(memory, w, index)
    if window.lapsed:
        window.samples = window.count - plan.free
        return collapsed
    ldl.retire(memory.plain[w], columns[PIVOTS], columns[PEAKS], columns[ENERGY], memory.spare[0])
    dead, samples, most = 0, window.count, 0.0
    for k in range(plan.free):
        samples -= columns[PIVOTS, k] > 0
    for k in range(plan.free, columns.shape[1] - 1):
        dead, most = dead + (columns[PIVOTS, k] == 0), max(most, columns[PIVOTS, k])
    window.slides &= not dead or window.penalty > _FIRM * most
    window.dead, window.samples = dead, max(samples, 0.0)
    # With a fixed λ the plain factor serves only to tell the rank.
    if plan.selection == FIXED and window.slides and not dead and samples > 2 * columns.shape[1]:
        window.lapsed = _clearly_independent(memory, w, 2.0)
    return collapsed


@bare
def measure_scales(memory: Memory, w: int) -> None:
    """Each penalised column's mean square, once the free ones are projected out."""
    plan, upper, columns = memory.plan[0], memory.plain[w], memory.columns[w]
    size, mass = len(upper) - 1, memory.windows[w].mass
    for k in range(plan.free, size):
        energy = columns[PIVOTS, k]
        for j in range(plan.free, k):
            energy += columns[PIVOTS, j] * abs2(upper[j, k])
        # A constant column has no spread to go by. Any scale well above its rounding will do.
        energy = energy if energy > NEGLIGIBLE * columns[ENERGY, k] else columns[ENERGY, k]
        columns[SCALES, k] = energy / mass if energy > 1e-280 * mass > 0 else 1.0


@allocating
def find_spectrum(memory: Memory, w: int) -> None:
    free, window, upper = memory.plan[0].free, memory.windows[w], memory.plain[w]
    pivots, scales = memory.columns[w, PIVOTS], memory.columns[w, SCALES]
    singular, power = memory.singular[w], memory.power[w]
    n, energy = len(singular), 1e-300
    table, shrink = np.empty((n, n + 1), upper.dtype), np.empty(n)
    for k in range(n):
        shrink[k] = 1 / math.sqrt(scales[free + k])
    for j in range(n):
        root = math.sqrt(pivots[free + j])
        for k in range(n):
            table[j, k] = root * shrink[k] * (upper[free + j, free + k] + (j == k))
            energy += abs2(table[j, k])
        table[j, n] = root * upper[free + j, -1]
    norm = math.sqrt(energy)
    for j in range(n):
        for k in range(n):
            table[j, k] *= 1 / norm
    decompose(table, singular, power, shrink, memory.spare[0])
    power[n] = pivots[-1]
    for k in range(n):
        if k >= n - window.dead or singular[k] < 8 * EPS:
            singular[k], power[k], power[n] = 0.0, 0.0, power[n] + power[k]
        singular[k] *= norm
    # A target that the free columns explain leaves only rounding error.
    total = 0.0
    for k in range(n + 1):
        total += power[k]
    for k in range(n + 1 if total <= NEGLIGIBLE * memory.columns[w, ENERGY, -1] else 0):
        power[k] = 0.0


@allocating
def by_ml(singular: Floats, samples: float, power: Floats) -> tuple[float, int]:
    """λ and its status. The default rule is applied without leaving compiled code."""
    counts, penalty, status = np.empty(1), np.empty(1), np.empty(1, np.int64)
    counts[0] = samples
    select_by_ml(singular.reshape(1, -1), counts, power.reshape(-1, 1), penalty, status)
    return penalty[0], status[0]


@bare
def solve(memory: Memory, w: int) -> None:
    plan, window, columns = memory.plan[0], memory.windows[w], memory.columns[w]
    size = columns.shape[1] - 1
    if not window.slides:
        least, most = np.inf, 0.0
        for k in range(plan.free, size):
            pivot = columns[PIVOTS, k] / columns[SCALES, k]
            least, most = min(least, pivot if pivot > 0 else np.inf), max(most, pivot)
        window.applied = window.penalty
        if window.dead and most > 0:
            window.applied = max(window.penalty, _TRACE * least)
        ldl.penalise(
            memory.plain[w], columns[PIVOTS], window.applied, columns[SCALES],
            memory.ridge[w], columns[RIDGE_PIVOTS], memory.spare, columns[SPARE],
        )  # fmt: skip
        for k in range(size + 1):
            columns[RIDGE_PEAKS, k] = columns[RIDGE_PIVOTS, k]
        # Sliding would fade or freeze the penalty, or let rounding into a faintly held direction.
        steady = plan.fade == 1 and not plan.standardize
        window.slides = steady and (window.penalty > _FIRM * most or not window.dead)
    ldl.substitute(memory.ridge[w], memory.unknowns[w])
    for k in range(size if window.count < 1e-200 else 0):
        memory.unknowns[w, k] = memory.served[w, k] = np.nan
