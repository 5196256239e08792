"""From a sender's text to samples. Its lines are read as a file's are."""

import codecs
import io
import re
from collections.abc import Iterator

from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description, Report
from streamreg.io.tables.lines import LineParser
from streamreg.io.tables.readings import Readings
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.connections import Frames
from streamreg_nodes.feeds.decoders import Decoded, Decoder

_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|^e[-+]?\d+", re.IGNORECASE)
_CUT_NUMBER = re.compile(r"e[-+]\d", re.IGNORECASE)


def _is_partial(line: str, following: str, joined_late: bool) -> bool:
    """Whether a connection's first line is the end of a row that is like the next.

    A number that lost its first digits looks whole, so after joining late no such line is trusted.
    """
    form = _NUMBER.sub("0", line.strip())
    whole = _NUMBER.sub("0", following.strip())
    if joined_late:
        return not line[:1].isalpha() or whole.endswith(form)
    return bool(_CUT_NUMBER.match(line)) or ("0" in form and whole != form and whole.endswith(form))


def _has_short_lines(text: str) -> bool:
    """A quick proof that none is past the limit."""
    half = limits.LINE_BYTES // 2
    return all(text.find("\n", at, at + half) >= 0 for at in range(0, len(text) - half, half))


class Lines(Decoder):
    def __init__(
        self, options: ReadOptions, report: Report, byte_stream: bool, joins_late: bool = False
    ) -> None:
        """`joins_late` is for a serial port, which opens in the middle of a line as a rule."""
        super().__init__(options, report)
        self._byte_stream = byte_stream
        self._joins_late = joins_late
        utf8 = codecs.getincrementaldecoder("utf_8_sig")("replace")
        self._text = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._parser = LineParser(options, report)
        self._chunks: list[bytes] = []
        self._lines: list[str] = []
        """Once the layout is settled, an item may hold many."""
        self._rest = ""
        self._overlong = False
        self._first_is_doubtful = byte_stream
        self._binary = False

    def decode(self, frames: Frames) -> None:
        chunk = bytes(frames[-1])
        self._chunks.append(chunk if self._byte_stream else chunk.rstrip(b"\r\n") + b"\n")

    def _gather(self) -> None:
        """Messages are decoded together, and not split into lines unless one must be looked at."""
        text = self._rest + self._text.decode(b"".join(self._chunks))
        self._chunks = []
        settled = self.description and not (self._first_is_doubtful or self._overlong)
        if settled and _has_short_lines(text):
            whole, newline, self._rest = text.rpartition("\n")
            self._lines += [whole] if newline else []
        else:
            self._split(text)

    def _split(self, text: str) -> None:
        *lines, self._rest = text.split("\n")
        if lines and self._overlong:
            del lines[0]
            self._overlong = False
        if len(text) > limits.LINE_BYTES or self._overlong:
            long = sum(len(line) > limits.LINE_BYTES for line in lines)
            lines = [line for line in lines if len(line) <= limits.LINE_BYTES]
            if len(self._rest) > limits.LINE_BYTES or self._overlong:
                self._rest = ""
                long += not self._overlong
                self._overlong = True
            self._report.skip(f"line past the limit of {limits.LINE_BYTES:,} characters", long)
        self._lines += lines

    def interrupt(self) -> None:
        self._gather()
        if self._first_is_doubtful:
            self._ready += self._read(final=False, alone=True)
        super().interrupt()
        self._text.reset()
        self._report.skip("line cut short", bool(self._rest.strip()))
        self._rest = ""
        self._overlong = False
        self._first_is_doubtful = self._byte_stream

    def take(self, final: bool = False) -> list[Decoded]:
        self._gather()
        if final and self._rest:
            self._split(f"{self._rest}\n")
        return super().take() + self._read(final, alone=final)

    def _read(self, final: bool, alone: bool) -> list[Decoded]:
        """With `alone`, a first line does not wait for a second to be compared with."""
        if self._first_is_doubtful and self._lines:
            if len(self._lines) < 2 and not alone:
                return []
            self._first_is_doubtful = False
            if _is_partial(self._lines[0], self._lines[:2][-1], self._joins_late):
                self._report.skip("first line, which may be partial")
                del self._lines[0]
        lines = self._lines
        self._lines = []
        self._binary |= not self.description and any("\0" in line for line in lines[:2])
        try:
            parsed = self._parser.parse(lines, final)
        except ValueError as error:
            if self.description:
                raise
            advice = "it is not UTF-8 text; for raw samples, pass --dtype"
            raise PipelineError(advice if self._binary else str(error)) from None
        return [decoded for readings in parsed for decoded in self._by_series(readings)]

    def _by_series(self, readings: Readings) -> Iterator[Decoded]:
        lone = len(readings.names) == 1
        if not self.description:
            self.clock = self._parser.clock
            self.description = Description(
                real=readings.values.dtype.kind != "c",
                channels=[] if lone else readings.names,
                sample_rate=self._options.sample_rate or self._parser.stated_rate,
                units=readings.units if any(readings.units) else [],
                timezone=self.clock.timezone if self.clock else None,
            )
        for series, rows in readings.by_series():
            values = readings.values[rows]
            stamps = None if readings.stamps is None else readings.stamps[rows]
            yield self._counted(values[:, 0] if lone else values, series)._replace(stamps=stamps)
