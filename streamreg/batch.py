"""Regularized least squares on one batch of rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from streamreg import _checks
from streamreg._types import Array
from streamreg.factor.spectrum import above_rounding, from_planes, gather, solve, squared
from streamreg.selection.penalty import RULES, select_penalty
from streamreg.status import Status


@dataclass(frozen=True, eq=False)
class Fit:
    """A ridge solution. With several targets, every field gains a first axis over them."""

    amplitudes: Array
    intercept: complex | Array
    penalty: float | Array
    noise_variance: float | Array
    """`RSS / (N − dof)`."""
    covariance: Array
    """Of the amplitudes' error: `noise_variance × (A^H A + λ I)⁻¹`."""
    dof: float | Array
    """The trace of the hat matrix, not counting the intercept."""
    status: Status | Array

    def predict(self, A: ArrayLike) -> Array:
        """The fitted values for new rows."""
        rows, columns = _checks.numbers("A", A), self.amplitudes.shape[-1]
        if rows.shape[-1:] != (columns,):
            raise ValueError(f"A has shape {rows.shape}, but the fit has {columns} columns")
        fitted: Array = rows @ self.amplitudes.T + self.intercept
        return fitted


def ridge(A: ArrayLike, y: ArrayLike, penalty: float | str = "ml", intercept: bool = False) -> Fit:
    """Minimise `‖y − A s‖² + λ ‖s‖²`.

    Parameters
    ----------
    A
        Shape (rows, columns), real or complex. There may be more columns than rows.
    y
        Shape (rows,), or (rows, targets) for several targets, each with its own λ.
    penalty
        λ, or the rule that picks it: "ml" or "gcv". 0 is least squares.
    intercept
        Also fit a constant, which is not penalised.

    A row with a missing value in `A` or `y` is left out, and `status` says so.
    """
    rule = _checks.number_or_rule("penalty", penalty, RULES)
    design, observed = _checks.numbers("A", A), _checks.numbers("y", y)
    if design.ndim != 2 or design.shape[1] == 0:
        raise ValueError(f"A must have shape (rows, columns), not {design.shape}")
    if observed.ndim not in (1, 2) or len(observed) != len(design) or 0 in observed.shape[1:]:
        raise ValueError(f"y has shape {observed.shape}, but A has {len(design)} rows")
    targets = observed if observed.ndim == 2 else observed[:, None]
    usable = _checks.present(targets) & _checks.present(design).all(axis=1, keepdims=True)
    if not usable.any(axis=0).all():
        raise ValueError("there is no row without a missing value")
    # Targets share one factorisation unless they miss different rows.
    shared = (usable == usable[:, :1]).all()
    groups = [slice(None)] if shared else [slice(t, t + 1) for t in range(targets.shape[1])]
    parts = []
    for group in groups:
        rows = usable[:, group][:, 0]
        part = _fit(design[rows], targets[rows, group], rule, intercept)
        part["status"] |= 0 if rows.all() else Status.MISSING
        parts.append(part)
    fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if observed.ndim == 2:
        return Fit(**fields)
    single = {name: v[0] if v.ndim > 1 else v[0].item() for name, v in fields.items()}
    return Fit(**{**single, "status": Status(single["status"])})


def _fit(design: Array, targets: Array, rule: float | str, intercept: bool) -> dict[str, Array]:
    n = design.shape[1]
    table = np.hstack([design, targets])
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1
    means = np.zeros(table.shape[1], table.dtype)
    if intercept:
        # The second pass removes the first one's rounding, so a constant column becomes 0.
        for _ in range(2):
            shift = table.mean(axis=0)
            table -= shift
            means += shift
    factor = np.zeros((max(n, min(table.shape)), table.shape[1]), table.dtype)
    factor[: min(table.shape)] = np.linalg.qr(table, mode="r")
    triangle, samples = factor[:n, :n], len(table) - intercept

    # The rank is judged on unit-norm columns, so that it does not depend on their units.
    balanced = np.linalg.svd(triangle / norms, compute_uv=False)
    rank = min(int(above_rounding(balanced, max(balanced[0], 1.0)).sum()), samples)
    # Least squares of full rank does not depend on them either, and is more accurate without.
    units = norms if rule == 0 and rank == n else np.ones(n)
    order = np.argsort(-norms / units, kind="stable")
    left, singular, right_h = np.linalg.svd((triangle / units)[:, order])
    right = right_h.conj().T[np.argsort(order)] / units[:, None]

    spectrum = gather(
        singular[None],
        (np.arange(n) < rank)[None],
        (left.conj().T @ factor[:n, n:])[None],
        squared(factor[n:, n:]).sum(axis=0)[None],
        np.array([float(samples)]),
    )
    penalty, status = select_penalty(spectrum, rule)
    solution = solve(spectrum, penalty)
    amplitudes = (right @ from_planes(solution.shrunk)).T
    variances = (solution.inverse * solution.noise_variance).T
    return {
        "amplitudes": amplitudes,
        "intercept": means[n:] - amplitudes @ means[:n],
        "penalty": penalty,
        "noise_variance": solution.noise_variance,
        "covariance": (right * variances[:, None]) @ right.conj().T,
        "dof": spectrum.singular[0] ** 2 @ solution.inverse,
        "status": status | (Status.RANK_DEFICIENT if rank < n else 0),
    }
