"""CSV through the readers and writers, beside the bare polars calls that they rest on."""

import atexit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

import numpy as np
import polars as pl
from numpy.testing import assert_array_equal

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg._types import Array
from streamreg.io import open_recording
from streamreg.io.columns import Layout
from streamreg.io.writers import CsvWriter

_ROWS, _BLOCK = 1_000_000, 2**15  # the commands' block, for one channel


def _folder() -> Path:
    folder = Path(mkdtemp(prefix="streamreg-benchmark-"))
    atexit.register(rmtree, folder)
    return folder


def _columns(seed: int) -> dict[str, Array]:
    values = np.random.default_rng(seed).normal(size=(4, _ROWS))
    return {"time": np.arange(_ROWS) / 1000, **dict(zip("abcd", values, strict=True))}


def read(seed: int, dated: bool) -> Iterator[Row]:
    path, frame = _folder() / "table.csv", pl.DataFrame(_columns(seed))
    if dated:
        frame = frame.with_columns(time=np.datetime64("2024-01-01", "ms") + np.arange(_ROWS))
    frame.write_csv(path, float_precision=6)

    def ours() -> list[Array]:
        return [samples for _, samples in open_recording(path).blocks(_BLOCK)]

    def check(blocks: list[Array], whole: pl.DataFrame) -> None:
        assert_array_equal(np.concatenate(blocks), whole.drop("time").to_numpy())

    rates = race(_ROWS, ours, [partial(pl.read_csv, path, try_parse_dates=dated)], check)
    yield comparison(f"Read CSV rows{' with dates' * dated}", "Bare polars", rates, 0.5)


def write(seed: int) -> Iterator[Row]:
    folder, columns = _folder(), {"index": np.arange(_ROWS), **_columns(seed)}

    def ours() -> Path:
        with (path := folder / "ours.csv").open("wb") as file:
            writer = CsvWriter(file, Layout(1000.0))
            for at in range(0, _ROWS, _BLOCK):
                writer.write({name: values[at : at + _BLOCK] for name, values in columns.items()})
        return path

    def peer() -> Path:
        pl.DataFrame(columns).write_csv(path := folder / "peer.csv")
        return path

    def check(first: Path, second: Path) -> None:
        assert first.read_bytes() == second.read_bytes()

    yield comparison("Write CSV rows", "Bare polars", race(_ROWS, ours, [peer], check), 0.5)


CASES: Cases = {
    "csv-read": partial(read, dated=False),
    "csv-read-dates": partial(read, dated=True),
    "csv-write": write,
}
