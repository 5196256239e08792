"""The nodes of own_nodes.toml: a source, a plain function and a class that keeps state."""

import numpy as np

from streamreg import Status
from streamreg_nodes import Node, Source


class Converter(Source):
    """Stands for a 12-bit converter that watches a 50 Hz voltage, which sags after 3 s."""

    sample_rate = 1000

    def __init__(self, seconds):
        self.length = round(seconds * self.sample_rate)

    def read(self, start):
        for first in range(start, self.length, 100):
            time = np.arange(first, min(first + 100, self.length)) / self.sample_rate
            peak = np.where(time < 3, 1600, 1200)
            yield np.round(2048 + peak * np.cos(2 * np.pi * 50 * time))


def to_volts(counts, volts_per_count, zero=2048):
    return (counts - zero) * volts_per_count


class Lowest(Node):
    """The first tone's magnitude, the lowest that it has been, and whether it is under `limit`."""

    def __init__(self, limit):
        self.limit = limit
        self.lowest = np.nan

    def process(self, estimates):
        magnitude = np.abs(estimates["amplitudes"][:, 0])
        # Until the window is full, the estimate is still rising from 0.
        magnitude[estimates["status"] & Status.FILLING > 0] = np.nan
        lowest = np.fmin(self.lowest, np.fmin.accumulate(magnitude))
        self.lowest = lowest[-1]
        return {"magnitude": magnitude, "lowest": lowest, "alarm": magnitude < self.limit}
