"""One connection to a feed, as a generator of what has arrived.

Each yields a list of messages, empty if it waited in vain, and a message is a list of frames. The
generator ends, or raises OSError, when the connection is lost.
"""

import os
import select
import socket
from collections.abc import Callable, Generator
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import Any, TypeAlias

import zmq

from streamreg.io import limits
from streamreg.io.extras import require
from streamreg.io.samples import Report
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.broker import Broker
from streamreg_nodes.feeds.urls import Url

Message: TypeAlias = list[memoryview]
Arrivals: TypeAlias = Generator[list[Message], None, None]

TICK_SECONDS = 0.02
BYTE_STREAMS = ("-", "tcp", "tcp+listen", "serial")
"""Their messages begin and end anywhere."""
BREAK: Message = []
"""Stands for a lost sender, where the connection itself goes on."""
_READ_BYTES = 2**20
_BATCH = 256
_TOO_LARGE = (
    f"message past the limit of {limits.MESSAGE_BYTES:,} bytes or {limits.MESSAGE_FRAMES} frames"
)


def _bytes_from(descriptor: int) -> Arrivals:
    while True:
        if not select.select([descriptor], [], [], TICK_SECONDS)[0]:
            yield []
        elif chunk := os.read(descriptor, _READ_BYTES):
            yield [[memoryview(chunk)]]
        else:
            return


def _standard_input(url: Url, report: Report) -> Arrivals:
    return _bytes_from(0)


def _peer(connection: socket.socket) -> Arrivals:
    with connection:
        # A sensor that loses power sends no goodbye.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in (("TCP_KEEPIDLE", 10), ("TCP_KEEPINTVL", 3), ("TCP_KEEPCNT", 3)):
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        yield from _bytes_from(connection.fileno())


def _tcp(url: Url, report: Report) -> Arrivals:
    yield from _peer(socket.create_connection((url.host, url.port), timeout=1))


def _bound(url: Url, kind: socket.SocketKind) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in url.host else socket.AF_INET, kind)
    if kind == socket.SOCK_STREAM:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((url.host, url.port))
    except OSError as error:
        listener.close()
        raise PipelineError(f"cannot listen at {url}: {error.strerror}") from None
    return listener


def _tcp_listen(url: Url, report: Report) -> Arrivals:
    with _bound(url, socket.SOCK_STREAM) as listener:
        listener.listen()
        while True:
            if select.select([listener], [], [], TICK_SECONDS)[0]:
                with suppress(ConnectionError, TimeoutError):
                    yield from _peer(listener.accept()[0])
                yield [BREAK]
            yield []


def _udp(url: Url, report: Report) -> Arrivals:
    with _bound(url, socket.SOCK_DGRAM) as receiver:
        with suppress(OSError):
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**23)
        receiver.setblocking(False)
        while True:
            select.select([receiver], [], [], TICK_SECONDS)
            batch: list[Message] = []
            with suppress(BlockingIOError):
                while len(batch) < _BATCH:
                    batch.append([memoryview(receiver.recv(2**16))])
            yield batch


def _serial(url: Url, report: Report) -> Arrivals:
    with require("serial", "serial").Serial(url.path, url.baud) as port:
        yield from _bytes_from(port.fileno())


def _mqtt(url: Url, report: Report) -> Arrivals:
    broker = Broker(url, url.path)
    inbox = Queue[Message](2**16)

    def deliver(message: Message) -> None:
        try:
            inbox.put(message, timeout=1)  # waiting here leaves the backlog with the broker
        except Full:
            report.skip("message dropped in overload")

    def received(_client: Any, _data: Any, message: Any) -> None:
        if len(message.payload) > limits.MESSAGE_BYTES:
            report.skip(_TOO_LARGE)
        elif not message.retain:  # a retained message is from some time before
            deliver([memoryview(message.payload)])

    broker.client.on_message = received
    broker.client.on_disconnect = lambda *_: deliver(BREAK)
    with broker:
        while True:
            broker.check()
            batch = []
            with suppress(Empty):
                batch.append(inbox.get(timeout=TICK_SECONDS))
                while len(batch) < _BATCH:
                    batch.append(inbox.get_nowait())
            yield batch


def _frames(receiver: zmq.Socket[bytes], report: Report) -> Message | None:
    frames: Message = []
    size = 0
    more = True
    while more:
        frame = receiver.recv(zmq.NOBLOCK, copy=False)
        size = size + len(frame)
        more = frame.more
        if len(frames) <= limits.MESSAGE_FRAMES:
            frames.append(frame.buffer)
    if len(frames) > limits.MESSAGE_FRAMES or size > 2 * limits.MESSAGE_BYTES:
        report.skip(_TOO_LARGE)
        return None
    return frames


def _zeromq(url: Url, report: Report) -> Arrivals:
    kind = zmq.SUB if url.pattern == "pub" else zmq.PULL
    receiver: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    with receiver:
        receiver.set(zmq.LINGER, 0)
        receiver.set(zmq.RECONNECT_IVL, 20)
        receiver.set(zmq.MAXMSGSIZE, limits.MESSAGE_BYTES)
        receiver.set(zmq.TCP_KEEPALIVE, 1)
        receiver.set(zmq.TCP_KEEPALIVE_IDLE, 10)
        if url.pattern == "pub":
            receiver.subscribe(url.key)
        # After a message that is too large, this socket would never connect again.
        with receiver.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            try:
                receiver.connect(url.endpoint)
                while receiver.poll(int(TICK_SECONDS * 1000)) or not monitor.poll(0):
                    batch = []
                    with suppress(zmq.Again):
                        for _ in range(_BATCH):
                            if frames := _frames(receiver, report):
                                batch.append(frames)
                    yield batch
            finally:
                receiver.disable_monitor()


CONNECTIONS: dict[str, Callable[[Url, Report], Arrivals]] = {
    "-": _standard_input,
    "tcp": _tcp,
    "tcp+listen": _tcp_listen,
    "udp": _udp,
    "serial": _serial,
    "mqtt": _mqtt,
    "mqtts": _mqtt,
    "zmq": _zeromq,
    "gnuradio": _zeromq,
}
