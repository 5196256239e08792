import numpy as np
import pytest

from battery import scenes, series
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


def test_a_loud_spell_does_not_keep_the_models_out(rng):
    y = np.cos(0.05 * np.arange(4000)) + 0.3 * rng.normal(size=4000)
    made = [
        Forecaster(3, 128, outliers="keep").update(y * np.where(np.arange(4000) < 500, gain, 1))
        for gain in (1, 1e30)
    ]
    (quiet, loud) = (np.linalg.norm(each.prediction[3000:-3] - y[3003:]) for each in made)
    assert loud < 1.02 * quiet
