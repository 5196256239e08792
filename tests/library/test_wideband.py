import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reference import decibels
from streamreg import BearingTracker, Estimates, Status, WidebandBeamformer
from streamreg.simulate import PlaneWaves

TURNS = np.arange(6) * np.pi / 3
RING = 0.2 * np.column_stack([np.cos(TURNS), np.sin(TURNS)])
ARRAY = {"positions": RING, "speed": 343, "sample_rate": 8000}


def waveform(beam, samples):
    return Estimates.concatenate([beam.update(samples), beam.tail()])


@pytest.mark.parametrize(("seconds", "published"), [(425, -41.84), (680, 249), (830, -39)])
def test_infrasound_gives_its_known_bearings(data, seconds, published):
    samples = np.load(data / "infrasound" / "brp_2012-04-09.npy")
    table = np.genfromtxt(data / "infrasound" / "brp_geometry.csv", delimiter=",", skip_header=1)
    tracker = BearingTracker(table[:, -2:], np.arange(300, 460, 10), 100, band=[1, 5])
    start, centre = (seconds - 60) * 100, seconds * 100
    found = tracker.update(samples[start : centre + 4000], start)
    row = np.abs(found.index - 8 * tracker.frame / 2 - centre).argmin()
    assert abs((found.bearing[row] - published + 180) % 360 - 180) < 3


def test_a_simulated_wave_is_located():
    found = BearingTracker(**ARRAY, band=[500, 3000]).update(
        PlaneWaves(**ARRAY, bearings=[200], powers_db=[0]).samples(0, 4096)
    )
    full = found[found.status == 0]
    assert len(full) == 5
    assert_allclose(full.bearing, 200, atol=1)
    assert_allclose(full.coherence, 0.6, atol=0.15)


def test_a_lone_wave_comes_out_whole(rng):
    series = rng.normal(size=1001)
    beam = WidebandBeamformer([0, 1, 2], 343, 1000, bearing=0, frame=16)
    found = waveform(beam, series[:, None] + np.zeros(3))
    assert_array_equal(found.index, np.arange(1001))
    assert_allclose(found.amplitudes, series, atol=1e-9)


def test_the_beam_suppresses_a_wave_that_delay_and_sum_lets_through():
    scene = PlaneWaves(**ARRAY, bearings=[61, 170], powers_db=[10, 30], band=[600, 3000])
    samples, wanted = scene.samples(0, 16000), scene.signal(0, 16000)[:, 0]
    errors = []
    for loading in ("auto", 1e15):
        found = waveform(WidebandBeamformer(**ARRAY, bearing=60, loading=loading), samples)
        errors.append(decibels(np.mean((found.amplitudes - wanted)[9000:-256] ** 2) / 10))
    assert errors[0] < -8
    assert errors[1] > 8


@pytest.mark.parametrize(
    "make",
    [
        lambda: BearingTracker(**ARRAY, band=[900, 1500], frame=32, window=8, hop=3),
        lambda: WidebandBeamformer(
            **ARRAY, bearing=60, band=[900, 1500], frame=32, window=8, hop=3
        ),
    ],
    ids=["bearing", "beam"],
)
def test_chunks_gaps_and_restoring_change_nothing(make):
    samples = PlaneWaves(**ARRAY).samples(0, 1500)
    samples[300, 1], samples[500:520], samples[700:1003] = np.inf, np.nan, np.nan
    whole, each, parts = make().update(samples), make(), []
    for first, last in [(0, 500), (520, 700), (1003, 1500)]:
        for start in range(first, last, 37):
            parts.append(each.update(samples[start : min(start + 37, last)], start))
            each = type(each).from_state(json.loads(json.dumps(each.get_state())))
    pieces = Estimates.concatenate(parts)
    assert (whole.status[~np.isin(whole.index, pieces.index)] & Status.EMPTY).all()
    assert not pieces.status[-1] & Status.EMPTY
    for name, array in whole[np.isin(whole.index, pieces.index)].arrays().items():
        assert_allclose(getattr(pieces, name), array, atol=1e-5, err_msg=name)


def test_silence_has_no_bearing_and_a_huge_jump_costs_nothing():
    tracker = BearingTracker(**ARRAY, band=[900, 1500], frame=32)
    assert (tracker.update(np.zeros((300, 6))).status & Status.EMPTY).all()
    found = tracker.update(PlaneWaves(**ARRAY, powers_db=[30]).samples(0, 600), 2**40)
    assert found.bearing[-1] == pytest.approx(60, abs=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"band": [100, 9000]}, "within 0 to 4000"),
        ({"band": [100, 101]}, "no bin"),
        ({"frame": 8}, "cross the array"),
        ({"speed": 0}, "above 0"),
        ({"positions": np.zeros((6, 2))}, "different places"),
        ({"loading": 0, "window": 4}, "window of 6"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        BearingTracker(**{**ARRAY, **settings})


def test_bad_samples_change_nothing():
    beam = WidebandBeamformer(**ARRAY, bearing=0, frame=32)
    before = json.dumps(beam.get_state())
    for samples in (np.ones((50, 5)), np.ones((50, 6), complex)):
        with pytest.raises(ValueError, match="must be real, with a column"):
            beam.update(samples)
    assert json.dumps(beam.get_state()) == before


SQUARE = {**ARRAY, "positions": [[0.1, 0], [0, 0.1], [-0.1, 0], [0, -0.08]]}


@pytest.mark.parametrize("loading", ["auto", "loo"])
def test_two_waves_on_four_microphones_give_two_bearings(loading):
    sound = PlaneWaves(**SQUARE, bearings=[60, 170], powers_db=[15, 20]).samples(0, 3000)
    found = BearingTracker(**SQUARE, band=[500, 3000], sources=2, loading=loading).update(sound)
    assert_allclose(found.bearing[-1], [170, 60], atol=2)
    assert {"bearing_1", "bearing_2"} < set(found.to_frame().columns)


def test_a_source_keeps_its_place_as_others_come_and_go():
    first, second, third = (
        PlaneWaves(**SQUARE, bearings=[bearing], powers_db=[power], seed=bearing).samples(0, 4096)
        for bearing, power in [(60, 20), (170, 30), (300, 20)]
    )
    tracker = BearingTracker(**SQUARE, band=[500, 3000], sources=3)
    for sound, expected in [
        (first, [60, np.nan, np.nan]),
        (first + second, [60, 170, np.nan]),
        (second, [np.nan, 170, np.nan]),
        (third, [np.nan, np.nan, 300]),
        (first + third, [60, np.nan, 300]),
    ]:
        assert_allclose(tracker.update(sound).bearing[-1], expected, atol=2)


def test_a_dead_microphone_is_left_out_of_the_scan():
    sound = PlaneWaves(**ARRAY).samples(0, 3000) * [1, 1, 0, 1, 1, 1]
    found = BearingTracker(**ARRAY, band=[500, 3000]).update(sound)
    assert found.bearing[-1] == pytest.approx(60, abs=2)
    assert found.status[-1] == Status.MISSING


def test_the_beam_spares_a_wave_inside_its_half_power_width():
    sound = PlaneWaves(**ARRAY, bearings=[66], powers_db=[30], band=[600, 3000]).samples(0, 8000)
    levels = [
        np.var(WidebandBeamformer(**ARRAY, bearing=60, **settings).update(sound).amplitudes[5000:])
        for settings in ({}, {"loading": 1e15}, {"mismatch": 0})
    ]
    assert decibels(levels[0] / levels[1]) == pytest.approx(0, abs=0.5)
    assert decibels(levels[2] / levels[1]) < -10
