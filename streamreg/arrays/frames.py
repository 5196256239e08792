"""What the wideband estimators share: an array's stream as short-time Fourier frames."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import ShortTimeFFT, get_window

from streamreg.arrays.snapshots import snapshots
from streamreg.core import checks
from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.types import Array, Floats, State
from streamreg.steering import sensor_positions


def centred(positions: ArrayLike) -> Floats:
    places = sensor_positions(positions)
    if not np.ptp(places, axis=0).any():
        raise ValueError("positions must hold at least two different places")
    return places - places.mean(axis=0)


class Framing:
    """Hann frames that overlap by half. Frame p is centred on sample `p × step`."""

    def __init__(
        self, leads: Floats, sample_rate: float, frame: int | None, band: Sequence[float] | None
    ) -> None:
        """`leads` holds the sensors' arrival times for every wave that is to be steered at."""
        crossing = float(np.ptp(leads, axis=-1).max()) * sample_rate
        if frame is None:
            frame = 2 ** math.ceil(math.log2(max(8 * crossing, 256)))
        self.frame = checks.whole("frame", frame, 4, 2**24)
        # A delay is a phase in each bin only while it is a small part of the frame.
        if frame % 2 or frame < 2 * crossing:
            raise ValueError(
                f"frame must be even and at least twice the {crossing:.0f} samples that the wave "
                f"takes to cross the array, not {frame}"
            )
        self.sample_rate = sample_rate
        self.sensors = leads.shape[-1]
        self.step = frame // 2
        self.transform = ShortTimeFFT(
            get_window("hann", frame), self.step, sample_rate, phase_shift=None
        )
        self.bins = _bins(self.transform.f, band)
        self.frequencies: Floats = self.transform.f[self.bins]


def _bins(every: Floats, given: Sequence[float] | None) -> Array:
    if given is None:
        return np.arange(len(every))
    band = np.asarray(given).tolist()
    if np.shape(band) != (2,) or not 0 <= band[0] < band[1] <= every[-1] * 1.001:
        raise ValueError(f"band must be [low, high] within 0 to {every[-1]:g}, not {band}")
    if not len(bins := np.flatnonzero((every >= band[0]) & (every <= band[1]))):
        raise ValueError(f"band holds no bin: they are {every[1]:g} apart; use a longer frame")
    return bins


class Framer:
    """Cuts consecutive samples into frames, whatever their blocks."""

    def __init__(self, framing: Framing, began: int) -> None:
        self._framing = framing
        self.missing = 0
        self._restart(began)
        if not began:
            self._held[:] = 0  # before sample 0 there is silence

    @property
    def index(self) -> int:
        """The number that the next sample will have."""
        return (self.next - 1) * self._framing.step + len(self._held)

    def _restart(self, index: int) -> None:
        step = self._framing.step
        self.next = index // step
        """The number of the first unfinished frame. `_held` has its samples so far."""
        self._held = np.full((step + index % step, self._framing.sensors), np.nan)

    def take(self, block: Array) -> tuple[int, Array]:
        """The number of the first frame that is now finished, and (frames, bins, sensors)."""
        framing = self._framing
        if not checks.all_present(block):
            present = checks.present(block)
            self.missing += int(np.count_nonzero(~present.all(axis=1)))
            block = np.where(present, block, np.nan)
        first = self.next
        held = np.concatenate([self._held, block])
        count = len(held) // framing.step - 1
        self.next += count
        self._held = held[count * framing.step :].copy()
        halves = held[: (count + 1) * framing.step].reshape(count + 1, framing.step, -1)
        frames = np.concatenate([halves[:-1], halves[1:]], axis=1) * framing.transform.win[:, None]
        return first, np.fft.rfft(frames, axis=1)[:, framing.bins]

    def skip(self, count: int) -> None:
        """Pass over missing samples, after a frame of them has been taken."""
        self.missing += count
        self._restart(self.index + count)

    def get_state(self) -> State:
        return {"missing": self.missing, "next": self.next, "held": self._held}

    def set_state(self, state: State) -> None:
        self.missing = checks.whole("missing", state["missing"], least=0)
        self.next = checks.whole("next", state["next"], least=0)
        self._held = np.asarray(state["held"], float)
        count, sensors = self._held.shape
        if count // self._framing.step != 1 or sensors != self._framing.sensors:
            raise ValueError("its unfinished frame does not fit the settings")


class Framed:
    """For an `Estimator` of real samples from sensors at known positions."""

    _samples_name: Any = "samples"
    _framing: Framing

    @property
    def frequencies(self) -> Floats:
        """Of the bins in use."""
        return self._framing.frequencies

    def check(self, form: Form) -> None:
        if not form.real or form.shape != (self._framing.sensors,):
            kind = "real" if form.real else "complex"
            raise ValueError(
                f"samples must be real, with a column for each of the {self._framing.sensors} "
                f"positions; not {kind} with {form.channels}"
            )

    def layout(self, form: Form) -> Layout:
        return Layout(self._framing.sample_rate)

    def _take_samples(self, samples: ArrayLike, index: int | None) -> Estimates:
        assert isinstance(self, Estimator)
        block = snapshots("samples", samples, self._names.get("samples"))
        block = block if len(block) else np.empty((0, self._framing.sensors))
        chunk = Chunk(checks.block_start(index, self.index), block)
        return self._take(chunk, None, {"samples": samples})
