import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reference import decibels, gaussian, minimise, score, solve
from streamreg import Estimates, Forecaster, Status
from streamreg._simd.pinned import pin
from streamreg.forecast.autoregression import PredictorFit, refit_predictor
from streamreg.forecast.ensemble import Ensemble
from streamreg.forecast.filters import Filters
from streamreg.forecast.plan import ForecastPlan
from streamreg.forecast.spectral import SinusoidFit
from streamreg.simulate import FadingChannel


def fading(count, seed=0, real=False, **scene):
    y = FadingChannel(seed=seed, **scene).samples(0, count)
    return y.real + 3 if real else y


def error(estimates, y, horizon, start):
    misses = estimates.prediction[start:-horizon] - y[start + horizon :]
    return np.mean(np.abs(misses) ** 2)


def assert_same(one, other, tolerance=0.0):
    assert one.arrays().keys() == other.arrays().keys()
    for name, array in one.arrays().items():
        np.testing.assert_allclose(array, other.arrays()[name], tolerance, tolerance, err_msg=name)


@given(st.integers(0, 399), st.booleans(), st.sampled_from([0.0, 1e9, np.nan]))
def test_changing_the_future_changes_no_prediction(cut, real, other):
    y = fading(400, real=real)
    changed = np.where(np.arange(400) > cut, other - y, y)
    first, second = (Forecaster([1, 7], 128).update(z)[: cut + 1] for z in (y, changed))
    assert_same(first, second, 1e-9)


@given(st.lists(st.integers(0, 500), max_size=8), st.booleans(), st.sampled_from([1, 3]))
def test_chunking_changes_nothing(cuts, real, hop):
    y = np.column_stack([fading(500, seed, real) for seed in (1, 2)])
    y[[40, 41, 300], 0] = np.nan
    whole, cut = (Forecaster([0, 5], 150, hop=hop) for _ in range(2))
    parts = [cut.update(part) for part in np.split(y, sorted(cuts))]
    assert_same(Estimates.concatenate(parts), whole.update(y))


def test_one_sample_at_a_time_with_the_default_window():
    y, single = fading(1100), Forecaster(10)
    parts = [single.update(sample) for sample in y]
    assert_same(Estimates.concatenate(parts), Forecaster(10).update(y))


@pytest.mark.parametrize("shape", [(), (4,), (2, 2)])
def test_single_samples_keep_their_rows_among_blocks_jumps_and_outliers(rng, shape):
    y = rng.normal(size=(300, *shape))
    y[[70, 200]] = 500
    (whole, cut) = (Forecaster([1, 4], 32, joint=False, sample_rate=3) for _ in range(2))
    expected = [whole.update(y[:250]), whole.update(y[250:], index=5000)]
    parts = [cut.update(part) for part in np.split(y[:250], [*range(1, 150), *range(160, 250)])]
    parts += [cut.update(y[250 + k : 251 + k], index=5000 + k) for k in range(50)]
    assert_same(Estimates.concatenate(parts), Estimates.concatenate(expected))


@pytest.mark.parametrize("cut", [0, 5, 301])
def test_restored_state_continues_identically(cut):
    y, first = fading(600), Forecaster([1, 9], 128, hop=2)
    y[298:303] = np.nan
    first.update(y[:cut])
    second = Forecaster.from_state(json.loads(json.dumps(first.get_state())))
    np.testing.assert_array_equal(first.running_error, second.running_error)
    assert_same(first.update(y[cut:]), second.update(y[cut:]))
    assert first.missing == second.missing == 5


def test_separate_channels_and_horizons_do_not_affect_each_other():
    y = np.column_stack([fading(500, seed) for seed in (1, 2)])
    both = Forecaster([3, 12], 128, joint=False).update(y)
    assert both.prediction.shape == both.prediction_std.shape == (500, 2, 2)
    alone = Forecaster(3, 128).update(y[:, 1])
    np.testing.assert_allclose(both.prediction[:, 1, 0], alone.prediction, atol=1e-7)


