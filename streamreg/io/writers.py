"""Results to NumPy, CSV and JSON Lines. A file is whole and readable after every block."""

import csv
import io
import json
from typing import IO

import numpy as np

from streamreg._types import Array
from streamreg.io.columns import Layout, flatten

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Writer:
    """Appends to a file. `rows` is how many the file holds already."""

    def __init__(self, file: IO[bytes], layout: Layout, rows: int = 0) -> None:
        self._file, self._layout, self.rows = file, layout, rows
        self._started = rows > 0

    def write(self, arrays: dict[str, Array]) -> None:
        """Append `index`, `time` and other arrays with as many rows. None at all still count."""
        self._write(arrays)
        self._file.flush()
        self._started = True
        self.rows += len(arrays["index"])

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


class CsvWriter(Writer):
    def _write(self, arrays: dict[str, Array]) -> None:
        table, text = flatten(arrays, self._layout), io.StringIO()
        columns = {name: column.tolist() for name, column in table.items()}
        if "channel" in columns:
            # A spreadsheet would run such a name as a formula.
            columns["channel"] = [
                "'" * name.startswith(_FORMULA_STARTS) + name for name in columns["channel"]
            ]
        writer = csv.writer(text, lineterminator="\n")
        if not self._started:
            writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
        self._file.write(text.getvalue().encode())


class JsonLinesWriter(Writer):
    """The columns of the CSV form, with null for NaN and infinity, which JSON lacks."""

    def _write(self, arrays: dict[str, Array]) -> None:
        table = flatten(arrays, self._layout)
        columns = [
            np.where(np.isfinite(column), column, np.array(None))
            if column.dtype.kind == "f"
            else column
            for column in table.values()
        ]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        lines = (json.dumps(dict(zip(table, row, strict=True))) + "\n" for row in rows)
        self._file.write("".join(lines).encode())


WRITERS: dict[str, type[Writer]] = {
    ".npy": NumpyWriter,
    ".csv": CsvWriter,
    ".jsonl": JsonLinesWriter,
}
