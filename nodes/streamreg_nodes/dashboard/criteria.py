"""The criterion behind a node's latest λ, worked out again from the samples that it saw.

So an estimator does nothing for a curve, and it costs nothing while nobody looks.
"""

from typing import Any

import numpy as np

import streamreg
from streamreg import Status
from streamreg.views.criterion import criterion_view, tone_curve
from streamreg.views.track import Track
from streamreg.views.view import View
from streamreg_nodes.graph.check import build
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime.recent import Recent
from streamreg_nodes.wire.messages import Block

_LARGEST_DESIGN = 2**21  # rows × columns
_MEMORIES = 20  # after which forgetting has left nothing that would show


def current_criterion(
    graph: Graph, name: str, track: Track, source: Recent, channel: int
) -> list[View]:
    """One view, or none: the node has no single criterion, or its window is not all at hand."""
    table = graph.nodes[name]
    rows = track.rows
    signal = track.signal
    if table["kind"] not in ("sinusoids", "ridge") or signal is None:
        return []
    usable = np.isfinite(rows["penalty"]) & (rows["index"] <= signal.index[-1])
    if not usable.any():
        return []
    row = {key: values[usable.nonzero()[0][-1]] for key, values in rows.items()}
    given = table.get("penalty", "auto")
    rule = given if isinstance(given, str) and given != "auto" else "ml"
    if table["kind"] == "sinusoids" and rule == "forward":
        rule = "ml"
    if table["kind"] == "sinusoids":
        reach = table.get("window") or streamreg.SinusoidTracker([0.0]).window
    elif forgetting := table.get("forgetting"):
        reach = _MEMORIES / (1 - forgetting) if forgetting < 1 else np.inf
    else:
        reach = row.get("window") or table.get("window") or streamreg.WindowRidge().window
        reach += table.get("taps", 1) - 1
    first = max(row["index"] + 1 - reach, 0)
    inside = (signal.index >= first) & (signal.index <= row["index"])
    if signal.index[0] > first or inside.sum() * len(row["amplitudes"]) > _LARGEST_DESIGN:
        return []
    try:
        if table["kind"] == "sinusoids":
            tones = np.asarray(row.get("frequencies", track.frequencies))
            cycles = np.outer(signal.time[inside] - row["time"], tones[np.isfinite(tones)])
            curve = tone_curve(rule, cycles, signal.values[inside])
        else:
            curve = _refitted(graph, name, row, source, int(first)).curve(rule, target=channel)
    except ValueError:
        # The window holds no samples, or no tones have been found.
        return []
    why = ", by forecast errors" if row["status"] & Status.FORWARD else ""
    return [criterion_view(rule, curve, float(row["penalty"]), why)]


def _refitted(
    graph: Graph, name: str, row: dict[str, Any], source: Recent, first: int
) -> "streamreg.WindowRidge":
    """A twin of a `ridge` node's estimator, given only the rows that count."""
    stop = int(row["index"]) + 1
    changes: dict[str, Any] = {"hop": stop, "metrics": [], "drift": None}
    changes |= {"window": int(row["window"])} if "window" in row else {}
    twin = Graph(graph.path, {name: graph.nodes[name] | changes})
    node = build(twin, name, {"input": source.stream})
    for block in source.blocks():
        if block.stop > first and block.start < stop:
            samples = block.arrays["samples"][max(first - block.start, 0) : stop - block.start]
            list(node.step("input", Block(min(block.stop, stop), {"samples": samples})))
    return streamreg.WindowRidge.from_state(node.get_state())
