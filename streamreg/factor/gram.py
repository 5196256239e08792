"""The sum of `z z^H` over a sliding window, updated rather than rebuilt."""

import numpy as np
from scipy.linalg.blas import dsyrk, zherk

from streamreg._jit import kernel
from streamreg._types import Array, State
from streamreg.factor.rows import RecentRows

_LOSS = 1e-3  # a sensor left with less of its peak energy than this has lost three digits
_WINDOWS_BETWEEN_REBUILDS = 64


def lower_gram(rows: Array) -> Array:
    """`Σ z z^H` over rows z, in the lower triangle of a column-major matrix."""
    if not len(rows):
        return np.zeros((rows.shape[1],) * 2, rows.dtype, order="F")
    total: Array = (zherk if rows.dtype.kind == "c" else dsyrk)(1.0, rows.T, lower=1)
    return total


def hermitian(lower: Array, scale: float) -> Array:
    """The whole matrix, scaled, from what `lower_gram` gives."""
    whole = np.empty(lower.shape, lower.dtype)
    _mirror(lower.T, scale, whole)
    return whole


@kernel
def _mirror(upper: Array, scale: float, out: Array) -> None:
    for i in range(len(upper)):
        for j in range(i, len(upper)):
            value = upper[i, j] * scale
            out[i, j], out[j, i] = value.conjugate(), value


class SlidingGram:
    """Catches up with its rows when read. They must reach back two windows."""

    def __init__(self, rows: RecentRows, window: int) -> None:
        self._rows, self._window = rows, window
        self._total = self._peak = np.empty(0)
        self._stop = self._rebuilt = -window
        # A block that leaves as it came costs a subtraction, not a second product.
        self._blocks: dict[tuple[int, int], Array] = {}

    def lower(self) -> Array:
        stop, window = self._rows.stop, self._window
        arrived, start = stop - self._stop, max(stop - window, 0)
        if 2 * arrived > window or stop - self._rebuilt > _WINDOWS_BETWEEN_REBUILDS * window:
            self._rebuild(start, stop)
        elif arrived:
            block = lower_gram(self._rows.rows(self._stop, stop))
            if arrived >= self._rows.width and window % arrived == 0:
                self._blocks[self._stop, stop] = block
            self._total += block
            np.maximum(self._peak, self._total.diagonal().real, out=self._peak)
            leaving = max(self._stop - window, 0), start
            if leaving in self._blocks:
                self._total -= self._blocks[leaving]
            elif start:
                self._total -= lower_gram(self._rows.rows(*leaving))
            if (self._total.diagonal().real < _LOSS * self._peak).any():
                self._rebuild(start, stop)
        self._stop = stop
        self._blocks = {span: block for span, block in self._blocks.items() if span[0] >= start}
        return self._total

    def _rebuild(self, start: int, stop: int) -> None:
        self._total = lower_gram(self._rows.rows(start, stop))
        self._peak, self._rebuilt = self._total.diagonal().real.copy(), stop

    def get_state(self) -> State:
        return {
            "total": self._total,
            "peak": self._peak,
            "stop": self._stop,
            "rebuilt": self._rebuilt,
        }

    def set_state(self, state: State) -> None:
        self._total, self._peak = np.asfortranarray(state["total"]), state["peak"]
        self._stop, self._rebuilt = state["stop"], state["rebuilt"]
