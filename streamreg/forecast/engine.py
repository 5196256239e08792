"""The forecaster at work on a stream whose form is known.

Samples pass through these stages, as far as they apply:

1. `ScreenStage` marks missing samples and outliers.
2. `Aligner` removes each packet's random phase.
3. `Regrid` moves uneven packets to an even grid, and its forecasts back.
4. `Ensemble` forecasts each channel by itself, or `Joint` also by what the channels share.
5. `hedge` moves a forecast towards a rejected sample that may be a step.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.ensemble import Ensemble
from streamreg.forecast.hedge import hedge
from streamreg.forecast.joint import Joint
from streamreg.forecast.phase import Aligner
from streamreg.forecast.plan import (
    HOLD_ERROR,
    RANK,
    RUNNING_ERROR,
    STATUS,
    STD,
    WINDOW,
    ForecastPlan,
    ForecastRows,
    joined,
    new_forecasts,
    restore_all,
)
from streamreg.forecast.regrid import Regrid, stencils
from streamreg.forecast.screen import (
    MISSING,
    REJECTED,
    Findings,
    ScreenStage,
    come_regularly,
    far_from_the_rest,
)
from streamreg.forecast.settings import ForecasterSettings

_LARGEST_PIECE = 2**18  # forecasts made at once
_BATCH = 64  # rows made ready at once, for calls that bring one sample each
_BATCHED_LANES = 64  # channels times horizons: with more, a row is dear anyway
# Nothing can be judged from the first samples alone. At these ages they are judged in hindsight,
# by how many times as far out as the rest they lie.
_HINDSIGHT = {8: 50.0, 16: 16.0, 32: 9.0}
_OPENING = max(_HINDSIGHT)


def plan_for(settings: ForecasterSettings, form: Form) -> ForecastPlan:
    horizons = np.ravel(settings.horizon)
    if form.timed:
        horizons = np.unique(stencils(horizons))
    return ForecastPlan(
        settings.longest_window, horizons, form.real, form.began, settings.season_periods
    )


class _Keys(NamedTuple):
    """Index each field out of `ForecastRows`, less the axes that the stream does not have."""

    prediction: Any
    std: Any
    running_error: Any
    hold_error: Any
    status: Any
    window: Any


def _keys(has_channels: bool, has_horizons: bool) -> _Keys:
    channels = (...,) if has_channels else (slice(None), 0)
    horizons = (*channels, slice(None) if has_horizons else 0)
    errors = [(*horizons, which) for which in (STD, RUNNING_ERROR, HOLD_ERROR)]
    return _Keys._make([horizons, *errors, (*channels, STATUS), (*channels, WINDOW)])


class _Batch(NamedTuple):
    """Room for the next samples and their results. Making it for each takes a fifth of a call."""

    start: int
    samples: Array
    forecasts: ForecastRows
    names: list[str]
    rows: Iterator[tuple[Array, ...]]
    """For each sample in turn: views of its fields, in the order of `names`."""


class _Stages:
    def __init__(self, settings: ForecasterSettings, plan: ForecastPlan, form: Form) -> None:
        channels = form.channels
        horizons = np.ravel(settings.horizon)
        self.together = bool(settings.joint and channels > 1 and horizons.max() > 0)
        rejecting = settings.outliers == "reject"
        self.screen = ScreenStage(
            plan, channels, settings.hop, rejecting=rejecting, together=self.together
        )
        self.aligner = None
        if settings.align != "none":
            subcarriers = settings.subcarriers or form.shape[-1]
            self.aligner = Aligner(plan, channels, subcarriers, slope=settings.align == "slope")
        self.even = Joint(plan, channels) if self.together else Ensemble(plan, channels)
        self.separate = self.even.separate if isinstance(self.even, Joint) else self.even
        self.regrid = Regrid(plan, horizons, channels, self.even) if form.timed else None

    def screened(self, samples: Array, start: int, positions: Floats | None) -> Findings | None:
        """As `ScreenStage.run`."""
        if self.regrid and positions is not None:
            return self.screen.run(samples, start, self.regrid.steps(positions))
        return self.screen.run(samples, start)

    def forecast(self, samples: Array, positions: Floats | None) -> ForecastRows:
        """From samples that have been screened."""
        if self.aligner:
            self.aligner.run(samples)
        if self.regrid and positions is not None:
            return self.regrid.run(samples, positions)
        return self.even.run(samples)

    def by_name(self) -> dict[str, ScreenStage | Aligner | Regrid | Ensemble | Joint]:
        names = "screen", "aligner", "regrid", "even"
        return {name: vars(self)[name] for name in names if vars(self)[name]}


class ForecastEngine:
    def __init__(self, settings: ForecasterSettings, form: Form) -> None:
        self._settings = settings
        self._form = form
        self._plan = plan_for(settings, form)
        self._stages = _Stages(settings, self._plan, form)
        self.reach = self._plan.reach
        self._channels = form.channels
        self._slots = np.size(settings.horizon)
        self._row_shape = (*form.shape, *np.shape(settings.horizon))
        self._piece = max(_LARGEST_PIECE // (form.channels * len(self._plan.horizons)), 1)
        self._first_time = np.full(1, np.nan)
        self._opened = form.began + (_OPENING + 1 if settings.outliers == "reject" else 0)
        """The index from which nothing is judged in hindsight."""
        self._opening = np.full((_OPENING, form.channels), np.nan, complex)
        self._opening_positions = np.zeros(_OPENING)
        self._keys = _keys(bool(form.shape), bool(np.shape(settings.horizon)))
        plain = not (form.timed or self._stages.together or self._stages.aligner)
        self._batches = (
            plain and settings.hop == 1 and form.channels * self._slots <= _BATCHED_LANES
        )
        self._batch: _Batch | None = None

    @property
    def missing(self) -> int:
        return int(self._stages.screen.tally[MISSING])

    @property
    def rejected(self) -> int:
        return int(self._stages.screen.tally[REJECTED])

    @property
    def joint(self) -> Joint | None:
        even = self._stages.even
        return even if isinstance(even, Joint) else None

    @property
    def separate(self) -> Ensemble:
        return self._stages.separate

    def latest_errors(self) -> Floats:
        """The running error and that of holding, each shaped like a row of `prediction`."""
        return np.array([self._as_row(errors) for errors in self._stages.even.errors])

    def joint_weights(self) -> Floats:
        return self._as_row(self.joint.weights) if self.joint else np.zeros(self._row_shape)

    def _as_row(self, values: Floats) -> Floats:
        """From (channels, the plan's horizons) to the shape of a row of `prediction`."""
        slots = [list(self._plan.horizons).index(each) for each in np.ravel(self._settings.horizon)]
        return values[:, slots].reshape(self._row_shape)

    def advance(self, chunk: Chunk) -> Estimates:
        count = len(chunk.samples)
        opened = chunk.start >= self._opened
        if count == 1 and opened and self._batches:
            return self._take_one(chunk.start, chunk.samples)
        self._batch = None
        if 0 < count <= self._piece and opened:
            made = self._take(chunk.start, chunk.samples, chunk.times)
        else:
            made = self._take_in_pieces(chunk)
        fields = self._fields(made, *chunk.hops(self._settings.hop, self._settings.sample_rate))
        fields["prediction"] = np.ascontiguousarray(fields["prediction"])
        return Estimates.of(fields)

    def _fields(self, made: ForecastRows, index: Ints, time: Floats) -> dict[str, Array]:
        """Those of `Estimates`, as views."""
        (prediction, errors, marks) = made
        if len(self._form.shape) > 1:
            rows = (len(index), *self._form.shape)
            prediction = prediction.reshape((*rows, self._slots))
            errors = errors.reshape(rows + errors.shape[2:])
            marks = marks.reshape(rows + marks.shape[2:])
        keys = self._keys
        fields = {
            "index": index,
            "time": time,
            "status": marks[keys.status],
            "prediction": (prediction.real if self._form.real else prediction)[keys.prediction],
            "prediction_std": errors[keys.std],
            "running_error": errors[keys.running_error],
            "hold_error": errors[keys.hold_error],
            "window": marks[keys.window],
        }
        if self._stages.together:
            fields["rank"] = marks[..., RANK]
        return fields

    def _take_one(self, index: int, given: Array) -> Estimates:
        if self._batch is None or index - self._batch.start >= _BATCH:
            self._batch = self._new_batch(index)
        (start, samples, forecasts, names, rows) = self._batch
        row = index - start
        sample = samples[row : row + 1]
        sample[:] = given if given.ndim < 3 else given.ravel()
        findings = self._stages.screen.run(sample, index)
        self._stages.separate.fill(forecasts, samples, start, index + 1)
        if findings is not None:
            self._apply(findings, forecasts.rows(slice(row, row + 1)), index, given)
        return Estimates.of(dict(zip(names, next(rows), strict=False)))

    def _new_batch(self, start: int) -> _Batch:
        index = np.arange(start, start + _BATCH)
        forecasts = new_forecasts(_BATCH, self._channels, self._slots)
        fields = self._fields(forecasts, index, index / self._settings.sample_rate)
        rows = zip(*(array[:, None] for array in fields.values()), strict=True)
        samples = np.empty((_BATCH, self._channels), complex)
        return _Batch(start, samples, forecasts, list(fields), rows)

    def skip(self, count: int) -> None:
        self._batch = None
        self._stages.screen.tally[MISSING] += count * self._channels
        if not self._form.timed:  # or else the next time tells of the gap
            self._stages.even.skip(count)

    def _take_in_pieces(self, chunk: Chunk) -> ForecastRows:
        parts = [new_forecasts(0, self._channels, self._slots)]
        done = 0
        while done < len(chunk.samples):
            start = chunk.start + done
            count = self._piece
            if start < self._opened:
                age = start - self._form.began
                if age in _HINDSIGHT:
                    self._look_back(age)
                count = min([count, *(at - age for at in (*_HINDSIGHT, _OPENING + 1) if at > age)])
            rows = slice(done, done + count)
            times = None if chunk.times is None else chunk.times[rows]
            parts.append(self._take(start, chunk.samples[rows], times))
            done += count
        return joined(parts)

    def _take(self, start: int, given: Array, times: Floats | None) -> ForecastRows:
        """Run some samples through the stages, and give the rows at the hops."""
        samples = given.astype(complex, "C").reshape(len(given), self._channels)
        positions = None
        if times is not None:
            if start == self._form.began:
                self._first_time[0] = times[0]
            positions = (times - self._first_time[0]) * self._settings.sample_rate
        findings = self._stages.screened(samples, start, positions)
        if start < self._opened - 1:
            age = start - self._form.began
            rows = slice(age, age + len(samples))
            self._opening[rows] = samples[: _OPENING - age]
            self._opening_positions[rows] = 0 if positions is None else positions[: _OPENING - age]
        made = self._stages.forecast(samples, positions)
        if findings is not None:
            self._apply(findings, made, start, given)
        hop = self._settings.hop
        return made if hop == 1 else made.rows(np.arange((-start - 1) % hop, len(samples), hop))

    def _apply(self, findings: Findings, made: ForecastRows, start: int, given: Array) -> None:
        made.marks[..., STATUS] |= findings.status
        # A packet that was not aligned is in another frame than its forecast.
        if not self._stages.aligner:
            samples = given.reshape(len(given), self._channels)
            horizons = np.ravel(self._settings.horizon)
            hedge(made, samples, findings.verdicts, start - self._form.began, horizons)

    def _look_back(self, age: int) -> None:
        """If any of the first samples now prove to be outliers, start again without them."""
        samples = self._opening[:age]
        far = far_from_the_rest(samples, _HINDSIGHT[age])
        if age > min(_HINDSIGHT):
            # By now the screen can judge, so what it has let through to the end is a step.
            far &= ~np.logical_and.accumulate((far | np.isnan(samples))[::-1])[::-1]
            far &= ~come_regularly(far | np.isnan(samples))
        if not far.any():
            return
        samples[far] = np.nan
        old = self._stages.screen
        self._stages = _Stages(self._settings, self._plan, self._form)
        again = samples.copy()
        self._stages.screened(again, self._form.began, self._opening_positions[:age])
        self._stages.screen.continue_counts(old, far)
        self._stages.forecast(again, self._opening_positions[:age])

    def _arrays(self) -> dict[str, Array]:
        return {
            "first_time": self._first_time,
            "opening": self._opening,
            "opening_positions": self._opening_positions,
        }

    def get_state(self) -> State:
        stages = {name: stage.get_state() for name, stage in self._stages.by_name().items()}
        return self._arrays() | stages

    def set_state(self, state: State) -> None:
        restore_all(self._arrays(), state)
        for name, stage in self._stages.by_name().items():
            stage.set_state(state[name])
