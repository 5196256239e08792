"""The arrays that one call returns."""

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.types import Array, Ints
from streamreg.tracker.model import Model

_NONE = np.empty(0)


class Table:
    def __init__(self, model: Model, index: Ints, channels: int) -> None:
        self._model, self._channels = model, channels
        self.index, self.time = index, index / model.tones.sample_rate
        size, bars = len(index) * channels, model.error_bars
        tones, horizons = size * len(model.tones.frequencies), size * model.horizons
        self.arrays: tuple[Array, ...] = (
            np.empty(tones, complex),
            np.empty(horizons, model.dtype),
            np.empty(size),
            np.empty(size),
            np.empty(size, np.int64),
            np.empty(size) if model.real else _NONE,
            np.empty(tones) if bars else _NONE,
            np.empty(horizons) if bars else _NONE,
        )
        """Flat, in the order that `estimates` unpacks them."""

    def estimates(self, one_channel: bool, one_horizon: bool) -> Estimates:
        model, rows = self._model, len(self.index)
        amplitudes, prediction, penalty, noise, status, intercept, spread, margin = self.arrays
        arrays = {"penalty": penalty, "noise_variance": noise, "status": status}
        forecasts, tones = {"prediction": prediction}, {"amplitudes": amplitudes}
        if model.real:
            arrays["intercept"] = intercept
        if model.error_bars:
            tones["amplitude_std"], forecasts["prediction_std"] = spread, margin
        shape = (rows,) if one_channel else (rows, self._channels)
        if one_horizon:
            arrays |= forecasts
        if not one_channel:
            arrays = {name: array.reshape(shape) for name, array in arrays.items()}
        for name, array in () if one_horizon else forecasts.items():
            arrays[name] = array.reshape(*shape, model.horizons)
        for name, array in tones.items():
            arrays[name] = array.reshape(*shape, len(model.tones.frequencies))
        arrays["index"], arrays["time"] = self.index, self.time
        return Estimates.of(arrays)
