"""Plain dense solutions, written from the definitions. Nothing here comes from the package."""

from fractions import Fraction

import numpy as np
from scipy.optimize import minimize_scalar


def gaussian(rng, *shape, real=False):
    if real:
        return rng.normal(size=shape)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def phasors(frequencies, indices, rate=1.0):
    steps = [Fraction(float(f)) / Fraction(rate) for f in frequencies]
    cycles = [[float(step * int(index) % 1) for step in steps] for index in indices]
    return np.exp(2j * np.pi * np.array(cycles).reshape(len(indices), len(steps)))


def solve(A, y, penalty):
    n = A.shape[1]
    stacked = np.vstack([A, np.sqrt(penalty) * np.eye(n)])
    return np.linalg.lstsq(stacked, np.concatenate([y, np.zeros(n)]), rcond=None)[0]


def score(rule, A, y, penalty, centred=False):
    """The logarithm of a rule's criterion."""
    rows, n = len(A) - centred, A.shape[1]
    s = solve(A, y, penalty)
    rss = np.linalg.norm(y - A @ s) ** 2
    q, r = np.linalg.qr(np.vstack([A / np.sqrt(penalty), np.eye(n)]))
    if rule == "gcv":
        return np.log(rss) - 2 * np.log(rows - np.linalg.norm(q[: len(A)]) ** 2)
    log_det = 2 * np.log(np.abs(np.diag(r))).sum()
    return np.log(rss + penalty * np.linalg.norm(s) ** 2) + log_det / rows


