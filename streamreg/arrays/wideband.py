"""The waveform that arrives from one direction."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays.beamformer import Beamformer
from streamreg.arrays.design import MISMATCH
from streamreg.arrays.frames import Frames, centred
from streamreg.arrays.output import beam_output
from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.state import Restorable, pack, unpack
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, State
from streamreg.steering import leads

_OF_THE_STREAM = int(Status.FILLING | Status.MISSING)  # the other flags differ from bin to bin


class WidebandBeamformer(Restorable):
    """A `Beamformer` for each frequency bin, trained on the stream's own past.

    The output is the wave as it would be at the sensors' centre. A bin with no weights yet delays
    and sums.

    Parameters
    ----------
    positions, speed, bearing, elevation
        As for `steering.plane_wave`.
    sample_rate, band
        `band` is the lowest and highest frequency to pass; by default, all.
    frame
        The samples in a frame; by default, enough for the array's size. Frames overlap by half.
    window, hop, guard, loading
        As for `Beamformer`, with a frame for a snapshot.
    mismatch
        As for `Beamformer`. The wave is always in the training, so the default is a number.
    """

    def __init__(
        self,
        positions: ArrayLike,
        speed: float,
        sample_rate: float,
        bearing: float,
        elevation: float = 0.0,
        band: Sequence[float] | None = None,
        frame: int | None = None,
        window: int = 64,
        hop: int = 16,
        guard: int = 1,
        loading: float | str = "auto",
        mismatch: float | str = MISMATCH,
    ) -> None:
        times = leads(centred(positions), speed, bearing, elevation)
        if times.ndim != 1:
            raise ValueError("speed, bearing and elevation must be single numbers")
        self._frames = frames = Frames(times, sample_rate, frame, band)
        self.frame = frames.frame
        self.frequencies = frames.frequencies
        self._bins = [
            Beamformer(steering, window, loading, hop, guard=guard, mismatch=mismatch)
            for steering in np.exp(2j * np.pi * np.outer(self.frequencies, times))
        ]
        self._settings = {
            "positions": checks.finite("positions", positions).copy(),
            "speed": float(speed),
            "sample_rate": frames.sample_rate,
            "bearing": float(bearing),
            "elevation": float(elevation),
            "band": frames.band,
            "frame": self.frame,
        }
        # The last frame's number and output, which the next one overlaps.
        self._last = -2, np.zeros((1, len(frames.transform.f)), complex)

    @property
    def loadings(self) -> Floats:
        """Each bin's latest λ."""
        return np.array([np.nan if b.status & Status.EMPTY else b.loading for b in self._bins])

    def update(self, samples: ArrayLike, index: int | None = None) -> Estimates:
        """Take real samples of shape (time, sensors). The waveform is in `amplitudes`.

        It trails the input by up to a frame, and is NaN within a frame of a missing sample.
        """
        parts = [self._synthesise(*run) for run in self._frames.update(samples, index)]
        return Estimates.concatenate(parts or [self._rows(0, np.empty(0), np.empty(0, np.int64))])

    def tail(self) -> Estimates:
        """The rest of the waveform, were the stream to end here."""
        silence = np.zeros((self.frame, len(self._bins[0].steering)))
        rows = self.from_state(self.get_state()).update(silence)
        return rows[rows.index < self._frames.index]

    def _synthesise(self, first: int, spectra: Array) -> Estimates:
        frames = self._frames
        (number, previous) = self._last
        outputs = np.zeros((len(spectra), previous.shape[1]), complex)
        status = np.zeros(len(spectra), np.int64)
        for k, beam in enumerate(self._bins):
            found = beam.update(spectra[:, k], first)
            assert found.amplitudes is not None
            plain = beam_output(beam.steering / len(beam.steering), spectra[:, k])
            outputs[:, frames.bins[k]] = np.where(
                found.status & Status.EMPTY, plain, found.amplitudes
            )
            status |= found.status & _OF_THE_STREAM
        self._last = first + len(outputs) - 1, outputs[-1:].copy()
        if number == first - 1:
            first = number
            outputs = np.concatenate([previous, outputs])
        # Samples are whole between the centres of the first frame and the last.
        count = (len(outputs) - 1) * frames.step
        waveform = frames.transform.istft(outputs.T, k1=count) if count else np.empty(0)
        status = np.repeat(status[len(status) - len(outputs) + 1 :], frames.step)
        status[np.isnan(waveform)] |= int(Status.MISSING | Status.EMPTY)
        return self._rows(first * frames.step, waveform, status)

    def _rows(self, start: int, waveform: Array, status: Array) -> Estimates:
        index = np.arange(start, start + len(waveform))
        return Estimates(index, index / self._frames.sample_rate, status, waveform)

    def get_state(self) -> State:
        contents = {
            "settings": self._settings,
            "frames": self._frames.get_state(),
            "bins": [beam.get_state() for beam in self._bins],
            "last": self._last,
        }
        return pack("WidebandBeamformer", contents)

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = unpack("WidebandBeamformer", state)
        restored = cls(**state["settings"])
        restored._frames.set_state(state["frames"])
        restored._bins = [Beamformer.from_state(saved) for saved in state["bins"]]
        restored._last = state["last"][0], state["last"][1]
        return restored
