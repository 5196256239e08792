"""The commands that need no config, as a user runs them."""

import io
import os
import pty
import subprocess
import sys
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from command_line import streamreg
from streamreg import Estimates, Forecaster, SinusoidTracker, WindowRidge
from streamreg.io.writers import CsvWriter
from streamreg.simulate import FadingChannel

COMMAND = [sys.executable, "-m", "streamreg_nodes"]


@pytest.fixture
def run(tmp_path):
    return partial(streamreg, tmp_path)


def printed(output):
    return pd.read_csv(io.StringIO(output))


def summary(errors):
    return {line[:17].strip(): line[17:] for line in errors.splitlines()}


def test_halifax_has_its_known_tide(run, tmp_path, data):
    path = data / "tides" / "490-01-JAN-2003_slev.csv"
    arguments = ("--periods", "12.4206h,12h", "--window", "30d", "--columns", 2, "-o", "out.csv")
    said = summary(run("track", path, *arguments)[1])
    table = pd.read_csv(tmp_path / "out.csv")
    assert table.filter(like="magnitude").iloc[720:, 0].median() == pytest.approx(0.60, abs=0.02)
    assert list(table.iloc[-1][["date", "prediction_date"]]) == [
        "2003-10-08T11:00:00Z",
        "2003-10-08T12:00:00Z",
    ]
    assert (said["rows read"][:5], said["gaps"][:3]) == ("6,667", "22,")
    assert said["window"] == "720 samples = 30 d"
    assert "--overwrite" in run("track", path, *arguments, status=2)[1]
    assert "/h" in run("track", path, "--frequencies", 0.08, status=1)[1]


def test_track_gives_what_the_library_gives_and_reports_its_error(run, tmp_path):
    np.save(tmp_path / "x.npy", samples := FadingChannel(2).samples(0, 9000))
    output, errors = run("track", "x.npy", "--frequencies", "0.01,-0.01", "--horizon", 10)
    table, expected = printed(output), SinusoidTracker([0.01, -0.01], horizon=10).update(samples)
    assert_allclose(table["prediction_re"], expected.prediction.real, atol=1e-6)
    error = np.sqrt(np.nanmean(np.abs(expected.prediction[:-10] - samples[10:]) ** 2))
    said = summary(errors)
    assert float(said["prediction error"].split()[0]) == pytest.approx(error, rel=1e-3)
    assert float(said["last λ"]) == pytest.approx(expected.penalty[-1], rel=1e-3)


@pytest.mark.parametrize("horizons", ["3", "3,40", "40,3"])
def test_the_prediction_error_says_which_forecasts_it_is_over(run, tmp_path, rng, horizons):
    samples = np.cos(2 * np.pi * 0.05 * np.arange(600)) + 0.1 * rng.standard_normal(600)
    samples[400] += 30
    np.save(tmp_path / "x.npy", samples)
    output, said = run(
        "track", "x.npy", "--frequencies", 0.05, "--window", 100, "--horizon", horizons
    )
    table = printed(output)
    errors = table.get("prediction_3", table.get("prediction")).to_numpy()[:-3] - samples[3:]
    lines = [line[17:].split() for line in said.splitlines()]
    first = next(k for k, words in enumerate(lines) if words[-3:] == ["3", "samples", "ahead"])
    every, settled = lines[first : first + 2]
    assert float(every[0]) == pytest.approx(np.sqrt(np.nanmean(errors**2)), rel=1e-3)
    assert every[1:5] == ["rms", "over", str(np.isfinite(errors).sum()), "forecasts,"]
    errors = np.delete(errors, 400 - 3)[99:]
    assert float(settled[0]) == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert " ".join(settled[1:]) == "rms over the 497 from a full window, outliers left out"


def test_the_plot_of_a_removal_says_that_it_is_of_the_cleaned_signal(run, tmp_path):
    np.save(tmp_path / "x.npy", np.cos(2 * np.pi * 0.05 * np.arange(600)))
    run("track", "x.npy", "--frequencies", 0.05, "--remove", "-o", "c.csv", "--plot", "clean.html")
    page = (tmp_path / "clean.html").read_text()
    assert "<figcaption>Cleaned signal: the input less its tones</figcaption>" in page


