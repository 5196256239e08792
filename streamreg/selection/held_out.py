"""Rules that score λ by the error on rows left out of the fit: `loo`, `kfold` and `forward`.

Each row's error is a sum over the components of an SVD, so no λ needs a refit.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH, Pack, aligned, get, packed, put
from streamreg._simd.jit import bare, kernel
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.projection import Projection, Rows, project
from streamreg.linalg.spectrum import above_rounding, planes, squared
from streamreg.selection.single import minimiser, tabulator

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
    """As (planes, rows, n)."""
    slack: Floats
    leverage: Floats
    """As (rows, n), or empty."""
    factors: Floats
    """Room for a cell for each component."""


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
    left = left[scored]
    y = fit.rest[scored, -rows.targets :]
    leverage = np.ascontiguousarray(squared(left))
    slack = room[scored] - leverage @ np.ones(len(singular))
    slack[slack < _FULL_LEVERAGE] = 0
    base = (y - left @ b) * (slack > 0)[:, None]
    edges = np.array([0, len(y)])
    eigen = singular[None] ** 2
    factors = aligned(len(b), WIDTH)
    for t in range(rows.targets):
        terms = planes(left * b[:, t])
        yield Errors(edges, eigen, planes(base[:, t]), terms, slack, leverage, factors)


def _leave_blocks_out(rows: Rows, folds: int, forward: bool) -> Iterator[Errors]:
    """Predict each block from all other rows, or the blocks of the later half from earlier ones."""
    table = rows.table
    count = len(rows.table)
    n = table.shape[1] - rows.free - rows.targets
    first = (count + 1) // 2 if forward else 0
    sizes = [len(part) for part in np.array_split(table[first:], min(folds, count - first))]
    edges = np.cumsum([0, *sizes])
    eigen = np.zeros((len(sizes), n))
    base = np.empty((rows.targets, count - first), table.dtype)
    terms = np.zeros((rows.targets, count - first, n), table.dtype)
    for fold, (start, stop) in enumerate(pairwise(edges)):
        block = slice(first + start, first + stop)
        others = table[: block.start] if forward else np.delete(table, block, axis=0)
        fit, _, singular, right, b = _decompose(others, rows)
        held = table[block, rows.free :] - table[block, : rows.free] @ fit.coefficients
        eigen[fold, : len(singular)] = singular**2
        base[:, start:stop] = held[:, n:].T
        terms[:, start:stop, : len(singular)] = held[:, :n] @ right / singular * b.T[:, None]
    rest = np.empty(0), np.empty((0, 0)), aligned(n, WIDTH)
    for t in range(rows.targets):
        yield Errors(edges, eigen, planes(base[t]), planes(terms[t]), *rest)


def errors(rule: str, rows: Rows, folds: int) -> Iterator[Errors]:
    """The held-out errors of each target."""
    if len(rows.table) < 2:
        none = np.empty((0, 0))
        edges = np.zeros(1, np.int64)
        nothing = Errors(edges, none, none, np.empty((0, 0, 0)), np.empty(0), none, none)
        return iter([nothing] * rows.targets)
    if rule == "loo":
        return _leave_one_out(rows)
    return _leave_blocks_out(rows, folds, rule == "forward")


@bare
def _mean_square(held: Errors, lam: Pack) -> Pack:
    total = packed(0.0)
    divided = len(held.slack) > 0
    factors = held.factors
    for group in range(len(held.eigen)):
        for k, eigen in enumerate(held.eigen[group]):
            put(factors, k, (lam if divided else -eigen) / (eigen + lam))
        for i in range(held.edges[group], held.edges[group + 1]):
            square = packed(0.0)
            for plane in range(len(held.base)):
                error = _combined(held.base[plane, i], held.terms[plane, i], factors)
                square += error * error
            if divided:
                divisor = _combined(held.slack[i], held.leverage[i], factors)
                square = square / (divisor * divisor)
            total += square
    return total * (1 / max(held.edges[-1], 1))


@bare
def _combined(base: float, terms: Floats, factors: Floats) -> Pack:
    result = packed(base)
    for k in range(len(terms)):
        result += terms[k] * get(factors, k)
    return result


_minimise = minimiser(_mean_square)
_tabulate = tabulator(_mean_square)


@kernel
def select(held: Errors, singular: Floats) -> tuple[float, int]:
    return _minimise(held, singular)


@kernel
def curve(held: Errors, penalties: Floats) -> Floats:
    """The mean squared held-out error at each λ."""
    return _tabulate(held, penalties)
