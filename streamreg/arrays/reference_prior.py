"""Amplitudes under the reference prior `1 / (|Q| Π (d_i − d_j)^β)`, by Gibbs sampling.

In Q's eigenvalues d and eigenvectors U the product cancels the Jacobian, which leaves `Π 1 / d_i`
and a uniform U. Then the amplitudes, d, and the turn of any two eigenvectors can each be drawn
exactly. Arrays lead with an axis of independent chains.
"""

import numpy as np

from streamreg.arrays.design import BeamDesign, SingularError
from streamreg.arrays.loading.sample import Sample
from streamreg.core import checks
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared
from streamreg.linalg.svd import Svd

_MOST_SENSORS = 16
_CHAINS = 32
_WARM_UP = 20  # steps for each sensor


def sample_amplitudes(
    svd: Svd, design: BeamDesign, block: Array, draws: int, seed: int
) -> dict[str, Array]:
    """Each snapshot's posterior mean and standard deviation, and the split R̂ of its chains."""
    draws = checks.whole("draws", draws, least=4)
    seed = checks.whole("seed", seed, least=0)
    sample = Sample(svd)
    if design.sensors > _MOST_SENSORS:
        raise ValueError(
            f'the reference prior is for at most {_MOST_SENSORS} sensors; use loading="bayes"'
        )
    if sample.rank < design.sensors:
        raise SingularError(
            f"the reference prior needs a covariance of full rank, but {sample.count} snapshots "
            f"span {sample.rank} of {design.sensors} dimensions"
        )
    shape = len(block), len(design.vectors)
    whole = np.asarray(checks.present(block).all(axis=1))
    fields = {
        "amplitudes": np.full(shape, np.nan, sample.basis.dtype),
        "amplitude_std": np.full(shape, np.nan),
        "r_hat": np.full(shape, np.nan),
        "status": np.full(shape, int(Status.MISSING | Status.EMPTY)) * ~whole[:, None],
    }
    for k in np.flatnonzero(whole):
        chains = _Chains(sample, design.vectors.T, block[k] / sample.scale, seed)
        steps = [chains.step() for _ in range(_WARM_UP * design.sensors + draws)][-draws:]
        means, variances = (np.array(part) for part in zip(*steps, strict=True))
        # Averaging each Q's exact mean and variance is steadier than averaging drawn amplitudes.
        variance = variances.mean(axis=(0, 1)) + means.var(axis=(0, 1))
        fields["amplitudes"][k] = means.mean(axis=(0, 1)) * sample.scale
        fields["amplitude_std"][k] = np.sqrt(variance) * sample.scale
        fields["r_hat"][k] = np.maximum(split_r_hat(means), split_r_hat(np.log(variances)))
    return {name: array.reshape(len(block), *design.shape) for name, array in fields.items()}


def split_r_hat(draws: Array) -> Floats:
    """Gelman and Rubin's ratio over the halves of each chain; `draws` is (steps, chains, ...)."""
    half = len(draws) // 2
    halves = np.concatenate([draws[:half], draws[-half:]], axis=1)
    within = halves.var(axis=0, ddof=1).mean(axis=0)
    between = halves.mean(axis=0).var(0, ddof=1)
    # A quantity that varies only by rounding has nothing to converge to.
    floor = 1e-24 * squared(halves).mean(axis=(0, 1)) + np.finfo(float).tiny
    return np.sqrt((half - 1) / half + between / (within + floor))


def _adjoint(matrices: Array) -> Array:
    return matrices.conj().mT


class _Chains:
    def __init__(self, sample: Sample, steering: Array, snapshot: Array, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._real = sample.real
        self._half = 0.5 if sample.real else 1.0
        self._count = sample.count + 1
        self._sensors = n = len(snapshot)
        # U is never needed, only U^H times these: a root of S, the snapshot and the steering.
        columns = np.column_stack([sample.basis * np.sqrt(sample.eigen), snapshot, steering])
        self._turned = np.linalg.qr(self._normal(_CHAINS, n, n)).Q @ columns
        self._precision = 1 / squared(self._turned[..., :n]).mean(axis=-1)

    def _normal(self, *shape: int) -> Array:
        if self._real:
            return self._rng.standard_normal(shape)
        return self._rng.standard_normal((*shape, 2)).view(complex)[..., 0] * 0.5**0.5

    def step(self) -> tuple[Array, Floats]:
        """Move on, and return the amplitudes' mean and variance given the Q that was left."""
        n = self._sensors
        root = np.sqrt(self._precision)[..., None]
        snapshot = self._turned[..., n : n + 1]
        steering = self._turned[..., n + 1 :]
        q, r = np.linalg.qr(root * steering)
        spread = np.linalg.inv(r)
        mean = spread @ (_adjoint(q) @ (root * snapshot))
        amplitudes = mean + spread @ self._normal(*mean.shape)
        noise = np.concatenate([self._turned[..., :n], snapshot - steering @ amplitudes], axis=-1)
        energies = self._half * squared(noise).sum(axis=-1)
        self._precision = self._rng.gamma(self._half * self._count, 1 / energies)
        self._turn(noise, self._rng.permutation(n)[: n - n % 2].reshape(-1, 2))
        return mean[..., 0], squared(spread).sum(axis=-1)

    def _turn(self, noise: Array, pairs: Array) -> None:
        """Redraw each pair of eigenvectors within the plane that it spans."""
        rows = noise[:, pairs]
        precision = self._precision[:, pairs]
        energies, axes = np.linalg.eigh(rows @ _adjoint(rows))
        # The first vector's share x of the stronger axis has density ∝ exp(−pull x).
        pull = self._half * np.diff(energies)[..., 0] * (precision[..., 0] - precision[..., 1])
        if self._real:
            angle = self._rng.vonmises(0, np.abs(pull) / 2) / 2
            likely = np.cos(angle)
            unlikely = np.sin(angle)
        else:
            rate = np.maximum(np.abs(pull), 1e-12)
            share = -np.log1p(self._rng.random(pull.shape) * np.expm1(-rate)) / rate
            phase = np.exp(2j * np.pi * self._rng.random(pull.shape))
            likely = np.sqrt(1 - share)
            unlikely = np.sqrt(share) * phase
        weak = np.where(pull > 0, likely, unlikely)
        strong = np.where(pull > 0, unlikely, likely)
        turn = np.stack([weak, strong, -strong.conj(), weak.conj()], axis=-1).reshape(axes.shape)
        self._turned[:, pairs] = turn @ _adjoint(axes) @ self._turned[:, pairs]