def test_uneven_times_are_fitted_where_they_are(run, tmp_path, rng):
    times = np.r_[0, np.cumsum(rng.uniform(0.2, 1.8, 300))]
    rows = np.column_stack([times, 2 * np.cos(2 * np.pi * 0.2 * times + 1)])
    np.savetxt(tmp_path / "x.txt", rows, header="time_s volts")
    assert_allclose(printed(run("forecast", "x.txt")[0])["time"], times)
    table = printed(run("track", "x.txt", "--frequencies", "0.2Hz", "--window", 50)[0])
    assert_allclose(table["time"], times)
    assert_allclose(
        table[["magnitude_0.2Hz", "phase_deg_0.2Hz"]].iloc[-1], [2, np.degrees(1)], 1e-5
    )


def test_a_radio_is_brought_down_to_its_fading_rate_with_times_kept(run, tmp_path):
    seconds = np.arange(400_000) / 1e5
    np.exp(2j * np.pi * 20_003 * seconds).astype("<c8").tofile(tmp_path / "x.cf32")
    options = ("--sample-rate", "100kHz", "--shift", "20kHz", "--decimate", 1000)
    output, _ = run("forecast", "x.cf32", *options, "--horizon", "100ms")
    last = printed(output).iloc[-1]
    assert last["prediction_time"] == pytest.approx(last["time"] + 0.1)
    truth = np.exp(2j * np.pi * 3 * last["prediction_time"])
    assert last["prediction_re"] + 1j * last["prediction_im"] == pytest.approx(truth, abs=0.01)


def test_regress_has_an_intercept_and_standardises(run, tmp_path, rng):
    x = rng.normal(size=(200, 2)) * [1, 1000]
    y = 5 + x @ [2, 0.003] + 0.1 * rng.normal(size=200)
    frame = pd.DataFrame({"time": rng.permutation(200), "a": x[:, 0], "Y": y, "b": x[:, 1]})
    frame.to_csv(tmp_path / "x.csv", sep=";", decimal=",")
    run("regress", "x.csv", "--target", "y", "--window", 64, "-o", "out.npy")
    expected = WindowRidge(64, intercept=True, standardize=True).update(x, y)
    assert_allclose(np.load(tmp_path / "out.npy")["amplitudes"], expected.amplitudes, 1e-6, 1e-9)


@pytest.mark.parametrize("training", ["file", "past", "cube"])
def test_beamform_finds_a_target_under_a_jammer(run, tmp_path, rng, training):
    def noise(count):
        jammer = 100 * rng.normal(size=(count, 1)) * np.exp(1j * np.arange(6))
        return jammer + 0.1 * rng.normal(size=(count, 6, 2)) @ [1, 1j]

    snapshots, at = noise(400), 3 if training == "file" else 300
    snapshots[at] += 5
    np.save(tmp_path / "x.npy", snapshots.T[None] if training == "cube" else snapshots)
    np.save(tmp_path / "noise.npy", noise(150))
    np.save(tmp_path / "steering.npy", np.ones(6))
    options = {"file": ["--train", "noise.npy"], "cube": ["--axes", "pulse,antenna,range"]}
    output, _ = run("beamform", "x.npy", "--steering", "steering.npy", *options.get(training, []))
    magnitude = printed(output)["magnitude"]
    assert magnitude[at] == pytest.approx(5, abs=0.3)
    assert magnitude[at + 1 :].max() < 1


def test_beamform_spares_a_target_in_its_own_input_among_sources_as_strong(run, tmp_path, rng):
    angles = np.radians([1, -60, -35, 25, 45, 70])
    sources = 10 * np.exp(2j * np.pi * rng.random((600, len(angles))))
    snapshots = sources @ np.exp(1j * np.pi * np.outer(np.sin(angles), np.arange(10)))
    np.save(tmp_path / "x.npy", snapshots + rng.normal(size=(600, 10, 2)) @ [0.7, 0.7j])
    output, _ = run("beamform", "x.npy", "--angle", 0)
    assert np.median(printed(output)["magnitude"][200:]) > 8


