"""A live feed, read by a thread of its own so that the pipeline's pace does not matter to it."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from threading import Event, Thread

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description, Piece, Report
from streamreg_nodes.feeds.backlog import Backlog
from streamreg_nodes.feeds.connections import BYTE_STREAMS, CONNECTIONS
from streamreg_nodes.feeds.decoders import Decoder, GnuRadio, Own, Raw
from streamreg_nodes.feeds.timeline import Timeline
from streamreg_nodes.feeds.urls import Url

_RETRY_SECONDS = 0.2
_log = logging.getLogger("streamreg")


def _decoder(url: Url, options: ReadOptions, report: Report, latency: float) -> Decoder:
    if url.protocol in ("zmq", "gnuradio"):
        return (Own if url.protocol == "zmq" else GnuRadio)(options, report)
    if options.dtype:
        return Raw(options, report, url.protocol in BYTE_STREAMS)
    from streamreg_nodes.feeds.lines import Lines

    return Lines(options, report, url.protocol in BYTE_STREAMS, latency, url.protocol == "serial")


class Feed:
    def __init__(self, url: Url, options: ReadOptions, backlog: Backlog, latency: float) -> None:
        self._url = url
        self._backlog = backlog
        self.report = Report()
        self._decoder = _decoder(url, options, self.report, latency)
        self._stop = Event()
        self._thread = Thread(target=self._run, daemon=True)
        self._timeline: Timeline | None = None
        self._said: set[str] = set()
        self._broken = self._connected = False
        self.description: Description | None = None
        self.failure: Exception | None = None

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._backlog.close()
        self._thread.join()

    def _run(self) -> None:
        try:
            while not (self._stop.is_set() or self._decoder.ended):
                try:
                    self._listen()
                except OSError as error:
                    self._say(f"waiting for {self._url}: {error.strerror or error}")
                if self._url.protocol == "-" and not self._stop.is_set():
                    self._accept(self._decoder.flush(final=True))
                    self._decoder.ended = True
                self._interrupt()
                self._stop.wait(0 if self._decoder.ended else _RETRY_SECONDS)
        except Exception as error:
            self.failure = error
        finally:
            self._backlog.close()

    def _listen(self) -> None:
        with closing(CONNECTIONS[self._url.protocol](self._url, self.report)) as arrivals:
            for batch in arrivals:
                for message in batch:
                    if message:
                        self._accept(self._decoder.decode(message))
                    else:
                        self._interrupt()
                if self._decoder.due():
                    self._accept(self._decoder.flush())
                if self._stop.is_set() or self._decoder.ended:
                    return

    def _interrupt(self) -> None:
        self._accept(self._decoder.flush())
        self._broken = self._broken or not self._decoder.indexed
        self._decoder.interrupt()
        if self._connected and not (self._stop.is_set() or self._decoder.ended):
            _log.warning("lost %s; waiting for it to come back", self._url)
            self._said.clear()
        self._connected = False

    def _accept(self, pieces: Iterator[Piece]) -> None:
        try:
            for piece in pieces:
                if len(piece.samples):
                    timeline = self._timeline or self._begin(piece)
                    placed = timeline.place(piece._replace(restart=piece.restart or self._broken))
                    self._broken = False
                    self._connected = True
                    self._backlog.put(placed, wait=self._url.protocol == "-")
        except ValueError as error:
            self.report.skip(f"malformed message ({error})")
        for reason in list(self.report.skipped) if self._url.protocol != "-" else ():
            self._say(f"skipping: {reason}")

    def _begin(self, piece: Piece) -> Timeline:
        stated = self._decoder.description
        assert stated is not None
        self._timeline = Timeline(stated.sample_rate)
        rate = stated.sample_rate
        if stated.start_time:
            late = piece.start / (rate or 1) if piece.times is None else float(piece.times[0])
            try:
                start = datetime.fromisoformat(stated.start_time) + timedelta(seconds=late)
                stated = replace(stated, start_time=start.isoformat())
            except (ValueError, OverflowError):
                stated = replace(stated, start_time=None)
        elif rate and self._url.protocol != "-" and not stated.origin:
            start = datetime.now(UTC) - timedelta(seconds=min(len(piece.samples) / rate, 1e9))
            stated = replace(stated, start_time=start.isoformat())
        if not self._decoder.indexed and self._url.protocol != "-":
            self.report.note("the sender does not number its samples, so loss on the way is unseen")
        self.description = stated
        return self._timeline

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            _log.warning("%s", text)
