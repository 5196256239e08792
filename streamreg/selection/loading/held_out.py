"""The output of weights for snapshots that they were not trained on.

Its power is a criterion for the loading, and an honest measure of an amplitude's error.
"""

import math
from typing import TypeAlias

import numpy as np

from streamreg._jit import abs2, helper, kernel, summing_kernel
from streamreg._types import Array, Floats, Ints
from streamreg.factor.spectrum import squared
from streamreg.selection.loading.correlation import correlation_time
from streamreg.selection.loading.minimise import minimiser
from streamreg.selection.loading.sample import Aims, Sample

FOLDS = 4

# Both begin with the eigenvalues, the aim's power along each and outside them all, and the caution.
_Singly: TypeAlias = tuple[Floats, Floats, float, float, Floats, Floats]
_InBlocks: TypeAlias = tuple[Floats, Floats, float, float, Floats, Floats, Array, Ints]


class LeaveOneOut:
    """Each snapshot is held out in turn, in closed form, at the same γ."""

    def __init__(self, sample: Sample) -> None:
        self._eigen, self._right = sample.eigen, np.ascontiguousarray(sample.right, complex)

    def _data(self, aims: Aims, k: int, caution: float) -> _Singly:
        terms = _singly_terms(self._eigen, self._right, np.asarray(aims.inside[k], complex))
        return self._eigen, aims.power[k], aims.rest[k], caution, *terms

    def select(self, aims: Aims, k: int, caution: float) -> tuple[float, int]:
        return _select_singly(self._data(aims, k, caution))

    def measure(self, aims: Aims, k: int, gamma: float) -> tuple[float, float]:
        """The outputs' mean power, and their correlation time."""
        total = np.empty((1, 1))
        _singly_power(self._data(aims, k, 0.0), np.array([gamma]), 1, total)
        return total[0, 0] / self._right.shape[1], 1.0


class LeaveBlocksOut:
    """Each of `FOLDS` runs is held out at the same λ. Training stays `margin` away from it."""

    def __init__(self, sample: Sample, margin: int) -> None:
        count, rank, snapshots = sample.count, sample.rank, sample.coordinates
        folds = min(FOLDS, count)
        self._eigen, self._edges = sample.eigen, np.arange(folds + 1) * count // folds
        self._values, self._turns = np.empty((folds, rank)), np.empty((folds, rank, rank), complex)
        self._held = np.empty((count, rank), complex)
        for fold, (start, stop) in enumerate(zip(self._edges, self._edges[1:], strict=False)):
            kept = np.hstack(
                [snapshots[:, : max(start - margin, 0)], snapshots[:, stop + margin :]]
            )
            padding = np.zeros((rank, max(rank - kept.shape[1], 0)))
            left, values, _ = np.linalg.svd(np.hstack([kept, padding]), full_matrices=False)
            self._values[fold] = values**2 * count / max(kept.shape[1], 1)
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
        total = float(squared(outputs).sum())
        return total / len(outputs), correlation_time(outputs[None] / (total**0.5 or 1))


HeldOut: TypeAlias = LeaveOneOut | LeaveBlocksOut


