"""Windows whose rows are too many to keep. They are made again, a block at a time, when needed.

As in `cores.py`, neighbouring windows share the factors of nested stretches at fixed indices, so no
row is ever removed, and what is kept between calls is no part of a tracker's state.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH
from streamreg._simd.jit import plain
from streamreg.core.types import Array, Ints
from streamreg.tracker.cores import Level
from streamreg.tracker.design import Design, RowStore
from streamreg.tracker.factored import Fits, Wanted
from streamreg.tracker.irregular import CORRELATED_SAMPLES, Tile, correlate
from streamreg.tracker.noise.whitened import WhitenedRows
from streamreg.tracker.restated import RestatedWindows
from streamreg.tracker.shaping import Shaping, to_cells
from streamreg.tracker.terms import Instants
from streamreg.tracker.windows import Windows

_GRAINS = (16, 256, 2048)  # rows, whose multiples bound each of the nested stretches
_BLOCK = _GRAINS[-1]
_MOST_KEPT = 2**21  # entries of a window's rows
_WIDE = 48  # columns
_NO_GAINS = np.empty(0, complex)


def is_long(shaping: Shaping) -> bool:
    model = shaping.model
    large = model.window * model.width > _MOST_KEPT and model.window >= 2 * _BLOCK
    return large and model.width > _WIDE and not (shaping.placed or shaping.invariant)


class _Factor(NamedTuple):
    """The first rows of R, for a table `[F A y]`."""

    upper: Array
    samples: int

    def joined(self, others: Iterable["_Factor"]) -> "_Factor":
        """With further rows, which need not be triangular."""
        # Imported late: few models come here.
        from scipy.linalg import get_lapack_funcs

        upper, samples = self
        height, width = upper.shape
        for rows, count in others:
            samples += count
            if count and height == width:
                reflect = get_lapack_funcs("tpqrt", [upper])
                upper = reflect(0, min(16, width), upper, rows)[0]
            elif count:
                table = np.concatenate([upper, rows])
                upper = np.linalg.qr(table[:, :height])[0].conj().T @ table
        return _Factor(upper, samples)


class _Factors:
    """Of one channel's windows. `table` gives the rows from a start to a stop, as columns."""

    def __init__(self, table: Callable[[int, int], Array], empty: Array) -> None:
        self._table = table
        self._empty = _Factor(empty, 0)
        self._blocks: dict[int, _Factor] = {}
        self._latest: dict[int, tuple[tuple[int, int], _Factor]] = {}
        """The stretch that was last factored at each depth."""

    def between(self, start: int, stop: int, depth: int = 0) -> _Factor:
        bounds, factor = self._latest.get(depth, (None, self._empty))
        if bounds == (start, stop):
            return factor
        if depth < len(_GRAINS):
            first = start + -start % _GRAINS[depth]
            last = stop - stop % _GRAINS[depth]
            edges = self._rows(start, first), self._rows(last, stop)
            factor = self.between(first, last, depth + 1).joined(edges)
        else:
            self._blocks = {first: self._block(first) for first in range(start, stop, _BLOCK)}
            factor = self._empty.joined(self._blocks.values())
        self._latest[depth] = (start, stop), factor
        return factor

    def _block(self, first: int) -> _Factor:
        return self._blocks.get(first) or self._empty.joined([self._rows(first, first + _BLOCK)])

    def _rows(self, start: int, stop: int) -> _Factor:
        table = self._table(start, stop)
        rows = table[:, ~np.isnan(table[-1])].T
        return _Factor(rows, len(rows))


