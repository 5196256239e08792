"""The busiest step of gappy windows, beside a rewrite in plain numba that loops over the windows
innermost. That is the form in which LLVM vectorises across windows by itself."""

import math
from collections.abc import Iterator
from functools import partial

import numba
import numpy as np

from benchmarks import Cases, Row
from benchmarks.simd import gain_row
from benchmarks.speed import race
from streamreg._simd import WIDTH, aligned, cells
from streamreg.core.types import Floats
from streamreg.linalg.householder import absorb

WINDOWS = 2**14
ROWS = 16
COLUMNS = 9
_compiled = numba.njit(error_model="numpy", fastmath={"contract", "nsz"})


@_compiled
def _with_packs(table: Floats, rows: Floats, factor: Floats) -> Floats:
    residual = cells(1)
    residual[:] = 0
    for _ in range(WINDOWS // WIDTH):
        _reset(table, rows, factor)
        absorb(factor, residual, rows, len(rows))
    return factor[..., :WIDTH]


@_compiled
def _plain(table: Floats, rows: Floats, factor: Floats) -> Floats:
    lanes = table.shape[2]
    work = np.empty((3, lanes))
    for _ in range(WINDOWS // lanes):
        _reset(table, rows, factor)
        _absorb_plainly(factor, rows, work[0], work[1], work[2])
    return factor[..., :WIDTH]


@_compiled
def _reset(table: Floats, rows: Floats, factor: Floats) -> None:
    source = table.reshape(-1)
    target = rows.reshape(-1)
    for k in range(len(source)):
        target[k] = source[k]
    factor.reshape(-1)[:] = 0


@_compiled
def _absorb_plainly(factor: Floats, rows: Floats, lead: Floats, scale: Floats, dot: Floats) -> None:
    height, width, lanes = rows.shape
    for j in range(len(factor)):
        for lane in range(lanes):
            dot[lane] = factor[j, j, lane] ** 2
        for i in range(height):
            for lane in range(lanes):
                dot[lane] += rows[i, j, lane] ** 2
        for lane in range(lanes):
            norm = math.sqrt(dot[lane])
            lead[lane] = factor[j, j, lane] + norm
            scale[lane] = 1 / (norm * lead[lane])
            factor[j, j, lane] = norm
        for c in range(numba.uint64(j + 1), numba.uint64(width)):
            for lane in range(lanes):
                dot[lane] = lead[lane] * factor[j, c, lane]
            for i in range(height):
                for lane in range(lanes):
                    dot[lane] += rows[i, j, lane] * rows[i, c, lane]
            for lane in range(lanes):
                dot[lane] *= scale[lane]
                factor[j, c, lane] = lead[lane] * dot[lane] - factor[j, c, lane]
            for i in range(height):
                for lane in range(lanes):
                    rows[i, c, lane] -= rows[i, j, lane] * dot[lane]


def householder(seed: int) -> Iterator[Row]:
    drawn = np.random.default_rng(seed).normal(size=(ROWS, COLUMNS + 1, 256))

    def arrays(lanes: int) -> tuple[Floats, Floats, Floats]:
        table = np.ascontiguousarray(drawn[..., :lanes])
        return table, aligned(*table.shape), aligned(COLUMNS, COLUMNS + 1, lanes)

    ours = partial(_with_packs, *arrays(WIDTH))
    peers = [partial(_plain, *arrays(lanes)) for lanes in (16, 32, 64, 128, 256)]
    rates = race(WINDOWS, ours, peers, partial(np.testing.assert_allclose, atol=1e-8))
    work = "Householder QR of 16 rows into 9 real columns, rewritten with windows innermost"
    yield gain_row(work, 1 / rates[0], 1 / rates[1])


CASES: Cases = {"rewritten": householder}
