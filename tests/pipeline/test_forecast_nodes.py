import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from streamreg import Forecaster, SinusoidTracker
from streamreg.simulate import FadingChannel, MimoChannel


def read_columns(path):
    with path.open() as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows, float).T, strict=True))


def test_the_config_writes_the_librarys_forecasts_and_errors(cli):
    cli("run", shutil.copy(Path(__file__).parents[2] / "configs" / "forecast.toml", cli.folder))
    table = read_columns(cli.folder / "forecasts.csv")
    expected = Forecaster([5, 25]).update(FadingChannel().samples(0, 4000)).arrays()
    made = table["prediction_25_re"] + 1j * table["prediction_25_im"]
    np.testing.assert_allclose(made, expected["prediction"][:, 1], atol=1e-7)
    np.testing.assert_allclose(table["prediction_time_25"], (np.arange(4000) + 25) / 1000)
    np.testing.assert_allclose(table["hold_error_5"], expected["hold_error"][:, 0])
    assert table["running_error_25"][-1] < table["hold_error_25"][-1] / 3


def test_found_frequencies_reach_a_table(cli):
    source = {"kind": "simulate", "scene": "fading", "paths": 2, "samples": 900, "block": 70}
    settings = {"frequencies": "auto", "max_tones": 3, "hop": 50}
    config = cli.config(
        radio=source,
        tones={"kind": "sinusoids", "input": "radio", **settings},
        out={"kind": "file", "input": "tones", "path": "tones.csv"},
    )
    cli("run", config)
    table = read_columns(cli.folder / "tones.csv")
    expected = SinusoidTracker(**settings).update(FadingChannel(2).samples(0, 900))
    found = np.column_stack([table[f"frequency_{slot}"] for slot in (1, 2, 3)])
    np.testing.assert_allclose(found, expected.frequencies)
    np.testing.assert_allclose(table["magnitude_1"], np.abs(expected.amplitudes[:, 0]))


@pytest.mark.parametrize("shards", [1, 2])
def test_a_node_forecasts_jointly_and_shards_keep_channels_apart(cli, shards):
    y = MimoChannel(1, 4, seed=1).samples(0, 300)[:, 0]
    np.save(cli.folder / "csi.npy", y)
    config = cli.config(
        radio={"kind": "replay", "path": "csi.npy"},
        ahead={"kind": "forecast", "input": "radio", "horizon": 2, "window": 64, "shards": shards},
        out={"kind": "file", "input": "ahead", "path": "ahead.npy"},
    )
    cli("run", config)
    expected = Forecaster(2, 64, joint="auto" if shards == 1 else False).update(y)
    np.testing.assert_allclose(np.load(cli.folder / "ahead.npy")["prediction"], expected.prediction)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--no-joint --seasons none", {"joint": False, "seasons": "none"}),
        ("--seasons 9,20 --outliers keep", {"seasons": [9, 20], "outliers": "keep"}),
        ("--align slope --subcarriers 3", {"align": "slope", "subcarriers": 3}),
    ],
)
def test_the_command_has_the_librarys_settings(cli, options, settings):
    y = MimoChannel(2, 3).samples(0, 200).reshape(200, 6)
    np.save(cli.folder / "csi.npy", y)
    cli("forecast", "csi.npy", "--window", "64", *options.split(), "-o", "ahead.npy")
    expected = Forecaster(1, 64, **settings).update(y).prediction
    np.testing.assert_allclose(np.load(cli.folder / "ahead.npy")["prediction"], expected)
