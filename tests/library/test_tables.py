"""A table gives the clean file's samples however it was saved, or names what is ambiguous."""

import json
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from threading import Event

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reading import contents

from streamreg.io import limits, open_recording
from streamreg.io.tables import spool, text_file

pytest_plugins = ["reading"]

START = datetime(2024, 3, 11, 20)
DATES = [START + timedelta(hours=3 * k) for k in range(24)]
VALUES = np.round(np.column_stack([np.sin(np.arange(24)), 1500 + 100 * np.cos(np.arange(24))]), 2)


def table(separator=",", date="%Y-%m-%d %H:%M:%S", number="{}".format, above="", end="\n"):
    rows = [[t.strftime(date), *map(number, row)] for t, row in zip(DATES, VALUES, strict=True)]
    names = ["date", "clock"] if separator in date.strip() and separator != " " else ["time"]
    return above + end.join(separator.join(row) for row in [[*names, "a", "b"], *rows]) + end


def comma(value):
    return str(value).replace(".", ",")


def after_line(text, number, line):
    lines = text.split("\n")
    return "\n".join([*lines[:number], line, *lines[number:]])


FORMS = {
    "plain": table(),
    "tabs": table("\t"),
    "bars": table("|"),
    "spaces": table(" "),
    "padded": table(", "),
    "decimal commas": table(";", number=comma),
    "quoted decimal commas": table(number=lambda v: f'"{comma(v)}"'),
    "thousands": table(number='"{:,}"'.format),
    "continental thousands": table(";", number=lambda v: f"{v:,}".translate({44: 46, 46: 44})),
    "minus sign": table(number=lambda v: str(v).replace("-", "−")),
    "accountant's minus": table(number=lambda v: f"({-v})" if v < 0 else str(v)),
    "titles": table(above="Harbour gauge,,\nStation,490\n\n"),
    "units": after_line(table(), 1, "s,m,m3/s"),
    "comments": after_line(table(above="# by logger 7, 2024\n"), 9, "# battery,12"),
    "commented names": "# " + table(),
    "empty rows": after_line(after_line(table(), 5, ""), 9, ",,"),
    "repeated names": after_line(table(), 12, "time,a,b"),
    "footer": table() + "Total,3,4\n",
    "trailing separators": table(end=",\n"),
    "windows": table(end="\r\n").encode("utf-8-sig"),
    "old mac": table(end="\r"),
    "utf-16": table("\t", end="\r\n").encode("utf-16"),
    "ansi": table(above="Température °C\n").encode("cp1252"),
    "newest first": "\n".join(["time,a,b", *table().split("\n")[:0:-1]]),
    "no fraction at first": table(date="%Y-%m-%d %H:%M:%S.0").replace("20:00:00.0", "20:00:00", 1),
    "padded with spaces": "".join(f"  {line} \n" for line in table(" \t ").splitlines()),
    "quote in a comment": after_line(table(), 9, '# a 3" pipe'),
    "line break in a cell": table(end=",x\n").replace("1600.0,x", '1600.0,"two\nlines"'),
    "iso": table(date="%Y-%m-%dT%H:%M:%S.000"),
    "day first": table(date="%d/%m/%Y %H:%M"),
    "month first": table(date="%m/%d/%y %I:%M:%S %p"),
    "dots": table(date="%d.%m.%Y %H:%M"),
    "month names": table(date="%d-%b-%Y %H:%M").upper().replace("A,B", "a,b"),
    "long dates": table(";", date="%A, %B %d, %Y %H:%M"),
    "date and clock": table(date="%Y/%m/%d,%H:%M"),
    "json": "".join(
        json.dumps({"time": t.isoformat(), "a": a, "b": b}) + "\n"
        for t, (a, b) in zip(DATES, VALUES, strict=True)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(read, form):
    recording, index, samples = read(FORMS[form])
    assert_array_equal(samples, VALUES)
    assert_array_equal(index, np.arange(24))
    described = recording.description
    assert (described.channels, described.start_time) == (["a", "b"], START.isoformat())
    assert (described.sample_rate, described.uneven) == (1 / 10800, False)


@pytest.mark.parametrize("form", ["plain", "windows", "utf-16", "day first", "newest first"])
def test_where_a_file_is_cut_into_chunks_does_not_matter(read, monkeypatch, form):
    monkeypatch.setattr(text_file, "READ_BYTES", 202)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 100)
    recording, index, samples = read(FORMS[form])
    assert_array_equal(samples, VALUES)
    assert_array_equal(index, np.arange(24))
    assert recording.sample_rate == 1 / 10800


@pytest.mark.parametrize(
    ("text", "cure", "option", "expected"),
    [
        ("t,v\n01/02/2024,1\n02/02/2024,2\n03/02/2024,3", "--date-order",
         {"date_order": "dmy"}, [1, 2, 3]),
        ("1,5\n2,5\n3,5", "--decimal", {"decimal": ","}, [1.5, 2.5, 3.5]),
        ("1,5\n2,5\n3,5", "--separator", {"separator": ","}, [[1, 5], [2, 5], [3, 5]]),
        ('n,v\nx,"1,234"\ny,"2,500"', "--decimal", {"decimal": "."}, [1234, 2500]),
        ("t,v\n0,1\n1,2\n2,3\n1,4\n2,5\n1e9,6", "backwards at reading 4",
         {"time": "none"}, [1, 2, 3, 4, 5, 6]),
        ("time,v\n45000,1\n45000.5,2", "--time-unit d", {"time_unit": "d"}, [1, 2]),
        ("time,v\nnoon,1\ndusk,2", "--time none", {"time": "none"}, [1, 2]),
        ("t,v\n0,1\n0,2\n0,3\n1,4", "--time none", {"time": "none"}, [1, 2, 3, 4]),
    ],
)  # fmt: skip
def test_what_is_ambiguous_is_refused_with_its_cure(read, text, cure, option, expected):
    with pytest.raises(ValueError, match=cure):
        read(text)
    assert_array_equal(read(text, **option)[2], expected)


@pytest.mark.parametrize(
    "text",
    ["z\n1+2j\n-3-0.5j", "z\n(1+2j)\n(-3-0.5j)", "z;n\n1 + 2i;a\n-3 - 0,5i;b", "I,Q\n1,2\n-3,-.5",
     "rx_im,rx_re\n2,1\n-.5,-3", "z\n1e0+2E+0j\n-3 -.5i"],
)  # fmt: skip
def test_complex_values(read, text):
    assert_array_equal(read(text)[2], [1 + 2j, -3 - 0.5j])


@pytest.mark.parametrize("late", ["0.6", "0,6"])
def test_a_late_decimal_is_not_rounded(read, late):
    assert read("a;b\n" + "1;2\n" * 60_000 + f"{late};2\n")[2][-1, 0] == 0.6


def test_failed_readings_keep_their_place_and_bad_rows_are_counted(read):
    recording, _, samples = read("v\n1\n#N/A\nNA\nERR\n2\n\n3\nend of file\n", empty_lines="skip")
    assert_array_equal(samples, [1, np.nan, np.nan, np.nan, 2, 3, np.nan])
    assert recording.report.skipped == {"empty": 1}
    recording, index, _ = read('t,v\n0,1\n1,2\n2,3\n3,4,5\n4,"5\n5,6\n6,7\n')
    assert_array_equal(index, [0, 1, 2, 4, 5, 6])
    assert recording.report.skipped.total() == 1


@pytest.mark.parametrize("first", ["NA", "#N/A", "-", '""', "v\nNA", 'v\n""', "v\n1.2x", "v\nO.5"])
def test_a_lone_column_keeps_the_place_of_a_first_reading_that_failed(read, first):
    assert_array_equal(read(f'{first}\n1\n""\n3\n4\n')[2], [np.nan, 1, np.nan, 3, 4])


@pytest.mark.parametrize("first", ["1.2x", "O.5", "1..2", "50Hz"])
def test_a_lone_column_is_refused_if_its_first_line_may_be_a_name_or_a_typo(read, first):
    with pytest.raises(ValueError, match=f"line 1, '{first}'.* --header 1"):
        read(text := f"{first}\n1\n2\n")
    assert_array_equal(read(text, header=1)[2], [1, 2])
    assert_array_equal(read(text, header=0)[2], [np.nan, 1, 2])


def test_a_read_that_is_abandoned_waits_for_no_thread():
    let_go = Event()
    chunks = text_file._ahead(chain([1, 2], iter(let_go.wait, True)))
    assert [next(chunks), next(chunks)] == [1, 2]
    chunks.close()
    let_go.set()


@pytest.mark.parametrize("chunk", [1, 2, 3, 4, 2**20])
def test_an_empty_line_in_a_lone_column_shifts_nothing_unasked(read, monkeypatch, chunk):
    monkeypatch.setattr(text_file, "READ_BYTES", chunk)
    with pytest.raises(ValueError, match="--empty-lines missing"):
        read(text := "v\n1\n2\n\n\n5\n6\n\n")
    assert_array_equal(read(text, empty_lines="missing")[2], [1, 2, np.nan, np.nan, 5, 6])
    assert_array_equal(read(text, empty_lines="skip")[2], [1, 2, 5, 6])
    for spaced in ("v\n\n1\n2\n5\n6\n\n\n", "v\r\r\n1\r\r\n2\r\r\n5\r\r\n6\r\r\n"):
        assert_array_equal(read(spaced)[2], [1, 2, 5, 6])


@pytest.mark.parametrize("first", ["level", "ch1", "ERR", "2024 harbour gauge"])
def test_a_word_above_a_lone_column_is_its_name_and_the_user_is_told(read, first):
    recording, _, samples = read(f"{first}\n1\n2\n")
    assert_array_equal(samples, [1, 2])
    assert recording.report.notes == [f"line 1, {first!r}, is taken as a heading"]
    assert_array_equal(read(f"{first}\n-\n1\n2\n")[2], [1, 2])


@pytest.mark.parametrize(
    "broken", ["", "{broken\n", '{"v":' * 10**5 + "\n", "[" * 10**5 + "]" * 10**5 + "\n"], ids=len
)
def test_json_lines_of_any_shape_keep_their_order(read, broken):
    usual = '{"on": true, "imu": {"xy": [0.1, 2e-30]}, "site": "a"}\n'
    others = [
        '{"imu": {"xy": [3, NaN]}, "on": false}',
        '{"ON": 1, "Imu": {"XY": ["4.5", null]}}',
        '{"imu": {"xy": [5]},}',
        '{"unknown": 1}',
    ]
    recording, _, samples = read(usual * 500 + "\n\n".join(others) + f"\n{broken}{usual}")
    first, nan = [1, 0.1, 2e-30], np.nan
    assert_array_equal(samples[499:], [first, [0, 3, nan], [1, 4.5, nan], [nan, 5, nan], first])
    assert recording.description.channels == ["on", "imu.xy.1", "imu.xy.2"]
    assert recording.report.skipped.total() == 1 + bool(broken)
    assert_array_equal(read("[1, 2]\n[3, 4.5]\n")[2], [[1, 2], [3, 4.5]])


def test_a_damaged_first_row_is_not_taken_for_the_names(read):
    recording, _, samples = read("a,b\nabout 1,2\n3,4\n5,6\n7,8")
    assert recording.description.channels == ["a", "b"]
    assert_array_equal(samples, [[np.nan, 2], [3, 4], [5, 6], [7, 8]])


def test_absent_rows_are_gaps_and_a_jump_allocates_nothing(read):
    recording, index, _ = read("time (ms),v\n5,1\n7,2\n9,3\n15,4\n17,5\n2000000005,6\n")
    assert_array_equal(index, [0, 1, 2, 5, 6, 10**9])
    assert (recording.sample_rate, recording.description.origin) == (500, 0.005)


@pytest.mark.parametrize(("rate", "digits"), [(128, 3), (3, 2), (44100, 6), (250, 3)])
def test_rounded_times_are_even(read, rate, digits):
    kept = np.r_[0:2000, 2500:4000]
    recording, index, _ = read("time_s,v\n" + "".join(f"{k / rate:.{digits}f},1\n" for k in kept))
    assert recording.sample_rate == rate
    assert_array_equal(index, kept)


@pytest.mark.parametrize("jitter", [0.05, 0.4])
def test_uneven_times_are_kept(read, rng, jitter):
    times = np.arange(300) + rng.uniform(-jitter, jitter, 300)
    recording = read("t,v\n" + "".join(f"{t},1\n" for t in times))[0]
    assert_allclose(np.concatenate([p.times for p in recording.pieces(64, 0)]), times - times[0])
    with pytest.raises(ValueError, match="uneven"):
        recording.blocks(64)


def test_zones_midnight_and_unix_time(read):
    zoned = ["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00", "2024-03-31T02:00Z"]
    for times in (
        zoned,
        ["23:00:00", "00:00:00", "01:00:00"],
        [1711843200000 + k * 3600000 for k in range(3)],
    ):
        recording, index, _ = read("time,v\n" + "".join(f"{t},1\n" for t in times))
        assert (recording.sample_rate, index.tolist()) == (1 / 3600, [0, 1, 2])
    assert recording.description.start_time == "2024-03-31T00:00:00+00:00"


def test_columns_by_name_or_number(read):
    text = "Time,Level (m),Flow\n0,1,2\n1,3,4\n"
    assert_array_equal(read(text, columns=["flow", "LEVEL"])[2], [[2, 1], [4, 3]])
    assert_array_equal(read(text, columns=[3])[2], [2, 4])
    with pytest.raises(ValueError, match="did you mean 'Flow'"):
        read(text, columns=["flw"])
    with pytest.raises(ValueError, match="states 1"):
        read(text, sample_rate=5)


def test_parquet_reads_as_its_csv_does(tmp_path):
    frame = pd.DataFrame({"site": "x", "when": DATES, "a": VALUES[:, 0], "b": VALUES[:, 1]})
    frame.drop(index=5).to_parquet(tmp_path / "x.parquet", row_group_size=10)
    recording, index, samples = contents(tmp_path / "x.parquet")
    assert_array_equal(index, np.delete(np.arange(24), 5))
    assert_array_equal(samples, VALUES[index])
    assert recording.description.start_time == START.isoformat()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1" * (limits.LINE_BYTES + 9) + "\n1\n", "longer than the limit"),
        ("1.5," * (limits.CHANNELS + 9), "number of channels"),
        (bytes(range(256)) * 9, "neither text nor"),
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ('[\n{\n"a": 1\n}\n]', "one JSON document"),
    ],
    ids=["line", "channels", "binary", "empty", "names alone", "json"],
)
def test_what_is_no_table_or_too_large_is_refused(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@given(st.sampled_from(sorted(FORMS)), st.randoms())
def test_a_damaged_table_is_read_or_refused_plainly(tmp_path_factory, form, random):
    path = tmp_path_factory.mktemp("damaged") / "x.csv"
    for _ in range(4):
        text = bytearray(FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode())
        for _ in range(random.randint(1, 8)):
            at = random.randrange(len(text))
            text[at : at + random.randint(0, 9)] = random.choices(
                b'0123456789,;."\n\t -:/ej#{\xff', k=2
            )
        path.write_bytes(text)
        with suppress(ValueError):
            assert (np.diff(contents(path)[1]) > 0).all()


@pytest.mark.parametrize(
    ("name", "options", "rows", "rate"),
    [
        ("tides/490-01-JAN-2003_slev.csv", {}, 6667, 1 / 3600),
        ("tides/HNL2010.asc", {"time": 1, "time_unit": "d"}, 8760, 1 / 3600),
        ("tides/tuk_time_elev.dat", {}, 1584, 1 / 3600),
        ("power/2020224_181521_PowRaw.csv", {}, 8000, 50e3),
        ("power/enf_001_ref.wav", {}, 192801, 400),
        ("ecg/ecg_hum_60hz.csv", {}, 4000, 500),
        ("iq/modes1.bin", {"dtype": "cu8", "sample_rate": "2MHz"}, 356868, 2e6),
        ("loggers/DS1102E-D.csv", {}, 600, 500e3),
        ("loggers/DS2072A-1.csv", {}, 1400, 200e3),
        ("loggers/hobo_20024338.txt", {}, 17288, 1 / 900),
        ("loggers/toa5_SlimTableMem1.txt", {}, 1151, 1 / 3600),
        ("regression/Longley.dat", {}, 16, None),
    ],
)
def test_real_recordings_have_their_rows_and_rates(data, name, options, rows, rate):
    recording = open_recording(data / name, **options)
    assert sum(len(samples) for _, samples in recording.blocks(4096)) == recording.rows == rows
    assert recording.sample_rate == rate
