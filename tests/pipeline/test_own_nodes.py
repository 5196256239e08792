"""Users' own functions and classes are nodes like ours."""

import shutil
import sys
from collections import Counter, defaultdict, deque
from pathlib import Path
from typing import ClassVar

import msgpack
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from command_line import streamreg
from conftest import ROOT
from runs import FILE, REPLAY, SAMPLES, status, supervised, until
from streamreg import WindowRidge
from streamreg.io.samples import Description
from streamreg_nodes import Node
from streamreg_nodes.errors import ConfigError
from streamreg_nodes.graph import config
from streamreg_nodes.graph.check import build
from streamreg_nodes.graph.own import attributes
from streamreg_nodes.graph.own.versions import version
from streamreg_nodes.runtime.stage import Stage
from streamreg_nodes.state import records, spool
from streamreg_nodes.state.folder import StateFolder
from streamreg_nodes.wire.messages import Block, Stream

MODULE = """
import os, signal, time
from pathlib import Path
import numpy as np
from streamreg_nodes import Node, Source

def die_once(name):
    if not (mark := Path(__file__).with_name(name)).exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)

def scale(samples, factor, offset=0):
    samples *= factor
    return samples + offset

def turn(samples, time, sample_rate):
    return samples.sum(axis=1) * np.exp(2j * np.pi * time * sample_rate / 4)

def fail_late(samples):
    if samples[0] >= 2000:
        raise ValueError("the gain table is empty")
    return samples

def shorten(samples):
    return samples[1:]

def retime(samples):
    return {"time": samples, "level": samples}

def overflow(samples):
    return {"count": np.full(len(samples), 2**63, np.uint64)}

def reverse(samples, channels):
    import polars as pl
    return pl.DataFrame(samples, channels, orient="row")[channels[::-1]]

def rename(samples):
    import pandas as pd
    return pd.DataFrame(samples, columns=["p", "q"])

def forget(samples):
    pass

def reach(samples, address):
    return samples

class Ramp(Source):
    def read(self, start):
        for first in range(start, 3000, 25):
            time.sleep(0.004)
            if first > 1000:
                die_once("source died")
            yield np.arange(first, min(first + 25, 3000))

class Device(Source):
    sample_rate = 1000
    channels = ("volts",)
    def read(self):
        while True:
            time.sleep(0.01)
            yield np.ones(10)

class Total(Node):
    def __init__(self, log: Path):
        self.path = log
    def open(self):
        self.log = self.path.open("a")
        self.total = 0
    def process(self, samples, index):
        if index[0] > 2000:
            die_once("node died")
        totals = self.total + samples.cumsum()
        self.total = totals[-1]
        return totals
    def close(self):
        self.log.close()

class Hoarder(Node):
    def __init__(self):
        self.things = [object()]
    def process(self, samples):
        return samples

class Stranger:
    pass
"""
OFTEN = {"checkpoint_seconds": 0.05}
TOGETHER = {"process": "all"}


