"""The fields that are simply drawn against time."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.types import Array
from streamreg.views.envelope import SUMS
from streamreg.views.track import TimedRows, Track
from streamreg.views.view import (
    COLOURS,
    GREY,
    RED,
    Axis,
    Series,
    View,
    decibels,
    labelled,
    power_label,
)

_DRAWN_ELSEWHERE = {*Estimates.__dataclass_fields__, *SUMS, "rejected", "weights"}


class Quantity(NamedTuple):
    title: str
    label: str
    latest: str = ""
    """What to call its last value among the main figures, if that belongs there."""
    unit: str = ""
    """In which {0} stands for that of the samples."""
    log: bool = False
    smooth: bool = False
    """Whether a line may join its values."""
    digits: int = 4
    centred: bool = False
    """Whether it is for the window's centre."""

    def unit_in(self, track: Track) -> str:
        if self.unit.startswith("Hz") and track.layout.time_unit == "samples":
            return ""
        return self.unit.format(track.unit) if track.unit or "{" not in self.unit else ""


_CENTRED = partial(Quantity, smooth=True, digits=7, centred=True)

QUANTITIES = {
    "rms": _CENTRED("RMS magnitude", "RMS", "Latest RMS", "{0}"),
    "angle_deg": _CENTRED("Angle", "Angle", "Latest angle", "degrees", smooth=False, digits=5),
    "frequency": _CENTRED("Frequency", "Frequency", "Latest frequency", "Hz"),
    "centre_frequency": _CENTRED("Frequency", "Cycles per unit of time", "Latest frequency"),
    "rocof": _CENTRED("Rate of change of frequency", "ROCOF", "Latest ROCOF", "Hz/s", digits=3),
    "penalty": Quantity("Penalty λ", "λ", "Latest λ", log=True, smooth=True),
    "loading": Quantity("Diagonal loading λ", "λ", "Latest loading", "{0}²", True, True),
    "window": Quantity("Chosen window", "Window", "Latest window", "samples", log=True),
    "rank": Quantity("Shared components in use", "Components", "Shared components in use"),
    "slope": Quantity("Trend", "Slope, per unit of time", "Latest slope", smooth=True),
    "bearing": Quantity("Bearing", "From north, clockwise", "Latest bearing", "degrees"),
    "speed": Quantity("Wave speed", "Speed", "Latest speed", "position units/s"),
    "coherence": Quantity("Coherence", "Share of the power"),
}


def _places(track: Track, rows: TimedRows) -> tuple[Array, Axis]:
    """Where along the x axis the rows stand."""
    if "range" in rows:
        return rows["index"], Axis("Range cell, counted through the cubes")
    return rows["time"], track.time_axis


def beam_view(track: Track) -> Iterator[View]:
    rows = track.whole
    if np.ndim(rows.rows.get("amplitudes", 0)) != 1:
        return
    x, axis = _places(track, rows)
    output = decibels(np.abs(rows["amplitudes"]) ** 2)
    series = [Series("output", x, output)]
    if "amplitude_std" in rows:
        series.append(Series("noise level", x, decibels(rows["amplitude_std"] ** 2), GREY))
    if "threshold" in rows:
        level = decibels(rows["threshold"] ** 2)
        series.append(Series("threshold", x, level, COLOURS[1], "dashes"))
    series = [rows.broken(line) for line in series]
    if "detected" in rows:
        series.append(Series("detected", x, output, RED, "points")[rows["detected"] > 0])
    yield View("beam", "Beam output", axis, Axis(power_label(track.unit)), series)


def quantity_views(track: Track) -> Iterator[View]:
    """Also of the fields that a node of the user's own has added."""
    own = [name for name in track.whole.rows if name not in _DRAWN_ELSEWHERE]
    for name, quantity in ({n: Quantity(n, n, smooth=True) for n in own} | QUANTITIES).items():
        if name not in track.whole:
            continue
        # A nearly empty window sends λ to the ends of its range, many decades away.
        rows = track.whole.settled() if quantity.log or quantity.centred else track.whole
        x, axis = _places(track, rows)
        x = rows.fitted_time if quantity.centred else x
        columns = rows[name].real.reshape(len(rows), -1).T
        series = []
        for k, values in enumerate(columns[: len(COLOURS)]):
            label = f"#{k + 1}" if len(columns) > 1 else ""
            line = Series(label, x, values, COLOURS[k], "line" if quantity.smooth else "dots")
            series.append(rows.broken(line))
        log = quantity.log and bool((columns > 0).any())
        y = Axis(labelled(quantity.label, quantity.unit_in(track)), log)
        yield View(name, quantity.title, axis, y, series)
