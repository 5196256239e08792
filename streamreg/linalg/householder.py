"""Householder reflections: of a vector onto one real entry, and of rows into a triangle."""

import math

from streamreg._simd import Pack, get, packed, put, some, where
from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Floats


@bare
def reflection(energy: Pack, head: Pack) -> tuple[Pack, Pack]:
    """The real entry that x is reflected onto, and a scale, from its energy and its first entry.

    With v as x less that entry in its first place, the reflection is `x − v (v^H x) scale`.
    """
    target = math.sqrt(energy) * where(head.real < 0, 1.0, -1.0)
    gap = energy - target * head
    return target, gap.conjugate() * where(energy > 1e-140, 1 / abs2(gap), 0.0)


@bare
def absorb(factor: Array, residual: Floats, rows: Array, height: int) -> None:
    """Fold the first `height` of `rows = [A Y]` into `factor = [R, Q^H Y]`, and spoil them.

    A's entries are of size near 1. What R cannot fit of Y is added to the energies in `residual`.
    """
    columns, width = factor.shape[:2]
    for j in range(columns):
        tail = packed(0.0)
        for i in range(height):
            tail += abs2(get(rows, i, j))
        live = tail > 1e-280
        if not some(live):
            continue
        # The diagonal is kept real and positive, which is why the reflected row changes sign.
        pivot = get(factor, j, j).real
        norm = math.sqrt(pivot * pivot + tail)
        lead = pivot + norm
        scale = where(live, 1 / (norm * lead), 0.0)
        put(factor, j, j, where(live, norm, pivot))
        for c in range(j + 1, width):
            entry = get(factor, j, c)
            dot = lead * entry
            for i in range(height):
                dot += get(rows, i, j).conjugate() * get(rows, i, c)
            dot *= scale
            put(factor, j, c, where(live, lead * dot - entry, entry))
            for i in range(height):
                put(rows, i, c, get(rows, i, c) - get(rows, i, j) * dot)
    for target in range(width - columns):
        energy = get(residual, target)
        for i in range(height):
            energy += abs2(get(rows, i, columns + target))
        put(residual, target, energy)
