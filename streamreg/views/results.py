"""All the views that a channel of results can give."""

from collections.abc import Iterator

import numpy as np

from streamreg.core.status import Status
from streamreg.views.amplitudes import amplitude_views
from streamreg.views.forecasts import forecast_views
from streamreg.views.track import Track
from streamreg.views.view import Series, View

_OVER_TIME = {
    "penalty": ("Penalty λ", "λ", True),
    "loading": ("Diagonal loading λ", "λ (input units²)", True),
    "window": ("Chosen window", "Window (samples)", True),
    "bearing": ("Bearing", "From north, clockwise (degrees)", False),
    "speed": ("Wave speed", "Speed (position units/s)", False),
    "coherence": ("Coherence", "Share of the power", False),
}


def _over_time(track: Track) -> Iterator[View]:
    size, label = track.clock.time(time := track.rows["time"])
    if "range" in track.rows:
        size = 1
        label = "Range cell, counted through the cubes"
        time = track.rows["index"]
    for name, (title, y_label, log) in _OVER_TIME.items():
        if name not in track.rows:
            continue
        values = track.rows[name]
        if log:
            # A nearly empty window sends λ to the ends of its range, many decades away.
            full = track.rows["status"] & Status.FILLING == 0
            values = np.where(full | (full.sum() < 2), values, np.nan)
        series = Series("", time / size, values, style="line" if "λ" in title else "dots")
        yield View(name, title, label, y_label, [series], log_y=log and bool((values > 0).any()))


def result_views(track: Track) -> list[View]:
    if not len(track.rows["index"]):
        return []
    # Values near the ends of the floating-point range are drawn as gaps.
    with np.errstate(all="ignore"):
        views = [*forecast_views(track), *amplitude_views(track), *_over_time(track)]
    return [view for view in views if not view.is_blank()]
