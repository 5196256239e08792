"""Crashes, hangs and interruptions change nothing in the results."""

import json
import os
import shutil
import signal
from functools import partial
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

import chaos
from command_line import streamreg
from conftest import Commands
from example_sensor import free_port
from runs import FILE, GATE, GATED, REPLAY, SAMPLES, assert_complete, status, supervised, until
from streamreg_nodes import Publisher, Subscriber
from streamreg_nodes.errors import INTERRUPTED, PipelineError
from streamreg_nodes.graph.config import load
from streamreg_nodes.runtime import supervisor, watch
from streamreg_nodes.runtime.processes import LocalLauncher
from streamreg_nodes.state import records
from streamreg_nodes.state.folder import StateFolder


@pytest.fixture(scope="module")
def interruption(tmp_path_factory):
    """The folder of a run that was stopped half way, and a copy of it."""
    cli = Commands(tmp_path_factory.mktemp("run"))
    copy = tmp_path_factory.mktemp("copy")
    np.save(cli.folder / "in.npy", SAMPLES)
    with supervised(cli.config(radio=REPLAY | {"pace": 0.1}, out=FILE)) as outcome:
        until(lambda: status(cli.folder, "out").get("durable", 0) > 2)
    assert outcome.result() == INTERRUPTED
    assert 0 < len(np.load(cli.folder / "out.npy")) < len(SAMPLES)
    cli.config(radio=REPLAY, out=FILE)
    return cli, shutil.copytree(cli.folder, copy / "run")


@pytest.fixture
def interrupted(interruption):
    cli, copy = interruption
    shutil.rmtree(cli.folder)
    shutil.copytree(copy, cli.folder)
    return cli


def resume(cli, *options, status=0):
    return streamreg(cli.folder, "run", "pipeline.toml", *options, status=status)[1]


@pytest.mark.parametrize("graph", [*chaos.GRAPHS, chaos.LIVE])
def test_random_kills_leave_the_output_byte_for_byte(graph):
    assert chaos.survives(graph, kills=6, seed=1, samples=4000)


