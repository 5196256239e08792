"""The SVDs of many small matrices at once, one in each lane."""

import math

import numpy as np

from streamreg._jit import abs2, bare, lean_entry
from streamreg._types import Array
from streamreg.factor.spectrum import from_planes, planes
from streamreg.packs import WIDTH, by_planes, get, packed, put, some, where

_ORTHOGONAL = 1e-14  # the cosine between two rows that are done
_NEGLIGIBLE = 1e-31  # of a row's energy beside another's: rounding error
_MOST_SWEEPS = 40
_LARGEST = 40  # beyond this a pack outgrows the cache, and LAPACK is faster


def diagonalise(factors: Array, skip: int, count: int) -> None:
    """Turn the first `count` lanes of `[R, Q^H Y]` into `[diag(σ) V^H, U^H Y]`, with σ falling.

    `factors` is (packs, rows, columns, WIDTH). Its first `skip` rows and columns are left out.
    """
    size = factors.shape[1]
    if size - skip <= min(6 + 3 * count, _LARGEST):
        _rotate_all(factors, skip)
        return
    for pack, cell in enumerate(by_planes(factors)):
        tables = cell[skip:, skip:, :, : count - pack * WIDTH].transpose(2, 3, 0, 1)
        whole = from_planes(tables)
        left, singular, right_h = np.linalg.svd(whole[..., : size - skip])
        parts = singular[..., None] * right_h, left.conj().mT @ whole[..., size - skip :]
        tables[:] = planes(np.concatenate(parts, axis=2))


@lean_entry
def _rotate_all(factors: Array, skip: int) -> None:
    for pack in range(len(factors)):
        factor = factors[pack]
        for _ in range(_MOST_SWEEPS):
            turned = False
            for upper in range(skip, len(factor) - 1):
                for lower in range(upper + 1, len(factor)):
                    turned |= _rotate(factor, upper, lower, skip)
            if not turned:
                break


@bare
def _rotate(factor: Array, upper: int, lower: int, skip: int) -> bool:
    """Make two rows orthogonal, with the longer on top. Returns whether there was work to do."""
    top, bottom, overlap = packed(0.0), packed(0.0), 0.0
    for c in range(skip, len(factor)):
        x, y = get(factor, upper, c), get(factor, lower, c)
        top, bottom, overlap = top + abs2(x), bottom + abs2(y), overlap + x * y.conjugate()
    shared, swap = abs2(overlap), bottom > top * (1 + _ORTHOGONAL)
    oblique = (shared > _ORTHOGONAL**2 * top * bottom) & (
        min(top, bottom) > _NEGLIGIBLE * max(top, bottom) + 1e-100
    )
    if not some(oblique | swap):
        return False
    gap = (top - bottom) * 0.5
    run = abs(gap) + math.sqrt(gap * gap + shared)
    scale = 1 / math.sqrt(run * run + shared)
    cos = where(oblique, run * scale, 1.0)
    sin = where(oblique, overlap * where(gap < 0, -scale, scale), 0.0)
    for c in range(skip, factor.shape[1]):
        x, y = get(factor, upper, c), get(factor, lower, c)
        x, y = cos * x + sin * y, cos * y - sin.conjugate() * x
        put(factor, upper, c, where(swap, y, x))
        put(factor, lower, c, where(swap, x, y))
    return True
