"""Where wideband waves come from."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays import format_1
from streamreg.arrays.design import Beams, Design, SingularError
from streamreg.arrays.frames import Framed, Frames, Framing, centred
from streamreg.arrays.settings import BeamformerSettings, BearingSettings
from streamreg.arrays.snapshots import check_window
from streamreg.arrays.training import HoppedWindow, Training
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.state import restore
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, State
from streamreg.linalg.spectrum import squared
from streamreg.steering import leads

_MOST_ENTRIES = 2**24  # of all the steering vectors together
_FLOOR = 1e-12  # of a bin's peak: an exact null has no logarithm


class _Engine:
    def __init__(self, tracker: "BearingTracker", form: Form) -> None:
        self._tracker = tracker
        self._framing = framing = tracker._framing
        self._frames = Frames(framing, form.began)
        width = len(framing.bins) * framing.sensors
        self._window = HoppedWindow(
            tracker.window, tracker.hop, Form((width,), False, self._frames.next)
        )
        self.reach = (tracker.window + 2) * framing.step
        self.loadings = np.full(len(framing.bins), np.nan)
        self.spectrum = np.full(tracker._grid, np.nan)

    @property
    def missing(self) -> int:
        return self._frames.missing

    def advance(self, chunk: Chunk) -> Estimates:
        first, spectra = self._frames.take(chunk.samples)
        flat = spectra.reshape(len(spectra), spectra.shape[1] * spectra.shape[2])
        step = self._framing.step
        rows = [(stop * step - 1, *self._estimate()) for stop in self._window.hops(flat, first)]
        last, status = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
        bearing, speed, coherence = np.array([row[2:] for row in rows]).reshape(-1, 3).T
        time = last / self._framing.sample_rate
        return Estimates(last, time, status, bearing=bearing, speed=speed, coherence=coherence)

    def skip(self, count: int) -> None:
        self._frames.skip(count)
        self._window.update(self._window.snapshots()[:0], self._frames.next)

    def _estimate(self) -> tuple[int, float, float, float]:
        tracker = self._tracker
        status = self._window.status()
        window = self._window.snapshots().reshape(-1, len(self.loadings), self._framing.sensors)
        spectra = []
        shares = []
        self.loadings = np.full(len(self.loadings), np.nan)
        for k, steering in enumerate(tracker._steering):
            training = Training.of(window[:, k])
            if (svd := training.svd) and svd.S[0] > 0:
                with suppress(SingularError):
                    share = _beam_share(svd.U, svd.S, steering)
                    loudest = BeamformerSettings(steering[share.argmax()], loading=tracker.loading)
                    beams = Beams(Design(loudest), training)
                    power = beams.spectrum_along(steering)
                    spectra.append(10 * np.log10(power + _FLOOR * power.max()))
                    shares.append(share)
                    self.loadings[k] = beams.loading
                    status |= Status.MISSING if len(beams.dead_sensors) else 0
        if not spectra:
            self.spectrum = np.full(self.spectrum.shape, np.nan)
            return status | Status.EMPTY, np.nan, np.nan, np.nan
        self.spectrum = np.mean(spectra, axis=0).reshape(self.spectrum.shape)
        best = int(self.spectrum.argmax())
        bearing, speed = divmod(best, len(tracker.speeds))
        coherence = float(np.mean([share[best] for share in shares]))
        return status, tracker._turns[bearing], tracker.speeds[speed], coherence

    def get_state(self) -> State:
        return {
            "frames": self._frames.get_state(),
            "window": self._window.get_state(),
            "loadings": self.loadings,
            "spectrum": self.spectrum,
        }

    def set_state(self, state: State) -> None:
        self._frames.set_state(state["frames"])
        self._window.set_state(state["window"])
        if self._window.index != self._frames.next:
            raise ValueError("its window is not at its latest frame")
        restore(self.loadings, state["loadings"], "loadings")
        restore(self.spectrum, state["spectrum"], "spectrum")


class BearingTracker(BearingSettings, Framed, Estimator[_Engine]):
    """The bearing and speed at which the product of the bins' Capon spectra peaks.

    Each frequency bin has its own covariance, and its own loading, which is chosen for the
    direction where that bin is loudest.
    """

    _from_format_1 = staticmethod(format_1.bearing)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.speeds: Floats = np.ravel(self.speed)
        self._turns: Floats = np.arange(360.0) if self.bearings is None else np.ravel(self.bearings)
        self.bearings = self._turns
        self._grid = len(self._turns), len(self.speeds)
        if 0 in self._grid:
            raise ValueError("speed and bearings must each hold at least one value")
        times = leads(centred(self.positions), self.speeds, self._turns[:, None])
        self._framing = Framing(times, self.sample_rate, self.frame, self.band)
        self.frame = self._framing.frame
        if times.size * len(self.frequencies) > _MOST_ENTRIES:
            raise ValueError("there are too many waves to try: narrow band, bearings or speed")
        check_window(self.window, len(self.frequencies) * self._framing.sensors)
        cycles = self.frequencies[:, None, None] * times.reshape(-1, times.shape[-1])
        self._steering = np.exp(2j * np.pi * cycles)
        any_bin = BeamformerSettings(self._steering[0, 0], loading=self.loading)
        Design(any_bin).check_window(self.window)

    def update(self, samples: ArrayLike, index: int | None = None) -> Estimates:
        """Take real samples of shape (time, sensors), and give an estimate for each hop."""
        return self._take_samples(samples, index)

    @property
    def loadings(self) -> Floats:
        """Each bin's λ in the latest estimate."""
        return self._engine.loadings if self._engine else np.full(len(self.frequencies), np.nan)

    @property
    def spectrum(self) -> Floats:
        """The latest estimate's mean over the bins, in dB, as (bearings, speeds)."""
        return self._engine.spectrum if self._engine else np.full(self._grid, np.nan)

    def _new_engine(self, form: Form) -> _Engine:
        return _Engine(self, form)


def _beam_share(basis: Array, singular: Floats, steering: Array) -> Floats:
    """How much of the snapshots' power lies along each steering vector, from 0 to 1."""
    power = (singular / singular[0]) ** 2
    return squared(steering @ basis.conj()) @ power / (power.sum() * len(basis))
