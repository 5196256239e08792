"""A Parquet file that is whole at every moment of its growth.

A reader finds the rows through a footer at the very end, so a file is usually unreadable until it
is closed. This one is kept as

    PAR1 | full row groups | the tail: one group that is not yet full | footer

and new rows replace the tail and the footer. Before those are overwritten, a copy of them is put
beyond where the new ones will end. Cutting that copy off then switches a reader from the old rows
to the new at one stroke. Groups are cut by counting rows, so the bytes follow from the rows alone.
"""

import io
import mmap
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from streamreg.core.extras import require
from streamreg.core.types import State

pq = require("pyarrow.parquet", "parquet")
pa = require("pyarrow", "parquet")

_MAGIC = b"PAR1"
_GROUP_VALUES = 2**19
_SKIP_BYTES = 2**26
# Only these repeat: a dictionary of measured values is work for nothing.
_REPEATING = ["channel", "status"]


class _Groups(NamedTuple):
    """The row groups from the start of the file up to some place."""

    end: int = len(_MAGIC)
    footer: bytes = b""


class _Parts(io.RawIOBase):
    """Collects what is written to it, uncopied."""

    def __init__(self) -> None:
        self.parts: list[Any] = []

    def writable(self) -> bool:
        return True

    def write(self, part: Any) -> int:
        self.parts.append(part)
        return len(part)


def _metadata(footer: bytes) -> Any:
    return pq.read_metadata(io.BytesIO(_MAGIC + footer))


def _footer(metadata: Any) -> bytes:
    metadata.write_metadata_file(footer := io.BytesIO())
    return footer.getvalue().removeprefix(_MAGIC)


def _without_rows(schema: Any) -> Any:
    """`schema.empty_table()` would import pandas, where that is installed."""
    return pa.Table.from_batches([], schema)


def _group_rows(table: Any) -> int:
    return max(_GROUP_VALUES // max(table.num_columns, 1), 1)


def _encoded(table: Any, before: _Groups) -> tuple[bytes, _Groups]:
    """The table's bytes for the place where `before` ends, and all the groups with its own."""
    if before.footer and not len(table):
        return b"", before
    collected = _Parts()
    sink = pa.PythonFile(collected, "w")
    found: list[Any] = []
    options = {"use_dictionary": _REPEATING, "metadata_collector": found}
    with pq.ParquetWriter(sink, table.schema, **options) as writer:
        # A footer holds absolute offsets, which pyarrow takes from what the sink has been given.
        filler = pa.allocate_buffer(min(before.end, _SKIP_BYTES))
        while skipped := min(before.end - sink.tell(), len(filler)):
            sink.write(filler.slice(0, skipped))
        collected.parts.clear()
        if len(table):
            writer.write_table(table.combine_chunks(), _group_rows(table))
        contents = b"".join(collected.parts)
    metadata = found[0]
    if before.footer:
        metadata = _metadata(before.footer)
        metadata.append_row_groups(found[0])
    return contents, _Groups(before.end + len(contents), _footer(metadata))


class RowGroups:
    def __init__(self, file: IO[bytes], sync: Callable[[], None]) -> None:
        self._file = file
        self._sync = sync
        self._full = _Groups()
        self._tail: Any = None
        self._footer = b""
        """The one that the file ends with."""
        self._waiting: list[Any] = []
        """Tables that are not in the file yet."""
        self._waiting_rows = 0

    @property
    def names(self) -> list[str]:
        return [] if self._tail is None else self._tail.column_names

    def add(self, table: Any) -> None:
        if self._tail is None:
            self._tail = _without_rows(table.schema)
        if table.schema != self._tail.schema:
            table = table.cast(self._tail.schema)
        self._waiting.append(table)
        self._waiting_rows += len(table)
        rows = len(self._tail) + self._waiting_rows
        if rows >= (size := _group_rows(table)):
            self._put(self._waiting_rows - rows % size)

    def commit(self) -> None:
        """Put every row in the file."""
        if self._tail is not None and (self._waiting_rows or not self._footer):
            self._put(self._waiting_rows)

    def relabel(self, labels: dict[str, str]) -> None:
        """Replace the metadata of a file that has its columns, and keep its rows."""
        self._tail = self._tail.replace_schema_metadata(labels)
        if self._full.footer:
            _, empty = _encoded(_without_rows(self._tail.schema), _Groups())
            metadata = _metadata(empty.footer)
            metadata.append_row_groups(_metadata(self._full.footer))
            self._full = self._full._replace(footer=_footer(metadata))
        self._put(self._waiting_rows)

    def _put(self, count: int) -> None:
        """Add so many of the waiting rows to the file."""
        known = pa.concat_tables([self._tail, *self._waiting])
        rows = known.slice(0, len(self._tail) + count)
        filled = len(rows) - len(rows) % _group_rows(rows)
        tail = rows.slice(filled).combine_chunks()
        of_full, full = _encoded(rows.slice(0, filled), self._full)
        of_tail, whole = _encoded(tail, full)
        end = whole.end + len(whole.footer)
        if self._footer:
            self._copy_ending_past(end)
        else:
            self._write(0, _MAGIC)
        self._write(self._full.end, of_full, of_tail, whole.footer)
        self._sync()
        self._file.truncate(end)
        self._full = full
        self._tail = tail
        self._footer = whole.footer
        self._waiting = [known.slice(len(rows))]
        self._waiting_rows -= count

    def _copy_ending_past(self, place: int) -> None:
        size = self._file.seek(0, io.SEEK_END)
        place = max(place, size)
        contents, copied = _encoded(self._tail, self._full._replace(end=place))
        try:
            # The present footer goes first, to end the file while the copy is written.
            self._write(copied.end, self._footer)
            self._write(place, contents)
            self._sync()
            self._write(copied.end + len(self._footer), copied.footer)
            self._sync()
        except OSError:
            with suppress(OSError):
                self._file.truncate(size)
            raise
        self._footer = copied.footer

    def _write(self, place: int, *parts: bytes) -> None:
        self._file.seek(place)
        self._file.writelines(parts)
        self._file.flush()

    def get_state(self) -> State:
        return self._full._asdict()

    def resume(self, state: State, rows: int) -> None:
        """Keep the first `rows`. In a file with no saved footer, all count as the tail."""
        if "footer" in state:
            self._full = _Groups(state["end"], state["footer"])
        self._footer = self._last_whole_footer()
        stored = pq.ParquetFile(self._file)
        if stored.metadata.num_rows < rows:
            raise EOFError
        full = _metadata(self._full.footer) if self._full.footer else None
        later = range(full.num_row_groups if full else 0, stored.num_row_groups)
        rows -= full.num_rows if full else 0
        self._tail = _without_rows(stored.schema_arrow)
        for group in later:
            if len(self._tail) < rows:
                self._tail = pa.concat_tables([self._tail, stored.read_row_group(group)])
        self._tail = self._tail.slice(0, rows)
        self._put(0)

    def _last_whole_footer(self) -> bytes:
        """Cut off what follows it: a footer that a crash left half written."""
        if not (end := self._file.seek(0, io.SEEK_END)):
            raise EOFError
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            while (magic := contents.rfind(_MAGIC, 2 * len(_MAGIC), end)) > 0:
                end = magic + len(_MAGIC)
                length = int.from_bytes(contents[magic - 4 : magic], "little")
                footer = contents[magic - 4 - length : end] if length < magic else b""
                with suppress(OSError, ValueError):
                    _metadata(footer)
                    break
                end = magic
            else:
                raise EOFError
        self._file.truncate(end)
        return footer
