"""Moving a window's factors on by a row: recursive least squares in square-root-free QR form.

A removal that cancels is never trusted: the factor is then made afresh from the stored rows, as
it also is every few windows, so that neither an outlier nor rounding leaves a trace.
"""

from typing import Any

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats
from streamreg.linalg import ldl
from streamreg.linalg.padded import clear, copy
from streamreg.regression import bars
from streamreg.regression.memory import (
    ENERGY,
    ENERGY_PEAKS,
    HELD,
    PEAKS,
    PIVOTS,
    SCALES,
    Memory,
)

_WINDOWS_BETWEEN_REBUILDS = 16
_FIRM = 1e-6  # a penalty this near the largest pivot holds dependent columns against rounding


@bare
def narrow(source: Array, size: int, first: int, count: int, out: Array) -> None:
    """Copy a row's `size` columns, and then its first `count` targets, or else number `first`."""
    copy(source, out, size + (0 if first else count))
    if first:
        out[size] = source[size + first]


@bare
def _grow(
    plain: Array, columns: Floats, window: Any, row: Array, weight: float, fade: float
) -> None:
    """Add a row to the plain factor, after fading what is there. The row is overwritten."""
    window.count = fade * window.count + (weight > 0)
    window.count2 = fade * fade * window.count2 + (weight > 0)
    window.mass = fade * window.mass + weight
    pivots = columns[PIVOTS]
    energy = columns[ENERGY]
    for k in range(len(pivots)):
        pivots[k] *= fade
        energy[k] = fade * energy[k] + weight * abs2(row[k])
    ldl.add(plain, pivots, energy, 0, row, weight, 0)


@stage
def rebuild(memory: Memory, w: int, index: int) -> None:
    """Make the plain factor afresh, from the stored rows up to `index`."""
    plan = memory.plan[0]
    window = memory.windows[w]
    columns = memory.columns[w]
    plain = memory.plain[w]
    row = memory.spare[0]
    window.count = window.count2 = window.mass = 0.0
    window.age = window.suspended = 0
    for j in range(len(plain)):
        clear(plain[j])
    for k in range(columns.shape[1]):
        columns[PIVOTS, k] = columns[ENERGY, k] = 0.0
    for earlier in range(max(index + 1 - window.reach, plan.began), index + 1):
        place = earlier & (len(memory.rows) - 1)
        copy(memory.rows[place], row, columns.shape[1])
        _grow(plain, columns, window, row, memory.weights[place], plan.fade)
    for k in range(columns.shape[1]):
        columns[PEAKS, k] = columns[PIVOTS, k]
        columns[ENERGY_PEAKS, k] = columns[ENERGY, k]


@bare
def _trade_energy(
    columns: Floats, size: int, new: Array, gained: float, old: Array, lost: float
) -> tuple[int, int]:
    """How many columns lose nearly all their energy with the old row: of all, and of A's."""
    energy = columns[ENERGY]
    peaks = columns[ENERGY_PEAKS]
    collapsed = 0
    among_first = 0
    for k in range(len(energy)):
        grown = energy[k] + gained * abs2(new[k])
        peak = grown if grown > peaks[k] else peaks[k]
        left = grown - lost * abs2(old[k])
        energy[k] = left
        peaks[k] = peak
        collapsed += left < ldl.LOSS * peak
    if collapsed:
        for k in range(size):
            among_first += energy[k] < ldl.LOSS * peaks[k]
    return collapsed, among_first


@bare
def _clearly_independent(columns: Floats, size: int, margin: float) -> bool:
    """Whether a penalised factor alone shows that no column has come to depend on others.

    The pivot of one that does falls to a small multiple of λ.
    """
    pivots = columns[PIVOTS]
    peaks = columns[PEAKS]
    floor = 4 * margin * columns[HELD, size - 1]
    doubts = 0
    for k in range(size):
        doubts += (pivots[k] <= floor) | (16 * pivots[k] <= peaks[k])
    return doubts == 0


@bare
def lacks_free(window: Any, free: int) -> bool:
    """Whether the rows leave an unpenalised unknown open."""
    return window.count - window.samples < free - 0.5


@bare
def can_slide(memory: Memory, w: int, penalty: float) -> bool:
    """False if sliding would let rounding into a direction that the penalty holds only faintly."""
    free = memory.plan[0].free
    window = memory.windows[w]
    columns = memory.columns[w]
    if lacks_free(window, free):
        return False
    if not window.dead:
        return True
    most = 0.0
    for k in range(free, memory.plain.shape[1]):
        most = max(most, columns[PIVOTS, k] / columns[SCALES, k])
    return penalty > _FIRM * most


