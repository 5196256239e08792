"""The waveform that arrives from one direction."""

import copy
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays import format_1
from streamreg.arrays.design import BeamDesign
from streamreg.arrays.engine import BeamEngine
from streamreg.arrays.frames import Framed, Framer, Framing, centred
from streamreg.arrays.main_beam import TURNS, MainBeam
from streamreg.arrays.output import beam_output
from streamreg.arrays.settings import BeamformerSettings, WidebandSettings
from streamreg.arrays.snapshots import check_window
from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.state import restore
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, State
from streamreg.steering import leads

_OF_THE_STREAM = int(Status.FILLING | Status.MISSING)  # the other flags differ from bin to bin
_SHARED = {each.name for each in WidebandSettings.declared()} & {
    each.name for each in BeamformerSettings.declared()
}


_Bin = tuple[BeamformerSettings, BeamDesign]


class _WidebandEngine:
    def __init__(self, framing: Framing, bins: list[_Bin], form: Form) -> None:
        self._framing = framing
        self._frames = Framer(framing, form.began)
        self._plain = [design.steering / framing.sensors for _, design in bins]
        spectra = Form(form.shape, False, self._frames.next)
        self.bins = [BeamEngine(*each, spectra) for each in bins]
        self.reach = 2 * framing.frame
        # The last frame's number and output, which the next one overlaps.
        self._last = -2
        self._last_output = np.zeros((1, len(framing.transform.f)), complex)

    @property
    def missing(self) -> int:
        return self._frames.missing

    @property
    def rejected(self) -> int:
        """Frames, in the median bin."""
        return int(np.median([beam.rejected for beam in self.bins]))

    def advance(self, chunk: Chunk) -> Estimates:
        first, spectra = self._frames.take(chunk.samples)
        if not len(spectra):
            return self._rows(0, np.empty(0), np.empty(0, np.int64))
        outputs, status = self._outputs(first, spectra)
        overlaps = self._last == first - 1
        self._last = first + len(outputs) - 1
        if overlaps:
            first -= 1
            outputs = np.concatenate([self._last_output, outputs])
        self._last_output = outputs[-1:].copy()
        # Samples are whole between the centres of the first frame and the last.
        step = self._framing.step
        count = (len(outputs) - 1) * step
        waveform = self._framing.transform.istft(outputs.T, k1=count) if count else np.empty(0)
        status = np.repeat(status if overlaps else status[1:], step)
        status[np.isnan(waveform)] |= int(Status.MISSING | Status.EMPTY)
        return self._rows(first * step, waveform, status)

    def skip(self, count: int) -> None:
        self._frames.skip(count)

    def _outputs(self, first: int, spectra: Array) -> tuple[Array, Array]:
        """The beam's spectrum in each frame, and each frame's status."""
        outputs = np.zeros((len(spectra), self._last_output.shape[1]), complex)
        status = np.zeros(len(spectra), np.int64)
        rejecting = np.zeros(len(spectra))
        for k, beam in enumerate(self.bins):
            found = beam.advance(Chunk(first, spectra[:, k]))
            assert found.amplitudes is not None
            plain = beam_output(self._plain[k], spectra[:, k])
            untrained = found.status & Status.EMPTY
            outputs[:, self._framing.bins[k]] = np.where(untrained, plain, found.amplitudes)
            status |= found.status & _OF_THE_STREAM
            rejecting += found.status & Status.OUTLIER > 0
        # A click is in every bin. In a few bins, one loud frame is ordinary.
        status[rejecting > len(self.bins) / 2] |= int(Status.OUTLIER)
        return outputs, status

    def _rows(self, start: int, waveform: Array, status: Array) -> Estimates:
        index = np.arange(start, start + len(waveform))
        return Estimates(index, index / self._framing.sample_rate, status, waveform)

    def get_state(self) -> State:
        return {
            "frames": self._frames.get_state(),
            "bins": [beam.get_state() for beam in self.bins],
            "last": self._last,
            "last_output": self._last_output,
        }

    def set_state(self, state: State) -> None:
        self._frames.set_state(state["frames"])
        for beam, saved in zip(self.bins, state["bins"], strict=True):
            beam.set_state(saved)
            if beam.window.index > self._frames.next:
                raise ValueError("a bin is ahead of the frames")
        self._last = checks.whole("last", state["last"], least=-2)
        restore(self._last_output, state["last_output"], "last_output")


class WidebandBeamformer(WidebandSettings, Framed, Estimator[_WidebandEngine]):
    """A `Beamformer` for each frequency bin, trained on the stream's own past.

    The output is the wave as it would be at the sensors' centre. A bin with no weights yet delays
    and sums.
    """

    _from_format_1 = staticmethod(format_1.wideband)

    def __post_init__(self) -> None:
        super().__post_init__()
        times = leads(centred(self.positions), self.speed, self.bearing, self.elevation)
        self._framing = Framing(times, self.sample_rate, self.frame, self.band)
        self.frame = self._framing.frame
        check_window(self.window, len(self.frequencies) * len(times))
        shared = {name: value for name, value in self.settings().items() if name in _SHARED}
        around = leads(centred(self.positions), self.speed, self.bearing + TURNS, self.elevation)
        main_beam = MainBeam(around, self.frequencies)
        self._bins: list[_Bin] = []
        for frequency in self.frequencies:
            settings = BeamformerSettings(np.exp(2j * np.pi * frequency * times), **shared)
            design = BeamDesign(settings)
            design.in_beam = partial(main_beam.holds, frequency)
            self._bins.append((settings, design))

    def update(self, samples: ArrayLike, index: int | None = None) -> Estimates:
        """Take real samples of shape (time, sensors). The waveform is in `amplitudes`.

        It trails the input by up to a frame, and is NaN within a frame of a missing sample.
        """
        return self._take_samples(samples, index)

    def tail(self) -> Estimates:
        """The rest of the waveform, were the stream to end here."""
        rows = copy.copy(self).update(np.zeros((self._framing.frame, self._framing.sensors)))
        return rows[rows.index < self.index]

    @property
    def loadings(self) -> Floats:
        """Each bin's latest λ."""
        if self._engine is None:
            return np.full(len(self._bins), np.nan)
        return np.array([beam.row()["loading"] for beam in self._engine.bins])

    def _new_engine(self, form: Form) -> _WidebandEngine:
        return _WidebandEngine(self._framing, self._bins, form)
