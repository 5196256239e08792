"""Under `NUMBA_BOUNDSCHECK=1`, any access out of bounds raises an `IndexError`."""

import os
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from streamreg._simd import WIDTH, get, load, put, store
from streamreg._simd.jit import bare, lean_kernel
from streamreg._simd.pinned import pin
from streamreg._simd.stages import stage

needs_checks = pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="`make bounds` runs this")
LENGTH = WIDTH + 4
LOAD, STORE, MASKED_LOAD, MASKED_STORE, GET, PUT, GET_NUMBER, PUT_NUMBER, LANE, ITEM = range(10)


class Work(NamedTuple):
    rows: np.ndarray
    cells: np.ndarray


@bare
def move(work, how, i, k, count):
    if how == LOAD:
        put(work.cells, 0, load(work.rows, i, k))
    elif how == STORE:
        store(work.rows, i, k, 1.0)
    elif how == MASKED_LOAD:
        put(work.cells, 0, load(work.rows, i, (k, count)))
    elif how == MASKED_STORE:
        store(work.rows, i, (k, count), 1.0)
    elif how == GET:
        store(work.rows, 0, 0, get(work.cells, i))
    elif how == PUT:
        put(work.cells, i, 1.0)
    elif how == GET_NUMBER:
        put(work.cells, 0, get(work.rows, i, k))
    elif how == PUT_NUMBER:
        put(work.rows, i, k, 1.0)
    elif how == LANE:
        work.rows[0, 0] = get(work.cells, 0)[k]
    else:
        work.rows[i, k] = 1.0


@stage
def staged_move(work, how: int, i: int, k: int, count: int):
    move(work, how, i, k, count)


@lean_kernel
def run(work, how, i, k, count):
    staged_move(work, how, i, k, count)


@needs_checks
@pytest.mark.parametrize(
    ("how", "inside", "outside"),
    [
        *[(how, (1, 4, 0), (1, 5, 0)) for how in (LOAD, STORE)],
        *[(how, (0, 0, 0), (0, -1, 0)) for how in (LOAD, STORE)],
        *[(how, (1, 0, 0), (2, 0, 0)) for how in (LOAD, STORE, GET, PUT, GET_NUMBER, ITEM)],
        *[(how, (1, LENGTH - 3, 3), (1, LENGTH - 3, 4)) for how in (MASKED_LOAD, MASKED_STORE)],
        *[(how, (1, 4, 99), (1, 5, 99)) for how in (MASKED_LOAD, MASKED_STORE)],
        *[(how, (0, LENGTH - 1, 0), (0, LENGTH, 0)) for how in (MASKED_LOAD, PUT_NUMBER, ITEM)],
        (MASKED_STORE, (0, LENGTH, 0), (0, LENGTH, 1)),
        (LANE, (0, WIDTH - 1, 0), (0, WIDTH, 0)),
    ],
)
def test_the_first_access_past_the_end_raises_and_names_its_line(how, inside, outside):
    work = pin(Work(np.zeros((2, LENGTH)), np.zeros((2, WIDTH))))
    run(work, how, *inside)
    with pytest.raises(IndexError, match=r"in move, at .*test_kernel_bounds.py:\d+"):
        run(work, how, *outside)


def test_running_without_the_compiler_is_refused_with_advice():
    command = [sys.executable, "-c", "from streamreg import WindowRidge"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "NUMBA_BOUNDSCHECK=1" in done.stderr.splitlines()[-1]
