"""`split`: one shard's share of a stream's channels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from pydantic import PositiveInt

from streamreg_nodes.graph.node import BaseNode, ConsumerSettings
from streamreg_nodes.wire.messages import Block, Stream


class SplitSettings(ConsumerSettings):
    part: PositiveInt
    """Which share, from 1."""
    parts: PositiveInt
    """How many shares there are."""


class Split(BaseNode[SplitSettings]):
    settings_class = SplitSettings
    ports: ClassVar = {"input": ("samples",)}
    takes_times = True

    def __init__(self, settings: SplitSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        channels = inputs["input"].channels
        part = settings.part
        parts = settings.parts
        if not part <= parts <= len(channels):
            raise ValueError(
                f"shards must be at most the {len(channels) or 1} channels, not {parts}"
            )
        self._share = slice((part - 1) * len(channels) // parts, part * len(channels) // parts)
        units = inputs["input"].units[self._share]
        self.output = replace(inputs["input"], channels=channels[self._share], units=units)

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            samples = block.arrays["samples"][:, self._share]
            yield Block(block.stop, {**block.arrays, "samples": samples})


KIND = Split
