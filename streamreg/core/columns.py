"""Results as flat, named columns, for files and frames alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from streamreg.core.types import Array

if TYPE_CHECKING:
    from polars import DataFrame

AXES = ("frequencies", "horizons", "regressors")
_BY_TONE = ("amplitudes", "amplitude_std", "frequencies")
BY_HORIZON = ("prediction", "prediction_std", "running_error", "hold_error")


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

    def axes(self) -> dict[str, list[Any]]:
        """The labels of the axes that apply, channels aside, as plain data."""
        return {name: list(labels) for name in AXES if len(labels := getattr(self, name))}


def numbered(count: int) -> list[str]:
    """Names for channels that have none."""
    return [str(number + 1) for number in range(count)]


def flatten(arrays: dict[str, Array], layout: Layout) -> dict[str, Array]:
    """One row for each index and channel, from 0. Amplitudes become magnitude and phase in degrees.

    Where frequencies move, phase is given at the row's own time: at time 0 it would leap with
    every small change of frequency.
    """
    rows = len(arrays["index"])
    channels = max(len(layout.channels), 1)

    def by_channel(values: Array) -> Array:
        return np.repeat(values, channels) if channels > 1 else values

    table = {name: by_channel(arrays[name]) for name in ("index", "time")}
    if layout.channels:
        table["channel"] = np.tile(np.arange(channels), rows)
    tones = [f"_{frequency!r}" for frequency in layout.frequencies] or [""]
    tones = [f"_{name}" for name in layout.regressors] or tones
    if "frequencies" in arrays:
        frequencies = arrays["frequencies"]
        if not layout.frequencies:
            tones = [f"_{slot + 1}" for slot in range(frequencies.shape[-1])]
        cycles = (np.nan_to_num(frequencies).T * arrays["time"]).T
        arrays = {**arrays, "amplitudes": arrays["amplitudes"] * np.exp(2j * np.pi * cycles)}
    phase = "phase_now_deg" if "frequencies" in arrays else "phase_deg"
    # Equal frequencies still need a column each.
    tones = [tone + "'" * tones[:k].count(tone) for k, tone in enumerate(tones)]
    horizons = [f"_{horizon}" for horizon in layout.horizons] if len(layout.horizons) > 1 else [""]
    for name, array in arrays.items():
        if name in table:
            continue
        labels = tones if name in _BY_TONE else horizons if name in BY_HORIZON else [""]
        if array.ndim == 1:
            array = by_channel(array)
        for k, values in enumerate(array.reshape(rows * channels, len(labels)).T):
            label = labels[k]
            title = "amplitude" if name == "amplitudes" else name
            if name == "prediction" and not layout.regressors:
                ahead = layout.horizons[k] / layout.sample_rate
                table[f"prediction_time{label}"] = table["time"] + ahead
            if name == "amplitudes" and not layout.regressors:
                table[f"magnitude{label}"] = np.abs(values)
                table[phase + label] = np.angle(values, deg=True)
            elif name == "frequencies":
                table[f"frequency{label}"] = values
            elif values.dtype.kind == "c":
                table[f"{title}{label}_re"] = values.real
                table[f"{title}{label}_im"] = values.imag
            else:
                table[title + label] = values
    return table


def to_frame(flat: dict[str, Array], layout: Layout) -> "DataFrame":
    """With each channel's name, and each time as the input told it: from its origin, or dated."""
    import polars as pl

    start = datetime.fromisoformat(layout.start_time) if layout.start_time else None
    columns: dict[str, Any] = {}
    for name, values in flat.items():
        columns[name] = values
        if name == "channel":
            columns[name] = pl.Series(layout.channels).gather(values)
        elif name == "time" or name.startswith("prediction_time"):
            columns[name] = values + layout.origin
            if start:
                utc = np.datetime64(start.replace(tzinfo=None) - (start.utcoffset() or timedelta()))
                dates = pl.Series(utc + np.rint(values * 1e6).astype("m8[us]"))
                dates = dates.dt.replace_time_zone("UTC") if start.tzinfo else dates
                columns[name.replace("time", "date", 1)] = dates
    return pl.DataFrame(columns)
