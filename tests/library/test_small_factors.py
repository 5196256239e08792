import numpy as np
import pytest
from numpy.testing import assert_allclose

from reference import gaussian
from snapshots import both_kinds
from streamreg.linalg.eigen import eigen
from streamreg.linalg.svd import decompose


def scenes(rng, n, real):
    Z = gaussian(rng, 2 * n, n, real=real)
    yield from (Z, Z[:1], Z[: n // 2], 1e140 * Z, 1e-140 * Z, np.round(Z), Z[:, :1] + 0 * Z)
    yield from (Z * np.logspace(0, power, n) for power in (-6, 12, -90))
    yield Z * (np.arange(n) % 3 > 0)
    yield np.linalg.qr(Z).Q * (1 + np.arange(n) // 3)
    yield np.eye(n, dtype=Z.dtype) + np.eye(n, k=1)


@both_kinds
@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 9, 16, 31, 70])
def test_any_covariance_is_factored_to_rounding(rng, real, n):
    for Z in scenes(rng, n, real):
        matrix = Z.T @ Z.conj()
        values, rows = eigen(matrix)
        tolerance = 1e-13 * values[0]
        assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1], rtol=0, atol=tolerance)
        assert_allclose(rows.T * values @ rows.conj(), matrix, rtol=0, atol=tolerance)
        assert_allclose(rows @ rows.conj().T, np.eye(n), atol=1e-13)


def test_a_large_covariance_is_laid_out_like_a_small_one(rng):
    Z = gaussian(rng, 300, 260)
    values, rows = eigen(matrix := Z.T @ Z.conj())
    assert (np.diff(values) < 0).all()
    assert_allclose(rows.T * values @ rows.conj(), matrix, atol=1e-10)


@both_kinds
@pytest.mark.parametrize("shape", [(12, 30), (30, 12), (12, 12)])
@pytest.mark.parametrize("rank", [12, 9])
def test_the_svd_keeps_its_digits_however_the_values_are_spread(rng, real, shape, rank):
    U, V = (np.linalg.qr(gaussian(rng, size, rank, real=real)).Q for size in shape)
    for decades in np.arange(0, 7.5, 0.25):
        for fall in np.linspace(0, 1, rank), np.arange(rank) > 2:
            values = 10 ** (-decades * fall)
            found = decompose(U * values @ V.conj().T, rank)
            assert_allclose(found.S, values, rtol=1e-8)
            assert_allclose(found.U * found.S @ found.Vh, U * values @ V.conj().T, atol=1e-12)
            for vectors in found.U, found.Vh.T:
                assert_allclose(vectors.conj().T @ vectors, np.eye(rank), atol=1e-8)
