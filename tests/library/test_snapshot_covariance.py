import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reference
from reference import gaussian
from streamreg import SnapshotCovariance
from streamreg.linalg import memories

MEMORIES = [{"window": 1}, {"window": 5}, {"window": 12}, {"window": 48}, {"forgetting": 0.9}]


def assert_exact(running, Z):
    """Both the covariance and the SVD, against the snapshots so far."""
    if running.window:
        Z, weights = Z[-running.window :], None
    else:
        weights = running.forgetting ** np.arange(len(Z))[::-1]
    if not np.isfinite(Z).all(axis=1).any():
        assert running.count == 0
        return
    expected = reference.covariance(Z, weights)
    tolerance = 1e-10 * np.abs(expected).max()
    U, S, Vh = running.svd()
    assert_allclose(running.covariance, expected, rtol=0, atol=tolerance)
    assert_allclose(U * S**2 @ U.conj().T / running.count, expected, rtol=0, atol=tolerance)
    assert_allclose(U.conj().T @ U, np.eye(len(S)), atol=1e-10)
    if running.window:
        kept = Z[np.isfinite(Z).all(axis=1)]
        assert_allclose(S, np.linalg.svd(kept, compute_uv=False), rtol=1e-8, atol=1e-11 * S[0])
        assert_allclose(U * S @ Vh, kept.T, rtol=0, atol=1e-10 * S[0])
        assert_allclose(Vh @ Vh.conj().T, np.eye(len(S)), atol=1e-8)


@given(
    st.sampled_from(MEMORIES),
    st.lists(st.sampled_from([0, 1, 1, 1, 1, 2, 3, 12, 100]), min_size=20, max_size=40),
    st.integers(0, 2**32),
    st.booleans(),
    st.sampled_from([0, 0.05]),
)
def test_any_sequence_of_blocks_gives_the_batch_answer(memory, sizes, seed, real, missing):
    rng = np.random.default_rng(seed)
    Z = gaussian(rng, sum(sizes), 12, real=real) * np.logspace(0, 2, 12)
    Z[rng.random(len(Z)) < missing, 3] = np.nan
    running = SnapshotCovariance(**memory)
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        restored = SnapshotCovariance.from_state(json.loads(json.dumps(running.get_state())))
        for estimator in (running, restored):
            estimator.update(Z[stop - size : stop])
            assert_exact(estimator, Z[:stop])
        assert restored.get_state() == running.get_state()
    assert running.missing == np.isnan(Z).sum()


@pytest.mark.parametrize("window", [6, 40])
@pytest.mark.parametrize("size", [1e2, 1e9, 1e140])
def test_an_outlier_leaves_no_trace(rng, window, size):
    Z, running = gaussian(rng, 120, 10), SnapshotCovariance(window)
    Z[50] *= size
    for stop, snapshot in enumerate(Z, 1):
        running.update(snapshot)
        assert_exact(running, Z[:stop])


@pytest.mark.parametrize("scene", ["repeats", "low rank", "zeros", "orthonormal", "graded"])
def test_the_recursive_svd_survives_degenerate_snapshots(rng, scene):
    Z = {
        "repeats": np.repeat(gaussian(rng, 40, 20), 3, axis=0),
        "low rank": gaussian(rng, 120, 2) @ gaussian(rng, 2, 20),
        "zeros": gaussian(rng, 120, 20) * (np.arange(120) // 15 % 2)[:, None],
        "orthonormal": np.tile(np.eye(20), (6, 1)),
        "graded": gaussian(rng, 120, 20) * np.logspace(0, -30, 20),
    }[scene]
    running = SnapshotCovariance(8)
    for stop, snapshot in enumerate(Z, 1):
        running.update(snapshot)
        assert_exact(running, Z[:stop])


def test_results_do_not_depend_on_where_arrays_are_allocated(rng):
    Z, results, ballast = gaussian(rng, 30, 12), set(), []
    for size in range(200):
        running = SnapshotCovariance(5 + size % 2 * 4)
        for snapshot in Z:
            ballast.append(np.empty(rng.integers(1, 80)))
            running.update(snapshot)
            basis = running.svd().U
        results.add(basis.tobytes())
    assert len(results) == 2


def test_a_long_run_neither_drifts_nor_refactors_each_snapshot(rng, monkeypatch):
    Z, running, calls, svd = gaussian(rng, 3000, 64), SnapshotCovariance(16), [], memories.decompose
    monkeypatch.setattr(memories, "decompose", lambda *a: calls.append(1) or svd(*a))
    for snapshot in Z:
        running.update(snapshot)
        running.svd()
    assert 0 < len(calls) < 30
    assert_exact(running, Z)


@pytest.mark.parametrize("memory", [{"window": 8}, {"forgetting": 0.9}])
def test_few_snapshots_of_many_sensors_never_make_a_square_matrix(rng, memory):
    Z, peaks = gaussian(rng, 20, 2000), []
    for _ in range(2):  # the first pass may compile
        running = SnapshotCovariance(**memory)
        if peaks:
            tracemalloc.start()
        for snapshot in Z:
            running.update(snapshot)
            running.svd()
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert 0 < peaks[1] < 2000**2 * 16 / 10


@pytest.mark.parametrize("silence", [0.0, np.nan])
def test_forgetting_recovers_at_once_after_a_long_silence(rng, silence):
    Z, running = gaussian(rng, 30, 4), SnapshotCovariance(forgetting=0.99)
    running.update(Z)
    running.update(np.full((100_000, 4), silence))
    assert np.isfinite(running.covariance).all()
    running.update(Z)
    assert_exact(running, np.vstack([np.full((5000, 4), silence), Z]))


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("gap", [1, 3, 200])
def test_a_jump_is_a_run_of_missing_snapshots(rng, memory, gap):
    Z, running = gaussian(rng, 32 + gap, 12), SnapshotCovariance(**memory)
    Z[30:-2] = np.nan
    running.update(Z[:30])
    running.svd()
    running.update(Z[-2:], index=30 + gap)
    assert_exact(running, Z)
    assert running.missing == gap


def test_a_refused_call_changes_nothing(rng):
    running = SnapshotCovariance(8)
    with pytest.raises(ValueError, match="no snapshot"):
        running.svd()
    running.update(rng.normal(size=(5, 3)))
    covariance = running.covariance
    for block, cause in [(np.ones((2, 4)), "shape"), (np.ones((2, 3)) * 1j, "complex")]:
        with pytest.raises(ValueError, match=cause):
            running.update(block, index=7)
    assert_array_equal(running.covariance, covariance)
    assert (running.index, running.missing) == (5, 0)
