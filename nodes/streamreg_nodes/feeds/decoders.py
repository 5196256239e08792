"""From a feed's binary messages to samples, numbered as the sender numbers them."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from streamreg.core import checks
from streamreg.io import limits
from streamreg.io.choice import ChannelChoice
from streamreg.io.options import ReadOptions
from streamreg.io.raw import RawFormat
from streamreg.io.recording import with_rate
from streamreg.io.samples import Description, Piece, Report
from streamreg_nodes.errors import PipelineError, WireError
from streamreg_nodes.feeds.connections import Message
from streamreg_nodes.wire import gnuradio
from streamreg_nodes.wire.codec import decode_data

_HELD_BYTES = 2**16  # small messages are decoded together, up to this much


class Decoder:
    """A malformed message raises ValueError. PipelineError means that no message will do."""

    description: Description | None = None
    """Known by the time of the first piece."""
    indexed = False
    """Whether the sender numbers its samples, so that loss on the way shows."""
    ended = False

    def __init__(self, options: ReadOptions, report: Report) -> None:
        self._options = options
        self._report = report
        self._count = 0

    def decode(self, message: Message) -> Iterator[Piece]:
        raise NotImplementedError

    def due(self) -> bool:
        """Whether what is held back has waited long enough."""
        return True

    def flush(self, final: bool = False) -> Iterator[Piece]:
        """What was held back for more to come."""
        yield from ()

    def interrupt(self) -> None:
        """The sender has gone, perhaps in the middle of a sample."""

    def _describe(self, stated: Description) -> None:
        try:
            self._choice = ChannelChoice(
                with_rate(stated, self._options, "the feed"), self._options
            )
        except ValueError as error:
            raise PipelineError(str(error)) from None
        self.description = self._choice.description

    def _next(self, samples: np.ndarray) -> Piece:
        self._count += len(samples)
        return Piece(self._count - len(samples), samples)


class Raw(Decoder):
    def __init__(self, options: ReadOptions, report: Report, byte_stream: bool = False) -> None:
        super().__init__(options, report)
        self._format = RawFormat.named(options.dtype or "cf32", options.channels)
        self._byte_stream = byte_stream
        self._held = bytearray()

    def decode(self, message: Message) -> Iterator[Piece]:
        if not self._byte_stream:
            self._format.check(message[-1])
        self._held += message[-1]
        yield from self.flush() if len(self._held) > _HELD_BYTES else ()

    def flush(self, final: bool = False) -> Iterator[Piece]:
        if whole := len(self._held) - len(self._held) % self._format.size:
            held = self._held
            self._held = self._held[whole:]
            if not self.description:
                self._describe(self._format.describe(None))
            yield self._next(self._choice(self._format.from_bytes(memoryview(held)[:whole])))

    def interrupt(self) -> None:
        self._report.skip("sample cut short", bool(self._held))
        self._held.clear()


class GnuRadio(Raw):
    def decode(self, message: Message) -> Iterator[Piece]:
        if len(message) > 2:
            raise ValueError("more frames than a key and samples")
        frame = message[-1]
        if not (gnuradio.has_tags(frame) or self.indexed):
            yield from super().decode(message)
            return
        yield from self.flush()
        first, tags, payload = gnuradio.decode_tagged(frame)
        samples = self._format.from_bytes(payload)
        start = checks.whole("the index", first, least=0)
        if not self.description:
            # The tag keeps the radio's own rate through any decimation, so an option overrules it.
            rate = None if self._options.sample_rate else tags.get("rx_rate")
            usable = isinstance(rate, int | float) and 0 < rate < inf
            self._describe(self._format.describe(float(str(rate)) if usable else None))
        self.indexed = True
        yield Piece(start, self._choice(samples))

    def interrupt(self) -> None:
        self.indexed = False


class Own(Decoder):
    """What a `Publisher`, or a `publish` node of samples, sends."""

    indexed = True
    _stated: Description | None = None

    def decode(self, message: Message) -> Iterator[Piece]:
        try:
            _, stream, block, _ = decode_data(message)
        except WireError:
            raise ValueError(
                "not a streamreg message; for GNU Radio, use gnuradio+tcp://"
            ) from None
        if stream is None:
            raise ValueError("no description of the stream")
        if stream.type != "samples":
            if self._stated:
                raise ValueError("not samples")
            raise PipelineError(f"the feed holds {stream.type}, not samples; `tap` prints those")
        if block.last:
            self.ended = True
            return
        stated, samples, times = stream.description(), *map(block.arrays.get, ("samples", "times"))
        limits.check_channels(len(stated.channels))
        checks.positive("sample_rate", stream.sample_rate)
        shape = (len(stated.channels),) * bool(stated.channels)
        if samples is None or not samples.ndim or samples.shape[1:] != shape:
            raise ValueError("samples of another shape than the stream's")
        if samples.dtype.kind != ("f" if stated.real else "c"):
            raise ValueError("samples of another type than the stream's")
        if (times is not None) != stated.uneven or (
            times is not None
            and not (times.shape == (len(samples),) and times.dtype == float and _rising(times))
        ):
            raise ValueError("times that are absent, or out of order")
        start = checks.whole("the index", block.start, least=0)
        if not self._stated:
            self._describe(stated)
            self._stated = stated
        restarted = stated.start_time != self._stated.start_time
        if replace(stated, start_time=self._stated.start_time) != self._stated:
            raise ValueError("another rate or other channels than the stream began with")
        self._stated = stated
        yield Piece(start, self._choice(samples), times, restarted or block.restart)


def _rising(times: np.ndarray) -> bool:
    return bool(checks.present(times).all() and (np.diff(times) >= 0).all())
