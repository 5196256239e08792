"""The arrays that one call returns."""

from typing import Any, NamedTuple, cast

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.model import Model

_NONE = np.empty(0)
_COMPLEX = np.dtype(complex)
_INTEGER = np.dtype(np.int64)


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


class Format:
    """Which fields the results have, and their shapes."""

    def __init__(
        self,
        model: Model,
        channels: tuple[int, ...],
        horizons: tuple[int, ...],
        error_bars: bool,
        two_penalties: bool,
    ) -> None:
        """`channels` and `horizons` are those axes, or empty where there is none."""
        self._channels = channels
        self._horizons = horizons
        self._error_bars = error_bars
        self._two_penalties = two_penalties
        self._tones = len(model.tones)
        self._steps = model.horizons
        self._dtype = model.dtype
        self._readings = model.readings
        self._no_readings = np.empty((0, 0), model.dtype)

    def columns(self, size: int) -> Columns:
        """For so many rows × channels, as a plain tuple."""
        tones = size * self._tones
        horizons = size * self._steps
        readings = len(self._readings)
        columns: Any = (
            np.empty(tones, _COMPLEX),
            np.empty(horizons, self._dtype),
            np.empty(size),
            np.empty(size),
            np.empty(size, _INTEGER),
            np.empty((readings, size), self._dtype) if readings else self._no_readings,
            np.empty(tones) if self._error_bars else _NONE,
            np.empty(horizons) if self._error_bars else _NONE,
            np.empty(size) if self._two_penalties else _NONE,
        )
        return cast(Columns, columns)

    def estimates(self, index: Ints, time: Floats, columns: Columns) -> Estimates:
        amplitudes, prediction, penalty, noise, status, readings, spread, margin, other = columns
        shape = (len(index), *self._channels)
        arrays = {"penalty": penalty, "noise_variance": noise, "status": status}
        for place, name in enumerate(self._readings):
            arrays[name] = readings[place]
        if self._two_penalties:
            arrays["prediction_penalty"] = other
        if self._channels:
            arrays = {name: array.reshape(shape) for name, array in arrays.items()}
        by_tone = (*shape, self._tones)
        by_horizon = shape + self._horizons
        flat = len(by_horizon) == 1
        arrays["amplitudes"] = amplitudes.reshape(by_tone)
        arrays["prediction"] = prediction if flat else prediction.reshape(by_horizon)
        if self._error_bars:
            arrays["amplitude_std"] = spread.reshape(by_tone)
            arrays["prediction_std"] = margin if flat else margin.reshape(by_horizon)
        arrays["index"] = index
        arrays["time"] = time
        return Estimates.of(arrays)
