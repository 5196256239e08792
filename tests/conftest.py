import os
import subprocess
import sys
from pathlib import Path

# Before NumPy loads: tests share the cores with the nodes that they start.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import psutil
import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    """Where the dashboard keeps its secret."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which are not ours to ship."""
    folder = Path(os.environ.get("STREAMREG_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"there are no real recordings in {folder}; STREAMREG_DATA names their folder")
    return folder


class Commands:
    """Runs `streamreg` in a folder."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, *arguments):
        command = [sys.executable, "-m", "streamreg_nodes", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        self.started.append(subprocess.Popen(command, cwd=self.folder, text=True, **pipes))
        return self.started[-1]

    def finish(self, process, status=0):
        """Wait for a command, check its exit status, and return its output and errors."""
        output, errors = process.communicate(timeout=240)
        assert process.returncode == status, errors
        return output, errors

    def __call__(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def config(self, **nodes):
        """Write pipeline.toml from a table for each node."""
        lines = []
        for name, table in nodes.items():
            lines += [f"[nodes.{name}]", *(f"{k} = {_toml(v)}" for k, v in table.items())]
        path = self.folder / "pipeline.toml"
        path.write_text("\n".join(lines))
        return path


def _toml(value):
    if isinstance(value, bool):
        return str(value).lower()
    return repr(str(value) if isinstance(value, Path) else value)


@pytest.fixture
def cli(tmp_path):
    commands = Commands(tmp_path)
    yield commands
    for process in commands.started:
        if process.poll() is None:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                member.kill()
        process.communicate()
