import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, softmax
from sklearn.covariance import ledoit_wolf_shrinkage

import reference
from benchmarks.accuracy import loading as study
from reference import decibels, gaussian
from snapshots import both_kinds, coloured
from streamreg import Beamformer, Status, beamform, steering
from streamreg.arrays.loading import evidence
from streamreg.arrays.loading.sample import Sample
from streamreg.arrays.settings import RULES
from streamreg.arrays.training import Training
from streamreg.simulate import LineInterference, StapClutter


def fit(Z, a, *arguments, **settings):
    return beamform(Z[0], a, Z, *arguments, **settings)


def log_evidence(Z, loading, a=None, y=None):
    """Under the Wishart prior, at its best ν."""
    (M, N), half = Z.shape, 1.0 if np.iscomplexobj(Z) else 0.5
    gamma = M * loading
    if y is not None:
        Z = np.vstack([Z, y - a * np.vdot(reference.beam_weights(Z, a, loading), y)])
    log_det = np.linalg.slogdet(Z.T @ Z.conj() + gamma * np.eye(N))[1]

    def cost(log_excess):
        nu = N - 1 + np.exp(log_excess) - np.arange(N)
        gammas = gammaln(half * (nu + len(Z))) - gammaln(half * nu)
        return half * ((nu[0] + len(Z)) * log_det - N * nu[0] * np.log(gamma)) - gammas.sum()

    return -minimize_scalar(
        cost, bounds=np.log([1e-3, 1e3 * (N + M)]), options={"xatol": 1e-10}
    ).fun


@both_kinds
@pytest.mark.parametrize("count", [7, 12, 30])
def test_loo_minimises_the_power_of_refits(rng, real, count):
    Z, a = coloured(rng, count, 10, real), gaussian(rng, 10, real=real)
    best = reference.minimise(lambda x: reference.held_out_power(Z, a, x), 1e-7, 1e7)
    found = fit(Z, a, "loo")
    power = reference.held_out_power(Z, a, max(found.loading, 1e-7))
    assert power == pytest.approx(reference.held_out_power(Z, a, best), rel=1e-5)
    assert found.noise_variance == pytest.approx(power / count, rel=1e-5)


@both_kinds
@pytest.mark.parametrize("count", [8, 12, 40])
def test_kfold_minimises_the_power_of_refits_without_each_quarter(rng, real, count):
    Z, a = coloured(rng, count, 10, real), gaussian(rng, 10, real=real)

    def power(loading):
        quarters = np.split(np.arange(count), 4)
        refits = (reference.beam_weights(np.delete(Z, q, 0), a, loading) for q in quarters)
        return sum(
            np.linalg.norm(Z[q] @ w.conj()) ** 2 for q, w in zip(quarters, refits, strict=True)
        )

    best = reference.minimise(power, 1e-7, 1e7)
    assert power(max(fit(Z, a, "kfold").loading, 1e-7)) == pytest.approx(power(best), rel=1e-5)


@both_kinds
@pytest.mark.parametrize("use_test", [False, True])
@pytest.mark.parametrize("count", [6, 10, 30])
def test_ml_maximises_the_evidence(rng, real, count, use_test):
    (y, *Z), a = coloured(rng, count + 1, 10, real), gaussian(rng, 10, real=real)
    Z, y = np.array(Z), y + 1e4 * a
    test = (a, y) if use_test else ()
    best = reference.minimise(lambda x: -log_evidence(Z, x, *test), 1e-6, 1e4, 60)
    found = beamform(y, a, Z, "ml", use_test=use_test)
    assert found.loading == pytest.approx(best, rel=1e-4)
    assert found.amplitudes == pytest.approx(np.vdot(reference.beam_weights(Z, a, best), y))


@both_kinds
def test_the_evidence_equals_its_integral_over_all_covariances(rng, real):
    Z, half = gaussian(rng, 3, 2, real=real), 0.5 if real else 1.0
    # Q⁻¹ = L L^H with L = [[p, 0], [c, q]], on a grid in log p, log q and the parts of c.
    logs, parts = np.linspace(-4.5, 2.2, 42), np.linspace(-5, 5, 41)
    p, q, x, y = np.ix_(np.exp(logs), np.exp(logs), parts, [0] if real else parts)
    c = x + 1j * y
    jacobian = p**3 * q**2 if real else p**4 * q**2
    energy = sum(abs(p * z[0] + c.conj() * z[1]) ** 2 + abs(q * z[1]) ** 2 for z in Z)
    likelihood = (p * q) ** (2 * half * 3) * np.exp(-half * energy)
    sample = Sample(Training.of(Z).svd)
    for gamma, nu in [(1.5, 5.0), (3.0, 6.5)]:
        power = nu - 3 if real else 2 * (nu - 2)
        prior = jacobian * (p * q) ** power * np.exp(-half * gamma * (p**2 + q**2 + abs(c) ** 2))
        integral = np.log((prior * likelihood).sum() / prior.sum())
        closed = evidence.log_evidence(
            evidence.evidence_of(sample), gamma / sample.scale**2, nu - 1
        )
        constant = -half * Z.size * np.log(half * sample.scale**2)
        assert closed + constant == pytest.approx(integral, abs=1e-4)


