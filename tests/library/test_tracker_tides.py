"""The tides preset."""

import json
import sys
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gauges
from gauges import HOUR
from streamreg import SinusoidTracker, Status
from streamreg.tracker import long
from streamreg.tracker.presets import constituents

START = np.datetime64("2015-06-01T03")
PLACE = {"tides": True, "latitude": 50}
LAGS = {"M2": 40, "S2": 55, "K2": 55, "K1": 200, "O1": 190}
SIZES = np.array([1, 0.4, 0.11, 0.3, 0.2])
CONSTANTS = SIZES * np.exp(-1j * np.radians(list(LAGS.values())))


def tide(dates):
    return 2 + (gauges.waves(dates, PLACE["latitude"], list(LAGS)) @ CONSTANTS).real


def test_constants_and_forecasts_are_those_of_the_dense_solution(rng):
    gauge = gauges.simulated("shallow estuary", 1, 500)
    gauge.levels[rng.choice(500, 30)] = np.nan
    tracker = gauge.tracker(window=400, hop=500, penalty=0.02, horizon=24)
    found = tracker.update(gauge.levels)
    waves = gauges.waves(
        np.append(gauge.dates, gauge.dates[-1] + 24 * HOUR), gauge.latitude, tracker.names
    )
    rows = np.column_stack([np.ones(501), waves.real, -waves.imag])
    used = 100 + np.flatnonzero(np.isfinite(gauge.levels[100:]))
    normal = rows[used].T @ rows[used]
    normal[1:, 1:] += 0.02 * np.kron(np.eye(2), np.linalg.inv(constituents.prior_covariance()))
    dense = np.linalg.solve(normal, rows[used].T @ gauge.levels[used])
    assert_allclose(found.amplitudes[0], [1, 1j] @ dense[1:].reshape(2, -1), atol=1e-4)
    assert found.prediction[0] == pytest.approx(rows[-1] @ dense, abs=1e-4)


def test_a_window_of_many_years_and_a_slow_gauge_keep_the_nodal_cycle(rng):
    dates = START + 17 * HOUR * np.arange(5000)
    tracker = SinusoidTracker(
        window=5000, hop=5000, sample_rate=1 / (17 * 3600), start_time=START, **PLACE
    )
    row = tracker.update(rng.normal(tide(dates), 0.01)).to_frame().row(-1, named=True)
    assert_allclose([row[f"magnitude_{name}"] for name in LAGS], SIZES, atol=0.002)
    assert_allclose([row[f"greenwich_deg_{name}"] for name in LAGS], [*LAGS.values()], atol=0.5)
    later = dates[-1] + np.arange(0, 40_000, 97) * HOUR
    seconds = (later - START) / np.timedelta64(1, "s")
    assert_allclose(tracker.predict(seconds), tide(later), atol=0.02)


def test_dates_in_any_form_give_the_same_constants(rng):
    dates = START + HOUR * np.arange(360)
    levels = rng.normal(tide(dates), 0.02)
    settings = {"window": 360, "hop": 360, "penalty": "ml", **PLACE}
    tracker = SinusoidTracker(**settings)
    tracker.update(levels[:100], times=dates[:100])
    tracker = SinusoidTracker.from_state(json.loads(json.dumps(tracker.get_state())))
    expected = tracker.update(levels[100:], times=dates[100:])
    assert expected.amplitudes[0, tracker.names.index("M2")] == pytest.approx(
        CONSTANTS[0], abs=0.05
    )
    for start in (START, "2015-06-01 05:00+02:00", datetime(2015, 6, 1, 3, tzinfo=UTC)):
        found = SinusoidTracker(sample_rate=1 / 3600, start_time=start, **settings).update(levels)
        assert_allclose(found.amplitudes, expected.amplitudes, atol=1e-6)


def test_the_forecast_holds_the_present_surge():
    gauge = gauges.simulated("almost tideless", 2, 1700)
    found = gauge.tracker(hop=20).update(gauge.levels[:-1])
    found = found[found.index > 720]
    errors = found.prediction - gauge.levels[found.index + 1]
    assert errors.std() < 0.35 * gauges.PORTS["almost tideless"].surge


def test_a_hurricane_leaves_the_constants_and_the_forecast_sound(data):
    gauge = gauges.halifax(data)
    tracker = gauge.part(4800, 0).tracker(hop=48)
    found = tracker.update(gauge.levels[4800:])[-15:]
    sizes = dict(zip(tracker.names, abs(found.amplitudes.T), strict=True))
    assert_allclose(sizes["M2"], 0.6, atol=0.02)
    assert sizes["MSF"].max() < 0.1
    assert found.prediction_std.max() < 0.15


@pytest.mark.parametrize("days", [15, 30])
def test_short_records_of_honolulu_have_half_the_error_of_utide(data, days):
    score = gauges.short_records(gauges.honolulu(data), days, stretches=6)
    assert score.error < 0.5 * score.peer_error


