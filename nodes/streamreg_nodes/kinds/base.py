"""What every kind of node is made of: settings, state and a step."""

import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, Protocol, TypeVar

import zmq
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
)

from streamreg._types import Array, State
from streamreg_nodes.wire.messages import Block, Stream


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "."), path.expanduser())


ConfigPath = Annotated[Path, Field(strict=False), AfterValidator(_beside_config)]
"""A path relative to the config file."""


class Settings(BaseModel):
    """The keys that every node has."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    kind: str
    process: str | None = None
    """Nodes that give the same name share a process."""
    address: str | None = None
    """Where the node's output is served; by default, a private ipc socket."""

    def reads(self) -> list[Path]:
        return []

    def writes(self) -> list[Path]:
        return []


class ConsumerSettings(Settings):
    input: str
    credit: int = Field(8, ge=1, le=512)
    """How many messages may be on their way to each input."""


class SourceSettings(Settings):
    sample_rate: PositiveFloat | None = Field(None, allow_inf_nan=False)
    block: PositiveInt = 1024
    pace: Literal["max", "realtime"] | PositiveFloat = "max"
    """A number is a multiple of real time."""


class Host(Protocol):
    """What the runtime does for a node."""

    overwrite: bool

    def pause(self, seconds: float) -> None:
        """Wait while the links are served. Returns early once the run is told to wind down."""

    def serve(self, socket_type: int, options: dict[int, int]) -> zmq.Socket[bytes]:
        """A socket bound at the node's address, which the runtime will close."""

    def winding_down(self) -> bool: ...


_Settings = TypeVar("_Settings", bound=Settings)
_SourceSettings = TypeVar("_SourceSettings", bound=SourceSettings)


class Node(Generic[_Settings]):
    """A node is deterministic: its output follows from its state and its inputs' blocks.

    The constructor only checks, raising ValueError with the key at fault, since it is also run to
    vet a config. Whatever touches the world begins in `open`.
    """

    settings_class: ClassVar[type[Settings]]
    ports: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The keys that name inputs, with the stream types that each accepts."""
    output: Stream | None = None

    def __init__(self, settings: _Settings, inputs: dict[str, Stream]) -> None:
        self.settings = settings

    def open(self, host: Host) -> None:
        self.host = host

    def wants(self, ports: Collection[str]) -> str:
        """Which of the inputs that have not ended to read next. Never a matter of arrival."""
        return next(iter(ports))

    def step(self, port: str, block: Block) -> Iterator[Block]:
        """Consume a block, and yield output that tells how far the stream has come."""
        raise NotImplementedError

    def finish(self) -> None:
        """All inputs have ended."""

    def close(self) -> None:
        """Release what `open` took, however the run ends."""

    def get_state(self) -> State:
        """Plain data from which `set_state` continues identically. Valid between steps."""
        return {}

    def set_state(self, state: State) -> None:
        """Called before `open`."""


class Source(Node[_SourceSettings]):
    output: Stream
    position = 0

    def describe(self, empty: Array, sample_rate: float, start_time: str | None = None) -> None:
        """Set `output`, for samples like those of the array `empty`."""
        channels = [str(number + 1) for number in range(empty.shape[1])] if empty.ndim > 1 else []
        details: dict[str, Any] = {"real": empty.dtype.kind != "c"}
        self.output = Stream("samples", sample_rate, start_time, channels, details)

    def read(self, start: int) -> Iterator[tuple[int, Array]]:
        """Yield `(index, samples)` from sample `start` on."""
        raise NotImplementedError

    def blocks(self) -> Iterator[Block]:
        pace = self.settings.pace
        speed = self.output.sample_rate * (1.0 if isinstance(pace, str) else pace)
        began = time.monotonic() - self.position / speed
        for index, samples in self.read(self.position):
            if pace != "max":
                # As from a sensor, a block is ready when its last sample is.
                self.host.pause(began + (index + len(samples)) / speed - time.monotonic())
            if self.host.winding_down():
                return
            self.position = index + len(samples)
            yield Block(self.position, {"samples": samples})

    def get_state(self) -> State:
        return {"position": self.position}

    def set_state(self, state: State) -> None:
        self.position = state["position"]
