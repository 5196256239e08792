"""The SVDs of many small matrices at once, one in each lane, by Golub and Kahan's method."""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd import (
    WIDTH,
    Pack,
    aligned,
    by_planes,
    cells,
    get,
    greatest,
    least,
    packed,
    put,
    where,
)
from streamreg._simd.jit import abs2, bare, kernel
from streamreg.core.types import Array, Floats
from streamreg.linalg.householder import reflection
from streamreg.linalg.spectrum import EPS, from_planes, planes

_LARGEST = 200  # beyond this a pack outgrows the caches, and LAPACK is as fast
_TINY = 1e-280


class Decomposed(NamedTuple):
    """Cells, for each pack."""

    singular: Floats
    """σ, falling."""
    right: Array
    """V."""
    projected: Array
    """`U^H Y`, as (targets, n)."""


class _Block(NamedTuple):
    """What a sweep works on."""

    low: int
    high: int
    """The columns between which some lane is unfinished."""
    start: Pack
    """Of each lane's last coupled block."""
    shift: Pack


def decompose(tables: Array, skip: int, count: int) -> Decomposed:
    """Of the first `count` lanes of `[A Y]`, as (packs, rows, columns, WIDTH), which are spoiled.

    The first `skip` rows and columns are left alone. The rest of A is square, of entries near 1.
    """
    packs, size, width, _ = tables.shape
    n = size - skip
    out = Decomposed(
        aligned(packs, n, WIDTH),
        aligned(packs, n, n, WIDTH, dtype=tables.dtype),
        aligned(packs, width - size, n, WIDTH, dtype=tables.dtype),
    )
    if n <= min(12 + 24 * count, _LARGEST):
        _decompose(tables, skip, *out)
        return out
    for pack in range(packs):
        lanes = slice(count - pack * WIDTH)
        table = from_planes(by_planes(tables)[pack, skip:, skip:, :, lanes].transpose(2, 3, 0, 1))
        left, singular, right_h = np.linalg.svd(table[..., :n])
        parts = singular, right_h.conj().mT, table[..., n:].mT @ left.conj()
        for array, part in zip(out, parts, strict=True):
            array[pack] = 0
            by_planes(array)[pack, ..., lanes] = np.moveaxis(planes(part), (0, 1), (-2, -1))
    return out


@kernel
def _decompose(tables: Array, skip: int, singular: Floats, right: Array, projected: Array) -> None:
    n = singular.shape[1]
    targets = projected.shape[1]
    vectors = cells((n + targets) * n, tables.dtype).reshape(-1, n, WIDTH)
    v = vectors[:n]
    b = vectors[n:]
    reflector = cells(n, tables.dtype)
    d = cells(n)
    e = cells(n + 1)
    order = cells(n)
    of_columns = cells(2 * n)
    of_rows = cells(2 * n)
    for pack in range(len(tables)):
        table = tables[pack]
        _bidiagonalise(table, skip, d, e, v, reflector)
        norm = packed(0.0)
        for k in range(n):
            norm = max(norm, max(abs(get(d, k)), abs(get(e, k))))
            for target in range(targets):
                put(b, target, k, get(table, skip + k, skip + n + target))
        for _ in range(30 * n):
            start, end, shift = _unfinished(d, e, EPS * norm)
            low = int(least(start))
            high = int(greatest(end))
            if low >= high:
                break
            _sweep(d, e, _Block(low, high, start, shift), EPS * norm, of_columns, of_rows)
            _rotate(v, of_columns, low, high)
            _rotate(b, of_rows, low, high)
        for k in range(n):
            sigma = abs(get(d, k))
            place = packed(0.0)
            for j in range(n):
                other = abs(get(d, j))
                place += where(other >= sigma if j < k else other > sigma, 1.0, 0.0)
            put(order, k, place)
            for target in range(targets):
                put(b, target, k, get(b, target, k) * where(get(d, k) < 0, -1.0, 1.0))
            put(e, k, sigma)
        _permute(e[:n].reshape(1, n, WIDTH), order, singular[pack : pack + 1])
        _permute(v.view(np.float64), order, right[pack].view(np.float64))
        _permute(b.view(np.float64), order, projected[pack].view(np.float64))


@bare
def _make_reflector(reflector: Array, first: int) -> tuple[Pack, Pack]:
    """Turn x, from `first` on, into the v of its `reflection`, and return that."""
    energy = packed(0.0)
    lead = get(reflector, first)
    for k in range(first, len(reflector)):
        energy += abs2(get(reflector, k))
    target, scale = reflection(energy, lead)
    put(reflector, first, lead - target)
    return target, scale


