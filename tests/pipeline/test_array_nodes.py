import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reference import gaussian
from streamreg import Beamformer, Status
from streamreg_nodes.subscriber import Subscriber

CONFIGS = Path(__file__).parents[2] / "configs"


def in_process(samples, steering, guard=0, **settings):
    beam, amplitudes = Beamformer(steering, **settings), np.full(len(samples), np.nan, complex)
    for index in range(guard + 1, len(samples)):
        beam.train(samples[index - guard - 1])
        if not beam.status & Status.EMPTY:
            amplitudes[index] = beam.estimate(samples[index])
    return amplitudes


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
    np.save(tmp_path / "steering.npy", steering := gaussian(rng, 5))
    return samples, steering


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
