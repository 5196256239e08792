"""A snapshot covariance that moves on only at whole hops."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from streamreg import _checks
from streamreg._types import Array, State
from streamreg.covariance import SnapshotCovariance, snapshots
from streamreg.factor.rows import RecentRows
from streamreg.factor.thin_svd import Svd
from streamreg.status import Status

_FILLING, _MISSING, _EMPTY = int(Status.FILLING), int(Status.MISSING), int(Status.EMPTY)


def sensor_block(name: str, values: ArrayLike, sensors: int) -> Array:
    block = snapshots(name, values)
    if len(block) and block.shape[1] != sensors:
        raise ValueError(f"{name} has {block.shape[1]} sensors, but steering has {sensors}")
    return block.reshape(len(block), sensors)


def factor_snapshots(block: Array) -> tuple[Svd | None, Status]:
    """The SVD of the snapshots that have no missing value, if there are any."""
    covariance = SnapshotCovariance(max(len(block), 1))
    covariance.update(block)
    status = Status.MISSING if covariance.missing else Status.OK
    return (covariance.svd(), status) if covariance.count else (None, status | Status.EMPTY)


class HoppedCovariance:
    """Snapshots after the last index where `(index + 1) % hop == 0` wait for the next one."""

    def __init__(self, window: int, hop: int) -> None:
        self.window, self.hop = _checks.whole("window", window), _checks.whole("hop", hop)
        self.missing = 0
        self.index = 0
        """The number that the next snapshot will have."""
        self._covariance = SnapshotCovariance(window)
        self._waiting: RecentRows | None = None
        self._began = 0

    @property
    def settled(self) -> int:
        """How many snapshots lie before the last hop's end."""
        return self.index - self.index % self.hop

    def update(self, block: Array, start: int) -> None:
        """Take snapshots in double precision, numbered from `start`, which is `index` or more."""
        if self._waiting is None:
            if not len(block):
                return
            self._waiting = RecentRows(block.shape[1], block.dtype, self.window)
            self._began = self.index = start
        waiting = self._waiting
        if len(block):
            _checks.fits_stream("Z", block, waiting.dtype, (waiting.width,))
        block, end = (
            block.astype(waiting.dtype, copy=False) if len(block) else block,
            start + len(block),
        )
        boundary = end - end % self.hop
        self.missing += start - self.index
        if not _checks.all_present(block):
            self.missing += int(np.count_nonzero(~_checks.present(block).all(axis=1)))
        if boundary > self.index:
            waiting = self._release(waiting)
            self._covariance.update(block[: max(boundary - start, 0)], min(start, boundary))
            self.index = boundary
        if start > self.index:
            waiting.skip(start - self.index)
        if end > max(start, boundary):
            waiting.append(block[max(boundary - start, 0) :])
        self.index = end

    def _release(self, waiting: RecentRows) -> RecentRows:
        """Hand the waiting snapshots on, and return the empty queue."""
        if count := min(waiting.stop, self.window):
            span = waiting.stop - count, waiting.stop
            rows = np.where(waiting.present(*span)[:, None], waiting.rows(*span), np.nan)
            self._covariance.update(rows, self.index - count)
            self._waiting = waiting = RecentRows(waiting.width, waiting.dtype, self.window)
        return waiting

    def hops(self, block: Array, start: int) -> Iterator[int]:
        """Like `update`, but pauses to yield `settled` at the end of each hop."""
        hop, end = self.hop, start + len(block)
        block = snapshots("Y", block)
        if self._waiting:
            if len(block):
                _checks.fits_stream("Y", block, self._waiting.dtype, (self._waiting.width,))
            # The hops inside a gap matter only until the window has emptied.
            for stop in range(
                self.settled + hop, min(start, self.index + self.window + hop) + 1, hop
            ):
                self.update(block[:0], stop)
                yield stop
        first = start
        for stop in range(start - start % hop + hop, end + 1, hop):
            self.update(block[first - start : stop - start], first)
            yield stop
            first = stop
        if end > self.index:
            self.update(block[first - start :], first)

    def status(self) -> Status:
        """Of the window that ends with the last hop."""
        seen, count = self.settled - self._began, self._covariance.count
        filling, missing = seen < self.window, count < min(seen, self.window)
        return Status(filling * _FILLING | missing * _MISSING | (not count) * _EMPTY)

    def factors(self) -> tuple[Svd | None, Status]:
        """That window's SVD, unless it is empty, and its status."""
        status = self.status()
        return None if Status.EMPTY in status else self._covariance.svd(), status

    def get_state(self) -> State:
        return {
            "missing": self.missing,
            "index": self.index,
            "began": self._began,
            "covariance": self._covariance.get_state(),
            "waiting": self._waiting and self._waiting.get_state(),
        }

    def set_state(self, state: State) -> None:
        self.missing, self._began = state["missing"], state["began"]
        self.index = state["index"]
        self._covariance = SnapshotCovariance.from_state(state["covariance"])
        if saved := state["waiting"]:
            self._waiting = RecentRows(saved["rows"].shape[1], saved["rows"].dtype, self.window)
            self._waiting.set_state(saved)
