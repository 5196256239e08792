"""A node at work, however its blocks reach it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from streamreg.core.types import State
from streamreg_nodes.feeds.dating import dating_for
from streamreg_nodes.graph.check import UNREAD, build
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.graph.node import BaseNode, BaseSource, Host
from streamreg_nodes.graph.provenance import traced
from streamreg_nodes.wire.messages import Block, Stream


class Stage:
    def __init__(self, graph: Graph, name: str, inputs: dict[str, Stream], host: Host) -> None:
        self._graph = graph
        self._name = name
        producers = graph.inputs(name)
        inputs = {port: traced(graph, producers[port], inputs[port]) for port in inputs}
        self._inputs = inputs
        self._host = host
        self.node = build(graph, name, inputs)
        self._dating = dating_for(self.node, inputs)
        self.stop = 0
        self._ports = list(inputs)
        self._restarted = False

    def get_state(self) -> State:
        """Valid while `blocks` is inside `take` or, for a source, after any block."""
        own = {"stop": self.stop, "ports": list(self._ports), "restarted": self._restarted}
        return {"node": self.node.get_state(), "dating": self._dating.get_state(), **own}

    def set_state(self, state: State) -> None:
        self.node.set_state(state["node"])
        self._dating.set_state(state.get("dating"))
        self.stop = state["stop"]
        self._ports = state["ports"]
        self._restarted = state["restarted"]

    def open(self) -> None:
        self.node.open(self._host)

    def close(self) -> None:
        self.node.close()

    def health(self) -> Mapping[str, Any]:
        """Of the present node, which may have replaced an earlier one."""
        return self.node.health()

    def _renew(self, inputs: dict[str, Stream]) -> BaseNode[Any]:
        self.close()
        self.node = build(self._graph, self._name, inputs)
        self.open()
        return self.node

    def described(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """The same blocks, once the node's `output` is known, which may take the first of them."""
        if not self.node.described_by_step:
            return blocks
        first = list(islice(blocks, 1))
        is_read = bool(self._graph.consumers(self._name))
        if not first and is_read:
            self.node.output = self._inputs["input"]
        if self.node.output and not is_read:
            raise ValueError(f"{UNREAD}, or return None")
        if is_read and not self.node.output:
            raise ValueError("it returned None, but another node reads it")
        return chain(first, blocks)

    def blocks(self, take: Callable[[str], Block]) -> Iterator[Block]:
        """The node's output. `take` gives the next block of a port."""
        if isinstance(self.node, BaseSource):
            for block in self.node.blocks():
                self.stop = block.stop
                yield block
        while self._ports:
            port = self.node.wants(self._ports)
            block = take(port)
            if block.last:
                self._ports.remove(port)
            if block.restart and len(self._inputs) == 1:
                if self.node.holds_back:
                    yield from self._step(port, Block(self.stop, {}, last=True))
                if not self.node.outlive_break() and self.node.output:
                    # Only a new node is sure to remember nothing from before the break.
                    self._dating = dating_for(self._renew(self._inputs), self._inputs)
                self._restarted = self.node.output is not None
            yield from self._step(port, block)

    def _step(self, port: str, block: Block) -> Iterator[Block]:
        for result in self._dating.step(self.node, port, block, self._renew):
            if self._restarted and result.arrays:
                result = result._replace(restart=True)
                self._restarted = False
            self.stop = result.stop
            yield result
