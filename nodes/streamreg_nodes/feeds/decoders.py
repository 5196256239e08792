"""From a sender's binary messages to samples, numbered as the sender numbers them."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamreg.core import checks
from streamreg.core.settings import LARGEST_INDEX
from streamreg.core.types import Floats
from streamreg.io import limits
from streamreg.io.choice import ChannelChoice
from streamreg.io.options import ReadOptions
from streamreg.io.raw import RawFormat
from streamreg.io.recording import with_rate
from streamreg.io.samples import Description, Piece, Report
from streamreg_nodes.errors import PipelineError, WireError
from streamreg_nodes.feeds.connections import Frames
from streamreg_nodes.wire.codec import decode_data
from streamreg_nodes.wire.messages import Stream

if TYPE_CHECKING:
    from streamreg.io.tables.clock import TableClock


class Decoded(NamedTuple):
    piece: Piece
    numbered: bool = False
    """The sender gave the index, so loss on the way shows."""
    afresh: bool = False
    """Its count does not go on from the samples before."""
    stamps: Floats | None = None
    """As they were written, in seconds on the decoder's `clock`."""
    series: str = ""
    """Where a column names it."""


class Decoder:
    """A malformed message raises ValueError. PipelineError means that no message will do."""

    description: Description | None = None
    """What the sender states, which is known by the time of the first samples."""
    clock: "TableClock | None" = None
    ended = False

    def __init__(self, options: ReadOptions, report: Report) -> None:
        self._options = options
        self._report = report
        self._counts = Counter[str]()
        self._ready: list[Decoded] = []

    def decode(self, frames: Frames) -> None:
        raise NotImplementedError

    def take(self, final: bool = False) -> list[Decoded]:
        """The samples so far. Unless `final`, those that need more lines to be read are kept."""
        ready = self._ready
        self._ready = []
        return ready

    def interrupt(self) -> None:
        """The sender has gone, perhaps in the middle of a sample."""
        self._counts.clear()

    def _describe(self, stated: Description) -> None:
        try:
            rated = with_rate(stated, self._options, "the feed")
            self._choice = ChannelChoice(rated, self._options)
        except ValueError as error:
            raise PipelineError(str(error)) from None
        self.description = self._choice.description

    def _counted(self, samples: np.ndarray, series: str = "") -> Decoded:
        start = self._counts[series]
        self._counts[series] += len(samples)
        return Decoded(Piece(start, samples), afresh=not start, series=series)


class Raw(Decoder):
    def __init__(self, options: ReadOptions, report: Report, byte_stream: bool = False) -> None:
        super().__init__(options, report)
        self._format = RawFormat.named(options.dtype or "cf32", options.channels)
        self._byte_stream = byte_stream
        self._held = bytearray()

    def decode(self, frames: Frames) -> None:
        if not self._byte_stream:
            self._format.check(frames[-1])
        self._held += frames[-1]

    def take(self, final: bool = False) -> list[Decoded]:
        self._convert()
        return super().take()

    def _convert(self) -> None:
        """Small messages are converted together, which costs far less than one by one."""
        if whole := len(self._held) - len(self._held) % self._format.size:
            held = self._held
            self._held = self._held[whole:]
            if not self.description:
                self._describe(self._format.describe(None))
            samples = self._format.from_bytes(memoryview(held)[:whole])
            self._ready.append(self._counted(self._choice(samples)))

    def interrupt(self) -> None:
        super().interrupt()
        self._report.skip("sample cut short", bool(self._held))
        self._held.clear()


class Own(Decoder):
    """What a `Publisher`, or a `publish` node of samples, sends."""

    _stream: Stream | None = None
    _stated: Description | None = None

    def decode(self, frames: Frames) -> None:
        try:
            message = decode_data(frames)
        except WireError:
            raise ValueError(
                "not a streamreg message; for GNU Radio, use gnuradio+tcp://"
            ) from None
        stream = message.stream
        block = message.block
        if stream is None:
            raise ValueError("no description of the stream")
        if stream.type != "samples":
            if self._stated:
                raise ValueError("not samples")
            raise PipelineError(f"the feed holds {stream.type}, not samples; `tap` prints those")
        if block.last:
            self.ended = True
            return
        samples, times = _checked(block.arrays, stream)
        start = block.stop - len(samples)
        if not 0 <= start <= LARGEST_INDEX:
            raise ValueError("an index that is out of range")
        # The codec gives the same object for as long as the description stays the same.
        afresh = stream is not self._stream and self._adopt(stream)
        piece = Piece(start, self._choice(samples), times, block.restart)
        self._ready.append(Decoded(piece, True, afresh))

    def _adopt(self, stream: Stream) -> bool:
        """True if its sender has started again."""
        checks.positive("sample_rate", stream.sample_rate)
        limits.check_channels(len(stream.channels))
        stated = stream.description()
        if not self._stated:
            self._describe(stated)
            self._stated = stated
        afresh = stated.start_time != self._stated.start_time
        if replace(stated, start_time=self._stated.start_time) != self._stated:
            raise ValueError("another rate or other channels than the stream began with")
        self._stated = stated
        self._stream = stream
        return afresh


def _checked(arrays: dict[str, np.ndarray], stated: Stream) -> tuple[np.ndarray, Floats | None]:
    """The samples and their times, if they are what the stream says."""
    samples = arrays.get("samples")
    times = arrays.get("times")
    shape = (len(stated.channels),) if stated.channels else ()
    if samples is None or not samples.ndim or samples.shape[1:] != shape:
        raise ValueError("samples of another shape than the stream's")
    if samples.dtype.kind != ("f" if stated.details.get("real") else "c"):
        raise ValueError("samples of another type than the stream's")
    if times is None:
        fitting = not stated.uneven
    else:
        fitting = times.shape == (len(samples),) and times.dtype == float and _rising(times)
    if not fitting:
        raise ValueError("times that are absent, or out of order")
    return samples, times


def _rising(times: np.ndarray) -> bool:
    return bool(checks.present(times).all() and (np.diff(times) >= 0).all())
