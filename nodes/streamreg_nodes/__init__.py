"""The streamreg pipeline: nodes in separate processes, joined by ZeroMQ."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamreg_nodes.graph.own.bases import Node, Source
    from streamreg_nodes.sockets.publisher import Publisher
    from streamreg_nodes.sockets.subscriber import Subscriber

__all__ = ["Node", "Publisher", "Source", "Subscriber"]

_MODULES = {
    "Node": "graph.own.bases",
    "Publisher": "sockets.publisher",
    "Source": "graph.own.bases",
    "Subscriber": "sockets.subscriber",
}


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts without NumPy.
    if name not in _MODULES:
        raise AttributeError(f"module 'streamreg_nodes' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
