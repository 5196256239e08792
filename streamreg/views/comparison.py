"""Several estimates of one signal, on the same plots."""

from dataclasses import replace

import numpy as np

from streamreg.views.forecasts import error_view, forecast_view
from streamreg.views.quantities import beam_view
from streamreg.views.track import Track
from streamreg.views.view import COLOURS, View


def _overlaid(views: dict[str, View], own: int) -> View:
    """The first view with each one's own series, which is at that place, under its name."""
    first = next(iter(views.values()))
    shared = first.series[:own] if own else []
    lines = [
        replace(view.series[own], name=name, colour=colour, spread=None)
        for (name, view), colour in zip(views.items(), COLOURS[len(views) - 1 :: -1], strict=False)
    ]
    title = f"{first.title}, side by side"
    return replace(first, key=f"compared {first.key}", title=title, series=shared + lines)


def compared_views(tracks: dict[str, Track]) -> list[View]:
    """`tracks` are by the name of the node that made them."""
    tracks = dict([item for item in tracks.items() if item[1].count][: len(COLOURS)])
    if len(tracks) < 2:
        return []
    with np.errstate(all="ignore"):
        beams = {name: view for name, track in tracks.items() for view in beam_view(track)}
        if len(beams) == len(tracks):
            return [_overlaid(beams, 0)]
        if not all("prediction" in track.latest for track in tracks.values()):
            return []
        forecasts = {name: forecast_view(track) for name, track in tracks.items()}
        errors = {name: error_view(track) for name, track in tracks.items()}
    kinds = [views for views in (forecasts, errors) if all(view.series for view in views.values())]
    return [_overlaid(views, -1) for views in kinds]
