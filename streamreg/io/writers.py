"""Results to files. All but Parquet are whole and readable after every block."""

import io
from datetime import datetime, timedelta
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from streamreg._types import Array
from streamreg.io import journal
from streamreg.io.columns import Layout, flatten
from streamreg.io.extras import require
from streamreg.io.samples import Description, Piece

if TYPE_CHECKING:
    import polars as pl

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CHUNK_ROWS = 2**13
_ROW_GROUP_BYTES = 2**24


def to_frame(arrays: dict[str, Array], layout: Layout, source: Description) -> "pl.DataFrame":
    """Flat columns, with each time as the input told it: from its origin, or with a date."""
    import polars as pl

    start = datetime.fromisoformat(source.start_time) if source.start_time else None
    columns: dict[str, Any] = {}
    for name, values in flatten(arrays, layout).items():
        columns[name] = values
        if name == "channel":
            places = np.arange(len(values)) % len(layout.channels)
            columns[name] = pl.Series(layout.channels).gather(places)
        elif name == "time" or name.startswith("prediction_time"):
            columns[name] = values + source.origin
            if start:
                utc = np.datetime64(start.replace(tzinfo=None) - (start.utcoffset() or timedelta()))
                dates = pl.Series(utc + np.rint(values * 1e6).astype("m8[us]"))
                dates = dates.dt.replace_time_zone("UTC") if start.tzinfo else dates
                columns[name.replace("time", "date", 1)] = dates
    return pl.DataFrame(columns)


def _date_format(source: Description) -> str:
    zoned = source.start_time and datetime.fromisoformat(source.start_time).tzinfo
    return "%Y-%m-%dT%H:%M:%S%.fZ" if zoned else "%Y-%m-%d %H:%M:%S%.f"


def json_lines(arrays: dict[str, Array], layout: Layout, source: Description) -> str:
    """The columns of the CSV form, with null for NaN and infinity, which JSON lacks."""
    import polars as pl

    frame = to_frame(arrays, layout, source)
    return frame.with_columns(
        pl.selectors.datetime().dt.to_string(_date_format(source))
    ).write_ndjson()


class Writer:
    """Appends to a file. `rows` is how many the file holds already."""

    def __init__(
        self, file: IO[bytes], layout: Layout, rows: int = 0, source: Description | None = None
    ) -> None:
        self._file, self._layout, self.rows = file, layout, rows
        self._source = source or Description(real=True)
        self._started = rows > 0

    def write(self, arrays: dict[str, Array]) -> None:
        """Append `index`, `time` and other arrays with as many rows. None at all still count."""
        self._write(arrays)
        self._file.flush()
        self._started = True
        self.rows += len(arrays["index"])

    def restart(self) -> None:
        """The next samples follow a break of unknown length."""

    def close(self) -> None:
        """Complete the file, and leave it open."""

    def _write(self, arrays: dict[str, Array]) -> None:
        raise NotImplementedError


class NumpyWriter(Writer):
    """A structured array with a field for each name; raw samples make a plain array."""

    def _write(self, arrays: dict[str, Array]) -> None:
        if "samples" in arrays:
            block = np.ascontiguousarray(arrays["samples"])
        else:
            fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
            block = np.empty(len(arrays["index"]), fields)
            for name, array in arrays.items():
                block[name] = array
        if not self._started:
            self._header(block, 0)
        self._file.seek(0, io.SEEK_END)
        self._file.write(block.data)
        self._header(block, self.rows + len(block))

    def _header(self, block: Array, rows: int) -> None:
        # NumPy pads the header so that the first axis can grow in place.
        header = np.lib.format.header_data_from_array_1_0(block)
        self._file.seek(0)
        np.lib.format.write_array_header_1_0(
            self._file, {**header, "shape": (rows, *block.shape[1:])}
        )

    def close(self) -> None:
        if not self._started:
            np.save(self._file, np.empty(0))


def _as_text(text: str) -> str:
    """Guarded, if a spreadsheet would run it as a formula."""
    return "'" * text.lstrip(" ").startswith(_FORMULA_STARTS) + text


def _for_all_cores(frame: "pl.DataFrame") -> "pl.DataFrame":
    """polars formats each chunk of a frame on one thread."""
    import polars as pl

    if len(frame) <= _CHUNK_ROWS:
        return frame
    return pl.concat(frame.iter_slices(_CHUNK_ROWS), rechunk=False)


class CsvWriter(Writer):
    def _write(self, arrays: dict[str, Array]) -> None:
        frame, text = to_frame(arrays, self._layout, self._source), io.BytesIO()
        if risky := {c: _as_text(c) for c in self._layout.channels if _as_text(c) != c}:
            frame = frame.with_columns(frame["channel"].replace(risky))
        if not self._started:
            frame = frame.rename(_as_text)
        _for_all_cores(frame).write_csv(
            text, include_header=not self._started, datetime_format=_date_format(self._source)
        )
        self._file.write(text.getbuffer())


class JsonLinesWriter(Writer):
    def _write(self, arrays: dict[str, Array]) -> None:
        self._file.write(json_lines(arrays, self._layout, self._source).encode())


class ParquetWriter(Writer):
    """The columns of the CSV form. The file is readable once it is closed."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._arrow = require("pyarrow", "parquet")
        self._parquet = require("pyarrow.parquet", "parquet")
        self._writer: Any = None
        self._waiting: list[Any] = []
        self._bytes = 0

    def _write(self, arrays: dict[str, Array]) -> None:
        table = to_frame(arrays, self._layout, self._source).to_arrow()
        self._writer = self._writer or self._parquet.ParquetWriter(self._file, table.schema)
        self._waiting.append(table)
        # A live stream's tiny tables cost more than their contents.
        self._bytes += table.nbytes + 1024 * table.num_columns
        if self._bytes > _ROW_GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        if self._waiting:
            self._writer.write_table(self._arrow.concat_tables(self._waiting))
        self._waiting, self._bytes = [], 0

    def close(self) -> None:
        if self._writer:
            self._write_group()
            self._writer.close()
        else:
            self._parquet.write_table(self._arrow.table({}), self._file)


class JournalWriter(Writer):
    """Samples, exactly as they came."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._restart = False
        if not self._started:
            self._file.write(journal.encode_description(self._source))

    def restart(self) -> None:
        self._restart = True

    def _write(self, arrays: dict[str, Array]) -> None:
        if len(index := arrays["index"]):
            times = arrays["time"] if self._source.uneven else None
            piece = Piece(int(index[0]), arrays["samples"], times, self._restart)
            self._file.write(journal.encode_piece(piece))
            self._restart = False


WRITERS: dict[str, type[Writer]] = {
    ".npy": NumpyWriter,
    ".csv": CsvWriter,
    ".jsonl": JsonLinesWriter,
    ".parquet": ParquetWriter,
    ".srec": JournalWriter,
}
