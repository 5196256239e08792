"""The short-time Fourier transform of an array's stream, whatever its blocks."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import ShortTimeFFT, get_window

from streamreg.core import checks
from streamreg.core.types import Array, Floats, State
from streamreg.steering import sensor_positions


def centred(positions: ArrayLike) -> Floats:
    places = sensor_positions(positions)
    if not np.ptp(places, axis=0).any():
        raise ValueError("positions must hold at least two different places")
    return places - places.mean(axis=0)


class Frames:
    """Hann frames that overlap by half. Frame p is centred on sample `p × step`."""

    def __init__(
        self, leads: Floats, sample_rate: float, frame: int | None, band: Sequence[float] | None
    ) -> None:
        """`leads` holds the sensors' arrival times for every wave that is to be steered at."""
        self.sample_rate = checks.positive("sample_rate", sample_rate)
        crossing = float(np.ptp(leads, axis=-1).max()) * self.sample_rate
        if frame is None:
            frame = 2 ** math.ceil(math.log2(max(8 * crossing, 256)))
        self.frame = checks.whole("frame", frame, 4, 2**24)
        self._sensors = leads.shape[-1]
        # A delay is a phase in each bin only while it is a small part of the frame.
        if frame % 2 or frame < 2 * crossing:
            raise ValueError(
                f"frame must be even and at least twice the {crossing:.0f} samples that the wave "
                f"takes to cross the array, not {frame}"
            )
        self.step = frame // 2
        self.transform = ShortTimeFFT(
            get_window("hann", frame), self.step, self.sample_rate, phase_shift=None
        )
        self.band = None if band is None else checks.finite("band", band).tolist()
        self.bins = self._bins()
        self.frequencies: Floats = self.transform.f[self.bins]
        self.index = 0
        # Unfinished samples, from where frame `_next` begins. Before sample 0 there is silence.
        self._next = 0
        self._held = np.zeros((self.step, self._sensors))

    def _bins(self) -> Array:
        every = self.transform.f
        if self.band is None:
            return np.arange(len(every))
        if np.shape(self.band) != (2,) or not 0 <= self.band[0] < self.band[1] <= every[-1] * 1.001:
            raise ValueError(f"band must be [low, high] within 0 to {every[-1]:g}, not {self.band}")
        if not len(bins := np.flatnonzero((every >= self.band[0]) & (every <= self.band[1]))):
            raise ValueError(f"band holds no bin: they are {every[1]:g} apart; use a longer frame")
        return bins

    def update(self, samples: ArrayLike, index: int | None) -> list[tuple[int, Array]]:
        """Runs of finished frames: the first one's number, and (frames, bins, sensors)."""
        block = checks.numbers("samples", samples)
        start = checks.block_start(index, self.index)
        block = (
            block.reshape(-1, self._sensors) if block.shape in [(0,), (self._sensors,)] else block
        )
        if block.dtype.kind == "c" or block.shape[1:] != (self._sensors,):
            raise ValueError(
                f"samples must be real, with a column for each of the {self._sensors} positions; "
                f"not {block.dtype} of shape {block.shape}"
            )
        runs = []
        gap = start - self.index
        if gap > 2 * self.frame:
            runs += self._extend(np.full((self.frame, self._sensors), np.nan))
            self._next = start // self.step
            self._held = self._held[:0]
            gap = self.step + start % self.step
        self.index = start + len(block)
        lost = np.full((gap, self._sensors), np.nan)
        return runs + self._extend(lost, np.where(checks.present(block), block, np.nan))

    def _extend(self, *blocks: Array) -> list[tuple[int, Array]]:
        self._held = np.concatenate([self._held, *blocks])
        if (count := len(self._held) // self.step - 1) < 1:
            return []
        spectra = self.transform.stft(self._held.T, p0=1, p1=1 + count)[:, self.bins].T
        first = self._next
        self._next = self._next + count
        self._held = self._held[count * self.step :].copy()
        return [(first, spectra)]

    def get_state(self) -> State:
        return {"index": self.index, "next": self._next, "held": self._held}

    def set_state(self, state: State) -> None:
        self.index = state["index"]
        self._next = state["next"]
        self._held = state["held"]