@pytest.mark.parametrize("real", [False, True])
def test_the_predictor_is_the_dense_ridge_fit_of_the_complete_rows(rng, real):
    y, order = fading(90, real=real) + gaussian(rng, 90, real=real) / 3 + 0j, 6
    y[[20, 50]] = np.nan
    rows = np.lib.stride_tricks.sliding_window_view(y, order + 1)
    rows = rows[~np.isnan(rows).any(axis=1)]
    rows = np.vstack([rows, rows[:, ::-1].conj()])
    A, target = rows[:, :-1], rows[:, -1]
    taps = solve(A, target, minimise(lambda lam: score("ml", A, target, lam), 1e-4, 1e4))
    series = list(y[-order:])
    for _ in range(4):
        series.append(taps @ series[-order:])
    arrays = (np.zeros(shape, complex) for shape in [(1, 2, order), (1, order), (1, 1, 2)])
    filters = Filters(np.array([4]), np.array([0, order]), *arrays)
    refit_predictor(PredictorFit(0, 90, 1e5), pin(filters), y[None], np.array([0]), 90)
    assert filters.taps[0, 0] @ filters.lines[0] == pytest.approx(series[-1], rel=1e-6)


@pytest.mark.parametrize("window", [64, 75])
def test_sinusoids_forecast_as_the_dense_ridge_fit_of_the_samples_present(rng, window):
    cycles, prior = np.array([-0.49, -0.02, 0.01, 0.015, 0.51 - 1e-3]), rng.uniform(0.1, 1, 5)
    A = np.exp(2j * np.pi * np.outer(np.arange(window + 9), cycles)) * prior**0.5
    y, present = A[:window] @ gaussian(rng, 5) + gaussian(rng, window), rng.random(window) > 0.2
    known = A[:window][present], y[present]
    expected = A @ solve(*known, minimise(lambda lam: score("ml", *known, lam), 1e-4, 1e4))
    filters, filled = SinusoidFit(y * present, present, cycles, prior).model(np.array([-3, 9]))
    np.testing.assert_allclose(filled, np.where(present, y, expected[:window]), rtol=1e-6)
    np.testing.assert_allclose(filters @ filled, expected[[window - 4, -1]], rtol=1e-6)


