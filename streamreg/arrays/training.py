"""A snapshot covariance that moves on only at whole hops."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays.covariance import snapshots
from streamreg.core import checks
from streamreg.core.status import Status
from streamreg.core.types import Array, State
from streamreg.linalg.memories import Sliding
from streamreg.linalg.svd import Svd, decompose

_FILLING = int(Status.FILLING)
_MISSING = int(Status.MISSING)
_EMPTY = int(Status.EMPTY)


def sensor_block(name: str, values: ArrayLike, sensors: int) -> Array:
    block = snapshots(name, values)
    if len(block) and block.shape[1] != sensors:
        raise ValueError(f"{name} has {block.shape[1]} sensors, but steering has {sensors}")
    return block if len(block) else block.reshape(0, sensors)


def factor_snapshots(block: Array) -> tuple[Svd | None, int]:
    """The SVD of the snapshots that have no missing value, if there are any, and its status."""
    block = snapshots("training", block)
    usable = block if checks.all_present(block) else block[checks.present(block).all(axis=1)]
    status = _MISSING if len(usable) < len(block) else 0
    return (decompose(usable.T), status) if len(usable) else (None, status | _EMPTY)


class HoppedCovariance:
    """Snapshots after the last index where `(index + 1) % hop == 0` wait for the next one."""

    def __init__(self, window: int, hop: int) -> None:
        self.window = checks.whole("window", window)
        self.hop = checks.whole("hop", hop)
        self.missing = 0
        self.index = 0
        """The number that the next snapshot will have."""
        self._memory: Sliding | None = None
        # The end of the hop in progress, as far as a window reaches. NaN until a snapshot comes.
        self._waiting: Array = np.empty((0, 0))
        self._began = 0

    @property
    def settled(self) -> int:
        """How many snapshots lie before the last hop's end."""
        return self.index - self.index % self.hop

    def update(self, block: Array, start: int) -> None:
        """Take snapshots in double precision, numbered from `start`, which is `index` or more."""
        if self._accepts("Z", block, start):
            self._take(block, start)

    def hops(self, block: Array, start: int) -> Iterator[int]:
        """Like `update`, but pauses to yield `settled` at the end of each hop."""
        hop = self.hop
        end = start + len(block)
        block = snapshots("Y", block)
        if not self._accepts("Y", block, start):
            return
        # The hops inside a gap matter only until the window has emptied.
        for stop in range(self.settled + hop, min(start, self.index + self.window + hop) + 1, hop):
            self._take(block[:0], stop)
            yield stop
        first = start
        for stop in range(start - start % hop + hop, end + 1, hop):
            self._take(block[first - start : stop - start], first)
            yield stop
            first = stop
        if end > self.index:
            self._take(block[first - start :], first)

    def _accepts(self, name: str, block: Array, start: int) -> bool:
        """Whether the stream has begun. Refuses a block unlike those before."""
        if len(block) and self._memory:
            checks.fits_stream(name, block, self._waiting.dtype, self._waiting.shape[1:])
        elif len(block):
            shape = min(self.hop, self.window), block.shape[1]
            self._waiting = np.full(shape, np.nan, block.dtype)
            self._memory = Sliding(block.shape[1], block.dtype, self.window)
            self._began = self.index = start
        return self._memory is not None

    def _take(self, block: Array, start: int) -> None:
        end = start + len(block)
        due = self.settled + self.hop
        boundary = end - end % self.hop
        self.missing += start - self.index
        if not checks.all_present(block):
            self.missing += int(np.count_nonzero(~checks.present(block).all(axis=1)))
        first = self.index
        if boundary >= due and first % self.hop:
            self._hold(block, start, due)
            self._settle(self._waiting, due)
            self._waiting[:] = np.nan
            first = due
        if boundary > first:
            self._settle(block[max(first - start, 0) : max(boundary - start, 0)], boundary)
        if end > boundary:
            self._hold(block, start, boundary + self.hop)
        self.index = end

    def _hold(self, block: Array, start: int, due: int) -> None:
        """Keep those of the snapshots that will be in the window at `due`."""
        oldest = due - len(self._waiting)
        first = max(start, oldest)
        stop = min(start + len(block), due)
        if stop > first:
            self._waiting[first - oldest : stop - oldest] = block[first - start : stop - start]

    def _settle(self, block: Array, stop: int) -> None:
        assert self._memory
        if gap := stop - len(block) - self._memory.rows.stop:
            self._memory.skip(gap)
        if len(block):
            self._memory.append(block)

    def status(self) -> int:
        """Of the window that ends with the last hop."""
        seen = self.settled - self._began
        count = self._memory.weight() if self._memory else 0
        filling = seen < self.window
        missing = count < min(seen, self.window)
        return filling * _FILLING | missing * _MISSING | (not count) * _EMPTY

    def factors(self) -> tuple[Svd | None, int]:
        """That window's SVD, unless it is empty, and its status."""
        status = self.status()
        return self._memory.svd() if self._memory and not status & _EMPTY else None, status

    def get_state(self) -> State:
        return {
            "missing": self.missing,
            "index": self.index,
            "began": self._began,
            "waiting": self._waiting,
            "memory": self._memory and self._memory.get_state(),
        }

    def set_state(self, state: State) -> None:
        self.missing = state["missing"]
        self.index = state["index"]
        self._began = state["began"]
        self._waiting = state["waiting"]
        self._memory = None
        if state["memory"]:
            self._memory = Sliding(self._waiting.shape[1], self._waiting.dtype, self.window)
            self._memory.set_state(state["memory"])
