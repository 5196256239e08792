"""Dating samples that bear no stamps by when they arrive."""

import math
from collections import deque

import numpy as np

from streamreg.io import units
from streamreg.io.samples import Piece, Report

_FARTHEST = 2**56  # samples: a longer jump in a sender's count is a new count
OUTAGE_SECONDS = 0.75  # a shorter delay is taken for the network's
_UNRATED_OUTAGE_SECONDS = 3.0
_CATCHING_UP_SECONDS = 0.25  # for delayed samples to show that they were not lost
_LONGEST_HOLD_SECONDS = 5.0
_PERIOD_SECONDS = 2.0  # from one look at the sensor's clock to the next
_PERIOD_ARRIVALS = 8
_PERIODS_KEPT = 8
_JITTER_SECONDS = 0.005
_NOTICED_SECONDS = 5.0
_WRONG_RATE = 0.002  # far more than any crystal is off
_MOST_DRIFT = 0.1  # a sender that is faster still is replaying, not sampling


class Arrivals:
    """Gives one rising index to a sender that may come, go and count afresh. It starts at 0.

    A sample can arrive late but never early, so the least late ones show the sensor's clock. Times
    are steered gently towards them. If the sender does not number its samples, a delay that is not
    made up for is a gap.
    """

    def __init__(self, rate: float | None, began: float, report: Report, steered: bool) -> None:
        """`began` is when sample 0 was taken. Unless `steered`, only a new count makes a gap."""
        self._rate = rate
        self._began = began
        self._report = report
        self._steered = steered
        self._shift: int | None = None
        self._time_shift = 0.0
        self._stop = 0
        self._time = 0.0
        self._heard = began
        self._lateness = 0.0
        self._told = False
        self._arrivals = 0
        self._listened = 0.0
        self._rows = 0
        self._held: list[tuple[Piece, float]] = []
        self._least_delay = math.inf
        self._caught_up = 0.0
        self._clock = _Steering(1 / (rate or 1))

    def place(self, piece: Piece, now: float, numbered: bool, afresh: bool = False) -> list[Piece]:
        """`now` is when its last sample came. `afresh` means that the sender's count is new."""
        if self._shift is None:
            self._shift = -piece.start
            self._time_shift = -self._own_time(piece)
            return [self._put(piece._replace(restart=False), now, numbered)]
        stop = self._held[-1][0].stop + self._shift if self._held else self._stop
        goes_back = piece.times is not None and piece.times[0] + self._time_shift < self._time
        afresh = afresh or (goes_back and not piece.restart)
        if afresh or not stop <= piece.start + self._shift <= stop + _FARTHEST:
            return [*self.release(math.inf), self._start_afresh(piece, now, numbered)]
        if numbered or not self._steered:
            return [*self.release(math.inf), self._put(piece, now, numbered)]
        self._held.append((piece, now))
        delay = self._delay(piece.stop + self._shift - self._stop, now)
        if delay < self._least_delay - _CATCHING_UP_SECONDS / 5:
            self._caught_up = now
        self._least_delay = min(self._least_delay, delay)
        return self.release(now)

    def release(self, now: float) -> list[Piece]:
        """The samples that came after a silence, once it is clear whether any were lost."""
        if not self._held or self._shift is None:
            return []
        if self._least_delay > self._tolerance():
            due = min(
                self._caught_up + _CATCHING_UP_SECONDS, self._held[0][1] + _LONGEST_HOLD_SECONDS
            )
            if now < due:
                return []
            lost = max(round(self._least_delay / self._step), 1)
            self._shift += lost
            # Between slow samples the count of those lost is exact, so their phase holds.
            restart = not self._rate or self._step < OUTAGE_SECONDS
            self._held[0] = (self._held[0][0]._replace(restart=restart), self._held[0][1])
            self._heard += self._least_delay
            silence = units.duration_text(float(f"{self._least_delay:.3g}"))
            self._report.warn(f"the sensor was silent for {silence}: a gap of {lost:,} samples")
        held = self._held
        self._held = []
        self._least_delay = math.inf
        return [self._put(piece, arrival, numbered=False) for piece, arrival in held]

    @property
    def _step(self) -> float:
        """Seconds from one sample to the next. With no rate, as they have come, if that shows."""
        if self._rate:
            return 1 / self._rate + self._clock.slope
        return self._listened / self._rows if self._listened > 1 else math.inf

    def _tolerance(self) -> float:
        if self._rate:
            drift = _MOST_DRIFT * len(self._held[0][0].samples)
            return max(OUTAGE_SECONDS, max(0.75, drift) * self._step)
        if self._arrivals < 2:
            return math.inf
        return max(_UNRATED_OUTAGE_SECONDS, 5 * self._listened / (self._arrivals - 1))

    def _delay(self, rows: int, now: float) -> float:
        """How much later than due so many more rows have come."""
        step = self._step
        return now - self._heard - (rows * step if math.isfinite(step) else 0.0)

    def _own_time(self, piece: Piece) -> float:
        return piece.start / (self._rate or 1) if piece.times is None else float(piece.times[0])

    def _start_afresh(self, piece: Piece, now: float, numbered: bool) -> Piece:
        delay = max(self._delay(len(piece.samples), now), 0.0)
        lost = max(round(delay / self._step), 1)
        self._shift = self._stop + lost - piece.start
        self._time_shift = self._time + (lost + 1) / (self._rate or 1) - self._own_time(piece)
        self._heard += delay
        return self._put(piece._replace(restart=True), now, numbered)

    def _put(self, piece: Piece, now: float, numbered: bool) -> Piece:
        assert self._shift is not None
        start = piece.start + self._shift
        self._stop = start + len(piece.samples)
        times = self._times(piece, start)
        self._time = (self._stop - 1) / (self._rate or 1) if times is None else float(times[-1])
        if self._arrivals:
            self._listened += max(now - self._heard, 0.0)
            self._rows += len(piece.samples)
        self._arrivals += 1
        self._heard = now
        if self._rate and self._steered and piece.times is None:
            self._steer(self._rate, now, numbered)
        return Piece(start, piece.samples, times, piece.restart)

    def _steer(self, rate: float, now: float, numbered: bool) -> None:
        stray = self._clock.see(self._stop - 1, now - self._began - self._time, now, numbered)
        self._began += stray
        self._lateness += stray
        if stray and self._lateness > _NOTICED_SECONDS:
            self._report.warn("samples come later than their index says, so their dates are early")
        elif stray and self._lateness < -_NOTICED_SECONDS:
            self._report.note("samples come faster than their rate, so they are dated by count")
        if self._clock.settled and abs(self._clock.slope * rate) > _WRONG_RATE and not self._told:
            self._told = True
            self._report.warn(
                f"samples come at {1 / self._step:.4g} Hz, not {rate:.7g} Hz. Dates follow that, "
                "but frequencies are true only if the right sample rate is given"
            )

    def _times(self, piece: Piece, start: int) -> np.ndarray | None:
        if piece.times is not None:
            return piece.times + self._time_shift
        rate = self._rate or 1
        if self._steered:
            return self._clock.times(start, self._stop)
        offset = piece.start / rate + self._time_shift - start / rate
        return np.arange(start, self._stop) / rate + offset if abs(offset * rate) > 0.01 else None


