"""Editing a deployment, and replacing its outputs, loses nothing."""

import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from unittest.mock import patch
from urllib.parse import quote

import numpy as np
import polars as pl
import psutil
import pytest
from numpy.testing import assert_array_equal

from command_line import streamreg
from example_sensor import free_port
from runs import FILE, REPLAY, SAMPLES, assert_complete, status, supervised, until
from streamreg.io import open_recording
from streamreg.io.writers import CsvWriter
from streamreg_nodes import Publisher
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.state import fingerprints

OFTEN = {"checkpoint_seconds": 0.05, "process": "all"}
FULL = OSError(28, "No space left on device")


def recorded(path):
    return np.concatenate([samples for _, samples in open_recording(path).blocks(1024)])


def kill(run):
    for process in [run, *psutil.Process(run.pid).children()]:
        process.kill()
    run.wait()


def test_an_edit_of_a_live_run_restarts_only_what_it_affects(cli, capfd):
    def config(buffer_mb, most):
        return cli.config(
            radio={"kind": "live", "url": url, "buffer_mb": buffer_mb, **OFTEN},
            raw=FILE | {"path": "raw.srec"} | OFTEN,
            clipped={"kind": "limits:clip", "input": "radio", "most": most, "shards": 2},
            out=FILE | {"input": "clipped", "path": "out.csv"} | OFTEN,
        )

    (cli.folder / "limits.py").write_text("def clip(samples, most): return samples.clip(0, most)")
    url = f"zmq+tcp://127.0.0.1:{free_port()}"
    samples = np.arange(400.0).reshape(200, 2)
    with Publisher(url, 100) as sensor:
        for settings, stop in (((64, 50), 100), ((8, 1000), 200)):
            until(lambda: not sensor._broadcast.audience.count())
            with supervised(config(*settings)):
                sensor.wait_for_readers(timeout=60)
                sensor.send(samples[stop - 100 : stop])
                until(lambda stop=stop: status(cli.folder, "out").get("index", 0) >= stop)
    errors = capfd.readouterr().err
    assert "node 'clipped/1' starts again, since most changed" in errors
    assert "node 'out' starts from now" in errors
    assert "'raw'" not in errors
    assert_array_equal(recorded(cli.folder / "raw.srec"), samples)
    for name, expected in (
        ("out.old-1.csv", samples[:100].clip(0, 50)),
        ("out.csv", samples[100:]),
    ):
        assert_array_equal(pl.read_csv(cli.folder / name)["samples"], expected.ravel())


def test_shards_that_join_at_different_places_are_merged(cli):
    def config(offset):
        own = {"kind": "sums:add", "input": "radio", "offset": offset, "shards": 2, "credit": 2}
        return cli.config(radio=radio, own=own | OFTEN, out=FILE | {"input": "own"} | OFTEN)

    def keep(name):
        shutil.copy(state / f"{quote(name, safe='')}.checkpoint", cli.folder / "earlier")

    (cli.folder / "sums.py").write_text("def add(samples, offset): return samples + offset")
    np.save(cli.folder / "in.npy", samples := np.column_stack([SAMPLES, -SAMPLES]))
    radio = REPLAY | OFTEN | {"pace": 0.5, "block": 5}
    state = cli.folder / "pipeline.toml.state"
    (earlier := cli.folder / "earlier").mkdir()
    for reached in (100, 600):
        with supervised(config(0)):
            until(lambda reached=reached: status(cli.folder, "out").get("index", 0) > reached)
        if reached == 100:
            for name in ("radio", "own/2/split"):
                keep(name)
    # As after a crash, when one split had stored more than the other and their source.
    shutil.copytree(earlier, state, dirs_exist_ok=True)
    radio["pace"] = 100
    cli("run", config(1))
    stored = np.load(cli.folder / "out.npy")
    first = np.isnan(stored[:, 0]).sum()
    assert 600 < first < len(samples)
    assert_array_equal(stored[first:], samples[first:] + 1)


def test_only_keys_that_change_results_mark_a_node_and_those_after_it(tmp_path):
    def affected(name, **edit):
        edited = Graph(tmp_path, nodes | {name: nodes[name] | edit})
        before = fingerprints.lineages(Graph(tmp_path, nodes))
        return {n for n, mark in fingerprints.lineages(edited).items() if mark != before[n]}

    nodes = {
        "radio": {"kind": "live", "url": "udp://:9000"},
        "raw": FILE,
        "tracker": {"kind": "sinusoids", "input": "radio"},
        "out": FILE | {"input": "tracker"},
    }
    assert affected("tracker", window=64) == {"tracker", "out"}
    assert affected("radio", buffer_mb=1, latency=1, process="x") == set()
    assert affected("radio", columns=["a"]) == set(nodes)


