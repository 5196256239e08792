"""One channel's whitened rows, for windows that cannot use the shared basis.

A row that lacks some of its lags gets the best filter on as many of the latest samples that were
kept, and less weight to match (Vecchia, 1988). So it depends on a few samples alone.
"""

import math

import numpy as np

from streamreg._simd import WIDTH, load, store
from streamreg._simd.jit import kernel
from streamreg.core.rings import Ring
from streamreg.core.types import Array
from streamreg.tracker.colours import Colours
from streamreg.tracker.design import Design, RowStore
from streamreg.tracker.model import Model
from streamreg.tracker.noise.autoregression import filter_around_gaps


class WhitenedRows:
    """For one colour. Tones are divided by the filter's gain, so that full rows keep theirs."""

    def __init__(
        self, model: Model, design: Design, colours: Colours, channel: int, taps: Array
    ) -> None:
        """`taps` are the channel's in its `Corrections`."""
        self.taps = taps[:, : colours.carry_order[channel]]
        self.inverse_gains = colours.inverse_gains[channel]
        self._model = model
        self._design = design
        self._channel = channel
        self._filter = colours.whitening[channel, : colours.order[channel] + 1]
        length = colours.depth[channel] + 1
        self._covariance = colours.covariance[channel, :length, :length].copy()
        self.lags = max(length - 1, self.taps.shape[1])
        """How many samples before a window its rows or its forecasts depend on."""
        empty = np.empty((model.width + 1, 0), model.dtype)
        self._ring = Ring(empty, design.ring.reach, time_last=True, slack=WIDTH)

    def filtered(self, rows: Array, samples: Array) -> Array:
        """Any rows (width, time) and then their samples, from the first that has all its lags."""
        depth = len(self._covariance) - 1
        table = np.empty((len(rows) + 1, len(samples) - depth), rows.dtype)
        _whiten(self._filter, self._covariance, samples.copy(), rows.copy(), depth, table)
        return table

    def source(self, start: int, stop: int) -> RowStore:
        """With the rows from `start` to `stop`, and this channel as its only one."""
        ring = self._ring
        if not ring.oldest <= start <= ring.stop:
            ring.restart(start)
        if stop > ring.stop:
            raw = self._design.source()
            first = ring.stop
            table = np.empty((self._model.width + 1, stop - first), self._model.dtype)
            samples = raw.samples[self._channel, first - raw.offset + 1 - len(self._covariance) :]
            _whiten(
                self._filter, self._covariance, samples, raw.rows, first - raw.rows_offset, table
            )
            tones = slice(self._model.free, -1)
            if (self.inverse_gains != 1).any():
                table[tones] = self._model.turned(table[tones], self.inverse_gains[:, None])
            ring.extend(stop - first)[:] = table
        return RowStore(ring.buffer[:-1], ring.offset, ring.buffer[-1:], ring.offset)


@kernel
def _whiten(
    taps: Array, covariance: Array, samples: Array, rows: Array, start: int, out: Array
) -> None:
    """Fill in `out` with the rows from `start` on, and last the samples.

    Those begin earlier, by the covariance's greatest lag.
    """
    depth = len(covariance) - 1
    order = len(taps) - 1
    length = out.shape[1]
    for k in range(len(out)):
        values = rows[k, start - depth :] if k < len(rows) else samples
        for first in range(0, length, WIDTH):
            value = 0.0
            for lag in range(order + 1):
                value += taps[lag] * load(values, (first + depth - lag, length - first))
            store(out, k, (first, length - first), value)
    lower = np.empty_like(covariance)
    own = np.empty_like(covariance[0])
    full = filter_around_gaps(covariance, taps[1:], order, lower, own)
    for t in range(length):
        if np.isnan(out[-1, t].real) and not np.isnan(samples[t + depth].real):
            variance = filter_around_gaps(covariance, samples[t : t + depth], order, lower, own)
            weight = math.sqrt(min(full / variance, 1.0))
            for k in range(len(out)):
                values = rows[k, start - depth :] if k < len(rows) else samples
                summed = values[t + depth]
                for lag in range(1, depth + 1):
                    if own[lag] != 0:
                        summed += own[lag] * values[t + depth - lag]
                out[k, t] = weight * summed
