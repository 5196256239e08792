"""One rising index for a feed whose sender may come, go and count afresh."""

import time

from streamreg.io.samples import Piece

_FARTHEST = 2**56


class Timeline:
    """The first sample heard is number 0. Across a restart, the wall clock sets the gap."""

    def __init__(self, sample_rate: float | None) -> None:
        self._rate = sample_rate
        self._shift = 0
        self._time_shift = 0.0
        self._stop = 0
        self._time = 0.0
        self._heard = 0.0

    def place(self, piece: Piece) -> Piece:
        now = time.monotonic()
        first = not self._heard
        restart = not first and (
            piece.restart
            or not self._stop <= piece.start + self._shift <= self._stop + _FARTHEST
            or (piece.times is not None and piece.times[0] + self._time_shift < self._time)
        )
        if first or restart:
            silence = 0.0 if first else now - self._heard
            lost = round(silence * (self._rate or 0)) - len(piece.samples)
            self._shift = self._stop + max(lost, restart) - piece.start
            if piece.times is not None:
                self._time_shift = self._time + silence - piece.times[0]
        times = None if piece.times is None else piece.times + self._time_shift
        placed = Piece(piece.start + self._shift, piece.samples, times, restart)
        self._stop = placed.stop
        self._heard = now
        self._time = 0.0 if times is None else times[-1]
        return placed
