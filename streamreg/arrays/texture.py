"""The noise's power in one snapshot, where it varies from each to the next (its *texture*).

What a snapshot holds off the steering vector tells how noisy its output is. That variance is taken
to be a sum of three terms: a constant, the energy left once the interference is cancelled, and the
whole energy. With the second alone, the detector is of the normalised matched filter's kind (Conte,
Lops and Ricci, 1995). The terms' weights are fitted to the held-out training snapshots, so that
thermal noise may stay steady while clutter comes and goes.
"""

from typing import NamedTuple

import numpy as np

from streamreg.arrays.loading.held_out import fair_hold_out
from streamreg.arrays.loading.sample import Sample
from streamreg.arrays.loading.sizes import reference_gamma
from streamreg.arrays.screening import HeldOutPowers
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared

_STEPS = 30
_LEAST = 1e-100


class Texture(NamedTuple):
    """One target's fit. Powers are in units of `scale²`."""

    scale: Floats
    blocked: Array
    """(2, sensors, targets): orthonormal columns to leave out of the residual, and the energy."""
    weights: Floats
    """(3,): of the terms."""
    doubt: Floats
    """(3, 3): the covariance of those weights."""
    scatter: Floats
    """(3,): each term's own relative variance, at a given texture."""

    def variance(self, terms: Floats) -> tuple[Floats, Floats]:
        """For (snapshots, 3) terms: each output's variance, and the freedom of that estimate."""
        variance = np.maximum(terms @ self.weights, _LEAST)
        shares = terms / variance[:, None]
        doubt = shares @ (self.weights * self.scatter) + np.vecdot(shares, shares @ self.doubt)
        return variance, 1 / np.clip(doubt, 1e-9, 1)


class Textures:
    """What the fits of all the targets share."""

    def __init__(self, sample: Sample, weights: Floats) -> None:
        """The sample's snapshots carry the roots of these weights."""
        gamma = reference_gamma(sample)
        self.strong: Array = sample.basis * np.sqrt(sample.eigen / (sample.eigen + gamma))
        """(sensors, rank): `I − strong strong^H` cancels the interference."""
        self._scale = sample.scale
        self._weights = weights
        residuals = fair_hold_out(sample).residuals(gamma)
        self._rows = np.stack([residuals, sample.coordinates.T]) @ sample.basis.T
        self._scatter = np.array([0, _scatter(residuals), _scatter(sample.coordinates.T)])

    def fit(self, targets: Array, used: Array, outputs: HeldOutPowers) -> tuple[Texture, Floats]:
        """The fit to the outputs of the `used` snapshots, and the terms of all the snapshots.

        `targets` has a row for each steering vector whose echo may be in a snapshot.
        """
        blocked = np.linalg.qr(np.stack([_cancelled(targets, self.strong), targets]).mT).Q
        every = _terms(self._rows, blocked, self._weights)
        terms = every[used]
        powers = np.fmax(outputs.powers[used], _LEAST)
        weights = np.median(powers[:, None] / terms, axis=0)
        # Multiplicative updates keep the weights positive (Févotte, Bertin and Durrieu, 2009).
        for _ in range(_STEPS):
            inverse = 1 / (terms @ weights)
            weights *= (powers * inverse * inverse) @ terms / (inverse @ terms)
        shares = terms / (terms @ weights)[:, None]
        norms = np.linalg.norm(shares, axis=0)
        information = (shares / norms).T @ (shares / norms) + 1e-9 * np.eye(3)
        doubt = np.linalg.inv(information) / np.outer(norms, norms)
        doubt *= len(powers) / np.fmax(outputs.freedom, 1)
        return Texture(np.array(self._scale), blocked, weights, doubt, self._scatter), every


def noise_in(block: Array, strong: Array, texture: Texture) -> tuple[Floats, Floats]:
    """The variance of each test snapshot's output, and the freedom of that estimate."""
    with np.errstate(over="ignore", invalid="ignore"):
        rows = block / texture.scale
        parts = np.stack([_cancelled(rows, strong), rows])
        variance, freedom = texture.variance(_terms(parts, texture.blocked, np.ones(len(rows))))
        return variance * texture.scale**2, freedom


def _cancelled(rows: Array, strong: Array) -> Array:
    return np.asarray(rows - (rows @ strong.conj()) @ strong.T)


def _terms(parts: Array, blocked: Array, constant: Floats) -> Floats:
    """(snapshots, 3), from their residuals and themselves as (2, snapshots, sensors)."""
    beside = squared(parts - (parts @ blocked.conj()) @ blocked.mT).sum(axis=-1)
    return np.maximum(np.column_stack([constant, *beside]), _LEAST)


def _scatter(rows: Array) -> float:
    """The relative variance of a Gaussian row's energy: the mean squared cosine between two."""
    units = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _LEAST)
    count = len(rows)
    return max(float(squared(units.conj().T @ units).sum() - count) / (count * (count - 1)), 0)
