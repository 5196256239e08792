"""Vetting a whole pipeline before anything starts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamreg.core import checks
from streamreg.io import limits
from streamreg_nodes.errors import OwnNodeError
from streamreg_nodes.graph.addresses import address_of
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.graph.node import BaseNode
from streamreg_nodes.wire.messages import Stream

UNREAD = "its output would be lost: make it the input of another node"


def build(graph: Graph, name: str, inputs: dict[str, Stream]) -> BaseNode[Any]:
    """The node, ready to open, or a ConfigError."""
    settings = graph.settings(name)
    kind = graph.kind(name)
    for port, stream in inputs.items():
        if stream.type not in kind.ports[port]:
            takes = " or ".join(kind.ports[port])
            raise graph.error(
                name, f"{port} takes {takes}, but {graph.inputs(name)[port]!r} gives {stream.type}"
            )
        uneven = stream.uneven and not stream.follows
        if uneven and stream.type == "samples" and not kind.takes_times:
            raise graph.error(
                name,
                f"the times of {graph.inputs(name)[port]!r} are uneven, which {settings.kind} "
                "cannot use; to take the rows as even, pass --time none and --sample-rate",
            )
    try:
        if isinstance(window := vars(settings).get("window"), int):
            channels = max([1, *(len(stream.channels) for stream in inputs.values())])
            most = limits.WINDOW_BYTES // (limits.SAMPLE_BYTES * channels)
            checks.whole(
                f"on {channels} channels, window" if channels > 1 else "window", window, -most, most
            )
        node = kind(settings, inputs)
        node.place(name, graph.nodes)
        return node
    except (ValueError, OwnNodeError) as error:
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
    if not overwrite:
        for name in names:
            check_outputs_are_new(graph, name)


def check_outputs_are_new(graph: Graph, name: str) -> None:
    for path in graph.settings(name).writes():
        if path.exists():
            raise graph.error(name, f"path {path} exists; pass --overwrite to replace it")


def check_keys(graph: Graph, names: Iterable[str]) -> None:
    """As far as they can be judged without the nodes' inputs."""
    for name in names:
        settings = graph.settings(name)
        try:
            graph.kind(name).vet(settings)
        except ValueError as error:
            raise graph.error(name, str(error)) from None


def check(graph: Graph) -> None:
    """Build every node without opening it, so that each sees the streams it will be given."""
    check_keys(graph, graph.nodes)
    outputs: dict[str, Stream | None] = {}
    # What follows a live feed or an own node can be built only once that has said what it gives.
    unknown: set[str] = set()
    unread: list[str] = []
    for name in graph.order():
        if unknown & set(graph.inputs(name).values()):
            unknown.add(name)
            continue
        inputs = {}
        for port, source in graph.inputs(name).items():
            if (stream := outputs[source]) is None:
                raise graph.error(name, f"{port} {source!r} has no output to give")
            inputs[port] = stream
        node = build(graph, name, inputs)
        outputs[name] = None if node.described_on_open else node.output
        if node.described_on_open or node.described_by_step:
            unknown.add(name)
        if (node.output or node.described_on_open) and not graph.consumers(name):
            unread.append(name)
    if unread:
        raise graph.error(unread[0], UNREAD)
    check_places(graph, [], overwrite=False)
