"""What flows between nodes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamreg._types import Array
from streamreg.io.columns import Layout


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

    def layout(self) -> Layout:
        axes = (self.details.get(key, ()) for key in ("frequencies", "horizons", "regressors"))
        return Layout(self.sample_rate, self.channels, *axes)


class Block(NamedTuple):
    """A piece of a stream. It may hold no arrays, and still tell how far the stream has come."""

    stop: int
    """The stream is complete before this index: nothing earlier will follow."""
    arrays: dict[str, Array]
    """`samples` are consecutive and end at `stop`. Other types number their rows in `index`."""
    last: bool = False

    @property
    def start(self) -> int:
        """The index of the first of `samples`."""
        return self.stop - len(self.arrays["samples"])

    def table(self, sample_rate: float) -> dict[str, Array]:
        """The arrays, with `index` and `time` first."""
        index = self.arrays["index"] if "index" in self.arrays else np.arange(self.start, self.stop)
        return {"index": index, "time": index / sample_rate, **self.arrays}


class Data(NamedTuple):
    """A numbered message from a producer."""

    sequence: int
    stream: Stream | None
    """On a link, only in message 0. A publisher puts it in every message."""
    block: Block
    rows_before: int = 0
    """How many rows a publisher has sent before, so that a subscriber can count what it missed."""


class Request(NamedTuple):
    """A consumer's position. Each one replaces the last, so losing one costs only time."""

    consumer: str
    epoch: int
    """A new epoch asks the producer to go back to `wanted`."""
    wanted: int
    """The next sequence number that the consumer lacks."""
    limit: int
    """The credit: messages before this one may be sent."""
    durable: int
    """Messages before this one will never be asked for again."""
