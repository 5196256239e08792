"""The criterion behind a node's latest λ, worked out again from the samples that it saw.

So an estimator does nothing for a curve, and it costs nothing while nobody looks.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import streamreg
from streamreg import Status
from streamreg.views.criterion import criterion_view, tone_curve
from streamreg.views.track import Track
from streamreg.views.view import View
from streamreg_nodes.errors import ConfigError
from streamreg_nodes.graph.check import build
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.graph.provenance import WITH_CRITERION
from streamreg_nodes.runtime.recent import Recent
from streamreg_nodes.wire.messages import Block

if TYPE_CHECKING:
    from streamreg.selection.rules import Curve

_LARGEST_DESIGN = 2**21  # rows × columns
_OTHER_MODELS = ("tides", "prior_cov", "envelope", "taper")  # than the one that is refitted here
_MEMORIES = 20  # after which forgetting has left nothing that would show


def current_criterion(
    table: dict[str, Any], track: Track, source: Recent, channel: int
) -> list[View]:
    """One view, or none: the node has no single criterion, or its window is not all at hand.

    `table` has the node's kind and settings.
    """
    rows = track.latest
    blocks = source.blocks()
    if table.get("kind") not in WITH_CRITERION or "penalty" not in rows or not blocks:
        return []
    if any(table.get(key) for key in _OTHER_MODELS if table["kind"] == "sinusoids"):
        return []
    if not len(
        usable := np.flatnonzero(np.isfinite(rows["penalty"]) & (rows["index"] < blocks[-1].stop))
    ):
        return []
    row = {key: values[usable[-1]] for key, values in rows.rows.items()}
    count = min(_reach(table, row), row["index"] + 1)
    first = int(row["index"] + 1 - count)
    if blocks[0].start > first or count * len(row["amplitudes"]) > _LARGEST_DESIGN:
        return []
    given = table.get("penalty", "auto")
    rule = given if isinstance(given, str) else "ml"
    try:
        if table["kind"] == "sinusoids":
            rule = "ml" if rule in ("auto", "forward") else rule
            curve = _of_tones(rule, track, row, first)
        else:
            curve = _refitted(table, row, source, first).curve(rule, target=channel)
    except (ValueError, ConfigError):
        # The window holds no samples, no tones have been found, or the samples do not fit.
        return []
    # Only a tracker with a noise model has a second λ, and the curve knows nothing of that model.
    if "prediction_penalty" in row:
        view = criterion_view(rule, curve, float(row["penalty"]), ", by the noise model")
        return [replace(view, title=f"{view.title}, were the noise white")]
    why = ", by forecast errors" if row["status"] & Status.FORWARD else ""
    return [criterion_view(rule, curve, float(row["penalty"]), why)]


def _reach(table: dict[str, Any], row: dict[str, Any]) -> float:
    """How many samples count towards a row."""
    if table["kind"] == "sinusoids":
        return table.get("window", np.inf)
    if forgetting := table.get("forgetting"):
        return _MEMORIES / (1 - forgetting) if forgetting < 1 else np.inf
    window = row.get("window") or table.get("window") or streamreg.WindowRidge().window
    return window + table.get("taps", 1) - 1


def _of_tones(rule: str, track: Track, row: dict[str, Any], first: int) -> "Curve":
    signal = track.latest_signal
    if not len(signal) or (signal["index"][0] > max(first, track.signal["index"][0])):
        raise ValueError("the window's samples are not at hand")
    signal = signal.only((signal["index"] >= first) & (signal["index"] <= row["index"]))
    tones = np.asarray(row.get("frequencies", track.layout.frequencies))
    cycles = np.outer(signal["time"] - row["time"], tones[np.isfinite(tones)])
    return tone_curve(rule, cycles, signal["value"])


def _refitted(
    table: dict[str, Any], row: dict[str, Any], source: Recent, first: int
) -> "streamreg.WindowRidge":
    """A twin of a `ridge` node's estimator, given only the rows that count."""
    stop = int(row["index"]) + 1
    changes: dict[str, Any] = {"input": "samples", "hop": stop, "metrics": [], "drift": None}
    changes |= {"window": int(row["window"])} if "window" in row else {}
    node = build(Graph(Path(), {"twin": table | changes}), "twin", {"input": source.stream})
    for block in source.blocks():
        if block.stop > first and block.start < stop:
            samples = block.arrays["samples"][max(first - block.start, 0) : stop - block.start]
            list(node.step("input", Block(min(block.stop, stop), {"samples": samples})))
    return streamreg.WindowRidge.from_state(node.get_state())
