"""Both ends of a lossless link, as state machines.

Blocks are numbered, and a message holds one or more of them. The consumer drives. It grants credit
as it consumes, accepts only the next number, and on a new connection raises its epoch to have the
rest sent again. The producer keeps each message until every consumer has called it durable. If it
starts again, it makes its later blocks again, and sends only those that are still wanted.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Generic, TypeVar

from streamreg_nodes.wire.messages import LinkRequest

_Message = TypeVar("_Message")
_Block = TypeVar("_Block")
_END = itemgetter(0)


@dataclass
class _Cursor:
    next: int
    durable: int
    epoch: int = -1
    limit: int = 0


class Sender(Generic[_Message]):
    def __init__(self, consumers: Iterable[str], sequence: int = 0) -> None:
        self.sequence = sequence
        """The number that the next block will have."""
        self.durable = sequence
        """The first block that is not durable."""
        self._kept: deque[tuple[int, int, _Message]] = deque()
        """The number after each message's last block, its size, and itself."""
        self.kept_bytes = 0
        self._cursors = {consumer: _Cursor(sequence, sequence) for consumer in consumers}

    @property
    def kept(self) -> int:
        return len(self._kept)

    def offer(self, message: _Message, blocks: int = 1, size: int = 0) -> None:
        self.sequence += blocks
        if self.sequence > self.durable:
            self._kept.append((self.sequence, size, message))
            self.kept_bytes += size
        self.release(2)

    def release(self, most: int) -> None:
        """Let go of durable messages. Freeing thousands at once would hold up the next."""
        while most and self._kept and self._kept[0][0] <= self.durable:
            self.kept_bytes -= self._kept.popleft()[1]
            most -= 1

    def earliest(self, consumer: str) -> int:
        """The first block that the consumer can still have."""
        return self._cursors[consumer].durable

    def hear(self, request: LinkRequest) -> bool:
        """Take note of a request. False if it is from an earlier epoch, or for what is gone."""
        cursor = self._cursors[request.consumer]
        if request.epoch < cursor.epoch or request.wanted < cursor.durable:
            return False
        if request.epoch > cursor.epoch:
            cursor.epoch = request.epoch
            cursor.next = request.wanted
        cursor.limit = request.limit
        cursor.durable = max(cursor.durable, request.durable)
        cursor.next = max(cursor.next, request.wanted)
        self.durable = min(other.durable for other in self._cursors.values())
        self.release(8)
        return True

    def due(self) -> Iterator[tuple[str, _Message]]:
        """What may be sent now, and to whom: a message goes once its first block has credit."""
        for consumer, cursor in self._cursors.items():
            while cursor.next < self.sequence and cursor.next < cursor.limit:
                # A consumer that keeps up wants the newest, which needs no search.
                is_newest = cursor.next == self.sequence - 1
                place = -1 if is_newest else bisect_right(self._kept, cursor.next, key=_END)
                cursor.next, _, message = self._kept[place]
                yield consumer, message

    def all_sent(self) -> bool:
        return all(cursor.next >= self.sequence for cursor in self._cursors.values())


class Receiver(Generic[_Block]):
    def __init__(self, consumer: str, credit: int, epoch: int, durable: int = 0) -> None:
        """A consumer that starts again must have a higher `epoch` than it ever had."""
        self._consumer = consumer
        self.credit = credit
        self._epoch = epoch
        self.waiting: deque[_Block] = deque()
        self.start_at(durable)

    def start_at(self, sequence: int) -> None:
        self.consumed = sequence
        self._granted = sequence
        self.durable = sequence
        """Set by the owner, once it will never need the blocks before it again."""

    @property
    def wanted(self) -> int:
        return self.consumed + len(self.waiting)

    def hear(self, sequence: int, blocks: list[_Block]) -> None:
        if (known := self.consumed + len(self.waiting) - sequence) >= 0:
            self.waiting.extend(blocks[known:])

    def take(self) -> _Block:
        self.consumed += 1
        return self.waiting.popleft()

    def owes_credit(self) -> bool:
        """True once half the credit is used: a request for every block would double traffic."""
        return 2 * (self._granted - self.consumed) <= self.credit

    def request(self, again: bool = False) -> LinkRequest:
        if again:
            self._epoch += 1
        self._granted = self.consumed + self.credit
        return LinkRequest(self._consumer, self._epoch, self.wanted, self._granted, self.durable)
