"""Slow and distant links, slow viewers, sensors on other hosts, and IPv6."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from threading import Event

import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

from example_sensor import HOST, free_port
from runs import FILE, REPLAY, SAMPLES, assert_complete
from slow_link import Link, transfer
from streamreg_nodes import Publisher, Subscriber
from streamreg_nodes.graph import keys
from streamreg_nodes.runtime import transport
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.wire import codec, pieces
from streamreg_nodes.wire.messages import Block, LinkRequest


@pytest.mark.parametrize(("rate", "block"), [(1e5, 8192), (1e6, 2_400_000)])
def test_a_slow_and_distant_link_carries_each_byte_once(rate, block):
    transfer(link := Link(rate, delay=0.1), block, total := int(2.4 * rate))
    assert total < link.carried < 1.05 * total


def test_a_large_block_crosses_a_network_in_frames_that_outpace_the_heartbeat():
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.bind("inproc://link")
        outlet = transport.Outlet(router, ["a"], 0)
        outlet.put(Block(2**20, {"samples": np.arange(2.0**20)}), hold=False)
        with context.socket(zmq.DEALER) as dealer:
            dealer.connect("inproc://link")
            dealer.send(codec.encode_request(LinkRequest("a", 0, 0, 1, 0, largest_frame=2**16)))
            router.poll()
            outlet.serve()
            frames = dealer.recv_multipart()
    assert max(map(len, frames)) == 2**16
    (block,) = codec.decode_link(pieces.join(frames)).blocks
    assert_array_equal(block.arrays["samples"], np.arange(2.0**20))


@contextmanager
def counting(port, rows):
    """Publish a message every 2 ms, and give a list that holds how many rows have been sent."""
    sent = [0]
    stopped = Event()

    def publish():
        with Publisher(f"tcp://{HOST}:{port}", 1) as publisher:
            while not stopped.wait(0.002):
                publisher.send(np.zeros(rows))
                sent[0] += rows

    with ThreadPoolExecutor(1) as thread:
        thread.submit(publish)
        try:
            yield sent
        finally:
            stopped.set()


def test_a_slow_viewer_skips_to_fresh_rows_and_counts_the_rest():
    port = free_port()
    with counting(port, 1) as sent, Subscriber(f"tcp://{HOST}:{port}", 60, max_age=0.1) as viewer:
        for message in islice(viewer, 40):  # noqa: B007
            time.sleep(0.03)
        # With no skipping, it would have reached about a tenth of them.
        assert message.arrays["index"][-1] > sent[0] / 2
    assert viewer.received == 40
    assert viewer.received + viewer.missed == message.arrays["index"][-1] + 1


def test_a_viewer_behind_a_slow_link_skips_to_fresh_rows():
    port = free_port()
    with (
        Link(1e5, delay=0.01).leading_to(port) as relayed,
        counting(port, 500) as sent,
        Subscriber(f"tcp://{HOST}:{relayed}", 60, max_age=0.2) as viewer,
    ):
        *_, message = islice(viewer, 40)
        assert message.arrays["index"][-1] > sent[0] / 2
    assert viewer.received + viewer.missed == message.arrays["index"][-1] + 1


def test_a_viewer_that_wants_everything_skips_nothing():
    port = free_port()
    with counting(port, 1), Subscriber(f"tcp://{HOST}:{port}", 60, max_age=None) as viewer:
        messages = iter(viewer)
        next(messages)
        time.sleep(0.3)
        assert not any(message.missed for message in islice(messages, 100))


def test_a_sensor_with_a_key_serves_only_the_readers_that_it_allows(tmp_path):
    keys.generate(tmp_path, ["sensor", "friend", "stranger"])
    address = f"tcp://{HOST}:{free_port()}"
    server = tmp_path / "sensor.key"
    with (
        Subscriber(address, 0, tmp_path / "stranger.key_secret", server) as stranger,
        Subscriber(address, 0) as keyless,
        Subscriber(address, 60, tmp_path / "friend.key_secret", server) as friend,
        Publisher(
            address, 10, key=tmp_path / "sensor.key_secret", allow=[tmp_path / "friend.key"]
        ) as sensor,
    ):
        sensor.wait_for_readers(timeout=60)
        sensor.send([1.0, 2.0])
        assert next(iter(friend)).arrays["samples"].tolist() == [1, 2]
        friend.close()
        for other in (stranger, keyless):
            with pytest.raises(TimeoutError):
                next(iter(other))


def test_a_sensor_with_no_key_stays_on_this_machine():
    with pytest.raises(ValueError, match="needs keys"):
        Publisher("tcp://10.0.0.2:5555", 10)


def test_ipv6_loopback_serves_links_and_viewers(cli):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    np.save(cli.folder / "in.npy", SAMPLES)
    cli("run", cli.config(radio=REPLAY | {"address": f"tcp://[::1]:{free_port()}"}, out=FILE))
    assert_complete(cli.folder)
    address = f"tcp://[::1]:{free_port()}"
    with Subscriber(address, 60) as viewer, ThreadPoolExecutor(1) as thread:
        seen = thread.submit(list, viewer)
        with Inline(overwrite=False) as pipeline:
            pipeline.add_node("radio", **REPLAY | {"path": cli.folder / "in.npy"})
            pipeline.add_node("out", kind="publish", input="radio", address=address, wait_for=1)
            pipeline.run("out")
        assert_array_equal(np.concatenate([m.arrays["samples"] for m in seen.result()]), SAMPLES)
