"""Results to files. All but Parquet are whole and readable after every block."""

import io
from dataclasses import replace
from datetime import datetime, timedelta
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from streamreg.core.columns import Layout, flatten
from streamreg.core.types import Array
from streamreg.io import journal
from streamreg.io.background import Background
from streamreg.io.extras import require
from streamreg.io.samples import Description, Piece

if TYPE_CHECKING:
    import polars as pl

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CHUNK_ROWS = 2**13
_ROW_GROUP_BYTES = 2**23

_Arrays = dict[str, Array]


def _joined(blocks: list[_Arrays]) -> _Arrays:
    if len(blocks) == 1:
        return blocks[0]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _to_frame(flat: _Arrays, layout: Layout, source: Description) -> "pl.DataFrame":
    """With each channel's name, and each time as the input told it: from its origin, or dated."""
    import polars as pl

    start = datetime.fromisoformat(source.start_time) if source.start_time else None
    columns: dict[str, Any] = {}
    for name, values in flat.items():
        columns[name] = values
        if name == "channel":
            columns[name] = pl.Series(layout.channels).gather(values)
        elif name == "time" or name.startswith("prediction_time"):
            columns[name] = values + source.origin
            if start:
                utc = np.datetime64(start.replace(tzinfo=None) - (start.utcoffset() or timedelta()))
                dates = pl.Series(utc + np.rint(values * 1e6).astype("m8[us]"))
                dates = dates.dt.replace_time_zone("UTC") if start.tzinfo else dates
                columns[name.replace("time", "date", 1)] = dates
    frame = pl.DataFrame(columns)
    # polars formats each chunk of a frame on one thread.
    return pl.concat(frame.iter_slices(_CHUNK_ROWS)) if len(frame) > _CHUNK_ROWS else frame


def _date_format(source: Description) -> str:
    zoned = source.start_time and datetime.fromisoformat(source.start_time).tzinfo
    return "%Y-%m-%dT%H:%M:%S%.fZ" if zoned else "%Y-%m-%d %H:%M:%S%.f"


def json_lines(flat: _Arrays, layout: Layout, source: Description) -> bytes:
    """The columns that `flatten` gives, with null for NaN and infinity, which JSON lacks."""
    import polars as pl

    frame = _to_frame(flat, layout, source)
    text = io.BytesIO()
    if source.start_time:
        frame = frame.with_columns(pl.selectors.datetime().dt.to_string(_date_format(source)))
    frame.write_ndjson(text)
    return text.getvalue()


class Writer:
    """Appends to a file, in the background. `rows` is how many the file holds already."""

    def __init__(
        self, file: IO[bytes], layout: Layout, rows: int = 0, source: Description | None = None
    ) -> None:
        self._file = file
        self._layout = layout
        self.rows = rows
        self._source = source or Description(real=True)
        self._started = rows > 0
        self._background = Background(self._append)

    def write(self, arrays: _Arrays) -> None:
        """Append `index`, `time` and other arrays with as many rows, which must not change later.

        No rows at all still give the columns.
        """
        size = sum(array.nbytes for array in arrays.values())
        self._background.put(self._prepare(arrays), size)
        self.rows += len(arrays["index"])

    def restart(self) -> None:
        """The next samples follow a break of unknown length."""

    def flush(self) -> None:
        """Wait until the file holds all the rows."""
        self._background.wait()

    def close(self) -> None:
        """Complete the file, and leave it open."""
        self.flush()

    def _prepare(self, arrays: _Arrays) -> Any:
        """All arithmetic is done here, since which blocks are stored together is chance."""
        return flatten(arrays, self._layout)

    def _append(self, blocks: list[Any]) -> None:
        self._store(blocks)
        self._file.flush()
        self._started = True

    def _store(self, blocks: list[Any]) -> None:
        raise NotImplementedError