class _Steering:
    """The offset of a sensor's clock, as a line that is aimed anew in each period."""

    def __init__(self, step: float) -> None:
        self._step = step
        self.slope = 0.0
        """The drift, in seconds a sample."""
        self._knot = 0
        self._offset = 0.0
        self._aim = 0.0
        self._goal = 0
        self._floors = deque([(0, 0.0)], _PERIODS_KEPT)
        """The index and the offset of the least late sample in each period."""
        self._period: list[tuple[float, int, float]] = []

    @property
    def settled(self) -> bool:
        """Whether the slope rests on a full baseline."""
        return len(self._floors) == _PERIODS_KEPT and self._floors[0][0] > 0

    def _offset_at(self, index: np.ndarray | int) -> np.ndarray:
        ahead = index - self._knot
        return self._offset + self.slope * ahead + self._aim * np.minimum(ahead, self._goal)

    def times(self, start: int, stop: int) -> np.ndarray | None:
        if not self._goal:
            return None
        index = np.arange(start, stop)
        return index * self._step + self._offset_at(index)

    def see(self, index: int, lateness: float, now: float, numbered: bool) -> float:
        """Note how late a sample came. Returns what lateness is no drift, and is not followed."""
        self._period.append((lateness, index, now))
        seconds = now - self._period[0][2]
        if seconds < _PERIOD_SECONDS or len(self._period) < _PERIOD_ARRIVALS:
            return 0.0
        rows = index - self._period[0][1]
        floor, at, _ = min(self._period[len(self._period) // 2 :])
        self._period = []
        if not self._goal and abs(floor) < max(self._step / 2, _JITTER_SECONDS):
            return 0.0
        offset = float(self._offset_at(at))
        most = _MOST_DRIFT * seconds + self._step / 2
        if floor < -most - max(self.slope, 0) * rows or (numbered and floor > most):
            self._floors = deque([(at, offset)], _PERIODS_KEPT)
            return floor
        earlier, before = self._floors[0]
        self._floors.append((at, offset + floor))
        self._offset = float(self._offset_at(index))
        self._knot = index
        self.slope = max((offset + floor - before) / (at - earlier), -_MOST_DRIFT * self._step)
        error = offset + floor + self.slope * (index - at) - self._offset
        self._goal = rows
        self._aim = max(error / rows, -(self._step + self.slope) / 2)
        return 0.0
