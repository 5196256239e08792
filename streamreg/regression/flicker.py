"""Flicker (1/f) noise, which goes on rising at periods far longer than an autoregression's lags.

It matters to slow columns alone, such as a trend or a staircase. The window's slowest cosines are
nearly independent in such noise. The columns have taken the very slowest out of the residuals, so
spectra of many shapes are fitted to the others, and averaged by their likelihood.
"""

import math

import numpy as np

from streamreg._simd.jit import abs2, bare, helper
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats
from streamreg.linalg.padded import add_multiple, clear, inner
from streamreg.regression.colour import Extent, Geometry, amplitude_unit

_COSINES = 64
_FEWEST_SPARE_ROWS = 32
_SUSPECTED = 1.3  # standard deviations, of the correlation between neighbouring blocks
_SLOW = 0.5  # the share of an amplitude's influence that must lie in the slowest quarter of cosines
_LEVELLED_ODDS = 4.0
_UNMEASURED = 1 / 3  # of the rows: an inflation that leaves three independent stretches


def _spectra() -> tuple[Floats, Floats]:
    """By cosine: white; a random walk; power laws over a floor; AR(1) noise, which levels off.

    Also their prior weights. A little weight on a steep spectrum widens a bar much, so the odds
    lean to those that level off, as far as leaves 1/f noise its cover.
    """
    number = np.maximum(np.arange(_COSINES), 0.5)
    knees = 4, 8, 16, 32, 64, 1000
    laws = [1 + (knee / number) ** power for power in (1, 1.5) for knee in knees]
    others = [np.ones(_COSINES), 1 / (0.25 + number**2), *laws]
    levelled = [1 / (1 + (number / corner) ** 2) for corner in (3, 6, 12, 24, 48)]
    weights = [1.0] * len(others) + [_LEVELLED_ODDS] * len(levelled)
    return np.array(others + levelled), np.array(weights)


_SPECTRA, _PRIOR = _spectra()
_LOG_SPECTRA = np.log(_SPECTRA)


@bare
def _blocks(rows: int) -> tuple[int, int]:
    """How many equal blocks the newest rows are summed in, and their length."""
    length = max(rows // _COSINES, 2)
    return rows // length, length


@stage
def suspects_flicker(residuals: Array, fading: Floats, extent: Extent) -> bool:
    """Whether the sums of neighbouring blocks are alike. White noise passes one time in ten."""
    if min(extent.rows, len(residuals)) - extent.rank < _FEWEST_SPARE_ROWS:
        return False
    count, length = _blocks(len(residuals))
    before = residuals.dtype.type(0)
    lagged = 0.0
    energy = 0.0
    for start in range(len(residuals) - count * length, len(residuals), length):
        block = residuals.dtype.type(0)
        for i in range(start, start + length):
            block += residuals[i]
        lagged += fading[start] * (block * before.conjugate()).real
        energy += fading[start] * abs2(block)
        before = block
    values = extent.rows / length * (1 if extent.real else 2)
    return bool(lagged > _SUSPECTED / math.sqrt(values) * energy)


@stage
def _transform(residuals: Array, geometry: Geometry, basis: Array, series: Array) -> None:
    """Add Z's cosine transform to the rows of `basis`, and the residuals' to `series`.

    The last row of each is room for one block.
    """
    count, length = _blocks(len(residuals))
    cosines = len(series) - 1
    width = basis.shape[1]
    block = basis[cosines]
    scale = math.sqrt(2 / (count * length))
    for b in range(count):
        start = len(residuals) - (count - b) * length
        for i in range(start, start + length):
            root = math.sqrt(geometry.fading[i])
            add_multiple(block, root, geometry.basis[i], 0, width)
            series[cosines] += root * residuals[i]
        # Chebyshev's recurrence gives the cosines of an angle's multiples.
        first = math.cos(math.pi * (b + 0.5) / count)
        cosine = scale
        before = scale * first
        for m in range(cosines):
            weight = cosine if m else cosine * 0.5**0.5
            add_multiple(basis[m], weight, block, 0, width)
            series[m] += weight * series[cosines]
            following = 2 * first * cosine - before
            before = cosine
            cosine = following
        clear(block)
        series[cosines] = 0


@stage
def _average_spectrum(shares: Floats, series: Array, real: bool, spectrum: Floats) -> None:
    """Fill in the posterior mean of each cosine's variance, over zeros.

    `shares` is how much of each the fit has left in the residuals. The mean is not used.
    """
    best = -np.inf
    total = 0.0
    for shape in range(len(_SPECTRA)):
        left = 0.0
        level = 1e-300
        logs = 0.0
        for m in range(1, len(spectrum)):
            left += shares[m]
            level += abs2(series[m]) / _SPECTRA[shape, m]
            logs += shares[m] * _LOG_SPECTRA[shape, m]
        left = max(left, 4.0)
        likelihood = -(logs + left * math.log(level)) * (0.5 if real else 1.0)
        fade = math.exp(min(best - likelihood, 0.0))
        best = max(best, likelihood)
        weight = _PRIOR[shape] * math.exp(likelihood - best)
        total = fade * total + weight
        for m in range(len(spectrum)):
            spectrum[m] = fade * spectrum[m] + weight * level / (left - 2) * _SPECTRA[shape, m]
    for m in range(len(spectrum)):
        spectrum[m] /= total


@helper
def allow_for_flicker(
    residuals: Array, geometry: Geometry, extent: Extent, inflations: Floats
) -> bool:
    """Raise each slow amplitude's inflation to flicker's. True if one cannot be told from it."""
    cosines = min(_blocks(len(residuals))[0], _COSINES)
    width = geometry.basis.shape[1]
    basis = np.zeros((cosines + 1, width), residuals.dtype)
    series = np.zeros(cosines + 1, residuals.dtype)
    _transform(residuals, geometry, basis, series)
    shares = np.zeros(cosines)
    for m in range(cosines):
        shares[m] = max(1 - inner(basis[m], basis[m], width).real, 0.0)
    spectrum = np.zeros(cosines)
    _average_spectrum(shares, series, extent.real, spectrum)
    energy = 1e-300
    for i in range(len(residuals)):
        energy += geometry.fading[i] * abs2(residuals[i])
    variance = energy / len(residuals) / max(1 - extent.rank / extent.rows, 0.01)
    misfit = False
    for k in range(len(inflations)):
        unit = amplitude_unit(geometry, k)
        slow = 0.0
        inflation = 0.0
        for m in range(cosines):
            influence = abs2(unit * inner(geometry.amplitudes[k], basis[m], width))
            slow += influence * (4 * m < cosines)
            inflation += influence * (spectrum[m] / variance)
        if slow > _SLOW:
            inflations[k] = max(inflations[k], inflation)
            misfit |= inflation > _UNMEASURED * extent.rows
    return misfit
