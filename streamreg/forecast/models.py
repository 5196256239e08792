"""Every model of a channel at work on each sample, between two refits."""

from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import bare, lean_kernel
from streamreg.core.status import EMPTY, FILLING, MISSING, UNPREDICTABLE
from streamreg.core.types import Array, Floats, Ints
from streamreg.forecast import seasonal
from streamreg.forecast.baseline import Trial
from streamreg.forecast.combination import (
    BLOCK,
    LAST_SAMPLE_ERROR,
    NO_LEADER,
    RESULT_ERROR,
    Contest,
    ErrorRecord,
    begin_block,
    combine,
    leader,
    weigh,
)
from streamreg.forecast.filters import Filters, run_filters
from streamreg.forecast.means import TRENDS, Candidates, Means, run_means, run_trends
from streamreg.forecast.plan import (
    HOLD_ERROR,
    RANK,
    RUNNING_ERROR,
    STATUS,
    STD,
    WINDOW,
    ForecastRows,
)
from streamreg.forecast.seasonal import Seasons, run_seasons

_IDLE_BLOCK = 8 * BLOCK  # samples between two weighings, in a channel without fitted models


class Models(NamedTuple):
    """Of all channels. They are in this order: means, trends, filters, seasons."""

    began: int
    real: bool
    long_run: int
    windows: Ints
    """(models,), but for the seasonal ones."""
    fitted: Array
    """(channels,): whether the filters and seasons are at work, or only the means and trends."""
    history: Array
    """(channels, ring), with NaN for a missing sample."""
    means: Means
    filters: Filters
    seasons: Seasons
    record: ErrorRecord
    trials: Trial
    candidates: Candidates
    spare: Floats


@lean_kernel
def advance(
    work: Models, samples: Array, start: int, first: int, stop: int, out: ForecastRows
) -> None:
    """Take indices `first` to `stop`. Row 0 of `samples` and of `out` has index `start`."""
    window = work.means.lengths[-1]
    for c in range(len(work.history)):
        for index in range(first, stop):
            row = index - start
            seen = min(index - work.began + 1, window)
            count = _run_models(work, c, index, samples[row, c], seen)
            status = FILLING if seen < window else 0
            status |= MISSING if count < seen else 0
            status |= EMPTY if count == 0 else 0
            status |= UNPREDICTABLE
            for slot in range(len(work.filters.horizons)):
                figures = work.record.figures[c, slot]
                (made, std) = _combined(work, c, slot, index)
                out.prediction[row, c, slot] = made
                out.errors[row, c, slot, STD] = std if count else np.nan
                out.errors[row, c, slot, RUNNING_ERROR] = figures[RESULT_ERROR]
                out.errors[row, c, slot, HOLD_ERROR] = figures[LAST_SAMPLE_ERROR]
                if leader(figures) != NO_LEADER:
                    status &= ~UNPREDICTABLE
            out.marks[row, c, STATUS] = status
            out.marks[row, c, RANK] = 0
            out.marks[row, c, WINDOW] = _leading_window(work, c)


@bare
def _run_models(work: Models, channel: int, index: int, sample: complex, seen: int) -> int:
    """Fill in the candidates, and count the samples in the window."""
    horizons = work.filters.horizons
    (values, leverage) = work.candidates
    history = work.history[channel]
    history[index % len(history)] = sample
    means = len(work.means.lengths)
    first = means + TRENDS
    count = run_means(work.means, channel, horizons, index, sample, work.candidates)
    run_trends(work.means.lengths, horizons, seen, values)
    if work.fitted[channel]:
        filtered = Candidates(values[first:], leverage[first:])
        run_filters(work.filters, channel, index, sample, filtered)
        run_seasons(work.seasons, channel, history, index, values[len(work.windows) :])
    for slot in range(len(horizons)):
        for k in range(len(values) if work.fitted[channel] else first, len(values)):
            values[k, slot] = np.nan
        if count == 0:
            values[means - 1, slot] = np.nan
    return count


@bare
def _combined(work: Models, channel: int, slot: int, index: int) -> tuple[complex, float]:
    record = ErrorRecord(
        work.record.pending[channel, slot],
        work.record.squares[channel, slot],
        work.record.weights[channel, slot],
        work.record.standing[channel, slot],
        work.record.figures[channel, slot],
    )
    horizon = work.filters.horizons[slot]
    contest = Contest(
        work.candidates.values[:, slot],
        work.candidates.leverage[:, slot],
        len(work.means.lengths) - 1,
        len(work.windows),
        horizon,
        work.long_run,
        Trial(work.trials.made[channel, slot], work.trials.tallies[channel, slot]),
        work.real,
    )
    if index % BLOCK == 0:
        if work.fitted[channel] or index % _IDLE_BLOCK == 0 or index - work.began < _IDLE_BLOCK:
            weigh(record, contest, index, work.spare)
        begin_block(record, index)
    return combine(record, contest, work.history[channel], index)


@bare
def _leading_window(work: Models, channel: int) -> int:
    """That of the model with the least error at the farthest horizon. A season's is its period."""
    horizons = work.filters.horizons
    farthest = 0
    for slot in range(len(horizons)):
        farthest = slot if horizons[slot] > horizons[farthest] else farthest
    model = leader(work.record.figures[channel, farthest])
    if model >= len(work.windows):
        return int(work.seasons.periods[channel, (model - len(work.windows)) // seasonal.MODELS])
    return int(work.windows[model] if model >= 0 else work.means.lengths[-1])


@lean_kernel
def fill_means(work: Models, first: int, stop: int) -> None:
    for c, history in enumerate(work.history):
        for index in range(first, stop):
            sample = history[index % len(history)]
            run_means(work.means, c, work.filters.horizons[:0], index, sample, work.candidates)
