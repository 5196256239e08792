"""`--plot` and `report`: results describe themselves, and both draw them alike."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import runs
from command_line import streamreg
from conftest import Commands
from streamreg.views import report as report_module
from streamreg_nodes.dashboard import watching

FORMATS = [".csv", ".jsonl", ".npy", ".parquet"]
NAMES = ["a (V)", "dev", "std_dev", "=sum (m)", "温度 (°C)", "last (Pa)"]
RUNS = {
    "hops": "track --frequencies 7Hz,11Hz --columns 5,6 --window 64 --hop 5 --horizon 2,9",
    "one tone": "track --frequencies 7Hz --columns 2 --window 64 --timezone Europe/Berlin",
    "followed": "track --frequencies 7Hz --follow --columns 2 --window 64 --hop 8",
    "complex": "track --frequencies 7Hz --columns 2-5 --iq --window 64 --no-error-bars",
    "forecast": "forecast --columns 7,4,5 --horizon 3",
    "regression": "regress --target last --window 80",
}


def write_input(path, seed=0, rows=900):
    """Dated at 100 Hz, with rows that are absent, an empty cell and an outage."""
    rng = np.random.default_rng(seed)
    index = np.delete(np.arange(rows), np.r_[150:153, 300:450])
    waves = np.cos(2 * np.pi * 0.07 * index[:, None] + rng.uniform(0, 6, len(NAMES)))
    values = waves * np.arange(1, 7) + 0.05 * rng.standard_normal(waves.shape)
    values[600, 3] = np.nan
    dates = np.datetime64("2024-03-01T12:00:00") + index * np.timedelta64(10, "ms")
    frame = pl.DataFrame({"date": dates, **dict(zip(NAMES, values.T, strict=True))})
    frame.fill_nan(None).write_csv(path, float_precision=5)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command beside in.csv. Gives the sections and notes of its report, or its error."""
    write_input(tmp_path / "in.csv")
    reports = []
    for module in (watching, report_module):
        monkeypatch.setattr(module, "write_report", lambda *given: reports.append(given[2:]))

    def call(line, status=0):
        reports.clear()
        errors = streamreg(tmp_path, *line.split(), status=status)[1]
        return reports[0] if reports else errors

    return call


def assert_alike(ours, theirs):
    assert [each.heading for each in ours] == [each.heading for each in theirs]
    for one, other in zip(ours, theirs, strict=True):
        assert one.figures == other.figures
        assert [view.key for view in one.views] == [view.key for view in other.views]
        for view, twin in zip(one.views, other.views, strict=True):
            assert (view.title, view.y.label, view.names) == (twin.title, twin.y.label, twin.names)
            assert view.framed().x.label == twin.framed().x.label
            for series, copy in zip(view.series, twin.series, strict=True):
                assert (series.name, series.style) == (copy.name, copy.style)
                assert (series.spread is None) == (copy.spread is None)
                for name in ("x", "y") if series.spread is None else ("x", "y", "spread"):
                    pair = [
                        np.nan_to_num(getattr(s, name), nan=0, posinf=0) for s in (series, copy)
                    ]
                    np.testing.assert_allclose(*pair, 1e-6, 1e-9, err_msg=view.key)
                np.testing.assert_array_equal(np.isfinite(series.y), np.isfinite(copy.y))


def views_of(section):
    return {view.key: view for view in section.views}


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("name", RUNS)
def test_a_report_is_the_plot_of_its_run(run, name, suffix):
    plot, _ = run(f"{RUNS[name]} in.csv -o out{suffix} --plot plot.png")
    report, notes = run(f"report out{suffix} --input in.csv")
    assert {"forecast", "error", "signal"} <= set(views_of(plot[-1]))
    assert_alike(report, plot)
    assert not notes


def test_the_two_pictures_are_the_same_file(tmp_path):
    write_input(tmp_path / "in.csv")
    streamreg(tmp_path, *f"{RUNS['one tone']} in.csv -o out.npy --plot plot.png".split())
    streamreg(tmp_path, "report", "out.npy", "--input", "in.csv", "-o", "report.png")
    assert (tmp_path / "report.png").read_bytes() == (tmp_path / "plot.png").read_bytes()
    assert (
        "pass --overwrite"
        in streamreg(tmp_path, "report", "out.npy", "-o", "plot.png", status=1)[1]
    )
    assert "known format" in streamreg(tmp_path, "track", "in.csv", "--plot", "a.doc", status=1)[1]


