"""The models that a forecast combines. Between refits, each is a linear filter."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg._jit import abs2, summing_kernel
from streamreg._types import Array, Floats, Ints, State
from streamreg.factor.spectrum import squared
from streamreg.forecast.autoregression import predictor_filters
from streamreg.forecast.spectral import grid_filters, tone_filters

Design: TypeAlias = Callable[[Array, Array, Ints], Array]
"""From windows (batch, window) and where they are present, to filters (batch, horizons, taps)."""

_BATCH = 32  # windows fitted together: enough to hide Python, few enough to stay in cache
_FEWEST = 8  # samples to fit a model to
_PREDICTORS = ((64, 12, 8), (128, 24, 32), (256, 32, 64))  # window, order, stride
_HIGHEST_ORDER = 48
_SHORTEST_GRID = 128


class Expert:
    """One model on one window. It fills gaps in what its filter reads with its own forecasts."""

    def __init__(
        self, design: Design, window: int, taps: int, stride: int,
        horizons: Ints, channels: int, real: bool,
    ) -> None:  # fmt: skip
        self.window, self._design, self._stride, self._real = window, design, stride, real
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
        if not self._real:
            # A weak mean is one more tone, and taking it out would only disturb the others.
            levels *= 2 * counts * squared(levels) > squared(values).sum(axis=1)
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


def bank(window: int, horizons: Ints, channels: int, real: bool) -> list[Expert]:
    """The models for a longest window. A dearer one is refitted less often."""
    # Strides are powers of two, so that a stream from index 2**40 is refitted like one from 0.
    whole = 1 << (window.bit_length() - 1)
    predictors = [sizes for sizes in _PREDICTORS if sizes[0] <= window]
    predictors.append((window, min(window // 4, _HIGHEST_ORDER), max(whole // 2, _FEWEST)))
    plans: list[tuple[Design, int, int, int]] = [
        (partial(predictor_filters, order=order), length, order, stride)
        for length, order, stride in predictors
    ]
    grid, tones = partial(grid_filters, real=real), partial(tone_filters, real=real)
    plans += [(grid, window, window, whole // 2), (tones, window, window, whole)]
    if window >= 4 * _SHORTEST_GRID:
        plans.append((grid, window // 4, window // 4, whole // 4))
    else:
        # A short window resolves few paths; a prior that stays broad suits a crowd of them.
        plans.append((partial(grid, updates=1), window, window, whole // 2))
    return [Expert(*plan, horizons, channels, real) for plan in plans]
