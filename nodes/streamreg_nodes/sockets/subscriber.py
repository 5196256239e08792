"""Reading a `publish` node from any Python program."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import zmq

from streamreg import Estimates
from streamreg.core import checks
from streamreg.core.types import Array
from streamreg_nodes.errors import ConfigError, WireError
from streamreg_nodes.graph import config
from streamreg_nodes.graph.addresses import address_of, connect
from streamreg_nodes.graph.keys import Options, client_options, key_file
from streamreg_nodes.sockets.frames import POLLIN, readable, receive, shorten_queue
from streamreg_nodes.wire.codec import LAST_PREFIX, decode_published
from streamreg_nodes.wire.messages import Data, Stream

MAX_AGE_SECONDS = 2.0
_QUEUED_MS = 5  # for the next message to come up from the kernel's buffers
_SKIPPING_SECONDS = 0.25  # Longer than that, and it is the link that is slow.
_DRAIN_MS = 1000  # how long the messages before the end may lag behind it


@dataclass(frozen=True)
class Message:
    stream: Stream
    arrays: dict[str, Array]
    """`index`, `time` and the stream's own arrays."""
    missed: int
    """How many rows were published since the message before, and not received."""

    @property
    def estimates(self) -> Estimates:
        if self.stream.type != "estimates":
            raise ValueError(f"this stream holds {self.stream.type}: read them from `arrays`")
        return Estimates.of(self.arrays).labelled(self.stream.layout())


def _subscribe(address: str, prefix: bytes, options: Options) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
    socket.set(zmq.LINGER, 0)
    socket.set(zmq.RECONNECT_IVL, 20)
    for option, value in options.items():
        socket.set(option, value)
    socket.subscribe(prefix)
    try:
        connect(socket, address)
    except zmq.ZMQError:
        socket.close()
        raise ValueError(f"{address!r} is not an address like tcp://127.0.0.1:5555") from None
    return socket


class Subscriber:
    """Iterates over a publisher's messages until its stream ends.

    It may be made before the publisher starts. With `timeout`, that many seconds without a message
    raise TimeoutError. A publisher with keys needs `key`, the subscriber's `.key_secret` file, and
    `server_key`, its own `.key` file. A subscriber that falls more than `max_age` seconds behind
    skips ahead, and counts what it missed; with None it reads all that is queued, however old.
    """

    def __init__(
        self,
        address: str,
        timeout: float | None = None,
        key: Path | None = None,
        server_key: Path | None = None,
        max_age: float | None = MAX_AGE_SECONDS,
    ) -> None:
        self._address = address
        self._options = client_options(key, server_key) if key and server_key else {}
        self._max_age = math.inf if max_age is None else checks.positive("max_age", max_age)
        self.received = 0
        self.missed = 0
        """Counts of rows. Together they are all that was published, from the very start."""
        self._expected = 0
        self._timeout_ms = -1 if timeout is None else int(timeout * 1000)
        self._connect()
        # The end also comes on a connection of its own: if this program stalls until the publisher
        # has gone, the copy at the back of its queue is lost.
        self._ending = _subscribe(address, LAST_PREFIX, self._options)

    def _connect(self) -> None:
        self._socket = _subscribe(self._address, b"", self._options)
        self._least_delay = math.inf
        """Between the publisher's clock and ours, for the quickest message so far."""

    @classmethod
    def from_config(
        cls,
        path: str | PathLike[str],
        node: str | None = None,
        timeout: float | None = None,
        key: str | None = None,
        max_age: float | None = MAX_AGE_SECONDS,
    ) -> Self:
        """Subscribe to a config's `publish` node, which needs naming only if there are several.

        If it has keys, `key` names one that it allows; by default, the first.
        """
        graph = config.load(Path(path))
        publishers = [name for name, table in graph.nodes.items() if table.get("kind") == "publish"]
        if node is None and len(publishers) == 1:
            node = publishers[0]
        if node is None or node not in publishers:
            raise ConfigError(
                f"{path}: name one of its publish nodes ({', '.join(publishers) or 'it has none'})"
            )
        settings = graph.settings(node)
        address = address_of(graph, node)
        if not settings.keys:
            return cls(address, timeout, max_age=max_age)
        if not (key := key or next(iter(settings.allow), None)):
            raise graph.error(node, "allow names no key, so nobody may subscribe")
        own = key_file(settings.keys, key, secret=True)
        return cls(address, timeout, own, key_file(settings.keys, node), max_age)

    def _age(self, sent: float | None) -> float:
        """How much longer a message took than the quickest, which needs no common clock."""
        if sent is None:
            return 0.0
        delay = time.monotonic() - sent
        self._least_delay = min(delay, self._least_delay)
        return delay - self._least_delay

    def _receive(self) -> Data:
        """The next message that is fresh or, failing that, the newest that has come."""
        skipping_until = math.inf
        while True:
            polled = [(self._socket, POLLIN), (self._ending, POLLIN)]
            if not (ready := zmq.zmq_poll(polled, self._timeout_ms)):
                raise TimeoutError("the publisher has been silent for longer than the timeout")
            flowing = ready[0][0] is self._socket or self._socket.poll(_DRAIN_MS)
            data, sent = decode_published(receive(self._socket if flowing else self._ending))
            # Once the stream has ended, nothing fresher will come.
            if data.block.last or self._age(sent) <= self._max_age or readable(self._ending):
                return data
            skipping_until = min(skipping_until, time.monotonic() + _SKIPPING_SECONDS)
            if not self._socket.poll(_QUEUED_MS) or time.monotonic() > skipping_until:
                # Any more are still on their way, and only a new connection is rid of them.
                self._socket.close()
                self._connect()
                return data

    def __iter__(self) -> Iterator[Message]:
        while not self._socket.closed:
            data = self._receive()
            if data.stream is None:
                raise WireError("not a published message: it does not describe its stream")
            # A publisher that was started anew counts from 0 again.
            anew = data.rows_before < self._expected
            missed = data.rows_before if anew else data.rows_before - self._expected
            self.missed += missed
            if data.block.last:
                self.close()
                return
            shorten_queue(self._socket, zmq.RCVHWM, data.block.nbytes)
            arrays = data.block.table(data.stream.sample_rate)
            self.received += len(arrays["index"])
            self._expected = data.rows_before + len(arrays["index"])
            yield Message(data.stream, arrays, missed)

    def close(self) -> None:
        self._socket.close()
        self._ending.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
