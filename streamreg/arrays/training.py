"""Training snapshots: one set of them, and a window that moves on only at whole hops."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamreg.core import checks
from streamreg.core.estimator import Form
from streamreg.core.state import restore
from streamreg.core.status import EMPTY, FILLING, MISSING
from streamreg.core.types import Array, Ints, State
from streamreg.linalg.memories import Sliding
from streamreg.linalg.svd import Svd, decompose

WIDEST = 1e12
"""Beside a snapshot with this many times their energy, an SVD loses the others' digits."""
_FAILING = 4  # snapshots in a row that lack a sensor, for it to count as failed


class Training(NamedTuple):
    """The snapshots that have no missing value. A sensor that has failed is 0 in all of them."""

    snapshots: Array
    """As (time, sensors), oldest first."""
    svd: Svd | None
    """Of their transpose, unless there are none."""
    status: int = 0

    @classmethod
    def of(cls, block: Array) -> "Training":
        usable = block
        if not checks.all_present(block):
            usable = np.where(failed_sensors(block), 0, block)
            usable = usable[checks.present(usable).all(axis=1)]
        status = MISSING if len(usable) < len(block) else 0
        if not len(usable):
            return cls(usable, None, status | EMPTY)
        return cls(usable, decompose(usable.T), status)


def failed_sensors(block: Array) -> Array:
    """Those missing from the latest snapshots, or from most. It is they that are then left out."""
    present = checks.present(block)
    present = present[present.any(axis=1)]
    if len(present) < _FAILING:
        return np.zeros(block.shape[1], bool)
    failed = ~present[-_FAILING:].any(axis=0) | (present.mean(axis=0) < 0.5)
    return np.asarray(failed & ~failed.all())


class _Numbered(NamedTuple):
    indices: Ints
    snapshots: Array


class HoppedWindow:
    """Snapshots after the last index where `(index + 1) % hop == 0` wait for the next one."""

    def __init__(self, window: int, hop: int, form: Form) -> None:
        self.window = window
        self.hop = hop
        self.missing = 0
        self.index = form.began
        """The number that the next snapshot will have."""
        self._began = form.began
        self._memory = Sliding(form.channels, form.dtype, window)
        # The end of the hop in progress, as far as a window reaches. NaN until a snapshot comes.
        self._waiting = np.full((min(hop, window), form.channels), np.nan, form.dtype)
        self._partial = _Numbered(np.empty(0, np.int64), np.empty((0, form.channels), form.dtype))
        """The window's snapshots that lack only some sensors, which the memory does not keep."""
        self._mended: _Numbered | None = None
        """The usable snapshots, while a sensor has failed."""

    @property
    def settled(self) -> int:
        """How many snapshots lie before the last hop's end."""
        return self.index - self.index % self.hop

    def update(self, block: Array, start: int) -> None:
        """Take snapshots in double precision, numbered from `start`, which is `index` or more."""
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

    def hops(self, block: Array, start: int) -> Iterator[int]:
        """Like `update`, but pauses to yield `settled` at the end of each hop."""
        hop = self.hop
        end = start + len(block)
        # The hops inside a gap matter only until the window has emptied.
        for stop in range(self.settled + hop, min(start, self.index + self.window + hop) + 1, hop):
            self.update(block[:0], stop)
            yield stop
        first = start
        for stop in range(start - start % hop + hop, end + 1, hop):
            self.update(block[first - start : stop - start], first)
            yield stop
            first = stop
        if end > self.index:
            self.update(block[first - start :], first)

    def _hold(self, block: Array, start: int, due: int) -> None:
        """Keep those of the snapshots that will be in the window at `due`."""
        oldest = due - len(self._waiting)
        first = max(start, oldest)
        stop = min(start + len(block), due)
        if stop > first:
            self._waiting[first - oldest : stop - oldest] = block[first - start : stop - start]

    def _settle(self, block: Array, stop: int) -> None:
        if gap := stop - len(block) - self._memory.rows.stop:
            self._memory.skip(gap)
        incomplete = self._memory.append(block) if len(block) else 0
        if incomplete or len(self._partial.indices):
            self._keep_partial(block[-self.window :], stop)
            self._mend()

    def _keep_partial(self, block: Array, stop: int) -> None:
        present = checks.present(block)
        (new,) = np.nonzero(present.any(axis=1) & ~present.all(axis=1))
        indices, snapshots = self._partial
        kept = indices >= stop - self.window
        self._partial = _Numbered(
            np.concatenate([indices[kept], stop - len(block) + new]),
            np.concatenate([snapshots[kept], block[new]]),
        )

    def _mend(self) -> None:
        self._mended = None
        if not len(self._partial.indices):
            return
        indices = np.concatenate([self.indices(), self._partial.indices])
        order = indices.argsort()
        snapshots = np.concatenate([self.snapshots(), self._partial.snapshots])[order]
        if (failed := failed_sensors(snapshots)).any():
            snapshots[:, failed] = 0
            whole = checks.present(snapshots).all(axis=1)
            self._mended = _Numbered(indices[order][whole], snapshots[whole])

    def status(self) -> int:
        """Of the window that ends with the last hop."""
        seen = self.settled - self._began
        count = self._memory.weight()
        usable = len(self._mended.indices) if self._mended else count
        status = 0 if usable else EMPTY
        if seen < self.window:
            status |= FILLING
        if count < min(seen, self.window):
            status |= MISSING
        return status

    def snapshots(self) -> Array:
        """Those of that window that are usable, as in `Training`."""
        if self._mended:
            return self._mended.snapshots
        return self._memory.rows.usable(*self._memory.span())

    def indices(self) -> Ints:
        """The numbers of `snapshots`."""
        if self._mended:
            return self._mended.indices
        start, stop = self._memory.span()
        return start + np.flatnonzero(self._memory.rows.present(start, stop))

    def training(self) -> Training:
        status = self.status()
        if self._mended:
            return Training.of(self._mended.snapshots)._replace(status=status)
        return Training(self.snapshots(), None if status & EMPTY else self._memory.svd(), status)

    def get_state(self) -> State:
        return {
            "missing": self.missing,
            "index": self.index,
            "began": self._began,
            "waiting": self._waiting,
            "memory": self._memory.get_state(),
            "partial": self._partial._asdict(),
        }

    def set_state(self, state: State | None) -> None:
        """None stands for a window that had seen nothing."""
        if state is None:
            return
        self.missing = checks.whole("missing", state["missing"], least=0)
        self._began = checks.whole("began", state["began"], least=0)
        self.index = checks.whole("index", state["index"], least=self._began)
        restore(self._waiting, state["waiting"], "waiting")
        self._memory.set_state(state["memory"])
        if self._memory.rows.stop > self.settled:
            raise ValueError("its snapshots run past its index")
        if "partial" in state:  # format 1 kept none
            self._partial = _Numbered(**state["partial"])
            self._mend()
