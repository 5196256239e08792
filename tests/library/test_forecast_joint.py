import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.accuracy import channels as scenes
from benchmarks.accuracy.channels import decibels
from reference import gaussian
from streamreg import Estimates, Forecaster, Status
from streamreg.forecast.ensemble import Ensemble
from streamreg.forecast.phase import aligned
from streamreg.forecast.plan import ForecastPlan
from streamreg.forecast.regrid import Regrid
from streamreg.forecast.subspace import fit_subspace
from streamreg.forecast.vector import LAGS, fit_vector, run_vector
from streamreg.simulate import FadingChannel, MimoChannel

COUNT = 700
CHANNEL = MimoChannel(2, 12, clusters=5, rays=1, seed=3)
PACKETS = CHANNEL.samples(0, COUNT)
FLAT = PACKETS.reshape(COUNT, -1)
TRUTH = CHANNEL.signal(4, COUNT).reshape(COUNT, -1)


def error(made, truth=TRUTH):
    return decibels((made.reshape(truth.shape) - truth)[400:])


@pytest.fixture(scope="module")
def together():
    return Forecaster(4, 256).update(FLAT)


def test_related_channels_gain_and_their_intervals_cover(together):
    apart = Forecaster(4, 256, joint=False).update(FLAT)
    assert error(together.prediction) < error(apart.prediction) - 3
    misses = np.abs(together.prediction[400:-4] - FLAT[404:])
    assert 0.93 < np.mean(misses < 1.731 * together.prediction_std[400:-4]) < 0.97
    assert 3 <= np.median(together.rank[-1]) <= 6
    assert apart.rank is None


def test_arrays_keep_their_axes_and_cost_follows_the_rank(together):
    forecaster = Forecaster([4], 256)
    estimates = forecaster.update(PACKETS)
    assert estimates.prediction.shape == (COUNT, 2, 12, 1)
    assert estimates.status.shape == (COUNT, 2, 12)
    assert_array_equal(estimates.prediction.reshape(FLAT.shape), together.prediction)
    assert_array_equal(forecaster.running_error, estimates.running_error[-1])
    assert forecaster.joint_weight.shape == (2, 12, 1)
    assert forecaster.rank == len(forecaster.component_powers) == estimates.rank.max(axis=1)[-1, 0]
    assert forecaster._engine.separate.fitted.sum() <= 6
    assert len(estimates.to_frame()) == FLAT.size


def test_each_channel_may_have_its_own_unit(together, rng):
    units = 10 ** rng.uniform(-8, 8, 24)
    made = Forecaster(4, 256).update(FLAT * units).prediction
    assert error(made / units) == pytest.approx(error(together.prediction), abs=0.1)


def test_unrelated_channels_lose_nothing():
    links = [FadingChannel(snr_db=10, seed=seed) for seed in range(10)]
    y = np.column_stack([link.samples(0, COUNT) for link in links])
    truth = np.column_stack([link.signal(4, COUNT) for link in links])
    made = [Forecaster(4, 256, joint=joint).update(y).prediction for joint in ("auto", False)]
    assert error(made[0], truth) < error(made[1], truth) + 0.2


def test_missing_samples_and_a_dead_channel_do_not_stop_the_others(together, rng):
    y = np.where(rng.random(FLAT.shape) < 0.1, np.nan, FLAT)
    y[:, 0] = np.nan
    estimates = Forecaster(4, 256).update(y)
    assert (estimates.status[:, 0] & Status.EMPTY).all()
    assert np.isfinite(estimates.prediction[20:, 1:]).all()
    assert error(estimates.prediction) < error(together.prediction) + 1.5


def test_a_step_in_one_channel_does_not_reach_the_others(together):
    y = FLAT.copy()
    y[450:, 5] += 1000
    made = np.delete(Forecaster(4, 256).update(y).prediction, 5, axis=1)
    assert error(made, np.delete(TRUTH, 5, axis=1)) < error(together.prediction) + 3


def test_the_subspace_follows_a_new_channel(together):
    earlier = MimoChannel(2, 12, seed=4).samples(0, 512).reshape(512, -1)
    made = Forecaster(4, 256).update(np.vstack([earlier, FLAT])).prediction[512:]
    assert error(made) < error(together.prediction) + 1


