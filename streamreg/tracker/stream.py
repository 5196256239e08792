"""The tracker's engine at fixed frequencies: screen, factor, select λ, solve."""

from functools import cached_property
from typing import Any

import numpy as np

from streamreg._simd import WIDTH
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.state import restore
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.tracker.choice import Chooser, of_lanes
from streamreg.tracker.colours import Colours, Corrections, NoiseModel
from streamreg.tracker.format_1 import resume
from streamreg.tracker.gaps import FewGaps, most_gaps
from streamreg.tracker.intake import Intake
from streamreg.tracker.irregular import IrregularWindows, Tile
from streamreg.tracker.method import Method, format_for
from streamreg.tracker.model import Model
from streamreg.tracker.noise.carry import carried, correct, no_corrections
from streamreg.tracker.noise.screen import Duties, Stretch, highest_order
from streamreg.tracker.noise.whitened import WhitenedRows
from streamreg.tracker.prediction import Predictor
from streamreg.tracker.regular import RegularWindows
from streamreg.tracker.runs import Sorter
from streamreg.tracker.shaping import Shaping
from streamreg.tracker.sliding import SlidingSums
from streamreg.tracker.solver import Solver
from streamreg.tracker.steady import Colouring, Steady, is_steady
from streamreg.tracker.table import Calendar, Columns
from streamreg.tracker.windows import Outputs, Windows

_TILE = 3 * 2**13  # lanes × columns solved at a time: enough to hide Python, and to fit the cache


def multiples(step: int, start: int, stop: int) -> Ints:
    """The indices in [start, stop) where `(index + 1) % step == 0`."""
    return np.arange(start + (-start - 1) % step, stop, step)


