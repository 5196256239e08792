"""The thin SVD of a matrix, from its Gram matrix wherever that keeps enough digits."""

from typing import NamedTuple

import numpy as np

from streamreg._types import Array, Floats
from streamreg.factor.eigen import eigen

_RANGE = 1e-7  # eigenvalues this far below the largest keep about nine digits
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
    values, rows = values[:rank], rows[:rank]
    if keeps_digits(values):
        singular = np.sqrt(values)
        return Svd(rows.T, singular, (rows.conj() * (1 / singular)[:, None]) @ matrix)
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    return Svd(left[:, :rank], singular[:rank], right[:rank])
