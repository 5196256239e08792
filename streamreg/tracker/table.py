"""The arrays that one call returns."""

from typing import Any, NamedTuple, cast

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.model import Model

_AHEAD = 512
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


class Calendar:
    """The indices and times of an even stream, made ahead so that small blocks only slice them."""

    def __init__(self, sample_rate: float) -> None:
        self._sample_rate = sample_rate
        self._first = 0
        self._index = np.arange(0)
        self._time = _NONE

    def rows(self, start: int, count: int) -> tuple[Ints, Floats]:
        """Each call starts at or after the end of the last."""
        if count >= _AHEAD:
            index = np.arange(start, start + count)
            return index, index / self._sample_rate
        at = start - self._first
        if at + count > len(self._index):
            at = 0
            self._first = start
            self._index = np.arange(start, start + _AHEAD)
            self._time = self._index / self._sample_rate
        return self._index[at : at + count], self._time[at : at + count]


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
        self._error_bars = error_bars
        self._two_penalties = two_penalties
        self._tones = len(model.tones)
        self._steps = model.horizons
        self._dtype = model.dtype
        self._readings = model.readings
        self._no_readings = np.empty((0, 0), model.dtype)
        self._by_tone = (*channels, self._tones)
        shapes = dict.fromkeys(["penalty", "noise_variance", "status", *model.readings], channels)
        shapes["prediction"] = channels + horizons
        if two_penalties:
            shapes["prediction_penalty"] = channels
        if error_bars:
            shapes["prediction_std"] = channels + horizons
        self._shapes = [(name, shape) for name, shape in shapes.items() if shape]
        """Of one row, for the other fields that are not flat."""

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
        by_tone = (len(index), *self._by_tone)
        arrays = {
            "index": index,
            "time": time,
            "penalty": penalty,
            "noise_variance": noise,
            "status": status,
            "amplitudes": amplitudes.reshape(by_tone),
            "prediction": prediction,
        }
        for place, name in enumerate(self._readings):
            arrays[name] = readings[place]
        if self._two_penalties:
            arrays["prediction_penalty"] = other
        if self._error_bars:
            arrays["amplitude_std"] = spread.reshape(by_tone)
            arrays["prediction_std"] = margin
        for name, shape in self._shapes:
            arrays[name] = arrays[name].reshape(len(index), *shape)
        return Estimates.of(arrays)
