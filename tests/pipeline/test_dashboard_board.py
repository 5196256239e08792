"""What the dashboard makes of streams."""

import numba
import numpy as np
import pytest

from streamreg import Status
from streamreg_nodes.dashboard import assets
from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.dashboard.health import PipelineHealth
from streamreg_nodes.dashboard.secret import users_secret
from streamreg_nodes.dashboard.watching import run_watched
from streamreg_nodes.errors import ConfigError
from streamreg_nodes.graph.config import Graph, with_shards
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.runtime.pulse import Pulse, Vitals
from streamreg_nodes.runtime.recent import Recent
from streamreg_nodes.wire.messages import Block, Stream

RADAR = {"kind": "simulate", "scene": "stap", "antennas": 2, "pulses": 3, "samples": 600}
TONES = {"kind": "sinusoids", "frequencies": [0.1, 0.13], "window": 64, "penalty": "ml"}
RIDGE = {"kind": "ridge", "target": [2, 3], "window": 100, "reselect_every": 1}


def watched(output, skip=0, **nodes):
    """Run a chain of nodes into a file, and return the board, which misses the first blocks."""
    with Inline(overwrite=False) as pipeline:
        earlier = None
        for name, table in (nodes | {"out": {"kind": "file", "path": str(output)}}).items():
            pipeline.add_node(name, **{"input": earlier} | table)
            earlier = name
        board = Board(pipeline.graph, "")
        for name in nodes:
            recent = board.add_stream(name, pipeline.output(name))
            pipeline.watch(name, lambda block, r=recent: block.stop > skip and r.see(block))
        pipeline.run("out")
    return board


def views_of(board, name, channel=0):
    return {view.key: view for view in board.snapshot().section(name, channel).views}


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
    board = watched(tmp_path / "out.npy", skip=300, source=source, fit=estimator)
    curve, *points = views_of(board, "fit", 1)["criterion"].series
    used = np.load(tmp_path / "out.npy")["penalty"][-1, 1]
    assert [point.name[:6] for point in points] == ["chosen"]
    assert points[0].x[0] == pytest.approx(used, rel=1e-3)
    assert points[0].y[0] == pytest.approx(curve.y.min(), rel=1e-3)


def test_there_is_no_criterion_until_a_whole_window_has_been_seen(tmp_path, real):
    views = views_of(watched(tmp_path / "out.npy", skip=550, source=real, fit=TONES), "fit")
    assert "forecast" in views
    assert "criterion" not in views


def test_merged_shards_are_drawn_beside_their_own_channel(tmp_path, real):
    graph = with_shards(
        Graph(tmp_path, {"source": real, "fit": TONES | {"input": "source", "shards": 2}})
    )
    nodes = {name: graph.nodes[name] for name in graph.order() if name != "source"}
    board = watched(tmp_path / "out.npy", source=real, **nodes)
    signal = views_of(board, "fit", 3)["forecast"].series[0]
    np.testing.assert_array_equal(signal.y[-5:], np.load(real["path"])[-5:, 3])


def test_eigenvalues_and_loading_are_those_of_the_latest_window(tmp_path, real):
    board = watched(
        tmp_path / "out.npy",
        source=real,
        covariance={"kind": "covariance", "window": 8, "hop": 50},
        weights={"kind": "loading", "angle": [0, 30], "loading": 0.5},
        beam={"kind": "beamformer", "input": "source", "weights": "weights"},
    )
    views = views_of(board, "weights", 1)
    last = np.load(real["path"])[-8:]
    eigenvalues, level = (10 ** (series.y / 10) for series in views["eigenvalues"].series)
    np.testing.assert_allclose(eigenvalues, np.linalg.eigvalsh(last.T @ last / 8)[::-1])
    np.testing.assert_allclose(level, 0.5)
    (gain,) = views["pattern"].series
    assert np.interp(30, gain.x, gain.y) == pytest.approx(0, abs=1e-6)
    assert all(views_of(board, name) for name in ("source", "covariance", "beam"))


def test_the_beam_has_one_latest_loading_while_newer_weights_wait_out_the_guard(tmp_path, real):
    board = watched(
        tmp_path / "out.npy",
        source=real,
        covariance={"kind": "covariance", "window": 16, "hop": 10},
        weights={"kind": "loading", "angle": 0},
        beam={"kind": "beamformer", "input": "source", "weights": "weights", "guard": 25},
    )
    used = np.load(tmp_path / "out.npy")["loading"][-1]
    assert used != board.streams["weights"].blocks()[-1].arrays["loading"][-1]
    views = views_of(board, "beam")
    assert views["loading"].series[0].y[-1] == used
    assert 10 ** (views["eigenvalues"].series[1].y[0] / 10) == pytest.approx(used)


def test_a_stream_is_held_in_bounded_memory():
    recent = Recent(Stream("estimates", 1.0))
    for start in range(0, 10**6, 1024):
        recent.see(Block(start + 1024, {"index": np.arange(start, start + 1024)}))
    assert len(recent.blocks()) == 8


def test_a_pulse_is_stale_by_its_own_standard_also_after_an_outage():
    pulse = Pulse(Stream("estimates", 1.0), is_sink=False)
    assert pulse.vitals(now=0).state == "waiting"
    for count, second in enumerate([*range(0, 40, 4), 1000, 1004], 1):
        pulse.see(Block(100 * count, {"status": np.array([[0, 0], [2, 256]])}), now=second)
    assert pulse.vitals(now=1014) == ("running", "", 1200, 25, Status.MISSING | Status.MISFIT)
    assert pulse.vitals(now=1020)[:2] == ("stale", "nothing new for 16 s")
    pulse.see(Block(1200, {}, last=True))
    assert pulse.vitals().state == "ended"


def test_a_node_is_compiling_from_then_until_its_next_block():
    pulse = Pulse(Stream("estimates", 1.0), is_sink=False)
    numba.njit(lambda: 1)()
    assert pulse.vitals().state == "compiling"
    pulse.see(Block(1, {}))
    assert pulse.vitals().state == "running"


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("waiting waiting", ("waiting", "for the first samples")),
        ("running waiting", ("running", "")),
        ("stale compiling", ("compiling", "kernels for b; later runs start at once")),
        ("running stale", ("stale", "b: why")),
        ("compiling failed", ("failed", "b: why")),
    ],
)
def test_the_header_gives_the_worst_news(states, expected):
    health = PipelineHealth()
    for name, state in zip("ab", states.split(), strict=True):
        health.hear(name, Vitals(state, "why" if state in ("stale", "failed") else ""))
    assert health.overall(health.of_nodes("ab"))[:2] == expected


def test_the_secret_is_kept_for_its_user_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    secret = users_secret()
    (path,) = (tmp_path / "streamreg").iterdir()
    assert (users_secret(), path.stat().st_mode & 0o077) == (secret, 0)
    path.chmod(0o644)
    assert users_secret() != secret
    monkeypatch.setenv("XDG_STATE_HOME", str(path))
    assert users_secret() != users_secret()


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(assets, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[dashboard\]"'):
        run_watched(pytest.fail, Graph(tmp_path, {}), True, None)