@pytest.mark.parametrize("command", ["track", "forecast", "regress"])
def test_absent_rows_give_what_jumps_give_the_library(run, tmp_path, rng, command):
    index = np.delete(np.arange(1500), np.r_[50, 200:203, 400:440, 600:700, 1400])
    x = rng.normal(size=len(index))
    y = np.cos(0.2 * np.pi * index) + 0.1 * x + 0.1 * rng.normal(size=len(index))
    pd.DataFrame({"time_s": index, "x": x, "y": y}).to_csv(tmp_path / "x.csv", index=False)
    options, estimator = {
        "track": ("--columns y --frequencies 0.1 --window 64", SinusoidTracker([0.1], 64)),
        "forecast": ("--columns y", Forecaster(1)),
        "regress": ("--target y --window 64", WindowRidge(64, intercept=True, standardize=True)),
    }[command]
    said = summary(run(command, "x.csv", *options.split(), "-o", "out.npy")[1])
    assert (said["rows read"][:5], said["gaps"]) == ("1,355", "5, of 145 samples in all")
    assert "missing values" not in said
    inputs = [x[:, None], y] if command == "regress" else [y]
    stretches = np.split(np.arange(len(index)), np.flatnonzero(np.diff(index) > 1) + 1)
    expected = Estimates.concatenate(
        [estimator.update(*(a[rows] for a in inputs), index=index[rows[0]]) for rows in stretches]
    )
    stored = np.load(tmp_path / "out.npy")
    assert_array_equal(stored["index"], expected.index)
    assert_array_equal(stored["status"], expected.status)
    assert_allclose(stored["prediction"], expected.prediction, atol=1e-6)


def test_a_full_disk_is_reported_in_place_of_the_summary(run, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(10))
    with patch.object(CsvWriter, "_store", side_effect=OSError(28, "No space left on device")):
        _, errors = run("record", "x.npy", "-o", "out.csv", status=1)
    assert "No space left" in errors
    assert "rows read" not in errors


def test_standard_input_loses_nothing_also_under_a_supervisor(cli):
    text = "v\n" + "".join(f"{k}\n" for k in range(200_000))
    config = cli.config(
        pipe={"kind": "live", "url": "-", "buffer_mb": 0.01},
        out={"kind": "file", "input": "pipe", "path": "run.npy"},
    )
    for arguments in (["record", "-", "-o", "record.npy"], ["run", config]):
        subprocess.run([*COMMAND, *arguments], input=text.encode(), cwd=cli.folder, check=True)
        assert_array_equal(np.load(cli.folder / f"{arguments[0]}.npy"), np.arange(200_000))


def test_a_closed_pipe_ends_quietly(cli):
    np.save(cli.folder / "x.npy", np.ones(10**6))
    process = cli.start("record", "x.npy")
    assert process.stdout.readline() == "index,time,samples\n"
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (0, "")
    process.stdout = None


def test_long_work_shows_progress_on_a_terminal_and_ends_on_ctrl_c(cli):
    np.save(cli.folder / "x.npy", np.ones(10**6))
    ours, theirs = pty.openpty()
    arguments = ["record", "x.npy", "--sample-rate", "1kHz", "--pace", "realtime", "-o", "y.npy"]
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        [*COMMAND, *arguments], cwd=cli.folder, stderr=theirs, env=environment
    )
    cli.started.append(process)
    os.close(theirs)
    shown = b""
    while b" rows" not in shown:
        shown += os.read(ours, 4096)
    process.send_signal(2)
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert process.wait() == 130
    assert f"rows read        {len(np.load(cli.folder / 'y.npy')):,},".encode() in shown


def test_a_window_past_the_memory_limit_is_refused(run, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 1000)))
    _, errors = run("track", "x.npy", "--frequencies", 0.1, "--window", 10**7, status=2)
    assert "on 1000 channels, window must be at most" in errors
