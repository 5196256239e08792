"""Projecting unpenalised columns, such as an intercept's, out of a problem."""

from typing import NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import above_rounding

NEGLIGIBLE = 1e-28
"""Energy this far below a column's own is rounding error."""


class Rows(NamedTuple):
    """Rows with white noise: `free` unpenalised columns, the penalised ones, then the targets."""

    table: Array
    free: int
    targets: int


class Projection(NamedTuple):
    rest: Array
    """What the free columns leave of the others."""
    coefficients: Array
    """The others' least-squares fit by the free columns."""
    basis: Array
    """Orthonormal columns that span the free ones."""
    root: Array
    """`basis = free @ root`, so `root @ root^H` inverts the free columns' Gram matrix."""


def column_norms(table: Array) -> Floats:
    return np.sqrt(np.einsum("ij,ij->j", table.conj(), table).real)


def project(table: Array, free: int) -> Projection:
    columns = table[:, :free]
    rest = table[:, free:].copy("F")
    coefficients = np.zeros((free, rest.shape[1]), table.dtype)
    if not free:
        return Projection(rest, coefficients, columns, np.zeros((0, 0)))
    norms = column_norms(columns)
    norms[norms == 0] = 1
    left, singular, right_h = np.linalg.svd(columns / norms, full_matrices=False)
    kept = above_rounding(singular, 1.0)
    basis = left[:, kept]
    root = right_h[kept].conj().T / singular[kept] / norms[:, None]
    floor = NEGLIGIBLE**0.5 * column_norms(rest)
    # The second pass removes the first one's rounding.
    for _ in range(2):
        shift = root @ (basis.conj().T @ rest)
        rest -= np.dot(shift.T, columns.T).T
        coefficients += shift
    rest[:, column_norms(rest) <= floor] = 0
    return Projection(rest, coefficients, basis, root)
