"""`freeze`: the last weights of a finite training stream, to apply from sample 0."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from streamreg.core.state import pack, unpack
from streamreg.core.types import Array, State
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings
from streamreg_nodes.wire.messages import Block, Stream


class Freeze(BaseNode[ConsumerSettings]):
    settings_class = ConsumerSettings
    ports: ClassVar = {"input": ("weights",)}

    def __init__(self, settings: ConsumerSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self.output = inputs["input"]
        self._latest: dict[str, Array] = {}

    def step(self, port: str, block: Block) -> Iterator[Block]:
        self._latest = {name: rows[-1:] for name, rows in block.arrays.items()} or self._latest
        if block.last:
            if not self._latest:
                raise ValueError("the training ended before it gave any weights")
            yield Block(0, {**self._latest, "index": np.array([-1])})

    def get_state(self) -> State:
        return pack("freeze node", {"latest": self._latest})

    def set_state(self, state: State) -> None:
        self._latest = unpack("freeze node", state)["latest"]


KIND = Freeze