class NumpyWriter(Writer):
    """A structured array with a field for each name; raw samples make a plain array."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stored = self.rows

    def _prepare(self, arrays: _Arrays) -> _Arrays:
        return {"samples": arrays["samples"]} if "samples" in arrays else arrays

    def _store(self, blocks: list[_Arrays]) -> None:
        if "samples" in (arrays := _joined(blocks)):
            block = np.ascontiguousarray(arrays["samples"])
        else:
            fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
            block = np.empty(len(arrays["index"]), fields)
            for name, array in arrays.items():
                block[name] = array
        if not self._started:
            self._header(block)
        self._file.seek(0, io.SEEK_END)
        self._file.write(block.data)
        self._stored += len(block)
        self._header(block)

    def _header(self, block: Array) -> None:
        # NumPy pads the header so that the first axis can grow in place.
        header = np.lib.format.header_data_from_array_1_0(block)
        self._file.seek(0)
        np.lib.format.write_array_header_1_0(
            self._file, {**header, "shape": (self._stored, *block.shape[1:])}
        )

    def close(self) -> None:
        super().close()
        if not self._started:
            np.save(self._file, np.empty(0))


def _as_text(text: str) -> str:
    """Guarded, if a spreadsheet would run it as a formula."""
    return "'" * text.lstrip(" ").startswith(_FORMULA_STARTS) + text


class CsvWriter(Writer):
    def _store(self, blocks: list[_Arrays]) -> None:
        layout = replace(self._layout, channels=list(map(_as_text, self._layout.channels)))
        frame = _to_frame(_joined(blocks), layout, self._source)
        text = io.BytesIO()
        if not self._started:
            frame = frame.rename(_as_text)
        frame.write_csv(
            text, include_header=not self._started, datetime_format=_date_format(self._source)
        )
        self._file.write(text.getbuffer())


class JsonLinesWriter(Writer):
    def _store(self, blocks: list[_Arrays]) -> None:
        self._file.write(json_lines(_joined(blocks), self._layout, self._source))


class ParquetWriter(Writer):
    """The columns of the CSV form. The file is readable once it is closed."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._parquet = require("pyarrow.parquet", "parquet")
        self._writer: Any = None
        self._group: list[_Arrays] = []
        self._bytes = 0

    def _store(self, blocks: list[_Arrays]) -> None:
        for block in blocks:
            self._group.append(block)
            # A live stream's tiny arrays cost more than their contents.
            self._bytes += sum(array.nbytes + 256 for array in block.values())
            if self._bytes > _ROW_GROUP_BYTES:
                self._write_group()

    def _write_group(self) -> None:
        table = _to_frame(_joined(self._group), self._layout, self._source).to_arrow()
        self._group = []
        self._bytes = 0
        # Only these repeat: a dictionary of measured values is work for nothing.
        self._writer = self._writer or self._parquet.ParquetWriter(
            self._file, table.schema, use_dictionary=["channel", "status"]
        )
        self._writer.write_table(table)

    def close(self) -> None:
        super().close()
        if not self._started:
            self._group = [{}]
        if self._group:
            self._write_group()
        self._writer.close()


class JournalWriter(Writer):
    """Samples, exactly as they came."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._restart = False
        if not self._started:
            self._file.write(journal.encode_description(self._source))

    def restart(self) -> None:
        self._restart = True

    def _prepare(self, arrays: _Arrays) -> bytes:
        if not len(index := arrays["index"]):
            return b""
        on_grid = np.array_equal(arrays["time"], index / self._layout.sample_rate)
        times = None if on_grid and not self._source.uneven else arrays["time"]
        restart = self._restart
        self._restart = False
        return journal.encode_piece(Piece(int(index[0]), arrays["samples"], times, restart))

    def _store(self, blocks: list[bytes]) -> None:
        self._file.writelines(blocks)


WRITERS: dict[str, type[Writer]] = {
    ".npy": NumpyWriter,
    ".csv": CsvWriter,
    ".jsonl": JsonLinesWriter,
    ".parquet": ParquetWriter,
    ".srec": JournalWriter,
}
