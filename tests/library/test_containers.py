"""Workbooks, compressed files, named arrays, Parquet, SigMF's captures, audio and pipes."""

import bz2
import gzip
import io
import json
import lzma
import os
import tarfile
import zipfile
from datetime import datetime, timedelta

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
import xarray
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal
from reading import contents
from scipy.io import savemat
from test_recordings import TONE, write_sigmf
from xopen import xopen

from streamreg.io import open_recording, piped
from streamreg.io.opening import files_read

pytest_plugins = ["reading"]

PAIRS = np.random.default_rng(3).normal(size=(40, 2)).round(6) * [1, 1e-12]
DATES = pd.date_range("2024-01-05 20:00", periods=40, freq="h")
FRAME = pd.DataFrame({"time": DATES, "a": PAIRS[:, 0], "b": PAIRS[:, 1]})


def check(result, rate=1 / 3600, start="2024-01-05T20:00:00"):
    recording, index, samples = result
    assert_allclose(samples, PAIRS, rtol=1e-14)
    assert_array_equal(index, np.arange(40))
    assert recording.sample_rate == rate
    assert recording.description.start_time == start


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def workbook(*sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "d/m/yy h:mm"}) as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Gauge", 490])
        for name in sheets:
            sheet = book.add_worksheet(name)
            sheet.write(1, 1, "Harbour, hourly")
            for number, row in enumerate([FRAME.columns, *FRAME.itertuples(index=False)]):
                sheet.write_row(3 + number, 1, row)
    return file.getvalue()


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("x.csv.gz", gzip.compress),
        ("x.csv.bz2", bz2.compress),
        ("x.csv.xz", lzma.compress),
        ("x.zip", lambda data: zipped(log=data)),
        ("x.xlsx", lambda _: workbook("Data")),
        ("x.parquet", lambda _: FRAME.to_parquet()),
    ],
)
def test_a_packed_table_is_read_with_or_without_its_suffix(read, name, pack, named):
    data = pack(FRAME.to_csv(index=False).encode())
    check(read(data, name if named else "download"))
    with pytest.raises(ValueError, match=name) as refusal:
        read(data[: len(data) // 2], name)
    assert "--dtype" not in str(refusal.value)


def test_one_of_several_sheets_or_members_is_chosen_as_the_refusal_says(read):
    text = FRAME.to_csv(index=False)
    for name, data in (("x.xlsx", workbook("A", "B")), ("x.zip", zipped(A="1\n2", B=text))):
        with pytest.raises(ValueError, match="--variable: 'A', 'B'"):
            read(data, name)
        check(read(data, name, variable="B"))


def test_an_unknown_binary_file_gets_no_advice_to_read_it_as_samples(read, rng):
    for name in ("x.bin", "x.dat", "x.tdms", "x"):
        with pytest.raises(ValueError, match="neither text nor") as refusal:
            read(rng.bytes(4000), name)
        assert "--dtype" not in str(refusal.value)


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[f"run/{name}"] = array


SAVERS = {
    "x.npz": lambda path, arrays: np.savez(path, **arrays),
    "x.mat": savemat,
    "x.h5": save_hdf5,
}


@pytest.mark.parametrize("name", SAVERS)
def test_named_arrays_with_their_time_or_rate(tmp_path, name):
    def saved(arrays, **options):
        SAVERS[name](tmp_path / name, arrays)
        return contents(tmp_path / name, **options)

    check(saved({"a": PAIRS[:, 0], "b": PAIRS[:, 1], "t": np.arange(40) / 8}), 8, None)
    check(saved({"data": PAIRS, "Fs": 250}), 250, None)
    check(saved({"data": PAIRS.T, "time_ms": 4 * np.arange(40)}), 250, None)
    assert_array_equal(saved({"iq": TONE})[2], TONE)
    several = {"data": PAIRS, "window": np.ones(5)}
    with pytest.raises(ValueError, match=r"--variable, from .*data \(40, 2\)"):
        saved(several)
    check(saved(several, variable="data"), None, None)


def test_matlab_7_3_stores_its_arrays_turned_and_its_complex_numbers_as_pairs(tmp_path):
    pairs = np.rec.fromarrays([[TONE.real], [TONE.imag]], names="real,imag")
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        file["z"] = pairs
        file["Fs"] = [[8000.0]]
    with (tmp_path / "x.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    recording, _, samples = contents(tmp_path / "x.mat")
    assert_array_equal(samples, TONE)
    assert (recording.sample_rate, recording.report.notes) == (8000, [])


def test_a_table_packed_by_zstandard(tmp_path):
    with xopen(tmp_path / "x.csv.zst", "w", threads=0) as file:
        file.write(FRAME.to_csv(index=False))
    check(contents(tmp_path / "x.csv.zst"))


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_netcdf_follows_the_cf_conventions(tmp_path, engine):
    level = np.where(np.arange(40) == 7, np.nan, PAIRS[:, 0].round(2))
    variables = {"level": (("station", "time"), [level], {"units": "m"}), "depth": ("z", [1, 2])}
    packing = {"level": {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1234}}
    dataset = xarray.Dataset(variables, {"time": DATES})
    dataset.to_netcdf(tmp_path / "x.nc", engine=engine, encoding=packing)
    recording, _, samples = contents(tmp_path / "x.nc")
    assert_allclose(samples, level, atol=1e-9)
    described = recording.description
    assert (described.units, described.sample_rate) == (["m"], 1 / 3600)
    assert described.start_time == "2024-01-05T20:00:00+00:00"


def elapsed(unit):
    return FRAME.assign(time=np.arange(40).astype("m8[s]").astype(f"m8[{unit}]"))


@pytest.mark.parametrize(
    "frame",
    [
        *map(elapsed, ("s", "ms", "us", "ns")),
        elapsed("s").set_index("time"),
        FRAME.set_index("time"),
        FRAME.assign(time=np.arange(40) / 4).rename(columns={"time": "t"}).set_index("t"),
        FRAME[["a", "b"]].set_axis(pd.RangeIndex(0, 200, 5, name="time_ms")),
        FRAME.assign(time=DATES.time, date=DATES.date),
        FRAME.assign(time=DATES.tz_localize("+05:30")),
        FRAME.assign(time=DATES.astype(str), site=pd.Categorical(["x"] * 40)),
    ],
)
def test_parquet_reads_as_the_same_frame_in_csv(read, frame):
    text = read(frame.to_csv())[0].description
    stored = read(frame.to_parquet(), "x.parquet")
    assert text.sample_rate
    check(stored, text.sample_rate, text.start_time)
    assert stored[0].description == text


def test_parquet_keeps_a_named_zone_through_summer_time(read):
    dates = pd.date_range("2024-10-26 20:00", periods=40, freq="h", tz="Europe/Oslo")
    result = read(FRAME.assign(time=dates).to_parquet(), "x.parquet")
    check(result, start="2024-10-26T20:00:00+02:00")
    assert result[0].description.timezone == "Europe/Oslo"


def dated(sample, seconds, digits=6, **fields):
    stamp = (datetime(2024, 1, 1) + timedelta(seconds=seconds)).isoformat(timespec="microseconds")
    return {"sample_start": sample, "datetime": stamp[: 20 + digits].rstrip(".") + "Z", **fields}


@pytest.mark.parametrize(
    ("captures", "starts", "second"),
    [
        ([dated(0, 0), dated(1000, 1.005)], [0, 1005], 0),
        ([dated(0, 0, 0), dated(1000, 1.005)], [0, 1005], 0),
        ([dated(0, 0), {"sample_start": 500}, dated(1000, 3)], [0, 3000], 0),
        ([dated(1000, 2)], [0], 1),
        ([dated(0, 0, 0), dated(1500, 1, 0), dated(2500, 2, 0)], [0], 0),
        ([dated(0, 0, 0), dated(1000, 9, 0)], [0, 9000], 0),
        ([dated(0, 0), dated(1000, 1), dated(9000, 20)], [0], 0),
        (
            [dated(0, 0, global_index=70), {"sample_start": 9}, dated(20, 5, global_index=95)],
            [0, 25],
            0,
        ),
    ],
    ids=[
        "5 ms",
        "no zeros",
        "undated",
        "late first",
        "whole seconds",
        "long gap",
        "past the end",
        "counted",
    ],
)
def test_captures_place_their_samples_in_time(tmp_path, captures, starts, second):
    values = np.arange(3000.0)
    path = write_sigmf(tmp_path, values.tobytes(), "rf64_le", captures, sample_rate=1000)
    recording, index, samples = contents(path)
    assert_array_equal(samples, values)
    assert index[np.diff(index, prepend=-2) > 1].tolist() == starts
    assert recording.description.start_time == f"2024-01-01T00:00:0{second}+00:00"


def test_no_window_spans_a_change_of_centre_frequency(tmp_path):
    captures = [{"sample_start": 100 * k, "frequency": f} for k, f in enumerate([1e6, 1e6, 2e6])]
    recording = open_recording(write_sigmf(tmp_path, TONE.tobytes(), "cf64_le", captures))
    assert [piece.start for piece in recording.pieces(50, 0) if piece.restart] == [200]


def test_a_sigmf_dataset_of_another_name_counts_among_the_files_read(tmp_path):
    path = write_sigmf(tmp_path, b"", "cf64_le", dataset="radio.bin")
    assert files_read(path) == [path, tmp_path / "radio.bin"]


@pytest.mark.parametrize("codec", ["gz", "xz", "zip"])
def test_a_compressed_sigmf_archive(tmp_path, read, codec):
    write_sigmf(tmp_path, TONE.tobytes(), "cf64_le")
    parts = {f"x/{path.name}": path for path in tmp_path.iterdir()}
    data = zipped(**{name: path.read_bytes() for name, path in parts.items()})
    if codec != "zip":
        with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{codec}") as archive:
            for name, path in parts.items():
                archive.add(path, name)
        data = file.getvalue()
    assert_array_equal(read(data, f"y.sigmf.{codec}")[2], TONE)


STEREO = np.column_stack([TONE.real, TONE.imag])


def audio(form, samples=STEREO, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), samples, 8000, subtype, format=form)
    return file.getvalue()


@pytest.mark.parametrize("counted", [0, 100, 900])
@pytest.mark.parametrize(
    ("form", "subtype"),
    [("WAV", "PCM_16"), ("WAV", "PCM_24"), ("WAV", "FLOAT"), ("AIFF", "PCM_16")],
)
def test_audio_whose_header_has_a_wrong_length_is_read_whole(read, form, subtype, counted):
    whole = audio(form, subtype=subtype)
    offset = len(audio(form, STEREO[:0], subtype))
    header = audio(form, np.zeros((counted, 2)), subtype)[:offset]
    recording, _, samples = read(header + whole[offset:], "x.aif" if form == "AIFF" else "x.wav")
    assert_allclose(samples, STEREO, atol=2**-14)
    assert "500" in recording.report.notes[0]
    assert_array_equal(next(recording.blocks(9, 400))[1], samples[400:409])


def test_a_tag_after_the_samples_is_not_read_as_samples(read):
    recording, _, samples = read(audio("WAV") + b"LIST\4\0\0\0INFO", "x.wav")
    assert (len(samples), recording.report.notes) == (500, [])


def test_a_flac_that_was_written_to_a_pipe(read):
    data = bytearray(audio("FLAC"))
    data[22:42] = bytes(20)  # the count of samples and their checksum
    recording, _, samples = read(bytes(data), "x.flac")
    assert_allclose(samples, STEREO, atol=2**-14)
    assert_array_equal(next(recording.blocks(500, 400))[1], samples[400:])


def test_several_recordings_follow_each_other_or_their_dates(tmp_path):
    for name, part in zip("ab", np.split(STEREO, [123]), strict=True):
        (tmp_path / f"{name}.wav").write_bytes(audio("WAV", part))
        (tmp_path / name).mkdir()
    _, index, samples = contents([tmp_path / "a.wav", tmp_path / "b.wav"], iq=True)
    assert_array_equal(index, np.arange(500))
    assert_allclose(samples, TONE, atol=2**-13)
    paths = [
        write_sigmf(tmp_path / name, TONE.tobytes(), "cf64_le", [dated(0, at)], sample_rate=100)
        for name, at in (("a", 0), ("b", 7))
    ]
    assert_array_equal(contents(paths)[1], np.r_[0:500, 700:1200])
    with pytest.raises(ValueError, match="list them in order"):
        open_recording(paths[::-1])
    with pytest.raises(ValueError, match="different channels"):
        open_recording([paths[0], tmp_path / "a.wav"])


def test_a_pipe_that_ends_is_a_file_and_one_that_pauses_is_a_feed(tmp_path):
    text = json.dumps({"v": 1}).encode()
    reading, writing = os.pipe()
    os.write(writing, text)
    assert piped.gather(reading, tmp_path) == text
    os.write(writing, audio("FLAC"))
    os.close(writing)
    assert_allclose(contents(piped.gather(reading, tmp_path))[2], STEREO, atol=2**-14)
    os.close(reading)
