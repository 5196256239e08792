"""The arrays that one call returns."""

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.types import Array, Ints
from streamreg.tracker.model import Model

_NONE = np.empty(0)


class Table:
    def __init__(self, model: Model, index: Ints, channels: int) -> None:
        self._model = model
        self._channels = channels
        self.index = index
        self.time = index / model.tones.sample_rate
        size = len(index) * channels
        bars = model.error_bars
        tones = size * len(model.tones.frequencies)
        horizons = size * model.horizons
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
        model = self._model
        rows = len(self.index)
        amplitudes, prediction, penalty, noise, status, intercept, spread, margin = self.arrays
        arrays = {"penalty": penalty, "noise_variance": noise, "status": status}
        forecasts = {"prediction": prediction}
        tones = {"amplitudes": amplitudes}
        if model.real:
            arrays["intercept"] = intercept
        if model.error_bars:
            tones["amplitude_std"] = spread
            forecasts["prediction_std"] = margin
        shape = (rows,) if one_channel else (rows, self._channels)
        if one_horizon:
            arrays |= forecasts
        if not one_channel:
            arrays = {name: array.reshape(shape) for name, array in arrays.items()}
        for name, array in () if one_horizon else forecasts.items():
            arrays[name] = array.reshape(*shape, model.horizons)
        for name, array in tones.items():
            arrays[name] = array.reshape(*shape, len(model.tones.frequencies))
        arrays["index"] = self.index
        arrays["time"] = self.time
        return Estimates.of(arrays)
