"""The triangular factor of rows `[A y]`, kept by Gentleman's rotations, which need no roots.

The factor is `√D U` with U unit upper triangular; only U's strict triangle is stored. The last
pivot of D is the residual energy. A *dead* pivot is exactly 0, as is its row of U: its column
depends on those before it.
"""

from streamreg._jit import abs2, bare, bare_sum, unsigned
from streamreg._types import Array, Floats
from streamreg.factor.projection import NEGLIGIBLE

LOSS = 1e-3
"""A sum left with less of its peak than this has lost three digits, and is made afresh."""
_UNDERFLOW = 1e-290


@bare
def clear(upper: Array, pivots: Floats) -> None:
    for j in range(len(pivots)):
        pivots[j] = 0.0
        for k in range(len(pivots)):
            upper[j, k] = 0.0


@bare
def _rotation(
    pivot: float, weight: float, entry: complex, energy: float
) -> tuple[float, float, float]:
    """The new pivot, and the shares of it that come from the old one and from `|entry|²`."""
    grown = pivot + weight * abs2(entry)
    if pivot == 0 and grown <= NEGLIGIBLE * energy + _UNDERFLOW:
        return 0.0, 1.0, 0.0
    inverse = 1 / grown
    return grown, pivot * inverse, weight * inverse


@bare
def _eliminate(
    upper: Array, pivots: Floats, j: int, energy: float, row: Array, weight: float
) -> float:
    """Rotate a row's entry j into the factor, and return the weight of what is left of the row."""
    entry = row[j]
    pivots[j], kept, gain = _rotation(pivots[j], weight, entry, energy)
    push = gain * entry.conjugate()
    for k in range(unsigned(j + 1), unsigned(len(pivots))):
        old, value = upper[j, k], row[k]
        row[k], upper[j, k] = value - entry * old, kept * old + push * value
    return weight * kept


@bare
def add(
    upper: Array, pivots: Floats, energy: Floats, row: Array, weight: float, first: int
) -> None:
    """Fold in a row that is zero before column `first`. The row is overwritten.

    Against each column's `energy`, rounding error cannot bring a dead pivot to life.
    """
    for j in range(first, len(pivots)):
        weight = _eliminate(upper, pivots, j, energy[j], row, weight)
        if weight == 0:
            return


@bare
def exchange(
    upper: Array, pivots: Floats, peaks: Floats, energy: Floats,
    new: Array, new_weight: float, old: Array, old_weight: float,
) -> bool:  # fmt: skip
    """Add one row and remove another in one pass. False if that cancelled, spoiling the factor."""
    limit = old_weight / LOSS
    for j in range(len(pivots)):
        entering, leaving = new[j], old[j]
        grown, kept, gain = _rotation(pivots[j], new_weight, entering, energy[j])
        left, pull = grown - old_weight * abs2(leaving), 0.0
        peaks[j] = max(peaks[j], grown)
        if grown == 0 and -left <= NEGLIGIBLE * energy[j]:
            left = 0.0
        elif left > LOSS * peaks[j] and old_weight <= limit:
            pull = old_weight / left
            old_weight = pull * grown
        else:
            return False
        pivots[j], new_weight = left, new_weight * kept
        push, back = gain * entering.conjugate(), pull * leaving.conjugate()
        for k in range(unsigned(j + 1), unsigned(len(pivots))):
            before, value = upper[j, k], new[k]
            between = kept * before + push * value
            rest = old[k] - leaving * between
            # Using the reduced row, not the row as it came, is what makes a removal stable.
            new[k], old[k], upper[j, k] = value - entering * before, rest, between - back * rest
    return True


@bare
def retire(upper: Array, pivots: Floats, peaks: Floats, energy: Floats, spare: Array) -> None:
    """Kill the pivots that have sunk to rounding error, handing their rows on to later ones."""
    for j in range(len(pivots)):
        weight = pivots[j]
        if 0 < weight <= NEGLIGIBLE * energy[j] + _UNDERFLOW:
            pivots[j] = peaks[j] = 0.0
            for k in range(j + 1, len(pivots)):
                spare[k], upper[j, k] = upper[j, k], 0.0
            add(upper, pivots, energy, spare, weight, j + 1)


@bare
def penalise(
    upper: Array, pivots: Floats, penalty: float, scales: Floats,
    out: Array, out_pivots: Floats, rows: Array, weights: Floats,
) -> None:  # fmt: skip
    """The factor of the same rows with `penalty × scales` added to their Gram matrix's diagonal.

    `rows` and `weights` are room for the rows that do so. Taken column by column, their rotations
    do not wait for each other.
    """
    width = len(pivots)
    for j in range(width):
        out_pivots[j], weights[j] = pivots[j], penalty * scales[j]
        for k in range(width):
            out[j, k], rows[j, k] = upper[j, k], 0.0
        rows[j, j] = 1.0
    for j in range(width):
        for i in range(j, -1, -1):
            if weights[i] > 0:
                weights[i] = _eliminate(out, out_pivots, j, 0.0, rows[i], weights[i])


@bare_sum
def substitute(upper: Array, unknowns: Array) -> None:
    """Solve for the last column. The unknown of a dead pivot is 0."""
    size = len(unknowns)
    # Four rows at a time, since each sum has to wait for the unknown before it.
    for stop in range(size, 3, -4):
        a, b, c, d = unsigned(stop - 4), unsigned(stop - 3), unsigned(stop - 2), unsigned(stop - 1)
        w, x, y, z = upper[a, -1], upper[b, -1], upper[c, -1], upper[d, -1]
        for k in range(unsigned(stop), unsigned(size)):
            known = unknowns[k]
            w, x = w - upper[a, k] * known, x - upper[b, k] * known
            y, z = y - upper[c, k] * known, z - upper[d, k] * known
        y -= upper[c, d] * z
        x -= upper[b, d] * z + upper[b, c] * y
        w -= upper[a, d] * z + upper[a, c] * y + upper[a, b] * x
        unknowns[a], unknowns[b], unknowns[c], unknowns[d] = w, x, y, z
    for j in range(size % 4 - 1, -1, -1):
        total = upper[j, size]
        for k in range(unsigned(j + 1), unsigned(size)):
            total -= upper[j, k] * unknowns[k]
        unknowns[j] = total


@bare
def leverage(upper: Array, pivots: Floats, row: Array) -> float:
    """`x G⁻¹ x^H` for the Gram matrix G of all but the last column. The row is overwritten."""
    size, total = len(pivots) - 1, 0.0
    for j in range(size):
        entry = row[j]
        total += abs2(entry) / pivots[j] if pivots[j] > 0 else 0.0
        for k in range(unsigned(j + 1), unsigned(size)):
            row[k] -= entry * upper[j, k]
    return total


@bare
def invert(upper: Array, pivots: Floats, root: Array) -> None:
    """The upper triangular B with `B B^H = G⁻¹`."""
    size = len(root)
    for j in range(size - 1, -1, -1):
        for k in range(size):
            root[j, k] = 0.0
        root[j, j] = pivots[j] ** -0.5 if pivots[j] > 0 else 0.0
        for i in range(j + 1, size):
            entry = upper[j, i]
            for k in range(unsigned(i), unsigned(size)):
                root[j, k] -= entry * root[i, k]
