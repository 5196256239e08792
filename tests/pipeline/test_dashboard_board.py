"""What the dashboard and the report make of streams and files."""

import numpy as np
import pytest

from streamreg import Status
from streamreg.views.results import result_views
from streamreg.views.saved import read_results
from streamreg_nodes.dashboard import assets
from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.dashboard.watching import run_watched
from streamreg_nodes.errors import ConfigError
from streamreg_nodes.graph.config import Graph, with_shards
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.runtime.recent import LIVE, WHOLE, Recent
from streamreg_nodes.wire.messages import Block, Stream

RADAR = {"kind": "simulate", "scene": "stap", "antennas": 2, "pulses": 3, "samples": 600}
TONES = {"kind": "sinusoids", "frequencies": [0.1, 0.13], "window": 64, "penalty": "ml"}
RIDGE = {"kind": "ridge", "target": [2, 3], "window": 100, "reselect_every": 1}


def watched(output, reach=WHOLE, skip=0, **nodes):
    """Run a chain of nodes into a file, and return the board, which misses the first blocks."""
    with Inline(overwrite=False) as pipeline:
        earlier = None
        for name, table in (nodes | {"out": {"kind": "file", "path": str(output)}}).items():
            pipeline.add_node(name, **{"input": earlier} | table)
            earlier = name
        board = Board(pipeline.graph.nodes, reach)
        for name in nodes:
            recent = board.follow(name, pipeline.output(name))
            pipeline.watch(name, lambda block, r=recent: block.stop > skip and r.see(block))
        pipeline.run("out")
    return board


def by_key(views):
    return {view.key: view for view in views}


@pytest.fixture
def real(tmp_path, rng):
    samples = rng.standard_normal((600, 4)) + np.cos(0.2 * np.pi * np.arange(600))[:, None]
    samples[590] = np.nan
    np.save(tmp_path / "in.npy", samples)
    return {"kind": "replay", "path": str(tmp_path / "in.npy"), "sample_rate": 1, "block": 50}


@pytest.mark.parametrize("estimator", [TONES, RIDGE, RIDGE | {"taps": 2, "penalty": "gcv"}])
@pytest.mark.parametrize("is_real", [True, False])
def test_the_criterion_is_the_one_that_the_node_minimised(tmp_path, real, estimator, is_real):
    source = real if is_real else RADAR | {"block": 50}
    board = watched(tmp_path / "out.npy", LIVE, skip=300, source=source, fit=estimator)
    curve, *points = by_key(board.views("fit", 1))["criterion"].series
    used = np.load(tmp_path / "out.npy")["penalty"][-1, 1]
    assert [point.name[:6] for point in points] == ["chosen"]
    assert points[0].x[0] == pytest.approx(used, rel=1e-3)
    assert points[0].y[0] == pytest.approx(curve.y.min(), rel=1e-3)


def test_there_is_no_criterion_until_a_whole_window_has_been_seen(tmp_path, real):
    views = by_key(watched(tmp_path / "out.npy", skip=550, source=real, fit=TONES).views("fit"))
    assert "forecast" in views
    assert "criterion" not in views


def test_merged_shards_are_drawn_beside_their_own_channel(tmp_path, real):
    graph = with_shards(
        Graph(tmp_path, {"source": real, "fit": TONES | {"input": "source", "shards": 2}})
    )
    nodes = {name: graph.nodes[name] for name in graph.order() if name != "source"}
    board = watched(tmp_path / "out.npy", source=real, **nodes)
    signal = by_key(board.views("fit", 3))["forecast"].series[0]
    np.testing.assert_array_equal(signal.y[-5:], np.load(real["path"])[-5:, 3])


def test_eigenvalues_and_loading_are_those_of_the_latest_window(tmp_path, real):
    board = watched(
        tmp_path / "out.npy",
        source=real,
        covariance={"kind": "covariance", "window": 8, "hop": 50},
        weights={"kind": "loading", "angle": [0, 30], "loading": 0.5},
        beam={"kind": "beamformer", "input": "source", "weights": "weights"},
    )
    views, last = by_key(board.views("beam", 1)), np.load(real["path"])[-8:]
    eigenvalues, level = (10 ** (series.y / 10) for series in views["eigenvalues"].series)
    np.testing.assert_allclose(eigenvalues, np.linalg.eigvalsh(last.T @ last / 8)[::-1])
    np.testing.assert_allclose(level, 0.5)
    (gain,) = views["pattern"].series
    assert np.interp(30, gain.x, gain.y) == pytest.approx(0, abs=1e-6)
    assert all(board.views(name) for name in ("source", "covariance", "weights"))


def test_health_and_memory_follow_the_stream():
    recent = Recent(Stream("estimates", 1.0), LIVE)
    assert recent.health(now=0)["state"] == "waiting"
    for second in range(1, 21):
        index = np.arange(1000) + 10**9 + 1000 * second
        rows = {"index": index, "status": np.full(1000, int(Status.MISFIT))}
        recent.see(Block(int(index[-1]) + 1, rows), now=second)
    expected = {"state": "running", "index": index[-1] + 1, "rate": 1000, "flags": ["misfit"]}
    assert recent.health(now=21) == expected
    assert recent.health(now=30)["state"] == "stale"
    assert len(recent.blocks()) == LIVE.estimates / 1000
    recent.see(Block(recent.stop, {}, last=True))
    assert recent.health()["state"] == "ended"


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(assets, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[dashboard\]"'):
        run_watched(pytest.fail, Graph(tmp_path, {}), True, None)


@pytest.mark.parametrize(
    ("estimator", "suffix"),
    [
        (TONES | {"horizon": [1, 5]}, ".csv"),
        (TONES | {"follow": True}, ".jsonl"),
        (TONES, ".npy"),
        (RIDGE, ".parquet"),
        (RIDGE, ".csv"),
    ],
)
@pytest.mark.parametrize("is_real", [True, False])
def test_a_file_gives_the_views_of_its_run(tmp_path, real, estimator, suffix, is_real):
    path = tmp_path / f"out{suffix}"
    board = watched(path, source=real if is_real else RADAR, fit=estimator)
    live = by_key(board.views("fit", 1))
    saved = by_key(result_views(list(read_results(path).values())[1]))
    assert set(live) - set(saved) == {"error", "criterion"}
    for key in ("latest amplitudes", "penalty", *["forecast"] * (suffix != ".npy")):
        ours, theirs = saved[key].series[-1], live[key].series[-1]
        np.testing.assert_allclose(ours.y, theirs.y, rtol=1e-6)
        if suffix != ".npy":
            np.testing.assert_allclose(ours.x, theirs.x)
        if theirs.spread is not None:
            np.testing.assert_allclose(ours.spread, theirs.spread, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "x,y\n1,2\n", "holds no results"),
        ("a.csv", "", "cannot be read"),
        ("a.jsonl", "words", "cannot be read"),
        ("a.npy", "words", "cannot be read"),
        ("a.txt", "", "no known format"),
    ],
)
def test_other_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        read_results(tmp_path / name)
