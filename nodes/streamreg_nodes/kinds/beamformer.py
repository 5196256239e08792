"""`beamformer`: applies a stream of weights to a stream of snapshots, joined by index."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt

from streamreg import Status, _checks, _state
from streamreg._types import Array, State
from streamreg.beamformer import beam_output
from streamreg_nodes.kinds.base import ConsumerSettings, Node
from streamreg_nodes.wire.messages import Block, Stream


class BeamformerSettings(ConsumerSettings):
    weights: str
    guard: NonNegativeInt = 0
    """Weights trained through index i apply from i + 1 + guard."""


class Beamformer(Node[BeamformerSettings]):
    settings_class = BeamformerSettings
    ports: ClassVar = {"input": ("samples",), "weights": ("weights",)}

    def __init__(self, settings: BeamformerSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        samples, weights = inputs["input"], inputs["weights"]
        if (sensors := len(weights.channels)) != len(samples.channels):
            raise ValueError(
                f"weights are for {sensors} sensors, but input has {len(samples.channels) or 1}"
            )
        self._rate = samples.sample_rate
        self.output = replace(samples, type="estimates", channels=[], details={})
        # The weights in force, then those to come. The first row stands for "none yet".
        self._rows: list[dict[str, Array]] = [
            {
                "index": np.array([-1 - settings.guard]),
                "weights": np.full(
                    (1, sensors), np.nan, float if weights.details["real"] else complex
                ),
                "loading": np.array([np.nan]),
                "status": np.array([Status.EMPTY | Status.FILLING]),
            }
        ]
        self._held: Block | None = None
        self._trained: float = 0
        self._ended = False

    def wants(self, ports: Collection[str]) -> str:
        return "input" if self._held is None and "input" in ports else "weights"

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if port == "input":
            self._held = (
                block._replace(
                    arrays={"samples": _checks.numbers("input", block.arrays["samples"])}
                )
                if block.arrays
                else None
            )
            self._ended = block.last
        else:
            self._trained = math.inf if block.last else block.stop
            if block.arrays and not self._ended:
                self._rows.append(block.arrays)
        # Waiting for the whole block's weights, guard or no guard, keeps their path from backing
        # up into a source that feeds both inputs.
        if self._held and self._trained >= self._held.stop:
            held, self._held = self._held, None
            yield self._apply(held)

    def _apply(self, block: Block) -> Block:
        known = {name: np.concatenate([row[name] for row in self._rows]) for name in self._rows[0]}
        index, samples = np.arange(block.start, block.stop), block.arrays["samples"]
        chosen = np.searchsorted(known["index"], index - self.settings.guard) - 1
        self._rows = [{name: array[chosen[-1] :] for name, array in known.items()}]
        missing = ~_checks.present(samples).all(axis=1)
        return Block(
            block.stop,
            {
                "index": index,
                "time": index / self._rate,
                "amplitudes": beam_output(known["weights"][chosen], samples),
                "status": known["status"][chosen] | missing * int(Status.MISSING | Status.EMPTY),
                "loading": known["loading"][chosen],
            },
        )

    def get_state(self) -> State:
        trained = None if math.isinf(self._trained) else self._trained
        contents = {
            "rows": self._rows,
            "held": self._held,
            "trained": trained,
            "ended": self._ended,
        }
        return _state.pack("beamformer node", contents)

    def set_state(self, state: State) -> None:
        state = _state.unpack("beamformer node", state)
        self._rows, self._ended = state["rows"], state["ended"]
        self._held = state["held"] and Block(*state["held"])
        self._trained = math.inf if state["trained"] is None else state["trained"]


KIND = Beamformer
