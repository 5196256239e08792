"""Times and frequencies as a reader wants them: calendar dates, and units that suit."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Self, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from streamreg.core.columns import MONTH, Layout, by_calendar, whole_months
from streamreg.core.types import Array

Ticks: TypeAlias = list[tuple[float, str]]

_DAY = 86400
_SPANS = (("days", _DAY), ("h", 3600.0), ("min", 60.0), ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
_RATES = (("MHz", 2e6, 1e6), ("kHz", 2e3, 1e3), ("Hz", 2e-3, 1.0), ("cycles/day", 0, 1 / _DAY))
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_MOST_TICKS = 6
_MOST_WHOLE = 1000  # hours or minutes, beyond which a fraction of a longer unit reads better
_LEGIBLE_SECONDS = 1e6  # up to which an exact time is better told in seconds


def _round_step(least: float) -> float:
    """The next of 1, 2, 5, 10, 20 and so on."""
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _decimals(step: float) -> int:
    return max(math.ceil(-math.log10(step) - 1e-9), 0)


def _span_unit(seconds: float) -> tuple[str, float]:
    # Seconds read better than thousands of milliseconds or a few minutes.
    if 0.5 <= seconds < 1000:
        return "s", 1.0
    suited = (span for span in _SPANS if seconds >= (3 if span[1] > 1 else 0.999) * span[1])
    return next(suited, ("s", 1.0))


def _months_text(seconds: float) -> str:
    months = whole_months(seconds)
    in_years = months and months % 12 == 0
    count = f"{months // 12 if in_years else seconds / MONTH:.6g}"
    return f"{count} {'year' if in_years else 'month'}{'s' * (count != '1')}"


@dataclass(frozen=True)
class TimeScale:
    """How to tell a time, which is counted from the stream's sample 0."""

    unit: str = "samples"
    origin: float = 0.0
    """What the input's own clock read at time 0."""
    start: str | None = None
    """The date of time 0."""
    timezone: str | None = None
    monthly: bool = False
    """Whether samples are whole months apart."""
    uneven: bool = False
    """Whether each sample has its own time. If not, monthly ones count mean months."""

    @classmethod
    def of(cls, layout: Layout, uneven: bool = False) -> Self:
        unknown = "samples" if layout.sample_rate == 1 else "time units"
        unit = "s" if layout.start_time else layout.time_unit or unknown
        monthly = unit == "s" and whole_months(1 / layout.sample_rate) > 0
        return cls(unit, layout.origin, layout.start_time, layout.timezone, monthly, uneven)

    def ticks(self, low: float, high: float) -> tuple[str, Ticks]:
        """The label of an axis from `low` to `high`, and its marks."""
        if self.start:
            return self._calendar(low, high)
        reach = max(abs(low + self.origin), abs(high + self.origin))
        unit, size = self._time_unit(reach)
        if high - low < size / 2 and size > 1 and reach < _LEGIBLE_SECONDS:
            unit, size = self._time_unit(1)
        step = _round_step((high - low) / size / _MOST_TICKS)
        if unit == "samples":
            step = max(step, 1)
        marks = _multiples((low + self.origin) / size, (high + self.origin) / size, step)
        ticks = [(mark * size - self.origin, f"{mark:,.{_decimals(step)}f}") for mark in marks]
        return f"Time ({unit})", ticks

    def moment(self, time: float) -> str:
        if not self.start:
            reach = abs(time + self.origin)
            unit, size = self._time_unit(reach if reach > _LEGIBLE_SECONDS else min(reach, 1))
            value = f"{(time + self.origin) / size:,.10g}"
            return f"sample {value}" if unit == "samples" else f"{value} {unit}"
        date = self._date(time)
        text = date.replace(tzinfo=None).isoformat(" ")
        text = text.rstrip("0") if date.microsecond else text.removesuffix(":00")
        return f"{text} {date.tzname() or ''}".rstrip()

    def duration(self, time: float) -> str:
        if self.monthly and time:
            return _months_text(time)
        unit, size = self._time_unit(abs(time))
        if self.unit == "s" and time:
            whole = (
                span for span in _SPANS[:3] if abs(time / span[1] - round(time / span[1])) < 1e-9
            )
            legible = (span for span in whole if 2 <= abs(time) / span[1] < _MOST_WHOLE)
            unit, size = next(legible, (unit, size))
        return f"{time / size:.6g} {'sample' if unit == 'samples' and time == 1 else unit}"

    def frequency_unit(self, frequencies: Array) -> tuple[str, float]:
        """A unit that suits these frequencies, and its size."""
        if self.unit != "s":
            return f"cycles/{self.unit.removesuffix('s') if len(self.unit) > 2 else self.unit}", 1.0
        highest = np.abs(np.nan_to_num(frequencies)).max(initial=0) or 1.0
        return next((unit, size) for unit, least, size in _RATES if highest >= least)

    def tone(self, frequency: float) -> str:
        """By its period, if it is slow."""
        unit, size = self.frequency_unit(np.array(frequency))
        if unit == "cycles/day":
            return self.duration(1 / frequency)
        return f"{frequency / size:.{6 if self.unit == 's' else 4}g} {unit}"

    def _time_unit(self, reach: float) -> tuple[str, float]:
        return _span_unit(reach) if self.unit == "s" else (self.unit, 1.0)

    def _zone(self) -> tzinfo | None:
        own = datetime.fromisoformat(str(self.start)).tzinfo
        if not (own and self.timezone):
            return own
        if self.timezone[0] in "+-":
            return datetime.strptime(self.timezone, "%z").tzinfo
        return ZoneInfo(self.timezone)

    def _elapsed(self, time: float) -> float:
        """The seconds that the calendar has between time 0 and this one."""
        if self.uneven or not self.monthly:
            return float(time)
        start = datetime.fromisoformat(str(self.start))
        return float(by_calendar(np.array([time]), start, self.timezone)[0])

    def _date(self, time: float) -> datetime:
        date = datetime.fromisoformat(str(self.start)) + timedelta(seconds=self._elapsed(time))
        return date.astimezone(self._zone()) if date.tzinfo else date

    def _time(self, date: datetime) -> float:
        absolute = date.astimezone(UTC) if date.tzinfo else date
        elapsed = (absolute - datetime.fromisoformat(str(self.start))).total_seconds()
        if self.uneven or not self.monthly:
            return elapsed
        # The calendar strays from mean months by a few days at most.
        near = (round(elapsed / MONTH) + np.arange(-1, 2)) * MONTH
        return float(np.interp(elapsed, [self._elapsed(time) for time in near], near))

    def _calendar(self, low: float, high: float) -> tuple[str, Ticks]:
        first = self._date(low)
        last = self._date(high)
        least = (high - low) / _MOST_TICKS
        # An axis has a margin beyond the data.
        inner = [self._date(low + share * (high - low)) for share in (0.02, 0.98)]
        if least <= _CLOCK_STEPS[-1]:
            label = f"Time from {inner[0].day} {inner[0]:%b %Y}"
            ticks = self._hours(low, high, least)
        else:
            years = dict.fromkeys(str(date.year) for date in inner)
            label = f"Date, {' to '.join(years)}"
            marks = _days(first, last, least)
            ticks = [(self._time(date), text) for date, text in marks]
        zone = f" ({self.timezone or first.tzname()})" if first.tzinfo else ""
        return label + zone, [tick for tick in ticks if low <= tick[0] <= high]

    def _hours(self, low: float, high: float, least: float) -> Ticks:
        """Marks at round times of day. Midnight is told by its date."""
        if least < 0.5:
            step = _round_step(max(least, 1e-6))
        else:
            step = next(step for step in _CLOCK_STEPS if step >= least)
        midnight = self._time(self._date(low).replace(hour=0, minute=0, second=0, microsecond=0))
        length = 5 if step >= 60 else 8 if step >= 1 else 9 + _decimals(step)
        ticks = []
        for mark in _multiples(low - midnight, high - midnight, step):
            date = self._date(midnight + mark)
            text = f"{date:%H:%M:%S.%f}"[:length]
            ticks.append((midnight + mark, f"{date.day} {date:%b}" if text == "00:00" else text))
        return ticks


def _days(first: datetime, last: datetime, least: float) -> list[tuple[datetime, str]]:
    """Midnights at least `least` seconds apart, or nearly: of days, months or years."""
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
    if least <= 14 * _DAY:
        step = next(days for days in (1, 2, 4, 7, 14) if days * _DAY >= least)
        days = _multiples(first.toordinal(), last.toordinal(), step)
        dates = [midnight + timedelta(day - first.toordinal()) for day in days]
        return [(date, f"{date.day} {date:%b}") for date in dates]
    months = least / MONTH
    step = next((n for n in (1, 2, 3, 6, 12) if n >= months), 12 * round(_round_step(months / 12)))
    counts = _multiples(12 * first.year + first.month - 1, 12 * last.year + last.month - 1, step)
    dates = [midnight.replace(int(count) // 12, int(count) % 12 + 1, 1) for count in counts]
    return [(date, f"{date:%Y}" if step >= 12 else f"{date:%b %Y}") for date in dates]
