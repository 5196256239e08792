"""The most recent samples of a stream, kept contiguous so that any window is a slice."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from streamreg import _checks
from streamreg._types import Array, Floats, Ints, State


class History:
    """Holds the newest block and `reach` samples before it. What is missing or unseen is NaN."""

    def __init__(self, channels: int, dtype: np.dtype, reach: int, start: int, timed: bool) -> None:
        self.reach, self.timed = reach, timed
        self.samples: Array = np.empty((channels, 0), dtype)
        self.times: Floats = np.empty(0)
        self.restart(start)

    def restart(self, index: int) -> None:
        """Continue at `index`, with nothing known before it."""
        self.samples = np.full((len(self.samples), self.reach), np.nan, self.samples.dtype)
        self.times = np.zeros(self.reach if self.timed else 0)
        self.offset, self.stop = index - self.reach, index
        self._last_missing = np.full(len(self.samples), index - 1)

    def append(self, block: Array, times: Floats | None) -> int:
        """Add samples of shape (time, channels), and return how many are missing."""
        if self.stop + len(block) - self.offset > self.samples.shape[1]:
            self._make_room(len(block))
        place = slice(self.stop - self.offset, self.stop - self.offset + len(block))
        self.samples[:, place] = block.T
        if times is not None:
            self.times[place] = times
        self.stop += len(block)
        if _checks.all_present(block):
            return 0
        missing = ~_checks.present(block)
        self.samples[:, place][missing.T] = np.nan
        newest = self.stop - 1 - missing[::-1].argmax(axis=0)
        self._last_missing = np.where(missing.any(axis=0), newest, self._last_missing)
        return int(missing.sum())

    def _make_room(self, count: int) -> None:
        kept = slice(self.stop - self.reach - self.offset, self.stop - self.offset)
        samples, times = self.samples[:, kept], self.times[kept]
        size = self.reach + max(count, self.reach, 1024)
        if size > self.samples.shape[1]:
            self.samples = np.empty((len(samples), size), samples.dtype)
            self.times = np.empty(size if self.timed else 0)
        self.samples[:, : self.reach], self.times[: len(times)] = samples, times
        self.offset = self.stop - self.reach

    def runs(self, ends: Ints, window: int) -> Iterator[tuple[Ints, slice, bool]]:
        """Split the windows that end at `ends` into `(channels, rows, regular)`.

        The channels of a run miss the same samples. A regular window is full and evenly spaced.
        """
        first = int(ends[0]) - window + 1
        if self._last_missing.max() < first:
            yield np.arange(len(self.samples)), slice(0, len(ends)), not self.timed
            return
        missing = np.isnan(self.samples[:, first - self.offset : ends[-1] + 1 - self.offset])
        groups: dict[bytes, list[int]] = {}
        for channel, pattern in enumerate(missing):
            groups.setdefault(pattern.tobytes(), []).append(channel)
        for channels in groups.values():
            holes = np.concatenate([[0], np.cumsum(missing[channels[0]])])
            regular = (holes[ends + 1 - first] == holes[ends - ends[0]]) & (not self.timed)
            edges = [0, *(np.flatnonzero(np.diff(regular)) + 1).tolist(), len(ends)]
            for start, stop in pairwise(edges):
                yield np.array(channels), slice(start, stop), bool(regular[start])

    def get_state(self) -> State:
        kept = slice(self.stop - self.reach - self.offset, self.stop - self.offset)
        return {"stop": self.stop, "samples": self.samples[:, kept], "times": self.times[kept]}

    def set_state(self, state: State) -> None:
        self.restart(state["stop"] - self.reach)
        self.append(state["samples"].T, state["times"] if self.timed else None)
