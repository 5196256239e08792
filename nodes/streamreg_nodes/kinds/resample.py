"""`resample`: moves a band to zero frequency, and lowers the rate."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from streamreg.core.types import State
from streamreg.io.options import Hertz
from streamreg.io.resample import Resampler
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings
from streamreg_nodes.wire.messages import Block, Stream


class ResampleSettings(ConsumerSettings):
    shift: Hertz = 0.0
    """The frequency that moves to zero."""
    decimate: int = 1
    """Filter, and keep one sample in so many."""


class Resample(BaseNode[ResampleSettings]):
    settings_class = ResampleSettings
    ports: ClassVar = {"input": ("samples",)}

    def __init__(self, settings: ResampleSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        samples = inputs["input"]
        rate = inputs["input"].sample_rate
        if abs(settings.shift) > rate / 2:
            raise ValueError(f"shift must be within ±{rate / 2:g}, which is half the sample rate")
        self._resampler = Resampler(settings.decimate, settings.shift / rate)
        details = {**samples.details, "real": samples.details["real"] and not settings.shift}
        self.output = replace(samples, sample_rate=rate / settings.decimate, details=details)
        self._stop = 0

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            piece = self._resampler.update(block.start, block.arrays["samples"])
            self._stop = piece.stop if len(piece.samples) else self._stop
            yield Block.of_samples(piece) if len(piece.samples) else Block(self._stop, {})

    def get_state(self) -> State:
        return {"stop": self._stop, "resampler": self._resampler.get_state()}

    def set_state(self, state: State) -> None:
        self._stop = state["stop"]
        self._resampler.set_state(state["resampler"])


KIND = Resample
