"""One signal in every form of file, and the cost of a whole process that works on it."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import soundfile

from streamreg.core.types import Array
from streamreg.io import journal
from streamreg.io.samples import Description, Piece

BLOCK = 2**15
"""The values that a command works on at a time."""
RATE, TONES = 1000, [110, 120]
TRACK = "--frequencies 0.11/sample,0.12/sample"

# A process inherits its parent's peak memory, so a small one starts it.
_STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1], shell=True, stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    said: str


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="streamreg-benchmark-") as folder:
        yield Path(folder)


def python(folder: Path, arguments: str, **variables: str) -> Cost:
    """As a user would run it: with cached bytecode, and with all cores for polars."""
    unset = ("PYTHONDONTWRITEBYTECODE", "POLARS_MAX_THREADS")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    line = f"{shlex.quote(sys.executable)} {arguments}"
    done = subprocess.run(
        [sys.executable, "-c", _STOPWATCH, line],
        cwd=folder,
        env=environment | {"OPENBLAS_NUM_THREADS": "1"} | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert not done.returncode, done.stderr
    return Cost(*map(float, done.stdout.split()), done.stderr)


def streamreg(folder: Path, arguments: str, **variables: str) -> Cost:
    for earlier in folder.glob("out.*"):
        earlier.unlink()
    return python(folder, f"-m streamreg_nodes {arguments}", **variables)


def signal(seed: int, count: int) -> Array:
    tones = np.cos(2 * np.pi * np.outer(np.arange(count), TONES) / RATE) @ [0.4, 0.2]
    return np.random.default_rng(seed).normal(tones, 0.05).round(5)


def lost(count: int) -> Array:
    return np.random.default_rng(1).random(count) < 0.01


def uneven_times(count: int) -> Array:
    return np.cumsum(np.random.default_rng(1).uniform(0.5, 1.5, count) / RATE).round(7)


def _timed(y: Array) -> pl.DataFrame:
    return pl.DataFrame({"time": np.arange(len(y)) / RATE, "level": y})


def _dated(y: Array) -> pl.DataFrame:
    return _timed(y).with_columns(time=np.datetime64("2024-01-13", "ms") + 1000 * np.arange(len(y)))


def _missing(y: Array) -> pl.DataFrame:
    return _timed(y).with_columns(level=pl.when(pl.Series(~lost(len(y)))).then("level"))


def _sigmf(path: Path, y: Array) -> None:
    path.write_text(json.dumps({"global": {"core:datatype": "ri16_le"}}))
    (y * 2**15).astype("<i2").tofile(path.with_suffix(".sigmf-data"))


def _journal(path: Path, y: Array) -> None:
    blocks = map(journal.encode_piece, Piece(0, y).cut(BLOCK))
    path.write_bytes(b"".join([journal.encode_description(Description(real=True)), *blocks]))


_FORMS: dict[str, Callable[[Path, Array], Any]] = {
    "x.npy": np.save,
    "x.f32": lambda path, y: y.astype("<f4").tofile(path),
    "x.sigmf-meta": _sigmf,
    "x.wav": lambda path, y: soundfile.write(path, y, RATE),
    "x.flac": lambda path, y: soundfile.write(path, y, RATE),
    "x.srec": _journal,
    "x.parquet": lambda path, y: _timed(y).write_parquet(path),
    "x.jsonl": lambda path, y: _timed(y).write_ndjson(path),
    "x.csv": lambda path, y: _timed(y).write_csv(path),
    "wide.csv": lambda path, y: pl.DataFrame(y.reshape(64, -1).T).write_csv(path),
    "dates.csv": lambda path, y: _dated(y).write_csv(path),
    "continental.csv": lambda path, y: _dated(y).write_csv(
        path, separator=";", decimal_comma=True, datetime_format="%d/%m/%Y %H:%M:%S"
    ),
    "american.csv": lambda path, y: _dated(y).write_csv(path, datetime_format="%D %r"),
    "spaces.txt": lambda path, y: _timed(y).write_csv(path, separator=" "),
    "uneven.csv": lambda path, y: _timed(y).with_columns(time=uneven_times(len(y))).write_csv(path),
    "missing.csv": lambda path, y: _missing(y).write_csv(path, null_value="NA"),
    "gaps.csv": lambda path, y: _missing(y).drop_nulls().write_csv(path),
}


def save(folder: Path, name: str, y: Array) -> Path:
    """The signal in the form that the name stands for."""
    _FORMS[name](path := folder / name, y)
    return path