def test_kernels_give_the_same_bits_freshly_compiled_and_loaded(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert chaos.unbroken("diamond", 1000) == chaos.unbroken("diamond", 1000)


def test_the_same_command_resumes_and_success_clears_the_state(interrupted, caplog):
    resume(interrupted)
    assert "resuming" in caplog.text
    assert_complete(interrupted.folder)


@pytest.mark.parametrize("change", ["in.npy", "damaged", "format"])
def test_state_that_cannot_be_continued_is_refused_until_fresh(interrupted, change):
    cli = interrupted
    stored = interrupted.folder / "pipeline.toml.state" / "out.checkpoint"
    if change == "in.npy":
        np.save(cli.folder / "in.npy", SAMPLES)
    elif change == "damaged":
        stored.write_bytes(stored.read_bytes()[:-1] + b"?")
    elif change == "format":
        stored.write_bytes(records.record({"format": 99}))
    before = (cli.folder / "out.npy").read_bytes()
    errors = resume(cli, status=2)
    assert change in errors
    assert "--fresh" in errors
    assert (cli.folder / "out.npy").read_bytes() == before
    resume(cli, "--fresh")
    assert_complete(cli.folder)
    assert (cli.folder / "out.old-1.npy").read_bytes() == before


@pytest.mark.parametrize("left", [b'["/cut', b"\xff", None])
def test_a_lost_record_of_outputs_is_named_and_overwrite_resumes(interrupted, caplog, left):
    record = interrupted.folder / "pipeline.toml.state" / "out.outputs"
    record.unlink()
    if left:
        record.write_bytes(left)
    errors = resume(interrupted, status=2)
    assert f"out.outputs is {'damaged' if left else 'missing'}" in errors
    assert "--overwrite to resume" in errors
    resume(interrupted, "--overwrite")
    assert "resuming" in caplog.text
    assert_complete(interrupted.folder)


def test_an_edit_of_a_replay_runs_it_again_and_keeps_the_old_output(interrupted, capfd):
    before = (interrupted.folder / "out.npy").read_bytes()
    interrupted.config(radio=REPLAY | {"block": 7}, out=FILE)
    resume(interrupted)
    assert "node 'radio' starts again, since block changed" in capfd.readouterr().err
    assert_complete(interrupted.folder)
    assert (interrupted.folder / "out.old-1.npy").read_bytes() == before


def test_a_node_added_to_a_replay_gets_all_of_it_while_the_others_resume(interrupted):
    interrupted.config(radio=REPLAY, out=FILE, more=FILE | {"path": "more.npy"})
    resume(interrupted)
    assert_complete(interrupted.folder)
    assert_array_equal(np.load(interrupted.folder / "more.npy"), SAMPLES)
    assert not list(interrupted.folder.glob("*.old-*"))


def test_a_node_that_outlived_its_supervisor_is_named(interrupted):
    folder = StateFolder(load(interrupted.folder / "pipeline.toml"))
    with folder.locked("out", 0), pytest.raises(PipelineError, match=f"'out' .* PID {os.getpid()}"):
        supervisor.prepare(folder, ["radio", "out"], overwrite=False, fresh=False, patience=0)


def test_fresh_replaces_only_what_the_interrupted_run_wrote(interrupted):
    (interrupted.folder / "other.npy").write_text("precious")
    interrupted.config(radio=REPLAY, out=FILE | {"path": "other.npy"})
    assert "--overwrite" in resume(interrupted, "--fresh", status=2)
    assert (interrupted.folder / "other.npy").read_text() == "precious"


def test_an_output_that_was_cut_short_is_not_continued(interrupted, capfd):
    (interrupted.folder / "out.npy").write_bytes(b"")
    resume(interrupted, status=1)
    assert "--fresh" in capfd.readouterr().err


def test_a_full_disk_ends_the_run_and_loses_nothing(interrupted, capfd):
    draft = interrupted.folder / "pipeline.toml.state" / "out.checkpoint~"
    draft.symlink_to("/dev/full")
    resume(interrupted, status=1)
    assert "No space left on device" in capfd.readouterr().err
    draft.unlink()
    resume(interrupted)
    assert_complete(interrupted.folder)


def test_a_frozen_node_is_replaced(cli, monkeypatch, caplog):
    monkeypatch.setattr(watch, "_FROZEN_SECONDS", 1.5)
    np.save(cli.folder / "in.npy", SAMPLES)
    with supervised(config := cli.config(radio=GATED, gate=GATE, out=FILE)) as outcome:
        until(lambda: status(cli.folder, "out").get("durable", 0) > 2)
        psutil.Process(status(cli.folder, "out")["pid"]).suspend()
        with Subscriber.from_config(config):
            assert outcome.result() == 0
    assert "'out' stopped responding" in caplog.text
    assert_complete(cli.folder)


def test_a_node_that_hangs_in_a_step_is_replaced(cli):
    radio = {"kind": "simulate", "scene": "fading", "paths": 1}
    # Nobody reads what it prints.
    printer = {"kind": "stdout", "input": "radio", "hang_seconds": 0.2}
    run = cli.start("run", cli.config(radio=radio, out=printer))
    assert "'out' spent over 0.2 s (hang_seconds) on one step" in run.stderr.readline()


def test_a_producer_holds_back_while_its_consumers_disk_stalls(cli):
    radio = {"kind": "simulate", "scene": "line", "sensors": 64, "block": 4096}  # 4 MB
    cli.start("run", config := cli.config(radio=radio, out=GATE | {"process": "out"}))
    until((cli.folder / "pipeline.toml.state" / "out.checkpoint").exists)
    os.mkfifo(cli.folder / "pipeline.toml.state" / "out.checkpoint~")  # Opening it blocks.
    with Subscriber.from_config(config, timeout=60) as subscriber:
        next(iter(subscriber))
    source = partial(status, cli.folder, "radio")
    until(lambda: source()["index"] >= 16 * 4096 and 0 < source()["rate"] < 2 * 4096)
    assert source()["index"] < 24 * 4096


def test_a_node_that_keeps_dying_ends_the_run_with_the_reason(cli, monkeypatch):
    def start_and_kill(launcher, names):
        process = start(launcher, names)
        if names == ["out"]:
            process.order("kill")
        return process

    start = LocalLauncher.start
    monkeypatch.setattr(LocalLauncher, "start", start_and_kill)
    monkeypatch.setattr(watch, "_LONGEST_DELAY", 0)
    config = cli.config(radio={"kind": "simulate", "scene": "fading", "pace": 1}, out=FILE)
    reason = "giving up: the process of node 'out' was killed by SIGKILL"
    with supervised(config) as outcome, pytest.raises(PipelineError, match=reason):
        outcome.result()


def test_samples_taken_from_a_live_feed_survive_the_death_of_every_node(cli):
    rarely = {"checkpoint_seconds": 1000}
    out = partial(status, cli.folder, "out")
    radio = {"kind": "live", "url": f"zmq+tcp://127.0.0.1:{free_port()}", **rarely}
    with Publisher(radio["url"], 100) as publisher:
        run = cli.start("run", config := cli.config(radio=radio, out=FILE | rarely))
        publisher.wait_for_readers(timeout=60)
        publisher.send(SAMPLES)
        until(lambda: out().get("index") == len(SAMPLES))
        for process in [run, *psutil.Process(run.pid).children()]:
            process.kill()
        cli.finish(run, -signal.SIGKILL)
        (cli.folder / "out.npy").unlink()
        with supervised(config):
            until(lambda: out()["restarts"] and out()["state"] == "running")
            until(lambda: out()["index"] == len(SAMPLES))
    assert_array_equal(np.load(cli.folder / "out.npy"), SAMPLES)


def test_status_shows_each_nodes_health_as_a_table_json_and_metrics(cli, rng):
    samples = np.cos(0.2 * np.pi * np.arange(200_000)) + rng.normal(0, 0.1, 200_000)
    samples[[10, 11]] = np.nan
    np.save(cli.folder / "in.npy", samples)
    config = cli.config(
        radio=REPLAY | {"pace": 1, "process": "both"},
        tracker={"kind": "sinusoids", "input": "radio", "frequencies": [100], "process": "both"},
        out=FILE | {"input": "tracker"},
    )
    out = partial(status, cli.folder, "out")
    show = partial(streamreg, cli.folder, "status", config)
    with supervised(config, metrics=(port := free_port())):
        until(lambda: out().get("index", 0) > 500)
        psutil.Process(out()["pid"]).kill()
        until(lambda: out()["restarts"] and out()["rate"])
        radio, tracker, sink = json.loads(show("--json")[0]).values()
        assert (radio["rejected"], radio["gaps"], sink["restarts"]) == (2, 0, 1)
        assert 0.05 < tracker["error"] < 0.3
        # Under auto, one real tone gets its noise variance over its squared amplitude: 0.01.
        assert 0.005 < tracker["penalty"] < 0.02
        assert show()[0].splitlines()[2].split()[:3] == ["tracker", "sinusoids", "running"]
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as reply:
            assert 'streamreg_rejected_total{node="radio"} 2.0' in reply.read().decode()
    assert 'streamreg_up{node="out"} 0.0' in show("--prometheus", status=1)[0]
