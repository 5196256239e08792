"""A snapshot covariance that moves on only at whole hops."""

import numpy as np
from numpy.typing import ArrayLike

from streamreg import _checks
from streamreg._types import Array, State
from streamreg.covariance import SnapshotCovariance, snapshots
from streamreg.factor.rows import RecentRows
from streamreg.factor.thin_svd import Svd
from streamreg.status import Status


class HoppedCovariance:
    """Snapshots after the last index where `(index + 1) % hop == 0` wait for the next one."""

    def __init__(self, window: int, hop: int) -> None:
        self.window, self.hop = _checks.whole("window", window), _checks.whole("hop", hop)
        self.missing = 0
        self._covariance = SnapshotCovariance(window)
        self._waiting: RecentRows | None = None
        self._began = 0

    @property
    def index(self) -> int:
        """The number that the next snapshot will have."""
        return self._waiting.stop if self._waiting else 0

    @property
    def settled(self) -> int:
        """How many snapshots lie before the last hop's end."""
        return self.index - self.index % self.hop

    def update(self, Z: ArrayLike, index: int | None = None) -> None:
        block, start = snapshots("Z", Z), _checks.block_start(index, self.index)
        if self._waiting is None:
            if not len(block):
                return
            self._waiting = RecentRows(block.shape[1], block.dtype, self.window)
            self._began = start
            self._waiting.skip(start)
        waiting = self._waiting
        if len(block):
            _checks.fits_stream("Z", block, waiting.dtype, (waiting.width,))
        end = start + len(block)
        boundary = end - end % self.hop
        if self.index < boundary < start:
            self._skip(waiting, boundary - self.index)
            self._settle(waiting)
        self._skip(waiting, start - self.index)
        if boundary >= start:
            self.missing += waiting.append(block[: boundary - start].reshape(-1, waiting.width))
            self._settle(waiting)
            block = block[boundary - start :]
        if len(block):
            self.missing += waiting.append(block)

    def _skip(self, waiting: RecentRows, count: int) -> None:
        if count:
            waiting.skip(count)
            self.missing += count

    def _settle(self, waiting: RecentRows) -> None:
        first = max(self._covariance.index, waiting.stop - self.window)
        rows: Array = waiting.rows(first, waiting.stop)
        rows = np.where(waiting.present(first, waiting.stop)[:, None], rows, np.nan)
        self._covariance.update(rows, first)

    def status(self) -> Status:
        """Of the window that ends with the last hop."""
        seen, count = self.settled - self._began, self._covariance.count
        status = Status.FILLING if seen < self.window else Status.OK
        status |= Status.MISSING if count < min(seen, self.window) else 0
        return status if count else status | Status.EMPTY

    def svd(self) -> Svd:
        return self._covariance.svd()

    def get_state(self) -> State:
        return {
            "missing": self.missing,
            "began": self._began,
            "covariance": self._covariance.get_state(),
            "waiting": self._waiting and self._waiting.get_state(),
        }

    def set_state(self, state: State) -> None:
        self.missing, self._began = state["missing"], state["began"]
        self._covariance = SnapshotCovariance.from_state(state["covariance"])
        if saved := state["waiting"]:
            self._waiting = RecentRows(saved["rows"].shape[1], saved["rows"].dtype, self.window)
            self._waiting.set_state(saved)
