"""From a feed's lines of text to samples. The first lines show the layout, as a file's do."""

import codecs
import io
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamreg.core.types import Array, Floats
from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description, Piece, Report
from streamreg.io.tables.grid import Grid, fit_grid, runs
from streamreg.io.tables.lines import LineParser
from streamreg.io.tables.readings import Readings
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.connections import TICK_SECONDS, Message
from streamreg_nodes.feeds.decoders import Decoder

_ROWS_FOR_ROUNDING = 200  # fewer rounded times would give a rate that soon drifts from them
_STRAY = 0.25  # of a step
_RESET_ROWS = 8  # so many rows in a row from the past mean that the sender's clock was set back


class Lines(Decoder):
    def __init__(
        self,
        options: ReadOptions,
        report: Report,
        byte_stream: bool,
        latency: float,
        joins_late: bool = False,
    ) -> None:
        super().__init__(options, report)
        self._byte_stream = byte_stream
        self._latency = latency
        utf8 = codecs.getincrementaldecoder("utf_8_sig")("replace")
        self._text = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._lines: list[str] = []
        self._rest = ""
        self._overlong = False
        self._waiting_since = 0.0
        self._parser = LineParser(options, report)
        self._grid: Grid | None = None
        self._latest = -np.inf
        self._behind = 0
        self._restart = False
        # A serial port may open in the middle of a line.
        self._joins_late = self._partial = joins_late

    def decode(self, message: Message) -> Iterator[Piece]:
        text = bytes(message[-1])
        self._add(self._text.decode(text if self._byte_stream else text.rstrip(b"\r\n") + b"\n"))
        yield from ()

    def _add(self, text: str) -> None:
        *lines, self._rest = (text := self._rest + text).split("\n")
        if lines and (self._overlong or self._partial):
            if self._overlong or not lines[0][:1].isalpha():
                self._report.skip("first line, which may be partial", self._partial)
                del lines[0]
            self._overlong = self._partial = False
        if len(text) > limits.LINE_BYTES or self._overlong:
            long = sum(len(line) > limits.LINE_BYTES for line in lines)
            lines = [line for line in lines if len(line) <= limits.LINE_BYTES]
            if len(self._rest) > limits.LINE_BYTES or self._overlong:
                self._rest = ""
                long = long + (not self._overlong)
                self._overlong = True
            self._report.skip(f"line past the limit of {limits.LINE_BYTES:,} characters", long)
        if not self._lines:
            self._waiting_since = time.monotonic()
        self._lines += lines

    def interrupt(self) -> None:
        self._text.reset()
        self._report.skip("line cut short", bool(self._rest.strip()))
        self._rest = ""
        self._overlong = False
        self._partial = self._joins_late

    def due(self) -> bool:
        # Parsing has a fixed cost of many lines, so they gather for a small part of the latency.
        return time.monotonic() - self._waiting_since >= self._latency / 4 - TICK_SECONDS

    def flush(self, final: bool = False) -> Iterator[Piece]:
        if final and self._rest:
            self._add("\n")
        waited = time.monotonic() - self._waiting_since >= self._latency
        if not (self.description or final or waited or len(self._lines) >= 400):
            return
        lines = self._lines
        self._lines = []
        try:
            found = self._parser.parse(lines, final)
            if found and not self.description:
                self._begin(found[0])
        except ValueError as error:
            if lines and "\0" in lines[0]:
                raise PipelineError("it is not UTF-8 text; for raw samples, pass --dtype") from None
            raise PipelineError(str(error)) from None
        for readings in found:
            samples = readings.values if len(readings.names) > 1 else readings.values[:, 0]
            if readings.stamps is None or not self._grid:
                yield self._next(samples)
            else:
                yield from self._timed(samples, readings.stamps)

    def _begin(self, readings: Readings) -> None:
        if readings.series is not None:
            raise ValueError("it holds several series: choose one with --columns")
        given = self._options.sample_rate
        names = readings.names if len(readings.names) > 1 else []
        real = readings.values.dtype.kind == "f"
        self.description = Description(real, names, given or self._parser.stated_rate)
        clock = self._parser.clock
        if not clock or readings.stamps is None or self._options.in_order:
            return
        times = readings.stamps[readings.stamps >= np.maximum.accumulate(readings.stamps)]
        grid = fit_grid(lambda: [times], clock.unit, given)
        even = grid.even and not self._options.uneven and given in (None, grid.rate)
        if not given and len(times) < _ROWS_FOR_ROUNDING:
            even = even and bool(Grid(grid.rate, grid.origin, True).places(times)[1].all())
        self._grid = grid = replace(grid, even=even, rate=given or grid.rate)
        self.indexed = True
        start = clock.start_time(grid.origin)
        origin = clock.origin(grid.origin)
        self.description = Description(real, names, grid.rate, start, origin, clock.dated, not even)

    def _timed(self, samples: Array, times: Floats) -> Iterator[Piece]:
        assert self._grid
        while len(times):
            grid: Grid = self._grid
            # Rows that share a sample number cannot both be kept, but uneven ones may share a time.
            order = grid.places(times)[0] if grid.even else times
            before = np.maximum.accumulate(np.r_[self._latest, order])[:-1]
            ahead = order > before if grid.even else order >= before
            last_good = np.maximum.accumulate(
                np.where(ahead, np.arange(len(times)), -1 - self._behind)
            )
            behind = np.arange(len(times)) - last_good
            stop = int(np.argmax(np.r_[behind, _RESET_ROWS] >= _RESET_ROWS))
            kept = np.flatnonzero(ahead[:stop])
            self._report.skip("time goes backwards or repeats", stop - len(kept))
            yield from self._place(grid, samples[kept], times[kept])
            if stop < len(times):
                self._grid = replace(grid, origin=float(times[stop]))
                self._latest = -np.inf
                self._behind = 0
                self._restart = True
            else:
                self._latest = max(before[-1], order[-1])
                self._behind = int(behind[-1])
            samples = samples[stop:]
            times = times[stop:]

    def _place(self, grid: Grid, samples: Array, times: Floats) -> Iterator[Piece]:
        if grid.even:
            index, aligned = replace(grid, tolerance=max(grid.tolerance, _STRAY)).places(times)
            self._report.skip("time off the even grid; --uneven keeps such rows", (~aligned).sum())
            pieces = list(runs(index[aligned], samples[aligned]))
        else:
            pieces = [self._next(samples)._replace(times=times - grid.origin)] if len(times) else []
        for piece in pieces:
            yield piece._replace(restart=self._restart)
            self._restart = False
