"""The public tracker."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form, from_series_format_1
from streamreg.core.types import Floats, State
from streamreg.selection.rules import Rule
from streamreg.tracker.frequencies import fewest_samples, with_harmonics
from streamreg.tracker.model import Model
from streamreg.tracker.settings import LARGEST_DESIGN, TrackerSettings
from streamreg.tracker.stream import Stream
from streamreg.tracker.tones import Tones

if TYPE_CHECKING:
    from streamreg.tracker.frequencies.stream import MovingStream


class _Engine:
    def __init__(self, stream: "Stream | MovingStream", form: Form, one_horizon: bool) -> None:
        self._stream = stream
        self._channels = form.channels
        self._axes = not form.shape, one_horizon
        self.reach = stream.history.reach
        self.get_state = stream.get_state
        self.set_state = stream.set_state

    @property
    def missing(self) -> int:
        return self._stream.missing

    def advance(self, chunk: Chunk) -> Estimates:
        samples = chunk.samples.reshape(len(chunk.samples), self._channels)
        return self._stream.advance(samples, chunk.times).estimates(*self._axes)

    def skip(self, count: int) -> None:
        self._stream.missing += count * self._channels
        self._stream.history.restart(self._stream.history.stop + count)


class SinusoidTracker(TrackerSettings, Estimator[_Engine]):
    """Amplitudes and forecasts of a sum of sinusoids at known or found frequencies, on a window.

    The model is `y(t) = Σ s_k exp(2πj f_k t / sample_rate)` with t counted from sample 0. Real
    input is the real part of that sum plus an unpenalised mean. Each estimate is the exact
    minimiser of `‖y − A s‖² + λ ‖s‖²` over its window, at the λ that it reports.

    Examples
    --------
    >>> tone = 2 * np.exp(2j * np.pi * 0.11 * np.arange(300))
    >>> np.abs(SinusoidTracker([0.11, 0.12]).update(tone).amplitudes[-1]).round(6)
    array([2., 0.])
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._finding = isinstance(self.frequencies, str)
        if self._finding:
            if self.harmonics > 1:
                raise ValueError("harmonics need a fundamental in frequencies, not 'auto'")
            self._initial = np.full(self.max_tones, np.nan)
        else:
            self.frequencies = self._initial = np.array(self.frequencies, ndmin=1)
            if self._initial.ndim > 1 or np.iscomplexobj(self._initial) or not self._initial.size:
                raise ValueError("frequencies must be a list of one or more real numbers")
        self._moving = self._finding or self.follow
        self.tones = with_harmonics(self._initial, self.harmonics)
        """The frequency that each amplitude starts at; NaN where it is to be found."""
        least = fewest_samples(int(np.isfinite(self.tones).sum())) if self._moving else 1
        checks.whole("window", self.window, least, LARGEST_DESIGN // len(self.tones))
        if self._moving and self.penalty == "forward":
            raise ValueError("penalty 'forward' needs fixed frequencies; use 'ml' or 'gcv'")
        Rule("ml" if self.penalty == "auto" else self.penalty, self.noise_variance, self.folds)
        self._horizons: list[int] = np.ravel(self.horizon).tolist()
        self.check(Form((), real=False))

    def update(
        self, y: ArrayLike, index: int | None = None, times: ArrayLike | None = None
    ) -> Estimates:
        """Take the next samples, and return the estimates that they complete.

        Parameters
        ----------
        y
            Shape (time,) or (time, channels), or a frame. NaN, infinity, null, a magnitude above
            1e150 or a masked entry is a missing sample.
        index
            The number of the first sample, to jump over a gap.
        times
            Each sample's time, for uneven sampling: given in every call or in none. Phase then
            refers to time 0, and a horizon is `horizon / sample_rate` of time. Dates are counted
            in seconds from the first.
        """
        return self._series(y, index, times)

    def check(self, form: Form) -> None:
        limit = self.sample_rate / (2 if form.real else 1)
        highest = np.abs(self.tones).max()
        if highest > limit and not self.allow_aliasing:
            raise ValueError(
                f"frequencies must be within ±{limit:g} for {'real' if form.real else 'any'} input "
                f"at a sample_rate of {self.sample_rate:g}, and {highest:g} would alias; "
                "correct sample_rate, or set allow_aliasing"
            )

    def layout(self, form: Form) -> Layout:
        frequencies = [] if self._finding else self.tones.tolist()
        return replace(super().layout(form), frequencies=frequencies, horizons=self._horizons)

    def _model(self, real: bool, frequencies: Floats) -> Model:
        tones = Tones(frequencies, self.sample_rate)
        return Model(tones, self.window, self._horizons, real, self.error_bars)

    def _new_engine(self, form: Form) -> _Engine:
        place = form.channels, form.began, form.timed
        noise = self.noise_variance, self.folds
        stream: Any
        if self._moving:
            # Imported late: fixed frequencies start sooner without SciPy's optimisers.
            from streamreg.tracker.frequencies.stream import MovingStream, Plan

            rule = "ml" if self.penalty == "auto" else self.penalty
            model = partial(self._model, form.real)
            plan = Plan(model, self._initial, self.harmonics, rule, self.hop, *noise)
            stream = MovingStream(plan, *place)
        else:
            fixed = self._model(form.real, self.tones)
            stream = Stream(fixed, self.penalty, self.hop, *place, *noise)
        return _Engine(stream, form, np.ndim(self.horizon) == 0)

    @staticmethod
    def _from_format_1(state: State) -> State:
        if not state["stream"]:
            return {"settings": state["settings"], "form": None}
        return from_series_format_1(state, state["stream"]["history"]["stop"])
