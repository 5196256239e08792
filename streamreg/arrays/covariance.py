"""The running covariance and SVD of an array's snapshots."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.state import Restorable, pack, unpack
from streamreg.core.types import Array, State
from streamreg.linalg.memories import Fading, Sliding
from streamreg.linalg.svd import Svd


def snapshots(name: str, values: ArrayLike) -> Array:
    """The values as (time, sensors); a vector is one snapshot."""
    block = checks.numbers(name, values)
    if block.ndim not in (1, 2) or (block.ndim == 2 and not block.shape[1]):
        raise ValueError(f"{name} must have shape (time, sensors), not {block.shape}")
    return block if block.ndim == 2 else block.reshape(min(len(block), 1), len(block))


class SnapshotCovariance(Restorable):
    """The mean of `z z^H` over recent snapshots z, and their SVD.

    Both are brought up to date when read, at a cost that follows what has arrived since.

    Parameters
    ----------
    window
        How many snapshots to keep; 128 if neither this nor `forgetting` is given.
    forgetting
        Instead, weigh a snapshot of age k by `forgetting ** k`.
    """

    def __init__(self, window: int | None = None, forgetting: float | None = None) -> None:
        if window is not None and forgetting is not None:
            raise ValueError("give window or forgetting, not both")
        if forgetting is not None and checks.positive("forgetting", forgetting) > 1:
            raise ValueError(f"forgetting must be at most 1, not {forgetting}")
        self.forgetting = None if forgetting is None else float(forgetting)
        self.window = (
            None if forgetting else checks.whole("window", 128 if window is None else window)
        )
        self.missing = 0
        """How many snapshots had a missing value or were jumped over."""
        self._memory: Sliding | Fading | None = None

    @property
    def index(self) -> int:
        """The number that the next snapshot will have."""
        return self._memory.rows.stop if self._memory else 0

    @property
    def count(self) -> float:
        """The number of snapshots in the mean; with forgetting, the sum of their weights."""
        return self._memory.weight() if self._memory else 0.0

    def update(self, Z: ArrayLike, index: int | None = None) -> None:
        """Take snapshots of shape (time, sensors). `index` numbers the first, to jump a gap.

        A snapshot with a missing value keeps its place in time, and is left out and counted.
        """
        block = snapshots("Z", Z)
        start = checks.block_start(index, self.index)
        gap = start - self.index
        if self._memory is None:
            if not len(block):
                return
            self._memory = self._new_memory(block.shape[1], block.dtype)
        else:
            if len(block):
                checks.fits_stream("Z", block, self._memory.rows.dtype, (self._memory.rows.width,))
            self.missing += gap
        if gap:
            self._memory.skip(gap)
        if len(block):
            self.missing += self._memory.append(block)

    def _new_memory(self, width: int, dtype: np.dtype) -> Sliding | Fading:
        if self.window:
            return Sliding(width, dtype, self.window)
        assert self.forgetting
        return Fading(width, dtype, self.forgetting)

    def _filled(self) -> Sliding | Fading:
        if self._memory is None or not self._memory.weight():
            raise ValueError("there is no snapshot to estimate from: none came, or all are missing")
        return self._memory

    @property
    def covariance(self) -> Array:
        """Shape (sensors, sensors)."""
        return self._filled().covariance()

    def svd(self) -> Svd:
        """The thin SVD of the matrix whose columns are the snapshots, oldest first.

        So `covariance = U diag(S² / count) U^H`. With forgetting, the columns carry the roots of
        their weights and are not kept, so `Vh` has none. The arrays are read-only.
        """
        views = [part.view() for part in self._filled().svd()]
        for view in views:
            view.flags.writeable = False
        return Svd(*views)

    def get_state(self) -> State:
        settings = {"window": self.window, "forgetting": self.forgetting}
        memory = self._memory and self._memory.get_state()
        contents = {"settings": settings, "missing": self.missing, "memory": memory}
        return pack("SnapshotCovariance", contents)

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = unpack("SnapshotCovariance", state)
        restored = cls(**state["settings"])
        restored.missing = state["missing"]
        if saved := state["memory"]:
            rows = saved["rows"]["rows"]
            restored._memory = restored._new_memory(rows.shape[1], rows.dtype)
            restored._memory.set_state(saved)
        return restored