def test_the_published_constants_of_honolulu_lie_within_the_intervals(data):
    inside = gauges.published_within_intervals(data)
    # That fit has a trend in place of the yearly tide, which then leaks into the half-yearly one.
    assert {name for name in inside if not inside[name]} <= {"SSA"}


def test_the_equator_has_nodal_factors():
    factors = constituents.Astronomy(0, datetime(2020, 1, 1)).factors(np.array([-1e8, 0, 1e9]))
    assert_allclose(abs(factors[:, constituents.standard().names.index("M2")]), 1, atol=0.04)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"latitude": None}, "latitude"),
        ({"latitude": 95}, "at most 90"),
        ({"start_time": None}, "need dates"),
        ({"start_time": "June"}, "ISO 8601"),
        ({"sample_rate": 1}, "per second"),
        ({"sample_rate": 1, "window": 720}, "a day or more"),
        ({"frequencies": [1e-5]}, "leave frequencies out"),
        ({"tides": False, "frequencies": [1e-5]}, "latitude is for tides"),
    ],
)
def test_what_cannot_be_a_gauge_is_refused(changes, words):
    settings = {"sample_rate": 1 / 3600, "start_time": START, **PLACE, **changes}
    with pytest.raises(ValueError, match=words):
        SinusoidTracker(**settings).update(np.ones(3))


def test_the_extra_is_named_when_it_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "utide", None)
    constituents.standard.cache_clear()
    with pytest.raises(ValueError, match=r"\.\[tides\]"):
        SinusoidTracker(**PLACE)


@pytest.mark.parametrize("changes", [{}, {"noise": "white", "trend": True}, {"trend": True}])
@pytest.mark.parametrize("timed", [False, True])
def test_windows_too_long_to_keep_give_the_same_results(monkeypatch, changes, timed):
    gauge = gauges.simulated("mixed", 3, 5000)
    levels = np.column_stack([gauge.levels, gauge.levels[::-1]])
    levels[[700, 4090, 4091], 0] = np.nan
    levels[4500, 1] = 9
    times = np.arange(5000) * 3600.0 if timed else None
    found = []
    for most in (2**40, 0):
        monkeypatch.setattr(long, "_MOST_KEPT", most)
        tracker = gauge.tracker(window=4100, hop=1000, horizon=[1, 6], **changes)
        fields = tracker.update(levels, times=times).arrays()
        fields["later"] = tracker.predict(3600.0 * np.array([5000, 6000]))
        found.append(fields)
    for name, kept in found[0].items():
        assert_allclose(found[1][name], kept, rtol=1e-5, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("days", [15, 30])
def test_next_months_table_is_off_by_little_more_than_the_surge(days):
    gauge = gauges.simulated("mixed", 6, 24 * days + 720)
    tracker = gauge.tracker(window=24 * days, hop=24 * days)
    tracker.update(gauge.levels[:-720])
    levels, std = tracker.predict(gauge.dates[-720:], std=True)
    errors = abs(levels - gauge.levels[-720:])
    assert np.sqrt(np.mean(errors**2)) < 2 * gauges.PORTS["mixed"].surge
    assert np.mean(errors < 1.96 * std) > 0.9


def test_five_hourly_years_need_little_memory():
    dates = START + HOUR * np.arange(43_800)
    levels = np.random.default_rng(0).normal(tide(dates), 0.05)
    tracker = SinusoidTracker(
        window=43_800, hop=43_800, sample_rate=1 / 3600, start_time=START, **PLACE
    )
    tracker.update(levels[:2000])
    tracemalloc.start()
    tracker.update(levels[2000:])
    later = tracker.predict(dates[-1] + 1000 * HOUR * np.arange(9))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert_allclose(later, tide(dates[-1] + 1000 * HOUR * np.arange(9)), atol=0.02)


def test_dates_give_the_sample_rate_and_refuse_a_wrong_one(rng):
    dates = START + np.timedelta64(10, "m") * np.arange(300)
    levels = rng.normal(tide(dates), 0.02)
    tracker = SinusoidTracker(hop=300, **PLACE)
    found = tracker.update(levels, times=dates)
    assert tracker.window == SinusoidTracker.from_state(tracker.get_state()).window == 30 * 144
    assert found.prediction[0] == pytest.approx(tide(dates + np.timedelta64(10, "m"))[-1], abs=0.05)
    with pytest.raises(ValueError, match="600 s apart"):
        SinusoidTracker(sample_rate=1 / 3600, **PLACE).update(levels, times=dates)


def test_a_fortnight_of_an_estuary_is_no_misfit():
    gauge = gauges.simulated("shallow estuary", 0, 1500)
    assert not (
        gauge.tracker(window=360, hop=48).update(gauge.levels).status[8:] & Status.MISFIT
    ).any()
