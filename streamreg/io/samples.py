"""What every input, stored or live, is reduced to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats

_REASONS = 20


@dataclass(frozen=True)
class Description:
    real: bool
    channels: list[str] = field(default_factory=list)
    """Empty for a single series, whose samples have no channel axis."""
    sample_rate: float | None = None
    start_time: str | None = None
    """Of sample 0, in ISO 8601."""
    origin: float = 0.0
    """The time of sample 0 in seconds, where times are numbers."""
    dated: bool = False
    """The times were given as dates."""
    uneven: bool = False
    """Each sample has a time of its own, and the rate is only typical."""
    units: list[str] = field(default_factory=list)
    """One for each channel, or for the single series, "" if unknown. Empty if none is known."""
    timezone: str | None = None
    """Where the dates were local, as a name like "Europe/Berlin" or an offset like "+05:30"."""
    follows: Literal["stamps", "arrivals"] | None = None
    """The clock that dates the samples, while their index counts the sensor's steps."""


class Piece(NamedTuple):
    """Consecutive samples."""

    start: int
    samples: Array
    times: Floats | None = None
    """In seconds from sample 0. Without them, a sample's time is its index over the rate."""
    restart: bool = False
    """An unknown number of samples was lost before these, so no window may span the break."""

    @property
    def stop(self) -> int:
        return self.start + len(self.samples)

    def cut(self, size: int, start: int = 0) -> Iterator["Piece"]:
        """In pieces of at most `size`, from sample `start` on."""
        for at in range(max(start - self.start, 0), len(self.samples), size):
            times = None if self.times is None else self.times[at : at + size]
            yield Piece(
                self.start + at, self.samples[at : at + size], times, self.restart and not at
            )


def bridged(pieces: Iterable[Piece], size: int, longest: int) -> Iterator[Piece]:
    """Even pieces joined up to `size`, with NaN in gaps of no more than `longest` samples."""

    def joined(parts: list[Piece]) -> Piece:
        start = parts[0].start
        like = parts[0].samples
        if len(parts) == 1:
            return parts[0]
        samples = np.full((parts[-1].stop - start, *like.shape[1:]), np.nan, like.dtype)
        for part in parts:
            samples[part.start - start : part.stop - start] = part.samples
        return Piece(start, samples, restart=parts[0].restart)

    def continues(parts: list[Piece], piece: Piece) -> bool:
        plain = piece.times is None and parts[-1].times is None and not piece.restart
        near = 0 < piece.start - parts[-1].stop <= longest
        return plain and near and piece.stop - parts[0].start <= size

    parts: list[Piece] = []
    for piece in pieces:
        if parts and not continues(parts, piece):
            yield joined(parts)
            parts = []
        parts.append(piece)
    if parts:
        yield joined(parts)


@dataclass
class Report:
    """What a reader left out or assumed, for the user to see."""

    skipped: Counter[str] = field(default_factory=Counter)
    """Rows or messages, by reason."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What casts doubt on the result, to be shown even in a quiet run."""

    def skip(self, reason: str, count: int = 1) -> None:
        # A reason may quote a peer, who could vary it without end.
        reason = reason if reason in self.skipped or len(self.skipped) < _REASONS else "other"
        if count:
            self.skipped[reason] += int(count)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def lines(self) -> list[str]:
        skipped = [f"skipped {count:,}: {reason}" for reason, count in self.skipped.items()]
        return [*skipped, *self.notes, *self.warnings]
