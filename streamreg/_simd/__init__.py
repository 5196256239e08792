"""Packs: `WIDTH` numbers that kernels handle as one, in the processor's vector registers.

Each place in a pack is a *lane*, and holds its own problem. In a kernel, packs do arithmetic as
numbers do, real or complex, and a number stands for a pack that has it in every lane. Comparing
gives a mask, and `where` takes the place of `if`. So a helper serves numbers and packs alike.

A *cell* is a pack at rest: the last axis of an array, `WIDTH` long. A complex cell holds all its
real parts first, so only `get` and `put` read it rightly; `by_planes` shows it to NumPy.
"""

# These extend numba when imported, so every kernel depends on their source.
from streamreg._simd import elementary, pinned  # noqa: F401
from streamreg._simd.across import greatest, least, running_peak, running_total, some, total
from streamreg._simd.arithmetic import WIDTH, Pack, packed, where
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
from streamreg._simd.loops import packs
from streamreg._simd.matrices import multiply
from streamreg._simd.memory import get, load, put, store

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
    "multiply",
    "packed",
    "packs",
    "packs_for",
    "put",
    "recast",
    "running_peak",
    "running_total",
    "some",
    "store",
    "total",
    "where",
]
