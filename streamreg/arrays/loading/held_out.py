"""The output of weights for snapshots that they were not trained on.

Its power is a criterion for the loading, and an honest measure of an amplitude's error. Below, M is
the number of snapshots and r their rank. A mirrored snapshot is held out with its mirror image.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from streamreg._simd import WIDTH, cells, get, load, packed, put, running_total, store, total, where
from streamreg._simd.jit import abs2, bare, dot, helper, kernel, plain, shared_kernel, summing
from streamreg.arrays.loading.correlation import correlation_time
from streamreg.arrays.loading.minimise import minimiser
from streamreg.arrays.loading.sample import Aims, Sample
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.eigen import eigen as eigenpairs
from streamreg.linalg.spectrum import squared
from streamreg.linalg.svd import keeps_digits

FOLDS = 4
_ROUNDING = 1e-12  # of a snapshot's leverage


class _Singly(NamedTuple):
    eigen: Floats
    """(r,): the sample's eigenvalues."""
    aim: Floats
    """(r,): the aim's power along each eigenvector."""
    rest: float
    """Its power outside them all."""
    caution: float
    inside: Array
    """(r,): its coordinates, which are real if the sample is mirrored."""
    right: Array
    """(r, M): the right singular vectors."""
    mirrored: bool
    powers: Floats
    """(M,): receives each snapshot's output power, at the last γ that was scored."""


class _InBlocks(NamedTuple):
    """The first four are as in `_Singly`. Each fold has the eigenvectors of the other snapshots."""

    eigen: Floats
    aim: Floats
    rest: float
    caution: float
    fold_eigen: Floats
    """(folds, r)"""
    fold_aim: Floats
    """(folds, r)"""
    cross: Array
    """(M, r): each snapshot's coordinates in its fold, times the conjugates of the aim's."""
    edges: Ints
    """(folds + 1,): where the folds start and stop."""


