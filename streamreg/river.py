"""`WindowRidge` as a river regressor."""

import math
import struct
import sys
from collections.abc import Hashable, Iterable
from functools import partial
from numbers import Real
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base, utils
from scipy.linalg.blas import ddot

from streamreg.core import checks
from streamreg.core.model import row_weights
from streamreg.core.types import Array, Floats
from streamreg.regression.estimator import WindowRidge
from streamreg.regression.stream import Stream

if TYPE_CHECKING:
    from river.proba import Gaussian

sys.modules["streamreg.general"] = sys.modules["streamreg.core.model"]  # in pickles of format 1

__all__ = ["RidgeRegressor"]

_REAL = np.dtype(float)
_FLOATS = (float, np.floating)
_PIECE = 4096  # rows of a batch taken in at a time


class RidgeRegressor(base.Regressor):
    """Ridge regression that picks its own penalty and how much of the past to remember.

    Features may come and go: an absent one is 0. A sample with a NaN or None is not learnt from,
    and in a prediction such a feature stands at its recent mean.

    Parameters
    ----------
    window
        The number of samples in a fit, or "auto".
    penalty
        λ, or any rule of `streamreg.ridge`.
    intercept
        Also fit a constant, which is not penalised.
    standardize
        Penalise each feature on the scale that it has in the window.
    forgetting
        Instead of a window, multiply the weight of earlier samples by this at every sample.
    reselect_every
        Samples between re-selections of λ; by default an eighth of the window.
    noise_variance
        If it is known. The rule "discrepancy" needs it.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> error = evaluate.progressive_val_score(
    ...     datasets.TrumpApproval(), RidgeRegressor(), metrics.MAE()
    ... )
    >>> error.get() < 0.3
    True
    """

    def __init__(
        self,
        window: int | str | list[int] = "auto",
        penalty: float | str = "ml",
        intercept: bool = True,
        standardize: bool = True,
        forgetting: float | None = None,
        reselect_every: int | None = None,
        noise_variance: float | None = None,
    ) -> None:
        self.window = window
        self.penalty = penalty
        self.forgetting = forgetting
        self.intercept = intercept
        self.standardize = standardize
        self.reselect_every = reselect_every
        self.noise_variance = noise_variance
        self._settings = WindowRidge(
            None if forgetting is not None and window == "auto" else window,
            penalty,
            reselect_every=reselect_every,
            intercept=intercept,
            error_bars=False,
            forgetting=forgetting,
            standardize=standardize,
            noise_variance=noise_variance,
        )
        self._columns: dict[Hashable, int] = {}
        self._order: list[Hashable] = []
        self._model: _Model | None = None

    @property
    def weights(self) -> dict[Hashable, float]:
        """Each feature's coefficient, in its own units."""
        slopes = self._model.slopes.tolist() if self._model else []
        return dict(zip(self._order, slopes, strict=False))

    @property
    def bias(self) -> float:
        """The fitted intercept."""
        return self._model.level if self._model else 0.0

    @property
    def current_penalty(self) -> float:
        return self._learnt().stream.choice(0)[0]

    @property
    def current_window(self) -> int:
        return self._learnt().stream.choice(0)[1]

    def _learnt(self) -> "_Model":
        if self._model is None:
            raise ValueError("nothing has been learnt yet")
        return self._model

    @property
    def _raw_memory_usage(self) -> int:
        # river's own count would follow the kernel into numba, and add all that it finds there.
        arrays = self._model.stream.memory if self._model else ()
        return sum(map(sys.getsizeof, (self._columns, self._order))) + sum(a.nbytes for a in arrays)

    def learn_one(self, x: dict[Hashable, Any], y: Any, w: float = 1.0) -> None:
        weight = 1.0 if w == 1 else row_weights(w, 1)[0]
        if self._model and (values := self._usual(x, y)):
            self._model.learn(values, y, weight)
            return
        target = _number("y", y)
        features = {name: _number(name, v) for name, v in x.items()}
        self._admit(features).learn(self._in_order(features), target, weight)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """The same as `learn_one` on each row of a data frame in turn."""
        frame = utils.dataframe.into_frame(X)
        table = checks.numbers("X", utils.dataframe.to_numpy(frame))
        targets = np.array(checks.numbers("y", utils.dataframe.into_series(y).to_numpy()))
        if len(targets) != len(table) or targets.dtype != _REAL:
            raise ValueError(f"y must be {len(table)} real numbers, one for each row of X")
        weights = np.array(
            row_weights(np.full(len(table), w) if np.ndim(w) == 0 else w, len(table))
        )
        if not len(table):
            return
        model = self._admit(frame.columns)
        for at in range(0, len(table), _PIECE):
            piece = slice(at, at + _PIECE)
            rows = self._arranged(table[piece], frame.columns)
            model.learn_many(rows, targets[piece], weights[piece])

    def predict_one(self, x: dict[Hashable, Any]) -> float:
        values = self._usual(x, 0.0) or self._known(x)
        return self._model.predict(values) if self._model else 0.0

    def predict_many(self, X: Any) -> Any:
        frame = utils.dataframe.into_frame(X)
        rows = self._arranged(utils.dataframe.to_numpy(frame), frame.columns)
        model = self._model
        guesses = model.predict_many(rows) if model else np.zeros(len(rows))
        return utils.dataframe.to_native_series(guesses, name=None, like=frame)

    def predict_dist_one(self, x: dict[Hashable, Any]) -> "Gaussian":
        """The distribution of the observation, noise included.

        Until the noise can be estimated, it is as wide as a float allows.
        """
        from river.proba import Gaussian

        std = self._model.prediction_std(self._known(x)) if self._model else math.inf
        variance = std * std if std < checks.LARGEST_SAMPLE else checks.LARGEST_SAMPLE**2
        return Gaussian._from_state(1, self.predict_one(x), variance, 0)

    def _admit(self, names: Iterable[Hashable]) -> "_Model":
        """Give each new feature a column."""
        fresh = [name for name in names if name not in self._columns]
        if self._model is None or fresh:
            order = self._order + fresh
            # Until a feature comes, a column of zeros keeps its place.
            setup = self._settings.setup(max(len(order), 1))
            if (old := self._model) is None:
                self._model = _Model(Stream(setup, _REAL, [0], 0), 0.0, np.empty(0))
            else:
                self._model = _Model(old.stream.reshaped(setup, [0]), old.level, old.slopes)
            self._order = order
            self._columns = {name: k for k, name in enumerate(order)}
            self._pick = itemgetter(*order or [None])
        return self._model

    def _usual(self, x: dict[Hashable, Any], y: Any) -> tuple[float, ...]:
        """The values in order, if they are real and of just the known features; or else none."""
        if type(x) is not dict or not len(x) == len(self._order) > 1:
            return ()
        try:
            values = self._pick(x)
            # Only real numbers add up to a float.
            return values if isinstance(sum(values, y + 0.0), _FLOATS) else ()
        except (KeyError, TypeError):
            return ()

    def _in_order(self, features: dict[Hashable, float]) -> list[float]:
        return [features.get(name, 0.0) for name in self._order] or [0.0]

    def _known(self, x: dict[Hashable, Any]) -> list[float]:
        return self._in_order({k: _number(k, v) for k, v in x.items() if k in self._columns})

    def _arranged(self, table: Array, names: Iterable[Hashable]) -> Floats:
        """The table in the stream's own columns. Features without one are left out."""
        rows = np.zeros((len(table), max(len(self._order), 1)))
        for values, name in zip(table.T, names, strict=True):
            if name in self._columns:
                rows[:, self._columns[name]] = values
        return rows


