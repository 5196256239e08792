"""Tables in text files."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import charset_normalizer
import polars as pl

from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.recording import READ_BYTES, Recording
from streamreg.io.samples import Report
from streamreg.io.tables.loading import load
from streamreg.io.tables.text import HEAD_LINES, TextTable, text_table

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOT_ASCII = bytes(range(128, 256))
_AHEAD = 3  # chunks parsed at once


def _open(path: Path) -> TextIO:
    with path.open("rb") as file:
        head = file.read(2**16).rstrip(_NOT_ASCII)  # not to end within a character
    guess = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if guess is None or "\0" in str(guess).rstrip("\0"):
        raise ValueError("it is not text; for raw samples, pass --dtype")
    return path.open(encoding=guess.encoding.replace("utf_8", "utf_8_sig"), errors="replace")


def _line(file: TextIO) -> str:
    if len(line := file.readline(limits.LINE_BYTES + 1)) > limits.LINE_BYTES:
        raise ValueError(f"a line is longer than the limit of {limits.LINE_BYTES:,} characters")
    return line


def _frames(path: Path, table: TextTable, report: Report) -> Iterator[pl.DataFrame]:
    coming: deque[tuple[Future[pl.DataFrame], Report]] = deque()
    with _open(path) as file, ThreadPoolExecutor(_AHEAD) as pool:
        for _ in range(table.headings):
            _line(file)
        while (chunk := file.read(READ_BYTES) + _line(file)) or coming:
            # Only at the file's end may a chunk end in an empty line.
            while not chunk[chunk.rfind("\n", 0, -1) + 1 :].strip() and (more := _line(file)):
                chunk += more
            if chunk:
                chunk = chunk if chunk.endswith("\n") else f"{chunk}\n"
                coming.append((pool.submit(table.frame, chunk, own := Report()), own))
            if len(coming) == _AHEAD or not chunk:
                parsing, own = coming.popleft()
                yield parsing.result()
                report.skipped.update(own.skipped)


def open_text(path: Path, options: ReadOptions) -> Recording:
    report = Report()
    try:
        with _open(path) as file:
            head = "".join(islice(iter(partial(_line, file), ""), HEAD_LINES))
        table = text_table(head, options, report)
        return load(table.rows, partial(_frames, path, table), table.sample_rate, options, report)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
