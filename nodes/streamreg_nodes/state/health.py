"""A node's own account of how it is doing, kept in a small file beside its checkpoint."""

import json
import math
import os
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median
from threading import Event, Thread
from typing import Any, Self

from streamreg.core import checks
from streamreg_nodes.wire.messages import Block

FORMAT = 1
_COUNTS = ("gaps", "lost", "rejected")
_HEARTBEAT_SECONDS = 0.5
_TURN_SECONDS = 0.002
_STALE_SECONDS = 5.0
_REAL_SHARE = 0.01
_CHECKSUM_HEAD = b'{"crc32": %10d, '  # first, so that no write can be caught hiding it
_HEAD_BYTES = len(_CHECKSUM_HEAD % 0)
_READINGS = 5  # since one may meet a write
_REREAD_SECONDS = 0.002


def _signed(body: bytes) -> bytes:
    return _CHECKSUM_HEAD % zlib.crc32(body) + body


def write(path: Path, status: dict[str, Any]) -> None:
    """In place, with a checksum: to replace a file makes ext4 start writing it to the disk."""
    contents = _signed(json.dumps(status).encode()[1:])
    file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        os.pwrite(file, contents.ljust(os.lseek(file, 0, os.SEEK_END)), 0)
    finally:
        os.close(file)


def _whole(contents: bytes) -> dict[str, Any] | None:
    """The status, unless these bytes are a mixture of two."""
    body = contents[_HEAD_BYTES:]
    if contents == _signed(body):
        contents = b"{" + body
    # Release 0.1.0 stored no checksum, and replaced the whole file.
    elif not contents.startswith(b'{"format": '):
        return None
    try:
        status: dict[str, Any] = json.loads(contents)
    except ValueError:
        return None
    return status


def read(path: Path) -> dict[str, Any] | None:
    for _ in range(_READINGS):
        try:
            status = _whole(path.read_bytes().rstrip())
        except OSError:
            return None
        if status:
            return status if status.get("format") == FORMAT else None
        time.sleep(_REREAD_SECONDS)
    return None


def loss(status: dict[str, Any]) -> str | None:
    """In words, if a source has lost a real share of its samples."""
    lost = status.get("lost", 0)
    if not lost or (share := lost / max(status["index"], lost)) < _REAL_SHARE:
        return None
    return f"{lost:,} samples, {share:.0%} of its stream, are missing (gaps: {status['gaps']:,})"


class Health:
    """The node's thread tells it of blocks; while it is entered, another writes it out."""

    def __init__(self, path: Path, depth: int) -> None:
        """`depth` is how many links lie between the node and its sources."""
        self._path = path
        self._turn = depth * _TURN_SECONDS
        before = read(path) or {}
        self._restarts = before.get("restarts", -1) + 1
        self._counts = {name: before.get(name, 0) for name in _COUNTS}
        self.state = "starting"
        self._index = before.get("index", 0)
        self._of_node: Callable[[], Mapping[str, Any]] = dict
        self._sample_rate = before.get("sample_rate", 1.0)
        self.durable = before.get("durable", 0)
        self.alive = time.monotonic()
        """When the node's own thread last came round."""
        self._moved = self.alive
        self._latest: dict[str, Any] = {}
        self._mark: tuple[float, int | None] = self.alive, None
        self._rate = 0.0
        self._stopped = Event()
        self._heart = Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._heart.join()

    def _beat(self) -> None:
        self._write()
        while not self._stopped.wait(self._until_beat()):
            self._write()
        self.state = "done" if self.state == "done" else "down"
        self._write()

    def _until_beat(self) -> float:
        """Nodes report together, so that one's lag behind another is a true one.

        But they take turns, since a sample on its way would otherwise wait for each of them.
        """
        return _HEARTBEAT_SECONDS - (time.time() - self._turn) % _HEARTBEAT_SECONDS

    def begin(
        self, of_node: Callable[[], Mapping[str, Any]], index: int, sample_rate: float
    ) -> None:
        self._of_node = of_node
        self._index = index
        self._sample_rate = sample_rate
        self.state = "running"

    def count_losses(self, block: Block) -> None:
        """For a source's block, before `see`."""
        if not block.arrays:
            return
        if (lost := block.start - self._index) > 0 or block.restart:
            self._counts["gaps"] += 1
            self._counts["lost"] += lost
        if not checks.all_present(samples := block.arrays["samples"]):
            missing = ~checks.present(checks.numbers("samples", samples))
            self._counts["rejected"] += int(missing.sum())

    def see(self, block: Block) -> None:
        self._index = block.stop
        self._latest = block.arrays or self._latest

    def _penalty(self) -> float | None:
        column = self._latest.get("penalty", self._latest.get("loading"))
        values = [] if column is None else column[-1:].ravel().tolist()
        # Not NumPy's median, which would keep a waiting sample from the interpreter for longer.
        return median(finite) if (finite := list(filter(math.isfinite, values))) else None

    def _write(self) -> None:
        now = time.monotonic()
        index = self._index
        then, earlier = self._mark
        if earlier is None or now - then >= 1:
            self._rate = 0.0 if earlier is None else (index - earlier) / (now - then)
            self._mark = now, index if self.state != "starting" else None
            self._moved = now if index != earlier else self._moved
        stale = self.state == "running" and now - self._moved > _STALE_SECONDS
        status = {
            "format": FORMAT,
            "state": "stale" if stale else self.state,
            "pid": os.getpid(),
            "written": time.time(),
            "busy_seconds": now - self.alive,
            "index": int(index),
            "sample_rate": self._sample_rate,
            "rate": self._rate,
            "durable": self.durable,
            "restarts": self._restarts,
            "penalty": self._penalty(),
            "error": None,
            **self._counts,
            **self._of_node(),
        }
        # A full disk is for the checkpoints to report.
        with suppress(OSError):
            write(self._path, status)
