"""A node's sockets, and waiting on all of them at once."""

from collections.abc import Callable
from contextlib import ExitStack
from threading import Event
from typing import Any

import zmq

from streamreg_nodes.errors import Aborted
from streamreg_nodes.graph.addresses import address_of, bind, claim, connect
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.graph.keys import Options, gate_of, reader_options
from streamreg_nodes.graph.node import ConsumerSettings
from streamreg_nodes.runtime.transport import LINK_OPTIONS, OUTLET_OPTIONS, Inlet, Outlet
from streamreg_nodes.sockets.frames import POLLIN
from streamreg_nodes.state.checkpoint import Checkpoint

POLL_MS = 50  # how soon a waiting node notices that it should stop
_LINGER_MS = 500  # for the last request or notice to leave


class Links:
    """Everything that it opens is closed by `cleanup`."""

    def __init__(
        self, graph: Graph, name: str, saved: Checkpoint, abort: Event, cleanup: ExitStack
    ) -> None:
        self._address = address_of(graph, name)
        self._abort = abort
        self._cleanup = cleanup
        cleanup.enter_context(claim(self._address))
        # A context for each node, since a context has one allow-list.
        self._context: zmq.Context[zmq.Socket[bytes]] = cleanup.enter_context(zmq.Context())
        self._gate = gate_of(graph, name)
        cleanup.enter_context(self._gate.guarding(self._context))
        self._handlers: dict[Any, Callable[[], None]] = {}
        self.inlets: dict[str, Inlet] = {}
        self.outlet: Outlet | None = None
        if consumers := graph.consumers(name):
            self.outlet = Outlet(self.bind(zmq.ROUTER, OUTLET_OPTIONS), consumers, saved.sequence)
            self._handlers[self.outlet.socket] = self.outlet.serve
        settings = graph.settings(name)
        for port, source in graph.inputs(name).items():
            assert isinstance(settings, ConsumerSettings)
            options: Options = {**LINK_OPTIONS, **reader_options(graph, name, source)}
            socket = self._socket(zmq.DEALER, options)
            address = address_of(graph, source)
            consumed = saved.consumed.get(port, 0)
            tcp = address.startswith("tcp://")
            inlet = Inlet(socket, f"{name}.{port}", settings.credit, consumed, tcp)
            cleanup.callback(inlet.connections.close, 0)
            cleanup.callback(socket.disable_monitor)
            connect(socket, address)
            self.inlets[port] = inlet
            self._handlers |= {socket: inlet.serve, inlet.connections: inlet.note_connection}
        self._polled = [(socket, POLLIN) for socket in self._handlers]
        self._leads_allowed = False
        if saved.late:
            self.allow_leads()

    def allow_leads(self) -> None:
        """For a node whose inputs were joined at different places.

        If they share a source, the one that is ahead gives nothing until the others have been
        taken that far.
        """
        if len(self.inlets) > 1 and not self._leads_allowed:
            self._leads_allowed = True
            for inlet in self.inlets.values():
                inlet.allow_lead()

    def _socket(self, socket_type: int, options: Options) -> zmq.Socket[bytes]:
        socket = self._context.socket(socket_type)
        self._cleanup.callback(socket.close, _LINGER_MS)
        for option, value in options.items():
            socket.set(option, value)
        return socket

    def bind(self, socket_type: int, options: dict[int, int]) -> zmq.Socket[bytes]:
        socket = self._socket(socket_type, {**options, **self._gate.options})
        bind(socket, self._address)
        return socket

    def consumed(self) -> dict[str, int]:
        """How many blocks have been taken from each port."""
        return {port: inlet.receiver.consumed for port, inlet in self.inlets.items()}

    def serve(self, milliseconds: int = POLL_MS) -> None:
        """Send what is held, wait at most that long for traffic, and deal with it."""
        if self._abort.is_set():
            raise Aborted
        if self.outlet:
            self.outlet.flush()
        events = zmq.zmq_poll(self._polled, milliseconds)
        for socket, _ in events:
            self._handlers[socket]()
        if milliseconds == POLL_MS and not events:
            if self.outlet:
                self.outlet.remind()
            for inlet in self.inlets.values():
                inlet.nudge()
