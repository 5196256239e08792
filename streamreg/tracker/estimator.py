"""The public tracker: its arguments, its checks of input, and its saved state."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks, series
from streamreg.core.estimates import Estimates
from streamreg.core.state import Restorable, pack, unpack
from streamreg.core.types import Array, Floats, State
from streamreg.selection import forward, penalty
from streamreg.selection.rules import FOLDS, Rule
from streamreg.tracker.frequencies import fewest_samples, with_harmonics
from streamreg.tracker.model import Model
from streamreg.tracker.stream import Stream
from streamreg.tracker.table import Table
from streamreg.tracker.tones import Tones

if TYPE_CHECKING:
    from streamreg.tracker.frequencies.stream import MovingStream

RULES = (*forward.RULES, *penalty.RULES)
LARGEST_DESIGN = 2**27
"""The most that window × tones may be: the factorisation then takes several gigabytes."""
_MOST_TONES = 1024


class SinusoidTracker(Restorable):
    """Amplitudes and forecasts of a sum of sinusoids at known or found frequencies, on a window.

    The model is `y(t) = Σ s_k exp(2πj f_k t / sample_rate)` with t counted from sample 0. Real
    input is the real part of that sum plus an unpenalised mean. Each estimate is the exact
    minimiser of `‖y − A s‖² + λ ‖s‖²` over its window, at the λ that it reports.

    Parameters
    ----------
    frequencies
        In cycles per unit of `sample_rate`, or "auto" to find them in each channel.
    window
        The number of samples in a fit.
    penalty
        λ, or the rule that re-selects it for every estimate: "auto", or any rule of `ridge`.
    sample_rate
        Samples per unit of time.
    horizon
        How many samples ahead to predict, or a list of such. 0 filters, and less smooths.
    hop
        Estimate where `(index + 1) % hop == 0`.
    error_bars
        Also give standard deviations, and flag a model that does not fit.
    allow_aliasing
        Accept frequencies beyond the sample rate (beyond half of it, for real input).
    follow
        Take `frequencies` as starting values, and follow each tone as it drifts.
    harmonics
        Fit this many multiples of each frequency, the frequency itself first.
    max_tones
        With "auto", the most tones at a time. Each keeps one of this many slots while it lasts;
        an empty slot has frequency NaN and amplitude 0.

    Found and followed frequencies are refitted eight times a window, and reported beside the
    amplitudes. The penalty "auto" is then "ml".
    noise_variance, folds
        As in `ridge`.

    Examples
    --------
    >>> tone = 2 * np.exp(2j * np.pi * 0.11 * np.arange(300))
    >>> np.abs(SinusoidTracker([0.11, 0.12]).update(tone).amplitudes[-1]).round(6)
    array([2., 0.])
    """

    def __init__(
        self,
        frequencies: ArrayLike | Literal["auto"],
        window: int = 256,
        penalty: float | str = "auto",
        sample_rate: float = 1.0,
        horizon: int | Sequence[int] = 1,
        hop: int = 1,
        error_bars: bool = True,
        allow_aliasing: bool = False,
        follow: bool = False,
        harmonics: int = 1,
        max_tones: int = 8,
        noise_variance: float | None = None,
        folds: int = FOLDS,
    ) -> None:
        self.frequencies = _checked_frequencies(frequencies)
        self.follow = bool(follow)
        self.harmonics = checks.whole("harmonics", harmonics, most=_MOST_TONES)
        self.max_tones = checks.whole("max_tones", max_tones, most=_MOST_TONES)
        if isinstance(self.frequencies, str):
            if self.harmonics > 1:
                raise ValueError("harmonics need a fundamental in frequencies, not 'auto'")
            self._initial = np.full(self.max_tones, np.nan)
            self._moving = True
        else:
            self._initial = self.frequencies
            self._moving = self.follow
        self.tones = with_harmonics(self._initial, self.harmonics)
        """The frequency that each amplitude starts at; NaN where it is to be found."""
        followed = int(np.isfinite(self.tones).sum())
        least = fewest_samples(followed) if self._moving else 1
        self.window = checks.whole("window", window, least, LARGEST_DESIGN // len(self.tones))
        self.penalty = checks.number_or_rule("penalty", penalty, RULES)
        if self._moving and self.penalty == "forward":
            raise ValueError("penalty 'forward' needs fixed frequencies; use 'ml' or 'gcv'")
        rule = Rule("ml" if self.penalty == "auto" else self.penalty, noise_variance, folds)
        self.noise_variance = rule.noise_variance
        self.folds = rule.folds
        self.sample_rate = checks.positive("sample_rate", sample_rate)
        self._one_horizon = np.ndim(horizon) == 0
        self._horizons = series.horizons(horizon, -LARGEST_DESIGN, LARGEST_DESIGN)
        self.horizon = self._horizons[0] if self._one_horizon else self._horizons
        self.hop = checks.whole("hop", hop)
        self.error_bars = bool(error_bars)
        self.allow_aliasing = bool(allow_aliasing)
        self.check_aliasing(real=False)
        self._stream: Stream | MovingStream | None = None
        self._shape: tuple[int, ...] = ()
        self._latest_time: float | None = None

    @property
    def index(self) -> int:
        """The number that the next sample will have."""
        return self._stream.history.stop if self._stream else 0

    @property
    def missing(self) -> int:
        """How many samples were missing or jumped over so far, summed over channels."""
        return self._stream.missing if self._stream else 0

    def check_aliasing(self, real: bool) -> None:
        """Refuse frequencies that real, or complex, samples cannot tell from others."""
        limit = self.sample_rate / (2 if real else 1)
        highest = np.abs(self.tones).max()
        if highest > limit and not self.allow_aliasing:
            raise ValueError(
                f"frequencies must be within ±{limit:g} for {'real' if real else 'any'} input at a "
                f"sample_rate of {self.sample_rate:g}, and {highest:g} would alias; "
                "correct sample_rate, or set allow_aliasing"
            )

    def update(
        self, y: ArrayLike, index: int | None = None, times: ArrayLike | None = None
    ) -> Estimates:
        """Take the next samples, and return the estimates that they complete.

        Parameters
        ----------
        y
            Shape (time,) or (time, channels). NaN, infinity, a magnitude above 1e150 or a masked
            entry is a missing sample.
        index
            The number of the first sample, to jump over a gap.
        times
            Each sample's time, for uneven sampling: given in every call or in none. Phase then
            refers to time 0, and a horizon is `horizon / sample_rate` of time.
        """
        block = series.samples(y)
        expected = self.index
        start = checks.block_start(index, expected)
        stamps = series.stamps(times, len(block), self._stream is not None, self._latest_time)
        if self._stream is None:
            if not len(block):
                return self._nothing(block)
            expected = start
            self._begin(block.shape[1:], block.dtype.kind != "c", start, stamps is not None)
        stream = self._stream
        assert stream is not None
        if len(block):
            checks.fits_stream("y", block, stream.history.samples.dtype, self._shape)
        jumped = self._jump(stream, start, stamps) if start > expected else None
        table = stream.advance(block.reshape(len(block), len(stream.history.samples)), stamps)
        if stamps is not None and len(stamps):
            self._latest_time = float(stamps[-1])
        estimates = table.estimates(not self._shape, self._one_horizon)
        return Estimates.concatenate([jumped, estimates]) if jumped else estimates

    def _model(self, real: bool, frequencies: Floats) -> Model:
        tones = Tones(frequencies, self.sample_rate)
        return Model(tones, self.window, self._horizons, real, self.error_bars)

    def _moving_stream(self, real: bool, channels: int, start: int, timed: bool) -> "MovingStream":
        # Imported late: a tracker at fixed frequencies starts sooner without SciPy's optimisers.
        from streamreg.tracker.frequencies.stream import MovingStream, Plan

        rule = "ml" if self.penalty == "auto" else self.penalty
        plan = Plan(
            partial(self._model, real),
            self._initial,
            self.harmonics,
            rule,
            self.hop,
            self.noise_variance,
            self.folds,
        )
        return MovingStream(plan, channels, start, timed)

    def _begin(
        self, shape: tuple[int, ...], real: bool, start: int, timed: bool
    ) -> "Stream | MovingStream":
        self.check_aliasing(real)
        channels = shape[0] if shape else 1
        if self._moving:
            self._stream = self._moving_stream(real, channels, start, timed)
        else:
            model = self._model(real, self.tones)
            self._stream = Stream(
                model,
                self.penalty,
                self.hop,
                channels,
                start,
                timed,
                self.noise_variance,
                self.folds,
            )
        self._shape = shape
        return self._stream

    def _nothing(self, block: Array) -> Estimates:
        real = block.dtype.kind != "c"
        channels = (*block.shape, 1)[1]
        if self._moving:
            stream = self._moving_stream(real, channels, 0, False)
            rows = stream.advance(block.reshape(0, channels), None)
            return rows.estimates(block.ndim == 1, self._one_horizon)
        table = Table(self._model(real, self.tones), np.empty(0, np.int64), channels)
        return table.estimates(block.ndim == 1, self._one_horizon)

    def _jump(
        self, stream: "Stream | MovingStream", start: int, stamps: Floats | None
    ) -> Estimates:
        """Move on to `start`, estimating while the window still holds a sample."""
        history = stream.history
        gap = start - self.index
        channels = len(history.samples)
        filled = min(gap, history.reach)
        times = series.gap_times(self._latest_time, stamps, gap, filled)
        table = stream.advance(np.full((filled, channels), np.nan), times)
        if gap > filled:
            stream.missing += (gap - filled) * channels
            history.restart(start)
        estimates = table.estimates(not self._shape, self._one_horizon)
        return series.without_empty(estimates, channels)

    def get_state(self) -> State:
        settings = {name: getattr(self, name) for name in _SETTINGS}
        stream = self._stream and {
            "shape": self._shape,
            "real": self._stream.model.real,
            "began": self._stream.began,
            "latest_time": self._latest_time,
            **self._stream.get_state(),
        }
        return pack("SinusoidTracker", {"settings": settings, "stream": stream})

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = unpack("SinusoidTracker", state)
        tracker = cls(**state["settings"])
        if saved := state["stream"]:
            tracker._latest_time = saved["latest_time"]
            timed = saved["latest_time"] is not None
            tracker._begin(tuple(saved["shape"]), saved["real"], saved["began"], timed).set_state(
                saved
            )
        return tracker


def _checked_frequencies(frequencies: ArrayLike) -> Floats | Literal["auto"]:
    if isinstance(frequencies, str):
        if frequencies != "auto":
            raise ValueError(
                f"frequencies must be a list of numbers or 'auto', not {frequencies!r}"
            )
        return "auto"
    given = np.array(checks.finite("frequencies", frequencies), ndmin=1)
    if given.ndim > 1 or given.dtype.kind == "c" or not len(given):
        raise ValueError("frequencies must be a list of one or more real numbers")
    return given


_SETTINGS = (
    "frequencies", "window", "penalty", "sample_rate", "horizon", "hop", "error_bars",
    "allow_aliasing", "follow", "harmonics", "max_tones", "noise_variance", "folds",
)  # fmt: skip
