import numpy as np
import pytest
from numpy.testing import assert_allclose

from reference import gaussian
from snapshots import both_kinds
from streamreg.factor.eigen import eigen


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
