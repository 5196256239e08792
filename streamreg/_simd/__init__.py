"""Explicit SIMD for numba, and the only code that touches numba's or llvmlite's internals.

A *pack* is a SIMD vector of `WIDTH` real or complex numbers, and each place in it is a *lane*. In a
kernel, packs do arithmetic as numbers do, and a number is broadcast to every lane. A comparison
gives a *mask*, and `where` takes the place of `if`. So one helper serves numbers and packs alike.

A *cell* is a pack in memory: the last axis of an array, `WIDTH` long. A complex cell is planar: a
*plane* of real parts, then one of imaginary parts. So only `get` and `put` read it correctly, and
`by_planes` shows it to NumPy.

To compile:   `jit` has the decorators, `stages` splits long kernels, `pinned` passes workspaces,
              and `lowering` spares numba needless work.
To cache:     `cache` stores machine code, under a digest from `sources`.
To debug:     `debugging` checks bounds.
To vectorise: `vectors` has the types; `arithmetic`, `elementary` and `horizontal` the operations;
              `memory`, `prefetching`, `arrays` and `loops` the loads, stores and layouts.
"""

# These extend numba when imported, so every kernel depends on their source.
from streamreg._simd import debugging, elementary, pinned  # noqa: F401
from streamreg._simd.arithmetic import packed, where
from streamreg._simd.arrays import (
    LANES,
    aligned,
    by_planes,
    cells,
    cells_as,
    lasting_cells,
    packs_for,
    recast,
)
from streamreg._simd.horizontal import greatest, least, running_peak, running_total, some, total
from streamreg._simd.loops import packs
from streamreg._simd.matrices import multiply
from streamreg._simd.memory import get, load, load_zeroed, put, store
from streamreg._simd.prefetching import prefetch
from streamreg._simd.vectors import WIDTH, Pack

__all__ = [
    "LANES",
    "WIDTH",
    "Pack",
    "aligned",
    "by_planes",
    "cells",
    "cells_as",
    "get",
    "greatest",
    "lasting_cells",
    "least",
    "load",
    "load_zeroed",
    "multiply",
    "packed",
    "packs",
    "packs_for",
    "prefetch",
    "put",
    "recast",
    "running_peak",
    "running_total",
    "some",
    "store",
    "total",
    "where",
]
