"""The singular values of A and `U^H Y`, without forming U or V.

That is all a rule for λ needs, and on small matrices it costs a fraction of a LAPACK SVD. The
method is Golub and Kahan's (1965): reflections to a bidiagonal, then the shifted QR iteration.
"""

import math

from streamreg._simd import LANES, get, load, packed, packs, store, total, where
from streamreg._simd.jit import abs2, bare, unsigned
from streamreg.core.types import Array, Floats
from streamreg.linalg.householder import reflection
from streamreg.linalg.padded import add_multiple, copy, inner, load_from, zeros
from streamreg.linalg.spectrum import EPS

_DECOUPLED = 1e-7  # λ is wanted to six digits
_MOST_SWEEPS = 60
_LAG = 2  # rows between a sweep and the one that follows it

_Bulge = tuple[float, float, float, float]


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
            for i in range(unsigned(j), unsigned(size)):
                products = products + table[i, j].conjugate() * load(table[i], k)
            store(sums, k, products)
        target, scale = reflection(sums[j].real, top[j])
        diagonal[j] = target
        head = top[j] - target
        for k in packs(0, width):
            old = load_from(top, k, j + 1)
            shift = scale * (load_from(sums, k, j + 1) - target * old)
            store(sums, k, shift)
            store(top, k, old - head * shift)
        if j == size - 1:
            return
        copy(top, mirror, size)
        above[j + 1], scale = reflection(inner(mirror, mirror, size).real, top[j + 1])
        mirror[j + 1] -= above[j + 1]
        below = range(unsigned(j + 1), unsigned(size))
        for i in below:
            row = table[i]
            entry = row[unsigned(j)]
            products = zeros(top)
            for k in packs(j + 1, width):
                reflected = load(row, k) - entry * load(sums, k)
                store(row, k, reflected)
                products = products + reflected * load(mirror, k).conjugate()
            row[j] = -scale * total(products)
        for i in below:
            add_multiple(table[i], table[i, j], mirror, j + 1, size)


@bare
def _rotate(table: Array, i: int, j: int, cos: float, sin: float) -> None:
    """Rotate the targets' entries in two rows."""
    one = table[i]
    other = table[j]
    for k in range(unsigned(len(table)), unsigned(len(one))):
        a = one[k]
        b = other[k]
        one[k] = cos * a + sin * b
        other[k] = cos * b - sin * a


@bare
def _usable(a: float, b: float, least: float) -> tuple[float, float]:
    """`a`, raised far below rounding error if (a, b) is too short to rotate by, and `a² + b²`."""
    energy = a * a + b * b
    while energy < least * least:  # an `if` would become a selection, which all else waits for
        a = 2 * abs(a) + 2 * least
        energy = a * a + b * b
    return a, energy


@bare
def _chase(
    d: Floats, e: Floats, table: Array, i: int, low: int, high: int, bulge: _Bulge
) -> _Bulge:
    """Move a bulge past row i. In place of one, row `low` is given the shift."""
    f, g, here, beside = bulge
    if i == low:
        f = d[low] ** 2 - f
        g = d[low] * e[low + 1]
        here = d[low]
        beside = e[low + 1]
    # The columns are rotated by (f, g) and the rows by (p, q). Both are normalised last, so that
    # neither waits for the other's root.
    f, columns = _usable(f, g, 1e-50)
    p = f * here + g * beside
    q = g * d[i + 1]
    r = f * beside - g * here
    s = f * d[i + 1]
    p, rows = _usable(p, q, 1e-125)
    width = math.sqrt(columns)
    height = math.sqrt(rows)
    share = 1 / rows
    narrow = width * (1 / columns)
    after = e[i + 2] if i + 1 < high else 0.0
    d[i] = height * narrow
    e[i] = width if i > low else 0.0
    cos = p * share * height
    sin = q * share * height
    e[i + 1] = f = cos * (r * narrow) + sin * (s * narrow)
    d[i + 1] = here = cos * (s * narrow) - sin * (r * narrow)
    _rotate(table, i, i + 1, cos, sin)
    return f, sin * after, here, cos * after


@bare
def _sweep(d: Floats, e: Floats, table: Array, low: int, high: int, twice: bool) -> None:
    """A step of the QR iteration with Wilkinson's shift, on rows `low` to `high`.

    A step waits on its own roots and quotients, so a second, with the last two rows' other
    eigenvalue for its shift, can follow close behind at little cost.
    """
    before = e[high - 1] if high - 1 > low else 0.0
    last = d[high] ** 2 + e[high] ** 2
    coupling = d[high - 1] * e[high]
    gap = (d[high - 1] ** 2 + before**2 - last) / 2
    reach = gap + math.copysign(math.sqrt(gap**2 + coupling**2), gap)
    leader = (last - coupling**2 / reach, 0.0, 0.0, 0.0)
    follower = (last + reach, 0.0, 0.0, 0.0)
    for i in range(low, high + _LAG * twice):
        if i < high:
            leader = _chase(d, e, table, i, low, high, leader)
        if twice and i >= low + _LAG:
            follower = _chase(d, e, table, i - _LAG, low, high, follower)


@bare
def _clear_row(d: Floats, e: Floats, table: Array, row: int, high: int) -> None:
    """Rotate away the one entry of a row whose diagonal is zero."""
    stray = e[row + 1]
    e[row + 1] = 0.0
    for i in range(row + 1, high + 1):
        pivot, energy = _usable(d[i], stray, 1e-125)
        d[i] = math.sqrt(energy)
        cos = pivot / d[i]
        sin = stray / d[i]
        _rotate(table, i, row, cos, sin)
        if i < high:
            stray = -sin * e[i + 1]
            e[i + 1] = cos * e[i + 1]


@bare
def decompose(table: Array, singular: Floats, power: Floats, reals: Floats, spare: Array) -> None:
    """Fill in σ, falling, and `|U^H Y|²`, for a padded `table` with `[A Y]` in its last rows.

    A is square, of norm near 1 and as large as `singular`, and ends on the table's diagonal. The
    table is overwritten, as are two padded rows each of `reals` and `spare`.
    """
    size = len(table)
    d = reals[0]
    e = reals[1]
    first = size - len(singular)
    _bidiagonalise(table, first, d, e, spare[0], spare[1])
    for high in range(size - 1, first, -1):
        for sweep in range(_MOST_SWEEPS):
            low = high
            while low > first:
                before = abs(d[unsigned(low - 1)])
                here = abs(d[unsigned(low)])
                if abs(e[unsigned(low)]) <= EPS + _DECOUPLED * min(before, here):
                    break
                if before <= EPS:
                    _clear_row(d, e, table, low - 1, high)
                    break
                low -= 1
            if low == high:
                break
            _sweep(d, e, table, low, high, high - low > 4 and sweep < 5)
    for j in range(len(d)):
        d[j] = abs(d[j]) if first <= j < size else -1.0
    for j in range(first, size):
        before = packed(0.0)
        for k in packs(first, size):
            others = load(d, k)
            ahead = (others > d[j]) | ((others == d[j]) & (get(LANES) < j - k))
            before += where(ahead, 1.0, 0.0)
        place = int(total(before))
        singular[place] = d[j]
        for t in range(power.shape[1]):
            power[place, t] = abs2(table[j, size + t])
