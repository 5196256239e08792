"""The singular values of A and the vector `U^H y`, without forming U or V.

That is all a rule for λ needs, and on small matrices it costs a fraction of a LAPACK SVD.
"""

import math

from streamreg._jit import abs2, bare, bare_sum, unsigned
from streamreg._types import Array, Floats
from streamreg.factor.spectrum import EPS

_DECOUPLED = 1e-9  # λ is wanted to six digits
_MOST_SWEEPS = 60


@bare_sum
def _bidiagonalise(table: Array, diagonal: Floats, above: Floats, spare: Array) -> None:
    """Reflect from both sides, onto real entries. `above[j]` is in column j."""
    n = len(table)
    for j in range(n):
        # Loops start early enough to fill whole vectors. `spare` is 0 in the columns this adds.
        columns = range(unsigned(max(n - (n - j + 6) // 8 * 8, 0)), unsigned(n))
        energy = 0.0
        for i in range(j, n):
            energy += abs2(table[i, j])
        diagonal[j] = target = -math.copysign(math.sqrt(energy), table[j, j].real)
        if energy > 1e-200:
            scale = 1 / (energy - target * table[j, j])
            table[j, j] -= target
            last = 0 * scale
            for k in range(n):
                spare[k] = 0.0
            for i in range(j, n):
                entry = table[i, j].conjugate() * scale
                last += entry * table[i, n]
                for k in columns:
                    spare[k] += entry * table[i, k]
            for k in range(j + 1):
                spare[k] = 0.0
            for i in range(j, n):
                entry = table[i, j]
                table[i, n] -= entry * last
                for k in columns:
                    table[i, k] -= entry * spare[k]
        if j == n - 1:
            return
        energy = 0.0
        for k in range(n):
            spare[k] = table[j, k] if k > j else 0.0
        for k in range(n):
            energy += abs2(spare[k])
        above[j + 1] = target = -math.copysign(math.sqrt(energy), spare[j + 1].real)
        if energy > 1e-200:
            scale = 1 / (energy - target * spare[j + 1])
            spare[j + 1] -= target
            for i in range(j + 1, n):
                dot = 0 * scale
                for k in columns:
                    dot += table[i, k] * spare[k].conjugate()
                dot *= scale
                for k in columns:
                    table[i, k] -= dot * spare[k]


@bare
def _givens(a: float, b: float) -> tuple[float, float, float]:
    energy = a * a + b * b
    if energy < 1e-290:
        return 1.0, 0.0, a
    # The root and the reciprocal do not wait for each other.
    norm, inverse = math.sqrt(energy), 1 / energy
    return a * inverse * norm, b * inverse * norm, norm


@bare
def _sweep(d: Floats, e: Floats, b: Array, low: int, high: int) -> None:
    """One step of the QR iteration with Wilkinson's shift, on rows `low` to `high`."""
    before = e[high - 1] if high - 1 > low else 0.0
    last, coupling = d[high] ** 2 + e[high] ** 2, d[high - 1] * e[high]
    gap = (d[high - 1] ** 2 + before**2 - last) / 2
    shift = last - coupling**2 / (gap + math.copysign(math.sqrt(gap**2 + coupling**2), gap))
    f, g = d[low] ** 2 - shift, d[low] * e[low + 1]
    here, beside = d[low], e[low + 1]
    for i in range(low, high):
        # The second rotation's angle needs no norm of the first, so both are found at once.
        second = f * here + g * beside, g * d[i + 1]
        cos, sin, e[i] = _givens(f, g)
        f, beside = cos * here + sin * beside, cos * beside - sin * here
        g, here = sin * d[i + 1], cos * d[i + 1]
        cos, sin, _ = _givens(*second) if e[i] > 1e-100 else _givens(f, g)
        d[i] = cos * f + sin * g
        f, here = cos * beside + sin * here, cos * here - sin * beside
        beside = e[i + 2] if i + 1 < high else 0.0
        g, beside = sin * beside, cos * beside
        b[i], b[i + 1] = cos * b[i] + sin * b[i + 1], cos * b[i + 1] - sin * b[i]
    e[low], e[high], d[high] = 0.0, f, here


@bare
def _clear_row(d: Floats, e: Floats, b: Array, row: int, high: int) -> None:
    """Rotate away the one entry of a row whose diagonal is zero."""
    stray, e[row + 1] = e[row + 1], 0.0
    for i in range(row + 1, high + 1):
        cos, sin, d[i] = _givens(d[i], stray)
        b[i], b[row] = cos * b[i] + sin * b[row], cos * b[row] - sin * b[i]
        if i < high:
            stray, e[i + 1] = -sin * e[i + 1], cos * e[i + 1]


@bare
def decompose(table: Array, singular: Floats, power: Floats, above: Floats, b: Array) -> None:
    """Fill in σ, falling, and `|U^H y|²` for `table = [A y]`, with A square and of norm near 1.

    The other arrays are overwritten; `b` is as long as a row.
    """
    n, d, e = len(table), singular, above
    _bidiagonalise(table, d, e, b)
    for j in range(n):
        b[j] = table[j, n]
    for high in range(n - 1, 0, -1):
        for _ in range(_MOST_SWEEPS):
            low = high
            while low > 0 and abs(e[low]) > EPS + _DECOUPLED * min(abs(d[low - 1]), abs(d[low])):
                if abs(d[low - 1]) <= EPS:
                    _clear_row(d, e, b, low - 1, high)
                    break
                low -= 1
            if low == high:
                break
            _sweep(d, e, b, low, high)
    for j in range(n):
        sigma, place = abs(d[j]), j
        while place > 0 and singular[place - 1] < sigma:
            singular[place], power[place] = singular[place - 1], power[place - 1]
            place -= 1
        singular[place], power[place] = sigma, abs2(b[j])
