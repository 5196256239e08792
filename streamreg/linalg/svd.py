"""The thin SVD of a matrix, from its Gram matrix wherever that keeps enough digits."""

from typing import NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats
from streamreg.linalg.eigen import eigen

_RANGE = 1e-7  # eigenvalues this far below the largest keep about nine digits
_STRONG = 1e-3  # of the largest eigenvalue
_UNDERFLOW = 1e-280


class Svd(NamedTuple):
    """`U @ diag(S) @ Vh`, as `numpy.linalg.svd` gives it with `full_matrices=False`."""

    U: Array
    S: Floats
    Vh: Array


def keeps_digits(values: Floats) -> bool:
    """Whether a Gram matrix with these falling eigenvalues gives even the least of them well."""
    return bool(values[-1] > max(_RANGE * values[0], _UNDERFLOW))


def decompose(matrix: Array, rank: int | None = None, gram: Array | None = None) -> Svd:
    """The first `rank` components, where no more can be there. `gram` is `matrix @ matrix^H`."""
    if gram is None and len(matrix) > matrix.shape[1]:
        left, singular, right = decompose(matrix.T, rank)
        return Svd(right.T, singular, left.T)
    values, rows = eigen(matrix @ matrix.conj().T if gram is None else gram)
    values = values[:rank]
    if keeps_digits(values):
        singular = np.sqrt(values)
        rows = rows[:rank]
        return Svd(rows.T, singular, (rows.conj() * (1 / singular)[:, None]) @ matrix)
    # Strong components drown the weak in one Gram matrix, but once they are known, the rest can
    # have its own. Two components' right vectors then overlap by about ε σ₁² / (σ σ′).
    strong = max(int(np.count_nonzero(values > _STRONG * values[0])), 1)
    singular = np.sqrt(values[:strong])
    floor = max(_RANGE * values[0], _UNDERFLOW)
    if singular[-1] * values[-1] ** 0.5 > floor:
        parts = rows.conj() @ matrix
        weak = decompose(parts[strong:], len(values) - strong)
        if singular[-1] * weak.S[-1] > floor:
            left = np.hstack([rows[:strong].T, rows[strong:].T @ weak.U])
            right = np.vstack([parts[:strong] / singular[:, None], weak.Vh])
            return Svd(left, np.append(singular, weak.S), right)
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    return Svd(left[:, :rank], singular[:rank], right[:rank])
