"""What an unpenalised term of the model must say about itself, and the simplest one."""

from typing import NamedTuple, Protocol

import numpy as np

from streamreg.core.types import Floats, Ints


class Instants(NamedTuple):
    """The samples at which columns are wanted."""

    indices: Ints
    times: Floats | None
    """Given if the stream is uneven."""
    origin: float
    """A moment near them: a time if there are `times`, and otherwise an index."""

    def elapsed(self, sample_rate: float) -> Floats:
        """The time since the origin."""
        if self.times is None:
            return (self.indices - int(self.origin)) / sample_rate
        return self.times - self.origin


class Term(Protocol):
    """Real columns that are fitted without a penalty, and the results that are read from them.

    Together with the terms before it, it must span the same functions wherever the origin is.
    """

    @property
    def size(self) -> int:
        """How many columns it has."""

    @property
    def constant(self) -> bool:
        """Whether its columns are the same at all times, which lets the window's sums slide."""

    def columns(self, at: Instants, ahead: int) -> Floats:
        """As (size, instants), for `ahead` samples after each instant. Entries are of order 1."""

    def readings(self, at: Instants) -> dict[str, Floats]:
        """For each field of `Estimates` that it adds to, its coefficients' weights, as columns."""


class Mean:
    size = 1
    constant = True

    def columns(self, at: Instants, ahead: int) -> Floats:
        return np.ones((1, len(at.indices)))

    def readings(self, at: Instants) -> dict[str, Floats]:
        return {"intercept": self.columns(at, 0)}
