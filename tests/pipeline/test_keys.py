"""A link with keys serves those on its allow-list, and nobody else."""

import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

from command_line import streamreg
from example_sensor import free_port
from runs import FILE, REPLAY, SAMPLES, supervised
from streamreg_nodes import Subscriber
from streamreg_nodes.graph import keys
from streamreg_nodes.wire.codec import encode_request
from streamreg_nodes.wire.messages import LinkRequest


@pytest.fixture
def guarded(cli):
    np.save(cli.folder / "in.npy", SAMPLES)
    streamreg(cli.folder, "keygen", "keys", "radio", "out", "viewers", "friend", "stranger")
    addresses = {name: f"tcp://127.0.0.1:{free_port()}" for name in ("radio", "viewers")}
    cli.config(
        radio=REPLAY | {"address": addresses["radio"], "keys": "keys"},
        out=FILE,
        viewers={
            "kind": "publish",
            "input": "radio",
            "address": addresses["viewers"],
            "keys": "keys",
            "allow": ["friend"],
            "wait_for": 1,
        },
    )
    return addresses


@pytest.mark.parametrize("key", [None, "stranger"])
def test_a_client_with_no_key_or_the_wrong_one_gets_nothing_and_injects_nothing(cli, guarded, key):
    folder = cli.folder / "keys"
    config = cli.folder / "pipeline.toml"
    with supervised(config) as outcome, zmq.Context() as context:
        clients = {"radio": context.socket(zmq.DEALER), "viewers": context.socket(zmq.SUB)}
        clients["viewers"].subscribe(b"")
        for name, client in clients.items():
            client.linger = 0
            if key:
                files = keys.key_file(folder, key, secret=True), keys.key_file(folder, name)
                for option, value in keys.client_options(*files).items():
                    client.set(option, value)
            failures = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
            with client.get_monitor_socket(failures | zmq.EVENT_DISCONNECTED) as refusals:
                client.connect(guarded[name])
                if name == "radio":
                    # Heard, this would take over the sink's link and skip all its samples.
                    client.send(
                        encode_request(LinkRequest("out.input", 2**63, 10**6, 10**7, 10**6))
                    )
                assert refusals.poll(60_000)
                client.disable_monitor()
        with Subscriber.from_config(config, timeout=60) as friend:
            assert_array_equal(np.concatenate([m.arrays["samples"] for m in friend]), SAMPLES)
        assert outcome.result() == 0
        heard = [client.poll(0) for client in clients.values()]
        context.destroy()
    assert heard == [0, 0]
    assert_array_equal(np.load(cli.folder / "out.npy"), SAMPLES)


def test_keys_are_private_and_never_replaced(cli, guarded):
    folder = cli.folder / "keys"
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}
    assert "exists" in streamreg(cli.folder, "keygen", "keys", "radio", status=2)[1]
    (folder / "radio.key_secret").chmod(0o644)
    assert "chmod 600" in streamreg(cli.folder, "run", "pipeline.toml", status=2)[1]


def test_a_missing_key_is_refused_before_anything_is_served(cli, guarded):
    (cli.folder / "keys" / "friend.key").unlink()
    _, errors = streamreg(cli.folder, "run", "pipeline.toml", status=2)
    assert "friend.key is not a key file" in errors
    assert not (cli.folder / "out.npy").exists()
