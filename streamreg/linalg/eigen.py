"""Eigenvalues and eigenvectors of a small covariance, by reflections and the QL iteration.

That is Householder's reduction and the implicit QL method (Golub and Van Loan, Matrix Computations,
8.3). LAPACK takes about twice as long at these sizes, where a beamformer spends its time.

A complex row is handled as a real one of twice the length, with its `parts` interleaved: `c x` is
`c.real × x + c.imag × (j x)`.
"""

import math

import numpy as np

from streamreg._simd.jit import bare, shared_kernel
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import EPS

_LARGEST = 256  # rows; beyond this, LAPACK gains more from its blocks
_MOST_SWEEPS = 60
_NEGLIGIBLE = 1e-100


def eigen(matrix: Array) -> tuple[Floats, Array]:
    """The falling eigenvalues of a positive semidefinite matrix, and its eigenvectors as rows."""
    if len(matrix) > _LARGEST:
        values, columns = np.linalg.eigh(matrix)
        return np.maximum(values[::-1], 0), np.ascontiguousarray(columns.T[::-1])
    values, rows = diagonalise(np.ascontiguousarray(matrix).view(float))
    return values, rows.view(matrix.dtype)


@shared_kernel
def diagonalise(matrix: Floats) -> tuple[Floats, Floats]:
    """`eigen` on a real view of the matrix, (n, parts × n). The eigenvectors come in that form."""
    n, width = matrix.shape
    parts = width // n
    scale = 1e-300
    # Padded so that loops run over whole vectors and four rows at a time.
    rows = n + -n % 4
    columns = (n + -n % 4) * parts + 7 & -8
    raw = np.zeros((2 * rows + 3) * columns + 8)
    skip = -np.int64(raw.ctypes.data) % 64 // 8
    space = raw[skip : skip + len(raw) - 8].reshape(2 * rows + 3, columns)
    table = space[:rows]
    basis = space[rows : 2 * rows]
    spare = space[2 * rows :]
    for i in range(n):
        scale = max(scale, matrix[i, parts * i])
    for i in range(n):
        for k in range(width):
            table[i, k] = matrix[i, k] * (1 / scale)
    diagonal = np.empty(n)
    beside = np.zeros(n)
    _tridiagonalise(table, basis, parts, diagonal, beside, spare)
    _iterate(diagonal, beside, table)
    values = np.empty(n)
    vectors = np.empty((n, width))
    for i in range(n):
        place = 0
        for k in range(n):
            place += (diagonal[k] > diagonal[i]) | ((diagonal[k] == diagonal[i]) & (k < i))
        values[place] = max(diagonal[i], 0.0) * scale
        for k in range(width):
            vectors[place, k] = table[i, k]
    return values, vectors


@bare
def _entry(row: Floats, parts: int, k: int) -> complex:
    return complex(row[parts * k], row[2 * k + 1] if parts == 2 else 0.0)


@bare
def _put(row: Floats, parts: int, k: int, value: complex) -> None:
    row[parts * k + parts - 1] = value.imag
    row[parts * k] = value.real


