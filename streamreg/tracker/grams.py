"""The triangular factors of long, wide windows that lie well apart, from their Gram matrices.

That takes about half the time of reflections. It squares the condition number, so it is used only
where about nine digits remain.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from streamreg.core.types import Array, Ints
from streamreg.tracker.cores import Cores, Level, Request
from streamreg.tracker.design import Source
from streamreg.tracker.shaping import to_cells

_BLOCK = 512  # rows, at fixed indices, whose Gram matrix is kept
_WIDE = 48  # columns
_APART = 8  # samples from one window to the next, on average
_RANGE = 1e-7  # the least ratio of a Gram matrix's eigenvalues, or of r0 to what was summed


class Grams(Cores):
    """For a single channel. Wherever they do not pay or do not serve, it falls back on cores."""

    def __init__(self, window: int, height: int, width: int, dtype: np.dtype) -> None:
        super().__init__(window, height, width, dtype)
        self._pays = width > _WIDE and window > 4 * _BLOCK
        self._blocks: dict[tuple[int, int], Array] = {}
        """By channel and first row."""

    def forget(self) -> None:
        super().forget()
        self._blocks.clear()

    def factor(self, request: Request, ends: Ints) -> Level:
        apart = np.ptp(ends) >= _APART * (len(ends) - 1)
        if self._pays and apart and request.groups.size == 1:
            level = self._from_grams(request.source, request.groups.item(), ends)
            if level:
                return level
        return super().factor(request, ends)

    def _from_grams(self, source: Source, channel: int, ends: Ints) -> Level | None:
        factors = np.empty((len(ends), self._height, len(source.rows) + 1), self._dtype)
        tallies = np.zeros((len(ends), factors.shape[2] - self._height + 1))
        peak = 0.0
        for lane, gram in enumerate(self._grams(source, channel, ends + 1)):
            energy = gram[-1, -1].real
            peak = max(peak, energy)
            if not _factor(gram[:-1], factors[lane]):
                return None
            tallies[lane, -2] = energy - np.vdot(factors[lane, :, -1], factors[lane, :, -1]).real
            if not tallies[lane, -2] > _RANGE * peak:
                return None
            stop = ends[lane] + 1 - source.offset
            missing = np.isnan(source.samples[channel, stop - self._window : stop])
            tallies[lane, -1] = self._window - np.count_nonzero(missing)
        return Level(ends, 1, to_cells(factors), to_cells(tallies))

    def _grams(self, source: Source, channel: int, stops: Ints) -> Iterator[Array]:
        """Of each window in turn. One that is near the last is slid on from it, in place."""
        for run in np.split(stops, np.flatnonzero(np.diff(stops) > _BLOCK) + 1):
            gram = self._afresh(source, channel, run.item(0))
            yield gram
            entering = _table(source, channel, run[0], run[-1])
            leaving = _table(source, channel, run[0] - self._window, run[-1] - self._window)
            for first, last in pairwise((run - run[0]).tolist()):
                gram += self._products(entering[:, first:last])
                gram -= self._products(leaving[:, first:last])
                yield gram

    def _afresh(self, source: Source, channel: int, stop: int) -> Array:
        start = stop - self._window
        firsts = range(start + -start % _BLOCK, stop - _BLOCK + 1, _BLOCK)
        gram = self._products(_table(source, channel, start, firsts[0]))
        gram += self._products(_table(source, channel, firsts[-1] + _BLOCK, stop))
        self._blocks = {key: block for key, block in self._blocks.items() if key[1] >= start}
        for first in firsts:
            if (channel, first) not in self._blocks:
                table = _table(source, channel, first, first + _BLOCK)
                self._blocks[channel, first] = self._products(table)
            gram += self._blocks[channel, first]
        return gram

    def _products(self, table: Array) -> Array:
        """Of the eliminated columns, and then of the samples, with all columns."""
        left = np.concatenate([table[: self._height], table[-1:]])
        products: Array = left.conj() @ table.T
        return products


def _table(source: Source, channel: int, start: int, stop: int) -> Array:
    """`[F A y]` as (columns, rows), with zeros where a sample is missing."""
    samples = source.samples[channel, start - source.offset : stop - source.offset]
    rows = source.rows[:, start - source.rows_offset : stop - source.rows_offset]
    table = np.vstack([rows, samples])
    table[:, np.isnan(samples)] = 0
    return table


def _factor(products: Array, out: Array) -> bool:
    """Fill in the first rows of R from those of its Gram matrix, if that keeps enough digits."""
    # Imported late: few models come here.
    from scipy.linalg import lapack

    height = len(products)
    energies = products.diagonal().real
    if not energies.min() > _RANGE * energies.max():
        return False
    kind = "z" if products.dtype.kind == "c" else "d"
    cholesky, condition, solve = (getattr(lapack, kind + n) for n in ("potrf", "pocon", "trtrs"))
    triangle, failed = cholesky(products[:, :height])
    if failed or condition(triangle / np.sqrt(energies), 1.0)[0] < _RANGE:
        return False
    out[:, :height] = triangle
    out[:, height:] = solve(triangle, products[:, height:], trans=2)[0]
    return True
