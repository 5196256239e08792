"""Continuing a stream that an earlier run began, after a gap as long as the downtime."""

from dataclasses import dataclass, field

import numpy as np

from streamreg.io.samples import Description, Piece
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.sensor import Sensor, unix_time

_YEAR = 365 * 86400.0
_ON_GRID = 0.01  # of a step


@dataclass
class Memory:
    """What a feed keeps in a checkpoint. It stays true as more samples are passed on."""

    drift: float = 0.0
    """The latest sample's time, less its index over the rate."""
    heard: float | None = None
    """When a recent sample came, by this machine's clock."""
    time: float = 0.0
    """That sample's time."""
    speed: float = 1.0
    """How fast time passes. With no rate, it is counted in samples."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The sensors by name, with the columns of each."""


class Continuation:
    """Moves the samples of a new run, which count from 0, to their places in the old stream."""

    def __init__(self, old: Description, position: int, memory: Memory) -> None:
        self.description = old
        self._position = position
        self._memory = memory
        self._rate = old.sample_rate or 1.0
        self._offset = 0.0
        self._shift = 0
        self._own_rate = 1.0
        self._restart = position > 0

    def join(self, new: Description, lead: Sensor) -> None:
        old = self.description
        rates = (old.sample_rate or 0.0, new.sample_rate or 0.0)
        if (old.real, old.channels) != (new.real, new.channels) or min(rates) < 0.5 * max(rates):
            raise PipelineError("the feed's rate, type or channels changed; pass --fresh")
        self._own_rate = new.sample_rate or 1.0
        due = self._position / self._rate + self._memory.drift
        self._offset = self._first_time(lead, due)
        self._shift = self._position + max(round((self._offset - due) * self._rate), 0)

    def _first_time(self, lead: Sensor, due: float) -> float:
        """By the sensor's own clock if that has gone on, and else by this machine's."""
        old = self.description
        memory = self._memory
        step = 1 / self._rate
        start = unix_time(old.start_time) if old.start_time else None
        if memory.heard:
            by_arrival = memory.time + (lead.began - memory.heard) * memory.speed
        else:
            by_arrival = due if start is None else lead.began - start
        if lead.reading is not None and lead.dated and start is not None:
            by_stamps = lead.reading - start
            if old.follows == "arrivals":
                # A sender that dates by count has drifted as far as before, unless it is new.
                choices = (by_stamps, by_stamps + memory.drift)
                by_stamps = min(choices, key=lambda time: abs(time - by_arrival))
            if by_stamps > due - _YEAR:
                return by_stamps
        elif lead.reading is not None and lead.reading - old.origin > due - step / 2:
            return lead.reading - old.origin
        # With no stamps, whole steps are as true as any, and keep the stream on its grid.
        return due + max(round((by_arrival - due) / step), 1) * step

    def place(self, piece: Piece) -> Piece:
        index = np.arange(piece.start, piece.stop)
        times = self._offset + (index / self._own_rate if piece.times is None else piece.times)
        strays = np.abs(times * self._rate - (index + self._shift)).max() > _ON_GRID
        restart = piece.restart or self._restart
        self._restart = False
        own = times if strays or self.description.uneven else None
        return Piece(piece.start + self._shift, piece.samples, own, restart)
