"""The `bayes` rule: average the solution over the posterior of λ, instead of picking one."""

from collections.abc import Iterator

import numpy as np

from streamreg._types import Floats, Ints
from streamreg.factor.spectrum import Solution, Spectrum
from streamreg.selection.penalty import score_weights, select_penalty
from streamreg.selection.single import search_range

_LANES = 256  # weighed at a time


def log_posterior(spectrum: Spectrum, basis: int, lanes: slice, penalties: Floats) -> Floats:
    """The log density of log λ, but for a constant, as (penalties, lanes)."""
    singular, samples = spectrum.singular[basis], max(float(spectrum.samples[basis]), 1.0)
    power = spectrum.power[:, lanes]
    total = power.sum(axis=0)
    shares = np.divide(power, total, out=np.ones_like(power), where=total > 0)
    scores = score_weights("ml", singular**2, samples, penalties) @ shares
    return -len(spectrum.projection) / 2 * samples * np.log(scores)


def _quadrature(spectrum: Spectrum) -> Iterator[tuple[int, slice, Floats, Floats]]:
    """For runs of lanes: the basis, the lanes, values of λ, and the weight of each in each lane."""
    bases, n = spectrum.singular.shape
    shared = spectrum.power.shape[1] // bases
    for basis in range(bases):
        low, high = np.log(search_range(spectrum.singular[basis]))
        # The posterior of log λ is never narrower than 1 / √n.
        penalties = np.exp(np.linspace(low, high, int((high - low) * 1.5 * (n + 16) ** 0.5)))
        for first in range(basis * shared, (basis + 1) * shared, _LANES):
            lanes = slice(first, min(first + _LANES, (basis + 1) * shared))
            density = log_posterior(spectrum, basis, lanes, penalties)
            weights = np.exp(np.maximum(density - density.max(axis=0), -200))
            weights[[0, -1]] /= 2
            yield basis, lanes, penalties, weights / weights.sum(axis=0)


def select(spectrum: Spectrum) -> tuple[Floats, Ints]:
    """The posterior's geometric mean, and the status of its mode."""
    penalty, status = select_penalty(spectrum, "ml")
    for _, lanes, penalties, weights in _quadrature(spectrum):
        penalty[lanes] = np.exp(np.log(penalties) @ weights)
    return penalty, status


def average(spectrum: Spectrum, solution: Solution) -> None:
    """Replace the amplitudes in `solution` by their posterior mean."""
    for basis, lanes, penalties, weights in _quadrature(spectrum):
        singular = spectrum.singular[basis, :, None]
        gains = singular / (singular**2 + penalties) @ weights
        solution.shrunk[:, :, lanes] = gains * spectrum.projection[:, : len(singular), lanes]
