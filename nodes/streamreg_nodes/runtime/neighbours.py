"""How a node meets the nodes beside it before its first block, and leaves them after its last."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from streamreg_nodes.errors import Aborted, PipelineError
from streamreg_nodes.runtime.links import Links
from streamreg_nodes.runtime.recovery import Checkpointer
from streamreg_nodes.runtime.transport import Inlet
from streamreg_nodes.state import resuming
from streamreg_nodes.wire.messages import Notice, Stream

_GREETING_SECONDS = 2.0  # for the consumers of a finished node to connect
_PARTING_SECONDS = 30.0  # for its producers to finish, and for new consumers to start
_log = logging.getLogger("streamreg")


def meet(name: str, links: Links, checkpointer: Checkpointer, serve: Callable[[], None]) -> None:
    """Wait until each input has described its stream, and note that for the checkpoints."""
    inlets = links.inlets

    def joins() -> list[Notice]:
        return [inlet.joined for inlet in inlets.values() if inlet.joined]

    while not all(inlet.receiver.waiting or inlet.joined for inlet in inlets.values()):
        serve()
        if any(notice.late for notice in joins()):
            links.allow_leads()
    checkpointer.note(streams={port: _description(inlet) for port, inlet in inlets.items()})
    if any(notice.late for notice in joins()):
        _log.warning("node %r starts from now, and not from the first sample", name)
        first = resuming.new_numbering()
        checkpointer.note(first=first, sequence=first, late=True)
        if links.outlet:
            links.outlet.renumber(first)
    if joins():
        # Its next life must join at the same place, to send the same blocks.
        checkpointer.store(consumed=links.consumed())


def _description(inlet: Inlet) -> Stream:
    if inlet.stream is None:
        raise PipelineError("an input did not begin by describing its stream")
    if not inlet.joined:
        inlet.take()
    return inlet.stream


def part(links: Links, serve: Callable[[], None], has_newcomers: bool) -> None:
    """Stay while a neighbour that starts again might need to hear that this node is done."""
    greeting = _PARTING_SECONDS if has_newcomers else _GREETING_SECONDS
    began = time.monotonic()
    with suppress(Aborted):
        while True:
            waited = time.monotonic() - began
            told = not links.outlet or links.outlet.say_done() or waited > greeting
            heard = all(inlet.producer_done for inlet in links.inlets.values())
            if told and (heard or waited > _PARTING_SECONDS):
                return
            serve()
