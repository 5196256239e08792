"""Windows with missing samples or uneven times: each has a basis, and an SVD, of its own."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from streamreg._simd import WIDTH
from streamreg._simd.jit import kernel, plain
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.projection import Rows
from streamreg.tracker.cores import Cores, Level, Request
from streamreg.tracker.design import Design, RowStore
from streamreg.tracker.factored import Fits, Wanted, read
from streamreg.tracker.model import Model
from streamreg.tracker.residuals import correlation_of, moments, subtract_fit
from streamreg.tracker.windows import Windows

CORRELATED_SAMPLES = 2048  # samples enough to measure a correlation
_NO_GAINS = np.empty(0, complex)
_ONLY_CHANNEL = np.zeros((1, 1), np.int64)


class Tile(NamedTuple):
    """Windows that are estimated together."""

    groups: Ints
    """Channels, as (groups, members). The members of a group miss the same samples."""
    ends: Ints
    rows: Ints
    """Each end's row in the results, or −1 where its window only makes a scored forecast."""
    limit: int
    """The same channels' next tiles end before this."""


class Whitening(Protocol):
    """Of one channel."""

    inverse_gains: Array
    taps: Array
    """As (steps, order): the weights of the latest residuals in each forecast."""

    def source(self, start: int, stop: int) -> RowStore: ...


class IrregularWindows:
    """For channels whose noise is white, or for one channel with its `whitening`."""

    _factors = Cores

    def __init__(self, model: Model, design: Design, whitening: Whitening | None = None) -> None:
        self._model = model
        self._design = design
        self._whitening = whitening
        table = model.width, model.dtype
        # Each pair is for a tile's own windows and for its late ones.
        self._cores = [self._factors(model.window, model.width, *table) for _ in range(2)]
        self._term_cores = [self._factors(model.window, model.free, *table) for _ in range(2)]

    def forget(self) -> None:
        """For when earlier rows have changed."""
        for cores in self._cores + self._term_cores:
            cores.forget()

    def rows(self, tile: Tile) -> Iterator[Rows]:
        """Each lane's window in turn, for the rules that hold rows out."""
        window = self._model.window
        source, groups, _ = self._request(tile, tile.ends)
        for channel in groups.T.ravel().tolist():
            for end in tile.ends.tolist():
                index = np.arange(end + 1 - window, end + 1)
                samples = source.samples[channel, index - source.offset]
                table = np.column_stack([source.rows[:, index - source.rows_offset].T, samples])
                yield Rows(table[~np.isnan(samples)], self._model.free, 1)

    def factor(self, tile: Tile, correlated: bool) -> Windows:
        """The residuals' correlation is measured only if it is asked for."""
        request = self._request(tile, tile.ends)
        windows, fits = self._factor(tile, request, False, correlated)
        if correlated:
            lanes = request.groups.T.ravel(), tile.ends, tile.rows
            length = min(self._model.window, CORRELATED_SAMPLES)
            correlate(plain(request.source), lanes, length, plain(fits), windows.correlation)
        return windows

    def forecast_late(self, tile: Tile) -> Windows:
        """The windows `lead` samples before the tile's, with forecasts for the times of those."""
        request = self._request(tile, tile.ends - self._model.lead)
        return self._factor(tile, request, True, False)[0]

    def _request(self, tile: Tile, ends: Ints) -> Request:
        if self._whitening:
            source = self._whitening.source(ends.item(0) + 1 - self._model.window, tile.limit)
            return Request(source, _ONLY_CHANNEL, tile.limit)
        return Request(self._design.source(), tile.groups, tile.limit)

    def _factor(
        self, tile: Tile, request: Request, late: bool, fitted: bool
    ) -> tuple[Windows, Fits]:
        model = self._model
        ends = tile.ends - model.lead if late else tile.ends
        level = self._cores[late].factor(request, ends)
        at = self._design.instants(tile.ends)
        rows = model.outputs(at, np.zeros_like(model.steps) if late else model.steps)
        if not self._whitening:
            rows = np.tile(rows, len(tile.groups)) if len(tile.groups) > 1 else rows
            return self._read(level, Wanted(rows, level.factors, _NO_GAINS), fitted)
        raw = self._design.source()
        taps = self._whitening.taps
        latest = raw.rows[:, ends - raw.rows_offset - np.arange(taps.shape[1])[:, None]]
        rows = np.concatenate([rows, rows[:, : len(taps)] - taps @ latest], axis=1)
        terms = level
        if model.free:
            terms = self._term_cores[late].factor(Request(raw, tile.groups, tile.limit), ends)
        wanted = Wanted(np.ascontiguousarray(rows), terms.factors, self._whitening.inverse_gains)
        return self._read(level, wanted, fitted)

    def _read(self, level: Level, wanted: Wanted, fitted: bool) -> tuple[Windows, Fits]:
        return read(self._model, level, wanted, fitted)


@kernel
def correlate(
    source: RowStore, lanes: tuple[Ints, Ints, Ints], length: int, fits: Fits, correlation: Floats
) -> None:
    """Over the last `length` samples of each lane that has a row."""
    channels, ends, rows = lanes
    spare = np.empty(length + WIDTH, source.samples.dtype)
    for lane in range(len(fits.coefficients)):
        slot, row = divmod(lane, len(ends))
        if rows[row] >= 0:
            start = ends[row] + 1 - length
            window = source.samples[channels[slot], start - source.offset :][:length]
            fit = fits.coefficients[lane]
            subtract_fit(window, 0.0, fit, source.rows, start - source.rows_offset, spare)
            energy, lagged = moments(spare, length)
            rho = correlation_of(lagged, energy, fits.energies[lane])
            correlation[0, lane] = rho.real
            correlation[1, lane] = rho.imag
