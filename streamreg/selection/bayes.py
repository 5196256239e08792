"""The `bayes` rule: average the solution over the posterior of λ, instead of picking one."""

import math

import numpy as np

from streamreg._simd import (
    LANES,
    WIDTH,
    Pack,
    cells,
    get,
    greatest,
    packed,
    packs_for,
    put,
    total,
    where,
)
from streamreg._simd.jit import bare, kernel
from streamreg.core.types import Floats, Ints
from streamreg.linalg.spectrum import Solution, Spectrum
from streamreg.selection.criteria import Problems, ml_weights
from streamreg.selection.penalty import by_likelihood, score_weights
from streamreg.selection.single import search_range


def log_posterior(spectrum: Spectrum, penalties: Floats) -> Floats:
    """The log density of log λ, but for a constant, for a spectrum with one lane."""
    samples = max(float(spectrum.samples[0]), 1.0)
    power = spectrum.power[:, 0]
    shares = power / power.sum() if power.any() else np.ones_like(power)
    scores = score_weights("ml", spectrum.singular[0] ** 2, samples, 0.0, penalties) @ shares
    return -len(spectrum.projection) / 2 * samples * np.log(scores)


def select(spectrum: Spectrum) -> tuple[Floats, Ints]:
    """The posterior's geometric mean, and the status of its mode."""
    return np.exp(_means(spectrum, 0)[0]), by_likelihood(spectrum, 0.0)[1]


def average(spectrum: Spectrum, solution: Solution) -> None:
    """Replace the amplitudes in `solution` by their posterior mean."""
    n = spectrum.singular.shape[1]
    solution.shrunk[:] = _means(spectrum, n)[1:] * spectrum.projection[:, :n]


def _means(spectrum: Spectrum, gains: int) -> Floats:
    """For each lane, the posterior mean of log λ, and then of so many `σ / (σ² + λ)`."""
    singular, samples, projection, power = spectrum
    means = np.empty((1 + gains, power.shape[1]))
    _integrate(singular, samples, len(projection) / 2, power, means)
    return means


@kernel
def _integrate(
    singular: Floats, samples: Floats, sharpness: float, power: Floats, means: Floats
) -> None:
    bases, n = singular.shape
    rows = len(means)
    shared = power.shape[1] // bases
    eigen = cells(n)
    for basis in range(bases):
        low, high = search_range(singular[basis])
        # The posterior of log λ is never narrower than 1 / √n.
        points = int(math.log(high / low) * 1.5 * math.sqrt(n + 16))
        step = math.log(high / low) / (points - 1)
        count = max(samples[basis], 1.0)
        packs = packs_for(points)
        weights = cells(packs * (n + 1)).reshape(packs, n + 1, WIDTH)
        values = cells(packs * rows).reshape(packs, rows, WIDTH)
        density = cells(packs)
        for k in range(n):
            put(eigen, k, singular[basis, k] ** 2)
        for pack in range(packs):
            place = math.log(low) + step * min(get(LANES) + pack * WIDTH, points - 1)
            lam = math.exp(place)
            zero = packed(0.0)
            ml_weights(Problems(eigen, eigen, weights[pack], packed(count), zero, zero), lam)
            put(values, pack, 0, place)
            for k in range(rows - 1):
                put(values, pack, k + 1, singular[basis, k] / (get(eigen, k) + lam))
        for lane in range(basis * shared, (basis + 1) * shared):
            mass = _weigh(weights, power, lane, -sharpness * count, points, density)
            for row in range(rows):
                moment = packed(0.0)
                for pack in range(packs):
                    moment += get(density, pack) * get(values, pack, row)
                means[row, lane] = total(moment) / mass


@bare
def _weigh(
    weights: Floats, power: Floats, lane: int, exponent: float, points: int, density: Floats
) -> Pack:
    """Fill in each point's weight in the trapezium rule, and return their sum."""
    whole = 0.0
    peak = packed(-np.inf)
    mass = packed(0.0)
    for k in range(len(power)):
        whole += power[k, lane]
    for pack in range(len(density)):
        score = packed(0.0)
        for k in range(len(power)):
            score += get(weights, pack, k) * (power[k, lane] / whole if whole > 0 else 1.0)
        put(density, pack, exponent * math.log(score))
        peak = max(peak, get(density, pack))
    top = greatest(peak)
    for pack in range(len(density)):
        point = get(LANES) + pack * WIDTH
        share = where((point == 0) | (point == points - 1), 0.5, where(point < points, 1.0, 0.0))
        put(density, pack, share * math.exp(max(get(density, pack) - top, -200.0)))
        mass += get(density, pack)
    return total(mass)
