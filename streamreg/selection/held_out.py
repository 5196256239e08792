"""Rules that score λ by the error on rows left out of the fit: `loo`, `kfold` and `forward`.

Each row's error is a sum over the components of an SVD, so no λ needs a refit.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamreg._jit import allocating, kernel
from streamreg._types import Array, Floats, Ints
from streamreg.factor.projection import Projection, Rows, project
from streamreg.factor.spectrum import above_rounding, planes, squared
from streamreg.selection.single import minimiser

RULES = ("loo", "kfold", "forward")
_FULL_LEVERAGE = 1e-12  # 1 − H_ii below this is rounding error


class Errors(NamedTuple):
    """One target's held-out errors. Rows `edges[g]` to `edges[g + 1]` go with `eigen[g]`.

    With `leverage`, an error is `(base + Σ f terms) / (slack + Σ f leverage)`, in which nothing
    cancels at tiny λ. Without, it is `base − Σ (1 − f) terms`.
    """

    edges: Ints
    eigen: Floats
    base: Floats
    """As (planes, rows)."""
    terms: Floats
    """As (planes, n, rows)."""
    slack: Floats
    leverage: Floats
    """As (n, rows), or empty."""


def _decompose(table: Array, rows: Rows) -> tuple[Projection, Array, Floats, Array, Array]:
    """The projection, and then U, σ, V and b, cut to the rank."""
    fit = project(table, rows.free)
    left, singular, right_h = np.linalg.svd(fit.rest[:, : -rows.targets], full_matrices=False)
    rank = int(above_rounding(singular, singular[0]).sum())
    rank = min(rank, len(table) - fit.basis.shape[1])
    b = left[:, :rank].conj().T @ fit.rest[:, -rows.targets :]
    return fit, left[:, :rank], singular[:rank], right_h[:rank].conj().T, b


def _leave_one_out(rows: Rows) -> Iterator[Errors]:
    fit, left, singular, _, b = _decompose(rows.table, rows)
    room = 1 - squared(fit.basis).sum(axis=1)
    # A row that alone fixes an unpenalised column cannot be predicted at any λ.
    scored = room > _FULL_LEVERAGE
    left, y = left[scored], fit.rest[scored, -rows.targets :]
    leverage = np.ascontiguousarray(squared(left).T)
    slack = room[scored] - leverage.sum(axis=0)
    slack[slack < _FULL_LEVERAGE] = 0
    base = (y - left @ b) * (slack > 0)[:, None]
    edges, eigen = np.array([0, len(y)]), singular[None] ** 2
    for t in range(rows.targets):
        yield Errors(edges, eigen, planes(base[:, t]), planes((left * b[:, t]).T), slack, leverage)


def _leave_blocks_out(rows: Rows, folds: int, forward: bool) -> Iterator[Errors]:
    """Predict each block from all other rows, or the blocks of the later half from earlier ones."""
    table, count = rows.table, len(rows.table)
    n, first = table.shape[1] - rows.free - rows.targets, (count + 1) // 2 if forward else 0
    sizes = [len(part) for part in np.array_split(table[first:], min(folds, count - first))]
    edges = np.cumsum([0, *sizes])
    eigen = np.zeros((len(sizes), n))
    base = np.empty((rows.targets, count - first), table.dtype)
    terms = np.zeros((rows.targets, n, count - first), table.dtype)
    for fold, (start, stop) in enumerate(pairwise(edges)):
        block = slice(first + start, first + stop)
        others = table[: block.start] if forward else np.delete(table, block, axis=0)
        fit, _, singular, right, b = _decompose(others, rows)
        held = table[block, rows.free :] - table[block, : rows.free] @ fit.coefficients
        eigen[fold, : len(singular)], base[:, start:stop] = singular**2, held[:, n:].T
        terms[:, : len(singular), start:stop] = (held[:, :n] @ right / singular).T * b.T[..., None]
    for t in range(rows.targets):
        yield Errors(edges, eigen, planes(base[t]), planes(terms[t]), np.empty(0), np.empty((0, 0)))


def errors(rule: str, rows: Rows, folds: int) -> Iterator[Errors]:
    """The held-out errors of each target."""
    if len(rows.table) < 2:
        none = np.empty((0, 0))
        nothing = Errors(np.zeros(1, np.int64), none, none, np.empty((0, 0, 0)), np.empty(0), none)
        return iter([nothing] * rows.targets)
    if rule == "loo":
        return _leave_one_out(rows)
    return _leave_blocks_out(rows, folds, rule == "forward")


@allocating
def _sum_of_squares(held: Errors, lam: float) -> float:
    total, divided = 0.0, len(held.slack) > 0
    for group in range(len(held.eigen)):
        rows = slice(held.edges[group], held.edges[group + 1])
        for plane in range(len(held.base)):
            error, divisor = held.base[plane, rows].copy(), held.slack[rows].copy()
            for k, eigen in enumerate(held.eigen[group]):
                factor, term = (
                    (lam if divided else -eigen) / (eigen + lam),
                    held.terms[plane, k, rows],
                )
                for i in range(len(error)):
                    error[i] += factor * term[i]
                if divided:
                    leverage = held.leverage[k, rows]
                    for i in range(len(error)):
                        divisor[i] += factor * leverage[i]
            for i in range(len(error)):
                total += (error[i] / divisor[i] if divided else error[i]) ** 2
    return total


_minimise = minimiser(_sum_of_squares)


@kernel
def select(held: Errors, singular: Floats) -> tuple[float, int]:
    return _minimise(held, singular)


@kernel
def curve(held: Errors, penalties: Floats) -> Floats:
    """The mean squared held-out error at each λ."""
    scores = np.empty(len(penalties))
    for g in range(len(penalties)):
        scores[g] = _sum_of_squares(held, penalties[g]) / held.edges[-1]
    return scores
