"""How streams reach the dashboard from node processes: as a preview, twice a second.

A node only keeps hold of its latest blocks. A thread sends those that are new, and drops them if
the dashboard is not listening. So the cost does not grow with the rate, and nothing ever waits.

A message is the node's name, its vitals, and then the frames of a block, if it has one.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, takewhile
from operator import is_not
from threading import Event, Thread
from typing import Any

import zmq

from streamreg_nodes.runtime.pulse import Pulse, Vitals
from streamreg_nodes.runtime.recent import Recent, joined
from streamreg_nodes.wire import codec
from streamreg_nodes.wire.messages import Block, Data, Stream

ADDRESS_VARIABLE = "STREAMREG_DASHBOARD"  # by which node processes learn of it
_PERIOD = 0.5
QUEUE = 256
_LINGER_MS = 200


@contextmanager
def _sender(address: str, name: str) -> Iterator[Callable[[Vitals, codec.Frames], None]]:
    def send(vitals: Vitals, frames: codec.Frames) -> None:
        with suppress(zmq.Again):
            heading = [name.encode(), json.dumps(vitals).encode()]
            socket.send_multipart([*heading, *frames], zmq.NOBLOCK, copy=False)

    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.sndhwm = QUEUE
        socket.linger = _LINGER_MS
        socket.connect(address)
        yield send


def tell_failure(name: str, reason: str) -> None:
    if address := os.environ.get(ADDRESS_VARIABLE):
        with _sender(address, name) as send:
            send(Vitals("failed", reason), [])


@contextmanager
def previewing(
    name: str, stream: Stream, is_sink: bool, health: Callable[[], Mapping[str, Any]]
) -> Iterator[Callable[[Block], None] | None]:
    """What to call with each of a node's blocks, if the run has a dashboard."""
    if not (address := os.environ.get(ADDRESS_VARIABLE)):
        yield None
        return

    def see(block: Block) -> None:
        pulse.see(block)
        if not is_sink:
            recent.see(block)

    pulse = Pulse(stream, is_sink, health)
    recent = Recent(stream)
    stopped = Event()
    sender = Thread(target=_send, args=[address, name, pulse, recent, stopped], daemon=True)
    sender.start()
    try:
        yield see
        pulse.end()
    finally:
        stopped.set()
        sender.join()


def _send(address: str, name: str, pulse: Pulse, recent: Recent, stopped: Event) -> None:
    with _sender(address, name) as send:
        sent = None
        numbers = count()
        final = False
        while not final:
            # All nodes send at the same moment, so that forecasts meet the samples they are for.
            final = stopped.wait(_PERIOD - time.monotonic() % _PERIOD)
            vitals = pulse.vitals()
            new = list(takewhile(partial(is_not, sent), reversed(recent.blocks())))
            sent = new[0] if new else sent
            for block in list(joined(new[::-1], recent.stream)) or [Block(vitals.reached, {})]:
                send(vitals, codec.encode_data(Data(next(numbers), recent.stream, block)))
