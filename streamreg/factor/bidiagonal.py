"""The singular values of A and `U^H Y`, without forming U or V.

That is all a rule for λ needs, and on small matrices it costs a fraction of a LAWIDTH SVD.
"""

import math

from streamreg._jit import abs2, bare, unsigned
from streamreg._types import Array, Floats
from streamreg.factor.padded import (
    add_multiple,
    copy,
    inner,
    load_from,
    packs,
    zeros,
)
from streamreg.factor.spectrum import EPS
from streamreg.packs import load, store, total

_DECOUPLED = 1e-7  # λ is wanted to six digits
_MOST_SWEEPS = 60
_LAG = 2  # rows between a sweep and the one that follows it

_Bulge = tuple[float, float, float, float]


@bare
def _reflection(energy: float, head: complex) -> tuple[float, complex]:
    """The real entry that a vector is reflected onto, and the reflection's scale."""
    target = -math.copysign(math.sqrt(energy), head.real)
    gap = energy - target * head
    return target, gap.conjugate() * (1 / abs2(gap) if energy > 1e-140 else 0.0)


@bare
def _bidiagonalise(
    table: Array, first: int, diagonal: Floats, above: Floats, sums: Array, mirror: Array
) -> None:
    """Reflect from both sides, onto real entries. `above[j]` is in column j."""
    size, width = table.shape
    for j in range(first, size):
        top = table[j]
        # Column j times each column, which gives its own energy too.
        for k in packs(j, width):
            products = zeros(top)
            for i in range(size - 1, j - 1, -1):
                products = products + table[i, j].conjugate() * load(table[i], k)
            store(sums, k, products)
        target, scale = _reflection(sums[j].real, top[j])
        diagonal[j], head = target, top[j] - target
        for k in packs(0, width):
            old = load_from(top, k, j + 1)
            shift = scale * (load_from(sums, k, j + 1) - target * old)
            store(sums, k, shift)
            store(top, k, old - head * shift)
        if j == size - 1:
            return
        copy(top, mirror, size)
        above[j + 1], scale = _reflection(inner(mirror, mirror, size).real, top[j + 1])
        mirror[j + 1] -= above[j + 1]
        for i in range(j + 1, size):
            row, entry, products = table[i], table[i, j], zeros(top)
            for k in packs(j + 1, width):
                reflected = load(row, k) - entry * load(sums, k)
                store(row, k, reflected)
                products = products + reflected * load(mirror, k).conjugate()
            row[j] = -scale * total(products)
        for i in range(j + 1, size):
            add_multiple(table[i], table[i, j], mirror, j + 1, size)


@bare
def _rotate(table: Array, i: int, j: int, cos: float, sin: float) -> None:
    """Rotate the targets' entries in two rows."""
    one, other = table[i], table[j]
    for k in packs(len(table), len(one)):
        a, b = load(one, k), load(other, k)
        store(one, k, cos * a + sin * b)
        store(other, k, cos * b - sin * a)


@bare
def _givens(a: float, b: float) -> tuple[float, float, float]:
    energy = a * a + b * b
    if energy < 1e-290:
        return 1.0, 0.0, a
    # The root and the reciprocal do not wait for each other.
    norm, inverse = math.sqrt(energy), 1 / energy
    return a * inverse * norm, b * inverse * norm, norm


@bare
def _chase(
    d: Floats, e: Floats, table: Array, i: int, low: int, high: int, bulge: _Bulge
) -> _Bulge:
    """Move a bulge past row i. In place of one, row `low` is given the shift."""
    f, g, here, beside = bulge
    if i == low:
        f, g, here, beside = d[low] ** 2 - f, d[low] * e[low + 1], d[low], e[low + 1]
    # The second rotation's angle needs no norm of the first, so both are found at once.
    second = f * here + g * beside, g * d[i + 1]
    cos, sin, norm = _givens(f, g)
    f, beside = cos * here + sin * beside, cos * beside - sin * here
    g, here = sin * d[i + 1], cos * d[i + 1]
    cos, sin, _ = _givens(*second) if norm > 1e-100 else _givens(f, g)
    d[i], e[i] = cos * f + sin * g, norm if i > low else 0.0
    e[i + 1], d[i + 1] = f, here = cos * beside + sin * here, cos * here - sin * beside
    beside = e[i + 2] if i + 1 < high else 0.0
    _rotate(table, i, i + 1, cos, sin)
    return f, sin * beside, here, cos * beside


@bare
def _sweep(d: Floats, e: Floats, table: Array, low: int, high: int, twice: bool) -> None:
    """A step of the QR iteration with Wilkinson's shift, on rows `low` to `high`.

    A step waits on its own roots and quotients, so a second, with the last two rows' other
    eigenvalue for its shift, can follow close behind at little cost.
    """
    before = e[high - 1] if high - 1 > low else 0.0
    last, coupling = d[high] ** 2 + e[high] ** 2, d[high - 1] * e[high]
    gap = (d[high - 1] ** 2 + before**2 - last) / 2
    reach = gap + math.copysign(math.sqrt(gap**2 + coupling**2), gap)
    leader, follower = (last - coupling**2 / reach, 0.0, 0.0, 0.0), (last + reach, 0.0, 0.0, 0.0)
    for i in range(low, high + _LAG * twice):
        if i < high:
            leader = _chase(d, e, table, i, low, high, leader)
        if twice and i >= low + _LAG:
            follower = _chase(d, e, table, i - _LAG, low, high, follower)


@bare
def _clear_row(d: Floats, e: Floats, table: Array, row: int, high: int) -> None:
    """Rotate away the one entry of a row whose diagonal is zero."""
    stray, e[row + 1] = e[row + 1], 0.0
    for i in range(row + 1, high + 1):
        cos, sin, d[i] = _givens(d[i], stray)
        _rotate(table, i, row, cos, sin)
        if i < high:
            stray, e[i + 1] = -sin * e[i + 1], cos * e[i + 1]


@bare
def decompose(table: Array, singular: Floats, power: Floats, reals: Floats, spare: Array) -> None:
    """Fill in σ, falling, and `|U^H Y|²`, for a padded `table` that ends in `[A Y]`.

    A is square, of norm near 1, and as large as `singular`. The table is overwritten, as are two
    rows each of `reals` and `spare`.
    """
    size, d, e = len(table), reals[0], reals[1]
    first = size - len(singular)
    _bidiagonalise(table, first, d, e, spare[0], spare[1])
    for high in range(size - 1, first, -1):
        for sweep in range(_MOST_SWEEPS):
            low = high
            while low > first:
                before = abs(d[low - 1])
                if abs(e[low]) <= EPS + _DECOUPLED * min(before, abs(d[low])):
                    break
                if before <= EPS:
                    _clear_row(d, e, table, low - 1, high)
                    break
                low -= 1
            if low == high:
                break
            _sweep(d, e, table, low, high, high - low > 4 and sweep < 5)
    for j in range(first, size):
        sigma, place = abs(d[j]), 0
        for k in range(unsigned(first), unsigned(size)):
            place += (abs(d[k]) > sigma) | ((abs(d[k]) == sigma) & (k < unsigned(j)))
        singular[place] = sigma
        for t in range(power.shape[1]):
            power[place, t] = abs2(table[j, size + t])
