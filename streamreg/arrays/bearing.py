"""Where a wideband wave comes from."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays.design import Beams, Design, SingularError
from streamreg.arrays.frames import Frames, centred
from streamreg.arrays.loading import RULES
from streamreg.arrays.training import HoppedCovariance
from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.state import Restorable, pack, unpack
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, State
from streamreg.linalg.spectrum import squared
from streamreg.steering import leads

_MOST_ENTRIES = 2**24  # of all the steering vectors together
_FLOOR = 1e-12  # of a bin's peak: an exact null has no logarithm


class BearingTracker(Restorable):
    """The bearing and speed at which the product of the bins' Capon spectra peaks.

    Each frequency bin has its own covariance, and its own loading, which is chosen for the
    direction where that bin is loudest.

    Parameters
    ----------
    positions
        A row (east, north) for each sensor.
    speed
        The wave's speed across the array, or a list of speeds to try.
    sample_rate, band
        `band` is the lowest and highest frequency to use; by default, all.
    bearings
        The bearings to try, in degrees clockwise from north; by default, every whole degree.
    frame
        The samples in a frame; by default, enough for the array's size. Frames overlap by half.
    window, hop
        In frames: how many make a covariance, and how many pass between estimates.
    loading
        As for `Beamformer`.
    """

    def __init__(
        self,
        positions: ArrayLike,
        speed: ArrayLike,
        sample_rate: float,
        band: Sequence[float] | None = None,
        bearings: ArrayLike | None = None,
        frame: int | None = None,
        window: int = 16,
        hop: int = 4,
        loading: float | str = "auto",
    ) -> None:
        self.speeds = checks.finite("speed", speed).flatten()
        self.bearings = checks.finite("bearings", range(360) if bearings is None else bearings)
        self.bearings = self.bearings.flatten()
        if not len(self.speeds) * len(self.bearings):
            raise ValueError("speed and bearings must each hold at least one value")
        times = leads(centred(positions), self.speeds, self.bearings[:, None])
        self._frames = frames = Frames(times, sample_rate, frame, band)
        self.frame = frames.frame
        self.frequencies = frames.frequencies
        if times.size * len(self.frequencies) > _MOST_ENTRIES:
            raise ValueError("there are too many waves to try: narrow band, bearings or speed")
        cycles = self.frequencies[:, None, None] * times.reshape(-1, times.shape[-1])
        self._steering = np.exp(2j * np.pi * cycles)
        self._rule = checks.number_or_rule("loading", loading, RULES)
        self._bins = [HoppedCovariance(window, hop) for _ in self.frequencies]
        Design(self._steering[0, 0], self._rule).check_window(window)
        self._settings = {
            "positions": checks.finite("positions", positions).copy(),
            "speed": self.speeds,
            "sample_rate": frames.sample_rate,
            "band": frames.band,
            "bearings": self.bearings,
            "frame": self.frame,
            "window": window,
            "hop": hop,
            "loading": self._rule,
        }
        self.loadings = np.full(len(self.frequencies), np.nan)
        """Each bin's λ in the latest estimate."""
        self.spectrum = np.full(times.shape[:2], np.nan)
        """The latest estimate's mean over the bins, in dB, as (bearings, speeds)."""

    def update(self, samples: ArrayLike, index: int | None = None) -> Estimates:
        """Take real samples of shape (time, sensors), and give an estimate for each hop."""
        rows = []
        for first, spectra in self._frames.update(samples, index):
            hops = (each.hops(spectra[:, k], first) for k, each in enumerate(self._bins))
            for stop, *_ in zip(*hops, strict=True):
                rows.append((stop * self._frames.step - 1, *self._estimate()))
        last, status = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
        bearing, speed, coherence = np.array([row[2:] for row in rows]).reshape(-1, 3).T
        time = last / self._frames.sample_rate
        return Estimates(last, time, status, bearing=bearing, speed=speed, coherence=coherence)

    def _estimate(self) -> tuple[int, float, float, float]:
        status = self._bins[0].status()
        spectra = []
        shares = []
        self.loadings = np.full(len(self._bins), np.nan)
        for k, training in enumerate(self._bins):
            svd = training.factors()[0]
            steering = self._steering[k]
            if svd and svd.S[0] > 0:
                with suppress(SingularError):
                    share = _beam_share(svd.U, svd.S, steering)
                    beams = Beams(Design(steering[share.argmax()], self._rule), svd)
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
        bearing, speed = divmod(best, len(self.speeds))
        coherence = float(np.mean([share[best] for share in shares]))
        return status, self.bearings[bearing], self.speeds[speed], coherence

    def get_state(self) -> State:
        contents = {
            "settings": self._settings,
            "frames": self._frames.get_state(),
            "bins": [each.get_state() for each in self._bins],
            "latest": [self.loadings, self.spectrum],
        }
        return pack("BearingTracker", contents)

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = unpack("BearingTracker", state)
        restored = cls(**state["settings"])
        restored._frames.set_state(state["frames"])
        for each, saved in zip(restored._bins, state["bins"], strict=True):
            each.set_state(saved)
        restored.loadings, restored.spectrum = state["latest"]
        return restored


def _beam_share(basis: Array, singular: Floats, steering: Array) -> Floats:
    """How much of the snapshots' power lies along each steering vector, from 0 to 1."""
    power = (singular / singular[0]) ** 2
    return squared(steering @ basis.conj()) @ power / (power.sum() * len(basis))
