"""Amplitudes and phases, over time and as they now stand."""

from collections.abc import Iterator

import numpy as np

from streamreg.core.status import Status
from streamreg.core.types import Array
from streamreg.views.forecasts import half_interval
from streamreg.views.track import Track
from streamreg.views.view import COLOURS, GREY, POWER_LABEL, RED, Series, View, decibels

_MOST_LINES = 5
_MOST_NAMES = 24
_PHASES = (-180.0, 180.0)


def _phase(values: Array, spread: Array | None) -> tuple[Array, Array | None]:
    """In degrees. Where the interval takes in zero, the phase could be anything."""
    size = np.abs(values)
    phase = np.where(size > 0, np.angle(values, deg=True), np.nan)
    if spread is None:
        return phase, None
    share = np.divide(spread, size, out=np.ones(size.shape), where=spread < size)
    return phase, np.where(spread >= size, 180, np.degrees(np.arcsin(share)))


def _settled(track: Track) -> Array:
    """The rows to draw: those of a filling window would set the scale for all the rest."""
    full = track.rows["status"] & Status.FILLING == 0
    return full if full.sum() > 1 else np.ones(len(full), bool)


def beam_view(track: Track) -> View:
    rows = track.rows
    values = track.rows["amplitudes"]
    size, label = track.clock.time(rows["time"])
    x = rows["time"] / size
    magnitude = np.abs(values)
    if "range" in rows:
        x = rows["index"]
        label = "Range cell, counted through the cubes"
    series = [Series("output", x, decibels(magnitude**2))]
    if "amplitude_std" in rows:
        series.append(Series("noise level", x, decibels(rows["amplitude_std"] ** 2), GREY))
    if "threshold" in rows:
        found = rows["detected"].astype(bool)
        series.append(
            Series("threshold", x, decibels(rows["threshold"] ** 2), COLOURS[1], "dashes")
        )
        series.append(Series("detected", x[found], decibels(magnitude[found] ** 2), RED, "points"))
    return View("beam", "Beam output", label, POWER_LABEL, series)


class _Amplitudes:
    def __init__(self, track: Track) -> None:
        rows = track.rows
        shown = _settled(track)
        self.values = rows["amplitudes"][shown]
        time = rows["time"][shown]
        self.spread = None
        if "amplitude_std" in rows:
            self.spread = half_interval(rows["amplitude_std"][shown], self.values)
        self.moving = rows["frequencies"][shown] if "frequencies" in rows else None
        self.latest = np.flatnonzero(np.isfinite(self.values).any(axis=1)).max(initial=0)
        self.tones = np.array(track.frequencies, float)
        if self.moving is not None:
            # At time 0, phase would leap with every small change of frequency.
            turns = np.exp(2j * np.pi * np.nan_to_num(self.moving) * time[:, None])
            self.values = np.where(np.isnan(self.moving), np.nan, self.values * turns)
            self.tones = self.moving[self.latest]
        self.per, self.unit = track.clock.frequency(self.tones)
        count = self.values.shape[1]
        self.names = list(track.regressors) or [f"#{k + 1}" for k in range(count)]
        for k in np.isfinite(self.tones).nonzero()[0]:
            self.names[k] = f"{self.tones[k] / self.per:.5g} {self.unit}"
        size, self.time_label = track.clock.time(time)
        self.time = time / size
        self.complex = self.values.dtype.kind == "c"
        self.tonal = bool(len(self.tones)) or (self.complex and not track.regressors)
        strength = np.nan_to_num(np.abs(self.values[:: len(time) // 500 + 1])).sum(axis=0)
        self.lines = sorted(k for k in np.argsort(-strength)[:_MOST_LINES] if strength[k])
        self.some = f", largest {len(self.lines)} of {count}" if count > _MOST_LINES else ""

    def _size(self, values: Array) -> Array:
        return np.abs(values) if self.complex else values

    def _size_label(self) -> str:
        if self.tonal:
            return "Amplitude (input units)"
        return f"{'Magnitude' if self.complex else 'Coefficient'} (target/regressor)"

    def over_time(self) -> Iterator[View]:
        sizes = []
        phases = []
        tones = []
        for colour, k in zip(COLOURS, self.lines, strict=False):
            values = self.values[:, k]
            name = self.names[k]
            spread = None if self.spread is None else self.spread[:, k]
            sizes.append(Series(name, self.time, self._size(values), colour, spread=spread))
            # Dots, evenly picked: a line would cross the picture at every wrap.
            some = slice(None, None, len(values) // 500 + 1)
            phases.append(
                Series(name, self.time[some], _phase(values[some], None)[0], colour, "dots")
            )
            if self.moving is not None:
                tones.append(Series(name, self.time, self.moving[:, k] / self.per, colour))
        title = ("Amplitudes" if self.tonal else "Coefficients") + self.some
        yield View("amplitudes", title, self.time_label, self._size_label(), sizes)
        if self.moving is not None:
            label = f"Frequency ({self.unit})"
            yield View("frequencies", "Frequencies" + self.some, self.time_label, label, tones)
        elif self.complex:
            title = "Phases" + self.some
            label = "Phase (degrees)"
            yield View("phases", title, self.time_label, label, phases, y_range=_PHASES)

    def now(self) -> Iterator[View]:
        values = self.values[self.latest]
        spread = None if self.spread is None else self.spread[self.latest]
        x = self.tones / self.per
        label = f"Frequency ({self.unit})"
        names = None
        if not len(x):
            x = np.arange(len(values))
            label = "Tone" if self.tonal else "Regressor"
            names = self.names if len(values) <= _MOST_NAMES else None
        bars = ", with 95% intervals" * (spread is not None)
        title = f"Latest {'amplitudes' if self.tonal else 'coefficients'}{bars}"
        points = Series("", x, self._size(values), style="points", spread=spread)
        view = View("latest amplitudes", title, label, self._size_label(), [points], x_names=names)
        tops = np.abs(values) + (0 if spread is None else np.nan_to_num(spread, posinf=0))
        if self.complex and (top := np.nan_to_num(tops, posinf=0).max()):
            view.y_range = (0.0, 1.08 * float(top))
        yield view
        if self.complex:
            phase, spread = _phase(values, spread)
            when = " at that time" if self.moving is not None else " at time 0" * self.tonal
            yield View(
                *("latest phases", f"Latest phases{bars}", label, f"Phase{when} (degrees)"),
                [Series("", x, phase, style="points", spread=spread)],
                y_range=_PHASES,
                x_names=names,
            )


def amplitude_views(track: Track) -> Iterator[View]:
    if "amplitudes" not in track.rows:
        return
    if track.rows["amplitudes"].ndim == 1:
        yield beam_view(track)
        return
    amplitudes = _Amplitudes(track)
    yield from amplitudes.over_time()
    yield from amplitudes.now()
