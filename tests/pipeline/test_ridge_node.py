import logging
import re

import numpy as np
import pytest

from regression_reference import scene
from streamreg import SinusoidTracker, WindowRidge
from streamreg_nodes.graph.kinds import node_class
from streamreg_nodes.kinds._monitors import Monitor, MonitoredSettings
from streamreg_nodes.kinds.ridge import Ridge
from streamreg_nodes.wire.messages import Block, Stream

STREAM = Stream("samples", 1.0, None, ["a", "b", "w", "y"], {"real": True})


def node(**keys):
    return Ridge(Ridge.settings_class(kind="ridge", input="rows", **keys), {"input": STREAM})


def test_a_pipeline_equals_the_library_and_reports_its_error(cli, rng):
    X, y = scene(rng, 3000, 3, True)
    y[2000:] += 3 * rng.normal(size=1000)
    np.save(cli.folder / "rows.npy", np.c_[X, y])
    fit = {"kind": "ridge", "input": "rows", "target": 4, "window": 200, "intercept": True}
    path = cli.config(
        rows={"kind": "replay", "path": "rows.npy", "block": 257},
        fit={**fit, "metrics": ["MAE", "R2"], "drift": "ADWIN"},
        out={"kind": "file", "input": "fit", "path": "out.npy"},
    )
    _, errors = cli("run", path)
    written, expected = (
        np.load(cli.folder / "out.npy"),
        WindowRidge(200, intercept=True).update(X, y),
    )
    assert set(written.dtype.names) == set(expected.arrays())
    for name, array in expected.arrays().items():
        np.testing.assert_array_equal(written[name], array)
    reported = float(re.search(r"MAE ([\d.]+)", errors)[1])
    assert reported == pytest.approx(np.nanmean(abs(expected.prediction - y)), rel=1e-5)
    changes = [int(at) for at in re.findall(r"changed near sample (\d+)", errors)]
    assert 2000 <= min(changes) < 2200


def test_a_restored_node_continues_identically_with_a_fresh_monitor(rng):
    rows = rng.uniform(1, 2, (100, 4))
    rows[70, 2] = np.nan
    keys = {"target": ["y"], "weights": "w", "taps": 2, "window": 30, "metrics": ["RMSE"]}
    first, second = node(**keys), node(**keys)
    assert first.output.details["regressors"] == ["a_lag0", "a_lag1", "b_lag0", "b_lag1"]
    list(first.step("input", Block(61, {"samples": rows[:61]})))
    second.set_state(first.get_state())
    (one,), (other,) = (
        n.step("input", Block(100, {"samples": rows[61:]})) for n in (first, second)
    )
    expected = WindowRidge(30, taps=2).update(
        rows[:, :2], rows[:, 3:], weights=np.nan_to_num(rows[:, 2])
    )
    for name, array in expected[61:].arrays().items():
        np.testing.assert_array_equal(one.arrays[name], array)
        np.testing.assert_array_equal(other.arrays[name], array)
    assert second.monitor.readings()["y"]["predictions"] == 39


@pytest.mark.parametrize("horizon", [5, 0, -9])
def test_a_monitor_pairs_each_forecast_with_its_sample(rng, horizon, caplog):
    y = np.exp(0.5j * np.arange(200))[:, None] * [1, 2] + rng.normal(size=(200, 2))
    settings = MonitoredSettings(kind="sinusoids", input="radio", metrics=["MAE"], report_every=100)
    tracker = SinusoidTracker([0.08], 32, "ml", horizon=[horizon, 1])
    monitor, guesses = Monitor(settings, ["p", "q"], False, horizon), []
    with caplog.at_level(logging.INFO):
        for at in range(0, 200, 4):
            estimates = tracker.update(y[at : at + 4])
            monitor.watch(at, y[at : at + 4], estimates)
            guesses += list(estimates.prediction[:, 1, 0])
    errors = [abs(y[t + horizon, 1] - g) for t, g in enumerate(guesses) if 0 <= t + horizon < 200]
    assert monitor.readings()["q"] == pytest.approx(
        {"MAE": np.mean(errors), "predictions": len(errors)}
    )
    assert len(caplog.records) == 4


@pytest.mark.parametrize("detector", ["ADWIN", "PageHinkley"])
@pytest.mark.parametrize("units", [1e-6, 1e6])
def test_drift_is_flagged_in_any_units_and_not_before(rng, detector, units):
    rows = rng.normal(size=(6000, 4)) * units
    rows[5000:, 3] *= 5
    ridge = node(target="y", drift=detector)
    list(ridge.step("input", Block(5000, {"samples": rows[:5000]})))
    assert ridge.monitor.readings()[""]["changes"] == 0
    list(ridge.step("input", Block(5300, {"samples": rows[5000:5300]})))
    assert ridge.monitor.readings()[""]["changes"] > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "yy"}, "target 'yy' is not a channel; did you mean 'y'"),
        ({"target": 5}, "target must be at most 4"),
        ({"target": "y", "columns": ["a", 4]}, "columns includes the target 'y'"),
        ({"target": "y", "prior_cov": [1.0, 2.0]}, r"prior_cov must have shape \(3,\)"),
        ({"target": "y", "penalty": "discrepancy"}, "needs noise_variance"),
    ],
)
def test_a_bad_config_is_refused_before_the_run(keys, message):
    with pytest.raises(ValueError, match=message):
        node(**keys)


def test_a_table_has_a_signed_column_for_each_regressor(cli, rng):
    X = rng.normal(size=(50, 2))
    np.save(cli.folder / "rows.npy", np.c_[X, X @ [2, -3]])
    path = cli.config(
        rows={"kind": "replay", "path": "rows.npy"},
        fit={"kind": "ridge", "input": "rows", "target": 3},
        out={"kind": "file", "input": "fit", "path": "out.csv"},
    )
    cli("run", path)
    last = np.genfromtxt(cli.folder / "out.csv", delimiter=",", names=True)[-1]
    assert (last["amplitude_1"], last["amplitude_2"]) == pytest.approx((2, -3))


@pytest.mark.parametrize(
    "keys",
    [
        {"kind": "forecast"},
        {
            "kind": "sinusoids",
            "frequencies": [0.1],
            "penalty": "discrepancy",
            "noise_variance": 0.01,
        },
        {
            "kind": "sinusoids",
            "frequencies": [0.1],
            "penalty": "kfold",
            "folds": 3,
            "follow": True,
            "hop": 20,
        },
    ],
)
def test_the_other_predicting_kinds_have_monitors(rng, keys):
    y = np.cos(0.2 * np.pi * np.arange(400)) + 0.1 * rng.normal(size=400)
    kind = node_class(keys["kind"])
    settings = kind.settings_class(input="radio", horizon=2, metrics=["MAE"], **keys)
    watched = kind(settings, {"input": Stream("samples", 1.0, details={"real": True})})
    (block,) = watched.step("input", Block(400, {"samples": y}))
    arrays = block.arrays
    due = arrays["index"] < 398
    errors = abs(arrays["prediction"][due] - y[arrays["index"][due] + 2])
    assert watched.monitor.readings()[""]["MAE"] == pytest.approx(np.nanmean(errors))
    assert np.nanmedian(errors) < 0.15
