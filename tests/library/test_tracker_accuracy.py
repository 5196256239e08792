"""Forecast errors and error bars, against known truth and on real channels."""

import pytest

from benchmarks.accuracy import tracker as measure


def test_every_rule_is_exact_around_gaps_and_outliers():
    assert measure.error_of_any_rule(1) < 1e-8


def test_still_exact_after_a_hundred_million_samples():
    assert measure.error_after_long_use(2027) < 1e-11


@pytest.mark.parametrize("paths", [8, 30])
def test_forecasts_are_within_half_a_decibel_of_those_at_the_true_penalty(paths):
    assert measure.loss_to_the_true_penalty(0, paths) < 0.5


@pytest.mark.parametrize("column", range(3))
def test_the_default_forecasts_real_shortwave_channels(data, column):
    found = measure.shortwave(data, column)
    assert found.ours < min(0, found.held, found.best_fixed + 1)
    assert 0.9 < found.cover < 0.98


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("scale", [0.01, 100])
@pytest.mark.parametrize("layout", measure.LAYOUTS)
def test_intervals_cover_95_percent_in_white_noise(rng, real, scale, layout):
    amplitudes, forecasts, flagged = measure.cover_in_white_noise(rng, layout, real, scale)
    assert 0.93 < amplitudes < 0.97
    assert 0.93 < forecasts < 0.97
    assert flagged < 0.005


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("frequency", [0.01, 0.11])
@pytest.mark.parametrize("gaps", [0, 0.02])
def test_intervals_allow_for_correlated_noise(rng, real, frequency, gaps):
    amplitudes, flagged = measure.cover_in_correlated_noise(rng, frequency, real, gaps)
    assert 0.9 < amplitudes < 0.98
    assert flagged < 0.01
