"""The public tracker."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks, frames
from streamreg.core.clock import read_times, since
from streamreg.core.columns import Layout
from streamreg.core.common_settings import noise_under, outliers_under
from streamreg.core.estimates import Cleaner, Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.types import Array, Floats, State
from streamreg.selection import forward
from streamreg.selection.rules import Rule
from streamreg.tracker import format_1
from streamreg.tracker.cleaning import LessTones, cleaned, samples_of
from streamreg.tracker.colours import NoiseModel
from streamreg.tracker.envelope import Envelope
from streamreg.tracker.frequencies import fewest_samples, with_harmonics
from streamreg.tracker.method import Method
from streamreg.tracker.model import Model
from streamreg.tracker.presets.choice import preset_of
from streamreg.tracker.prior import AmplitudePrior
from streamreg.tracker.settings import LARGEST_DESIGN, MOST_TONES, TrackerSettings
from streamreg.tracker.shaped import engine_for
from streamreg.tracker.shapes import Shape
from streamreg.tracker.shards import ShardedEngine, shards_for
from streamreg.tracker.shared import inflations
from streamreg.tracker.stream import FixedEngine
from streamreg.tracker.taper import Taper
from streamreg.tracker.terms import Mean, Term
from streamreg.tracker.tones import Tones
from streamreg.tracker.trend import Trend
from streamreg.tracker.windows import UNRESOLVED_INFLATION

if TYPE_CHECKING:
    from streamreg.tracker.frequencies.stream import MovingEngine

_SHORTEST_DEFAULT = 256
_DEFAULT_CYCLES = 4  # of the slowest real tone, in a window that was not given
_LONGEST_DEFAULT = 2**22  # window × tones


class SinusoidTracker(TrackerSettings, Estimator["FixedEngine | ShardedEngine | MovingEngine"]):
    """Amplitudes and forecasts of a sum of sinusoids at known or found frequencies, on a window.

    The model is `y(t) = Σ s_k exp(2πj f_k t / sample_rate)` with t counted from sample 0. Real
    input is the real part of that sum plus an unpenalised mean. Each estimate is the exact
    minimiser of `‖y − A s‖² + λ ‖s‖²` over its window, at the λ that it reports. By default
    outliers are left out first, and the samples and the tones are whitened: see `noise_model`.

    Examples
    --------
    >>> tone = 2 * np.exp(2j * np.pi * 0.11 * np.arange(300))
    >>> np.abs(SinusoidTracker([0.11, 0.12]).update(tone).amplitudes[-1]).round(6)
    array([2., 0.])
    """

    def __post_init__(self) -> None:
        if isinstance(self.frequencies, Mapping):
            if self.names is not None:
                raise ValueError("frequencies has names of its own, so leave out names")
            # Saved state keeps two lists, since a store of JSON may reorder a mapping.
            self.names = list(self.frequencies) or None
            self.frequencies = list(self.frequencies.values())
        super().__post_init__()
        self.preset = preset_of(self)
        self._finding = isinstance(self.frequencies, str)
        if self._finding:
            if self.harmonics > 1:
                raise ValueError("harmonics need a fundamental in frequencies, not 'auto'")
            self._initial = np.full(self.max_tones, np.nan)
        else:
            self.frequencies = self._initial = np.array(self.frequencies, ndmin=1)
            if self._initial.ndim > 1 or np.iscomplexobj(self._initial) or not self._initial.size:
                raise ValueError("frequencies must be a list of one or more real numbers")
        if self.names and (self._finding or len(self.names) != len(self._initial)):
            raise ValueError("names must have one name for each of the frequencies")
        labels = self._names.pop("prior_cov", None)
        self.prior_cov = frames.reordered("prior_cov", self.prior_cov, labels, self._tone_names())
        self._moving = self._finding or self.follow
        self.tones = with_harmonics(self._initial, self.harmonics)
        """The frequency that each amplitude starts at; NaN where it is to be found."""
        if len(self.tones) > MOST_TONES:
            raise ValueError(
                f"frequencies has {len(self.tones):,} tones, and the most is {MOST_TONES:,}"
            )
        least = fewest_samples(int(np.isfinite(self.tones).sum())) if self._moving else 1
        self._shortest = max(least, 3 if self.trend else 1)
        if (coefficients := len(self.tones) * (self.envelope + 1)) > MOST_TONES:
            raise ValueError(
                f"envelope {self.envelope} makes {coefficients:,} coefficients of the tones, "
                f"and the most is {MOST_TONES:,}"
            )
        if self.window is None and isinstance(self.taper, np.ndarray):
            self.window = self.taper.size
        if self.window is not None:
            checks.whole("window", self.window, self._shortest, LARGEST_DESIGN // coefficients)
        if self._finding and self.prior_cov is not None:
            raise ValueError("prior_cov needs the tones in frequencies, not 'auto'")
        if self._moving and self.penalty == "forward":
            raise ValueError("penalty 'forward' needs fixed frequencies; use 'ml' or 'gcv'")
        self._rule = Rule(self.penalty, self.noise_variance, self.folds)
        self._horizons: list[int] = np.ravel(self.horizon).tolist()
        self._shaped = bool(self._shapes(Form((), real=False), self.window or _SHORTEST_DEFAULT))
        self._cleaner: Cleaner | None = None
        self._check_aliasing(Form((), real=False))

    def settings(self) -> dict[str, Any]:
        return super().settings() | self.preset.replaced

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
            in seconds from the first, and the first call's give `sample_rate` if there is none.
        """
        if times is None and type(y) is not np.ndarray:
            frames.check_even("y", y)
        elif self._form is None and times is not None and np.size(times):
            self._meet(times)
        return self._series(y, index, times)

    def _meet(self, times: ArrayLike) -> None:
        """Learn from the first samples' times, if they are dates."""
        seconds, clock = read_times(times, np.size(times), None)
        if clock.epoch and (self.tides or self.phasor):
            self.start_time = clock.epoch
        if clock.epoch and len(steps := np.diff(np.unique(seconds))):
            self.preset.meet(float(np.median(steps)), len(seconds))

    def _completed(self, estimates: Estimates, chunk: Chunk, follows: bool) -> Estimates:
        if follows and len(estimates.index) == len(chunk.samples):
            samples = chunk.samples.copy()
        else:
            samples = samples_of(estimates, chunk)
        if not (self._shaped or self.residual):
            return estimates.cleaned_by(self._cleaner, samples)
        return cleaned(estimates, samples, self._cleaner, self.residual)

    @overload
    def predict(self, times: ArrayLike, std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, times: ArrayLike, std: Literal[True]) -> tuple[Array, Floats]: ...

    def predict(self, times: ArrayLike, std: bool = False) -> Array | tuple[Array, Floats]:
        """The signal at any times, from the window that ends at the latest sample.

        Parameters
        ----------
        times
            On the scale of `Estimates.time`; or dates, if the stream has a date.
        std
            Also return the standard deviations, for the observation, noise included.
        """
        if self._engine is None or self._form is None:
            raise ValueError("there is nothing to predict from before the first sample")
        moments = since(times, (self._layout or self._new_layout()).start_time)
        values, bars = self._engine.predict(moments.ravel())
        shape = (*np.shape(times), *self._form.shape)
        return (values.reshape(shape), bars.reshape(shape)) if std else values.reshape(shape)

    def noise_model(self, channel: int = 0) -> NoiseModel:
        """The samples that were kept and the whitening filter, as of the latest sample."""
        if self._engine is None or self._form is None:
            raise ValueError("there is no noise model before the first sample")
        return self._engine.noise_model(
            checks.whole("channel", channel, 0, self._form.channels - 1)
        )

    def unresolved(self, frequencies: ArrayLike | None = None) -> Array:
        """For each tone, whether the window cannot separate it from the others or from the mean.

        This is for even samples with no gap, as many as have come. Where frequencies move, give a
        row's `frequencies`.
        """
        form = self._form or Form((), real=False)
        tones = self.tones if frequencies is None else np.array(frequencies, float, ndmin=1)
        flags = np.zeros(len(tones), bool)
        seen = max(self.index - form.began, 3) if self._form else math.inf
        if (known := np.isfinite(tones)).any():
            flags[known] = inflations(self._model(form, tones[known], seen)) > UNRESOLVED_INFLATION
        return flags

    def window_for(self, form: Form, cycles: int = _DEFAULT_CYCLES) -> int:
        """The window that was given, or else the default for a stream of that form."""
        if self.window is not None:
            return self.window
        length = max(_SHORTEST_DEFAULT, self._shortest)
        speeds = np.abs(self.tones[np.abs(self.tones) > 0])
        # Uneven times with no sample rate say nothing of how many samples make a cycle.
        if form.real and len(speeds) and not (form.timed and self.sample_rate == 1):
            needed = cycles * self.sample_rate / speeds.min()
            length = max(
                length, math.ceil(min(needed * (1 - 1e-12), _LONGEST_DEFAULT // len(speeds)))
            )
        return length

    def check(self, form: Form) -> None:
        self.preset.check(form)
        self._check_aliasing(form)

    def _check_aliasing(self, form: Form) -> None:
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
        names = self._tone_names()
        layout = super().layout(form)
        layout = replace(layout, frequencies=frequencies, tones=names, horizons=self._horizons)
        return self.preset.layout(replace(layout, start_time=cast(str | None, self.start_time)))

    def _tone_names(self) -> list[str]:
        multiples = ["", *(f"_x{multiple}" for multiple in range(2, self.harmonics + 1))]
        return [name + multiple for name in self.names or () for multiple in multiples]

    def _begin(self, form: Form) -> None:
        super()._begin(form)
        self.window = self.window_for(form)
        self._cleaner = LessTones(self.tones, self.sample_rate, form)

    def _shapes(self, form: Form, window: int) -> list[Shape]:
        shapes = self.preset.shapes()
        weights = np.ones(window)
        if self.taper is not None:
            shapes.append(Taper(self.taper, window))
            weights = shapes[-1].weights(weights)
        if self.envelope:
            shapes.append(Envelope(self.envelope, weights))
        if self.prior_cov is not None:
            shapes.append(AmplitudePrior(self.prior_cov, len(self.tones)))
        return shapes

    def _model(self, form: Form, frequencies: Floats, longest: float = math.inf) -> Model:
        window = int(min(self.window_for(form), longest))
        terms: list[Term] = [Mean()] if form.real or self.trend else []
        if self.trend:
            terms.append(Trend(window, self.sample_rate))
        tones = Tones(frequencies, self.sample_rate)
        shapes = self._shapes(form, self.window_for(form))
        # A taper or an envelope lies over the whole window, also while that fills.
        window = self.window_for(form) if any(shape.placed for shape in shapes) else window
        return Model(tones, terms, window, self._horizons, form.real, shapes)

    def _new_engine(self, form: Form) -> "FixedEngine | ShardedEngine | MovingEngine":
        method = Method(
            rule=self._rule,
            scored=self.penalty in forward.RULES and not self._moving,
            rejects=outliers_under(self.penalty, self.outliers) == "reject",
            whitens=noise_under(self.penalty, self.noise) == "coloured",
            hop=self.hop or 1,
            error_bars=self.error_bars,
            horizon_axis=np.ndim(self.horizon) > 0,
        )
        if not self._moving:
            model = self._model(form, self.tones)
            sharded = shards_for(form.channels) > 1 and not model.shapes
            fitting: Any = (ShardedEngine if sharded else engine_for)(model, method, form)
            return self.preset.engine(fitting, form)
        # Imported late: fixed frequencies start sooner without SciPy's optimisers.
        from streamreg.tracker.frequencies.stream import MovingEngine, Search

        search = Search(partial(self._model, form), self._initial, self.harmonics)
        return MovingEngine(search, method, form)

    @staticmethod
    def _from_format_1(state: State) -> State:
        return format_1.migrated(state)
