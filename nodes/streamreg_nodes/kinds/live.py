"""`live`: samples from sensors, a radio, a broker or standard input."""

import logging
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt

from streamreg.core.extras import require
from streamreg.core.types import State
from streamreg.io import limits, units
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Piece, Report
from streamreg_nodes.errors import Aborted, PipelineError
from streamreg_nodes.feeds.backlog import Backlog
from streamreg_nodes.feeds.connections import TICK_SECONDS
from streamreg_nodes.feeds.feed import Feed, manner_of
from streamreg_nodes.feeds.losses import Losses
from streamreg_nodes.feeds.resuming import Continuation, FeedMemory
from streamreg_nodes.feeds.roster import Roster
from streamreg_nodes.feeds.urls import ConfigUrl, parse_url
from streamreg_nodes.graph.node import BaseSource, Host, SourceSettings
from streamreg_nodes.wire.messages import Block, Stream

_EXTRAS = {"serial": ("serial", "serial"), "mqtt": ("paho.mqtt", "mqtt")}
_FOR_EVER = 2**62
_PATIENCE_SECONDS = 3.0  # of silence at the start, before it is mentioned
_log = logging.getLogger("streamreg")


class LiveSettings(SourceSettings, ReadOptions):
    url: ConfigUrl
    """The feed's address, or "-" for standard input."""
    sensors: int = Field(1, ge=1, le=limits.CHANNELS)
    """Begin only when so many sensors have been heard, so that a slow or late one has a channel."""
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


class Live(BaseSource[LiveSettings]):
    settings_class = LiveSettings
    described_on_open = True
    report: Report

    def __init__(self, settings: LiveSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._url = parse_url(settings.url, Path())
        if settings.pace != "max":
            raise ValueError("pace does not apply: a live feed sets its own")
        if extra := _EXTRAS.get(self._url.protocol.removesuffix("s")):
            require(*extra)
        self.report = Report()
        self._backlog = Backlog(int(settings.buffer_mb * 2**20), settings.latency)
        self._losses = Losses(self.report, counts_gaps=self._url.protocol != "-")
        self._end = self._end_at(1.0)
        self._memory = FeedMemory()
        self._latest: Piece | None = None
        self._feed = self._new_feed(settings)

    def _new_feed(self, settings: LiveSettings) -> Feed:
        manner = manner_of(self._url, settings, self.report, settings.latency)
        manner.new_decoder()  # to refuse a bad dtype at once
        roster = Roster(manner, settings, self.report, settings.sensors, self._memory.columns)
        return Feed(self._url, roster, self._backlog, self.report)

    def _end_at(self, rate: float | None) -> int:
        duration = self.settings.duration
        return max(round(min(units.samples(str(duration or _FOR_EVER), rate), _FOR_EVER)), 1)

    def open(self, host: Host) -> None:
        """If `output` is set already, that stream is continued."""
        super().open(host)
        continuation = None
        if self.output:
            continuation = Continuation(self.output.description(), self.position, self._memory)
            rate = self.settings.sample_rate or continuation.description.sample_rate
            self._feed = self._new_feed(self.settings.model_copy(update={"sample_rate": rate}))
        self._feed.start(continuation, self._memory)
        try:
            self._await_description()
        except BaseException:
            self.close()
            raise

    def _await_description(self) -> None:
        mention = time.monotonic() + _PATIENCE_SECONDS
        while True:
            if self._is_silent():
                self._feed.stop()
            ended = self._backlog.drained
            if described := self._feed.description:
                self.output = self.output or Stream.of_samples(described)
                self._end = self._end_at(described.sample_rate)
                self._memory = self._feed.memory
                return
            if self.host.winding_down():
                self._feed.stop()
                if not self._feed.description:
                    raise Aborted
            elif ended:
                why = "".join(f"; {line}" for line in self.report.lines())
                raise self._feed.failure or PipelineError(f"no samples came from {self._url}{why}")
            if time.monotonic() > mention:
                mention = float("inf")
                several = self.settings.sensors > 1
                whom = f"{self.settings.sensors} sensors at {self._url}" if several else self._url
                _log.warning("no samples from %s yet", whom)
            self.host.pause(TICK_SECONDS)

    def blocks(self) -> Iterator[Block]:
        size = limits.block_rows(self.settings.block, len(self.output.channels))
        while not self._backlog.drained and self.position < self._end:
            if self.host.winding_down() or self._is_silent():
                self._feed.stop()
            if piece := self._backlog.take(size, TICK_SECONDS):
                yield from self._until_end(piece)
            else:
                self.host.pause(0.002)
            self._losses.tell()
        if self._feed.failure:
            raise self._feed.failure

    def _is_silent(self) -> bool:
        timeout = self.settings.timeout
        return timeout is not None and self._feed.silence > timeout + self.settings.latency

    def _until_end(self, piece: Piece) -> Iterator[Block]:
        position = self.position
        self.position = min(piece.stop, self._end)
        if piece.start < self._end:
            if piece.stop > self._end:
                piece = next(piece.cut(self._end - piece.start))
            self._losses.see(piece, position, self._backlog.dropped)
            self._latest = piece
            yield Block.of_samples(piece)

    def finish(self) -> None:
        super().finish()
        self.warn_of_loss()

    def warn_of_loss(self) -> None:
        if warning := self._losses.warning():
            _log.warning("in all, %s", warning)

    def close(self) -> None:
        self._feed.stop()

    def health(self) -> dict[str, float | str | None]:
        warning = "; ".join(filter(None, [self._feed.trouble, self._losses.warning()]))
        return {"skipped": self._losses.skipped, "warning": warning or None}

    def get_state(self) -> State:
        if piece := self._latest:
            grid = (piece.stop - 1) / self.output.sample_rate
            drift = 0.0 if piece.times is None else float(piece.times[-1]) - grid
            self._memory = replace(self._feed.memory, drift=drift, stop=piece.stop)
        losses = self._losses
        counts = [losses.kept, losses.absent, losses.skipped]
        return {"position": self.position, "memory": asdict(self._memory), "counts": counts}

    def set_state(self, state: State) -> None:
        self.position = state["position"]
        self._memory = FeedMemory(**state.get("memory", {}))
        losses = self._losses
        losses.kept, losses.absent, losses.skipped_before = state.get("counts", (0, 0, 0))
        # Blocks in the spool are later than the counts.
        losses.kept = max(losses.kept, self.position - losses.absent)


KIND = Live
