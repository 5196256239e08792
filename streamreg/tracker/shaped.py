"""The engine for a model with shapes. It factors windows its own way, and solves them as ever."""

from copy import copy
from typing import Any

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.types import Floats, Ints
from streamreg.tracker.colours import Corrections, NoiseModel
from streamreg.tracker.irregular import Tile
from streamreg.tracker.long import LongWindows, is_long
from streamreg.tracker.method import Method
from streamreg.tracker.model import Model
from streamreg.tracker.noise.screen import reach_needed
from streamreg.tracker.placed import PlacedWindows, extents, latest, whitening_of
from streamreg.tracker.regular import RegularWindows
from streamreg.tracker.restated import RestatedWindows
from streamreg.tracker.shapes import Extents
from streamreg.tracker.shaping import Shaping
from streamreg.tracker.shared import SharedWindows
from streamreg.tracker.stream import FixedEngine
from streamreg.tracker.table import Columns
from streamreg.tracker.windows import Windows

_SAMPLES = 2**16  # of the windows that are projected at a time, which then fit the cache
_ENTRIES = 2**18  # of the tables that are factored at a time
_LONGEST_SCREENED = 2**13  # the window that the screen is told of, since it needs its rows kept
_WHITE = -1


def engine_for(model: Model, method: Method, form: Form) -> FixedEngine:
    return (ShapedEngine if model.shapes else FixedEngine)(model, method, form)


class ShapedEngine(FixedEngine):
    def __init__(self, model: Model, method: Method, form: Form) -> None:
        self._shaping = shaping = Shaping(model)
        self._shared: dict[int, SharedWindows] = {}
        """For each coloured channel, and for all that are `_WHITE`."""
        self._extents: list[tuple[Any, Extents]] = []
        """Of this call's uneven windows, with their places in the results."""
        screened = shaping.screened()
        if is_long(shaping):
            screened = copy(screened)
            screened.window = min(model.window, _LONGEST_SCREENED)
        super().__init__(shaping.solved, method._replace(shortcuts=False), form, screened)
        if is_long(shaping):
            self.intake.design.keep(min(reach_needed(screened.window), self.reach))

    def _new_corrections(self) -> Corrections:
        return self._shaping.no_corrections(self._colours, len(self._model.steps))

    def _prepare_windows(self, form: Form) -> bool:
        shaping = self._shaping
        shares_basis = shaping.invariant and not form.timed
        self._plain: RegularWindows | None = None
        if shares_basis and not shaping.placed:
            shares_basis = super()._prepare_windows(form)
            self._plain = self._regular
        self._irregular = self._new_windows(_WHITE)
        return shares_basis

    def _new_windows(self, channel: int) -> Any:
        unplaced = LongWindows if is_long(self._shaping) else RestatedWindows
        kind = PlacedWindows if self._shaping.placed else unplaced
        return kind(self._shaping, self.intake.design, self._whitening(channel))

    def _whitening(self, channel: int) -> Any:
        if channel == _WHITE:
            return None
        design = self.intake.design
        return whitening_of(self._shaping, design, self._colours, self._corrections, channel)

    def _recolour(self, channel: int) -> None:
        self._whitened.pop(channel, None)
        self._shared.pop(channel, None)
        self._shaping.correct(self._corrections, self._colours, channel, self._model.steps)
        self._any_colour = bool(self._corrections.coloured.any())
        self._chooser.recolour(channel)

    def _estimate_regular(self, channels: Ints, ends: Ints, rows: Ints, columns: Columns) -> None:
        coloured = self._corrections.coloured[channels] > 0
        for group in filter(len, [channels[~coloured], *channels[coloured, None]]):
            size = len(ends) if self._plain else _SAMPLES // (len(group) * self._model.window) + 1
            for first in range(0, len(ends), size):
                part = slice(first, first + size)
                self._estimate_shared((group, ends[part], rows[part]), columns)

    def _estimate_shared(self, lanes: tuple[Ints, Ints, Ints], columns: Columns) -> None:
        channels, ends, rows = lanes
        owner = channels.item(0) if self._corrections.coloured[channels.item(0)] else _WHITE
        if owner not in self._shared:
            placed = PlacedWindows(self._shaping, self.intake.design, self._whitening(owner))
            self._shared[owner] = SharedWindows(self._shaping, placed, self._plain)
        shared = self._shared[owner]
        windows = shared.factor(self._history, channels, ends, self._method.error_bars)
        if owner != _WHITE:
            windows = windows.carrying(self._carried(channels, ends))
        tables = shared.placed.rows(Tile(channels[None], ends, rows, 0))
        self._write(lanes, windows, self._chooser.choose(lanes, windows, windows, tables), columns)

    def _estimate_irregular(self, tile: Tile, columns: Columns) -> None:
        if is_long(self._shaping):
            for channel in tile.groups.reshape(-1, 1, 1):
                super()._estimate_irregular(tile._replace(groups=channel), columns)
            return
        if not self._shaping.placed:
            super()._estimate_irregular(tile, columns)
            return
        size = _ENTRIES // (self._model.window * (self._model.width + tile.groups.shape[1])) + 1
        for group in tile.groups:
            for first in range(0, len(tile.ends), size):
                part = slice(first, first + size)
                own = Tile(group[None], tile.ends[part], tile.rows[part], tile.limit)
                super()._estimate_irregular(own, columns)

    def _write(self, lanes: Any, windows: Windows, choice: Any, columns: Columns) -> None:
        super()._write(lanes, windows, choice, columns)
        history = self._history
        if history.timed and self._shaping.placed:
            channels, ends, rows = lanes
            stops = ends[rows >= 0] + 1 - history.offset
            present = ~np.isnan(latest(history.samples, channels, stops, self._model.window))
            times = latest(history.times[None], 0 * channels, stops, self._model.window)
            found = extents(times, present, self._model.tones.sample_rate)
            self._extents.append(((rows[rows >= 0], channels[:, None]), found))

    def advance_to(self, chunk: Chunk, index: Ints, time: Floats) -> Estimates:
        arrays = super().advance_to(chunk, index, time).arrays()
        shaping = self._shaping
        tones = shaping.model.tones
        shape = arrays["status"].shape
        values = (arrays["amplitudes"] * shaping.scales).reshape(*shape, shaping.copies, len(tones))
        arrays["amplitudes"] = values[..., 0, :].copy()
        if "amplitude_std" in arrays:
            bars = arrays["amplitude_std"][..., : len(tones)] * shaping.scales[: len(tones)]
            for each in shaping.model.shapes:
                bars = each.bars(bars, values)
            arrays["amplitude_std"] = bars
        half = np.full((shape[0], self._channels), (self._model.window - 1) / 2 / tones.sample_rate)
        centre = arrays["time"][:, None] - half
        while self._extents:
            places, found = self._extents.pop()
            centre[places] = found.centre
            half[places] = found.half
        every = Extents(centre.reshape(shape), half.reshape(shape))
        for each in shaping.model.shapes:
            arrays |= each.fields(values, tones.frequencies, every)
        return Estimates.of(arrays)

    def noise_model(self, channel: int) -> NoiseModel:
        found = super().noise_model(channel)
        return found._replace(gains=found.gains[: len(self._shaping.model.tones)])
