"""The streamreg pipeline: nodes in separate processes, joined by ZeroMQ."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamreg_nodes.subscriber import Subscriber

__all__ = ["Subscriber"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts without NumPy.
    if name != "Subscriber":
        raise AttributeError(f"module 'streamreg_nodes' has no attribute {name!r}")
    from streamreg_nodes.subscriber import Subscriber

    return Subscriber
