"""Continuing a stream that an earlier run began, after a gap as long as the downtime."""

from dataclasses import dataclass, field

import numpy as np

from streamreg.io.samples import Description, Piece
from streamreg.io.timeline.arrivals import OUTAGE_SECONDS
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.sensor import Sensor, unix_time

_YEAR = 365 * 86400.0
_ON_GRID = 0.01  # of a step


@dataclass
class FeedMemory:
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
    step: float | None = None
    """Seconds from one sample to the next, as the stamps have shown of late."""
    stop: int = 0
    """Where the stream stood when `drift` was taken."""


class Continuation:
    """Moves the samples of a new run, which count from 0, to their places in the old stream."""

    def __init__(self, old: Description, position: int, memory: FeedMemory) -> None:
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
        memory = self._memory
        step = memory.step if memory.step and memory.drift else 1 / self._rate
        due = memory.stop / self._rate + memory.drift + (self._position - memory.stop) * step
        self._offset, known = self._first_time(lead, due)
        self._shift = self._position + max(round((self._offset - due) / step), 0)
        # Windows may span a gap whose length is known, as they do while the run goes on.
        self._restart &= not (known and self._offset > due - step / 2)

    def _first_time(self, lead: Sensor, due: float) -> tuple[float, bool]:
        """By the sensor's own clock if that has gone on, else by ours; and whether it is exact."""
        old = self.description
        memory = self._memory
        step = 1 / self._rate
        stamped = old.follows == "stamps" or old.uneven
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
                return by_stamps, stamped
        elif lead.reading is not None and lead.reading - old.origin > due - step / 2:
            return lead.reading - old.origin, stamped
        # With no stamps, whole steps are as true as any, and keep the stream on its grid.
        countable = old.follows == "arrivals" and lead.reading is None and step >= OUTAGE_SECONDS
        return due + max(round((by_arrival - due) / step), 0 if countable else 1) * step, countable

    def place(self, piece: Piece) -> Piece:
        index = np.arange(piece.start, piece.stop)
        times = self._offset + (index / self._own_rate if piece.times is None else piece.times)
        strays = np.abs(times * self._rate - (index + self._shift)).max() > _ON_GRID
        restart = piece.restart or self._restart
        self._restart = False
        own = times if strays or self.description.uneven else None
        return Piece(piece.start + self._shift, piece.samples, own, restart)
