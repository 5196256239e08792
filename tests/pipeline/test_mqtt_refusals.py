"""What a broker refuses is retried or told."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from command_line import streamreg
from example_sensor import MOSQUITTO, broker, free_port
from streamreg_nodes.feeds.urls import parse_url

pytestmark = pytest.mark.timeout(120)

CONNECT = 1
PUBLISH = 3
SUBSCRIBE = 8


def packets(connection):
    """Each one's type and body. None here is longer than 127 bytes."""
    while len(header := connection.recv(2, socket.MSG_WAITALL)) == 2:
        yield header[0] >> 4, connection.recv(header[1], socket.MSG_WAITALL) if header[1] else b""


@contextmanager
def old_broker(*return_codes, granted=1):
    """It speaks MQTT 3.1.1, and answers each connection with the next code."""
    published = []

    def serve():
        for code in return_codes:
            with server.accept()[0] as client:
                for kind, body in packets(client):
                    if kind == CONNECT:
                        client.sendall(bytes([0x20, 2, 0, code]))
                    elif kind == SUBSCRIBE:
                        client.sendall(bytes([0x90, 3, *body[:2], granted]))
                        client.sendall(b"\x30\x0a\x00\x01x1\n2\n3\n4" if granted == 1 else b"")
                    elif kind == PUBLISH:
                        published.append(body[5:])
                        client.sendall(bytes([0x40, 2, *body[3:5]]))

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(60)
        serving = pool.submit(serve)
        yield f"mqtt://127.0.0.1:{server.getsockname()[1]}/x", published
        serving.result()


def test_a_broker_that_is_unavailable_is_tried_again(tmp_path, caplog):
    with old_broker(3, 0) as (url, _):
        streamreg(tmp_path, "record", url, "--duration", 4, "-o", "x.npy")
    assert_array_equal(np.load(tmp_path / "x.npy"), [1, 2, 3, 4])
    assert "Server unavailable" in caplog.text


def test_a_refused_subscription_ends_the_run(tmp_path):
    with old_broker(0, granted=0x80) as (url, _):
        assert "refused the subscription to 'x'" in streamreg(tmp_path, "record", url, status=1)[1]


def test_rows_are_published_to_a_broker_that_lacks_version_5(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3))
    with old_broker(1, 0) as (url, published):
        streamreg(tmp_path, "record", "x.npy", "-o", url)
    assert len(published) == 3


@pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")
def test_a_refused_publication_ends_the_run(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3))
    (rules := tmp_path / "rules").write_text("topic read #\n")
    with broker(tmp_path, port := free_port(), f"allow_anonymous true\nacl_file {rules}"):
        url = f"mqtt://127.0.0.1:{port}/out"
        errors = streamreg(tmp_path, "record", "x.npy", "-o", url, status=1)[1]
    assert "refused to publish to 'out': Not authorized" in errors


@pytest.mark.parametrize("topic", ["lab/a#", "lab/#/level", "lab/a+", "++"])
def test_a_filter_that_mqtt_forbids_is_refused(topic):
    with pytest.raises(ValueError, match="no MQTT topic filter"):
        parse_url(f"mqtt://127.0.0.1/{topic}", Path())
