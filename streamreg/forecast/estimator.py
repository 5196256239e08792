"""The public forecaster."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form, from_series_format_1
from streamreg.core.types import Array, Floats, State
from streamreg.forecast.settings import AUTO_WINDOW, ForecasterSettings
from streamreg.forecast.stream import ForecastStream

_JITTER = 0.05  # of the time between two samples


class _Engine(ForecastStream):
    def __init__(self, settings: ForecasterSettings, window: int, form: Form) -> None:
        super().__init__(window, np.ravel(settings.horizon), form.channels, form.real, form.began)
        self._settings = settings
        self._shape = form.shape
        self._horizon_axis = np.shape(settings.horizon)

    def advance(self, chunk: Chunk) -> Estimates:
        hop = self._settings.hop
        index, time = chunk.hops(hop, self._settings.sample_rate)
        rows = len(index), *self._shape
        prediction = np.empty(rows + self._horizon_axis, complex)
        errors = np.empty((3, *prediction.shape))
        marks = np.empty((2, *rows), np.int64)
        samples = chunk.samples.astype(complex, "C").ravel()
        self.run(samples, hop, prediction.ravel(), errors.ravel(), marks.ravel())
        return Estimates.of(
            {
                "index": index,
                "time": time,
                "status": marks[0],
                "prediction": prediction.real.copy() if self.real else prediction,
                "prediction_std": errors[0],
                "running_error": errors[1],
                "hold_error": errors[2],
                "window": marks[1],
            }
        )

    def skip(self, count: int) -> None:
        self.missing += count * self.channels
        self.stop += count


class Forecaster(ForecasterSettings, Estimator[_Engine]):
    """Forecasts of a stream whose frequencies are not known.

    Linear predictors, Doppler grids with a learned prior, sinusoids at estimated frequencies and
    running means, on windows of several lengths, are weighed by their own recent errors at each
    horizon. Where none beats the mean, the mean is the forecast and `status` has `UNPREDICTABLE`.

    Examples
    --------
    >>> tone = np.exp(2j * np.pi * 0.11 * np.arange(310))
    >>> forecast = Forecaster(10).update(tone[:300]).prediction[-1]
    >>> bool(abs(forecast - tone[309]) < 1e-4)
    True
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._longest = AUTO_WINDOW if self.window == "auto" else self.window
        checks.whole("horizon", np.min(self.horizon), least=1 - self._longest)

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
        return self._series(y, index, times)

    def layout(self, form: Form) -> Layout:
        return replace(super().layout(form), horizons=np.ravel(self.horizon).tolist())

    def _form_of(self, chunk: Chunk) -> Form:
        self._check_spacing(chunk)
        return super()._form_of(chunk)

    def _check_chunk(self, chunk: Chunk) -> None:
        super()._check_chunk(chunk)
        self._check_spacing(chunk)

    def _check_spacing(self, chunk: Chunk) -> None:
        if (stamps := chunk.times) is None:
            return
        expected = np.ones(len(stamps))
        expected[0] += chunk.start - self.index
        steps = np.diff(stamps, prepend=self._clock.latest if self._clock else stamps[0])
        slack = _JITTER * expected + np.spacing(np.abs(stamps)) * self.sample_rate
        uneven = np.abs(steps * self.sample_rate - expected) > slack
        uneven[0] &= self._clock is not None
        if uneven.any():
            at = uneven.argmax()
            raise ValueError(
                f"times must be evenly spaced, but row {at} comes {steps[at]:g} after the sample "
                f"before it, not {expected[at] / self.sample_rate:g}: set sample_rate, mark lost "
                "samples with NaN or index=, or resample"
            )

    def _new_engine(self, form: Form) -> _Engine:
        return _Engine(self, self._longest, form)

    def _errors(self) -> Floats:
        if self._engine is None or self._form is None:
            return np.full((2, *np.shape(self.horizon)), np.nan)
        return self._engine.errors.reshape(2, *self._form.shape, *np.shape(self.horizon))

    @staticmethod
    def _from_format_1(state: State) -> State:
        if not state["stream"]:
            return {"settings": state["settings"], "form": None}
        return from_series_format_1(state, state["stream"]["stop"])