def test_nodes_run_by_hand_follow_a_source_that_starts_afresh(cli):
    source = {"kind": "simulate", "scene": "fading", "paths": 1, "sample_rate": 1000, "block": 20}
    path = cli.config(radio=source | {"pace": 1}, out=FILE)
    radio, out = (cli.start("node", path, name) for name in ("radio", "out"))
    until(lambda: status(cli.folder, "out").get("durable", 0) > 2)
    kill(radio)
    cli.config(radio=source | {"samples": 100}, out=FILE)
    cli("node", path, "radio", "--fresh")
    assert "node 'out' starts again, since its input did" in cli.finish(out)[1]
    assert len(np.load(cli.folder / "out.npy")) == 100
    assert len(np.load(cli.folder / "out.old-1.npy")) > 0


def test_fresh_keeps_live_samples_that_had_reached_no_file(cli):
    url = f"zmq+tcp://127.0.0.1:{free_port()}"
    stalled = {"kind": "publish", "input": "radio", "wait_for": 1}
    path = cli.config(radio={"kind": "live", "url": url}, out=stalled)
    with Publisher(url, 100) as sensor:
        run = cli.start("run", path)
        sensor.wait_for_readers(timeout=60)
        sensor.send(SAMPLES)
        until(lambda: status(cli.folder, "radio").get("index") == len(SAMPLES))
        kill(run)
        with supervised(path, fresh=True):
            pass
    assert_array_equal(recorded(cli.folder / "radio.unsent-1.srec"), SAMPLES)


def test_parquet_is_readable_after_a_kill_and_resumes(cli):
    np.save(cli.folder / "in.npy", SAMPLES)
    out = FILE | {"path": "out.parquet"} | OFTEN
    run = cli.start("run", cli.config(radio=REPLAY | OFTEN | {"pace": 0.1}, out=out))
    until(lambda: status(cli.folder, "out").get("durable", 0) > 2)
    kill(run)
    kept = pl.read_parquet(cli.folder / "out.parquet")["samples"]
    assert len(kept) > 0
    assert_array_equal(kept, SAMPLES[: len(kept)])
    cli("run", cli.config(radio=REPLAY | OFTEN, out=out))
    assert_array_equal(pl.read_parquet(cli.folder / "out.parquet")["samples"], SAMPLES)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_recording_to_parquet_keeps_its_rows_through_a_signal(cli, number):
    def stored():
        with suppress(OSError, pl.exceptions.PolarsError):
            return pl.read_parquet((cli.folder / "out.parquet").read_bytes())["samples"].to_list()

    with Publisher(url := f"zmq+tcp://127.0.0.1:{free_port()}", 100) as sensor:
        recorder = cli.start("record", url, "-o", "out.parquet")
        sensor.wait_for_readers(timeout=60)
        sensor.send(SAMPLES)
        until(stored)
        recorder.send_signal(number)
        recorder.wait()
    assert stored() == SAMPLES.tolist()


def test_a_failed_overwrite_leaves_the_old_result_and_names_the_file(tmp_path):
    np.save(tmp_path / "in.npy", SAMPLES)
    (out := tmp_path / "out.csv").write_text("precious")
    out.chmod(0o600)
    command = ("record", "in.npy", "-o", "out.csv", "--overwrite")
    with patch.object(CsvWriter, "_store", side_effect=FULL):
        errors = streamreg(tmp_path, *command, status=1)[1]
    assert "No space left on device: " in errors
    assert "out.csv" in errors
    assert out.read_text() == "precious"
    streamreg(tmp_path, *command)
    assert len(pl.read_csv(out)) == len(SAMPLES)
    assert out.stat().st_mode & 0o777 == 0o600
    assert not [*tmp_path.glob("*.old-*"), *tmp_path.glob("*.partial-*")]


def test_a_pipeline_keeps_what_it_overwrites_until_it_has_finished(cli):
    np.save(cli.folder / "in.npy", SAMPLES)
    (cli.folder / "out.npy").write_text("precious")
    path = cli.config(radio=REPLAY | OFTEN, out=FILE | OFTEN)
    limited = 'ulimit -f 20; exec "$@"'
    command = [sys.executable, "-m", "streamreg_nodes", "run", path, "--overwrite"]
    failed = subprocess.run(["sh", "-c", limited, "sh", *command], capture_output=True, text=True)
    assert failed.returncode == 1
    assert "File too large" in failed.stderr
    assert "kept in" in failed.stderr
    assert (cli.folder / "out.old-1.npy").read_text() == "precious"
    cli("run", path)
    assert_complete(cli.folder)
    assert not (cli.folder / "out.old-1.npy").exists()
