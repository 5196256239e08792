"""How runs end: by failure, by interruption, and with viewers that are absent or slow."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import zmq
from numpy.testing import assert_array_equal

from command_line import streamreg
from runs import supervised, until
from streamreg.simulate import FadingChannel
from streamreg_nodes import Publisher, Subscriber
from streamreg_nodes.graph import addresses
from streamreg_nodes.graph.config import load
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.wire.messages import Block

ENDLESS = {
    "kind": "simulate",
    "scene": "fading",
    "paths": 1,
    "sample_rate": 1e4,
    "pace": "realtime",
    "block": 100,
}
FILE = {"kind": "file", "input": "radio", "path": "out.npy"}
VIEWERS = {"kind": "publish", "input": "radio", "process": "others"}


def flowing(cli, **nodes):
    """Start an endless run, and return it with its processes once samples have been published."""
    config = cli.config(radio=ENDLESS, out=FILE, viewers=VIEWERS, **nodes)
    run = cli.start("run", config)
    with Subscriber.from_config(config, "viewers", timeout=60) as subscriber:
        next(m for m in subscriber if m.arrays["index"][0] > 2000)
    return run, psutil.Process(run.pid).children()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_ended_whole(cli, processes):
    until(lambda: all(map(has_ended, processes)))
    stored = np.load(cli.folder / "out.npy")
    assert len(stored) > 1000
    assert_array_equal(stored, FadingChannel(1).samples(0, len(stored)))
    return stored


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_keeps_off_a_second_and_an_interrupt_leaves_whole_files(cli, number):
    table = {"kind": "file", "input": "radio", "path": "out.csv", "process": "others"}
    run, processes = flowing(cli, table=table, unwatched=VIEWERS)
    refusal = streamreg(cli.folder, "run", "pipeline.toml", "--overwrite", status=1)[1]
    assert "already running" in refusal
    assert all(process.environ()["OPENBLAS_NUM_THREADS"] == "1" for process in processes)
    run.send_signal(number)
    assert cli.finish(run, 130)[1] == ""
    assert not any(process.is_running() for process in processes)
    stored = assert_ended_whole(cli, processes)
    assert len((cli.folder / "out.csv").read_text().splitlines()) == len(stored) + 1


def test_a_process_loads_only_what_its_own_nodes_need(cli):
    tracker = {"kind": "sinusoids", "input": "radio", "frequencies": [1], "process": "others"}
    _, processes = flowing(cli, tracker=tracker, estimates=VIEWERS | {"input": "tracker"})
    compilers = [any("llvmlite" in part.path for part in p.memory_maps()) for p in processes]
    assert sorted(compilers) == [False, False, True]


def test_nodes_do_not_outlive_a_killed_supervisor(cli):
    run, processes = flowing(cli)
    run.kill()
    cli.finish(run, -signal.SIGKILL)
    assert_ended_whole(cli, processes)


def test_what_killed_nodes_leave_behind_is_swept_up_by_the_next(cli):
    run, processes = flowing(cli)
    sockets = [Path(addresses.address_of(load(cli.folder / "pipeline.toml"), "radio")[6:])]
    left = [*sockets, *(Path(f.path) for p in processes for f in p.open_files())]
    left = [path for path in left if path.parent == sockets[0].parent]
    assert [path.exists() for path in left] == [True] * 4
    for stop in ("suspend", "kill"):
        for process in (psutil.Process(run.pid), *processes):
            getattr(process, stop)()

    def swept():
        Publisher(f"ipc://{cli.folder}/feed", 1).close()
        return not any(path.exists() for path in left)

    until(swept)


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
    with supervised(config) as outcome, Subscriber.from_config(config, timeout=60) as subscriber:
        assert outcome.result() == 0
        messages = list(subscriber)
    assert subscriber.missed > 0
    assert subscriber.received == sum(len(message.arrays["index"]) for message in messages)
    assert subscriber.received + subscriber.missed == 2_000_000


def test_large_blocks_do_not_pile_up_behind_a_stalled_subscriber(tmp_path):
    # 16 MB
    address = f"ipc://{tmp_path}/out"
    block = Block(1, {"samples": np.ones((1, 2**21))})
    with Inline(overwrite=False) as pipeline, Subscriber(address, timeout=60) as subscriber:
        pipeline.add_node("radio", **ENDLESS)
        pipeline.add_node("out", kind="publish", input="radio", address=address, wait_for=1)
        messages = iter(subscriber)
        node = pipeline.node("out")
        for _ in range(2):
            list(node.step("input", block))
            next(messages)
        # The subscriber takes in some, and the publisher keeps some: at most 128 MB each.
        for _ in range(40):
            list(node.step("input", block))
        with ThreadPoolExecutor(1) as thread:
            thread.submit(node.finish)
            assert 2 <= len(list(messages)) <= 20
    assert subscriber.received + subscriber.missed == 42


def test_real_time_replay_never_runs_ahead_of_the_clock(tmp_path):
    np.save(path := tmp_path / "in.npy", np.arange(100.0))
    with Inline(overwrite=False) as pipeline:
        pipeline.add_node("radio", kind="replay", path=path, sample_rate=250, pace=2, block=5)
        began = time.monotonic()
        arrivals = {block.stop: time.monotonic() for block in pipeline.node("radio").blocks()}
    assert list(arrivals) == list(range(5, 101, 5))
    assert all(when - began >= stop / 500 for stop, when in arrivals.items())
