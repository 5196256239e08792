"""What a node's results depend on, to tell which nodes an edit of the config affects."""

import hashlib
import json
from pathlib import Path
from typing import Any

from streamreg_nodes.graph.config import Graph

_PLACEMENT = ("process", "address", "credit", "keys", "allow", "checkpoint_seconds", "hang_seconds")
_TIMING = {
    "live": ("buffer_mb", "latency", "timeout", "duration", "block"),
    "publish": ("wait_for", "backlog"),
    "gnuradio": ("wait_for", "backlog"),
    "mqtt": ("backlog",),
}
"""With `_PLACEMENT` and a source's `pace`, the keys that change no result."""
_REPEATABLE_KINDS = ("replay", "simulate", "cube")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def of_keys(graph: Graph, name: str) -> dict[str, str]:
    """A digest of each key that matters. Its value may hold a password."""
    table = graph.nodes[name]
    free = {*_PLACEMENT, *_TIMING.get(table["kind"], ())}
    if not graph.inputs(name):
        free.add("pace")
    digests = {key: _digest(value)[:16] for key, value in table.items() if key not in free}
    if version := graph.versions.get(table["kind"]):
        digests["its code"] = version
    return digests


def lineages(graph: Graph) -> dict[str, str]:
    """For each node, a digest of its own keys and those of every node before it."""
    digests: dict[str, str] = {}
    for name in graph.order():
        sources = {port: digests[source] for port, source in graph.inputs(name).items()}
        digests[name] = _digest([name, of_keys(graph, name), sources])[:16]
    return digests


def downstream(graph: Graph, name: str) -> list[str]:
    """The nodes that this one feeds, directly or not."""
    reached = {name}
    for other in graph.order():
        if reached.intersection(graph.inputs(other).values()):
            reached.add(other)
    return sorted(reached - {name})


def can_repeat(graph: Graph, name: str) -> bool:
    """Whether all the node's sources can give their samples again, without waiting for a clock."""
    repeatable: dict[str, bool] = {}
    for other in graph.order():
        table = graph.nodes[other]
        if sources := graph.inputs(other).values():
            repeatable[other] = all(repeatable[source] for source in sources)
        else:
            repeatable[other] = (
                table["kind"] in _REPEATABLE_KINDS and table.get("pace", "max") == "max"
            )
    return repeatable[name]


def of_files(graph: Graph, name: str) -> dict[str, str]:
    """The size and time of each file that the node reads."""
    marks: dict[str, str] = {}
    for path in filter(Path.is_file, graph.settings(name).reads()):
        # Files in different folders may share a name.
        label = str(path) if path.name in marks else path.name
        marks[label] = f"{path.stat().st_size} {path.stat().st_mtime_ns}"
    return marks


def of_whole_config(graph: Graph) -> str:
    """All that a checkpoint of release 0.1.0 knows of the settings."""
    free = (*_PLACEMENT, "pace", "wait_for")
    return _digest(
        {
            name: {key: value for key, value in table.items() if key not in free}
            for name, table in graph.nodes.items()
        }
    )
