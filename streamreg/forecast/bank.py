"""The fitted models that a forecast combines, and when each is refitted."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from streamreg.core.types import Array, Ints
from streamreg.forecast.autoregression import refit_predictor
from streamreg.forecast.filters import FEWEST, centred
from streamreg.forecast.spectral import spectral_models

_PREDICTORS = ((64, 12, 16), (128, 24, 32), (256, 32, 64))  # window, order, stride
_HIGHEST_ORDER = 64
_SHORTEST_GRID = 128
# A predictor follows a wandering level best if left to it, until that costs too many digits.
_OVERWHELMING = 1e5


class _Fit(NamedTuple):
    window: int
    stride: int
    """Refits fall before each index that this divides. A dearer fit is made less often."""
    dominance: float
    order: int = 0
    """Of a linear predictor. Without one, the fit gives the first few `spectral_models`."""
    models: int = 1


def _fits(window: int, real: bool) -> list[_Fit]:
    # Strides are powers of two, so that a stream from index 2**40 is refitted like one from 0.
    whole = 1 << (window.bit_length() - 1)
    fits = [
        _Fit(n, stride, _OVERWHELMING, order) for n, order, stride in _PREDICTORS if n <= window
    ]
    order = min(window // 4, _HIGHEST_ORDER)
    fits.append(_Fit(window, whole // 4, 0.0 if real else _OVERWHELMING, order))
    # In complex data a weak mean is one more tone, and taking it out would disturb the others.
    dominance = 0.0 if real else 1.0
    if window >= _SHORTEST_GRID:
        fits.append(_Fit(window, whole // 2, dominance, models=3))
    if window >= 4 * _SHORTEST_GRID:
        fits.append(_Fit(window // 4, whole // 4, dominance))
    return fits


class Bank:
    """Holds the `arrays` that `filters` describes, each with an axis of channels first."""

    def __init__(self, window: int, horizons: Ints, channels: int, real: bool) -> None:
        self._fits = _fits(window, real)
        self._horizons = horizons
        self._real = real
        each = [fit for fit in self._fits for _ in range(fit.models)]
        self.windows = [fit.window for fit in each]
        self.longest_stride = max(fit.stride for fit in each)
        self.edges = np.cumsum([0, *(fit.order or fit.window for fit in each)])
        self.arrays: list[Array] = [
            np.full((channels, len(horizons) + 1, self.edges[-1]), np.nan, complex),
            np.zeros((channels, self.edges[-1]), complex),
            np.zeros((channels, len(each), 2), complex),
        ]
        self._shortest_stride = min(fit.stride for fit in each)
        # A young stream is also refitted at these ages.
        self._early = [
            {max(fit.stride >> k, FEWEST) * halves // 2 for k in range(3) for halves in (2, 3)}
            for fit in self._fits
        ]

    def refit(self, history: Array, stop: int, age: int) -> int:
        """Make the fits that are due before sample `stop`, and say when any may next be."""
        model = 0
        wait = self._shortest_stride - stop % self._shortest_stride
        for fit, early in zip(self._fits, self._early, strict=True):
            if stop % fit.stride == 0 or age in early:
                if fit.order:
                    refit_predictor(
                        history, stop, fit.window, fit.dominance, model,
                        self._horizons, self.edges, *self.arrays,
                    )  # fmt: skip
                else:
                    self._refit_spectral(history, stop, fit, model)
            model += fit.models
        if age < 2 * self.longest_stride:
            wait = min([wait, *(at - age for early in self._early for at in early if at > age)])
        return stop + wait

    def _refit_spectral(self, history: Array, stop: int, fit: _Fit, first: int) -> None:
        horizons = np.append(self._horizons, 1)
        for ring, filters, lines, levels in zip(history, *self.arrays, strict=True):
            values, present, count = centred(ring, stop, fit.window, fit.dominance, levels[first])
            levels[first : first + fit.models] = levels[first]
            filters[:, self.edges[first : first + fit.models]] = np.nan
            found = spectral_models(values, present, horizons, self._real)
            for k, model in enumerate(islice(found, fit.models if count else 0), first):
                taps = slice(self.edges[k], self.edges[k + 1])
                filters[:, taps] = model.filters.real if self._real else model.filters
                filled = model.filled.real if self._real else model.filled
                lines[taps] = np.roll(filled, stop) * levels[k, 1]