@bare
def _times_j(row: Floats, parts: int, out: Floats) -> None:
    for k in range(len(out) // 2 if parts == 2 else 0):
        out[2 * k] = -row[2 * k + 1]
        out[2 * k + 1] = row[2 * k]


@bare
def _combine(u: Floats, rows: Floats, parts: int, count: int, out: Floats, other: Floats) -> None:
    """`out = Σ u_i rows_i` over the first `count` rows."""
    for k in range(len(out)):
        out[k] = other[k] = 0.0
    for i in range(0, count, 4):
        a = _entry(u, parts, i)
        b = _entry(u, parts, i + 1)
        c = _entry(u, parts, i + 2)
        d = _entry(u, parts, i + 3)
        w = rows[i]
        x = rows[i + 1]
        y = rows[i + 2]
        z = rows[i + 3]
        for k in range(len(out)):
            p = w[k]
            q = x[k]
            r = y[k]
            s = z[k]
            out[k] = out[k] + a.real * p + b.real * q + c.real * r + d.real * s
            other[k] = other[k] + a.imag * p + b.imag * q + c.imag * r + d.imag * s
    for k in range(len(out) // 2 if parts == 2 else 0):
        out[2 * k] -= other[2 * k + 1]
        out[2 * k + 1] += other[2 * k]


@bare
def _subtract(rows: Floats, parts: int, count: int, u: Floats, x: Floats, jx: Floats) -> None:
    """Take `conj(u_i) x` from each of the first `count` rows."""
    _times_j(x, parts, jx)
    for i in range(0, count, 4):
        a = _entry(u, parts, i)
        b = _entry(u, parts, i + 1)
        c = _entry(u, parts, i + 2)
        d = _entry(u, parts, i + 3)
        first = rows[i]
        second = rows[i + 1]
        third = rows[i + 2]
        fourth = rows[i + 3]
        for k in range(len(jx)):
            p = x[k]
            q = jx[k]
            first[k] = first[k] - a.real * p + a.imag * q
            second[k] = second[k] - b.real * p + b.imag * q
            third[k] = third[k] - c.real * p + c.imag * q
            fourth[k] = fourth[k] - d.real * p + d.imag * q


@bare
def _tridiagonalise(
    table: Floats, basis: Floats, parts: int, diagonal: Floats, beside: Floats, spare: Floats
) -> None:
    """Reduce `table` to a real tridiagonal matrix, and leave the new basis in its rows."""
    n = len(diagonal)
    r = spare[0]
    other = spare[1]
    phases = spare[2]
    phase = 1 + 0j
    for k in range(n - 1, -1, -1):
        u = table[k]
        width = parts * k + 7 & -8
        energy = 0.0
        diagonal[k] = u[parts * k]
        _put(phases, parts, k, phase)
        for j in range(parts * k, len(u)):
            u[j] = 0.0
        for j in range(parts * k):
            energy += u[j] * u[j]
        if energy < _NEGLIGIBLE:
            continue
        # Row k becomes the reflector `I − conj(u) u^T`, which leaves one entry of it.
        last = _entry(u, parts, k - 1)
        norm = math.sqrt(energy)
        size = math.sqrt(last.real**2 + last.imag**2)
        turn = last * (1 / size) if size > _NEGLIGIBLE else 1 + 0j
        _put(u, parts, k - 1, last + turn * norm)
        beside[k - 1] = norm
        phase = -phase * turn.conjugate()
        scale = (energy + size * norm) ** -0.5
        for j in range(width):
            u[j] *= scale
        _combine(u, table, parts, k, r[:width], other)
        along = 0.0
        for j in range(parts * k):
            along += u[j] * r[j]
        for j in range(len(r)):
            r[j] = r[j] - along / 2 * u[j] if j < parts * k else 0.0
        _subtract(table, parts, k, u, r, other[:width])
        _subtract(table, parts, k, r, u, other[:width])
    for k in range(n):
        width = parts * k + 7 & -8
        _combine(table[k], basis, parts, k, r[:width], other)
        _subtract(basis, parts, k, table[k], r, other[:width])
        _put(basis[k], parts, k, _entry(phases, parts, k))
    for i in range(n):
        for k in range(n):
            _put(table[i], parts, k, _entry(basis[k], parts, i))


@bare
def _iterate(d: Floats, e: Floats, rows: Floats) -> None:
    """Rotate away `e[i]`, which joins i and i + 1, with Wilkinson's shift. `rows` turn alike."""
    for low in range(len(d)):
        for _ in range(_MOST_SWEEPS):
            high = low
            while abs(e[high]) > EPS / 2:
                high += 1
            if high == low:
                break
            g = (d[low + 1] - d[low]) / (2 * e[low])
            g = d[high] - d[low] + e[low] / (g + math.copysign(math.sqrt(g * g + 1), g))
            sin = 1.0
            cos = 1.0
            p = 0.0
            for i in range(high - 1, low - 1, -1):
                f = sin * e[i]
                b = cos * e[i]
                energy = f * f + g * g
                # The root and the reciprocal do not wait for each other.
                e[i + 1] = math.sqrt(energy)
                inverse = 1 / energy
                sin = f * inverse * e[i + 1]
                cos = g * inverse * e[i + 1]
                if energy < 1e-290:
                    sin = 0.0
                    cos = 1.0
                g = d[i + 1] - p
                r = (d[i] - g) * sin + 2 * cos * b
                p = sin * r
                d[i + 1] = g + p
                g = cos * r - b
                upper = rows[i]
                lower = rows[i + 1]
                for k in range(len(upper)):
                    x = upper[k]
                    y = lower[k]
                    upper[k] = cos * x - sin * y
                    lower[k] = sin * x + cos * y
            d[low] = d[low] - p
            e[low] = g
            e[high] = 0.0
