"""Crashes, hangs and interruptions change nothing in the results."""

import json
import signal
import socket
import time
from contextlib import suppress
from urllib.request import urlopen

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

import chaos
from streamreg_nodes import Publisher
from streamreg_nodes.state import health, records

SAMPLES = np.arange(3000.0)
REPLAY = {"kind": "replay", "path": "in.npy", "sample_rate": 1000, "pace": 1, "block": 20}
FILE = {"kind": "file", "input": "radio", "path": "out.npy", "checkpoint_seconds": 0.05}


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def status(cli, node):
    return health.read(cli.folder / "pipeline.toml.state" / f"{node}.status") or {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def under_way(cli, *options, radio=REPLAY, **nodes):
    np.save(cli.folder / "in.npy", SAMPLES)
    run = cli.start("run", cli.config(radio=radio, out=FILE, **nodes), *options)
    until(lambda: status(cli, "out").get("durable", 0) > 2)
    return run


def assert_complete(cli):
    assert_array_equal(np.load(cli.folder / "out.npy"), SAMPLES)
    assert not (cli.folder / "pipeline.toml.state").exists()


@pytest.fixture
def interrupted(cli):
    run = under_way(cli)
    run.send_signal(signal.SIGINT)
    cli.finish(run, 130)
    assert len(np.load(cli.folder / "out.npy")) < len(SAMPLES)
    return cli


@pytest.mark.parametrize("graph", chaos.GRAPHS)
def test_random_kills_leave_the_output_byte_for_byte(graph):
    assert chaos.survives(graph, kills=6, seed=1, samples=6000)


def test_kernels_give_the_same_bits_freshly_compiled_and_loaded(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert chaos.unbroken("diamond", 1000) == chaos.unbroken("diamond", 1000)


def test_the_same_command_resumes_and_success_clears_the_state(interrupted):
    assert "resuming" in interrupted("run", "pipeline.toml")[1]
    assert_complete(interrupted)


@pytest.mark.parametrize("change", ["the settings", "in.npy", "damaged", "format"])
def test_state_that_cannot_be_continued_is_refused_until_fresh(interrupted, change):
    cli, stored = interrupted, interrupted.folder / "pipeline.toml.state" / "out.checkpoint"
    cli.config(
        radio=REPLAY | {"pace": "max"} | ({"block": 7} if change == "the settings" else {}),
        out=FILE,
    )
    if change == "in.npy":
        np.save(cli.folder / "in.npy", SAMPLES)
    elif change == "damaged":
        stored.write_bytes(stored.read_bytes()[:-1] + b"?")
    elif change == "format":
        stored.write_bytes(records.record({"format": 99}))
    before = (cli.folder / "out.npy").read_bytes()
    errors = cli("run", "pipeline.toml", status=2)[1]
    assert change in errors
    assert "--fresh" in errors
    assert (cli.folder / "out.npy").read_bytes() == before
    cli("run", "pipeline.toml", "--fresh")
    assert_complete(cli)


def test_fresh_replaces_only_what_the_interrupted_run_wrote(interrupted):
    (interrupted.folder / "other.npy").write_text("precious")
    interrupted.config(radio=REPLAY, out=FILE | {"path": "other.npy"})
    assert "--overwrite" in interrupted("run", "pipeline.toml", "--fresh", status=2)[1]
    assert (interrupted.folder / "other.npy").read_text() == "precious"


def test_an_output_that_was_cut_short_is_not_continued(interrupted):
    (interrupted.folder / "out.npy").write_bytes(b"")
    assert "--fresh" in interrupted("run", "pipeline.toml", status=1)[1]


def test_a_full_disk_ends_the_run_and_loses_nothing(interrupted):
    draft = interrupted.folder / "pipeline.toml.state" / "out.checkpoint~"
    draft.symlink_to("/dev/full")
    assert "No space left on device" in interrupted("run", "pipeline.toml", status=1)[1]
    draft.unlink()
    interrupted("run", "pipeline.toml")
    assert_complete(interrupted)


def test_a_frozen_node_is_replaced(cli):
    run = under_way(cli)
    psutil.Process(status(cli, "out")["pid"]).suspend()
    assert "'out' stopped responding" in cli.finish(run)[1]
    assert_complete(cli)


def test_a_node_that_keeps_dying_ends_the_run_with_the_reason(cli):
    run = cli.start(
        "run", cli.config(radio={"kind": "simulate", "scene": "fading", "pace": 1}, out=FILE)
    )
    until(lambda: status(cli, "radio") and status(cli, "out"))
    spared, supervisor = status(cli, "radio")["pid"], psutil.Process(run.pid)

    def kill_the_sink():
        with suppress(psutil.NoSuchProcess):
            for child in supervisor.children():
                if child.pid != spared:
                    child.kill()
        return run.poll() is not None

    until(kill_the_sink)
    assert "giving up: the process of node 'out' was killed by SIGKILL" in cli.finish(run, 1)[1]


def test_samples_taken_from_a_live_feed_survive_the_death_of_every_node(cli):
    radio = {
        "kind": "live",
        "url": f"zmq+tcp://127.0.0.1:{free_port()}",
        "checkpoint_seconds": 1000,
    }
    with Publisher(radio["url"], 100) as publisher:
        run = cli.start("run", cli.config(radio=radio, out=FILE | {"checkpoint_seconds": 1000}))
        publisher.wait_for_readers(timeout=60)
        publisher.send(SAMPLES)
        until(lambda: status(cli, "out").get("index") == len(SAMPLES))
        for process in [run, *psutil.Process(run.pid).children()]:
            process.kill()
        cli.finish(run, -signal.SIGKILL)
        (cli.folder / "out.npy").unlink()
        run = cli.start("run", "pipeline.toml")
        until(lambda: status(cli, "out")["restarts"] and status(cli, "out")["state"] == "running")
        until(lambda: status(cli, "out")["index"] == len(SAMPLES))
        run.terminate()
        cli.finish(run, 130)
    assert_array_equal(np.load(cli.folder / "out.npy"), SAMPLES)


def test_status_shows_each_nodes_health_as_a_table_json_and_metrics(cli):
    samples = np.cos(0.2 * np.pi * np.arange(60_000)) + np.random.default_rng(0).normal(
        0, 0.1, 60_000
    )
    samples[[10, 11]] = np.nan
    np.save(cli.folder / "in.npy", samples)
    tracker = {"kind": "sinusoids", "input": "radio", "frequencies": [100]}
    config, port = (
        cli.config(radio=REPLAY, tracker=tracker, out=FILE | {"input": "tracker"}),
        free_port(),
    )
    run = cli.start("run", config, "--metrics", port)
    until(lambda: status(cli, "out").get("index", 0) > 500)
    psutil.Process(status(cli, "out")["pid"]).kill()
    until(
        lambda: (
            status(cli, "out")["restarts"]
            and status(cli, "out")["rate"]
            and status(cli, "tracker")["rate"]
        )
    )
    rows = json.loads(cli("status", config, "--json")[0])
    assert (rows["radio"]["rejected"], rows["radio"]["gaps"], rows["out"]["restarts"]) == (2, 0, 1)
    assert 0.05 < rows["tracker"]["error"] < 0.3
    assert 0.01 < rows["tracker"]["penalty"] < 0.04
    assert cli("status", config)[0].splitlines()[2].split()[:3] == [
        "tracker",
        "sinusoids",
        "running",
    ]
    with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        assert 'streamreg_rejected_total{node="radio"} 2.0' in reply.read().decode()
    run.terminate()
    cli.finish(run, 130)
    assert 'streamreg_up{node="out"} 0.0' in cli("status", config, "--prometheus", status=1)[0]
