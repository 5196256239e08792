"""A fit's error bars: the variances for white noise, times what its colour makes of them."""

import math

import numpy as np

from streamreg._simd.jit import abs2, bare, summing
from streamreg._simd.stages import stage
from streamreg.core.error_bars import widened
from streamreg.core.types import Array, Floats
from streamreg.linalg import ldl
from streamreg.linalg.padded import copy, dot, inner
from streamreg.regression.doubt import doubt
from streamreg.regression.lag_one import allow_for_correlation
from streamreg.regression.memory import HELD, PIVOTS, Memory
from streamreg.regression.noise import amplitude_axis, effective_rows
from streamreg.regression.recent import at_least_recent
from streamreg.regression.unequal import relative_variance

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
@summing
def _degrees_of_freedom(own: Floats, variances: Floats, size: int) -> float:
    dof = 0.0
    for k in range(size):
        dof += (own[PIVOTS, k] > 0) - own[HELD, k] * variances[k]
    return dof


@stage
def assess(memory: Memory, w: int, t: int, index: int) -> None:
    """Bring the noise's variance up to date, and the variances for unit noise."""
    plan = memory.plan[0]
    window = memory.windows[w]
    fit = memory.fits[w, t]
    g = t * memory.plan[0].own
    factor = memory.factors[w, g]
    own = memory.ridge_columns[w, g]
    variances = memory.variances[w, g]
    size = len(memory.table)
    axis = memory.spare[0, : memory.unknowns.shape[2]]
    # Eight times a window the variances are made afresh, and correlation is looked for.
    stamp = (index + 1) // max(min(window.length, index + 1 - plan.began) // 8, 4)
    if stamp != fit.stamp or not factor.watched:
        ldl.invert(memory.ridge[w, g], own[PIVOTS], memory.table)
        for k in range(len(variances)):
            amplitude_axis(memory, k, axis)
            variances[k] = inner(axis, axis, size).real
    factor.watched = 1 + (plan.hop if plan.hop <= size // _COLUMNS_A_ROW else 0)
    dof = _degrees_of_freedom(own, variances, size)
    rows = window.count
    fit.faded = window.count2 / window.count
    row_weight = 1.0
    if plan.prior:
        rows, fit.faded = effective_rows(memory, w, index)
        row_weight = fit.faded
        fit.doubt = doubt(dof - plan.free, size - plan.free, memory.widening)
    freedom = rows - dof if rows - dof > 1e-9 else 0.0
    fit.noise = max(fit.rss, 0.0) / (freedom * row_weight) if freedom else np.nan
    if plan.known_noise:
        fit.noise = plan.known_noise
        freedom = np.inf
    fit.spread = widened(fit.noise, freedom, memory.widening)
    if stamp != fit.stamp:
        fit.stamp = stamp
        if not plan.coloured:
            allow_for_correlation(memory, w, t, index, dof)


@bare
def amplitude_std(memory: Memory, w: int, t: int, out: Floats) -> None:
    fit = memory.fits[w, t]
    inflation = memory.inflation[w, t]
    variances = memory.variances[w, t * memory.plan[0].own, -len(out) :]
    scale = fit.spread * fit.faded * fit.doubt
    for k in range(len(out)):
        out[k] = math.sqrt(scale * (inflation[k] * variances[k] + 1e-300))


@bare
def prediction_std(memory: Memory, w: int, t: int, row: Array, weight: float) -> float:
    """For an observation of that weight, as of the last `assess`."""
    fit = memory.fits[w, t]
    g = t * memory.plan[0].own
    upper = memory.ridge[w, g]
    reduced = memory.spare[0, : memory.unknowns.shape[2]]
    copy(row, reduced, len(upper))
    leverage = ldl.leverage(upper, memory.ridge_columns[w, g, PIVOTS], reduced)
    law = memory.laws[w, t]
    unevenness = law.unevenness if law.gain else 1.0
    variance = fit.spread * (1 / weight + fit.colour * leverage * fit.faded)
    variance = at_least_recent(fit, variance, weight, unevenness)
    if law.gain:
        fitted = dot(row, memory.unknowns[w, t], len(upper))
        variance += (relative_variance(law, row, fitted, weight) - 1) * fit.spread / weight
    return math.sqrt(variance)
