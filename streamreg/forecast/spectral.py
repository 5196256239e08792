"""Two models that are sums of sinusoids: on a Doppler grid, and at estimated frequencies.

Time is counted from the window's middle, which makes a complete window's Gram matrix real.
"""

import numpy as np
import scipy.fft

from streamreg._types import Array, Floats, Ints
from streamreg.factor.spectrum import squared
from streamreg.forecast.normal import fit_normal
from streamreg.frequencies.refine import Window
from streamreg.frequencies.search import search

_LINES = 48  # frequencies on the grid
_FINENESS = 4  # grid steps to the window's resolution
_OCCUPIED = 10.0  # a bin this far above the median holds signal
_MOST_TONES = 10
_BUDGET = 32  # trial fits: a stream that needs more is not a few steady tones


def grid_filters(
    values: Array, present: Array, horizons: Ints, real: bool, updates: int = 3
) -> Array:
    """Filters (batch, horizons, window) for a grid on the occupied band, with a learned prior."""
    batch, window = values.shape
    size, middle = _FINENESS * window, (window - 1) / 2
    bins, prior = _occupied(values, present, real)
    turn = np.exp(2j * np.pi * middle / size * bins)
    rows = np.arange(batch)[:, None]

    def gram(mask: Array) -> Array:
        sums = scipy.fft.fft(mask, size)[rows[..., None], bins[:, :, None] - bins[:, None]]
        products = sums * turn[:, :, None] * turn.conj()[:, None]
        return products.real if mask.all() else products

    cross = scipy.fft.fft(values, size)[rows, bins] * turn
    ahead = np.exp(2j * np.pi / size * (middle + horizons)[:, None] * bins[:, None])
    span = _span(present)
    observed = gram(present)
    spanned = None if (span == present).all() else gram(span)
    gains = _learn(observed, spanned, cross, values, present, prior, ahead, updates)
    spread = np.zeros((batch, size, len(horizons)), complex)
    spread[rows, bins] = gains.swapaxes(1, 2) * turn[..., None]
    return scipy.fft.fft(spread.swapaxes(1, 2))[..., :window] * span[:, None]


def _occupied(values: Array, present: Array, real: bool) -> tuple[Ints, Floats]:
    """The strongest bins of the periodogram, thinned if the band is wide, and their power."""
    window = values.shape[1]
    size, first = _FINENESS * window, present.argmax(axis=1)[:, None]
    taper = np.sin(np.pi * (np.arange(window) - first + 0.5) / (window - first))
    power = squared(scipy.fft.fft(values * taper, size))
    if real:
        power += np.roll(power[:, ::-1], 1, axis=1)
    # Smoothing over one resolution cell keeps a fade between two paths inside the band.
    step = _FINENESS // 2
    smooth = power + (np.roll(power, step, axis=1) + np.roll(power, -step, axis=1))
    floor = np.median(smooth[:, ::_FINENESS], axis=1, keepdims=True)
    wide = (smooth > _OCCUPIED * floor).sum(axis=1) > 1.5 * _LINES
    ranked = np.where(wide[:, None] & (np.arange(size) % 2 == 1), -1, smooth)
    bins = np.sort(np.argpartition(-ranked, min(_LINES, window), axis=1)[:, : min(_LINES, window)])
    return bins, np.take_along_axis(smooth, bins, axis=1)


def tone_filters(values: Array, present: Array, horizons: Ints, real: bool) -> Array:
    """Filters (batch, horizons, window) for the tones found in each window."""
    batch, window = values.shape
    filters = np.full((batch, len(horizons), window), np.nan, complex)
    times = np.arange(window) - (window - 1) / 2
    for item in range(batch):
        y, mask = values[item : item + 1], present[item : item + 1]
        samples = Window(
            (y.real if real else y)[mask], times[mask[0]], steps=6, tolerance=1.0, budget=_BUDGET
        )
        found = search(samples, _MOST_TONES, local=False).frequencies
        if not len(found) or samples.budget <= 0:
            continue
        if real:
            found = np.concatenate([found, [0], -found])
        basis = np.exp(2j * np.pi * np.outer(times, found))[None] * _span(mask)[..., None]
        adjoint = basis.conj().swapaxes(1, 2)
        spanned = None if mask.all() else adjoint @ basis
        ahead = np.exp(2j * np.pi * np.outer(times[-1] + horizons, found))[None]
        gram, cross = (adjoint * mask) @ basis, adjoint[0] @ y[0]
        prior = np.ones((1, len(found)))
        filters[item] = _learn(gram, spanned, cross[None], y, mask, prior, ahead, 0) @ adjoint
    return filters


def _span(present: Array) -> Array:
    """From the first sample present on: what a filter can read, once its gaps are filled."""
    return np.logical_or.accumulate(present, axis=1)


def _learn(
    observed: Array, spanned: Array | None, cross: Array, values: Array, present: Array,
    prior: Floats, ahead: Array, updates: int,
) -> Array:  # fmt: skip
    """Improve the prior variances by MacKay's updates; return the maps from `A^H y` to forecasts.

    `observed` is the Gram matrix of the samples present, and `spanned` that of the filter's taps.
    """
    energy, samples = squared(values).sum(axis=1), present.sum(axis=1, dtype=float)
    for remaining in range(updates, -1, -1):
        root = np.sqrt(prior / np.maximum(prior.max(axis=1, keepdims=True), 1e-300))
        scales = root[:, :, None] * root[:, None]
        fit = fit_normal(observed * scales, cross * root, energy, samples)
        if remaining:
            prior = squared(fit.amplitudes * root) / np.maximum(fit.leverage(), 1e-300)
    if spanned is not None:
        taps = _span(present).sum(axis=1, dtype=float)
        fit = fit_normal(spanned * scales, cross * root, energy, taps, fit.penalty)
    return fit.gains(ahead * root[:, None]) * root[:, None]
