"""The fitted models that a forecast combines, and when each is refitted."""

from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from streamreg._simd.pinned import pin
from streamreg.core.types import Array, Ints
from streamreg.forecast.autoregression import refit_predictor
from streamreg.forecast.filters import FEWEST, Filters, centred
from streamreg.forecast.plan import ForecastPlan
from streamreg.forecast.spectral import spectral_models

_PREDICTORS = ((64, 12, 16), (128, 24, 32), (256, 32, 64))  # window, order, stride
_HIGHEST_ORDER = 64
_SHORTEST_GRID = 128
_YOUNGEST_GRID = 64  # a younger stream has a grid fitted only when that is due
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


def _fits(plan: ForecastPlan) -> list[_Fit]:
    window = plan.window
    short = [each for each in _PREDICTORS if each[0] <= window]
    short = short[-1:] if plan.brief else short
    fits = [_Fit(n, stride, _OVERWHELMING, order) for n, order, stride in short]
    order = min(window // 4, _HIGHEST_ORDER)
    fits.append(_Fit(window, plan.cycle // 4, 0.0 if plan.real else _OVERWHELMING, order))
    # In complex data a weak mean is one more tone, and taking it out would disturb the others.
    dominance = 0.0 if plan.real else 1.0
    if window >= _SHORTEST_GRID:
        fits.append(_Fit(window, plan.cycle // 2, dominance, models=3))
    if window >= 4 * _SHORTEST_GRID and not plan.brief:
        fits.append(_Fit(window // 4, plan.cycle // 4, dominance))
    return fits


class Bank:
    def __init__(self, plan: ForecastPlan, channels: int) -> None:
        self._fits = _fits(plan)
        self._plan = plan
        self._horizons = np.append(plan.horizons, 1)
        self._first_models = [0, *accumulate(fit.models for fit in self._fits)]
        each = [fit for fit in self._fits for _ in range(fit.models)]
        self.windows = [fit.window for fit in each]
        self.longest_stride = max(fit.stride for fit in each)
        self._shortest_stride = min(fit.stride for fit in each)
        edges = np.cumsum([0, *(fit.order or fit.window for fit in each)])
        self.filters = Filters(
            plan.horizons,
            edges,
            np.full((channels, len(plan.horizons) + 1, edges[-1]), np.nan, complex),
            np.zeros((channels, edges[-1]), complex),
            np.zeros((channels, len(each), 2), complex),
        )
        self._pinned = pin(self.filters)
        # A young stream is also refitted at these ages.
        self._early = [
            {max(fit.stride >> k, FEWEST) * halves // 2 for k in range(3) for halves in (2, 3)}
            for fit in self._fits
        ]
        if plan.brief:
            self._early = [set() for _ in self._fits]

    def refit(self, history: Array, channels: Ints, stop: int, *, every: bool = False) -> None:
        """In those channels, make the fits that are due before sample `stop`, or every one."""
        age = stop - self._plan.began
        for fit, early, model in zip(self._fits, self._early, self._first_models, strict=False):
            if not (every or stop % fit.stride == 0 or age in early):
                continue
            if fit.order:
                predictor = model, fit.window, fit.dominance
                refit_predictor(predictor, self._pinned, history, channels, stop)  # type: ignore[arg-type]
            elif age >= _YOUNGEST_GRID or not every:
                for channel in channels:
                    self._refit_spectral(fit, model, history, channel, stop)

    def next_refit(self, stop: int) -> int:
        """The first index after `stop` before which a fit may be due."""
        age = stop - self._plan.began
        wait = self._shortest_stride - stop % self._shortest_stride
        if age < 2 * self.longest_stride:
            wait = min([wait, *(at - age for early in self._early for at in early if at > age)])
        return stop + wait

    def _refit_spectral(
        self, fit: _Fit, first: int, history: Array, channel: int, stop: int
    ) -> None:
        real = self._plan.real
        edges = self.filters.edges[first : first + fit.models + 1]
        levels = self.filters.levels[channel, first : first + fit.models]
        taps = self.filters.taps[channel]
        line = self.filters.lines[channel]
        values, present, count = centred(
            history[channel], stop, fit.window, fit.dominance, levels[0]
        )
        levels[:] = levels[0]
        taps[:, edges[:-1]] = np.nan
        found = spectral_models(values, present, self._horizons, real, self._plan.brief)
        for k, model in enumerate(islice(found, fit.models if count else 0)):
            span = slice(edges[k], edges[k + 1])
            taps[:, span] = model.filters.real if real else model.filters
            filled = (model.filled.real if real else model.filled) * levels[k, 1]
            oldest = -stop % fit.window
            np.concatenate([filled[oldest:], filled[:oldest]], out=line[span])
