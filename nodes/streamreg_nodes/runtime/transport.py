"""The link protocol on ZeroMQ sockets: a ROUTER for a node's output, a DEALER for each input."""

import logging
import time
from contextlib import suppress

import zmq

from streamreg_nodes.errors import WireError
from streamreg_nodes.wire import codec
from streamreg_nodes.wire.link import Receiver, Sender
from streamreg_nodes.wire.messages import Data, Notice

_SILENCE_SECONDS = 1.0
_RETAINED_BYTES = 2**24  # of messages kept for recovery, before consumers are asked to checkpoint
_LEAST_CREDIT, _MOST_CREDIT, _CREDIT_BYTES = 8, 64, 2**22
_NOBLOCK, _SNDMORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)
_log = logging.getLogger("streamreg")

LINK_OPTIONS: dict[int, int] = {
    zmq.RECONNECT_IVL: 20,
    # Credit bounds the queues. A full one would drop messages, or hold up heartbeats.
    zmq.RCVHWM: 0,
    # A cut cable closes nothing, and TCP alone would take minutes to notice.
    zmq.HEARTBEAT_IVL: 2000,
    zmq.HEARTBEAT_TIMEOUT: 10_000,
}
OUTLET_OPTIONS = {**LINK_OPTIONS, zmq.SNDHWM: 0}


def receive(socket: zmq.Socket[bytes]) -> list[memoryview] | None:
    """A waiting message's frames, uncopied."""
    try:
        frames = [socket.recv(_NOBLOCK, False)]
    except zmq.Again:
        return None
    while frames[-1].more:
        frames.append(socket.recv(0, False))
    return [frame.buffer for frame in frames]


def send(socket: zmq.Socket[bytes], frames: codec.Frames) -> None:
    """Like `send_multipart`, without its checks and enum arithmetic for every frame."""
    for frame in frames[:-1]:
        socket.send(frame, _SNDMORE, False)
    socket.send(frames[-1], 0, False)


class Outlet:
    def __init__(self, socket: zmq.Socket[bytes], consumers: list[str], sequence: int) -> None:
        self.socket = socket
        self.sender: Sender[codec.Frames] = Sender(consumers, sequence)
        self._consumers, self._retained = len(consumers), 0
        self._peers: dict[str, bytes] = {}

    def offer(self, frames: codec.Frames) -> None:
        self.sender.offer(frames)
        self._flush()
        self._retained += 1024 + sum(getattr(frame, "nbytes", 0) for frame in frames)
        if self._retained > _RETAINED_BYTES:
            self.ask_for_checkpoints()

    def ask_for_checkpoints(self) -> None:
        self._retained = 0
        self._tell(Notice("checkpoint", self.sender.sequence))

    def say_done(self) -> bool:
        """True if every consumer has been told."""
        self._tell(Notice("done"))
        return len(self._peers) == self._consumers

    def _tell(self, notice: Notice) -> None:
        for peer in self._peers.values():
            send(self.socket, [peer, codec.encode_notice(notice)])

    def serve(self) -> None:
        while frames := receive(self.socket):
            try:
                request = codec.decode_request(frames[1:])
            except WireError as error:
                # Anything on this machine can reach a loopback port, and must not end the run.
                _log.warning("ignoring a peer: %s", error)
                continue
            if self.sender.hear(request):
                self._peers[request.consumer] = bytes(frames[0])
        self._flush()

    def _flush(self) -> None:
        for consumer, frames in self.sender.due():
            send(self.socket, [self._peers[consumer], *frames])


class Inlet:
    def __init__(
        self, socket: zmq.Socket[bytes], consumer: str, credit: int | None, durable: int
    ) -> None:
        self.socket = socket
        self.receiver: Receiver[Data] = Receiver(
            consumer, credit or _LEAST_CREDIT, time.time_ns(), durable
        )
        self._largest = 0 if credit is None else None
        self.asked, self.producer_done = 0, False
        """The producer would like the messages before `asked` to be durable."""
        self._heard = time.monotonic()
        self.connections = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)

    def reconnected(self) -> None:
        while receive(self.connections):
            pass
        self.report(again=True)

    def report(self, again: bool = False) -> None:
        # If the queue to an absent producer is full, silence will bring another request.
        with suppress(zmq.Again):
            self.socket.send(codec.encode_request(self.receiver.request(again)), _NOBLOCK)

    def serve(self) -> None:
        while frames := receive(self.socket):
            message = codec.decode_link(frames)
            if isinstance(message, Data):
                self.receiver.hear(message.sequence, message)
                self._heard = time.monotonic()
            elif message.notice == "checkpoint":
                # The oldest wish stands, or a lagging consumer would never reach the newest.
                self.asked = self.asked if self.asked > self.receiver.durable else message.sequence
            elif message.notice == "done":
                self.producer_done = True

    def nudge(self) -> None:
        """After silence, ask again: a connection that broke took its messages with it."""
        if time.monotonic() - self._heard > _SILENCE_SECONDS:
            self._heard = time.monotonic()
            self.report(again=True)

    def take(self) -> Data:
        message = self.receiver.take()
        if self._largest is not None and message.block.arrays:
            # Small messages need more credit to keep both ends busy; large ones fill memory.
            size = sum(array.nbytes for array in message.block.arrays.values())
            if size > self._largest:
                self._largest = size
                self.receiver.credit = min(max(_CREDIT_BYTES // size, _LEAST_CREDIT), _MOST_CREDIT)
        if self.receiver.owes_credit():
            self.report()
        return message
