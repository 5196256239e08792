import numpy as np
import pytest
from scipy.signal import lfilter

from battery import ideal, scenes, series
from benchmarks.accuracy.forecaster import covered, shortwave_figures, simulated_errors
from streamreg import Forecaster
from streamreg.simulate import FadingChannel


@pytest.mark.parametrize(("paths", "margin"), [(8, 3), (30, 0)])
def test_simulated_channels_beat_burg(paths, margin):
    errors = simulated_errors(paths, range(200, 224), [25], step=16)
    assert errors["Wiener"] < errors["streamreg"] < errors["best Burg"] - margin


def test_intervals_hold_where_the_record_is_only_a_few_horizons_long():
    channels = [FadingChannel(30, seed=seed).samples(0, 1500) for seed in range(300, 312)]
    cover = sum(covered(Forecaster(25, 256).update(y), y, 25, 512) for y in channels) / 12
    assert 92 < cover < 98


@pytest.mark.parametrize("channel", range(3))
@pytest.mark.usefixtures("data")
def test_shortwave_channels_match_burg_and_are_covered(channel):
    ours, burg, cover = shortwave_figures(channel, step=13)
    assert ours < burg + 0.2
    assert 92 < cover < 98


@pytest.mark.parametrize("family", series.FAMILIES)
def test_no_kind_of_series_loses_to_the_best_naive_forecast(family):
    scores = [series.score(scene) for scene in scenes(series, family, 6, seed=3, longest=2000)]
    summary = series.Summary.of(scores)
    assert summary.ratio < series.MARGIN
    assert summary.cover > 0.9


@pytest.mark.parametrize("kind", ["walk", "steps"])
def test_luck_does_not_draw_a_far_forecast_from_the_last_sample(rng, kind):
    moves = rng.normal(size=(2, 8000))
    steps = (moves[0] * (rng.random(8000) < 0.02)).cumsum() + 0.01 * moves[1]
    scene = series.Scene(moves[0].cumsum() if kind == "walk" else steps, [1, 100])
    assert max(series.score(scene).ratios) < series.MARGIN


def test_smooth_pulses_are_not_held_for_longer_than_they_last(rng):
    beats = np.isin(np.arange(4000), rng.integers(200, 400, 30).cumsum())
    steps = np.arange(-40, 41) / 7
    y = np.convolve(beats, (1 - steps**2) * np.exp(-(steps**2) / 2), "same")
    y += 0.01 * rng.normal(size=4000)
    assert series.over_naive(y, Forecaster(14).update(y).prediction, 14) < series.MARGIN


def test_a_model_that_goes_wild_at_a_step_stays_near_the_last_sample():
    *_, scene = scenes(series, "steps", 33, seed=2, longest=8000)
    assert scene.notes == ["steps 14 0.006"]
    assert series.score(scene).ratios[1] < series.MARGIN


def test_the_ideal_learner_comes_to_the_forecast_of_one_who_knows_the_process(rng):
    pole = ideal.POLES[8]
    y = lfilter([1], [1, -pole], rng.normal(size=40_000))
    learned = ideal.learning(y + 50) - 50
    np.testing.assert_allclose(learned[-1000:], ideal.told(y, pole)[-1000:], atol=0.2)


def test_ideal_forecasters_miss_the_margin_on_short_series_alone():
    assert np.all(ideal.ratios(seed=0, independent=14, count=200).max(axis=0) > series.MARGIN)
    assert ideal.ratios(seed=0, independent=series.LONG, count=200).max() < series.MARGIN


def test_a_loud_spell_does_not_keep_the_models_out(rng):
    y = np.cos(0.05 * np.arange(4000)) + 0.3 * rng.normal(size=4000)
    made = [
        Forecaster(3, 128, outliers="keep").update(y * np.where(np.arange(4000) < 500, gain, 1))
        for gain in (1, 1e30)
    ]
    (quiet, loud) = (np.linalg.norm(each.prediction[3000:-3] - y[3003:]) for each in made)
    assert loud < 1.02 * quiet


def test_a_pulse_that_the_models_know_is_not_blunted(rng):
    beats = np.isin(np.arange(4000), rng.integers(250, 400, 20).cumsum())
    y = np.convolve(beats, np.exp(-((np.arange(-30, 31) / 7) ** 2)), "same")
    y += 0.001 * rng.normal(size=4000)
    assert series.over_naive(y, Forecaster(1, outliers="keep").update(y).prediction, 1) < 0.4


def test_a_fit_that_is_unstable_after_a_rise_has_no_vote(rng):
    for start in range(400, 464, 8):
        rise = 1 - np.exp(-np.maximum(np.arange(700) - start, 0) / 8)
        y = rise + 0.001 * rng.normal(size=700).cumsum()
        made = Forecaster(45, outliers="keep").update(y).prediction
        assert made.max() < 1.3


@pytest.mark.parametrize(("size", "horizon"), [(4, 100), (8, 24), (8, 100)])
def test_a_far_forecast_follows_a_level_that_shifts_in_noise(rng, size, horizon):
    y = rng.normal(size=3000) + size * (np.arange(3000) > 1700)
    assert series.over_naive(y, Forecaster(horizon).update(y).prediction, horizon) < 1


def test_shifts_that_have_not_lasted_are_no_longer_followed(rng):
    starts = np.array([1500, 2330, 3470, 4020])
    y = rng.normal(size=4200)
    y[starts[:, None] + np.arange(30)] += 4
    made = Forecaster(64, outliers="keep").update(y).prediction
    assert made[starts[0] + 29] > 2
    assert made[starts[-1] + 29] < 1
