"""Both ends of a lossless link, as state machines.

The consumer drives. It grants credit as it consumes, accepts only the next sequence number, and
after silence raises its epoch to have the rest sent again. The producer keeps each message until
every consumer has called it durable.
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
    epoch: int = -1
    next: int = 0
    limit: int = 0
    durable: int = 0


class Sender(Generic[_Message]):
    def __init__(self, consumers: Iterable[str]) -> None:
        self.sequence = 0
        """The number that the next message will have."""
        self._kept: deque[_Message] = deque()
        self._cursors = {consumer: _Cursor() for consumer in consumers}

    def offer(self, message: _Message) -> None:
        self._kept.append(message)
        self.sequence += 1

    def hear(self, request: Request) -> bool:
        """Take note of a request. False if it is a stranger's, or from an earlier epoch."""
        cursor = self._cursors.get(request.consumer)
        if cursor is None or request.epoch < cursor.epoch:
            return False
        oldest = self.sequence - len(self._kept)
        if request.epoch > cursor.epoch:
            if not oldest <= request.wanted <= self.sequence:
                raise PipelineError(
                    f"{request.consumer} asks for message {request.wanted}, but only {oldest} to "
                    f"{self.sequence} can be sent: one of the two was restarted alone"
                )
            cursor.epoch, cursor.next = request.epoch, request.wanted
        cursor.limit, cursor.durable = request.limit, max(cursor.durable, request.durable)
        cursor.next = max(cursor.next, request.wanted)
        for _ in range(min(c.durable for c in self._cursors.values()) - oldest):
            self._kept.popleft()
        return True

    def due(self) -> Iterator[tuple[str, _Message]]:
        """What may be sent now, and to whom."""
        for consumer, cursor in self._cursors.items():
            while cursor.next < min(cursor.limit, self.sequence):
                cursor.next += 1
                yield consumer, self._kept[cursor.next - 1 - self.sequence]

    def all_sent(self) -> bool:
        return all(cursor.next == self.sequence for cursor in self._cursors.values())

    def all_durable(self) -> bool:
        return not self._kept


class Receiver(Generic[_Message]):
    def __init__(self, consumer: str, credit: int, epoch: int) -> None:
        """A consumer that starts again must have a higher `epoch` than it ever had."""
        self._consumer, self._credit, self._epoch = consumer, credit, epoch
        self._waiting: deque[_Message] = deque()
        self._wanted = self._granted = 0
        self.durable = 0
        """Set by the owner, once it will never need the messages before this one again."""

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
        return 2 * (self.consumed + self._credit - self._granted) >= self._credit

    def request(self, again: bool = False) -> Request:
        self._epoch += again
        self._granted = self.consumed + self._credit
        return Request(self._consumer, self._epoch, self._wanted, self._granted, self.durable)
