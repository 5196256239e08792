"""Synchrophasors: one tone with a polynomial envelope, which is a Taylor–Fourier filter.

The fit is by least squares, and keeps every sample. A noise model or a gate for outliers would
make the response to a step, and so the standard's limits, depend on the signal.
"""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg.core import checks
from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.envelope import Envelope
from streamreg.tracker.presets import Preset, Wrapper
from streamreg.tracker.settings import TrackerSettings
from streamreg.tracker.taper import Taper

if TYPE_CHECKING:
    from streamreg.tracker.stream import FixedEngine


class Filter(NamedTuple):
    cycles: int
    order: int
    """Of the envelope. A high one keeps the gain flat across the band."""
    kaiser: float
    """The taper's β, which sets how well harmonics and other tones are stopped."""


FILTERS = {"P": Filter(4, 3, 10.0), "M": Filter(13, 7, 16.0)}
"""`tools/synchrophasor.py` tests them against the limits of IEC/IEEE 60255-118-1."""
_FEWEST_IN_A_CYCLE = 4  # samples
_LARGEST_DOUBT = 0.01  # that missing samples may add to a phasor: the standard's limit on its error
_SHORT_GAP = 0.1  # of a window, by weight
_MOST_LEFT = 0.25  # of a phasor's RMS value, that the fit may leave without a flag
_AS_FITTED = ("index", "time", "centre_time", "residual")
_FLAGS = int(Status.MISSING | Status.EMPTY | Status.OUTLIER)


def turned(degrees: Floats, cycles: Floats | float) -> Floats:
    """An angle so many cycles on, from −180° to 180°."""
    return (degrees + 360 * (cycles % 1) + 180) % 360 - 180


def _cycles_at(date: str, frequency: float) -> float:
    """How far through its cycle a cosine is, that peaked as 1970 began in UTC."""
    moment = datetime.fromisoformat(date)
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    seconds = Fraction(elapsed // timedelta(microseconds=1), 10**6)
    return float(seconds * Fraction(str(frequency)) % 1)


class Phasor(Preset):
    name = "phasor"

    @property
    def _cycle(self) -> float:
        """In samples."""
        nominal = np.asarray(self.tracker.frequencies).ravel()
        if len(nominal) != 1 or nominal.dtype.kind not in "if" or nominal[0] <= 0:
            raise ValueError("phasor needs the nominal frequency alone in frequencies, such as 50")
        return self.tracker.sample_rate / float(nominal[0])

    def fixed(self) -> dict[str, Any]:
        if self._cycle < _FEWEST_IN_A_CYCLE:
            raise ValueError(
                f"phasor needs at least {_FEWEST_IN_A_CYCLE} samples in a cycle, not "
                f"{self._cycle:.3g}: check sample_rate"
            )
        cycles, order, kaiser = FILTERS[str(self.tracker.phasor)]
        half = round(cycles * self._cycle / 2)
        return {
            "window": 2 * half + 1,  # odd, to have a sample at its centre
            "envelope": order,
            "taper": ["kaiser", kaiser],
            "penalty": 0.0,
            "horizon": 0,
            "harmonics": 1,
            "follow": False,
            "residual": False,
            "error_bars": True,
        }

    def defaults(self) -> dict[str, Any]:
        return {"hop": math.ceil(self._cycle)}

    def layout(self, layout: Layout) -> Layout:
        return replace(layout, frequencies=(), tones=())

    def engine(self, fitting: "FixedEngine", form: Form) -> "Frames":
        assert self.tracker.hop
        spacing = self._cycle if "hop" in self.replaced else self.tracker.hop
        return Frames(fitting, self.tracker, spacing, form)


class Frames(Wrapper):
    """Gives the full windows that are centred on multiples of `spacing`, to the nearest sample.

    Those count from the UTC second if the samples are dated, so that recorders' frames coincide.
    """

    def __init__(
        self, fitting: "FixedEngine", tracker: TrackerSettings, spacing: float, form: Form
    ) -> None:
        super().__init__(fitting)
        window = tracker.window
        assert window
        self._rate = tracker.sample_rate
        self._half = window // 2
        self._spacing = spacing
        self._first_end = form.began + window - 1
        self._peak_to_rms = math.sqrt(0.5) if form.real else 1.0
        weights = Taper(tracker.taper, window).weights(np.ones(window))
        self._shares = abs(Envelope(tracker.envelope, weights).kernel)
        """Each sample's, in a phasor."""
        self._utc_cycles: float | None = None
        self._lead = 0.0
        """The samples from a frame's place to sample 0."""
        if tracker.start_time:
            date = str(tracker.start_time)
            self._utc_cycles = _cycles_at(date, np.asarray(tracker.frequencies).item())
            self._lead = _cycles_at(date, round(self._rate / spacing, 9)) * spacing

    def _ends(self, chunk: Chunk) -> Ints:
        start = max(chunk.start, self._first_end)
        stop = chunk.start + len(chunk.samples)
        first, last = (int((index - self._half) / self._spacing) for index in (start, stop))
        centres = np.arange(first - 1, last + 3) * self._spacing - self._lead
        ends = np.floor(centres + 0.5).astype(np.int64) + self._half
        return ends[(start <= ends) & (ends < stop)]

    def _lost(self, absent: Array, chunk: Chunk, ends: Ints) -> Floats:
        """The share of each window that is missing, as (ends, channels).

        `absent` marks the missing samples before the chunk, as (channels, time).
        """
        new = ~checks.present(chunk.samples).reshape(len(chunk.samples), -1)
        windows = sliding_window_view(np.concatenate([absent.T, new]), len(self._shares), axis=0)
        return np.array([windows[start] @ self._shares for start in ends - chunk.start])

    def advance(self, chunk: Chunk) -> Estimates:
        ends = self._ends(chunk)
        times = ends / self._rate if chunk.times is None else chunk.times[ends - chunk.start]
        history = self._fitting.intake.history
        absent = np.isnan(history.between(chunk.start - 2 * self._half, chunk.start)[0])
        fit = self._fitting.advance_to(chunk, ends, times).arrays()
        phasor = fit["amplitudes"][..., 0]
        unknown = fit["status"] & Status.MISSING > 0
        if unknown.any():
            lost = self._lost(absent, chunk, ends).reshape(unknown.shape)
            # A short gap lets in at most the peak of what the fit leaves, such as harmonics.
            leak = 2 * lost * np.sqrt(2 * fit["noise_variance"])
            # Across a long one, the polynomial could be anything.
            doubt = np.fmin(fit["amplitude_std"][..., 0], np.where(lost < _SHORT_GAP, leak, np.inf))
            unknown &= ~(doubt <= _LARGEST_DOUBT * abs(phasor))
        readings = {
            "rms": abs(phasor) * self._peak_to_rms,
            "angle_deg": np.angle(phasor, deg=True),
            "frequency": fit["centre_frequency"][..., 0],
            "rocof": fit["rocof"][..., 0],
            "noise_variance": fit["noise_variance"],
        }
        if self._utc_cycles is not None:
            readings["utc_angle_deg"] = turned(readings["angle_deg"], -self._utc_cycles)
        frames = {name: np.where(unknown, np.nan, values) for name, values in readings.items()}
        misfit = frames["noise_variance"] > (_MOST_LEFT * frames["rms"]) ** 2
        own = np.select([unknown, misfit], [int(Status.EMPTY), int(Status.MISFIT)])
        frames["status"] = fit["status"] & _FLAGS | own
        return Estimates.of(frames | {name: fit[name] for name in _AS_FITTED})
