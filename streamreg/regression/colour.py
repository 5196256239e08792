"""The colour of a regression's noise, and what it does to λ and to the error bars.

The rows' weights are left alone. The residuals of least squares are fitted with an autoregression,
which gives the noise a covariance Σ with 1 on its diagonal. With Z an orthonormal basis of the
columns, the noise that reaches the estimate then has the covariance `C = Z^H Σ Z`, in place of I.
Rows that were left out are closed up, in the residuals and in Z alike.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd import load, packs, store
from streamreg._simd.jit import abs2, bare, helper, summing
from streamreg.core.error_bars import widened
from streamreg.core.types import Array, Floats
from streamreg.linalg.padded import add_multiple, inner

COLOURED_RULES = ("auto", "ml", "gcv", "bayes")
"""The rules that take the noise's level from the residual, and so can be told of its colour."""

ROUNDING = 1e-24
"""Residuals with less than this share of the target's energy are rounding error."""

_MOST_LAGS = 16
_ROWS_A_LAG = 6
_IDLE_LAGS = 6  # the search for an order ends after so many that did not help
_CROWDED = 8  # rows for each unknown, below which a fit takes much of the noise with it
_FEWEST_STRETCHES = 3  # independent ones in a window, for error bars to mean something


class Extent(NamedTuple):
    """The size of a problem."""

    rows: float
    """With forgetting, how many rows of full weight they are worth."""
    rank: int
    real: bool


class Autoregression(NamedTuple):
    order: int
    """0 for white noise."""
    predictors: Array
    """Row m holds the m coefficients that predict a value from those before it, latest first."""
    variances: Floats
    """The error that each row of `predictors` leaves, for noise of variance 1."""


class Geometry(NamedTuple):
    """A problem in the coordinates of Z. Rows are padded to packs."""

    basis: Array
    """Z, as (rows, size), oldest row first and before forgetting. It is overwritten."""
    fading: Floats
    """The factor that forgetting has put on each row's weight."""
    amplitudes: Array
    """Each amplitude's error in least squares is its row here times `Z^H noise`."""
    columns: Array
    """Each penalised column, less its fit by the free ones, is Z times its row's conjugate."""
    free: int
    """How many other columns there are. Unless Z spans them all, the amplitudes are arbitrary."""


class Colour(NamedTuple):
    """What colour multiplies variances by."""

    quietness: float
    """That of the noise, as the rule for λ should take it."""
    fitted: float
    """That of a fitted value."""
    misfit: bool
    """The window cannot tell some column from the noise's own wandering."""


@bare
def amplitude_unit(geometry: Geometry, k: int) -> float:
    """What gives a row of `amplitudes` a length of 1; or 0, if it has none."""
    axis = geometry.amplitudes[k]
    length = inner(axis, axis, len(axis)).real
    return 1 / math.sqrt(length) if length > 0 else 0.0


@bare
def is_crowded(extent: Extent) -> bool:
    """Whether the residuals should get back the fit to `scrambled` noise.

    Tones take all the noise in their band with them. Where they are many, the hole would be taken
    for a quiet band, so it is filled to the mean level. Elsewhere that would bury a band that is
    truly quiet, and the hole is too narrow to matter.
    """
    return bool(extent.rank < extent.rows < _CROWDED * extent.rank)


@helper
def scrambled(residuals: Array, extent: Extent) -> Array:
    """White noise as strong as the noise: the residuals with random signs, the same each time."""
    scale = math.sqrt(extent.rows / (extent.rows - extent.rank))
    noise = np.empty_like(residuals)
    state = 1
    for i in range(len(noise)):
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF  # a linear congruential generator
        noise[i] = residuals[i] * (scale if state >> 30 else -scale)
    return noise


@bare
def most_lags(extent: Extent) -> int:
    """Few enough not to resolve the hole that the fit leaves in the spectrum. It may be 0."""
    blunt = max(extent.rows / (4 * max(extent.rank, 1)), 2.0)
    supported = (extent.rows - extent.rank) / _ROWS_A_LAG
    return int(min(blunt, supported, _MOST_LAGS)) if supported >= 1 else 0


