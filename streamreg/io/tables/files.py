"""Tables in files. Each is parsed once, and spooled, since its rate rests on all rows."""

import codecs
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import charset_normalizer
import numpy as np
import polars as pl

from streamreg._types import Array, Floats
from streamreg.io import limits
from streamreg.io.extras import require
from streamreg.io.options import ReadOptions
from streamreg.io.recording import READ_BYTES, Recording
from streamreg.io.samples import Piece, Report
from streamreg.io.tables.cells import Column, Kind
from streamreg.io.tables.clock import Clock
from streamreg.io.tables.dialect import describe_columns
from streamreg.io.tables.grid import Grid, fit_grid, runs
from streamreg.io.tables.rows import RowReader
from streamreg.io.tables.spool import Spool
from streamreg.io.tables.text import HEAD_LINES, TextTable, text_table

_FIRST_BYTES = 2**19
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_AHEAD = 3  # chunks parsed at once


def _chunks(path: Path) -> Generator[bytes, None, None]:
    """The file in whole lines, as UTF-8 with newlines."""
    with path.open("rb") as file:
        head = file.read(2**16)
        head = head if len(head) < 2**16 else head[: head.rfind(b"\n") // 2 * 2] or head
        guess = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0).best()
        if guess is None or "\0" in str(guess).rstrip("\0"):
            raise ValueError("it is not text; for raw samples, pass --dtype")
        utf8 = guess.encoding == "utf_8"
        source = file if utf8 else codecs.EncodedFile(file, "utf_8", guess.encoding, "replace")
        file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
        # The first is small, since it is also read on its own, for the layout.
        rest, size = b"", min(_FIRST_BYTES, READ_BYTES)
        while more := source.read(size):
            # A carriage return at the very end may be half of a line ending.
            if end := (more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1):
                yield _with_newlines(b"".join([rest, memoryview(more)[:end]]))
            rest, size = more[end:] if end else rest + more, READ_BYTES
            _check_lines(rest)
        if rest:
            yield _with_newlines(rest)


def _with_newlines(text: bytes) -> bytes:
    _check_lines(text)
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _check_lines(text: bytes) -> None:
    start = 0
    while len(text) - start > limits.LINE_BYTES:
        stop = start + limits.LINE_BYTES + 1
        if not (
            start := (text.rfind(b"\n", start, stop) + 1 or text.rfind(b"\r", start, stop) + 1)
        ):
            raise ValueError(f"a line is longer than the limit of {limits.LINE_BYTES:,} bytes")


def _frames(path: Path, table: TextTable, report: Report) -> Iterator[pl.DataFrame]:
    coming: deque[tuple[Future[pl.DataFrame], Report]] = deque()

    def oldest() -> pl.DataFrame:
        parsing, own = coming.popleft()
        frame = parsing.result()
        report.skipped.update(own.skipped)
        return frame

    headings = table.headings
    with ThreadPoolExecutor(_AHEAD) as pool:
        for chunk in _chunks(path):
            *skipped, body = chunk.split(b"\n", headings)
            headings -= len(skipped)
            if body:
                coming.append((pool.submit(table.frame, body, own := Report()), own))
            if len(coming) == _AHEAD:
                yield oldest()
        while coming:
            yield oldest()


