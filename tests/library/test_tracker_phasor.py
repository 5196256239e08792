"""The phasor presets."""

import numpy as np
import polars as pl
import pytest
import soundfile
from numpy.testing import assert_allclose

import synchrophasor
from streamreg import SinusoidTracker, Status


def mains(rate, seconds, frequency=60.3):
    return 230 * 2**0.5 * np.cos(2 * np.pi * frequency * np.arange(seconds * rate) / rate + 1)


@pytest.mark.parametrize("phasor", ["P", "M"])
@pytest.mark.parametrize(("nominal", "rate"), [(50, 800), (60, 1000)])
def test_every_limit_of_the_standard_is_met(phasor, nominal, rate):
    findings = list(synchrophasor.findings(synchrophasor.Meter(phasor, nominal, rate)))
    assert len(findings) == (6 if phasor == "M" else 5)
    assert [each for each in findings if not each.met] == []


@pytest.mark.parametrize("rate", [960, 1000, 44_100])
def test_there_is_a_frame_on_each_nominal_cycle_once_the_window_is_full(rate):
    frames = SinusoidTracker({"grid": 60}, sample_rate=rate, phasor="P").update(mains(rate, 1))
    assert_allclose(frames.centre_time, np.arange(2, 58) / 60, atol=0.501 / rate)
    assert_allclose(frames.rms, 230, rtol=1e-5)
    assert_allclose(frames.angle_deg, np.degrees(1) + 360 * 0.3 * frames.centre_time, atol=1e-3)
    assert_allclose(frames.frequency, 60.3, atol=1e-5)
    assert not frames.status.any()
    assert {"centre_time", "rms", "angle_deg", "frequency", "rocof"} < set(
        frames.to_frame().columns
    )


def test_a_few_missing_samples_are_bridged_and_a_long_gap_gives_no_values(rng):
    volts = rng.normal(mains(1000, 3), 0.3)
    volts[[500, 501, 640]] = np.nan
    volts[1500:1900] = np.nan
    frames = SinusoidTracker([60], sample_rate=1000, phasor="M").update(volts)
    given = np.isfinite(frames.rms)
    assert given[frames.centre_time < 1.4].all()
    assert (frames.status[~given] & Status.EMPTY).all()
    assert not given[abs(frames.centre_time - 1.7) < 0.15].any()
    assert_allclose(frames.rms[given], 230, rtol=0.02)


@pytest.mark.parametrize("lost", [1, 3])
def test_harmonics_do_not_make_a_short_gap_unbridgeable(lost):
    angle = 2 * np.pi * 50 * np.arange(1500) / 3125
    volts = np.cos(angle) + 0.05 * np.cos(5 * angle)
    volts[700 : 700 + lost] = np.nan
    frames = SinusoidTracker([50], sample_rate=3125, phasor="P").update(volts)
    assert set(frames.status) == {0, Status.MISSING}
    assert_allclose(frames.rms, 0.5**0.5, rtol=0.01)


def test_a_phasor_that_a_wild_sample_spoils_is_flagged():
    volts = mains(3000, 1)
    volts[1500] = -999
    frames = SinusoidTracker([60], sample_rate=3000, phasor="P").update(volts)
    spoilt = abs(frames.rms / 230 - 1) > 0.01
    assert frames.status[spoilt].tolist() == [Status.MISFIT]
    assert not frames.status[abs(frames.centre_time - 0.5) > 0.03].any()


@pytest.mark.parametrize("nominal", [50, 60, 16.7])
@pytest.mark.parametrize(("rate", "late"), [(1000, 0.0), (3125, 0.00224), (2000, 1.987654)])
def test_recorders_that_start_apart_give_the_same_frames_against_utc(nominal, rate, late):
    seconds = late + np.arange(rate) / rate
    volts = np.cos(2 * np.pi * (nominal + 0.1) * seconds)
    dates = np.datetime64("2025-03-01T12:00") + np.rint(seconds * 1e9).astype("m8[ns]")
    settings = {"frequencies": [nominal], "sample_rate": rate, "phasor": "P"}
    for frames in (
        SinusoidTracker(**settings).update(volts, times=dates),
        SinusoidTracker(**settings, start_time=dates[0]).update(volts),
    ):
        centres = late + frames.centre_time
        cycles = np.round(centres[0] * nominal) + np.arange(len(frames))
        assert_allclose(centres, cycles / nominal, atol=0.501 / rate)
        assert_allclose(frames.utc_angle_deg, 36 * centres, atol=1e-3)
        from_time_0 = 36 * centres + 360 * nominal * late
        assert_allclose(np.exp(1j * np.radians(frames.angle_deg - from_time_0)), 1, atol=1e-4)


def test_uneven_times_are_fitted_where_they_are(rng):
    times = (np.arange(1000) + rng.uniform(-0.3, 0.3, 1000)) / 1000
    tracker = SinusoidTracker([50], sample_rate=1000, phasor="P")
    frames = tracker.update(np.cos(2 * np.pi * 49.9 * times), times=times)
    assert_allclose(frames.frequency, 49.9, atol=1e-5)
    assert_allclose(frames.angle_deg, -36 * frames.centre_time, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "nominal frequency"),
        ({"frequencies": [50, 150]}, "nominal frequency"),
        ({"frequencies": [50], "window": 100}, "leave window out"),
        ({"frequencies": [50], "follow": True}, "leave follow out"),
        ({"frequencies": [50], "sample_rate": 1}, "check sample_rate"),
        ({"frequencies": [50], "phasor": "X"}, "'P' or 'M'"),
    ],
)
def test_what_cannot_be_a_phasor_is_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        SinusoidTracker(**{"phasor": "M", "sample_rate": 1000, **settings})


def test_real_mains_has_the_frequency_that_its_zero_crossings_count(data):
    volts, rate = soundfile.read(data / "power" / "enf_001_ref.wav", 40_000)
    frames = SinusoidTracker([50], sample_rate=rate, phasor="M").update(volts)
    volts -= volts.mean()
    rising = np.flatnonzero((volts[:-1] < 0) & (volts[1:] >= 0))
    crossings = (rising - volts[rising] / np.diff(volts)[rising]) / rate
    for first, last in zip(crossings[50::500], crossings[550::500], strict=False):
        between = (frames.centre_time > first) & (frames.centre_time < last)
        assert frames.frequency[between].mean() == pytest.approx(500 / (last - first), abs=1e-3)


def test_real_three_phase_voltages_lie_a_third_of_a_turn_apart(data):
    table = pl.read_csv(data / "power" / "2020224_181521_PowRaw.csv")
    volts = table.select(pl.col("^MODAQ_V.*$")).to_numpy()
    frames = SinusoidTracker([60], sample_rate=50_000, phasor="P").update(volts)
    assert len(frames) == 6
    assert_allclose(np.diff(frames.angle_deg) % 360, 240, atol=2)
    assert_allclose(frames.rms.mean(axis=0), volts[:7500].std(axis=0), rtol=0.005)
    assert np.ptp(frames.frequency, axis=1).max() < 0.01
