"""Taking tones out of a signal, each sample's by the windows that are centred nearest to it.

A window that ends at the sample is late by half its length, which leaves a line that wavers only
partly cancelled. A centred one is a notch with no phase shift, and so a far deeper one.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.clock import read_times
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Form
from streamreg.core.state import pack, unpack
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.tracker.estimator import SinusoidTracker

_DEFAULT_CYCLES = 50  # in a window; with fewer, the notch takes much of the signal beside the tone
_FITS_IN_A_WINDOW = 16
_FEWEST_FITS = 4
_PIECE = 2**18  # samples × channels × tones that are worked out at a time


class Samples(NamedTuple):
    """Samples, which may have gaps between them."""

    indices: Ints
    times: Floats
    samples: Array

    def part(self, kept: slice) -> "Samples":
        return Samples(self.indices[kept], self.times[kept], self.samples[kept])


def tracker_for_removal(settings: dict[str, Any], form: Form) -> SinusoidTracker:
    """With these settings, and defaults that suit removal for the others."""
    plain = SinusoidTracker(**settings)
    window = plain.window_for(form, _DEFAULT_CYCLES)
    usual: dict[str, Any] = {"hop": max(window // _FITS_IN_A_WINDOW, 1)}
    if not (plain.tides or isinstance(plain.frequencies, str)):
        # A penalty would leave the share of each tone that it shrinks away.
        usual |= {"penalty": 0.0, "noise": "coloured", "outliers": "reject", "taper": "hann"}
    if plain.phasor:
        raise ValueError("remove and phasor each decide the output: give one")
    chosen: dict[str, Any] = usual | settings | {"window": window}
    tracker = SinusoidTracker(**chosen)
    assert tracker.hop
    if tracker.hop > (longest := max(window // _FEWEST_FITS, 1)):
        raise ValueError(f"with remove, hop must be at most {longest}: a quarter of the window")
    return tracker


class Remover:
    """Gives each sample back less its tones, about half a window after it came."""

    def __init__(self, tracker: SinusoidTracker) -> None:
        assert tracker.window
        assert tracker.hop
        self._tracker = tracker
        self._half = (tracker.window - 1) // 2
        self._hop = tracker.hop
        self._held: Samples | None = None
        self._fits: Estimates | None = None
        """The latest."""

    def take(self, start: int, samples: Array, times: Floats | None, fits: Estimates) -> Samples:
        """`fits` are what the tracker gave for these samples."""
        indices = np.arange(start, start + len(samples))
        new = Samples(
            indices, indices / self._tracker.sample_rate if times is None else times, samples
        )
        earlier = self._held or new.part(slice(0))
        held = Samples(*map(np.concatenate, zip(earlier, new, strict=True)))
        return self._release(held, fits)

    def flush(self, timed: bool) -> Samples | None:
        """The samples still held, at the stream's end. The tracker is spent on them."""
        held = self._held
        if not (held and len(held.indices)):
            return None
        count = self._half + self._hop
        step = np.ptp(held.times) / max(int(np.ptp(held.indices)), 1)
        times = held.times[-1] + step * np.arange(1, count + 1) if timed else None
        nothing = np.full((count, *held.samples.shape[1:]), np.nan)
        return self._release(held, self._tracker.update(nothing, times=times))

    def _release(self, held: Samples, new: Estimates) -> Samples:
        fits = Estimates.concatenate([self._fits, new]) if self._fits else new
        last_centre = self._tracker.index // self._hop * self._hop - 1 - self._half
        count = int(np.searchsorted(held.indices, last_centre, "right"))
        self._held = held.part(slice(count, None))
        self._fits = fits[-1:]
        ready = held.part(slice(count))
        cleaned = np.array(checks.numbers("y", ready.samples))
        size = _PIECE // max(fits.arrays()["amplitudes"][:1].size, 1) + 1
        for first in range(0, count if len(fits) else 0, size):
            piece = slice(first, first + size)
            tones = self._tones(ready.part(piece), fits)
            cleaned[piece] -= tones if np.iscomplexobj(cleaned) else tones.real
        return ready._replace(samples=cleaned)

    def _tones(self, rows: Samples, fits: Estimates) -> Array:
        """Faded from the fit that is centred before each sample to the one after."""
        place = np.interp(rows.indices + self._half, fits.index, np.arange(len(fits)))
        before, after = (
            self._fitted(rows.times, fits, nearest.astype(int))
            for nearest in (np.floor(place), np.ceil(place))
        )
        return before + ((after - before).T * (place % 1)).T

    def _fitted(self, times: Floats, fits: Estimates, places: Ints) -> Array:
        """The sum of the tones at each time, by the fit at the same entry of `places`."""
        tracker = self._tracker
        amplitudes = fits.arrays()["amplitudes"][places]
        frequencies = tracker.tones if fits.frequencies is None else fits.frequencies[places]
        beside = (1,) * (amplitudes.ndim - 2)
        phasors = np.exp(2j * np.pi * frequencies * times.reshape(-1, *beside, 1))
        for shape in tracker.preset.shapes():
            if shape.modulation:
                phasors = phasors * shape.modulation(times).T.reshape(len(times), *beside, -1)
        return np.nansum(amplitudes * phasors, axis=-1)

    def get_state(self) -> State:
        fits = self._fits.arrays() if self._fits else None
        return pack("remover", {"held": self._held and self._held._asdict(), "fits": fits})

    def set_state(self, state: State) -> None:
        state = unpack("remover", state)
        self._held = state["held"] and Samples(**state["held"])
        self._fits = state["fits"] and Estimates.of(state["fits"])


def remove_tones(
    y: ArrayLike,
    frequencies: ArrayLike | Mapping[str, float] | Literal["auto"] = "auto",
    times: ArrayLike | None = None,
    **settings: Any,
) -> Array:
    """The samples less their tones, such as hum. The mean and any trend stay.

    Each sample's tones are fitted to a window that is centred on it. By default that is by least
    squares in coloured noise, under a Hann taper. Outliers are left out of the fit, and stay in
    the result.

    Parameters
    ----------
    y, times
        As for `SinusoidTracker.update`.
    frequencies, settings
        Those of a `SinusoidTracker`.

    Examples
    --------
    >>> hum = np.cos(2 * np.pi * 60 * np.arange(2000) / 500)
    >>> bool(np.allclose(remove_tones(3 + hum, [60], window=500, sample_rate=500), 3))
    True
    """
    samples = np.atleast_1d(checks.numbers("y", y))
    form = Form(samples.shape[1:], np.isrealobj(samples), timed=times is not None)
    seconds = None
    if times is not None:
        seconds, clock = read_times(times, len(samples), None)
        settings.setdefault("start_time", clock.epoch)
    tracker = tracker_for_removal({"frequencies": frequencies, **settings}, form)
    fits = tracker.update(samples, times=seconds)
    remover = Remover(tracker)
    parts = [remover.take(0, samples, seconds, fits), remover.flush(form.timed)]
    return np.concatenate([part.samples for part in parts if part])
