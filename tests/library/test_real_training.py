"""The beamformer's defaults on training that is short, spoilt, heavy-tailed or holds the target."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from battery import arrays as battery
from battery import scenes
from benchmarks.accuracy import arrays as study
from reference import decibels, gaussian
from streamreg import Beamformer, Status, beamform, beamform_cube, steering
from streamreg.simulate import LineInterference, StapClutter

AIM = study.RADAR.steering


def dense_weights(Z, a, loading, shares, opposite=None):
    covariance = (Z.T * shares) @ Z.conj()
    if opposite is not None:
        covariance = (covariance + covariance[opposite][:, opposite].conj()) / 2
    direction = np.linalg.solve(covariance + loading * np.eye(len(a)), a)
    return direction / np.vdot(a, direction)


@given(
    seed=st.integers(0, 30),
    count=st.sampled_from([10, 16, 60]),
    glitch=st.sampled_from([0, 1e4, 1e30]),
    shape=st.sampled_from([0.2, 1e9]),
)
def test_weights_equal_a_dense_solve_of_what_is_reported(seed, count, glitch, shape):
    rng = np.random.default_rng(seed)
    scene = LineInterference(9, target_frequency=0.43, seed=seed)
    Z = scene.samples(0, count) * rng.gamma(shape, 1 / shape, (count, 1)) ** 0.5
    Z[3, 5] += glitch
    fit = beamform(Z[0], scene.steering, Z, mismatch=0)
    opposite = np.arange(9)[::-1] if fit.mirrored else None
    expected = dense_weights(Z, scene.steering, fit.loading, fit.snapshot_weights, opposite)
    assert_allclose(fit.weights, expected, atol=1e-6)
    assert fit.rejected == np.count_nonzero(fit.snapshot_weights == 0)


@pytest.mark.parametrize("count", [3, 5, 7])
@pytest.mark.parametrize("layout", ["line", "ring"])
def test_a_mirrored_snapshot_is_held_out_with_its_image(rng, layout, count):
    turns = np.arange(8) * np.pi / 4
    ring = np.column_stack([np.cos(turns), np.sin(turns)])
    positions = ring if layout == "ring" else 0.5 * np.arange(8)
    opposite = np.roll(np.arange(8), 4) if layout == "ring" else np.arange(8)[::-1]
    a, *jammers = steering.plane_wave(positions, 1, 1, [10, 60, -35, -70])
    Z = 30 * gaussian(rng, count, 3) @ jammers + gaussian(rng, count, 8)
    fit = beamform(a, a, Z, mismatch=0)
    assert fit.mirrored
    refits = [
        dense_weights(Z, a, fit.loading, (1 - own) / count, opposite) for own in np.eye(count)
    ]
    assert fit.noise_variance == pytest.approx(np.mean(np.abs(np.vecdot(refits, Z)) ** 2))


@pytest.mark.parametrize(("count", "most"), [(12, 4.5), (16, 3), (32, 1.3)])
def test_symmetry_halves_the_snapshots_and_gain_errors_cost_nothing(count, most):
    assert study.stap_loss(3, count, 120)[0] < most
    loss, best = study.stap_loss(3, count, 30, gain_error=0.1)
    assert loss < best + 0.3


@pytest.mark.parametrize("spoiler", study.SPOILERS)
def test_spoilt_training_still_detects(spoiler):
    assert study.detection_rate(3, spoiler, 12) > 0.95


@pytest.mark.parametrize("rule", ["auto", "ml", 1.0])
def test_outliers_are_counted_flagged_and_as_if_missing(rule):
    Z = StapClutter(seed=4).samples(0, 128)
    Z[10, 7] = 1000
    Z[[30, 31], 2] = 9.97e36
    Z[70] += 4 * AIM
    found = beamform(Z[10], AIM, Z, rule, outliers="reject")
    without = beamform(Z[10], AIM, np.delete(Z, [10, 30, 31, 70], axis=0), rule)
    assert (found.rejected, found.status) == (4, without.status | Status.OUTLIER)
    assert_allclose(found.weights, without.weights, atol=1e-8)
    assert np.isfinite(found.amplitudes)
    assert beamform(Z[0], AIM, Z, rule, outliers="keep" if rule == "auto" else None).rejected == 0


@pytest.mark.parametrize("rows", [[2, 3, 4], [9, 10, 11]])
@pytest.mark.parametrize("seed", range(4))
def test_rows_of_fill_values_in_a_short_window_are_as_if_missing(seed, rows):
    scene = LineInterference(12, target_frequency=0.43, seed=seed)
    fits = []
    for mark in (-999, np.nan):
        Z = scene.samples(0, 12)
        Z[rows] = mark
        fits.append(beamform(Z[0], scene.steering, Z))
    assert fits[0].rejected == 3
    assert_allclose(fits[0].weights, fits[1].weights, atol=1e-8)
    assert fits[0].amplitude_std == pytest.approx(fits[1].amplitude_std)


def test_sparing_leaves_the_spectrum_alone(rng):
    Z = gaussian(rng, 200, 2) * [10, 6] @ steering.line(12, [3, 9]) + gaussian(rng, 200, 12)
    grid = steering.line(12, np.arange(12))
    sparing = beamform(Z[0], grid, Z)
    assert (sparing.status & Status.MISFIT).any()
    assert_allclose(sparing.spectrum, beamform(Z[0], grid, Z, mismatch=0).spectrum)


@pytest.mark.parametrize("real", [False, True])
def test_clean_training_loses_nothing(rng, real):
    for sensors, count in [(2, 200), (8, 12), (8, 100), (24, 24)] * 25:
        Z = gaussian(rng, count, sensors, real=real) * rng.uniform(1, 30, sensors)
        assert beamform(Z[0], np.ones(sensors), Z).rejected == 0


def test_a_stream_counts_each_outlier_once_and_learns_a_jammer_that_switches_on(rng):
    a, jammer = steering.line(12, [0, 25])
    Y = gaussian(rng, 400, 12)
    Y[[100, 130], [3, 8]] = 500
    Y[250:] += 100 * gaussian(rng, 150, 1) * jammer
    beam = Beamformer(a, 64)
    first = beam.update(Y[:140])
    beam = Beamformer.from_state(json.loads(json.dumps(beam.get_state())))
    later = beam.update(Y[140:])
    assert beam.rejected == 2
    assert_array_equal(np.flatnonzero(first.status & Status.OUTLIER), np.arange(101, 140))
    assert not (later.status[later.index > 260] & Status.OUTLIER).any()
    assert np.abs(later.amplitudes[later.index > 254]).max() < 2


def test_a_pulsed_jammer_is_nulled(rng):
    a, jammer = steering.line(12, [0, 25])
    Z = gaussian(rng, 128, 12)
    Z[::10] += 100 * gaussian(rng, 13, 1) * jammer
    fit = beamform(jammer, a, Z)
    assert fit.rejected == 0
    assert decibels(abs(fit.amplitudes) ** 2) < -45


def test_neighbouring_targets_in_a_cube_do_not_hide_each_other():
    cells = StapClutter(4, 6, seed=2).samples(0, 120)
    aim = StapClutter(4, 6).steering
    cells[[40, 41, 50, 71]] += np.array([[30], [30], [2], [2]]) * aim
    found = beamform_cube(
        cells.reshape(120, 4, 6), "range,antenna,pulse", aim, 64, false_alarm=1e-5
    )
    assert found.range[found.detected].tolist() == [40, 41, 50, 71]


@pytest.mark.parametrize(("sensors", "like"), [(32, 0), (10, 0), (16, 7)])
def test_a_source_in_the_half_power_beam_of_its_own_past_is_spared(rng, sensors, like):
    target, jammer = np.array([study.own_past_gains(rng, sensors, like) for _ in range(25)]).T
    assert np.abs(target).max() < 1.5
    assert jammer.mean() < -33


@pytest.mark.parametrize("phase_error", [0, 0.2])
def test_jammers_are_nulled_below_a_strong_target_in_the_training(rng, phase_error):
    aim = steering.line(16, 0)
    excess = []
    for _ in range(15):
        waves = steering.line(16, [1.5, 20, -33]) * np.exp(1j * phase_error * rng.normal(size=16))
        sizes = np.array([30, 30, 10])
        beam = Beamformer(aim, hop=128)
        beam.update(gaussian(rng, 128, 3) * sizes @ waves + gaussian(rng, 128, 16))
        leaked = np.sum(np.abs(beam.estimate(waves[1:]) * sizes[1:]) ** 2)
        excess.append(decibels(leaked / (30**2 / 128)))
    assert np.median(excess) < -15


def test_a_jammer_beside_the_beam_is_not_spared_with_the_target(rng):
    aim, *waves = steering.line(20, [0, 2.2, 3.7])
    beam = Beamformer(aim, 256, hop=256)
    beam.update(gaussian(rng, 256, 2) * [2, 70] @ np.array(waves) + gaussian(rng, 256, 20))
    assert decibels(abs(beam.estimate(waves[1])) ** 2) < -35


def test_the_way_of_training_decides_and_is_flagged(rng):
    a, source = steering.line(32, [0, 1])
    Z = 10 * gaussian(rng, 128, 1) * source + gaussian(rng, 128, 32)
    own = Beamformer(a, hop=128)
    own.update(Z)
    assert own.status & (Status.MISFIT | Status.UNRESOLVED) == Status.MISFIT
    assert decibels(abs(own.estimate(source)) ** 2) == pytest.approx(-1.1, abs=0.2)
    separate = beamform(source, a, Z)
    assert separate.status & (Status.MISFIT | Status.UNRESOLVED) == Status.UNRESOLVED
    assert decibels(abs(separate.amplitudes) ** 2) < -30
    assert beamform(a, AIM[:32], StapClutter(4, 8).samples(0, 128)).status == 0


@pytest.mark.parametrize("steady_noise", [False, True])
@pytest.mark.parametrize("shape", [0.1, 0.5, 2])
def test_false_alarms_hold_in_heavy_tails(shape, steady_noise):
    assert 0.1 < study.false_alarms(3, shape, steady_noise, 2e-3, 12) < 2


def test_heavy_tails_cost_no_sensitivity_where_there_are_none():
    sets = StapClutter(seed=5).samples(0, 20 * 228).reshape(20, 228, 64)
    rates = [
        np.mean(
            [
                beamform(Z[128:] + 0.45 * AIM, AIM, Z[:128], rule, false_alarm=1e-4).detected
                for Z in sets
            ]
        )
        for rule in ("auto", "loo")
    ]
    assert 0.4 < rates[1] < rates[0] + 0.02


def test_a_slice_of_the_battery():
    drawn = [scene for family in battery.FAMILIES for scene in scenes(battery, family, 3, 2, 128)]
    # False alarms come in bunches, so that a few scenes of one family cannot measure their rate.
    summary = battery.Summary.of([battery.score(scene) for scene in drawn])
    assert summary.met, summary


def few_snapshots(seed, sensors, window, jammers_db, **fields):
    line = np.column_stack([0.5 * np.arange(sensors), np.zeros(sensors)])
    rng = np.random.default_rng(seed)
    return battery.score(battery.Scene(rng, line, window, np.array(jammers_db), **fields))


@pytest.mark.parametrize(("sensors", "window"), [(6, 7), (15, 6), (11, 12)])
def test_a_few_correlated_snapshots_raise_no_more_false_alarms(sensors, window):
    scores = [few_snapshots(seed, sensors, window, [], lag_1=0.85) for seed in range(4)]
    assert battery.Summary.of(scores).met


def test_a_strong_target_in_few_snapshots_does_not_let_a_jammer_in(rng):
    aim = steering.line(32, 0)
    jammer = 100 * steering.phase_ramp(32, 5.02 / 32)  # beside a null of delay-and-sum
    leaks = []
    for _ in range(40):
        sources = gaussian(rng, 12, 2) @ np.array([jammer, 30 * steering.line(32, 0.2)])
        beam = Beamformer(aim, 12, hop=12)
        beam.update(sources + gaussian(rng, 12, 32))
        leaks.append(abs(np.vdot(beam.weights, jammer) / np.vdot(aim / 32, jammer)))
    assert np.mean(np.array(leaks) > 1.1) <= 0.05


def test_frames_are_matched_by_column_name(rng):
    Z = pd.DataFrame(rng.normal(size=(40, 3)) * [1, 2, 3], columns=list("abc"))
    beam = Beamformer([1, 2, -1], 40)
    beam.train(Z)
    assert_array_equal(beam.estimate(Z[["c", "a", "b"]]), beam.estimate(Z.to_numpy()))
    assert_allclose(beamform(Z[["c", "a", "b"]], [1, 2, -1], Z).amplitudes, beam.estimate(Z))
    assert {"magnitude", "phase_deg"} < set(beam.detect(Z).to_frame().columns)
