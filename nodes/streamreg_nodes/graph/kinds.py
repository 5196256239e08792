"""Finding a kind of node by its name in a config."""

import re
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from streamreg.core.spelling import suggest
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


def suggest_kind(kind: object) -> str:
    """No built-in kind has a dot or a slash, so one that does was meant for a user's own code."""
    *module, name = re.split(r"[./]", re.sub(r"\.py\b", ".", str(kind)))
    if not (module := list(filter(None, module))):
        return suggest(kind, [*KINDS, "module:name"])
    meant = f"{'.'.join(module)}:{name or 'name'}"
    return f"did you mean {meant!r}? A colon goes between a module and its function or class"


def node_class(kind: str) -> type[BaseNode[Any]]:
    """Imported on demand, so that a process loads only what its own nodes need."""
    found: type[BaseNode[Any]] = import_module(f"{_PACKAGE}.{kind}").KIND
    return found
