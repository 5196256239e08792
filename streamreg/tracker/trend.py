"""The term of `trend=True`: a slope, which makes the mean a straight line."""

from dataclasses import dataclass

import numpy as np

from streamreg.core.types import Floats
from streamreg.tracker.terms import Instants


@dataclass(frozen=True)
class Trend:
    window: int
    sample_rate: float
    size = 1
    constant = False

    def columns(self, at: Instants, ahead: int) -> Floats:
        samples = at.elapsed(self.sample_rate) * self.sample_rate + ahead
        return samples[None] / self.window

    def readings(self, at: Instants) -> dict[str, Floats]:
        slope = np.full((1, len(at.indices)), self.sample_rate / self.window)
        return {"intercept": self.columns(at, 0), "slope": slope}