def test_uneven_times_are_reported_as_they_were_plotted(run, tmp_path, rng):
    times = np.cumsum(rng.uniform(0.005, 0.015, 600)) + np.repeat([50, 54], 300)
    frame = pl.DataFrame({"time": times, "y": np.cos(6 * np.pi * times) + rng.normal(0, 0.1, 600)})
    frame.write_csv(tmp_path / "uneven.csv")
    line = "track uneven.csv --uneven --frequencies 3Hz --window 64 --horizon 99"
    plot, _ = run(f"{line} -o out.csv --plot plot.png")
    assert_alike(run("report out.csv --input uneven.csv")[0], plot)
    (tmp_path / "out.csv.about.json").unlink()
    view = views_of(run("report out.csv")[0][0])["forecast"]
    stated = pl.read_csv(tmp_path / "out.csv")["prediction_time"][-1]
    assert view.series[-1].x[-1] == pytest.approx(stated)


def test_results_are_told_in_the_users_own_terms(run):
    run(f"{RUNS['one tone']} in.csv -o out.npy")
    ((section,), _) = run("report out.npy")
    amplitudes = views_of(section)["amplitudes"].framed()
    assert amplitudes.x.label == "Time from 1 Mar 2024 (Europe/Berlin)"
    assert amplitudes.y.label == "Amplitude (V)"
    tones, overview, flags = section.figures
    assert tones.rows[0][0] == "7Hz"
    assert float(tones.rows[0][1].split()[0]) == pytest.approx(1, abs=0.03)
    assert overview.rows[0] == ["Start", "2024-03-01 12:00 CET"]
    assert any("samples were missing or rejected" in row[0] for row in flags.rows)


def test_the_noise_is_drawn_at_the_amplitude_that_it_gives_a_tone_in_the_window(run):
    run(f"{RUNS['one tone']} in.csv -o out.npy")
    noise, tone = views_of(run("report out.npy --input in.csv")[0][0])["spectrum"].series
    assert np.nanmedian(noise.y) == pytest.approx(2 * 0.05 / 64**0.5, rel=0.1)
    assert (tone.name, tone.x[0]) == ("7Hz", 7)


def test_halifax_has_dates_metres_and_its_tones_as_typed(run, data):
    tides = data / "tides" / "490-01-JAN-2003_slev.csv"
    ((section,), _) = run(
        f"track {tides} --periods 12.4206h,12h --window 15d -o a.csv --plot a.png"
    )
    view = views_of(section)["amplitudes"].framed()
    assert (view.x.label, view.y.label) == ("Date, 2003 (UTC)", "Amplitude (metres)")
    assert [line.name for line in view.series[:2]] == ["12.4206h", "12h"]
    assert_alike(run(f"report a.csv --input {tides}")[0], [section])


@pytest.mark.parametrize("described", [True, False])
def test_regressors_called_dev_and_std_dev_keep_their_own_coefficients(run, tmp_path, described):
    ((plot,), _) = run(f"{RUNS['regression']} in.csv -o out.csv --plot plot.png")
    if not described:
        (tmp_path / "out.csv.about.json").unlink()
    ours, theirs = (views_of(s)["latest amplitudes"] for s in (run("report out.csv")[0][0], plot))
    assert ours.names == NAMES[:5]
    np.testing.assert_allclose(ours.series[0].y, theirs.series[0].y)
    np.testing.assert_allclose(ours.series[0].spread, theirs.series[0].spread)


def test_results_stay_plain_files(run, tmp_path):
    for suffix in FORMATS:
        run(f"{RUNS['hops']} in.csv -o out{suffix}")
    assert (tmp_path / "out.csv").read_text().startswith("index,time,date,channel,")
    assert len(pl.read_csv(tmp_path / "out.csv")) == 2 * len(np.load(tmp_path / "out.npy"))
    beside = sorted(path.name for path in tmp_path.glob("*.json"))
    assert beside == ["out.csv.about.json", "out.jsonl.about.json", "out.npy.about.json"]


def test_another_input_is_refused_and_the_runs_own_may_move_and_grow(run, tmp_path):
    plot, _ = run(f"{RUNS['hops']} in.csv -o out.npy --plot plot.png")
    write_input(tmp_path / "other.csv", seed=1)
    assert "the run read in.csv" in run("report out.npy --input other.csv", status=2)
    (tmp_path / "in.csv").rename(tmp_path / "moved.csv")
    assert_alike(run("report out.npy --input moved.csv")[0], plot)
    with (tmp_path / "moved.csv").open("a") as file:
        file.write("2024-03-01T12:00:09.000,1,1,1,1,1,1\n")
    assert run("report out.npy --input moved.csv")[0][0].figures[0] == plot[0].figures[0]


def test_a_decimated_run_takes_only_the_decimated_samples(run):
    run("track in.csv --columns 3 --decimate 2 --frequencies 7Hz --window 32 -o out.csv")
    assert "changed by `resample`" in run("report out.csv --input in.csv", status=2)
    run("record in.csv --columns 3 --decimate 2 -o slow.srec")
    assert "error" in views_of(run("report out.csv --input slow.srec")[0][0])


