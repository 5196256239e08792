"""One connection to a feed, as a generator of what has arrived.

Each yields a list of messages, empty if it waited in vain. The generator ends, or raises OSError,
when the connection is lost.
"""

import os
import select
import socket
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from itertools import product
from queue import Empty, Full, Queue
from typing import Any, TypeAlias

import zmq
from zmq.utils.monitor import recv_monitor_message

from streamreg.core.extras import require
from streamreg.io import limits
from streamreg.io.samples import Report
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.broker import Broker
from streamreg_nodes.feeds.urls import Url
from streamreg_nodes.graph.addresses import bind, claim, connect
from streamreg_nodes.graph.keys import client_options
from streamreg_nodes.sockets.frames import POLLIN, readable

Frames: TypeAlias = list[memoryview]
Message: TypeAlias = tuple[str, Frames, float]
"""Its sender, where there may be several; its frames; and the Unix time at which it came."""
Arrivals: TypeAlias = Generator[list[Message], None, None]

TICK_SECONDS = 0.02
BYTE_STREAMS = ("-", "tcp", "tcp+listen", "serial")
"""Their messages begin and end anywhere."""
BREAK: Message = ("", [], 0.0)
"""Stands for a lost sender, where the connection itself goes on."""
UNREAD = bytearray()
"""What was taken from standard input to see what it holds, and is yet to be read as a feed."""
COPIERS: list[Callable[[bytes], None]] = []
"""Each is given what else comes from standard input."""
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
            yield [("", [memoryview(chunk)], time.time())]
        else:
            return


def _standard_input(url: Url, report: Report) -> Arrivals:
    if first := bytes(UNREAD):
        UNREAD.clear()
        yield [("", [memoryview(first)], time.time())]
    for batch in _bytes_from(0):
        for (_, frames, _), copier in product(batch, COPIERS):
            copier(bytes(frames[0]))
        yield batch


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
                    for batch in _peer(listener.accept()[0]):
                        if not batch and select.select([listener], [], [], 0)[0]:
                            report.warn(
                                f"a second sensor waits at {url}, which takes one at a time"
                            )
                        yield batch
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
                    datagram, address = receiver.recvfrom(2**16)
                    sender = f"{address[0]}:{address[1]}"
                    batch.append((sender, [memoryview(datagram)], time.time()))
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
            topic = message.topic if url.has_wildcard else ""
            deliver((topic, [memoryview(message.payload)], time.time()))

    broker.client.on_message = received
    broker.client.on_disconnect = lambda *_: deliver(BREAK)
    with broker:
        while True:
            broker.check()
            if broker.unavailable:
                report.warn(f"waiting for the broker at {url}, which says: {broker.unavailable}")
            batch = []
            with suppress(Empty):
                batch.append(inbox.get(timeout=TICK_SECONDS))
                while len(batch) < _BATCH:
                    batch.append(inbox.get_nowait())
            yield batch


def _frames(receiver: zmq.Socket[bytes], report: Report) -> Frames | None:
    frames: Frames = []
    size = 0
    more = True
    while more:
        frame = receiver.recv(zmq.NOBLOCK, False)
        size = size + len(frame)
        more = frame.more
        if len(frames) <= limits.MESSAGE_FRAMES:
            frames.append(frame.buffer)
    if len(frames) > limits.MESSAGE_FRAMES or size > 2 * limits.MESSAGE_BYTES:
        report.skip(_TOO_LARGE)
        return None
    return frames


def _receiver(url: Url) -> zmq.Socket[bytes]:
    options: dict[int, Any] = {
        zmq.LINGER: 0,
        zmq.RECONNECT_IVL: 20,
        zmq.MAXMSGSIZE: limits.MESSAGE_BYTES,
        zmq.TCP_KEEPALIVE: 1,
        zmq.TCP_KEEPALIVE_IDLE: 10,
    }
    if url.pattern == "pub":
        options[zmq.SUBSCRIBE] = url.key.encode()
    if url.curve:
        options |= client_options(*url.curve)
    kind = zmq.SUB if url.pattern == "pub" else zmq.PULL
    receiver: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    for option, value in options.items():
        receiver.set(option, value)
    return receiver


def _batch(receiver: zmq.Socket[bytes], report: Report) -> list[Message]:
    batch = []
    with suppress(zmq.Again):
        for _ in range(_BATCH):
            if frames := _frames(receiver, report):
                batch.append(("", frames, time.time()))
            # To ask costs far less than the exception does.
            if not readable(receiver):
                break
    return batch


def _zeromq(url: Url, report: Report) -> Arrivals:
    with ExitStack() as cleanup:
        receiver = cleanup.enter_context(_receiver(url))
        events = zmq.EVENT_DISCONNECTED | zmq.EVENT_ACCEPTED | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        monitor = cleanup.enter_context(receiver.get_monitor_socket(events))
        cleanup.callback(receiver.disable_monitor)
        if url.bind:
            cleanup.enter_context(claim(url.endpoint))
        try:
            (bind if url.bind else connect)(receiver, url.endpoint)
        except zmq.ZMQError as error:
            raise PipelineError(f"cannot use {url}: {zmq.strerror(error.errno or 0)}") from None
        senders = 0
        polled = [(monitor, POLLIN), (receiver, POLLIN)]
        while True:
            ready = zmq.zmq_poll(polled, int(TICK_SECONDS * 1000))
            if not ready or ready[0][0] is receiver:
                yield _batch(receiver, report) if ready else []
                continue
            # What a sender left behind is read before its going is told.
            event = recv_monitor_message(monitor)["event"]
            if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                raise PipelineError(f"the sensor at {url} does not allow this key")
            if event == zmq.EVENT_DISCONNECTED:
                senders -= 1
                while senders < 1 and (batch := _batch(receiver, report)):
                    yield batch
                # After a message that is too large, a socket would never connect again.
                if not url.bind:
                    return
                yield [BREAK]
            elif event == zmq.EVENT_ACCEPTED and (senders := senders + 1) > 1:
                report.warn(f"{senders} flowgraphs send to {url}, and their samples are mixed")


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
