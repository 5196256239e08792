"""The loop of one node: take a block, step, send the results."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from threading import Event

import zmq

from streamreg_nodes.config import Graph
from streamreg_nodes.errors import Aborted, PipelineError
from streamreg_nodes.kinds.base import ConsumerSettings
from streamreg_nodes.runtime.addresses import address_of, claim
from streamreg_nodes.runtime.stage import Stage
from streamreg_nodes.runtime.transport import Inlet, Outlet
from streamreg_nodes.wire.messages import Block, Data, Stream

_POLL_MS = 50  # how soon a waiting node notices that it should stop
_LINGER_MS = 500  # for the last request or notice to leave


@dataclass
class Signals:
    wind_down: Event = field(default_factory=Event)
    """Sources end their streams, and what is on its way is finished."""
    abort: Event = field(default_factory=Event)


class Runner:
    """Runs one node to its end, and is that node's `Host`."""

    def __init__(
        self,
        graph: Graph,
        name: str,
        context: zmq.Context[zmq.Socket[bytes]],
        signals: Signals,
        overwrite: bool,
    ) -> None:
        self._graph, self._name, self._context, self._signals = graph, name, context, signals
        self.overwrite = overwrite
        self._cleanup, self._poller = ExitStack(), zmq.Poller()
        self._links: dict[zmq.Socket[bytes], Inlet | Outlet] = {}

    def run(self, on_built: Callable[[], None]) -> None:
        with self._cleanup:
            self._cleanup.enter_context(claim(address_of(self._graph, self._name)))
            inlets, outlet = self._connect()
            streams = {port: self._stream(inlets[port]) for port in inlets}
            stage = Stage(self._graph, self._name, streams, self)
            on_built()
            stage.open()
            self._cleanup.callback(stage.close)
            stop = 0
            self._send(outlet, Block(stop, {}), stage.node.output)
            for block in stage.blocks(lambda port: self._take(inlets[port]).block):
                stop = block.stop
                self._send(outlet, block)
            stage.node.finish()
            self._send(outlet, Block(stop, {}, last=True))
            if outlet:
                self._wait(outlet.sender.all_durable)

    def _connect(self) -> tuple[dict[str, Inlet], Outlet | None]:
        inlets, outlet, settings = {}, None, self._graph.settings(self._name)
        if consumers := self._graph.consumers(self._name):
            # Credit bounds the queue, so ZeroMQ must never drop at a limit of its own.
            outlet = Outlet(self.serve(zmq.ROUTER, {zmq.SNDHWM: 0}), consumers)
            self._links[outlet.socket] = outlet
        for port, source in self._graph.inputs(self._name).items():
            assert isinstance(settings, ConsumerSettings)
            socket = self._socket(zmq.DEALER, {zmq.RECONNECT_IVL: 20})
            socket.connect(address_of(self._graph, source))
            self._links[socket] = inlets[port] = Inlet(
                socket, f"{self._name}.{port}", settings.credit
            )
        for socket in self._links:
            self._poller.register(socket, zmq.POLLIN)
        return inlets, outlet

    def _stream(self, inlet: Inlet) -> Stream:
        if (stream := self._take(inlet).stream) is None:
            raise PipelineError("an input did not begin by describing its stream")
        return stream

    def _take(self, inlet: Inlet) -> Data:
        if self._signals.abort.is_set():
            raise Aborted
        while not inlet.receiver:
            if not self._serve_links(_POLL_MS):
                inlet.nudge()
        return inlet.take()

    def _send(self, outlet: Outlet | None, block: Block, stream: Stream | None = None) -> None:
        if outlet:
            outlet.offer(block, stream)
            self._wait(outlet.sender.all_sent)

    def _wait(self, ready: Callable[[], bool]) -> None:
        while not ready():
            self._serve_links(_POLL_MS)

    def _serve_links(self, milliseconds: int) -> bool:
        if self._signals.abort.is_set():
            raise Aborted
        events = self._poller.poll(milliseconds)
        for socket, _ in events:
            self._links[socket].serve()
        return bool(events)

    def _socket(self, socket_type: int, options: dict[int, int]) -> zmq.Socket[bytes]:
        socket = self._context.socket(socket_type)
        self._cleanup.callback(
            lambda: socket.close(0 if self._signals.abort.is_set() else _LINGER_MS)
        )
        for option, value in options.items():
            socket.set(option, value)
        return socket

    def serve(self, socket_type: int, options: dict[int, int]) -> zmq.Socket[bytes]:
        socket = self._socket(socket_type, options)
        socket.bind(address_of(self._graph, self._name))
        return socket

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not self.winding_down():
            # A poll counts whole milliseconds, which is too coarse for a block every one of them.
            if left < 0.002:
                time.sleep(left)
            else:
                self._serve_links(min(int(left * 1000) - 1, _POLL_MS))

    def winding_down(self) -> bool:
        return self._signals.wind_down.is_set()
