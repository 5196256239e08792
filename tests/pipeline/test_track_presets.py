"""Names, ranges of horizons, tides, phasors and hum: by command and config, from files and live."""

import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from test_dashboard_board import views_of, watched

import gauges
from command_line import streamreg
from streamreg import SinusoidTracker, remove_tones
from streamreg.io.samples import Description, Piece
from streamreg.io.writers.base import joined
from streamreg.views import report as report_module
from streamreg_nodes.cli.examples import write_inputs
from streamreg_nodes.dashboard import watching
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime.stage import Stage
from streamreg_nodes.wire.messages import Block, Stream


@pytest.fixture
def run(tmp_path):
    write_inputs(tmp_path)
    return lambda line, status=0: streamreg(tmp_path, *line.split(), status=status)


@pytest.fixture
def reports(monkeypatch):
    """The views and tables of each report that is made, by their keys and titles."""
    made = []

    def note(path, title, sections, notes):
        made.append({view.key: view for view in sections[0].views})
        made[-1] |= {table.title: table for table in sections[0].figures}

    for module in (watching, report_module):
        monkeypatch.setattr(module, "write_report", note)
    return made


def printed(result):
    return pl.read_csv(io.StringIO(result[0]), infer_schema_length=None)


@contextmanager
def feed(lines):
    """The address of a sensor on loopback, which sends these lines to its first reader."""

    def send(server):
        with server.accept()[0] as reader:
            reader.sendall("".join(f"{line}\n" for line in lines).encode())
            reader.recv(1)

    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        pool.submit(send, server)
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"


def test_columns_are_named_by_a_tones_name_or_as_it_was_typed(run):
    tones = "--frequencies S2=30deg/h --periods 12.4206h"
    table = printed(run(f"track tides.csv {tones} --window 30d --hop 500"))
    assert table["magnitude_S2"][-1] == pytest.approx(0.15, abs=0.05)
    assert table["magnitude_12.4206h"][-1] == pytest.approx(0.6, abs=0.1)
    assert "magnitude_50.0" in printed(run("track volts.wav --frequencies 50 --hop 9000")).columns
    assert "two tones" in run("track volts.wav --frequencies a=50,a=60", status=2)[1]


def test_a_range_of_horizons_gives_a_curve(run, tmp_path):
    result = run("track tides.csv --periods 12.4206h --hop 500 --horizon 1h-48h --curve next.csv")
    last = printed(result).row(-1, named=True)
    curve = pl.read_csv(tmp_path / "next.csv")
    for name in ("prediction", "prediction_std"):
        assert curve[name].to_list() == [last[f"{name}_{hours}"] for hours in range(1, 49)]
    assert curve["date"][-1] == last["prediction_date_48"]
    assert "48, from 1 sample = 1 h to 48 samples = 2 d" in result[1]
    assert "--overwrite" in run("track tides.csv --curve next.csv", status=2)[1]
    assert "of its own" in run("track tides.csv --curve tides.csv --overwrite", status=2)[1]


def test_tides_are_alike_from_a_file_a_config_and_a_feed(run, cli, reports):
    gauge = gauges.simulated("mixed", 3, 360)
    tracker = gauge.tracker(window=360, hop=120)
    expected = tracker.update(gauge.levels).to_frame().select(pl.col("^.*_(M2|K1)$"))
    lines = [
        f"{date},{level}"
        for date, level in zip(gauge.dates.astype("M8[s]"), gauge.levels, strict=True)
    ]
    (cli.folder / "gauge.csv").write_text("\n".join(["date,level", *lines]))
    np.savetxt(cli.folder / "bare.txt", gauge.levels)
    options = f"--tides --latitude {gauge.latitude} --window 15d --hop 5d"
    assert "(M2 at " in run(f"track gauge.csv {options} -o file.csv --plot a.png")[1]
    bare = f"track bare.txt {options} --sample-rate 1/h"
    assert "--start-time" in run(bare, status=2)[1]
    run(f"{bare} --start-time {gauge.start} -o bare.csv")
    with feed(["date,level", *lines]) as address:
        run(f"track {address} {options} --duration 360 -o live.csv")
    keys = {"tides": True, "latitude": gauge.latitude, "window": 360, "hop": 120}
    config = cli.config(
        gauge={"kind": "replay", "path": "gauge.csv"},
        constants={"kind": "sinusoids", "input": "gauge", **keys},
        out={"kind": "file", "input": "constants", "path": "config.csv"},
    )
    cli("run", config)
    for name in ("file", "bare", "live", "config"):
        table = pl.read_csv(cli.folder / f"{name}.csv")
        assert_allclose(table[expected.columns], expected, 1e-6, err_msg=name)
    run("report file.csv -o b.png")
    (cli.folder / "file.csv.about.json").unlink()
    run("report file.csv -o c.png")
    for views in reports:
        lags = views["latest phases"]
        shown = lags.series[0].y[lags.names.index("M2")]
        assert shown == pytest.approx(expected["greenwich_deg_M2"][-1])


