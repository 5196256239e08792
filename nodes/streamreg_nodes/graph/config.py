"""A pipeline's description: read from TOML, with every key and connection checked."""

import tomllib
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from streamreg.core.spelling import suggest
from streamreg_nodes.errors import ConfigError, OwnNodeError
from streamreg_nodes.graph.kinds import KINDS, is_own, node_class, suggest_kind
from streamreg_nodes.graph.node import BaseNode, NodeSettings
from streamreg_nodes.graph.own.versions import version
from streamreg_nodes.graph.refusals import explain

PORTS = ("input", "weights", "rest")
"""Every key that names another node. Known here so that wiring needs no kind imported."""
_MOST_SHARDS = 256


@dataclass(frozen=True)
class Graph:
    path: Path
    """Relative paths start in its folder, and the pipeline's sockets are named after it."""
    nodes: dict[str, dict[str, Any]]
    written: bool = True
    """False if a command made it, so that messages have no file or node to name."""
    run_keys: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """Public and secret keys that are never stored, for the nodes whose `keys` is ""."""
    versions: dict[str, str | None] = field(default_factory=dict)
    """Of the code of each own kind, as it was when the config was read."""

    def inputs(self, name: str) -> dict[str, str]:
        """The node that feeds each of a node's ports."""
        table = self.nodes[name]
        ports = ["input"] if is_own(table.get("kind")) else PORTS
        return {port: table[port] for port in ports if isinstance(table.get(port), str)}

    def consumers(self, name: str) -> list[str]:
        """The ports that a node feeds, as "node.port"."""
        return [
            f"{other}.{port}"
            for other in self.nodes
            for port, source in self.inputs(other).items()
            if source == name
        ]

    def readers(self, name: str) -> list[str]:
        """The nodes that a node feeds."""
        return [other for other in self.nodes if name in self.inputs(other).values()]

    def processes(self) -> list[list[str]]:
        groups: dict[tuple[bool, str], list[str]] = {}
        for name, table in self.nodes.items():
            groups.setdefault(("process" in table, table.get("process", name)), []).append(name)
        return list(groups.values())

    def order(self) -> list[str]:
        """The nodes, each after those that feed it."""
        try:
            sources = {name: self.inputs(name).values() for name in self.nodes}
            return list(TopologicalSorter(sources).static_order())
        except CycleError as error:
            loop = error.args[1]
            raise self.error(loop[0], f"input makes a loop: {' → '.join(loop)}") from None

    def depth(self, name: str) -> int:
        """The most links between a node and any of its sources."""
        depths: dict[str, int] = {}
        for node in self.order():
            depths[node] = max((depths[each] + 1 for each in self.inputs(node).values()), default=0)
        return depths[name]

    def kind(self, name: str) -> type[BaseNode[Any]]:
        table = self.nodes[name]
        if "kind" not in table:
            typo = get_close_matches("kind", list(table), n=1)
            problem = (
                f"there is no key {typo[0]!r}; did you mean 'kind'?" if typo else "kind is missing"
            )
            raise self.error(name, f"{problem} (kinds: {', '.join(KINDS)})")
        if is_own(table["kind"]):
            from streamreg_nodes.graph.own.kind import own_kind

            try:
                return own_kind(table["kind"], self.path.parent)
            except (ValueError, OwnNodeError) as error:
                raise self.error(name, str(error)) from None
        if table["kind"] not in KINDS:
            choices = suggest_kind(table["kind"])
            raise self.error(name, f"kind {table['kind']!r} is unknown; {choices}")
        return node_class(table["kind"])

    def settings(self, name: str) -> NodeSettings:
        model = self.kind(name).settings_class
        try:
            return model.model_validate(self.nodes[name], context={"folder": self.path.parent})
        except ValidationError as error:
            raise self.error(name, explain(error, model)) from None

    def require(self, name: str) -> None:
        if name not in self.nodes:
            raise ConfigError(
                f"{self.path}: there is no node {name!r}; {suggest(name, self.nodes)}"
            )

    def error(self, name: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}: node {name!r}: {problem}" if self.written else problem)


def with_shards(graph: Graph) -> Graph:
    """Replace each node that has `shards` by that many replicas, and merges that take its name."""
    nodes: dict[str, dict[str, Any]] = {}
    for name, table in graph.nodes.items():
        table = dict(table)
        count = table.pop("shards", 1)
        if type(count) is not int or not 1 <= count <= _MOST_SHARDS:
            raise graph.error(
                name, f"shards must be a whole number from 1 to {_MOST_SHARDS}, not {count!r}"
            )
        if count == 1:
            nodes[name] = table
            continue
        settings = Graph(graph.path, {name: table}).settings(name)
        if not graph.kind(name).by_channel:
            raise graph.error(name, f"shards does not apply: {settings.kind} mixes its channels")
        nodes |= _shards(name, table, count)
    return Graph(graph.path, nodes)


def _shards(name: str, table: dict[str, Any], count: int) -> dict[str, dict[str, Any]]:
    """A split and a replica for each shard, and a chain of merges from the last to the first."""
    nodes: dict[str, dict[str, Any]] = {}
    served: dict[str, Any] = {
        key: table.pop(key) for key in ("address", "keys", "allow") if key in table
    }
    shared: dict[str, Any] = {
        key: table[key] for key in ("credit", "checkpoint_seconds") if key in table
    }
    rest = f"{name}/{count}"
    for part in range(count, 0, -1):
        replica = f"{name}/{part}"
        split = {"kind": "split", "input": table["input"], "part": part, "parts": count}
        nodes[f"{replica}/split"] = {**split, **shared, "process": replica}
        nodes[replica] = {**table, "input": f"{replica}/split", "process": replica}
        if part < count:
            merge = {"kind": "merge", "input": replica, "rest": rest, **shared}
            rest = f"{replica}/merge" if part > 1 else name
            nodes[rest] = {**merge, "process": table.get("process", f"{name}/merge")}
    nodes[name] |= served
    return nodes


def load(path: Path) -> Graph:
    """Read a config, and check its shape. The nodes' own keys are checked by `Graph.settings`."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not TOML in UTF-8: {error}") from None
    for key in document:
        if key != "nodes":
            raise ConfigError(f"{path}: there is no section {key!r}; {suggest(key, ['nodes'])}")
    nodes = document.get("nodes")
    if not (nodes and isinstance(nodes, dict) and all(isinstance(t, dict) for t in nodes.values())):
        raise ConfigError(f"{path}: each node must be a table with a heading like [nodes.radio]")
    graph = Graph(path.absolute(), nodes)
    for name in nodes:
        for port, source in graph.inputs(name).items():
            if source not in nodes:
                others = (other for other in nodes if other != name)
                raise graph.error(
                    name, f"{port} {source!r} is not a node; {suggest(source, others)}"
                )
    kinds = {table["kind"] for table in nodes.values() if is_own(table.get("kind"))}
    versions = {kind: version(kind, graph.path.parent) for kind in kinds}
    return replace(with_shards(graph), versions=versions)
