"""A results file is continued after a crash, with the columns that it began with."""

import io
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from numpy.testing import assert_array_equal

from streamreg.core.columns import Layout
from streamreg.io.samples import Description
from streamreg.io.writers import WRITERS, row_groups

READERS = {
    ".csv": pl.read_csv,
    ".jsonl": pl.read_ndjson,
    ".parquet": pl.read_parquet,
    ".npy": lambda path: pl.DataFrame(np.load(path)),
}
DATED = Description(True, start_time="2024-01-01T00:00:00+00:00")


@pytest.fixture(autouse=True)
def small_row_groups(monkeypatch):
    monkeypatch.setattr(row_groups, "_GROUP_VALUES", 50)


def rows(start, stop, names=("=a", "b"), channels=()):
    index = np.arange(start, stop)
    values = np.outer(index, [1.0, 2.0]) if channels else index * 1.0
    return {"index": index, "time": index / 2, **dict.fromkeys(names, values)}


def write(path, blocks, state=None, channels=()):
    """Returns the state after the first block."""
    with path.open("r+b" if state else "wb") as file:
        kind = WRITERS[path.suffix]
        writer = kind(file, Layout(2.0, channels), state["rows"] if state else 0, DATED)
        if state:
            writer.resume(state)
        states = []
        for block in blocks:
            writer.write(block)
            writer.flush()
            states.append(writer.get_state())
        writer.close()
    return states[0]


@pytest.mark.parametrize("suffix", READERS)
def test_a_resumed_file_keeps_its_columns_when_the_results_change(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    state = write(path, [rows(0, 13), rows(13, 40)])
    columns = READERS[suffix](path).columns
    write(path, [rows(13, 20, ("new", "=a"))], state)
    table = READERS[suffix](path)
    assert table.columns == columns
    assert_array_equal(table[columns[-2]], np.arange(20))
    assert_array_equal(table["b"].cast(float), [*range(13), *[np.nan] * 7])


@pytest.mark.parametrize("saved", [1, 8, 13])
def test_a_resumed_parquet_file_is_byte_for_byte_an_unbroken_one(tmp_path, saved):
    def blocks(*cuts):
        return [rows(a, b, channels=names) for a, b in pairwise(cuts)]

    names = ["x", "y"]
    write(unbroken := tmp_path / "a.parquet", blocks(0, 31), channels=names)
    state = write(resumed := tmp_path / "b.parquet", blocks(0, saved, 14, 27), channels=names)
    with resumed.open("ab") as file:
        file.write(b"half a footer, with PAR1 in it")
    write(resumed, blocks(saved, 20, 31), state, channels=names)
    assert resumed.read_bytes() == unbroken.read_bytes()
    assert pq.read_table(resumed)["channel"].to_pylist() == names * 31


def test_a_wav_file_is_continued_from_its_saved_state(tmp_path):
    def samples(start, stop):
        return rows(start, stop, ["samples"], names)

    names = ["x", "y"]
    state = write(path := tmp_path / "out.wav", [samples(0, 13), samples(13, 40)], channels=names)
    write(path, [samples(13, 20)], state, channels=names)
    assert_array_equal(soundfile.read(path)[0], samples(0, 20)["samples"])


def test_a_parquet_file_from_an_ordinary_writer_is_continued(tmp_path):
    """As release 0.1.0 left it after Ctrl-C."""
    path = tmp_path / "out.parquet"
    pq.write_table(pa.table(rows(0, 30)), path, row_group_size=17)
    write(path, [rows(25, 35)], {"bytes": 0, "rows": 25})
    assert pq.read_table(path) == pa.table(rows(0, 35))


@pytest.mark.parametrize("suffix", READERS)
def test_a_file_that_lacks_its_rows_is_not_continued(tmp_path, suffix):
    state = write(path := tmp_path / f"out{suffix}", [rows(0, 13)])
    write(path, [rows(0, 2)])
    with pytest.raises(EOFError):
        write(path, [rows(13, 14)], state)


class Watched(io.BytesIO):
    """Keeps what a crash would leave after each write."""

    def __init__(self):
        super().__init__()
        self.moments = []

    def writelines(self, parts):
        for part in parts:
            self.write(part)
            self.moments.append(self.getvalue())


def test_a_parquet_file_holds_its_flushed_rows_at_every_moment():
    writer = WRITERS[".parquet"](file := Watched(), Layout(2.0))
    flushed = 0
    for stop in (3, 4, 12, 13, 50, 51):
        file.moments.clear()
        writer.write(rows(flushed, stop))
        writer.flush()
        assert file.moments
        for moment in file.moments if flushed else ():
            index = pl.read_parquet(moment)["index"]
            assert len(index) >= flushed
            assert_array_equal(index, np.arange(len(index)))
        flushed = stop
    writer.close()
