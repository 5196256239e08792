"""What every kind of node is made of: settings, state and a step."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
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

from streamreg.core.columns import numbered
from streamreg.core.types import Array, State
from streamreg.io.options import Hertz
from streamreg.io.samples import Description, Piece, Report
from streamreg_nodes.wire.messages import Block, Stream

_log = logging.getLogger("streamreg")


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "."), path.expanduser())


ConfigPath = Annotated[Path, Field(strict=False), AfterValidator(_beside_config)]
"""A path relative to the config file."""


class NodeSettings(BaseModel):
    """The keys that every node has."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    kind: str
    """What the node does."""
    process: str | None = None
    """Nodes that give the same name share a process."""
    address: str | None = None
    """Where its output is served: `ipc://PATH` or `tcp://127.0.0.1:PORT`, or with `keys` any
    `tcp://HOST:PORT`. By default, a private ipc socket."""
    keys: ConfigPath | None = None
    """A folder from `streamreg keygen`. With it, the address is served under CURVE."""
    allow: list[str] = []
    """The names of keys that may connect, besides those of the nodes that read this one."""
    checkpoint_seconds: PositiveFloat = 1.0
    """About how long from one checkpoint to the next. A producer may ask for one sooner."""
    hang_seconds: PositiveFloat = 300.0
    """How long one step may take before the node counts as hung."""

    def reads(self) -> list[Path]:
        return []

    def writes(self) -> list[Path]:
        return []


class ConsumerSettings(NodeSettings):
    input: str
    """The node to read. Any number of nodes may read the same one."""
    credit: int | None = Field(None, ge=1, le=512)
    """How many blocks may be on their way to each input; by default about 4 MB of them."""


class SourceSettings(NodeSettings):
    sample_rate: Annotated[Hertz, Field(gt=0)] | None = None
    """In hertz, or text like "1MHz". By default the input's own, or else 1."""
    block: PositiveInt = 1024
    """Samples in a block."""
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


_Settings = TypeVar("_Settings", bound=NodeSettings)
_SourceSettings = TypeVar("_SourceSettings", bound=SourceSettings)


class BaseNode(Generic[_Settings]):
    """A node is deterministic: its output follows from its state and its inputs' blocks.

    The constructor only checks, raising ValueError with the key at fault, since it is also run to
    vet a config. Whatever touches the world begins in `open`.
    """

    settings_class: ClassVar[type[NodeSettings]]
    ports: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The keys that name inputs, with the stream types that each accepts."""
    takes_times: ClassVar[bool] = False
    """Whether it uses the `times` of an uneven stream. If not, it is never given one."""
    output: Stream | None = None
    described_on_open = False
    """`output` is not known until `open` has heard from the world, nor can it be made again.
    A node that resumes finds its earlier `output` set, and continues that stream."""
    described_by_step = False
    """`output` is not known until a step has yielded, which also clears this."""
    by_channel: ClassVar[bool] = False
    """Whether each channel's results are its own, so that channels can be shared out."""
    holds_back = False
    """Whether it keeps some output until its last block, which it then also gets before a break."""

    def __init__(self, settings: _Settings, inputs: dict[str, Stream]) -> None:
        self.settings = settings

    @classmethod
    def vet(cls, settings: _Settings) -> None:
        """Refuse keys that `settings_class` cannot judge, before the inputs are known."""

    def place(self, name: str, tables: Mapping[str, Mapping[str, Any]]) -> None:
        """Called once it is built, with every node's keys: for defaults that follow from them."""

    def open(self, host: Host) -> None:
        self.host = host

    def wants(self, ports: Collection[str]) -> str:
        """Which of the inputs that have not ended to read next. Never a matter of arrival."""
        return next(iter(ports))

    def step(self, port: str, block: Block) -> Iterator[Block]:
        """Consume a block, and yield output that tells how far the stream has come."""
        raise NotImplementedError

    def outlive_break(self) -> bool:
        """The next block follows a break of unknown length. If False, the node is made anew."""
        return False

    def finish(self) -> None:
        """All inputs have ended."""

    def close(self) -> None:
        """Release what `open` took, however the run ends."""

    def health(self) -> Mapping[str, float | str | None]:
        """Figures, and perhaps a `warning`, for `streamreg status`. Called from another thread."""
        return {}

    def get_state(self) -> State:
        """Plain data from which `set_state` continues identically. Valid between steps."""
        return {}

    def set_state(self, state: State) -> None:
        """Called before `open`."""


class BaseSource(BaseNode[_SourceSettings]):
    output: Stream
    position = 0
    report: Report | None = None
    rows: int | None = None
    """How many samples there will be, if that is known."""

    def describe(
        self, empty: Array, sample_rate: float | None, start_time: str | None = None
    ) -> None:
        """Set `output`, for samples like those of the array `empty`."""
        channels = numbered(empty.shape[1]) if empty.ndim > 1 else []
        real = empty.dtype.kind != "c"
        self.output = Stream.of_samples(Description(real, channels, sample_rate, start_time))

    def read(self, start: int) -> Iterator[tuple[int, Array]]:
        """Yield `(index, samples)` from sample `start` on."""
        raise NotImplementedError

    def pieces(self, start: int) -> Iterator[Piece]:
        """In place of `read`, for a source whose samples have more than an index."""
        return (Piece(index, samples) for index, samples in self.read(start))

    def blocks(self) -> Iterator[Block]:
        pace = self.settings.pace
        rate = self.output.sample_rate
        speed = rate * (1.0 if isinstance(pace, str) else pace)
        began = time.monotonic() - self.position / speed
        for piece in self.pieces(self.position):
            if pace != "max":
                # As from a sensor, a block is ready when its last sample is.
                due = piece.stop if piece.times is None else piece.times[-1] * rate
                self.host.pause(began + due / speed - time.monotonic())
            if self.host.winding_down():
                return
            self.position = piece.stop
            yield Block.of_samples(piece)

    def finish(self) -> None:
        for line in self.report.lines() if self.report else ():
            _log.warning("%s", line)

    def health(self) -> Mapping[str, float | str | None]:
        return {"skipped": sum(self.report.skipped.copy().values()) if self.report else 0}

    def get_state(self) -> State:
        return {"position": self.position}

    def set_state(self, state: State) -> None:
        self.position = state["position"]
