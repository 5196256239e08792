"""`file`: writes a stream as NumPy, CSV, JSON Lines, Parquet, WAV or an exact recording."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np

from streamreg.core.extras import require
from streamreg.core.spelling import suggest
from streamreg.core.status import Status
from streamreg.core.types import Array, State
from streamreg.io import limits
from streamreg.io.about import PARQUET_KEY, About, Mark, about_path, write_beside
from streamreg.io.writers import WRITERS
from streamreg.io.writers.base import naming
from streamreg.io.writers.parquet import ParquetWriter
from streamreg_nodes.feeds.dating import dated_table
from streamreg_nodes.graph.node import BaseNode, ConfigPath, ConsumerSettings, Host
from streamreg_nodes.wire.messages import Block, Stream

_GAP_ROWS = 4096  # written at a time
_UNINDEXED = (".npy", ".wav")
"""These hold samples as a plain array."""


class FileSettings(ConsumerSettings):
    path: ConfigPath
    """Its suffix picks the format: .npy, .csv, .jsonl, .parquet, .wav or .srec."""

    def writes(self) -> list[Path]:
        return [self.path]


class File(BaseNode[FileSettings]):
    settings_class = FileSettings
    ports: ClassVar = {"input": ("estimates", "samples", "weights")}
    takes_times = True
    durable = True
    """Whether it waits for the disk. A run that keeps no state has no need to."""

    def __init__(self, settings: FileSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._stream = inputs["input"]
        self._suffix = settings.path.suffix.lower()
        if self._suffix not in WRITERS:
            raise ValueError(f"path must end in a known format; {suggest(self._suffix, WRITERS)}")
        if not settings.path.parent.is_dir():
            raise ValueError(f"path is in {settings.path.parent}, which is not a folder")
        samples = self._stream.type == "samples"
        ends = f"path ends in {self._suffix}, which"
        if self._suffix in (".srec", ".wav") and not samples:
            raise ValueError(f"{ends} holds samples, not {self._stream.type}")
        if self._suffix in _UNINDEXED and samples and self._stream.uneven:
            raise ValueError(f"{ends} would lose the uneven times; use .srec")
        rate = self._stream.sample_rate
        whole = self._stream.rated and rate < 2**31 and math.isclose(rate, round(rate))
        if self._suffix == ".wav" and not whole:
            raise ValueError(f"{ends} needs a sample rate in whole hertz; use .srec")
        if self._suffix == ".parquet":
            require("pyarrow.parquet", "parquet")
        self._saved: State = {"rows": 0}
        self._about: About | None = None

    def open(self, host: Host) -> None:
        path = self.settings.path
        rows = self._saved["rows"]
        lacking = ValueError(f"{path} lacks what the interrupted run wrote; pass --fresh")
        if rows and not path.exists():
            raise lacking
        self._file = path.open("r+b" if rows else "wb" if host.overwrite else "xb")
        self._writer = WRITERS[self._suffix](
            self._file, self._stream.layout(), rows, self._stream.description()
        )
        self._writer.sync = self._sync
        # A file that is continued keeps its columns, and so its description.
        unfinished = not rows or self._saved.get("undescribed", False)
        self._needs_description = self._stream.type == "estimates" and unfinished
        if not rows:
            about_path(path.resolve()).unlink(missing_ok=True)
        if rows:
            try:
                # Whatever came after the saved state will be sent again.
                self._writer.resume(self._saved)
            except EOFError:
                self._file.close()
                raise lacking from None

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if "samples" in block.arrays and self._suffix in _UNINDEXED:
            # A plain array has no index, so a gap must take up its rows.
            gap = block.start - self._writer.rows
            limits.check("a gap's length", gap, limits.FILLED_GAP, "a .srec file has no such limit")
            like = block.arrays["samples"]
            while count := min(block.start - self._writer.rows, _GAP_ROWS):
                blank = np.full((count, *like.shape[1:]), np.nan, like.dtype)
                self._write(Block(self._writer.rows + count, {"samples": blank}))
        if block.restart:
            self._writer.restart()
        if block.arrays:
            self._write(block)
        yield from ()

    def _write(self, block: Block) -> None:
        arrays = dated_table(block, self._stream.sample_rate)
        if self._needs_description:
            self._describe(arrays)
        self._writer.write(arrays)

    def _describe(self, arrays: dict[str, Array]) -> None:
        """With the first rows, and again with the first full window, which tells runs apart."""
        path = self.settings.path.resolve()
        if self._suffix == ".parquet":
            self._about = self._stream.about(arrays)
            self._writer.metadata = {PARQUET_KEY: self._about.model_dump_json()}
            self._needs_description = False
        elif count := len(arrays["index"]):
            status = arrays.get("status", np.zeros(count, int)).reshape(count, -1)[:, 0]
            full = np.flatnonzero(status.astype(int) & Status.FILLING == 0)
            self._needs_description = not len(full)
            if (len(full) or not self._writer.rows) and path.is_file():
                mark = Mark.of(arrays, full[0] if len(full) else 0)
                self._about = self._stream.about(arrays, mark)
                write_beside(path, self._about)

    def note_seasons(self, seasons: list[int]) -> None:
        """Add to the description what is known only once all rows are written."""
        if not self._about:
            return
        about = self._about.with_seasons(seasons)
        if isinstance(self._writer, ParquetWriter):
            self._writer.relabel({PARQUET_KEY: about.model_dump_json()})
        else:
            write_beside(self.settings.path.resolve(), about)

    def finish(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        with naming(self._file), self._file:
            self._writer.close()
            self._sync()

    def _sync(self) -> None:
        with naming(self._file):
            self._file.flush()
            if self.durable:
                os.fsync(self._file.fileno())

    def get_state(self) -> State:
        self._writer.flush()
        self._sync()
        return self._writer.get_state() | {"undescribed": self._needs_description}

    def set_state(self, state: State) -> None:
        self._saved = state


KIND = File
