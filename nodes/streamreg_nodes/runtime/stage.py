"""A node at work, however its blocks reach it."""

from collections.abc import Callable, Iterator

from streamreg_nodes.check import build
from streamreg_nodes.config import Graph
from streamreg_nodes.kinds.base import Host, Source
from streamreg_nodes.wire.messages import Block, Stream


class Stage:
    def __init__(self, graph: Graph, name: str, inputs: dict[str, Stream], host: Host) -> None:
        self._graph, self._name, self._inputs, self._host = graph, name, inputs, host
        self.node = build(graph, name, inputs)

    def open(self) -> None:
        self.node.open(self._host)

    def close(self) -> None:
        self.node.close()

    def blocks(self, take: Callable[[str], Block]) -> Iterator[Block]:
        """The node's output. `take` gives the next block of a port."""
        if isinstance(self.node, Source):
            yield from self.node.blocks()
        ports, restarted = list(self._inputs), False
        while ports:
            port = self.node.wants(ports)
            block = take(port)
            if block.last:
                ports.remove(port)
            if block.restart and self.node.output and len(self._inputs) == 1:
                # Only a new node is sure to remember nothing from before the break.
                self.close()
                self.node, restarted = build(self._graph, self._name, self._inputs), True
                self.open()
            for result in self.node.step(port, block):
                yield result._replace(restart=True) if restarted and result.arrays else result
                restarted = restarted and not result.arrays
