import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group, unitary_group

import reference
from benchmarks.accuracy.loading import coverage, scene_named, training_sets
from reference import gaussian
from snapshots import both_kinds
from streamreg import Beamformer, Estimates, Status, beamform, beamform_cube, steering
from streamreg.arrays.reference_prior import split_r_hat
from streamreg.simulate import StapClutter


def test_steering_vectors_agree_with_each_other():
    assert_allclose(steering.line(4, 30), [1, 1j, -1, -1j], atol=1e-15)
    along = steering.plane_wave(0.17 * np.arange(4), 1000, 340, bearing=30)
    assert_allclose(along, steering.line(4, 30))
    # From the north, the wave reaches the northern sensor a quarter of a cycle early.
    corner = [[0, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert_allclose(steering.plane_wave(corner, 1, 4, 0), [1, 1j, 1], atol=1e-15)
    assert_allclose(steering.plane_wave(corner, 1, 4, 0, elevation=90), [1, 1, 1j], atol=1e-15)
    expected = np.kron(steering.line(3, 20), np.exp(0.2j * np.pi * np.arange(5)))
    assert_allclose(steering.space_time(3, 5, [[0], [20]], [0.3, 0.1])[1, 1], expected)
    with pytest.raises(ValueError, match="positions"):
        steering.plane_wave(np.ones((2, 5)), 1, 1, 0)


@pytest.mark.parametrize("rule", ["auto", "ml", 0.3])
@pytest.mark.parametrize("count", [5, 20])
def test_a_map_equals_its_steering_vectors_one_by_one(rng, rule, count):
    Z, Y = gaussian(rng, count, 8) * np.arange(1, 9), gaussian(rng, 4, 8)
    grid = steering.space_time(2, 4, [[-20], [10]], [0, 0.1, 0.3])
    whole = beamform(Y, grid, Z, rule)
    for at in np.ndindex(2, 3):
        alone = beamform(Y, grid[at], Z, rule)
        assert_allclose(whole.amplitudes[:, *at], alone.amplitudes, rtol=1e-6)
        assert_allclose(whole.amplitude_std[:, *at], alone.amplitude_std, rtol=1e-6)
        loaded = reference.covariance(Z) + whole.loading[at] * np.eye(8)
        capon = 1 / np.vdot(grid[at], np.linalg.solve(loaded, grid[at])).real
        assert whole.spectrum[at] == pytest.approx(capon - whole.loading[at] / 8, rel=1e-5)


@both_kinds
@pytest.mark.parametrize("rule", ["auto", "oas", 0.3])
@pytest.mark.parametrize("count", [4, 20])
def test_joint_amplitudes_equal_weighted_least_squares(rng, real, rule, count):
    Z, A = gaussian(rng, count, 8, real=real) * np.arange(1, 9), gaussian(rng, 3, 8, real=real)
    y = gaussian(rng, 8, real=real) + [1, -20, 300] @ A
    found = beamform(y, A, Z, rule, joint=True)
    for k, loading in enumerate(found.loading):
        whitened = np.linalg.solve(reference.covariance(Z) + loading * np.eye(8), A.T).conj().T
        expected = np.linalg.solve(whitened @ A.T, whitened @ y)
        assert found.amplitudes[k] == pytest.approx(expected[k], rel=1e-6)
    with pytest.raises(ValueError, match="independent rows"):
        beamform(y, [A[0], 2 * A[0]], Z, joint=True)


@pytest.mark.parametrize(("count", "factor"), [(32, 3), (128, 2)])
def test_intervals_and_false_alarms_hold_in_clutter(count, factor):
    radar = StapClutter(seed=3)
    sets = training_sets(radar, count, 150)
    covered, alarms = coverage(radar, sets)
    assert 0.92 < covered < 0.98
    assert 1e-3 / factor < alarms < 1e-3 * factor
    Y = StapClutter(seed=4).samples(0, 1000) + 3 * radar.steering
    assert beamform(Y, radar.steering, sets[0], false_alarm=1e-3).detected.all()


@pytest.mark.parametrize("count", [32, 128])
@pytest.mark.parametrize("name", ["16 sensors and 3 interferers", "32 sensors in white noise"])
def test_intervals_hold_when_neighbouring_snapshots_are_correlated(name, count):
    scene = scene_named(name, seed=3)
    assert 0.9 < coverage(scene, training_sets(scene, count, 300, lag_1=0.9))[0] < 0.98


@pytest.mark.parametrize("rule", ["auto", 0])
def test_intervals_and_false_alarms_hold_for_real_data(rng, rule):
    mixing, covered, alarms = 100 * rng.normal(size=(6, 6)) + 300 * np.eye(6), [], []
    for _ in range(400):
        Z = rng.normal(size=(220, 6)) @ mixing
        found = beamform(Z[20:], np.ones(6), Z[:20], rule, false_alarm=0.01)
        covered.append(np.abs(found.amplitudes) < 1.96 * found.amplitude_std)
        alarms.append(found.detected)
    assert 0.92 < np.mean(covered) < 0.98
    assert 0.005 < np.mean(alarms) < 0.02


@both_kinds
def test_the_reference_prior_equals_importance_sampling(rng, real):
    Z, a = gaussian(rng, 8, 3, real=real) * [1, 1.5, 0.7], gaussian(rng, 3, real=real)
    y, half = 2 * a + gaussian(rng, 3, real=real), 0.5 if real else 1.0
    # Draw from the posterior of the training alone, and weigh by the test snapshot's likelihood.
    U = (ortho_group if real else unitary_group).rvs(3, 100_000, rng)
    energies = (np.abs(Z.conj() @ U) ** 2).sum(axis=1)
    precision = rng.gamma(half * 8, 1 / (half * energies))
    turned_a, turned_y = a @ U.conj(), y @ U.conj()
    alpha = (precision * np.abs(turned_a) ** 2).sum(axis=1)
    means = (precision * turned_a.conj() * turned_y).sum(axis=1) / alpha
    misfit = (precision * np.abs(turned_y - means[:, None] * turned_a) ** 2).sum(axis=1)
    mass = (precision.prod(axis=1) / alpha / energies.prod(axis=1) ** 8 / np.exp(misfit)) ** half
    mean = np.average(means, weights=mass)
    std = np.average(1 / alpha + np.abs(means - mean) ** 2, weights=mass) ** 0.5

    found = beamform(y, a, Z, "reference")
    assert found.amplitudes == pytest.approx(mean, abs=0.02 * std)
    assert found.amplitude_std == pytest.approx(std, rel=0.02)
    assert found.r_hat < 1.05
    again = [beamform(y, a, Z, "reference", draws=8, seed=seed).amplitudes for seed in (1, 1, 2)]
    assert again[0] == again[1] != again[2]


def test_r_hat_notices_chains_that_disagree(rng):
    draws = rng.normal(size=(200, 8))
    assert split_r_hat(draws) < 1.02 < 1.3 < split_r_hat(draws + np.arange(8))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loading": "reference", "training": np.ones((2, 3))}, "full rank"),
        ({"loading": "reference", "Y": [1j, 0, 0]}, "must be real"),
        ({"use_test": True}, "applies to"),
        ({"false_alarm": 1}, "probability"),
        ({"mismatch": 2}, "below 1"),
        ({"steering": [1, 1]}, "steering has 2"),
        ({"training": np.full((4, 3), np.nan)}, "no snapshot"),
        ({"training": np.empty((0, 3))}, "no snapshot"),
    ],
)
def test_bad_calls_are_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        beamform(**{"Y": np.ones(3), "steering": np.ones(3), "training": np.eye(3), **settings})


