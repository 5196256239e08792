"""Results as flat, named columns, for files and frames alike."""

import math
from calendar import monthrange
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from streamreg.core.types import Array

if TYPE_CHECKING:
    from polars import DataFrame

AXES = ("frequencies", "tones", "horizons", "regressors", "targets", "greenwich")
"""The fields of a `Layout` that an estimator decides."""
BY_TONE = ("amplitudes", "amplitude_std", "frequencies", "centre_frequency", "rocof")
BY_HORIZON = ("prediction", "prediction_std", "running_error", "hold_error")
STEP = "_step"
"""The true time from one sample to the next, where a clock has strayed. It makes no column."""
MONTH = 365.25 * 86400 / 12
"""The mean one, in seconds. Samples that lie a multiple of it apart are dated by the calendar."""
_FAR_AHEAD = 12 * 7000 * MONTH  # dates end with the year 9999
_TITLES = {"amplitudes": "amplitude", "frequencies": "frequency"}

Part: TypeAlias = Literal[
    "value", "re", "im", "magnitude", "phase", "phase now", "greenwich", "time ahead", "time"
]


@dataclass(frozen=True)
class Layout:
    """What the axes of a stream's arrays stand for."""

    sample_rate: float
    channels: Sequence[str] = ()
    """Empty when there is no channel axis."""
    frequencies: Sequence[float] = ()
    horizons: Sequence[int] = ()
    regressors: Sequence[str] = ()
    """Where amplitudes are a regression's coefficients, which have no phase to speak of."""
    start_time: str | None = None
    """The date of time 0, in ISO 8601."""
    origin: float = 0.0
    """What the input's own clock read at time 0."""
    tones: Sequence[str] = ()
    """A name for each tone, or its frequency or period as it was typed."""
    targets: Sequence[str] = ()
    """The channels of the input that a regression predicts."""
    units: Sequence[str] = ()
    """Of the samples: one for each channel or for the single series, or none if none is known."""
    time_unit: str | None = None
    """What the sample rate is counted per, if that is known: "s", or "samples" with no rate."""
    timezone: str | None = None
    """In which to show dates: a name like "Europe/Berlin", or an offset like "+05:30"."""
    greenwich: bool = False
    """Whether amplitudes are tidal constants, whose phases are given as Greenwich lags."""

    def axes(self) -> dict[str, Any]:
        """Those of `AXES` that apply, as plain data."""
        axes = {name: np.asarray(getattr(self, name)).tolist() for name in AXES}
        return {name: labels for name, labels in axes.items() if labels}


class Column(NamedTuple):
    """Where a flat column comes from."""

    field: str
    place: int
    """Among the field's tones, horizons or regressors."""
    part: Part = "value"


def numbered(count: int) -> list[str]:
    """Names for channels that have none."""
    return [str(number + 1) for number in range(count)]


def greenwich_lag(constants: Array) -> Array:
    """In degrees from 0 to 360, as tide tables give it."""
    return -np.angle(constants, deg=True) % 360


def _width(name: str, array: Array, layout: Layout) -> int:
    """How many values a field has for one row and channel."""
    if array.ndim == 1:
        return 1
    channels = max(len(layout.channels), 1)
    for axis in range(1, array.ndim + 1):
        if math.prod(array.shape[1:axis]) == channels:
            return math.prod(array.shape[axis:])
    raise ValueError(f"{name} has rows of shape {array.shape[1:]}, for {channels} channels")


def _suffixes(name: str, width: int, layout: Layout) -> list[str]:
    """What follows a field's title in the name of each of its columns."""
    labels: Sequence[object] = layout.regressors or layout.tones or layout.frequencies
    if name in BY_HORIZON or name.startswith("prediction"):
        labels = layout.horizons
    if width == 1 and not (name in BY_TONE and labels):
        return [""]
    return [f"_{label}" for label in (labels if len(labels) == width else numbered(width))]


def plan(arrays: dict[str, Array], layout: Layout) -> dict[str, Column]:
    """The columns after `index`, `time` and `channel`, by name."""
    moving = "frequencies" in arrays
    if moving and not (layout.tones or layout.frequencies):
        layout = replace(layout, tones=numbered(arrays["frequencies"].shape[-1]))
    columns: dict[str, Column] = {}

    def add(title: str, column: Column) -> None:
        # Two tones may be equal, and regressors may be called "dev" and "std_dev".
        while title in columns:
            title += "'"
        columns[title] = column

    for name, array in arrays.items():
        if name in ("index", "time", STEP):
            continue
        title = _TITLES.get(name, name)
        for place, suffix in enumerate(_suffixes(name, _width(name, array, layout), layout)):
            if name == "prediction" and layout.horizons and not layout.regressors:
                add(f"prediction_time{suffix}", Column(name, place, "time ahead"))
            if name == "amplitudes" and not layout.regressors:
                add(f"magnitude{suffix}", Column(name, place, "magnitude"))
                if moving:
                    add(f"phase_now_deg{suffix}", Column(name, place, "phase now"))
                elif layout.greenwich:
                    add(f"greenwich_deg{suffix}", Column(name, place, "greenwich"))
                else:
                    add(f"phase_deg{suffix}", Column(name, place, "phase"))
            elif name == "centre_time":
                add(name, Column(name, place, "time"))
            elif array.dtype.kind == "c":
                add(f"{title}{suffix}_re", Column(name, place, "re"))
                add(f"{title}{suffix}_im", Column(name, place, "im"))
            else:
                add(title + suffix, Column(name, place))
    return columns


