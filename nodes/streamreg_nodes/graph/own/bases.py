"""The classes that users subclass. They need none of the pipeline's own machinery."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from streamreg.core.types import State
from streamreg_nodes.graph.own import attributes


class Node:
    """A step of a pipeline that remembers something from one block to the next.

    Write `__init__`, whose parameters are the node's keys in the config, and `process`:

        class Total(Node):
            def __init__(self, start=0.0):
                self.total = start

            def process(self, samples):
                totals = self.total + samples.cumsum(axis=0)
                self.total = totals[-1]
                return totals

    Its attributes are checkpointed, so after a crash it continues as if nothing had happened.
    Either method may also ask for `sample_rate` and `channels`, and `process` for `index` and
    `time`, by having a parameter of that name with no default.
    """

    process: Callable[..., ArrayLike | dict[str, ArrayLike] | None]
    """Takes a block of samples, or a dict of arrays if the input gives estimates. Returns as many
    samples, or a dict of named results with a row for each, or None if no node reads this one."""

    def open(self) -> None:
        """Open files and connections here: `__init__` also runs when a config is only checked."""

    def close(self) -> None:
        """Release what `open` took, however the run ends."""

    def after_break(self) -> None:
        """The next block follows a break of unknown length: forget what must not span one."""

    def get_state(self) -> State:
        """What to checkpoint: by default, every attribute but the resources that `open` made."""
        return attributes.of(self)

    def set_state(self, state: State) -> None:
        """Continue from what `get_state` returned. Called before `open`."""
        vars(self).update(state)


class Source:
    """The start of a pipeline.

    Write `__init__`, whose parameters are the node's keys in the config, and `read`:

        class Ramp(Source):
            sample_rate = 100

            def read(self, start):
                for first in range(start, 10_000, 50):
                    yield np.arange(first, min(first + 50, 10_000))
    """

    sample_rate: float | None = None
    """In hertz, unless the config gives it."""
    channels: Sequence[str] = ()
    """The columns' names. By default they are numbered."""

    read: Callable[..., Iterable[Any]]
    """Yields blocks of shape (time,) or (time, channels) from sample `start` on, until the stream
    ends. A device, which cannot go back, has no `start`: the time that it was down is a gap."""

    def open(self) -> None:
        """Open the device here: `__init__` also runs when a config is only checked."""

    def close(self) -> None:
        """Release what `open` took, however the run ends."""
