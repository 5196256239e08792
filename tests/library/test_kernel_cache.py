"""A cached kernel is used only while it is whole and all that it was compiled from is unchanged."""

import ast
import os
import sys
from importlib import import_module, invalidate_caches

import numba
import pytest

from conftest import ROOT
from streamreg._simd import sources

FILES = {
    "__init__": "import time\n_IMPORTED_AT = time.time()\n",
    "constants": "GAIN = 2\n",
    "unrelated": "GAIN = 5\n",
    "callee": """
from streamreg._simd.jit import bare
from . import (  # (the gain)
    constants as settings,
)

@bare
def scaled(x):
    return settings.GAIN * x
""",
    "caller": """
from streamreg._simd.jit import kernel
from throwaway.callee import scaled

@kernel
def run(x):
    return scaled(x) + 1
""",
    "staged": """
from streamreg._simd.jit import kernel
from streamreg._simd.stages import stage

@stage
def inner(x: float):
    return x / 2

@stage
def outer(x: int):
    return inner(x) + 1

@kernel
def run(x):
    return outer(x)
""",
}


def forget():
    for name in [name for name in sys.modules if name.startswith("throwaway")]:
        del sys.modules[name]
    for remembered in (sources.dependencies, sources._path, sources._read, sources._replaced):
        remembered.cache_clear()
    invalidate_caches()


def fresh_kernel(module="caller"):
    forget()
    return import_module(f"throwaway.{module}").run


def run(module="caller"):
    """The kernel's result for 10 after a fresh import, and whether it came from the cache."""
    kernel = fresh_kernel(module)
    return kernel(10), bool(kernel.stats.cache_hits)


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "throwaway"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    yield folder
    forget()


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_an_edit_recompiles_only_the_kernels_that_can_depend_on_it(package):
    assert run() == (21, False)
    edit(package / "unrelated.py", "5", "6")
    (package / "callee.py").touch()
    assert run() == (21, True)
    edit(package / "constants.py", "2", "3")
    assert run() == (31, False)
    edit(package / "callee.py", "* x", "+ x")
    assert run() == (14, False)
    assert run() == (14, True)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_old_code_that_compiles_after_an_upgrade_is_not_taken_for_the_new(package):
    old = fresh_kernel()
    edit(package / "constants.py", "2", "3")
    assert old(10) == 21
    assert run() == (31, False)


def test_an_old_module_is_not_cached_with_kernels_imported_after_an_upgrade(package):
    path = package / "constants.py"
    import_module("throwaway.constants")
    edit(path, "2", "3")
    while path.stat().st_ctime <= sys.modules["throwaway"]._IMPORTED_AT:
        path.touch()  # a file's clock is coarse
    assert import_module("throwaway.caller").run(10) == 21
    assert run() == (31, False)


def test_a_damaged_file_is_compiled_anew(package):
    run()
    (path,) = package.rglob("*.nbc")
    whole = path.read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + b"\xff" * 64 + whole[middle + 64 :]):
        path.write_bytes(damaged)
        assert run() == (21, False)
    assert run() == (21, True)


def test_a_failed_write_leaves_a_working_kernel_and_no_litter(package):
    run()
    (path,) = package.rglob("*.nbc")
    path.unlink()
    path.mkdir()
    assert run() == (21, False)
    assert list(path.parent.iterdir()) == [path]
    assert run() == (21, True)  # from the user's own folder


def test_kernels_are_read_from_a_folder_that_cannot_be_written_to(package, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    run()
    monkeypatch.setattr(os, "open", refuse)  # by which numba tries a folder
    monkeypatch.setattr(os, "mkdir", refuse)
    assert run() == (21, True)


def test_a_kernel_runs_with_nowhere_to_cache_it(package, monkeypatch):
    (package / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(package / "__pycache__"))
    monkeypatch.setenv("HOME", str(package / "__pycache__"))
    assert run() == (21, False)
    assert run() == (21, False)


def test_a_loaded_kernel_brings_its_stages_even_if_their_files_are_gone(package):
    assert run("staged") == (6, False)
    (path,) = package.rglob("staged.inner*.nbc")
    path.unlink()
    assert run("staged") == (6, True)
    assert path.exists()


def test_bounds_checked_kernels_have_their_own_files(package, monkeypatch):
    run()
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
        assert run() == (21, False)
    assert run() == (21, True)


def test_the_quick_scan_finds_every_import_that_the_parser_does():
    for path in (ROOT / "streamreg").rglob("*.py"):
        source = path.read_text()
        parsed = set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                parsed |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                parsed |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        assert parsed <= set(sources._imported_names(source, "streamreg")), path


def test_the_regression_depends_on_the_core_but_not_on_the_tracker():
    found = sources.dependencies("streamreg.regression.estimator")
    assert {"streamreg.core.status", "streamreg._simd.elementary"} <= found
    assert not any(name.startswith(("streamreg.tracker", "streamreg.io")) for name in found)
