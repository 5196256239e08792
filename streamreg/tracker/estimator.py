"""The public tracker: its arguments, its checks of input, and its saved state."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg import _checks, _state
from streamreg._types import Array, Floats, State
from streamreg.estimates import Estimates
from streamreg.selection import forward, penalty
from streamreg.status import Status
from streamreg.tracker.model import Model
from streamreg.tracker.stream import Stream
from streamreg.tracker.table import Table
from streamreg.tracker.tones import Tones

RULES = (*forward.RULES, *penalty.RULES)
LARGEST_DESIGN = 2**27
"""The most that window × tones may be: the factorisation then takes several gigabytes."""


class SinusoidTracker:
    """Amplitudes and forecasts of a sum of sinusoids at known frequencies, on a sliding window.

    The model is `y(t) = Σ s_k exp(2πj f_k t / sample_rate)` with t counted from sample 0. Real
    input is the real part of that sum plus an unpenalised mean. Each estimate is the exact
    minimiser of `‖y − A s‖² + λ ‖s‖²` over its window, at the λ that it reports.

    Parameters
    ----------
    frequencies
        In cycles per unit of `sample_rate`.
    window
        The number of samples in a fit.
    penalty
        λ, or the rule that re-selects it for every estimate: "auto", "ml", "gcv" or "forward".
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

    Examples
    --------
    >>> tone = 2 * np.exp(2j * np.pi * 0.11 * np.arange(300))
    >>> np.abs(SinusoidTracker([0.11, 0.12]).update(tone).amplitudes[-1]).round(6)
    array([2., 0.])
    """

    def __init__(
        self,
        frequencies: ArrayLike,
        window: int = 256,
        penalty: float | str = "auto",
        sample_rate: float = 1.0,
        horizon: int | Sequence[int] = 1,
        hop: int = 1,
        error_bars: bool = True,
        allow_aliasing: bool = False,
    ) -> None:
        self.frequencies = np.array(_checks.finite("frequencies", frequencies), ndmin=1)
        if (
            self.frequencies.ndim > 1
            or self.frequencies.dtype.kind == "c"
            or not len(self.frequencies)
        ):
            raise ValueError("frequencies must be a list of one or more real numbers")
        self.window = _checks.whole("window", window, most=LARGEST_DESIGN // len(self.frequencies))
        self.penalty = _checks.number_or_rule("penalty", penalty, RULES)
        self.sample_rate = _checks.positive("sample_rate", sample_rate)
        self._one_horizon = np.ndim(horizon) == 0
        steps = np.ravel(np.array(horizon, object)).tolist()
        self._horizons = [
            _checks.whole("horizon", h, -LARGEST_DESIGN, LARGEST_DESIGN) for h in steps
        ]
        if not self._horizons:
            raise ValueError("horizon must not be an empty list")
        self.horizon = self._horizons[0] if self._one_horizon else self._horizons
        self.hop = _checks.whole("hop", hop)
        self.error_bars, self.allow_aliasing = bool(error_bars), bool(allow_aliasing)
        self.check_aliasing(real=False)
        self._stream: Stream | None = None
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
        limit, highest = self.sample_rate / (2 if real else 1), np.abs(self.frequencies).max()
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
        block = _checks.numbers("y", y)
        block = block.reshape(1) if block.ndim == 0 else block
        start = _checks.block_start(index, self.index)
        if block.ndim > 2 or 0 in block.shape[1:]:
            raise ValueError(f"y must have shape (time,) or (time, channels), not {block.shape}")
        stamps = self._checked_times(times, len(block))
        if self._stream is None:
            if not len(block):
                return self._nothing(block)
            self._begin(block.shape[1:], block.dtype.kind != "c", start, stamps is not None)
        stream = self._stream
        assert stream is not None
        if len(block):
            _checks.fits_stream("y", block, stream.history.samples.dtype, self._shape)
        jumped = self._jump(stream, start, stamps) if start > self.index else None
        table = stream.advance(block.reshape(len(block), len(stream.history.samples)), stamps)
        if stamps is not None and len(stamps):
            self._latest_time = float(stamps[-1])
        estimates = table.estimates(not self._shape, self._one_horizon)
        return Estimates.concatenate([jumped, estimates]) if jumped else estimates

    def _checked_times(self, times: ArrayLike | None, count: int) -> Floats | None:
        if count and self._stream and self._stream.history.timed != (times is not None):
            raise ValueError("times must be given in every call or in none")
        if times is None:
            return None
        stamps = np.atleast_1d(_checks.finite("times", times))
        if stamps.shape != (count,) or stamps.dtype.kind == "c":
            raise ValueError(f"times must be {count} real numbers, one for each sample")
        before = np.append(-np.inf if self._latest_time is None else self._latest_time, stamps[:-1])
        if count and len(back := np.flatnonzero(stamps < before)):
            at = back[0]
            raise ValueError(f"times go backwards, from {before[at]} to {stamps[at]}, at row {at}")
        return stamps if count else None

    def _model(self, real: bool) -> Model:
        tones = Tones(self.frequencies, self.sample_rate)
        return Model(tones, self.window, self._horizons, real, self.error_bars)

    def _begin(self, shape: tuple[int, ...], real: bool, start: int, timed: bool) -> Stream:
        self.check_aliasing(real)
        channels = shape[0] if shape else 1
        self._stream = Stream(self._model(real), self.penalty, self.hop, channels, start, timed)
        self._shape = shape
        return self._stream

    def _nothing(self, block: Array) -> Estimates:
        model, channels = self._model(block.dtype.kind != "c"), (*block.shape, 1)[1]
        table = Table(model, np.empty(0, np.int64), channels, 0)
        return table.estimates(block.ndim == 1, self._one_horizon)

    def _jump(self, stream: Stream, start: int, stamps: Floats | None) -> Estimates:
        """Move on to `start`, estimating while the window still holds a sample."""
        history, gap = stream.history, start - self.index
        channels, filled = len(history.samples), min(gap, history.reach)
        times = None
        if self._latest_time is not None:
            if stamps is None:
                raise ValueError("a stream with times can jump only to a sample that has one")
            step = (stamps[0] - self._latest_time) / (gap + 1)
            times = self._latest_time + step * np.arange(1, filled + 1)
        table = stream.advance(np.full((filled, channels), np.nan), times)
        if gap > filled:
            stream.missing += (gap - filled) * channels
            history.restart(start)
        estimates = table.estimates(not self._shape, self._one_horizon)
        empty = (estimates.status & Status.EMPTY).reshape(-1, channels).all(axis=1)
        return estimates[np.flatnonzero(~empty)]

    def get_state(self) -> State:
        """Everything needed to continue, as data that JSON or msgpack can hold."""
        settings = {name: getattr(self, name) for name in _SETTINGS}
        stream = self._stream and {
            "shape": self._shape,
            "real": self._stream.model.real,
            "began": self._stream.began,
            "latest_time": self._latest_time,
            **self._stream.get_state(),
        }
        return _state.pack("SinusoidTracker", {"settings": settings, "stream": stream})

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The tracker that `get_state` described. It continues identically."""
        state = _state.unpack("SinusoidTracker", state)
        tracker = cls(**state["settings"])
        if saved := state["stream"]:
            tracker._latest_time = saved["latest_time"]
            timed = saved["latest_time"] is not None
            tracker._begin(tuple(saved["shape"]), saved["real"], saved["began"], timed).set_state(
                saved
            )
        return tracker


_SETTINGS = (
    "frequencies", "window", "penalty", "sample_rate", "horizon", "hop", "error_bars",
    "allow_aliasing",
)  # fmt: skip
