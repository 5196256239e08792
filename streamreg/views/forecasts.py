"""The signal, its forecasts, and their error."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamreg.core.types import Array
from streamreg.io.schedule import WeeklySchedule
from streamreg.views.track import TimedRows, Track, furthest, furthest_horizon, half_interval
from streamreg.views.view import COLOURS, GREY, RED, Axis, Series, View, labelled

_CLOSE_UP = 240  # samples
_FEWEST_FORECASTS = 20  # in a close-up
_MOST_FORECASTS = 60  # of the past, in a close-up where each has its own error bar
_SPARSE_HOP = 4  # from which each forecast has room for its own error bar
_GROUPS = 8  # of rows, in a running error
_HOLDING = "holding the last sample"


def value_axis(values: Array, unit: str) -> Axis:
    return Axis(labelled("Real part" if values.dtype.kind == "c" else "Value", unit))


def lead_time(track: Track) -> float:
    """From a row to the time that its furthest forecast is for."""
    return furthest_horizon(track.layout) / track.layout.sample_rate


def forecast_name(track: Track) -> str:
    if not (lead := lead_time(track)):
        return "prediction"
    return f"forecast, {track.clock.duration(abs(lead))} {'ahead' if lead > 0 else 'back'}"


def rejected_marks(table: TimedRows) -> list[Series]:
    if "rejected" not in table or not (marked := np.isfinite(table["rejected"])).any():
        return []
    return [Series("rejected", table["time"][marked], table["rejected"][marked], RED, "crosses")]


def signal_series(signal: TimedRows, name: str = "signal", colour: str = GREY) -> list[Series]:
    if not len(signal):
        return []
    line = signal.broken(Series(name, signal["time"], signal["value"].real, colour))
    return [line, *rejected_marks(signal)]


def signal_view(track: Track, title: str = "Signal") -> Iterator[View]:
    if not len(track.latest_signal):
        return
    # While all of it is at hand, a zoom can show every sample.
    whole = track.latest_signal["index"][0] <= track.signal["index"][0]
    series = signal_series(track.latest_signal if whole else track.signal, "", COLOURS[0])
    axis = value_axis(track.latest_signal["value"], track.unit)
    yield View("signal", title, track.time_axis, axis, series)


def forecast_series(track: Track) -> Series:
    rows = track.latest
    guess = furthest(rows["prediction"], track.layout)
    name = forecast_name(track)
    spread = None
    if "prediction_std" in rows:
        spread = half_interval(furthest(rows["prediction_std"], track.layout), guess)
        name += ", 95% interval"
    time = rows["time"] + furthest_horizon(track.layout) * rows["prediction_step"]
    series = Series(name, time, guess.real, spread=spread)
    if rows.hop > 1:
        # A line would claim forecasts for the samples in between.
        series = replace(series, style="points" if rows.hop >= _SPARSE_HOP else "dots")
    return rows.broken(series)


def forecast_view(track: Track) -> View:
    """It opens on the latest stretch, since a forecast cannot be judged from afar."""
    rows = track.latest
    forecast = forecast_series(track)
    made = forecast.x[np.isfinite(forecast.y)]
    last = max(made[-1] if len(made) else forecast.x[-1], rows["time"][-1])
    samples = max(_CLOSE_UP, 6 * abs(furthest_horizon(track.layout)), _FEWEST_FORECASTS * rows.hop)
    if rows.hop >= _SPARSE_HOP:
        ahead = abs(furthest_horizon(track.layout))
        samples = min(samples, max(_CLOSE_UP, ahead + _MOST_FORECASTS * rows.hop))
    first = max(last - samples * rows.step, min(rows["time"][0], forecast.x[0]) - rows.step)
    x = replace(track.time_axis, range=(first, last + 0.01 * (last - first)))
    title = "Signal and forecast" if len(track.signal) else "Forecast"
    series = [*signal_series(track.latest_signal), forecast]
    return View("forecast", title, x, value_axis(rows["prediction"], track.unit), series)


def _never_sampled(track: Track, index: Array) -> Array:
    """Where a forecaster's forecast is for a time of the week that it has never seen."""
    signal = track.latest_signal
    schedule = WeeklySchedule.of(track.layout, 1)
    if not schedule or track.uneven or not len(signal) or "running_error" not in track.latest:
        return np.zeros(len(index), bool)
    schedule.see(signal["index"], np.ones(len(signal), bool))
    return schedule.closed(index)[:, 0]


