"""`--dashboard`: the options, and the extra that they need. Quick to import."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from streamreg_nodes.errors import ConfigError

USUAL_PORT = 8470

Dashboard = Annotated[bool, Option("--dashboard", help="Show the run on a local web page.")]
DashboardPort = Annotated[
    int | None,
    Option(min=0, max=65535, metavar="PORT", help=f"Implies --dashboard. Usually {USUAL_PORT}."),
]


def plotly_folder() -> Path:
    """Where the plotting script is. Raises if the extra is not installed."""
    plotly, tornado = find_spec("plotly"), find_spec("tornado")
    if not (plotly and plotly.origin and tornado):
        raise ConfigError('the dashboard needs an extra: in a clone, pip install ".[dashboard]"')
    return Path(plotly.origin).with_name("package_data")
