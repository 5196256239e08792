"""Streaming regression at work: rows are brought to standard form, and shared among factors."""

from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.state import restore
from streamreg.core.types import Array, State
from streamreg.regression.group import UNWEIGHTED, TargetGroup
from streamreg.regression.memory import RECORD
from streamreg.regression.settings import RidgeSettings
from streamreg.regression.setup import Setup

_BARS = ["amplitude_std", "prediction_std", "noise_variance"]


class RidgeEngine:
    def __init__(self, settings: RidgeSettings, setup: Setup, form: Form) -> None:
        self.setup = setup
        self._settings = settings
        self._form = form
        self._targets = form.channels
        self.groups = [TargetGroup(setup, form.dtype, list(range(form.channels)), form.began)]
        # What came before the stream is unknown, so the first rows of a filter are missing.
        self._delayed = np.full(((settings.taps or 1) - 1, form.inputs), np.nan, form.dtype)
        self.reach = max(len(self.groups[0].memory.rows), RECORD, settings.taps or 1)
        self._fields = ["prediction", "penalty", "status"]
        if settings.intercept:
            self._fields.append("intercept")
        if isinstance(settings.window, str | list):
            self._fields.append("window")
        if settings.error_bars:
            self._fields += _BARS

    @property
    def missing(self) -> int:
        return sum(group.missing for group in self.groups)

    @property
    def rejected(self) -> int:
        return sum(group.rejected for group in self.groups)

    def advance(self, chunk: Chunk) -> Estimates:
        assert chunk.inputs is not None
        hop = self._settings.hop
        index, time = chunk.hops(hop, self._settings.sample_rate)
        design, expected = self.standard(self._regressors(chunk.inputs))
        Y = chunk.samples.reshape(len(design), self._targets)
        Y = _plain(Y if expected is None else Y - expected, design.dtype)
        weights = UNWEIGHTED if chunk.weights is None else _plain(chunk.weights, UNWEIGHTED.dtype)
        out = self.setup.output(design.dtype, len(index), self._targets)
        self.groups = [
            part for group in self.groups for part in group.advance(design, Y, weights, out)
        ]
        if expected is not None:
            out.prediction[:] += expected[index - chunk.start]
        fields = {name: getattr(out, name) for name in self._fields}
        fields["amplitudes"] = self.setup.prior.amplitudes(out.amplitudes)
        if not self._form.shape:
            fields = {name: array[:, 0] for name, array in fields.items()}
        return Estimates.of({"index": index, "time": time, **fields})

    def skip(self, count: int) -> None:
        for group in self.groups:
            group.skip(count - 1)
        # One more row brings the solution up to date.
        index = self.groups[0].index
        blank = np.full((1, self._form.inputs + self._targets), np.nan)
        self.advance(Chunk(index, blank[:, : self._targets], inputs=blank[:, self._targets :]))

    def _regressors(self, inputs: Array) -> Array:
        if not len(self._delayed):
            return inputs
        if not len(inputs):
            return np.empty((0, self.setup.prior.columns))
        line = np.concatenate([self._delayed, inputs])
        self._delayed = line[len(inputs) :].copy()
        delays = sliding_window_view(line, len(self._delayed) + 1, axis=0)
        return delays[..., ::-1].reshape(len(inputs), -1)

    def standard(self, X: Array) -> tuple[Array, Array | None]:
        """The columns for the unknowns after the intercept, and what the prior mean predicts."""
        prior = self.setup.prior
        expected = None
        if prior.mean is not None or prior.basis is not None:
            X = blanked(X)
            expected = None if prior.mean is None else prior.expected(X)
            X = prior.design(X)
        return _plain(X, self._delayed.dtype), expected

    def get_state(self) -> State:
        return {"delayed": self._delayed, "groups": [group.get_state() for group in self.groups]}

    def set_state(self, state: State) -> None:
        restore(self._delayed, state["delayed"], "delayed")
        places = [saved["targets.place"].tolist() for saved in state["groups"]]
        if not all(places) or sorted(chain(*places)) != list(range(self._targets)):
            raise ValueError("its targets do not fit their shape")
        self.groups = [
            TargetGroup(self.setup, self._form.dtype, own, self._form.began) for own in places
        ]
        for group, saved in zip(self.groups, state["groups"], strict=True):
            group.set_state(saved)


def _plain(array: Array, dtype: np.dtype) -> Array:
    """In the one layout that the kernels are compiled for."""
    return (
        array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")
    )


def blanked(X: Array) -> Array:
    """With NaN for every kind of missing value, which arithmetic passes on in silence."""
    return X if checks.all_present(X) else np.where(checks.present(X), X, np.nan)
