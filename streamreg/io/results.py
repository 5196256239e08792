"""A file of results, read back a piece at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.lib.format import open_memmap

from streamreg.core.columns import BY_TONE, STEP, Column
from streamreg.core.types import Array
from streamreg.io import undescribed
from streamreg.io.about import PARQUET_KEY, About, Mark, about_path, channel_rows
from streamreg.io.writers.text import as_text

Rows: TypeAlias = dict[str, Array]
"""Fields of `Estimates`, with no channel axis."""

_FORMATS = (".csv", ".jsonl", ".npy", ".parquet")
_PIECE_VALUES = 2**19
_GLIMPSE_ROWS = 2**14


def _no_results(path: Path, names: Sequence[str]) -> ValueError:
    lacking = [name for name in ("index", "time", "status") if name not in names]
    if len(lacking) == 1 and not any(name.startswith("samples") for name in names):
        return ValueError(f"{path} lacks the column {lacking[0]!r}")
    return ValueError(
        f"{path} holds no results. To draw a recording, run `track` or `forecast` on it with --plot"
    )


class Results:
    """`about` is the file's own description or, if it has none, what its columns show."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        if (suffix := path.suffix.lower()) not in _FORMATS:
            raise ValueError(f"{path} holds no results, which end in {', '.join(_FORMATS)}")
        with self._reading():
            self._file = _NpyRecords(path) if suffix == ".npy" else _Table(path)
        names = self._file.names
        with self._reading():
            # A node of the user's own may give no status.
            about = self._description() if {"index", "time"} <= set(names) else None
            if not (about or {"index", "time", "status"} <= set(names)):
                raise _no_results(path, names)
            self.described = about is not None
            self.about = about or self._file.inferred()

    def pieces(self, channels: Sequence[int]) -> Iterator[dict[int, Rows]]:
        """The next rows of each of these channels. A channel that has none is left out."""
        with self._reading():
            yield from self._file.pieces(self.about, channels)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"{self.path} cannot be read as results: {reason}") from None

    def _description(self) -> About | None:
        beside = about_path(self.path.resolve())
        if self.path.suffix.lower() == ".parquet":
            text = pl.read_parquet_metadata(self.path).get(PARQUET_KEY)
            about = About.parse(text, f"the metadata of {self.path}") if text else None
        else:
            about = About.parse(beside.read_bytes(), beside) if beside.is_file() else None
        if about is None:
            return None
        names = set(self._file.names)
        expected = self._file.expected(about)
        if lacking := [name for name in expected if name not in names]:
            if any(name not in expected and not undescribed.is_key(name) for name in names):
                return None
            raise ValueError(f"{self.path} lacks the column {lacking[0]!r}")
        # Another run's results may have been put in the place of those that it describes.
        return about if not about.mark or self._has(about, about.mark) else None

    def _has(self, about: About, mark: Mark) -> bool:
        """False only if the file has that row, and with other values."""
        for piece in self._file.pieces(about, [0]):
            if (rows := piece.get(0)) and rows["index"][-1] >= mark.index:
                return all(
                    np.isclose(Mark.of(rows, row).sizes.get(name, np.nan), size, 1e-4, 0)
                    for row in np.flatnonzero(rows["index"] == mark.index).tolist()
                    for name, size in mark.sizes.items()
                )
        return True