def test_gappy_components_are_those_of_the_conditional_mean(rng):
    subspace = fit_subspace(FLAT[:256], real=False)
    values = subspace.whitened(FLAT[300:301])[0]
    known = rng.random(24) < 0.6
    basis = subspace.basis
    covariance = (basis.conj() * subspace.powers) @ basis.T + np.eye(24)
    filled = covariance[:, known] @ np.linalg.solve(covariance[known][:, known], values[known])
    assert_allclose(subspace.solve(np.where(known, values, np.nan)[None])[0], filled @ basis)


def test_the_vector_autoregression_finds_one_component_in_anothers_past(rng):
    leader = np.convolve(gaussian(rng, 1000), np.hanning(12), "same") * 100
    components = np.column_stack([leader, np.roll(leader, 6)]) + gaussian(rng, 1000, 2)
    made = run_vector(fit_vector(components[:800], np.array([4]), real=False), components)
    misses = made[800:-4, 0] - components[800 + LAGS + 3 :]
    assert np.abs(misses[:, 1]).mean() < np.abs(misses[:, 0]).mean() / 2


@pytest.mark.parametrize("file", ["a_30", "c_60"])
def test_3gpp_channels(data, file):
    clean = np.load(data / "mimo" / f"cdl_{file}kmh.npy")
    made = Forecaster(8).update(scenes.with_noise(clean, seed=11)).prediction
    assert decibels(made[1024:-8] - clean[1032:]) < {"a_30": -22.5, "c_60": -13.5}[file]


@pytest.mark.parametrize("shape", [(1, 1), (2, 6)])
def test_jitter_in_the_times_costs_little(shape):
    channel = MimoChannel(*shape, clusters=4, rays=1, snr_db=20, seed=8)
    assert scenes.jitter_loss(channel, seed=8, count=900) < 3


@pytest.mark.parametrize("channel", [scenes.wide_band, scenes.dense])
def test_jitter_costs_little_over_a_wide_band(channel):
    assert scenes.jitter_loss(channel(seed=8), seed=8) < 3


def test_a_dense_spectrum_is_kriged_alike_after_restoring():
    times = np.cumsum(np.random.default_rng(0).uniform(0.7, 1.3, 700))
    y = scenes.dense(seed=8).at(times)[:, 0, 0]
    forecaster = Forecaster(2, 64)
    forecaster.update(y[:600], times=times[:600])
    restored = Forecaster.from_state(forecaster.get_state())
    made = [each.update(y[600:], times=times[600:]).prediction for each in (forecaster, restored)]
    np.testing.assert_array_equal(*made)


@pytest.mark.parametrize("real", [False, True])
def test_kriging_finds_tones_between_their_samples(rng, real):
    def tones(times):
        values = np.exp(2j * np.pi * times[..., None] * [0.31, -0.12, 0.2]).sum(axis=-1)
        return values.real if real else values

    plan = ForecastPlan(64, np.arange(1, 4), real, 0)
    even = Ensemble(plan, 1)
    times = np.arange(900) + rng.uniform(-0.3, 0.3, 900)
    packets = tones(times) + 1e-3 * gaussian(rng, 900, real=real)
    Regrid(plan, np.array([1]), 1, even).run(packets[:, None] + 0j, times)
    assert_allclose(even.recent(64)[:, 0], tones(np.arange(836, 900)), atol=0.02)


def test_even_times_give_what_no_times_give():
    y = FLAT[:300, 0]
    timed = Forecaster(3, 64, sample_rate=8).update(y, times=5 + np.arange(300) / 8)
    assert_allclose(timed.prediction, Forecaster(3, 64).update(y).prediction, atol=1e-9)


@pytest.mark.parametrize("real", [False, True])
def test_uneven_times_with_pauses_can_be_cut_and_restored(rng, real):
    steps = rng.exponential(size=400)
    steps[[100, 200, 300]] = 12, 150, 1e9
    times = np.cumsum(steps)
    y = CHANNEL.at(times)[:, 0, :3] + CHANNEL.noise(0, 400)[:, 0, :3]
    y = np.where(rng.random(y.shape) < 0.02, np.nan, y.real if real else y)
    whole = Forecaster([1, 5], 64, hop=2).update(y, times=times)
    forecaster = Forecaster([1, 5], 64, hop=2)
    parts = []
    for rows in np.split(np.arange(400), [1, 20, 100, 101, 250, 300]):
        parts.append(forecaster.update(y[rows], times=times[rows]))
        forecaster = Forecaster.from_state(forecaster.get_state())
    assert_array_equal(whole.time, times[1::2])
    assert_allclose(Estimates.concatenate(parts).prediction, whole.prediction, atol=1e-6)
    assert np.isfinite(whole.prediction[-30:]).all()


