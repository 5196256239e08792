"""The public streaming regression."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks, frames
from streamreg.core.columns import Layout, numbered
from streamreg.core.common_settings import noise_under, outliers_under
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.model import Prior, row_weights
from streamreg.core.types import State
from streamreg.regression import format_1
from streamreg.regression.engine import RidgeEngine, blanked
from streamreg.regression.settings import DEFAULT_WINDOW, MOST_COLUMNS, RidgeSettings
from streamreg.regression.setup import Setup
from streamreg.selection.rules import Curve, Rule

AUTO_WINDOWS = (1024, 256, 64, 16)
_LEAST_AUTO_PERIOD = 8
_AUTO_REST = 4
_LARGEST_STORE = 2**28  # numbers, in the stored rows or in the factors


class WindowRidge(RidgeSettings, Estimator[RidgeEngine]):
    """Ridge regression on the latest rows of a stream.

    Each estimate is what `ridge` gives for the rows of its window that were kept, at the λ that it
    reports.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=200)
    >>> y = np.convolve(x, [1, -0.5, 0.25])[:200]
    >>> WindowRidge(64, taps=3).update(x, y).amplitudes[-1].round(6)
    array([ 1.  , -0.5 ,  0.25])
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rule = Rule(self.penalty, self.noise_variance, self.folds)
        if self.window is None and self.forgetting is None:
            self.window = DEFAULT_WINDOW
        self._lengths = _lengths(self.window, self.forgetting)
        # The prior is checked now, for as many columns as it implies, and again for the real ones.
        shapes = np.shape(self.prior_mean) + np.shape(self.prior_cov)  # type: ignore[arg-type]
        self._complex_prior = self.setup(shapes[0] if shapes else 3).prior.dtype.kind == "c"

    def setup(self, columns: int) -> Setup:
        """The settings for that many regressors. Refuses a number that does not fit them."""
        if columns > MOST_COLUMNS:
            raise ValueError(
                f"{columns} regressors, taps included, are more than the limit of {MOST_COLUMNS}"
            )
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
        return Setup(
            prior=prior,
            rule=self._rule,
            lengths=lengths,
            periods=periods,
            rest=rest,
            fade=self.forgetting or 1.0,
            hop=self.hop,
            standardize=self.standardize,
            error_bars=self.error_bars,
            coloured=noise_under(self.penalty, self.noise) == "coloured",
            rejects=outliers_under(self.penalty, self.outliers) == "reject",
        )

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
        inputs = self._numbers("X", X)
        targets = self._numbers("y", frames.aligned("y", y, X))
        if targets.ndim == 0:
            inputs = inputs.reshape(1, -1) if inputs.ndim < 2 else inputs
            targets = targets[None]
        inputs = inputs[:, None] if inputs.ndim == 1 else inputs
        if inputs.ndim != 2 or inputs.shape[1] == 0:
            raise ValueError(f"X must have shape (time, columns), not {inputs.shape}")
        if targets.ndim > 2 or len(targets) != len(inputs) or 0 in targets.shape[1:]:
            raise ValueError(f"y has shape {targets.shape}, but X has {len(inputs)} rows")
        if weights is not None:
            weights = row_weights(frames.aligned("weights", weights, X), len(inputs))
        if self._form is None and (names := frames.column_names(X)):
            self._match_prior(self.delayed_names(names))
        chunk = Chunk(checks.block_start(index, self.index), targets, None, inputs, weights)
        return self._take(chunk, times, {"X": X, "y": y})

    def _match_prior(self, columns: list[str]) -> None:
        """Put a labelled prior in the order of the first frame's columns."""
        held = vars(self)
        for name in self._names.keys() & {"prior_mean", "prior_cov"}:
            held[name] = frames.reordered(name, held[name], self._names[name], columns)
            self._names[name] = columns

    def predict(self, X: ArrayLike, std: bool = False) -> Any:
        """Predictions from the latest window for rows of regressors, delays included.

        With `std`, also the observations' standard deviations. Nothing is learnt.
        """
        engine, form = self._fitted()
        columns = engine.setup.prior.columns
        names = self._names.get("X")
        rows = checks.numbers("X", X, names and self.delayed_names(names))
        if rows.ndim not in (1, 2) or rows.shape[-1] != columns:
            raise ValueError(f"X has shape {rows.shape}, but the fit has {columns} columns")
        checks.fits_stream("X", rows.ravel(), form.dtype, ())
        shape = (*rows.shape[:-1], *form.shape)
        design, expected = engine.standard(blanked(np.atleast_2d(rows)))
        setup = engine.setup._replace(error_bars=std)
        out = setup.output(design.dtype, len(design), form.channels)
        for group in engine.groups:
            group.predict(design, out)
        means = out.prediction + (0 if expected is None else expected)
        means = means.reshape(shape)[()]
        return (means, out.prediction_std.reshape(shape)[()]) if std else means

    def curve(
        self, rule: str | None = None, penalties: ArrayLike | None = None, target: int = 0
    ) -> Curve:
        """A rule's curve for the latest window, as `penalty_curve` gives; by default its own."""
        engine, form = self._fitted()
        place = checks.whole("target", target, 0, form.channels - 1)
        (group,) = (group for group in engine.groups if place in group.places)
        judge = Rule(rule or self.penalty, self.noise_variance, self.folds)
        return group.curve(judge, group.places.index(place), penalties)

    def check(self, form: Form) -> None:
        setup = self.setup(form.inputs * (self.taps or 1))
        rows = self._lengths[0] if self.forgetting is None else 0
        for_each_target = len(setup.lengths) * setup.size**2 + rows
        if form.channels * for_each_target > 2 * _LARGEST_STORE:
            raise ValueError(
                f"{form.channels} targets are more than the limit of "
                f"{2 * _LARGEST_STORE // for_each_target} for this window and these regressors"
            )

    def _resume(self, state: State) -> None:
        super()._resume(state)
        if any(group.index != self.index for group in self._fitted()[0].groups):
            raise ValueError("its rows do not end at its index")

    def layout(self, form: Form) -> Layout:
        regressors = self.delayed_names(self._names.get("X") or numbered(form.inputs))
        return replace(super().layout(form), regressors=regressors, horizons=[0])

    def delayed_names(self, inputs: list[str]) -> list[str]:
        """The regressors' names, for inputs of these names."""
        delays = [f"_lag{lag}" for lag in range(self.taps)] if self.taps else [""]
        return [name + delay for name in inputs for delay in delays]

    def _fitted(self) -> tuple[RidgeEngine, Form]:
        if self._engine is None or self._form is None:
            raise ValueError("there are no rows yet; call update first")
        return self._engine, self._form

    def _form_of(self, chunk: Chunk) -> Form:
        form = super()._form_of(chunk)
        return form._replace(real=form.real and not self._complex_prior)

    def _nothing(self, chunk: Chunk) -> Estimates:
        # A chunk without rows need not have the columns that the prior is for.
        twin = replace(self, prior_mean=None, prior_cov=None)
        return Estimator._nothing(twin, chunk)

    def _new_engine(self, form: Form) -> RidgeEngine:
        return RidgeEngine(self, self.setup(form.inputs * (self.taps or 1)), form)

    @staticmethod
    def _from_format_1(state: State) -> State:
        return format_1.estimator_state(state)


def _lengths(window: int | str | list[int] | None, forgetting: float | None) -> tuple[int, ...]:
    """Of the competing windows, longest first."""
    if forgetting is not None:
        if window is not None:
            raise ValueError("window and forgetting each set the memory; give one")
        return (round(1 / (1 - forgetting)),)
    if window == "auto":
        return AUTO_WINDOWS
    return tuple(sorted(set(np.ravel(window).tolist()), reverse=True))  # type: ignore[arg-type]