def flatten(arrays: dict[str, Array], layout: Layout) -> dict[str, Array]:
    """One row for each index and channel, from 0. Amplitudes become magnitude and phase in degrees.

    Where frequencies move, phase is given at the row's own time: at time 0 it would leap with
    every small change of frequency.
    """
    rows = len(arrays["index"])
    channels = max(len(layout.channels), 1)
    fields = {}
    for name, array in arrays.items():
        if array.ndim == 1:
            fields[name] = (np.repeat(array, channels) if channels > 1 else array)[:, None]
        else:
            fields[name] = array.reshape(rows * channels, _width(name, array, layout))
    table = {name: fields[name][:, 0] for name in ("index", "time")}
    if layout.channels:
        table["channel"] = np.tile(np.arange(channels), rows)
    for title, (name, place, part) in plan(arrays, layout).items():
        values = fields[name][:, place]
        match part:
            case "re":
                values = values.real
            case "im":
                values = values.imag
            case "magnitude":
                values = np.abs(values)
            case "phase":
                values = np.angle(values, deg=True)
            case "greenwich":
                values = greenwich_lag(values)
            case "phase now":
                cycles = np.nan_to_num(fields["frequencies"][:, place]) * table["time"]
                values = np.angle(values * np.exp(2j * np.pi * cycles), deg=True)
            case "time ahead":
                ahead: Any = layout.horizons[place] / layout.sample_rate
                if STEP in fields:
                    ahead = layout.horizons[place] * fields[STEP][:, 0]
                values = table["time"] + ahead
        table[title] = values
    return table


def forecast_curve(row: dict[str, Array], layout: Layout) -> dict[str, Array]:
    """One row's forecasts as a table, which has a row for each horizon and no axis for them."""
    horizons, places = np.unique(layout.horizons, return_index=True)
    step = row.get(STEP, 1 / layout.sample_rate)
    table = {"index": row["index"] + horizons, "time": row["time"] + horizons * step}
    for name in ("prediction", "prediction_std"):
        if name in row:
            table[name] = np.reshape(row[name], (-1, len(layout.horizons))).T[places]
    return table


def whole_months(seconds: float) -> int:
    """How many mean months a span is, or 0 if that is no whole number."""
    months = seconds / MONTH
    return round(months) if math.isfinite(months) and math.isclose(months, round(months)) else 0


def by_calendar(times: Array, start: datetime, timezone: str | None) -> Array:
    """Seconds since `start`, of `times` that count mean months."""
    if not (len(times) and np.abs(times).max() < _FAR_AHEAD):
        return times
    if start.tzinfo and "/" in (timezone or ""):
        start = start.astimezone(ZoneInfo(str(timezone)))
    months = np.round(times / MONTH, 6)
    whole = np.union1d(np.floor(months), np.ceil(months))
    ends_month = start.day == monthrange(start.year, start.month)[1]
    seconds = []
    for count in whole.astype(int).tolist():
        year, month = divmod(12 * start.year + start.month - 1 + count, 12)
        day = min(31 if ends_month else start.day, monthrange(year, month + 1)[1])
        date = start.replace(year, month + 1, day)
        summer = (date.utcoffset() or timedelta()) - (start.utcoffset() or timedelta())
        seconds.append((date - start - summer).total_seconds())
    return np.interp(months, whole, seconds)


def _monthly_seconds(times: Array, own: Array, start: datetime, timezone: str | None) -> Array:
    """Seconds since `start`, of times that go with rows whose `own` are about whole months.

    A file's rows count mean months. Those of a caller who gave dates count true seconds.
    """
    mean = np.round(own / MONTH) * MONTH
    true = by_calendar(mean, start, timezone)
    on_month = (np.abs(own - mean) < 1) | (np.abs(own - true) < 1)
    return np.where(on_month, by_calendar(times - own + mean, start, timezone), times)


def to_frame(flat: dict[str, Array], layout: Layout) -> "DataFrame":
    """With each channel's name, and each time as the input told it: from its origin, or dated."""
    import polars as pl

    start = datetime.fromisoformat(layout.start_time) if layout.start_time else None
    monthly = whole_months(1 / layout.sample_rate)
    columns: dict[str, Any] = {}
    for name, values in flat.items():
        columns[name] = values
        if name == "channel":
            columns[name] = pl.Series(layout.channels).gather(values)
        elif name in ("time", "centre_time") or name.startswith("prediction_time"):
            columns[name] = values + layout.origin
            if start:
                utc = np.datetime64(start.replace(tzinfo=None) - (start.utcoffset() or timedelta()))
                seconds = values
                if monthly:
                    seconds = _monthly_seconds(values, flat["time"], start, layout.timezone)
                dates = pl.Series(utc + np.rint(seconds * 1e6).astype("m8[us]"))
                dates = dates.dt.replace_time_zone("UTC") if start.tzinfo else dates
                columns[name.replace("time", "date", 1)] = dates
    return pl.DataFrame(columns)
