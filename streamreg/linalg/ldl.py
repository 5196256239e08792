"""The triangular factor of rows `[A Y]`, kept by Gentleman's (1973) root-free rotations.

The factor is `√D U` with U unit upper triangular. `upper` has a row for each column of A, padded
to whole packs, and is 0 on and below the diagonal. After those of A, `pivots` holds the residual
energy of each target. A *dead* pivot is exactly 0, as is its row of U: its column depends on those
before it.

`energy` is each column's own, against which rounding error cannot bring a dead pivot to life. The
factor's targets may be only some of those in it: the ones from number `skipped` on.
"""

import math

from streamreg._simd import WIDTH, load, packs, store, total, where
from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Floats
from streamreg.linalg.padded import add_multiple, clear, copy, load_from, load_until, zeros
from streamreg.linalg.projection import NEGLIGIBLE

LOSS = 1e-3
"""A sum left with less of its peak than this has lost three digits, and is made afresh."""
_UNDERFLOW = 1e-290


@bare
def _rotation(
    pivot: float, weight: float, entry: complex, energy: float
) -> tuple[float, float, float, float]:
    """The new pivot, its shares from the old one and from `|entry|²`, and the row's new weight."""
    grown = pivot + weight * abs2(entry)
    if pivot == 0 and grown <= NEGLIGIBLE * energy + _UNDERFLOW:
        return 0.0, 1.0, 0.0, weight
    inverse = 1 / grown
    kept = pivot * inverse
    return grown, kept, weight * inverse, weight * kept


@bare
def _eliminate(
    upper: Array, pivots: Floats, j: int, energy: float, row: Array, weight: float
) -> float:
    """Rotate a row's entry j into the factor, and return the weight of what is left of the row."""
    entry = row[j]
    line = upper[j]
    pivots[j], kept, gain, weight = _rotation(pivots[j], weight, entry, energy)
    push = gain * entry.conjugate()
    for k in packs(j + 1, len(line)):
        old = load(line, k)
        value = load_from(row, k, j + 1)
        store(row, k, value - entry * old)
        store(line, k, kept * old + push * value)
    return weight


@bare
def add(
    upper: Array,
    pivots: Floats,
    energy: Floats,
    skipped: int,
    row: Array,
    weight: float,
    first: int,
) -> None:
    """Fold in a row from column `first` on. The row is overwritten."""
    for j in range(first, len(upper)):
        if weight == 0:
            return
        weight = _eliminate(upper, pivots, j, energy[j], row, weight)
    for j in range(len(upper), len(pivots)):
        pivots[j] = _rotation(pivots[j], weight, row[j], energy[j + skipped])[0]


@bare
def exchange(
    upper: Array,
    pivots: Floats,
    peaks: Floats,
    energy: Floats,
    skipped: int,
    new: Array,
    new_weight: float,
    old: Array,
    old_weight: float,
) -> bool:
    """Add one row and remove another in one pass. False if that cancelled, spoiling the factor."""
    limit = old_weight / LOSS
    size, width = upper.shape
    for j in range(len(pivots)):
        entering = new[j]
        leaving = old[j]
        own = energy[j if j < size else j + skipped]
        grown, kept, gain, lighter = _rotation(pivots[j], new_weight, entering, own)
        left = grown - old_weight * abs2(leaving)
        pull = 0.0
        heavier = old_weight
        peaks[j] = peak = grown if grown > peaks[j] else peaks[j]
        if left > LOSS * peak and old_weight <= limit:
            pull = old_weight / left
            heavier = pull * grown
        elif grown == 0 and -left <= NEGLIGIBLE * own:
            left = 0.0
        else:
            return False
        pivots[j] = left
        if j >= size:
            continue
        new_weight = lighter
        old_weight = heavier
        line = upper[j]
        push = gain * entering.conjugate()
        back = pull * leaving.conjugate()
        for k in packs(j + 1, width):
            before = load(line, k)
            value = load_from(new, k, j + 1)
            between = kept * before + push * value
            rest = load_from(old, k, j + 1) - leaving * between
            store(new, k, value - entering * before)
            store(old, k, rest)
            # Using the reduced row, not the row as it came, is what makes a removal stable.
            store(line, k, between - back * rest)
    return True


@bare
def retire(upper: Array, pivots: Floats, peaks: Floats, energy: Floats, spare: Array) -> int:
    """Kill the pivots that have sunk to rounding error, handing their rows on to later ones.

    Returns how many of A's are dead.
    """
    sunk = 0
    dead = 0
    for j in range(len(pivots)):
        sunk += pivots[j] <= NEGLIGIBLE * energy[j] + _UNDERFLOW
    if not sunk:
        return 0
    for j in range(len(pivots)):
        weight = pivots[j]
        if 0 < weight <= NEGLIGIBLE * energy[j] + _UNDERFLOW:
            pivots[j] = peaks[j] = 0.0
            if j < len(upper):
                copy(upper[j], spare, len(spare))
                clear(upper[j])
                add(upper, pivots, energy, 0, spare, weight, j + 1)
        dead += j < len(upper) and pivots[j] == 0
    return dead


