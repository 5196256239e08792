import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reference import gaussian
from streamreg import (
    Beamformer,
    BearingTracker,
    Status,
    WidebandBeamformer,
    beamform_cube,
    steering,
)
from streamreg.simulate import PlaneWaves
from streamreg_nodes.errors import ConfigError
from streamreg_nodes.graph.check import build, check
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.sockets.subscriber import Subscriber
from streamreg_nodes.wire.messages import Block

CONFIGS = Path(__file__).parents[2] / "configs"


def in_process(samples, target, guard=0, **settings):
    return Beamformer(target, guard=guard, **settings).update(samples).amplitudes


def diamond(block=1024, guard=0, **shared):
    group = {"process": shared["process"]} if "process" in shared else {}
    return {
        "array": {"kind": "replay", "path": "array.npy", "block": block, **group},
        "covariance": {"kind": "covariance", "input": "array", "window": 24, "hop": 8, **shared},
        "loading": {"kind": "loading", "input": "covariance", "steering": "steering.npy", **shared},
        "beam": {
            "kind": "beamformer",
            "input": "array",
            "weights": "loading",
            "guard": guard,
            **shared,
        },
        "out": {"kind": "file", "input": "beam", "path": "out.npy", **shared},
    }


@pytest.fixture
def scene(tmp_path, rng):
    samples = gaussian(rng, 403, 5) + 10 * gaussian(rng, 403, 1) * gaussian(rng, 5)
    samples[100, 2] = np.nan
    samples[200:240] = np.nan
    np.save(tmp_path / "array.npy", samples)
    np.save(tmp_path / "steering.npy", target := gaussian(rng, 5))
    return samples, target


def test_the_array_config_on_geophones_equals_the_library(cli, tmp_path, data):
    shutil.copy(data / "geophone_array" / "wghs_shot11.npy", tmp_path / "array.npy")
    np.save(tmp_path / "steering.npy", np.ones(24))
    nodes = tomllib.loads((CONFIGS / "array.toml").read_text())["nodes"]
    nodes["viewers"]["wait_for"] = 1
    config = cli.config(**nodes)
    with Subscriber.from_config(config, timeout=200) as subscriber:
        run = cli.start("run", config)
        published = np.concatenate([message.estimates.amplitudes for message in subscriber])
    cli.finish(run)
    expected = in_process(np.load(tmp_path / "array.npy"), np.ones(24), window=128, hop=16)
    assert_allclose(published, expected, rtol=1e-6, atol=1e-9)
    assert_array_equal(np.load(tmp_path / "amplitudes.npy")["amplitudes"], published)


@pytest.mark.parametrize("guard", [0, 37])
@pytest.mark.parametrize("block", [1, 10_000])
def test_the_diamond_finishes_with_one_credit(cli, tmp_path, scene, block, guard):
    cli("run", cli.config(**diamond(block, guard, credit=1, process="all")))
    out = np.load(tmp_path / "out.npy")
    expected = in_process(*scene, guard, window=24, hop=8)
    assert_array_equal(out["index"], np.arange(403))
    assert_allclose(out["amplitudes"], expected, rtol=1e-6)
    assert_array_equal(out["status"] & Status.EMPTY != 0, np.isnan(expected))


def test_split_and_grouped_nodes_write_the_same_bytes(cli, tmp_path, scene):
    cli("run", cli.config(**diamond(50, 3, credit=1)))
    split = (tmp_path / "out.npy").read_bytes()
    cli("run", cli.config(**diamond(50, 3, process="all")), "--overwrite")
    assert (tmp_path / "out.npy").read_bytes() == split


def read_csv(path):
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def test_the_stap_config_detects_the_target_in_every_cube(cli, tmp_path):
    cli("run", shutil.copy(CONFIGS / "stap.toml", tmp_path))
    rows = read_csv(tmp_path / "detections.csv")
    assert rows[["cube", "range"]][rows["detected"]].tolist() == [(k, 120) for k in range(4)]


def test_the_microphone_config_equals_the_library(cli, tmp_path):
    cli("run", shutil.copy(CONFIGS / "microphones.toml", tmp_path))
    source = tomllib.loads((CONFIGS / "microphones.toml").read_text())["nodes"]["microphones"]
    array = {key: source[key] for key in ("positions", "speed", "sample_rate")}
    scene = PlaneWaves(**array, **{key: source[key] for key in ("bearings", "powers_db", "band")})
    samples, wanted = scene.samples(0, 16000), scene.signal(0, 16000)[:, 0]
    bearings = read_csv(tmp_path / "bearings.csv")["bearing"]
    assert_array_equal(bearings, BearingTracker(**array, band=[500, 2500]).update(samples).bearing)
    assert_allclose(bearings, 170, atol=2)
    talker = np.load(tmp_path / "talker.npy")
    beam = WidebandBeamformer(**array, bearing=60, band=[400, 2600]).update(samples)
    assert len(talker) == 16000
    assert_allclose(talker[: len(beam)], beam.amplitudes, atol=1e-5)
    assert np.var(talker[9000:-256]) < 2 * np.var(wanted)


