"""Regularized least squares on one batch of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks, frames, model
from streamreg.core.common_settings import DEFAULT_FOLDS, NOISE, noise_under
from streamreg.core.status import Status
from streamreg.core.text import flag_names, listing, numbers
from streamreg.core.types import Array
from streamreg.linalg.projection import Rows
from streamreg.linalg.spectrum import squared
from streamreg.regression.problem import Problem
from streamreg.selection.rules import Curve, Rule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COLUMNS = 2**14  # their covariance takes 2 GB


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A ridge solution. With several targets, every field gains a first axis over them."""

    amplitudes: Array
    intercept: complex | Array
    penalty: float | Array
    noise_variance: float | Array
    """`RSS / (N − dof)`, unless it was given."""
    covariance: Array
    """Of the amplitudes' error: `noise_variance × (A^H C_d⁻¹ A + λ C_m⁻¹)⁻¹` for white noise.

    By default it allows for coloured and unequal noise, and for its level and λ being estimates.
    """
    dof: float | Array
    """The trace of the hat matrix, not counting the intercept."""
    status: Status | Array
    names: list[str] | None
    """The columns of `A`, if it was a frame."""
    target_names: list[str] | None
    """Those of `y`."""
    _rule: Rule
    _noise: str | None
    _problems: Sequence[Problem]

    @property
    def amplitude_std(self) -> Array:
        """The roots of the diagonal of `covariance`."""
        std: Array = np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1).real)
        return std

    def __repr__(self) -> str:
        chosen = f" (by {self._rule.penalty})" if isinstance(self._rule.penalty, str) else ""
        named = {"targets": self.target_names, "columns": self.names}
        lines = {title: ", ".join(names) for title, names in named.items() if names}
        lines |= {
            "amplitudes": numbers(self.amplitudes),
            "their std": numbers(self.amplitude_std),
            "intercept": numbers(self.intercept),
            "penalty": numbers(self.penalty) + chosen,
            "noise_variance": numbers(self.noise_variance),
            "dof": numbers(self.dof),
            "status": ", ".join(flag_names(self.status)) or "ok",
        }
        return listing("Fit", lines)

    def curve(
        self, rule: str | None = None, penalties: ArrayLike | None = None, target: int = 0
    ) -> Curve:
        """A rule's curve, as `penalty_curve` gives; by default that of the fit's own rule."""
        lanes = [(part, k) for part in self._problems for k in range(part.rows.targets)]
        problem, lane = lanes[checks.whole("target", target, 0, len(lanes) - 1)]
        own = self._rule
        judge = Rule(rule or own.penalty, own.noise_variance, own.folds)
        return problem.alone(lane).curve(judge, _is_coloured(judge, self._noise), penalties)

    def plot(self, rules: str | Sequence[str] | None = None, target: int = 0) -> "Figure":
        """Draw criterion curves, each with the λ it picks: the fit's own rule, "ml" and "gcv"."""
        from streamreg.views.criterion import criterion_view
        from streamreg.views.drawing import figure

        if rules is None:
            own = self._rule.penalty
            rules = list(dict.fromkeys([own if isinstance(own, str) else "ml", "ml", "gcv"]))
        names = [rules] if isinstance(rules, str) else rules
        curves = {rule: self.curve(rule, target=target) for rule in names}
        used = float(np.ravel(self.penalty)[target])
        return figure([criterion_view(rule, curve, used) for rule, curve in curves.items()])

    def predict(self, A: ArrayLike) -> Array:
        """The fitted values for new rows. A frame's columns are matched to `names`."""
        rows = checks.numbers("A", A, self.names)
        columns = self.amplitudes.shape[-1]
        if rows.shape[-1:] != (columns,):
            raise ValueError(f"A has shape {rows.shape}, but the fit has {columns} columns")
        fitted: Array = rows @ self.amplitudes.T + self.intercept
        return fitted