@bare
@summing
def _lag_sums(forward: Array, backward: Array, fading: Floats) -> tuple[complex, float]:
    cross = forward.dtype.type(0)
    energy = 0.0
    for i in range(len(forward)):
        cross += fading[i] * forward[i] * backward[i].conjugate()
        energy += fading[i] * (abs2(forward[i]) + abs2(backward[i]))
    return cross, energy


@bare
def _reflect(forward: Array, backward: Array, reflection: complex) -> None:
    for i in range(len(forward)):
        before = forward[i]
        forward[i] = before - reflection * backward[i]
        backward[i] -= reflection.conjugate() * before


@helper
def fit_autoregression(residuals: Array, fading: Floats, extent: Extent) -> Autoregression:
    """By Burg's (1967) method, to the order of greatest penalised likelihood.

    The residuals are overwritten.
    """
    most = min(most_lags(extent), len(residuals) // 2)
    predictors = np.zeros((most + 1, most), residuals.dtype)
    variances = np.ones(most + 1)
    backward = residuals.copy()
    values = (extent.rows - extent.rank) * (1 if extent.real else 2)
    # Twice the log likelihood that a lag must gain. It starts as Akaike's price, since colour that
    # few rows barely show still matters, and rises until white noise pays it one time in thirty.
    price = min(max(math.log(extent.rows) - 1.5, 2.0), 5.0) + (0 if extent.real else 2)
    best = 0
    best_gain = 0.0
    for order in range(1, most + 1):
        later = residuals[order:]
        earlier = backward[:-order]
        cross, energy = _lag_sums(later, earlier, fading[order:])
        if not 0 < energy < np.inf or variances[order - 1] < 1e-12:
            break
        reflection = cross * (2 / energy)
        variances[order] = variances[order - 1] * max(1 - abs2(reflection), 1e-14)
        previous = predictors[order - 1]
        for lag in range(order - 1):
            mirrored = previous[order - 2 - lag].conjugate()
            predictors[order, lag] = previous[lag] - reflection * mirrored
        predictors[order, order - 1] = reflection
        gain = -values * math.log(variances[order]) - price * order
        if gain > best_gain:
            best = order
            best_gain = gain
        if order == min(best + _IDLE_LAGS, most):
            break
        _reflect(later, earlier, reflection)
    return Autoregression(best, predictors, variances)


@helper
def _typical_levels(noise: Autoregression, basis: Array, size: int, rows: float) -> Floats:
    """For each column of Z that is itself like AR(1) noise, C's usual value; for a tone, 0.

    Where the noise is nearly a line, C is the chance overlap of a column with that line. It may be
    near 0 in this window, and far from it a few rows later, while the same error bars still serve.
    """
    lags = np.zeros((3, basis.shape[1]), basis.dtype)
    for i in range(len(basis)):
        for lag in range(min(i + 1, 3)):
            for k in packs(0, size):
                product = load(basis[i], k) * load(basis[i - lag], k).conjugate()
                store(lags[lag], k, load(lags[lag], k) + product)
    levels = np.zeros(size)
    for j in range(size):
        if not lags[0, j].real > 0:
            continue
        first = lags[1, j] * (1 / lags[0, j].real)
        unexplained = max(1 - abs2(first), 1e-12)
        second = (lags[2, j] * (1 / lags[0, j].real) - first * first) * (1 / unexplained)
        # Two lags predict a tone, but for what the window's ends cost.
        randomness = max(1 - abs2(second) - 8 / (rows * unexplained), 0.0)
        joint = first * noise.predictors[1, 0].conjugate()
        levels[j] = randomness**2 * (1 - abs2(joint)) / (abs2(1 - joint) + 1e-12)
    return levels


@bare
def _weighted_mean(levels: Floats, direction: Array) -> float:
    total = 0.0
    length = 1e-300
    for j in range(len(levels)):
        total += levels[j] * abs2(direction[j])
        length += abs2(direction[j])
    return total / length


@bare
def _sandwich(noise: Autoregression, geometry: Geometry, rank: int, covariance: Array) -> None:
    """Fill in C, which must hold zeros.

    `Σ⁻¹ = A^H D⁻¹ A`, where the triangular A applies the predictors and D holds their variances.
    So `C = V^H D V`, with `V = A⁻ᴴ Z` found from the newest row back.
    """
    basis = geometry.basis
    rows = len(basis)
    size = len(covariance)
    energy = 1e-300
    for i in range(rows - 1, -1, -1):
        row = basis[i]
        fading = geometry.fading[i]
        energy += fading * fading * inner(row, row, size).real
        for k in packs(0, size):
            entries = fading * load(row, k)
            # The nearest row comes last, since it is the one that has to be waited for.
            for lag in range(min(noise.order, rows - 1 - i), 0, -1):
                coefficient = noise.predictors[min(i + lag, noise.order), lag - 1]
                entries += coefficient.conjugate() * load(basis[i + lag], k)
            store(row, k, entries)
    # With forgetting, white noise would not give I either. Only the colour's share is wanted.
    for i in range(rows):
        weight = noise.variances[min(i, noise.order)] * (rank / energy)
        for j in range(size):
            add_multiple(covariance[j], weight * basis[i, j].conjugate(), basis[i], 0, size)


@bare
def _along(covariance: Array, direction: Array, otherwise: float) -> float:
    """C's variance in a direction, or `otherwise` for a direction of no length."""
    size = len(covariance)
    length = inner(direction, direction, size).real
    form = 0.0
    for j in range(size):
        form += (direction[j] * inner(covariance[j], direction, size)).real
    return max(form / length, 1e-30) if 0 < length < np.inf else otherwise


@bare
def _unbiased(inflation: float, taken: float, noise: Autoregression, extent: Extent) -> float:
    """Put back what the residuals cannot show. `taken` is C's trace."""
    # A column whose variance colour does not change has a broad spectrum, and leaves no hole.
    narrowness = min(abs(math.log(inflation)), 1.0)
    hole = min(2 * noise.order * extent.rank / extent.rows, 0.5)
    # A random walk strays furthest at the window's ends, where it leaks into every tone.
    ends = min(4 / (extent.rows * noise.variances[1]), 0.5)
    # Noise that is strong where the columns are loses the most to the fit.
    share = max(taken - extent.rank, 0.0) / extent.rows
    return inflation * (1 + (hole + ends) * narrowness) + 3 * share * max(inflation - 1, 0.0)


@bare
def _stretches(inflation: float, order: int, extent: Extent) -> float:
    """The degrees of freedom of an estimated inflation: those of a spectrum at one frequency."""
    narrowness = min(abs(math.log(inflation)), 1.0)
    span = order * narrowness + 2 * max(inflation - 1, 0.0)
    return (extent.rows - extent.rank) / (span + 1e-9)


@helper
def measure_colour(
    noise: Autoregression,
    geometry: Geometry,
    extent: Extent,
    widening: Floats,
    out: tuple[Array, Floats],
) -> Colour:
    """Fill in `out`: C, over zeros, and what colour multiplies each amplitude's variance by.

    The latter allows for the autoregression being an estimate.
    """
    covariance, inflations = out
    typical = _typical_levels(noise, geometry.basis, len(covariance), extent.rows)
    _sandwich(noise, geometry, extent.rank, covariance)
    taken = 0.0
    for k in range(len(covariance)):
        taken += covariance[k, k].real
    fitted = max(taken / extent.rank, 1e-30)
    least = np.inf
    total = 0.0
    for k in range(len(geometry.columns)):
        level = _along(covariance, geometry.columns[k], 1.0)
        least = min(least, level)
        total += level
    mean = total / len(geometry.columns)
    misfit = False
    for k in range(len(inflations)):
        level = _along(covariance, geometry.amplitudes[k], mean)
        if extent.rank == len(geometry.columns) + geometry.free:
            least = min(least, level)
        level = max(level, _weighted_mean(typical, geometry.amplitudes[k]))
        inflation = _unbiased(level, taken, noise, extent)
        freedom = _stretches(inflation, noise.order, extent)
        misfit |= inflation > 1 and freedom < _FEWEST_STRETCHES / 2
        inflations[k] = widened(inflation, max(freedom, _FEWEST_STRETCHES), widening)
    # One λ serves all amplitudes, so it must suit the one in the quietest noise. Colour never
    # raises it: rows sorted by y look like slow columns in slow noise, and must not be shrunk.
    quietness = min(mean, 2 * least, 1.0)
    return Colour(quietness, _unbiased(fitted, taken, noise, extent), misfit)