def test_recorded_cubes_with_joint_targets_equal_the_library(cli, tmp_path, rng):
    cubes, axes = gaussian(rng, 3, 2, 30, 3).astype(np.complex64), "pulse,antenna,range,cube"
    cubes[0, 0, 7, 1] = np.nan
    np.save(tmp_path / "cubes.npy", cubes)
    nodes = diamond(block=7, credit=1, process="all")
    nodes["array"] |= {"kind": "cube", "path": "cubes.npy", "axes": axes}
    nodes["covariance"] |= {"window": 10, "hop": 4, "guard": 1}
    del nodes["loading"]["steering"]
    nodes["loading"] |= {"angle": [0, 30], "pulses": 3, "doppler": 0.2, "joint": True}
    nodes["beam"]["false_alarm"] = 0.1
    nodes["table"] = {**nodes["out"], "path": "out.csv"}
    cli("run", cli.config(**nodes))
    targets = steering.space_time(2, 3, [0, 30], 0.2)
    expected = beamform_cube(cubes, axes, targets, 10, hop=4, guard=1, joint=True, false_alarm=0.1)
    out = np.load(tmp_path / "out.npy")
    for name, array in expected.arrays().items():
        assert_allclose(out[name], array, rtol=1e-6, err_msg=name)
    assert len(read_csv(tmp_path / "out.csv")) == 180


def test_training_may_come_from_a_shorter_stream_of_its_own(cli, tmp_path, scene, rng):
    np.save(tmp_path / "noise.npy", noise := rng.normal(size=(40, 5)))
    nodes = diamond(block=16, credit=1, process="all")
    nodes["noise"] = {**nodes["array"], "path": "noise.npy"}
    nodes["covariance"]["input"] = "noise"
    nodes["loading"] |= {"steering": [1, "1 + 2j", -1, 0.5, 2], "loading": "bayes"}
    cli("run", cli.config(**nodes))
    beam = Beamformer([1, 1 + 2j, -1, 0.5, 2], 24, "bayes", 8)
    beam.train(noise)
    out, expected = np.load(tmp_path / "out.npy")[40:], beam.detect(scene[0][40:])
    assert_allclose(out["amplitudes"], expected.amplitudes, rtol=1e-6)
    assert_allclose(out["amplitude_std"], expected.amplitude_std, rtol=1e-6)


def test_restored_nodes_continue_identically_across_a_gap(tmp_path, scene):
    graph, (samples, target) = Graph(tmp_path / "p.toml", diamond(guard=3)), scene
    streams = {"array": build(graph, "array", {}).output}

    def fresh(name):
        inputs = {port: streams[source] for port, source in graph.inputs(name).items()}
        streams[name] = (node := build(graph, name, inputs)).output
        return node

    def run(restoring):
        nodes, outputs = {name: fresh(name) for name in ("covariance", "loading", "beam")}, []

        def step(name, port, block):
            if restoring:
                state, nodes[name] = json.dumps(nodes[name].get_state()), fresh(name)
                nodes[name].set_state(json.loads(state))
            return list(nodes[name].step(port, block))

        for stop in [*range(20, 201, 20), *range(260, 401, 20)]:
            block = Block(stop, {"samples": samples[stop - 20 : stop]})
            outputs += step("beam", "input", block)
            for report in step("covariance", "input", block):
                outputs += step("beam", "weights", *step("loading", "input", report))
        return np.concatenate([block.arrays["amplitudes"] for block in outputs])

    assert_array_equal(run(restoring=True), unbroken := run(restoring=False))
    expected = Beamformer(target, 24, hop=8, guard=3).update(samples).amplitudes
    assert_allclose(unbroken, expected[np.r_[:200, 240:400]], rtol=1e-6)


@pytest.mark.parametrize(
    ("node", "keys", "message"),
    [
        ("loading", {"steering": [1, 1]}, "2 entries for 5 sensors"),
        ("loading", {"steering": [0, 0, 0, 0, 0]}, "not all zero"),
        ("loading", {"steering": ["one"]}, "cannot be read"),
        ("loading", {"angle": 3}, "takes the place of angle"),
        ("loading", {"loading": "lw"}, "not a rule"),
        ("covariance", {"guard": 2}, "key of the beamformer"),
        ("beam", {"false_alarm": 3}, "probability"),
        ("array", {"kind": "cube", "axes": "pulse,range"}, "must name"),
    ],
)
@pytest.mark.usefixtures("scene")
def test_bad_keys_are_refused_before_anything_starts(tmp_path, node, keys, message):
    nodes = diamond()
    nodes[node] |= keys
    with pytest.raises(ConfigError, match=f"{node}.*{message}"):
        check(Graph(tmp_path / "p.toml", nodes))


def test_library_nodes_and_command_agree_on_a_target_in_spoilt_heavy_tails(cli, tmp_path, rng):
    aim, source = steering.line(8, [0, 5])
    texture = rng.gamma(0.5, 2, (300, 1)) ** 0.5
    texture[:150] = 1
    samples = 10 * gaussian(rng, 300, 1) * source + texture * gaussian(rng, 300, 8)
    samples[60, 2] = 1e30
    np.save(tmp_path / "array.npy", samples)
    np.save(tmp_path / "steering.npy", aim)
    nodes = diamond(process="all")
    nodes["covariance"]["window"] = 64
    cli("run", cli.config(**nodes))
    options = ["--window", "64", "--hop", "8", "--guard", "0", "-o", "command.npy"]
    cli("beamform", "array.npy", "--angle", "0", *options)
    expected = Beamformer(aim, 64, hop=8).update(samples)
    assert expected.status[100] & Status.OUTLIER
    assert (expected.status[40:] & Status.MISFIT).all()
    assert np.ptp(expected.amplitude_std[-4:]) > 0
    for name in ("out.npy", "command.npy"):
        out = np.load(tmp_path / name)
        assert_array_equal(out["status"], expected.status)
        assert_allclose(out["amplitudes"], expected.amplitudes, rtol=1e-5)
        assert_allclose(out["amplitude_std"], expected.amplitude_std, rtol=1e-5)
