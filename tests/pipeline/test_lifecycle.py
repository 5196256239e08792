"""How runs end: by failure, by interruption, and with viewers that are absent or slow."""

import signal
import socket
import time

import numpy as np
import psutil
import pytest
import zmq
from numpy.testing import assert_array_equal

from streamreg.simulate import FadingChannel
from streamreg_nodes import Subscriber

ENDLESS = {
    "kind": "simulate",
    "scene": "fading",
    "paths": 1,
    "sample_rate": 1e4,
    "pace": "realtime",
}
ENDLESS["block"] = 100
FILE = {"kind": "file", "input": "radio", "path": "out.npy"}
VIEWERS = {"kind": "publish", "input": "radio"}


def flowing(cli, **nodes):
    """Start an endless run, and return it with its processes once samples have been published."""
    config = cli.config(radio=ENDLESS, out=FILE, viewers=VIEWERS, **nodes)
    run = cli.start("run", config)
    with Subscriber.from_config(config, "viewers", timeout=60) as subscriber:
        next(m for m in subscriber if m.arrays["index"][0] > 2000)
    return run, psutil.Process(run.pid).children()


def assert_ended_whole(cli, processes):
    _, alive = psutil.wait_procs(processes, timeout=20)
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []
    stored = np.load(cli.folder / "out.npy")
    assert len(stored) > 1000
    assert_array_equal(stored, FadingChannel(1).samples(0, len(stored)))
    return stored


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_complete_files_and_no_processes(cli, number):
    table = {"kind": "file", "input": "radio", "path": "out.csv"}
    run, processes = flowing(cli, table=table, unwatched=VIEWERS)
    run.send_signal(number)
    assert cli.finish(run, 130)[1] == ""
    assert not any(process.is_running() for process in processes)
    stored = assert_ended_whole(cli, processes)
    assert len((cli.folder / "out.csv").read_text().splitlines()) == len(stored) + 1


def test_nodes_do_not_outlive_a_killed_supervisor(cli):
    run, processes = flowing(cli)
    run.kill()
    cli.finish(run, -signal.SIGKILL)
    assert_ended_whole(cli, processes)


def test_a_second_run_cannot_take_over_the_first(cli):
    run, processes = flowing(cli)
    assert "already running" in cli("run", "pipeline.toml", "--overwrite", status=1)[1]
    assert all(process.environ()["OPENBLAS_NUM_THREADS"] == "1" for process in processes)
    run.terminate()
    cli.finish(run, 130)
    assert_ended_whole(cli, processes)


def test_a_node_that_fails_gives_its_reason(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        config = cli.config(radio=ENDLESS, viewers=VIEWERS | {"address": address})
        _, errors = cli("run", config, status=1)
    assert "node 'viewers' failed: Address already in use" in errors
    assert "Traceback" not in errors


def test_a_late_and_stalled_consumer_gets_everything_past_a_stray_client(cli):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    source = ENDLESS | {"pace": "max", "samples": 5000, "block": 10, "address": address}
    config = cli.config(radio=source, out=FILE | {"credit": 1}, viewers=VIEWERS | {"wait_for": 1})
    radio = cli.start("node", config, "radio")
    with zmq.Context() as context, context.socket(zmq.DEALER) as stray:
        stray.connect(address)
        stray.send(b"hello")
        assert "ignoring a peer" in radio.stderr.readline()
    others = [cli.start("node", config, name) for name in ("out", "viewers")]
    with Subscriber.from_config(config, timeout=60) as subscriber:
        list(subscriber)
    for node in (radio, *others):
        cli.finish(node)
    assert len(assert_ended_whole(cli, [])) == subscriber.received + subscriber.missed == 5000


def test_a_stalled_subscriber_holds_nothing_back_and_knows_what_it_missed(cli):
    source = ENDLESS | {"pace": "max", "samples": 2_000_000, "block": 500}
    config = cli.config(radio=source, viewers=VIEWERS | {"wait_for": 1, "backlog": 4})
    run = cli.start("run", config)
    with Subscriber.from_config(config, timeout=60) as subscriber:
        cli.finish(run)
        messages = list(subscriber)
    assert subscriber.missed > 0
    assert subscriber.received == sum(len(message.arrays["index"]) for message in messages)
    assert subscriber.received + subscriber.missed == 2_000_000


def test_real_time_replay_never_runs_ahead_of_the_clock(cli):
    np.save(cli.folder / "in.npy", np.arange(100.0))
    source = {"kind": "replay", "path": "in.npy", "sample_rate": 25, "pace": 2, "block": 5}
    started = time.monotonic()
    cli("run", cli.config(radio=source, out=FILE))
    assert time.monotonic() - started >= 2
    assert_array_equal(np.load(cli.folder / "out.npy"), np.arange(100.0))
