"""SVDs across lanes agree with LAPACK's, on matrices of every awkward kind side by side."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from reference import gaussian
from streamreg._simd import WIDTH, by_planes
from streamreg.linalg.lane_svd import decompose
from streamreg.linalg.spectrum import from_planes, planes


def awkward(rng, n, real):
    def unitary():
        return np.linalg.qr(gaussian(rng, n, n, real=real))[0]

    singular = [
        np.ones(n),
        rng.random(n),
        10 ** rng.uniform(-20, 0, n),
        rng.random(n) * (rng.random(n) < 0.5),
        1 + 1e-9 * rng.random(n),
        np.zeros(n),
    ][rng.integers(6)]
    dense = unitary() * singular @ unitary()
    bands = np.diag(singular) + np.diag(rng.integers(-1, 2, n - 1), 1)
    return [dense, np.linalg.qr(dense)[1], bands, np.triu(dense.round(1))][rng.integers(4)]


def lanes_first(cells, count):
    return from_planes(np.moveaxis(by_planes(cells)[0, ..., :count], (-2, -1), (0, 1)))


@pytest.mark.parametrize("real", [False, True])
@given(st.integers(0, 2**32), st.sampled_from([1, 2, 3, 8, 19, 40]), st.sampled_from([1, 5, WIDTH]))
def test_each_lane_is_decomposed(real, seed, n, count):
    rng = np.random.default_rng(seed)
    A = np.array([awkward(rng, n, real) for _ in range(count)], float if real else complex)
    Y, tables = gaussian(rng, count, n, 2, real=real), np.zeros((1, n + 1, n + 3, WIDTH), A.dtype)
    given = np.moveaxis(planes(np.concatenate([A, Y], axis=2)), (0, 1), (-2, -1))
    by_planes(tables)[0, 1:, 1:, :, :count] = given
    singular, V, b = (lanes_first(part, count) for part in decompose(tables, 1, count))
    close = {"atol": 1e-14 * n, "rtol": 0}
    assert_allclose(singular, np.linalg.svd(A, compute_uv=False), **close)
    assert_allclose(V.conj().mT @ V - np.eye(n), 0, **close)
    assert_allclose(V * singular[:, None] ** 2 @ V.conj().mT, A.conj().mT @ A, **close)
    assert_allclose(V * singular[:, None] @ b.mT, A.conj().mT @ Y, **close)
    assert_allclose(np.linalg.norm(b, axis=2), np.linalg.norm(Y, axis=1), **close)
