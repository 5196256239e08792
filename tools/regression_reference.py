"""Dense regression from the definitions, and NIST's sets. Nothing here comes from the package."""

import re

import numpy as np
from scipy.linalg import toeplitz

import reference
from reference import gaussian

RULES = ["ml", "gcv", "loo", "kfold", "forward", "bayes", "discrepancy", "slope", "lcurve"]
NIST = {
    "Filip": 6.5, "Longley": 10, "Pontius": 11, "Norris": 11,
    "Wampler1": 8, "Wampler2": 11, "Wampler3": 8, "Wampler4": 6.5, "Wampler5": 5,
}  # fmt: skip
"""The correct digits that each set must give."""


def scene(rng, rows, n, real, decay=0, noise=0.3):
    A = gaussian(rng, rows, n, real=real) * np.logspace(0, -decay, n)
    return A, A @ gaussian(rng, n, real=real) + noise * gaussian(rng, rows, real=real)


def fitted(A, y, penalty, intercept):
    """The amplitudes and the intercept."""
    means, level = (A.mean(axis=0), y.mean()) if intercept else (0 * A[0], 0)
    s = reference.solve(A - means, y - level, penalty)
    return s, level - means @ s


def general(A, y, penalty, intercept, noise_cov=None, mean=None, prior_cov=None):
    """Amplitudes, intercept, noise variance, covariance and dof, by the normal equations."""
    (rows, n), lead = A.shape, int(intercept)

    def inverse(cov, size):
        if isinstance(cov, str):
            difference = np.diff(np.eye(size), 1 if cov == "flattest" else 2, axis=0)
            return difference.T @ difference
        cov = np.ones(size) if cov is None else cov
        return np.linalg.inv(np.diag(cov) if cov.ndim == 1 else cov)

    W, mean = inverse(noise_cov, rows), np.zeros(n) if mean is None else mean
    X = np.hstack([np.ones((rows, lead)), A])
    gram = X.conj().T @ W @ X
    R = np.linalg.inv(gram + penalty * np.pad(inverse(prior_cov, n), (lead, 0)))
    shift = R @ X.conj().T @ W @ (y - A @ mean)
    residual, dof = y - A @ mean - X @ shift, np.trace(R @ gram).real
    variance = (residual.conj() @ W @ residual).real / (rows - dof)
    return mean + shift[lead:], shift[:lead].sum(), variance, variance * R[lead:, lead:], dof - lead


def criterion(rule, A, y, intercept):
    """The function of λ that a rule minimises."""
    rows = np.arange(len(y))
    A0, y0 = (A - A.mean(axis=0), y - y.mean()) if intercept else (A, y)

    def held_out(penalty):
        scored = rows[(len(y) + 1) // 2 :] if rule == "forward" else rows
        errors = []
        for block in np.array_split(scored, len(y) if rule == "loo" else 5):
            rest = rows[: block[0]] if rule == "forward" else np.delete(rows, block)
            s, level = fitted(A[rest], y[rest], penalty, intercept)
            errors += list(y[block] - A[block] @ s - level)
        return np.mean(np.abs(errors) ** 2)

    def misfit_curve(penalty, step=3e-3):
        fits = [reference.solve(A0, y0, penalty * np.exp(k * step)) for k in (-1, 0, 1)]
        points = np.log([[np.sum(abs(y0 - A0 @ s) ** 2), np.sum(abs(s) ** 2)] for s in fits])
        (x1, y1), (x2, y2) = (points[2] - points[0]) / 2, np.diff(points, 2, axis=0)[0]
        if rule == "slope":
            return -x1 / step * np.exp(points[1, 0]) / penalty
        return (x2 * y1 - x1 * y2) / (x1**2 + y1**2) ** 1.5

    def spectral(penalty):
        score = reference.score(rule, A0, y0, penalty, intercept)
        return np.exp(score) if rule == "gcv" else score

    if rule in ("ml", "gcv"):
        return spectral
    return misfit_curve if rule in ("slope", "lcurve") else held_out


def nist(folder, name):
    """A without its column of ones, y, and the certified values."""
    path = folder / f"{name}.dat"
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)", path.read_text(), re.MULTILINE), float)
    table = np.loadtxt(path, skiprows=60)
    A = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, len(certified))
    return A, table[:, 0], certified


def correct_digits(values, certified):
    return -np.log10(np.abs(np.array(values) / certified - 1).max() + 1e-16)


def burg_correlation(residuals, order):
    """The correlation matrix of the autoregression that Burg's method fits."""
    predictor = np.ones(1)
    lags = [1.0]
    variance = 1.0
    for _ in range(order):
        forward = np.convolve(residuals, predictor, "valid")[1:]
        backward = np.convolve(residuals, predictor[::-1].conj(), "valid")[:-1]
        reflection = 2 * np.vdot(backward, forward) / np.sum(abs(forward) ** 2 + abs(backward) ** 2)
        lags.append(reflection * variance - predictor[1:] @ lags[:0:-1])
        variance *= 1 - abs(reflection) ** 2
        longer = np.append(predictor, 0)
        predictor = longer - reflection * longer[::-1].conj()
    while len(lags) < len(residuals):
        lags.append(-predictor[1:] @ lags[: -order - 1 : -1])
    return toeplitz(lags)


def auto_criterion(A, y, penalty, quietness=1.0):
    """Minus the log of the marginal likelihood times the amplitudes' standard deviation.

    The noise outside the columns counts `quietness` times.
    """
    rows = len(y)
    prior = 1 if np.isrealobj(A) else 0.5
    inside = A @ np.linalg.lstsq(A, y)[0]
    y = inside + quietness**0.5 * (y - inside)
    covariance = np.eye(rows) + A @ A.conj().T / penalty
    misfit = np.vdot(y, np.linalg.solve(covariance, y)).real
    return (
        (rows - prior) * np.log(misfit) + np.linalg.slogdet(covariance)[1] + prior * np.log(penalty)
    )


def hc3_variances(A, y):
    """MacKinnon and White's HC3, for each amplitude of least squares."""
    inverse = np.linalg.pinv(A)
    leverages = np.diag(A @ inverse).real
    residuals = y - A @ (inverse @ y)
    return abs(inverse) ** 2 @ (abs(residuals) / (1 - leverages)) ** 2


def flicker_covariance(rows):
    """That of 1/f noise whose periods reach eight times the rows."""
    frequencies = np.fft.rfftfreq(8 * rows)
    correlation = np.fft.irfft(np.r_[0, 1 / frequencies[1:]])[:rows]
    return toeplitz(correlation / correlation[0])
