"""`bearing`: where the strongest wideband wave comes from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from streamreg.arrays.bearing import BearingTracker
from streamreg.core.types import State
from streamreg_nodes.graph.node import Node
from streamreg_nodes.kinds._wideband import ArraySettings
from streamreg_nodes.wire.messages import Block, Stream


class BearingSettings(ArraySettings):
    speed: float | list[float]
    bearings: list[float] | None = None


class Bearing(Node[BearingSettings]):
    settings_class = BearingSettings
    ports: ClassVar = {"input": ("samples",)}

    def __init__(self, settings: BearingSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._tracker = BearingTracker(**settings.arguments(inputs["input"]))
        self.output = replace(inputs["input"], type="estimates", channels=[], details={})

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            rows = self._tracker.update(block.arrays["samples"], block.start)
            yield Block(block.stop, rows.arrays() if len(rows) else {})

    def get_state(self) -> State:
        return self._tracker.get_state()

    def set_state(self, state: State) -> None:
        self._tracker = BearingTracker.from_state(state)


KIND = Bearing
