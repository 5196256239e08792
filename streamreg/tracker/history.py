"""The most recent samples of a stream, kept contiguous so that any window is a slice."""

import numpy as np

from streamreg._simd import WIDTH
from streamreg._simd.jit import abs2, lean_kernel
from streamreg.core import checks
from streamreg.core.rings import Ring
from streamreg.core.state import restore
from streamreg.core.types import Array, Floats, Ints, State

# The versions of a screened stream's samples.
KEPT = 0
"""NaN where a sample is missing or was rejected."""
RAW = 1
"""NaN only where it is missing."""
FILLED = 2
"""With predictions in short gaps."""
WHITENED = 3
"""The filled samples after the whitening filter, and NaN where that lacks one."""
UNEXPLAINED = 4
"""Less the fit that the screen predicts from."""
_VERSIONS = 5

_LARGEST_SQUARE = checks.LARGEST_SAMPLE**2


class History:
    """Holds the newest block and `reach` samples before it. What is missing or unseen is NaN.

    If it is `screened`, `append` fills in the raw version, and a `Screen` the others.
    """

    def __init__(
        self, channels: int, dtype: np.dtype, reach: int, timed: bool, screened: bool
    ) -> None:
        self.reach = reach
        self.timed = timed
        self._screened = screened
        self._raw_version = RAW if screened else KEPT
        empty = np.empty((_VERSIONS if screened else 1, channels, 0), dtype)
        self._ring = Ring(empty, reach, time_last=True, slack=WIDTH + 1)
        self._times = Ring(np.empty(0), reach, slack=WIDTH + 1)
        self.times = self._times.buffer
        """From sample `offset`, if the stream is timed."""

    def restart(self, index: int) -> None:
        """Continue at `index`, with nothing known before it."""
        self._ring.restart(index - self.reach)
        self._times.restart(index - self.reach)
        self._ring.extend(self.reach).fill(np.nan)
        if self.timed:
            self._times.extend(self.reach).fill(0)
        self._follow_rings()
        self.stop = index
        self.oldest = index - self.reach
        """The first sample that is promised. How many earlier ones remain depends on chance."""
        self.newest_gap = index - 1
        """No later sample is missing or was rejected."""

    def _follow_rings(self) -> None:
        self.versions = self._ring.buffer
        """As (versions, channels, time), from sample `offset`, with room for a pack more."""
        self.samples = self.versions[KEPT]
        self.raw = self.versions[self._raw_version]
        self.filled = self.versions[FILLED if self._screened else KEPT]
        self.whitened = self.versions[WHITENED if self._screened else KEPT]
        self.times = self._times.buffer
        self.offset = self._ring.offset

    def append(self, block: Array, times: Floats | None) -> int:
        """Add samples of shape (time, channels), and return how many are missing."""
        ring = self._ring
        ring.grow(len(block))
        if times is not None:
            self._times.extend(len(block))[:] = times
        if ring.offset != self.offset or ring.buffer is not self.versions:
            self._follow_rings()
        samples = np.ascontiguousarray(block, self.raw.dtype)
        missing: int = _copy_in(samples, self.raw, self.stop - self.offset)
        self.oldest = self.stop - self.reach
        self.stop = ring.stop
        if missing:
            self.newest_gap = self.stop - 1
        return missing

    def between(self, start: int, stop: int) -> tuple[Array, Floats | None]:
        """The samples that were kept, as (channels, time), and their times."""
        span = slice(start - self.offset, stop - self.offset)
        return self.samples[:, span], self.times[span] if self.timed else None

    def rejections(self, channels: Ints, ends: Ints, count: int) -> Array:
        """As (channels, ends): whether any of the `count` samples up to an end was rejected."""
        found = np.empty((len(channels), len(ends)), bool)
        _mark_rejections(self.versions, channels, ends - self.offset, count, found)
        return found

    def preload(self, stop: int, samples: Array, times: Floats | None) -> None:
        """Continue at `stop`, after samples of shape (channels, time) that are all kept."""
        self.restart(stop)
        count = min(samples.shape[1], self.reach)
        self._ring.view(stop - count, stop)[:] = samples[:, samples.shape[1] - count :]
        if times is not None:
            self._times.view(stop - count, stop)[:] = times[len(times) - count :]

    def get_state(self) -> State:
        span = self.stop - self.reach, self.stop
        times = self._times.view(*span) if self.timed else None
        return {"stop": self.stop, "versions": self._ring.view(*span), "times": times}

    def set_state(self, state: State) -> None:
        self.restart(checks.whole("stop", state["stop"], least=0))
        span = self.stop - self.reach, self.stop
        restore(self._ring.view(*span), state["versions"], "versions")
        if self.timed:
            restore(self._times.view(*span), state["times"], "times")


@lean_kernel
def _copy_in(block: Array, out: Array, start: int) -> int:
    """`out[:, start:] = block.T`, with NaN where a sample is missing. Returns how many are."""
    missing = 0
    for channel in range(block.shape[1]):
        for t in range(len(block)):
            present = abs2(block[t, channel]) <= _LARGEST_SQUARE
            out[channel, np.uint64(start + t)] = block[t, channel] if present else np.nan
            missing += not present
    return missing


@lean_kernel
def _mark_rejections(versions: Array, channels: Ints, ends: Ints, count: int, out: Array) -> None:
    for slot, channel in enumerate(channels):
        newest = -1
        checked = -1
        for row, end in enumerate(ends):
            for place in range(max(checked, end - count) + 1, end + 1):
                left_out = np.isnan(versions[KEPT, channel, place].real)
                if left_out and not np.isnan(versions[RAW, channel, place].real):
                    newest = place
            checked = end
            out[slot, row] = newest > end - count
