"""A bounded record of a stream's latest rows."""

import numpy as np

from streamreg.core import checks
from streamreg.core.types import Array, State


class RecentRows:
    """Holds at least the last `reach` rows. A row with a missing value is stored as zeros."""

    def __init__(self, width: int, dtype: np.dtype, reach: int) -> None:
        self.reach = reach
        self.stop = 0
        self._offset = 0
        self.width = width
        self.dtype = dtype
        self._rows: Array = np.empty((0, width), dtype)
        self._present: Array = np.empty(0, bool)

    def append(self, block: Array) -> int:
        """Add rows, and return how many of them have a missing value."""
        present: Array | None = None
        if not checks.all_present(block):
            present = np.asarray(checks.present(block).all(axis=1))
        if len(block) > self.reach:
            self.stop = self._offset = self.stop + len(block) - self.reach
            block = block[-self.reach :]
        if self.stop + len(block) - self._offset > len(self._rows):
            self._make_room(len(block))
        place = slice(self.stop - self._offset, self.stop - self._offset + len(block))
        self._rows[place] = block
        self._present[place] = True
        self.stop += len(block)
        if present is None:
            return 0
        self._present[place] = present[len(present) - len(block) :]
        self._rows[place][~self._present[place]] = 0
        return int((~present).sum())

    def skip(self, count: int) -> None:
        """Add that many missing rows."""
        filled = min(count, self.reach)
        if count > filled:
            self.stop = self._offset = self.stop + count - filled
        self.append(np.full((filled, self.width), np.nan))

    def _make_room(self, count: int) -> None:
        first = max(self.stop + count - self.reach, self._offset)
        rows = self.rows(first, self.stop)
        present = self.present(first, self.stop)
        if (size := 2 * (len(rows) + count)) > len(self._rows):
            self._rows = np.empty((size, self.width), self.dtype)
            self._present = np.empty(size, bool)
        self._rows[: len(rows)] = rows
        self._present[: len(rows)] = present
        self._offset = first

    def rows(self, start: int, stop: int) -> Array:
        return self._rows[start - self._offset : stop - self._offset]

    def present(self, start: int, stop: int) -> Array:
        return self._present[start - self._offset : stop - self._offset]

    def usable(self, start: int, stop: int) -> Array:
        """The rows in the range that have no missing value."""
        rows = self.rows(start, stop)
        present = self.present(start, stop)
        return rows if present.all() else rows[present]

    def get_state(self) -> State:
        first = max(self.stop - self.reach, self._offset)
        return {
            "stop": self.stop,
            "rows": self.rows(first, self.stop),
            "present": self.present(first, self.stop),
        }

    def set_state(self, state: State) -> None:
        self._rows = state["rows"]
        self._present = state["present"]
        self.stop = state["stop"]
        self._offset = self.stop - len(self._rows)