@bare
def _follow(memory: Memory, w: int, g: int, entering: int, leaving: int) -> bool:
    """Move a penalised factor on, given two places in the ring. False if it could not."""
    plan = memory.plan[0]
    factor = memory.factors[w, g]
    upper = memory.ridge[w, g]
    columns = memory.ridge_columns[w, g]
    energy = memory.columns[w, ENERGY]
    size, width = upper.shape
    new = memory.spare[0, :width]
    old = memory.spare[1, :width]
    count = columns.shape[1] - size
    gained = memory.weights[entering]
    lost = memory.weights[leaving]
    if plan.fade < 1:
        for k in range(columns.shape[1]):
            columns[PIVOTS, k] *= plan.fade
            columns[HELD, k] *= plan.fade
    factor.watched = max(factor.watched - 1, 0)
    if factor.watched:
        bars.account(memory, w, g, entering, -1.0)
    narrow(memory.rows[entering], size, g, count, new)
    if plan.fade < 1:
        ldl.add(upper, columns[PIVOTS], energy, g, new, gained, 0)
        return True
    narrow(memory.rows[leaving], size, g, count, old)
    if not ldl.exchange(upper, columns[PIVOTS], columns[PEAKS], energy, g, new, gained, old, lost):
        return False
    if factor.watched:
        bars.account(memory, w, g, leaving, 1.0)
    return True


@bare
def _is_idle(memory: Memory, w: int) -> bool:
    """Whether the penalised factor can do without the plain one, which then only tells the rank."""
    plan = memory.plan[0]
    window = memory.windows[w]
    size = len(memory.table)
    if not (plan.suspends and memory.factors[w, 0].slides == 1):
        return False
    # It takes more to suspend the factor than to leave it so, or it would be rebuilt too often.
    margin = 1.0 if window.suspended else 2.0
    ample = window.count > 2 * size + plan.free + 2
    return bool(ample and _clearly_independent(memory.ridge_columns[w, 0], size, margin))


@bare
def _find_rank(memory: Memory, w: int) -> int:
    """Bring `dead` and `samples` up to date, and return how many columns depend on others."""
    free = memory.plan[0].free
    window = memory.windows[w]
    columns = memory.columns[w]
    factors = memory.factors[w]
    dead = 0
    free_dead = 0
    if not window.suspended:
        spare = memory.spare[0]
        dead = ldl.retire(memory.plain[w], columns[PIVOTS], columns[PEAKS], columns[ENERGY], spare)
    if dead:
        for k in range(free):
            free_dead += columns[PIVOTS, k] == 0
    window.dead = dead - free_dead
    window.samples = max(window.count - free + free_dead, 0.0)
    if dead:
        for g in range(len(factors)):
            factors[g].slides &= can_slide(memory, w, memory.fits[w, g].penalty)
    return dead


@stage
def move(memory: Memory, w: int, index: int) -> bool:
    """Take in the stored row `index`. True if a row has left that was nearly all of a column."""
    plan = memory.plan[0]
    window = memory.windows[w]
    columns = memory.columns[w]
    plain = memory.plain[w]
    new = memory.spare[0]
    old = memory.spare[1]
    factors = memory.factors[w]
    size = len(plain)
    ring = len(memory.rows) - 1
    entering = index & ring
    leaving = (index - window.length) & ring
    gained = memory.weights[entering]
    lost = memory.weights[leaving]
    sound = True
    collapsed = 0
    copy(memory.rows[entering], new, columns.shape[1])
    if plan.fade < 1:
        _grow(plain, columns, window, new, gained, plan.fade)
    else:
        copy(memory.rows[leaving], old, columns.shape[1])
        window.count = window.count2 = window.count + (gained > 0) - (lost > 0)
        window.mass += gained - lost
        window.age += 1
        spoilt, collapsed = _trade_energy(columns, size, new, gained, old, lost)
        sound = not spoilt and window.age < _WINDOWS_BETWEEN_REBUILDS * window.length
        if sound and not window.suspended:
            sound = ldl.exchange(
                plain, columns[PIVOTS], columns[PEAKS], columns[ENERGY], 0, new, gained, old, lost
            )
    for g in range(len(factors)):
        factors[g].slides = sound and factors[g].slides and _follow(memory, w, g, entering, leaving)
    idle = _is_idle(memory, w)
    if not sound or (window.suspended and not idle):
        rebuild(memory, w, index)
        idle = False
    dead = _find_rank(memory, w)
    window.suspended = idle and not dead
    return collapsed > 0
