"""A fit's error bars, which allow for AR(1) residuals whatever the columns' own colour."""

import math

import numpy as np

from streamreg._simd import load, packs, store
from streamreg._simd.jit import abs2, bare, helper, summing
from streamreg._simd.stages import stage
from streamreg.core.error_bars import judge_correlation, widened
from streamreg.core.types import Array, Floats
from streamreg.linalg import ldl
from streamreg.linalg.padded import add_multiple, clear, copy, dot, inner
from streamreg.regression.memory import ENERGY, HELD, PIVOTS, Memory

_COLUMNS_A_ROW = 16  # inverting costs about as much as following one row for each this many


@stage
def account(memory: Memory, w: int, g: int, place: int, sign: float) -> None:
    """Move the variances on by Sherman and Morrison's formula, for a row that the factor lacks.

    `sign` is −1 before the row comes, and 1 after it has left.
    """
    upper = memory.ridge[w, g]
    variances = memory.variances[w, g]
    pull = memory.spare[2]
    size = len(upper)
    weight = memory.weights[place]
    growth = 1 / memory.plan[0].fade
    copy(memory.rows[place], pull, size)
    relief = 1 + weight * ldl.leverage(upper, memory.ridge_columns[w, g, PIVOTS], pull)
    ldl.substitute(upper, pull)
    change = sign * weight / relief
    for k in range(size):
        variances[k] = growth * variances[k] + change * abs2(pull[k])
    for k in range(size, len(variances)):
        variances[k] = growth * variances[k] + change * abs2(dot(memory.axes[k - size], pull, size))
    if not relief * ldl.LOSS < 1:
        memory.factors[w, g].watched = 0


@bare
def _axis(memory: Memory, k: int, out: Array) -> None:
    """The error of the quantity with variance number k, for unit noise in each white direction."""
    size = len(memory.table)
    if k < size:
        copy(memory.table[k], out, size)
    else:
        ldl.times_root(memory.axes[k - size], 1.0, memory.table, size, out)


@bare
def _residual_correlation(
    memory: Memory, w: int, t: int, index: int, scales: Floats
) -> tuple[complex, float]:
    """At lag 1, and how much of N the stored rows stand for. Fills in their weights' roots."""
    size = len(memory.table)
    unknowns = memory.unknowns[w, t]
    faded = 1.0
    count = 0.0
    energy = 0.0
    lagged = 0j
    later = 0j
    for age in range(len(scales)):
        place = (index - age) & (len(memory.rows) - 1)
        row = memory.rows[place]
        weight = faded * memory.weights[place]
        scales[age] = scale = 1.0 if weight == 1 else math.sqrt(weight)
        residual = scale * (row[size + t] - dot(row, unknowns, size))
        energy = energy + abs2(residual)
        lagged = lagged + later * residual.conjugate()
        count = count + faded * (scale > 0)
        faded = faded * memory.plan[0].fade
        later = residual
    if not energy > 1e-24 * memory.columns[w, ENERGY, size + t] + 1e-290:
        return 0j, 0.0
    return lagged * (1 / energy), count


@bare
def _inflate(
    memory: Memory, w: int, t: int, white: Array, rho: complex, cross: Array, share: float
) -> float:
    """Compare the sandwich `Z^H Σ Z` for the AR(1) covariance Σ with `Z^H Z`, by amplitude.

    Returns the trace of their difference.
    """
    size, width = cross.shape
    past = memory.spare[0, :width]
    inflation = memory.inflation[w, t]
    trace = 0.0
    clear(past)
    for age in range(len(white) - 1, -1, -1):
        for j in range(size):
            add_multiple(cross[j], white[age, j].conjugate(), past, 0, size)
        for k in packs(0, size):
            store(past, k, rho * (load(past, k) + load(white[age], k)))
    for k in range(len(inflation)):
        _axis(memory, memory.variances.shape[2] - len(inflation) + k, past)
        form = 0.0
        for j in range(size):
            form += (past[j] * inner(cross[j], past, size)).real
        inflation[k] = max(1 + share * form / (inner(past, past, size).real + 1e-300), 0.0)
    for k in range(size):
        trace += cross[k, k].real
    return share * trace


