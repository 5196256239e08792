"""Where the dashboard is served, and the extra that it needs. Quick to import."""

from importlib.util import find_spec
from pathlib import Path

from streamreg_nodes.errors import ConfigError

USUAL_PORT = 8470


def plotly_folder() -> Path:
    """Where the plotting script is. Raises if the extra is not installed."""
    plotly = find_spec("plotly")
    tornado = find_spec("tornado")
    if not (plotly and plotly.origin and tornado):
        raise ConfigError('the dashboard needs an extra: in a clone, pip install ".[dashboard]"')
    return Path(plotly.origin).with_name("package_data")
