"""The streams of a pipeline at one moment, and the pictures of each node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from streamreg.core.columns import numbered
from streamreg.core.types import Array
from streamreg.simulate import StapClutter
from streamreg.views.arrays import eigenvalue_view, pattern_view
from streamreg.views.comparison import compared_views
from streamreg.views.history import unit_of
from streamreg.views.results import Section
from streamreg.views.view import View
from streamreg_nodes.dashboard.gathering import Gathering, SampleGathering
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.graph.provenance import traced
from streamreg_nodes.runtime.recent import joined
from streamreg_nodes.wire.messages import Block, Stream


class Held(NamedTuple):
    stream: Stream
    blocks: list[Block]


def channel_names(stream: Stream) -> list[str]:
    """Those that can be shown. Weights have one for each target, if there are several."""
    if stream.type == "weights":
        return [name for targets in stream.details["shape"][:-1] for name in numbered(targets)]
    return [] if stream.type == "covariance" else stream.channels


def gathering_for(
    graph: Graph, name: str, stream: Stream, samples: Stream | None, channels: Sequence[int]
) -> Gathering:
    stream = traced(graph, name, replace(stream, channels=channel_names(stream)))
    return Gathering(stream.about({}), channels, samples)


@dataclass(frozen=True)
class Snapshot:
    graph: Graph
    held: dict[str, Held]

    def section(self, name: str, channel: int = 0) -> Section:
        stream, blocks = self.held[name]
        if not blocks:
            return Section()
        if stream.type == "covariance":
            return Section(views=list(self._eigenvalues(name)))
        if stream.type == "samples":
            signals = SampleGathering(stream, [channel], self.graph.settings(name).kind)
            for block in joined(blocks, stream):
                signals.see(block)
            return signals.sections()[0]
        gathering = self._gathered(name, channel)
        *shared, own = gathering.sections()
        tracks = {
            other: (gathering if other == name else self._gathered(other, channel)).tracks[channel]
            for other in self._rivals(name)
        }
        views = compared_views(tracks) + own.views + self.array_views(name, channel)
        return Section("", own.figures, views + [view for each in shared for view in each.views])

    def _gathered(self, name: str, channel: int) -> Gathering:
        stream, blocks = self.held[name]
        source = self._source(name)
        samples = source.stream if source else None
        gathering = gathering_for(self.graph, name, stream, samples, [channel])
        # Results first: a sample is kept only for the rows that are known to need it.
        for block in joined(blocks, stream):
            gathering.see_results(block)
        for block in joined(source.blocks, source.stream) if source else ():
            gathering.see_samples(block)
        return gathering

    def _rivals(self, name: str) -> list[str]:
        """The nodes that do the same job on the same samples, if there are several."""

        def job(other: str) -> tuple[object, ...]:
            table = self.graph.nodes[other]
            stream = self.held[other].stream
            aims = (stream.details.get(key) for key in ("horizons", "targets"))
            return table["kind"], table.get("input"), stream.type, stream.channels, *aims

        known = (other for other in self.graph.nodes if other in self.held)
        rivals = [other for other in known if self.graph.readers(other) and job(other) == job(name)]
        return rivals if len(rivals) > 1 and self.held[name].stream.type == "estimates" else []

    def _source(self, name: str) -> Held | None:
        """The samples behind a node's estimates. For merged shards, those before the split."""
        channels = self.held[name].stream.channels
        merged = self.graph.nodes[name]["kind"] == "merge"
        for held in map(self.held.get, self._upstream(name)):
            if not held:
                return None
            if held.stream.type == "samples" and (not merged or held.stream.channels == channels):
                return held
        return None

    def _upstream(self, name: str) -> Iterator[str]:
        yield name
        if source := self.graph.inputs(name).get("input"):
            yield from self._upstream(source)

    def _eigenvalues(
        self, name: str, index: float = np.inf, loading: float | None = None
    ) -> Iterator[View]:
        """Of the report that is nearest to `index`."""
        stream, blocks = self.held[name]
        if reports := [block.arrays for block in blocks[::-1] if len(block.arrays["eigenvalues"])]:
            nearest = min(reports, key=lambda report: abs(report["index"][0] - index))
            yield eigenvalue_view(nearest["eigenvalues"], unit_of(stream.layout(), 0), loading)

    def _weights_in_use(self, name: str, maker: str) -> dict[str, Array] | None:
        """The row that gave a node's latest output. Later ones may be waiting out a guard."""
        rows = [
            {key: values[k] for key, values in block.arrays.items()}
            for block in self.held[maker].blocks
            for k in range(len(block.arrays["index"]))
        ]
        rows = [row for row in rows[::-1] if np.isfinite(row["weights"]).all()]
        outputs = [block.arrays.get("loading", np.empty(0)) for block in self.held[name].blocks]
        for loadings in outputs[::-1]:
            if len(
                used := loadings[np.isfinite(loadings).all(axis=tuple(range(1, loadings.ndim)))]
            ):
                return next((row for row in rows if np.all(row["loading"] == used[-1])), None)
        return None

    def array_views(self, name: str, target: int) -> list[View]:
        """Of the weights that a node makes or applies, if it does either."""
        makes = self.held[name].stream.type == "weights"
        maker = name if makes else self.graph.inputs(name).get("weights", "")
        if maker not in self.held or not (latest := self._weights_in_use(name, maker)):
            return []
        # Frozen weights are numbered -1, and come from the last covariance.
        index = float(latest["index"]) if latest["index"] >= 0 else np.inf
        loading = float(latest["loading"].flat[target])
        views: list[View] = []
        settings: dict[str, Any] = {}
        for other in self._upstream(maker):
            settings = self.graph.nodes[other] | settings
            if other in self.held and self.held[other].stream.type == "covariance":
                views += self._eigenvalues(other, index, loading)
        pulses = settings.get("pulses")
        if settings.get("scene") == "stap":
            pulses = pulses or signature(StapClutter).parameters["pulses"].default
        spacing = settings.get("spacing", 0.5) if "angle" in settings else None
        weights = np.atleast_2d(latest["weights"])[target]
        return [*views, pattern_view(weights, spacing, pulses if pulses != 1 else None)]
