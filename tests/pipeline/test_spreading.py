"""Shards, and a Dask cluster, give the results of one plain process."""

import json

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

from command_line import streamreg
from runs import FILE, GATE, GATED, REPLAY, SAMPLES, assert_complete, status, supervised, until
from streamreg import Estimates, SinusoidTracker
from streamreg_nodes import Subscriber
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.graph import keys
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime import agent, cluster
from streamreg_nodes.runtime.processes import Assignment
from streamreg_nodes.state.folder import StateFolder


def test_shards_are_merged_in_order_also_across_a_gap(cli, rng):
    samples = rng.normal(size=(600, 5))
    samples[280:300, :2] = np.nan  # so one shard's windows empty sooner than the others'
    samples.tofile(cli.folder / "in.sigmf-data")
    captures = [{"core:sample_start": s, "core:global_index": g} for s, g in [(0, 0), (300, 900)]]
    meta = {"global": {"core:datatype": "rf64_le", "core:num_channels": 5}, "captures": captures}
    (cli.folder / "in.sigmf-meta").write_text(json.dumps(meta))
    sharded = {
        "kind": "sinusoids",
        "input": "radio",
        "frequencies": [0.1],
        "window": 32,
        "shards": 3,
    }
    radio = {"kind": "replay", "path": "in.sigmf-meta", "block": 64}
    config = cli.config(radio=radio, tracker=sharded, out=FILE | {"input": "tracker"})
    streamreg(cli.folder, "run", config)
    tracker = SinusoidTracker([0.1], 32)
    stored = np.load(cli.folder / "out.npy")
    expected = Estimates.concatenate(
        [tracker.update(samples[:300]), tracker.update(samples[300:], 900)]
    )
    for name in ("index", "time", "amplitudes", "prediction", "status"):
        assert_allclose(stored[name], expected.arrays()[name], rtol=1e-6, atol=1e-12, err_msg=name)


def test_more_shards_than_channels_are_refused(cli):
    np.save(cli.folder / "in.npy", np.ones((10, 2)))
    sharded = {"kind": "sinusoids", "input": "radio", "frequencies": [0.1], "shards": 3}
    config = cli.config(radio=REPLAY, tracker=sharded, out=FILE | {"input": "tracker"})
    assert (
        "shards must be at most the 2 channels" in streamreg(cli.folder, "run", config, status=2)[1]
    )


@pytest.fixture
def workers(cli, monkeypatch, request):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_REPLY_SECONDS", 2)
    monkeypatch.setenv("TMPDIR", str(cli.folder))
    np.save(cli.folder / "in.npy", SAMPLES)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "silence_logs": 60}
    local["processes"] = getattr(request, "param", "apart") == "apart"
    private = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local, **private) as made:
        yield made
        # It tries to reach a scheduler that a test may have closed.
        with pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": 1}):
            made.close()


on_dask = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


@on_dask
def test_a_cluster_finishes_the_run_after_losing_a_worker(cli, caplog, workers):
    own = {"kind": "numpy:abs", "input": "radio"}
    config = cli.config(radio=GATED, gate=GATE, own=own, out=FILE | {"input": "own"})
    with supervised(config, scheduler=workers.scheduler_address) as outcome:
        until(lambda: status(cli.folder, "out").get("durable", 0) > 2)
        psutil.Process(status(cli.folder, "radio")["pid"]).parent().kill()
        until(lambda: status(cli.folder, "gate")["restarts"])
        with Subscriber.from_config(config):
            assert outcome.result() == 0
    assert "'radio', 'gate' was out of reach" in caplog.text
    assert_complete(cli.folder)
    assert not list(cli.folder.rglob("*.key*"))


@on_dask
@pytest.mark.parametrize("workers", ["in this process"], indirect=True)
def test_the_loss_of_the_scheduler_is_named(cli, workers, monkeypatch):
    monkeypatch.setattr(cluster, "_SCHEDULER_SECONDS", 2)
    config = cli.config(radio=GATED, gate=GATE, out=FILE)
    with supervised(config, scheduler=workers.scheduler_address) as outcome:
        until(lambda: status(cli.folder, "out").get("durable", 0) > 2)
        workers.sync(workers.scheduler.close)
        with pytest.raises(PipelineError, match=r"the Dask scheduler at \S+ was lost"):
            outcome.result()
    monkeypatch.setattr(agent, "LEASE_SECONDS", 0)
    until(lambda: not psutil.pid_exists(status(cli.folder, "out")["pid"]))


def test_what_dask_logs_of_a_call_holds_no_secret(tmp_path):
    nodes = {"radio": {"kind": "live", "url": "mqtt://me:sesame@127.0.0.1/a"}}
    graph = Graph(tmp_path / "pipeline.toml", nodes, run_keys=keys.for_one_run(nodes))
    work = Assignment.of(graph, ["radio"], StateFolder(graph), overwrite=False)
    logged = pytest.importorskip("distributed.worker").convert_args_to_str((work, False))
    assert "radio" in logged
    assert "sesame" not in logged
    assert work.keys["radio"][1] not in logged
