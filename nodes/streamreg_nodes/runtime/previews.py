"""How streams reach the dashboard from node processes: as a preview, twice a second.

A node only keeps hold of its latest blocks. A thread sends those that are new, and drops them if
the dashboard is not listening. So the cost does not grow with the rate, and nothing ever waits.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, takewhile
from operator import is_not
from threading import Event, Thread

import numpy as np
import zmq

from streamreg_nodes.runtime.recent import LIVE, PROGRESS, Recent
from streamreg_nodes.wire import codec
from streamreg_nodes.wire.messages import Block, Data, Stream

ADDRESS_VARIABLE = "STREAMREG_DASHBOARD"  # by which node processes learn of it
_PERIOD = 0.5
QUEUE = 64
_LINGER_MS = 200


@contextmanager
def previewing(name: str, stream: Stream, sink: bool) -> Iterator[Callable[[Block], None] | None]:
    """What to call with each of a node's blocks, if the run has a dashboard."""
    if not (address := os.environ.get(ADDRESS_VARIABLE)):
        yield None
        return
    recent = Recent(stream, PROGRESS if sink else LIVE)
    stopped = Event()
    sender = Thread(target=_send, args=[address, name, recent, stopped], daemon=True)
    sender.start()
    try:
        yield recent.see
        recent.see(Block(recent.stop, {}, last=True))
    finally:
        stopped.set()
        sender.join()


def _send(address: str, name: str, recent: Recent, stopped: Event) -> None:
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.sndhwm = QUEUE
        socket.linger = _LINGER_MS
        socket.connect(address)
        sent = None
        numbers = count()
        final = False
        while not final:
            # All nodes send at the same moment, so that forecasts meet the samples they are for.
            final = stopped.wait(_PERIOD - time.monotonic() % _PERIOD)
            progress = Block(recent.stop, {}, recent.ended)
            blocks = recent.blocks()
            new = list(takewhile(partial(is_not, sent), reversed(blocks)))
            sent = new[0] if new else sent
            for block in [*_joined(new[::-1], recent.stream), progress]:
                frames = codec.encode_data(Data(next(numbers), recent.stream, block))
                with suppress(zmq.Again):
                    socket.send_multipart([name.encode(), *frames], zmq.NOBLOCK, copy=False)


def _joined(blocks: list[Block], stream: Stream) -> Iterator[Block]:
    """As few blocks as hold the same rows: a message costs more than a row."""
    runs: list[list[Block]] = []
    for block in blocks:
        gap = runs and stream.type == "samples" and block.start != runs[-1][-1].stop
        if not runs or gap or stream.type == "covariance":
            runs.append([])
        runs[-1].append(block)
    for run in runs:
        names = run[0].arrays
        yield Block(run[-1].stop, {n: np.concatenate([b.arrays[n] for b in run]) for n in names})
