"""A sensor that keeps missing is left out, and the others go on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamreg import Beamformer, BearingTracker, Estimates, Status, WidebandBeamformer, beamform
from streamreg.simulate import LineInterference, PlaneWaves

LINE = LineInterference(sensors=8)
OTHERS = [0, 1, 3, 4, 5, 6, 7]


def failing(start, stop):
    snapshots = LINE.samples(0, 300)
    snapshots[start:stop, 2] = np.nan
    return snapshots


def test_the_output_is_that_of_the_array_without_it():
    snapshots = failing(100, 200)
    out = Beamformer(LINE.steering, 32, loading=1.0).update(snapshots)
    smaller = Beamformer(LINE.steering[OTHERS], 32, loading=1.0).update(snapshots[:, OTHERS])
    whole = Beamformer(LINE.steering, 32, loading=1.0).update(LINE.samples(0, 300))
    assert np.flatnonzero(np.isnan(out.amplitudes[1:])).tolist() == [99, 100, 101, 102]
    assert_allclose(out.amplitudes[104:216], smaller.amplitudes[104:216], atol=1e-8)
    assert (out.status[104:232] & Status.MISSING).all()
    assert_allclose(out.amplitudes[232:], whole.amplitudes[232:], atol=1e-8)


@pytest.mark.parametrize("hop", [1, 5, 50])
def test_blocks_and_restoring_change_nothing(hop):
    snapshots = failing(60, 300)
    expected = Beamformer(LINE.steering, 32, hop=hop).update(snapshots)
    beam = Beamformer(LINE.steering, 32, hop=hop)
    parts = []
    for block in np.array_split(snapshots, 43):
        parts.append(beam.update(block))
        beam = Beamformer.from_state(beam.get_state())
    found = Estimates.concatenate(parts)
    assert_allclose(found.amplitudes, expected.amplitudes, atol=1e-8)
    assert_array_equal(found.status, expected.status)
    assert np.isfinite(found.amplitude_std[100:]).all()
    assert beam.dead_sensors == [2]


def test_a_batch_does_without_it():
    snapshots = failing(0, 300)
    fit = beamform(snapshots[200:], LINE.steering, snapshots[:200], loading=1.0)
    live = snapshots[:, OTHERS]
    smaller = beamform(live[200:], LINE.steering[OTHERS], live[:200], loading=1.0)
    assert_allclose(fit.amplitudes, smaller.amplitudes, atol=1e-8)


def test_wideband_estimators_do_without_it():
    positions = [[0.2, 0], [0, 0.2], [-0.2, 0], [0, -0.15], [0.05, 0.05]]
    sound = PlaneWaves(positions, 343, 8000, bearings=[60]).samples(0, 5000)
    sound[:, 4] = np.nan
    settings = {"speed": 343, "sample_rate": 8000, "band": [1000, 1500]}
    track = BearingTracker(positions, **settings).update(sound)
    assert abs(track.bearing[-1] - 60) <= 2
    beam = WidebandBeamformer(positions, bearing=60, **settings).update(sound)
    assert np.isfinite(beam.amplitudes[2500:]).all()
