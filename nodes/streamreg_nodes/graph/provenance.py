"""Noting in a stream what the node that made it has done, so that results can tell."""

from dataclasses import replace
from typing import Any

from streamreg_nodes.graph.config import Graph
from streamreg_nodes.graph.node import ConsumerSettings
from streamreg_nodes.wire.messages import Stream

WITH_CRITERION = ("sinusoids", "ridge")
"""The kinds whose criterion can be drawn from their settings and their samples."""
_PASSING = ("split", "merge")
_PLUMBING = set(ConsumerSettings.model_fields) - {"kind"}


def traced(graph: Graph, producer: str, stream: Stream) -> Stream:
    """A node's output. Only the library's own settings are noted: others may hold secrets."""
    table = graph.nodes[producer]
    kind = table["kind"]
    if stream.type == "samples" and graph.inputs(producer) and kind not in _PASSING:
        return replace(stream, provenance=stream.provenance | {"changed_by": kind})
    if kind in WITH_CRITERION:
        settings = {key: value for key, value in table.items() if key not in _PLUMBING}
        if "window" in stream.details:
            settings["window"] = stream.details["window"]
        return replace(stream, provenance=stream.provenance | {"estimator": settings})
    return stream


def seasons_of(node: object) -> list[int] | None:
    """The periods that a node forecasts with by now. None if it does without seasons."""
    estimator: Any = getattr(node, "estimator", None)
    return estimator.periods if getattr(estimator, "season_periods", ()) else None
