"""A fitted model at work. Between refits, it is a linear filter."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg._jit import abs2, summing_kernel
from streamreg._types import Array, Floats, Ints, State
from streamreg.factor.spectrum import squared

Design: TypeAlias = Callable[[Array, Array, Ints], Array]
"""From windows (batch, window) and where they are present, to filters (batch, horizons, taps)."""

_BATCH = 32  # windows fitted together: enough to hide Python, few enough to stay in cache
_FEWEST = 8  # samples to fit a model to


class Recipe(NamedTuple):
    design: Design
    window: int
    taps: int
    stride: int
    """Refits fall where `(index + 1) % stride == 0`."""
    dominance: float
    """The mean is taken out first if its power is more than this many times the variance."""


class Expert:
    """One model on one window. It fills gaps in what its filter reads with its own forecasts."""

    def __init__(self, recipe: Recipe, horizons: Ints, channels: int, real: bool) -> None:
        self._design, self.window, taps, self._stride, self._dominance = recipe
        self._real = real
        self._horizons = np.append(horizons, 1)
        self._filters = np.full((1, channels, len(self._horizons), taps), np.nan, complex)
        self._levels = np.zeros((1, channels), complex)
        self._limits = np.zeros((1, channels))
        self._filled = np.zeros((channels, taps), complex)

    def run(self, samples: Array, start: int, seen: int, out: Array, own: Array) -> None:
        """Forecast from each of the last `len(out)` samples, the first of which is `start`.

        `seen` samples came before it. `own` gets the weight that a smoother gives its target.
        """
        count, taps = len(out), self._filled.shape[1]
        due = self._refits(start, seen, count)
        filters, levels, limits = self._filters, self._levels, self._limits
        if len(due):
            windows = sliding_window_view(samples, self.window, axis=1)[:, due - count]
            fitted = self._fit(windows.swapaxes(0, 1).reshape(-1, self.window))
            filters, levels, limits = (
                np.concatenate([old, new.reshape(-1, *old.shape[1:])])
                for old, new in zip((filters, levels, limits), fitted, strict=True)
            )
            self._filters, self._levels, self._limits = (
                array[-1:].copy() for array in (filters, levels, limits)
            )
        filled = np.concatenate([self._filled, samples[:, -count:]], axis=1)
        _apply(filled, due, filters, levels, limits, self._horizons, out, own)
        self._filled = filled[:, -taps:]

    def _refits(self, start: int, seen: int, count: int) -> Ints:
        """Places in the block: at every stride, and more often in a young stream."""
        due = np.arange((-start - 1) % self._stride, count, self._stride)
        if seen < 2 * self._stride:
            ages = np.maximum(self._stride >> np.arange(3), _FEWEST)
            early = np.concatenate([ages, ages * 3 // 2]) - 1 - seen
            due = np.union1d(due, early[(early >= 0) & (early < count)])
        return due

    def _fit(self, windows: Array) -> tuple[Array, Array, Floats]:
        present = ~np.isnan(windows)
        counts, values = present.sum(axis=1), np.where(present, windows, 0)
        levels = values.sum(axis=1) / np.maximum(counts, 1)
        spread = squared((values - levels[:, None]) * present).sum(axis=1)
        levels *= np.abs(levels) * counts**0.5 > spread**0.5 * self._dominance**0.5
        values = (values - levels[:, None]) * present
        limits = np.sqrt(squared(values).max(axis=1))
        values *= 1 / np.maximum(limits, 1e-300)[:, None]
        filters = np.full((len(windows), *self._filters.shape[2:]), np.nan, complex)
        usable, complete = (counts >= _FEWEST) & (limits > 0), counts == self.window
        for group in np.flatnonzero(usable & complete), np.flatnonzero(usable & ~complete):
            for at in range(0, len(group), _BATCH):
                batch = group[at : at + _BATCH]
                filters[batch] = self._design(values[batch], present[batch], self._horizons)
        return filters.real + 0j if self._real else filters, levels, limits

    def get_state(self) -> State:
        return {"arrays": [self._filters, self._levels, self._limits, self._filled]}

    def set_state(self, state: State) -> None:
        self._filters, self._levels, self._limits, self._filled = state["arrays"]


@summing_kernel
def _apply(
    filled: Array, due: Ints, filters: Array, levels: Array, limits: Floats,
    horizons: Ints, out: Array, own: Array,
) -> None:  # fmt: skip
    taps, last = filters.shape[3], len(horizons) - 1
    for c in range(len(filled)):
        fit = 0
        for t in range(len(out)):
            newest = filled[c, taps + t]
            # The last filter looks one step ahead, from one sample earlier, to fill a gap.
            for turn in range(0 if newest != newest else 1, last + 2):
                slot = last if turn == 0 else turn - 2
                if turn == 1:
                    fit += fit < len(due) and due[fit] == t
                    continue
                weights, level = filters[fit, c, slot], levels[fit, c]
                past, total = filled[c, t + min(turn, 1) :], 0j
                for k in range(taps):
                    total += weights[k] * (past[k] - level)
                if turn:
                    out[t, c, slot] = level + total
                    lag = -horizons[slot]
                    own[t, c, slot] = weights[taps - 1 - lag].real if 0 <= lag < taps else 0.0
                elif abs2(total) <= (2 * limits[fit, c]) ** 2:
                    filled[c, taps + t] = level + total
                else:
                    filled[c, taps + t] = level
