"""The prediction error that a command reports."""

from typing import NamedTuple

import numpy as np

from streamreg.core import checks
from streamreg.core.types import Array


class Scored(NamedTuple):
    rms: Array
    """For each channel."""
    forecasts: int
    """Over all channels."""


class HorizonErrors:
    """Holds forecasts at one horizon until the samples that they are for have come."""

    def __init__(self, horizon: int, place: int) -> None:
        self.horizon = horizon
        self.place = place
        """Among the horizons."""
        self._waiting: list[tuple[Array, Array, Array]] = []
        self._sums: Array = np.zeros((2, 2, 1))
        """Of all forecasts, then the settled ones: the squares and the count, for each channel."""

    def expect(self, index: Array, predictions: Array, filling: Array) -> None:
        self._waiting.append((index + self.horizon, predictions, filling))

    def score(self, start: int, samples: Array, rejected: Array) -> None:
        while self._waiting and self._waiting[0][0][0] < start + len(samples):
            index, predictions, filling = self._waiting.pop(0)
            first, stop = np.searchsorted(index, [start, start + len(samples)])
            rows = index[first:stop] - start
            with np.errstate(over="ignore", invalid="ignore"):
                squares = np.abs(predictions[first:stop] - samples[rows]) ** 2
            known = checks.present(squares)
            settled = known & ~filling[first:stop] & ~rejected[rows]
            sums = [(squares.sum(0, where=used), used.sum(0)) for used in (known, settled)]
            self._sums = self._sums + np.array(sums)
            if stop < len(index):
                self._waiting.insert(0, (index[stop:], predictions[stop:], filling[stop:]))

    def scores(self) -> list[Scored]:
        """Of all forecasts, then of those from a full window for a sample that was not rejected."""
        return [
            Scored(np.sqrt(squares / np.where(count, count, np.nan)), int(count.sum()))
            for squares, count in self._sums
        ]
