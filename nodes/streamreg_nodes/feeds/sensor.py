"""One sensor of a feed, whose samples are placed in time by its stamps or by their arrival."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description, Piece, Report
from streamreg.io.timeline.arrivals import Arrivals
from streamreg.io.timeline.pace import HEAD, TELLING_ROWS, Pace, early_pace
from streamreg.io.timeline.record import burst_note
from streamreg.io.timeline.stamps import Dial, Timeline
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.decoders import Decoded, Decoder

_ROWS_TO_BEGIN = 4  # fewer stamps would not show a rate
_RATE_DOUBT = 0.005  # more is worth listening a little longer for
_MOST_DOUBTED_ROWS = 4096
_HOLD_SECONDS = 1.0  # for a row that strays from the clock's line to be explained
_NOTICED_SECONDS = 2.0
_LASTING_SECONDS = 60.0  # so that it is no delay on the way
_DATE_PRECISION = 5e-7  # of the difference of two Unix times
_PRESENT_SECONDS = 3600.0  # a sender whose dates are further from now is replaying


class Arrived(NamedTuple):
    """When the messages came that some samples were read from."""

    first: float
    last: float
    messages: int


def unix_time(date: str) -> float:
    """A date with no zone is taken as UTC."""
    moment = datetime.fromisoformat(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _first_taken(rows: int, arrived: Arrived, rate: float | None) -> float:
    """When the first of these rows was sampled, by this machine's clock."""
    if not rate:
        return arrived.first
    by_first = arrived.first - min(max(rows / arrived.messages - 1, 0) / rate, 1e9)
    # If reading stalled, later messages held more rows than the first did.
    by_last = arrived.last - (rows - 1) / rate
    return min(max(by_first, by_last), arrived.first)