@bare
def penalise(upper: Array, pivots: Floats, penalties: Floats, rows: Array, weights: Floats) -> None:
    """Add `penalties` to the diagonal of A's Gram matrix.

    `rows` and `weights` are room for the rows that do so. Taken column by column, their rotations
    do not wait for each other.
    """
    size, width = upper.shape
    for j in range(size):
        clear(rows[j, :width])
        rows[j, j] = 1.0
        weights[j] = penalties[j]
    for j in range(size):
        for i in range(j, -1, -1):
            if weights[i] > 0:
                weights[i] = _eliminate(upper, pivots, j, 0.0, rows[i], weights[i])
    for j in range(size, len(pivots)):
        energy = pivots[j]
        for i in range(size):
            energy += weights[i] * abs2(rows[i, j])
        pivots[j] = energy if energy > _UNDERFLOW else 0.0


@bare
def substitute(upper: Array, row: Array) -> None:
    """Multiply by `U⁻¹` in place. The rest of the last pack must be 0."""
    size = len(upper)
    # Four rows at a time, since each sum has to wait for the unknown before it.
    for stop in range(size, 0, -4):
        a = max(stop - 4, 0)
        b = max(stop - 3, 0)
        c = max(stop - 2, 0)
        d = stop - 1
        first = upper[a]
        second = upper[b]
        third = upper[c]
        fourth = upper[d]
        p = q = r = s = zeros(row)
        for k in packs(stop, size):
            known = load_from(row, k, stop)
            p = p + load(first, k) * known
            q = q + load(second, k) * known
            r = r + load(third, k) * known
            s = s + load(fourth, k) * known
        # At the top, row 0 stands in for those before it. Its zero diagonal makes that harmless.
        z = row[d] - total(s)
        y = row[c] - total(r) - third[d] * z
        x = row[b] - total(q) - second[d] * z - second[c] * y
        w = row[a] - total(p) - first[d] * z - first[c] * y - first[b] * x
        row[a] = w
        row[b] = x
        row[c] = y
        row[d] = z


@bare
def leverage(upper: Array, pivots: Floats, row: Array) -> float:
    """`x G⁻¹ x^H` for A's Gram matrix G. `substitute` then turns the row into `G⁻¹ x^H`."""
    size = len(upper)
    # Four rows at a time, since each entry has to wait for those before it.
    for j in range(0, size - 3, 4):
        first = upper[j]
        second = upper[j + 1]
        third = upper[j + 2]
        fourth = upper[j + 3]
        w = row[j]
        x = row[j + 1] - w * first[j + 1]
        y = row[j + 2] - w * first[j + 2] - x * second[j + 2]
        z = row[j + 3] - w * first[j + 3] - x * second[j + 3] - y * third[j + 3]
        for k in packs(j + 1, size):
            rest = load(row, k) - w * load(first, k) - x * load(second, k)
            store(row, k, rest - y * load(third, k) - z * load(fourth, k))
    for j in range(size - size % 4, size - 1):
        add_multiple(row, -row[j], upper[j], j + 1, size)
    shares = zeros(row)
    for k in packs(0, size):
        entries = load_until(row, k, size)
        energies = load(pivots, (k, size - k))
        scaled = entries.conjugate() * where(energies > 0, 1 / energies, 0.0)
        store(row, k, scaled)
        shares += entries * scaled
    return total(shares).real


@bare
def times_root(row: Array, scale: float, root: Array, size: int, out: Array) -> None:
    """`out = scale × row @ root`, for the upper triangular root that `invert` gives."""
    for k in packs(0, size):
        entries = zeros(out)
        for i in range(min(k + WIDTH, size)):
            entries += row[i] * load(root[i], k)
        store(out, k, scale * entries)


@bare
def invert(upper: Array, pivots: Floats, root: Array) -> None:
    """The upper triangular B with `B B^H = G⁻¹`."""
    size = len(upper)
    for j in range(size - 1, -1, -1):
        line = upper[j]
        clear(root[j, : upper.shape[1]])
        for k in packs(j + 1, size):
            entries = zeros(line)
            for i in range(min(k + WIDTH, size) - 1, j, -1):
                entries = entries - line[i] * load(root[i], k)
            store(root[j], k, entries)
        root[j, j] = 1 / math.sqrt(pivots[j]) if pivots[j] > 0 else 0.0
