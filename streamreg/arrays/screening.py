"""Training that is not Gaussian: outlying snapshots, and heavy tails.

An outlier is a snapshot that the others cannot explain. So interference that recurs is learnt, and
a glitch is left out. Where all the snapshots vary in power, each is divided by its own size, as in
Tyler's estimator of scatter (1987).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri

from streamreg.arrays.design import BeamDesign, Origin
from streamreg.arrays.loading.sample import Sample
from streamreg.arrays.loading.sizes import ENERGY, RESIDUAL, Sizes, sizes
from streamreg.arrays.training import WIDEST
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared
from streamreg.linalg.svd import decompose

MOST_PASSES = 5
"""One outlier can hide another, so the search is repeated without it."""
FEWEST = 6
"""Among fewer snapshots, none can be called unusual."""

_GATE = 5.5  # standard deviations
_SUSPICION = 0.03  # the chance that any of a window's Gaussian outputs is looked into
_CHANCE = 3e-8  # that one is then taken for an outlier
_MEDIANS = {True: chdtri(1, 0.5), False: chdtri(2, 0.5) / 2}  # of a real or complex power of mean 1
_MEDIAN_EFFICIENCY = 0.4
_QUARTILE = 0.6745  # of a normal distribution
_DISPERSED = 8.0  # about four standard errors of a variance, times the root of the count
_TYLER_STEPS = 2
_UNDERSTATED = 2.0  # in its logarithm, the most that a residual may understate a snapshot's size
_FILL = 4.0  # times the median energy


class Screened(NamedTuple):
    sample: Sample
    """Of the snapshots whose weight is above 0, each times the root of that."""
    weights: Floats
    outlying: Array
    heavy: bool = False
    """Whether the noise has heavy tails."""


def screen(design: BeamDesign, snapshots: Array, sample: Sample) -> Screened:
    """`sample` is that of all the snapshots."""
    as_given = Screened(sample, np.ones(sample.count), np.zeros(sample.count, bool))
    if sample.count < FEWEST or not sample.rank or not (design.rejects or design.automatic):
        return as_given
    found = sizes(sample)
    if found.peak < _GATE - 1 and not _dispersed(found, sample):
        return as_given
    energy = squared(snapshots / sample.scale).sum(axis=1)
    kept = np.asarray(snapshots.any(axis=1))  # zeros mark a dropout, and say nothing of the noise
    outlying = as_given.outlying
    if design.rejects:
        fills = _fill_values(snapshots, energy, kept)
        outlying = fills.copy()
        for _ in range(MOST_PASSES):
            sample = _without(snapshots, kept & ~outlying, sample)
            if sample.count < FEWEST or not (beyond := _beyond_gate(sizes(sample))).any():
                break
            outlying[kept & ~outlying] = beyond
        outlying = fills | passing(outlying & ~fills, design.origin)
        kept &= ~outlying
    sample = _without(snapshots, kept, sample)
    weights = kept.astype(float)
    if not (design.automatic and _dispersed(sizes(sample), sample)):
        return Screened(sample, weights, outlying)
    energy = squared(snapshots[kept] / sample.scale).sum(axis=1)
    for _ in range(_TYLER_STEPS):
        logs = sizes(sample).logs
        logs -= np.median(logs, axis=1, keepdims=True)
        # A snapshot that repeats another has no residual, and is not for that reason small.
        least = np.clip(logs[ENERGY], -60, 0) - _UNDERSTATED
        weights[kept] *= np.exp(-np.maximum(logs[RESIDUAL], least))
        weights *= energy.sum() / (weights[kept] @ energy)
        sample = Sample(decompose(snapshots[kept].T * np.sqrt(weights[kept])))
    return Screened(sample, weights, outlying, heavy=True)


class HeldOutPowers(NamedTuple):
    """For each snapshot, the output power of weights that were not trained on it."""

    powers: Floats
    freedom: float
    """How many independent values their level rests on."""
    real: bool

    def suspects(self) -> Array:
        """Those that may be outliers. Several together spoil the weights, and hide each other."""
        powers = self.powers.copy()
        powers.partition(len(powers) // 2)
        level = powers[len(powers) // 2] / _MEDIANS[self.real]
        return self._above(level, _MEDIAN_EFFICIENCY, _SUSPICION / len(powers))

    def confirmed(self, suspects: Array) -> Array:
        """Those of the suspects that are too large for noise, under weights from the others."""
        return np.asarray(suspects & self._above(self.powers[~suspects].mean(), 1.0, _CHANCE))

    def _above(self, level: float, efficiency: float, chance: float) -> Array:
        parts = 1 if self.real else 2
        gate = fdtri(parts, parts * efficiency * self.freedom, 1 - chance)
        return np.asarray(self.powers > (gate * level if level > 0 else np.inf))


def passing(outlying: Array, origin: Origin) -> Array:
    """Less a run of them that lasts to the newest snapshot, which is a new source."""
    if origin is Origin.CELLS:
        return outlying
    evidence = np.cumsum(np.where(outlying, 1, -0.5)[::-1])
    if evidence.max() < 1.5:
        return outlying
    return np.asarray(outlying & (np.arange(len(outlying))[::-1] > evidence.argmax()))


def _fill_values(snapshots: Array, energy: Floats, kept: Array) -> Array:
    """Snapshots that are beyond any signal, or are large and exactly repeat another."""
    _, which, copies = np.unique(snapshots, axis=0, return_inverse=True, return_counts=True)
    repeated = copies[which] > 1
    ordinary = kept & ~repeated
    if 2 * ordinary.sum() < kept.sum():  # coarsely quantised, so that repeats are usual
        ordinary = kept
        repeated = ~kept
    usual = np.median(energy[ordinary])
    return np.asarray(energy > np.where(repeated, _FILL, WIDEST) * usual)


def _without(snapshots: Array, kept: Array, latest: Sample) -> Sample:
    """The sample of those kept. The sets that `screen` tries in turn differ in size, if at all."""
    return latest if kept.sum() == latest.count else Sample(decompose(snapshots[kept].T))


def _dispersed(found: Sizes, sample: Sample) -> bool:
    independent = sample.count / sample.correlation_time
    allowed = 1 + _DISPERSED / independent**0.5
    return independent >= FEWEST and found.dispersion > allowed


def _beyond_gate(found: Sizes) -> Array:
    median, upper = np.quantile(found.logs, [0.5, 0.75], axis=1)
    variance = ((upper - median) / _QUARTILE) ** 2
    # Where the energy has heavy tails, so has whatever leaks from it into the residual.
    texture = variance[ENERGY] - 2 * found.expected[ENERGY]
    spread = max(found.expected[RESIDUAL], variance[RESIDUAL], texture) ** 0.5
    return np.asarray(found.logs[RESIDUAL] > median[RESIDUAL] + _GATE * spread)
