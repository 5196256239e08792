"""What flows between nodes."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from streamreg.core.columns import AXES, Layout, plan
from streamreg.core.types import Array
from streamreg.io.about import About, Mark, Provenance, Timing
from streamreg.io.samples import Description, Piece

_DESCRIBED_ALIKE = {each.name for each in fields(Description)} - {"real", "sample_rate"}


@dataclass(frozen=True)
class Stream:
    """What a node's output is. It precedes the first block."""

    type: str
    """"samples", "estimates", "covariance" or "weights"."""
    sample_rate: float
    start_time: str | None = None
    """Of sample 0, in ISO 8601."""
    channels: list[str] = field(default_factory=list)
    """Empty for a single series, whose arrays have no channel axis."""
    details: dict[str, Any] = field(default_factory=dict)
    """Plain data that depends on the type."""
    rated: bool = True
    """False if nobody gave a rate, so that `sample_rate` is 1 and time is counted in samples."""
    origin: float = 0.0
    """What the input's own clock read at sample 0, in seconds."""
    dated: bool = False
    """The input's times were dates."""
    uneven: bool = False
    """Blocks of samples carry `times`, and `sample_rate` is only typical."""
    units: list[str] = field(default_factory=list)
    """Of the samples: one for each channel or for the single series, or none if none is known."""
    timezone: str | None = None
    """A name like "Europe/Berlin", or an offset like "+05:30"."""
    follows: str | None = None
    """What dates a live feed: "stamps" or "arrivals". Its blocks may then carry `times`."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """A `Provenance`, as plain data."""

    @classmethod
    def of_samples(cls, source: Description) -> "Stream":
        return cls(
            type="samples",
            sample_rate=source.sample_rate or 1.0,
            details={"real": source.real},
            rated=source.sample_rate is not None,
            **{name: getattr(source, name) for name in _DESCRIBED_ALIKE},
        )

    def description(self) -> Description:
        return Description(
            real=bool(self.details.get("real")),
            sample_rate=self.sample_rate if self.rated else None,
            **{name: getattr(self, name) for name in _DESCRIBED_ALIKE},
        )

    def layout(self) -> Layout:
        axes = {name: self.details[name] for name in AXES if name in self.details}
        return Layout(
            self.sample_rate,
            self.channels,
            start_time=self.start_time,
            origin=self.origin,
            units=self.units,
            time_unit="s" if self.rated else "samples",
            timezone=self.timezone,
            **axes,
        )

    @property
    def timing(self) -> Timing:
        if self.follows == "arrivals":
            return "arrivals"
        return "uneven" if self.uneven and not self.follows else "even"

    def about(self, arrays: dict[str, Array], mark: Mark | None = None) -> About:
        """The description of results that have these fields."""
        return About(
            layout=self.layout(),
            timing=self.timing,
            provenance=Provenance(**self.provenance),
            columns=plan(arrays, self.layout()),
            mark=mark,
        )


class Block(NamedTuple):
    """A piece of a stream. It may hold no arrays, and still tell how far the stream has come."""

    stop: int
    """The stream is complete before this index: nothing earlier will follow."""
    arrays: dict[str, Array]
    """`samples` are consecutive and end at `stop`. Other types number their rows in `index`."""
    last: bool = False
    restart: bool = False
    """An unknown number of samples was lost before this block, so no window may span the break."""

    @classmethod
    def of_samples(cls, piece: Piece) -> "Block":
        times = {} if piece.times is None else {"times": piece.times}
        return cls(piece.stop, {"samples": piece.samples, **times}, restart=piece.restart)

    @property
    def nbytes(self) -> int:
        return sum([array.nbytes for array in self.arrays.values()])

    @property
    def start(self) -> int:
        """The index of the first of `samples`."""
        return self.stop - len(self.arrays["samples"])

    def results(self) -> dict[str, Array]:
        """The arrays, less those whose names start with "_", which only the next node needs."""
        return {name: array for name, array in self.arrays.items() if name[:1] != "_"}

    def table(self, sample_rate: float) -> dict[str, Array]:
        """The arrays, with `index` and `time` first."""
        index = self.arrays["index"] if "index" in self.arrays else np.arange(self.start, self.stop)
        arrays = self.results()
        time = arrays.pop("times", arrays.get("time"))
        return {"index": index, "time": index / sample_rate if time is None else time, **arrays}


class Data(NamedTuple):
    """A numbered message from a producer."""

    sequence: int
    stream: Stream | None
    """On a link, only in message 0. A publisher puts it in every message."""
    block: Block
    rows_before: int = 0
    """How many rows a publisher has sent before, so that a subscriber can count what it missed."""


class Batch(NamedTuple):
    """What one message on a link holds."""

    sequence: int
    """The number of the first block."""
    stream: Stream | None
    blocks: list[Block]


class LinkRequest(NamedTuple):
    """A consumer's position. Each one replaces the last, so losing one costs only time."""

    consumer: str
    epoch: int
    """A new epoch asks the producer to go back to `wanted`."""
    wanted: int
    """The next sequence number that the consumer lacks."""
    limit: int
    """The credit: blocks before this one may be sent."""
    durable: int
    """Blocks before this one will never be asked for again."""
    largest_frame: int = 0
    """If not 0, a longer frame is to come in pieces of this many bytes."""


class Notice(NamedTuple):
    """From a producer, outside the numbered messages. Losing one costs only time."""

    notice: str
    """One of these:

    checkpoint: it would like the blocks before `sequence` to be made durable soon.
    done: it has stored that its stream ends before `sequence`, and will ask for nothing more.
    join: the blocks that were asked for are gone, and it has those from `sequence` on.
    """
    sequence: int = 0
    stream: Stream | None = None
    """With "join"."""
    late: bool = False
    """With "join": the block at `sequence` is not the first of the stream."""
