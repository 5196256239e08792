"""The noise in a window of a stream: how many rows measure it, its colour and its law."""

import math

import numpy as np

from streamreg._simd import load, packs, store
from streamreg._simd.jit import bare, helper
from streamreg._simd.stages import stage
from streamreg.core.status import MISFIT
from streamreg.core.types import Array, Floats
from streamreg.linalg import ldl
from streamreg.linalg.padded import clear, copy, dot, load_until
from streamreg.regression import colour
from streamreg.regression.allowance import allow_for, diagnose
from streamreg.regression.colour import ROUNDING, Extent, Geometry
from streamreg.regression.memory import ENERGY, PIVOTS, Memory
from streamreg.regression.unequal import Sample, find_law


@bare
def effective_rows(memory: Memory, w: int, index: int) -> tuple[float, float]:
    """N, and what forgetting multiplies the variance of an amplitude by.

    `r0 / (N − n)` is then the noise that the amplitudes feel, for any number n of unknowns. A row
    of weight w has a leverage near `h = w / (w + μ)`, with μ such that `Σ h = n` (Marchenko and
    Pastur's equation), and `N = n² / Σ h²`. For few unknowns that is Kish's `(Σ w)² / Σ w²`.
    The sums are taken as integrals, over weights that fall from 1 to `oldest` at the rate 1/`life`.
    """
    plan = memory.plan[0]
    window = memory.windows[w]
    if plan.fade == 1 or window.count < 1e-100:
        return window.count, 1.0
    n = max(len(memory.table) - window.dead, 1)
    lives = -(index + 1 - plan.began) * math.log(plan.fade)
    oldest = math.exp(-lives)
    gone = -math.expm1(-lives)
    life = window.count**2 / window.count2 * (1 + oldest) / (2 * gone)
    if n >= (1 - 1e-6) * life * lives:
        return life * lives, window.count2 / window.count
    load = min(n / life, 200.0)
    mu = -math.expm1(load - lives) / math.expm1(load)
    slack = life * mu * gone / ((1 + mu) * (oldest + mu))  # Σ h (1 − h)
    squares = max(n - slack, 1e-12)
    return n * n / squares, mu * squares / slack * window.count / (life * gone)


@bare
def amplitude_axis(memory: Memory, k: int, out: Array) -> None:
    """The error of the quantity with variance number k, for unit noise in each white direction.

    `memory.table` must hold what `ldl.invert` gives for the factor.
    """
    size = len(memory.table)
    if k < size:
        copy(memory.table[k], out, size)
    else:
        ldl.times_root(memory.axes[k - size], 1.0, memory.table, size, out)


@bare
def least_squares(memory: Memory, w: int, t: int, unknowns: Array) -> None:
    """A column that depends on earlier ones gets 0."""
    upper = memory.plain[w]
    size = len(upper)
    clear(unknowns)
    for j in range(size):
        unknowns[j] = upper[j, size + t]
    ldl.substitute(upper, unknowns)


@helper
def _kept_rows(memory: Memory, w: int, index: int) -> tuple[Array, Floats]:
    """Their places in the ring, oldest first, and how far each has faded."""
    plan = memory.plan[0]
    stored = min(memory.windows[w].reach, index + 1 - plan.began)
    places = np.empty(stored, np.int64)
    fading = np.empty(stored)
    first = stored
    faded = 1.0
    for age in range(stored):
        place = (index - age) & (len(memory.rows) - 1)
        if memory.weights[place] > 0:
            first -= 1
            places[first] = place
            fading[first] = faded
        faded *= plan.fade
    return places[first:], fading[first:]


@bare
def _root_weight(memory: Memory, place: int) -> float:
    weight = memory.weights[place]
    return 1.0 if weight == 1 else math.sqrt(weight)


@helper
def _geometry(memory: Memory, w: int, places: Array, fading: Floats) -> Geometry:
    """With the plain factor `√D U`, Z is the rows times its inverse."""
    upper = memory.plain[w]
    pivots = memory.columns[w, PIVOTS]
    size = len(upper)
    free = memory.plan[0].free
    width = memory.unknowns.shape[2]
    ldl.invert(upper, pivots, memory.table)
    basis = np.empty((len(places), width), upper.dtype)
    for i, place in enumerate(places):
        scale = _root_weight(memory, place)
        ldl.times_root(memory.rows[place], scale, memory.table, size, basis[i])
    count = memory.inflation.shape[2]
    amplitudes = np.empty((count, width), upper.dtype)
    for k in range(count):
        amplitude_axis(memory, memory.variances.shape[2] - count + k, amplitudes[k])
    columns = np.zeros((size - free, width), upper.dtype)
    for j in range(free, size):
        root = math.sqrt(pivots[j])
        columns[j - free, j] = root
        for k in range(j + 1, size):
            columns[k - free, j] = root * upper[j, k].conjugate()
    return Geometry(basis, fading, amplitudes, columns, free)


