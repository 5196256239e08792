"""`covariance`: the SVD of a window of training snapshots, once a hop."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamreg.arrays.cells import GUARD_CELLS, Neighbours
from streamreg.arrays.training import HoppedCovariance, factor_snapshots
from streamreg.core.state import pack, unpack
from streamreg.core.types import State
from streamreg.linalg.svd import Svd
from streamreg_nodes.graph.node import ConsumerSettings, Node
from streamreg_nodes.wire.messages import Block, Stream


class CovarianceSettings(ConsumerSettings):
    window: int = 128
    """The number of training snapshots."""
    hop: int = 1
    """Snapshots from one report to the next; in a cube, the cells that share one."""
    guard: int | None = None
    """For radar cubes: the cells on each side that are kept out of the training."""


class Covariance(Node[CovarianceSettings]):
    """A report's index is its last training snapshot or, in a cube, the first cell it serves."""

    settings_class = CovarianceSettings
    ports: ClassVar = {"input": ("samples",)}

    def __init__(self, settings: CovarianceSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        if not inputs["input"].channels:
            raise ValueError("input must have a channel for each sensor, not be a single series")
        self._training = HoppedCovariance(settings.window, settings.hop)
        self._neighbours = None
        if ranges := inputs["input"].details.get("ranges"):
            guard = GUARD_CELLS if settings.guard is None else settings.guard
            self._neighbours = Neighbours(ranges, settings.window, guard, settings.hop)
        elif settings.guard is not None:
            raise ValueError("guard is for radar cubes here; a stream's is a key of the beamformer")
        details = {**inputs["input"].details, "window": settings.window}
        self.output = replace(inputs["input"], type="covariance", details=details)

    def step(self, port: str, block: Block) -> Iterator[Block]:
        stop = None
        if block.arrays:
            for report in (self._in_cubes if self._neighbours else self._in_time)(block):
                stop = report.stop
                yield report
        if stop != block.stop and not block.last:
            yield Block(block.stop, {})

    def _in_time(self, block: Block) -> Iterator[Block]:
        for stop in self._training.hops(block.arrays["samples"], block.start):
            yield _report(stop - 1, stop, *self._training.factors())

    def _in_cubes(self, block: Block) -> Iterator[Block]:
        assert self._neighbours
        samples = block.arrays["samples"]
        ranges = self._neighbours.ranges
        if block.start % ranges or block.stop % ranges:
            raise ValueError(f"input must come in whole cubes of {ranges} cells")
        for start in range(block.start, block.stop, ranges):
            for first, stop, cells in self._neighbours:
                factors = factor_snapshots(samples[start - block.start + cells])
                yield _report(start + first, start + stop, *factors)

    def get_state(self) -> State:
        return pack("covariance node", self._training.get_state())

    def set_state(self, state: State) -> None:
        self._training.set_state(unpack("covariance node", state))


def _report(index: int, stop: int, svd: Svd | None, status: int) -> Block:
    # With Vh, the held-out rules have every snapshot of the window, in time order.
    factors = svd._asdict() if svd else {}
    return Block(stop, {"index": np.array([index]), "status": np.array([status]), **factors})


KIND = Covariance