class LongWindows(RestatedWindows):
    """For tiles of one channel. It reads none of the rows that the `Design` keeps."""

    def __init__(self, shaping: Shaping, design: Design, whitening: WhitenedRows | None) -> None:
        super().__init__(shaping, design, whitening)
        self._filter = whitening
        self._factors_of = cache(self._new_factors)

    def forget(self) -> None:
        self._factors_of.cache_clear()

    def factor(self, tile: Tile, correlated: bool) -> Windows:
        windows, fits = self._fit(tile, False, correlated)
        if correlated:
            for lanes, source in self._latest_rows(tile):
                some = np.zeros(1, np.int64), tile.ends[lanes], tile.rows[lanes]
                found = np.zeros((2, len(lanes)))
                own = Fits(*(each[lanes] for each in fits))
                correlate(plain(source), some, CORRELATED_SAMPLES, plain(own), found)
                windows.correlation[:, lanes] = found
        return windows

    def forecast_late(self, tile: Tile) -> Windows:
        return self._fit(tile, True, False)[0]

    def latest(self, channel: int, at: Instants, taps: Array | None) -> Windows:
        """The newest window, with outputs at any instants. `taps` carry the residuals on."""
        tile = Tile(np.array([[channel]]), at.indices[:1], np.zeros(1, np.int64), 0)
        outputs = self._model.rows(at)[..., None]
        return self._windows(tile, False, outputs, taps, False)[0]

    def _fit(self, tile: Tile, late: bool, fitted: bool) -> tuple[Windows, Fits]:
        steps = np.zeros_like(self._model.steps) if late else self._model.steps
        outputs = self._model.outputs(self._design.instants(tile.ends), steps)
        taps = self._filter.taps if self._filter else None
        return self._windows(tile, late, outputs, taps, fitted)

    def _windows(
        self, tile: Tile, late: bool, outputs: Array, taps: Array | None, fitted: bool
    ) -> tuple[Windows, Fits]:
        model = self._model
        channel = tile.groups.item()
        ends = tile.ends - model.lead if late else tile.ends
        level = terms = self._level(self._factors_of(channel, late, False), ends)
        if taps is not None:
            index = ends - np.arange(taps.shape[1])[:, None]
            latest = model.rows(self._design.instants(index.ravel())).reshape(-1, *index.shape)
            outputs = np.concatenate([outputs, outputs[:, : len(taps)] - taps @ latest], axis=1)
        if self._filter and model.free:
            terms = self._level(self._factors_of(channel, late, True), ends)
        gains = self._filter.inverse_gains if self._filter else _NO_GAINS
        wanted = Wanted(np.ascontiguousarray(outputs), terms.factors, gains)
        return self._read(level, wanted, fitted)

    def _new_factors(self, channel: int, late: bool, terms: bool) -> _Factors:
        """Late windows have their own. The terms are fitted to rows that are not whitened."""
        model = self._model
        empty = np.zeros((model.free if terms else model.width + 1, model.width + 1), model.dtype)
        return _Factors(partial(self._table, channel, None if terms else self._filter), empty)

    def _level(self, factors: _Factors, ends: Ints) -> Level:
        model = self._model
        found = [factors.between(end + 1 - model.window, end + 1) for end in ends.tolist()]
        uppers = np.array([each.upper for each in found])
        tallies = np.array([[abs(each.upper[-1, -1]) ** 2, each.samples] for each in found])
        # Reflections leave pivots of either sign, and they are read as positive.
        uppers *= np.where(uppers.diagonal(axis1=1, axis2=2).real < 0, -1, 1)[..., None]
        return Level(ends, 1, to_cells(uppers[:, : model.width]), to_cells(tallies))

    def _table(self, channel: int, whitening: WhitenedRows | None, start: int, stop: int) -> Array:
        """`[F A y]`, as (width + 1, time)."""
        model = self._model
        first = start - (whitening.lags if whitening else 0)
        samples = self._design.history.between(first, stop)[0][channel]
        if np.isnan(samples[start - first :]).all():
            return np.full((model.width + 1, stop - start), np.nan, model.dtype)
        rows = model.rows(self._design.instants(np.arange(first, stop)))
        if not whitening:
            return np.concatenate([rows, samples[None]])
        table = whitening.filtered(rows, samples)[:, start - stop :]
        tones = slice(model.free, -1)
        if (whitening.inverse_gains != 1).any():
            table[tones] = model.turned(table[tones], whitening.inverse_gains[:, None])
        return table

    def _latest_rows(self, tile: Tile) -> Iterator[tuple[Ints, RowStore]]:
        """Lanes that have a row and lie close, with what their correlation is measured over."""
        due = np.flatnonzero(tile.rows >= 0)
        for block in np.unique(tile.ends[due] // _BLOCK):
            lanes = due[tile.ends[due] // _BLOCK == block]
            start = tile.ends.item(lanes[0]) + 1 - CORRELATED_SAMPLES
            stop = tile.ends.item(lanes[-1]) + 1
            table = self._table(tile.groups.item(), self._filter, start, stop)
            table = np.pad(table, [(0, 0), (0, WIDTH)])
            yield lanes, RowStore(table[:-1], start, table[-1:], start)
