import ast
import subprocess
import sys

import pytest

from conftest import ROOT


def imported(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.split(".")[0]


@pytest.mark.parametrize(
    ("folder", "banned"),
    [
        ("streamreg", {"streamreg_nodes", "zmq", "pickle"}),
        ("nodes/streamreg_nodes", {"pickle"}),
        ("nodes/streamreg_nodes/wire", {"zmq", "socket"}),
    ],
)
def test_imports_point_one_way(folder, banned):
    found = set(imported(ROOT / folder))
    assert "numpy" in found
    assert not found & banned


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("streamreg_nodes.cli", "numpy"),
        ("streamreg_nodes.subscriber", "numba"),
        ("streamreg_nodes.commands.job", "polars"),
        ("streamreg_nodes.kinds.resample", "scipy"),
    ],
)
def test_light_entry_points_stay_light(module, heavy):
    code = f"import sys, {module}; sys.exit({heavy!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
