"""The sum of `z z^H` over a sliding window, updated rather than rebuilt."""

import numpy as np
from scipy.linalg.blas import dsyrk, zherk

from streamreg._simd.jit import kernel
from streamreg.core.rings import RecentRows
from streamreg.core.types import Array, State

_LOSS = 1e-3  # a sensor left with less of its peak energy than this has lost three digits
_WINDOWS_BETWEEN_REBUILDS = 64


def lower_gram(rows: Array) -> Array:
    """`Σ z z^H` over rows z, in the lower triangle of a column-major matrix."""
    return add_gram(np.zeros((rows.shape[1],) * 2, rows.dtype, order="F"), rows)


def add_gram(total: Array, rows: Array, sign: float = 1.0, fade: float = 1.0) -> Array:
    """`fade × total + sign × lower_gram(rows)`, in the place of `total`."""
    if not len(rows):
        return np.multiply(total, fade, out=total)
    update = zherk if rows.dtype.kind == "c" else dsyrk
    return update(sign, rows.T, fade, total, lower=1, overwrite_c=1)


def hermitian(lower: Array, scale: float) -> Array:
    """The whole matrix, scaled, from what `lower_gram` gives."""
    whole = np.empty(lower.shape, lower.dtype)
    _mirror(lower.T, scale, whole)
    return whole


@kernel
def _mirror(upper: Array, scale: float, out: Array) -> None:
    # Four rows at a time, so that each visit to a column's cache line fills it.
    for first in range(0, len(upper), 4):
        for j in range(first, len(upper)):
            for i in range(first, min(first + 4, j + 1)):
                value = upper[i, j] * scale
                out[i, j] = value.conjugate()
                out[j, i] = value


class SlidingGram:
    """Catches up with its rows when read. They must reach back two windows."""

    def __init__(self, rows: RecentRows, window: int) -> None:
        self._rows = rows
        self._window = window
        self._total = self._peak = np.empty(0)
        self._stop = self._rebuilt = -window
        self._blocks: dict[tuple[int, int], Array] = {}

    def lower(self) -> Array:
        stop = self._rows.stop
        window = self._window
        arrived = stop - self._stop
        start = max(stop - window, 0)
        if 2 * arrived > window or stop - self._rebuilt > _WINDOWS_BETWEEN_REBUILDS * window:
            self._rebuild(start, stop)
        elif arrived:
            self._change((self._stop, stop), 1.0)
            np.maximum(self._peak, self._total.diagonal().real, out=self._peak)
            self._change((max(self._stop - window, 0), start), -1.0)
            if (self._total.diagonal().real < _LOSS * self._peak).any():
                self._rebuild(start, stop)
        self._stop = stop
        while self._blocks and (oldest := next(iter(self._blocks)))[0] < start:
            del self._blocks[oldest]
        return self._total

    def _change(self, span: tuple[int, int], sign: float) -> None:
        rows = self._rows.rows(*span)
        if len(rows) < self._rows.width or self._window % len(rows):
            add_gram(self._total, rows, sign)
            return
        # A block that leaves as it came costs a subtraction, not a second product.
        if sign > 0:
            self._blocks[span] = lower_gram(rows)
            self._total += self._blocks[span]
        else:
            self._total -= self._blocks[span] if span in self._blocks else lower_gram(rows)

    def _rebuild(self, start: int, stop: int) -> None:
        self._total = lower_gram(self._rows.rows(start, stop))
        self._peak = self._total.diagonal().real.copy()
        self._rebuilt = stop

    def get_state(self) -> State:
        return {
            "total": self._total,
            "peak": self._peak,
            "stop": self._stop,
            "rebuilt": self._rebuilt,
        }

    def set_state(self, state: State) -> None:
        self._total = np.asfortranarray(state["total"])
        self._peak = state["peak"]
        self._stop = state["stop"]
        self._rebuilt = state["rebuilt"]
