"""Laying out each window's own rows, for shapes that depend on a row's place in its window."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.projection import Rows
from streamreg.tracker.colours import Colours, Corrections
from streamreg.tracker.dense import DenseBases, Projected, Tables
from streamreg.tracker.design import Design
from streamreg.tracker.irregular import Tile
from streamreg.tracker.noise.whitened import WhitenedRows
from streamreg.tracker.shapes import Extents
from streamreg.tracker.shaping import Shaping
from streamreg.tracker.terms import Instants
from streamreg.tracker.windows import Windows


class Placement:
    """Some windows, and the model's rows as each of them sees them."""

    def __init__(self, shaping: Shaping, at: Instants, present: Array) -> None:
        """`at` is (windows, samples), up to each one's end. `present` is (windows, window)."""
        self._shaping = shaping
        self._rate = shaping.model.tones.sample_rate
        self._at = at
        self.present = present
        self.extents = extents(self._before_end(at)[:, -present.shape[1] :], present, self._rate)
        """Counted from each window's end."""

    def _before_end(self, at: Instants) -> Floats:
        if at.times is None:
            return (at.indices - self._at.indices[:, -1:]) / self._rate
        ends = self._at.indices / self._rate if self._at.times is None else self._at.times
        return at.times - ends[:, -1:]

    def _places(self, before_end: Floats) -> Floats:
        return (before_end - self.extents.centre[:, None]) / self.extents.half[:, None]

    def rows(self, at: Instants | None = None) -> Array:
        """As (width, windows, samples). By default they are the windows' own."""
        at = at or self._at
        times = None if at.times is None else at.times.ravel()
        rows = self._shaping.model.rows(Instants(at.indices.ravel(), times, at.origin))
        places = self._places(self._before_end(at))
        return self._shaping.rows(rows.reshape(-1, *at.indices.shape), places)

    def outputs(self, at: Instants, steps: Ints) -> Array:
        """As `Model.outputs`, with an instant for each window."""
        model = self._shaping.model
        times = None if at.times is None else at.times[:, None]
        now = self._before_end(Instants(at.indices[:, None], times, at.origin))
        ahead: Any = np.append(steps, np.zeros(len(model.readings))) / self._rate
        return self._shaping.rows(model.outputs(at, steps), self._places(now + ahead).T)

    def with_carried(self, outputs: Array, taps: Array) -> Array:
        """The outputs, and then the steps again less the latest rows, as `taps` weigh them."""
        latest = self.rows(_last(self._at, taps.shape[1]))[..., ::-1]
        return np.concatenate([outputs, outputs[:, : len(taps)] - taps @ latest.mT], axis=1)


def extents(times: Floats, present: Array, sample_rate: float) -> Extents:
    """Of windows whose rows are at `times`, along the last axis.

    The time of a row that is not present may be unknown, so the others' mean pace is carried on.
    """
    window = present.shape[-1]
    first = present.argmax(axis=-1, keepdims=True)
    last = window - 1 - present[..., ::-1].argmax(axis=-1, keepdims=True)
    first = np.where(present.any(axis=-1, keepdims=True), first, last)
    start = np.take_along_axis(times, first, -1)
    length = np.take_along_axis(times, last, -1) - start
    pace = np.where(length > 0, length / np.maximum(last - first, 1), 1 / sample_rate)
    centre = start + pace * ((window - 1) / 2 - first)
    return Extents(centre[..., 0], pace[..., 0] * max(window - 1, 1) / 2)


def _last(at: Instants, count: int) -> Instants:
    first = at.indices.shape[1] - count
    return Instants(
        at.indices[:, first:], None if at.times is None else at.times[:, first:], at.origin
    )


def latest(values: Array, channels: Ints, stops: Ints, length: int) -> Array:
    """So many of (channels, time) before each stop, as (channels, stops, length)."""
    windows: Array = sliding_window_view(values, length, axis=1)[channels[:, None], stops - length]
    return windows


