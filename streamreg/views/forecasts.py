"""The signal with its forecast, and the running error."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamreg.core.status import Status
from streamreg.core.types import Array
from streamreg.views.track import Clock, Signal, Track
from streamreg.views.view import COLOURS, GREY, Series, View

_CLOSE_UP = 240  # samples
_MOST_BARS = 80


def half_interval(std: Array, values: Array) -> Array:
    """Of 95%, along one direction: a complex value shares its variance between two."""
    return std * (1.96 / 2**0.5 if values.dtype.kind == "c" else 1.96)


def _value_label(values: Array) -> str:
    return f"{'Real part' if values.dtype.kind == 'c' else 'Value'} (input units)"


def _furthest(track: Track, name: str) -> Array:
    values = track.rows[name].reshape(len(track.rows[name]), -1)
    return values[:, np.argmax(track.horizons) if len(track.horizons) else -1]


def _ahead(track: Track) -> str:
    if not len(track.horizons) or not (horizon := max(track.horizons)):
        return "prediction"
    way = "ahead" if horizon > 0 else "back"
    return f"forecast, {abs(horizon)} sample{'s' * (abs(horizon) > 1)} {way}"


def signal_view(signal: Signal, clock: Clock) -> View:
    size, label = clock.time(signal.time)
    series = [Series("", signal.time / size, signal.values.real)]
    return View("signal", "Signal", label, _value_label(signal.values), series)


def forecast_view(track: Track) -> View:
    """The latest stretch only, since a forecast cannot be judged from afar."""
    index = track.rows["index"]
    horizon = max(track.horizons, default=0)
    guess = _furthest(track, "prediction")
    last = (
        index[np.isfinite(guess)].max(initial=index[0]) if np.isfinite(guess).any() else index[-1]
    )
    hop = np.diff(index).min() if len(index) > 1 else 1
    first = last - max(_CLOSE_UP, 6 * abs(horizon), 20 * hop)
    rows = (index + horizon >= first) & (index <= last)
    time = track.rows["time"][rows] + horizon * track.step
    size, label = track.clock.time(time)
    spread = None
    if "prediction_std" in track.rows:
        spread = half_interval(_furthest(track, "prediction_std")[rows], guess)
    name = _ahead(track) + ", 95% interval" * (spread is not None)
    forecast = Series(name, time / size, guess[rows].real, spread=spread)
    if hop > 1:
        # A line would claim forecasts for the samples in between.
        forecast = replace(forecast, style="points" if len(time) <= _MOST_BARS else "dots")
    series = [forecast]
    if signal := track.signal:
        seen = (signal.index >= first) & (signal.index <= last)
        series.append(Series("signal", signal.time[seen] / size, signal.values[seen].real, GREY))
    title = "Signal and forecast" if signal else "Forecast"
    return View("forecast", title, label, _value_label(guess), series[::-1], y_range=_room(series))


def _room(series: list[Series]) -> tuple[float, float] | None:
    """A range that the huge intervals of a nearly empty window do not flatten."""
    values = series[-1].y[np.isfinite(series[-1].y)]
    if series[0].spread is None or not len(values) or not (reach := np.ptp(values)):
        return None
    if not (series[0].spread > 3 * reach).any():
        return None
    return values.min() - reach, values.max() + reach


def _running_rms(errors: Array, known: Array, span: int) -> Array:
    """Over whole stretches, so that one huge error cannot spoil the sums after it."""
    starts = np.arange(0, len(errors), max(span // 8, 1))
    power = np.add.reduceat(np.where(known, np.abs(errors) ** 2, 0), starts)
    count = np.add.reduceat(known.astype(float), starts)
    sums = [np.convolve(part, np.ones(8))[: len(starts)] for part in (power, count)]
    return np.sqrt(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))


def error_view(track: Track) -> View | None:
    """Beside holding the last sample that was known when the forecast was made."""
    rows = track.rows
    title = "Running error"
    if track.signal and len(track.horizons):
        index = rows["index"]
        horizon = max(track.horizons)
        truth = track.signal.at(index + horizon)
        held = track.signal.at(index + horizon - max(horizon, 1))
        errors = [_furthest(track, "prediction") - truth, held - truth]
        known = np.isfinite(errors[0]) & np.isfinite(errors[1])
        if (full := known & (rows["status"] & Status.FILLING == 0)).any():
            known = full
        span = 8 * max(len(index) // 200, 4)
        curves = [_running_rms(error, known, span) for error in errors]
        ends = np.arange(1, len(curves[0]) + 1) * (span // 8) - 1
        time = rows["time"][ends.clip(max=len(index) - 1)]
        title = f"{title}, over {span} estimates"
    elif "running_error" in rows:
        curves = [_furthest(track, name) for name in ("running_error", "hold_error")]
        time = rows["time"]
    else:
        return None
    size, label = track.clock.time(time)
    series = [
        Series("holding the last sample", time / size, curves[1], GREY),
        Series(_ahead(track), time / size, curves[0], COLOURS[0]),
    ]
    return View("error", title, label, "RMS error (input units)", series, log_y=True)


def forecast_views(track: Track) -> Iterator[View]:
    if "prediction" in track.rows:
        yield forecast_view(track)
        if view := error_view(track):
            yield view
