"""The triangular factors of long, wide windows that lie well apart, from their Gram matrices.

That takes about half the time of reflections. It squares the condition number, so it is used only
where about nine digits remain.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from streamreg.core.types import Array, Ints
from streamreg.tracker.cores import Cores, Level, Request
from streamreg.tracker.design import RowStore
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

    def _from_grams(self, source: RowStore, channel: int, ends: Ints) -> Level | None:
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

    def _grams(self, source: RowStore, channel: int, stops: Ints) -> Iterator[Array]:
        """Of each window in turn. One that is near the last is slid on from it, in place."""
        window = self._window
        products = partial(self._products, source, channel)
        for run in np.split(stops, np.flatnonzero(np.diff(stops) > _BLOCK) + 1):
            gram = self._afresh(source, channel, run.item(0))
            yield gram
            for earlier, stop in pairwise(run.tolist()):
                gram += products(earlier, stop)
                gram -= products(earlier - window, stop - window)
                yield gram

    def _afresh(self, source: RowStore, channel: int, stop: int) -> Array:
        products = partial(self._products, source, channel)
        start = stop - self._window
        firsts = range(start + -start % _BLOCK, stop - _BLOCK + 1, _BLOCK)
        gram = products(start, firsts[0]) + products(firsts[-1] + _BLOCK, stop)
        self._blocks = {key: block for key, block in self._blocks.items() if key[1] >= start}
        for first in firsts:
            if (channel, first) not in self._blocks:
                self._blocks[channel, first] = products(first, first + _BLOCK)
            gram += self._blocks[channel, first]
        return gram

    def _products(self, source: RowStore, channel: int, start: int, stop: int) -> Array:
        """Of the eliminated columns and then the samples, with `[F A y]`, over those rows."""
        samples = source.samples[channel, start - source.offset : stop - source.offset]
        rows = source.rows[:, start - source.rows_offset : stop - source.rows_offset]
        left = np.concatenate([rows[: self._height], samples[None]])
        left[:, np.isnan(samples)] = 0
        products = np.empty((len(left), len(rows) + 1), left.dtype)
        np.matmul(left.conj(), rows.T, out=products[:, :-1])
        products[:, -1] = left.conj() @ left[-1]
        return products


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