class _NpyRecords:
    """A .npy file, which has a field for each array."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            stored = open_memmap(path, "r")
        except ValueError:
            raise _no_results(path, ()) from None
        self._dtype = stored.dtype
        self._count = len(stored) if stored.ndim == 1 else 0
        self.names = list(stored.dtype.names or ()) if self._count else []

    def expected(self, about: About) -> list[str]:
        return list(dict.fromkeys(column.field for column in about.columns.values()))

    def _read(self, start: int, count: int) -> Array:
        # Mapped anew each time, so that pages already read do not stay in this process.
        return np.array(open_memmap(self._path, "r")[start : start + count])

    def inferred(self) -> About:
        return undescribed.of_records(self._read(0, self._piece_rows()))

    def _piece_rows(self) -> int:
        return max(8 * _PIECE_VALUES // self._dtype.itemsize, 2)

    def pieces(self, about: About, channels: Sequence[int]) -> Iterator[dict[int, Rows]]:
        for start in range(0, self._count, self._piece_rows()):
            records = self._read(start, self._piece_rows())
            rows = {name: records[name] for name in self.names}
            yield {channel: channel_rows(rows, about.layout, channel) for channel in channels}


class _Table:
    """A flat format, which has a row for each index and channel."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            seen = self._scan(None).collect_schema()
            self._frame = self._scan({name: _widest(name, kind) for name, kind in seen.items()})
            self.names = seen.names()
            if "status" in seen and self._frame.head(1).collect().is_empty():
                raise ValueError(f"{path} has no rows")
        except pl.exceptions.PolarsError:
            raise _no_results(path, ()) from None

    def _scan(self, schema: dict[str, pl.DataType] | None) -> pl.LazyFrame:
        suffix = self._path.suffix.lower()
        if suffix == ".parquet":
            return pl.scan_parquet(self._path, glob=False)
        if suffix == ".csv":
            return pl.scan_csv(self._path, schema_overrides=schema, glob=False)
        # Opened here, since the name would be taken for a pattern.
        with self._path.open("rb") as file:
            return pl.scan_ndjson(file, schema=schema, ignore_errors=schema is not None)

    def expected(self, about: About) -> list[str]:
        return ["channel"] * bool(about.layout.channels) + list(about.columns)

    def inferred(self) -> About:
        first = self._frame.head(_GLIMPSE_ROWS).collect().drop_nulls(["index", "time"])
        try:
            return undescribed.of_frame(first)
        except ValueError as error:
            raise ValueError(f"{self._path} {error}") from None

    def pieces(self, about: About, channels: Sequence[int]) -> Iterator[dict[int, Rows]]:
        names = about.layout.channels
        size = max(_PIECE_VALUES // len(self.names), 1)
        keys = [name for name in ("index", "time", "status") if name in self.names]
        # The last line of a file that is still growing may be cut short.
        for frame in self._frame.drop_nulls(keys).collect_batches(chunk_size=size, lazy=True):
            parts = {
                k: frame.filter(pl.col("channel").is_in([names[k], as_text(names[k])]))
                if names
                else frame
                for k in channels
            }
            yield {k: _unflattened(part, about) for k, part in parts.items() if len(part)}


def _widest(name: str, seen: pl.DataType) -> pl.DataType:
    """The first rows may not show a column's type: they may be null, or whole numbers."""
    if name == "channel":
        return pl.String()
    return pl.Float64() if seen.is_numeric() or seen == pl.Null else seen


def _unflattened(frame: pl.DataFrame, about: About) -> Rows:
    def numbers(name: str) -> Array:
        return frame[name].cast(pl.Float64, strict=False).to_numpy()

    time = numbers("time") - about.layout.origin
    parts: dict[tuple[str, int], dict[str, Array]] = defaultdict(dict)
    for name, column in about.columns.items():
        parts[column.field, column.place][column.part] = numbers(name)
    fields: dict[str, list[Array]] = defaultdict(list)
    values: Array
    for (field, place), found in parts.items():
        if "re" in found:
            values = found["re"] + 1j * found["im"]
        elif "phase" in found:
            values = found["magnitude"] * np.exp(1j * np.radians(found["phase"]))
        elif "greenwich" in found:
            values = found["magnitude"] * np.exp(-1j * np.radians(found["greenwich"]))
        elif "time" in found:
            values = found["time"] - about.layout.origin
        elif "phase now" in found:
            cycles = np.nan_to_num(parts["frequencies", place]["value"]) * time
            angle = np.radians(found["phase now"]) - 2 * np.pi * cycles
            values = found["magnitude"] * np.exp(1j * angle)
        else:
            values = found["value"]
        fields[field].append(values)
    rows = {"index": numbers("index").astype(np.int64), "time": time}
    for (_, place), found in parts.items():
        if "time ahead" in found and (horizon := about.layout.horizons[place]):
            rows[STEP] = (found["time ahead"] - numbers("time")) / horizon
    for field, columns in fields.items():
        has_axis = len(columns) > 1 or _keeps_its_axis(field, about)
        rows[field] = np.column_stack(columns) if has_axis else columns[0]
    return rows


def _keeps_its_axis(field: str, about: About) -> bool:
    """Whether a field of one column is of one tone or regressor. A beam's output is of neither."""
    layout = about.layout
    moving = Column("frequencies", 0) in about.columns.values()
    return field in BY_TONE and any([layout.frequencies, layout.tones, layout.regressors, moving])
