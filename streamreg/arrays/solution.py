"""MVDR weights (Capon, 1969) for one sample, at a loading that is given or that a rule picks."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamreg.arrays.design import SingularError
from streamreg.arrays.loading import evidence, held_out
from streamreg.arrays.loading.sample import Sample
from streamreg.arrays.loading.shrinkage import shrinkage
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints

HELD_OUT = ("auto", "loo", "kfold")
"""The rules that choose a loading for each steering vector."""
_HEAVIEST = 1e6  # times the largest eigenvalue, which is where the search for λ ends


class LoadingChoice(NamedTuple):
    """A γ that does not depend on the steering vector, or several with their probabilities."""

    gammas: Floats
    probabilities: Floats
    status: int
    scale: float
    """γ is in units of its square."""


def choose(rule: float | str, sample: Sample, vectors: Array, test: Array | None) -> LoadingChoice:
    """With `test`, "ml" and "bayes" count that snapshot in; all the `vectors` may be in it."""
    if not isinstance(rule, str):
        gamma = sample.gamma(rule)
        status = 0
    elif not sample.rank:
        gamma = float(sample.count)
        status = Status.NO_SOLUTION
    elif rule in ("ledoit_wolf", "oas"):
        gamma, status = shrinkage(sample, rule)
    else:
        if test is None:
            data = evidence.evidence_of(sample)
        else:
            data = evidence.with_test(sample, np.linalg.qr(vectors.T).Q, test)
        gamma, status = evidence.most_likely(data)
        if rule == "bayes":
            return LoadingChoice(*evidence.posterior(data, gamma), status, sample.scale)
    return LoadingChoice(np.array([gamma]), np.ones(1), int(status), sample.scale)


def heaviest(sample: Sample) -> LoadingChoice:
    """The loading that gives delay-and-sum."""
    return LoadingChoice(np.array([_HEAVIEST]), np.ones(1), int(Status.AT_UPPER), sample.scale)


class MvdrSolution:
    """For steering vectors that share one sample. Arrays have a row for each."""

    def __init__(
        self, sample: Sample, vectors: Array, rule: float | str, choice: LoadingChoice | None = None
    ) -> None:
        """A rule that is not one of `HELD_OUT` comes with its `choice`."""
        self.sample = sample
        self.lengths = np.sqrt(np.vecdot(vectors, vectors).real)
        self.units = vectors / self.lengths[:, None]
        self.aims = aims = sample.split(self.units)
        self._rule = rule
        self.unspared: MvdrSolution | None = None
        """If this one spares a source, the one that did not, whose spectrum is Capon's."""
        self.status: Ints
        if choice is None:
            self.gammas, self.status = self._by_held_out_power()
            weights, self._capon = sample.solve(aims, self.gammas[:, None])
        else:
            gammas = choice.gammas * (choice.scale / sample.scale) ** 2
            if not gammas[0] and sample.rank < sample.dimensions:
                raise SingularError(
                    f"loading 0 needs a covariance of full rank, but {sample.count} snapshots span "
                    f"{sample.rank} of {sample.dimensions} dimensions; give more snapshots, or use "
                    'loading="auto"'
                )
            each = gammas + np.zeros((len(vectors), 1))
            weights, self._capon = sample.solve(aims, each, choice.probabilities)
            self.gammas = np.full(len(vectors), np.prod(gammas**choice.probabilities))
            self.status = np.full(len(vectors), choice.status)
        self.weights = weights / self.lengths[:, None]
        if sample.rank < sample.dimensions:
            self.status |= int(Status.RANK_DEFICIENT)

    def _by_held_out_power(self) -> tuple[Floats, Ints]:
        sample = self.sample
        count = len(self.lengths)
        if not sample.rank:
            return np.full(count, float(sample.count)), np.full(count, int(Status.NO_SOLUTION))
        if self._rule == "loo":
            return held_out.least_power(held_out.LeaveOneOut(sample), self.aims)
        if self._rule == "kfold":
            return held_out.least_power(held_out.LeaveBlocksOut(sample, 0), self.aims)
        caution = sample.correlation_time / sample.columns
        return held_out.least_power(held_out.thrifty_hold_out(sample), self.aims, caution)

    def loading(self) -> Floats:
        if isinstance(self._rule, str):
            return self.sample.per_snapshot(self.gammas)
        return np.full(len(self.gammas), self._rule)

    def spectrum(self) -> Floats:
        if self.unspared:
            return self.unspared.spectrum()
        return self.sample.per_snapshot(self._capon) / self.lengths**2

    def spectrum_along(self, vectors: Array) -> Floats:
        """The same for other rows of steering, at the loading of the first."""
        sample = self.sample
        gammas = np.full((len(vectors), 1), self.gammas[0])
        return sample.per_snapshot(sample.solve(sample.split(vectors), gammas)[1])

    @cached_property
    def held_out(self) -> tuple[Floats, Floats]:
        """(vectors, snapshots) output powers over `sample.scale²`, and each row's freedom."""
        sample = self.sample
        count = len(self.lengths)
        powers = np.full((count, sample.count), np.nan)
        if not sample.rank:
            return powers, np.full(count, np.nan)
        judge = held_out.fair_hold_out(sample)
        freedom = sample.freedom(self.gammas)
        for k, gamma in enumerate(self.gammas):
            found, time = judge.powers(self.aims, k, gamma)
            # One short series understates its correlation. And where all of a window's snapshots
            # are somewhat alike, they understate the power, as a sample does about its own mean.
            time = max(time, sample.correlation_time)
            powers[k] = found * (sample.count / (sample.count + 1 - time) / self.lengths[k] ** 2)
            freedom[k] = max(freedom[k] / time, 1)
        return powers, freedom

    def noise_variance(self) -> Floats:
        return self.sample.per_snapshot(self.held_out[0].sum(axis=1))
