"""Following a sensor's clock by the stamps on its rows."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamreg.core.types import Array, Floats
from streamreg.io import units
from streamreg.io.samples import Piece, Report
from streamreg.io.timeline.pace import Pace

MOST_JITTER = 0.6
"""Of a step: a row that is no later than this follows the last with none lost between."""
_FIRST_PERIOD = 32  # rows from one estimate of the step to the next; it doubles
_LONGEST_PERIOD = 1024
_MEMORY = 0.75  # of the step's estimate, from one period to the next
_MOST_HELD = 4096  # rows
_FAR = 1000  # steps
_WITNESSES = 2  # later rows that confirm a jump
_FAR_WITNESSES = 7
_MOST_WITNESSES = 24  # bursts
_RECALLED = 8  # rows: further back, equal readings may be those of a clock that was set back
_NOWHERE = -1  # the index of a row that is left out
_NEAR = 64  # steps: a jump that is believed without witnesses, if none come
_BURST_JITTER = 8  # steps
_FARTHEST = 2**48  # steps: past this, a float no longer tells one step from the next
_MEAN_DELAY = 1.44  # times the median, for delays at random
_LONGEST_DELAY = 8  # times the mean
_HOUR = 3600.0
_YEAR = 365 * 86400.0
_RATE_CHANGE = 0.1


@dataclass(frozen=True)
class Dial:
    """What kind of clock the stamps were read from, which tells why it might go back."""

    zero: float = math.inf
    """For a counter, its reading at stamp 0. A calendar has no such beginning."""
    local: bool = False
    """The stamps are dates with no zone."""


@dataclass
class LatestRow:
    """Where a timeline stands: at its latest row."""

    index: int
    time: float
    shift: float = 0.0
    """What is added to the stamps, since their clock began afresh or left summer time."""


class Timeline:
    """Gives every row an index and a time, however the rows are cut into calls.

    A row that comes a step after the last is placed at once. Any other is held until later rows
    explain it. If they return to the old line, its stamp was late or wild, and it keeps its turn.
    If they go on from it, there was a pause, or the clock was set.
    """

    def __init__(
        self, pace: Pace, report: Report, dial: Dial | None = None, mark: LatestRow | None = None
    ) -> None:
        self._pace = pace
        self._report = report
        self._dial = dial or Dial()
        self._step = 1 / pace.rate
        self._spread = pace.spread
        self._delay = pace.delay
        self._doubt = pace.doubt
        self._recent: list[tuple[float, Array]] = []
        self.mark = mark or LatestRow(-1, -self._stride)
        self.trust = 0.0 if pace.bursts else 0.9 * self._step
        """How far from the line a stamp may be and still be its row's time, in seconds."""
        self._latest = -math.inf
        self._leap = 0.0
        self._absence = 0.0
        self._restart = False
        self._held: tuple[Floats, Array] | None = None
        self._period = max(_FIRST_PERIOD, round(4 * pace.spread * pace.rate))
        self._errors: list[Floats] = []
        self._rows = 0
        self._began = self.mark.time
        # The first stamps' rate weighs as a period, unless the next ones will show it better.
        self._total_rows = float(self._period if pace.spread else 0)
        self._total_seconds = self._total_rows * self._step

    @property
    def holding(self) -> bool:
        return self._held is not None

    @property
    def step(self) -> float:
        """Seconds from one row to the next, as they have come of late."""
        return self._step

    @property
    def _stride(self) -> float:
        """How long after one row the next is expected. Rows with no steps may come at once."""
        return self._step if self._pace.follows else 0.0

    @property
    def _rise(self) -> float:
        """How far a late row lifts the line, in seconds."""
        step = self._step
        # The more the delays vary, the rarer is a stamp that brings the line down again.
        each_burst = 0.1 * step * step / max(step, 4 * self._delay)
        return step * (each_burst / (step + self._spread) + self._doubt)

    @property
    def _band(self) -> tuple[float, float]:
        """The least and the most lateness of a row that is on the line."""
        if not self._pace.follows:
            return 0.0, _FAR * self._step
        reach = (self._step + self._spread) / 2
        return -reach, reach

    def place(self, stamps: Floats, samples: Array, elapsed: float = 0.0) -> list[Piece]:
        """`elapsed` is the time since the last call by the wall clock, where that is known."""
        absence = elapsed - len(stamps) * self._step if elapsed else 0.0
        self._absence = absence + (self._absence if self._held else 0.0)
        stamps = stamps - (self._pace.origin - self._pace.lead)
        stamps[~(np.abs(stamps) < _FARTHEST * self._step)] = np.nan
        if self._held:
            stamps = np.concatenate([self._held[0], stamps])
            samples = np.concatenate([self._held[1], samples])
        return self._advance(stamps, samples, hurried=False)

    def release(self, final: bool = False) -> list[Piece]:
        """Place the held rows without witnesses: all if `final`, else if they are plausible."""
        if not self._held:
            return []
        stamps, samples = self._held
        ahead = stamps + self.mark.shift - self.mark.time
        most = 2 * max(self._absence, 0) + (_NEAR + len(stamps)) * self._step
        if final or ((ahead >= 0) & (ahead < most)).all():
            return self._advance(stamps, samples, hurried=True)
        return []

    def _advance(self, stamps: Floats, samples: Array, hurried: bool) -> list[Piece]:
        times = np.empty(len(stamps))
        order = np.arange(len(stamps))
        breaks = [(0, self.mark.index + 1, self._restart)]
        at = 0
        while at < len(stamps):
            coming = stamps[at : at + self._period - self._rows] + self.mark.shift
            line, errors = self._follow(coming)
            if not len(line) and self._is_repeat(stamps[at], samples[at]):
                self._report.skip("repeated row")
                breaks.append((at, _NOWHERE, False))
                at += 1
                breaks.append((at, self.mark.index + 1, self._restart))
                continue
            if not len(line):
                lateness = self._witness(stamps[at : at + _MOST_HELD], hurried)
                if lateness is None:
                    break
                line = self._explain(lateness)
                if not len(line):
                    breaks.append((at, self.mark.index + 1, self._restart))
                    continue
                turn = slice(at, at + len(line))
                order[turn] = at + self._turns(stamps[turn] + self.mark.shift, line)
                coming = stamps[order[turn]] + self.mark.shift
                errors = coming - line
            times[at : at + len(line)] = self._take(coming[: len(line)], line, errors)
            at += len(line)
            latest = slice(at - min(len(line), _RECALLED), at)
            self._recent += zip(stamps[latest].tolist(), samples[latest], strict=True)
            del self._recent[:-_RECALLED]
        self._held = (stamps[at:], samples[at:].copy()) if at < len(stamps) else None
        if (np.diff(order) < 0).any():
            samples = samples[order]
        return [
            self._piece(index, samples[start:stop], times[start:stop], restart)
            for (start, index, restart), (stop, _, _) in pairwise([*breaks, (at, 0, False)])
            if stop > start and index != _NOWHERE
        ]

    def _is_repeat(self, stamp: float, sample: Array) -> bool:
        """Whether a row is from the past, and came before with the same values."""
        early = stamp + self.mark.shift - self.mark.time - self._stride < self._band[0]
        twins = (old for old_stamp, old in self._recent if old_stamp == stamp)
        alike = (np.array_equal(old, sample, equal_nan=True) for old in twins)
        return early and not self._pace.bursts and any(alike)

    def _follow(self, stamps: Floats) -> tuple[Floats, Floats]:
        """The line through the first rows, as far as they keep to it, and how late each is."""
        earliest, latest = self._band
        if not self._spread:
            errors = stamps - np.concatenate([[self.mark.time], stamps[:-1]]) - self._stride
            fits = (errors >= earliest) & (errors < latest)
            count = len(stamps) if fits.all() else int(fits.argmin())
            return stamps[:count], errors[:count]
        # Rough stamps are late, not early, so the line falls to them at once and rises slowly.
        step = self._step
        latest += self._spread / 2
        rise = self._rise
        time = self.mark.time
        line = []
        lateness = []
        for stamp in stamps.tolist():
            error = stamp - time - step
            if not earliest <= error < latest:
                break
            time += step + min(max(error, -step / 2), rise)
            line.append(time)
            lateness.append(error)
        return np.array(line), np.array(lateness)

    def _witness(self, stamps: Floats, hurried: bool) -> list[float] | None:
        """How late a stray row and those after it are, up to the one that explains it."""
        earliest, latest = self._band
        expected = self.mark.time - self.mark.shift
        lateness: list[float] = []
        witnesses = 0
        before = math.inf
        # So many that chance would hardly delay them all.
        enough = min(_WITNESSES + int(14 * self._delay / latest), _MOST_WITNESSES)
        for stamp in map(float, stamps):
            expected += self._stride
            lateness.append(late := stamp - expected)
            # Late rows that crowd together may yet catch up, so they confirm nothing.
            witnesses += stamp - before > (self._stride / 2 if late > 0 else 0)
            before = stamp
            wanted = enough if abs(late) < _FAR * self._step else _FAR_WITNESSES
            if earliest <= late < latest or witnesses >= wanted or math.isnan(lateness[0]):
                return lateness
        if hurried and 0 < lateness[-1] < _LONGEST_DELAY * self._delay:
            return [*lateness, 0.0]  # Without witnesses, a delay is likelier than a pause.
        return lateness if hurried or len(stamps) == _MOST_HELD else None

    def _explain(self, lateness: list[float]) -> Floats:
        """The line through the stray rows. It is empty if the clock's line was moved instead."""
        earliest, latest = self._band
        known = [late for late in lateness if not math.isnan(late)]
        if not known or earliest <= known[-1] < latest:
            count = max(len(lateness) - 1, 1)
            if abs(lateness[0]) > _FAR * self._step:
                self._report.warn("a stamp far from its neighbours' was ignored; its row is kept")
            stride = self._stride + (self._rise if self._delay and lateness[0] > 0 else 0.0)
            return self.mark.time + stride * np.arange(1.0, count + 1)
        if earliest - 2 * self._step <= lateness[0] < 0:
            # Slightly early rows are squeezed in, so that time still advances.
            return np.array([self.mark.time + max(self._stride + lateness[0], self._stride / 16)])
        if known[-1] > 0:
            least = min(late for late in known if late > 0)
            # A burst that all but catches up has lost no row: its end was late too.
            caught_up = least < min(_BURST_JITTER * self._step, (known[0] - least) / 2 - self._step)
            if caught_up or least - self._lag() < max(latest, MOST_JITTER * self._step):
                self.mark.time += least
            else:
                self._pause(least)
        elif lateness[0] > 0 or known[-1] - lateness[0] > _FAR * self._step:
            return np.array([self.mark.time + self._stride])
        else:
            self._set_back(-lateness[0])
        return np.empty(0)

    def _lag(self) -> float:
        """How far the line had fallen behind the latest bursts, with no pause."""
        if not (self._delay and self._errors):
            return 0.0
        rows = math.ceil(4 * self._spread / self._step)
        return max(float(np.concatenate(self._errors)[-rows:].min()), 0.0)

    def _turns(self, stamps: Floats, line: Floats) -> Array:
        """The order of stray rows: by their stamps, if they only overtook each other."""
        order = np.argsort(stamps, kind="stable")
        swapped = (np.abs(stamps[order] - line) < self._step / 2).all()
        return order if swapped else np.arange(len(stamps))

    def _pause(self, seconds: float) -> None:
        mark = self.mark
        if mark.shift and abs(seconds - mark.shift) < 0.01 * mark.shift:
            mark.shift = 0.0  # The clock is right again.
            return
        rate = self._pace.rate
        if abs(mark.time * rate - mark.index) <= self._pace.tolerance:
            steps = round((mark.time + seconds) * rate) - mark.index
        else:
            steps = round(seconds / self._step)
        self._leap = seconds
        self._move(seconds, steps)

    def _set_back(self, seconds: float) -> None:
        amount = units.duration_text(seconds)
        reading = self._dial.zero + self._pace.origin + self.mark.time - self.mark.shift - seconds
        undoes_leap = abs(seconds - self._leap) < 0.01 * seconds
        if self._dial.local and abs(seconds - _HOUR) < 2 * self._band[1] and self._pace.follows:
            self.mark.shift += _HOUR
            self._report.warn(
                "the clock went back an hour, as when summer time ends; later dates stay in "
                "summer time, unless --timezone names the zone"
            )
            return
        self._restart = True
        if seconds > min(reading, _YEAR) and not undoes_leap:
            absence = max(self._absence, 0.0)
            self._absence = 0.0
            self.mark.shift += seconds + absence
            self._move(absence, round(absence / self._step))
            self._report.warn(f"the clock began afresh, {amount} back; time goes on from before")
        else:
            self._move(-seconds, 0)
            self._latest = -math.inf
            self._report.warn(f"the clock was set back by {amount}; later times follow it")

    def _move(self, seconds: float, steps: int) -> None:
        self.mark.time += seconds
        self._began += seconds
        self.mark.index += steps if self._pace.follows else 0

    def _take(self, stamps: Floats, line: Floats, errors: Floats) -> Floats:
        """Move on past these rows, and give their times."""
        times = np.where(np.abs(stamps - line) < self.trust, stamps, line)
        times[0] = max(times[0], self._latest)
        np.maximum.accumulate(times, out=times)
        self._latest = float(times[-1])
        self._restart = False
        self.mark.time = float(line[-1])
        self.mark.index += len(line)
        self._rows += len(line)
        self._errors.append(errors)
        if self._rows >= self._period:
            self._learn()
        return times

    def _learn(self) -> None:
        """Estimate the step, and how late stamps usually are, from the period that has ended."""
        errors = np.concatenate([[0.0], *self._errors])
        if self._spread:
            # The line rises too slowly to keep up with a step that was taken too short.
            self.mark.time += max(float(errors[len(errors) // 2 :].min()), 0.0)
        self._total_rows = _MEMORY * self._total_rows + self._rows
        self._total_seconds = _MEMORY * self._total_seconds + self.mark.time - self._began
        self._doubt /= 2
        self._rows = 0
        self._errors = []
        self._began = self.mark.time
        if self._pace.follows:
            self._step = self._total_seconds / self._total_rows
            late = errors[1:] > self._step / 2
            peaks = errors[1:][late & (np.diff(errors) > self._step / 2)]
            rough = len(peaks) >= 3 and late.mean() > 0.03 and np.median(peaks) < _FAR * self._step
            fading = self._spread * (1 - len(errors) / _LONGEST_PERIOD)
            self._spread = 1.25 * float(np.median(peaks)) if rough else max(fading, 0.0)
            ends = errors[:-1][np.diff(errors) > self._step / 2]
            self._delay = float(np.median(ends) - ends.min()) * _MEAN_DELAY if rough else 0.0
            if abs(self._step * self._pace.rate - 1) > _RATE_CHANGE:
                self._report.warn(
                    f"the rows no longer come at {self._pace.rate:.7g} Hz; their times are true, "
                    "but windows and horizons still count rows at that rate"
                )
        bursts = round(4 * self._spread / self._step)
        self._period = max(min(2 * self._period, _LONGEST_PERIOD), bursts)

    def _piece(self, index: int, samples: Array, times: Floats, restart: bool) -> Piece:
        if self._pace.uneven:
            return Piece(index, samples, times, restart)
        grid = np.arange(index, index + len(times)) / self._pace.rate
        on_grid = np.abs(times - grid) <= self._pace.tolerance / self._pace.rate
        own = None if on_grid.all() else np.where(on_grid, grid, times)
        return Piece(index, samples, own, restart)
