"""pandas and polars input is matched by name, and results make the frame that a CSV holds."""

from copy import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse

from command_line import streamreg
from streamreg import Beamformer, Forecaster, SinusoidTracker, WindowRidge, beamform, ridge

either_library = pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])


@pytest.fixture
def table(rng):
    a, b = rng.normal(size=(2, 80))
    return {"a": a, "b": b, "y": 2 * a - b + 0.01 * rng.normal(size=80)}


@either_library
def test_columns_are_matched_by_name(table, Frame):
    frame = Frame(table)
    model = WindowRidge(40)
    model.update(frame[["a", "b"]][:40], frame["y"][:40])
    estimates = model.update(frame[["b", "a"]][40:], frame["y"][40:])
    assert_allclose(estimates.amplitudes[-1], [2, -1], atol=0.01)
    assert estimates.layout.regressors == ["a", "b"]
    assert_allclose(model.predict(Frame({"b": [-1.0], "a": [1.0]})), [3], atol=0.02)
    restored = WindowRidge.from_state(model.get_state())
    assert_allclose(restored.predict(pd.Series({"b": -1.0, "a": 1.0})), 3, atol=0.02)
    with pytest.raises(ValueError, match="X lacks the column 'b'; expected a, b"):
        model.update(frame[["a", "y"]], frame["y"])


def test_rows_are_matched_by_label(table):
    frame = pd.DataFrame(table)
    weights = pd.Series(np.arange(80.0))
    expected = WindowRidge(40).update(frame[["a", "b"]], frame["y"], weights=weights)
    found = WindowRidge(40).update(frame[["a", "b"]], frame["y"][::-1], weights=weights[::-1])
    assert_array_equal(found.amplitudes, expected.amplitudes)
    with pytest.raises(ValueError, match="rows of y have other labels"):
        WindowRidge(40).update(frame[["a", "b"]][:40], frame["y"][40:])


@either_library
def test_channels_keep_their_names_and_places(table, Frame):
    frame = Frame(table)
    tracker = SinusoidTracker([0.1], 20)
    tracker.update(frame[:40])
    found = tracker.update(frame[["y", "a", "b"]][40:])
    expected = SinusoidTracker([0.1], 20).update(np.column_stack(list(table.values())))[40:]
    assert_allclose(found.amplitudes, expected.amplitudes, atol=1e-6)
    assert found[:1].to_frame()["channel"].to_list() == ["a", "b", "y"]


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"on": [True, None, False], "count": [1, 2, None]}),
        pd.DataFrame({"on": [True, None, False], "count": [1, 2, None]}).convert_dtypes(),
    ],
)
def test_bool_and_nullable_columns_are_numbers(frame):
    tracker = SinusoidTracker([0.1], 4)
    found = tracker.update(frame)
    expected = SinusoidTracker([0.1], 4).update([[1, 1], [np.nan, 2], [0, np.nan]])
    assert_array_equal(found.intercept, expected.intercept)
    assert tracker.missing == 2


def test_a_column_of_text_is_refused_by_name():
    with pytest.raises(ValueError, match="column 'site' of y must hold real or complex numbers"):
        Forecaster(1).update(pl.DataFrame({"level": [1.0], "site": ["north"]}))


@pytest.mark.parametrize(
    "convert",
    [
        lambda dates: dates.to_numpy(),
        lambda dates: dates,
        lambda dates: pl.Series(dates.to_numpy()),
        lambda dates: list(dates.to_pydatetime()),
        lambda dates: dates.tz_localize("UTC").tz_convert("Asia/Kolkata"),
    ],
)
def test_dates_are_seconds_from_the_first(rng, convert):
    seconds = np.append(0, rng.integers(1, 9, 59)).cumsum()
    dates = convert(pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, "s"))
    y = 2 * np.cos(2 * np.pi * 0.01 * seconds + 1)
    tracker = SinusoidTracker([0.01], 30, penalty=0)
    tracker.update(y[:20], times=dates[:20])
    found = SinusoidTracker.from_state(tracker.get_state()).update(y[20:], times=dates[20:])
    assert_array_equal(found.time, seconds[20:])
    assert_allclose(found.amplitudes[-1], [2 * np.exp(1j)])
    last = found.to_frame()["date"].dt.replace_time_zone(None)[-1]
    assert last == pd.Timestamp("2024-03-01") + pd.Timedelta(seconds=seconds[-1])


@pytest.mark.parametrize(
    ("arguments", "estimate"),
    [
        (
            ["track", "--frequencies", "0.1=0.1/sample", "--window", 20, "--horizon", "1,3"],
            lambda frame: SinusoidTracker([0.1], 20, horizon=[1, 3]).update(frame),
        ),
        (
            ["forecast", "--window", 32],
            lambda frame: Forecaster(1, 32).update(frame),
        ),
        (
            ["regress", "--target", "y", "--no-standardize", "--no-intercept"],
            lambda frame: WindowRidge().update(frame[["a", "b"]], frame["y"]),
        ),
    ],
)
def test_to_frame_has_the_columns_of_the_csv(tmp_path, table, arguments, estimate):
    frame = pl.DataFrame(table)
    frame.write_csv(tmp_path / "in.csv")
    streamreg(tmp_path, *arguments, "in.csv", "-o", "out.csv")
    found = estimate(frame).to_frame()
    written = pl.read_csv(tmp_path / "out.csv", schema=found.schema)
    assert pl.read_csv(tmp_path / "out.csv", n_rows=0).columns == found.columns
    assert_frame_equal(found[-60:], written[-60:], rel_tol=1e-5)


