"""A radar cube as a stream of snapshots, one for each range cell."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamreg.core import checks
from streamreg.core.types import Array

_AXES = ("cube", "range", "antenna", "pulse")
GUARD_CELLS = 2


def in_order(cubes: Array, axes: str | Sequence[str]) -> Array:
    """A view with the axes cube, range, antenna, pulse."""
    names = [name.strip() for name in (axes.split(",") if isinstance(axes, str) else axes)]
    if sorted(names) not in (sorted(_AXES), sorted(_AXES[1:])):
        raise ValueError(
            'axes must name pulse, antenna and range once each in the order of the array, as in "'
            f'pulse,antenna,range", and cube too if there are several; not {axes!r}'
        )
    if len(names) != cubes.ndim or not cubes.size:
        raise ValueError(f"axes names {len(names)} axes, but the array has shape {cubes.shape}")
    if "cube" not in names:
        cubes = cubes[None]
        names = ["cube", *names]
    return cubes.transpose([names.index(name) for name in _AXES])


def as_snapshots(ordered: Array) -> Array:
    """Rows of `antenna ⊗ pulse`, range by range and cube by cube."""
    return checks.numbers("cube", ordered).reshape(-1, ordered.shape[-2] * ordered.shape[-1])


class Neighbours:
    """Runs of `hop` cells share the `window` nearest cells that lie beyond `guard` on either side.

    Near an end of the cube, the other side makes up the number.
    """

    def __init__(self, ranges: int, window: int, guard: int, hop: int) -> None:
        self.ranges = ranges
        self.window = checks.whole("window", window)
        self._guard = checks.whole("guard", guard, least=0)
        self._hop = checks.whole("hop", hop)
        if ranges < (needed := window + 2 * guard + hop):
            raise ValueError(
                f"window + 2 × guard + hop is {needed} range cells, but a cube has only {ranges}"
            )

    def __iter__(self) -> Iterator[tuple[int, int, Array]]:
        """Each run's first cell, its stop, and its training cells."""
        for first in range(0, self.ranges, self._hop):
            stop = min(first + self._hop, self.ranges)
            near = max(first - self._guard, 0)
            far = min(stop + self._guard, self.ranges)
            before = min(near, max(self.window // 2, self.window - (self.ranges - far)))
            yield first, stop, np.r_[near - before : near, far : far + self.window - before]
