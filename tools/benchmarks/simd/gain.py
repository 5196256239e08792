"""The same kernels with packs of 16 lanes, and built with one lane as plain numba code.

The plain build may reassociate every sum, so that LLVM can vectorise loops along a row. It cannot
vectorise across windows, as the rewrite in `rewritten.py` does.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import streamreg
from benchmarks import Cases, Row
from benchmarks.simd import gain_row
from benchmarks.simd.workloads import WORKLOADS

HERE = Path(__file__).parent
PACKAGE = Path(streamreg.__file__).parent
_SCALAR_NAMES = (
    "get, greatest, least, load, load_zeroed, packed, packs, put, running_peak, running_total, "
    "store, total"
)
_EDITS = [
    ("_simd/vectors.py", "WIDTH = 16", "WIDTH = 1"),
    ("_simd/memory.py", 'builder.function.attributes.add("optsize")', ""),
    ("_simd/jit.py", '{"contract", ', '{"reassoc", "contract", '),
    ("_simd/matrices.py", "_simd.memory", "_simd.one_lane"),
    ("_simd/__init__.py", "__all__ =", f"from .one_lane import {_SCALAR_NAMES}\n__all__ ="),
    # This stencil needs nine lanes, but no workload uses it.
    ("selection/single.py", "WIDTH - len(_OFFSETS)", "0"),
]


def build_with_one_lane(folder: Path) -> None:
    copy = folder / "streamreg"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    shutil.copy(HERE / "one_lane.py", copy / "_simd")
    for name, old, new in _EDITS:
        source = (copy / name).read_text()
        if old not in source:
            raise LookupError(f"{name} no longer has {old!r}")
        (copy / name).write_text(source.replace(old, new))


def measure(parent: Path, results: Path, seed: int) -> dict[str, Any]:
    """Run the workloads on the package in `parent`. `-O` drops its assertions about the width."""
    command = [sys.executable, "-O", "-P", HERE / "workloads.py", results, str(seed)]
    environment = os.environ | {"PYTHONPATH": str(parent), "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(command, env=environment, check=True)
    with np.load(results) as saved:
        return dict(saved)


def compare(folder: Path, seed: int) -> Iterator[Row]:
    packed = measure(PACKAGE.parent, folder / "packed.npz", seed)
    plain = measure(folder, folder / "plain.npz", seed)
    for number, work in enumerate(WORKLOADS):
        # The first rows come from windows too short to be well conditioned.
        answers = [results[f"answer{number}"][512:] for results in (packed, plain)]
        np.testing.assert_allclose(*answers, rtol=1e-4, atol=1e-6, err_msg=work)
        yield gain_row(work, packed[f"cost{number}"], plain[f"cost{number}"])


def gain(seed: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        build_with_one_lane(Path(name))
        yield from compare(Path(name), seed)


CASES: Cases = {"one-lane": gain}
