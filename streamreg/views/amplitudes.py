"""Amplitudes and phases, over time and as they now stand."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamreg.core.columns import greenwich_lag
from streamreg.core.types import Array
from streamreg.views.track import TimedRows, Track, half_interval
from streamreg.views.view import COLOURS, Axis, Series, View, labelled

_MOST_LINES = 5
_MOST_NAMES = 64
_MOST_UNNAMED_TONES = 12  # that are listed, and not placed by frequency
MOST_CONSTITUENTS = 12  # the largest, that are shown
_NEAR_CUT = 15  # degrees
_PHASES = (-180.0, 180.0)
_LAGS = (0.0, 360.0)


def phase_of(
    values: Array, spread: Array | None, greenwich: bool = False
) -> tuple[Array, Array | None]:
    """In degrees. Where the interval is unknown or takes in zero, the phase could be anything."""
    size = np.abs(values)
    phase = greenwich_lag(values) if greenwich else np.angle(values, deg=True)
    phase = np.where(size > 0, phase, np.nan)
    if spread is None:
        return phase, None
    share = np.divide(spread, size, out=np.ones(size.shape), where=spread < size)
    return phase, np.where(spread < size, np.degrees(np.arcsin(share)), 180)


def size_of(values: Array) -> Array:
    """A real coefficient keeps its sign."""
    return np.abs(values) if values.dtype.kind == "c" else values


def _spread(rows: TimedRows) -> Array | None:
    if "amplitude_std" not in rows:
        return None
    return half_interval(rows["amplitude_std"], rows["amplitudes"])


class Latest(NamedTuple):
    """The last row that has any amplitudes."""

    time: float
    values: Array
    spread: Array | None
    frequencies: Array
    """Empty for a regression, and where they are not known."""
    names: list[str]
    tonal: bool
    moving: bool
    """The frequencies are estimates, and phases are for the row's own time."""
    greenwich: bool
    """The values are tidal constants."""

    def largest(self, count: int) -> Array:
        """The places of so many, in their own order."""
        found = np.flatnonzero(np.isfinite(self.values))
        return np.sort(found[np.argsort(-np.abs(self.values[found]), kind="stable")[:count]])

    @property
    def phase_label(self) -> str:
        if self.greenwich:
            return "Greenwich lag (degrees)"
        when = " at that time" if self.moving else " at the start" if self.tonal else ""
        return f"Phase{when} (degrees)"


def latest_amplitudes(track: Track) -> Latest | None:
    rows = track.latest
    layout = track.layout
    if np.ndim(rows.rows.get("amplitudes", 0)) != 2:
        return None
    if not len(known := np.flatnonzero(np.isfinite(rows["amplitudes"]).any(axis=1))):
        return None
    rows = rows.only(known[-1:])
    values = rows["amplitudes"][0]
    moving = "frequencies" in rows
    frequencies = rows["frequencies"][0] if moving else np.array(layout.frequencies, float)
    names = list(layout.regressors or layout.tones)
    if len(names) != len(values):
        names = [f"#{place + 1}" for place in range(len(values))]
        for place in np.flatnonzero(np.isfinite(frequencies)):
            names[place] = track.clock.tone(frequencies[place])
    tonal = values.dtype.kind == "c" and not layout.regressors
    spread = _spread(rows)
    own_spread = None if spread is None else spread[0]
    time = rows.fitted_time[0]
    return Latest(time, values, own_spread, frequencies, names, tonal, moving, layout.greenwich)


def size_label(track: Track, latest: Latest) -> str:
    if latest.tonal:
        return labelled("Amplitude", track.unit)
    quantity = "Magnitude" if latest.values.dtype.kind == "c" else "Coefficient"
    return labelled(quantity, track.unit and f"{track.unit} per unit")