class Sensor:
    """Its first samples are kept until `begin`, since they show its rate."""

    description: Description
    """With the date or the origin of its own sample 0."""
    began: float
    """When its sample 0 was taken, by this machine's clock."""
    span: float
    """How many seconds its first samples cover."""

    def __init__(self, decoder: Decoder, options: ReadOptions, report: Report, live: bool) -> None:
        """Unless `live`, the samples may come from a file, so their arrival tells nothing."""
        self.decoder = decoder
        self._options = options
        self._report = report
        self._live = live
        self.waiting: list[tuple[Decoded, Arrived]] = []
        self.rows = 0
        self.heard = 0.0
        self.interval = 0.0
        """The usual time from one message to the next."""
        self.reading: float | None = None
        """What its own clock read at its sample 0, in seconds, if it has one."""
        self.dated = False
        """Whether that is a Unix time."""
        self._placer: Timeline | Arrivals | None = None
        self._is_counter = False
        self._in_step = 0.0
        """When its counter last agreed with this machine's clock."""
        self._placed = 0.0
        self._moved = 0.0

    @property
    def begun(self) -> bool:
        return self._placer is not None

    @property
    def ready(self) -> bool:
        return self.rows >= (_ROWS_TO_BEGIN if self.decoder.clock else 1)

    @property
    def doubtful(self) -> bool:
        """Whether a few more stamps might yet show that its rows come in steps, or how fast."""
        if self.rows >= _MOST_DOUBTED_ROWS or not self.decoder.clock or self._options.uneven:
            return False
        try:
            pace = self._pace(None)
        except PipelineError:
            pace = None
        if pace and pace.follows:
            return pace.doubt > _RATE_DOUBT
        return self.rows < TELLING_ROWS

    @property
    def step(self) -> float | None:
        """Seconds from one row to the next, as its stamps have shown of late."""
        return self._placer.step if isinstance(self._placer, Timeline) else None

    def hear(self, decoded: Decoded, arrived: Arrived) -> None:
        if arrived.last > self.heard:
            intervals = arrived.messages if self.heard else max(arrived.messages - 1, 1)
            latest = (arrived.last - (self.heard or arrived.first)) / intervals
            # One outage should not pass for the sensor's habit.
            usual = self.interval or latest
            self.interval = 0.75 * usual + 0.25 * min(latest, 4 * usual + 1)
            self.heard = arrived.last
        self.waiting.append((decoded, arrived))
        self.rows += len(decoded.piece.samples)

    def begin(self, usual_rate: float | None) -> None:
        """`usual_rate` serves if too few stamps have come to show one."""
        stated = self.decoder.description
        assert stated
        pace = self._pace(usual_rate) if self.decoder.clock else None
        rate = pace.rate if pace else stated.sample_rate
        first, arrived = self.waiting[0]
        self.began = _first_taken(len(first.piece.samples), arrived, rate)
        self.span = self.rows / rate if rate else 0.0
        described = self._by_stamps(stated, pace) if pace else self._by_arrival(stated, first)
        self._is_counter = self._live and pace is not None and not self.dated
        if self._live and rate and not described.start_time:
            start = datetime.fromtimestamp(self.began, UTC)
            described = replace(described, start_time=start.isoformat())
        self.description = described

    def _pace(self, usual_rate: float | None) -> Pace | None:
        clock = self.decoder.clock
        stated = self.decoder.description
        assert clock
        assert stated
        stamps = [decoded.stamps for decoded, _ in self.waiting if decoded.stamps is not None]
        head = np.concatenate(stamps)[:HEAD]
        if len(head) < _ROWS_TO_BEGIN and usual_rate:
            return Pace(usual_rate, float(head[0]), uneven=True)
        precision = _DATE_PRECISION if clock.start_time(0) else 0.0
        try:
            pace = early_pace(head, clock.unit, stated.sample_rate, precision)
        except ValueError as error:
            if self._options.in_order:
                return None
            raise PipelineError(str(error)) from None
        if self._options.uneven:
            return Pace(pace.rate, float(head[0]) if pace.bursts else pace.origin, uneven=True)
        return None if self._options.in_order and not pace.follows else pace

    def _by_stamps(self, stated: Description, pace: Pace) -> Description:
        clock = self.decoder.clock
        assert clock
        start = clock.start_time(pace.origin)
        origin = clock.origin(pace.origin)
        self.dated = start is not None
        self.reading = unix_time(start) if start else origin
        if start:
            dial = Dial(local=not datetime.fromisoformat(start).tzinfo)
        else:
            dial = Dial(zero=clock.origin(0))
        self._placer = Timeline(pace, self._report, dial)
        if pace.bursts:
            self._report.note(burst_note(pace))
        stated = replace(stated, start_time=start, origin=origin, dated=clock.dated)
        return replace(stated, sample_rate=pace.rate, uneven=pace.uneven, follows=pace.follows)

    def _by_arrival(self, stated: Description, first: Decoded) -> Description:
        rate = stated.sample_rate
        piece = first.piece
        steered = self._live and not (stated.uneven or stated.follows)
        if stated.start_time:
            late = piece.start / (rate or 1) if piece.times is None else float(piece.times[0])
            try:
                start = datetime.fromisoformat(stated.start_time) + timedelta(seconds=late)
                stated = replace(stated, start_time=start.isoformat())
                self.reading = unix_time(start.isoformat())
                self.dated = True
                steered = steered and abs(self.reading - self.began) < _PRESENT_SECONDS
            except (ValueError, OverflowError):
                stated = replace(stated, start_time=None)
        if self._live and not first.numbered:
            self._report.note(
                "the sender does not number its samples, so loss on the way is unseen unless "
                "it lasts a second or so"
            )
        self._placer = Arrivals(rate, self.began, self._report, steered)
        return replace(stated, follows="arrivals") if steered and rate else stated

    def take(self, now: float, idle: bool) -> list[Piece]:
        """The samples that can be placed by now. At a `now` of infinity, all."""
        placer = self._placer
        assert placer
        pieces: list[Piece] = []
        for (piece, numbered, afresh, stamps, _), arrived in self.waiting:
            if isinstance(placer, Arrivals):
                pieces += placer.place(piece, arrived.last, numbered, afresh)
            elif stamps is not None:
                elapsed = arrived.last - self._placed if self._placed else 0.0
                pieces += placer.place(stamps, piece.samples, elapsed)
            self._placed = arrived.last
        self.waiting = []
        if isinstance(placer, Arrivals):
            return pieces + placer.release(now)
        if pieces or not placer.holding:
            self._moved = self._placed
        if now == math.inf or (idle and now - self._moved > _HOLD_SECONDS):
            pieces += placer.release(final=now == math.inf)
        if pieces and self._is_counter:
            self._mind_drift(placer)
        return pieces

    def _mind_drift(self, timeline: Timeline) -> None:
        """Dates go by a counter from its first arrival on, and so are only as good as it is."""
        lateness = self._placed - self.began - timeline.mark.time
        if abs(lateness) < max(_NOTICED_SECONDS, 2 * timeline.step) or not self._in_step:
            self._in_step = self._placed
        elif self._placed - self._in_step > max(_LASTING_SECONDS, 8 * timeline.step):
            self._is_counter = False
            self._report.warn(
                f"the sensor's counter runs {'slow' if lateness > 0 else 'fast'}, so dates are "
                f"{abs(lateness):.0f} s off and more; to date rows by their arrival, pass "
                "--time none and --sample-rate"
            )
