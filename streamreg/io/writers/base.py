"""What every writer shares: appending in the background, and continuing a file."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

import numpy as np

from streamreg.core.columns import Layout, flatten
from streamreg.core.types import Array, State
from streamreg.io.samples import Description
from streamreg.io.writers.background import Background

Arrays: TypeAlias = dict[str, Array]


def joined(blocks: list[Arrays]) -> Arrays:
    if len(blocks) == 1:
        return blocks[0]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


@contextmanager
def naming(file: IO[bytes]) -> Iterator[None]:
    """A failed write does not say which file it was for."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = getattr(file, "name", None)
        raise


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
        self.sync: Callable[[], None] = file.flush
        """What makes the bytes so far safe, before a writer changes any earlier ones."""
        self.metadata: dict[str, str] = {}
        """For a format that has a place for it. It must be set before the first rows."""

    def write(self, arrays: Arrays) -> None:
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

    def get_state(self) -> State:
        """How far the file has come. Call `flush` first."""
        return {"bytes": self._file.seek(0, io.SEEK_END), "rows": self.rows}

    def resume(self, state: State) -> None:
        """Cut the file back to that state, or raise EOFError if it does not reach so far.

        The file keeps the columns that it began with, whatever the results have gained or lost.
        """
        if self._file.seek(0, io.SEEK_END) < state["bytes"]:
            raise EOFError
        self._file.truncate(state["bytes"])
        self._file.seek(0)
        self._read_columns()
        self._file.seek(0, io.SEEK_END)

    def _read_columns(self) -> None:
        """Learn them from the start of a file that is to be continued."""

    def _prepare(self, arrays: Arrays) -> Any:
        """All arithmetic is done here, since which blocks are stored together is chance."""
        return flatten(arrays, self._layout)

    def _append(self, blocks: list[Any]) -> None:
        with naming(self._file):
            self._store(blocks)
            self._file.flush()
        self._started = True

    def _store(self, blocks: list[Any]) -> None:
        raise NotImplementedError
