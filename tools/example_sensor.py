"""Act as a sensor on loopback: print a live address, and send a tone to it until stopped.

The tone is at 0.07 of the rate: 7 Hz by default. It is sent as lines of text, or as complex samples
over ZeroMQ and with --raw.
"""

import argparse
import math
import os
import pty
import shutil
import socket
import subprocess
import sys
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np
import zmq

from streamreg.io import units
from streamreg_nodes import Publisher

HOST = "127.0.0.1"
SCHEMES = ("zmq+tcp", "gnuradio+tcp", "tcp", "tcp+listen", "udp", "serial", "mqtt")
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
TONE = 0.07  # cycles a sample
_RANDOM = np.random.default_rng(0)

Send = Callable[[bytes], object]


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextmanager
def sensor(scheme: str, *options: object) -> Iterator[str]:
    """Run this program, and give its address. With no options, it sends as fast as it can."""
    command = [sys.executable, __file__, scheme, *map(str, options or ["--rate", "max"])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@contextmanager
def broker(folder: Path, port: int, settings: str = "allow_anonymous true") -> Iterator[IO[str]]:
    """Run an MQTT broker on loopback, and give its log."""
    # Started by root, it would become a user who cannot read the folder.
    (path := folder / "broker.conf").write_text(f"user root\nlistener {port} {HOST}\n{settings}\n")
    with subprocess.Popen([MOSQUITTO, "-c", path], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("running" in line for line in process.stderr), "mosquitto did not start"
            yield process.stderr
        finally:
            process.kill()


def _serving(server: socket.socket) -> Send:
    """Sends to one reader at a time. What is sent between two readers is lost."""
    readers = [server.accept()[0]]
    server.setblocking(False)

    def send(message: bytes) -> None:
        with suppress(BlockingIOError):
            readers[:] = [server.accept()[0]]
        with suppress(ConnectionError):
            readers[0].sendall(message)

    return send


def _calling(port: int) -> Send:
    """Calls again whenever the reader has gone."""
    readers: list[socket.socket] = []

    def send(message: bytes) -> None:
        try:
            readers[:] = readers or [socket.create_connection((HOST, port))]
            readers[0].sendall(message)
        except ConnectionError:
            readers.clear()

    return send


def _connect(scheme: str, port: int | None, rate: float) -> Send:
    """Print the address, and give what sends a message."""
    if scheme == "serial":
        ours, theirs = pty.openpty()
        tty.setraw(theirs)
        print(f"serial://{os.ttyname(theirs)}", flush=True)
        return partial(os.write, ours)
    if scheme == "mqtt":
        from streamreg_nodes.feeds.broker import Broker
        from streamreg_nodes.feeds.urls import parse_url

        print(url := f"mqtt://{HOST}:{port or 1883}/sensor", flush=True)
        (client := Broker(parse_url(url, Path())).client).reconnect()
        return lambda message: (client.publish("sensor", message), client.loop(0))
    if scheme == "tcp":
        server = socket.create_server((HOST, port or 0))
        print(f"tcp://{HOST}:{server.getsockname()[1]}", flush=True)
        return _serving(server)
    port = port or free_port(socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM)
    print(f"{scheme}://{HOST}:{port}", flush=True)
    if scheme == "udp":
        sender = socket.socket(type=socket.SOCK_DGRAM)
        return lambda message: sender.sendto(message, (HOST, port))
    if scheme == "gnuradio+tcp":
        (radio := zmq.Context.instance().socket(zmq.PUB)).bind(f"tcp://{HOST}:{port}")
        return radio.send
    if scheme == "zmq+tcp":
        publisher = Publisher(f"tcp://{HOST}:{port}", sample_rate=rate)
        return lambda message: publisher.send(np.frombuffer(message, "<c8"))
    return _calling(port)


def _message(arguments: argparse.Namespace, times: np.ndarray, began: float) -> bytes:
    noise = _RANDOM.normal(scale=0.1, size=len(times))
    tone = np.exp(2j * np.pi * TONE * arguments.rate * times) + noise
    if arguments.raw or arguments.scheme.endswith("+tcp"):
        return tone.astype("<c8").tobytes()
    if not arguments.stamps:
        return "".join(f"{value:.5f}\n" for value in tone.real).encode()
    rows = zip(began + times, tone.real, strict=True)
    return "".join(f'{{"time": {t:.6f}, "value": {value:.5f}}}\n' for t, value in rows).encode()


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("scheme", choices=SCHEMES)
    add("--port", type=int, help="by default a free one; for mqtt, that of a broker on loopback")
    add("--rate", default="100", metavar="HZ", help="samples a second, or max; by default 100")
    add("--clock-error", type=float, default=0, metavar="PPM", help="how much too fast it samples")
    add("--stamps", action="store_true", help="send JSON, with each sample's true Unix time")
    add("--raw", action="store_true", help="send cf32, not text")
    add("--rows", type=int, help="samples in a message")
    arguments = parser.parse_args()
    arguments.floods = arguments.rate == "max"
    try:
        arguments.rate = 100.0 if arguments.floods else units.hertz(arguments.rate)
    except ValueError as error:
        parser.error(str(error))
    if not 0 < arguments.rate < math.inf:
        parser.error("--rate must be positive")
    if arguments.stamps and (arguments.raw or arguments.scheme.endswith("+tcp")):
        parser.error("--stamps is for feeds of text")
    usual_rows = 100 if arguments.floods else min(math.ceil(arguments.rate / 100), 1000)
    arguments.rows = arguments.rows or usual_rows
    return arguments


def main() -> None:
    arguments = _arguments()
    step = 1 / (arguments.rate * (1 + arguments.clock_error / 1e6))
    with suppress(KeyboardInterrupt):
        send = _connect(arguments.scheme, arguments.port, arguments.rate)
        began = time.time()
        message = b""
        for first in count(0, arguments.rows):
            # A flood repeats one message, so that making it does not set the pace.
            if arguments.stamps or not (arguments.floods and message):
                times = np.arange(first, first + arguments.rows) * step
                message = _message(arguments, times, began)
            if not arguments.floods:
                time.sleep(max(began + times[-1] - time.time(), 0))
            send(message)


if __name__ == "__main__":
    main()
