"""What is known of a pipeline from its streams, and the views of each node."""

from collections.abc import Iterator
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from streamreg.core.types import Array
from streamreg.simulate import StapClutter
from streamreg.views.arrays import eigenvalue_view, pattern_view
from streamreg.views.forecasts import signal_view
from streamreg.views.results import result_views
from streamreg.views.track import Clock, Signal, Track
from streamreg.views.view import View
from streamreg_nodes.dashboard.criteria import current_criterion
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime.recent import LIVE, PROGRESS, Reach, Recent
from streamreg_nodes.wire.messages import Stream


def _clock(stream: Stream) -> Clock:
    return Clock("s" if stream.rated else "samples", stream.start_time)


class Board:
    def __init__(self, nodes: dict[str, dict[str, Any]], reach: Reach = LIVE) -> None:
        self._graph = Graph(Path(), nodes)
        self._reach = reach
        self.streams: dict[str, Recent] = {}

    def follow(self, name: str, stream: Stream) -> Recent:
        """Where to put the blocks of a node's output, or of a sink's input."""
        self.streams[name] = Recent(stream, self._reach if self._graph.readers(name) else PROGRESS)
        return self.streams[name]

    def nodes(self) -> list[dict[str, Any]]:
        """The graph, each node after its inputs. Settings stay here, for they may hold secrets."""
        nodes = []
        for name in self._graph.order():
            recent = self.streams.get(name)
            inputs = list(self._graph.inputs(name).values())
            node = {"name": name, "kind": self._graph.nodes[name]["kind"], "inputs": inputs}
            node |= recent.health() if recent else {"state": "waiting"}
            if recent and self._graph.readers(name):
                node |= {"type": recent.stream.type, "channels": self.channels(name)}
            nodes.append(node)
        return nodes

    def ended(self) -> bool:
        return all(node["state"] == "ended" for node in self.nodes())

    def channels(self, name: str) -> list[str]:
        stream = self.streams[name].stream
        if stream.type == "weights":
            return [str(k + 1) for targets in stream.details["shape"][:-1] for k in range(targets)]
        return [] if stream.type == "covariance" else stream.channels

    def views(self, name: str, channel: int = 0) -> list[View]:
        recent = self.streams[name]
        if recent.stream.type == "covariance":
            return list(self._eigenvalues(name))
        if not (rows := recent.table(channel)):
            return []
        clock = _clock(recent.stream)
        details = recent.stream.details
        if recent.stream.type == "samples":
            shown = slice(-self._reach.estimates, None)
            signal = Signal(*(rows[key][shown] for key in ("index", "time", "samples")))
            return [signal_view(signal, clock)]
        if recent.stream.type == "weights":
            return [*result_views(Track(rows, clock)), *self._array(name, channel)]
        source = self._source(name)
        signal_ = self._signal(name, source, channel) if source and "prediction" in rows else None
        axes = (details.get(key, ()) for key in ("frequencies", "regressors", "horizons"))
        frequencies, regressors, horizons = axes
        track = Track(rows, clock, frequencies, regressors, horizons, signal_)
        views = result_views(track)
        if source and signal_:
            views += current_criterion(self._graph, name, track, source, channel)
        if (weights := self._graph.inputs(name).get("weights")) in self.streams:
            views += self._array(str(weights), channel)
        return views

    def _source(self, name: str) -> Recent | None:
        """The samples behind a node's estimates. For merged shards, those before the split."""
        channels = self.channels(name)
        merged = self._graph.nodes[name]["kind"] == "merge"
        for recent in map(self.streams.get, self._upstream(name)):
            if not recent or (
                recent.stream.type == "samples"
                and (not merged or recent.stream.channels == channels)
            ):
                return recent
        return None

    def _signal(self, name: str, source: Recent, channel: int) -> Signal | None:
        """The channel of a node's input that it predicts."""
        if (target := self._graph.nodes[name].get("target")) is not None:
            target = target[channel] if isinstance(target, list) else target
            channel = (
                source.stream.channels.index(target) if isinstance(target, str) else target - 1
            )
        rows = source.table(channel)
        return Signal(rows["index"], rows["time"], rows["samples"] * 1.0) if rows else None

    def _upstream(self, name: str) -> Iterator[str]:
        yield name
        if source := self._graph.inputs(name).get("input"):
            yield from self._upstream(source)

    def _eigenvalues(
        self, name: str, index: float = np.inf, loading: float | None = None
    ) -> Iterator[View]:
        """Of the report that is nearest to `index`."""
        reports = [block.arrays for block in self.streams[name].blocks()][::-1]
        if reports := [report for report in reports if len(report["eigenvalues"])]:
            nearest = min(reports, key=lambda report: abs(report["index"][0] - index))
            yield eigenvalue_view(nearest["eigenvalues"], loading)

    def _array(self, name: str, target: int) -> Iterator[View]:
        """The views of the latest weights that a node has given."""
        latest: dict[str, Array] = {}
        for block in reversed(self.streams[name].blocks()):
            if np.isfinite(block.arrays["weights"][-1]).all():
                latest = {key: rows[-1] for key, rows in block.arrays.items()}
                break
        else:
            return
        # Frozen weights are numbered -1, and come from the last covariance.
        index = float(latest["index"]) if latest["index"] >= 0 else np.inf
        weights = np.atleast_2d(latest["weights"])[target]
        loading = latest["loading"].flat[target]
        settings: dict[str, Any] = {}
        for other in self._upstream(name):
            settings = self._graph.nodes[other] | settings
            if other in self.streams and self.streams[other].stream.type == "covariance":
                yield from self._eigenvalues(other, index, float(loading))
        pulses = settings.get("pulses")
        if settings.get("scene") == "stap":
            pulses = pulses or signature(StapClutter).parameters["pulses"].default
        spacing = settings.get("spacing", 0.5) if "angle" in settings else None
        yield pattern_view(weights, spacing, pulses if pulses != 1 else None)
