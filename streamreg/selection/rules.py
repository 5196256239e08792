"""One door to every rule for the penalty, for batches, windows and the tracker alike."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.common_settings import DEFAULT_FOLDS, PENALTY_RULES
from streamreg.core.types import Floats, Ints
from streamreg.linalg.projection import Rows
from streamreg.linalg.spectrum import Solution, Spectrum, solve
from streamreg.selection import bayes, held_out, misfit
from streamreg.selection.penalty import auto_prior, by_gcv, by_likelihood, score_weights
from streamreg.selection.single import search_range


class Curve(NamedTuple):
    """What a rule measures, against λ."""

    penalties: Floats
    values: Floats
    chosen: float
    """The λ that the rule picks."""


class Rule:
    """A penalty as the user gave it: a number, or a rule's name with its arguments."""

    def __init__(
        self, penalty: float | str, noise_variance: float | None = None, folds: int = DEFAULT_FOLDS
    ) -> None:
        self.penalty = checks.number_or_rule("penalty", penalty, PENALTY_RULES)
        self.folds = checks.whole("folds", folds, least=2)
        self.noise_variance = None
        if noise_variance is not None:
            self.noise_variance = checks.positive("noise_variance", noise_variance)
        elif penalty == "discrepancy":
            raise ValueError("penalty 'discrepancy' needs noise_variance")

    def select(self, spectrum: Spectrum, windows: Iterable[Rows]) -> tuple[Floats, Ints]:
        """λ and status bits for each lane. Only the rules that hold rows out read `windows`."""
        name = self.penalty
        lanes = spectrum.power.shape[1]
        if not isinstance(name, str):
            return np.full(lanes, name, float), np.zeros(lanes, np.int64)
        if name in ("auto", "ml"):
            return by_likelihood(spectrum, self.prior(spectrum))
        if name == "gcv":
            return by_gcv(spectrum)
        if name == "bayes":
            return bayes.select(spectrum)
        if name in misfit.RULES:
            return misfit.select(name, spectrum, self.noise_variance)
        penalty = np.empty(lanes)
        status = np.zeros(lanes, np.int64)
        targets = (held for rows in windows for held in held_out.errors(name, rows, self.folds))
        for lane, held in enumerate(targets):
            singular = spectrum.singular[lane * len(spectrum.singular) // lanes]
            penalty[lane], status[lane] = held_out.select(held, singular)
        return penalty, status

    def prior(self, spectrum: Spectrum) -> float:
        """The strength of the prior on λ, where the rule is a likelihood."""
        return auto_prior(len(spectrum.projection) == 1) if self.penalty == "auto" else 0.0

    def solve(self, spectrum: Spectrum, penalty: Floats) -> Solution:
        solution = solve(spectrum, penalty)
        if self.penalty == "bayes":
            bayes.average(spectrum, solution)
        if self.noise_variance is not None:
            solution.noise_variance[:] = self.noise_variance
            solution.freedom[:] = np.inf
        return solution

    def curve(self, spectrum: Spectrum, rows: Rows, penalties: ArrayLike | None) -> Curve:
        """The curve of a spectrum with one lane; by default, over the whole range of the search."""
        name = self.penalty
        singular = spectrum.singular[0]
        power = spectrum.power[:, 0].copy()
        if not isinstance(name, str):
            raise ValueError(f"only a rule has a curve, and {name!r} is a number")
        if penalties is None:
            penalties = np.geomspace(*search_range(singular), 400)
        at = np.array(checks.finite("penalties", penalties), ndmin=1)
        if at.ndim > 1 or at.dtype.kind == "c" or not (at > 0).all():
            raise ValueError("penalties must be a list of numbers above 0")
        samples = max(float(spectrum.samples[0]), 1.0)
        if name in held_out.RULES:
            values = held_out.curve(next(held_out.errors(name, rows, self.folds)), at)
        elif name in misfit.RULES:
            values = misfit.curve(misfit.RULES.index(name), singular, power, at)
            if name == "discrepancy" and self.noise_variance:
                values /= samples * self.noise_variance
        elif name == "bayes":
            values = bayes.log_posterior(spectrum, at)
            values -= values.max(initial=-np.inf)
        else:
            live = singular > 0
            weights = score_weights(name, singular[live] ** 2, samples, self.prior(spectrum), at)
            values = weights @ power[[*live, True]]
            with np.errstate(divide="ignore"):
                values = values if name == "gcv" else np.log(values)
        return Curve(at, values, float(self.select(spectrum, [rows])[0][0]))
