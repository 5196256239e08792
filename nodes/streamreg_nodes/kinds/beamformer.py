"""`beamformer`: applies a stream of weights to a stream of snapshots, joined by index."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import ClassVar

from streamreg import Status
from streamreg.arrays.output import Schedule, blank_row, cube_places
from streamreg.core import checks
from streamreg.core.state import pack, unpack
from streamreg.core.types import State
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings
from streamreg_nodes.kinds._beams import with_beam_settings
from streamreg_nodes.wire.messages import Block, Stream


class BeamformerNodeSettings(ConsumerSettings):
    weights: str
    """The `loading` node."""


class BeamformerNode(BaseNode[BeamformerNodeSettings]):
    settings_class = with_beam_settings(BeamformerNodeSettings, "guard", "false_alarm")
    ports: ClassVar = {"input": ("samples",), "weights": ("weights",)}

    def __init__(self, settings: BeamformerNodeSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        samples = inputs["input"]
        weights = inputs["weights"]
        shape = tuple(weights.details["shape"])
        guard = checks.whole("guard", vars(settings)["guard"], least=0)
        self._rate = samples.sample_rate
        if shape[-1] != len(samples.channels):
            raise ValueError(
                f"weights are for {shape[-1]} sensors, but input has {len(samples.channels) or 1}"
            )
        self._targets = shape[:-1]
        self._ranges = samples.details.get("ranges")
        # Weights from a cube's neighbouring cells are numbered by the first cell that they serve.
        self._delay = 0 if weights.details["ranges"] else 1 + guard
        if weights.details["ranges"] not in (None, self._ranges):
            raise ValueError("weights come from radar cubes, so input must be cubes of that size")
        if weights.details["ranges"] and guard:
            raise ValueError("guard is for streams here; a cube's is a key of the covariance")
        channels = [str(k + 1) for k in range(shape[0])] if self._targets else []
        self.output = replace(samples, type="estimates", channels=channels, details={})
        blank = blank_row(shape, float if weights.details["real"] else complex, Status.FILLING)
        self._schedule = Schedule(blank, vars(settings)["false_alarm"])
        self._held: Block | None = None
        self._trained: float = 0
        self._ended = False

    def wants(self, ports: Collection[str]) -> str:
        return "input" if self._held is None and "input" in ports else "weights"

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if port == "input":
            self._held = (
                block._replace(arrays={"samples": checks.numbers("input", block.arrays["samples"])})
                if block.arrays
                else None
            )
            self._ended = block.last
        else:
            self._trained = math.inf if block.last else block.stop
            if block.arrays and not self._ended:
                row = {name: array[0] for name, array in block.arrays.items()}
                self._schedule.add(int(row.pop("index")) + self._delay, row)
        # Waiting for the whole block's weights, guard or no guard, keeps their path from backing
        # up into a source that feeds both inputs.
        if self._held and self._trained >= self._held.stop:
            held = self._held
            self._held = None
            yield self._apply(held)

    def _apply(self, block: Block) -> Block:
        fields = self._schedule.apply(block.arrays["samples"], block.start)
        index = fields.pop("index")
        places = cube_places(index, self._ranges, self._targets) if self._ranges else {}
        return Block(block.stop, {"index": index, "time": index / self._rate, **places, **fields})

    def get_state(self) -> State:
        trained = None if math.isinf(self._trained) else self._trained
        contents = {
            "schedule": self._schedule.get_state(),
            "held": self._held,
            "trained": trained,
            "ended": self._ended,
        }
        return pack("beamformer node", contents)

    def set_state(self, state: State) -> None:
        state = unpack("beamformer node", state)
        self._schedule.set_state(state["schedule"])
        self._ended = state["ended"]
        self._held = state["held"] and Block(*state["held"])
        self._trained = math.inf if state["trained"] is None else state["trained"]


KIND = BeamformerNode
