import numpy as np
import pytest

from reference import gaussian
from streamreg import ridge, theory


@pytest.mark.parametrize("shape", [(12, 4), (4, 7)])
@pytest.mark.parametrize("penalty", [0, 0.8])
def test_the_formulas_match_simulation(rng, shape, penalty):
    rows, n = shape
    A, s, trials = gaussian(rng, rows, n), gaussian(rng, n), 20_000

    def errors(S):
        Y = A @ S + 0.5 * gaussian(rng, rows, trials)
        return ridge(A, Y, penalty).amplitudes.T - S

    def assert_near(E, formula):
        assert np.linalg.norm(E @ E.conj().T / trials - formula) < 0.03 * np.linalg.norm(formula)

    assert_near(errors(s[:, None]), theory.fixed_error_covariance(A, s, penalty, 0.25))
    E = errors(2 * gaussian(rng, n, trials))
    assert_near(E, theory.random_error_covariance(A, penalty, 0.25, amplitude_variance=4))
    assert_near(A @ E, theory.signal_error_covariance(A, penalty, 0.25, amplitude_variance=4))


def test_at_the_true_penalty_they_are_the_posterior(rng):
    A = gaussian(rng, 5, 8)
    inverse = np.linalg.inv(A.conj().T @ A + 0.3 * np.eye(8))
    assert theory.random_error_covariance(A, 0.3, 2.0) == pytest.approx(2 * inverse)
    signal = theory.signal_error_covariance(A, 0.3, 2.0)
    assert signal == pytest.approx(2 * A @ inverse @ A.conj().T)
    assert np.trace(signal) == pytest.approx(2 * theory.degrees_of_freedom(A, 0.3))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="amplitude_variance is needed"):
        theory.random_error_covariance(np.ones((1, 2)), 0, 1)
    with pytest.raises(ValueError, match="2 columns"):
        theory.fixed_error_covariance(np.eye(2), [1], 1, 1)
    with pytest.raises(ValueError, match="penalty must be"):
        theory.degrees_of_freedom(np.eye(2), -1)
