"""A table's time is the reading of it under which time advances evenly, or else a refusal."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reading import advice, contents, lines

from streamreg.core.columns import Layout, flatten, to_frame
from streamreg.io.samples import Report
from streamreg.io.tables import text_file
from streamreg.io.timeline.pace import loose_pace
from streamreg.io.timeline.stamps import Timeline

pytest_plugins = ["reading"]

START = datetime(2024, 3, 1, 20)
COUNT = 60
LEVELS = np.round(np.sin(np.arange(COUNT)), 3)


def stamped(heading, form, start=START, step=timedelta(hours=1)):
    """`form` is a row for strftime, with {} for the level."""
    return lines(
        heading, [(start + k * step).strftime(form).format(v) for k, v in enumerate(LEVELS)]
    )


def check(result, start=START, seconds=3600):
    recording, index, samples = result
    assert_array_equal(samples, LEVELS)
    assert_array_equal(index, np.arange(COUNT))
    assert recording.sample_rate == pytest.approx(1 / seconds, rel=1e-12)
    assert not recording.description.uneven
    if start:
        assert datetime.fromisoformat(recording.description.start_time) == start


@pytest.mark.parametrize(
    ("heading", "form"),
    [
        ("t,v", "%Y-%m-%dT%H,{}"),
        ("t,v", "%Y%m%dT%H%M%S,{}"),
        ("t,v", "%Y-%m-%d_%H-%M-%S,{}"),
        ("t,v", "%Y:%m:%d %H:%M:%S,{}"),
        ("t,v", "%Y-%jT%H:%M,{}"),
        ("t;v", "%Y-%m-%d %H:%M:%S,000;{}"),
        ("t;v", "%Y-%m-%d %H:%M:%S,0;{}"),
        ("t,v", "%Y-%m-%d %H:%M:%S:000,{}"),
        ("t,v", "%Y-%m-%dT%H:%M:00.0/%Y-%m-%dT%H:59:59.9,{}"),
        ("t,v", "%a %b %e %H:%M:%S %Y,{}"),
        ("t,v", "%H:%M %d.%m.%Y,{}"),
        ("t,v", "%-d/%-m/%y %-I:%M %p,{}"),
        ("t,v", "%m/%d/%y %H:%M,{}"),
        ("t,v", "%y/%m/%d %H:%M,{}"),
        ("t,v", "%y.%m.%d %H:%M,{}"),
        ("t,v", "%y-%b-%d %H:%M,{}"),
        ("t,v", "%d. März %Y %H:%M,{}"),
        ("t,v", "%Y年%m月%d日 %H:%M,{}"),
        ("t,v", "%Y-%m-%d %H:%M CET,{}"),
        ("stamp;v", "%Y%m%d%H;{}"),
        (None, "%Y%m%d%H%M,{}"),
        ("#YY MM DD hh mm v", "%Y %m %d %H %M {}"),
        ("YY MM DD hh v", "%y %m %d %H {}"),
        ("Day,Month,Year,Hour,v", "%d,%b,%Y,%H,{}"),
        ("year,month,day,time,v", "%Y,%m,%d,%H:%M,{}"),
        ("Year,DOY,Hour_Minute,v", "%Y,%j,%H%M,{}"),
        ("date,time,v", "%Y%m%d,%H%M%S,{}"),
        ("Date,Hour,v", "%Y-%m-%d,%H,{}"),
        ("Time,v,Date", "%H:%M,{},%d/%m/%Y"),
        ("Date Time v", "%m/%d/%Y %I:%M:%S %p {}"),
        (None, "%Y %m %d %H %M %S {}"),
        (None, "%Y%m%d %H%M {}"),
        ("Site,Height\nOslo,94\nYear,Month,Day,Hour,v", "%Y,%m,%d,%H,{}"),
        ("".join(f"key{k}={k}\n" for k in range(90)) + "t,v", "%Y-%m-%d %H:%M,{}"),
        ("t,mac,v", "%Y-%m-%d %H:%M,aa:bb:cc:11:22:33,{}"),
        ("exported,installed,v,measured", "2025-01-01 09:00,2020-05-05,{},%Y-%m-%d %H:%M"),
        ("day,v,moment", "%Y-%m-%d,{},%Y-%m-%d %H:%M"),
    ],
)
def test_a_date_is_read_however_it_is_spelt_or_split(read, heading, form):
    check(read(stamped(heading, form)))


@pytest.mark.parametrize(
    ("heading", "form", "zone"),
    [
        ("t,v", "%Y%m%dT%H%M%SZ,{}", "UTC"),
        ("t,v", "%Y-%m-%dt%H:%M:%Sz,{}", "UTC"),
        ("t,v", "%Y-%m-%d %H:%M:%S +0000 UTC,{}", "UTC"),
        ("t,v", "%Y-%m-%d %H:%M+05:30,{}", "+05:30"),
        ("t,v", "%Y-%m-%d %H:%M GMT-7,{}", "-07:00"),
        ('"Date Time, GMT+02:00",v', "%Y-%m-%d %H:%M,{}", "+02:00"),
        ("Time zone: Asia/Tokyo\nt,v", "%Y-%m-%d %H:%M,{}", "Asia/Tokyo"),
    ],
)
def test_a_zone_in_the_cells_or_headings_reaches_the_description(read, heading, form, zone):
    check(result := read(stamped(heading, form)), None)
    assert result[0].description.timezone == zone
    assert result[0].description.start_time.startswith(START.isoformat())


@pytest.mark.parametrize("year", [1659, 1899, 2300])
def test_a_date_is_as_written_in_any_century(read, year):
    start = datetime(year, 1, 1)
    check(read(stamped("t,v", "%Y-%m-%dT%H:%M:%S,{}", start)), start)


def test_the_midnight_that_ends_a_day_and_nanoseconds(read):
    text = "t,v\n2024-03-01 23:00,1\n2024-03-01 24:00,2\n2024-03-02 01:00,3\n"
    assert read(text)[1].tolist() == [0, 1, 2]
    rows = [f"2024-03-01T00:00:00.{100 * k:09},1" for k in range(50)]
    assert read(lines("t,v", rows))[0].sample_rate == 1e7


@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from([600, 3600, 86400]),
    st.permutations(["%d", "%m"]).map(lambda fields: [*fields, "%y"]) | st.just(["%y", "%m", "%d"]),
    st.sampled_from("/-"),
)
def test_the_order_of_a_dates_fields_is_right_or_asked_for(
    tmp_path_factory, start, seconds, fields, mark
):
    start = start.replace(microsecond=0, second=0)
    path = tmp_path_factory.mktemp("order") / "x.csv"
    path.write_text(stamped("t,v", f"{mark.join(fields)} %H:%M,{{}}", start, timedelta(0, seconds)))
    order = "".join(field[1] for field in fields)
    refusal = None
    try:
        check(contents(path), start, seconds)
    except ValueError as error:
        refusal = str(error)
    if refusal:
        assert f"--date-order {order}" in refusal
        check(contents(path, date_order=order), start, seconds)


def test_days_are_not_taken_for_years_nor_months_for_days(read):
    days = [f"24/03/{day:02},1" for day in range(1, 21)]
    assert read(lines("t,v", days))[0].description.start_time == "2024-03-01T00:00:00"
    months = [f"{k % 12 + 1:02}/01/{2020 + k // 12},1" for k in range(40)]
    recording, index, _ = read(lines("t,v", months))
    assert recording.sample_rate == pytest.approx(12 / (365.25 * 86400))
    assert_array_equal(index, np.arange(40))


@pytest.mark.parametrize(
    ("heading", "row", "seconds"),
    [
        ("v,TimeUS", lambda k, v: f"{v},{2500 * k}", 0.0025),
        ("n,Zeit [ms],v", lambda k, v: f"{k},{4 * k},{v}", 0.004),
        ("X_Value\tv", lambda k, v: f"{k / 50}\t{v}", 0.02),
        ("Date,Seconds,v", lambda k, v: f"2024-03-01,{k / 2},{v}", 0.5),
        ("received,v", lambda k, v: f"{1_700_000_000_000 + 250 * k},{v}", 0.25),
        ("t,v", lambda k, v: f"{5 * k} ms,{v}", 0.005),
        ("t,v", lambda k, v: f"{(59 + k) // 60:02}:{(59 + k) % 60:02}.5,{v}", 1),
        ("t,v", lambda k, v: f"{13 * k}:00:00,{v}", 13 * 3600),
        ("t,v", lambda k, v: f"{k // 2} days {k % 2 * 12:02}:00:00,{v}", 12 * 3600),
        ("Delta_X\t0,002\nv", lambda k, v: str(v).replace(".", ","), 0.002),
        ("# tInc = 5e-6 s\nv", lambda k, v: v, 5e-6),
        ("SamplingRate: 2.5 kS/s\nv", lambda k, v: v, 4e-4),
        ("Logging interval (min),10\nv,note", lambda k, v: f"{v},ok", 600),
        ("Sample rate,100\nSampleTimeFine,v", lambda k, v: f"{987654 + 100 * k},{v}", 0.01),
        (None, lambda k, v: f"[2024-03-01 00:00:{k:02}] INFO level={v}", 1),
        ("# fs=200\ntime,v", lambda k, v: f"{5 * k},{v}", 0.005),
        (
            None,
            lambda k, v: (
                {0: "Record Length,60", 1: "Sample Interval,4e-6"}.get(k, ",")
                + f",,{(k - 30) * 4e-6:.9f},{v},"
            ),
            4e-6,
        ),
    ],
)
def test_a_time_or_step_under_an_instruments_own_name(read, heading, row, seconds):
    text = lines(heading, [row(k, v) for k, v in enumerate(LEVELS)])
    check(read(text), None, seconds)


def test_a_reading_named_like_a_time_stays_a_reading(read):
    text = lines("level,rise_time (ms)", [f"{v},{abs(v)}" for v in LEVELS])
    assert read(text)[0].description.channels == ["level", "rise_time (ms)"]


def test_an_unnamed_column_that_rises_evenly_is_no_channel_and_its_advice_holds(read):
    text = lines(None, [f"{100 + k / 24:.7f} {v}" for k, v in enumerate(LEVELS)])
    recording, _, samples = read(text)
    assert_array_equal(samples, LEVELS)
    assert "--time 1" in recording.report.notes[-1]
    check(read(text, time=1, time_unit="d"), None)
    assert len(read(lines(None, np.arange(20) / 10), sample_rate=10)[2]) == 20
    kept = np.r_[0:20, 25:60]
    assert_array_equal(read(lines(None, [f"{k / 50} 1.5" for k in kept]), sample_rate=50)[1], kept)


def test_the_user_may_list_a_dates_columns(read):
    text = stamped("a,b,c,d,v", "%H,%d,%m,%Y,{}")
    check(read(text, time="d,c,b,a"))


def test_the_user_beats_a_heading_and_a_heading_beats_arrival_stamps(read):
    rows = [f"{k % 256}, {k}.5, 10:00:{(k // 4 * 16 + k % 4) / 1000:06.3f}" for k in range(600)]
    for heading, options in [
        ("%Sample Rate = 250.0 Hz", {}),
        ("%Sample Rate = 500.0 Hz", {"sample_rate": 250}),
        ("%", {"sample_rate": 250}),
    ]:
        recording, index, _ = read(lines(heading, rows), columns=[2], **options)
        assert (recording.sample_rate, recording.description.uneven) == (250, False)
        assert_array_equal(index, np.arange(600))
    assert read("Sample rate: 10 Hz\nv\n1\n2\n", sample_rate=20)[0].sample_rate == 20


def local(zone, start, minutes):
    moments = [start + k * timedelta(minutes=minutes) for k in range(COUNT)]
    dates = [moment.astimezone(ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M") for moment in moments]
    return [f"{date},{v}" for date, v in zip(dates, LEVELS, strict=True)]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("minutes", [10, 60, 180])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", datetime(2024, 3, 31, 1, tzinfo=UTC)),
        ("Europe/Berlin", datetime(2024, 10, 27, 1, tzinfo=UTC)),
        ("America/Denver", datetime(2024, 11, 3, 8, tzinfo=UTC)),
        ("Australia/Sydney", datetime(2024, 10, 5, 16, tzinfo=UTC)),
    ],
)
def test_a_change_of_summer_time_is_refused_by_name_and_right_with_the_zone(
    read, monkeypatch, zone, change, minutes, direction
):
    monkeypatch.setattr(text_file, "READ_BYTES", 150)
    start = change - 20 * timedelta(minutes=minutes)
    text = lines("t,v", local(zone, start, minutes)[::direction])
    suggested = advice(read, text, "summer time")
    check(read(text, **suggested), None, 60 * minutes)
    check(result := read(text, timezone=zone), start, 60 * minutes)
    assert result[0].description.timezone == zone


def test_a_clock_that_ignores_summer_time_is_read_as_it_stands(read):
    start = datetime(2024, 3, 30)
    check(read(text := stamped("t,v", "%Y-%m-%d %H:%M,{}", start)), start)
    suggested = advice(read, text, "no 2024-03-31 02:00", timezone="Europe/Berlin")
    check(read(text, **suggested), datetime(2024, 3, 29, 23, tzinfo=UTC))
    with pytest.raises(ValueError, match="not a time zone"):
        read(text, timezone="Mars/Olympus")


def test_rows_out_of_order_are_sorted_and_an_overlap_is_dropped(read, rng):
    heading, *rows = stamped("t,v", "%Y-%m-%d %H:%M,{}").splitlines()
    for changed in (rng.permutation(rows), rows[30:] + rows[:30], rows[:40] + rows[30:]):
        check(read(lines(heading, changed)))
    assert_array_equal(
        read(lines(heading, rows[30:] + rows[:30]), in_order=True)[2][30:], LEVELS[:30]
    )
    falling = lines("t,v", ["9,1", "8,2", "7,3", "20,4", "19,5", "18,6"])
    assert_array_equal(read(falling, in_order=True)[2], [1, 2, 3, 4, 5, 6])


def test_a_clock_that_was_set_back_is_refused_until_the_rate_is_given(read):
    text = lines("t,v", [f"{k if k < 40 else k - 30},{v}" for k, v in enumerate(LEVELS)])
    with pytest.raises(ValueError, match=r"backwards at reading 41, from 39 to 10.*--sample-rate"):
        read(text)
    recording, _, samples = read(text, sample_rate=1)
    assert_array_equal(samples, LEVELS)
    assert recording.report.warnings


def test_one_wild_stamp_costs_no_other_row_its_place(read):
    text = lines("t,v", [f"{10**8 if k == 20 else k},{v}" for k, v in enumerate(LEVELS)])
    _, index, samples = read(text)
    assert_array_equal(index, np.arange(COUNT))
    assert_array_equal(samples, LEVELS)


def test_text_that_is_meant_as_the_time_is_not_passed_over(read):
    text = stamped("v,logged", "{},%b %d %H:%M:%S")
    assert_array_equal(read(text, **advice(read, text, "nor a known kind of date"))[2], LEVELS)
    text = stamped("MO,DY,HR,v", "%m,%d,%H,{}")
    assert_array_equal(read(text, columns=["v"], **advice(read, text, "no year"))[2], LEVELS)


def test_watts_are_not_weeks_and_a_regressions_years_are_a_column(read):
    rows = [f"{k},{v},{1950 + k}" for k, v in enumerate(LEVELS[:12])]
    assert not read(lines("Power (W),v,pos_y", rows))[0].sample_rate
    assert read(lines("x,v,Year", rows), in_order=True)[2].shape == (12, 3)


HOURS = [datetime(2024, 3, 1) + timedelta(hours=k) for k in range(60)]


@pytest.mark.parametrize(
    ("heading", "row", "zone"),
    [
        (None, lambda t: f"{t:%a %b %e %H:%M:%S} CET {t:%Y} ", ""),
        (None, lambda t: f"{t:%a, %d %b %Y %H:%M:%S} +0100 ", "+01:00"),
        ("when,v", lambda t: f"{t:%a %b %d %Y %T} GMT+0100 (Central European Time),", "+01:00"),
        ("MTU,v", lambda t: f"{t:%d.%m.%Y %H:%M} - {t + timedelta(hours=1):%d.%m.%Y %H:%M},", ""),
        ("Fecha;Hora;v", lambda t: f"{t:%d/%m/%Y;%I:%M:%S} {'ap'[t.hour // 12]}. m.;", ""),
        ("Fecha;v", lambda t: f"{t:%d/%m/%Y %I:%M:%S} {'ap'[t.hour // 12]}. m.;", ""),
        (None, lambda t: f"{t},250 INFO v=", ".250000"),
        ("Timestamp,v", lambda t: f"{(t - datetime.min) // timedelta(microseconds=1) * 10},", ""),
        (None, lambda t: f"[{t}] ", ""),
        (None, lambda t: f"[{t:%d/%b/%Y:%T} +0100] ", "+01:00"),
        ("t,v", lambda t: f"{t.isoformat()}+01:00[Europe/Berlin],", "+01:00"),
        ("时间,v", lambda t: f"{t:%Y/%m/%d} {'上下'[t.hour // 12]}午 {t:%I:%M:%S},", ""),
        ("Data;Ora;v", lambda t: f"{t:%d/%m/%Y;%H.%M.%S};", ""),
        ("Local,Time (UTC),v", lambda t: f"{t + timedelta(hours=1)},{t},", "+00:00"),
        ("Time,v", lambda t: f"{(t - datetime(1904, 1, 1)).total_seconds()},", "+00:00"),
        ("Time,v", lambda t: f"{(t - datetime(1601, 1, 1)).total_seconds():.0f}0000000,", "+00:00"),
        ("MJD,v", lambda t: f"{60370 + HOURS.index(t) / 24:.5f},", "+00:00"),
        ("JD,v", lambda t: f"{2460370.5 + HOURS.index(t) / 24:.5f},", "+00:00"),
    ],
)
def test_dates_as_programs_print_them(read, heading, row, zone):
    values = np.cos(np.arange(60)).round(3)
    rows = [f"{row(hour)}{value}" for hour, value in zip(HOURS, values, strict=True)]
    recording, index, samples = read(lines(heading, rows))
    assert recording.description.start_time == f"2024-03-01T00:00:00{zone}"
    assert recording.description.sample_rate == pytest.approx(1 / 3600)
    assert_array_equal(index, np.arange(60))
    assert_array_equal(samples, values)


def test_a_clock_in_an_unknown_spelling_names_no_series(read):
    rows = [f"{t:%Y-%m-%d},kello {t:%H:%M},{t.hour}.5" for t in HOURS]
    with pytest.raises(ValueError, match="'clock' holds 'kello 00:00'"):
        read(lines("day,clock,v", rows))


def test_names_stand_above_rows_of_units_and_statistics(read):
    heading = "TIMESTAMP,RECORD,Air,Batt\nTS,RN,Deg C,Volts\n,,Avg,Smp"
    rows = [f"{t},{k},{k % 7}.5,12.{k % 3}" for k, t in enumerate(HOURS)]
    description = read(lines(heading, rows))[0].description
    assert description.channels == ["Air", "Batt"]
    assert description.units == ["Deg C", "Volts"]


def test_a_json_document_on_one_line_is_refused_as_such(read):
    with pytest.raises(ValueError, match="one JSON document"):
        read('{"lat": 52.5, "hourly": {"time": [0, 1, 2], "v": [1.5, 2.5, 3.5]}}')


def test_times_that_only_jitter_leave_no_gaps(read):
    times = np.random.default_rng(0).uniform(0.5, 1.5, 5000).cumsum().round(4)
    recording, index, _ = read(lines("time,v", [f"{t},{k % 7}" for k, t in enumerate(times)]))
    assert_array_equal(index, np.arange(5000))
    found = np.concatenate([piece.times for piece in recording.pieces(999, 0)])
    assert_allclose(found + recording.description.origin, times)


def test_stamps_cut_to_whole_minutes_date_the_first_row_of_each(read):
    rows = [f"{HOURS[0] + timedelta(seconds=10 * k):%Y-%m-%d %H:%M},{k % 7}" for k in range(600)]
    description = read(lines("t,v", rows))[0].description
    assert description.start_time == "2024-03-01T00:00:00"
    assert description.sample_rate == 0.1


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "YS"])
def test_monthly_rows_and_their_predictions_keep_the_calendar(read, frequency, zone):
    true = pd.date_range("2010-02-01", periods=52, freq=frequency, tz=zone)
    rows = [f"{date:%Y-%m-%d},{k % 7}" for k, date in enumerate(true[:40])]
    recording, index, samples = read(lines("date,v", rows), timezone=zone)
    found = recording.description
    layout = Layout(found.sample_rate, horizons=[12], start_time=found.start_time, timezone=zone)
    arrays = {"index": index, "time": index / found.sample_rate, "prediction": samples}
    frame = to_frame(flatten(arrays, layout), layout)
    assert frame["date"].to_list() == list(true[:40])
    assert frame["prediction_date"].to_list() == list(true[12:])


def test_a_feed_that_only_jitters_has_no_gaps():
    times = np.random.default_rng(0).uniform(0.5, 1.5, 20000).cumsum()
    timeline = Timeline(loose_pace(times[:4096], None), Report())
    pieces = timeline.place(times, times) + timeline.release(final=True)
    assert pieces[-1].stop == len(times)