def ridge(
    A: ArrayLike,
    y: ArrayLike,
    penalty: float | str = "auto",
    intercept: bool = False,
    noise_variance: float | None = None,
    noise_cov: ArrayLike | None = None,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | str | None = None,
    *,
    noise: str | None = None,
    weights: ArrayLike | None = None,
    standardize: bool = False,
    folds: int = DEFAULT_FOLDS,
) -> Fit:
    """Minimise `(y − A s)^H C_d⁻¹ (y − A s) + λ (s − s0)^H C_m⁻¹ (s − s0)`.

    A row with a missing value in `A` or `y` is left out, and `status` says so. Every other row is
    used, outliers too. Frames are matched by row label, and their columns' names are kept.

    Parameters
    ----------
    A
        Shape (rows, columns), real or complex. There may be more columns than rows.
    y
        Shape (rows,), or (rows, targets) for several targets, each with its own λ.
    penalty
        λ, or the rule that picks it: "auto", "ml", "gcv", "loo", "kfold", "forward", "bayes",
        "discrepancy", "slope" or "lcurve". 0 is least squares.
    intercept
        Also fit a constant, which is not penalised.
    noise_variance
        The noise's covariance is this times `C_d`. "discrepancy" needs it; otherwise it only
        takes the place of the estimate in `covariance`.
    noise_cov
        `C_d`, as a matrix or its diagonal.
    prior_mean
        `s0`.
    prior_cov
        `C_m`, as a matrix or its diagonal; or "flattest" or "smoothest", to penalise the first
        or second differences of s.
    noise
        "coloured" learns the noise's spectrum along the rows, for λ and `covariance`, and how its
        size varies between them. "white" takes it to be flat and equal. By default it is coloured
        under "auto", and otherwise white.
    weights
        The diagonal of `C_d⁻¹`. A row of weight 0 is left out.
    standardize
        Penalise each amplitude as if its column had unit variance (unit mean square, without an
        intercept). The results keep the columns' own units.
    folds
        The number of blocks for "kfold" and "forward".

    Examples
    --------
    >>> ridge([[1, 0], [0, 1], [1, 1]], [1, 2, 3], penalty=1).amplitudes.round(3)
    array([0.875, 1.375])
    """
    rule = Rule(penalty, noise_variance, folds)
    coloured = _is_coloured(rule, noise)
    given = _checked(A, y, weights, noise_cov)
    mean = _by_column("prior_mean", prior_mean, A)
    cov = _by_column("prior_cov", prior_cov, A)
    prior = model.Prior(given.A.shape[1], bool(intercept), mean, cov, standardize)
    problems = list(_problems(given, prior, standardize, rule.penalty == 0))
    parts = [problem.fit(rule, coloured) for problem in problems]
    fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    fields["status"][~given.usable.all(axis=0)] |= Status.MISSING
    if given.y.ndim == 1:
        fields = {name: v[0] if v.ndim > 1 else v[0].item() for name, v in fields.items()}
    return Fit(
        status=fields.pop("status") if given.y.ndim == 2 else Status(int(fields.pop("status"))),
        **fields,
        names=frames.column_names(A),
        target_names=frames.column_names(y),
        _rule=rule,
        _noise=noise,
        _problems=problems,
    )


def penalty_curve(
    A: ArrayLike,
    y: ArrayLike,
    rule: str = "auto",
    penalties: ArrayLike | None = None,
    *,
    intercept: bool = False,
    noise: str | None = None,
    noise_variance: float | None = None,
    noise_cov: ArrayLike | None = None,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | str | None = None,
    weights: ArrayLike | None = None,
    standardize: bool = False,
    folds: int = DEFAULT_FOLDS,
) -> Curve:
    """What a rule measures at each of `penalties`, by default over the range of its search.

    The other arguments are those of `ridge`, for one target.
    """
    judge = Rule(rule, noise_variance, folds)
    given = _checked(A, y, weights, noise_cov)
    if given.y.ndim != 1:
        raise ValueError(f"a curve is for one target, but y has shape {given.y.shape}")
    mean = _by_column("prior_mean", prior_mean, A)
    cov = _by_column("prior_cov", prior_cov, A)
    prior = model.Prior(given.A.shape[1], bool(intercept), mean, cov, standardize)
    (problem,) = _problems(given, prior, standardize, least_squares=False)
    return problem.curve(judge, _is_coloured(judge, noise), penalties)


