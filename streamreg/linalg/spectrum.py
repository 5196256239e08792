"""Least-squares problems in the coordinates of their SVD, where any λ costs O(n).

With `A = U diag(σ) V^H`, `b = U^H y` and `f = λ / (σ² + λ)`, the amplitudes are
`V diag(σ / (σ² + λ)) b`. A complex array is held as two real *planes*, so that one real kernel
serves both kinds of data.
"""

from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH, Pack, aligned, cells, get, load, packed, put, store, where
from streamreg._simd.jit import bare, kernel
from streamreg.core.types import Array, Floats

EPS = float(np.finfo(float).eps)
ROUNDING = 8 * EPS
"""Times √n, how far rounding may move the singular values of a matrix of norm 1."""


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


def squared(array: Array) -> Floats:
    magnitudes: Floats = array.real**2 + array.imag**2
    return magnitudes


def above_rounding(singular: Floats, scale: Floats | float) -> Array:
    """Which singular values rounding could not have made, in a matrix of norm `scale`."""
    return singular > ROUNDING * np.sqrt(singular.shape[-1]) * scale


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
    power[:n] = squared(by_lane)
    power[n] = residual.ravel()
    return Spectrum(singular * kept, samples, planes(by_lane), power)


@bare
def load_bases(
    singular: Floats, samples: Floats, at: tuple[int, int], shared: int, out: Floats, spare: Floats
) -> Pack:
    """Fill cells with σ for a pack of lanes, of which each basis has `shared`. Returns their N."""
    basis = at[0] // shared
    last = (at[0] + min(at[1], WIDTH) - 1) // shared
    if basis == last:
        for k in range(len(out)):
            put(out, k, singular[basis, k])
        return packed(samples[basis])
    for lane in range(WIDTH):
        basis = (at[0] + (lane if lane < at[1] else 0)) // shared
        spare[0, lane] = samples[basis]
        for k in range(len(out)):
            out[k, lane] = singular[basis, k]
    return get(spare, 0)


def solve(spectrum: Spectrum, penalty: Floats) -> Solution:
    """Solve each lane at its own λ."""
    n = spectrum.singular.shape[1]
    lanes = len(penalty)
    shrunk = aligned(len(spectrum.projection), n, lanes)
    inverse = aligned(n, lanes)
    solution = Solution(shrunk, inverse, np.empty(lanes), np.empty(lanes))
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
    (bases, n) = singular.shape
    lanes = len(penalty)
    sigmas = cells(n)
    reciprocals = cells(n)
    solved = cells(len(shrunk) * n)
    counts = packed(0.0)
    for first in range(0, lanes, WIDTH):
        at = first, lanes - first
        if bases > 1 or first == 0:
            counts = load_bases(singular, samples, at, lanes // bases, sigmas, solved)
        noise, free = solve_pack(
            sigmas, counts, projection, power, at, load(penalty, at), solved, reciprocals
        )
        store(noise_variance, at, noise)
        store(freedom, at, free)
        for k in range(n):
            store(inverse, k, at, get(reciprocals, k))
            for plane in range(len(shrunk)):
                store(shrunk, plane, k, at, get(solved, k * len(shrunk) + plane))


@bare
def solve_pack(
    sigmas: Floats,
    samples: Pack,
    projection: Floats,
    power: Floats,
    at: tuple[int, int],
    lam: Pack,
    shrunk: Floats,
    inverse: Floats,
) -> tuple[Pack, Pack]:
    """A pack's `Solution`: fills in the first two fields as cells, and returns the others."""
    rss = load(power, len(sigmas), at)
    whole = samples
    shares = 0.0
    for k in range(len(sigmas)):
        sigma = get(sigmas, k)
        eigen = sigma * sigma + lam
        reciprocal = where(eigen > 0, 1 / eigen, 0.0)
        f = lam * reciprocal
        rss += f * f * load(power, k, at)
        # N − rank + Σ f: unlike N − Σ (1 − f), this cannot cancel.
        whole = where(sigma > 0, whole - 1, whole)
        shares = where(sigma > 0, shares + f, shares)
        put(inverse, k, reciprocal)
        for plane in range(len(projection)):
            b = load(projection, plane, k, at)
            put(shrunk, k * len(projection) + plane, sigma * reciprocal * b)
    freedom = whole + shares
    return where(freedom > 0, rss / freedom, np.nan), freedom
