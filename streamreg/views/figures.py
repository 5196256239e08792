"""The main figures of a channel's results, as tables of text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamreg.core.status import Status
from streamreg.views.amplitudes import (
    MOST_CONSTITUENTS,
    latest_amplitudes,
    phase_of,
    size_label,
    size_of,
)
from streamreg.views.flags import plain_flags
from streamreg.views.forecasts import forecast_name, forecast_series, latest_curve
from streamreg.views.quantities import QUANTITIES
from streamreg.views.track import Track
from streamreg.views.view import labelled

_MOST_ROWS = 32
_SILENT_SAMPLES = 10
_MOST_TURNS = 12
_WIDEST_STEP = 3700  # seconds between forecasts, for a tide's turn to be placed


@dataclass(frozen=True)
class Figures:
    title: str
    rows: list[list[str]]
    headings: list[str] = field(default_factory=list)
    alarms: list[int] = field(default_factory=list)
    """The rows that tell of trouble."""


def measured(value: float, spread: float | None = None) -> str:
    """With as many digits as its interval warrants."""
    if spread is None or not 0 < spread < math.inf:
        return f"{value:.5g}"
    last = math.floor(math.log10(spread)) - 1
    if -7 <= last <= 3 and abs(value) < 1e9:
        return f"{value:z.{max(-last, 0)}f} ± {spread:.{max(-last, 0)}f}"
    digits = math.floor(math.log10(abs(value) or spread)) - last + 1
    return f"{value:.{min(max(digits, 1), 9)}g} ± {spread:.2g}"


def _amplitudes(track: Track) -> Iterator[Figures]:
    if not (latest := latest_amplitudes(track)):
        return
    found = np.flatnonzero(np.isfinite(latest.values))
    shown = latest.largest(MOST_CONSTITUENTS if latest.greenwich else _MOST_ROWS)
    if latest.greenwich:
        shown = shown[np.argsort(-np.abs(latest.values[shown]), kind="stable")]
    columns = {size_label(track, latest): (size_of(latest.values), latest.spread)}
    if latest.values.dtype.kind == "c":
        columns[latest.phase_label] = phase_of(latest.values, latest.spread, latest.greenwich)
    if latest.moving and track.layout.tones:
        unit, per = track.clock.frequency_unit(latest.frequencies)
        columns[f"Frequency ({unit})"] = (latest.frequencies / per, None)
    rows = [[latest.names[place]] for place in shown]
    for values, spread in columns.values():
        for row, place in zip(rows, shown, strict=True):
            row.append(measured(values[place], None if spread is None else spread[place]))
    kind = "Constituent" if latest.greenwich else "Tone" if latest.tonal else "Regressor"
    title = f"{kind if latest.tonal else 'Coefficient'}s at {track.clock.moment(latest.time)}"
    if len(shown) < len(found):
        title += f", largest {len(shown)} of {len(found)}"
    if latest.spread is not None:
        title += ", with 95% intervals"
    yield Figures(title, rows, [kind, *columns])


def _forecasts(track: Track) -> Iterator[list[str]]:
    if "prediction" not in track.latest:
        return
    unit = f" {track.unit}".rstrip()
    forecast = forecast_series(track)
    for k in np.flatnonzero(np.isfinite(forecast.y))[-1:]:
        value = measured(forecast.y[k], None if forecast.spread is None else forecast.spread[k])
        part = " (real part)" if track.latest["prediction"].dtype.kind == "c" else ""
        yield [f"Latest {forecast_name(track)}{part}", value + unit]
    rows = track.whole.settled()
    if "scored" in rows and (count := rows["scored"].sum()):
        for name, power in (("forecast", "error_power"), ("holding the last sample", "hold_power")):
            yield [f"RMS error of {name}", f"{np.sqrt(rows[power].sum() / count):.3g}{unit}"]


def _high_and_low_waters(track: Track) -> Iterator[Figures]:
    """Each is the vertex of the parabola through the three forecasts about it."""
    if not (track.layout.greenwich and (found := latest_curve(track))):
        return
    _, curve = found
    rises = np.diff(curve.y)
    rows = []
    for before in np.flatnonzero(rises[:-1] * rises[1:] < 0):
        times = curve.x[before : before + 3]
        if np.diff(times).max() > _WIDEST_STEP:
            continue
        parabola = np.polyfit(times - times[1], curve.y[before : before + 3], 2)
        offset = -parabola[1] / (2 * parabola[0])
        spread = None if curve.spread is None else curve.spread[before + 1]
        level = measured(float(np.polyval(parabola, offset)), spread)
        moment = track.clock.moment(60 * round((times[1] + offset) / 60))
        rows.append(["High" if rises[before] > 0 else "Low", moment, level])
    if rows:
        headings = ["Water", "Time", labelled("Level", track.unit)]
        yield Figures("Next high and low waters", rows[:_MOST_TURNS], headings)


def _has_gone_silent(track: Track) -> bool:
    rows = track.latest
    missing = rows["status"][-1] & (Status.MISSING | Status.EMPTY)
    return bool(missing) and rows["index"][-1] - track.latest_signal["index"][-1] > _SILENT_SAMPLES


def _seasons(track: Track, periods: Sequence[int] | None) -> Iterator[list[str]]:
    if periods is None:
        return
    spans = [track.clock.duration(period / track.layout.sample_rate) for period in periods]
    label = "Seasons" if len(periods) > 1 else "Season"
    where = ", in any channel" * (len(track.layout.channels) > 1)
    yield [label + where, ", ".join(spans) or "none found"]


def _overview(track: Track, seasons: Sequence[int] | None) -> Figures:
    time = track.whole["time"]
    rows = [
        ["Start", track.clock.moment(0)],
        ["First estimate shown", track.clock.moment(time[0])],
        ["Last estimate", track.clock.moment(time[-1])],
        ["Estimates shown", f"{track.count:,}"],
        *_forecasts(track),
        *_seasons(track, seasons),
    ]
    if "detected" in track.latest:
        latest = track.latest
        among = "" if len(latest) == track.count else f" in the last {len(latest):,}"
        rows.append([f"Detections{among}", f"{np.count_nonzero(latest['detected']):,}"])
    for name, quantity in QUANTITIES.items():
        if name in track.latest and quantity.latest:
            values = track.latest[name].reshape(len(track.latest), -1)
            for row in values[np.isfinite(values).any(axis=1)][-1:]:
                text = ", ".join(f"{value:.{quantity.digits}g}" for value in row[np.isfinite(row)])
                rows.append([quantity.latest, f"{text} {quantity.unit_in(track)}".rstrip()])
    signal = track.latest_signal
    if len(signal) and _has_gone_silent(track):
        rows.append(["No samples since", track.clock.moment(signal["time"][-1])])
        return Figures("Overview", rows, alarms=[len(rows) - 1])
    return Figures("Overview", rows)


def _share(count: int, total: int) -> str:
    if count == total:
        return "all"
    return f"{count:,} ({count / total:.0%})" if 0.01 <= count / total <= 0.99 else f"{count:,}"


def _flags(track: Track) -> Iterator[Figures]:
    of_array = "loading" in track.latest or "bearing" in track.latest
    rows: list[list[str]] = []
    alarms = []
    for status, count in sorted(track.flagged.items()):
        (flag,) = plain_flags(status, of_array)
        if flag.trouble:
            alarms.append(len(rows))
        rows.append([flag.words, _share(count, track.count)])
    if rows:
        yield Figures("Flags", rows, ["Meaning", "Estimates"], alarms)


def main_figures(track: Track, seasons: Sequence[int] | None = None) -> list[Figures]:
    """`seasons` are a forecaster's periods, in samples, where those are known."""
    overview = _overview(track, seasons)
    return [*_amplitudes(track), overview, *_high_and_low_waters(track), *_flags(track)]
