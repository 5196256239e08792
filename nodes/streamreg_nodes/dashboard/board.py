"""What is known of a running pipeline."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamreg.views.flags import plain_flags
from streamreg_nodes.dashboard.health import PipelineHealth
from streamreg_nodes.dashboard.snapshot import Held, Snapshot, channel_names
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.runtime.pulse import Pulse
from streamreg_nodes.runtime.recent import Recent
from streamreg_nodes.wire.messages import Stream

_JOBS = {
    "beamformer": "applies the weights to each snapshot",
    "bearing": "finds where waves come from",
    "covariance": "learns the interference",
    "cube": "reads radar cubes",
    "file": "saves its input",
    "forecast": "forecasts the signal",
    "freeze": "keeps the last weights",
    "gnuradio": "sends to GNU Radio",
    "live": "receives a live feed",
    "loading": "picks the loading, and makes weights",
    "merge": "joins the shards",
    "mqtt": "sends to a broker",
    "publish": "sends to subscribers",
    "replay": "reads a recording",
    "resample": "shifts and decimates",
    "ridge": "regresses on the other channels",
    "simulate": "makes a simulated signal",
    "sinusoids": "tracks tones",
    "split": "takes a share of the channels",
    "stdout": "prints its input",
    "wideband": "listens in one direction",
}
_ARRAY_KINDS = ("beamformer", "bearing", "covariance", "freeze", "loading")


class Board:
    """`notes` say what nodes do, by their names; under "" is what the whole is about."""

    def __init__(self, graph: Graph, title: str, notes: Mapping[str, str] | None = None) -> None:
        self._graph = graph
        self._title = title
        self._notes = notes or {}
        self.streams: dict[str, Recent] = {}
        self.health = PipelineHealth()

    def add_stream(self, name: str, stream: Stream) -> Recent:
        """Where to put the blocks of a node's output."""
        self.streams[name] = Recent(stream)
        return self.streams[name]

    def follow(self, pipeline: Inline) -> None:
        """Watch all the nodes of a pipeline in this thread, whose blocks need no copying."""
        for name in pipeline.graph.nodes:
            is_sink = not pipeline.graph.readers(name)
            shown = pipeline.graph.inputs(name)["input"] if is_sink else name
            stream = pipeline.output(shown)
            pulse = Pulse(stream, is_sink, pipeline.node(name).health)
            self.health.pulses[name] = pulse
            pipeline.watch(shown, pulse.see)
            if not is_sink:
                pipeline.watch(name, self.add_stream(name, stream).see)

    def _graph_now(self) -> Graph:
        """A command's graph grows while the page is up."""
        return replace(self._graph, nodes=self._graph.nodes.copy())

    def snapshot(self) -> Snapshot:
        streams = self.streams.copy().items()
        held = {name: Held(recent.stream, recent.blocks()) for name, recent in streams}
        return Snapshot(self._graph_now(), held)

    def report(self) -> dict[str, Any]:
        """The state, and each node after its inputs. Settings may hold secrets, and stay here."""
        graph = self._graph_now()
        over = self.health.outcome is not None
        vitals = self.health.of_nodes(graph.order())
        nodes = []
        for name, own in vitals.items():
            kind = graph.nodes[name]["kind"]
            flags = plain_flags(own.status, kind in _ARRAY_KINDS)
            if name in self.streams and len(channel_names(self.streams[name].stream)) > 1:
                flags = [flag._replace(words=f"in some channels, {flag.words}") for flag in flags]
            node = own._asdict() | {
                "name": name,
                "kind": kind,
                "job": self._notes.get(name) or _JOBS.get(kind, ""),
                "inputs": list(graph.inputs(name).values()),
                "has_views": bool(graph.readers(name)),
                "flags": [flag._asdict() for flag in flags],
            }
            nodes.append(node)
        overall = self.health.overall(vitals)
        return {
            "title": self._title,
            "about": self._notes.get("", ""),
            "state": overall.state,
            "reason": overall.reason,
            "over": over,
            "nodes": nodes,
        }
