"""The public forecaster: its arguments, its checks of input, and its saved state."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg import _checks, _series, _state
from streamreg._types import Array, Floats, State
from streamreg.estimates import Estimates
from streamreg.forecast.stream import ForecastStream
from streamreg.status import Status

AUTO_WINDOW = 1024
_SHORTEST_WINDOW, _LONGEST_WINDOW, _FARTHEST = 16, 2**16, 2**16
_ERRORS = ("running_error", "hold_error")


class Forecaster:
    """Forecasts of a stream whose frequencies are not known.

    Linear predictors, Doppler grids with a learned prior, sinusoids at estimated frequencies and
    running means, on windows of several lengths, are weighed by their own recent errors at each
    horizon. Where none beats the mean, the mean is the forecast and `status` has `UNPREDICTABLE`.

    Parameters
    ----------
    horizon
        How many samples ahead to predict, or a list of such. 0 filters, and less smooths.
    window
        The most samples that any model is fitted to; "auto" allows 1,024.
    sample_rate
        Samples per unit of time. It sets only the `time` of the estimates.
    hop
        Report where `(index + 1) % hop == 0`.

    Examples
    --------
    >>> tone = np.exp(2j * np.pi * 0.11 * np.arange(310))
    >>> forecast = Forecaster(10).update(tone[:300]).prediction[-1]
    >>> bool(abs(forecast - tone[309]) < 1e-4)
    True
    """

    def __init__(
        self,
        horizon: int | Sequence[int],
        window: int | Literal["auto"] = "auto",
        sample_rate: float = 1.0,
        hop: int = 1,
    ) -> None:
        if isinstance(window, str) and window != "auto":
            raise ValueError(f"window must be a whole number or 'auto', not {window!r}")
        self._longest = _checks.whole(
            "window", AUTO_WINDOW if window == "auto" else window, _SHORTEST_WINDOW, _LONGEST_WINDOW
        )
        self.window = window if window == "auto" else self._longest
        self._one_horizon = np.ndim(horizon) == 0
        self._horizons = _series.horizons(horizon, 1 - self._longest, _FARTHEST)
        self.horizon = self._horizons[0] if self._one_horizon else self._horizons
        self.sample_rate = _checks.positive("sample_rate", sample_rate)
        self.hop = _checks.whole("hop", hop)
        self._stream: ForecastStream | None = None
        self._shape: tuple[int, ...] = ()
        self._latest_time: float | None = None
        self._errors: Floats = np.full((2, 1, len(self._horizons)), np.nan)

    @property
    def index(self) -> int:
        """The number that the next sample will have."""
        return self._stream.stop if self._stream else 0

    @property
    def missing(self) -> int:
        """How many samples were missing or jumped over so far, summed over channels."""
        return self._stream.missing if self._stream else 0

    @property
    def running_error(self) -> Array:
        """The recent forecasts' RMS error, shaped like a row of `prediction`; NaN before any."""
        return self._shaped(self._errors, self._shape)[0]

    @property
    def hold_error(self) -> Array:
        """What `running_error` would be if the forecast were the last sample."""
        return self._shaped(self._errors, self._shape)[1]

    def update(
        self, y: ArrayLike, index: int | None = None, times: ArrayLike | None = None
    ) -> Estimates:
        """Take the next samples, and forecast from each of them.

        Parameters
        ----------
        y
            Shape (time,) or (time, channels). NaN, infinity, a magnitude above 1e150 or a masked
            entry is a missing sample.
        index
            The number of the first sample, to jump over a gap.
        times
            Each sample's time, given in every call or in none. They label the rows: the models
            and the horizon still count samples.
        """
        block, start = _series.samples(y), _checks.block_start(index, self.index)
        stamps = _series.stamps(times, len(block), self._stream is not None, self._latest_time)
        stream, shape = self._stream, self._shape
        if stream is None:
            shape = block.shape[1:]
            stream = self._new_stream(shape, block.dtype.kind != "c", start)
            if len(block):
                self._stream, self._shape = stream, shape
        elif len(block):
            _checks.fits_stream("y", block, np.dtype(float if stream.real else complex), shape)
        jumped = self._jump(stream, start, stamps) if start > stream.stop else None
        table = self._advance(stream, block.reshape(len(block), stream.channels), stamps)
        if jumped:
            table = {name: np.concatenate([jumped[name], table[name]]) for name in table}
        return Estimates(**{name: self._shaped(array, shape) for name, array in table.items()})

    def _new_stream(self, shape: tuple[int, ...], real: bool, start: int) -> ForecastStream:
        channels = shape[0] if shape else 1
        return ForecastStream(self._longest, np.array(self._horizons), channels, real, start)

    def _advance(
        self, stream: ForecastStream, block: Array, stamps: Floats | None
    ) -> dict[str, Array]:
        first = (-stream.stop - 1) % self.hop
        rows = stream.advance(block)
        time = rows["index"] / self.sample_rate if stamps is None else stamps.copy()
        if len(block):
            self._errors = np.array([rows[name][-1] for name in _ERRORS])
            self._latest_time = None if stamps is None else float(stamps[-1])
        table = {"index": rows["index"], "time": time, **rows}
        if self.hop == 1:
            return table
        return {name: array[first :: self.hop].copy() for name, array in table.items()}

    def _jump(self, stream: ForecastStream, start: int, stamps: Floats | None) -> dict[str, Array]:
        """Move on to `start`, forecasting while the window still holds a sample."""
        gap = start - stream.stop
        filled = min(gap, stream.reach)
        times = _series.gap_times(self._latest_time, stamps, gap, filled)
        table = self._advance(stream, np.full((filled, stream.channels), np.nan), times)
        stream.missing += (gap - filled) * stream.channels
        stream.stop = start
        kept = ~(table["status"] & Status.EMPTY).all(axis=1)
        return {name: array[kept] for name, array in table.items()}

    def _shaped(self, array: Array, shape: tuple[int, ...]) -> Array:
        """Drop the axes of channels and horizons that the caller did not ask for."""
        array = array[..., 0] if array.ndim == 3 and self._one_horizon else array
        return array[:, 0] if array.ndim > 1 and not shape else array

    def get_state(self) -> State:
        """Everything needed to continue, as data that JSON or msgpack can hold."""
        settings = {
            name: getattr(self, name) for name in ("horizon", "window", "sample_rate", "hop")
        }
        stream = self._stream and {
            "shape": self._shape,
            "real": self._stream.real,
            "began": self._stream.began,
            "latest_time": self._latest_time,
            "errors": self._errors,
            **self._stream.get_state(),
        }
        return _state.pack("Forecaster", {"settings": settings, "stream": stream})

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The forecaster that `get_state` described. It continues identically."""
        state = _state.unpack("Forecaster", state)
        restored = cls(**state["settings"])
        if saved := state["stream"]:
            restored._shape, restored._errors = tuple(saved["shape"]), saved["errors"]
            restored._latest_time = saved["latest_time"]
            restored._stream = restored._new_stream(restored._shape, saved["real"], saved["began"])
            restored._stream.set_state(saved)
        return restored
