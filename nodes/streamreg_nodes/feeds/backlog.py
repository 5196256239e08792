"""Where samples wait between a feed, which cannot be paused, and the pipeline."""

import math
import time
from collections import deque
from queue import Empty, SimpleQueue
from threading import Condition, Lock

import numpy as np

from streamreg.io.samples import Piece

_OVERHEAD = 256  # bytes that a piece costs, however few its samples


def _goes_on(piece: Piece, following: Piece) -> bool:
    alike = (piece.times is None) == (following.times is None)
    return alike and following.start == piece.stop and not following.restart


class Backlog:
    """Bounded: when it is full, the oldest samples go, and leave a gap in the index."""

    def __init__(self, capacity: int, latency: float) -> None:
        self._capacity = capacity
        self._latency = latency
        self._pieces: deque[tuple[float, Piece]] = deque()
        self._lock = Lock()
        self._room = Condition(self._lock)
        # Wakes the reader, for a fraction of what a condition costs.
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._reader_waits = False
        self._bytes = 0
        self._rows = 0
        self._wanted = 0
        self.dropped = 0
        self._restart = False
        self._closed = False

    @property
    def drained(self) -> bool:
        return self._closed and not self._pieces

    def _tally(self, piece: Piece, sign: int) -> None:
        self._bytes += sign * (piece.samples.nbytes + _OVERHEAD)
        self._rows += sign * len(piece.samples)

    def _pop(self) -> tuple[float, Piece]:
        arrival, piece = self._pieces.popleft()
        self._tally(piece, -1)
        return arrival, piece

    def put(self, piece: Piece, wait: bool = False) -> None:
        """With `wait`, for a feed that can be paused, nothing is dropped."""
        with self._lock:
            if wait:
                self._room.wait_for(lambda: self._bytes < self._capacity or self._closed)
            self._pieces.append((time.monotonic(), piece))
            self._tally(piece, 1)
            while self._bytes > self._capacity and len(self._pieces) > 1 and not wait:
                lost = self._pop()[1]
                self.dropped += len(lost.samples)
                self._restart |= lost.restart
            # Waking the reader for each small piece would cost more than the piece.
            if len(self._pieces) == 1 or self._rows >= self._wanted:
                self._wake_reader()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._room.notify_all()
            self._wake_reader()

    def _wake_reader(self) -> None:
        if self._reader_waits:
            self._reader_waits = False
            self._bell.put(None)

    def take(self, size: int, timeout: float) -> Piece | None:
        """Up to `size` consecutive samples: at once if there are so many, else when due."""
        deadline = time.monotonic() + timeout
        self._wanted = size
        while True:
            with self._lock:
                due = self._pieces[0][0] + self._latency if self._pieces else math.inf
                now = time.monotonic()
                if now >= due or self._rows >= size or self._closed:
                    if self._bytes >= self._capacity:
                        self._room.notify_all()
                    return self._gather(size) if self._pieces else None
                if now >= deadline:
                    return None
                self._reader_waits = True
            try:
                self._bell.get(True, min(due, deadline) - now)
            except Empty:
                continue

    def _gather(self, size: int) -> Piece:
        parts: list[Piece] = []
        while size and self._pieces:
            following = self._pieces[0][1]
            if parts and not _goes_on(parts[-1], following):
                break
            arrival, piece = self._pop()
            if len(piece.samples) > size:
                rest = next(piece.cut(len(piece.samples), piece.start + size))
                self._pieces.appendleft((arrival, rest))
                self._tally(rest, 1)
                piece = next(piece.cut(size))
            parts.append(piece)
            size -= len(piece.samples)
        if len(parts) == 1 and not self._restart:
            return parts[0]
        times = [part.times for part in parts if part.times is not None]
        restart = self._restart or parts[0].restart
        self._restart = False
        samples = np.concatenate([part.samples for part in parts])
        return Piece(parts[0].start, samples, np.concatenate(times) if times else None, restart)