@either_library
@pytest.mark.parametrize("matrix", [False, True])
def test_a_labelled_prior_is_matched_to_the_columns(table, Frame, matrix):
    variances = pd.Series({"b": 1e-12, "a": 1.0})
    cov = (
        pd.DataFrame(np.diag(variances), variances.index, variances.index) if matrix else variances
    )
    prior = {"penalty": 1e-3, "prior_mean": pd.Series({"b": 7.0, "a": 0.0}), "prior_cov": cov}
    X = Frame({name: table[name] for name in "ab"})
    slope = np.linalg.lstsq(table["a"][:, None], table["y"] - 7 * table["b"])[0].item()
    stream = copy(WindowRidge(80, **prior))
    assert_allclose(stream.update(X, table["y"]).amplitudes[-1], [slope, 7], rtol=1e-4)
    assert_allclose(copy(stream).prior_mean, [0, 7])
    assert_allclose(ridge(X, table["y"], **prior).amplitudes, [slope, 7], rtol=1e-4)
    with pytest.raises(ValueError, match="prior_mean lacks the column 'c'"):
        ridge(Frame({"a": table["a"], "c": table["b"]}), table["y"], **prior)


def test_a_labelled_prior_is_matched_to_named_tones():
    tracker = SinusoidTracker({"M": 0.1, "S": 0.2}, prior_cov=pd.Series({"S": 1.0, "M": 5.0}))
    assert_array_equal(copy(tracker).prior_cov, [5, 1])


def test_labelled_steering_is_matched_to_the_sensors(rng):
    steering = pd.Series({"a": 1.0, "b": 0.2, "c": -0.7})
    noise = pd.DataFrame(0.01 * rng.normal(size=(64, 3)), columns=["c", "a", "b"])
    echo = 2 * steering.to_frame().T[["b", "c", "a"]]
    beam = copy(Beamformer(steering, window=64))
    beam.train(noise)
    assert_allclose(beam.estimate(echo), [2])
    assert_allclose(beamform(echo, steering, noise).amplitudes, [2])


def test_dates_give_the_tracker_its_rate_and_absent_ones_are_not_passed_over():
    dates = pd.date_range("2024-03-01", periods=200, freq="h")
    level = pd.Series(np.cos(2 * np.pi * np.arange(200) / 12), dates).drop(dates[170:175])
    found = SinusoidTracker([1 / 43200], window=96).update(level, times=level.index)
    assert found.prediction[-1] == pytest.approx(np.cos(2 * np.pi * 200 / 12), abs=1e-6)
    with pytest.raises(ValueError, match="uneven at 2024-03-08 01:00:00: pass times=y"):
        SinusoidTracker([1 / 12]).update(level)
    for frequency in ("h", "B", "MS"):
        even = pd.Series(1.0, pd.date_range("2024-03-01", periods=20, freq=frequency))
        assert len(SinusoidTracker([1 / 12]).update(even)) == 20


def test_periods_and_plain_dates_are_times(rng):
    days = pd.period_range("2024-01-01", periods=40, freq="D")
    y = pd.Series(rng.normal(size=40), days)
    expected = Forecaster(1, sample_rate=1 / 86400).update(y.to_numpy(), times=days.to_timestamp())
    dates = days.to_timestamp().date
    for times in (days, days.to_series(), dates, pl.Series(list(dates))):
        estimates = Forecaster(1, sample_rate=1 / 86400).update(y, times=times)
        assert_frame_equal(estimates.to_frame(), expected.to_frame())
    with pytest.raises(ValueError, match="dates of y are uneven"):
        SinusoidTracker([0.1], 16).update(y.drop(days[9]))
    with pytest.raises(ValueError, match=r"not str.*to_datetime"):
        Forecaster(1).update(y, times=days.astype(str))


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (pl.LazyFrame({"a": [1.0, 2.0]}), r"not a LazyFrame; call its \.collect\(\)"),
        (sparse.eye_array(2), r"call its \.toarray\(\)"),
        ({"a": [1.0, 2.0]}, "not a dict; pass an array"),
        ([[1.0], [None]], "convert it with np.asarray"),
    ],
)
def test_what_is_not_numbers_is_refused_with_a_remedy(given, remedy):
    with pytest.raises(ValueError, match=remedy):
        ridge(given, [1.0, 2.0])


@pytest.mark.parametrize("steps", ["MS", "ME"])
def test_monthly_dates_come_back_as_they_were_given(rng, steps):
    dates = pd.date_range("1949", periods=62, freq=steps)
    forecaster = Forecaster(2, sample_rate=1 / (30.4375 * 86400))
    frame = forecaster.update(rng.normal(size=60), times=dates[:60]).to_frame()
    assert frame["date"].to_list() == list(dates[:60])
    assert frame["prediction_date"].to_list() == list(dates[2:])
