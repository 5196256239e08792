"""The linear model `y = A s + e`, and how its general form is brought to the standard one.

- Unpenalised columns: the intercept, and the null space of a difference prior. They come first.
- Penalised columns, with their prior: `Prior` changes variables so that the penalty is `λ ‖z‖²`.
- Row weights, 0 for a row left out: `row_weights`. A row is scaled by its weight's root.
- A noise covariance that the user states: `covariance`. Rows are divided by its `root`.

The result is a `linalg.projection.Rows`, which is all that the rules for λ see.
"""

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.spelling import suggest
from streamreg.core.types import Array, Floats

_DIFFERENCES = {"flattest": 1, "smoothest": 2}


def covariance(name: str, values: ArrayLike, size: int) -> Array:
    """A checked covariance: a Hermitian matrix, or the variances on its diagonal."""
    matrix = checks.finite(name, values)
    if matrix.shape not in ((size,), (size, size)):
        raise ValueError(
            f"{name} must have shape ({size},) or ({size}, {size}), not {matrix.shape}"
        )
    if matrix.ndim == 1 and (matrix.dtype.kind == "c" or not (matrix > 0).all()):
        raise ValueError(f"{name} must hold variances above 0")
    if np.abs(matrix - matrix.conj().T).max() > 1e-8 * np.abs(matrix).max():
        raise ValueError(f"{name} must be symmetric (Hermitian, if complex)")
    return matrix


def root(name: str, matrix: Array) -> Array:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be positive definite") from None


def row_weights(values: ArrayLike, rows: int, name: str = "weights") -> Floats:
    weights = np.atleast_1d(checks.finite(name, values))
    if weights.shape != (rows,) or weights.dtype.kind == "c" or (weights < 0).any():
        raise ValueError(f"{name} must be {rows} real numbers, 0 or more: one for each row")
    return weights


class Prior:
    """The change of variables `s = mean + basis z`, and the intercept, which goes before z.

    The first `free` of these unknowns are unpenalised, and the rest have the penalty `λ ‖z‖²`.
    """

    def __init__(
        self,
        columns: int,
        intercept: bool,
        mean: ArrayLike | None,
        cov: ArrayLike | str | None,
        standardize: bool,
    ) -> None:
        self.columns = columns
        self.lead = int(intercept)
        self.free = int(intercept)
        self.mean = None if mean is None else checks.finite("prior_mean", mean).copy()
        if self.mean is not None and self.mean.shape not in ((), (columns,)):
            raise ValueError(f"prior_mean has shape {self.mean.shape}, for {columns} columns")
        self.basis: Array | None = None
        if cov is not None and standardize:
            raise ValueError("standardize and prior_cov each set the columns' scales; give one")
        if isinstance(cov, str):
            self.basis = _integrator(cov, columns)
            self.free += _DIFFERENCES[cov]
        elif cov is not None:
            matrix = covariance("prior_cov", cov, columns)
            self.basis = np.diag(matrix**0.5) if matrix.ndim == 1 else root("prior_cov", matrix)
        self.dtype = np.result_type(float, *(a for a in (self.mean, self.basis) if a is not None))

    @property
    def penalised(self) -> int:
        return self.lead + self.columns - self.free

    def table(self, X: Array, Y: Array) -> Array:
        """The columns that multiply the unknowns, and then the targets less what is expected."""
        size = self.lead + self.columns
        table = np.empty((len(X), size + Y.shape[1]), np.result_type(X, Y, self.dtype), order="F")
        table[:, : self.lead] = 1
        table[:, self.lead : size] = self.design(X)
        table[:, size:] = Y - self.expected(X)
        return table

    def design(self, X: Array) -> Array:
        """The columns that multiply the unknowns after the intercept."""
        return X if self.basis is None else X @ self.basis

    def expected(self, X: Array) -> Array:
        """What the prior mean predicts, as a column."""
        if self.mean is None:
            return np.zeros((len(X), 1))
        return X @ np.broadcast_to(self.mean, self.columns)[:, None]

    def readout(self) -> Array:
        """The matrix that takes the unknowns to the amplitudes less their mean."""
        basis = np.eye(self.columns) if self.basis is None else self.basis
        return np.hstack([np.zeros((self.columns, self.lead)), basis])

    def amplitudes(self, shift: Array) -> Array:
        """For the unknowns after the intercept, along the last axis."""
        shift = shift if self.basis is None else shift @ self.basis.T
        return shift if self.mean is None else shift + self.mean


def _integrator(model: str, columns: int) -> Floats:
    """The null space of the model's difference operator, and then its pseudo-inverse."""
    if model not in _DIFFERENCES:
        raise ValueError(f"prior_cov {model!r} is not a model; {suggest(model, _DIFFERENCES)}")
    if columns <= (order := _DIFFERENCES[model]):
        raise ValueError(f"prior_cov {model!r} needs more than {order} columns, not {columns}")
    _, singular, right_h = np.linalg.svd(np.diff(np.eye(columns), order, axis=0))
    return np.hstack([right_h[-order:].T, right_h[:-order].T / singular])
