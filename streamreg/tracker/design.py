"""The phasors of recent samples, each worked out once."""

import numpy as np

from streamreg._simd import WIDTH
from streamreg.core.types import Array
from streamreg.tracker.history import History
from streamreg.tracker.tones import Tones


class Design:
    def __init__(self, tones: Tones, history: History) -> None:
        self._tones = tones
        self._history = history
        self.phasors: Array = np.empty((len(tones), 0), complex)
        """As (tones, time), from sample `offset`. They go on for a pack more than was asked for."""
        self.offset = self._stop = 0

    def cover(self, first: int, stop: int) -> None:
        """Hold the samples from `first` up to `stop`."""
        if not self.offset <= first <= self._stop:
            self.offset = self._stop = first
        if stop + WIDTH > self.offset + self.phasors.shape[1]:
            # Windows that are scored late come back for samples as old as the history's.
            keep = min(first, max(self.offset, first - self._history.reach))
            kept = self.phasors[:, keep - self.offset : self._stop - self.offset]
            if self.phasors.shape[1] < (size := 2 * (stop - keep) + WIDTH):
                self.phasors = np.zeros((len(kept), size + size // 4), complex)
            self.phasors[:, : kept.shape[1]] = kept
            self.offset = keep
        if stop > self._stop:
            new = self.at(np.arange(self._stop, stop))
            self.phasors[:, self._stop - self.offset : stop - self.offset] = new
            self._stop = stop

    def at(self, indices: Array) -> Array:
        history = self._history
        if history.timed:
            return self._tones.at_times(history.times[indices - history.offset])
        return self._tones.at(indices)
