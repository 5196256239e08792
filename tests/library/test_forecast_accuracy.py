import pytest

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
