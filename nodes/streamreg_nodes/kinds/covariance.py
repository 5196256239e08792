"""`covariance`: the SVD of a window of training snapshots, once a hop."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamreg.arrays import format_1
from streamreg.arrays.cells import GUARD_CELLS, Neighbours
from streamreg.arrays.training import WIDEST, HoppedWindow, Training
from streamreg.core import checks
from streamreg.core.estimator import Form
from streamreg.core.state import pack, refusing_damage, unpack
from streamreg.core.types import State
from streamreg.linalg.spectrum import squared
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings
from streamreg_nodes.kinds._beams import with_beam_settings
from streamreg_nodes.wire.messages import Block, Stream


class CovarianceNodeSettings(ConsumerSettings):
    guard: int | None = None
    """For radar cubes: the cells on each side that are kept out of the training."""


class CovarianceNode(BaseNode[CovarianceNodeSettings]):
    """A report's index is its last training snapshot or, in a cube, the first cell it serves."""

    settings_class = with_beam_settings(CovarianceNodeSettings, "window", "hop")
    ports: ClassVar = {"input": ("samples",)}

    def __init__(self, settings: CovarianceNodeSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        if not inputs["input"].channels:
            raise ValueError("input must have a channel for each sensor, not be a single series")
        self._size = checks.whole("window", vars(settings)["window"])
        self._hop = checks.whole("hop", vars(settings)["hop"])
        self._form = Form((len(inputs["input"].channels),), inputs["input"].details["real"])
        self._window: HoppedWindow | None = None
        self._neighbours = None
        if ranges := inputs["input"].details.get("ranges"):
            guard = GUARD_CELLS if settings.guard is None else settings.guard
            self._neighbours = Neighbours(ranges, self._size, guard, self._hop)
        elif settings.guard is not None:
            raise ValueError("guard is for radar cubes here; a stream's is a key of the beamformer")
        details = {**inputs["input"].details, "window": self._size}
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
        if self._window is None:
            form = self._form._replace(began=block.start)
            self._window = HoppedWindow(self._size, self._hop, form)
        samples = checks.numbers("input", block.arrays["samples"])
        for stop in self._window.hops(samples, block.start):
            yield _report(stop - 1, stop, self._window.training())

    def _in_cubes(self, block: Block) -> Iterator[Block]:
        assert self._neighbours
        samples = checks.numbers("input", block.arrays["samples"])
        ranges = self._neighbours.ranges
        if block.start % ranges or block.stop % ranges:
            raise ValueError(f"input must come in whole cubes of {ranges} cells")
        for start in range(block.start, block.stop, ranges):
            for first, stop, cells in self._neighbours:
                training = Training.of(samples[start - block.start + cells])
                yield _report(start + first, start + stop, training)

    def get_state(self) -> State:
        return pack("covariance node", {"window": self._window and self._window.get_state()})

    def set_state(self, state: State) -> None:
        state = unpack("covariance node", state)
        with refusing_damage("covariance node"):
            saved = format_1.hopped_window(state) if state["format"] == 1 else state["window"]
            if saved:
                self._window = HoppedWindow(self._size, self._hop, self._form)
                self._window.set_state(saved)


def _report(index: int, stop: int, training: Training) -> Block:
    # With Vh, the held-out rules have every snapshot of the window, in time order.
    factors = training.svd._asdict() if training.svd else {}
    energy = squared(training.snapshots).sum(axis=1)
    if factors and energy.max() / WIDEST > energy.min():
        factors["_snapshots"] = training.snapshots.copy()
    marks = {"index": np.array([index]), "status": np.array([training.status])}
    return Block(stop, marks | factors)


KIND = CovarianceNode
