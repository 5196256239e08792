"""The dashboard's end of the previews that node processes send."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

import zmq

from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.graph.addresses import claim, private_address
from streamreg_nodes.runtime.previews import ADDRESS_VARIABLE, QUEUE
from streamreg_nodes.runtime.pulse import Vitals
from streamreg_nodes.sockets.frames import readable, receive
from streamreg_nodes.wire import codec

_POLL_MS = 50


def _take(board: Board, frames: codec.Frames) -> None:
    name = str(frames[0], "utf-8")
    if frames[2:]:
        message = codec.decode_data(frames[2:])
        # A node that starts again goes back to its checkpoint.
        if message.stream and not (message.sequence and name in board.streams):
            board.add_stream(name, message.stream)
        board.streams[name].see(message.block)
    board.health.hear(name, Vitals(*json.loads(bytes(frames[1]))))


@contextmanager
def received(board: Board) -> Iterator[None]:
    """Fill the board from the node processes that are started meanwhile."""

    def listen() -> None:
        while socket.poll(_POLL_MS) or not stopped.is_set():
            if readable(socket):
                _take(board, receive(socket))

    address = private_address("dashboard", os.getpid())
    with claim(address), zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.rcvhwm = QUEUE
        socket.bind(address)
        os.environ[ADDRESS_VARIABLE] = address
        stopped = Event()
        listener = Thread(target=listen, daemon=True)
        try:
            listener.start()  # a signal may come while it starts
            yield
        finally:
            del os.environ[ADDRESS_VARIABLE]
            stopped.set()
            if listener.ident:
                listener.join()
