"""`covariance`: the SVD of a window of training snapshots, once a hop."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamreg import Status, _state
from streamreg._types import Array, State
from streamreg.training import HoppedCovariance
from streamreg_nodes.kinds.base import ConsumerSettings, Node
from streamreg_nodes.wire.messages import Block, Stream


class CovarianceSettings(ConsumerSettings):
    window: int = 128
    hop: int = 1


class Covariance(Node[CovarianceSettings]):
    settings_class = CovarianceSettings
    ports: ClassVar = {"input": ("samples",)}

    def __init__(self, settings: CovarianceSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        if not inputs["input"].channels:
            raise ValueError("input must have a channel for each sensor, not be a single series")
        self._training = HoppedCovariance(settings.window, settings.hop)
        details = {**inputs["input"].details, "window": settings.window}
        self.output = replace(inputs["input"], type="covariance", details=details)

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if not block.arrays:
            return
        training, hop = self._training, self._training.hop
        if training.index:
            # The hops inside a gap matter only until the window has emptied.
            emptied = min(block.start, training.index + training.window + hop)
            for stop in range(training.settled + hop, emptied + 1, hop):
                training.update(block.arrays["samples"][:0], stop)
                yield self._report()
        start = block.start
        while start < block.stop:
            stop = min(start - start % hop + hop, block.stop)
            training.update(
                block.arrays["samples"][start - block.start : stop - block.start], start
            )
            yield self._report() if stop % hop == 0 else Block(stop, {})
            start = stop

    def _report(self) -> Block:
        stop, status = self._training.settled, self._training.status()
        arrays: dict[str, Array] = {"index": np.array([stop - 1]), "status": np.array([status])}
        if not status & Status.EMPTY:
            # With Vh, the held-out rules have every snapshot of the window, in time order.
            arrays |= self._training.svd()._asdict()
        return Block(stop, arrays)

    def get_state(self) -> State:
        return _state.pack("covariance node", self._training.get_state())

    def set_state(self, state: State) -> None:
        self._training.set_state(_state.unpack("covariance node", state))


KIND = Covariance