@bare
def _bidiagonalise(
    table: Array, skip: int, d: Floats, e: Floats, right: Array, reflector: Array
) -> None:
    """Reflect from both sides, onto a real diagonal `d`, with `e[j]` above `d[j]`."""
    n = len(d)
    for i in range(n):
        for k in range(n):
            put(right, i, k, 1.0 if i == k else 0.0)
    put(e, 0, 0.0)
    put(e, n, 0.0)
    for j in range(n):
        for i in range(j, n):
            put(reflector, i, get(table, skip + i, skip + j))
        target, scale = _make_reflector(reflector, j)
        put(d, j, target)
        for c in range(skip + j + 1, table.shape[1]):
            dot = 0.0
            for i in range(j, n):
                dot += get(reflector, i).conjugate() * get(table, skip + i, c)
            dot *= scale
            for i in range(j, n):
                put(table, skip + i, c, get(table, skip + i, c) - get(reflector, i) * dot)
        if j == n - 1:
            return
        for k in range(j + 1, n):
            put(reflector, k, get(table, skip + j, skip + k))
        target, scale = _make_reflector(reflector, j + 1)
        put(e, j + 1, target)
        # The table's remaining rows, and then V's: its first never changes.
        for i in range(j + 1, 2 * n - 1):
            row = table[skip + i, skip:] if i < n else right[i + 1 - n]
            dot = 0.0
            for k in range(j + 1, n):
                dot += get(row, k) * get(reflector, k).conjugate()
            dot *= scale
            for k in range(j + 1, n):
                put(row, k, get(row, k) - dot * get(reflector, k))


@bare
def _unfinished(d: Floats, e: Floats, negligible: Pack) -> tuple[Pack, Pack, Pack]:
    """Where each lane's last coupled block starts and ends, and Wilkinson's shift for it."""
    low = packed(len(d))
    high = packed(0.0)
    start = packed(0.0)
    smallest = abs(get(d, 0))
    before = upper = coupling = lower = packed(0.0)
    singular = smallest < 0
    for i in range(1, len(d)):
        coupled = abs(get(e, i)) > negligible
        put(e, i, where(coupled, get(e, i), 0.0))
        start = where(coupled, start, i)
        smallest = where(coupled, min(smallest, abs(get(d, i))), abs(get(d, i)))
        low = where(coupled, start, low)
        high = where(coupled, i, high)
        before = where(coupled, get(e, i - 1), before)
        upper = where(coupled, get(d, i - 1), upper)
        coupling = where(coupled, get(e, i), coupling)
        lower = where(coupled, get(d, i), lower)
        singular = where(coupled, smallest <= 4 * negligible, singular)
    last = lower * lower + coupling * coupling
    cross = upper * coupling
    gap = (upper * upper + before * before - last) * 0.5
    root = math.sqrt(gap * gap + cross * cross)
    shift = last - cross * cross / (gap + where(gap < 0, -root, root))
    # A zero on the diagonal stops a shifted sweep, but one with no shift moves it to the end.
    return low, high, where(singular | (root == 0), 0.0, shift)


@bare
def _givens(a: Pack, b: Pack) -> tuple[Pack, Pack, Pack]:
    energy = a * a + b * b
    # The root and the reciprocal do not wait for each other.
    norm = math.sqrt(energy)
    inverse = 1 / energy
    live = energy > _TINY
    cos = where(live, a * inverse * norm, 1.0)
    sin = where(live, b * inverse * norm, 0.0)
    return cos, sin, where(live, norm, a)


@bare
def _sweep(
    d: Floats, e: Floats, block: _Block, negligible: Pack, right: Floats, left: Floats
) -> None:
    """One step of the QR iteration. `right` and `left` get each rotation's cosine and sine."""
    low, high, start, shift = block
    f = get(e, low)
    g = packed(0.0)
    here = get(d, low)
    beside = get(e, low + 1)
    for i in range(low, high):
        # Where no bulge comes down from above, a new one starts. Blocks above a lane's last wait.
        fresh = abs(f) + abs(g) <= negligible
        scale = where(shift == 0, 1.0, here)
        waits = start > i
        a = where(fresh, here * scale - shift, f)
        b = where(fresh, beside * scale, g)
        cos, sin, norm = _givens(where(waits, 1.0, a), where(waits, 0.0, b))
        put(e, i, where(waits, f, where(fresh, 0.0, norm)))
        put(right, 2 * i, cos)
        put(right, 2 * i + 1, sin)
        f = cos * here + sin * beside
        beside = cos * beside - sin * here
        g = sin * get(d, i + 1)
        here = cos * get(d, i + 1)
        cos, sin, norm = _givens(f, g)
        put(d, i, norm)
        put(left, 2 * i, cos)
        put(left, 2 * i + 1, sin)
        f = cos * beside + sin * here
        here = cos * here - sin * beside
        g = sin * get(e, i + 2)
        beside = cos * get(e, i + 2)
    put(e, high, f)
    put(d, high, here)


@bare
def _rotate(rows: Array, turns: Floats, low: int, high: int) -> None:
    """Apply a sweep's rotations along each row."""
    for row in range(len(rows)):
        carried = get(rows, row, low)
        for i in range(low, high):
            cos = get(turns, 2 * i)
            sin = get(turns, 2 * i + 1)
            following = get(rows, row, i + 1)
            put(rows, row, i, cos * carried + sin * following)
            carried = cos * following - sin * carried
        put(rows, row, high, carried)


@bare
def _permute(rows: Floats, order: Floats, out: Floats) -> None:
    """Move each lane's columns to their places. The last axis is a cell's real numbers."""
    for k in range(len(order)):
        for lane in range(WIDTH):
            place = np.uint64(order[k, lane])
            for row in range(len(rows)):
                out[row, place, lane] = rows[row, k, lane]
                if rows.shape[2] > WIDTH:
                    out[row, place, WIDTH + lane] = rows[row, k, WIDTH + lane]
