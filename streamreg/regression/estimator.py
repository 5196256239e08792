"""The public streaming regression: its arguments, its checks of input, and its saved state."""

from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from streamreg.core import checks, series
from streamreg.core.estimates import Estimates
from streamreg.core.model import Prior, row_weights
from streamreg.core.state import Restorable, pack, unpack
from streamreg.core.types import Array, Floats, State
from streamreg.regression.memory import RECORD
from streamreg.regression.stream import UNWEIGHTED, Setup, Stream
from streamreg.selection.rules import FOLDS, Curve, Rule

DEFAULT_WINDOW = 512
AUTO_WINDOWS = (1024, 256, 64, 16)
_LEAST_AUTO_PERIOD = 8
_AUTO_REST = 4
_BARS = ["amplitude_std", "prediction_std", "noise_variance"]
_LARGEST_STORE = 2**28  # rows × columns


class WindowRidge(Restorable):
    """Ridge regression on the latest rows of a stream.

    Each estimate is what `ridge` gives for its window, at the λ that it reports.

    Parameters
    ----------
    window
        The number of rows in a fit, by default 512. With "auto", or a list of lengths, the one
        with the least recent prediction error is used, and reported.
    penalty
        λ, or any rule of `ridge`. 0 is least squares.
    hop
        Estimate where `(index + 1) % hop == 0`.
    reselect_every
        Re-select λ where `(index + 1) % reselect_every == 0`; by default, eight times a window.
        It is also re-selected while the window fills, and when a dominating row comes or goes.
    intercept
        Also fit a constant, which is not penalised.
    error_bars
        Also give the noise variance and standard deviations, and flag correlated residuals.
    forgetting
        Instead of a window, multiply the weight of all earlier rows by this at every row.
    taps
        Regress on this many delays of each column, newest first: an adaptive FIR filter.
    standardize, noise_variance, prior_mean, prior_cov, folds
        As in `ridge`.
    sample_rate
        Rows per unit of `time`.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=200)
    >>> y = np.convolve(x, [1, -0.5, 0.25])[:200]
    >>> WindowRidge(64, taps=3).update(x, y).amplitudes[-1].round(6)
    array([ 1.  , -0.5 ,  0.25])
    """

    def __init__(
        self,
        window: int | str | list[int] | None = None,
        penalty: float | str = "ml",
        hop: int = 1,
        reselect_every: int | None = None,
        intercept: bool = False,
        error_bars: bool = True,
        *,
        forgetting: float | None = None,
        taps: int | None = None,
        standardize: bool = False,
        noise_variance: float | None = None,
        prior_mean: ArrayLike | None = None,
        prior_cov: ArrayLike | str | None = None,
        folds: int = FOLDS,
        sample_rate: float = 1.0,
    ) -> None:
        self._rule = Rule(penalty, noise_variance, folds)
        self.penalty = self._rule.penalty
        self.folds = self._rule.folds
        self.noise_variance = self._rule.noise_variance
        self.window = DEFAULT_WINDOW if window is None and forgetting is None else window
        self.forgetting = None if forgetting is None else checks.positive("forgetting", forgetting)
        self._lengths = _lengths(self.window, self.forgetting)
        self.hop = checks.whole("hop", hop)
        self.reselect_every = _optional_whole("reselect_every", reselect_every)
        self.taps = _optional_whole("taps", taps)
        self.intercept = bool(intercept)
        self.error_bars = bool(error_bars)
        self.standardize = bool(standardize)
        competing = self.window is not None and not isinstance(self.window, int | np.integer)
        self._fields = ["prediction", "penalty", "status"] + ["intercept"] * self.intercept
        self._fields += ["window"] * competing + _BARS * self.error_bars
        self.sample_rate = checks.positive("sample_rate", sample_rate)
        self.prior_mean, self.prior_cov = (
            value if value is None or isinstance(value, str) else checks.finite(name, value).copy()
            for name, value in (("prior_mean", prior_mean), ("prior_cov", prior_cov))
        )
        # The prior is checked now, for as many columns as it implies, and again for the real ones.
        sizes = [len(v) for v in (self.prior_mean, self.prior_cov) if np.ndim(v)]  # type: ignore[arg-type]
        self._setup = self.setup(sizes[0] if sizes else 3)
        self._streams: list[Stream] = []
        self._index = 0
        self._inputs = 0
        self._targets = 0
        self._target_shape: tuple[int, ...] = ()
        self._delayed: Array = np.empty((0, 0))
        self._latest_time: float | None = None

    def setup(self, columns: int) -> Setup:
        """The settings for that many regressors. Refuses a number that does not fit them."""
        prior = Prior(columns, self.intercept, self.prior_mean, self.prior_cov, self.standardize)
        if self.forgetting is None and self._lengths[0] * (columns + 2) > _LARGEST_STORE:
            raise ValueError(f"window is too long to store for {columns} columns; use forgetting")
        lengths = self._lengths
        least = 1
        rest = 1
        if self.window == "auto":
            # A window too short to determine the unknowns sits out.
            lengths = tuple(size for size in lengths if size > columns) or lengths[:1]
            least = max(_LEAST_AUTO_PERIOD, columns)
            rest = 1 if self.reselect_every or self.penalty == "bayes" else _AUTO_REST
        periods = tuple(self.reselect_every or max(least, size // 8) for size in lengths)
        options = (self.forgetting or 1.0, self.hop, self.standardize, self.error_bars)
        return Setup(prior, self._rule, lengths, periods, rest, *options)

    @property
    def index(self) -> int:
        """The number that the next row will have."""
        return self._index

    @property
    def missing(self) -> int:
        """How many rows were left out or jumped over so far, summed over targets."""
        return sum(stream.missing for stream in self._streams)

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        index: int | None = None,
        times: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Estimates:
        """Take the next rows, and return the estimates that they complete.

        Each `prediction` is for its own row, and was made before that row's `y` was seen.

        Parameters
        ----------
        X
            Shape (time, columns), or (time,) for one column; one row, if `y` is a number.
        y
            Shape (time,) or (time, targets). A row with NaN, infinity, a magnitude above 1e150
            or a masked entry is left out. If only `y` is missing, it is still predicted.
        index
            The number of the first row, to jump over a gap.
        times
            Each row's time, to be reported: given in every call or in none.
        weights
            Each row's weight: the inverse of its noise variance, but for a common factor.
        """
        inputs = checks.numbers("X", X)
        targets = checks.numbers("y", y)
        if targets.ndim == 0:
            inputs = inputs.reshape(1, -1) if inputs.ndim < 2 else inputs
            targets = targets[None]
        inputs = inputs[:, None] if inputs.ndim == 1 else inputs
        if inputs.ndim != 2 or inputs.shape[1] == 0:
            raise ValueError(f"X must have shape (time, columns), not {inputs.shape}")
        if targets.ndim > 2 or len(targets) != len(inputs) or 0 in targets.shape[1:]:
            raise ValueError(f"y has shape {targets.shape}, but X has {len(inputs)} rows")
        start = checks.block_start(index, self._index)
        precision = UNWEIGHTED if weights is None else row_weights(weights, len(inputs))
        stamps = series.stamps(times, len(inputs), bool(self._streams), self._latest_time)
        if not self._streams:
            if not len(inputs):
                return self._no_rows(inputs, targets)
            self._begin(inputs.shape[1], targets.shape[1:], np.result_type(inputs, targets), start)
        if len(inputs):
            checks.fits_stream("X", inputs, self._delayed.dtype, (self._inputs,))
            checks.fits_stream("y", targets, self._delayed.dtype, self._target_shape)
        else:
            inputs, targets = self._blank(0)
        jumped = self._jump(start, stamps) if start > self._index else None
        estimates = self._advance(inputs, targets, precision, stamps)
        return Estimates.concatenate([jumped, estimates]) if jumped else estimates

    def predict(self, X: ArrayLike, std: bool = False) -> Any:
        """Predictions from the latest window for rows of regressors, delays included.

        With `std`, also the observations' standard deviations. Nothing is learnt.
        """
        prior = self._fitted().prior
        rows = checks.numbers("X", X)
        if rows.ndim not in (1, 2) or rows.shape[-1] != prior.columns:
            raise ValueError(f"X has shape {rows.shape}, but the fit has {prior.columns} columns")
        checks.fits_stream("X", rows.ravel(), self._delayed.dtype, ())
        shape = (*rows.shape[:-1], *self._target_shape)
        design, expected = self._standard(_blanked(np.atleast_2d(rows)))
        setup = self._setup._replace(error_bars=std)
        out = setup.output(design.dtype, len(design) + 1, self._targets)
        for stream in self._streams:
            stream.predict(design, out)
        means = out.prediction[1:] + (0 if expected is None else expected)
        means = means.reshape(shape)[()]
        return (means, out.prediction_std[1:].reshape(shape)[()]) if std else means

    def curve(
        self, rule: str | None = None, penalties: ArrayLike | None = None, target: int = 0
    ) -> Curve:
        """A rule's curve for the latest window, as `penalty_curve` gives; by default its own."""
        self._fitted()
        place = checks.whole("target", target, 0, self._targets - 1)
        (stream,) = (stream for stream in self._streams if place in stream.places)
        judge = Rule(rule or self.penalty, self.noise_variance, self.folds)
        return stream.curve(judge, stream.places.index(place), penalties)

    def _fitted(self) -> Setup:
        if not self._streams:
            raise ValueError("there are no rows yet; call update first")
        return self._setup

    def _begin(self, inputs: int, shape: tuple[int, ...], dtype: np.dtype, start: int) -> None:
        self._setup = setup = self.setup(inputs * (self.taps or 1))
        dtype = np.result_type(dtype, setup.prior.dtype)
        self._targets = shape[0] if shape else 1
        self._streams = [Stream(setup, dtype, list(range(self._targets)), start)]
        self._inputs = inputs
        self._target_shape = shape
        self._index = start
        # What came before the stream is unknown, so the first rows of a filter are missing.
        self._delayed = np.full(((self.taps or 1) - 1, inputs), np.nan, dtype)

    def _no_rows(self, inputs: Array, targets: Array) -> Estimates:
        twin = type(self)(**self._settings())
        # A block without rows fixes nothing, and need not have the stream's shape.
        twin.prior_mean = twin.prior_cov = None
        twin._begin(inputs.shape[1], targets.shape[1:], np.result_type(inputs, targets), 0)
        return twin._advance(inputs, targets, UNWEIGHTED, None)

    def _blank(self, count: int) -> tuple[Array, Array]:
        return np.full((count, self._inputs), np.nan), np.full((count, *self._target_shape), np.nan)

    def _jump(self, start: int, stamps: Floats | None) -> Estimates:
        """Move on to `start`, estimating while a window still holds a row."""
        gap = start - self._index
        filled = min(gap, max(len(self._streams[0].memory.rows), RECORD, self.taps or 1))
        times = series.gap_times(self._latest_time, stamps, gap, filled)
        estimates = self._advance(*self._blank(filled), UNWEIGHTED, times)
        if gap > filled:
            for stream in self._streams:
                stream.skip(gap - filled - 1)
            # One more row brings the solution up to date.
            self._index = start - 1
            self._advance(*self._blank(1), UNWEIGHTED, None)
        return series.without_empty(estimates, self._targets)

    def _regressors(self, inputs: Array) -> Array:
        if not len(self._delayed):
            return inputs
        if not len(inputs):
            return np.empty((0, self._setup.prior.columns))
        line = np.concatenate([self._delayed, inputs])
        self._delayed = line[len(inputs) :].copy()
        delays = sliding_window_view(line, len(self._delayed) + 1, axis=0)
        return delays[..., ::-1].reshape(len(inputs), -1)

    def _standard(self, X: Array) -> tuple[Array, Array | None]:
        """The columns for the unknowns after the intercept, and what the prior mean predicts."""
        prior = self._setup.prior
        expected = None
        if prior.mean is not None or prior.basis is not None:
            X = _blanked(X)
            expected = None if prior.mean is None else prior.expected(X)
            X = prior.design(X)
        return _plain(X, self._delayed.dtype), expected

    def _advance(
        self, inputs: Array, targets: Array, weights: Floats, stamps: Floats | None
    ) -> Estimates:
        start = self._index
        prior = self._setup.prior
        hop = self.hop
        emitted = slice((-start - 1) % hop, len(inputs), hop)
        index = np.arange(start + emitted.start, start + len(inputs), hop)
        design, expected = self._standard(self._regressors(inputs))
        Y = targets.reshape(len(inputs), self._targets)
        weights = _plain(weights, weights.dtype)
        Y = _plain(Y if expected is None else Y - expected, design.dtype)
        out = self._setup.output(design.dtype, len(index), self._targets)
        self._streams = [
            part for stream in self._streams for part in stream.advance(design, Y, weights, out)
        ]
        self._index += len(inputs)
        if stamps is not None:
            self._latest_time = float(stamps[-1])
        if expected is not None:
            out.prediction[:] += expected[emitted]
        fields = {name: getattr(out, name) for name in self._fields}
        fields["amplitudes"] = prior.amplitudes(out.amplitudes)
        if not self._target_shape:
            fields = {name: array[:, 0] for name, array in fields.items()}
        time = index / self.sample_rate if stamps is None else stamps[emitted].copy()
        return Estimates.of({"index": index, "time": time, **fields})

    def _settings(self) -> State:
        return {name: getattr(self, name) for name in _SETTINGS}

    def get_state(self) -> State:
        contents = {
            "settings": self._settings(),
            "index": self._index,
            "target_shape": self._target_shape,
            "delayed": self._delayed,
            "latest_time": self._latest_time,
            "streams": [stream.get_state() for stream in self._streams],
        }
        return pack("WindowRidge", contents)

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = unpack("WindowRidge", state)
        model = cls(**state["settings"])
        delayed = state["delayed"]
        if state["streams"]:
            shape = tuple(state["target_shape"])
            model._begin(delayed.shape[1], shape, delayed.dtype, state["index"])
            model._delayed = delayed
            model._latest_time = state["latest_time"]
            model._streams = []
            for saved in state["streams"]:
                stream = Stream(model._setup, delayed.dtype, saved["targets.place"].tolist(), 0)
                stream.set_state(saved)
                model._streams.append(stream)
        return model


def _optional_whole(name: str, value: int | None) -> int | None:
    return None if value is None else checks.whole(name, value)


def _plain(array: Array, dtype: np.dtype) -> Array:
    """In the one layout that the kernels are compiled for."""
    return (
        array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")
    )


def _blanked(X: Array) -> Array:
    """With NaN for every kind of missing value, which arithmetic passes on in silence."""
    return X if checks.all_present(X) else np.where(checks.present(X), X, np.nan)


def _lengths(window: object, forgetting: float | None) -> tuple[int, ...]:
    if forgetting is not None:
        if window is not None:
            raise ValueError("window and forgetting each set the memory; give one")
        if forgetting >= 1:
            raise ValueError(f"forgetting must be below 1, not {forgetting}")
        return (round(1 / (1 - forgetting)),)
    if isinstance(window, str):
        if window != "auto":
            raise ValueError(f"window must be a whole number, a list or 'auto', not {window!r}")
        return AUTO_WINDOWS
    sizes = window if isinstance(window, list | tuple) and window else [window]
    return tuple(sorted({checks.whole("window", size) for size in sizes}, reverse=True))


_SETTINGS = (
    "window", "penalty", "hop", "reselect_every", "intercept", "error_bars", "forgetting", "taps",
    "standardize", "noise_variance", "prior_mean", "prior_cov", "folds", "sample_rate",
)  # fmt: skip
