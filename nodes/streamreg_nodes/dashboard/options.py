"""`--dashboard`: the options, and what they add to a pipeline. Quick to import."""

import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamreg_nodes.errors import ConfigError

if TYPE_CHECKING:
    from streamreg_nodes.config import Graph

USUAL_PORT = 8470
STAYING = "streamreg: the run has ended; the dashboard stays until Ctrl-C"

Dashboard = Annotated[bool, Option("--dashboard", help="Show the run on a local web page.")]
DashboardPort = Annotated[
    int | None,
    Option(min=0, max=65535, metavar="PORT", help=f"Implies --dashboard. Usually {USUAL_PORT}."),
]


def plotly_folder() -> Path:
    """Where the plotting script is. Raises if the extra is not installed."""
    plotly, tornado = find_spec("plotly"), find_spec("tornado")
    if not (plotly and plotly.origin and tornado):
        raise ConfigError("the dashboard needs an extra: pip install 'streamreg[dashboard]'")
    return Path(plotly.origin).with_name("package_data")


def someone_is_watching() -> bool:
    """A script must be able to go on once the run has ended."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def with_dashboard(
    graph: "Graph", wanted: bool, port: int | None = None, stay: bool | None = None
) -> "Graph":
    """The graph, with a `dashboard` node on every stream if the options ask for that.

    A node with one input, which it always reads, cannot deadlock a pipeline.
    """
    if not wanted and port is None:
        return graph
    plotly_folder()
    shared: dict[str, object] = {
        "kind": "dashboard",
        "process": "(dashboard)",
        "pipeline": graph.nodes,
    }
    shared |= {"stay": someone_is_watching() if stay is None else stay}
    shared |= {} if port is None else {"port": port}
    watched = (name for name in graph.nodes if graph.consumers(name))
    added = {f"(dashboard of {name})": {**shared, "input": name} for name in watched}
    return replace(graph, nodes=graph.nodes | added)
