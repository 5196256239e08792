"""The error of a ridge estimate in closed form, for `y = A s + e` with white noise.

`R = A^H A + λ I`. The trace of a covariance is the mean of `‖error‖²`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import above_rounding

__all__ = [
    "degrees_of_freedom",
    "fixed_error_covariance",
    "random_error_covariance",
    "signal_error_covariance",
]


class _Filter(NamedTuple):
    """The estimator in the coordinates of a full SVD, null space included."""

    design: Array
    penalty: float
    right: Array
    lost: Floats
    """`λ / (σ² + λ)`: the share of each component of s that is shrunk away."""
    gain: Floats
    """`σ / (σ² + λ)`: how much noise each component takes in."""

    def matrix(self, diagonal: Floats) -> Array:
        return (self.right * diagonal) @ self.right.conj().T


def _filter(A: ArrayLike, penalty: float) -> _Filter:
    design = checks.finite("A", A)
    if design.ndim != 2 or 0 in design.shape:
        raise ValueError(f"A must have shape (rows, columns), not {design.shape}")
    lam = 0.0 if penalty == 0 else checks.positive("penalty", penalty)
    rows, n = design.shape
    _, singular, right_h = np.linalg.svd(design, full_matrices=rows < n)
    singular = np.pad(singular * above_rounding(singular, singular[0]), (0, n - len(singular)))
    total = singular**2 + lam
    lost = np.divide(lam, total, out=np.ones(n), where=total > 0)
    gain = np.divide(singular, total, out=np.zeros(n), where=total > 0)
    return _Filter(design, lam, right_h.conj().T, lost, gain)


def degrees_of_freedom(A: ArrayLike, penalty: float) -> float:
    """The trace of the hat matrix `A R⁻¹ A^H`."""
    return float((1 - _filter(A, penalty).lost).sum())


def fixed_error_covariance(
    A: ArrayLike, amplitudes: ArrayLike, penalty: float, noise_variance: float
) -> Array:
    """`E (ŝ − s)(ŝ − s)^H` for given amplitudes s: `λ² R⁻¹ s s^H R⁻¹ + σ² R⁻¹ A^H A R⁻¹`.

    Examples
    --------
    >>> fixed_error_covariance([[1.0]], [2.0], penalty=1, noise_variance=1)
    array([[1.25]])
    """
    ridge = _filter(A, penalty)
    s = checks.finite("amplitudes", amplitudes)
    if s.shape != ridge.lost.shape:
        raise ValueError(f"amplitudes has shape {s.shape}, but A has {len(ridge.lost)} columns")
    bias = ridge.matrix(ridge.lost) @ s
    noise = checks.positive("noise_variance", noise_variance)
    return np.outer(bias, bias.conj()) + noise * ridge.matrix(ridge.gain**2)


def random_error_covariance(
    A: ArrayLike, penalty: float, noise_variance: float, amplitude_variance: float | None = None
) -> Array:
    """The same, averaged over independent amplitudes of mean zero.

    By default their variance is `σ² / λ`, for which λ is the best, and the result is `σ² R⁻¹`.
    """
    ridge = _filter(A, penalty)
    noise = checks.positive("noise_variance", noise_variance)
    if amplitude_variance is not None:
        prior = checks.positive("amplitude_variance", amplitude_variance)
    elif ridge.penalty == 0 and ridge.lost.any():
        raise ValueError("with penalty 0 and dependent columns, amplitude_variance is needed")
    else:
        prior = noise / ridge.penalty if ridge.penalty else 0.0
    return ridge.matrix(prior * ridge.lost**2 + noise * ridge.gain**2)


def signal_error_covariance(
    A: ArrayLike, penalty: float, noise_variance: float, amplitude_variance: float | None = None
) -> Array:
    """The covariance of `A (ŝ − s)` for random amplitudes: by default `σ² A R⁻¹ A^H`."""
    design = checks.finite("A", A)
    if penalty == 0 and amplitude_variance is None:
        amplitude_variance = 1.0  # least squares leaves none of it in the signal
    errors = random_error_covariance(design, penalty, noise_variance, amplitude_variance)
    return design @ errors @ design.conj().T
