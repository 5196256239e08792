"""One real target that is learnt and predicted a row at a time, at the least cost for each."""

import struct
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot

from streamreg.core import checks
from streamreg.core.state import restore
from streamreg.core.types import Floats, State
from streamreg.regression.group import TargetGroup

REAL = np.dtype(float)


class Learner:
    """A group of one target and its last fit, with buffers that are bound to the kernel.

    Python reaches those through memory views, which are several times as quick as arrays.
    """

    def __init__(self, group: TargetGroup, level: float, slopes: Floats) -> None:
        n = group.setup.prior.columns
        self.group = group
        self.level = level
        self.slopes = np.pad(slopes, (0, n - len(slopes)))
        self._row = np.zeros(n + 2)
        """The regressors, the target and the weight."""
        out = group.setup.output(REAL, 1, 1)
        self._entries: Any = self._row.data
        self._fill = partial(struct.Struct(f"{n}d").pack_into, self._entries, 0)
        X, Y, weights = np.split(self._row, [n, n + 1])
        self._step = group.stepper(X[None], Y[None], weights, out)
        self._first_unknown = out.intercept[0].data
        self._amplitudes = out.amplitudes[0, 0].data
        self._slopes = self.slopes.data
        self._predicted: tuple[float, ...] = ()
        """The regressors in `_row`, if a prediction put them there."""
        self._lead = group.setup.prior.lead

    def get_state(self) -> State:
        return {"level": self.level, "slopes": self.slopes, "group": self.group.get_state()}

    def set_state(self, state: State) -> None:
        self.level = float(state["level"])
        restore(self.slopes, state["slopes"], "slopes")
        self.group.set_state(state["group"])

    def learn(self, values: Iterable[float], target: Any, weight: float) -> None:
        self._fill(*values)
        self._predicted = ()
        self._learn_row(target, weight)

    def learn_as_predicted(self, values: tuple[Any, ...], target: Any, weight: float) -> bool:
        """Learn from the regressors of the last prediction, if these are they. They mostly are."""
        if values != self._predicted:
            return False
        self._predicted = ()
        self._learn_row(target, weight)
        return True

    def _learn_row(self, target: Any, weight: float) -> None:
        self._entries[-2] = target
        self._entries[-1] = weight
        while not self._step():
            self.group.attend()
        self._keep(self._first_unknown[0], self._amplitudes)

    def learn_many(self, rows: Floats, targets: Floats, weights: Floats) -> None:
        out = self.group.setup.output(REAL, len(rows), 1)
        self.group.advance(rows, targets.reshape(-1, 1), weights, out)
        last = np.flatnonzero(~np.isnan(out.intercept[:, 0])).max(initial=0)
        self._keep(out.intercept.item(last), out.amplitudes[last, 0].data)

    def _keep(self, first_unknown: float, slopes: memoryview) -> None:
        # NaN means that the window is empty. The last fit is then the best there is.
        if first_unknown == first_unknown:
            self.level = first_unknown if self._lead else 0.0
            self._slopes[:] = slopes

    def predict(self, values: tuple[float, ...]) -> float:
        self._fill(*values)
        self._predicted = values
        guess: float = ddot(self.slopes, self._row) + self.level
        if abs(guess) <= checks.LARGEST_SAMPLE:
            return guess
        return float(self.predict_many(self._row[None, :-2])[0])

    def predict_many(self, rows: Floats) -> Floats:
        return self._filled(rows) @ self.slopes + self.level

    def prediction_std(self, values: list[float]) -> float:
        out = self.group.setup._replace(error_bars=True).output(REAL, 1, 1)
        self.group.predict(self._filled(np.array([values])), out)
        return out.prediction_std.item(0)

    def _filled(self, rows: Floats) -> Floats:
        if checks.all_present(rows):
            return rows
        return np.where(checks.present(rows), rows, self.group.recent_means())
