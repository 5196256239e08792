"""Which sensor a datagram is from. One that restarts sends from a new port of the same host."""

from dataclasses import dataclass, field

from streamreg.io.samples import Report
from streamreg_nodes.feeds.connections import Message

_LEAST_SILENCE_SECONDS = 1.0
_UNKNOWN_PACE_SECONDS = 10.0
_ONE_OFF_PORTS = 4
_MOST_PORTS = 1024
_MOST_HELD = 2**16  # messages


@dataclass
class _Port:
    name: str
    first: float
    last: float = 0.0
    count: int = 0
    held: list[Message] = field(default_factory=list)

    def patience(self) -> float:
        """How long it must be silent to count as gone."""
        if self.count < 2:
            return _UNKNOWN_PACE_SECONDS
        return max(_LEAST_SILENCE_SECONDS, 2.5 * (self.last - self.first) / (self.count - 1))


def host_of(sender: str) -> str:
    return sender.rpartition(":")[0]


class Senders:
    """Names each message by the address that its sensor first had.

    A new port's messages are held until the ports of its host have spoken again, which makes it
    another sensor, or one of them has fallen silent, which makes it that sensor's successor.
    """

    def __init__(self, report: Report, expected: int) -> None:
        self._report = report
        self._expected = expected
        self._known: dict[str, _Port] = {}
        self._new: dict[str, _Port] = {}
        self._one_off_hosts: set[str] = set()
        """Those that open a port for each datagram, as `nc` in a loop does."""

    @property
    def undecided(self) -> bool:
        return bool(self._new)

    def name(self, messages: list[Message], now: float) -> list[Message]:
        named = []
        for message in messages:
            sender, frames, arrival = message
            if port := self._known.get(sender):
                named.append(message if port.name == sender else (port.name, frames, arrival))
            else:
                port = self._new.setdefault(sender, _Port(sender, arrival))
                port.held.append(message)
            port.last = arrival
            port.count += 1
        for sender, port in list(self._new.items()):
            if not self._decide(sender, port, now):
                break
            del self._new[sender]
            self._known[sender] = port
            named += [(port.name, frames, arrival) for _, frames, arrival in port.held]
            port.held = []
        while len(self._known) > _MOST_PORTS:
            del self._known[min(self._known, key=lambda sender: self._known[sender].last)]
        return named

    def _decide(self, sender: str, port: _Port, now: float) -> bool:
        host = host_of(sender)
        silent = [
            other
            for other, known in self._known.items()
            if host_of(other) == host and known.last <= port.first
        ]
        if not silent or len(self._known) < self._expected:
            return True
        if self._opens_one_off_ports(host, now):
            self._one_off_hosts.add(host)
        gone = (now - self._known[k].last > self._known[k].patience() for k in silent)
        if not (host in self._one_off_hosts or all(gone) or len(port.held) > _MOST_HELD):
            return False
        # Of several that are gone, it could be any, so it takes the place of none.
        if len(silent) == 1:
            port.name = self._known.pop(silent[0]).name
            self._report.note(f"a new port of {host} was taken for the sensor that fell silent")
        return True

    def _opens_one_off_ports(self, host: str, now: float) -> bool:
        ports = [p for k, p in (self._known | self._new).items() if host_of(k) == host]
        if len(ports) <= _ONE_OFF_PORTS or any(port.count > 1 for port in ports):
            return False
        return len(ports) > _MOST_PORTS / 4 or now - ports[0].first > 3 * _LEAST_SILENCE_SECONDS
