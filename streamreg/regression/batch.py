"""Regularized least squares on one batch of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks, model
from streamreg.core.common_settings import DEFAULT_FOLDS
from streamreg.core.status import Status
from streamreg.core.text import flag_names, listing, numbers
from streamreg.core.types import Array
from streamreg.linalg.projection import Rows, column_norms, project
from streamreg.linalg.spectrum import above_rounding, from_planes, gather, squared
from streamreg.selection.rules import Curve, Rule

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A ridge solution. With several targets, every field gains a first axis over them."""

    amplitudes: Array
    intercept: complex | Array
    penalty: float | Array
    noise_variance: float | Array
    """`RSS / (N − dof)`, unless it was given."""
    covariance: Array
    """Of the amplitudes' error: `noise_variance × (A^H C_d⁻¹ A + λ C_m⁻¹)⁻¹`."""
    dof: float | Array
    """The trace of the hat matrix, not counting the intercept."""
    status: Status | Array
    _rule: Rule
    _problems: Sequence["_Problem"]

    def __repr__(self) -> str:
        chosen = f" (by {self._rule.penalty})" if isinstance(self._rule.penalty, str) else ""
        std = np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1).real)
        lines = {
            "amplitudes": numbers(self.amplitudes),
            "their std": numbers(std),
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
        return problem.curve(
            Rule(rule or own.penalty, own.noise_variance, own.folds), lane, penalties
        )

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
        """The fitted values for new rows."""
        rows = checks.numbers("A", A)
        columns = self.amplitudes.shape[-1]
        if rows.shape[-1:] != (columns,):
            raise ValueError(f"A has shape {rows.shape}, but the fit has {columns} columns")
        fitted: Array = rows @ self.amplitudes.T + self.intercept
        return fitted


def ridge(
    A: ArrayLike,
    y: ArrayLike,
    penalty: float | str = "ml",
    intercept: bool = False,
    noise_variance: float | None = None,
    noise_cov: ArrayLike | None = None,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | str | None = None,
    *,
    weights: ArrayLike | None = None,
    standardize: bool = False,
    folds: int = DEFAULT_FOLDS,
) -> Fit:
    """Minimise `(y − A s)^H C_d⁻¹ (y − A s) + λ (s − s0)^H C_m⁻¹ (s − s0)`.

    A row with a missing value in `A` or `y` is left out, and `status` says so.

    Parameters
    ----------
    A
        Shape (rows, columns), real or complex. There may be more columns than rows.
    y
        Shape (rows,), or (rows, targets) for several targets, each with its own λ.
    penalty
        λ, or the rule that picks it: "ml", "gcv", "loo", "kfold", "forward", "bayes",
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
    observed = checks.numbers("y", y)
    options = (intercept, noise_cov, prior_mean, prior_cov, weights, standardize)
    problems = list(_problems(A, observed, rule, *options))
    parts = [problem.fit(rule) for problem in problems]
    fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if observed.ndim == 2:
        return Fit(**fields, _rule=rule, _problems=problems)
    single = {name: v[0] if v.ndim > 1 else v[0].item() for name, v in fields.items()}
    return Fit(**{**single, "status": Status(single["status"])}, _rule=rule, _problems=problems)


def penalty_curve(
    A: ArrayLike,
    y: ArrayLike,
    rule: str = "ml",
    penalties: ArrayLike | None = None,
    *,
    intercept: bool = False,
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
    observed = checks.numbers("y", y)
    if observed.ndim != 1:
        raise ValueError(f"a curve is for one target, but y has shape {observed.shape}")
    options = (intercept, noise_cov, prior_mean, prior_cov, weights, standardize)
    (problem,) = _problems(A, observed, judge, *options)
    return judge.curve(problem.spectrum, problem.rows, penalties)


def _problems(
    A: ArrayLike, observed: Array, rule: Rule, intercept: bool, noise_cov: ArrayLike | None,
    prior_mean: ArrayLike | None, prior_cov: ArrayLike | str | None, weights: ArrayLike | None,
    standardize: bool,
) -> Iterator["_Problem"]:  # fmt: skip
    """The problem in standard form. Targets share one unless they miss different rows."""
    design = checks.numbers("A", A)
    if design.ndim != 2 or design.shape[1] == 0:
        raise ValueError(f"A must have shape (rows, columns), not {design.shape}")
    if observed.ndim not in (1, 2) or len(observed) != len(design) or 0 in observed.shape[1:]:
        raise ValueError(f"y has shape {observed.shape}, but A has {len(design)} rows")
    prior = model.Prior(design.shape[1], bool(intercept), prior_mean, prior_cov, standardize)
    targets = observed if observed.ndim == 2 else observed[:, None]
    usable = checks.present(targets)
    if not checks.all_present(design):
        usable &= checks.present(design).all(axis=1, keepdims=True)
    if weights is not None and noise_cov is not None:
        raise ValueError("weights and noise_cov each describe the noise; give one")
    precision = None if weights is None else model.row_weights(weights, len(design))
    if precision is not None:
        usable &= precision[:, None] > 0
    if not usable.any(axis=0).all():
        raise ValueError("there is no row without a missing value")
    noise = None if noise_cov is None else model.covariance("noise_cov", noise_cov, len(design))
    if noise is not None and noise.ndim == 1:
        precision = 1 / noise
        noise = None
    shared = (usable == usable[:, :1]).all()
    for group in [slice(None)] if shared else [slice(t, t + 1) for t in range(targets.shape[1])]:
        kept = usable[:, group][:, 0]
        whole = bool(kept.all())
        X = design if whole else design[kept]
        Y = targets[kept, group]
        table = prior.table(X, Y)
        mass = float(len(X))
        if precision is not None:
            table = table * precision[kept, None] ** 0.5
            mass = precision[kept].sum()
        elif noise is not None:
            colour = model.root("noise_cov", noise[np.ix_(kept, kept)])
            table = np.linalg.solve(colour, np.hstack([table, np.ones((len(X), 1))]))
            table, mass = table[:, :-1], squared(table[:, -1]).sum()
        rows = Rows(table, prior.free, Y.shape[1])
        yield _Problem(rows, prior, mass if standardize else None, rule.penalty == 0, whole)


class _Problem:
    """Factored rows. With `mass`, their total weight, the columns are standardised."""

    def __init__(
        self, rows: Rows, prior: model.Prior, mass: float | None, plain: bool, whole: bool
    ) -> None:
        self.rows = rows
        self._prior = prior
        self._free = project(rows.table, rows.free)
        table = self._free.rest
        penalised = slice(rows.free, -rows.targets)
        n = table.shape[1] - rows.targets
        scales = np.ones(n)
        if mass is not None:
            scales = column_norms(table[:, :n]) / mass**0.5
            scales[scales == 0] = 1
            table[:, :n] /= scales
            rows.table[:, penalised] /= scales
        norms = column_norms(rows.table[:, penalised])
        norms[norms == 0] = 1
        factor = np.asarray(np.linalg.qr(table, mode="r"))
        triangle = factor[:n, :n]
        samples = len(table) - self._free.basis.shape[1]

        # The rank is judged on unit-norm columns, so that it does not depend on their units.
        balanced = np.linalg.svd(triangle / norms, compute_uv=False)
        rank = min(int(above_rounding(balanced, max(balanced[0], 1.0)).sum()), samples)
        # Least squares of full rank does not depend on them either, and is more accurate without.
        units = norms if plain and rank == n else np.ones(n)
        order = np.argsort(-norms / units, kind="stable")
        left, singular, right_h = np.linalg.svd((triangle / units)[:, order])
        self._right = right_h.conj().T[np.argsort(order)] / (units * scales)[:, None]
        # With fewer rows than columns, the rest of V is the null space.
        null = n - len(singular)
        self.spectrum = gather(
            np.append(singular, np.zeros(null))[None],
            (np.arange(n) < rank)[None],
            np.vstack([left.conj().T @ factor[:n, n:], np.zeros((null, rows.targets))])[None],
            squared(factor[n:, n:]).sum(axis=0)[None],
            np.array([float(samples)]),
        )
        deficient = rank < n or self._free.basis.shape[1] < rows.free
        self._status = Status.RANK_DEFICIENT * deficient | Status.MISSING * (not whole)

    def curve(self, rule: Rule, target: int, penalties: ArrayLike | None) -> Curve:
        # Factored anew: least squares rescales the columns, which would change what λ means.
        table, free, targets = self.rows
        alone = Rows(np.hstack([table[:, :-targets], table[:, [target - targets]]]), free, 1)
        return rule.curve(
            _Problem(alone, self._prior, None, False, True).spectrum, alone, penalties
        )

    def fit(self, rule: Rule) -> dict[str, Array]:
        prior = self._prior
        free = self._free
        n = len(self._right)
        penalty, status = rule.select(self.spectrum, [self.rows])
        solution = rule.solve(self.spectrum, penalty)
        penalised = self._right @ from_planes(solution.shrunk)
        unpenalised = free.coefficients[:, n:] - free.coefficients[:, :n] @ penalised
        unknowns = np.vstack([unpenalised, penalised]).T
        # The free unknowns err with the penalised ones, and also by noise of their own.
        axes = np.vstack([-free.coefficients[:, :n] @ self._right, self._right])[prior.lead :]
        axes = axes if prior.basis is None else prior.basis @ axes
        own = prior.readout()[:, : prior.free] @ free.root
        unit = (axes * solution.inverse.T[:, None]) @ axes.conj().T + own @ own.conj().T
        dof = self.spectrum.singular[0] ** 2 @ solution.inverse
        return {
            "amplitudes": prior.amplitudes(unknowns[:, prior.lead :]),
            "intercept": unknowns[:, : prior.lead].sum(axis=1),
            "penalty": penalty,
            "noise_variance": solution.noise_variance,
            "covariance": unit * solution.noise_variance[:, None, None],
            "dof": dof + free.basis.shape[1] - prior.lead,
            "status": status | self._status,
        }
