"""Act as a sensor on loopback: print a live address, and send a tone to it until stopped.

It sends as fast as it can: lines of text, or complex samples over ZeroMQ and with --raw.
"""

import argparse
import os
import pty
import shutil
import socket
import subprocess
import sys
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import zmq

from streamreg_nodes import Publisher

HOST = "127.0.0.1"
SCHEMES = ("zmq+tcp", "gnuradio+tcp", "tcp", "tcp+listen", "udp", "serial", "mqtt")
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextmanager
def sensor(scheme: str, *options: object) -> Iterator[str]:
    """Run this program, and give its address."""
    command = [sys.executable, __file__, scheme, *map(str, options)]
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


def _connect(scheme: str, broker: int | None) -> Callable[[bytes], object]:
    """Print the address, wait for a reader where one shows, and give what sends a message."""
    if scheme == "serial":
        ours, theirs = pty.openpty()
        tty.setraw(theirs)
        print(f"serial://{os.ttyname(theirs)}", flush=True)
        return partial(os.write, ours)
    if scheme == "mqtt":
        from streamreg_nodes.feeds.broker import Broker
        from streamreg_nodes.feeds.urls import parse_url

        print(url := f"mqtt://{HOST}:{broker}/sensor", flush=True)
        (client := Broker(parse_url(url, Path())).client).reconnect()
        return lambda message: (client.publish("sensor", message), client.loop(0))
    if scheme == "tcp":
        server = socket.create_server((HOST, 0))
        print(f"tcp://{HOST}:{server.getsockname()[1]}", flush=True)
        return server.accept()[0].sendall
    port = free_port(socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM)
    print(f"{scheme}://{HOST}:{port}", flush=True)
    if scheme == "udp":
        sender = socket.socket(type=socket.SOCK_DGRAM)
        return lambda message: sender.sendto(message, (HOST, port))
    if scheme == "gnuradio+tcp":
        (radio := zmq.Context.instance().socket(zmq.PUB)).bind(f"tcp://{HOST}:{port}")
        return radio.send
    if scheme == "zmq+tcp":
        publisher = Publisher(f"tcp://{HOST}:{port}", sample_rate=100)
        return lambda message: publisher.send(np.frombuffer(message, "<c8"))
    while True:
        with suppress(ConnectionRefusedError):
            return socket.create_connection((HOST, port)).sendall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheme", choices=SCHEMES)
    parser.add_argument("--rows", type=int, default=100, help="samples in a message")
    parser.add_argument("--raw", action="store_true", help="send cf32, not text")
    parser.add_argument("--broker", type=int, metavar="PORT", help="of an MQTT broker on loopback")
    arguments = parser.parse_args()
    if arguments.scheme == "mqtt" and not arguments.broker:
        parser.error("mqtt needs --broker")
    noise = np.random.default_rng(0).normal(scale=0.1, size=arguments.rows)
    tone = np.exp(2j * np.pi * 0.07 * np.arange(arguments.rows)) + noise
    if arguments.raw or arguments.scheme.endswith("+tcp"):
        message = tone.astype("<c8").tobytes()
    else:
        message = "".join(f"{value:.5f}\n" for value in tone.real).encode()
    send = _connect(arguments.scheme, arguments.broker)
    with suppress(ConnectionError, KeyboardInterrupt):
        while True:
            send(message)


if __name__ == "__main__":
    main()
