"""The public forecaster."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.types import Array, Floats, State
from streamreg.forecast.engine import ForecastEngine, plan_for
from streamreg.forecast.ensemble import channel_bytes
from streamreg.forecast.format_1 import migrated
from streamreg.forecast.settings import ForecasterSettings

_MOST_BYTES = 2**31
_RATE_TOLERANCE = 4.0  # the factor by which times may belie the sample rate
_FEWEST_STEPS = 15  # between times, to judge their rate by
_LAST_POSITION = 2.0**52


class Forecaster(ForecasterSettings, Estimator[ForecastEngine]):
    """Forecasts of a stream whose frequencies are not known.

    Linear predictors, Doppler grids with a learned prior, sinusoids at estimated frequencies,
    seasons, trends and running means are weighed by their own recent errors at each horizon. Where
    none beats the mean, the mean is the forecast and `status` has `UNPREDICTABLE`. Channels are
    also forecast together, by their principal components, and that competes on past errors too.

    Examples
    --------
    >>> tone = np.exp(2j * np.pi * 0.11 * np.arange(310))
    >>> forecast = Forecaster(10).update(tone[:300]).prediction[-1]
    >>> bool(abs(forecast - tone[309]) < 1e-4)
    True
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("horizon", np.min(self.horizon), least=1 - self.longest_window)

    @property
    def running_error(self) -> Array:
        """The recent forecasts' RMS error, shaped like a row of `prediction`; NaN before any."""
        return self._latest_errors()[0]

    @property
    def hold_error(self) -> Array:
        """What `running_error` would be if the forecast were the last sample."""
        return self._latest_errors()[1]

    @property
    def rank(self) -> int:
        """How many shared components are forecast; 0 while the channels are kept apart."""
        return len(self.component_powers)

    @property
    def component_powers(self) -> Floats:
        """The power of each shared component, falling, over that of the noise in one channel."""
        joint = self._engine.joint if self._engine else None
        return joint.subspace.powers.copy() if joint and joint.subspace else np.empty(0)

    @property
    def joint_weight(self) -> Floats:
        """The joint forecast's share, from 0 to 1, shaped like a row of `prediction`."""
        return self._engine.joint_weights() if self._engine else np.zeros(np.shape(self.horizon))

    @property
    def periods(self) -> list[int]:
        """Of the seasons that any channel is forecast with, in samples."""
        found = self._engine.separate.periods.ravel().tolist() if self._engine else []
        return sorted(set(found) - {0})

    def update(
        self, y: ArrayLike, index: int | None = None, times: ArrayLike | None = None
    ) -> Estimates:
        """Take the next samples, and forecast from each of them.

        Parameters
        ----------
        y
            Shape (time,), (time, channels), or with more axes, as (time, antennas, subcarriers).
            NaN, infinity, a magnitude above 1e150 or a masked entry is a missing sample.
        index
            The number of the first sample, to jump over a gap.
        times
            Each sample's time, given in every call or in none. They may be uneven, about a usual
            step of `1 / sample_rate`. A forecast is for `horizon / sample_rate` after its sample.
        """
        if type(y) is np.ndarray and times is None and self._follows_on(y, index):
            assert self._engine
            estimates = self._engine.advance(Chunk(self.index, y))
            self.index += len(y)
            return estimates.labelled(self._layout)
        samples = self._numbers("y", y)
        if samples.ndim == 0:
            samples = samples.reshape(1)
        if 0 in samples.shape[1:]:
            raise ValueError(f"y has shape {samples.shape}, which leaves no channels")
        return self._take(Chunk(checks.block_start(index, self.index), samples), times, {"y": y})

    def check(self, form: Form) -> None:
        if self.align != "none":
            self._check_alignment(form)
        each = channel_bytes(plan_for(self, form))
        if form.channels * each > _MOST_BYTES:
            raise ValueError(
                f"a forecaster's memory is limited to {_MOST_BYTES >> 30} GiB, which holds "
                f"{_MOST_BYTES // each:,} channels with these settings, not {form.channels:,}: "
                "use a shorter window or fewer horizons, or share the channels among forecasters"
            )

    def layout(self, form: Form) -> Layout:
        return replace(super().layout(form), horizons=np.ravel(self.horizon).tolist())

    def _check_alignment(self, form: Form) -> None:
        if form.real or form.channels < 2:
            raise ValueError("align needs complex samples of several channels")
        if form.channels % (self.subcarriers or 1):
            raise ValueError(
                f"subcarriers must divide the {form.channels} channels, and {self.subcarriers} "
                "does not"
            )

    def _form_of(self, chunk: Chunk) -> Form:
        self._check_rate(chunk)
        form = super()._form_of(chunk)
        # Without samples there is nothing to say that the stream is real.
        return form if len(chunk.samples) or self.align == "none" else form._replace(real=False)

    def _check_chunk(self, chunk: Chunk) -> None:
        super()._check_chunk(chunk)
        if chunk.times is not None:
            self._check_rate(chunk)

    def _check_rate(self, chunk: Chunk) -> None:
        """Refuse times whose steps are nothing like the samples that the horizon counts."""
        times = chunk.times
        if times is None or not len(times):
            return
        span = times[-1] - (self._clock.latest if self._clock else times[0])
        if span * self.sample_rate > _LAST_POSITION:
            raise ValueError(f"times leap by {span:g}, which is more than 2**52 samples")
        if len(times) <= _FEWEST_STEPS:
            return
        steps = np.diff(times)
        # Bursts shorten the median step, and pauses lengthen the mean.
        usual = min(np.median(steps), steps.mean()) * self.sample_rate
        if usual > _RATE_TOLERANCE or steps.mean() * self.sample_rate < 1 / _RATE_TOLERANCE:
            step = np.median(steps) or steps.mean()
            raise ValueError(
                f"times are about {step:.4g} apart, but sample_rate is {self.sample_rate:g}: set "
                f"it to their usual rate, about 1 / {step:.6g}, for the horizon counts such steps"
            )

    def _new_engine(self, form: Form) -> ForecastEngine:
        return ForecastEngine(self, form)

    def _nothing(self, chunk: Chunk) -> Estimates:
        self.check(self._form_of(chunk))
        return super()._nothing(chunk)

    def _latest_errors(self) -> Floats:
        if self._engine is None:
            return np.full((2, *np.shape(self.horizon)), np.nan)
        return self._engine.latest_errors()

    @staticmethod
    def _from_format_1(state: State) -> State:
        return migrated(state, Forecaster)
