"""One channel of results, with what is known of its axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.types import Array

_SPANS = (("days", 86400.0), ("h", 3600.0), ("min", 60.0), ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
_RATES = (("MHz", 1e6), ("kHz", 1e3), ("Hz", 1.0), ("cycles/day", 1 / 86400))


@dataclass(frozen=True)
class Clock:
    unit: str = "samples"
    """Of time. Seconds are scaled to suit the picture."""
    start: str | None = None
    """The date of time 0."""

    def time(self, times: Array) -> tuple[float, str]:
        """What to divide times by, and the axis's label."""
        unit = self.unit
        size = 1.0
        if unit == "s":
            reach = np.abs(times).max(initial=0)
            unit, size = next((span for span in _SPANS if reach >= 5 * span[1]), ("s", 1.0))
            # Seconds read better than thousands of milliseconds or a few minutes.
            unit, size = ("s", 1.0) if 0.5 <= reach < 1000 else (unit, size)
        since = f" since {self.start[:19].replace('T', ' ')}" if self.start else ""
        return size, f"Time{since} ({unit})"

    def frequency(self, frequencies: Array) -> tuple[float, str]:
        """What to divide frequencies by, and their unit."""
        if self.unit != "s":
            return 1.0, f"cycles/{self.unit.removesuffix('s') if len(self.unit) > 2 else self.unit}"
        reach = np.abs(np.nan_to_num(frequencies)).max(initial=0)
        suited = (rate for rate in _RATES if reach >= (2e-3 if rate[0] == "Hz" else 2 * rate[1]))
        unit, size = next(suited, _RATES[-1] if reach else ("Hz", 1.0))
        return size, unit


@dataclass(frozen=True)
class Signal:
    """Samples in order, perhaps with gaps."""

    index: Array
    time: Array
    values: Array

    def at(self, index: Array) -> Array:
        """NaN where there is no such sample."""
        if not len(self.index):
            return np.full(len(index), np.nan)
        places = np.searchsorted(self.index, index).clip(max=len(self.index) - 1)
        return np.where(self.index[places] == index, self.values[places], np.nan)


@dataclass(frozen=True)
class Track:
    rows: dict[str, Array]
    """Fields of `Estimates`, with no channel axis."""
    clock: Clock = field(default_factory=Clock)
    frequencies: Sequence[float] = ()
    regressors: Sequence[str] = ()
    horizons: Sequence[int] = ()
    signal: Signal | None = None
    """What the predictions are of."""

    @property
    def step(self) -> float:
        """The time from one sample to the next."""
        index = self.rows["index"]
        time = self.rows["time"]
        if len(index) > 1:
            return float((time[-1] - time[0]) / (index[-1] - index[0]))
        return float(time[0] / index[0]) if index[0] else 1.0

    def with_signal(self, index: Array, samples: Array) -> Self:
        """Samples between estimates are taken as even; beyond, they go on at the mean rate."""
        known = self.rows["index"]
        inside = index.clip(known[0], known[-1])
        time = np.interp(inside, known, self.rows["time"]) + (index - inside) * self.step
        return replace(self, signal=Signal(index, time, samples * 1.0))


def track_of(
    arrays: dict[str, Array],
    y: ArrayLike | None = None,
    horizon: int | Sequence[int] | None = None,
    frequencies: ArrayLike = (),
    channel: int = 0,
    time_unit: str | None = None,
) -> Track:
    """From the fields of `Estimates`, and what the user knows of them. See `Estimates.plot`."""
    beside = arrays["status"].shape[1:]
    channel = checks.whole("channel", channel, 0, beside[0] - 1 if beside else 0)
    rows = {name: a[:, channel] if beside and a.ndim > 1 else a for name, a in arrays.items()}
    tones = np.ravel(checks.finite("frequencies", frequencies)).tolist()
    horizons = [] if horizon is None else np.ravel(horizon).tolist()
    for name, labels, key in (
        ("frequencies", tones, "amplitudes"),
        ("horizon", horizons, "prediction"),
    ):
        count = int(np.prod(rows[key].shape[1:])) if key in rows else 0
        if labels and len(labels) != count:
            raise ValueError(f"{name} has {len(labels)} entries, but a row has {count} of {key}")
    counted = np.array_equal(rows["time"], rows["index"])
    clock = Clock(time_unit or ("samples" if counted else "time units"))
    track = Track(rows, clock, tones, horizons=horizons)
    if y is None or not len(rows["index"]):
        return track
    if not horizons:
        raise ValueError("horizon is needed with y, to tell which sample a prediction is for")
    samples = checks.numbers("y", y)
    if samples.shape[1:] != beside or not samples.ndim:
        raise ValueError(f"y has shape {samples.shape}, which does not fit the estimates' channels")
    return track.with_signal(np.arange(len(samples)), samples[:, channel] if beside else samples)
