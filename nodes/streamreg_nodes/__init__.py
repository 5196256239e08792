"""The streamreg pipeline: nodes in separate processes, joined by ZeroMQ."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamreg_nodes.sockets.publisher import Publisher
    from streamreg_nodes.sockets.subscriber import Subscriber

__all__ = ["Publisher", "Subscriber"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts without NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'streamreg_nodes' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.sockets.{name.lower()}"), name)