def test_a_report_lists_high_and_low_waters_between_the_samples(run, tmp_path, reports):
    minutes = np.datetime64("2020-03-01T00:00") + np.arange(60 * 372)
    levels = gauges.waves(minutes, 50, ["M2"])[:, 0].real
    hourly = slice(0, 60 * 360, 60)
    gauge = {"date": minutes[hourly].astype("M8[ms]"), "level": levels[hourly].round(3)}
    pl.DataFrame(gauge).write_csv(tmp_path / "in.csv")
    options = "--tides --latitude 50 --window 15d --hop 5d --horizon 1h-13h"
    assert "mean level" in run(f"track in.csv {options} -o out.csv --plot a.png")[1]
    high = minutes[60 * 360 + levels[60 * 360 :].argmax()]
    times = {water: time for water, time, _ in reports[0]["Next high and low waters"].rows}
    assert abs(np.datetime64(times["High"][:16]) - high) <= np.timedelta64(1, "m")


def test_phasors_are_against_the_inputs_own_clock(run, tmp_path, reports):
    times = 12.345 + np.arange(1000) / 1000
    volts = 2**0.5 * np.cos(2 * np.pi * 60.1 * times)
    pl.DataFrame({"time": times, "volts": volts}).write_csv(tmp_path / "in.csv")
    summary = run("track in.csv --frequencies 60Hz --phasor m -o out.csv --plot a.png")[1]
    table = pl.read_csv(tmp_path / "out.csv")
    assert_allclose(table["angle_deg"], 36 * table["centre_time"] - 360, atol=1e-3)
    assert "60.1000 Hz" in summary
    assert "residual" not in table.columns
    run("report out.csv --input in.csv -o b.png")
    for views in reports:
        assert_allclose(views["frequency"].series[0].x, table["centre_time"] - 12.345)
        assert_allclose(views["rms"].series[0].y, 1, atol=1e-6)


def test_live_phasors_go_by_the_stamps_of_a_clock_that_strays(run):
    times = np.arange(6000) / 1000 * (1 + 4e-4)
    lines = [f"{time:.7f},{np.cos(2 * np.pi * 50.02 * time):.7f}" for time in times]
    with feed(["time,volts", *lines]) as address:
        options = "--sample-rate 1kHz --frequencies 50Hz --phasor P --duration 6000"
        table = printed(run(f"track {address} {options}"))[-50:]
    assert_allclose(table["frequency"], 50.02, atol=1e-3)
    assert_allclose(table["angle_deg"], 7.2 * table["centre_time"], atol=0.05)


def dated_lines(seconds, values):
    dates = np.datetime64("2025-03-01T12:00") + np.rint(seconds * 1e6).astype("m8[us]")
    return [
        "date,volts",
        *(f"{date}Z,{each:.7f}" for date, each in zip(dates, values, strict=True)),
    ]


def seconds_of(dates):
    return (dates.str.to_datetime(time_zone="UTC").dt.epoch("us").to_numpy() % 60_000_000) / 1e6


