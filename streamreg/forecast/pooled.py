"""One linear predictor for all channels, fitted to the latest samples of several at once.

Channels that see the same paths have the same Doppler spectrum. Together they show it within a few
dozen samples, long before their subspace is known: at the start, and after a pause or a change.
"""

from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import helper, kernel
from streamreg._simd.pinned import pin
from streamreg.core.types import Array, Ints, State
from streamreg.forecast.autoregression import bridge_holes, load_line
from streamreg.forecast.blend import Rival
from streamreg.forecast.filters import Filters, centred, run_filters
from streamreg.forecast.means import Candidates
from streamreg.forecast.plan import ForecastPlan, restore_all, saved_arrays
from streamreg.forecast.prediction_filter import (
    WIDEST_HOLE,
    add_products,
    fit_taps,
    iterate,
    join_stretches,
)

_WINDOW = 128
_ORDER = 16
_STRIDE = 32  # samples between refits
_EARLY_STRIDE = 4  # while the window is mostly empty
_WATCHED = 16  # channels that are fitted
_OVERWHELMING = 100.0  # times the variance: the power of a mean that is always taken out


class _Work(NamedTuple):
    history: Array
    """(channels, window), in rings by index."""
    absences: Ints
    """(channels,): missing samples since one was present, up to the window."""
    filters: Filters
    candidates: Candidates


class Pooled:
    def __init__(self, plan: ForecastPlan, channels: int) -> None:
        window = min(_WINDOW, plan.window)
        order = min(_ORDER, window // 4)
        self._slots = slots = len(plan.horizons)
        work = _Work(
            np.full((channels, window), np.nan, complex),
            np.full(channels, window),
            Filters(
                plan.horizons,
                np.array([0, order]),
                np.full((channels, slots + 1, order), np.nan, complex),
                np.zeros((channels, order), complex),
                np.zeros((channels, 1, 2), complex),
            ),
            Candidates(np.empty((1, slots), complex), np.empty((1, slots))),
        )
        self._work = pin(work)
        self._saved = saved_arrays(work, without=("candidates",))
        del self._saved["filters.horizons"], self._saved["filters.edges"]

    def run(self, samples: Array, start: int) -> Rival:
        """Forecast from each of the next samples (time, channels), from index `start`."""
        forecasts = np.empty((*samples.shape, self._slots), complex)
        gaps = np.empty(len(samples), np.int64)
        _run(self._work, samples, start, forecasts, gaps)
        return Rival(forecasts, gaps)

    def get_state(self) -> State:
        return dict(self._saved)

    def set_state(self, state: State) -> None:
        restore_all(self._saved, state)


@kernel
def _run(work: _Work, samples: Array, start: int, out: Array, gaps: Ints) -> None:
    window = work.history.shape[1]
    for row in range(len(samples)):
        index = start + row
        if index % _STRIDE == 0 or (index % _EARLY_STRIDE == 0 and _is_filling(work, index)):
            _refit(work, index)
        gaps[row] = window
        for c, sample in enumerate(samples[row]):
            work.history[c, index % window] = sample
            absence = 0 if sample == sample else min(work.absences[c] + 1, window)
            work.absences[c] = absence
            gaps[row] = min(gaps[row], absence)
            run_filters(work.filters, c, index, sample, work.candidates)
            for slot, made in enumerate(work.candidates.values[0]):
                out[row, c, slot] = made if absence <= WIDEST_HOLE else np.nan


@helper
def _is_filling(work: _Work, stop: int) -> bool:
    """Whether samples are coming now, and none were half a window ago."""
    window = work.history.shape[1]
    latest = 0
    earlier = 0
    for line in work.history:
        latest += line[(stop - 1) % window] == line[(stop - 1) % window]
        for age in range(window // 2, window // 2 + _EARLY_STRIDE):
            earlier += line[(stop - age) % window] == line[(stop - age) % window]
    return latest > 0 and earlier == 0


@helper
def _refit(work: _Work, stop: int) -> None:
    filters = work.filters
    (channels, window) = work.history.shape
    order = filters.lines.shape[1]
    products = np.zeros((order + 1, order + 1), np.complex128)
    spare = np.empty(window, np.complex128)
    watched = min(channels, _WATCHED)
    rows = 0
    for k in range(watched):
        c = k * channels // watched
        level = filters.levels[c, 0]
        values, present, count = centred(work.history[c], stop, window, _OVERWHELMING, level)
        if count:
            join_stretches(values, present, order)
            rows += add_products(values, present, spare, products)
    taps = np.full(filters.taps.shape[1:], np.nan + 0j)
    if rows >= 2 * order:
        iterate(fit_taps(products, rows), filters.horizons, taps, 0)
    for c in range(channels):
        level = filters.levels[c, 0]
        values, present, count = centred(work.history[c], stop, window, _OVERWHELMING, level)
        bridge_holes(values, present, taps[-1])
        load_line(filters.lines[c], values, level[1], stop)
        for slot in range(len(taps)):
            for k in range(order):
                filters.taps[c, slot, k] = taps[slot, k] if count else np.nan
