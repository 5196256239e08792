"""Shifting a band to zero frequency and lowering the rate, a block at a time."""

import math
from fractions import Fraction

import numpy as np

from streamreg.core import checks
from streamreg.core.state import pack, unpack
from streamreg.core.types import Array, State
from streamreg.io.samples import Piece

SPAN = 21
"""The filter's length, in output samples."""
_KAISER_BETA = 8.0  # about 80 dB
LARGEST_FACTOR = 10**6


class Resampler:
    """Output k is the filtered signal at input sample `k * decimate`: the filter adds no delay.

    It is given only once all the samples that it rests on have come, so a gap widens by `SPAN`.
    """

    def __init__(self, decimate: int = 1, shift: float = 0.0) -> None:
        """`shift`, in cycles a sample, is the frequency that moves to zero."""
        self._factor = checks.whole("decimate", decimate, most=LARGEST_FACTOR)
        self._shift = shift
        self._half = (SPAN * decimate - 1) // 2 if decimate > 1 else 0
        if decimate > 1:
            # As SciPy's `firwin`, whose import takes half a second and 40 MB.
            lags = np.arange(-self._half, self._half + 1)
            taps = np.sinc(lags / decimate) * np.kaiser(len(lags), _KAISER_BETA)
            taps = np.pad(taps / taps.sum(), (0, SPAN * decimate - len(taps)))
            self._phases = taps.reshape(SPAN, decimate)
        self._phasors = np.empty(0, complex)
        self._stop = -1
        self._rest: Array | None = None
        self._sums: Array | None = None
        """Of the outputs that have begun, and are not complete."""

    def _shifted(self, start: int, samples: Array) -> Array:
        if len(self._phasors) < len(samples):
            self._phasors = np.exp(-2j * np.pi * self._shift * np.arange(len(samples)))
        # In exact arithmetic, so that phase holds at any index.
        first = np.exp(-2j * np.pi * float(Fraction(self._shift) * start % 1))
        return (samples.T * (first * self._phasors[: len(samples)])).T

    def update(self, start: int, samples: Array) -> Piece:
        """The output that these samples complete."""
        samples = checks.numbers("samples", samples)
        if not checks.all_present(samples):
            samples = np.where(checks.present(samples), samples, np.nan)
        samples = self._shifted(start, samples) if self._shift else samples
        if (factor := self._factor) == 1:
            return Piece(start, samples)
        stop = start + len(samples)
        shape = samples.shape[1:]
        if start == self._stop and self._rest is not None:
            samples = np.concatenate([self._rest, samples])
        else:
            self._sums = None
            skip = -(start + self._half) % factor
            samples = samples[skip:]
            self._rest = None
            if skip > stop - start:
                return Piece(0, samples)
        count = len(samples) // factor
        self._stop = stop
        self._rest = samples[count * factor :].copy()
        # Each frame of `factor` samples adds to `SPAN` outputs: one matrix product for them all.
        width = math.prod(shape) * samples.itemsize // 8
        frames = np.ascontiguousarray(samples[: count * factor]).view(float)
        parts = np.tensordot(self._phases, frames.reshape(count, factor, width), (1, 1))
        begun = np.empty((0, width)) if self._sums is None else self._sums
        sums = np.concatenate([begun, parts[0]])
        for k in range(1, min(SPAN, len(sums))):
            sums[max(len(begun) - k, 0) : -k] += parts[k, max(k - len(begun), 0) :]
        ready = max(len(sums) - SPAN + 1, 0)
        self._sums = sums[ready:].copy()
        first = (stop - len(self._rest) + self._half) // factor - len(sums)
        return Piece(first, sums[:ready].view(samples.dtype).reshape(ready, *shape))

    def get_state(self) -> State:
        return pack("Resampler", {"stop": self._stop, "rest": self._rest, "sums": self._sums})

    def set_state(self, state: State) -> None:
        state = unpack("Resampler", state)
        self._stop = state["stop"]
        self._rest = state["rest"]
        self._sums = state["sums"]
