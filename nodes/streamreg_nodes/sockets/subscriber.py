"""Reading a `publish` node from any Python program."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import zmq

from streamreg import Estimates
from streamreg.core.types import Array
from streamreg_nodes.errors import ConfigError, WireError
from streamreg_nodes.graph import config
from streamreg_nodes.graph.addresses import address_of
from streamreg_nodes.graph.keys import Options, client_options, key_file
from streamreg_nodes.sockets.frames import receive, shorten_queue
from streamreg_nodes.wire.codec import LAST_PREFIX, decode_data
from streamreg_nodes.wire.messages import Stream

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
        socket.connect(address)
    except zmq.ZMQError:
        socket.close()
        raise ValueError(f"{address!r} is not an address like tcp://127.0.0.1:5555") from None
    return socket


class Subscriber:
    """Iterates over a publisher's messages until its stream ends.

    It may be made before the publisher starts. With `timeout`, that many seconds without a message
    raise TimeoutError. A publisher with keys needs `key`, the subscriber's `.key_secret` file, and
    `server_key`, its own `.key` file.
    """

    def __init__(
        self,
        address: str,
        timeout: float | None = None,
        key: Path | None = None,
        server_key: Path | None = None,
    ) -> None:
        options = client_options(key, server_key) if key and server_key else {}
        self.received = self.missed = 0
        """Counts of rows. Together they are all that was published, from the very start."""
        self._expected = 0
        self._timeout_ms = -1 if timeout is None else int(timeout * 1000)
        # The end also comes on a connection of its own: if this program stalls until the publisher
        # has gone, the copy at the back of its queue is lost.
        self._socket = _subscribe(address, b"", options)
        self._ending = _subscribe(address, LAST_PREFIX, options)
        self._polled = [(socket, int(zmq.POLLIN)) for socket in (self._socket, self._ending)]

    @classmethod
    def from_config(
        cls,
        path: str | PathLike[str],
        node: str | None = None,
        timeout: float | None = None,
        key: str | None = None,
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
        files = []
        if settings.keys:
            if not (key := key or next(iter(settings.allow), None)):
                raise graph.error(node, "allow names no key, so nobody may subscribe")
            files = [key_file(settings.keys, key, secret=True), key_file(settings.keys, node)]
        return cls(address_of(graph, node), timeout, *files)

    def __iter__(self) -> Iterator[Message]:
        while not self._socket.closed:
            if not (ready := zmq.zmq_poll(self._polled, self._timeout_ms)):
                raise TimeoutError("the publisher has been silent for longer than the timeout")
            flowing = ready[0][0] is self._socket or self._socket.poll(_DRAIN_MS)
            data = decode_data(receive(self._socket if flowing else self._ending))
            if data.stream is None:
                raise WireError("not a published message: it does not describe its stream")
            # A publisher that was started anew counts from 0 again.
            missed = data.rows_before - (
                self._expected if data.rows_before >= self._expected else 0
            )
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
