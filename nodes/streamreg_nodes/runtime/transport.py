"""The link protocol on ZeroMQ sockets: a ROUTER for a node's output, a DEALER for each input."""

import logging
import time
from contextlib import suppress

import zmq

from streamreg_nodes.errors import WireError
from streamreg_nodes.wire import codec
from streamreg_nodes.wire.link import Receiver, Sender
from streamreg_nodes.wire.messages import Block, Data, Stream

_SILENCE_SECONDS = 1.0
_log = logging.getLogger("streamreg")


def receive(socket: zmq.Socket[bytes]) -> list[memoryview] | None:
    """A waiting message's frames, uncopied."""
    try:
        frames = [socket.recv(zmq.NOBLOCK, copy=False)]
    except zmq.Again:
        return None
    while frames[-1].more:
        frames.append(socket.recv(copy=False))
    return [frame.buffer for frame in frames]


def send(socket: zmq.Socket[bytes], frames: codec.Frames) -> None:
    """Like `send_multipart`, without its checks and enum arithmetic for every frame."""
    more = int(zmq.SNDMORE)
    for frame in frames[:-1]:
        socket.send(frame, more, False)
    socket.send(frames[-1], 0, False)


class Outlet:
    def __init__(self, socket: zmq.Socket[bytes], consumers: list[str]) -> None:
        self.socket = socket
        self.sender: Sender[codec.Frames] = Sender(consumers)
        self._peers: dict[str, bytes] = {}
        self._warned = False

    def offer(self, block: Block, stream: Stream | None = None) -> None:
        self.sender.offer(codec.encode_data(Data(self.sender.sequence, stream, block)))
        self._flush()

    def serve(self) -> None:
        while frames := receive(self.socket):
            try:
                request = codec.decode_request(frames[1:])
            except WireError as error:
                # Anything on this machine can reach a loopback port, and must not end the run.
                if not self._warned:
                    _log.warning("ignoring a peer: %s", error)
                self._warned = True
                continue
            if self.sender.hear(request):
                self._peers[request.consumer] = bytes(frames[0])
        self._flush()

    def _flush(self) -> None:
        for consumer, frames in self.sender.due():
            send(self.socket, [self._peers[consumer], *frames])


class Inlet:
    def __init__(self, socket: zmq.Socket[bytes], consumer: str, credit: int) -> None:
        self.socket = socket
        self.receiver: Receiver[Data] = Receiver(consumer, credit, epoch=time.time_ns())
        self._heard = time.monotonic()
        self.report()

    def report(self, again: bool = False) -> None:
        # If the queue to an absent producer is full, silence will bring another request.
        with suppress(zmq.Again):
            self.socket.send(codec.encode_request(self.receiver.request(again)), zmq.NOBLOCK)

    def serve(self) -> None:
        while frames := receive(self.socket):
            message = codec.decode_data(frames)
            self.receiver.hear(message.sequence, message)
            self._heard = time.monotonic()

    def nudge(self) -> None:
        """After silence, ask again: a connection that broke took its messages with it."""
        if time.monotonic() - self._heard > _SILENCE_SECONDS:
            self._heard = time.monotonic()
            self.report(again=True)

    def take(self) -> Data:
        # Nothing is restarted from a checkpoint, so a message is done with once it is taken.
        message = self.receiver.take()
        self.receiver.durable = self.receiver.consumed
        if message.block.last or self.receiver.owes_credit():
            self.report()
        return message