def _by_column(name: str, values: Any, A: ArrayLike) -> Any:
    return frames.reordered(name, values, frames.labels(values), frames.column_names(A))


def _is_coloured(rule: Rule, noise: str | None) -> bool:
    checked = None if noise is None else NOISE.checked("noise", noise)
    return noise_under(rule.penalty, checked) == "coloured"


class _Given(NamedTuple):
    """The caller's rows, checked."""

    A: Array
    y: Array
    usable: Array
    """As (rows, targets): false where a value is missing or has no weight."""
    precision: Array | None
    """The rows' weights."""
    noise_cov: Array | None
    """Only if it is a full matrix."""


def _checked(
    A: ArrayLike, y: ArrayLike, weights: ArrayLike | None, noise_cov: ArrayLike | None
) -> _Given:
    design = checks.numbers("A", A)
    observed = checks.numbers("y", frames.aligned("y", y, A))
    if design.ndim != 2 or design.shape[1] == 0:
        raise ValueError(f"A must have shape (rows, columns), not {design.shape}")
    if design.shape[1] > _MOST_COLUMNS:
        raise ValueError(f"A has {design.shape[1]} columns, more than the limit of {_MOST_COLUMNS}")
    if observed.ndim not in (1, 2) or len(observed) != len(design) or 0 in observed.shape[1:]:
        raise ValueError(f"y has shape {observed.shape}, but A has {len(design)} rows")
    usable = checks.present(observed if observed.ndim == 2 else observed[:, None])
    if not checks.all_present(design):
        usable &= checks.present(design).all(axis=1, keepdims=True)
    if weights is not None and noise_cov is not None:
        raise ValueError("weights and noise_cov each describe the noise; give one")
    precision = None
    if weights is not None:
        precision = model.row_weights(frames.aligned("weights", weights, A), len(design))
        usable &= precision[:, None] > 0
    if not usable.any(axis=0).all():
        raise ValueError("there is no row without a missing value")
    if noise_cov is None:
        return _Given(design, observed, usable, precision, None)
    if np.ndim(noise_cov) == 1:
        noise_cov = frames.aligned("noise_cov", noise_cov, A)
    matrix = model.covariance("noise_cov", noise_cov, len(design))
    if matrix.ndim == 1:
        return _Given(design, observed, usable, 1 / matrix, None)
    return _Given(design, observed, usable, None, matrix)


def _problems(
    given: _Given, prior: model.Prior, standardize: bool, least_squares: bool
) -> Iterator[Problem]:
    """The problem in standard form. Targets share one unless they miss different rows."""
    targets: Array = given.y.reshape(len(given.y), -1)
    shared = (given.usable == given.usable[:, :1]).all()
    for group in [slice(None)] if shared else [slice(t, t + 1) for t in range(targets.shape[1])]:
        kept = given.usable[:, group][:, 0]
        X = given.A if kept.all() else given.A[kept]
        Y = targets[kept, group]
        table = prior.table(X, Y)
        mass = float(len(X))
        if given.precision is not None:
            table = table * given.precision[kept, None] ** 0.5
            mass = given.precision[kept].sum()
        elif given.noise_cov is not None:
            root = model.root("noise_cov", given.noise_cov[np.ix_(kept, kept)])
            whitened = np.linalg.solve(root, np.hstack([table, np.ones((len(X), 1))]))
            table = whitened[:, :-1]
            mass = squared(whitened[:, -1]).sum()
        rows = Rows(table, prior.free, Y.shape[1])
        yield Problem(rows, prior, mass if standardize else None, least_squares)
