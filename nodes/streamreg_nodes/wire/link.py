"""Both ends of a lossless link, as state machines.

The consumer drives. It grants credit as it consumes, accepts only the next sequence number, and
after silence raises its epoch to have the rest sent again. The producer keeps each message until
every consumer has called it durable. A producer that starts again makes its later messages again,
and sends only those that are still wanted.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from streamreg_nodes.errors import PipelineError
from streamreg_nodes.wire.messages import Request

_Message = TypeVar("_Message")


@dataclass
class _Cursor:
    next: int
    durable: int
    epoch: int = -1
    limit: int = 0


class Sender(Generic[_Message]):
    def __init__(self, consumers: Iterable[str], sequence: int = 0) -> None:
        self.sequence = self.durable = sequence
        """The number that the next message will have, and the first that is not durable."""
        self._kept: deque[_Message] = deque()
        self._cursors = {consumer: _Cursor(sequence, sequence) for consumer in consumers}

    def offer(self, message: _Message) -> None:
        if self.sequence >= self.durable:
            self._kept.append(message)
        self.sequence += 1

    def hear(self, request: Request) -> bool:
        """Take note of a request. False if it is a stranger's, or from an earlier epoch."""
        cursor = self._cursors.get(request.consumer)
        if cursor is None or request.epoch < cursor.epoch:
            return False
        if request.epoch > cursor.epoch:
            if request.wanted < cursor.durable:
                raise PipelineError(
                    f"{request.consumer} has lost its checkpoint, and what it missed is gone; "
                    "start all nodes again with --fresh"
                )
            cursor.epoch, cursor.next = request.epoch, request.wanted
        cursor.limit, cursor.durable = request.limit, max(cursor.durable, request.durable)
        cursor.next = max(cursor.next, request.wanted)
        self.durable = min(other.durable for other in self._cursors.values())
        while len(self._kept) > max(self.sequence - self.durable, 0):
            self._kept.popleft()
        return True

    def due(self) -> Iterator[tuple[str, _Message]]:
        """What may be sent now, and to whom."""
        for consumer, cursor in self._cursors.items():
            while cursor.next < min(cursor.limit, self.sequence):
                cursor.next += 1
                yield consumer, self._kept[cursor.next - 1 - self.sequence]

    def all_sent(self) -> bool:
        return all(cursor.next >= self.sequence for cursor in self._cursors.values())

    def all_durable(self) -> bool:
        return self.durable >= self.sequence


class Receiver(Generic[_Message]):
    def __init__(self, consumer: str, credit: int, epoch: int, durable: int = 0) -> None:
        """A consumer that starts again must have a higher `epoch` than it ever had."""
        self._consumer, self.credit, self._epoch = consumer, credit, epoch
        self._waiting: deque[_Message] = deque()
        self._wanted = self._granted = self.durable = durable
        """`durable` is set by the owner, once it will never need the messages before it again."""

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def consumed(self) -> int:
        return self._wanted - len(self._waiting)

    def hear(self, sequence: int, message: _Message) -> None:
        if sequence == self._wanted:
            self._waiting.append(message)
            self._wanted += 1

    def take(self) -> _Message:
        return self._waiting.popleft()

    def owes_credit(self) -> bool:
        """True once half the credit is used: a request for every message would double traffic."""
        return 2 * (self.consumed + self.credit - self._granted) >= self.credit

    def request(self, again: bool = False) -> Request:
        self._epoch += again
        self._granted = self.consumed + self.credit
        return Request(self._consumer, self._epoch, self._wanted, self._granted, self.durable)
