import zlib

import numpy as np
import pytest

from battery import series
from benchmarks.accuracy import seasons
from reference import gaussian
from streamreg import Forecaster
from streamreg.forecast.periods import _differences, find_period

COUNT = 3000
PERIOD = 170
STEPS = np.arange(COUNT)
PHASE = STEPS % PERIOD
SERIES = {
    "noise": lambda w: 5 + w,
    "walk": lambda w: w.cumsum(),
    "drift": lambda w: (w + 0.2).cumsum(),
    "trend": lambda w: w + 0.01 * STEPS,
    "profile": lambda w: w[PHASE] + 0.1 * w,
    "profile on a walk": lambda w: 3 * w[PHASE] + 0.3 * w.cumsum(),
    "square": lambda w: 5 * (PHASE < 60) + 0.1 * w,
    "pulses": lambda w: 20 * (PHASE == 5) + 0.3 * w,
}


@pytest.mark.parametrize("name", SERIES)
def test_the_default_does_not_lose_to_a_naive_forecast(rng, name):
    y = SERIES[name](rng.normal(size=COUNT))
    made = Forecaster([1, 20]).update(y).prediction
    for slot, horizon in enumerate([1, 20]):
        origins = np.arange(1500, COUNT - horizon)
        naive = [y[origins], (y.cumsum() / (STEPS + 1))[origins], y[origins + horizon - PERIOD]]
        errors = [np.linalg.norm(each - y[origins + horizon]) for each in naive]
        assert np.linalg.norm(made[origins, slot] - y[origins + horizon]) < 1.05 * min(errors)


@pytest.mark.parametrize("period", [7, 24, 336, 900])
@pytest.mark.parametrize("real", [False, True])
def test_a_period_is_found_through_a_trend_and_gaps(rng, period, real):
    y = gaussian(rng, period, real=real)[STEPS % period] + gaussian(rng, COUNT, real=real) / 2
    y = np.where(rng.random(COUNT) < 0.05, np.nan, y + 0.01 * STEPS)
    assert find_period(y + 0j) == period
    assert find_period(gaussian(rng, COUNT, real=real) + 0j) == 0


@pytest.mark.parametrize("lost", [0, 0.2])
def test_differences_are_the_variance_at_each_lag(rng, lost):
    y = np.where(rng.random(80) < lost, np.nan, gaussian(rng, 80).cumsum())
    found = _differences(y, ~np.isnan(y))[0]
    changes = [y[lag:] - y[:-lag] for lag in range(1, len(found))]
    expected = np.array([np.var(each) for each in changes])
    if lost:  # about the slope of a line through them all
        slope = np.polyfit(np.flatnonzero(y == y), y[y == y], 1)[0]
        expected = np.array([np.nanmean(abs(c - slope * k) ** 2) for k, c in enumerate(changes, 1)])
    np.testing.assert_allclose(found[1:] / found[1], expected / expected[0])


def test_a_given_season_may_be_longer_than_any_that_is_sought(rng):
    y = rng.normal(size=700)[STEPS % 700]
    forecaster = Forecaster(900, 32, seasons=[5, 700])
    np.testing.assert_allclose(forecaster.update(y).prediction[-1], y[(COUNT + 899) % 700], 1e-6)
    assert forecaster.periods == [5, 700]


def test_a_season_fitted_to_rounding_errors_gives_no_wild_forecast():
    rng = np.random.default_rng([9000, 16, zlib.crc32(b"intermittent demand")])
    scene = series.draw(rng, {"intermittent demand"}, longest=8000)
    assert np.ptp(scene.y[:227]) == 0
    made = Forecaster(scene.horizons).update(scene.y).prediction
    assert np.ptp(made) < 3 * np.ptp(scene.y)


@pytest.mark.parametrize(("period", "horizon"), [(4, 30), (13, 90), (36, 58)])
def test_an_exact_season_is_exact_beyond_its_period_soon_after_it_is_found(rng, period, horizon):
    y = rng.normal(size=period)[STEPS[:700] % period]
    made = Forecaster(horizon).update(y).prediction
    np.testing.assert_allclose(made[150:-horizon], y[150 + horizon :], atol=1e-6)


