"""What `streamreg forecast` says of calendar data: months, seasons and days with no samples."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from command_line import streamreg
from streamreg.core.columns import MONTH, Layout
from streamreg.io.results import Results
from streamreg.io.schedule import WeeklySchedule
from streamreg.views.clock import TimeScale
from streamreg_nodes.dashboard.saved import Saved

DAILY = Layout(1 / 86400, start_time="2024-01-01T00:00:00")


def write(folder, dates, **columns):
    pd.DataFrame({"date": dates, **columns}).to_csv(folder / "in.csv", index=False)


def forecast(folder, options, status=0):
    return streamreg(folder, "forecast", "in.csv", *options.split(), status=status)[1]


def seasonal(rng, period, count):
    return np.resize(rng.normal(0, 5, period), count) + rng.normal(0, 0.1, count)


@pytest.mark.parametrize(("steps", "last"), [("MS", "1960-12-01"), ("ME", "1960-12-31")])
def test_monthly_data_are_told_in_months_with_their_season(tmp_path, rng, steps, last):
    write(tmp_path, pd.date_range("1949", periods=144, freq=steps), v=seasonal(rng, 12, 144))
    summary = forecast(tmp_path, "--horizon 1mo,2quarters,1y -o out.csv --plot plot.html")
    assert "one every 1 mo" in summary
    assert "1 sample = 1 mo, 6 samples = 6 mo, 12 samples = 1 y" in summary
    assert "season found     12 samples = 1 y" in summary
    streamreg(tmp_path, "report", "out.csv")
    for name in ("plot.html", "report.html"):
        page = (tmp_path / name).read_text()
        assert "forecast, 1 year ahead" in page
        assert f"Last estimate</td><td>{last} 00:00<" in page
        assert "Season</td><td>1 year<" in page


def test_a_monthly_axis_has_its_marks_on_the_samples():
    scale = TimeScale.of(Layout(1 / MONTH, start_time="2023-01-01T00:00:00"))
    _, ticks = scale.ticks(0.5 * MONTH, 5.5 * MONTH)
    assert ticks[1][1] == "Mar 2023"
    assert [time / MONTH for time, _ in ticks] == pytest.approx([1, 2, 3, 4, 5])
    assert scale.duration(3 * MONTH) == "3 months"
    assert TimeScale.of(DAILY).duration(12 * MONTH) == "365.25 days"


@pytest.mark.parametrize("horizon", ["1h", "1h-6h", "1d-9d:1h"])
def test_a_span_under_one_sample_is_refused_with_the_least_that_would_do(tmp_path, horizon):
    write(tmp_path, pd.date_range("2024", periods=30), v=np.arange(30) % 4)
    assert "give 1d or more" in forecast(tmp_path, f"--horizon {horizon}", status=2)


def test_each_noise_level_has_its_channel_and_horizon(tmp_path, rng):
    noise = rng.normal(size=300)
    write(tmp_path, pd.date_range("2024", periods=300), a=noise, b=100 * noise[::-1])
    summary = forecast(tmp_path, "--horizon 1,7 -o out.csv")
    last = pl.read_csv(tmp_path / "out.csv").tail(2)
    for days in (1, 7):
        a, b = last[f"prediction_std_{days}"]
        assert f"{a:.4g} (a), {b:.4g} (b) rms about the forecast, {days} sample" in summary
    assert "season found     none" in summary


def test_a_rejected_sample_is_not_said_to_be_missing(tmp_path, rng):
    values = rng.normal(size=300)
    values[280] = 500
    write(tmp_path, pd.date_range("2024", periods=300), v=values)
    summary = forecast(tmp_path, "--window 64 --plot plot.html")
    assert "rejected samples" in summary
    assert "missing" not in summary
    assert "samples were missing or rejected" in (tmp_path / "plot.html").read_text()


def test_a_curve_leaves_out_the_days_that_a_channel_never_has(tmp_path, rng, caplog):
    dates = pd.bdate_range("2024-01-01", periods=100)
    values = seasonal(rng, 5, 100)
    write(tmp_path, dates, a=values, b=np.where(dates.day_of_week == 2, np.nan, values))
    forecast(tmp_path, "--horizon 1-7 --curve next.csv -o out.csv")
    assert "leaves out 5 of 14 forecasts" in caplog.text
    curve = pl.read_csv(tmp_path / "next.csv", try_parse_dates=True)
    days = curve.drop_nans("prediction").group_by("channel").agg(pl.col("date").dt.weekday())
    assert dict(days.rows()) == {"a": [1, 2, 3, 4, 5], "b": [1, 2, 4, 5]}
    assert len(curve) == 10
    section, _ = Saved(tmp_path / "out.csv", [], None).sections([tmp_path / "in.csv"], [])
    (view,) = (view for view in section.views if view.key == "curve")
    assert np.isnan(view.series[-1].y).tolist() == [True] * 2 + [False] * 5

    forecast(tmp_path, "--horizon 1 --curve saturday.csv")
    assert pl.read_csv(tmp_path / "saturday.csv").columns == curve.columns
    assert pl.read_csv(tmp_path / "saturday.csv").is_empty()


def test_samples_lost_at_random_seldom_pass_for_a_schedule(rng):
    alarms = 0
    for _ in range(200):
        schedule = WeeklySchedule.of(DAILY, 1)
        schedule.see(np.arange(28), rng.random(28) < 0.5)
        alarms += schedule.closed(np.arange(7)).any()
    # Over a third of such months leave some weekday empty.
    assert alarms < 10


def test_a_parquet_file_of_many_groups_gains_its_season_and_keeps_its_rows(tmp_path, rng):
    write(tmp_path, pd.date_range("2024", periods=300), v=seasonal(rng, 7, 300))
    with patch("streamreg.io.writers.row_groups._GROUP_VALUES", 1000):
        forecast(tmp_path, "-o out.parquet")
    forecast(tmp_path, "-o out.csv")
    path = tmp_path / "out.parquet"
    assert pq.read_metadata(path).num_row_groups > 2
    assert Results(path).about.provenance.seasons == [7]
    expected = pl.read_csv(tmp_path / "out.csv")["prediction"].to_list()
    assert pq.read_table(path)["prediction"].to_pylist() == expected