@pytest.mark.parametrize(("guard", "hop"), [(0, 1), (5, 4), (30, 16)])
def test_own_past_weights_wait_for_the_guard_however_the_stream_is_cut(rng, guard, hop):
    Y, a = gaussian(rng, 200, 4) * [1, 2, 3, 4], gaussian(rng, 4)
    Y[50, 1] = Y[100:140] = np.nan
    kept, expected = np.r_[:100, 140:200], np.full(200, np.nan, complex)
    for index in kept:
        stop = max(index - guard, 0) // hop * hop
        rows = Y[max(stop - 10, 0) : stop]
        if len(rows := rows[np.isfinite(rows).all(axis=1)]):
            expected[index] = np.vdot(reference.beam_weights(rows, a, 0.5), Y[index])
    for size in (1, 7, 100):
        beam, parts = Beamformer(a, 10, 0.5, hop, guard=guard, false_alarm=0.1), []
        for run in np.split(kept, [100]):
            for block in np.split(run, range(size, len(run), size)):
                parts += [beam.update(Y[block], block[0]), beam.update([])]
                beam = Beamformer.from_state(json.loads(json.dumps(beam.get_state())))
        found = Estimates.concatenate(parts)
        assert_array_equal(found.index, kept)
        assert_allclose(found.amplitudes, expected[kept], rtol=1e-8)
        assert_array_equal(found.status & Status.EMPTY != 0, np.isnan(expected[kept]))
        assert beam.missing == 41


def test_detect_gives_the_batch_result(rng):
    Z, A = gaussian(rng, 40, 6), steering.line(6, [0, 40])
    beam = Beamformer(A, 30, joint=True)
    beam.train(Z[:30])
    streamed = beam.detect(Z[30:], false_alarm=0.2)
    batch = beamform(Z[30:], A, Z[:30], joint=True, false_alarm=0.2)
    for name in ("amplitudes", "amplitude_std", "threshold", "detected"):
        assert_allclose(getattr(streamed, name), getattr(batch, name))
    assert_allclose(beam.spectrum, batch.spectrum)


@pytest.mark.parametrize(
    ("hop", "cell", "training"),
    [
        (1, 15, np.r_[9:13, 18:22]),
        (1, 0, np.r_[3:11]),
        (1, 26, np.r_[17:24, 29]),
        (4, 13, np.r_[6:10, 18:22]),
    ],
)
def test_a_cell_is_trained_on_both_sides_beyond_its_guard(rng, hop, cell, training):
    cubes, a = gaussian(rng, 3, 2, 30, 2), steering.space_time(2, 3, 10, 0.2)
    found = beamform_cube(cubes, "pulse,antenna,range,cube", a, 8, 0.1, hop)
    cells = np.array([cubes[:, :, r, 1].T.ravel() for r in range(30)])
    (row,) = np.flatnonzero((found.cube == 1) & (found.range == cell))
    weights = reference.beam_weights(cells[training], a, 0.1)
    assert found.amplitudes[row] == pytest.approx(np.vdot(weights, cells[cell]))


def test_a_target_is_found_in_its_cell_and_axes_must_be_named():
    radar = StapClutter(4, 6, target_amplitude=3, ranges=80, target_range=30)
    cube = radar.samples(0, 80).reshape(80, 4, 6).T
    found = beamform_cube(cube, "pulse,antenna,range", radar.steering, 40, false_alarm=1e-5)
    assert found.range[found.detected].tolist() == [30]
    for axes, window, message in [
        ("pulse,antenna", 40, "must name"),
        ("cube,pulse,antenna,range", 40, "4 axes"),
        ("range,antenna,pulse", 40, "24 entries"),
        ("pulse,antenna,range", 78, "only 80"),
    ]:
        with pytest.raises(ValueError, match=message):
            beamform_cube(cube, axes, radar.steering, window)
