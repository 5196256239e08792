"""`remove_tones`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import filtfilt, get_window, iirnotch, lfilter

import gauges
from benchmarks.accuracy.presets import cleaning
from streamreg import remove_tones


def test_the_default_window_spares_audio_better_than_a_notch_filter(rng):
    sound = lfilter([1], [1, -0.9], rng.normal(scale=0.01, size=24_000))
    hummed = sound + 0.1 * np.cos(2 * np.pi * 50.02 * np.arange(24_000) / 8000)
    notched = filtfilt(*iirnotch(50, 30, 8000), hummed)
    cleaned = remove_tones(hummed, [50], sample_rate=8000, window=None)
    assert (cleaned - sound).std() < (notched - sound).std()


def test_each_sample_loses_the_tone_of_the_window_centred_on_it(rng):
    columns = np.exp(2j * np.pi * 0.12 * np.arange(300))
    rows = np.column_stack([columns.real, columns.imag, np.ones(300)])
    y = rng.normal(rows @ [1, 2, 3])
    y[[100, 101, 170]] = np.nan
    weights = get_window("hann", 61, fftbins=False)
    cleaned = remove_tones(y, [0.12], window=61, hop=1, noise="white")
    for centre in (0, 12, 99, 150, 299):
        near = np.arange(max(centre - 30, 0), min(centre + 31, 300))
        near = near[np.isfinite(y[near])]
        roots = np.sqrt(weights[near - centre + 30])
        fit = np.linalg.lstsq(rows[near] * roots[:, None], y[near] * roots)[0]
        assert cleaned[centre] == pytest.approx(y[centre] - rows[centre, :2] @ fit[:2])
    assert (np.isnan(cleaned) == np.isnan(y)).all()


def test_a_spike_stays_and_does_not_ring(rng):
    signal = rng.normal(size=2000) * 0.01
    signal[900] = -999
    hum = np.cos(2 * np.pi * 0.12 * np.arange(2000))
    assert_allclose(remove_tones(signal + hum, [0.12], window=200), signal, atol=0.01)


def test_tones_that_drift_or_come_at_uneven_times_go_too(rng):
    noise = 0.01 * rng.normal(size=(3000, 2)) @ [1, 1j]
    times = np.arange(3000) + rng.uniform(-0.3, 0.3, 3000)
    uneven = remove_tones(noise + np.exp(0.7j * times), [0.7 / 2 / np.pi], times, window=200)
    assert_allclose(uneven, noise, atol=0.01)
    chirp = np.exp(2j * np.pi * np.cumsum(np.linspace(0.1, 0.103, 3000)))
    followed = remove_tones(noise + chirp, [0.1], window=200, follow=True)
    assert abs(followed - noise)[200:-200].max() < 0.03


def test_without_its_tides_a_gauge_shows_the_surge():
    gauge = gauges.simulated("mixed", 4, 1500)
    surge = remove_tones(
        gauge.levels, times=gauge.dates, tides=True, latitude=gauge.latitude, window=720
    )
    assert surge.std() == pytest.approx(gauges.PORTS["mixed"].surge, rel=0.2)


def test_real_hum_falls_further_than_by_a_notch_and_the_rest_changes_less(data):
    leads = pl.read_csv(data / "ecg" / "ecg_hum_60hz.csv").to_numpy()[:, 2:]
    ours = cleaning(leads, remove_tones(leads, [60], window=500, sample_rate=500))
    notch = cleaning(leads, lfilter(*iirnotch(60, 30, 500), leads, axis=0))
    assert (ours.line_drop > notch.line_drop).all()
    assert (ours.change < notch.change / 2).all()
