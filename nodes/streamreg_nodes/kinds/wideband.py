"""`wideband`: the waveform from one direction, as a stream of samples."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamreg.arrays.wideband import WidebandBeamformer
from streamreg.core.types import State
from streamreg_nodes.graph.node import Node
from streamreg_nodes.kinds._wideband import ArraySettings
from streamreg_nodes.wire.messages import Block, Stream


class WidebandSettings(ArraySettings):
    speed: float
    bearing: float
    elevation: float | None = None
    guard: int | None = None
    mismatch: float | str | None = None


class Wideband(Node[WidebandSettings]):
    settings_class = WidebandSettings
    ports: ClassVar = {"input": ("samples",)}

    def __init__(self, settings: WidebandSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._beam = WidebandBeamformer(**settings.arguments(inputs["input"]))
        self.output = replace(inputs["input"], channels=[], details={"real": True})

    def step(self, port: str, block: Block) -> Iterator[Block]:
        results = [self._beam.update(block.arrays["samples"], block.start)] if block.arrays else []
        for rows in [*results, self._beam.tail()] if block.last else results:
            for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows.index) > 1) + 1):
                if len(run):
                    waveform = rows.arrays()["amplitudes"][run]
                    yield Block(int(rows.index[run[-1]]) + 1, {"samples": waveform})

    def get_state(self) -> State:
        return self._beam.get_state()

    def set_state(self, state: State) -> None:
        self._beam = WidebandBeamformer.from_state(state)


KIND = Wideband
