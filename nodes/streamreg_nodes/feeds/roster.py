"""The sensors on a feed: who they are, and their messages as one stream. It opens no socket."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description, Piece, Report
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.channels import SideBySide, columns_of
from streamreg_nodes.feeds.connections import Message
from streamreg_nodes.feeds.decoders import Decoded, Decoder
from streamreg_nodes.feeds.senders import Senders, host_of
from streamreg_nodes.feeds.sensor import Arrived, Sensor

_LISTENING_SECONDS = 1.0  # at the start, to hear every sensor and enough stamps
_DOUBT_SECONDS = 5.0
_MOST_HEAD_BYTES = 2**23
_OVERHEAD = 512  # bytes that a piece costs, however few its samples
_SILENCE_SECONDS = 5.0


@dataclass(frozen=True)
class Manner:
    """How a kind of feed delivers its messages."""

    new_decoder: Callable[[], Decoder]
    live: bool = True
    """False if they may come from a file, so that their arrival tells nothing."""
    shared: bool = False
    """They may come from several senders."""
    by_port: bool = False
    """A sender is a host and a port."""
    gathering: float = 0.0
    """Seconds for which they gather, to be decoded together."""


@dataclass
class _Sender:
    decoder: Decoder
    since: float
    first: float = 0.0
    last: float = 0.0
    messages: int = 0
    """How many have come since the last samples were read."""
    unread: bool = False


def _full_name(sender: str, series: str) -> str:
    return f"{sender}/{series}" if sender and series else sender or series


class Roster:
    """The sensors that are heard at the start make the stream. Later ones are named and counted."""

    def __init__(
        self,
        manner: Manner,
        options: ReadOptions,
        report: Report,
        expected: int = 1,
        columns: dict[str, list[str]] | None = None,
    ) -> None:
        """It waits for `expected` sensors. `columns` are those of a stream that it continues."""
        self._manner = manner
        self._options = options
        self._report = report
        self._expected = 1 if columns else expected
        self.columns = columns or {}
        """The stream's sensors by name, with the columns of each."""
        senders = 1 if options.by else len(self.columns) or expected
        self._ports = Senders(report, senders) if manner.by_port else None
        self._senders: dict[str, _Sender] = {}
        self._refused: set[str] = set()
        self._sensors: dict[str, Sensor] = {}
        self._names: dict[str, str] = {}
        self._aliases: dict[str, list[str]] = {}
        self.silent: dict[str, str] = {}
        """A warning for each sensor that has fallen silent."""
        self._several: SideBySide | None = None
        self._first_heard = math.inf
        self._first_ready = math.inf
        self._head_bytes = 0
        self.description: Description | None = None
        self.lead: Sensor | None = None
        """The sensor whose first sample is the stream's."""
        self.ended = False
        self.heard = 0.0
        """When the latest samples came."""

    @property
    def step(self) -> float | None:
        """Seconds from one row to the next of late, if the rows are placed by their times."""
        placed = self._several or self.lead
        return placed.step if placed else None

    def receive(self, messages: list[Message], now: float) -> None:
        for name, frames, arrival in self._ports.name(messages, now) if self._ports else messages:
            if not (sender := self._senders.get(name) or self._new_sender(name, arrival)):
                self._report.skip(f"message from {name}, which is left out")
                continue
            if not sender.messages:
                sender.first = arrival
            sender.last = arrival
            sender.messages += 1
            sender.unread = True
            try:
                sender.decoder.decode(frames)
            except ValueError as error:
                self._report.skip(f"malformed message ({error})")
            self.ended |= sender.decoder.ended

    def _new_sender(self, name: str, arrival: float) -> _Sender | None:
        if name in self._refused or len(self._senders) >= limits.CHANNELS:
            return None
        self._first_heard = min(self._first_heard, arrival)
        self._senders[name] = _Sender(self._manner.new_decoder(), arrival)
        return self._senders[name]

    def interrupt(self) -> None:
        """The connection is lost."""
        for name, sender in list(self._senders.items()):
            self._read(name, sender, final=False)
            sender.decoder.interrupt()

    def take(self, now: float, idle: bool = True) -> list[Piece]:
        """The samples that can be placed by now. At a `now` of infinity, all."""
        final = now == math.inf
        if self._ports:
            self.receive([], now)
        for name, sender in list(self._senders.items()):
            if final or (sender.unread and now - sender.first >= self._manner.gathering):
                self._read(name, sender, final)
        if not (self.lead or self._begin(now)):
            return []
        assert self.lead
        if self._manner.live and not final:
            self._mind_silence(now)
        if not self._several:
            return self.lead.take(now, idle)
        for key, sensor in self._sensors.items():
            if not sensor.begun and (sensor.ready or final):
                sensor.begin(self._several.description.sample_rate)
                self._several.add(self._names[key], sensor)
        begun = {id(sensor.decoder) for sensor in self._sensors.values() if sensor.begun}
        newcomers = (s.since for s in self._senders.values() if id(s.decoder) not in begun)
        return self._several.take(now, idle, max(newcomers, default=-math.inf))

    def _read(self, name: str, sender: _Sender, final: bool) -> None:
        sender.unread = False
        try:
            read = sender.decoder.take(final)
        except ValueError as error:
            self._report.skip(f"malformed message ({error})")
            return
        except PipelineError as error:
            if len(self._senders) == 1 and not self._refused:
                raise
            self._report.warn(f"{name} is left out: {error}")
            self._refused.add(name)
            del self._senders[name]
            return
        arrived = Arrived(sender.first or sender.last, sender.last, max(sender.messages, 1))
        for decoded in read:
            if len(decoded.piece.samples):
                sender.messages = 0
                self._hear(name, sender.decoder, decoded, arrived)

    def _hear(self, sender: str, decoder: Decoder, decoded: Decoded, arrived: Arrived) -> None:
        key = _full_name(sender, decoded.series)
        if not (sensor := self._sensors.get(key)):
            aliases = self._aliases_of(sender, decoded.series)
            sensor = Sensor(decoder, self._options, self._report, self._manner.live)
            if self.columns and not self._admit(aliases, sensor):
                self._report.skip(f"row from {key}, which is left out", len(decoded.piece.samples))
                return
            self._sensors[key] = sensor
            self._aliases[key] = aliases
        sensor.hear(decoded, arrived)
        self.heard = max(self.heard, sensor.heard)
        self.silent.pop(key, None)
        if not self.lead:
            self._head_bytes += decoded.piece.samples.nbytes + _OVERHEAD

    def _aliases_of(self, sender: str, series: str) -> list[str]:
        """What a sensor may be called: by its series, without its port, or in full."""
        place = host_of(sender) if self._manner.by_port else sender
        return [series, _full_name(place, series), _full_name(sender, series)]

    def _admit(self, aliases: list[str], sensor: Sensor) -> bool:
        """Whether a sensor has a place in a stream whose channels are settled."""
        key = aliases[-1]
        free = self.columns.keys() - self._names.values()
        names = aliases[::-1] if len(self.columns) > 1 else list(self.columns)
        name = next((name for name in names if name in free), None)
        if name is not None and self.columns[name] == columns_of(sensor):
            self._names[key] = name
            return True
        if name is not None and len(self.columns) == 1:
            raise PipelineError("the feed's channels changed; pass --fresh")
        if key not in self._refused and len(self._refused) < limits.CHANNELS:
            self._refused.add(key)
            self._report.warn(
                f"{key} is not among the sensors that were heard at the start, so its rows are "
                f"left out; to wait for it, start again with --sensors {len(self.columns) + 1}"
            )
        return False

    def _heard_enough(self, now: float) -> bool:
        ready = [sensor for sensor in self._sensors.values() if sensor.ready]
        if not ready:
            return False
        self._first_ready = min(self._first_ready, now)
        if max(len(self._sensors), len(self._senders)) < self._expected:
            full = self._head_bytes > limits.MESSAGE_BYTES
            if full:
                self._report.warn(f"fewer than {self._expected} sensors were heard; going on")
            return full
        if self._head_bytes > _MOST_HEAD_BYTES:
            return True
        if not (self._manner.shared or ready[0].decoder.clock or "" not in self._sensors):
            return True
        waited = now - self._first_ready
        decoders = {id(sensor.decoder) for sensor in ready}
        all_ready = len(ready) == len(self._sensors) and len(decoders) == len(self._senders)
        if not all_ready and waited < _LISTENING_SECONDS + 1.5 * ready[0].interval:
            return False
        may_wait = waited < max(_DOUBT_SECONDS, 4 * ready[0].interval)
        if may_wait and any(sensor.doubtful for sensor in ready):
            return False
        undecided = self._ports and self._ports.undecided
        return now - self._first_heard >= _LISTENING_SECONDS and not undecided

    def _begin(self, now: float) -> bool:
        if not (now == math.inf or self._heard_enough(now)):
            return False
        heard = {id(sensor.decoder) for sensor in self._sensors.values()}
        for name, sender in list(self._senders.items()):
            if id(sender.decoder) not in heard:
                self._read(name, sender, final=True)
        if not self._sensors:
            return False
        rate = None
        for sensor in sorted(self._sensors.values(), key=lambda sensor: not sensor.ready):
            sensor.begin(rate)
            rate = rate or sensor.description.sample_rate
        if not self.columns:
            self._name_sensors()
        named = {self._names[key]: sensor for key, sensor in self._sensors.items()}
        if len(self.columns) > 1:
            named = {name: named[name] for name in self.columns if name in named}
            self._several = SideBySide(self.columns, named, self._report)
            self.lead = self._several.lead
            self.description = self._several.description
        else:
            (self.lead,) = named.values()
            self.description = self.lead.description
        return True

    def _name_sensors(self) -> None:
        places = Counter(place for _, place, _ in self._aliases.values())
        for key, (series, place, _) in sorted(self._aliases.items()):
            if series and len(self._senders) == 1:
                self._names[key] = series
            else:
                self._names[key] = place if places[place] == 1 else key
            self.columns[self._names[key]] = columns_of(self._sensors[key])

    def _mind_silence(self, now: float) -> None:
        for key, sensor in self._sensors.items():
            patience = max(_SILENCE_SECONDS, 5 * sensor.interval)
            if sensor.interval and now - sensor.heard > patience and key not in self.silent:
                since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(sensor.heard))
                self.silent[key] = f"nothing has come from {key or 'the sensor'} since {since}"
                self._report.warn(self.silent[key])
