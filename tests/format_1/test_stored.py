"""What release 0.1.0 stored still opens, and continues as it would have there."""

import io
import json
import os
import pickle
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamreg
from format_1.write import MODIFIED_NS, cases, inputs, results_of
from streamreg.io import open_recording

HERE = Path(__file__).parent
STORED = ZipFile(io.BytesIO((HERE / "stored.zip").read_bytes()))
# These go on under today's defaults. A number or a named rule gives what it gave.
BY_DEFAULTS = (
    "SinusoidTracker-auto",
    "Forecaster",
    "Beamformer-auto",
    "out_default",
    "out_forecast",
)


def assert_continues(found, expected, case):
    if not case.startswith(BY_DEFAULTS):
        for name, values in expected.items():
            assert_allclose(found[name], values, rtol=1e-5, atol=1e-9, err_msg=f"{name} of {case}")
        return
    assert found.keys() >= expected.keys()
    assert_array_equal(found["index"], expected["index"])
    name, std = ("prediction", "prediction_std")
    if name not in expected:
        name, std = ("amplitudes", "amplitude_std")
    # Nothing was forgotten: from the first row on, results stay within the release's error bars.
    distance = abs(found[name] - expected[name])[-50:] / expected[std][-50:]
    assert np.sqrt(np.mean(distance**2)) < 1


def arrays(name):
    return dict(np.load(io.BytesIO(STORED.read(name))))


def restored(case, form):
    if form == "pickle":
        return pickle.loads(STORED.read(f"{case}/pickle"))
    kind = getattr(streamreg, case.partition("-")[0])
    return kind.from_state(json.loads(STORED.read(f"{case}/{form}.json")))


@pytest.mark.parametrize("form", ["state", "pickle"])
@pytest.mark.parametrize("case", cases())
def test_an_estimator_continues(case, form):
    found = results_of(restored(case, form), arrays(f"{case}/arguments.npz"))
    assert_continues(found, arrays(f"{case}/results.npz"), case)


@pytest.mark.parametrize("case", cases())
def test_an_estimator_that_had_seen_nothing_is_as_new(case):
    kind, settings, _ = cases()[case]
    if kind == "WindowRidge":
        settings = {"penalty": "ml"} | settings  # the release's default, which its state names
    arguments = arrays(f"{case}/arguments.npz")
    found = results_of(restored(case, "unused"), arguments)
    for name, expected in results_of(getattr(streamreg, kind)(**settings), arguments).items():
        assert_array_equal(found[name], expected, err_msg=name)


def test_a_pickled_river_regressor_continues():
    model = pickle.loads(STORED.read("river/pickle"))
    rows = arrays("river/rows.npz")
    for row, target, expected in zip(rows["X"], rows["y"], rows["prediction"], strict=True):
        features = dict(zip("abc", row.tolist(), strict=True))
        assert model.predict_one(features) == pytest.approx(expected, rel=1e-6)
        model.learn_one(features, target)


def unpack(part, folder):
    for name in STORED.namelist():
        if name.startswith(f"{part}/"):
            path = folder / name.removeprefix(f"{part}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            contents = STORED.read(name)
            if path.suffix == ".outputs":
                contents = contents.replace(b"FOLDER", bytes(folder))
            path.write_bytes(contents)
            os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
    return folder


def columns(path):
    if path.suffix == ".npy":
        table = np.load(path)
        return {name: table[name] for name in table.dtype.names or ()} or {"samples": table}
    if path.suffix == ".srec":
        blocks = open_recording(path).blocks(1024)
        return {"samples": np.concatenate([samples for _, samples in blocks])}
    frame = pl.read_csv(path) if path.suffix == ".csv" else pl.read_ndjson(path)
    return {name: frame[name].cast(float).to_numpy() for name in frame.columns}


def test_a_recording_opens(tmp_path):
    path = unpack("finished", tmp_path) / "out_tone.srec"
    assert_array_equal(columns(path)["samples"], inputs()["real"])


def test_an_interrupted_run_resumes(cli, tmp_path_factory):
    finished = unpack("finished", tmp_path_factory.mktemp("finished"))
    unpack("interrupted", cli.folder)
    (cli.folder / "pipeline.toml").write_text((HERE / "pipeline.toml").read_text())
    assert "resuming" in cli("run", "pipeline.toml")[1]
    for path in finished.iterdir():
        assert_continues(columns(cli.folder / path.name), columns(path), path.name)
