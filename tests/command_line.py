"""The `streamreg` command in this process, which spares a test the start of Python and numba."""

import signal
from contextlib import chdir
from unittest.mock import patch

from typer.testing import CliRunner

from streamreg_nodes.cli import job
from streamreg_nodes.cli.app import app


def streamreg(folder, *arguments, status=0):
    """Run a command, check its exit status, and return its output and errors."""
    # A command takes its process for its own: it takes over the signals and the log.
    with chdir(folder), patch.object(signal, "signal"), patch.object(job, "logs"):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stdout, result.stderr
