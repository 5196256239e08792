"""The arrays that one call returns."""

from typing import NamedTuple

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.model import Model

_NONE = np.empty(0)


class Columns(NamedTuple):
    """Flat, over rows, then channels, then tones or horizons. One that is not wanted is empty."""

    amplitudes: Array
    prediction: Array
    penalty: Floats
    noise_variance: Floats
    status: Ints
    readings: Array
    """With a first axis for the model's readings."""
    amplitude_std: Floats
    prediction_std: Floats
    prediction_penalty: Floats


class Format(NamedTuple):
    """Which fields the results have, and their shapes."""

    model: Model
    channels: tuple[int, ...]
    """The channel axis, if there is one."""
    horizons: tuple[int, ...]
    """The horizons' axis, if there is one."""
    error_bars: bool
    two_penalties: bool

    def columns(self, size: int) -> Columns:
        """For so many rows × channels, as a plain tuple."""
        model = self.model
        tones = size * len(model.tones.frequencies)
        horizons = size * model.horizons
        return (  # type: ignore[return-value]
            np.empty(tones, complex),
            np.empty(horizons, model.dtype),
            np.empty(size),
            np.empty(size),
            np.empty(size, np.int64),
            np.empty((len(model.readings), size), model.dtype),
            np.empty(tones) if self.error_bars else _NONE,
            np.empty(horizons) if self.error_bars else _NONE,
            np.empty(size) if self.two_penalties else _NONE,
        )

    def estimates(self, index: Ints, time: Floats, columns: Columns) -> Estimates:
        amplitudes, prediction, penalty, noise, status, readings, spread, margin, other = columns
        arrays = {"penalty": penalty, "noise_variance": noise, "status": status}
        forecasts = {"prediction": prediction}
        tones = {"amplitudes": amplitudes}
        for place, name in enumerate(self.model.readings):
            arrays[name] = readings[place]
        if self.two_penalties:
            arrays["prediction_penalty"] = other
        if self.error_bars:
            tones["amplitude_std"] = spread
            forecasts["prediction_std"] = margin
        shape = (len(index), *self.channels)
        if not self.horizons:
            arrays |= forecasts
        if self.channels:
            arrays = {name: array.reshape(shape) for name, array in arrays.items()}
        for name, array in forecasts.items() if self.horizons else ():
            arrays[name] = array.reshape(shape + self.horizons)
        for name, array in tones.items():
            arrays[name] = array.reshape(*shape, len(self.model.tones.frequencies))
        arrays["index"] = index
        arrays["time"] = time
        return Estimates.of(arrays)
