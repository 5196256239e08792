"""Saying how much of a feed is lost, as it happens and in all."""

import logging
import time
from collections import Counter

from streamreg.io.samples import Piece, Report

_REAL_SHARE = 0.01
_FIRST_PAUSE_SECONDS = 10.0  # between warnings; it doubles while the loss goes on
_LONGEST_PAUSE_SECONDS = 600.0
_OVERLOAD = "dropped in overload"
_NO_LOSS = ("heading", "comment", "empty", "repeated row", "first line, which may be partial")
_log = logging.getLogger("streamreg")


class Losses:
    def __init__(self, report: Report, counts_gaps: bool) -> None:
        """A file that is piped in has gaps of its own, which are no loss."""
        self._report = report
        self._counts_gaps = counts_gaps
        self.kept = 0
        self.absent = 0
        self.skipped_before = 0
        """By earlier runs of the same stream."""
        self._dropped = 0
        self._told = (0, 0)
        self._due = 0.0
        self._pause = _FIRST_PAUSE_SECONDS

    @property
    def skipped(self) -> int:
        return self.skipped_before + (self._unread.total() if self._report.skipped else 0)

    @property
    def _unread(self) -> Counter[str]:
        skipped = self._report.skipped.copy()  # which the feed's thread adds to
        return Counter({why: count for why, count in skipped.items() if why not in _NO_LOSS})

    @property
    def _lost(self) -> int:
        # A row that is skipped often leaves a gap too.
        return max(self.absent, self.skipped)

    def see(self, piece: Piece, position: int, dropped: int) -> None:
        """`position` is where the stream stood, and `dropped` the backlog's count so far."""
        self.kept += len(piece.samples)
        self.absent += piece.start - position if self._counts_gaps else 0
        if dropped > self._dropped:
            self._report.skip(_OVERLOAD, dropped - self._dropped)
            self._dropped = dropped

    def tell(self) -> None:
        """Warn if a real share was lost since the last look."""
        if (now := time.monotonic()) < self._due:
            return
        kept = self.kept - self._told[0]
        lost = self._lost - self._told[1]
        if lost and lost >= _REAL_SHARE * (kept + lost):
            _log.warning("%s", self._text())
            self._due = now + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        elif now < self._due + _FIRST_PAUSE_SECONDS:
            return
        else:
            self._due = now
            self._pause = _FIRST_PAUSE_SECONDS
        self._told = (self.kept, self._lost)

    def warning(self) -> str | None:
        """If a real share of the whole run is lost."""
        lost = self._lost
        return self._text() if lost and lost >= _REAL_SHARE * (self.kept + lost) else None

    def _text(self) -> str:
        causes = [f"{count:,} {reason}" for reason, count in self._unread.most_common(3)]
        if self.absent > self.skipped:
            causes.append(f"{self.absent:,} in gaps")
        lost = self._lost
        text = f"lost {lost:,} of {self.kept + lost:,} rows ({lost / (self.kept + lost):.1%})"
        text += f": {'; '.join(causes)}" if causes else ""
        if self._dropped:
            text += (
                ". The feed outruns the pipeline: lower the rate with --decimate (a resample "
                "node), estimate less often with --hop, or, if it comes in bursts, raise buffer_mb"
            )
        return text