class LeaveOneOut:
    """Each snapshot is held out in turn, in closed form, at the same γ."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._right = np.ascontiguousarray(sample.right, complex)

    def _data(self, aims: Aims, k: int, caution: float) -> _Singly:
        sample = self._sample
        inside = np.asarray(aims.inside[k], complex)
        if sample.mirrored:
            inside = inside * np.exp(-0.5j * np.angle(inside @ inside))
        aim = sample.eigen, aims.power[k], aims.rest[k], caution
        return _Singly(*aim, inside, self._right, sample.mirrored, np.empty(sample.count))

    def select(self, aims: Aims, k: int, caution: float) -> tuple[float, int]:
        return _select_singly(plain(self._data(aims, k, caution)))

    def powers(self, aims: Aims, k: int, gamma: float) -> tuple[Floats, float]:
        """Of each snapshot's output, and the outputs' correlation time."""
        data = self._data(aims, k, 0.0)
        _singly_power(plain(data), np.array([gamma]))
        return data.powers, 1.0

    def residuals(self, gamma: float) -> Array:
        """(M, r): `γ (S + γ I)⁻¹ z`, what the others leave unexplained of each snapshot z."""
        sample = self._sample
        passed = gamma / (sample.eigen + gamma)
        right = sample.right
        scaled = sample.coordinates.T * passed
        kept = 1 - (1 - passed) @ squared(right) * (sample.count / sample.columns)
        kept = np.maximum(kept, 1e-15)[:, None]
        if not sample.mirrored:
            return np.asarray(scaled / kept)
        # The 2 × 2 matrix 1 − h takes x to `kept x − skew conj(x)`.
        skew = ((1 - passed) @ (right * right) / 2)[:, None]
        determinant = np.maximum(kept * kept - squared(skew), 1e-30)
        return np.asarray((kept * scaled + skew * scaled.conj()) / determinant)


class LeaveBlocksOut:
    """Each of `folds` runs is held out at the same λ. Training stays `margin` away from it."""

    def __init__(self, sample: Sample, margin: int, folds: int = FOLDS) -> None:
        count = sample.count
        rank = sample.rank
        snapshots = sample.coordinates
        folds = min(folds, count)
        self._eigen = sample.eigen
        self._edges = np.arange(folds + 1) * count // folds
        self._values = np.empty((folds, rank))
        self._turns = np.empty((folds, rank, rank), complex)
        self._held = np.empty((count, rank), complex)
        for fold, (start, stop) in enumerate(zip(self._edges, self._edges[1:], strict=False)):
            kept = np.hstack(
                [snapshots[:, : max(start - margin, 0)], snapshots[:, stop + margin :]]
            )
            columns = np.hstack([kept.real, kept.imag]) if sample.mirrored else kept
            left, values = _left_factors(columns)
            self._values[fold] = values * count / max(kept.shape[1], 1)
            self._turns[fold] = left.conj()
            self._held[start:stop] = snapshots[:, start:stop].T @ left.conj()

    def _data(self, aims: Aims, k: int, caution: float) -> _InBlocks:
        turned = aims.inside[k] @ self._turns
        cross = np.repeat(turned.conj(), np.diff(self._edges), axis=0) * self._held
        folds = self._values, squared(turned), cross, self._edges
        return plain(_InBlocks(self._eigen, aims.power[k], aims.rest[k], caution, *folds))

    def select(self, aims: Aims, k: int, caution: float) -> tuple[float, int]:
        return _select_in_blocks(self._data(aims, k, caution))

    def powers(self, aims: Aims, k: int, gamma: float) -> tuple[Floats, float]:
        # A fold may have too few snapshots to do without any loading.
        outputs = _block_outputs(self._data(aims, k, 0.0), max(gamma, 1e-12 * self._eigen[-1]))
        powers = squared(outputs)
        return powers, correlation_time(outputs[None] / (powers.sum() ** 0.5 or 1))

    def residuals(self, gamma: float) -> Array:
        folds = zip(np.split(self._held, self._edges[1:-1]), self._values, self._turns, strict=True)
        return np.vstack(
            [held * (gamma / (values + gamma)) @ turn.conj().T for held, values, turn in folds]
        )


def _left_factors(columns: Array) -> tuple[Array, Floats]:
    """A whole basis of eigenvectors for `columns @ columns^H`, and its eigenvalues."""
    values, rows = eigenpairs(columns @ columns.conj().T)
    values[columns.shape[1] :] = 0
    if not columns.shape[1] or keeps_digits(values[: columns.shape[1]]):
        return rows.T, values
    left, singular, _ = np.linalg.svd(columns, full_matrices=columns.shape[1] < len(columns))
    values[: len(singular)] = singular**2
    return left, values


HeldOut: TypeAlias = LeaveOneOut | LeaveBlocksOut


def fair_hold_out(sample: Sample) -> HeldOut:
    """One by one, unless a snapshot's neighbours would give it away."""
    if sample.correlation_time == 1:
        return LeaveOneOut(sample)
    margin = min(int(sample.correlation_time), sample.count // (2 * FOLDS))
    return _blocks(sample, margin, FOLDS)


def thrifty_hold_out(sample: Sample) -> HeldOut:
    """Shorter runs, where a fair hold-out might leave too few snapshots to null the interference.

    Every loading would then look alike. This one flatters them all, so it serves only to choose.
    """
    if sample.correlation_time == 1 or sample.count >= 2 * sample.rank:
        return fair_hold_out(sample)
    margin = min(int(sample.correlation_time / 2), sample.count // FOLDS)
    folds = min(max(int(sample.count / sample.correlation_time), FOLDS), 2 * FOLDS)
    return _blocks(sample, margin, folds)


def _blocks(sample: Sample, margin: int, folds: int) -> LeaveBlocksOut:
    return sample.once(("blocks", margin, folds), lambda: LeaveBlocksOut(sample, margin, folds))


def least_power(held_out: HeldOut, aims: Aims, caution: float = 0.0) -> tuple[Floats, Ints]:
    """Each aim's γ and status. `caution` is 1 over the number of independent snapshots."""
    gammas = np.empty(len(aims.rest))
    status = np.empty(len(aims.rest), np.int64)
    for k in range(len(gammas)):
        gammas[k], status[k] = held_out.select(aims, k, caution)
    return gammas, status


@bare
@summing
def _handicap(eigen: Floats, aim: Floats, rest: float, caution: float, gamma: float) -> float:
    """The factor by which a lighter loading must score better, as chance alone would let it.

    It grows with the degrees of freedom that the weights use, and with their length.
    """
    if caution == 0:
        return 1.0
    used = 0.0
    gain = rest
    length = rest
    for k in range(len(eigen)):
        inverse = 1 / (eigen[k] + gamma)
        used += eigen[k] * inverse
        gain += aim[k] * gamma * inverse
        length += aim[k] * (gamma * inverse) ** 2
    return math.exp(min(caution * used + caution**0.5 * math.log(length / gain**2), 500.0))


@kernel
def _singly_power(data: _Singly, gammas: Floats) -> Floats:
    """The total held-out power at each γ, by the Sherman-Morrison-Woodbury identity.

    With `B = (S + γ I)⁻¹`, `α = a^H B a`, `c = a^H B z` and `h = z^H B z`, the output for z is
    `u / (α + c^H u)`, where `u = c / (1 − h)`. In a mirrored sample, z's real and imaginary parts
    are two snapshots, so that c is a pair and h a 2 × 2 matrix. Each snapshot has a SIMD lane.
    """
    eigen = data.eigen
    rank, count = data.right.shape
    spare = rank < (2 * count if data.mirrored else count)
    scores = np.empty(len(gammas))
    inverse = np.empty((len(gammas), rank))
    alpha = np.empty(len(gammas))
    factors = np.empty(rank, np.complex128)
    terms = cells(5 * rank)
    sums = cells(len(gammas))
    for k in range(rank):
        factors[k] = data.inside[k].conjugate() * math.sqrt(eigen[k])
    for g, gamma in enumerate(gammas):
        for k in range(rank):
            inverse[g, k] = 1 / (eigen[k] + gamma)
        alpha[g] = dot(data.aim, inverse[g]) + (data.rest / gamma if data.rest > 0 else 0.0)
        put(sums, g, 0.0)
    for first in range(0, count, WIDTH):
        lanes = first, count - first
        counted = running_total(packed(1.0)) <= count - first
        # 1 − h at γ = 0: the mean of its diagonal, half the difference, and the other entry.
        left = packed(1.0)
        left_tilt = left_cross = packed(0.0)
        for k in range(rank):
            entry = load(data.right, k, lanes)
            product = factors[k] * entry
            leverage = abs2(entry) * (0.5 if data.mirrored else 1.0)
            put(terms, 5 * k, product.real)
            put(terms, 5 * k + 1, product.imag)
            put(terms, 5 * k + 2, leverage)
            left -= leverage
            if data.mirrored:
                put(terms, 5 * k + 3, entry.real * entry.real - leverage)
                put(terms, 5 * k + 4, entry.real * entry.imag)
                left_tilt -= get(terms, 5 * k + 3)
                left_cross -= get(terms, 5 * k + 4)
        explained = left < (_ROUNDING if spare else 2.0)
        left = where(explained, 0.0, left)
        left_tilt = where(explained, 0.0, left_tilt)
        left_cross = where(explained, 0.0, left_cross)
        for g, gamma in enumerate(gammas):
            real = imaginary = freed = tilt = cross = packed(0.0)
            for k in range(rank):
                real += inverse[g, k] * get(terms, 5 * k)
                imaginary += inverse[g, k] * get(terms, 5 * k + 1)
                freed += inverse[g, k] * get(terms, 5 * k + 2)
            # 1 − h as a sum of positive terms: the subtraction would cancel at small γ.
            kept = left + gamma * freed
            u_real = real
            u_imaginary = imaginary
            if data.mirrored:
                for k in range(rank):
                    tilt += inverse[g, k] * get(terms, 5 * k + 3)
                    cross += inverse[g, k] * get(terms, 5 * k + 4)
                tilt = (left_tilt + gamma * tilt) / kept
                cross = (left_cross + gamma * cross) / kept
                u_real = real - tilt * real - cross * imaginary
                u_imaginary = imaginary + tilt * imaginary - cross * real
                kept *= max(1 - tilt * tilt - cross * cross, _ROUNDING)
            below = alpha[g] * kept + real * u_real + imaginary * u_imaginary
            power = (u_real * u_real + u_imaginary * u_imaginary) / (below * below)
            store(data.powers, lanes, power)
            put(sums, g, get(sums, g) + where(counted, power, 0.0))
    for g, gamma in enumerate(gammas):
        scores[g] = total(get(sums, g)) * _handicap(eigen, data.aim, data.rest, data.caution, gamma)
    return scores


@shared_kernel
def _block_outputs(data: _InBlocks, gamma: float) -> Array:
    """(M,): each snapshot's output under the weights of its fold."""
    outputs = np.empty(len(data.cross), np.complex128)
    passed = np.empty(len(data.eigen))
    for fold in range(len(data.fold_eigen)):
        for k in range(len(passed)):
            passed[k] = gamma / (data.fold_eigen[fold, k] + gamma)
        scale = 1 / (data.rest + dot(passed, data.fold_aim[fold]))
        for i in range(data.edges[fold], data.edges[fold + 1]):
            outputs[i] = dot(passed, data.cross[i]) * scale
    return outputs


@helper
def _block_power(data: _InBlocks, gammas: Floats) -> Floats:
    scores = np.zeros(len(gammas))
    for g, gamma in enumerate(gammas):
        for output in _block_outputs(data, gamma):
            scores[g] += abs2(output)
        scores[g] *= _handicap(data.eigen, data.aim, data.rest, data.caution, gamma)
    return scores


_least_singly = minimiser(_singly_power)
_least_in_blocks = minimiser(_block_power)


@kernel
def _select_singly(data: _Singly) -> tuple[float, int]:
    return _least_singly(data)


@kernel
def _select_in_blocks(data: _InBlocks) -> tuple[float, int]:
    return _least_in_blocks(data)
