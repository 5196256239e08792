"""`stdout`: prints a stream as CSV or JSON Lines."""

import sys
from collections.abc import Iterator
from typing import ClassVar, Literal

from streamreg.core.types import State
from streamreg.io.writers import WRITERS
from streamreg_nodes.feeds.dating import dated_table
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings
from streamreg_nodes.wire.messages import Block, Stream


class StdoutSettings(ConsumerSettings):
    format: Literal["csv", "jsonl"] = "csv"
    """The columns are those that `file` writes."""


class Stdout(BaseNode[StdoutSettings]):
    settings_class = StdoutSettings
    ports: ClassVar = {"input": ("estimates", "samples", "weights")}
    takes_times = True

    def __init__(self, settings: StdoutSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._stream = stream = inputs["input"]
        writer = WRITERS[f".{settings.format}"]
        self._writer = writer(sys.stdout.buffer, stream.layout(), 0, stream.description())

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            self._writer.write(dated_table(block, self._stream.sample_rate))
        yield from ()

    def finish(self) -> None:
        self._writer.flush()

    def get_state(self) -> State:
        self._writer.flush()
        return {}


KIND = Stdout