@pytest.fixture(autouse=True)
def module(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (cli.folder / "mine.py").write_text(MODULE)
    np.save(cli.folder / "in.npy", SAMPLES)
    yield cli.folder / "mine.py"
    sys.modules.pop("mine", None)


def around(cli, kind, **keys):
    own = {"kind": kind, "input": "radio", **keys}
    out = FILE | {"input": "own"}
    return cli.config(radio=REPLAY | TOGETHER, own=own | TOGETHER, out=out | TOGETHER)


def stepped(cli, kind, samples, **keys):
    channels = list("abc"[: samples.shape[1]]) if samples.ndim > 1 else []
    stream = Stream("samples", 8.0, channels=channels, details={"real": True})
    node = build(config.load(around(cli, kind, **keys)), "own", {"input": stream})
    node.open(None)
    (block,) = node.step("input", Block(len(samples), {"samples": samples}))
    return node.output, block.arrays.get("samples", block.arrays)


def test_a_source_and_a_node_with_state_lose_nothing_when_killed(cli):
    path = cli.config(
        radio={"kind": "mine:Ramp", **OFTEN},
        own={"kind": "mine:Total", "input": "radio", "log": "log.txt", **OFTEN},
        out=FILE | {"input": "own"},
    )
    _, errors = cli("run", path)
    assert errors.count("killed by SIGKILL") == 2
    assert_array_equal(np.load(cli.folder / "out.npy"), SAMPLES.cumsum())
    assert (cli.folder / "log.txt").exists()


def test_a_function_is_shared_out_among_shards_and_run_by_hand(cli, rng):
    np.save(cli.folder / "in.npy", samples := rng.normal(size=(300, 3)))
    own = {"kind": "mine:scale", "input": "radio", "factor": 2, "shards": 2}
    path = cli.config(radio=REPLAY, own=own, out=FILE | {"input": "own"})
    for node in [cli.start("node", path, name) for name in ("out", "own", "radio")]:
        cli.finish(node)
    assert_array_equal(np.load(cli.folder / "out.npy"), 2 * samples)


def test_a_node_that_raises_shows_its_own_traceback_and_runs_again_once_fixed(cli, module):
    path = around(cli, "mine:fail_late")
    _, errors = cli("run", path, status=1)
    assert "node 'own' failed" in errors
    assert 'mine.py", line' in errors
    assert "ValueError: the gain table is empty" in errors
    assert "streamreg_nodes" not in errors
    module.write_text(MODULE.replace("if samples[0] >= 2000:", "samples += 1\n    if False:"))
    assert "node 'own' starts again, since its code changed" in cli("run", path)[1]
    assert_array_equal(np.load(cli.folder / "out.npy"), SAMPLES + 1)


def test_only_an_edit_to_what_a_node_runs_is_a_new_version(module):
    def changed(old, new):
        module.write_text(MODULE)
        before = version("mine:Total", module.parent)
        module.write_text(MODULE.replace(old, new))
        return version("mine:Total", module.parent) != before

    assert changed("samples.cumsum()", "samples.cumprod()")
    assert changed("mark.touch()", "pass")
    assert not changed("self.total = 0", "self.total = 0  # so far")
    assert not changed("samples *= factor", "samples /= factor")


def test_the_time_that_a_device_was_down_is_a_counted_gap(cli, caplog):
    path = cli.config(radio={"kind": "mine:Device"} | TOGETHER, out=FILE | TOGETHER)
    for _ in range(2):
        before = status(cli.folder, "out").get("index", 0) + status(cli.folder, "radio").get(
            "lost", 0
        )
        with supervised(path):
            until(lambda before=before: status(cli.folder, "out").get("index", 0) > before + 100)
    source = status(cli.folder, "radio")
    assert source["gaps"] == 1
    assert np.isnan(np.load(cli.folder / "out.npy")).sum() == source["lost"] > 0
    loss = f"{source['lost']:,} samples"
    assert f"node 'radio': {loss}" in caplog.text
    assert f"warning: radio: {loss}" in streamreg(cli.folder, "status", path, status=1)[0]


def test_the_example_finds_the_sag(cli):
    for name in ("own_nodes.py", "own_nodes.toml"):
        shutil.copy(ROOT / "configs" / name, cli.folder)
    cli("run", "own_nodes.toml")
    table = pl.read_csv(cli.folder / "sag.csv")
    assert table.columns == ["index", "time", "magnitude", "lowest", "alarm"]
    assert table["magnitude"][-1] == pytest.approx(240, rel=0.01)
    assert table.filter(pl.col("time") > 3.2)["alarm"].all()
    assert not table.filter(pl.col("time") < 3)["alarm"].any()
    assert table["lowest"][2999] == pytest.approx(320, rel=0.01)
    assert table["lowest"][-1] == pytest.approx(240, rel=0.01)


def test_a_function_may_change_the_channels_and_the_type(cli):
    stream, samples = stepped(cli, "mine:turn", np.ones((4, 2)))
    assert (stream.channels, stream.details["real"]) == ([], False)
    assert_allclose(samples, [2, 2j, -2, -2j], atol=1e-12)


def test_a_function_cannot_change_what_other_readers_get(cli):
    _, samples = stepped(cli, "mine:scale", given := np.ones(4), factor=3, offset=1)
    assert (samples.tolist(), given.tolist()) == ([4] * 4, [1] * 4)


def test_an_installed_module_serves_and_one_beside_the_config_comes_first(cli):
    assert stepped(cli, "numpy:abs", -np.ones(2))[1].tolist() == [1, 1]
    (cli.folder / "signal.py").write_text("def double(samples): return 2 * samples")
    assert stepped(cli, "signal:double", np.ones(2))[1].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("kind", "keys", "words"),
    [
        ("mine:scael", {}, "did you mean 'scale'"),
        ("mien:scale", {}, "there is no mien.py in"),
        ("mine.py:scale", {}, "must be like 'filters:notch'"),
        ("mine.scale", {}, "did you mean 'mine:scale'"),
        ("tools/mine.py", {}, "did you mean 'tools.mine:name'"),
        ("mine:scale", {}, "factor is missing"),
        ("mine:scale", {"facter": 2}, "did you mean 'factor'"),
        ("mine:reach", {}, "address is a key of every node"),
        ("mine:Stranger", {}, "subclass of streamreg_nodes.Node"),
        ("broken:scale", {}, 'broken.py", line 1'),
    ],
)
def test_a_slip_in_the_config_is_refused_before_anything_starts(cli, kind, keys, words):
    (cli.folder / "broken.py").write_text("import absent_module")
    assert words in streamreg(cli.folder, "run", around(cli, kind, **keys), status=2)[1]


@pytest.mark.parametrize("command", [["run"], ["node", "second"]])
def test_a_mistyped_key_is_refused_though_the_node_s_input_is_not_yet_known(cli, command):
    path = cli.config(
        radio=REPLAY,
        first={"kind": "mine:scale", "input": "radio", "factor": 2},
        second={"kind": "mine:scale", "input": "first", "facter": 2},
        out=FILE | {"input": "second"},
    )
    _, errors = streamreg(cli.folder, command[0], path, *command[1:], status=2)
    assert "did you mean 'factor'" in errors


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("mine:shorten", "given 4 rows and gave the shape"),
        ("mine:Hoarder", "cannot hold things"),
        ("mine:retime", "its own time"),
        ("mine:overflow", "count holds a whole number above"),
    ],
)
def test_a_slip_in_the_code_is_named(cli, kind, words):
    with pytest.raises(ValueError, match=words):
        stepped(cli, kind, np.ones(4))


