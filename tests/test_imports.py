"""Imports run one way, and entry points load only what they need."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from conftest import ROOT

FOLDERS = {"streamreg": ROOT / "streamreg", "streamreg_nodes": ROOT / "nodes" / "streamreg_nodes"}
# Each may import only those before it.
LAYERS = {
    "streamreg": [
        "_simd",
        "core",
        "linalg",
        "selection",
        "steering",
        "mimo",
        "simulate",
        "theory",
        "regression",
        "river",
        "arrays",
        "tracker",
        "forecast",
        "io",
        "views",
    ],
    "streamreg_nodes": [
        "errors",
        "wire",
        "graph",
        "sockets",
        "feeds",
        "kinds",
        "state",
        "runtime",
        "dashboard",
        "cli",
        "__main__",
    ],
}


def modules(package):
    for path in FOLDERS[package].rglob("*.py"):
        parts = path.relative_to(FOLDERS[package].parent).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), ast.parse(path.read_text())


def imports(tree, late=True):
    """Dotted names, down to what is taken from a module. Those inside functions are late."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif late or not isinstance(node, ast.FunctionDef | ast.If):
            yield from imports(node, late)


@pytest.mark.parametrize("package", LAYERS)
def test_each_layer_imports_only_those_below_it(package):
    layers = LAYERS[package]
    upward = []
    for module, tree in modules(package):
        if module == package:
            continue
        below = layers[: layers.index(module.split(".")[1]) + 1]
        at_once = set(imports(tree, late=False))
        for name in imports(tree):
            top, _, rest = name.partition(".")
            layer = rest.partition(".")[0]
            draws = layer == "views" and name not in at_once  # for `.plot()`
            if top == package and layer not in below and not draws:
                upward.append(f"{module} imports {name}")
    assert not upward


@pytest.mark.parametrize("package", LAYERS)
def test_no_modules_import_each_other(package):
    trees = dict(modules(package))
    needs = {
        module: {
            name if name in trees else name.rpartition(".")[0] for name in imports(tree, late=False)
        }
        - {module}
        for module, tree in trees.items()
    }
    assert set(TopologicalSorter(needs).static_order()) >= set(trees)


@pytest.mark.parametrize(
    ("part", "banned"),
    [
        ("streamreg", {"streamreg_nodes", "zmq", "pickle"}),
        ("streamreg_nodes", {"pickle"}),
        ("streamreg_nodes.wire", {"zmq", "socket"}),
    ],
)
def test_parts_do_without(part, banned):
    trees = [tree for module, tree in modules(part.split(".")[0]) if module.startswith(part)]
    found = {name.split(".")[0] for tree in trees for name in imports(tree)}
    assert "numpy" in found
    assert not found & banned


@pytest.mark.parametrize("package", LAYERS)
def test_one_folder_alone_uses_numba_and_llvmlite(package):
    users = {
        module
        for module, tree in modules(package)
        if any(name.split(".")[0] in ("numba", "llvmlite") for name in imports(tree))
    }
    assert not {module for module in users if not module.startswith("streamreg._simd")}


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("streamreg_nodes.cli.app", "numpy"),
        ("streamreg_nodes.sockets.subscriber", "numba"),
        ("streamreg_nodes.cli.job", "polars"),
        ("streamreg_nodes.kinds.resample", "scipy"),
    ],
)
def test_light_entry_points_stay_light(module, heavy):
    code = f"import sys, {module}; sys.exit({heavy!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
