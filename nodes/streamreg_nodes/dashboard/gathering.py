"""From blocks of results and of their samples to the sections of a page or a report."""

from collections.abc import Sequence
from functools import cached_property

from streamreg.core.types import Array
from streamreg.io.about import About
from streamreg.views.forecasts import signal_view
from streamreg.views.history import ChannelHistory
from streamreg.views.results import RunHistory, Section, section_of
from streamreg.views.track import Track
from streamreg_nodes.dashboard.criteria import current_criterion
from streamreg_nodes.feeds.dating import dated_table
from streamreg_nodes.runtime.recent import Recent
from streamreg_nodes.wire.messages import Block, Stream

_CRITERION_BYTES = 2**23  # of the latest samples
_CLEANED = "Cleaned signal: the input less its tones"


def _timed(block: Block, sample_rate: float) -> tuple[Array, Array, Array]:
    """The index and time of a block's samples, and their values with a column for each channel."""
    table = block.table(sample_rate)
    samples = table["samples"]
    return table["index"], table["time"], samples if samples.ndim > 1 else samples[:, None]


class SampleGathering:
    """Some channels of a stream of samples."""

    def __init__(self, stream: Stream, channels: Sequence[int], kind: str) -> None:
        """`kind` is that of the node that gives them."""
        self._title = _CLEANED if kind == "sinusoids" else "Signal"
        self._stream = stream
        self._histories = {
            k: ChannelHistory(stream.layout(), k, stream.timing, True) for k in channels
        }

    def see(self, block: Block) -> None:
        if block.arrays:
            index, time, values = _timed(block, self._stream.sample_rate)
            for channel, history in self._histories.items():
                history.add_samples(index, time, values[:, channel])

    def sections(self) -> list[Section]:
        names = self._stream.channels
        return [
            Section(_heading(names, channel), views=list(signal_view(history.track(), self._title)))
            for channel, history in self._histories.items()
        ]


def _heading(names: Sequence[str], channel: int) -> str:
    return f"Channel {names[channel]}" if names else ""


class Gathering:
    """Some channels of one stream of results. `samples` describes what they were made from."""

    def __init__(self, about: About, channels: Sequence[int], samples: Stream | None) -> None:
        self._about = about
        self.seasons = about.provenance.seasons
        self._columns = _predicted_columns(about, samples) if samples else []
        self._samples = Recent(samples, _CRITERION_BYTES) if samples and self._columns else None
        self.run = RunHistory(about.layout, channels, about.timing, self._samples is not None)

    def see_samples(self, block: Block) -> None:
        if self._samples and block.arrays:
            self._samples.see(block)
            index, time, values = _timed(block, self._about.layout.sample_rate)
            self.run.add_samples(index, time, values[:, self._columns])

    def see_results(self, block: Block) -> None:
        if block.arrays:
            self.run.add_rows(dated_table(block, self._about.layout.sample_rate))

    @cached_property
    def tracks(self) -> dict[int, Track]:
        """Once all has been seen."""
        return {channel: history.track() for channel, history in self.run.histories.items()}

    def sections(self) -> list[Section]:
        """One for each channel, after one for what they share, if they share anything."""
        names = self._about.layout.channels or self._about.layout.targets
        names = names or _chosen_column(self._about)
        estimator = self._about.provenance.estimator
        window = (estimator or {}).get("window")
        sections = []
        for channel, track in self.tracks.items():
            section = section_of(track, _heading(names, channel), window, self.seasons)
            if estimator and self._samples and track.count:
                section.views += current_criterion(estimator, track, self._samples, channel)
            sections.append(section)
        shared = self.run.shared_views(next(iter(self.tracks.values())))
        return [Section("All channels", views=shared), *sections] if shared else sections


def _chosen_column(about: About) -> list[str]:
    """A single series has no name but the one that it was picked by."""
    known = about.provenance.input
    columns = known.options.get("columns", []) if known and about.layout.horizons else []
    return [str(column) for column in columns] if len(columns) == 1 else []


def _predicted_columns(about: About, samples: Stream) -> list[int]:
    """For each channel of the results, that of the samples. Empty if they predict none."""
    layout = about.layout
    if not layout.horizons:
        return []
    if layout.targets and set(layout.targets) <= set(samples.channels):
        return [samples.channels.index(name) for name in layout.targets]
    count = max(len(layout.channels), 1)
    return list(range(count)) if max(len(samples.channels), 1) == count else []
