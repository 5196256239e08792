"""One node without a supervisor, as systemd or another host runs it."""

from contextlib import suppress
from pathlib import Path

from streamreg_nodes.graph.check import check_keys
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime import logs
from streamreg_nodes.runtime.runner import Signals
from streamreg_nodes.runtime.supervisor import prepare
from streamreg_nodes.runtime.worker import run_nodes
from streamreg_nodes.state.folder import StateFolder


def run_node(graph: Graph, name: str, overwrite: bool, fresh: bool, state: Path | None) -> int:
    """A node with shards brings them along. Returns an exit status."""
    logs.configure()
    graph.require(name)
    names = [other for other in graph.order() if other == name or other.startswith(f"{name}/")]
    check_keys(graph, names)
    folder = StateFolder(graph, state)
    prepare(folder, names, overwrite, fresh)
    if status := run_nodes(folder, names, overwrite, Signals()):
        return status
    for finished in names:
        folder.discard(finished)
        folder.file(finished, "lock").unlink(missing_ok=True)
    with suppress(OSError):  # The last node to finish finds it empty.
        folder.path.rmdir()
    return 0
