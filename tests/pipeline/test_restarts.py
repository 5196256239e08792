"""Stopping a run and starting it again, on every kind of feed: a counted gap, and true dates."""

import os
import pty
import socket
import time
import tty
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Thread

import numpy as np
import polars as pl
import psutil
import pytest
import zmq

from example_sensor import MOSQUITTO, broker, free_port
from runs import status, until
from streamreg_nodes import Publisher
from streamreg_nodes.feeds.broker import Broker
from streamreg_nodes.feeds.urls import parse_url
from streamreg_nodes.wire.gnuradio import tag_header

pytestmark = pytest.mark.timeout(120)

needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")

RATE = 20
# With no stamps, dates rest on when messages came, which a busy machine delays.
ARRIVAL_SECONDS = 0.5


def open_sensor(scheme, folder, cleanup):
    """Its address, and a function that sends the bytes of sample number k."""
    port = free_port()
    url = f"{scheme}://127.0.0.1:{port}"
    if scheme == "udp":
        sender = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        return url, lambda k, text: sender.sendto(text, ("127.0.0.1", port))
    if scheme == "serial":
        ours, theirs = pty.openpty()
        tty.setraw(theirs)
        cleanup.callback(os.close, ours)
        cleanup.callback(os.close, theirs)
        return f"serial://{os.ttyname(theirs)}", lambda k, text: os.write(ours, text)
    if scheme == "mqtt":
        cleanup.enter_context(broker(folder, port))
        client = cleanup.enter_context(Broker(parse_url(f"{url}/x", folder))).client
        return f"{url}/x", lambda k, text: client.publish("x", text)
    if scheme == "zmq+tcp":
        publisher = cleanup.enter_context(Publisher(url, RATE))
        return url, lambda k, text: publisher.send(float(text))
    if scheme == "gnuradio+tcp":
        radio = cleanup.enter_context(zmq.Context.instance().socket(zmq.PUB))
        radio.bind(f"tcp://127.0.0.1:{port}")
        return url, lambda k, text: radio.send(tag_header(k) + np.float64(float(text)).tobytes())
    links = []
    cleanup.callback(lambda: [link.close() for link in links])
    if scheme == "tcp":
        server = cleanup.enter_context(socket.create_server(("127.0.0.1", port)))
        server.setblocking(False)

    def send(k, text):
        with suppress(OSError):
            if scheme == "tcp":
                links.append(server.accept()[0])
            elif not links:
                links.append(socket.create_connection(("127.0.0.1", port)))
        try:
            links[-1].sendall(text)
        except (OSError, IndexError):
            while links:
                links.pop().close()

    return url, send


@contextmanager
def sampling(scheme, folder, stamps):
    """A sensor whose clock is 500 ppm slow, and whose reading is the true time."""
    stop = Event()
    with ExitStack() as cleanup:
        url, send = open_sensor(scheme, folder, cleanup)

        def run():
            began = time.time()
            k = 0
            while not stop.wait((now := began + k * 1.0005 / RATE) - time.time()):
                text = f'{{"time": {now:.4f}, "v": {now:.4f}}}\n' if stamps else f"{now:.4f}\n"
                send(k, text.encode())
                k += 1

        (thread := Thread(target=run)).start()
        cleanup.callback(thread.join)
        cleanup.callback(stop.set)
        yield url


def rows_in(path):
    return path.read_text().count("\n") if path.exists() else 0


@pytest.mark.parametrize(
    ("scheme", "stamps", "killed"),
    [
        ("udp", True, True),
        ("udp", False, False),
        ("tcp", True, False),
        ("tcp+listen", False, True),
        ("serial", False, False),
        pytest.param("mqtt", True, False, marks=needs_mosquitto),
        ("zmq+tcp", False, True),
        ("gnuradio+tcp", False, False),
    ],
)
def test_a_run_that_is_resumed_has_a_counted_gap_and_true_dates(cli, scheme, stamps, killed):
    out = cli.folder / "out.csv"
    options = {} if stamps or scheme == "zmq+tcp" else {"sample_rate": RATE, "time": "none"}
    options |= {"dtype": "rf64"} if scheme == "gnuradio+tcp" else {}
    with sampling(scheme, cli.folder, stamps) as url:
        config = cli.config(
            sensor={"kind": "live", "url": url, "process": "all", **options},
            out={"kind": "file", "input": "sensor", "path": out.name, "process": "all"},
        )
        for kill in (killed, False):
            wanted = rows_in(out) + 25
            run = cli.start("run", config)
            until(lambda wanted=wanted, run=run: rows_in(out) > wanted or run.poll() is not None)
            for process in psutil.Process(run.pid).children(recursive=True) if kill else ():
                process.kill()
            run.kill() if kill else run.terminate()
            errors = cli.finish(run, -9 if kill else 130)[1]
    table = pl.read_csv(out, try_parse_dates=True)
    truth = table["samples"].to_numpy()
    dates = table["date"].dt.epoch("us").to_numpy() / 1e6
    tolerance = 1 / RATE if stamps else ARRIVAL_SECONDS
    assert np.abs(dates - truth).max() < tolerance
    lost = np.diff(table["index"]).sum() - (len(table) - 1)
    assert lost == pytest.approx(
        (truth[-1] - truth[0]) * RATE + 1 - len(table), abs=tolerance * RATE
    )
    assert lost > 0
    assert status(cli.folder, "sensor")["lost"] == lost
    assert "in all, lost" in errors
