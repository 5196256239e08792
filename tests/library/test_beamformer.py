import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reference
from reference import gaussian
from snapshots import both_kinds, coloured
from streamreg import Beamformer, Status
from streamreg.arrays.settings import RULES


def trained(Z, steering, **settings):
    beam = Beamformer(steering, **{"window": len(Z), **settings})
    beam.train(Z)
    return beam


@both_kinds
@pytest.mark.parametrize("count", [3, 8, 40])
def test_weights_equal_a_dense_solve(rng, real, count):
    Z, a = coloured(rng, count, 8, real), gaussian(rng, 8, real=real)
    beam = trained(Z, a, loading=0.2)
    assert_allclose(beam.weights, reference.beam_weights(Z, a, 0.2), rtol=1e-9)
    assert np.isrealobj(beam.weights) == real
    assert bool(beam.status & Status.RANK_DEFICIENT) == (count < 8)
    assert_allclose(beam.estimate(Z), Z @ beam.weights.conj())
    assert beam.estimate(3 * a) == pytest.approx(3)


def test_no_loading_needs_full_rank(rng):
    Z, a = coloured(rng, 12, 8), gaussian(rng, 8)
    assert_allclose(trained(Z, a, loading=0).weights, reference.beam_weights(Z, a, 0), rtol=1e-8)
    with pytest.raises(ValueError, match="5 snapshots span 5 of 8"):
        trained(Z[:5], a, loading=0).estimate(Z)


@given(
    window=st.sampled_from([2, 5, 10, 24]),
    hop=st.sampled_from([1, 3, 16]),
    pieces=st.lists(st.tuples(st.sampled_from([0, 0, 1, 7, 60]), st.integers(0, 40)), max_size=8),
    real=st.booleans(),
)
def test_every_read_equals_the_window_of_the_last_hop(window, hop, pieces, real):
    rng = np.random.default_rng(window)
    Z, a = coloured(rng, 900, 6, real), gaussian(rng, 6, real=real)
    Z[rng.random(900) < 0.1, 2] = np.nan
    beam, stop = Beamformer(a, window, 0.1, hop), 1
    beam.train(Z[0])
    for gap, count in pieces:
        Z[stop : stop + gap] = np.nan
        beam.train(Z[stop + gap : stop + gap + count], index=stop + gap)
        stop += gap + count
        settled = stop - stop % hop
        rows = Z[max(settled - window, 0) : settled]
        usable = rows[np.isfinite(rows).all(axis=1)]
        assert beam.missing == np.isnan(Z[:stop]).any(axis=1).sum()
        assert bool(beam.status & Status.EMPTY) == (len(usable) == 0)
        assert bool(beam.status & Status.MISSING) == (len(usable) < len(rows))
        assert bool(beam.status & Status.FILLING) == (settled < window)
        if len(usable):
            assert_allclose(beam.weights, reference.beam_weights(usable, a, 0.1), atol=1e-9)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("window", [6, 30])
def test_chunking_and_restoring_change_nothing(rng, rule, window):
    Z, a = coloured(rng, 150, 12), gaussian(rng, 12)
    Z[140, 3] = np.inf
    whole = trained(Z, a, window=window, loading=rule, hop=4)
    for size in (1, 7):
        beam = trained(Z[:10], a, window=window, loading=rule, hop=4)
        twin = Beamformer.from_state(beam.get_state())
        for start in range(10, 150, size):
            twin = Beamformer.from_state(json.loads(json.dumps(twin.get_state())))
            for each in (beam, twin):
                each.train(Z[start : start + size])
            assert_array_equal(twin.weights, beam.weights)
        assert beam.loading == pytest.approx(whole.loading, rel=1e-6)
        assert_allclose(beam.weights, whole.weights, atol=1e-7)


@pytest.mark.parametrize("size", [1e9, 1e12, 1e140])
@pytest.mark.parametrize("window", [6, 30])
def test_an_outlier_leaves_no_trace(rng, size, window):
    Z, a = coloured(rng, 40 + window, 12), gaussian(rng, 12)
    Z[39] *= size
    beam = Beamformer(a, window)
    for z in Z:
        beam.train(z)
        assert np.isfinite(beam.weights).all()
    assert_allclose(beam.weights, trained(Z[40:], a).weights, atol=1e-7)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scale", [1e-6, 1e6, 1j])
def test_the_loading_follows_the_data_scale(rng, rule, scale):
    Z, a = coloured(rng, 20, 10), gaussian(rng, 10)
    plain, scaled = trained(Z, a, loading=rule), trained(scale * Z, a, loading=rule)
    assert scaled.loading == pytest.approx(plain.loading * abs(scale) ** 2, rel=1e-6)


def test_refused_calls_change_nothing(rng):
    Z = coloured(rng, 20, 4, real=True)
    beam = trained(Z, np.ones(4))
    before = beam.get_state()
    for block, index, message in [
        (Z[:, :3], None, "3 sensors"),
        (Z * 1j, None, "complex"),
        (Z, 5, "backwards"),
        (Z[None], None, "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            beam.train(block, index)
    assert beam.get_state() == before


def test_bad_settings_and_no_training_are_explained():
    for steering in ([0, 0], [1, np.nan], []):
        with pytest.raises(ValueError, match="steering"):
            Beamformer(steering)
    with pytest.raises(ValueError, match="did you mean 'loo'"):
        Beamformer([1, 1], loading="lo")
    beam = Beamformer([1, 1])
    assert beam.status & Status.EMPTY
    with pytest.raises(ValueError, match="no weights yet"):
        beam.estimate([1, 1])


def test_a_missing_test_snapshot_gives_nan_alone(rng):
    Z = coloured(rng, 20, 4)
    beam = trained(Z, np.ones(4))
    Z[3, 1], Z[5, 0] = np.inf, 1e200
    assert_array_equal(np.flatnonzero(np.isnan(beam.estimate(Z))), [3, 5])


@pytest.mark.parametrize("count", [10, 40])
@pytest.mark.parametrize("jammer_db", [40, 55, 70, 90, 110])
def test_weights_stay_exact_under_a_strong_jammer(rng, count, jammer_db):
    jamming = 10 ** (jammer_db / 20) * gaussian(rng, count, 2) @ gaussian(rng, 2, 16)
    Z, a = gaussian(rng, count, 16) + jamming, gaussian(rng, 16)
    # From a QR factor, since the dense covariance would itself lose these digits.
    R = np.linalg.qr(np.vstack([Z.conj() / count**0.5, 0.1 * np.eye(16)]), mode="r")
    direction = np.linalg.solve(R, np.linalg.solve(R.conj().T, a))
    expected = direction / np.vdot(a, direction)
    error = np.linalg.norm(trained(Z, a, loading=0.01).weights - expected)
    assert error < 1e-8 * np.linalg.norm(expected)
