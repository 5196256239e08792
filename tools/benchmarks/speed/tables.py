"""CSV through the readers and writers, beside the bare polars calls that they rest on."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_array_equal

from benchmarks import Cases, Row
from benchmarks.files import BLOCK, scratch
from benchmarks.speed import comparison, race
from streamreg.core.columns import Layout
from streamreg.core.types import Array
from streamreg.io import open_recording
from streamreg.io.writers import CsvWriter

_ROWS = 1_000_000


def _columns(seed: int) -> dict[str, Array]:
    values = np.random.default_rng(seed).normal(size=(4, _ROWS))
    return {"time": np.arange(_ROWS) / 1000, **dict(zip("abcd", values, strict=True))}


def read(seed: int, dated: bool) -> Iterator[Row]:
    frame = pl.DataFrame(_columns(seed))
    if dated:
        frame = frame.with_columns(time=np.datetime64("2024-01-01", "ms") + np.arange(_ROWS))

    def ours() -> list[Array]:
        return [samples for _, samples in open_recording(path).blocks(BLOCK)]

    def check(blocks: list[Array], whole: pl.DataFrame) -> None:
        assert_array_equal(np.concatenate(blocks), whole.drop("time").to_numpy())

    with scratch() as folder:
        frame.write_csv(path := folder / "table.csv", float_precision=6)
        rates = race(_ROWS, ours, [partial(pl.read_csv, path, try_parse_dates=dated)], check)
    yield comparison(f"Read CSV rows{' with dates' * dated}", "Bare polars", rates, 0.5)


def write(seed: int) -> Iterator[Row]:
    columns = {"index": np.arange(_ROWS), **_columns(seed)}

    def ours() -> Path:
        with (path := folder / "ours.csv").open("wb") as file:
            writer = CsvWriter(file, Layout(1000.0))
            for at in range(0, _ROWS, BLOCK):
                writer.write({name: values[at : at + BLOCK] for name, values in columns.items()})
            writer.close()
        return path

    def peer() -> Path:
        pl.DataFrame(columns).write_csv(path := folder / "peer.csv")
        return path

    def check(first: Path, second: Path) -> None:
        assert first.read_bytes() == second.read_bytes()

    with scratch() as folder:
        rates = race(_ROWS, ours, [peer], check)
    yield comparison("Write CSV rows", "Bare polars", rates, 0.5)


CASES: Cases = {
    "csv-read": partial(read, dated=False),
    "csv-read-dates": partial(read, dated=True),
    "csv-write": write,
}