@given(st.integers(0, 200), st.integers(16, 150))
def test_running_means_skip_missing_samples(first, window):
    rng = np.random.default_rng(window)
    ensemble = Ensemble(ForecastPlan(window, np.array([1]), real=False, began=first), 1)
    lengths = ensemble._work.means.lengths
    y = np.where(rng.random(2 * window) < 0.3, np.nan, gaussian(rng, 2 * window))
    y[0] = 1
    out = ensemble._work.candidates.values[: len(lengths)]
    for t, sample in enumerate(y):
        ensemble.run(np.array([[sample]]))
        past = y[: t + 1][-window:]
        there = past[~np.isnan(past)]
        expected = [there[-max(np.isfinite(past[-n:]).sum(), 1) :].mean() for n in lengths]
        np.testing.assert_allclose(out[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("deviation", [0.01, 100])
def test_noise_gets_its_mean_a_flag_and_honest_intervals(rng, real, deviation):
    y = deviation * (5 + gaussian(rng, 4000, real=real))
    estimates = Forecaster(5, 256).update(y)
    flagged = np.flatnonzero(estimates.status[256:] & Status.UNPREDICTABLE) + 256
    assert len(flagged) > 0.97 * (4000 - 256)
    means = [y[t - 255 : t + 1].mean() for t in flagged]
    np.testing.assert_allclose(estimates.prediction[flagged], means)
    radius = (1.96 if real else 1.731) * estimates.prediction_std[256:-5]
    assert 0.93 < np.mean(np.abs(estimates.prediction[256:-5] - y[261:]) < radius) < 0.97


def test_a_signal_after_noise_is_picked_up_within_a_window(rng):
    y = gaussian(rng, 3600) + 30 * np.exp(0.4j * np.arange(3600)) * (np.arange(3600) >= 3000)
    estimates = Forecaster(5, 256).update(y)
    assert not (estimates.status[3256:] & Status.UNPREDICTABLE).any()
    assert error(estimates, y, 5, 3256) < 1.5


def test_a_spike_that_is_kept_is_not_echoed_and_a_step_is_followed(rng):
    y = rng.normal(size=700).cumsum()
    y[400] += 1000
    assert abs(Forecaster(1, outliers="keep").update(y).prediction[400] - y[401]) < 100
    y[401:] += 1000
    assert abs(Forecaster(1, outliers="keep").update(y).prediction[401] - y[402]) < 100


def test_running_errors_match_the_forecasts():
    y, forecaster = fading(3000, paths=2), Forecaster([1, 20], 256)
    assert np.isnan(forecaster.running_error).all()
    table = forecaster.update(y).arrays()
    for slot, h in enumerate([1, 20]):
        for name, made in ("running_error", table["prediction"][:, slot]), ("hold_error", y):
            actual = np.mean(np.abs(made[1000:-h] - y[1000 + h :]) ** 2)
            assert np.mean(table[name][1000:, slot] ** 2) == pytest.approx(actual, rel=0.1)
            assert getattr(forecaster, name)[slot] == table[name][-1, slot]


@pytest.mark.parametrize("size", [3, 1e9, 1e140])
@pytest.mark.parametrize(
    ("window", "real", "missing"),
    [(16, False, 0), (50, True, 0.03), (128, False, 0.03), (200, True, 0), (1024, False, 0.01)],
)
def test_an_outlier_leaves_no_trace_after_two_windows_and_a_horizon(
    rng, size, window, real, missing
):
    y = fading(5 * window, real=real)
    y[1:][rng.random(len(y) - 1) < missing] = np.nan
    settings = {"outliers": "keep", "seasons": "none"}
    clean = Forecaster(4, window, **settings).update(y).arrays()
    refit = 1 << (window.bit_length() - 1)
    # The worst place is the oldest of a window that is about to be fitted.
    for place in (2 * refit - window, window + 5):
        spoiled = y.copy()
        spoiled[place] = size
        after = Forecaster(4, window, **settings).update(spoiled).arrays()
        assert np.isfinite(after["prediction"]).all()
        for name, array in after.items():
            # The running error reports on past forecasts, so it lags them.
            start = place + (3 if name == "running_error" else 2) * window + 4
            np.testing.assert_array_equal(array[start:], clean[name][start:], name)


def test_missing_samples_are_counted_and_bridged(rng):
    y = fading(2000)
    holes = rng.random(2000) < 0.1
    forecaster = Forecaster(10, 256)
    gappy = forecaster.update(np.where(holes, rng.choice([np.nan, np.inf, 1e200], 2000), y))
    assert forecaster.missing == holes.sum()
    assert (gappy.status[300:] & Status.MISSING).all()
    assert error(gappy, y, 10, 600) < 1.5 * error(Forecaster(10, 256).update(y), y, 10, 600)


@pytest.mark.parametrize("gap", [10, 200, 1500])
def test_a_jump_is_a_run_of_missing_samples_less_the_empty_rows(gap):
    y = fading(600 + gap)
    y[300 : 300 + gap] = np.nan
    whole, jumping = Forecaster(3, 64).update(y), Forecaster(3, 64)
    parts = [jumping.update(y[:300]), jumping.update(y[300 + gap :], index=300 + gap)]
    empty = whole.status & Status.EMPTY > 0
    assert empty.sum() == max(gap - 63, 0)
    assert np.isnan(whole.prediction[empty]).all()
    assert np.isfinite(whole.prediction[~empty]).all()
    assert whole.prediction_std[309] > whole.prediction_std[299]
    assert_same(Estimates.concatenate(parts), whole[~empty], 1e-7)
    assert jumping.missing == gap
    assert len(jumping.update(y[:1], index=10**15)) == 64


@pytest.mark.parametrize("factor", [1e-6, 1e6, np.exp(1j)])
def test_forecasts_follow_scale_and_phase_and_ignore_the_first_index(factor):
    y = fading(600)
    plain, moved = Forecaster(5, 128).update(y), Forecaster(5, 128).update(y * factor, index=2**40)
    np.testing.assert_allclose(moved.prediction / factor, plain.prediction, atol=1e-6)
    np.testing.assert_allclose(moved.prediction_std / abs(factor), plain.prediction_std, atol=1e-6)


STEPS = np.arange(900.0)
EXACT = {
    "zero": 0 * STEPS,
    "constant": 0 * STEPS + 0.1,
    "ramp": STEPS / 100,
    "offset tone": 1e7 + np.cos(0.3 * STEPS),
    "alternating": (-1) ** STEPS,
    "two tones": np.exp(0.3j * STEPS) + np.exp(-2j * STEPS),
}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("window", [16, 128, "auto"])
def test_noise_free_data(name, window):
    estimates = Forecaster(5, window).update(EXACT[name])
    assert not np.isnan(estimates.prediction_std).any()
    assert error(estimates, EXACT[name], 5, 700) < 1e-8


def test_no_horizon_filters_and_a_negative_one_smooths():
    channel = FadingChannel(paths=4)
    made = Forecaster([0, -20], 256).update(channel.samples(0, 1500)).prediction[600:]
    errors = [np.abs(made[:, k] - channel.signal(600 - 20 * k, 900)) ** 2 for k in (0, 1)]
    assert np.mean(errors[1]) < np.mean(errors[0]) < channel.noise_variance / 4


def test_evenly_spaced_times_label_the_rows_across_a_gap(rng):
    times = 1.7e9 + (np.arange(30) + rng.uniform(-0.02, 0.02, 30)) / 100
    forecaster, y = Forecaster(1, sample_rate=100, hop=4), fading(30)
    np.testing.assert_array_equal(forecaster.update(y[:20], times=times[:20]).time, times[3:20:4])
    assert forecaster.update(y[25:], 25, times[25:]).time[-1] == times[27]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.ones(3) * 1j}, "complex"),
        ({"y": np.ones((3, 2))}, "shape"),
        ({"y": ["a"]}, "numbers"),
        ({"y": np.ones(3), "index": 2}, "backwards"),
        ({"y": np.ones(3), "times": [1, 2, 3]}, "every call"),
    ],
)
def test_a_refused_call_changes_nothing(arguments, message):
    forecaster = Forecaster(2, 32)
    forecaster.update(fading(50, real=True))
    before = forecaster.get_state()
    with pytest.raises(ValueError, match=message):
        forecaster.update(**arguments)
    assert len(forecaster.update([])) == 0
    assert forecaster.get_state() == before


@pytest.mark.parametrize(
    "settings", [{"horizon": []}, {"horizon": 1.5}, {"window": "long"}, {"window": 4}, {"hop": 0}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Forecaster(**{"horizon": 1, **settings})


@pytest.mark.parametrize(
    ("name", "window"),
    [("walk_1597159688", 60), ("walk_1590161182", 60), ("sample_0x5_64_3000", 300)],
)
def test_wifi_traces_come_close_to_the_better_of_hold_and_mean(data, name, window):
    y = np.load(data / "wifi_csi" / f"{name}_ratio.npy").astype(complex)
    means = np.nanmean(np.lib.stride_tricks.sliding_window_view(y, window, axis=0), axis=-1)
    made = Forecaster([1, 5]).update(y).prediction[window - 1 :]
    for slot, h in enumerate([1, 5]):
        rivals = np.array([made[..., slot], y[window - 1 :], means])
        errors = np.abs(rivals[:, :-h] - y[window - 1 + h :]) ** 2
        ours, *others = errors[:, np.isfinite(errors).all(axis=0)].mean(axis=1)
        assert decibels(ours / min(others)) < 0.3
