"""Recordings through real processes give what the library gives."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from command_line import streamreg
from conftest import ROOT
from runs import supervised
from streamreg import Estimates, SinusoidTracker
from streamreg.simulate import FadingChannel
from streamreg_nodes import Subscriber
from streamreg_nodes.cli.examples import write_inputs

SCENE = {"kind": "simulate", "scene": "fading", "paths": 2, "samples": 3000, "block": 100}
TRACKER = {"kind": "sinusoids", "input": "radio", "frequencies": [0.01, -0.01], "window": 64}


def assert_same(stored, expected):
    for name, array in expected.arrays().items():
        assert_allclose(
            stored[name], array, rtol=1e-5, atol=1e-9 * np.nanmedian(np.abs(array)), err_msg=name
        )


@pytest.mark.parametrize("name", ["w2naf_2024-04-08T14_3ch.npy", "w2naf_2024-04-08T14.sigmf-meta"])
def test_a_real_recording_reaches_a_file_and_a_subscriber(cli, data, name):
    path = data / "hf_channel" / name
    if path.suffix == ".npy":
        samples = np.load(path)
    else:
        raw = np.fromfile(path.with_suffix(".sigmf-data"), "<i2").reshape(-1, 9, 2)
        samples = raw @ [1, 1j] / 32768
    settings = {"frequencies": [0.3, 0.4, 0.5], "window": 256, "horizon": 10}
    config = cli.config(
        radio={"kind": "replay", "path": path, "sample_rate": 10},
        tracker={"kind": "sinusoids", "input": "radio", **settings},
        out={"kind": "file", "input": "tracker", "path": "out.npy", "process": "sinks"},
        viewers={"kind": "publish", "input": "tracker", "wait_for": 1, "process": "sinks"},
    )
    with supervised(config) as outcome, Subscriber.from_config(config, timeout=200) as subscriber:
        messages = list(subscriber)
        assert outcome.result() == 0
    stored = np.load(cli.folder / "out.npy")
    assert_same(stored, SinusoidTracker(sample_rate=10, **settings).update(samples))
    assert (subscriber.received, subscriber.missed) == (36000, 0)
    for field, array in Estimates.concatenate([m.estimates for m in messages]).arrays().items():
        assert_array_equal(array, stored[field])
    stream = messages[0].stream
    assert (stream.sample_rate, len(stream.channels)) == (10, samples.shape[1])
    assert stream.start_time == (None if path.suffix == ".npy" else "2024-04-08T14:00:00+00:00")


def test_results_do_not_depend_on_where_nodes_run(cli):
    def pipeline(output, **placement):
        sink = {"kind": "file", "input": "tracker", "path": output}
        return cli.config(
            radio=SCENE | placement, tracker=TRACKER | placement, out=sink | placement
        )

    streamreg(cli.folder, "run", pipeline("apart.npy"))
    streamreg(cli.folder, "run", pipeline("together.npy", process="all"))
    config = pipeline("by-hand.npy")
    for node in [cli.start("node", config, name) for name in ("out", "radio", "tracker")]:
        cli.finish(node)
    files = {(cli.folder / f"{name}.npy").read_bytes() for name in ("apart", "together", "by-hand")}
    assert len(files) == 1
    expected = SinusoidTracker([0.01, -0.01], 64).update(FadingChannel(2).samples(0, 3000))
    assert_same(np.load(cli.folder / "apart.npy"), expected)


def test_text_files_give_magnitude_phase_and_the_time_of_each_forecast(cli):
    seconds = np.arange(200) / 50
    wave = 5 + 2 * np.cos(2 * np.pi * 3 * seconds + np.radians(40))
    np.save(cli.folder / "in.npy", np.column_stack([wave, np.where(seconds < 1, np.nan, -wave)]))
    tracker = {"frequencies": [3], "window": 50, "horizon": [5, 25], "hop": 25, "penalty": 0}
    config = cli.config(
        radio={"kind": "replay", "path": "in.npy", "sample_rate": 50, "block": 7},
        tracker={"kind": "sinusoids", "input": "radio", **tracker},
        table={"kind": "file", "input": "tracker", "path": "out.csv", "process": "sinks"},
        lines={"kind": "file", "input": "tracker", "path": "out.jsonl", "process": "sinks"},
        viewers={"kind": "publish", "input": "tracker", "wait_for": 1, "process": "sinks"},
    )
    tap = cli.start("tap", config)
    streamreg(cli.folder, "run", config)
    printed, summary = cli.finish(tap)
    assert printed == (cli.folder / "out.csv").read_text()
    assert summary == "8 rows received, 0 missed\n"
    rows = list(csv.DictReader(printed.splitlines()))
    lines = [json.loads(line) for line in (cli.folder / "out.jsonl").read_text().splitlines()]
    assert len(rows) == len(lines) == 16
    assert lines[1]["magnitude_3.0"] is None
    expected = {"index": 199, "channel": 1, "magnitude_3.0": 2, "phase_deg_3.0": 40, "intercept": 5}
    expected |= {"time": 3.98, "prediction_time_25": 4.48, "prediction_25": wave[174]}
    for row in (rows[-2], lines[-2]):
        assert {name: float(row[name]) for name in expected} == pytest.approx(expected)


def test_a_gap_in_a_recording_keeps_time_and_phase(cli):
    index = np.r_[0:300, 1000:1300]
    np.exp(2j * np.pi * 0.013 * index).tofile(cli.folder / "in.sigmf-data")
    captures = [{"core:sample_start": s, "core:global_index": g} for s, g in [(0, 0), (300, 1000)]]
    meta = {"global": {"core:datatype": "cf64_le"}, "captures": captures}
    (cli.folder / "in.sigmf-meta").write_text(json.dumps(meta))
    config = cli.config(
        radio={"kind": "replay", "path": "in.sigmf-meta"},
        tracker=TRACKER | {"frequencies": [0.013], "penalty": 0},
        out={"kind": "file", "input": "tracker", "path": "out.npy"},
        copy={"kind": "file", "input": "radio", "path": "copy.npy"},
    )
    streamreg(cli.folder, "run", config)
    stored = np.load(cli.folder / "out.npy")
    assert_array_equal(stored["index"], np.r_[0:363, 1000:1300])
    assert_allclose(stored["amplitudes"], 1, atol=1e-12)
    assert_array_equal(np.flatnonzero(np.isfinite(np.load(cli.folder / "copy.npy"))), index)


@pytest.mark.parametrize("config", sorted((ROOT / "configs").glob("*.toml")), ids=lambda p: p.name)
def test_every_shipped_config_runs(cli, config):
    write_inputs(cli.folder)
    # At full speed, so a publisher that is the only output must wait for its subscriber.
    text = re.sub(r"(?m)^pace = .*\n", "", config.read_text())
    if tapped := '"file"' not in text:
        text = text.replace('kind = "publish"', 'kind = "publish"\nwait_for = 1')
    (cli.folder / config.name).write_text(text)
    for module in config.parent.glob("*.py"):
        shutil.copy(module, cli.folder)
    before = {*cli.folder.iterdir(), cli.folder / "__pycache__"}
    tap = cli.start("tap", config.name) if tapped else None
    streamreg(cli.folder, "run", config.name)
    written = set(cli.folder.iterdir()) - before - set(cli.folder.glob("*.about.json"))
    results = [path.read_bytes() for path in written]
    results += [cli.finish(tap)[0]] if tap else []
    assert min(map(len, results)) > 1000


def test_the_demo_beats_least_squares(cli):
    printed, _ = streamreg(cli.folder, "demo")
    channel, radar = ([float(w) for w in line.split()[-4::2]] for line in printed.splitlines()[-2:])
    assert channel[1] < -5 < 20 < channel[0]
    assert radar[1] < radar[0] - 5
