"""A fit's unknowns, through its penalised factor.

Putting a penalty into a factor costs O(n³), and following the rows O(n²). With standardising,
forgetting or a new λ at every row, the penalty that is wanted drifts from the one that the factor
holds. The solution is then corrected to the wanted one, by O(n²) steps, while that is cheaper.
"""

import numpy as np

from streamreg._simd import load, packed, packs, some, store, total
from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats
from streamreg.linalg import ldl
from streamreg.linalg.padded import add_multiple, clear, copy
from streamreg.regression.memory import AVERAGED, HELD, PEAKS, PIVOTS, SCALES, Memory
from streamreg.regression.spectrum import measure
from streamreg.regression.window import can_slide, narrow

_TRACE = 1e-18  # a penalty this far below the least pivot only picks the solution of least norm
_COLUMNS_A_STEP = 4  # a new factor costs about as much as one correction for each this many
_FEWEST_STEPS = 3
_MOST_STEPS = 12
_SMALL = 1e-9  # the last correction made, relative to the solution
_UNSEEN = 1e-15  # and the likely next


@stage
def _penalise(memory: Memory, w: int, g: int, index: int) -> None:
    """Make penalised factor g afresh, from the plain one."""
    free = memory.plan[0].free
    plain = memory.plain[w]
    columns = memory.columns[w]
    factor = memory.factors[w, g]
    upper = memory.ridge[w, g]
    own = memory.ridge_columns[w, g]
    size = len(upper)
    penalty = memory.fits[w, g].penalty
    least = np.inf
    if memory.windows[w].dead:
        for k in range(free, size):
            pivot = columns[PIVOTS, k] / columns[SCALES, k]
            least = min(least, pivot if pivot > 0 else np.inf)
    applied = max(penalty, _TRACE * least) if least < np.inf else penalty
    for j in range(size):
        narrow(plain[j], size, g, own.shape[1] - size, upper[j])
        own[PIVOTS, j] = columns[PIVOTS, j]
        own[HELD, j] = applied * columns[SCALES, j]
    for j in range(size, own.shape[1]):
        own[PIVOTS, j] = columns[PIVOTS, j + g]
    ldl.penalise(upper, own[PIVOTS], own[HELD], memory.table, memory.reals[0])
    for k in range(own.shape[1]):
        own[PEAKS, k] = own[PIVOTS, k]
    factor.made = index
    factor.watched = 0
    factor.slides = can_slide(memory, w, penalty)


@bare
def _penalty_paid(held: Floats, unknowns: Array, size: int) -> float:
    paid = packed(0.0)
    for k in packs(0, size):
        paid += load(held, (k, size - k)) * abs2(load(unknowns, k))
    return total(paid)


@bare
def _correct(memory: Memory, w: int, t: int, unknowns: Array, steps: int) -> bool:
    """Sum the series in `F⁻¹ (held − wanted)`, for the factored F. False if it is too slow."""
    g = t * memory.plan[0].own
    upper = memory.ridge[w, g]
    own = memory.ridge_columns[w, g]
    size = len(upper)
    held = own[HELD]
    penalty = memory.fits[w, t].penalty
    scales = memory.columns[w, SCALES]
    step = memory.spare[0]
    excess = memory.reals[0]
    for k in packs(0, size):
        now = load(held, (k, size - k))
        wanted = penalty * load(scales, (k, size - k))
        if some(2 * abs(now - wanted) > now):
            return False
        store(excess, k, now - wanted)
    # In this norm each term is at most half the one before.
    whole = last = _penalty_paid(held, unknowns, size)
    copy(unknowns, step, size)
    for left in range(steps - 1, -1, -1):
        if last == 0:
            return True
        for k in packs(0, size):
            store(step, k, load(excess, k) * load(step, k).conjugate())
        ldl.leverage(upper, own[PIVOTS], step)
        ldl.substitute(upper, step)
        add_multiple(unknowns, 1.0, step, 0, size)
        energy = _penalty_paid(held, step, size)
        share = energy / whole
        rate = energy / last
        last = energy
        if share * rate < _UNSEEN**2 and share < _SMALL**2:
            return True
        if not share * rate ** (left + 1) < _UNSEEN**2:
            return False
    return False


@stage
def solve(memory: Memory, w: int, t: int, index: int, given: bool) -> None:
    """Unless they are to be `given` out, the unknowns may be those for the penalty that is held."""
    plan = memory.plan[0]
    fit = memory.fits[w, t]
    g = t * memory.plan[0].own
    factor = memory.factors[w, g]
    upper = memory.ridge[w, g]
    own = memory.ridge_columns[w, g]
    size = len(upper)
    unknowns = memory.spare[1, : memory.unknowns.shape[2]]
    steps = min(size // _COLUMNS_A_STEP, _MOST_STEPS)
    drifts = given and (plan.standardize or plan.fade < 1 or plan.corrects) and factor.made != index
    stale = factor.made != index and (not factor.slides or (drifts and steps < _FEWEST_STEPS))
    if plan.standardize and (stale or drifts):
        measure(memory, w, index)
    while True:
        if stale:
            _penalise(memory, w, g, index)
            # A small factor is made anew at every row, so it need not follow them.
            factor.slides &= not (drifts and steps < _FEWEST_STEPS)
        clear(unknowns)
        for j in range(size):
            unknowns[j] = upper[j, size + t - g]
        ldl.substitute(upper, unknowns)
        if plan.bars and given:
            fit.rss = own[PIVOTS, size + t - g] - _penalty_paid(own[HELD], unknowns, size)
        if stale or not drifts:
            break
        if _correct(memory, w, t, unknowns, steps):
            break
        stale = True
    if plan.selection != AVERAGED:
        copy(unknowns, memory.unknowns[w, t], size)
    if memory.windows[w].count < 1e-200:
        for k in range(size):
            memory.unknowns[w, t, k] = np.nan
