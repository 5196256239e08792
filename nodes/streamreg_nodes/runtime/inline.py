"""A pipeline in one thread, with no sockets between its nodes."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import zmq

from streamreg_nodes.graph.addresses import address_of, bind, claim
from streamreg_nodes.graph.check import check_places
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.graph.node import BaseNode, BaseSource
from streamreg_nodes.runtime import interrupts
from streamreg_nodes.runtime.stage import Stage
from streamreg_nodes.state import outputs
from streamreg_nodes.wire.messages import Block, Stream

_DRAIN_SECONDS = 2.0  # after Ctrl-C, for the samples that a live feed holds
_log = logging.getLogger("streamreg")


class Inline(ExitStack):
    """Grows a node at a time, so that later settings can rest on what a source turns out to be.

    It is the `Host` of all its nodes, and closes them on exit.
    """

    def __init__(self, overwrite: bool) -> None:
        super().__init__()
        self.overwrite = overwrite
        self.wind_down = Event()
        self.graph = Graph(Path.cwd() / "command", {}, written=False)
        self._stages: dict[str, Stage] = {}
        self._queues: dict[str, deque[Block]] = {}
        self._running: dict[str, Iterator[Block]] = {}
        self._stops: dict[str, int] = {}
        self._watchers: dict[str, list[Callable[[Block], None]]] = {}
        self._deadline: float | None = None
        self._ended = False

    def catch_signals(self) -> None:
        """Ctrl-C and its like end the sources' streams. A second drops what is still waiting."""
        interrupts.catch(self._interrupt)

    def _interrupt(self, *_: object) -> None:
        self._deadline = time.monotonic() + (0 if self._deadline else _DRAIN_SECONDS)
        self.wind_down.set()

    def add_node(self, name: str, **settings: Any) -> None:
        """Build and open a node. Settings that are None keep their defaults."""
        self.graph.nodes[name] = {k: value for k, value in settings.items() if value is not None}
        inputs = {port: self.output(source) for port, source in self.graph.inputs(name).items()}
        stage = Stage(self.graph, name, inputs, self)
        check_places(self.graph, [name], self.overwrite)
        for path in stage.node.settings.writes():
            if old := outputs.set_aside(path):
                self.push(partial(self._settle_replaced, path, old))
            interrupts.last_acts.append(act := partial(outputs.abandon, path, old))
            self.callback(interrupts.last_acts.remove, act)
        self._opening = name
        stage.open()
        self.callback(stage.close)
        self._stages[name] = stage
        self._watchers[name] = []
        self._queues |= {f"{name}.{port}": deque() for port in inputs}
        self._running[name] = stage.blocks(lambda port: self._take(name, port))

    def _settle_replaced(self, path: Path, old: Path, failure: Any, *_: object) -> None:
        """What `--overwrite` replaces is deleted only once its successor is complete."""
        live = any(stage.node.described_on_open for stage in self._stages.values())
        if not self._ended or (failure and issubclass(failure, OSError)):
            outputs.put_back(path, old, keep_new=live or self._ended)
        elif self.winding_down() and not live:
            outputs.say_kept(path, old)
        else:
            outputs.delete(old)

    def node(self, name: str) -> BaseNode[Any]:
        return self._stages[name].node

    def output(self, name: str) -> Stream:
        stream = self.node(name).output
        assert stream is not None
        return stream

    def watch(self, name: str, watcher: Callable[[Block], None]) -> None:
        self._watchers[name].append(watcher)

    def run(self, name: str) -> None:
        """Draw blocks through the pipeline until this node's inputs have ended."""
        while not self._advance(name).last:
            pass
        for stage in self._stages.values():
            # A source's report is left to the caller.
            if not isinstance(stage.node, BaseSource):
                stage.node.finish()
        self._ended = True
        interrupts.only_finishing.set()

    def _advance(self, name: str) -> Block:
        if self._deadline and time.monotonic() > self._deadline and not self.graph.inputs(name):
            self._abandon(name)
        block = next(self._running[name], None) or Block(self._stops.get(name, 0), {}, last=True)
        self._stops[name] = block.stop
        for watcher in self._watchers[name]:
            watcher(block)
        for consumer in self.graph.consumers(name):
            self._queues[consumer].append(block)
        return block

    def _abandon(self, source: str) -> None:
        if self.node(source).described_on_open:
            _log.warning("stopped with no time left for any samples that were still waiting")
        self._running[source] = iter(())

    def _take(self, name: str, port: str) -> Block:
        if not (queue := self._queues[f"{name}.{port}"]):
            self._advance(self.graph.inputs(name)[port])
        return queue.popleft()

    def pause(self, seconds: float) -> None:
        self.wind_down.wait(seconds)

    def serve(self, socket_type: int, options: dict[int, int]) -> zmq.Socket[bytes]:
        self.enter_context(claim(address := address_of(self.graph, self._opening)))
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(socket_type)
        self.callback(socket.close, 0)
        for option, value in options.items():
            socket.set(option, value)
        bind(socket, address)
        return socket

    def winding_down(self) -> bool:
        return self.wind_down.is_set()
