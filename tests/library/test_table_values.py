"""Fill values, units and labels in cells, long tables, and the same table line by line."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import advice, contents, lines

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import text_file
from streamreg.io.tables.lines import LineParser

pytest_plugins = ["reading"]

COUNT = 48
PAIRS = np.round(np.column_stack([3 + 2 * np.sin(np.arange(COUNT)), np.cos(np.arange(COUNT))]), 2)
DATES = [str(date) for date in np.datetime64("2024-01-05T00:00") + 60 * np.arange(COUNT)]
LEVELS = PAIRS[:, 0]


def line_by_line(text, **options):
    parser = LineParser(ReadOptions(**options), Report())
    found = [part for line in text.splitlines() for part in parser.parse([line])]
    return found + parser.parse([], final=True)


@pytest.mark.parametrize("mark", ["99.00", "-999", "9999", "-9999.9", "9.9E+37", "-32768", "-127"])
def test_a_well_known_fill_value_far_from_the_readings_is_missing(read, monkeypatch, mark):
    monkeypatch.setattr(text_file, "READ_BYTES", 16)
    failed = np.isin(np.arange(COUNT), [0, 1, 2, 3, 4, 30])
    text = lines("tide", np.where(failed, mark, LEVELS))
    recording, _, samples = read(text)
    assert_array_equal(samples, np.where(failed, np.nan, LEVELS))
    assert "in 'tide' lies far from the readings" in recording.report.notes[-1]
    assert read(text, missing="none")[2][30] == float(mark)
    assert np.isnan(np.concatenate([part.values for part in line_by_line(text)])[30])


@pytest.mark.parametrize(
    "values",
    [
        [40, 70, 99, 85],
        [1012, 1005, 999.9, 1008],
        [0, 99, 0, 99],
        [0, 65535, 0, 0],
        [100, 99, 100.1],
    ],
)
def test_a_well_known_fill_value_among_the_readings_is_one_of_them(read, values):
    assert_array_equal(read(lines("v", values))[2], values)


def test_declared_values_are_missing_in_any_format(read, tmp_path):
    recording, _, samples = read("v\n1\n-200\nMM\n2\n0.0\n", missing="-200,mm,0")
    assert_array_equal(samples, [1, np.nan, np.nan, 2, np.nan])
    assert len(recording.report.notes) == 1
    np.save(tmp_path / "x.npy", np.array([1, -0.1, 2], np.float32))
    assert_array_equal(contents(tmp_path / "x.npy", missing=[-0.1])[2], [1, np.nan, 2])


@pytest.mark.parametrize(
    ("heading", "form", "units"),
    [
        ("a,b", "{} °C,{}%", ["°C", "%"]),
        ("a;b", "  {}  V ;{}mA", ["V", "mA"]),
        ("a b", "{} hPa {} m/s", ["hPa", "m/s"]),
        ("a,b\nm,[kg]", "{},{}", ["m", "kg"]),
        ("a,unit,b", "{},kWh,{}", ["kWh", ""]),
        (None, "a:{},b:{}", []),
        (None, "a: {}\tb:   {}", []),
        (None, "a={} b={}", []),
        (None, "a: {}%  b: {} *C", ["%", "*C"]),
        (None, "a = {} C, b = {} %", ["C", "%"]),
        ("Sensor ready", "a: {}V  | b: {} V", ["V", "V"]),
    ],
)
def test_cells_may_carry_a_unit_or_a_label(read, heading, form, units):
    text = lines(heading, [form.format(*pair) for pair in PAIRS])
    recording, _, samples = read(text)
    assert_array_equal(samples, PAIRS)
    assert (recording.description.channels, recording.description.units) == (["a", "b"], units)
    assert_array_equal(np.concatenate([part.values for part in line_by_line(text)]), PAIRS)


def test_labelled_lines_may_start_with_a_time_or_take_turns(read):
    text = lines(None, [f"12:00:{k:02}.000 -> a:{a} b:{b}" for k, (a, b) in enumerate(PAIRS)])
    recording, _, samples = read(text)
    assert_array_equal(samples, PAIRS)
    assert recording.sample_rate == 1
    assert_array_equal(read(lines(None, [f"a: {a}\nb: {b}" for a, b in PAIRS]))[2], PAIRS)


def test_a_unit_comes_from_the_name_and_a_prefix_in_a_cell_scales_it(read):
    assert read("Level (m),lead_mV\n1,2\n3,4\n")[0].description.units == ["m", "mV"]
    recording, _, samples = read("p\n950 W\n1.5 kW\n800 W\n0\n700 W\n600 W\n3 °C\n")
    assert_allclose(samples, [950, 1500, 800, 0, 700, 600, np.nan])
    assert recording.description.units == ["W"]


def test_a_heading_of_numbers_is_asked_about(read):
    text = lines("94255,2018,1000", [f"1,{a},{b}" for a, b in PAIRS])
    header = int(advice(read, text, "heading of numbers")["header"])
    assert_array_equal(read(text, header=header)[2][:, 1:], PAIRS)
    assert len(read(text, header=0)[2]) == COUNT + 1


def test_an_unreadable_cell_or_row_stays_in_its_place(read):
    assert_array_equal(read("v\n1\nabout 3\nsensor error\n4\n")[2], [1, np.nan, np.nan, 4])
    samples = read("a,b\n1,2\n3,4\n5,6,7\nrestarting now\n7,8\n9,1\n")[2]
    assert_array_equal(samples[:, 0], [1, 3, np.nan, 7, 9])


@pytest.mark.parametrize("form", ["{:.2f}", "7;{:.2f}", "a:7,b:{:.2f}", "{:.6g}"])
@pytest.mark.parametrize("lost", [5, 4])
def test_a_last_line_cut_short_is_missing(read, form, lost):
    text = lines(None, [form.format(value) for value in (1012.5, 1013.75, 1011.25, 1013.25)])
    assert np.isnan(read(text[: -1 - lost])[2].ravel()[-1])
    assert read(text[:-1])[2].ravel()[-1] == 1013.25


def test_losing_many_lines_is_a_warning_and_losing_all_an_error(read):
    rows = [f"{k},{k}" if k < 10 else f"{k},overload" for k in range(50)]
    assert "40 of 50 lines" in read(lines("t,v", rows))[0].report.warnings[0]
    records = ['{"v": 1}'] * 9 + ["{broken"] * 30
    assert "30 of 39 lines" in read(lines(None, records))[0].report.warnings[0]
    for text in ("t,v\n0,NA\n1,NA\n", "t,v\n0,-999\n1,-999\n", "t,v\n0,on\n1,off\n"):
        with pytest.raises(ValueError, match=r"no (column of )?readings"):
            read(text)


@pytest.mark.parametrize("late", [0, 20_000])
def test_valid_utf_8_is_read_as_utf_8(read, late):
    text = "site,level\n" + "Halifax,1.5\n" * late + "Halifax,−0.525\nHalifax,1.2\n" * 30
    assert_array_equal(read(text)[2][late:], [-0.525, 1.2] * 30)


def test_a_later_heading_is_matched_by_name(read):
    text = "a,b\n1,2\n1,2\n1,2\n1,2\nB,A\n4,3\nc,b,d,a\n0,6,0,5\nb,c\n8,0\na,b\n9,10\n"
    expected = [*[[1, 2]] * 4, [3, 4], [5, 6], [np.nan, 8], [9, 10]]
    recording, _, samples = read(text)
    assert_array_equal(samples, expected)
    assert "adds 'c', 'd'" in recording.report.warnings[0]
    assert_array_equal(np.concatenate([part.values for part in line_by_line(text)]), expected)


def long_rows(form, names=("in", "out")):
    return [
        [form.format(date, name, v) for date, v in zip(DATES, column, strict=True)]
        for name, column in zip(names, PAIRS.T, strict=True)
    ]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    ("heading", "form", "names"),
    [
        ("where,state,last_changed", "{1},{2},{0}", ["in", "out"]),
        ("time,sensor_id,v", "{},{},{}", ["7", "12"]),
        (None, '{{"time": "{}", "id": "{}", "v": {}}}', ["in", "out"]),
    ],
)
def test_a_long_table_becomes_channels(read, heading, form, names, interleaved, direction):
    series = [rows[::direction] for rows in long_rows(form, names)]
    rows = np.transpose(series).ravel() if interleaved else np.ravel(series)
    recording, _, samples = read(lines(heading, rows))
    assert_array_equal(samples, PAIRS)
    assert (recording.description.channels, recording.sample_rate) == (names, 1 / 3600)


def test_a_second_series_may_begin_far_down_or_between_the_first_ones_times(read):
    rows = [f"{name},{k},{v}" for name, v in (("a", 1), ("b", 2)) for k in range(1000)]
    assert_array_equal(read(lines("which,time,v", rows))[2], [[1, 2]] * 1000)
    rows = [f"{10 * k + 3 * v},{name},{v}" for k in range(30) for name, v in (("a", 1), ("b", 2))]
    assert_array_equal(read(lines("time,device,v", rows))[2], [[1, 2]] * 30)


def test_a_column_that_only_may_name_series_is_asked_about(read):
    text = lines("time,k,v", np.transpose(long_rows("{},{},{}", "12")).ravel())
    assert_array_equal(read(text, **advice(read, text, "several series"))[2], PAIRS)
    untimed = lines(
        None, [f"{name},{v}" for pair in PAIRS for name, v in zip("AB", pair, strict=True)]
    )
    assert_array_equal(read(untimed, **advice(read, untimed, "several series"))[2], PAIRS)
    assert_array_equal(read(untimed, by="none")[2], PAIRS.ravel())


def test_a_flag_or_a_weekday_names_no_series(read, rng):
    flags = rng.choice(["good", "fair"], COUNT)
    rows = [f"{k},{flags[k]},{'MTWRFSU'[k % 7]},{v}" for k, v in enumerate(LEVELS)]
    assert_array_equal(read(lines("t,quality,day,v", rows))[2], LEVELS)


def test_coarse_readings_under_repeated_stamps_name_no_series(read, rng):
    values = rng.integers(0, 90, (400, 2))
    rows = [f"12:{k // 120:02}:{k // 2 % 60:02},{a},{b}" for k, (a, b) in enumerate(values)]
    recording, _, samples = read(lines("t,a,b", rows), sample_rate=2)
    assert_array_equal(samples, values)
    assert not recording.description.uneven


def test_messages_of_two_kinds_are_channels_of_one_stream(read):
    records = [
        json.dumps({"Time": date, **message})
        for date, (a, b) in zip(DATES, PAIRS, strict=True)
        for message in ({"Vcc": a, "POWER": "ON"}, {"ENERGY": {"Power": b}})
    ]
    text = lines(None, records)
    assert_array_equal(read(text)[2], PAIRS)
    assert_array_equal(read(text, columns=["ENERGY.Power"])[2], PAIRS[:, 1])
    found = line_by_line(text, columns=["ENERGY.Power"])
    assert_array_equal(np.concatenate([part.values for part in found]), PAIRS[:, 1:])
    assert_array_equal(np.concatenate([part.stamps for part in found]), 3600 * np.arange(COUNT))


def test_several_tables_in_order_are_one_record(tmp_path):
    dates = [f"0{1 + k // 24}/02/2024 {k % 24}:00" for k in range(COUNT)]
    rows = [(date, *pair) for date, pair in zip(dates, PAIRS, strict=True)]
    paths = [tmp_path / "1.csv", tmp_path / "2.csv"]
    paths[0].write_text(lines("t,a,b", ["{},{},{}".format(*row) for row in rows[:24]]))
    paths[1].write_text(lines("Log\nt;b;a", ["{0};{2};{1}".format(*row) for row in rows[26:]]))
    recording, index, samples = contents(paths)
    assert_array_equal(index, np.delete(np.arange(COUNT), [24, 25]))
    assert_array_equal(samples, PAIRS[index])
    assert recording.description.start_time == "2024-02-01T00:00:00"
