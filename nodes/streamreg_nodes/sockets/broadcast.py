"""A stream offered to any number of subscribers, none of whom can hold it back."""

import time

import zmq

from streamreg_nodes.sockets.frames import readable, send
from streamreg_nodes.wire.codec import encode_data, encode_stream
from streamreg_nodes.wire.messages import Block, Data, Stream

TICK_SECONDS = 0.02
_FAREWELL_SECONDS = 2.0


def socket_options(backlog: int) -> dict[int, int]:
    """For XPUB, which is PUB that also reports each subscriber's coming and going."""
    return {zmq.XPUB_VERBOSER: 1, zmq.SNDHWM: backlog}


class Audience:
    """Counts those who subscribe to all that an XPUB socket sends under a key."""

    def __init__(self, socket: zmq.Socket[bytes], key: bytes = b"") -> None:
        self._socket = socket
        self._key = key
        self._count = 0
        self._counted = 0.0

    def may_listen(self, now: float) -> bool:
        """A newcomer is seen at once. To see late that all have left costs only a few messages."""
        if self._count and now - self._counted < TICK_SECONDS:
            return True
        self._counted = now
        return self.count() > 0

    def count(self) -> int:
        while readable(self._socket):
            notice = self._socket.recv()
            if self._key.startswith(notice[1:]):
                self._count += {b"\x01": 1, b"\x00": -1}.get(notice[:1], 0)
        return self._count


class Broadcast:
    def __init__(self, socket: zmq.Socket[bytes], sent: dict[str, int] | None = None) -> None:
        self._socket = socket
        self.audience = Audience(socket)
        self.sent = sent or {"sequence": 0, "rows": 0, "stop": 0}
        self._stream: Stream | None = None
        self._encoded = b""

    def _send(self, stream: Stream, block: Block, now: float) -> None:
        if stream is not self._stream:
            self._stream = stream
            self._encoded = encode_stream(stream)
        message = Data(self.sent["sequence"], stream, block, self.sent["rows"])
        send(self._socket, encode_data(message, now, self._encoded))

    def send(self, stream: Stream, block: Block) -> None:
        self.sent["stop"] = block.stop
        if rows := len(next(iter(block.arrays.values()), ())):
            if self.audience.may_listen(now := time.monotonic()):
                self._send(stream, block, now)
            self.sent["sequence"] += 1
            self.sent["rows"] += rows

    def end(self, stream: Stream) -> None:
        # Repeated, since a full backlog drops it. Raising the high-water mark instead would crash
        # libzmq 4.3.5 if a subscriber had just left.
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while self.audience.count() and (now := time.monotonic()) < deadline:
            self._send(stream, Block(self.sent["stop"], {}, last=True), now)
            self._socket.poll(int(TICK_SECONDS * 1000))
