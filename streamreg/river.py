"""`WindowRidge` as a river regressor."""

import math
import sys
from collections.abc import Hashable, Iterable
from numbers import Real
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base, utils

from streamreg.core import checks, frames
from streamreg.core.model import row_weights
from streamreg.core.state import pack, refusing_damage, unpack
from streamreg.core.types import Floats, State
from streamreg.regression import river_format_1
from streamreg.regression.estimator import WindowRidge
from streamreg.regression.group import TargetGroup
from streamreg.regression.learner import REAL, Learner

if TYPE_CHECKING:
    from river.proba import Gaussian

__all__ = ["RidgeRegressor"]

_FLOATS = (float, np.floating)
_PLAIN = (*_FLOATS, int, np.integer)
_PIECE = 4096  # rows of a batch taken in at a time
_Model = river_format_1.Model  # pickles of format 1 look for it here
_SETTINGS = (*river_format_1.SETTINGS, "noise", "outliers")
_OWN = (*_SETTINGS, "_settings", "_columns", "_order", "_model", "_pick")


class RidgeRegressor(base.Regressor):
    """Ridge regression that picks its own penalty and how much of the past to remember.

    Features may come and go: an absent one is 0. A sample with a NaN or None is not learnt from,
    and in a prediction such a feature stands at its recent mean. By default, outliers are not
    learnt from either.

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
    noise
        "coloured" or "white". By default it is coloured under the penalty "auto" alone.
    outliers
        "reject" or "keep". By default they are rejected under the penalty "auto" alone.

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
        penalty: float | str = "auto",
        intercept: bool = True,
        standardize: bool = True,
        forgetting: float | None = None,
        reselect_every: int | None = None,
        noise_variance: float | None = None,
        noise: str | None = None,
        outliers: str | None = None,
    ) -> None:
        self.window = window
        self.penalty = penalty
        self.forgetting = forgetting
        self.intercept = intercept
        self.standardize = standardize
        self.reselect_every = reselect_every
        self.noise_variance = noise_variance
        self.noise = noise
        self.outliers = outliers
        self._settings = WindowRidge(
            None if forgetting is not None and window == "auto" else window,
            penalty,
            reselect_every=reselect_every,
            intercept=intercept,
            error_bars=False,
            forgetting=forgetting,
            standardize=standardize,
            noise_variance=noise_variance,
            noise=noise,
            outliers=outliers,
        )
        self._columns: dict[Hashable, int] = {}
        self._order: list[Hashable] = []
        self._model: Learner | None = None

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
        return self._learnt().group.choice(0)[0]

    @property
    def current_window(self) -> int:
        return self._learnt().group.choice(0)[1]

    @property
    def rejected(self) -> int:
        """How many samples were left out as outliers."""
        return self._model.group.rejected if self._model else 0

    def __getstate__(self) -> State:
        contents = {
            "settings": {name: getattr(self, name) for name in _SETTINGS},
            "learner": self._model and self._model.get_state(),
        }
        # Features may have any hashable names, and subclasses their own attributes.
        others = {name: value for name, value in vars(self).items() if name not in _OWN}
        return {"state": pack("RidgeRegressor", contents), "features": self._order, "rest": others}

    def __setstate__(self, saved: State) -> None:
        with refusing_damage("RidgeRegressor"):
            if "state" in saved:
                contents = unpack("RidgeRegressor", saved["state"])
            else:
                contents = river_format_1.contents(saved)
                others = {name: value for name, value in saved.items() if name not in _OWN}
                saved = {"features": saved["_order"], "rest": others}
            RidgeRegressor.__init__(self, **contents["settings"])
            if contents["learner"]:
                self._admit(saved["features"]).set_state(contents["learner"])
            vars(self).update(saved["rest"])

    def _learnt(self) -> Learner:
        if self._model is None:
            raise ValueError("nothing has been learnt yet")
        return self._model

    @property
    def _raw_memory_usage(self) -> int:
        # river's own count would follow the kernel into numba, and add all that it finds there.
        arrays = self._model.group.memory if self._model else ()
        return sum(map(sys.getsizeof, (self._columns, self._order))) + sum(a.nbytes for a in arrays)

    def learn_one(self, x: dict[Hashable, Any], y: Any, w: float = 1.0) -> None:
        weight = 1.0 if w == 1 else row_weights(w, 1)[0]
        if self._model and isinstance(y, _PLAIN) and (values := self._picked(x)):
            if self._model.learn_as_predicted(values, y, weight):
                return
            if _are_real(values):
                self._model.learn(values, y, weight)
                return
        target = _number("y", y)
        features = {name: _number(name, v) for name, v in x.items()}
        self._admit(features).learn(self._in_order(features), target, weight)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """The same as `learn_one` on each row of a data frame in turn.

        Where `y` or `w` label their rows, they are matched to those of `X` by label.
        """
        frame = utils.dataframe.into_frame(X)
        table = _real_table(frame)
        targets = np.array(checks.numbers("y", frames.aligned("y", y, X)))
        if targets.shape != (len(table),) or targets.dtype != REAL:
            raise ValueError(f"y must be {len(table)} real numbers, one for each row of X")
        given = np.full(len(table), w) if np.ndim(w) == 0 else frames.aligned("w", w, X)
        weights = np.array(row_weights(given, len(table)))
        if not len(table):
            return
        model = self._admit(frame.columns)
        for at in range(0, len(table), _PIECE):
            piece = slice(at, at + _PIECE)
            rows = self._arranged(table[piece], frame.columns)
            model.learn_many(rows, targets[piece], weights[piece])

    def predict_one(self, x: dict[Hashable, Any]) -> float:
        values = self._picked(x)
        if not (values and _are_real(values)):
            values = tuple(self._known(x))
        return self._model.predict(values) if self._model else 0.0

    def predict_many(self, X: Any) -> Any:
        frame = utils.dataframe.into_frame(X)
        known = [place for place, name in enumerate(frame.columns) if name in self._columns]
        table = _real_table(frame[:, known]) if known else np.empty((len(frame), 0))
        rows = self._arranged(table, [frame.columns[place] for place in known])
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

    def _admit(self, names: Iterable[Hashable]) -> Learner:
        """Give each new feature a column."""
        fresh = [name for name in names if name not in self._columns]
        if self._model is None or fresh:
            order = self._order + fresh
            # Until a feature comes, a column of zeros keeps its place.
            setup = self._settings.setup(max(len(order), 1))
            if (old := self._model) is None:
                self._model = Learner(TargetGroup(setup, REAL, [0], 0), 0.0, np.empty(0))
            else:
                self._model = Learner(old.group.reshaped(setup, [0]), old.level, old.slopes)
            self._order = order
            self._columns = {name: k for k, name in enumerate(order)}
            self._pick = itemgetter(*order or [None])
        return self._model

    def _picked(self, x: dict[Hashable, Any]) -> tuple[Any, ...]:
        """The values in order, if they are of just the known features; or else none."""
        if type(x) is not dict or not len(x) == len(self._order) > 1:
            return ()
        try:
            values: tuple[Any, ...] = self._pick(x)
        except KeyError:
            return ()
        return values

    def _in_order(self, features: dict[Hashable, float]) -> list[float]:
        return [features.get(name, 0.0) for name in self._order] or [0.0]

    def _known(self, x: dict[Hashable, Any]) -> list[float]:
        return self._in_order({k: _number(k, v) for k, v in x.items() if k in self._columns})

    def _arranged(self, table: Floats, names: Iterable[Hashable]) -> Floats:
        """The table in the model's own columns, where an absent feature is 0."""
        rows = np.zeros((len(table), max(len(self._order), 1)))
        for values, name in zip(table.T, names, strict=True):
            rows[:, self._columns[name]] = values
        return rows


def _are_real(values: tuple[Any, ...]) -> bool:
    """Only real numbers add up to a float."""
    try:
        return isinstance(sum(values, 0.0), _FLOATS)
    except TypeError:
        return False


def _real_table(frame: Any) -> Floats:
    table = frames.to_numbers("X", frame)
    if table.dtype != REAL:
        raise ValueError("X must hold real numbers")
    return table


def _number(name: Hashable, value: object) -> float:
    if type(value) is float:
        return value
    if value is None:
        return math.nan
    if not isinstance(value, Real | np.bool_):
        raise ValueError(f"{name!r} must be a real number, not {value!r}; encode it first")
    return float(value)
