"""Blocks of snapshots as users give them, and the limits on their size."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.types import Array

MOST_ENTRIES = 2**27
"""Of the snapshots in a window together: 2 GB of complex numbers."""


def snapshots(name: str, values: ArrayLike, columns: Sequence[str] | None = None) -> Array:
    """The values as (time, sensors); a vector is one snapshot. `columns` orders a frame's."""
    block = checks.numbers(name, values, columns)
    if block.ndim not in (1, 2) or (block.ndim == 2 and not block.shape[1]):
        raise ValueError(f"{name} must have shape (time, sensors), not {block.shape}")
    return block if block.ndim == 2 else block.reshape(min(len(block), 1), len(block))


def sensor_block(
    name: str, values: ArrayLike, sensors: int, columns: Sequence[str] | None = None
) -> Array:
    """`snapshots` that go with a steering vector of so many entries."""
    block = snapshots(name, values, columns)
    if len(block) and block.shape[1] != sensors:
        raise ValueError(
            f"{name} has {block.shape[1]} sensors, but steering has {sensors}; "
            "both have their sensors along the last axis"
        )
    return block if len(block) else block.reshape(0, sensors)


def check_window(window: int, width: int) -> None:
    """Refuse a window of snapshots, of `width` entries each, that is too large to hold."""
    if window * width > MOST_ENTRIES:
        raise ValueError(
            f"window must be at most {MOST_ENTRIES // width:,} for snapshots of {width:,} entries, "
            f"not {window:,}"
        )
