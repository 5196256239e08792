"""The public forecaster: its arguments, its checks of input, and its saved state."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks, series
from streamreg.core.estimates import Estimates
from streamreg.core.state import Restorable, pack, unpack
from streamreg.core.types import Array, Floats, State
from streamreg.forecast.stream import ForecastStream

AUTO_WINDOW = 1024
_SHORTEST_WINDOW = 16
_LONGEST_WINDOW = 2**16
_FARTHEST = 2**16
_JITTER = 0.05  # of the time between two samples
_REAL = np.dtype(float)
_COMPLEX = np.dtype(complex)


class Forecaster(Restorable):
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
        Samples per unit of time. It sets the `time` of the estimates, and the spacing of `times`.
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
        self._longest = checks.whole(
            "window", AUTO_WINDOW if window == "auto" else window, _SHORTEST_WINDOW, _LONGEST_WINDOW
        )
        self.window = window if window == "auto" else self._longest
        self._horizons = series.horizons(horizon, 1 - self._longest, _FARTHEST)
        self._horizon_axis = (len(self._horizons),) if np.ndim(horizon) else ()
        self.horizon = self._horizons if self._horizon_axis else self._horizons[0]
        self.sample_rate = checks.positive("sample_rate", sample_rate)
        self.hop = checks.whole("hop", hop)
        self._stream: ForecastStream | None = None
        self._shape: tuple[int, ...] = ()
        self._latest_time: float | None = None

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
        return self._errors()[0]

    @property
    def hold_error(self) -> Array:
        """What `running_error` would be if the forecast were the last sample."""
        return self._errors()[1]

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
            Each sample's time, given in every call or in none. The models need even spacing, so
            a step that is over 5% off `1 / sample_rate` is refused.
        """
        block = series.samples(y)
        start = checks.block_start(index, self.index)
        stream = self._stream
        shape = self._shape
        stamps = series.stamps(times, len(block), stream is not None, self._latest_time)
        if stamps is not None:
            self._check_spacing(stamps, start)
        if stream is None:
            shape = block.shape[1:]
            stream = self._new_stream(shape, block.dtype.kind != "c", start)
            if len(block):
                self._stream = stream
                self._shape = shape
        elif len(block):
            checks.fits_stream("y", block, _REAL if stream.real else _COMPLEX, shape)
        if start == stream.stop:
            return self._advance(stream, shape, block, stamps)
        jumped = self._jump(stream, start, stamps)
        return Estimates.concatenate([jumped, self._advance(stream, shape, block, stamps)])

    def _check_spacing(self, stamps: Floats, start: int) -> None:
        expected = np.ones(len(stamps))
        expected[0] += start - self.index
        before = stamps[0] if self._latest_time is None else self._latest_time
        steps = np.diff(stamps, prepend=before)
        slack = _JITTER * expected + np.spacing(np.abs(stamps)) * self.sample_rate
        uneven = np.abs(steps * self.sample_rate - expected) > slack
        uneven[0] &= self._latest_time is not None
        if uneven.any():
            at = uneven.argmax()
            raise ValueError(
                f"times must be evenly spaced, but row {at} comes {steps[at]:g} after the sample "
                f"before it, not {expected[at] / self.sample_rate:g}: set sample_rate, mark lost "
                "samples with NaN or index=, or resample"
            )

    def _new_stream(self, shape: tuple[int, ...], real: bool, start: int) -> ForecastStream:
        channels = shape[0] if shape else 1
        return ForecastStream(self._longest, np.array(self._horizons), channels, real, start)

    def _advance(
        self, stream: ForecastStream, shape: tuple[int, ...], block: Array, stamps: Floats | None
    ) -> Estimates:
        start = stream.stop
        hop = self.hop
        first = (-start - 1) % hop
        index = np.arange(start + first, start + len(block), hop)
        rows = len(index), *shape
        prediction = np.empty(rows + self._horizon_axis, complex)
        errors = np.empty((3, *prediction.shape))
        marks = np.empty((2, *rows), np.int64)
        samples = block.astype(complex, "C").ravel()
        stream.advance(samples, hop, prediction.ravel(), errors.ravel(), marks.ravel())
        if stamps is not None:
            self._latest_time = float(stamps[-1])
        return Estimates.of(
            {
                "index": index,
                "time": index / self.sample_rate if stamps is None else stamps[first::hop].copy(),
                "status": marks[0],
                "prediction": prediction.real.copy() if stream.real else prediction,
                "prediction_std": errors[0],
                "running_error": errors[1],
                "hold_error": errors[2],
                "window": marks[1],
            }
        )

    def _jump(self, stream: ForecastStream, start: int, stamps: Floats | None) -> Estimates:
        """Move on to `start`, forecasting while the window still holds a sample."""
        gap = start - stream.stop
        filled = min(gap, stream.reach)
        times = series.gap_times(self._latest_time, stamps, gap, filled)
        rows = self._advance(stream, self._shape, np.full((filled, *self._shape), np.nan), times)
        stream.missing += (gap - filled) * stream.channels
        stream.stop = start
        return series.without_empty(rows, stream.channels)

    def _errors(self) -> Floats:
        if self._stream is None:
            return np.full((2, *self._horizon_axis), np.nan)
        return self._stream.errors.reshape(2, *self._shape, *self._horizon_axis)

    def get_state(self) -> State:
        settings = {
            name: getattr(self, name) for name in ("horizon", "window", "sample_rate", "hop")
        }
        stream = self._stream and {
            "shape": self._shape,
            "real": self._stream.real,
            "began": self._stream.began,
            "latest_time": self._latest_time,
            **self._stream.get_state(),
        }
        return pack("Forecaster", {"settings": settings, "stream": stream})

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = unpack("Forecaster", state)
        restored = cls(**state["settings"])
        if saved := state["stream"]:
            restored._shape = tuple(saved["shape"])
            restored._latest_time = saved["latest_time"]
            restored._stream = restored._new_stream(restored._shape, saved["real"], saved["began"])
            restored._stream.set_state(saved)
        return restored
