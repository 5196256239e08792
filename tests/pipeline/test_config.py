import numpy as np
import pytest

import config_reference
from command_line import streamreg
from streamreg_nodes.errors import ConfigError
from streamreg_nodes.graph import check, config

GOOD = """
[nodes.radio]
kind = "replay"
path = "channel.npy"
sample_rate = 10

[nodes.tracker]
kind = "sinusoids"
input = "radio"
frequencies = [0.11, 0.12]
window = 256

[nodes.out]
kind = "file"
input = "tracker"
path = "estimates.npy"
"""


@pytest.fixture
def vet(tmp_path):
    np.save(tmp_path / "channel.npy", np.ones(10))

    def run(text, overwrite=False):
        (tmp_path / "pipeline.toml").write_text(text)
        check.check(graph := config.load(tmp_path / "pipeline.toml"))
        check.check_places(graph, list(graph.nodes), overwrite)

    return run


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("window", "windw", ["'tracker'", "'windw'", "did you mean 'window'"]),
        ("frequencies", "Frequency", ["'tracker'", "'Frequency'", "did you mean 'frequencies'"]),
        ('"sinusoids"', '"sinusoid"', ["'tracker'", "kind", "did you mean 'sinusoids'"]),
        ('kind = "file"', 'knd = "file"', ["'out'", "'knd'", "did you mean 'kind'"]),
        ('input = "radio"', 'input = "raido"', ["'tracker'", "input", "did you mean 'radio'"]),
        ('input = "radio"', 'inptu = "radio"', ["'tracker'", "did you mean 'input'"]),
        ("window = 256", 'penalty = "gvc"', ["'tracker'", "penalty", "did you mean 'gcv'"]),
        ("sample_rate = 10", 'pace = "real-time"', ["'radio'", "pace", "did you mean 'realtime'"]),
        ("[nodes.out]", "[node.out]", ["'node'", "did you mean 'nodes'"]),
        ("estimates.npy", "estimates.cvs", ["'out'", "path", "did you mean '.csv'"]),
        ("window = 256", "window = 0", ["'tracker'", "window must be at least 1"]),
        ("window = 256", "window = 2.5", ["'tracker'", "window", "integer"]),
        ("window = 256", "window = true", ["'tracker'", "window"]),
        ("window = 256", "window = 1000000000000", ["'tracker'", "window must be at most"]),
        ("window = 256", "credit = 0", ["'tracker'", "credit"]),
        ('input = "radio"', "", ["'tracker'", "input is missing"]),
        ("0.12", "7", ["'tracker'", "frequencies", "alias"]),
        ("sample_rate = 10", "sample_rate = -1", ["'radio'", "sample_rate"]),
        ("sample_rate = 10", "pace = nan", ["'radio'", "pace"]),
        ("channel.npy", "absent.npy", ["'radio'", "absent.npy does not exist"]),
        ("estimates.npy", "nowhere/estimates.npy", ["'out'", "not a folder"]),
        ("estimates.npy", "channel.npy", ["'out'", "also used by node 'radio'"]),
        ('input = "radio"', 'input = "out"', ["loop"]),
        ('input = "tracker"', 'input = "radio"', ["'tracker'", "would be lost"]),
        ("window = 256", 'address = "tcp://0.0.0.0:5555"', ["'tracker'", "127.0.0.1"]),
        ("window = 256", 'address = "tcp://*:5555"', ["'tracker'", "127.0.0.1"]),
        ("window = 256", f'address = "ipc://{"x" * 200}"', ["'tracker'", "longer"]),
        ("window = 256", "window = ", ["not TOML", "line 11"]),
    ],
)
def test_a_bad_config_names_the_node_the_key_and_the_cure(vet, right, wrong, words):
    with pytest.raises(ConfigError) as refusal:
        vet(GOOD.replace(right, wrong))
    assert [word for word in words if word not in str(refusal.value)] == []


def test_the_reference_page_is_current():
    assert config_reference.PAGE.read_text() == config_reference.page(), (
        "run python tools/config_reference.py"
    )


def test_a_stream_of_the_wrong_type_is_refused(vet):
    extra = '[nodes.more]\nkind = "sinusoids"\ninput = "tracker"\nfrequencies = [0.1]'
    with pytest.raises(ConfigError, match="input takes samples, but 'tracker' gives estimates"):
        vet(GOOD + extra)


def test_an_output_is_replaced_only_on_request(vet, tmp_path):
    (tmp_path / "estimates.npy").write_text("precious")
    with pytest.raises(ConfigError, match="--overwrite"):
        vet(GOOD)
    vet(GOOD, overwrite=True)
    assert (tmp_path / "estimates.npy").read_text() == "precious"


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "pipeline.toml"
    path.write_text(GOOD)
    plain = config.load(path)
    path.write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    assert config.load(path) == plain


def test_the_command_refuses_before_anything_starts(cli):
    np.save(cli.folder / "channel.npy", np.ones(10))
    (cli.folder / "pipeline.toml").write_text(GOOD.replace("window", "windw"))
    _, errors = streamreg(cli.folder, "run", "pipeline.toml", status=2)
    assert len(errors.splitlines()) == 1
    assert not (cli.folder / "estimates.npy").exists()


def test_a_join_lies_as_deep_as_its_longest_path(tmp_path):
    nodes = {
        "beam": {"kind": "beamformer", "input": "array", "weights": "training"},
        "training": {"kind": "covariance", "input": "array"},
        "array": {"kind": "simulate"},
    }
    graph = config.Graph(tmp_path / "pipeline.toml", nodes)
    assert [graph.depth(name) for name in nodes] == [2, 1, 0]
