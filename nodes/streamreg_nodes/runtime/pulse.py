"""Whether a node is moving, told from the blocks that it gives."""

import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise
from statistics import median
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from streamreg.core.types import Array
from streamreg_nodes.wire.messages import Block, Stream

STALE_SECONDS = 3.0
_MARK_SECONDS = 0.25
_MARKS = 12

_compile_starts: dict[int, float] = {}
"""By thread, when it last began to compile a kernel."""


class Vitals(NamedTuple):
    state: str = "waiting"
    """Or "compiling", "running", "stale", "failed", "stopped" or "ended"."""
    reason: str = ""
    reached: int = 0
    """The index up to which its stream is complete."""
    rate: float | None = None
    """Samples a second."""
    status: int = 0
    """The flags of the latest row, over all its channels."""


@cache
def _notice_compiling() -> None:
    from streamreg._simd.jit import on_compile

    on_compile(lambda: _compile_starts.update({get_ident(): time.monotonic()}))


class Pulse:
    """Made in the node's own thread. `health` is the node's own account."""

    def __init__(
        self, stream: Stream, is_sink: bool, health: Callable[[], Mapping[str, Any]] = dict
    ) -> None:
        self._stream = stream
        self._health = health
        self._thread = get_ident() if stream.type != "samples" and not is_sink else None
        self._seen = time.monotonic()
        self._stop = 0
        self._ended = False
        self._status: Array | None = None
        self._marks: deque[tuple[float, int]] = deque(maxlen=_MARKS)
        self._is_sink = is_sink
        if "streamreg._simd.jit" in sys.modules:
            _notice_compiling()

    def see(self, block: Block, now: float | None = None) -> None:
        self._seen = now = time.monotonic() if now is None else now
        # A silent sensor's stream may still move on, by a gap.
        moved = block.stop > self._stop and (block.arrays or self._stream.type != "samples")
        if moved and (not self._marks or now - self._marks[-1][0] >= _MARK_SECONDS):
            self._marks.append((now, block.stop))
        self._stop = max(block.stop, self._stop)
        self._ended = block.last
        if not self._is_sink and len(block.arrays.get("status", ())):
            self._status = np.asarray(block.arrays["status"][-1])

    def end(self) -> None:
        self._ended = True

    def vitals(self, now: float | None = None) -> Vitals:
        now = time.monotonic() if now is None else now
        flags = 0 if self._status is None else np.bitwise_or.reduce(self._status.astype(int), None)
        vitals = Vitals(
            "waiting", self._health().get("warning") or "", self._stop, None, int(flags)
        )
        if self._ended:
            return vitals._replace(state="ended")
        if _compile_starts.get(self._thread or 0, -np.inf) > self._seen:
            return vitals._replace(state="compiling")
        if not (marks := list(self._marks.copy())):
            return vitals
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(marks)]
        # A slow feed is stale only once it is late by its own standard.
        first_step = 1 / self._stream.sample_rate if self._stream.follows else 0
        usual = median(seconds for seconds, _ in steps) if steps else first_step
        if (silence := now - marks[-1][0]) > max(STALE_SECONDS, 3 * usual):
            reason = vitals.reason or f"nothing new for {silence:.0f} s"
            return vitals._replace(state="stale", reason=reason)
        rate = median(count / seconds for seconds, count in steps) if steps else None
        return vitals._replace(state="running", rate=rate)
