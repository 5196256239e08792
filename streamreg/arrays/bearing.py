"""Where wideband waves come from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays import format_1, scan
from streamreg.arrays.design import BeamDesign
from streamreg.arrays.frames import Framed, Framer, Framing, centred
from streamreg.arrays.settings import BeamformerSettings, BearingSettings
from streamreg.arrays.snapshots import check_window
from streamreg.arrays.sources import Places, strongest
from streamreg.arrays.training import HoppedWindow
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.state import restore
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, State
from streamreg.steering import leads

_MOST_ENTRIES = 2**24  # of all the steering vectors together


class _Waves(NamedTuple):
    """Those to try: every bearing at every speed."""

    bearings: Floats
    speeds: Floats
    steering: Array
    """(bins, bearings × speeds, sensors)"""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.bearings), len(self.speeds)


class _BearingEngine:
    def __init__(
        self, settings: BearingSettings, framing: Framing, waves: _Waves, form: Form
    ) -> None:
        self._settings = settings
        self._framing = framing
        self._waves = waves
        self._frames = Framer(framing, form.began)
        # A row of the window holds a frame's snapshots in all the bins.
        rows = Form((len(framing.bins) * framing.sensors,), False, self._frames.next)
        self._window = HoppedWindow(settings.window, settings.hop, rows)
        self._places = Places(settings.sources, waves.bearings)
        self.reach = (settings.window + 2) * framing.step
        self.loadings = np.full(len(framing.bins), np.nan)
        self.spectrum = np.full(waves.shape, np.nan)

    @property
    def missing(self) -> int:
        return self._frames.missing

    def advance(self, chunk: Chunk) -> Estimates:
        first, spectra = self._frames.take(chunk.samples)
        flat = spectra.reshape(len(spectra), spectra.shape[1] * spectra.shape[2])
        rows = [(stop, *self._estimate()) for stop in self._window.hops(flat, first)]
        stop, status = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
        sources = self._settings.sources
        found = np.array([row[2] for row in rows]).reshape(-1, 3, sources)
        bearing, speed, coherence = np.moveaxis(found if sources > 1 else found[..., 0], 1, 0)
        last = stop * self._framing.step - 1
        time = last / self._framing.sample_rate
        return Estimates(last, time, status, bearing=bearing, speed=speed, coherence=coherence)

    def skip(self, count: int) -> None:
        self._frames.skip(count)
        self._window.update(self._window.snapshots()[:0], self._frames.next)

    def _estimate(self) -> tuple[int, Floats]:
        """The status, and the bearing, speed and coherence in each place, as (3, sources)."""
        settings = self._settings
        waves = self._waves
        status = self._window.status()
        found = np.full((3, settings.sources), np.nan)
        frames = self._window.snapshots().reshape(-1, len(self.loadings), self._framing.sensors)
        if settings.loading == "auto":
            scanned = scan.by_votes(frames, waves.steering, settings.sources > 1)
        else:
            scanned = scan.by_rule(frames, waves.steering, settings.loading)
        if scanned is None:
            self.loadings = np.full(len(self.loadings), np.nan)
            self.spectrum = np.full(waves.shape, np.nan)
            return status | Status.EMPTY, found
        self.loadings = scanned.loadings
        self.spectrum = scanned.spectrum.reshape(waves.shape)
        used = ~np.isnan(scanned.loadings)
        steering = waves.steering if used.all() else waves.steering[used]
        chosen = strongest(scanned, steering, waves.bearings, settings.sources)
        bearing, speed = np.divmod(chosen, len(waves.speeds))
        coherence = scan.coherence(frames[:, used], steering[:, chosen])
        places = self._places.assign(bearing)
        found[:, places] = waves.bearings[bearing], waves.speeds[speed], coherence
        return status | (Status.MISSING if scanned.dead else 0), found

    def get_state(self) -> State:
        return {
            "frames": self._frames.get_state(),
            "window": self._window.get_state(),
            "claims": self._places.claims,
            "loadings": self.loadings,
            "spectrum": self.spectrum,
        }

    def set_state(self, state: State) -> None:
        self._frames.set_state(state["frames"])
        self._window.set_state(state["window"])
        if self._window.index != self._frames.next:
            raise ValueError("its window is not at its latest frame")
        restore(self._places.claims, state["claims"], "claims")
        restore(self.loadings, state["loadings"], "loadings")
        restore(self.spectrum, state["spectrum"], "spectrum")


class BearingTracker(BearingSettings, Framed, Estimator[_BearingEngine]):
    """The bearings and speeds of the strongest waves that cross an array.

    Each frequency bin has its own covariance and Capon spectrum, and the sources are the peaks of
    them all together. With several `sources`, results have a last axis with a place for each, which
    a source keeps over time. An empty place holds NaN.
    """

    _from_format_1 = staticmethod(format_1.bearing)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.speeds: Floats = np.ravel(self.speed)
        bearings = np.arange(360.0) if self.bearings is None else np.ravel(self.bearings)
        self.bearings = bearings
        if not len(bearings) * len(self.speeds):
            raise ValueError("speed and bearings must each hold at least one value")
        times = leads(centred(self.positions), self.speeds, bearings[:, None])
        self._framing = Framing(times, self.sample_rate, self.frame, self.band)
        self.frame = self._framing.frame
        if times.size * len(self.frequencies) > _MOST_ENTRIES:
            raise ValueError("there are too many waves to try: narrow band, bearings or speed")
        check_window(self.window, len(self.frequencies) * self._framing.sensors)
        cycles = self.frequencies[:, None, None] * times.reshape(-1, times.shape[-1])
        self._waves = _Waves(bearings, self.speeds, np.exp(2j * np.pi * cycles))
        any_bin = BeamformerSettings(self._waves.steering[0, 0], loading=self.loading)
        BeamDesign(any_bin).check_window(self.window)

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
        return self._engine.spectrum if self._engine else np.full(self._waves.shape, np.nan)

    def _new_engine(self, form: Form) -> _BearingEngine:
        return _BearingEngine(self, self._framing, self._waves, form)