def test_without_a_description_nothing_is_guessed_about_the_input(run, tmp_path):
    line = "track in.csv --frequencies 7Hz --columns 7,3 --window 64 --horizon 4"
    plot, _ = run(f"{line} -o out.npy --plot plot.png")
    run(f"{line} -o out.csv")
    run(f"{line} --decimate 2 -o slow.csv")
    for path in tmp_path.glob("*.json"):
        path.unlink()
    write_input(tmp_path / "other.csv", seed=1)
    write_input(tmp_path / "short.csv", rows=800)
    for options, message in [
        ("out.npy --input in.csv", "needs --horizon"),
        ("out.npy --input in.csv --horizon 4", "name the one of each with --column"),
        ("out.npy --input in.csv --horizon 4 --column a --column dev", "no likeness"),
        ("out.csv --input other.csv", "no likeness"),
        ("out.csv --input short.csv", "has 800 samples"),
        ("slow.csv --input in.csv", "its rate is 100 Hz"),
    ]:
        assert message in run(f"report {options}", status=2)
    for options in ("out.csv", "out.npy --horizon 4 --column last --column dev"):
        report, notes = run(f"report {options} --input in.csv")
        assert notes[0].startswith("No description was found")
        for ours, theirs in zip(report, plot, strict=True):
            errors = (views_of(each)["error"].series[1].y for each in (ours, theirs))
            np.testing.assert_allclose(*errors, rtol=1e-6)


def test_a_description_left_by_another_run_is_not_believed(run, tmp_path):
    run("track in.csv --frequencies 7Hz --columns 2 --window 64 -o out.npy")
    run("track in.csv --frequencies 7Hz --columns 3 --window 64 -o new.npy")
    shutil.copy(tmp_path / "new.npy", tmp_path / "out.npy")
    assert run("report out.npy")[1][0].startswith("No description was found")


def test_the_columns_of_an_own_node_are_drawn_under_their_names(run, tmp_path):
    (tmp_path / "doubling.py").write_text("def twice(rows): return {'twice': 2 * rows['penalty']}")
    nodes = {
        "source": {"kind": "replay", "path": "in.csv", "columns": [2, 3]},
        "tones": {"kind": "sinusoids", "input": "source", "frequencies": [7], "window": 64},
        "own": {"kind": "doubling:twice", "input": "tones"},
        "out": {"kind": "file", "input": "own", "path": "out.csv"},
    }
    with runs.supervised(Commands(tmp_path).config(**nodes)) as outcome:
        assert outcome.result() == 0
    assert [list(views_of(each)) for each in run("report out.csv")[0]] == [["twice"]] * 2


@pytest.mark.parametrize("described", [True, False])
def test_a_column_that_was_cut_out_is_named(run, tmp_path, described):
    run(f"{RUNS['hops']} in.csv -o out.csv")
    frame = pl.read_csv(tmp_path / "out.csv")
    if not described:
        (tmp_path / "out.csv.about.json").unlink()
    stems = ("status", "magnitude", "phase_deg", "amplitude_std", "prediction_9", "prediction_time")
    for stem in stems:
        name = next(name for name in frame.columns if name.startswith(stem))
        frame.drop(name).write_csv(tmp_path / "out.csv")
        assert f"lacks the column {name!r}" in run("report out.csv", status=1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Station,HALIFAX\nLevel\ndate,level,\n2003/01/01,0.5,\n"),
        ("a.csv", "index,time,samples\n0,0,1\n"),
        ("a.csv", ""),
        ("a.jsonl", "words"),
        ("a.npy", "words"),
        ("a.parquet", "words"),
        ("a.wav", ""),
    ],
)
def test_other_files_are_refused_in_plain_words(run, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert f"{name} holds no results" in run(f"report {name}", status=1)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("out_tracker.csv", "latest phases"),
        ("out_tracker.npy", "latest phases"),
        ("out_ridge.csv", "latest amplitudes"),
        ("out_forecast.jsonl", "error"),
        ("out_beam.npy", "beam"),
        ("out_bearing.csv", "bearing"),
    ],
)
def test_results_of_the_first_release_open(run, tmp_path, name, key):
    with zipfile.ZipFile(Path(__file__).parents[1] / "format_1" / "stored.zip") as stored:
        stored.extract(f"finished/{name}", tmp_path)
    views = views_of(run(f"report finished/{name}")[0][0])
    assert key in views
    if name == "out_tracker.csv":
        last = pl.read_csv(tmp_path / "finished" / name).row(-1, named=True)
        assert views[key].names == ["220 Hz", "400 Hz"]
        assert views[key].series[0].y[1] == pytest.approx(last["phase_deg_400.0"])
        assert views["forecast"].series[0].x[-1] == pytest.approx(last["prediction_time"])