def test_a_lone_event_and_a_missing_sample_make_no_season():
    y = 1.0 * (STEPS[:640] == 570)
    y[353] = np.nan
    assert find_period(y + 0j) == 0


def test_a_sawtooth_between_two_whole_periods_does_not_lose_to_the_last_season():
    y = np.arange(8000) % 183.38
    assert series.over_naive(y, Forecaster(1).update(y).prediction, 1, [183]) < series.MARGIN


def test_memory_is_bounded(rng):
    forecaster = Forecaster(1, 16)
    sizes = []
    for _ in range(2):
        forecaster.update(SERIES["profile"](rng.normal(size=COUNT))[:1000])
        sizes.append(len(str(forecaster.get_state())))
    assert sizes[1] < sizes[0] + 10


@pytest.mark.usefixtures("data")
def test_taxi_passengers_beat_last_week():
    y = seasons.taxi()
    targets = np.arange(4000, len(y))
    forecaster = Forecaster([12, 48, 336])
    made = forecaster.update(y).prediction
    assert forecaster.periods == [336]
    for slot, (horizon, most) in enumerate(seasons.HORIZONS.values()):
        assert seasons.over_last_week(y, made[targets - horizon, slot], targets) < most


def test_a_short_season_on_a_wild_level_is_not_overfitted_far_ahead():
    rng = np.random.default_rng([11000, 31, zlib.crc32(b"a season")])
    rng.choice(12)
    scene = series.draw(rng, {"a season", "prices"}, longest=8000)
    assert scene.notes == ["season 43", "prices"]
    assert max(series.score(scene).ratios) < 1.4


def test_a_smooth_season_is_found_in_weather_that_is_as_smooth(rng):
    kernel = np.hanning(80) / np.linalg.norm(np.hanning(80))
    weathers = [np.convolve(each, kernel, "valid") + 0j for each in rng.normal(size=(20, 1279))]
    season = 1.5 * np.sin(2 * np.pi * STEPS[:1200] / 96)
    cycles = np.array([find_period(season + each) for each in weathers]) / 96
    assert np.mean((cycles > 0.9) & (np.abs(cycles - np.rint(cycles)) < 0.1)) >= 0.75
    assert not any(find_period(each) for each in weathers)


def test_a_season_that_leads_is_kept_despite_an_old_slip():
    steps = np.arange(1500)
    y = 1.0 * ((steps + (steps > 170)) % 6 < 4)
    forecaster = Forecaster([1, 7])
    forecaster.update(y[:300])
    for start in range(300, 1400, 50):
        made = forecaster.update(y[start : start + 50]).prediction[:, 0]
        assert forecaster.periods == [6]
        np.testing.assert_allclose(made, y[start + 1 : start + 51], atol=0.05)


def test_a_few_seasons_show_the_trend_beneath_them(rng):
    months = np.arange(96)
    y = months + 10 * rng.normal(size=12)[months % 12] + rng.normal(size=96)
    made = Forecaster([1, 6, 12]).update(y).prediction
    for slot, horizon in enumerate([1, 6, 12]):
        errors = made[72 - horizon : -horizon, slot] - y[72:]
        assert np.linalg.norm(errors) < 1.5 * np.linalg.norm(y[60:84] + 12 - y[72:])


@pytest.mark.parametrize("slope", [0, 0.1])
def test_a_week_is_found_without_its_weekends(rng, slope):
    days = np.arange(840)
    y = 5 * (days % 7) + slope * days + rng.normal(size=840)
    assert find_period(np.where(days % 7 < 5, y, np.nan)) == 7


@pytest.mark.parametrize("period", [7, 12, 24, 48])
@pytest.mark.parametrize("cycles", [2, 7])
def test_a_horizon_of_whole_cycles_does_not_lose_to_holding(rng, period, cycles):
    horizon = period * cycles
    count = 20 * horizon
    y = np.resize(rng.random(period), count) + 0.01 * rng.normal(size=count)
    errors = Forecaster(horizon).update(y).prediction[:-horizon] - y[horizon:]
    held = y[:-horizon] - y[horizon:]
    settled = slice(max(2 * horizon, 64), None)
    assert np.linalg.norm(errors[settled]) < np.linalg.norm(held[settled])
