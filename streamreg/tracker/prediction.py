"""Forecasts for any times, from the window that ends at the latest sample.

That window is factored afresh, and then chosen for and solved as a row's would be.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats
from streamreg.tracker.choice import Chooser
from streamreg.tracker.colours import Colours, Corrections
from streamreg.tracker.design import Design
from streamreg.tracker.history import FILLED
from streamreg.tracker.irregular import Tile
from streamreg.tracker.long import LongWindows, is_long
from streamreg.tracker.model import Model
from streamreg.tracker.noise.carry import carried
from streamreg.tracker.placed import Fitted, PlacedWindows, whitening_of
from streamreg.tracker.shaping import Shaping
from streamreg.tracker.solver import Solver
from streamreg.tracker.table import Format
from streamreg.tracker.terms import Instants
from streamreg.tracker.windows import Windows

_TIMES = 512  # solved for at a time
_FIRST = np.zeros(1, np.int64)

_Reader = Callable[[Instants, Array | None], Windows]
"""A window with outputs at any instants, which carry the residuals on if there are taps."""


class Predictor(NamedTuple):
    shaping: Shaping
    design: Design
    colours: Colours
    corrections: Corrections
    chooser: Chooser
    """A copy of the engine's, since choosing adds to its record."""
    penalty: float | str

    def predict(self, times: Floats) -> tuple[Array, Floats]:
        """The values and their standard deviations, as (times, channels)."""
        shape = len(times), len(self.colours.order)
        values = np.empty(shape, self.shaping.model.dtype)
        bars = np.empty(shape)
        model = self.shaping.model
        steps = self._steps(times)
        tried = (steps >= min(model.steps.min(), 0)) & (steps <= model.lead)
        for channel in range(shape[1]):
            reader, choice = self._latest(channel)
            for chosen, among in ((choice, tried), (_cautious(choice), ~tried)):
                places = np.flatnonzero(among)
                for first in range(0, len(places), _TIMES):
                    part = places[first : first + _TIMES], channel
                    values[part], bars[part] = self._solve(channel, reader, chosen, times[part[0]])
        return values, bars

    def _now(self) -> float:
        history = self.design.history
        end = history.stop - 1
        rate = self.shaping.model.tones.sample_rate
        return float(history.times[end - history.offset] if history.timed else end / rate)

    def _steps(self, times: Floats) -> Floats:
        return np.round((times - self._now()) * self.shaping.model.tones.sample_rate, 6)

    def _latest(self, channel: int) -> tuple[_Reader, Any]:
        """The channel's window, and its `Choice`."""
        model = self.shaping.model
        history = self.design.history
        channels = np.array([channel])
        ends = np.array([history.stop - 1])
        tile = Tile(channels[None], ends, _FIRST, history.stop)
        whitening = None
        if self.corrections.coloured[channel]:
            whitening = whitening_of(
                self.shaping, self.design, self.colours, self.corrections, channel
            )
        source: LongWindows | PlacedWindows
        if is_long(self.shaping):
            source = LongWindows(self.shaping, self.design, whitening)
            windows = source.factor(tile, True)
            reader = partial(source.latest, channel)
        else:
            source = PlacedWindows(self.shaping, self.design, whitening)
            fitted = source.fit(channels, ends, True)
            windows = source.windows(fitted, ends, model.steps)
            reader = partial(self._read, fitted)
        taps = self.corrections.taps[channel]
        windows = self._carrying(windows, channel, taps)
        scored = windows
        if self.chooser.board and history.timed:
            scored = self._carrying(source.forecast_late(tile), channel, taps, model.lead)
        lanes = channels, ends, _FIRST
        return reader, self.chooser.choose(lanes, windows, scored, source.rows(tile))

    def _read(self, fitted: Fitted, at: Instants, taps: Array | None) -> Windows:
        assert at.times is not None
        rows = fitted.placement.rows(Instants(at.indices[None], at.times[None], at.origin)).mT
        if taps is not None:
            rows = fitted.placement.with_carried(rows, taps)
        return fitted.bases.own(fitted.projected, fitted.bases.outputs(rows))

    def _carrying(self, windows: Windows, channel: int, taps: Array, back: int = 0) -> Windows:
        """With what `taps` make of the samples up to `back` before the latest."""
        if not self.corrections.coloured[channel]:
            return windows
        history = self.design.history
        own = slice(channel, channel + 1)
        ends = np.array([history.stop - 1 - back - history.offset])
        filled = history.versions[FILLED, own]
        orders = self.colours.carry_order[own]
        return windows.carrying(carried(filled, _FIRST, ends, taps[None], orders))

    def _solve(
        self, channel: int, reader: _Reader, choice: Any, times: Floats
    ) -> tuple[Array, Floats]:
        solved = self.shaping.solved
        history = self.design.history
        rate = solved.tones.sample_rate
        end = history.stop - 1
        # The bars take in the record of past errors, which is kept for `lead` samples ahead.
        times = np.append(times, self._now() + solved.lead / rate)
        steps = self._steps(times)
        horizons = np.clip(np.rint(steps), 0, solved.lead).astype(int).tolist()
        model = Model(solved.tones, solved.terms, solved.window, horizons, solved.real)
        model.readings = []
        colours = Colours._make(array[channel : channel + 1] for array in self.colours)
        corrections = self.shaping.no_corrections(colours, len(steps))
        self.shaping.correct(corrections, colours, 0, steps)
        origin = self.design.origin if history.timed else self.design.origin / rate
        at = Instants(np.full(len(times), end), times, origin)
        taps = corrections.taps[0]
        windows = reader(at, taps[:, : colours.carry_order[0]] if corrections.coloured[0] else None)
        windows = self._carrying(windows, channel, taps)
        columns = Format(model, (), (len(times),), True, False).columns(1)
        solution = self.chooser.solution(windows, choice[0])
        lanes: Any = _FIRST, np.array([end]), _FIRST
        Solver(model, 0, self.penalty, corrections).write(lanes, windows, choice, solution, columns)
        _, values, *_, bars, _ = columns
        return values[:-1], bars[:-1]


def _cautious(choice: Any) -> Any:
    """A small λ that has forecast well nearby may go wild where it was never tried."""
    penalty, status, ahead, *rest = choice
    return penalty, status, np.maximum(penalty, ahead), *rest