def latest_curve(track: Track) -> tuple[float, Series] | None:
    """The latest row's time, and its forecasts for all its horizons."""
    rows = track.latest
    if len(track.layout.horizons) < 2 or np.ndim(rows.rows.get("prediction", 0)) < 2:
        return None
    if not len(made := np.flatnonzero(np.isfinite(rows["prediction"]).any(axis=1))):
        return None
    order = np.argsort(track.layout.horizons)
    now = rows["time"][made[-1]]
    horizons = np.array(track.layout.horizons)[order]
    time = now + horizons * rows["prediction_step"][made[-1]]
    unseen = _never_sampled(track, rows["index"][made[-1]] + horizons)
    guess = np.where(unseen, np.nan, rows["prediction"][made[-1], order])
    curve = Series("forecast", time, guess.real)
    if "prediction_std" in rows:
        spread = half_interval(rows["prediction_std"][made[-1], order], guess)
        curve = replace(curve, name="forecast, 95% interval", spread=spread)
    return now, curve


def curve_view(track: Track) -> Iterator[View]:
    if not (found := latest_curve(track)):
        return
    now, curve = found
    time = curve.x
    apart = np.diff(time).max() > 1.5 * track.latest.step or np.isnan(curve.y).any()
    if apart and len(time) < _FEWEST_FORECASTS:
        curve = replace(curve, style="points")
    reach = max(time[-1], now) - min(time[0], now)
    first = min(time[0], now) - (1.5 if len(track.signal) else 0.05) * reach
    x = replace(track.time_axis, range=(first, max(time[-1], now) + 0.05 * reach))
    title = f"Forecast made at {track.clock.moment(now)}"
    series = [*signal_series(track.latest_signal), curve]
    yield View("curve", title, x, value_axis(curve.y, track.unit), series)


def _running_sum(values: Array, size: int) -> Array:
    """Over each row's own group and those before it: a huge value spoils no sums after them."""
    groups = np.pad(values, (0, -len(values) % size)).reshape(-1, size).cumsum(axis=1)
    earlier = np.convolve(groups[:, -1], np.arange(_GROUPS) > 0)[: len(groups)]
    return (groups + earlier[:, None]).ravel()[: len(values)]


def error_series(track: Track) -> list[Series]:
    """The running RMS error of holding the last sample, and of the forecast. Or neither."""
    rows = track.whole.settled()
    if "scored" in rows and rows["scored"].any():
        size = max(len(rows) // 400, 4)
        count = np.where(rows["scored"] > 0, _running_sum(rows["scored"], size), np.nan)
        powers = (rows["hold_power"], rows["error_power"])
        curves = [np.sqrt(_running_sum(power, size) / count) for power in powers]
        time = rows["time"] + lead_time(track)
    elif "running_error" in rows and "hold_error" in rows:
        curves = [furthest(rows[name], track.layout) for name in ("hold_error", "running_error")]
        time = rows["time"]
    else:
        return []
    holding = Series(_HOLDING, time, curves[0], GREY)
    return [rows.broken(holding), rows.broken(Series(forecast_name(track), time, curves[1]))]


def error_view(track: Track) -> View:
    y = Axis(labelled("RMS error", track.unit), log=True)
    return View("error", "Running error", track.time_axis, y, error_series(track))


def forecast_views(track: Track) -> Iterator[View]:
    if "prediction" in track.latest:
        yield forecast_view(track)
        yield from curve_view(track)
        yield error_view(track)
