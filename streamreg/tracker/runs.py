"""Sorting windows into runs that can be factored together."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import kernel, lean_kernel
from streamreg.core.types import Array, Ints
from streamreg.tracker.history import History


class Run(NamedTuple):
    """Some windows of some channels."""

    groups: Ints
    """Channels, as (groups, members). The members of a group miss the same samples."""
    start: int
    stop: int
    regular: bool
    """Whether they share the basis of a full, evenly spaced window."""


class Sorter(NamedTuple):
    history: History
    window: int
    lookback: int
    """The samples up to a window's end that its channel's group must agree on."""
    shares_basis: bool
    coloured: Array
    """For each channel. A coloured one's irregular windows share nothing with another's."""
    orders: Ints
    """Of each channel's whitening filter."""
    bridged: Ints
    """For each channel. Its gaps cost nothing to solve for."""
    most_gaps: tuple[int, int]
    """That a window may have, all filled in, and share the basis: in white and coloured noise."""

    def runs(self, channels: Ints, ends: Ints) -> list[Run]:
        """Split the windows that end at `ends`. Each channel's come in order."""
        history = self.history
        places = ends - history.offset
        regular = np.zeros((len(channels), len(ends)), bool)
        if self.shares_basis:
            lengths = self.window + self.orders
            held = history.samples, history.filled
            most = np.where(self.orders, self.most_gaps[1], self.most_gaps[0])
            most = np.where(self.bridged, self.window // 4, most)
            _mark_nearly_full(held, channels, places, lengths, most, regular)
        alone = self.coloured[channels] > 0
        apart = alone
        if len(channels) > 1:
            span = places.item(0) + 1 - self.lookback, places.item(-1) + 1
            apart = alone.copy()
            apart[~alone] = _with_own_gaps(history.samples, channels[~alone], *span)
        slots = [[slot] for slot in np.flatnonzero(apart).tolist()]
        if not apart.all():
            slots.append(np.flatnonzero(~apart).tolist())
        changes = regular[:, 1:] != regular[:, :-1]
        changing = changes.any(axis=1).tolist()
        names = channels.tolist()
        alike = defaultdict(list)
        for group in slots:
            first = group[0]
            inner = (np.flatnonzero(changes[first]) + 1).tolist() if changing[first] else []
            for start, stop in pairwise([0, *inner, len(ends)]):
                shared = bool(regular[first, start])
                owner = first if alone[first] and not shared else -1
                alike[start, stop, shared, len(group), owner].append([names[s] for s in group])
        return [Run(np.array(alike[key]), *key[:3]) for key in sorted(alike)]


@lean_kernel
def _mark_nearly_full(
    held: tuple[Array, Array], channels: Ints, ends: Ints, lengths: Ints, most: Ints, out: Array
) -> None:
    """Whether the samples up to each end lack no more than `most`, which have been filled in."""
    kept, filled = held
    for slot, channel in enumerate(channels):
        low = 0
        high = 0
        missing = 0
        unfilled = -1
        for row, end in enumerate(ends):
            start = end + 1 - lengths[channel]
            if start >= high:
                low = start
                high = start
                missing = 0
            for place in range(high, end + 1):
                if np.isnan(kept[channel, place].real):
                    missing += 1
                    unfilled = place if np.isnan(filled[channel, place].real) else unfilled
            for place in range(low, start):
                missing -= np.isnan(kept[channel, place].real)
            low = start
            high = end + 1
            out[slot, row] = missing <= most[channel] and unfilled < start


@kernel
def _with_own_gaps(samples: Array, channels: Ints, start: int, stop: int) -> Array:
    """Which channels lack a sample that another has."""
    own = np.zeros(len(channels), np.bool_)
    for place in range(start, stop):
        lacking = 0
        for channel in channels:
            lacking += np.isnan(samples[channel, place].real)
        for slot in range(len(channels) if 0 < lacking < len(channels) else 0):
            own[slot] |= np.isnan(samples[channels[slot], place].real)
    return own
