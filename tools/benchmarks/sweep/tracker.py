"""The tracker under each of its options."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks import Cases, Row
from benchmarks.sweep import by_call_size
from streamreg import SinusoidTracker
from streamreg.core.types import Array

_PERIOD = 2**17  # the input repeats after this many samples, in which each tone has whole cycles

VARIATIONS: dict[str, dict[str, Any]] = {
    "Defaults: 6 complex tones, window 300": {},
    "`ml`, no error bars": {"penalty": "ml", "error_bars": False},
    "Real": {"real": True},
    "Real, 10⁶ above zero": {"real": True, "offset": 1e6},
    "No noise": {"noise": 0, "window": 10_000},
    "64 channels": {"channels": 64},
    "2 tones": {"tones": 2},
    "64 tones": {"tones": 64},
    "256 tones, window 1,000": {"tones": 256, "window": 1000},
    "30 tones in 8 bins": {"tones": 30, "bins": 8},
    "Window 16": {"window": 16},
    "Window 100,000": {"window": 100_000},
    "Hop 1,000": {"hop": 1000},
    "1% missing": {"missing": 0.01},
    "1% missing, 64 channels": {"missing": 0.01, "channels": 64},
    "1% missing, 64 tones": {"missing": 0.01, "tones": 64},
    "1% missing, window 100,000": {"missing": 0.01, "window": 100_000},
    "Uneven times": {"timed": True},
    **{f"`{rule}`": {"penalty": rule} for rule in ("forward", "gcv", "bayes", "slope", "lcurve")},
    **{f"`{rule}`": {"penalty": rule} for rule in ("loo", "kfold")},
    "`discrepancy`": {"penalty": "discrepancy", "noise_variance": 0.02},
    "`follow=True`": {"follow": True},
    '`frequencies="auto"`': {"frequencies": "auto"},
}


def feeder(
    seed: int, tones: int = 6, window: int = 300, bins: float | None = None, channels: int = 1,
    real: bool = False, offset: float = 0, noise: float = 0.1, missing: float = 0,
    timed: bool = False, **settings: Any,
) -> Callable[[int], int]:  # fmt: skip
    """A function that gives so many samples to a tracker whose window is already full."""
    rng = np.random.default_rng(seed)
    places = (np.arange(tones) + rng.uniform(0.2, 0.8, tones)) / tones
    cycles = np.rint(places * (bins / window if bins else 0.45) * _PERIOD).astype(int)
    spectrum = np.zeros((_PERIOD, channels), complex)
    spectrum[cycles] = np.exp(2j * np.pi * rng.random((tones, channels)))
    y: Array = np.fft.ifft(spectrum, axis=0, norm="forward") + offset
    y += noise * rng.normal(size=(*y.shape, 2)).view(complex)[..., 0]
    y[rng.random(y.shape) < missing] = np.nan
    y = np.ascontiguousarray(y.real if real else y).squeeze()
    tracker = SinusoidTracker(**{"frequencies": cycles / _PERIOD, "window": window, **settings})

    def feed(count: int) -> int:
        start = tracker.index
        block = y[start % _PERIOD :][:count]
        times = start + np.arange(len(block)) + 0.3 * np.sin(start) if timed else None
        tracker.update(block, times=times)
        return block.size

    while tracker.index < window + 20:
        feed(min(window + 20, 4096))
    return feed


def tracker(seed: int) -> Iterator[Row]:
    for title, settings in VARIATIONS.items():
        yield {"Tracker": title} | by_call_size(feeder(seed, **settings))


CASES: Cases = {"tracker": tracker}
