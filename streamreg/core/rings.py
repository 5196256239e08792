"""Bounded records of a stream's latest samples, in which any window is one slice."""

import numpy as np

from streamreg.core import checks
from streamreg.core.state import restore
from streamreg.core.types import Array, State


class Ring:
    """The newest block and at least `reach` entries before it, contiguous in `buffer`.

    Entry `index` is at `index - offset` along the time axis, which is the first or the last. When
    the buffer is full, what is still needed moves to its start.
    """

    def __init__(
        self, empty: Array, reach: int, *, time_last: bool = False, slack: int = 0
    ) -> None:
        """`empty` has no entries, and gives their shape and type.

        `slack` entries past the newest stay inside the buffer, for kernels that read whole packs.
        """
        self.buffer = empty
        self.reach = reach
        self.offset = 0
        self.stop = 0
        self._axis = -1 if time_last else 0
        self._slack = slack

    @property
    def oldest(self) -> int:
        """The first entry within reach."""
        return max(self.stop - self.reach, self.offset)

    def restart(self, index: int) -> None:
        """Continue at `index`, holding nothing."""
        self.offset = self.stop = index

    def view(self, start: int, stop: int) -> Array:
        span = slice(start - self.offset, stop - self.offset)
        return self.buffer[..., span] if self._axis else self.buffer[span]

    def extend(self, count: int) -> Array:
        """Add entries, and give them for the caller to fill."""
        self.grow(count)
        return self.view(self.stop - count, self.stop)

    def grow(self, count: int) -> None:
        """Add entries, which the caller fills in `buffer`."""
        if self.stop + count + self._slack - self.offset > self.buffer.shape[self._axis]:
            self._make_room(count)
        self.stop += count

    def _make_room(self, count: int) -> None:
        oldest = self.oldest
        kept = self.view(oldest, self.stop)
        held = self.stop - oldest
        shape = list(self.buffer.shape)
        # With room for as much again, an entry is moved once on average.
        shape[self._axis] = held + max(count, held) + self._slack
        if shape[self._axis] > self.buffer.shape[self._axis]:
            self.buffer = np.zeros(shape, self.buffer.dtype)
        self.offset = oldest
        self.view(oldest, self.stop)[...] = kept


class RecentRows:
    """Holds at least the last `reach` rows. A row with a missing value is stored as zeros."""

    def __init__(self, width: int, dtype: np.dtype, reach: int) -> None:
        self.reach = reach
        self.width = width
        self.dtype = dtype
        self._rows = Ring(np.empty((0, width), dtype), reach)
        self._present = Ring(np.empty(0, bool), reach)
        self.rows = self._rows.view
        self.present = self._present.view

    @property
    def stop(self) -> int:
        return self._rows.stop

    def append(self, block: Array) -> int:
        """Add rows, and return how many of them have a missing value."""
        kept = block[-self.reach :]
        if len(kept) < len(block):
            self._restart(self.stop + len(block) - len(kept))
        rows = self._rows.extend(len(kept))
        present = self._present.extend(len(kept))
        rows[:] = kept
        present[:] = True
        if checks.all_present(block):
            return 0
        whole = np.asarray(checks.present(block).all(axis=1))
        present[:] = whole[-self.reach :]
        rows[~present] = 0
        return int(np.count_nonzero(~whole))

    def skip(self, count: int) -> None:
        """Add that many missing rows."""
        filled = min(count, self.reach)
        if count > filled:
            self._restart(self.stop + count - filled)
        self.append(np.full((filled, self.width), np.nan))

    def _restart(self, index: int) -> None:
        self._rows.restart(index)
        self._present.restart(index)

    def usable(self, start: int, stop: int) -> Array:
        """The rows in the range that have no missing value."""
        rows = self.rows(start, stop)
        present = self.present(start, stop)
        return rows if present.all() else rows[present]

    def get_state(self) -> State:
        span = self._rows.oldest, self.stop
        return {"stop": self.stop, "rows": self.rows(*span), "present": self.present(*span)}

    def set_state(self, state: State) -> None:
        stop = checks.whole("stop", state["stop"], least=0)
        count = min(stop, self.reach)
        self._restart(stop - count)
        restore(self._rows.extend(count), state["rows"], "rows")
        restore(self._present.extend(count), state["present"], "present")
