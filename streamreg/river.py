"""`WindowRidge` as a river regressor."""

import math
from collections.abc import Hashable, Iterable
from numbers import Real
from operator import mul
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base, utils

from streamreg import _checks
from streamreg._types import Array, Floats
from streamreg.general import row_weights
from streamreg.regression.estimator import WindowRidge
from streamreg.regression.stream import UNWEIGHTED, Stream

if TYPE_CHECKING:
    from river.proba import Gaussian

__all__ = ["RidgeRegressor"]

_REAL = np.dtype(float)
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
        self.window, self.penalty, self.forgetting = window, penalty, forgetting
        self.intercept, self.standardize = intercept, standardize
        self.reselect_every, self.noise_variance = reselect_every, noise_variance
        self._settings = WindowRidge(
            None if forgetting is not None and window == "auto" else window,
            penalty,
            reselect_every=reselect_every,
            intercept=intercept,
            forgetting=forgetting,
            standardize=standardize,
            noise_variance=noise_variance,
        )
        self._columns: dict[Hashable, int] = {}
        self._order: list[Hashable] = []
        self._stream: Stream | None = None
        self._level = 0.0
        self._slopes: list[float] = []

    @property
    def weights(self) -> dict[Hashable, float]:
        """Each feature's coefficient, in its own units."""
        return dict(zip(self._order, self._slopes, strict=False))

    @property
    def bias(self) -> float:
        """The fitted intercept."""
        return self._level

    @property
    def current_penalty(self) -> float:
        return float(self._current("penalty"))

    @property
    def current_window(self) -> int:
        return int(self._current("length"))

    def _current(self, field: str) -> Any:
        if self._stream is None:
            raise ValueError("nothing has been learnt yet")
        return self._stream.memory.windows[field][self._stream.chosen]

    def learn_one(self, x: dict[Hashable, Any], y: Any, w: float = 1.0) -> None:
        weights = UNWEIGHTED if w == 1 else row_weights(w, 1)
        stream, target = self._stream, y if type(y) is float else _number("y", y)
        if stream is not None and list(x) == self._order != []:
            values: Any = list(x.values())
            try:
                plain = type(sum(values, 0.0)) is float
            except TypeError:
                plain = False
            if not plain:
                values = [_number(name, value) for name, value in x.items()]
        else:
            features = {name: _number(name, value) for name, value in x.items()}
            stream = self._admit(features)
            values = [features.get(name, 0.0) for name in self._order] or 0.0
        self._row[0], self._target[0] = values, target
        stream.advance(self._row, self._target, weights, self._out, None)
        self._remember(self._out.unknowns[0])

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """The same as `learn_one` on each row of a data frame in turn."""
        frame = utils.dataframe.into_frame(X)
        table = _checks.numbers("X", utils.dataframe.to_numpy(frame))
        targets = np.array(_checks.numbers("y", utils.dataframe.into_series(y).to_numpy()))
        if len(targets) != len(table) or targets.dtype != _REAL:
            raise ValueError(f"y must be {len(table)} real numbers, one for each row of X")
        weights = np.array(
            row_weights(np.full(len(table), w) if np.ndim(w) == 0 else w, len(table))
        )
        if not len(table):
            return
        stream = self._admit(frame.columns)
        for at in range(0, len(table), _PIECE):
            piece = slice(at, at + _PIECE)
            rows = self._arranged(table[piece], frame.columns)
            stream.advance(rows, targets[piece], weights[piece], stream.output(len(rows)), None)
        self._remember(stream.unknowns)

    def predict_one(self, x: dict[Hashable, Any]) -> float:
        if list(x) == self._order:
            try:
                guess = sum(map(mul, x.values(), self._slopes), self._level)
                if type(guess) is float and abs(guess) <= _checks.LARGEST_SAMPLE:
                    return guess
            except TypeError:
                pass
        return float(self._predict(self._one(x))[0])

    def predict_many(self, X: Any) -> Any:
        frame = utils.dataframe.into_frame(X)
        rows = self._filled(self._arranged(utils.dataframe.to_numpy(frame), frame.columns))
        return utils.dataframe.to_native_series(self._predict(rows), name=None, like=frame)

    def predict_dist_one(self, x: dict[Hashable, Any]) -> "Gaussian":
        """The distribution of the observation, noise included.

        Until the noise can be estimated, it is as wide as a float allows.
        """
        from river.proba import Gaussian

        row = self._one(x)
        std = math.inf if self._stream is None else float(self._stream.prediction_std(row)[0])
        variance = std * std if std < _checks.LARGEST_SAMPLE else _checks.LARGEST_SAMPLE**2
        return Gaussian._from_state(1, float(self._predict(row)[0]), variance, 0)

    def _admit(self, names: Iterable[Hashable]) -> Stream:
        """Give each new feature a column."""
        fresh = [name for name in names if name not in self._columns]
        if self._stream is None or fresh:
            order = self._order + fresh
            # Until a feature comes, a column of zeros keeps its place.
            setup = self._settings.setup(max(len(order), 1))
            stream = Stream(setup, _REAL, 0)
            if self._stream is not None:
                stream.continue_from(self._stream)
            self._stream, self._order = stream, order
            self._columns = {name: column for column, name in enumerate(order)}
            self._row, self._target = np.zeros((1, setup.prior.columns)), np.zeros(1)
            self._out = stream.output(1)
        return self._stream

    def _remember(self, unknowns: Array) -> None:
        slopes = unknowns.tolist()
        if slopes[0] != slopes[0]:
            # Every sample in the window was missing. The last fit is the best there is.
            self._slopes += [0.0] * (len(self._order) - len(self._slopes))
            return
        self._level, self._slopes = slopes.pop(0) if self.intercept else 0.0, slopes

    def _arranged(self, table: Array, names: Iterable[Hashable]) -> Floats:
        """The table in the stream's own columns. Features without one are left out."""
        rows = np.zeros((len(table), max(len(self._order), 1)))
        for values, name in zip(table.T, names, strict=True):
            if name in self._columns:
                rows[:, self._columns[name]] = values
        return rows

    def _one(self, x: dict[Hashable, Any]) -> Floats:
        known = [name for name in x if name in self._columns]
        return self._filled(self._arranged(np.array([[_number(k, x[k]) for k in known]]), known))

    def _filled(self, rows: Floats) -> Floats:
        if self._stream is None or _checks.all_present(rows):
            return rows
        return np.where(_checks.present(rows), rows, self._stream.recent_means())

    def _predict(self, rows: Floats) -> Floats:
        return rows[:, : len(self._slopes)] @ np.array(self._slopes) + self._level


def _number(name: Hashable, value: object) -> float:
    if value is None:
        return math.nan
    if not isinstance(value, Real | np.bool_):
        raise ValueError(f"{name!r} must be a real number, not {value!r}; encode it first")
    return float(value)
