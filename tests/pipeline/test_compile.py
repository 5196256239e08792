"""After `streamreg compile`, nothing waits for numba."""

import os
import subprocess
import sys

import pytest

from command_line import streamreg
from streamreg_nodes.cli.compile import Estimators
from streamreg_nodes.cli.workloads import WORKLOADS

IDLE_KERNELS = """
import importlib, pkgutil
import streamreg
from streamreg._simd.cache import KernelCache
from streamreg_nodes.cli.workloads import WORKLOADS

for workload in WORKLOADS.values():
    workload(True)
    workload(False)
for package in ("linalg", "selection", "regression", "arrays", "tracker", "forecast"):
    home = importlib.import_module(f"streamreg.{package}")
    for found in pkgutil.walk_packages(home.__path__, f"{home.__name__}."):
        for name, value in vars(importlib.import_module(found.name)).items():
            cached = isinstance(getattr(value, "_cache", None), KernelCache)
            if cached and value.__module__ == found.name and not value.overloads:
                if not value.targetoptions.get("forceinline"):
                    print(f"{found.name}.{name}")
"""


def python(folder, *arguments, **variables):
    command = [sys.executable, *arguments]
    environment = os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_first_run_after_it_compiles_nothing(tmp_path):
    def run(line):
        cache = str(tmp_path / "kernels")
        ended = python(tmp_path, "-m", "streamreg_nodes", *line.split(), NUMBA_CACHE_DIR=cache)
        assert ended.returncode == 0, ended.stderr
        return ended.stderr

    streamreg(tmp_path, "examples")
    assert run("compile beamform").count("ready") == 2
    stored = set(tmp_path.rglob("*.nbc"))
    assert stored
    assert "compiling" not in run("beamform array.npy --steering steering.npy -o out.csv")
    assert set(tmp_path.rglob("*.nbc")) == stored


@pytest.mark.timeout(1200)  # with nothing cached, it compiles every kernel
def test_the_workloads_reach_every_kernel_that_python_calls(tmp_path):
    assert set(WORKLOADS) == set(Estimators)
    ended = python(tmp_path, "-c", IDLE_KERNELS)
    assert ended.returncode == 0, ended.stderr
    assert not ended.stdout, "add what calls these to streamreg_nodes/cli/workloads.py"


def test_it_fails_at_once_with_nowhere_to_store_them(tmp_path):
    (tmp_path / "file").touch()
    cache = str(tmp_path / "file" / "kernels")
    ended = python(tmp_path, "-m", "streamreg_nodes", "compile", NUMBA_CACHE_DIR=cache)
    assert ended.returncode != 0
    assert "NUMBA_CACHE_DIR" in ended.stderr