@pytest.mark.parametrize("live", [False, True])
def test_a_config_gives_utc_phasors_and_cleaned_samples_across_a_clock_that_is_set_back(cli, live):
    seconds = 1.2345 + np.arange(3000) / 1000
    if live:
        seconds[2000:] -= 0.7773
    lines = dated_lines(seconds, 3 + np.cos(2 * np.pi * 50.02 * seconds))
    (cli.folder / "in.csv").write_text("\n".join(lines) + "\n")
    mains = {"kind": "sinusoids", "input": "volts", "frequencies": [50.0]}
    with feed(lines) if live else nullcontext() as address:
        source = {"kind": "live", "url": address, "duration": 3000}
        config = cli.config(
            volts=source if live else {"kind": "replay", "path": "in.csv"},
            phasors={**mains, "phasor": "P", "process": "one"},
            clean={**mains, "remove": True, "window": 200, "process": "one"},
            first={"kind": "file", "input": "phasors", "path": "phasors.csv", "process": "one"},
            second={"kind": "file", "input": "clean", "path": "clean.csv", "process": "one"},
        )
        cli("run", config)
    frames = pl.read_csv(cli.folder / "phasors.csv")
    assert len(frames) >= 140
    assert_allclose(frames["rms"], 0.5**0.5, rtol=1e-5)
    assert_allclose(frames["frequency"], 50.02, atol=1e-4)
    assert_allclose(frames["utc_angle_deg"], 7.2 * seconds_of(frames["centre_date"]), atol=0.02)
    clean = pl.read_csv(cli.folder / "clean.csv")
    assert_allclose(seconds_of(clean["date"]), seconds, atol=1e-5)
    assert_allclose(clean[:, -1], 3, atol=0.02)


def test_a_config_takes_a_complex_prior(cli, rng):
    np.save(cli.folder / "in.npy", samples := rng.normal(size=50))
    keys = {"frequencies": [0.1, 0.101], "window": 50, "hop": 50, "penalty": 1.0}
    config = cli.config(
        source={"kind": "replay", "path": "in.npy"},
        fit={"kind": "sinusoids", "input": "source", "prior_cov": [[2, "1j"], ["-1j", 1]], **keys},
        out={"kind": "file", "input": "fit", "path": "out.npy"},
    )
    cli("run", config)
    expected = SinusoidTracker(**keys, prior_cov=[[2, 1j], [-1j, 1]]).update(samples)
    assert_allclose(np.load(cli.folder / "out.npy")["amplitudes"], expected.amplitudes)


def test_remove_gives_a_cleaned_sample_for_each_that_came(run, tmp_path):
    table = pl.read_csv(tmp_path / "ecg.csv")
    table = pl.concat([table[:2000], table[2300:]])
    table.write_csv(tmp_path / "gappy.csv")
    options = "--frequencies hum=60Hz --window 1s --remove"
    assert "(hum)" in run(f"track gappy.csv {options} -o clean.csv --plot clean.png")[1]
    time, samples = table.to_numpy().T
    clean = pl.read_csv(tmp_path / "clean.csv")
    assert_allclose(clean["time"], time)
    errors = clean[:, -1].to_numpy() - (samples - 0.1 * np.cos(2 * np.pi * 60 * time))
    assert errors.std() < 0.005
    assert "a quarter" in run(f"track gappy.csv {options} --hop 1s", status=2)[1]


def test_cleaned_audio_is_written_as_audio(run, tmp_path, rng):
    hum = np.cos(2 * np.pi * 50 * np.arange(3000) / 2000)[:, None] * [0.1, 0.2]
    soundfile.write(tmp_path / "in.wav", sound := rng.normal(hum, 0.01), 2000, "DOUBLE")
    run("track in.wav --frequencies 50Hz --remove -o out.wav")
    cleaned, rate = soundfile.read(tmp_path / "out.wav")
    assert rate == 2000
    assert_allclose(cleaned, remove_tones(sound, [50], sample_rate=2000), atol=1e-8)
    assert "holds samples" in run("track in.wav --frequencies 50Hz -o a.wav", status=2)[1]
    assert "whole hertz" in run("record tides.csv -o a.wav", status=2)[1]


