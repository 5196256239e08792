"""When a node takes a checkpoint, and when that checkpoint counts.

A snapshot is taken between steps. It is stored once all that was sent before it is durable
downstream, and only then are the node's own inputs called durable. So whatever a restarted node
needs is still held upstream, and whatever it sends again is the same as before.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from streamreg.core.types import State
from streamreg_nodes.runtime.links import Links
from streamreg_nodes.runtime.transport import Inlet
from streamreg_nodes.state.checkpoint import Checkpoint
from streamreg_nodes.state.spool import Spool

_MOST_OVERHEAD = 0.05  # of a busy node's time


class Checkpointer:
    def __init__(
        self,
        saved: Checkpoint,
        save: Callable[[Checkpoint], None],
        links: Links,
        spool: Spool | None,
        interval: float,
    ) -> None:
        self.saved = saved
        self._save = save
        self._links = links
        self._spool = spool
        # A consumer leaves its source time to ask first, so that one round serves them all.
        self._interval = interval * (1.2 if links.inlets else 1)
        self._due = time.monotonic() + self._interval
        self._affordable = 0.0
        # Syncing takes milliseconds, which a sample on its way should not wait for.
        self._disk = ThreadPoolExecutor(1)
        self._saving: list[Future[None]] = []
        self.pending: Checkpoint | None = None
        self.writing = False

    def note(self, **facts: Any) -> None:
        """Add facts about the node's start to every checkpoint from now on."""
        self.saved = replace(self.saved, **facts)

    def store(self, **facts: Any) -> None:
        """As `note`, and stored at once. Only before the first snapshot."""
        self.note(**facts)
        self._save(self.saved)

    def close(self) -> None:
        self._disk.shutdown()

    def wanted(self, idle: bool) -> bool:
        self.commit_if_ready()
        now = time.monotonic()
        inlets = self._links.inlets.values()
        if self.pending:
            return False
        # A producer that cannot do without one stops sending, which leaves this node idle.
        if (idle or now >= self._affordable) and any(map(Inlet.owes_checkpoint, inlets)):
            return True
        if now < max(self._due, self._affordable):
            return False
        return not inlets or any(i.receiver.durable < i.receiver.consumed for i in inlets)

    def snapshot(self, state: Callable[[], State | None], done: bool = False) -> None:
        while self.writing:
            self._saving[-1].result()
            self.commit_if_ready()
        began = time.monotonic()
        outlet = self._links.outlet
        if outlet:
            outlet.flush()
        consumed = self._links.consumed()
        sequence = outlet.sender.sequence if outlet else 0
        self.pending = replace(
            self.saved, consumed=consumed, sequence=sequence, stage=state(), done=done
        )
        if self._spool:
            self._saving.append(self._disk.submit(self._spool.cut(sequence)))
        if outlet:
            outlet.ask_for_checkpoints()
        self._due = began + self._interval
        self._affordable = began + (time.monotonic() - began) / _MOST_OVERHEAD
        self.commit_if_ready()

    def _write(self, pending: Checkpoint) -> None:
        self._save(pending)
        if self._spool:
            self._spool.trim(pending.sequence)

    def commit_if_ready(self) -> None:
        outlet = self._links.outlet
        pending = self.pending
        if pending is None or (outlet and outlet.sender.durable < pending.sequence):
            return
        if not self.writing:
            self._saving.append(self._disk.submit(self._write, pending))
            self.writing = True
        if not (pending.done or self._saving[-1].done()):
            return
        while self._saving:
            self._saving.pop().result()
        self.saved = replace(pending, stage=None, output=self.saved.output)
        self.pending = None
        self.writing = False
        for port, inlet in self._links.inlets.items():
            inlet.receiver.durable = pending.consumed[port]
            inlet.report()
