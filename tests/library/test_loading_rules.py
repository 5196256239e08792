import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.signal import hilbert, lfilter
from scipy.special import gammaln, softmax
from sklearn.covariance import ledoit_wolf_shrinkage

import reference
from reference import decibels, gaussian
from snapshots import both_kinds, coloured
from streamreg import Beamformer, Status, steering
from streamreg.arrays import beamform
from streamreg.selection.loading import RULES, evidence
from streamreg.selection.loading.sample import Sample
from streamreg.simulate import LineInterference, StapClutter
from streamreg.training import factor_snapshots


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
    sample = Sample(factor_snapshots(Z)[0])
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


BARE = {"sensors": 32, "frequencies": [], "powers_db": [], "target_frequency": 0.05}
SCENES = {
    "stap": (StapClutter(seed=5), [16, 32, 64]),
    "jammed": (StapClutter(target_doppler=0.15, jammer_db=30, seed=5), [24]),
    "interferers": (LineInterference(seed=5), [4, 16, 64]),
    "correlated": (LineInterference(**BARE, correlation=0.9, seed=5), [8, 32]),
    "white": (LineInterference(**BARE, seed=5), [8, 32]),
}


def excess_over_the_best_loading(sets, a, loss):
    loadings = np.geomspace(1e-1, 1e6, 15)
    fixed = [
        loss(k, np.array([reference.beam_weights(Z, a, x) for x in loadings]))
        for k, Z in enumerate(sets)
    ]
    tuned = [loss(k, fit(Z, a).weights) for k, Z in enumerate(sets)]
    return np.mean(tuned) - np.mean(fixed, axis=0).min()


@pytest.mark.parametrize("name", SCENES)
def test_auto_is_within_a_decibel_of_the_best_loading(name):
    scene, counts = SCENES[name]
    for count in counts:
        sets = scene.samples(0, 60 * count).reshape(60, count, -1)
        excess = excess_over_the_best_loading(
            sets, scene.steering, lambda _, w: -decibels(scene.sinr_loss(w))
        )
        assert excess < 1


def test_auto_holds_when_neighbouring_snapshots_are_correlated():
    scene = LineInterference(seed=1)
    series = lfilter([0.19**0.5], [1, -0.9], scene.samples(0, 41 * 48), axis=0)
    sets = series.reshape(41, 48, -1)[1:]
    excess = excess_over_the_best_loading(
        sets, scene.steering, lambda _, w: -decibels(scene.sinr_loss(w))
    )
    assert excess < 1


@pytest.mark.parametrize("count", [24, 48, 96, 192])
@pytest.mark.parametrize("frequency", [0, 0.2])
def test_auto_holds_on_geophone_noise(data, count, frequency):
    noise = hilbert(
        np.load(data / "geophone_array" / "wghs_shot11.npy")[:500].astype(float), axis=0
    )
    starts = np.linspace(0, 400 - count, 30).astype(int)

    def loss(k, weights):
        later = noise[starts[k] + count :][:200]
        return decibels(np.mean(np.abs(weights.conj() @ later.T) ** 2, axis=-1))

    sets = [noise[start : start + count] for start in starts]
    assert excess_over_the_best_loading(sets, steering.phase_ramp(24, frequency), loss) < 1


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


def test_sparing_clutter_next_to_a_slow_target_is_flagged_and_can_be_turned_off():
    radar = StapClutter(target_doppler=0.02)
    Z = radar.samples(0, 128)
    assert fit(Z, radar.steering).status & Status.MISFIT
    trusting = fit(Z, radar.steering, mismatch=0)
    assert trusting.status == Status.OK
    assert decibels(radar.sinr_loss(trusting.weights)) > -2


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
)
@pytest.mark.parametrize("seed", range(8))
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