@bare
def _add_fit(
    memory: Memory, w: int, kept: tuple[Array, Floats], series: Array, residuals: Array
) -> None:
    """Add to the residuals the least-squares fit to another series, over the kept rows."""
    places, fading = kept
    size = len(memory.table)
    unknowns = memory.spare[0, : memory.unknowns.shape[2]]
    clear(unknowns)
    for i in range(len(places)):
        share = fading[i] * _root_weight(memory, places[i]) * series[i].conjugate()
        for k in packs(0, size):
            entries = load_until(memory.rows[places[i]], k, size)
            store(unknowns, k, load(unknowns, k) + share * entries)
    ldl.leverage(memory.plain[w], memory.columns[w, PIVOTS], unknowns)
    ldl.substitute(memory.plain[w], unknowns)
    for i in range(len(places)):
        fitted = dot(memory.rows[places[i]], unknowns, size)
        residuals[i] += _root_weight(memory, places[i]) * fitted


@helper
def _sample(memory: Memory, w: int, t: int, index: int) -> Sample:
    size = len(memory.table)
    unknowns = memory.spare[0, : memory.unknowns.shape[2]]
    least_squares(memory, w, t, unknowns)
    places, fading = _kept_rows(memory, w, index)
    scales = np.empty(len(places))
    fitted = np.empty(len(places), unknowns.dtype)
    residuals = np.empty(len(places), unknowns.dtype)
    for i, place in enumerate(places):
        row = memory.rows[place]
        scales[i] = _root_weight(memory, place)
        fitted[i] = scales[i] * dot(row, unknowns, size)
        residuals[i] = scales[i] * row[size + t] - fitted[i]
    return Sample(memory.rows, size, places, scales, fading, fitted, residuals)


@helper
def _learn_colour(memory: Memory, w: int, t: int, index: int, extent: Extent) -> None:
    sample = _sample(memory, w, t, index)
    refilled = sample.residuals.copy()
    if colour.is_crowded(extent):
        kept = sample.places, sample.fading
        _add_fit(memory, w, kept, colour.scrambled(refilled, extent), refilled)
    diagnosis = diagnose(sample, refilled, extent, memory.laws[w, t])
    # Flicker alone changes only the amplitudes' bars, which may not be wanted.
    more_than_flicker = diagnosis.autoregression.order > 0 or len(diagnosis.variances) > 0
    if more_than_flicker or (diagnosis.flickers and memory.plan[0].bars > 0):
        geometry = _geometry(memory, w, sample.places, sample.fading)
        covariance = np.zeros((sample.size, memory.unknowns.shape[2]), refilled.dtype)
        out = covariance, memory.inflation[w, t]
        found = allow_for(diagnosis, geometry, extent, memory.widening, out)
        fit = memory.fits[w, t]
        fit.quietness = found.quietness
        fit.colour = found.fitted
        fit.misfit = MISFIT if found.misfit else 0


@bare
def assume_white(memory: Memory, w: int, t: int) -> None:
    fit = memory.fits[w, t]
    fit.quietness = 1.0
    fit.colour = 1.0
    fit.misfit = 0
    memory.laws[w, t].gain = 0.0
    for k in range(memory.inflation.shape[2]):
        memory.inflation[w, t, k] = 1.0


@bare
def _extent(memory: Memory, w: int, t: int, index: int) -> Extent:
    """Its rank is 0 if the residuals are only rounding error."""
    columns = memory.columns[w]
    size = len(memory.table)
    rank = 0
    if columns[PIVOTS, size + t] > ROUNDING * columns[ENERGY, size + t] + 1e-290:
        for j in range(size):
            rank += columns[PIVOTS, j] > 0
    return Extent(effective_rows(memory, w, index)[0], rank, memory.plan[0].real > 0)


@stage
def learn_colour(memory: Memory, w: int, t: int, index: int) -> None:
    """Bring a fit's `quietness`, `colour`, `misfit`, `inflation` and law up to date."""
    extent = _extent(memory, w, t, index)
    assume_white(memory, w, t)
    if extent.rank and colour.most_lags(extent):
        _learn_colour(memory, w, t, index, extent)


@helper
def _learn_screen_law(memory: Memory, t: int, index: int, extent: Extent) -> None:
    sample = _sample(memory, 0, t, index)
    find_law(sample, extent, memory.screen_laws[t], np.empty(len(sample.places)))


@stage
def learn_screen_law(memory: Memory, t: int, index: int) -> None:
    """Find the law of the longest window, unless that was done lately."""
    target = memory.targets[t]
    if index < target.law_until:
        return
    extent = _extent(memory, 0, t, index)
    target.law_until = index + int(extent.rows / 4)
    memory.screen_laws[t].gain = 0.0
    if extent.rank:
        _learn_screen_law(memory, t, index, extent)