def test_remove_gives_the_same_through_shards_and_links(run, cli, rng):
    hum = np.cos(2 * np.pi * 0.12 * np.arange(700))[:, None] * [1, 2, 3]
    np.save(cli.folder / "in.npy", samples := rng.normal(hum, 0.1))
    keys = {"frequencies": [0.12], "window": 100}
    config = cli.config(
        leads={"kind": "replay", "path": "in.npy", "block": 33},
        clean={"kind": "sinusoids", "input": "leads", "remove": True, "shards": 2, **keys},
        out={"kind": "file", "input": "clean", "path": "out.npy"},
    )
    cli("run", config)
    assert_allclose(np.load(cli.folder / "out.npy"), remove_tones(samples, **keys), atol=1e-9)


def through_a_break_and_restores(samples, times, **keys):
    """What a node gives for a feed that loses 100 rows, if it is restored before each block."""
    stream = Stream.of_samples(Description(True, [], 500.0, follows="stamps"))
    node = {"kind": "sinusoids", "input": "in", "frequencies": [60.0], **keys}
    nodes = {"in": {"kind": "live", "url": "-"}, "it": node}
    graph = Graph(Path.cwd() / "command", nodes, written=False)
    runs = [Piece(0, samples[:1500], times[:1500]), Piece(1600, samples[1600:], times[1600:], True)]
    blocks = [Block.of_samples(piece) for run in runs for piece in run.cut(170)]
    stage = Stage(graph, "it", {"input": stream}, None)
    results = []
    for block in [*blocks, Block(len(samples), {}, last=True)]:
        state = json.loads(json.dumps(stage.get_state()))
        stage = Stage(graph, "it", {"input": stream}, None)
        stage.set_state(state)
        with suppress(IndexError):  # when it asks for the next block
            results.extend(stage.blocks(lambda _, waiting=[block]: waiting.pop()))
    return results


@pytest.mark.parametrize(("error", "keys"), [(0, {"window": 200}), (0.004, {}), (-0.02, {})])
def test_remove_loses_no_sample_to_a_break_a_restore_or_a_clock_that_strays(error, keys):
    times = np.arange(4000) / 500 * (1 + error)
    hum = 3 + np.cos(2 * np.pi * 60 * times)
    results = through_a_break_and_restores(hum, times, remove=True, **keys)
    index = np.concatenate([np.arange(each.start, each.stop) for each in results])
    assert_array_equal(index, np.r_[0:1500, 1600:4000])
    assert [each.start for each in results if each.restart] == [1600]
    assert_allclose(results[-1].arrays["samples"], 3, atol=1e-3)


@pytest.mark.parametrize("error", [0, 0.004])
def test_phasors_go_on_through_a_break_a_restore_and_a_clock_that_strays(error):
    times = np.arange(4000) / 500 * (1 + error)
    results = through_a_break_and_restores(np.cos(2 * np.pi * 60.02 * times), times, phasor="M")
    frames = joined([each.arrays for each in results if each.arrays])
    steps = np.diff(frames["centre_time"]) * 60
    assert_allclose(np.sort(steps)[:-1], 1, atol=0.55)
    assert_allclose(frames["angle_deg"], 7.2 * frames["centre_time"], atol=0.02)
    assert_allclose(frames["frequency"][-100:], 60.02, atol=1e-4)


@pytest.mark.parametrize(
    ("path", "keys", "view"),
    [
        ("tides.csv", {"tides": True, "latitude": 45.0, "hop": 200}, "latest phases"),
        ("volts.wav", {"frequencies": [50.0], "phasor": "M"}, "rocof"),
        ("ecg.csv", {"frequencies": [60.0], "remove": True}, "signal"),
    ],
)
def test_the_dashboard_draws_each_preset(tmp_path, path, keys, view):
    write_inputs(tmp_path)
    source = {"kind": "replay", "path": str(tmp_path / path)}
    board = watched(tmp_path / "out.npy", source=source, fit={"kind": "sinusoids", **keys})
    views = views_of(board, "fit")
    assert np.isfinite(views[view].series[0].y).any()
    assert "criterion" not in views
