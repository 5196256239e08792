"""Streaming regression leaves out spikes, bursts and fill values, and lets real changes through."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from reference import gaussian
from regression_reference import scene
from streamreg import Estimates, Status, WindowRidge, ridge
from streamreg.river import RidgeRegressor

both_kinds = pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])
memories = pytest.mark.parametrize(
    "memory", [{"window": 200}, {"window": "auto"}, {"forgetting": 0.99}], ids=str
)


def flagged(estimates):
    return estimates.index[estimates.status & Status.OUTLIER > 0].tolist()


def spoilt(table, rows, column, value):
    changed = table.copy()
    changed[rows, column] = value
    return changed


def regress(table, **settings):
    model = WindowRidge(intercept=True, **settings)
    return model, model.update(table[:, :-1], table[:, -1])


@both_kinds
@memories
@pytest.mark.parametrize("column", [0, -1], ids=["regressor", "target"])
@pytest.mark.parametrize("value", [-999, 60, 1e140])
def test_outliers_are_as_if_they_were_missing(rng, real, memory, column, value):
    table = np.column_stack(scene(rng, 900, 3, real))
    rows = [300, 411, 412, 413, 414, 650]
    model, out = regress(spoilt(table, rows, column, value), **memory)
    _, expected = regress(spoilt(table, rows, column, np.nan), **memory)
    assert flagged(out) == rows
    assert (model.rejected, model.missing) == (len(rows), 0)
    assert_allclose(out.amplitudes, expected.amplitudes, 1e-9)
    assert_allclose(out.prediction, expected.prediction, 1e-9)
    assert_array_equal(out.status & ~Status.OUTLIER, expected.status)


@both_kinds
@memories
@pytest.mark.parametrize("column", [0, -1], ids=["regressor", "target"])
@pytest.mark.parametrize("rows", [[0], [1, 2, 3], [2, 9]], ids=str)
def test_outliers_among_the_first_rows_are_found_in_hindsight(rng, real, memory, column, rows):
    table = np.column_stack(scene(rng, 120, 3, real))
    model, out = regress(spoilt(table, rows, column, -999), penalty=0, outliers="reject", **memory)
    _, expected = regress(spoilt(table, rows, column, np.nan), penalty=0, **memory)
    assert model.rejected == len(rows)
    settled = slice(20, None) if memory.get("window") != "auto" else slice(-1, None)
    assert_allclose(out.amplitudes[settled], expected.amplitudes[settled], 1e-8, 1e-12)


def test_a_spike_in_a_regressor_that_hardly_matters_does_not_pin_it_to_zero(rng):
    X = rng.normal(size=(600, 2)) + np.array([1000, 0])
    table = np.c_[X, X @ [0.02, 1] + rng.normal(size=600)]
    assert flagged(regress(spoilt(table, [400], 0, 1040), window=200)[1]) == [400]


@pytest.mark.parametrize("column", [0, -1], ids=["regressor", "target"])
def test_a_fill_value_is_rejected_for_as_long_as_it_lasts(rng, column):
    table = np.column_stack(scene(rng, 1000, 3, True))
    _, out = regress(spoilt(table, slice(300, 700), column, -999), window=100)
    assert flagged(out) == [*range(300, 700)]


def test_a_spike_is_left_out_of_every_tap(rng):
    x = rng.normal(size=900)
    y = lfilter([1, 0.5], 1, x) + 0.1 * rng.normal(size=900)
    x[500] = -999
    assert flagged(WindowRidge(100, taps=16).update(x, y)) == [*range(500, 516)]


@both_kinds
@pytest.mark.parametrize("gain", [0.1, 1.5, 10, -1])
def test_a_step_is_right_once_it_has_passed(rng, real, gain):
    X, y = scene(rng, 1500, 3, real, noise=0)
    truth = np.linalg.lstsq(X, y)[0] * gain
    y[700:] *= gain
    model = WindowRidge(400)
    out = model.update(X, y + 1e-3 * gaussian(rng, 1500, real=real))
    assert np.linalg.norm(out.amplitudes[1140:] - truth, axis=1).max() < 0.01 * abs(truth).max()
    assert model.rejected < 70


@memories
@pytest.mark.parametrize("change", ["gain", "noise"])
def test_a_predictions_interval_keeps_up_with_a_change(rng, memory, change):
    covers = []
    for _ in range(10):
        X = rng.normal(size=(1300, 2)) + 40
        later = np.arange(1300) >= 1100
        gain = np.where(later & (change == "gain"), 0.9, 1.2)
        y = gain * X[:, 0] + np.where(later & (change == "noise"), 2, 0.5) * rng.normal(size=1300)
        _, out = regress(np.c_[X, y], **memory)
        covers.append(abs(out.prediction - y) < 1.96 * out.prediction_std)
    assert 0.93 < np.mean(covers, axis=0)[300:1100].mean() < 0.97
    assert np.mean(covers, axis=0)[1130:].mean() > 0.88


def test_a_window_that_spans_a_change_is_flagged(rng):
    X, y = scene(rng, 1200, 3, True, noise=0.01)
    y[600:] *= 0.5
    misfit = np.flatnonzero(WindowRidge(200).update(X, y).status[200:] & Status.MISFIT) + 200
    assert 600 < misfit[0] < 630
    assert 795 < misfit[-1] < 830


def test_a_batch_keeps_its_outliers_and_says_so(rng):
    X, y = scene(rng, 300, 3, True)
    assert ridge(X, y).status == Status.OK
    y[::50] = -999
    assert ridge(X, y).status & Status.MISFIT


@pytest.mark.parametrize("kind", ["onset", "indicator", "impulses", "skewed", "drift"])
def test_what_is_unusual_but_true_is_kept(rng, kind):
    X = rng.normal(size=(6000, 2))
    noise = 0.1 * rng.normal(size=6000)
    if kind == "onset":
        X[3000:] *= 1000
    elif kind == "indicator":
        X[:, 0] = rng.random(6000) < 0.003
    elif kind == "impulses":
        X[500::700, 0] = 100
    elif kind == "skewed":
        X = np.exp(X)
    else:
        noise = np.sin(np.arange(6000) / 300) + 1e-3 * noise
    assert regress(np.c_[X, X @ [2, 1] + noise], window=1000)[0].rejected == 0


@both_kinds
@pytest.mark.parametrize(("window", "columns"), [(16, 3), (40, 20), (500, 10)])
def test_clean_rows_are_kept(rng, real, window, columns):
    tables = [np.column_stack(scene(rng, 1000, columns, real)) for _ in range(30)]
    assert sum(regress(table, window=window, hop=500)[0].rejected for table in tables) == 0


def test_each_target_has_its_own_outliers_whatever_the_hop_and_the_chunks(rng):
    X, y = scene(rng, 600, 3, True)
    Y = y[:, None] + 0.1 * rng.normal(size=(600, 3))
    Y[[2, 300], 0] = -999
    Y[405, 1] = 500
    model = WindowRidge(100, hop=10)
    out = Estimates.concatenate(
        [model.update(X[k : k + 7], Y[k : k + 7]) for k in range(0, 600, 7)]
    )
    assert model.rejected == 3
    assert out.index[out.status[:, 1] & Status.OUTLIER > 0].tolist() == [409]
    for t in range(3):
        alone = WindowRidge(100).update(X, Y[:, t])
        assert_allclose(out.amplitudes[:, t], alone.amplitudes[out.index], 1e-6)
        assert_allclose(out.prediction[:, t], alone.prediction[out.index], 1e-6)


@pytest.mark.parametrize(
    ("settings", "count"),
    [({"outliers": "keep"}, 0), ({"penalty": "ml"}, 0), ({"penalty": 0, "outliers": "reject"}, 1)],
)
def test_either_way_can_be_asked_for(rng, settings, count):
    table = spoilt(np.column_stack(scene(rng, 300, 3, True)), [200], -1, -999)
    assert regress(table, **settings)[0].rejected == count


def test_the_river_regressor_rejects_them_too(rng):
    X, y = scene(rng, 400, 2, True, noise=0.01)
    truth = np.linalg.lstsq(X, y)[0]
    y[[1, 250]] = -999
    model = RidgeRegressor()
    for row, target in zip(X.tolist(), y.tolist(), strict=True):
        model.learn_one(dict(enumerate(row)), target)
    assert model.rejected == 2
    assert list(model.weights.values()) == pytest.approx(truth, abs=0.01)


def offset_step(seed, step):
    """Slow columns with amplitudes of 1, in noise of 0.3. The offset steps at row 1200."""
    rng = np.random.default_rng(seed)
    X = lfilter([0.2], [1, -0.98], rng.normal(size=(1600, 3)), axis=0)
    return np.c_[X, X.sum(axis=1) + 0.3 * rng.normal(size=1600) + step * (np.arange(1600) >= 1200)]


@pytest.mark.parametrize("step", [1.5, 5, 50])
def test_no_short_window_explains_a_step_in_the_offset_by_its_columns(step):
    runs = [regress(offset_step(seed, step), window="auto")[1][1200:] for seed in range(10)]
    errors = np.array([out.amplitudes - 1 for out in runs])
    assert np.sqrt(np.mean(errors**2)) < 0.2
    assert abs(errors).max() < 3
    # The window grows again as soon as the step has left a longer one.
    assert np.mean([out.window[70:130] == 64 for out in runs]) > 0.8


def sparse_target(rng, kind, rows=4000):
    """Its mean is 0.05 times the column."""
    x = rng.uniform(0, 2, rows)
    counts = rng.poisson(0.05 * x)
    return np.c_[x, counts * (rng.exponential(size=rows) if kind == "rainfall" else 1.0)]


@memories
@pytest.mark.parametrize("kind", ["counts", "rainfall"])
def test_a_target_that_is_mostly_zero_keeps_its_events(rng, memory, kind):
    assert regress(sparse_target(rng, kind), **memory)[0].rejected <= 3


@pytest.mark.parametrize("kind", ["counts", "rainfall"])
@pytest.mark.parametrize("fill", [-999, 9999])
def test_a_fill_value_among_events_is_still_rejected(rng, kind, fill):
    rows = np.arange(500, 4000, 45)
    table = spoilt(sparse_target(rng, kind), rows, -1, fill)
    assert [row for row in flagged(regress(table, window=200)[1]) if row >= 500] == rows.tolist()


def test_zeros_are_no_events_in_a_dropout_or_in_coarse_readings(rng):
    x = rng.normal(size=2000)
    dropout = spoilt(np.c_[x, 50 + x + 0.1 * rng.normal(size=2000)], slice(900, 1000), -1, 0)
    assert flagged(regress(dropout, window=500)[1]) == list(range(900, 1000))
    coarse = spoilt(np.c_[x, np.round(x + rng.normal(size=2000))], [900, 1500], -1, 20)
    assert flagged(regress(coarse, window=500)[1]) == [900, 1500]


@memories
def test_responses_to_events_may_vary_but_not_be_fill_values(rng, memory):
    x = (rng.random(4000) < 0.03) * rng.lognormal(size=4000)
    y = 50 * x * rng.uniform(0.6, 1.4, 4000) + rng.normal(size=4000)
    row = np.flatnonzero(x)[60]
    out = regress(spoilt(np.c_[x, y], row, -1, -9999), **memory)[1]
    assert flagged(out[300:]) == [row]