@helper
def _measure_colour(memory: Memory, w: int, t: int, index: int, dof: float) -> None:
    window = memory.windows[w]
    fit = memory.fits[w, t]
    size = len(memory.table)
    fit.colour = 1.0
    fit.misfit = 0
    width = memory.unknowns.shape[2]
    for k in range(memory.inflation.shape[2]):
        memory.inflation[w, t, k] = 1.0
    scales = np.empty(min(window.reach, index + 1 - memory.plan[0].began))
    raw, count = _residual_correlation(memory, w, t, index, scales)
    fitted = dof / window.count
    # The fit took out at most this much correlation. White noise mostly stays clear even so.
    if (
        not count > dof > 0
        or not judge_correlation(abs(raw), 0.0, count, fitted, dof / count, 0.0)[0]
    ):
        return
    white = np.empty((len(scales), width), memory.table.dtype)
    taken = 0j
    for age in range(len(white)):
        row = memory.rows[(index - age) & (len(memory.rows) - 1)]
        ldl.times_root(row, scales[age], memory.table, size, white[age])
        if age:
            taken += inner(white[age - 1], white[age], size)
    re, im, fit.misfit = judge_correlation(
        raw.real, raw.imag, count, fitted, taken.real / count, taken.imag / count
    )
    if re or im:
        # ρ in the rows' own type, real or complex.
        parts = memory.spare[0].view(np.float64)
        parts[0] = re
        parts[1] = im
        cross = np.empty((size, width), white.dtype)
        for j in range(size):
            clear(cross[j])
        excess = _inflate(memory, w, t, white, memory.spare[0, 0], cross, 2 * window.count / count)
        fit.colour = max(1 + excess / dof, 0.0)


@bare
@summing
def _degrees_of_freedom(own: Floats, variances: Floats, size: int) -> float:
    dof = 0.0
    for k in range(size):
        dof += (own[PIVOTS, k] > 0) - own[HELD, k] * variances[k]
    return dof


@stage
def assess(memory: Memory, w: int, t: int, index: int) -> None:
    """Bring the noise's variance and colour up to date, and the variances for unit noise."""
    plan = memory.plan[0]
    window = memory.windows[w]
    fit = memory.fits[w, t]
    g = t * memory.plan[0].own
    factor = memory.factors[w, g]
    own = memory.ridge_columns[w, g]
    variances = memory.variances[w, g]
    size = len(memory.table)
    axis = memory.spare[0, : memory.unknowns.shape[2]]
    # Colour takes a pass over the window, so it is measured eight times a window.
    stamp = (index + 1) // max(min(window.length, index + 1 - plan.began) // 8, 4)
    if stamp != fit.stamp or not factor.watched:
        ldl.invert(memory.ridge[w, g], own[PIVOTS], memory.table)
        for k in range(len(variances)):
            _axis(memory, k, axis)
            variances[k] = inner(axis, axis, size).real
    factor.watched = 1 + (plan.hop if plan.hop <= size // _COLUMNS_A_ROW else 0)
    dof = _degrees_of_freedom(own, variances, size)
    freedom = window.count - dof if window.count - dof > 1e-9 else 0.0
    fit.noise = max(fit.rss, 0.0) / freedom if freedom else np.nan
    if plan.known_noise:
        fit.noise = plan.known_noise
        freedom = np.inf
    fit.spread = widened(fit.noise, freedom, memory.widening)
    if stamp != fit.stamp:
        fit.stamp = stamp
        _measure_colour(memory, w, t, index, dof)


@bare
def amplitude_std(memory: Memory, w: int, t: int, out: Floats) -> None:
    window = memory.windows[w]
    inflation = memory.inflation[w, t]
    variances = memory.variances[w, t * memory.plan[0].own, -len(out) :]
    scale = memory.fits[w, t].spread * window.count2 / window.count
    for k in range(len(out)):
        out[k] = math.sqrt(scale * (inflation[k] * variances[k] + 1e-300))


@bare
def prediction_std(memory: Memory, w: int, t: int, row: Array, weight: float) -> float:
    """For an observation of that weight, as of the last `assess`."""
    window = memory.windows[w]
    fit = memory.fits[w, t]
    g = t * memory.plan[0].own
    upper = memory.ridge[w, g]
    reduced = memory.spare[0, : memory.unknowns.shape[2]]
    copy(row, reduced, len(upper))
    leverage = ldl.leverage(upper, memory.ridge_columns[w, g, PIVOTS], reduced)
    return math.sqrt(
        fit.spread * (1 / weight + fit.colour * leverage * window.count2 / window.count)
    )
