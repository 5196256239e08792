"""Each channel forecast from its own past: what its models remember, and when they are refitted."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from streamreg._simd.pinned import pin
from streamreg.core import checks
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast import combination, seasonal
from streamreg.forecast.bank import Bank
from streamreg.forecast.baseline import new_trials
from streamreg.forecast.combination import (
    BLOCK,
    LAST_SAMPLE_ERROR,
    LEADER,
    RESULT_ERROR,
)
from streamreg.forecast.means import TRENDS, Candidates, new_means
from streamreg.forecast.models import Models, advance, fill_means
from streamreg.forecast.periods import find_period
from streamreg.forecast.plan import (
    ForecastPlan,
    ForecastRows,
    entry_point,
    new_forecasts,
    restore_all,
)
from streamreg.forecast.seasonal import refit_season

_RECORD = 512  # errors kept
_LONGEST_RECORD = 4096  # for a far horizon
_REAL_MEMORY = 16  # windows in which a season is sought
_COMPLEX_MEMORY = 4
_SEASONS_KEPT = 8  # of one whose period is given
_HOPELESS = 4.0  # times the other models' squared error, a season that was found is dropped
_LONG_RUN = 8  # windows over which the models' standing fades


def _memory(plan: ForecastPlan) -> int:
    """How many samples are kept."""
    if plan.seasons == (0,):
        return plan.window * (_REAL_MEMORY if plan.real else _COMPLEX_MEMORY)
    if plan.seasons:
        return max(_COMPLEX_MEMORY * plan.window, _SEASONS_KEPT * max(plan.seasons))
    return plan.window


def channel_bytes(plan: ForecastPlan) -> int:
    """The memory that each channel takes."""
    arrays = Ensemble(plan, 0).arrays().values()
    return sum(array.itemsize * math.prod(array.shape[1:]) for array in arrays)


class Ensemble:
    def __init__(self, plan: ForecastPlan, channels: int) -> None:
        self.stop = plan.began
        self._due = plan.began
        self._plan = plan
        self._slots = len(plan.horizons)
        self._bank = Bank(plan, channels)
        means = new_means(channels, plan.window)
        windows = np.array([*means.lengths, *[plan.window] * TRENDS, *self._bank.windows])
        models = len(windows) + seasonal.MODELS * len(plan.seasons)
        # A fit's time in service and the record of its errors share the second window.
        errors = min(plan.window - self._bank.longest_stride, max(_RECORD, 4 * plan.farthest))
        blocks = min(errors, _LONGEST_RECORD) // BLOCK - 1
        shape = models, len(plan.horizons)
        self._work = pin(
            Models(
                plan.began,
                plan.real,
                _LONG_RUN * plan.window // BLOCK if plan.seasons else 0,
                windows,
                np.ones(channels, bool),
                np.full((channels, _memory(plan)), np.nan, complex),
                means,
                self._bank.filters,
                seasonal.new_seasons(channels, plan.seasons, plan.horizons),
                combination.new_record(channels, plan.horizons, models, blocks),
                new_trials(channels, plan.horizons),
                Candidates(np.empty(shape, complex), np.zeros(shape)),
                np.empty((2, 2 * models + 2)),
            )
        )
        self._seasons = pin(self._work.seasons)
        self._fitted = np.arange(channels)

    @property
    def fitted(self) -> Array:
        """Which channels have fitted models, beside means and trends."""
        return self._work.fitted

    @property
    def periods(self) -> Ints:
        """Of the seasons in use, as (channels, seasons), with 0 for none."""
        return np.where(self.fitted[:, None], self._work.seasons.periods, 0)

    @property
    def errors(self) -> Floats:
        """The running error and that of holding, as (2, channels, horizons)."""
        figures = self._work.record.figures
        return np.array([figures[..., RESULT_ERROR], figures[..., LAST_SAMPLE_ERROR]])

    def recent(self, count: int) -> Array:
        """The latest samples, as (time, channels)."""
        history = self._work.history
        return history[:, np.arange(self.stop - count, self.stop) % history.shape[1]].T

    def run(self, samples: Array) -> ForecastRows:
        """Forecast from each of the next samples (time, channels), which may be NaN."""
        out = new_forecasts(len(samples), samples.shape[1], self._slots)
        self.fill(out, np.ascontiguousarray(samples, complex), self.stop, self.stop + len(samples))
        return out

    def fill(self, out: ForecastRows, samples: Array, start: int, end: int) -> None:
        """As `run`, up to index `end`. Row 0 of `out` and of `samples` has index `start`.

        The samples must be complex and C-contiguous.
        """
        while self.stop < end:
            if self.stop >= self._due:
                self._refit()
            stop = end if end < self._due else self._due
            self._advance(self._work, samples, start, self.stop, stop, out[:])
            self.stop = stop

    @cached_property
    def _advance(self) -> Callable[..., None]:
        samples = np.empty((1, 1), complex)
        return entry_point(advance, self._work, samples, 0, 0, 0, new_forecasts(1, 1, 1)[:])

    def skip(self, count: int) -> None:
        """Pass over missing samples, after the plan's `reach` of them."""
        end = self.stop + count
        # Seasons outlast that reach, so the last of their refits in the gap still counts.
        last_refit = (end - 1) - (end - 1) % self._season_stride(end - 1)
        if last_refit >= self.stop:
            self._blank(last_refit - self.stop)
            self._refit_due_seasons()
        self._blank(end - self.stop)

    def _blank(self, count: int) -> None:
        history = self._work.history
        self.stop += count
        ring = history.shape[1]
        history[:, np.arange(self.stop - min(count, ring), self.stop) % ring] = np.nan

    def fit_only(self, wanted: Array) -> None:
        """From now on, keep fitted models in just the channels where `wanted` is true."""
        joining = np.flatnonzero(wanted & ~self.fitted)
        self.fitted[:] = wanted
        self._fitted = np.flatnonzero(wanted)
        self._bank.refit(self._work.history, joining, self.stop, every=True)
        first = len(self._work.means.lengths) + TRENDS
        for channel in joining.tolist():
            combination.level_with_best(self._work.record, channel, slice(first, None))
            self._refit_seasons(channel)

    def revise(self, samples: Array) -> None:
        """Replace the latest samples (time, channels), for the fits to come."""
        history = self._work.history
        ring = history.shape[1]
        latest = samples[-ring:]
        history[:, np.arange(self.stop - len(latest), self.stop) % ring] = latest.T

    def start_from(self, samples: Array) -> None:
        """Take the latest samples (time, channels) as the past, and fit every model to them."""
        self.revise(samples)
        fill_means(self._work, self.stop - len(samples), self.stop)
        self._bank.refit(self._work.history, self._fitted, self.stop, every=True)
        self._due = self._bank.next_refit(self.stop)

    def inherit(self, other: "Ensemble", nearest: Ints, convert: Callable[[Array], Array]) -> None:
        """Take over the record of channels of which these are mixtures.

        Each has the errors of the `nearest` one. `convert` mixes values along their first axis.
        """
        mine = self._work.record
        theirs = other._work.record
        mine.pending[:] = convert(theirs.pending)
        for array, source in zip(mine[1:], theirs[1:], strict=True):
            array[:] = source[nearest]

    def _refit(self) -> None:
        self._bank.refit(self._work.history, self._fitted, self.stop)
        self._due = self._bank.next_refit(self.stop)
        self._refit_due_seasons()

    def _season_stride(self, stop: int) -> int:
        """A few refits as the stream doubles its age, and then one every other window."""
        age = stop - self._plan.began
        return min(max(1 << age.bit_length() >> 3, 16), 2 * self._plan.cycle)

    def _refit_due_seasons(self) -> None:
        if self._plan.seasons and self.stop % self._season_stride(self.stop) == 0:
            for channel in self._fitted.tolist():
                self._refit_seasons(channel)

    def _refit_seasons(self, channel: int) -> None:
        history = self._work.history[channel]
        periods = self._work.seasons.periods[channel]
        held = min(self.stop - self._plan.began, len(history))
        if self._plan.seasons != (0,):
            for season in range(len(periods)):
                refit_season(self._seasons, channel, season, history, self.stop, held)
            return
        before = int(periods[0])
        samples = np.roll(history, -(self.stop % len(history)))[len(history) - held :]
        periods[0] = find_period(samples, before)
        if not periods[0]:
            return
        refit_season(self._seasons, channel, 0, history, self.stop, held)
        self._admit_season(channel, samples, new=periods[0] != before)

    def _admit_season(self, channel: int, samples: Array, *, new: bool) -> None:
        """Drop a season that is hopeless. Give a new one the record that it would have had."""
        record = self._work.record
        periods = self._work.seasons.periods[channel]
        period = periods.item(0)
        first = len(self._work.windows)
        errors = self._seasons.errors
        ahead = [(slot, each) for slot, each in enumerate(self._plan.horizons.tolist()) if each > 0]
        for slot, horizon in ahead:
            if np.isnan(errors[slot]).any():
                errors[slot] = seasonal.repeating_error(samples, period, horizon)
        others = combination.least_errors(record, channel, slice(first))
        # The fit may span an old upset, which the others' record has forgotten.
        leads = np.any(combination.least_errors(record, channel, slice(first, None)) < others)
        if (new or not leads) and not np.any(errors.min(axis=1) / _HOPELESS <= others):
            periods[0] = 0
        elif new:
            combination.presume_errors(record, channel, first, errors)
            for slot, horizon in ahead:
                made = seasonal.last_season(samples, period, horizon)
                rise = self._seasons.rises[channel, 0, 0] * math.ceil(horizon / period)
                pending = record.pending[channel, slot]
                combination.presume_forecasts(pending, first, made, self.stop)
                combination.presume_forecasts(pending, first + 1, made + rise, self.stop)

    def arrays(self) -> dict[str, Array]:
        """All that changes as samples come. Each has an axis of channels first."""
        work = self._work
        return {
            "fitted": work.fitted,
            "history": work.history,
            "sums": work.means.sums,
            "taps": work.filters.taps,
            "lines": work.filters.lines,
            "levels": work.filters.levels,
            "periods": work.seasons.periods,
            "depths": work.seasons.depths,
            "anomalies": work.seasons.anomalies,
            "rises": work.seasons.rises,
            "coefficients": work.seasons.coefficients,
            **work.record._asdict(),
            **work.trials._asdict(),
        }

    def get_state(self) -> State:
        return {"stop": self.stop, **self.arrays()}

    def set_state(self, state: State) -> None:
        self.stop = checks.whole("stop", state["stop"], least=self._plan.began)
        restore_all(self.arrays(), state)
        self._fitted = np.flatnonzero(self.fitted)
        work = self._work
        periods = work.seasons.periods
        leaders = work.record.figures[..., LEADER]
        if not np.all((periods >= 0) & (periods < work.history.shape[1])):
            raise ValueError("a season is longer than the memory")
        if not np.all(leaders < work.record.weights.shape[-1]):
            raise ValueError("a leading model does not exist")
