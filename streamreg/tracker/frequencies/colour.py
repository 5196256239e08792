"""Telling tones from the peaks of coloured noise, by minimum description length.

A set of tones is described together with an autoregression of what it leaves (Kavalieris and
Hannan, 1994). The autoregression is fitted anew for each set, so a peak that it can explain as
well is not worth a tone's price.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg.core.types import Array
from streamreg.linalg.spectrum import squared
from streamreg.tracker.frequencies.refine import ToneFit, Window
from streamreg.tracker.frequencies.search import description, revise, threshold

_FEW_LAGS = 6  # are tried first, since most noise is white or plainly red
_MOST_LAGS = 32  # for the steep edges of a band
_SAMPLES_A_LAG = 12
_COLOUR_PRICE = 3.0  # of any colour at all, so that a slight one costs no faint tone its place
_NARROWEST = 2.0  # resolution cells: a narrower peak is a tone, however it wanders or fades
_SLOWEST = 2.0  # cycles in a window: a slower peak is drift, which may be as narrow as it likes
_BLUNT = 0.4  # a pole's radius
_ROUNDING = 1e-13  # of the energy: a smaller residual has no colour that means anything


class _Described(NamedTuple):
    fit: ToneFit
    whitening: Array
    """The prediction-error filter of the noise, which is [1] if that is white."""
    length: float
    """Minus the log likelihood, plus the prices of the tones and the filter."""


def in_coloured_noise(window: Window, fit: ToneFit, most: int) -> ToneFit:
    """The fit itself if it leaves white noise; else the tones that stand out from that noise."""
    lags = _FEW_LAGS
    start = _describe(window, fit, lags)
    if len(start.whitening) == 1:
        # In a short window, a few false tones can take up all the colour.
        toneless = _describe(window, window.fit(fit.tones[:0]), lags) if len(fit.tones) else start
        if start.length < toneless.length + threshold(window):
            return fit
    if len(start.whitening) > _FEW_LAGS // 2:
        lags = _MOST_LAGS
        start = _describe(window, fit, lags)
    best = _pruned(window, start, lags)
    # A tone where the noise is weak may have been hidden by the noise elsewhere. The whitening
    # filter has a notch at such a tone if it is strong, so a blunter filter goes first.
    for radius in _BLUNT, 1.0:
        taps = _broadened(best.whitening, radius, window.span)
        if len(taps) > 1 and (whitened := window.filtered(taps)):
            tones = revise(whitened, best.fit.tones, most, local=True).tones
            second = _pruned(window, _describe(window, window.fit(tones), lags), lags)
            best = min(best, second, key=lambda each: each.length)
    return best.fit


def _pruned(window: Window, described: _Described, lags: int) -> _Described:
    """The shortest description on the way from these tones to none, the faintest going first.

    Peaks of noise prop one another up, so the search goes on past a step that gains nothing.
    """
    best = described
    while len(described.fit.tones):
        fit = described.fit
        delays = np.arange(len(described.whitening))
        gain = np.exp(-2j * np.pi * np.outer(fit.frequencies, delays)) @ described.whitening
        faintest = np.argmin(fit.worth * squared(gain))
        described = _describe(window, window.fit(np.delete(fit.tones, faintest, axis=0)), lags)
        best = min(best, described, key=lambda each: each.length)
    return best


def _describe(window: Window, fit: ToneFit, lags: int) -> _Described:
    count = len(window.values)
    most = min(lags, count // _SAMPLES_A_LAG)
    white = _Described(fit, np.ones(1), description(window, fit))
    if not most or fit.rss < _ROUNDING * window.energy:
        return white
    # The tones are projected out of every lag, or the filter would notch them.
    tones = window.basis(fit.tones).T[most:]
    mean = np.ones((len(tones), int(window.real)))
    lagged = sliding_window_view(fit.residual, most + 1)[:, ::-1]
    table = np.hstack([mean, tones, lagged[:, 1:], lagged[:, :1]])
    triangle = np.asarray(np.linalg.qr(table, mode="r"))[-most - 1 :, -most - 1 :]

    def length(order: int, rss: float) -> float:
        price = order * math.log(count) / (2 if window.real else 1) + _COLOUR_PRICE * (order > 0)
        whole = max(rss * count / len(table), _ROUNDING * window.energy)
        return description(window, fit._replace(rss=whole)) + price

    by_order = np.cumsum(squared(triangle[::-1, -1]))[::-1]
    order = int(np.argmin([length(*each) for each in enumerate(by_order)]))
    predictor = np.linalg.lstsq(triangle[:order, :order], triangle[:order, -1])[0]
    radius = math.exp(-math.pi * _NARROWEST / window.span)
    whitening = _broadened(np.append(1, -predictor), radius, window.span)
    errors = triangle[:, -1] + triangle[:, :order] @ whitening[1:]
    return _Described(fit, whitening, length(order, float(squared(errors).sum())))


def _broadened(whitening: Array, radius: float, span: float) -> Array:
    """With the noise's poles drawn in to `radius`, but for those of drift."""
    poles = np.roots(whitening)
    narrow = (np.abs(poles) > radius) & (np.abs(np.angle(poles)) * span > 2 * math.pi * _SLOWEST)
    if not narrow.any():
        return whitening
    poles[narrow] *= radius / np.abs(poles[narrow])
    return np.poly(poles)