def _over_time(track: Track, latest: Latest) -> Iterator[View]:
    rows = track.whole.settled()
    time = rows.fitted_time
    values = rows["amplitudes"]
    spread = _spread(rows)
    strength = np.nansum(np.abs(values[:: len(time) // 500 + 1]), axis=0)
    largest = sorted(np.argsort(-strength, kind="stable")[:_MOST_LINES])
    largest = [place for place in largest if np.isfinite(values[:, place]).any()]
    count = np.isfinite(values).any(axis=0).sum()
    some = f", largest {len(largest)} of {count}" if count > len(largest) else ""
    unit, per = track.clock.frequency_unit(latest.frequencies)
    sizes = []
    others = []
    for colour, place in zip(COLOURS, largest, strict=False):
        name = latest.names[place]
        band = None if spread is None else spread[:, place]
        sizes.append(
            rows.broken(Series(name, time, size_of(values[:, place]), colour, spread=band))
        )
        if latest.moving:
            tone = rows["frequencies"][:, place] / per
            others.append(rows.broken(Series(name, time, tone, colour)))
        else:
            phase, doubt = phase_of(values[:, place], band, latest.greenwich)
            phase = phase if doubt is None else np.where(doubt < 180, phase, np.nan)
            # A line would cross the picture at every wrap.
            others.append(Series(name, time, phase, colour, "dots"))
    x = track.time_axis
    title = "Amplitudes" if latest.tonal else "Coefficients"
    yield View("amplitudes", title + some, x, Axis(size_label(track, latest)), sizes)
    if latest.moving:
        yield View("frequencies", "Frequencies" + some, x, Axis(f"Frequency ({unit})"), others)
    elif values.dtype.kind == "c":
        span, others = (_LAGS, others) if latest.greenwich else _cut_where_empty(others)
        yield View("phases", "Phases" + some, x, Axis(latest.phase_label, range=span), others)


def _cut_where_empty(phases: list[Series]) -> tuple[tuple[float, float], list[Series]]:
    """The circle is cut open at 180°, or at 0° if fewer of the phases lie there."""
    sizes = np.abs(np.concatenate([np.empty(0), *(each.y for each in phases)]))
    if (sizes > 180 - _NEAR_CUT).sum() <= (sizes < _NEAR_CUT).sum():
        return _PHASES, phases
    return _LAGS, [replace(each, y=each.y % 360) for each in phases]


def _now(track: Track, latest: Latest) -> Iterator[View]:
    found = latest.largest(MOST_CONSTITUENTS if latest.greenwich else len(latest.values))
    if latest.greenwich:
        found = found[np.argsort(-np.abs(latest.values[found]), kind="stable")]
    values = latest.values[found]
    spread = None if latest.spread is None else latest.spread[found]
    names = None
    by_frequency = len(latest.frequencies) and not track.layout.tones
    if len(values) <= (_MOST_UNNAMED_TONES if by_frequency else _MOST_NAMES):
        x: Array = np.arange(len(values))
        axis = Axis("Tone" if latest.tonal else "Regressor")
        names = [latest.names[place] for place in found]
    elif len(latest.frequencies):
        unit, per = track.clock.frequency_unit(latest.frequencies)
        x = latest.frequencies[found] / per
        axis = Axis(f"Frequency ({unit})")
    else:
        x = found + 1
        axis = Axis(f"{'Tone' if latest.tonal else 'Regressor'}, by its number")
    bars = "" if spread is None else ", with 95% intervals"
    title = f"Latest {'amplitudes' if latest.tonal else 'coefficients'}{bars}"
    if latest.greenwich:
        title = f"Largest {len(found)} constituents{bars}"
    tops = np.abs(values) + (0 if spread is None else np.nan_to_num(spread, posinf=0))
    from_zero = (0.0, 1.08 * float(tops.max())) if values.dtype.kind == "c" and tops.any() else None
    y = Axis(size_label(track, latest), range=from_zero)
    points = Series("", x, size_of(values), style="points", spread=spread)
    yield View("latest amplitudes", title, axis, y, [points], names=names)
    if values.dtype.kind == "c":
        phase, spread = phase_of(values, spread, latest.greenwich)
        span = _LAGS if latest.greenwich else _PHASES
        points = Series("", x, phase, style="points", spread=spread)
        series = [points]
        if spread is not None:
            # An interval that leaves at one edge comes back at the other.
            from_middle = phase - np.mean(span)
            wrapped = replace(points, y=phase - 360 * np.sign(from_middle))
            series.append(wrapped[np.abs(from_middle) + spread > 180])
        y = Axis(latest.phase_label, range=span)
        yield View("latest phases", f"Latest phases{bars}", axis, y, series, names=names)


def amplitude_views(track: Track) -> Iterator[View]:
    if latest := latest_amplitudes(track):
        yield from _over_time(track, latest)
        yield from _now(track, latest)
