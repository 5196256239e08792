"""Synchrophasors: one tone with a polynomial envelope, which is a Taylor–Fourier filter.

The fit is by least squares, and keeps every sample. A noise model or a gate for outliers would
make the response to a step, and so the standard's limits, depend on the signal.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.status import Status
from streamreg.core.types import Floats, Ints
from streamreg.tracker.presets import Preset, Wrapper
from streamreg.tracker.settings import TrackerSettings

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
_LARGEST_DOUBT = 0.01  # of a phasor with samples missing: the standard's limit on its error
_AS_FITTED = ("index", "time", "centre_time", "residual")
_FLAGS = int(Status.MISSING | Status.EMPTY | Status.OUTLIER)


def turned(degrees: Floats, cycles: Floats | float) -> Floats:
    """An angle so many cycles on, from −180° to 180°."""
    return (degrees + 360 * (cycles % 1) + 180) % 360 - 180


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
        return {
            "window": 2 * round(cycles * self._cycle / 2)
            + 1,  # odd, to have a sample at its centre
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
    """Gives the full windows that are centred on multiples of `spacing`, to the nearest sample."""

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

    def _ends(self, chunk: Chunk) -> Ints:
        start = max(chunk.start, self._first_end)
        stop = chunk.start + len(chunk.samples)
        first, last = (int((index - self._half) / self._spacing) for index in (start, stop))
        centres = np.floor(np.arange(first - 1, last + 2) * self._spacing + 0.5).astype(np.int64)
        ends = centres + self._half
        return ends[(start <= ends) & (ends < stop)]

    def advance(self, chunk: Chunk) -> Estimates:
        ends = self._ends(chunk)
        times = ends / self._rate if chunk.times is None else chunk.times[ends - chunk.start]
        fit = self._fitting.advance_to(chunk, ends, times).arrays()
        phasor = fit["amplitudes"][..., 0]
        spread = fit["amplitude_std"][..., 0]
        # Across a gap, the polynomial could be anything.
        unknown = (fit["status"] & Status.MISSING > 0) & ~(spread <= _LARGEST_DOUBT * abs(phasor))
        readings = {
            "rms": abs(phasor) * self._peak_to_rms,
            "angle_deg": np.angle(phasor, deg=True),
            "frequency": fit["centre_frequency"][..., 0],
            "rocof": fit["rocof"][..., 0],
            "noise_variance": fit["noise_variance"],
        }
        frames = {name: np.where(unknown, np.nan, values) for name, values in readings.items()}
        frames["status"] = fit["status"] & _FLAGS | np.where(unknown, int(Status.EMPTY), 0)
        return Estimates.of(frames | {name: fit[name] for name in _AS_FITTED})
