"""The error bars' safeguard when the noise is taken to be white: a test for lag-1 correlation.

If the residuals have some, the bars are those for AR(1) noise, whatever the columns' own colour.
`memory.table` must hold what `ldl.invert` gives for the fit's penalised factor.
"""

import math

import numpy as np

from streamreg._simd import load, packs, store
from streamreg._simd.jit import abs2, bare, helper
from streamreg._simd.stages import stage
from streamreg.core.error_bars import judge_correlation
from streamreg.core.types import Array, Floats
from streamreg.linalg import ldl
from streamreg.linalg.padded import add_multiple, clear, dot, inner
from streamreg.regression.colour import ROUNDING
from streamreg.regression.memory import ENERGY, Memory
from streamreg.regression.noise import amplitude_axis, assume_white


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
    if not energy > ROUNDING * memory.columns[w, ENERGY, size + t] + 1e-290:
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
        amplitude_axis(memory, memory.variances.shape[2] - len(inflation) + k, past)
        form = 0.0
        for j in range(size):
            form += (past[j] * inner(cross[j], past, size)).real
        inflation[k] = max(1 + share * form / (inner(past, past, size).real + 1e-300), 0.0)
    for k in range(size):
        trace += cross[k, k].real
    return share * trace


@helper
def _allow_for_correlation(memory: Memory, w: int, t: int, index: int, dof: float) -> None:
    window = memory.windows[w]
    fit = memory.fits[w, t]
    size = len(memory.table)
    width = memory.unknowns.shape[2]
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


@stage
def allow_for_correlation(memory: Memory, w: int, t: int, index: int, dof: float) -> None:
    """Bring a fit's `colour`, `misfit` and `inflation` up to date."""
    assume_white(memory, w, t)
    _allow_for_correlation(memory, w, t, index, dof)