def minimise(function, low, high, points=200):
    """The argument, between two positive bounds, at which a function is least."""
    grid = np.linspace(np.log(low), np.log(high), points)
    best = int(np.argmin([function(np.exp(x)) for x in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
    found = minimize_scalar(lambda x: function(np.exp(x)), bounds=bounds, options={"xatol": 1e-10})
    return np.exp(found.x)


class ToneWindow:
    """One window of a tracker's stream, given each sample's phasors."""

    def __init__(self, rows, y):
        self.real = not np.iscomplexobj(y)
        with np.errstate(over="ignore"):
            keep = np.abs(y) <= 1e150
        A, y = self._columns(rows[keep]), y[keep]
        self.means, self.level = (A.mean(axis=0), y.mean()) if self.real else (0 * A[0], 0)
        self.A, self.y = A - self.means, y - self.level

    def _columns(self, rows):
        return np.hstack([rows.real, -rows.imag]) if self.real else rows

    def amplitudes(self, penalty):
        s = solve(self.A, self.y, penalty)
        return s[: len(s) // 2] + 1j * s[len(s) // 2 :] if self.real else s

    def intercept(self, penalty):
        return self.level - self.means @ solve(self.A, self.y, penalty)

    def predict(self, rows, penalty):
        return (self._columns(rows) - self.means) @ solve(self.A, self.y, penalty) + self.level

    def noise_variance(self, penalty):
        inverse = np.linalg.inv(self.A.conj().T @ self.A + penalty * np.eye(self.A.shape[1]))
        hat = self.A @ inverse @ self.A.conj().T
        freedom = len(self.y) - self.real - np.trace(hat).real
        return np.linalg.norm(self.y - hat @ self.y) ** 2 / freedom

    def score(self, rule, penalty):
        return score(rule, self.A, self.y, penalty, self.real)


def covariance(Z, weights=None):
    keep = np.isfinite(Z).all(axis=1)
    weights = (np.ones(len(Z)) if weights is None else weights)[keep]
    return (Z[keep].T * weights) @ Z[keep].conj() / weights.sum()


def beam_weights(Z, steering, loading, divisor=None):
    loaded = Z.T @ Z.conj() / (divisor or len(Z)) + loading * np.eye(Z.shape[1])
    direction = np.linalg.solve(loaded, steering)
    return direction / np.vdot(steering, direction)


def held_out_power(Z, steering, loading):
    """Refits without each snapshot, keeping γ = M λ."""
    weights = (beam_weights(np.delete(Z, i, 0), steering, loading, len(Z)) for i in range(len(Z)))
    return sum(abs(np.vdot(w, z)) ** 2 for w, z in zip(weights, Z, strict=True))


def decibels(ratio):
    return 10 * np.log10(ratio)


def _full_filter(model, window):
    size = len(model.samples)
    return sum(tap * np.eye(size, k=-lag) for lag, tap in enumerate(model.whitening))[-window:]


def whitening_matrix(model, window):
    """W, which takes the samples of a tracker's noise model to its window's whitened rows."""
    kept = ~np.isnan(model.samples)
    depth = len(kept) - window
    order = len(model.whitening) - 1
    if not order:
        return np.eye(len(kept))[depth:][kept[depth:]]
    if model.interpolated:
        W = _full_filter(model, window)
        unknowns = W[:, ~kept][:, W[:, ~kept].any(axis=0)]
        return np.linalg.qr(unknowns, "complete")[0][:, unknowns.shape[1] :].conj().T @ W

    def innovation(lags):
        R = model.covariance
        taps = np.append(1, -np.linalg.solve(R[np.ix_(lags, lags)], R[lags, 0]))
        return taps, (R[0, [0, *lags]] @ taps).real

    full = innovation(list(range(1, order + 1)))[1]
    rows = []
    for t in depth + np.flatnonzero(kept[depth:]):
        lags = [lag for lag in range(1, depth + 1) if kept[t - lag]][:order]
        taps, variance = innovation(lags)
        row = np.zeros(len(kept), taps.dtype)
        row[t - np.array([0, *lags])] = taps * min(full / variance, 1) ** 0.5
        rows.append(row)
    return np.array(rows)


def whitened_fit(model, window, tones, terms, penalty):
    """The amplitudes, and the coefficients of `terms`, for a tracker's noise model.

    `tones` and `terms` are the phasors and the unpenalised columns, with a row for each sample.
    """
    W = whitening_matrix(model, window)
    y = np.nan_to_num(model.samples)
    real = np.isrealobj(y)
    A = np.hstack([tones.real, -tones.imag]) if real else tones
    prior = np.diag(np.tile(abs(model.gains), 1 + real)) * penalty**0.5
    stacked = np.block([[W @ A, W @ terms], [prior, np.zeros((len(prior), terms.shape[1]))]])
    norms = np.linalg.norm(stacked, axis=0)
    both = np.linalg.lstsq(stacked / norms, np.append(W @ y, 0 * prior[0]))[0] / norms
    s = both[: len(prior)]
    missing = np.isnan(model.samples)
    inside = np.arange(len(y)) >= len(y) - window
    if model.interpolated:
        H = _full_filter(model, window)
        y[missing] = np.linalg.lstsq(H[:, missing], H @ (np.hstack([A, terms]) @ both - y))[0]
    else:
        inside &= ~missing
    coefficients = np.linalg.lstsq(terms[inside], (y - A @ s)[inside])[0]
    return s[: len(s) // 2] + 1j * s[len(s) // 2 :] if real else s, coefficients


class ShapedWindow:
    """A tracker's latest window under an envelope, a taper and a prior, with monomials for a basis.

    `times` are those of the noise model's samples. `columns` takes times to the tones' phasors.
    """

    def __init__(self, model, times, columns, weights, order=0, prior=None, trend=False):
        window = len(weights)
        self.real = np.isrealobj(model.samples)
        self._columns = columns
        self._order = order
        self._free = 2 if trend else int(self.real)
        inside = np.flatnonzero(~np.isnan(model.samples[-window:]))
        first, last = times[-window:][inside[[0, -1]]]
        pace = (last - first) / (inside[-1] - inside[0])
        self.half = pace * (window - 1) / 2
        self.centre = first - pace * inside[0] + self.half
        kept = weights[inside] * weights[inside].sum() / (weights[inside] ** 2).sum()
        self._roots = np.sqrt(kept)[:, None]
        self._rows = self.rows(times)
        self._y = np.nan_to_num(model.samples)
        self._inside = len(times) - window + inside
        self._whitening = self._roots * whitening_matrix(model, window)
        powers = np.vander(np.linspace(-1, 1, window), order + 1, increasing=True)
        mean_square = powers.T * weights @ powers / weights.sum()
        orthonormal = np.linalg.cholesky(mean_square)
        roughness = orthonormal * 4.0 ** np.arange(order + 1) @ orthonormal.T
        precision = np.diag(abs(model.gains) ** 2) if prior is None else np.linalg.inv(prior)
        root = np.linalg.cholesky(np.kron(roughness, precision)).conj().T
        if self.real:
            root = np.block([[root.real, -root.imag], [root.imag, root.real]])
        self._root = np.hstack([np.zeros((len(root), self._free)), root])

    def rows(self, times):
        places = (times - self.centre) / self.half
        tones = np.hstack(
            [self._columns(times) * places[:, None] ** k for k in range(self._order + 1)]
        )
        tones = np.hstack([tones.real, -tones.imag]) if self.real else tones
        return np.hstack([np.vander(places, self._free), tones])

    def coefficients(self, penalty):
        """The tones' are fitted to the whitened samples, and the others to what those leave."""
        stacked = np.vstack([self._whitening @ self._rows, penalty**0.5 * self._root])
        targets = np.append(self._whitening @ self._y, np.zeros(len(self._root)))
        norms = np.linalg.norm(stacked, axis=0)
        found = np.linalg.lstsq(stacked / norms, targets)[0] / norms
        free = self._free
        left = (self._y - self._rows[:, free:] @ found[free:])[self._inside]
        terms = self._roots * self._rows[self._inside, :free]
        found[:free] = np.linalg.lstsq(terms, self._roots[:, 0] * left)[0]
        return found

    def taylor(self, penalty):
        """As (order + 1, tones): the coefficients of powers of the time from the centre."""
        s = self.coefficients(penalty)[self._free :]
        s = s[: len(s) // 2] + 1j * s[len(s) // 2 :] if self.real else s
        return s.reshape(self._order + 1, -1) / self.half ** np.arange(self._order + 1)[:, None]

    def tones(self, times, penalty):
        return self.rows(times)[:, self._free :] @ self.coefficients(penalty)[self._free :]

    def predict(self, times, penalty):
        return self.rows(times) @ self.coefficients(penalty)
