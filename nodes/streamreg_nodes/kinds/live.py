"""`live`: samples from a sensor, a radio, a broker or standard input."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt

from streamreg.io import limits, units
from streamreg.io.extras import require
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Piece
from streamreg_nodes.errors import Aborted, PipelineError
from streamreg_nodes.feeds.backlog import Backlog
from streamreg_nodes.feeds.connections import TICK_SECONDS
from streamreg_nodes.feeds.feed import Feed
from streamreg_nodes.feeds.urls import ConfigUrl, parse_url
from streamreg_nodes.graph.node import Host, Source, SourceSettings
from streamreg_nodes.wire.messages import Block, Stream

_EXTRAS = {"serial": ("serial", "serial"), "mqtt": ("paho.mqtt", "mqtt")}
_FOR_EVER = 2**62
_OVERLOAD_SECONDS = 10.0  # between warnings
_PATIENCE_SECONDS = 3.0  # of silence at the start, before it is mentioned
_log = logging.getLogger("streamreg")


class LiveSettings(SourceSettings, ReadOptions):
    url: ConfigUrl
    """The feed's address, or "-" for standard input."""
    block: PositiveInt = 16384
    """The most samples in a block."""
    latency: float = Field(0.1, ge=0, le=3600)
    """Seconds after which a block is passed on, however few its samples."""
    buffer_mb: PositiveFloat = Field(64, le=2**14)
    """How much may wait for a slow pipeline before the oldest samples are dropped."""
    duration: PositiveInt | str | None = None
    """End the stream after so many samples, gaps included, or a time like "10min"."""
    timeout: PositiveFloat | None = None
    """End the stream after this many silent seconds."""


class Live(Source[LiveSettings]):
    settings_class = LiveSettings
    described_on_open = True

    def __init__(self, settings: LiveSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._url = parse_url(settings.url, Path())
        if settings.pace != "max":
            raise ValueError("pace does not apply: a live feed sets its own")
        if extra := _EXTRAS.get(self._url.protocol.removesuffix("s")):
            require(*extra)
        self._backlog = Backlog(int(settings.buffer_mb * 2**20), settings.latency)
        self._feed = Feed(self._url, settings, self._backlog, settings.latency)
        self.report, self._end = self._feed.report, self._end_at(1.0)
        self._dropped = 0
        self._warned = -_OVERLOAD_SECONDS

    def _end_at(self, rate: float | None) -> int:
        duration = self.settings.duration
        return max(round(min(units.samples(str(duration or _FOR_EVER), rate), _FOR_EVER)), 1)

    def open(self, host: Host) -> None:
        super().open(host)
        self._feed.start()
        try:
            self._await_description()
        except BaseException:
            self.close()
            raise

    def _await_description(self) -> None:
        began = time.monotonic()
        said = False
        while True:
            ended = self._backlog.drained
            waited = time.monotonic() - began
            if self._feed.description:
                self.output = Stream.of_samples(self._feed.description)
                self._end = self._end_at(self._feed.description.sample_rate)
                return
            if self.host.winding_down():
                raise Aborted
            if ended or waited > (self.settings.timeout or waited):
                why = "".join(f"; {line}" for line in self._feed.report.lines())
                raise self._feed.failure or PipelineError(f"no samples came from {self._url}{why}")
            if waited > _PATIENCE_SECONDS and not said:
                said = True
                _log.warning("no samples from %s yet", self._url)
            self.host.pause(TICK_SECONDS)

    def blocks(self) -> Iterator[Block]:
        size = limits.block_rows(self.settings.block, len(self.output.channels))
        heard = time.monotonic()
        resumed = self.position
        while not self._backlog.drained and self.position < self._end:
            if self.host.winding_down() or self._silent_since(heard):
                self._feed.stop()
            if piece := self._backlog.take(size, TICK_SECONDS):
                # What came while the node was down is lost.
                restart = piece.restart or 0 < resumed == self.position
                piece = piece._replace(start=piece.start + resumed, restart=restart)
                self._mind_overload()
                yield from self._until_end(piece)
                heard = time.monotonic()
            else:
                self.host.pause(0.002)
        if self._feed.failure:
            raise self._feed.failure

    def _silent_since(self, heard: float) -> bool:
        timeout = self.settings.timeout
        return timeout is not None and time.monotonic() - heard > timeout + self.settings.latency

    def _until_end(self, piece: Piece) -> Iterator[Block]:
        self.position = min(piece.stop, self._end)
        if piece.start < self._end:
            yield Block.of_samples(next(piece.cut(self._end - piece.start)))

    def _mind_overload(self) -> None:
        lost = (total := self._backlog.dropped) - self._dropped
        self._dropped = total
        self._feed.report.skip("dropped in overload", lost)
        if lost and time.monotonic() - self._warned > _OVERLOAD_SECONDS:
            self._warned = time.monotonic()
            _log.warning(
                "overload: the feed outruns the pipeline, and %s samples are lost so far; lower "
                "the rate with --decimate (a resample node), estimate less often with --hop, or, "
                "if it comes in bursts, raise buffer_mb",
                f"{total:,}",
            )

    def close(self) -> None:
        self._feed.stop()


KIND = Live