def fair_hold_out(sample: Sample) -> HeldOut:
    """One by one, unless a snapshot's neighbours would give it away."""
    if sample.correlation_time == 1:
        return LeaveOneOut(sample)
    return LeaveBlocksOut(sample, min(int(sample.correlation_time / 2), sample.count // FOLDS))


def least_power(held_out: HeldOut, aims: Aims, caution: float = 0.0) -> tuple[Floats, Ints]:
    """Each aim's γ and status. `caution` is 1 over the number of independent snapshots."""
    gammas, status = np.empty(len(aims.rest)), np.empty(len(aims.rest), np.int64)
    for k in range(len(gammas)):
        gammas[k], status[k] = held_out.select(aims, k, caution)
    return gammas, status


@summing_kernel
def _handicap(eigen: Floats, aim: Floats, rest: float, caution: float, gamma: float) -> float:
    """The factor by which a lighter loading must score better, as chance alone would let it.

    It grows with the degrees of freedom that the weights use, and with their length.
    """
    if caution == 0:
        return 1.0
    used, gain, length = 0.0, rest, rest
    for k in range(len(eigen)):
        inverse = 1 / (eigen[k] + gamma)
        used += eigen[k] * inverse
        gain += aim[k] * gamma * inverse
        length += aim[k] * (gamma * inverse) ** 2
    return math.exp(min(caution * used + caution**0.5 * math.log(length / gain**2), 500.0))


@kernel
def _singly_terms(eigen: Floats, right: Array, inside: Array) -> tuple[Floats, Floats]:
    """What each component adds to the two parts of c and to h, and the part of 1 − h with no γ."""
    rank, count = right.shape
    terms, unexplained = np.empty((rank + -rank % 4, 3 * count)), np.ones(count)
    for k in range(rank, len(terms)):
        for i in range(3 * count):
            terms[k, i] = 0
    for k in range(rank):
        factor, row = inside[k].conjugate() * eigen[k] ** 0.5, terms[k]
        entries, imaginary, leverage = right[k], row[count:], row[2 * count :]
        for i in range(count):
            product = factor * entries[i]
            row[i], imaginary[i] = product.real, product.imag
        for i in range(count):
            leverage[i] = abs2(entries[i])
            unexplained[i] -= leverage[i]
    for i in range(count):
        if rank == count or unexplained[i] < 1e-12:
            unexplained[i] = 0
    return terms, unexplained


@helper
def _three_sums(factors: Floats, terms: Floats, sums: Floats) -> None:
    """`sums = factors @ terms` for three rows, where BLAS would spend most of its time packing."""
    x, y, z = sums[0], sums[1], sums[2]
    for i in range(len(x)):
        x[i] = y[i] = z[i] = 0
    for k in range(0, len(terms), 4):
        t0, t1, t2, t3 = terms[k], terms[k + 1], terms[k + 2], terms[k + 3]
        x0, x1, x2, x3 = factors[0, k], factors[0, k + 1], factors[0, k + 2], factors[0, k + 3]
        y0, y1, y2, y3 = factors[1, k], factors[1, k + 1], factors[1, k + 2], factors[1, k + 3]
        z0, z1, z2, z3 = factors[2, k], factors[2, k + 1], factors[2, k + 2], factors[2, k + 3]
        for i in range(len(x)):
            a, b, c, d = t0[i], t1[i], t2[i], t3[i]
            x[i] = x[i] + x0 * a + x1 * b + x2 * c + x3 * d
            y[i] = y[i] + y0 * a + y1 * b + y2 * c + y3 * d
            z[i] = z[i] + z0 * a + z1 * b + z2 * c + z3 * d


@summing_kernel
def _singly_power(data: _Singly, gammas: Floats, lanes: int, out: Floats) -> None:
    """`Σ |c / (α (1 − h) + |c|²)|²` over the snapshots z.

    With `B = (S + γ I)⁻¹`, `α = a^H B a`, `c = a^H B z` and `h = z^H B z`.
    """
    eigen, aim, rest, caution, terms, unexplained = data
    rank, count = len(eigen), len(unexplained)
    inverse, sums = np.zeros((3, len(terms))), np.empty((3, 3 * count))
    for lane in range(lanes):
        place, gamma = lane % 3, gammas[lane]
        if place == 0:
            for ahead in range(min(3, lanes - lane)):
                row, shift = inverse[ahead], gammas[lane + ahead]
                for k in range(rank):
                    row[k] = 1 / (eigen[k] + shift)
            _three_sums(inverse, terms, sums)
        alpha, total = rest / gamma if rest > 0 else 0.0, 0.0
        for k in range(rank):
            alpha += aim[k] * inverse[place, k]
        real, imaginary, freed = sums[place], sums[place, count:], sums[place, 2 * count :]
        for i in range(count):
            size = real[i] ** 2 + imaginary[i] ** 2
            # 1 − h as a sum of positive terms: the subtraction would cancel at small γ.
            total += size / (alpha * (unexplained[i] + gamma * freed[i]) + size) ** 2
        out[0, lane] = total * _handicap(eigen, aim, rest, caution, gamma)


@kernel
def _block_outputs(data: _InBlocks, gamma: float) -> Array:
    _, _, rest, _, values, aim, cross, edges = data
    outputs, passed = np.empty(len(cross), np.complex128), np.empty(values.shape[1])
    for fold in range(len(values)):
        gain = rest
        for k in range(len(passed)):
            passed[k] = gamma / (values[fold, k] + gamma)
            gain += aim[fold, k] * passed[k]
        for i in range(edges[fold], edges[fold + 1]):
            total = 0j
            for k in range(len(passed)):
                total += cross[i, k] * passed[k]
            outputs[i] = total * (1 / gain)
    return outputs


@helper
def _block_power(data: _InBlocks, gammas: Floats, lanes: int, out: Floats) -> None:
    for lane in range(lanes):
        total = 0.0
        for output in _block_outputs(data, gammas[lane]):
            total += abs2(output)
        out[0, lane] = total * _handicap(data[0], data[1], data[2], data[3], gammas[lane])


_least_singly, _least_in_blocks = minimiser(_singly_power), minimiser(_block_power)


@kernel
def _select_singly(data: _Singly) -> tuple[float, int]:
    return _least_singly(data)


@kernel
def _select_in_blocks(data: _InBlocks) -> tuple[float, int]:
    return _least_in_blocks(data)
