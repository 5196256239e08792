"""`publish`: offers a stream to any number of viewers, and never waits for a slow one."""

from collections.abc import Iterator
from typing import ClassVar

import zmq
from pydantic import NonNegativeInt, PositiveInt

from streamreg.core.types import State
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings, Host
from streamreg_nodes.sockets.broadcast import TICK_SECONDS, Broadcast, socket_options
from streamreg_nodes.sockets.frames import shorten_queue
from streamreg_nodes.wire.messages import Block, Stream


class PublishSettings(ConsumerSettings):
    wait_for: NonNegativeInt = 0
    """How many subscribers must be there before the stream starts."""
    backlog: PositiveInt = 256
    """How many messages are kept for a slow subscriber before it misses some. Unless it is given,
    it shrinks to what fits in 128 MB."""


class Publish(BaseNode[PublishSettings]):
    settings_class = PublishSettings
    ports: ClassVar = {"input": ("estimates", "samples", "weights")}
    takes_times = True

    def __init__(self, settings: PublishSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._stream = inputs["input"]
        self._saved: State = {}
        self._bounded = "backlog" not in settings.model_fields_set

    def open(self, host: Host) -> None:
        self._socket = host.serve(zmq.XPUB, socket_options(self.settings.backlog))
        self._broadcast = Broadcast(self._socket, self._saved)
        audience = self._broadcast.audience
        while (
            not self._saved
            and audience.count() < self.settings.wait_for
            and not host.winding_down()
        ):
            host.pause(TICK_SECONDS)

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if self._bounded:
            shorten_queue(self._socket, zmq.SNDHWM, block.nbytes)
        self._broadcast.send(self._stream, block)
        yield from ()

    def finish(self) -> None:
        self._broadcast.end(self._stream)

    def get_state(self) -> State:
        return dict(self._broadcast.sent)

    def set_state(self, state: State) -> None:
        self._saved = dict(state)


KIND = Publish