def open_text(path: Path, options: ReadOptions) -> Recording:
    report = Report()
    try:
        with closing(_chunks(path)) as chunks:
            # The first may hold only headings, or lack a last line that has no ending.
            head = next(chunks, b"")
            head += next(chunks, b"") if head.count(b"\n") < HEAD_LINES else b""
        table = text_table(head, options, report)

        frames = partial(_frames, path, table)
        return _load(table.rows, frames, table.sample_rate, options, report)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def open_parquet(path: Path, options: ReadOptions) -> Recording:
    parquet, report = require("pyarrow.parquet", "parquet"), Report()

    def frames(_: Report) -> Iterator[pl.DataFrame]:
        with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            for batch in file.iter_batches(max(READ_BYTES // (8 * len(names)), 1)):
                frame = pl.DataFrame(batch)
                yield frame.rename({name: str(k) for k, name in enumerate(frame.columns)})

    try:
        limits.check_channels(len(names := parquet.read_schema(path).names))
        if (first := next(frames(report), None)) is None:
            raise ValueError("it has no rows")
        columns = [_parquet_column(*pair) for pair in zip(names, first, strict=True)]
        rows = RowReader(columns, options.decimal, options, report)
        return _load(rows, frames, None, options, report)
    except (ValueError, OSError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{path}: {error}") from None


def _parquet_column(name: str, values: pl.Series) -> Column:
    if values.dtype == pl.String:
        cells = [[cell or ""] for cell in values.head(HEAD_LINES)]
        return describe_columns([name], [], cells, 1, ".")[0]
    if values.dtype.is_temporal():
        return Column(name, Kind.DATE if values.dtype in (pl.Date, pl.Datetime) else Kind.CLOCK)
    numeric = values.dtype.is_numeric() or values.dtype == pl.Boolean
    return Column("" if name.startswith("__index") else name, Kind.NUMBER if numeric else Kind.TEXT)


def _blank(samples: Array) -> Array:
    blank = np.isnan(samples if samples.ndim == 1 else samples[:, 0])
    if samples.ndim > 1 and blank.any():
        blank[blank] = np.isnan(samples[blank]).all(axis=1)
    return blank


def _load(
    rows: RowReader,
    frames: Callable[[Report], Iterator[pl.DataFrame]],
    stated_rate: float | None,
    options: ReadOptions,
    report: Report,
) -> Recording:
    # Rows without readings, such as a logger's events, have no say in the rate.
    samples, times, reading_times = Spool(), Spool(), Spool()
    if clock := rows.clock:
        clock.settle(lambda: frames(Report()))
    found = 0
    for frame in frames(report):
        values, stamps = rows.read(frame)
        samples.append(values)
        blank = _blank(values)
        found += len(values) - int(np.count_nonzero(blank))
        if stamps is not None:
            times.append(stamps)
            reading_times.append(stamps[~blank] if blank.any() else stamps)
    if not found:
        raise ValueError("the chosen columns hold no numbers")
    grid = None
    if clock:
        try:
            if _falls(reading_times, clock):
                samples.direction = times.direction = reading_times.direction = -1
                report.note("the newest row comes first, so the rows are read backwards")
            grid = _grid(reading_times, float(next(iter(times))[0]), clock, options)
        except ValueError:
            if not options.in_order:
                raise
        if grid and grid.even and grid.slip:
            report.note(
                f"the clock slips by up to {grid.slip:.0%} of a step, which is ignored; "
                "--uneven keeps each row's own time"
            )
        if options.in_order and not (grid and grid.even):
            grid = None
            report.note("the times are not even, so the rows are taken in order")

    def numbered() -> Iterator[Piece]:
        stop = 0
        for values, stamps in zip(samples, times if grid else samples, strict=True):
            if not grid:
                pieces = [Piece(stop, values)]
            elif grid.even:
                pieces = list(_on_grid(grid, values, stamps, stop))
            else:
                kept = ~_blank(values)
                pieces = [Piece(stop, values[kept], stamps[kept] - grid.origin)]
            stop = pieces[-1].stop if pieces else stop
            yield from pieces

    def pieces(size: int, start: int) -> Iterator[Piece]:
        return (part for piece in numbered() for part in piece.cut(size, start))

    count = found if found == samples.rows else sum(len(piece.samples) for piece in numbered())
    report.skip("no readings", samples.rows - count)
    return Recording(rows.describe(stated_rate, grid), count, pieces, report)


def _falls(times: Spool, clock: Clock) -> bool:
    """Whether the times run from newest to oldest. They must keep to one direction."""
    before, direction, row = None, 0.0, 0
    for chunk in times:
        steps = np.diff(chunk, prepend=chunk[0] if before is None else before)
        direction = direction or float(np.sign(np.sign(steps[:1000]).sum()))
        if len(wrong := np.flatnonzero(steps * (direction or 1) < 0)):
            at = wrong[0]
            raise ValueError(
                f"time goes backwards at reading {row + at + 1}, between "
                f"{clock.text(chunk[at] - steps[at])} and {clock.text(chunk[at])}: sort the rows, "
                "or pass --time none and --sample-rate to take them in order"
            )
        before, row = chunk[-1], row + len(chunk)
    return direction < 0


def _grid(reading_times: Spool, first_row: float, clock: Clock, options: ReadOptions) -> Grid:
    grid = fit_grid(lambda: reading_times, clock.unit, options.sample_rate)
    if options.uneven or not grid.even:
        return replace(grid, even=False)
    blanks_before = max(int((grid.origin - first_row) * grid.rate + grid.tolerance), 0)
    return replace(grid, origin=grid.origin - blanks_before / grid.rate)


def _on_grid(grid: Grid, values: Array, stamps: Floats, stop: int) -> Iterator[Piece]:
    index, aligned = grid.places(stamps)
    if (blank := _blank(values)).any():
        # A row without readings keeps its place only if it has one of its own.
        following = np.minimum.accumulate(np.where(blank, 2**62, index)[::-1])[::-1]
        kept = ~blank | (aligned & (index < following))
        index, values = index[kept], values[kept]
        kept = index > np.maximum.accumulate(np.r_[stop - 1, index])[:-1]
        index, values = index[kept], values[kept]
    return runs(index, values)
