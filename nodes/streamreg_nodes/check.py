"""Vetting a whole pipeline before anything starts."""

from pathlib import Path
from typing import Any

from streamreg_nodes.config import Graph
from streamreg_nodes.kinds import node_class
from streamreg_nodes.kinds.base import Node
from streamreg_nodes.runtime.addresses import address_of
from streamreg_nodes.wire.messages import Stream


def build(graph: Graph, name: str, inputs: dict[str, Stream]) -> Node[Any]:
    """The node, ready to open, or a ConfigError."""
    settings = graph.settings(name)
    kind = node_class(settings.kind)
    for port, stream in inputs.items():
        if stream.type not in kind.ports[port]:
            takes = " or ".join(kind.ports[port])
            raise graph.error(
                name, f"{port} takes {takes}, but {graph.inputs(name)[port]!r} gives {stream.type}"
            )
    try:
        return kind(settings, inputs)
    except ValueError as error:
        raise graph.error(name, str(error)) from None


def check_places(graph: Graph, names: list[str], overwrite: bool) -> None:
    """Refuse addresses and files that clash, or whose use would destroy something."""
    settings = {name: graph.settings(name) for name in graph.nodes}
    users: dict[Path | str, str] = {p.resolve(): n for n in settings for p in settings[n].reads()}
    for name in graph.nodes:
        places: list[Path | str] = [
            address_of(graph, name),
            *(p.resolve() for p in settings[name].writes()),
        ]
        for place in places:
            key = "path" if isinstance(place, Path) else "address"
            if users.setdefault(place, name) != name:
                raise graph.error(name, f"{key} {place} is also used by node {users[place]!r}")
    for name in names:
        for path in settings[name].writes():
            if path.exists() and not overwrite:
                raise graph.error(name, f"path {path} exists; pass --overwrite to replace it")


def check(graph: Graph, overwrite: bool) -> None:
    """Build every node without opening it, so that each sees the streams it will be given."""
    for name in graph.nodes:
        graph.settings(name)
    outputs: dict[str, Stream | None] = {}
    for name in graph.order():
        inputs = {}
        for port, source in graph.inputs(name).items():
            if (stream := outputs[source]) is None:
                raise graph.error(name, f"{port} {source!r} has no output to give")
            inputs[port] = stream
        outputs[name] = build(graph, name, inputs).output
    for name, output in outputs.items():
        if output and not graph.consumers(name):
            raise graph.error(name, "its output would be lost: make it the input of another node")
    check_places(graph, list(graph.nodes), overwrite)
