"""A live feed, read by a thread of its own so that the pipeline's pace does not matter to it."""

import logging
import math
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from threading import Event, Thread

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description, Piece, Report
from streamreg_nodes.feeds.backlog import Backlog
from streamreg_nodes.feeds.connections import (
    BREAK,
    BYTE_STREAMS,
    CONNECTIONS,
    TICK_SECONDS,
    Message,
)
from streamreg_nodes.feeds.decoders import Own, Raw
from streamreg_nodes.feeds.radio import RadioDecoder
from streamreg_nodes.feeds.resuming import Continuation, FeedMemory
from streamreg_nodes.feeds.roster import Manner, Roster
from streamreg_nodes.feeds.urls import Url

_RETRY_SECONDS = 0.2
_WARNINGS_KEPT = 20
_log = logging.getLogger("streamreg")


def manner_of(url: Url, options: ReadOptions, report: Report, latency: float) -> Manner:
    if url.protocol in ("zmq", "gnuradio"):
        return Manner(partial(Own if url.protocol == "zmq" else RadioDecoder, options, report))
    byte_stream = url.protocol in BYTE_STREAMS
    manner = Manner(
        partial(Raw, options, report, byte_stream),
        live=url.protocol != "-",
        shared=url.protocol == "udp" or url.has_wildcard,
        by_port=url.protocol == "udp",
    )
    if options.dtype:
        return manner
    from streamreg_nodes.feeds.lines import Lines

    lines = partial(Lines, options, report, byte_stream, joins_late=url.protocol == "serial")
    # Parsing has a fixed cost of many lines, so they gather for a small part of the latency.
    return replace(manner, new_decoder=lines, gathering=latency / 4 - TICK_SECONDS)


class Feed:
    def __init__(self, url: Url, roster: Roster, backlog: Backlog, report: Report) -> None:
        self._url = url
        self._roster = roster
        self._backlog = backlog
        self._report = report
        self._stop = Event()
        self._thread = Thread(target=self._run, daemon=True)
        self._continuation: Continuation | None = None
        self._said: set[str] = set()
        self._warned = 0
        self._connected = False
        self._first: tuple[float, float] | None = None
        self.memory = FeedMemory()
        self._heard = time.monotonic()
        self._blocked = False
        self.description: Description | None = None
        self.failure: Exception | None = None

    def start(self, continuation: Continuation | None, memory: FeedMemory) -> None:
        self._continuation = continuation
        self.memory = memory
        self._thread.start()

    def stop(self) -> None:
        """End it, and pass on what it holds."""
        self._stop.set()
        self._backlog.close()
        self._thread.join()

    @property
    def silence(self) -> float:
        """Seconds for which it has listened for samples in vain."""
        return 0.0 if self._blocked else time.monotonic() - self._heard

    @property
    def trouble(self) -> str | None:
        """Why no samples come, of one sensor or of all."""
        if self.description and not (self._connected or self._over):
            return f"waiting for {self._url} to come back"
        return next(iter(self._roster.silent.copy().values()), None)

    @property
    def _over(self) -> bool:
        return self._stop.is_set() or self._roster.ended

    def _run(self) -> None:
        try:
            while not self._over:
                try:
                    self._listen()
                except OSError as error:
                    self._say(f"waiting for {self._url}: {error.strerror or error}")
                if self._url.protocol == "-" and not self._stop.is_set():
                    break
                self._interrupt()
                self._pass_on(time.time(), idle=True)
                self._stop.wait(0 if self._over else _RETRY_SECONDS)
            self._pass_on(math.inf, idle=True)
        except Exception as error:
            self.failure = error
        finally:
            self._backlog.close()

    def _listen(self) -> None:
        with closing(CONNECTIONS[self._url.protocol](self._url, self._report)) as arrivals:
            for batch in arrivals:
                now = time.time()
                self._receive(batch, now)
                self._pass_on(now, idle=not batch)
                if self._over:
                    return

    def _receive(self, batch: list[Message], now: float) -> None:
        while BREAK in batch:
            at = batch.index(BREAK)
            self._receive(batch[:at], now)
            self._interrupt()
            batch = batch[at + 1 :]
        if batch:
            self._roster.receive(batch, now)
            self._connected = True

    def _interrupt(self) -> None:
        self._roster.interrupt()
        if self._connected and not self._over:
            _log.warning("lost %s; waiting for it to come back", self._url)
            self._said.clear()
        self._connected = False

    def _pass_on(self, now: float, idle: bool) -> None:
        heard = self._roster.heard
        pieces = self._roster.take(now, idle)
        if not self.description and (stated := self._roster.description) and self._roster.lead:
            if self._continuation:
                self._continuation.join(stated, self._roster.lead)
            self.memory = replace(self.memory, columns=self._roster.columns)
            self.description = self._continuation.description if self._continuation else stated
        if self._continuation:
            pieces = list(map(self._continuation.place, pieces))
        if pieces:
            self._remember(pieces[-1])
        self._tell()
        # Last, since the node's thread wakes to them and must then wait for this one to rest.
        self._blocked = bool(pieces)
        for piece in pieces:
            self._backlog.put(piece, wait=self._url.protocol == "-")
        if pieces or self._roster.heard > heard:
            self._heard = time.monotonic()
        self._blocked = False

    def _remember(self, piece: Piece) -> None:
        assert self.description
        rate = self.description.sample_rate
        latest = (piece.stop - 1) / (rate or 1) if piece.times is None else float(piece.times[-1])
        heard = self._roster.heard
        self._first = first = self._first or (heard, latest)
        speed = (latest - first[1]) / (heard - first[0]) if heard - first[0] > 1 else 0.0
        self.memory = FeedMemory(
            heard=heard,
            time=latest,
            speed=1.0 if rate else speed,
            columns=self._roster.columns,
            step=self._roster.step,
        )

    def _tell(self) -> None:
        warnings = self._report.warnings
        if not (warnings or self._report.skipped):
            return
        for text in warnings[self._warned :]:
            _log.warning("%s", text)
        del warnings[:-_WARNINGS_KEPT]
        self._warned = len(warnings)
        for reason in list(self._report.skipped) if self._url.protocol != "-" else ():
            self._say(f"skipping: {reason}")

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            _log.warning("%s", text)
