"""Least-squares problems in the coordinates of their SVD, where any λ costs O(n).

With `A = U diag(σ) V^H`, `b = U^H y` and `f = λ / (σ² + λ)`, the amplitudes are
`V diag(σ / (σ² + λ)) b`. A complex array is held as two real *planes*, so that one real kernel
serves both kinds of data.
"""

from typing import NamedTuple

import numpy as np

from streamreg._jit import kernel
from streamreg._lanes import STRIP, empty_lanes
from streamreg._types import Array, Floats

EPS = float(np.finfo(float).eps)


class Spectrum(NamedTuple):
    """Many problems. Each *basis* (a matrix A) is shared by an equal run of lanes (vectors y)."""

    singular: Floats
    """σ as (bases, n), falling; exactly 0 beyond the rank."""
    samples: Floats
    """N for each basis, less one if an intercept was projected out."""
    projection: Floats
    """b as (planes, n or more, lanes); only the first n rows count."""
    power: Floats
    """|b|² as (n + 1, lanes). The last row is `r0 = ‖y − U b‖²`: a component with σ = 0."""


class Solution(NamedTuple):
    shrunk: Floats
    """`V^H ŝ` as (planes, n, lanes)."""
    inverse: Floats
    """`1 / (σ² + λ)` as (n, lanes), and 0 where that is 1/0."""
    noise_variance: Floats
    """`RSS / (N − dof)`; NaN where nothing is left to estimate it from."""
    freedom: Floats
    """`N − dof`."""


def planes(array: Array) -> Floats:
    """The real part, and the imaginary part if there is one, along a new first axis."""
    parts = [array.real, array.imag] if array.dtype.kind == "c" else [array]
    return np.array(parts, order="C")


def from_planes(stack: Floats) -> Array:
    joined: Array = stack[0] + 1j * stack[1] if len(stack) == 2 else stack[0]
    return joined


def on_planes(matrix: Array) -> Floats:
    """The real matrices that do to stacked planes what `matrix` does to vectors."""
    if matrix.dtype.kind != "c":
        return matrix
    top = np.concatenate([matrix.real, -matrix.imag], axis=-1)
    return np.concatenate([top, np.concatenate([matrix.imag, matrix.real], axis=-1)], axis=-2)


def squared(array: Array) -> Floats:
    magnitudes: Floats = array.real**2 + array.imag**2
    return magnitudes


def above_rounding(singular: Floats, scale: Floats | float) -> Array:
    """Which singular values rounding could not have made, in a matrix of norm `scale`."""
    return singular > 8 * EPS * np.sqrt(singular.shape[-1]) * scale


def gather(
    singular: Floats, kept: Array, projection: Array, residual: Floats, samples: Floats
) -> Spectrum:
    """The spectrum of `projection` (bases, n, targets), with the components not `kept` in r0."""
    n = singular.shape[1]
    residual = residual + (squared(projection) * ~kept[..., None]).sum(axis=1)
    # With as many components as samples the fit is perfect, whatever rounding left over.
    residual[kept.sum(axis=1) >= samples] = 0
    by_lane = (projection * kept[..., None]).transpose(1, 0, 2).reshape(n, residual.size)
    power = np.empty((n + 1, residual.size))
    power[:n], power[n] = squared(by_lane), residual.ravel()
    return Spectrum(singular * kept, samples, planes(by_lane), power)


def solve(spectrum: Spectrum, penalty: Floats) -> Solution:
    """Solve each lane at its own λ."""
    n, lanes = spectrum.singular.shape[1], len(penalty)
    solution = Solution(
        empty_lanes(len(spectrum.projection) * n, lanes).reshape(-1, n, lanes),
        empty_lanes(n, lanes),
        np.empty(lanes),
        np.empty(lanes),
    )
    _solve(*spectrum, penalty, *solution)
    return solution


@kernel
def _solve(
    singular: Floats,
    samples: Floats,
    projection: Floats,
    power: Floats,
    penalty: Floats,
    shrunk: Floats,
    inverse: Floats,
    noise_variance: Floats,
    freedom: Floats,
) -> None:
    bases, n = singular.shape
    shared = len(penalty) // bases
    for basis in range(bases):
        rank = 0
        for k in range(n):
            rank += int(singular[basis, k] > 0)
        for first in range(basis * shared, (basis + 1) * shared, STRIP):
            strip = slice(first, min(first + STRIP, (basis + 1) * shared))
            lam, rss, free = penalty[strip], noise_variance[strip], freedom[strip]
            residual = power[n, strip]
            for lane in range(len(lam)):
                rss[lane] = residual[lane]
                # N − rank + Σ f: unlike N − Σ (1 − f), this cannot cancel.
                free[lane] = samples[basis] - rank
            for k in range(n):
                sigma = singular[basis, k]
                inv, energy = inverse[k, strip], power[k, strip]
                counts = 1.0 if k < rank else 0.0
                for lane in range(len(lam)):
                    total = sigma * sigma + lam[lane]
                    inv[lane] = 1 / total if total > 0 else 0.0
                    f = lam[lane] * inv[lane]
                    rss[lane] += f * f * energy[lane]
                    free[lane] += f * counts
                for plane in range(len(projection)):
                    b, out = projection[plane, k, strip], shrunk[plane, k, strip]
                    for lane in range(len(lam)):
                        out[lane] = sigma * inv[lane] * b[lane]
            for lane in range(len(lam)):
                rss[lane] = rss[lane] / free[lane] if free[lane] > 0 else np.nan