def _odd_packs(size: int) -> int:
    """An odd count of packs keeps a tile's rows from competing for the same cache lines."""
    return (size // WIDTH | 1) * WIDTH


class FixedEngine:
    def __init__(
        self, model: Model, method: Method, form: Form, screened: Model | None = None
    ) -> None:
        """The screen learns from the `screened` model, if that is another."""
        screened = screened or model
        self._model = model
        self._method = method
        window = model.window
        channels = form.channels
        penalty = method.rule.penalty
        # Late forecasts look further back, and sliding sums catch up from the last estimate.
        lookback = window + (model.lead if method.scored and form.timed else 0)
        self._lags = highest_order(window) if method.whitens else 0
        reach = max(lookback, window + min(method.hop - 1, window // 4)) + self._lags
        low_rank = method.shortcuts and penalty == "auto" and method.scored
        low_rank = low_rank and not method.rule.noise_variance and not form.timed
        duties = Duties(method.rejects, method.whitens, screened.tones.frequencies, low_rank)
        self.intake = Intake(screened, form, reach, duties, self._revise)
        self._history = history = self.intake.history
        self.reach = history.reach
        screen = self.intake.screen
        self._colours = (
            screen.colours if screen else Colours.white(channels, 0, len(model.tones), model.dtype)
        )
        self._corrections = self._new_corrections()
        self._any_colour = False
        self._sums: SlidingSums | None = None
        self._weights: Array | None = None
        """Each channel's for regular windows, once any has had a colour."""
        self._whitened: dict[int, IrregularWindows] = {}
        shares_basis = self._prepare_windows(form)
        self._sorter = Sorter(
            history=history,
            window=window,
            lookback=lookback,
            shares_basis=shares_basis,
            coloured=self._corrections.coloured,
            orders=self._colours.order,
            bridged=self._colours.bridged,
            most_gaps=most_gaps(model) if low_rank and screen else (0, 0),
        )
        self._interpolated = np.zeros(channels, bool)
        """Whether each channel's latest row solved for its missing samples."""
        self._chooser = Chooser(model, method.rule, method.scored, history, self._corrections)
        self._solver = Solver(model, form.began, penalty, self._corrections, method.among)
        self._format = format_for(model, method, form)
        self._calendar = Calendar(model.tones.sample_rate)
        self._channels = channels
        self._steady = None
        if method.shortcuts and shares_basis and is_steady(method.rule, self._regular):
            self._steady = Steady(model, self._regular, self._chooser, self._solver)

    def _new_corrections(self) -> Corrections:
        return no_corrections(self._colours, len(self._model.steps))

    def _prepare_windows(self, form: Form) -> bool:
        """Returns whether full windows are to share a basis."""
        model = self._model
        method = self._method
        self._regular = RegularWindows(model, form.channels, method.rule.penalty, method.error_bars)
        self._sums = self._regular.sums
        # Where sums cannot slide, a long window is cheaper to factor than to project.
        cheap = self._sums is not None or model.window < 12 * model.width**2 + 2000
        return cheap and not form.timed

    @cached_property
    def _irregular(self) -> IrregularWindows:
        return IrregularWindows(self._model, self.intake.design)

    @property
    def missing(self) -> int:
        return self.intake.missing

    @property
    def rejected(self) -> int:
        return self.intake.rejected

    def skip(self, count: int) -> None:
        self.intake.skip(count)

    def advance(self, chunk: Chunk) -> Estimates:
        if self._method.hop == 1 and chunk.times is None:
            index, time = self._calendar.rows(chunk.start, len(chunk.samples))
        else:
            index, time = chunk.hops(self._method.hop, self._model.tones.sample_rate)
        return self.advance_to(chunk, index, time)

    def advance_to(self, chunk: Chunk, index: Ints, time: Floats) -> Estimates:
        """Give rows at these of the chunk's samples. Scored forecasts need them at every hop."""
        columns = self._format.columns(len(index) * self._channels)
        self.fill(chunk, index, columns)
        return self._format.estimates(index, time, columns)

    def fill(self, chunk: Chunk, index: Ints, columns: Columns) -> None:
        """Take a chunk in, and write its rows."""
        for stretch in self.intake.take(chunk):
            self._estimate_stretch(stretch, index, columns)

    def noise_model(self, channel: int) -> NoiseModel:
        colours = self._colours
        history = self._history
        length = colours.depth[channel] + 1
        samples, _ = history.between(history.stop - self._model.window - length + 1, history.stop)
        interpolated = bool(self._interpolated[channel])
        if interpolated and colours.bridged[channel]:
            samples = history.filled[:, : history.stop - history.offset][:, -samples.shape[1] :]
            interpolated = False
        return NoiseModel(
            samples=samples[channel].copy(),
            whitening=colours.whitening[channel, : colours.order[channel] + 1].copy(),
            covariance=colours.covariance[channel, :length, :length].copy(),
            gains=1 / colours.inverse_gains[channel],
            interpolated=interpolated,
        )

    @cached_property
    def _shaping(self) -> Shaping:
        return Shaping(self._model)

    def predict(self, times: Floats) -> tuple[Array, Floats]:
        """The values and their standard deviations, as (times, channels)."""
        method = self._method
        chooser = Chooser(self._model, method.rule, method.scored, self._history, self._corrections)
        chooser.set_state(self._chooser.get_state())
        noise = self._colours, self._corrections
        predictor = Predictor(
            self._shaping, self.intake.design, *noise, chooser, method.rule.penalty
        )
        return predictor.predict(times)

    def _revise(self, channel: int) -> None:
        """Drop what was worked out from a channel's earlier rows, samples or colour."""
        if self._sums:
            self._sums.restart(channel)
        self._irregular.forget()
        self._recolour(channel)

    def _recolour(self, channel: int) -> None:
        self._whitened.pop(channel, None)
        corrections = self._corrections
        correct(corrections, self._colours, channel, self._model.steps)
        self._any_colour = bool(corrections.coloured.any())
        basis = self._regular.basis
        taps = corrections.taps[channel]
        if self._any_colour and self._weights is None:
            white = basis.coloured_weights(np.ones(len(self._model.tones)), np.zeros_like(taps))
            self._weights = np.tile(white, (self._channels, 1, 1))
        if self._weights is not None:
            self._weights[channel] = basis.coloured_weights(
                corrections.inverse_gains[channel], taps
            )
        self._chooser.recolour(channel)

    def _estimate_stretch(self, stretch: Stretch, index: Ints, columns: Columns) -> None:
        """`index` and `columns` are those of the whole call."""
        hop = self._method.hop
        channels, start, stop = stretch
        first = 0
        last = len(index)
        if last and not start <= index.item(0) <= index.item(-1) < stop:
            first, last = index.searchsorted((start, stop)).tolist()
        ends = index[first:last]
        rows = np.arange(first, last)
        if hop > 1 and (board := self._chooser.board):
            lead = self._chooser.lead
            scored = multiples(board.stride, start + lead, stop + lead) - lead
            until_due = (-scored - 1) % hop
            between = scored[(until_due > 0) & (until_due <= board.memory)]
            # A stable sort merges the two runs in linear time.
            ends = np.sort(np.concatenate([ends, between]), kind="stable")
            due = (ends + 1) % hop == 0
            rows = np.where(due, due.cumsum() + (first - 1), -1)
        if not len(ends):
            return
        sorter = self._sorter
        gapless = self._history.newest_gap + self._lags + sorter.lookback <= ends.item(0)
        if gapless and sorter.shares_basis:
            self._regular_run(channels, ends, rows, columns)
        elif gapless and not self._any_colour:
            self._irregular_run(channels[None], ends, rows, columns)
        else:
            for groups, begin, end, regular in sorter.runs(channels, ends):
                part = ends[begin:end], rows[begin:end], columns
                if not regular:
                    self._irregular_run(groups, *part)
                elif any(sorter.most_gaps):
                    self._nearly_regular_run(np.sort(groups, axis=None), *part)
                else:
                    self._regular_run(np.sort(groups, axis=None), *part)

    def _nearly_regular_run(self, channels: Ints, ends: Ints, rows: Ints, columns: Columns) -> None:
        size = _odd_packs(_TILE // (self._model.penalised * len(channels)))
        length = self._model.window + int(self._colours.order[channels].max())
        for at in range(0, len(ends), size):
            lanes = channels, ends[at : at + size], rows[at : at + size]
            first = lanes[1].item(0) + 1 - length
            samples, _ = self._history.between(first, lanes[1].item(-1) + 1)
            if np.isnan(samples[channels]).any():
                self._estimate_with_few_gaps(lanes, columns)
            else:
                self._regular_run(*lanes, columns)

    @cached_property
    def _coloured_steady(self) -> Steady:
        assert self._weights is not None
        colouring = Colouring(self._weights, self._corrections, self._colours.carry_order)
        return Steady(self._model, self._regular, self._chooser, self._solver, colouring)

    def _regular_run(self, channels: Ints, ends: Ints, rows: Ints, columns: Columns) -> None:
        done = 0
        fits = not self._any_colour or len(channels) == self._channels
        if self._steady and fits and self._regular.slides(ends):
            steady = self._coloured_steady if self._any_colour else self._steady
            done = steady.estimate(self._history, (channels, ends, rows), columns)
        if done < len(ends):
            size = _odd_packs(_TILE // (self._model.penalised * len(channels)))
            for at in range(done, len(ends), size):
                part = slice(at, at + size)
                self._estimate_regular(channels, ends[part], rows[part], columns)

    def _irregular_tile_size(self, groups: Ints) -> int:
        n = self._model.penalised
        size = 4 * _TILE // (n * (n * len(groups) + groups.size))
        return _odd_packs(size) if size >= WIDTH else max(size, -(-WIDTH // len(groups)))

    def _irregular_run(self, groups: Ints, ends: Ints, rows: Ints, columns: Columns) -> None:
        self._interpolated[groups] = False
        size = self._irregular_tile_size(groups)
        for at in range(0, len(ends), size):
            part = slice(at, at + size)
            tile = Tile(groups, ends[part], rows[part], ends.item(-1) + 1)
            self._estimate_irregular(tile, columns)

    def _estimate_regular(self, channels: Ints, ends: Ints, rows: Ints, columns: Columns) -> None:
        windows = self._regular.factor(self._history, channels, ends)
        windows = self._with_colour(windows, channels, ends)
        lanes = channels, ends, rows
        tables = self._regular.rows(self._history, channels, ends)
        self._write(lanes, windows, self._chooser.choose(lanes, windows, windows, tables), columns)

    def _with_colour(self, windows: Windows, channels: Ints, ends: Ints) -> Windows:
        """For the regular windows that were last factored."""
        if not self._any_colour or self._weights is None:
            return windows
        self._regular.refit_terms(self._history, channels, ends, self._corrections.coloured)
        weights = self._weights if self._channels == 1 else self._weights[channels]
        outputs = Outputs(weights, len(ends), self._carried(channels, ends))
        return Windows(windows.spectrum, windows.readout, outputs, *windows[3:])

    @cached_property
    def _few_gaps(self) -> FewGaps:
        return FewGaps(self._model, self._regular.basis, self._colours, self._corrections)

    def _estimate_with_few_gaps(self, lanes: Any, columns: Columns) -> None:
        """Forecasts are scored on the windows as they were filled. Then the gaps are solved for."""
        channels, ends, rows = lanes
        windows = self._regular.factor(self._history, channels, ends)
        terms = windows.spectrum.projection[:, self._model.penalised :].copy()
        windows = self._with_colour(windows, channels, ends)
        choice = self._chooser.choose(lanes, windows, windows, ())
        windows, doubtful = self._few_gaps.eliminate(self._history, lanes, windows, terms, choice)
        self._flag_outliers(channels, ends, choice)
        self._write(lanes, windows, choice, columns)
        if len(due := np.flatnonzero(rows >= 0)):
            self._interpolated[channels] = ~doubtful[:, due[-1]]
        doubtful &= rows >= 0
        for slot in np.flatnonzero(doubtful.any(axis=1)).tolist():
            group = channels[None, slot : slot + 1]
            again = np.flatnonzero(doubtful[slot])
            size = self._irregular_tile_size(group)
            for part in np.split(again, range(size, len(again), size)):
                tile = Tile(group, ends[part], rows[part], ends.item(-1) + 1)
                self._estimate_again(tile, of_lanes(choice, slot * len(ends) + part), columns)

    def _estimate_again(self, tile: Tile, earlier: Any, columns: Columns) -> None:
        """By their own SVDs, for windows whose forecasts have been scored already."""
        channels = tile.groups.ravel()
        _, windows = self._factor_irregular(tile)
        choice = self._chooser.choose_again(channels, windows, earlier)
        self._write((channels, tile.ends, tile.rows), windows, choice, columns)

    def _factor_irregular(self, tile: Tile) -> tuple[IrregularWindows, Windows]:
        channel = tile.groups.item(0)
        if not self._corrections.coloured[channel]:
            return self._irregular, self._irregular.factor(tile, self._method.error_bars)
        irregular = self._whitened_windows(channel)
        windows = irregular.factor(tile, self._method.error_bars)
        return irregular, windows.carrying(self._carried(tile.groups.ravel(), tile.ends))

    def _estimate_irregular(self, tile: Tile, columns: Columns) -> None:
        channels = tile.groups.T.ravel()
        irregular, windows = self._factor_irregular(tile)
        scored = windows
        if self._method.scored and self._history.timed:
            scored = irregular.forecast_late(tile)
            if len(windows.outputs.carried):
                late = tile.ends - self._model.lead
                scored = scored.carrying(self._carried(channels, late))
        lanes = channels, tile.ends, tile.rows
        choice = self._chooser.choose(lanes, windows, scored, irregular.rows(tile))
        self._flag_outliers(channels, tile.ends, choice)
        self._write(lanes, windows, choice, columns)

    def _flag_outliers(self, channels: Ints, ends: Ints, choice: Any) -> None:
        if self._method.rejects:
            count = min(self._method.hop, self._model.window)
            rejected = self._history.rejections(channels, ends, count)
            choice[1][rejected.ravel()] |= int(Status.OUTLIER)

    def _whitened_windows(self, channel: int) -> IrregularWindows:
        if channel not in self._whitened:
            self._whitened[channel] = self._new_windows(channel)
        return self._whitened[channel]

    def _new_windows(self, channel: int) -> IrregularWindows:
        design = self.intake.design
        taps = self._corrections.taps[channel]
        rows = WhitenedRows(self._model, design, self._colours, channel, taps)
        return IrregularWindows(self._model, design, rows)

    def _carried(self, channels: Ints, ends: Ints) -> Any:
        history = self._history
        orders = self._colours.carry_order
        return carried(
            history.filled, channels, ends - history.offset, self._corrections.taps, orders
        )

    def _write(self, lanes: Any, windows: Windows, choice: Any, columns: Columns) -> None:
        if len(columns[0]):
            solution = self._chooser.solution(windows, choice[0])
            self._solver.write(lanes, windows, choice, solution, columns)

    def get_state(self) -> State:
        sums = self._sums
        return {
            "intake": self.intake.get_state(),
            "sums": sums and sums.get_state(),
            "interpolated": self._interpolated,
            "scores": self._chooser.get_state(),
        }

    def set_state(self, state: State) -> None:
        if "format_1" in state:
            resume(self.intake, state["format_1"])
        else:
            self.intake.set_state(state["intake"])
            restore(self._interpolated, state["interpolated"], "interpolated")
            if self._sums:
                self._sums.set_state(state["sums"])
        for channel in range(self._channels):
            self._recolour(channel)
        self._chooser.set_state(state["scores"])