@both_kinds
@pytest.mark.parametrize("count", [6, 30])
def test_bayes_averages_the_weights_over_the_posterior(rng, real, count):
    Z, a = coloured(rng, count, 8, real), gaussian(rng, 8, real=real)
    loadings = np.geomspace(1e-6, 1e7, 200)
    mass = softmax([log_evidence(Z, loading) for loading in loadings])
    expected = mass @ np.array([reference.beam_weights(Z, a, loading) for loading in loadings])
    assert_allclose(fit(Z, a, "bayes").weights, expected, atol=1e-4)


def shrinkage_of(Z, rule):
    loading = fit(Z, np.ones(Z.shape[1]), rule).loading
    return loading / (loading + np.mean(np.abs(Z) ** 2))


@pytest.mark.parametrize("count", [6, 30])
def test_ledoit_wolf_equals_its_definition(rng, count):
    Z = coloured(rng, count, 8, real=True)
    expected = ledoit_wolf_shrinkage(Z, assume_centered=True)
    assert shrinkage_of(Z, "ledoit_wolf") == pytest.approx(expected)
    Z = coloured(rng, count, 8)
    S = reference.covariance(Z)
    error = sum(np.linalg.norm(np.outer(z, z.conj()) - S) ** 2 for z in Z) / count**2
    distance = np.linalg.norm(S - np.trace(S) / 8 * np.eye(8)) ** 2
    assert shrinkage_of(Z, "ledoit_wolf") == pytest.approx(error / distance)


@both_kinds
def test_oas_is_the_fixed_point_of_the_oracle_shrinkage(rng, real):
    Z, (M, N) = coloured(rng, 12, 8, real), (12, 8)
    S, rho = reference.covariance(Z), 0.0
    t = np.trace(S).real
    for _ in range(500):
        cross = np.trace(((1 - rho) * S + rho * t / N * np.eye(N)) @ S).real
        # The expectations of tr S² and tr² S for Gaussian data.
        square, trace2 = (1 + real / M) * cross + t**2 / M, t**2 + (1 + real) * cross / M
        rho = (square - trace2 / N - cross + t**2 / N) / (square - trace2 / N)
    assert shrinkage_of(Z, "oas") == pytest.approx(rho)


@pytest.mark.parametrize("count", [8, 12, 32])
def test_unloaded_weights_have_the_known_mean_loss(count):
    scene = LineInterference(sensors=8, seed=count)
    sets = scene.samples(0, 1000 * count).reshape(1000, count, 8)
    ratios = scene.sinr_loss(np.array([fit(Z, scene.steering, 0).weights for Z in sets]))
    assert ratios.mean() == pytest.approx((count - 8 + 2) / (count + 1), abs=0.015)


@pytest.mark.parametrize(
    ("name", "counts", "lag_1"),
    [
        ("8 × 8 STAP", [16, 32, 64], 0),
        ("STAP with a jammer", [24], 0),
        ("STAP with a jammer", [32], 0.9),
        ("16 sensors and 3 interferers", [4, 16, 64], 0),
        ("16 sensors and 3 interferers", [48], 0.9),
        ("32 sensors in correlated noise", [8, 32], 0),
        ("32 sensors in white noise", [8, 32], 0),
    ],
)
def test_auto_is_within_a_decibel_of_the_best_loading(name, counts, lag_1):
    scene = study.scene_named(name, seed=5)
    for count in counts:
        trials = study.simulated_trials(scene, study.training_sets(scene, count, 60, lag_1))
        assert study.excess(trials, scene.steering) < 1


@pytest.mark.parametrize("count", study.GEOPHONE_COUNTS)
@pytest.mark.usefixtures("data")
def test_auto_holds_on_geophone_noise(count):
    excess = study.excess(study.geophone_trials(count, 30), study.GEOPHONE_TARGETS)
    assert max(excess.mean(), excess[10], excess[14]) < 1


