"""Finding a kind of node by its name in a config."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from streamreg_nodes.graph.node import BaseNode

_PACKAGE = "streamreg_nodes.kinds"

KINDS = sorted(
    module.name
    for module in iter_modules(import_module(_PACKAGE).__path__)
    if not module.name.startswith("_")
)


def is_own(kind: object) -> bool:
    """Whether it names a user's own node, as "module:name"."""
    return isinstance(kind, str) and ":" in kind


def node_class(kind: str) -> type[BaseNode[Any]]:
    """Imported on demand, so that a process loads only what its own nodes need."""
    found: type[BaseNode[Any]] = import_module(f"{_PACKAGE}.{kind}").KIND
    return found
