"""A channel's own linear predictors, as filters."""

from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import bare, dot, kernel
from streamreg.core.types import Array, Ints
from streamreg.forecast.filters import Filters, bridge, centred
from streamreg.forecast.prediction_filter import fit_around_holes, iterate


class PredictorFit(NamedTuple):
    model: int
    """Its place among the filters, where it has a tap for each lag."""
    window: int
    dominance: float
    """As `centred` takes it."""


@kernel
def refit_predictor(
    predictor: PredictorFit, filters: Filters, history: Array, channels: Ints, stop: int
) -> None:
    """Fit the window before `stop` in some channels of `history`, which is (channels, ring)."""
    window = predictor.window
    first = filters.edges[predictor.model]
    order = filters.edges[predictor.model + 1] - first
    for c in channels:
        level = filters.levels[c, predictor.model]
        values, present, count = centred(history[c], stop, window, predictor.dominance, level)
        one_step = fit_around_holes(values, present, order) if count else values[:0]
        if not len(one_step):
            for slot in range(filters.taps.shape[1]):
                filters.taps[c, slot, first] = np.nan
            continue
        iterate(one_step, filters.horizons, filters.taps[c], first)
        bridge_holes(values, present, one_step)
        load_line(filters.lines[c, first : first + order], values, level[1], stop)


@bare
def bridge_holes(values: Array, present: Array, one_step: Array) -> None:
    for t in range(len(one_step), len(values)):
        if not present[t]:
            values[t] = bridge(dot(one_step, values[t - len(one_step) :]), 1.0)


@bare
def load_line(line: Array, values: Array, unit: complex, stop: int) -> None:
    """Put the latest values, which end before `stop`, in a filter's ring."""
    for age in range(1, len(line) + 1):
        line[(stop - age) % len(line)] = values[-age] * unit
