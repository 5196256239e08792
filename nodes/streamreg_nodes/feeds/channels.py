"""A feed's sensors side by side, as the channels of one stream."""

import math
from dataclasses import replace

import numpy as np

from streamreg.core.types import Floats
from streamreg.io import units
from streamreg.io.samples import Description, Piece, Report
from streamreg.io.series import Merger, channel_names
from streamreg.io.timeline.arrivals import Arrivals
from streamreg.io.timeline.pace import Pace
from streamreg.io.timeline.stamps import Timeline
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.sensor import Sensor

_PATIENCE_SECONDS = 2.0  # for a sensor's reading, before the others go on without it
_MOST_LAG = 10**5  # steps
_DATES_APART_SECONDS = 60.0
_COUNTERS_APART_SECONDS = 1.0
_ANY_INTERVAL = 1e9  # seconds: with no rate, a row ends when one of its sensors speaks again


def columns_of(sensor: Sensor) -> list[str]:
    assert sensor.decoder.description
    return sensor.decoder.description.channels or [""]


class SideBySide:
    """Each sensor follows its own clock, and the rows that they make together follow theirs."""

    def __init__(
        self, columns: dict[str, list[str]], sensors: dict[str, Sensor], report: Report
    ) -> None:
        """`columns` names every sensor and its columns, and `sensors` are those heard so far."""
        self._columns = columns
        self._report = report
        self._sensors: dict[str, Sensor] = {}
        self._offsets: dict[str, float] = {}
        described = [sensor.description for sensor in sensors.values()]
        rates = [own.sample_rate for own in described if own.sample_rate]
        if 0 < len(rates) < len(described):
            names = ", ".join(n for n, s in sensors.items() if not s.description.sample_rate)
            raise PipelineError(f"some sensors give times, but {names} none: pass --sample-rate")
        self._rate = max(rates, default=None)
        self.lead = next(iter(sensors.values()))
        """The sensor whose first sample is the earliest."""
        self.lead = min(sensors.values(), key=lambda sensor: self._offset(sensor)[0])
        self.description = self._describe(described)
        self._placer: Timeline | Arrivals
        if self._rate:
            pace = Pace(self._rate, 0.0, self.description.uneven, self.description.follows)
            self._placer = Timeline(pace, report)
            step = 1 / self._rate if pace.follows else 0.0
        else:
            self._placer = Arrivals(None, self.lead.began, report, steered=True)
            step = _ANY_INTERVAL
        self._merger = Merger([len(own) for own in columns.values()], step, report)
        self._count = 0
        self._restart = False
        self._moved = 0.0
        for name, sensor in sensors.items():
            self.add(name, sensor)

    @property
    def step(self) -> float | None:
        return self._placer.step if isinstance(self._placer, Timeline) else None

    def _describe(self, described: list[Description]) -> Description:
        fastest = next(own for own in described if own.sample_rate == self._rate)
        follows = {own.follows for own in described}
        channels = [n for name, own in self._columns.items() for n in channel_names([name], own)]
        all_units = [unit for own in described for unit in own.units]
        return replace(
            self.lead.description,
            real=all(own.real for own in described),
            channels=channels,
            units=all_units if len(all_units) == len(channels) else [],
            sample_rate=self._rate,
            uneven=fastest.uneven,
            follows="arrivals" if fastest.follows and "arrivals" in follows else fastest.follows,
        )

    def _offset(self, sensor: Sensor) -> tuple[float, float]:
        """How long after the lead's its first sample was, and how far off their clocks seem."""
        lead = self.lead
        by_arrival = sensor.began - lead.began
        if sensor.reading is None or lead.reading is None or sensor.dated != lead.dated:
            return by_arrival, 0.0
        by_stamps = sensor.reading - lead.reading
        most = _DATES_APART_SECONDS if sensor.dated else _COUNTERS_APART_SECONDS
        agree = abs(by_stamps - by_arrival) <= max(most, sensor.span, lead.span)
        if agree or sensor.decoder is lead.decoder:
            return by_stamps, 0.0
        return by_arrival, by_stamps - by_arrival

    def add(self, name: str, sensor: Sensor) -> None:
        self._sensors[name] = sensor
        self._offsets[name], apart = self._offset(sensor)
        if apart:
            tell = self._report.warn if sensor.dated else self._report.note
            amount = units.duration_text(abs(apart))
            tell(f"the clock of {name} is {amount} from the others', so it is aligned by arrival")

    def take(self, now: float, idle: bool, newcomer: float) -> list[Piece]:
        """`newcomer` is when a sender first spoke whose rows are yet to be read."""
        step = 1 / self._rate if self._rate else 0.0
        awaited = []
        if (
            len(self._sensors) < len(self._columns)
            and now - newcomer < _PATIENCE_SECONDS + 4 * step
        ):
            awaited.append(-math.inf)
        for number, name in enumerate(self._columns):
            if sensor := self._sensors.get(name):
                self._gather(number, name, now, idle)
                if now - sensor.heard < max(_PATIENCE_SECONDS, 2 * sensor.interval, 1.5 * step):
                    awaited.append(self._merger.reached[number])
        until = min(awaited, default=math.inf)
        if self._rate:
            until = max(until, max(self._merger.reached) - _MOST_LAG / self._rate)
        times, rows = self._merger.take(until)
        pieces = self._place(times, rows if self.description.real else rows + 0j, now, idle)
        if pieces and self._restart:
            pieces[0] = pieces[0]._replace(restart=True)
            self._restart = False
        return pieces

    def _gather(self, number: int, name: str, now: float, idle: bool) -> None:
        sensor = self._sensors[name]
        if not (rate := sensor.description.sample_rate):
            for decoded, arrived in sensor.waiting:
                samples = decoded.piece.samples
                times = np.linspace(arrived.first, arrived.last, len(samples))
                self._merger.add(number, times, samples)
            sensor.waiting = []
            return
        for piece in sensor.take(now, idle):
            times = (
                np.arange(piece.start, piece.stop) / rate if piece.times is None else piece.times
            )
            self._merger.add(number, times + self._offsets[name], piece.samples)
            self._restart |= piece.restart

    def _place(self, times: Floats, rows: np.ndarray, now: float, idle: bool) -> list[Piece]:
        placer = self._placer
        pieces: list[Piece] = []
        if isinstance(placer, Arrivals):
            if len(rows):
                pieces = placer.place(Piece(self._count, rows), float(times[-1]), numbered=False)
                self._count += len(rows)
            return pieces + placer.release(now)
        if len(rows):
            pieces = placer.place(times, rows)
        # Each sensor's stray stamps have been explained already, so a jump here is a true one.
        if pieces or not placer.holding:
            self._moved = now
        if now == math.inf or (idle and now - self._moved > _PATIENCE_SECONDS):
            pieces += placer.release(final=True)
        return pieces
