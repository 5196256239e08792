"""`publish`: offers a stream to any number of viewers, and never waits for a slow one."""

import time
from collections.abc import Iterator
from typing import ClassVar

import zmq
from pydantic import NonNegativeInt, PositiveInt

from streamreg._types import State
from streamreg_nodes.kinds.base import ConsumerSettings, Host, Node
from streamreg_nodes.wire.codec import encode_data
from streamreg_nodes.wire.messages import Block, Data, Stream

_FAREWELL_SECONDS = 2.0
_TICK_SECONDS = 0.02


class PublishSettings(ConsumerSettings):
    wait_for: NonNegativeInt = 0
    """How many subscribers must be there before the stream starts."""
    backlog: PositiveInt = 256
    """How many messages are kept for a slow subscriber before it misses some."""


class Publish(Node[PublishSettings]):
    settings_class = PublishSettings
    ports: ClassVar = {"input": ("estimates", "samples", "weights")}

    def __init__(self, settings: PublishSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._stream = inputs["input"]
        self._sent = {"sequence": 0, "rows": 0, "stop": 0}
        self._subscribers = 0

    def open(self, host: Host) -> None:
        super().open(host)
        # XPUB is PUB that also reports each subscriber's coming and going.
        options: dict[int, int] = {zmq.XPUB_VERBOSER: 1, zmq.SNDHWM: self.settings.backlog}
        self._socket = host.serve(zmq.XPUB, options)
        while self._count_subscribers() < self.settings.wait_for and not host.winding_down():
            host.pause(_TICK_SECONDS)

    def _count_subscribers(self) -> int:
        while self._socket.poll(0):
            self._subscribers += {b"\x01": 1, b"\x00": -1}.get(self._socket.recv(), 0)
        return self._subscribers

    def _send(self, block: Block) -> None:
        message = Data(self._sent["sequence"], self._stream, block, self._sent["rows"])
        self._socket.send_multipart(encode_data(message), copy=False)

    def step(self, port: str, block: Block) -> Iterator[Block]:
        self._sent["stop"] = block.stop
        if rows := len(next(iter(block.arrays.values()), ())):
            if self._count_subscribers():
                self._send(block)
            self._sent["sequence"] += 1
            self._sent["rows"] += rows
        yield from ()

    def finish(self) -> None:
        # A full backlog would drop the one message that ends a subscriber's wait.
        self._socket.set(zmq.SNDHWM, 0)
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while self._count_subscribers() and time.monotonic() < deadline:
            self._send(Block(self._sent["stop"], {}, last=True))
            self._socket.poll(int(_TICK_SECONDS * 1000))

    def get_state(self) -> State:
        return dict(self._sent)

    def set_state(self, state: State) -> None:
        self._sent = dict(state)


KIND = Publish
