"""What can be told of results that have no description, from the names of their columns.

These are results that were printed, that were parted from their description, or that version
0.1.0 wrote. Their units, their input and, in a .npy file, all their names are unknown.
"""

import math
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from streamreg.core.columns import BY_HORIZON, Column, Layout, Part, numbered
from streamreg.core.types import Array
from streamreg.io import units
from streamreg.io.about import About, Timing

_KEY = re.compile(r"index|time|date|channel|centre_date|prediction_date(_-?\d+)?")
_HORIZON = re.compile(r"prediction(?:_time)?(_-?\d+)?(?:_re)?")


def is_key(name: str) -> bool:
    """Whether a column only says which row it is, or repeats a time as a date."""
    return bool(_KEY.fullmatch(name))


def _timing(index: Array, time: Array) -> tuple[Layout, Timing]:
    """The rate and the unit of time, and whether the times are uneven."""
    steps = np.diff(time)[np.diff(index) > 0] / np.diff(index)[np.diff(index) > 0]
    step = float(np.median(steps)) if len(steps) and np.median(steps) > 0 else 1.0
    unit = "samples" if np.array_equal(time, index) else "s"
    even = np.allclose(steps, step, rtol=0.01, atol=0)
    return Layout(1 / step, time_unit=unit), "even" if even else "uneven"


def of_records(records: Array) -> About:
    layout, timing = _timing(records["index"], records["time"])
    shape = records["status"].shape[1:]
    layout = replace(layout, channels=numbered(math.prod(shape)) if shape else ())
    return About(layout=layout, timing=timing, columns={})


class _Columns:
    """Takes a file's columns out one field at a time."""

    def __init__(self, names: list[str]) -> None:
        self.left = [name for name in names if not is_key(name)]
        self.found: dict[str, Column] = {}

    def suffixes(self, stem: str) -> list[str]:
        named = (name for name in self.left if name == stem or name.startswith(f"{stem}_"))
        return [name.removeprefix(stem) for name in named]

    def take(self, stem: str, suffixes: list[str], field: str, part: Part = "value") -> None:
        for place, suffix in enumerate(suffixes):
            if (
                part == "value"
                and f"{stem}{suffix}_re" in self.left
                and stem + suffix not in self.left
            ):
                self._take(f"{stem}{suffix}_re", Column(field, place, "re"))
                self._take(f"{stem}{suffix}_im", Column(field, place, "im"))
            else:
                self._take(stem + suffix, Column(field, place, part))

    def take_if_any(self, stem: str, suffixes: list[str], field: str, part: Part = "value") -> None:
        if any(stem + suffix in self.left for suffix in suffixes):
            self.take(stem, suffixes, field, part)

    def _take(self, name: str, column: Column) -> None:
        if name not in self.left:
            raise ValueError(f"lacks the column {name!r}")
        self.left.remove(name)
        self.found[name] = column


def of_frame(frame: pl.DataFrame) -> About:
    """From the first rows of a flat file."""
    layout, timing = _timing(frame["index"].to_numpy(), frame["time"].to_numpy())
    if "channel" in frame.columns:
        layout = replace(layout, channels=frame["channel"].unique(maintain_order=True).to_list())
    if "date" in frame.columns:
        with suppress(ValueError):
            start = datetime.fromisoformat(str(frame["date"][0])) - timedelta(0, frame["time"][0])
            layout = replace(layout, start_time=start.isoformat(), time_unit="s")
    columns = _Columns(frame.columns)
    layout = _with_tones(columns, layout) or _with_regressors(columns, layout)
    layout = _with_horizons(columns, layout, frame)
    for stem in ("bearing", "speed", "coherence"):
        columns.take(stem, columns.suffixes(stem), stem)
    for name in columns.left.copy():
        if name in columns.left and frame[name].dtype != pl.String:
            columns.take(name.removesuffix("_re"), [""], name.removesuffix("_re"))
    return About(layout=layout, timing=timing, columns=columns.found)


def _with_tones(columns: _Columns, layout: Layout) -> Layout | None:
    moving = columns.suffixes("phase_now_deg")
    fixed = columns.suffixes("phase_deg")
    if not (tones := list(dict.fromkeys(columns.suffixes("magnitude") + moving + fixed))):
        return None
    columns.take("magnitude", tones, "amplitudes", "magnitude")
    columns.take_if_any("amplitude_std", tones, "amplitude_std")
    if moving or f"frequency{tones[0]}" in columns.left:
        columns.take("phase_now_deg", tones, "amplitudes", "phase now")
        columns.take("frequency", tones, "frequencies")
        return layout
    names = [tone[1:].rstrip("'") for tone in tones]
    if columns.suffixes("greenwich_deg"):
        columns.take("greenwich_deg", tones, "amplitudes", "greenwich")
        return replace(layout, tones=names, greenwich=True)
    columns.take("phase_deg", tones, "amplitudes", "phase")
    if tones == [""]:
        return layout
    with suppress(ValueError):
        return replace(layout, frequencies=[float(name) for name in names])
    with suppress(ValueError):
        layout = replace(layout, frequencies=[_as_typed(name, layout) for name in names])
    return replace(layout, tones=names)


def _as_typed(tone: str, layout: Layout) -> float:
    """The frequency of a tone that is named by its frequency or its period."""
    with suppress(ValueError):
        return units.frequency(tone, layout.sample_rate)
    return units.frequency_of_period(tone, layout.sample_rate)


def _with_regressors(columns: _Columns, layout: Layout) -> Layout:
    """Coefficients come in one run of columns, and their error bars in a later one."""
    suffixes = columns.suffixes("amplitude")
    if not suffixes:
        return layout
    first = columns.left.index(f"amplitude{suffixes[0]}")
    run = [s for k, s in enumerate(suffixes) if columns.left[first + k] == f"amplitude{s}"]
    if "prediction_re" in columns.left:
        run = list(dict.fromkeys(suffix[:-3] for suffix in run))
    columns.take("amplitude", run, "amplitudes")
    bars = [name.removeprefix("amplitude_std") for name in columns.left if "amplitude_std" in name]
    if bars and len(bars) != len(run):
        raise ValueError(f"has {len(run)} columns of coefficients, and {len(bars)} of their errors")
    columns.take("amplitude_std", bars, "amplitude_std")
    return replace(layout, regressors=[suffix[1:] for suffix in run], horizons=[0])


def _with_horizons(columns: _Columns, layout: Layout, frame: pl.DataFrame) -> Layout:
    matches = filter(None, map(_HORIZON.fullmatch, columns.left))
    suffixes = list(dict.fromkeys(match[1] or "" for match in matches))
    columns.take("prediction", suffixes, "prediction")
    for name in (*BY_HORIZON[1:], "prediction_penalty"):
        columns.take_if_any(name, suffixes, name)
    if layout.regressors or not suffixes:
        return layout
    columns.take("prediction_time", suffixes, "prediction", "time ahead")
    leads = [frame[f"prediction_time{suffix}"][0] - frame["time"][0] for suffix in suffixes]
    horizons = [int(suffix[1:]) for suffix in suffixes if suffix]
    horizons = horizons or [round(leads[0] * layout.sample_rate)]
    # Where times are uneven, this is the rate by which the forecasts were timed.
    horizon, lead = max(zip(horizons, leads, strict=True), key=lambda pair: abs(pair[0]))
    rate = horizon / lead if horizon and lead else layout.sample_rate
    return replace(layout, horizons=horizons, sample_rate=rate)
