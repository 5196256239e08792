"""The latest part of one stream. Taking a block in costs the same whatever its size."""

import time
from collections import deque
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from streamreg.core.text import flag_names
from streamreg.core.types import Array
from streamreg_nodes.wire.messages import Block, Stream

_STALE_SECONDS = 3.0
_MARK_SECONDS = 0.25
_MARKS = 12


class Reach(NamedTuple):
    """How much to keep: the first of these limits to be met holds."""

    estimates: int
    samples: int
    blocks: int
    bytes: int


LIVE = Reach(estimates=4000, samples=2**17, blocks=2000, bytes=2**24)
WHOLE = Reach(estimates=2**62, samples=2**62, blocks=2**18, bytes=2**28)
PROGRESS = Reach(0, 0, 0, 0)
"""For a sink, which shows only how far it has come."""


class Recent:
    def __init__(self, stream: Stream, reach: Reach) -> None:
        self.stream = stream
        self.stop = 0
        self.ended = False
        self.whole = True
        self._reach = reach
        self._lock = Lock()
        self._rows = reach.samples if stream.type == "samples" else reach.estimates
        if stream.type == "covariance":
            # Enough to find the one that the latest weights came from.
            self._rows = 32
        self._blocks: deque[tuple[Block, int, int]] = deque()
        self._count = self._bytes = 0
        self._marks: deque[tuple[float, int]] = deque(maxlen=_MARKS)

    def see(self, block: Block, now: float | None = None) -> None:
        now = time.monotonic() if now is None else now
        with self._lock:
            if block.stop > self.stop and (
                not self._marks or now - self._marks[-1][0] >= _MARK_SECONDS
            ):
                self._marks.append((now, block.stop))
            self.stop = max(block.stop, self.stop)
            self.ended = block.last
            rows = len(block.arrays.get("index", block.arrays.get("samples", ())))
            if rows and self._reach.blocks:
                self._keep(block, rows)

    def _keep(self, block: Block, rows: int) -> None:
        if self.stream.type == "covariance" and "eigenvalues" not in block.arrays:
            block = block._replace(arrays=_eigenvalues(block.arrays))
        size = block.nbytes
        self._blocks.append((block, rows, size))
        self._count = self._count + rows
        self._bytes = self._bytes + size
        while (
            self._count - self._blocks[0][1] >= self._rows
            or self._bytes - self._blocks[0][2] >= self._reach.bytes
            or len(self._blocks) > self._reach.blocks
        ):
            _, rows, size = self._blocks.popleft()
            self._count = self._count - rows
            self._bytes = self._bytes - size
            self.whole = False

    def blocks(self) -> list[Block]:
        with self._lock:
            return [block for block, _, _ in self._blocks]

    def table(self, channel: int = 0) -> dict[str, Array]:
        """The rows of one channel, or of one target's weights, with `index` and `time`."""
        tables = [block.table(self.stream.sample_rate) for block in self.blocks()]
        if not tables:
            return {}
        several = tables[0].get("status", tables[0].get("samples", np.empty(0))).ndim > 1
        return {
            name: np.concatenate(
                [t[name][:, channel] if several and like.ndim > 1 else t[name] for t in tables]
            )[-self._rows :]
            for name, like in tables[0].items()
        }

    def health(self, now: float | None = None) -> dict[str, Any]:
        """The state, the index reached, samples a second, and the latest row's flags."""
        now = time.monotonic() if now is None else now
        with self._lock:
            marks = list(self._marks) or [(now, 0)]
            latest = self._blocks[-1][0].arrays if self._blocks else {}
        (began, first) = marks[0]
        (heard, last) = marks[-1]
        # A slow feed is stale only once it is late by its own standard.
        usual = (heard - began) / (len(marks) - 1) if len(marks) > 1 else 0
        stale = now - heard > max(_STALE_SECONDS, 3 * usual)
        state = "ended" if self.ended else "stale" if stale else "running" if last else "waiting"
        return {
            "state": state,
            "index": self.stop,
            "rate": (last - first) / (heard - began) if usual and state == "running" else None,
            "flags": flag_names(latest["status"][-1]) if "status" in latest else [],
        }


def _eigenvalues(report: dict[str, Array]) -> dict[str, Array]:
    values = report["S"] ** 2 / report["Vh"].shape[1] if "S" in report else np.empty(0)
    return {"index": report["index"], "status": report["status"], "eigenvalues": values}
