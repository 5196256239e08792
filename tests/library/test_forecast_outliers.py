import numpy as np
import pytest
from scipy.signal import lfilter

from streamreg import Forecaster, Status
from streamreg.simulate import FadingChannel, MimoChannel

COUNT = 1500
STEPS = np.arange(COUNT)
SIGNALS = {
    "fading": lambda rng: FadingChannel(seed=5).samples(0, COUNT),
    "tone": lambda rng: np.cos(0.3 * STEPS) + 0.05 * rng.normal(size=COUNT),
    "red": lambda rng: lfilter([0.3], [1, -0.95], rng.normal(size=COUNT)),
}


def rms(made, y, horizon, start):
    return np.sqrt(np.mean(np.abs(made[start:-horizon] - y[start + horizon :]) ** 2))


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("kind", ["spikes", "fill values", "bursts"])
def test_outliers_are_counted_flagged_and_cost_little(rng, signal, kind):
    y = SIGNALS[signal](rng)
    bad = (rng.random(COUNT) < 0.02) & (STEPS > 40)
    if kind == "bursts":
        bad = np.isin(STEPS // 10, [23, 61, 110])
    spoiled = y + bad * 30 * rng.choice([-1, 1], COUNT)
    if kind == "fill values":
        spoiled[bad] = -999
    forecaster = Forecaster(5, 256)
    estimates = forecaster.update(spoiled)
    np.testing.assert_array_equal(estimates.status & Status.OUTLIER > 0, bad)
    assert (forecaster.rejected, forecaster.missing) == (bad.sum(), 0)
    clean = Forecaster(5, 256).update(y).prediction
    assert rms(estimates.prediction, y, 5, 300) < 1.25 * rms(clean, y, 5, 300)


@pytest.mark.parametrize("place", [0, 1, 4, 7, 20])
@pytest.mark.parametrize("value", [40, -999, 1e30])
def test_an_outlier_among_the_first_samples_is_as_if_missing(rng, place, value):
    y = SIGNALS["tone"](rng)[:300]
    y[place] = np.nan
    forecaster = Forecaster(3, 256)
    estimates = forecaster.update(np.nan_to_num(y, nan=value))
    assert forecaster.rejected == np.count_nonzero(estimates.status & Status.OUTLIER) == 1
    expected = Forecaster(3, 256).update(y)
    np.testing.assert_allclose(estimates.prediction[32:], expected.prediction[32:])


def test_a_row_is_flagged_for_any_outlier_since_the_last(rng):
    y = rng.normal(size=200)
    y[103] = 100
    estimates = Forecaster(1, 64, hop=10).update(y)
    assert estimates.index[estimates.status & Status.OUTLIER > 0].tolist() == [109]


@pytest.mark.parametrize("value", [-999, -999.25, 9999, -32768, 65535, np.float32(1e30)])
@pytest.mark.parametrize("length", [3, 20, 150])
def test_a_leading_run_of_fill_values_is_as_if_missing(rng, value, length):
    y = SIGNALS["tone"](rng)[:400]
    y[:length] = np.nan
    y[length + 2 : length + 9] = np.nan
    made = Forecaster(3, 128).update(np.where(np.isnan(y), value, y)).prediction
    np.testing.assert_array_equal(made, Forecaster(3, 128).update(y).prediction)


def test_a_signal_that_is_clipped_from_the_start_is_no_fill_value():
    y = np.where(STEPS % 20 < 10, 32767.0, -32768.0)
    np.testing.assert_allclose(Forecaster(1).update(y).prediction[500:-1], y[501:], rtol=1e-6)


def test_a_long_run_of_fill_values_is_never_believed(rng):
    y = rng.normal(size=900)
    y[300:600] = -999
    forecaster = Forecaster(1)
    assert np.abs(forecaster.update(y).prediction).max() < 5
    assert forecaster.rejected == 300


@pytest.mark.parametrize("change", ["step", "onset", "sag"])
def test_a_real_change_gets_through(rng, change):
    after = STEPS >= 600
    tone = np.cos(0.3 * STEPS)
    y = {"step": tone + 20 * after, "onset": 20 * tone * after, "sag": tone * (20 - 18 * after)}
    forecaster = Forecaster(1, 256)
    made = forecaster.update(y[change] + 0.02 * rng.normal(size=COUNT)).prediction
    assert forecaster.rejected <= 32
    assert rms(made, y[change], 1, 600 + 256 + 26) < 0.01 * np.abs(y[change][-100:]).max()


def test_steps_pass_at_once_where_they_are_usual(rng):
    y = 10 * (STEPS // 97 % 3) + 0.1 * rng.normal(size=COUNT)
    status = Forecaster(1, 256).update(y).status
    assert not (status[500:] & Status.OUTLIER).any()


def test_a_walk_is_believed_at_the_second_sample_of_a_jump_but_not_at_a_spike(rng):
    y = rng.normal(size=COUNT).cumsum() + 12 * (STEPS >= 1000) + 12 * (STEPS == 500)
    status = Forecaster(1).update(y).status
    assert np.flatnonzero(status & Status.OUTLIER).tolist() == [500, 1000]


@pytest.mark.parametrize("size", [10, 18, 25])
def test_a_first_jump_in_a_walk_costs_little_as_a_step_or_as_a_spike(rng, size):
    y = rng.normal(size=COUNT).cumsum()
    stepped = y + size * (STEPS >= 1300)
    estimates = Forecaster(1).update(stepped)
    assert estimates.status[1300] & Status.OUTLIER
    assert rms(estimates.prediction, stepped, 1, 0) < 1.05 * rms(stepped, stepped, 1, 0)
    spiked = Forecaster(1).update(y + size * (STEPS == 1300))
    assert rms(spiked.prediction, y, 1, 0) < 1.25 * rms(y, y, 1, 0)
    assert abs(spiked.prediction[1300] - y[1301]) < 1.96 * spiked.prediction_std[1300]


@pytest.mark.parametrize(
    "spikes", [{1300: 300}, {700: 20, 1300: 20}], ids=["too large", "not the first"]
)
def test_a_jump_that_is_likely_a_spike_moves_no_forecast(rng, spikes):
    y = rng.normal(size=COUNT).cumsum()
    y[list(spikes)] += list(spikes.values())
    assert Forecaster(1).update(y).prediction[1300] == pytest.approx(y[1299], abs=1)


def test_a_forecast_from_a_doubtful_sample_is_the_same_sample_by_sample(rng):
    y = rng.normal(size=300).cumsum() + 10 * (STEPS[:300] == 290)
    whole = Forecaster([0, 1, 4]).update(y).prediction
    forecaster = Forecaster([0, 1, 4])
    singly = [forecaster.update(sample[None]).prediction[0] for sample in y]
    np.testing.assert_array_equal(singly, whole)
    assert whole[290, 1] - y[289] > 5 > whole[290, 0] - y[289]


def test_a_step_among_the_first_samples_is_not_taken_back(rng):
    y = 10 * (STEPS[:60] >= 16) + 0.1 * rng.normal(size=60)
    np.testing.assert_allclose(Forecaster(1).update(y).prediction[30:], 10, atol=1)


def test_a_ragged_burst_on_one_side_is_no_step(rng):
    y = rng.normal(size=600)
    y[400:420] += 500 * rng.uniform(1, 2, 20)
    status = Forecaster(1).update(y).status
    assert np.flatnonzero(status & Status.OUTLIER).tolist() == [*range(400, 420)]


def test_a_stream_without_noise_has_no_outliers():
    y = np.resize([-0.83, -0.11, 0.58, -0.48, -0.12], COUNT)
    assert not (Forecaster(1).update(y).status & Status.OUTLIER).any()


def test_a_spike_on_a_constant_is_not_taken_to_last():
    y = 5 + 1.0 * (STEPS == 296) + 1.5 * (STEPS == 399)
    np.testing.assert_allclose(Forecaster(1).update(y).prediction, 5, atol=0.1)


def test_steps_in_quick_succession_are_no_burst(rng):
    y = 10 * (STEPS >= 600) + 30 * (STEPS >= 607) + 0.1 * rng.normal(size=COUNT)
    forecaster = Forecaster(1)
    assert forecaster.update(y).prediction[613] == pytest.approx(40, rel=0.1)
    assert forecaster.rejected <= 13


def test_a_real_flow_with_shutdowns_is_forecast_as_well_as_by_holding():
    datasets = pytest.importorskip("river.datasets")
    y = np.array([flow for _, flow in datasets.WaterFlow()])
    forecaster = Forecaster(1)
    assert rms(forecaster.update(y).prediction, y, 1, 50) < 1.05 * rms(y, y, 1, 50)
    assert not len(forecaster.periods)


@pytest.mark.parametrize(
    ("shares", "late"),
    [([0.04, 0.4, 1, 1], 1), ([0.25, 0.5, 0.75, 1], 2), ([1, 1, 1, 1], 2)],
    ids=["gentle", "ramp", "abrupt"],
)
def test_a_first_shutdown_is_believed_by_its_shape_and_the_next_at_once(rng, shares, late):
    y = 100 + 0.2 * rng.normal(size=COUNT)
    for start in (400, 900):
        y[start : start + 9] -= 80 * np.array([*shares, 1, 1, 1, 1, 1])
    estimates = Forecaster(1).update(y)
    assert np.flatnonzero(estimates.status & Status.OUTLIER).tolist() == [*range(400, 400 + late)]
    np.testing.assert_allclose(estimates.prediction[[406, 904]], 20, atol=8)


@pytest.mark.parametrize(("value", "believed"), [(0, True), (65535, False), (-32768, False)])
def test_a_reading_that_stays_at_zero_is_switched_off_and_no_fill_value(rng, value, believed):
    y = 100 + rng.normal(size=600)
    y[300:] = value
    made = Forecaster(1).update(y).prediction[320:]
    np.testing.assert_allclose(made, 0 if believed else 100, atol=5)


@pytest.mark.parametrize("start", [[80, 2500, 20000], [1900, 3400, 5800]])
def test_a_burst_that_happens_to_grow_is_no_ramp(rng, start):
    y = rng.normal(size=600).cumsum()
    y[400:406] += [*start, -3700, 4500, -7000]
    status = Forecaster(1).update(y).status
    assert np.flatnonzero(status & Status.OUTLIER).tolist() == [*range(400, 406)]


def test_pulses_are_not_taken_to_last(rng):
    beats = np.isin(np.arange(4000), rng.integers(70, 110, 50).cumsum())
    pulse = np.exp(-((np.arange(-8, 9) / 2) ** 2))
    y = np.convolve(beats, pulse, "same") + 0.01 * rng.normal(size=4000)
    assert rms(Forecaster(4).update(y).prediction, y, 4, 1000) < 1.05 * y.std()


def test_rare_events_among_zeros_are_kept(rng):
    y = (rng.random(COUNT) < 0.05) * rng.exponential(5, COUNT)
    assert not (Forecaster(1, 256).update(y).status[400:] & Status.OUTLIER).any()


@pytest.mark.parametrize("signal", SIGNALS)
def test_clean_data_lose_nothing(rng, signal):
    y = SIGNALS[signal](rng)
    kept = Forecaster(2, 128, outliers="keep").update(y)
    np.testing.assert_array_equal(Forecaster(2, 128).update(y).prediction, kept.prediction)


def test_bursts_in_quick_succession_are_no_step(rng):
    bad = np.isin(STEPS // 10, [50, 52])
    y = SIGNALS["tone"](rng) + 30 * bad
    np.testing.assert_array_equal(Forecaster(1).update(y).status & Status.OUTLIER > 0, bad)


@pytest.mark.parametrize("kind", ["lost", "at random", "a pause"])
def test_uneven_times_make_no_outliers(rng, kind):
    steps = {
        "lost": rng.geometric(0.7, 600),
        "at random": rng.exponential(size=600),
        "a pause": 1 + 200 * (STEPS[:600] == 400),
    }
    times = np.cumsum(steps[kind])
    channel = MimoChannel(1, 6, doppler=0.06, snr_db=20)
    forecaster = Forecaster(1, 64)
    forecaster.update(channel.at(times) + channel.noise(0, 600), times=times)
    assert forecaster.rejected == 0


@pytest.mark.parametrize("gain", [0, 4])
def test_a_bad_packet_is_rejected_in_its_faded_channels_too(gain):
    y = MimoChannel(2, 12, snr_db=20).samples(0, 300)
    y[250] *= gain
    forecaster = Forecaster(1, 64)
    assert (forecaster.update(y).status[250] & Status.OUTLIER).all()
    assert forecaster.rejected == 24


def test_a_step_into_a_livelier_place_is_believed_by_its_sixth_sample(rng):
    y = -16 + 0.01 * rng.normal(size=900)
    y[800] += 8
    y[801:] += 29 + 0.5 * rng.normal(size=99).cumsum()
    estimates = Forecaster(1).update(y)
    assert np.flatnonzero(estimates.status & Status.OUTLIER).tolist() == [*range(800, 805)]
    np.testing.assert_allclose(estimates.prediction[805:815], y[806:816], atol=3)


def test_two_long_bursts_close_together_are_no_onset(rng):
    bad = np.isin(STEPS // 20, [30, 32])
    y = rng.normal(size=COUNT) + 100 * bad * rng.choice([-1, 1], COUNT) * rng.uniform(1, 2, COUNT)
    np.testing.assert_array_equal(Forecaster(1).update(y).status & Status.OUTLIER > 0, bad)


def test_an_unknown_fill_value_in_a_coarse_reading_is_no_step(rng):
    y = np.round(50 + 0.3 * rng.normal(size=600))
    y[398:400] = 50
    y[400:425] = -7999
    np.testing.assert_allclose(Forecaster(1).update(y).prediction[100:], 50, atol=2)


def test_a_burst_far_beyond_the_events_among_zeros_is_rejected(rng):
    y = 0.1 * (STEPS == 150) + 1.0 * (STEPS == 420)
    y[900:906] = 300 * rng.uniform(1, 2, 6) * [1, -1, -1, 1, -1, 1]
    assert np.abs(Forecaster(1).update(y).prediction[800:]).max() < 1


def test_great_spikes_cast_no_doubt_on_a_streams_steps(rng):
    edges = np.arange(100, COUNT, 90) + rng.integers(30, size=16)
    y = 10 * (np.searchsorted(edges, STEPS, "right") % 2) + 0.05 * rng.normal(size=COUNT)
    spikes = np.add.outer(edges[5:-1], [15, 30, 45]).ravel()
    y[spikes] += 1000 * rng.choice([-1, 1], len(spikes))
    flagged = np.flatnonzero(Forecaster(1).update(y).status & Status.OUTLIER)
    np.testing.assert_array_equal(flagged[flagged >= spikes[0]], spikes)


def test_a_spike_does_not_hide_the_ramp_that_follows_it(rng):
    y = 100 + 0.2 * rng.normal(size=600)
    y[401:] -= np.minimum(1.5 * 2.0 ** np.arange(199), 80)
    y[400] += 5000
    status = Forecaster(1).update(y).status
    assert np.flatnonzero(status & Status.OUTLIER).tolist() == [400, 401]


@pytest.mark.parametrize("lag", [2, 4, 8])
def test_a_step_through_a_lag_is_believed_by_its_fifth_sample(rng, lag):
    y = 1 - np.exp(-np.maximum(STEPS[:600] - 400, 0) / lag) + 0.001 * rng.normal(size=600)
    estimates = Forecaster(1).update(y)
    assert np.flatnonzero(estimates.status & Status.OUTLIER).tolist() == [*range(401, 405)]
    np.testing.assert_allclose(estimates.prediction[405:440], y[406:441], atol=0.2)


@pytest.mark.parametrize("onset", [0, 600])
def test_a_fast_train_of_pulses_is_believed_by_its_fifth(rng, onset):
    pulses = onset + np.arange(2, 200, 6)
    y = 0.002 * rng.normal(size=onset + 200)
    y[pulses] += 1
    forecaster = Forecaster(1)
    status = forecaster.update(y).status
    assert not np.any(status[pulses[4] :] & Status.OUTLIER)
    assert forecaster.rejected <= 4
