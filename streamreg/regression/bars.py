"""A window's error bars, which allow for AR(1) residuals whatever the columns' own colour."""

import math

import numpy as np

from streamreg._jit import abs2, allocating, bare, bare_sum, unsigned
from streamreg._types import Array, Floats
from streamreg.factor import ldl
from streamreg.regression.memory import ENERGY, INFLATION, RIDGE_PIVOTS, SCALES, Bars, Memory
from streamreg.uncertainty import judge_correlation, widened


@bare
def _axis(bars: Bars, amplitude: int, out: Array) -> None:
    """An amplitude's row of `basis @ B`: its error for unit noise in each whitened direction."""
    size = len(bars.root)
    for k in range(size):
        out[k] = (
            0.0 if len(bars.basis) else bars.root[size - bars.amplitude_std.shape[1] + amplitude, k]
        )
    for j in range(size if len(bars.basis) else 0):
        for k in range(unsigned(j), unsigned(size)):
            out[k] += bars.basis[amplitude, j] * bars.root[j, k]


@bare_sum
def _energy(row: Array, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += abs2(row[k])
    return total


@allocating
def _whiten(memory: Memory, w: int, root: Array, index: int) -> tuple[Array, float]:
    """The window's weighted rows `[x B, residual]`, and how much of N they stand for."""
    plan, size, unknowns = memory.plan[0], len(root), memory.unknowns[w]
    rows = min(memory.windows[w].reach, index + 1 - plan.began)
    white, faded, count = np.zeros((rows, size + 1), root.dtype), 1.0, 0.0
    for t in range(rows - 1, -1, -1):
        place = (index + 1 - rows + t) & (len(memory.rows) - 1)
        row, scale = memory.rows[place], math.sqrt(faded * memory.weights[place])
        residual = scale * row[size]
        for j in range(size):
            entry = scale * row[j]
            residual -= entry * unknowns[j]
            for k in range(unsigned(j), unsigned(size)):
                white[t, k] += entry * root[j, k]
        white[t, size] = residual
        count += faded * (scale > 0)
        faded *= plan.fade
    return white, count


@allocating
def _measure_colour(memory: Memory, w: int, bars: Bars, index: int, dof: float) -> None:
    """Compare the sandwich `Z^H Σ Z` for the residuals' AR(1) covariance Σ with `Z^H Z`."""
    window, inflation, size = memory.windows[w], memory.columns[w, INFLATION], len(bars.root)
    window.colour, window.misfit = 1.0, 0
    for k in range(len(inflation)):
        inflation[k] = 1.0
    white, count = _whiten(memory, w, bars.root, index)
    energy, lagged, taken = 0.0, 0j, 0j
    for t in range(len(white)):
        energy += abs2(white[t, size])
    for t in range(1, len(white)):
        lagged += white[t, size] * white[t - 1, size].conjugate()
        for k in range(size):
            taken += white[t, k] * white[t - 1, k].conjugate()
    if not (energy > 1e-24 * memory.columns[w, ENERGY, size] + 1e-290 and count > dof > 0):
        return
    re, im, window.misfit = judge_correlation(
        lagged.real / energy, lagged.imag / energy, count,
        dof / window.count, taken.real / count, taken.imag / count,
    )  # fmt: skip
    if re == 0 and im == 0:
        return
    # ρ in the rows' own type, real or complex.
    parts = np.zeros(1, white.dtype)
    parts.view(np.float64)[-1] = im
    parts.view(np.float64)[0] = re
    rho, past = parts[0], np.zeros(size, white.dtype)
    cross = np.zeros((size, size), white.dtype)
    for t in range(len(white)):
        for j in range(size):
            entry = white[t, j].conjugate()
            for k in range(size):
                cross[j, k] += entry * past[k]
        for k in range(size):
            past[k] = rho * (past[k] + white[t, k])
    both_sides, trace = 2 * window.count / count, 0.0
    for k in range(size):
        trace += cross[k, k].real
    window.colour = max(1 + both_sides * trace / dof, 0.0)
    for amplitude in range(bars.amplitude_std.shape[1]):
        _axis(bars, amplitude, past)
        form = 0.0
        for j in range(size):
            for k in range(size):
                form += (past[j] * cross[j, k] * past[k].conjugate()).real
        inflation[amplitude] = max(1 + both_sides * form / (_energy(past, size) + 1e-300), 0.0)


@bare
def measure(memory: Memory, w: int, bars: Bars, index: int, std: Floats) -> float:
    """Fill in the amplitudes' standard deviations, and return the noise variance."""
    plan, window, columns = memory.plan[0], memory.windows[w], memory.columns[w]
    size = len(bars.root)
    ldl.invert(memory.ridge[w], columns[RIDGE_PIVOTS], bars.root)
    rss, dof = columns[RIDGE_PIVOTS, size], 0.0
    for k in range(size):
        penalty = window.applied * columns[SCALES, k]
        rss -= penalty * abs2(memory.unknowns[w, k])
        dof += (columns[RIDGE_PIVOTS, k] > 0) - penalty * _energy(bars.root[k], size)
    freedom = window.count - dof if window.count - dof > 1e-9 else 0.0
    variance = max(rss, 0.0) / freedom if freedom else np.nan
    if plan.known_noise:
        variance, freedom = plan.known_noise, np.inf
    window.spread = widened(variance, freedom, bars.widening)
    # Colour takes a pass over the window, so it is measured eight times a window.
    stamp = (index + 1) // max(min(window.length, index + 1 - plan.began) // 8, 4)
    if stamp != window.stamp:
        window.stamp = stamp
        _measure_colour(memory, w, bars, index, dof)
    scale = window.spread * window.count2 / window.count
    for k in range(len(std)):
        _axis(bars, k, memory.spare[0])
        unit = columns[INFLATION, k] * _energy(memory.spare[0], size)
        std[k] = math.sqrt(scale * (unit + 1e-300))
    return variance


@bare
def prediction_std(memory: Memory, w: int, row: Array, weight: float) -> float:
    """For an observation of that weight, as of the last `measure`. The row is overwritten."""
    window = memory.windows[w]
    leverage = ldl.leverage(memory.ridge[w], memory.columns[w, RIDGE_PIVOTS], row)
    fitted = window.colour * leverage * window.count2 / window.count
    return math.sqrt(window.spread * (1 / weight + fitted))
