"""`merge`: two shards' results side by side, joined by index."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamreg import Status
from streamreg.core.state import pack, unpack
from streamreg.core.types import Array, State
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings
from streamreg_nodes.wire.messages import Block, Stream


class MergeSettings(ConsumerSettings):
    rest: str
    """The shard whose channels come after those of `input`."""


class Merge(BaseNode[MergeSettings]):
    """Shards of one stream give a block each for each of its blocks, so they are read in turn."""

    settings_class = MergeSettings
    ports: ClassVar = {"input": ("estimates", "samples"), "rest": ("estimates", "samples")}
    takes_times = True

    def __init__(self, settings: MergeSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        first = inputs["input"]
        rest = inputs["rest"]
        if not (first.channels and rest.channels):
            raise ValueError("shards must give results of shape (time, channels)")
        self.output = replace(
            first, channels=first.channels + rest.channels, units=first.units + rest.units
        )
        self._held: Block | None = None
        self._held_port = "input"
        self._aligned = False

    def wants(self, ports: Collection[str]) -> str:
        if self._held is None:
            return "input" if "input" in ports else "rest"
        other = "rest" if self._held_port == "input" else "input"
        return other if other in ports else self._held_port

    def step(self, port: str, block: Block) -> Iterator[Block]:
        held = self._held
        if held is None or not (self._aligned or block.stop <= held.stop):
            self._held = block
            self._held_port = port
            return
        if not self._aligned and (block.stop < held.stop or block.last or held.last):
            # Shards that started again from now may have joined their input at different blocks.
            return
        self._held = None
        self._aligned = True
        first, rest = (held, block) if port == "rest" else (block, held)
        if first.stop != rest.stop or first.arrays.keys() != rest.arrays.keys():
            raise ValueError("input and rest must be shards of one stream")
        if not block.last:
            yield first._replace(arrays=_side_by_side(first.arrays, rest.arrays))

    def get_state(self) -> State:
        contents = {"held": self._held, "port": self._held_port, "aligned": self._aligned}
        return pack("merge node", contents)

    def set_state(self, state: State) -> None:
        state = unpack("merge node", state)
        self._held = state["held"] and Block(*state["held"])
        self._held_port = state.get("port", "input")
        self._aligned = state.get("aligned", True)


def _side_by_side(first: dict[str, Array], rest: dict[str, Array]) -> dict[str, Array]:
    if "index" in first and not np.array_equal(first["index"], rest["index"]):
        first = _padded(first, rest)
        rest = _padded(rest, first)
    return {
        name: array if array.ndim == 1 else np.concatenate([array, rest[name]], axis=1)
        for name, array in first.items()
    }


def _padded(own: dict[str, Array], other: dict[str, Array]) -> dict[str, Array]:
    """With empty rows where only the other has any: in a gap, one's window can empty sooner."""
    absent = ~np.isin(other["index"], own["index"])
    places = np.searchsorted(own["index"], other["index"][absent])
    blanks: dict[str, Array | int] = {"status": int(Status.EMPTY | Status.MISSING)}
    blanks |= {name: array[absent] for name, array in other.items() if array.ndim == 1}
    return {
        name: np.insert(
            array, places, blanks.get(name, np.nan if array.dtype.kind in "fc" else 0), 0
        )
        for name, array in own.items()
    }


KIND = Merge