def test_a_forgotten_return_is_named(cli):
    assert "it returned None" in cli("run", around(cli, "mine:forget"), status=1)[1]


def through_a_checkpoint(state):
    return attributes.decode(msgpack.unpackb(msgpack.packb(attributes.encode(state))))


def test_attributes_come_back_as_they_were(rng):
    state = {
        "plain": [None, True, 2**70, 1.5, 2j, "array", b"x", Path("a")],
        "nested": {(1, 2): {3}, "recent": deque([1, 2], maxlen=2)},
        "tallies": [Counter("aab"), defaultdict(int, a=1)],
        "arrays": (np.float32(3), np.arange(6, dtype="i2").reshape(2, 3).T),
    }
    restored = through_a_checkpoint(state | {"generator": rng})
    assert restored.pop("generator").random() == rng.random()
    assert repr(restored) == repr(state)


@pytest.mark.parametrize("order", "CF")
def test_attributes_that_share_an_object_or_memory_still_do(order):
    class Sharing(Node):
        seen: ClassVar = []

        def __init__(self):
            self.rng = np.random.default_rng(0)
            self.model = WindowRidge(8)
            self.models = [self.model]
            self.table = np.zeros((3, 4), order=order)
            self.corner = self.table[:0:-1, 1::2]
            self.ends = (line := np.zeros(5))[:3], line[2:]
            self.counts = defaultdict(list, low=[])
            self.note = self.counts["low"].append
            self.draw = self.rng.random

        def process(self):
            self.models[0].update(1.0, 2.0)
            self.corner[0] += self.draw()
            self.ends[0][2] += self.rng.random()
            self.note(1)
            self.seen.append(1)
            arrays = self.table.tolist(), self.ends[1].tolist()
            return repr([self.model.index, arrays, self.counts, self.seen])

    unbroken = Sharing()
    unbroken.process()
    saved = through_a_checkpoint(unbroken.get_state())
    expected = unbroken.process()
    Sharing.seen = []
    resumed = Sharing()
    resumed.set_state(saved)
    assert resumed.process() == expected


def test_a_lone_view_is_saved_without_the_rest_of_its_block():
    assert len(msgpack.packb(attributes.encode({"last": np.zeros((9000, 2))[-1]}))) < 100


def test_a_frame_s_names_count(cli):
    assert_array_equal(stepped(cli, "mine:reverse", np.eye(2))[1], np.eye(2))
    assert_array_equal(stepped(cli, "mine:rename", np.eye(2))[1]["q"], [0, 1])


@pytest.mark.parametrize("damage", ["a bit", "a length", "an earlier file's end"])
def test_a_damaged_spool_is_refused_and_one_that_a_crash_cut_is_not(tmp_path, damage):
    nodes = {"in": {"kind": "live", "url": "-"}}
    folder = StateFolder(config.Graph(tmp_path / "site.toml", nodes))
    folder.path.mkdir(exist_ok=True)
    message = records.record([b"head", bytes(range(200))])
    first, last = (folder.file("in", f"spool-{number}") for number in (5, 8))
    first.write_bytes(3 * message)
    for cut in range(len(message)):
        last.write_bytes(2 * message + message[:cut] + bytes(cut % 2 * 500))
        spool.check(folder, "in", 5)
    stored = bytearray(last.read_bytes())
    if damage == "an earlier file's end":
        first.write_bytes(2 * message)
    else:
        stored[100 if damage == "a bit" else 5] ^= 1
        last.write_bytes(stored)
    with pytest.raises(ConfigError, match=r"spool-\d is damaged"):
        spool.check(folder, "in", 5)
    assert len(spool.everything(folder, "in")) == (3 if damage == "a length" else 4)


def test_a_total_outlives_a_break_and_is_told_of_it(tmp_path):
    (tmp_path / "totals.py").write_text(
        "from streamreg_nodes import Node\n"
        "class Total(Node):\n"
        "    total = breaks = 0\n"
        "    def after_break(self):\n"
        "        self.breaks += 1\n"
        "    def process(self, samples):\n"
        "        self.total += samples.sum()\n"
        "        return 0 * samples + self.total + 100 * self.breaks\n"
    )
    nodes = {"in": {"kind": "live", "url": "-"}, "it": {"kind": "totals:Total", "input": "in"}}
    stream = Stream.of_samples(Description(True, [], 1.0))
    stage = Stage(config.Graph(tmp_path / "site.toml", nodes), "it", {"input": stream}, None)
    ones = {"samples": np.ones(2)}
    blocks = iter([Block(2, ones), Block(9, ones, restart=True), Block(9, {}, last=True)])
    results = [(b.arrays["samples"][-1], b.restart) for b in stage.blocks(lambda _: next(blocks))]
    assert results == [(2, False), (104, True)]