@pytest.mark.parametrize("step", [0.01, 60])
def test_times_that_belie_the_sample_rate_are_refused(step):
    with pytest.raises(ValueError, match=f"about {step} apart, but sample_rate is 1"):
        Forecaster(1).update(np.ones(50), times=step * np.arange(50))


@pytest.mark.parametrize(("align", "slope"), [("phase", 0), ("slope", 0.2)])
def test_a_receivers_random_phase_is_removed(together, align, slope):
    received = scenes.scrambled(PACKETS, seed=1, slope=slope)
    made = Forecaster(4, 256, align=align).update(received).prediction
    matched = aligned(made, TRUTH.reshape(PACKETS.shape), slope=bool(slope))
    assert error(matched) < error(together.prediction) + 5
    flat = Forecaster(4, 256, align=align, subcarriers=12).update(received[:99].reshape(99, -1))
    assert_array_equal(flat.prediction, made[:99].reshape(99, -1))


def test_real_wifi_is_forecast_through_a_random_phase(data):
    errors = scenes.wifi_errors("walk_1597159688", seed=1)
    assert errors["together"] < min(errors["holding"], errors["apart"] + 0.2)
    assert errors["scrambled and aligned"] < errors["holding"]


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"align": "phase"}, np.ones((5, 4)), "complex samples of several"),
        ({"align": "slope", "subcarriers": 3}, np.ones((5, 4), complex), "must divide the 4"),
        ({"joint": False}, np.ones((1, 16384)), r"2 GiB, which holds [\d,]+ channels"),
        ({"horizon": list(range(60000, 60200))}, np.ones(1), "2 GiB"),
    ],
)
def test_a_stream_that_does_not_suit_is_refused(settings, y, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(**{"horizon": 1, **settings}).update(y)


def test_forecasts_do_not_falter_when_channels_give_up_their_own_models():
    channel = MimoChannel(2, 6, clusters=4, rays=1, snr_db=20, seed=8)
    made = Forecaster(8).update(channel.samples(0, 900)).prediction
    assert decibels((made - channel.signal(8, 900))[500:]) < -30


@pytest.mark.parametrize("lost", [0.05, 0.2])
def test_lost_packets_cost_little(rng, together, lost):
    gappy = np.where(rng.random((COUNT, 1)) < lost, np.nan, FLAT)
    assert error(Forecaster(4, 256).update(gappy).prediction) < error(together.prediction) + 2


@pytest.mark.parametrize("pause", [0, 5000])
def test_many_channels_soon_match_a_least_squares_predictor_of_them_all(pause):
    channel = MimoChannel(4, 12, snr_db=30, seed=1)
    forecaster = Forecaster(4)
    forecaster.update(channel.samples(0, 300 * bool(pause)))
    packets = channel.samples(pause, 200).reshape(200, -1)
    truth = channel.signal(pause + 4, 200).reshape(200, -1)[64:]
    made = forecaster.update(packets.reshape(200, 4, 12), index=pause).prediction[-136:]
    lagged = np.lib.stride_tricks.sliding_window_view(packets, 16, axis=0)
    taps = np.linalg.lstsq(lagged[:45].reshape(-1, 16), packets[19:64].ravel())[0]
    assert decibels(made.reshape(truth.shape) - truth) < decibels(lagged[-136:] @ taps - truth) + 1


def test_intervals_cover_packets_that_come_in_bursts():
    steps = np.arange(1200)
    times = steps // 4 * 4 + steps % 4 * 0.1
    packets = CHANNEL.at(times) + CHANNEL.noise(0, 1200)
    found = Forecaster(4, 256).update(packets, times=times)
    misses = np.abs(found.prediction[:-4] - packets[4:]) / found.prediction_std[:-4]
    assert 0.92 < np.mean(misses[600:] < 1.731) < 0.98


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("spacing", [2, 4])
def test_a_channel_that_is_sounded_at_intervals_is_forecast_between_them(rng, real, spacing):
    steps = np.arange(905)
    tones = np.exp(0.13j * steps) + 0.7 * np.exp(-0.08j * steps)
    tones = tones.real if real else tones
    sounded = np.where(steps % spacing, np.nan, tones + 0.1 * gaussian(rng, 905, real=real))
    made = Forecaster(5, 512).update(sounded[:900]).prediction
    assert decibels((made - tones[5:])[600:]) < -20