def whitening_of(
    shaping: Shaping, design: Design, colours: Colours, corrections: Corrections, channel: int
) -> WhitenedRows:
    """With the gains that the `corrections` will apply."""
    whitening = WhitenedRows(shaping.model, design, colours, channel, corrections.taps[channel])
    whitening.inverse_gains = corrections.inverse_gains[channel]
    return whitening


class Fitted(NamedTuple):
    placement: Placement
    bases: DenseBases
    projected: Projected


class PlacedWindows:
    """As `IrregularWindows`, for tiles of one group."""

    def __init__(
        self, shaping: Shaping, design: Design, whitening: WhitenedRows | None = None
    ) -> None:
        self._shaping = shaping
        self._design = design
        self._history = design.history
        self._whitening = whitening
        self._window = shaping.model.window
        self.coloured = whitening is not None
        self.length = self._window + (whitening.lags if whitening else 0)
        """How many samples a window's fit and forecasts depend on."""

    def forget(self) -> None:
        """Nothing is kept."""

    def tables(self, placement: Placement, samples: Array) -> tuple[Tables, Array]:
        """With the whitened samples. Those are (windows, channels, length), and may be NaN."""
        rows = placement.rows()
        raw = np.moveaxis(rows[..., -self._window :], 0, -1)
        if not self._whitening:
            return Tables(raw, raw, placement.present, np.ones(len(self._shaping.owners))), samples
        filtered = [
            self._whitening.filtered(rows[:, each], samples[each, 0]) for each in range(len(raw))
        ]
        whitened = np.array(filtered)[..., -self._window :]
        gains = self._whitening.inverse_gains
        return Tables(raw, whitened[:, :-1].mT, placement.present, gains), whitened[:, -1:]

    def _laid_out(self, channels: Ints, ends: Ints) -> tuple[Placement, Array]:
        history = self._history
        samples = latest(history.samples, channels, ends + 1 - history.offset, self.length)
        at = self._design.instants(ends[:, None] + np.arange(1 - self.length, 1))
        present = ~np.isnan(samples[0, :, -self._window :])
        return Placement(self._shaping, at, present), samples.swapaxes(0, 1)

    def fit(self, channels: Ints, ends: Ints, correlated: bool) -> Fitted:
        """The channels must miss the same samples."""
        placement, samples = self._laid_out(channels, ends)
        tables, whitened = self.tables(placement, samples)
        bases = DenseBases(self._shaping, tables)
        present = placement.present[:, None]
        raw = np.where(present, samples[..., -self._window :], 0)
        whitened = np.where(present, whitened, 0) if self._whitening else raw
        return Fitted(placement, bases, bases.project(raw, whitened, correlated))

    def outputs(self, placement: Placement, at: Instants, steps: Ints) -> Array:
        rows = placement.outputs(at, steps)
        return placement.with_carried(rows, self._whitening.taps) if self._whitening else rows

    def windows(self, fitted: Fitted, ends: Ints, steps: Ints) -> Windows:
        """With forecasts for so many steps after `ends`."""
        rows = self.outputs(fitted.placement, self._design.instants(ends), steps)
        return fitted.bases.own(fitted.projected, fitted.bases.outputs(rows))

    def factor(self, tile: Tile, correlated: bool) -> Windows:
        fitted = self.fit(tile.groups[0], tile.ends, correlated)
        return self.windows(fitted, tile.ends, self._shaping.model.steps)

    def forecast_late(self, tile: Tile) -> Windows:
        model = self._shaping.model
        fitted = self.fit(tile.groups[0], tile.ends - model.lead, False)
        return self.windows(fitted, tile.ends, np.zeros_like(model.steps))

    def rows(self, tile: Tile) -> Iterator[Rows]:
        free = self._shaping.model.free
        for channel in tile.groups.T.reshape(-1, 1):
            for end in tile.ends[:, None]:
                tables, samples = self.tables(*self._laid_out(channel, end))
                bases = DenseBases(self._shaping, tables)
                rows = tables.whitened
                parts = [rows[..., :free], rows[..., free:] @ bases.root, samples.mT]
                table = bases.weighted(np.concatenate(parts, axis=2))
                yield Rows(table[bases.roots > 0], free, 1)
