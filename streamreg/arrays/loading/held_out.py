"""The output of weights for snapshots that they were not trained on.

Its power is a criterion for the loading, and an honest measure of an amplitude's error.
"""

import math
from typing import TypeAlias

import numpy as np

from streamreg._simd import WIDTH, cells, get, load, packed, put, running_total, total, where
from streamreg._simd.jit import abs2, bare, dot, helper, kernel, shared_kernel, summing
from streamreg.arrays.loading.correlation import correlation_time
from streamreg.arrays.loading.minimise import minimiser
from streamreg.arrays.loading.sample import Aims, Sample
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.eigen import eigen as eigenpairs
from streamreg.linalg.spectrum import squared
from streamreg.linalg.svd import keeps_digits

FOLDS = 4

# Both begin with the eigenvalues, the aim's power along each and outside them all, and the caution.
_Singly: TypeAlias = tuple[Floats, Floats, float, float, Array, Array]
_InBlocks: TypeAlias = tuple[Floats, Floats, float, float, Floats, Floats, Array, Ints]


class LeaveOneOut:
    """Each snapshot is held out in turn, in closed form, at the same γ."""

    def __init__(self, sample: Sample) -> None:
        self._eigen = sample.eigen
        self._right = np.ascontiguousarray(sample.right, complex)

    def _data(self, aims: Aims, k: int, caution: float) -> _Singly:
        inside = np.asarray(aims.inside[k], complex)
        return self._eigen, aims.power[k], aims.rest[k], caution, inside, self._right

    def select(self, aims: Aims, k: int, caution: float) -> tuple[float, int]:
        return _select_singly(self._data(aims, k, caution))

    def measure(self, aims: Aims, k: int, gamma: float) -> tuple[float, float]:
        """The outputs' mean power, and their correlation time."""
        energy = _singly_power(self._data(aims, k, 0.0), np.array([gamma]))[0]
        return energy / self._right.shape[1], 1.0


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
            left, values = _left_factors(kept)
            self._values[fold] = values * count / max(kept.shape[1], 1)
            self._turns[fold] = left.conj()
            self._held[start:stop] = snapshots[:, start:stop].T @ left.conj()

    def _data(self, aims: Aims, k: int, caution: float) -> _InBlocks:
        turned = aims.inside[k] @ self._turns
        cross = np.repeat(turned.conj(), np.diff(self._edges), axis=0) * self._held
        folds = self._values, squared(turned), cross, self._edges
        return self._eigen, aims.power[k], aims.rest[k], caution, *folds

    def select(self, aims: Aims, k: int, caution: float) -> tuple[float, int]:
        return _select_in_blocks(self._data(aims, k, caution))

    def measure(self, aims: Aims, k: int, gamma: float) -> tuple[float, float]:
        # A fold may have too few snapshots to do without any loading.
        outputs = _block_outputs(self._data(aims, k, 0.0), max(gamma, 1e-12 * self._eigen[-1]))
        energy = float(squared(outputs).sum())
        return energy / len(outputs), correlation_time(outputs[None] / (energy**0.5 or 1))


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
    return LeaveBlocksOut(sample, min(int(sample.correlation_time), sample.count // (2 * FOLDS)))


def thrifty_hold_out(sample: Sample) -> HeldOut | None:
    """Shorter runs, where a fair hold-out might leave too few snapshots to null the interference.

    Every loading would then look alike. This one flatters them all, so it serves only to choose.
    """
    if sample.correlation_time == 1 or sample.count >= 2 * sample.rank:
        return None
    margin = min(int(sample.correlation_time / 2), sample.count // FOLDS)
    folds = min(max(int(sample.count / sample.correlation_time), FOLDS), 2 * FOLDS)
    return LeaveBlocksOut(sample, margin, folds)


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
    """`Σ |c / (α (1 − h) + |c|²)|²` over the snapshots z, a lane for each.

    With `B = (S + γ I)⁻¹`, `α = a^H B a`, `c = a^H B z` and `h = z^H B z`.
    """
    eigen, aim, rest, caution, inside, right = data
    (rank, count) = right.shape
    scores = np.empty(len(gammas))
    inverse = np.empty((len(gammas), rank))
    alpha = np.empty(len(gammas))
    factors = np.empty(rank, np.complex128)
    terms = cells(3 * rank)
    sums = cells(len(gammas))
    for k in range(rank):
        factors[k] = inside[k].conjugate() * math.sqrt(eigen[k])
    for g, gamma in enumerate(gammas):
        for k in range(rank):
            inverse[g, k] = 1 / (eigen[k] + gamma)
        alpha[g] = dot(aim, inverse[g]) + (rest / gamma if rest > 0 else 0.0)
        put(sums, g, 0.0)
    for first in range(0, count, WIDTH):
        counted = running_total(packed(1.0)) <= count - first
        unexplained = packed(1.0)
        for k in range(rank):
            entry = load(right, k, (first, count - first))
            product = factors[k] * entry
            leverage = abs2(entry)
            put(terms, 3 * k, product.real)
            put(terms, 3 * k + 1, product.imag)
            put(terms, 3 * k + 2, leverage)
            unexplained -= leverage
        unexplained = where(unexplained < (1e-12 if rank < count else 2.0), 0.0, unexplained)
        for g, gamma in enumerate(gammas):
            real = imaginary = freed = packed(0.0)
            for k in range(rank):
                real += inverse[g, k] * get(terms, 3 * k)
                imaginary += inverse[g, k] * get(terms, 3 * k + 1)
                freed += inverse[g, k] * get(terms, 3 * k + 2)
            # 1 − h as a sum of positive terms: the subtraction would cancel at small γ.
            size = real * real + imaginary * imaginary
            below = alpha[g] * (unexplained + gamma * freed) + size
            put(sums, g, get(sums, g) + where(counted, size / (below * below), 0.0))
    for g, gamma in enumerate(gammas):
        scores[g] = total(get(sums, g)) * _handicap(eigen, aim, rest, caution, gamma)
    return scores


@shared_kernel
def _block_outputs(data: _InBlocks, gamma: float) -> Array:
    _, _, rest, _, values, aim, cross, edges = data
    outputs = np.empty(len(cross), np.complex128)
    passed = np.empty(values.shape[1])
    for fold in range(len(values)):
        for k in range(len(passed)):
            passed[k] = gamma / (values[fold, k] + gamma)
        scale = 1 / (rest + dot(passed, aim[fold]))
        for i in range(edges[fold], edges[fold + 1]):
            outputs[i] = dot(passed, cross[i]) * scale
    return outputs


@helper
def _block_power(data: _InBlocks, gammas: Floats) -> Floats:
    scores = np.zeros(len(gammas))
    for g, gamma in enumerate(gammas):
        for output in _block_outputs(data, gamma):
            scores[g] += abs2(output)
        scores[g] *= _handicap(data[0], data[1], data[2], data[3], gamma)
    return scores


_least_singly = minimiser(_singly_power)
_least_in_blocks = minimiser(_block_power)


@kernel
def _select_singly(data: _Singly) -> tuple[float, int]:
    return _least_singly(data)


@kernel
def _select_in_blocks(data: _InBlocks) -> tuple[float, int]:
    return _least_in_blocks(data)
