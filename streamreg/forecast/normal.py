"""Ridge fits, through the shared λ search, of problems given by their normal equations.

A Gram matrix keeps half the digits. Forecasts need no more, and the models' are cheap to form.
"""

from typing import NamedTuple

import numpy as np

from streamreg._types import Array, Floats
from streamreg.factor.spectrum import from_planes, gather, solve, squared
from streamreg.selection.penalty import select_penalty

_FAINTEST = 1e-12  # a smaller share of an energy is lost to rounding


class Ridge(NamedTuple):
    """A batch of fits, along every field's first axis."""

    right: Array
    eigen: Floats
    inverse: Floats
    """`1 / (σ² + λ)`, and 0 beyond the rank."""
    amplitudes: Array
    penalty: Floats

    def leverage(self) -> Floats:
        """How far the data, rather than the prior, fix each amplitude: from 0 to 1."""
        return (squared(self.right) @ (self.eigen * self.inverse)[..., None])[..., 0]

    def gains(self, rows: Array) -> Array:
        """The maps from `A^H y` to the fitted values of new rows (batch, rows, n)."""
        return (rows @ self.right * self.inverse[:, None]) @ self.right.conj().swapaxes(1, 2)


def fit_normal(
    gram: Array, cross: Array, energy: Floats, samples: Floats, penalty: Floats | None = None
) -> Ridge:
    """Fit from `A^H A`, `A^H y` and `‖y‖²`, with λ by marginal likelihood unless it is given."""
    eigen, right = np.linalg.eigh(gram)
    eigen, right = eigen[:, ::-1], np.ascontiguousarray(right[:, :, ::-1])
    kept = (eigen > _FAINTEST * eigen[:, :1]) & (np.arange(eigen.shape[1]) < samples[:, None])
    singular = np.sqrt(np.where(kept, eigen, 1.0))
    projection = (cross[:, None] @ right.conj())[:, 0] * (kept / singular)
    residual = np.maximum(energy - squared(projection).sum(axis=1), _FAINTEST * energy)
    spectrum = gather(singular, kept, projection[..., None], residual[:, None], samples)
    if penalty is None:
        penalty, _ = select_penalty(spectrum, "ml")
    solution = solve(spectrum, penalty)
    amplitudes = (right @ from_planes(solution.shrunk).T[..., None])[..., 0]
    return Ridge(right, eigen, solution.inverse.T * kept, amplitudes, penalty)
