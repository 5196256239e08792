"""The most recent samples of a stream, kept contiguous so that any window is a slice."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH
from streamreg.core import checks
from streamreg.core.types import Array, Floats, Ints, State


class Run(NamedTuple):
    """Some windows of some channels."""

    channels: Ints
    """As (groups, members). The members of a group miss the same samples."""
    start: int
    stop: int
    regular: bool
    """Whether they are full and evenly spaced."""


class History:
    """Holds the newest block and `reach` samples before it. What is missing or unseen is NaN."""

    def __init__(self, channels: int, dtype: np.dtype, reach: int, start: int, timed: bool) -> None:
        self.reach = reach
        self.timed = timed
        self._channels = np.arange(channels)[None]
        self.samples: Array = np.empty((channels, 0), dtype)
        """As (channels, time), from sample `offset`. There is room for a pack past the newest."""
        self.times: Floats = np.empty(0)
        self.restart(start)

    def restart(self, index: int) -> None:
        """Continue at `index`, with nothing known before it."""
        self.samples = np.full((len(self.samples), self.reach), np.nan, self.samples.dtype)
        self.times = np.zeros(self.reach if self.timed else 0)
        self.offset = index - self.reach
        self.stop = index
        self.oldest = self.offset
        """The first sample that is promised. How many earlier ones remain depends on chance."""
        self._newest_gap = index - 1
        # Each channel's last gap: as it stands, and as it stood at each of the newest samples.
        self._gaps = self._gaps_so_far = np.full((1, len(self.samples)), index - 1)
        self._own_gaps = np.full(len(self.samples), self.offset - 1)

    def append(self, block: Array, times: Floats | None) -> int:
        """Add samples of shape (time, channels), and return how many are missing."""
        start = self.stop
        count = len(block)
        if start + count + WIDTH - self.offset >= self.samples.shape[1]:
            self._make_room(count)
        place = slice(start - self.offset, start - self.offset + count)
        self.samples[:, place] = block.T
        if times is not None:
            self.times[place] = times
        self.oldest = start - self.reach
        self.stop = start + count
        self._gaps_so_far = self._gaps
        if checks.all_present(block):
            return 0
        missing = ~checks.present(block)
        index = np.arange(start, self.stop)[:, None]
        self.samples[:, place][missing.T] = np.nan
        self._gaps_so_far = np.maximum.accumulate(np.where(missing, index, self._gaps))
        self._gaps = self._gaps_so_far[-1:]
        self._newest_gap = int(self._gaps.max())
        if len(self.samples) > 1:
            own = missing & ~missing.all(axis=1, keepdims=True)
            self._own_gaps = np.where(own, index, self._own_gaps).max(axis=0)
        return int(np.count_nonzero(missing))

    def _make_room(self, count: int) -> None:
        samples, times = self.recent()
        size = self.reach + max(count, self.reach, 1024) + WIDTH + 1
        if size > self.samples.shape[1]:
            self.samples = np.zeros((len(samples), size), samples.dtype)
            self.times = np.empty(size if self.timed else 0)
        self.samples[:, : self.reach] = samples
        self.times[: len(times)] = times
        self.offset = self.stop - self.reach

    def recent(self) -> tuple[Array, Floats]:
        """The last `reach` samples, and their times if they have any."""
        kept = slice(self.stop - self.reach - self.offset, self.stop - self.offset)
        return self.samples[:, kept], self.times[kept]

    def runs(self, ends: Ints, window: int) -> Iterable[Run]:
        """Split the newest block's windows that end at `ends`. Each channel's come in order."""
        first = ends.item(0) + 1 - self.reach
        if self._newest_gap < first:
            return (Run(self._channels, 0, len(ends), not self.timed),)
        gaps = self._gaps_so_far
        gaps = gaps[ends - self.stop] if len(gaps) > 1 else gaps
        regular = (gaps <= ends[:, None] - window) & (not self.timed)
        apart = self._own_gaps >= first
        groups = [[channel] for channel in np.flatnonzero(apart).tolist()]
        groups += [] if apart.all() else [np.flatnonzero(~apart).tolist()]
        changes = (regular[1:] != regular[:-1]).any(axis=0).tolist()
        opening = regular[0].tolist()
        alike = defaultdict(list)
        for group in groups:
            column = regular[:, group[0]]
            inner = (np.flatnonzero(np.diff(column)) + 1).tolist() if changes[group[0]] else []
            for turn, (start, stop) in enumerate(pairwise([0, *inner, len(ends)])):
                alike[start, stop, opening[group[0]] != turn % 2, len(group)].append(group)
        return [Run(np.array(alike[key]), *key[:3]) for key in sorted(alike)]

    def get_state(self) -> State:
        samples, times = self.recent()
        return {"stop": self.stop, "samples": samples, "times": times}

    def set_state(self, state: State) -> None:
        self.restart(state["stop"] - self.reach)
        self.append(state["samples"].T, state["times"] if self.timed else None)
