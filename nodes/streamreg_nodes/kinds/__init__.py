"""The kinds of node: one module each, named as in a config, with its class as `KIND`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from streamreg_nodes.kinds.base import Node

KINDS = sorted({module.name for module in iter_modules(__path__)} - {"base"})


def node_class(kind: str) -> type[Node[Any]]:
    """Imported on demand, so that a process loads only what its own nodes need."""
    found: type[Node[Any]] = import_module(f"{__name__}.{kind}").KIND
    return found