@pytest.mark.parametrize("count", [8, 32, 128, 1000])
@pytest.mark.parametrize("jammer_angle", [-50, 16, 30])
def test_the_default_spares_a_target_in_the_training(rng, count, jammer_angle):
    target, jammer = steering.line(10, [1, jammer_angle])
    gains = []
    for _ in range(20):
        Z = gaussian(rng, count, 2) * [10**0.5, 100] @ [target, jammer] + gaussian(rng, count, 10)
        beam = Beamformer(steering.line(10, 0), window=count)
        beam.train(Z)
        gains.append(np.abs(beam.estimate([target, jammer])) ** 2)
    kept, leaked = decibels(np.mean(gains, axis=0))
    assert kept > -2
    assert leaked < -30  # which leaves the jammer no stronger than the target
    if count > 100:
        assert beam.status & Status.MISFIT
        trusting = fit(Z, steering.line(10, 0), mismatch=0).weights
        assert decibels(abs(np.vdot(trusting, target)) ** 2) < -6


def test_protection_still_nulls_a_jammer_in_the_main_lobe(rng):
    a, jammer = steering.line(10, [0, 4])
    Z = 100 * gaussian(rng, 100, 1) * jammer + gaussian(rng, 100, 10)
    assert decibels(abs(np.vdot(fit(Z, a).weights, jammer)) ** 2) < -45


@pytest.mark.parametrize("doppler", [0.005, 0.02, 0.03, 0.05])
@pytest.mark.parametrize(("antennas", "pulses", "count"), [(8, 8, 32), (8, 8, 128), (4, 6, 48)])
def test_the_default_cancels_the_clutter_beside_a_slow_target(antennas, pulses, count, doppler):
    radar = StapClutter(antennas, pulses, target_doppler=doppler, seed=2)
    trials = study.simulated_trials(radar, study.training_sets(radar, count, 20))
    assert study.excess(trials, radar.steering) < 1


def test_the_default_spares_a_target_beside_clutter_and_a_number_spares_it_in_a_crowd(rng):
    radar, echo = StapClutter(), steering.space_time(8, 8, 1, 0.254)
    for amplitude, mismatch in (3, "auto"), (300, "auto"), (30, 0.1):
        Z = radar.samples(0, 128) + amplitude * gaussian(rng, 128, 1) * echo
        found = beamform(echo, radar.steering, Z, mismatch=mismatch)
        assert found.status & Status.MISFIT
        assert decibels(abs(found.amplitudes) ** 2) > -2


@pytest.mark.parametrize("rule", [*RULES, 0, 0.1])
def test_a_dead_sensor_gets_no_weight(rng, rule):
    Z, a = coloured(rng, 30, 6), gaussian(rng, 6)
    Z[:, 2] *= 1e-5 if rule in RULES else 0
    beam = Beamformer(a, 30, rule)
    beam.train(Z)
    assert (beam.dead_sensors, beam.weights[2]) == ([2], 0)
    assert beam.status == beam.status | Status.MISSING | Status.RANK_DEFICIENT
    expected = fit(np.delete(Z, 2, 1), np.delete(a, 2), rule).weights
    assert_allclose(np.delete(beam.weights, 2), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"dead sensors \[2\]"):
        fit(Z, np.eye(6)[2], rule)


@given(
    rule=st.sampled_from(RULES),
    count=st.integers(1, 9),
    sensors=st.integers(1, 6),
    kind=st.sampled_from(["noise", "zeros", "constant", "repeated", "spike", "target"]),
    scale=st.sampled_from([1e-100, 1, 1e100, 1j]),
    joint=st.booleans(),
    seed=st.integers(0, 7),
)
@settings(max_examples=240)
def test_any_training_gives_finite_weights_of_unit_gain(
    seed, rule, count, sensors, kind, scale, joint
):
    assume(kind != "spike" or count > 1)
    rng = np.random.default_rng(seed)
    Z, A = rng.normal(size=(count, sensors)), rng.normal(size=(min(sensors, 2), sensors))
    spike = Z.copy()
    spike[0, 0] = 1e30
    Z = {
        "noise": Z,
        "zeros": 0 * Z,
        "constant": 1 + 0 * Z,
        "repeated": Z[:, :1] + 0 * Z,
        "spike": spike,
        "target": Z[:, :1] * A[0],
    }[kind] * scale
    found = fit(Z, A, rule, joint=joint, false_alarm=0.01)
    gains = found.weights.conj() @ A.T
    assert_allclose(gains if joint else np.diag(np.diag(gains)), np.eye(len(A)), atol=1e-6)
    assert np.isfinite(found.loading).all()