class _Model:
    """A stream and its last fit, with buffers that take one row to the kernel at the least cost."""

    def __init__(self, stream: Stream, level: float, slopes: Floats) -> None:
        n = stream.setup.prior.columns
        self.stream = stream
        self.level = level
        self.slopes = np.pad(slopes, (0, n - len(slopes)))
        self._row = np.zeros(n + 2)
        out = stream.setup.output(_REAL, 1, 1)
        self._entries: Any = self._row.data
        self._fill = partial(struct.Struct(f"{n}d").pack_into, self._entries, 0)
        X, Y, weights = np.split(self._row, [n, n + 1])
        self._step = stream.stepper(X[None], Y[None], weights, out)
        self._first = out.intercept[0].data
        self._rest = out.amplitudes[0, 0].data
        self._slopes = self.slopes.data
        self._lead = stream.setup.prior.lead

    def __reduce__(self) -> tuple[Any, ...]:
        return _Model, (self.stream, self.level, self.slopes)

    def learn(self, values: Iterable[float], target: float, weight: float) -> None:
        self._fill(*values)
        self._entries[-2] = target
        self._entries[-1] = weight
        while not self._step():
            self.stream.attend()
        self._keep(self._first[0], self._rest)

    def learn_many(self, rows: Floats, targets: Floats, weights: Floats) -> None:
        out = self.stream.setup.output(_REAL, len(rows), 1)
        self.stream.advance(rows, targets.reshape(-1, 1), weights, out)
        last = np.flatnonzero(~np.isnan(out.intercept[:, 0])).max(initial=0)
        self._keep(out.intercept.item(last), out.amplitudes[last, 0].data)

    def _keep(self, first: float, slopes: memoryview) -> None:
        # If every sample in the window is missing, the last fit is the best there is.
        if first == first:
            self.level = first if self._lead else 0.0
            self._slopes[:] = slopes

    def predict(self, values: Iterable[float]) -> float:
        self._fill(*values)
        guess: float = ddot(self.slopes, self._row) + self.level
        if abs(guess) <= checks.LARGEST_SAMPLE:
            return guess
        return float(self.predict_many(self._row[None, :-2])[0])

    def predict_many(self, rows: Floats) -> Floats:
        return self._filled(rows) @ self.slopes + self.level

    def prediction_std(self, values: list[float]) -> float:
        out = self.stream.setup._replace(error_bars=True).output(_REAL, 2, 1)
        self.stream.predict(self._filled(np.array([values])), out)
        return out.prediction_std.item(1)

    def _filled(self, rows: Floats) -> Floats:
        if checks.all_present(rows):
            return rows
        return np.where(checks.present(rows), rows, self.stream.recent_means())


def _number(name: Hashable, value: object) -> float:
    if type(value) is float:
        return value
    if value is None:
        return math.nan
    if not isinstance(value, Real | np.bool_):
        raise ValueError(f"{name!r} must be a real number, not {value!r}; encode it first")
    return float(value)
