"""All the figures and views that results can give."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamreg.core import checks
from streamreg.core.columns import Layout
from streamreg.core.types import Array
from streamreg.io.about import Timing, channel_rows
from streamreg.views import components
from streamreg.views.amplitudes import amplitude_views
from streamreg.views.envelope import Rows, joined, part
from streamreg.views.figures import Figures, main_figures
from streamreg.views.forecasts import forecast_views, signal_view
from streamreg.views.history import ChannelHistory
from streamreg.views.noise import residual_view, spectrum_view
from streamreg.views.quantities import beam_view, quantity_views
from streamreg.views.track import TimedRows, Track
from streamreg.views.view import View, aligned


@dataclass
class Section:
    """What is shown of one channel, or of all together."""

    heading: str = ""
    figures: list[Figures] = field(default_factory=list)
    views: list[View] = field(default_factory=list)


def section_of(
    track: Track, heading: str = "", window: int | None = None, seasons: Sequence[int] | None = None
) -> Section:
    if not track.count:
        return Section(heading)
    # Values near the ends of the floating-point range are drawn as gaps.
    with np.errstate(all="ignore"):
        views = [*forecast_views(track), *beam_view(track), *amplitude_views(track)]
        views += [*signal_view(track), *residual_view(track), *spectrum_view(track, window)]
        views += quantity_views(track)
        figures = main_figures(track, seasons)
    rows = track.whole
    ends = rows["time"][[0, -1]] - np.array([(rows.hop - 1) * rows.step, 0])
    return Section(heading, figures, aligned([view for view in views if not view.is_blank()], ends))


class RunHistory:
    """Gathers some channels of a stream of results, with the samples that they predict."""

    def __init__(
        self, layout: Layout, channels: Sequence[int], timing: Timing, with_signal: bool
    ) -> None:
        self.layout = layout
        self.histories = {k: ChannelHistory(layout, k, timing, with_signal) for k in channels}
        self._all_channels: Rows = {}

    def add_samples(self, index: Array, time: Array, samples: Array) -> None:
        """`samples` has a column for each channel of the results."""
        for channel, history in self.histories.items():
            history.add_samples(index, time, samples[:, channel])
        if samples.shape[1] >= components.FEWEST_CHANNELS:
            last = slice(-components.SAMPLES, None)
            new = part({"index": index, "time": time, "value": samples}, last)
            present = checks.present(checks.numbers("samples", new["value"]))
            new = part(new, np.flatnonzero(present.any(axis=1)))
            self._all_channels = part(joined([self._all_channels, new]), last)

    def add_rows(self, rows: Rows) -> None:
        for channel, history in self.histories.items():
            history.add_rows(channel_rows(rows, self.layout, channel))

    def shared_views(self, track: Track) -> list[View]:
        """Of all the channels of a forecaster, given the track of any one."""
        if not (self._all_channels and "running_error" in track.latest):
            return []
        values = checks.numbers("samples", self._all_channels["value"])
        samples = TimedRows(self._all_channels | {"value": values}, track.latest.step)
        rank = int(track.latest["rank"][-1]) if "rank" in track.latest else 0
        with np.errstate(all="ignore"):
            return list(components.component_views(samples, track.clock, rank))
