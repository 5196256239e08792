"""The snapshots' likelihood when Q⁻¹ has the Wishart prior `∝ |Q⁻¹|^(ν−N) etr(−γ Q⁻¹)`."""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import helper, kernel, shared_kernel
from streamreg.arrays.loading.minimise import gamma_grid, minimiser
from streamreg.arrays.loading.sample import Sample
from streamreg.core.types import Array, Floats

# the quadrature in log γ, whose steps widen away from the peak
_NODES = 193
_FINEST = 0.1


class Evidence(NamedTuple):
    eigen: Floats
    """(rank,): the sample's eigenvalues."""
    sensors: int
    snapshots: int
    half: float
    """½ for real data, and 1 for complex."""
    values: Floats
    powers: Floats
    """For a test snapshot's residual r: `r^H (S + γ I)⁻¹ r = Σ powers / (values + γ)`."""


def evidence_of(sample: Sample) -> Evidence:
    half = 0.5 if sample.real else 1.0
    nothing = np.empty(0)
    return Evidence(sample.eigen, sample.dimensions, sample.count, half, nothing, nothing)


def with_test(sample: Sample, targets: Array, snapshot: Array) -> Evidence:
    """Counts in a test snapshot, less its best fit by the orthonormal columns `targets`."""
    # That fit's weighted residual is the snapshot's, in the space that the targets leave.
    beside = sample.without(targets)
    residual = beside.split((snapshot - targets @ (snapshot @ targets.conj()))[None] / sample.scale)
    values = np.append(beside.eigen * (beside.scale / sample.scale) ** 2, 0)
    powers = np.append(residual.power[0], residual.rest)
    return evidence_of(sample)._replace(snapshots=sample.count + 1, values=values, powers=powers)


def posterior(evidence: Evidence, peak: float) -> tuple[Floats, Floats]:
    """Values of γ and their probabilities, under a prior uniform in log γ over the search range."""
    ends = np.arcsinh(np.log(gamma_grid(evidence.eigen)[[0, -1]] / peak) / _FINEST)
    steps = np.linspace(ends[0], ends[1], _NODES)
    gammas = peak * np.exp(_FINEST * np.sinh(steps))
    logs = _log_evidences(evidence, gammas)
    mass = np.exp(logs - logs.max()) * np.cosh(steps)
    mass[[0, -1]] /= 2
    likely = mass > 1e-14 * mass.sum()
    return gammas[likely], mass[likely] / mass[likely].sum()


@helper
def _polygamma(x: float) -> tuple[float, float]:
    """The digamma and trigamma functions, by recurrence and then their asymptotic series."""
    first = second = 0.0
    while x < 12:
        first = first - 1 / x
        second = second + 1 / (x * x)
        x = x + 1
    u = 1 / (x * x)
    first += math.log(x) - 0.5 / x - u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u / 240)))
    return first, second + (1 + 0.5 / x + u * (1 / 6 - u * (1 / 30 - u * (1 / 42 - u / 30)))) / x


@helper
def _polygamma_sums(start: float, terms: int, half: float) -> tuple[float, float]:
    """Both functions, summed over `half × (start + i)` for i below `terms`."""
    stride = int(1 / half)
    digamma = 0.0
    trigamma = 0.0
    for phase in range(min(stride, terms)):
        x = half * (start + phase)
        first, second = _polygamma(x)
        for _ in range(phase, terms, stride):
            digamma = digamma + first
            trigamma = trigamma + second
            step = 1 / x
            first = first + step
            second = second - step * step
            x = x + 1
    return digamma, trigamma


@helper
def _best_excess(spread: float, sensors: int, count: int, half: float) -> float:
    """The ν that maximises the evidence, less N − 1."""
    excess = 1e-3
    most = 1e3 * (sensors + count)
    # The slope falls and is convex, so Newton's steps from the left never overshoot.
    for _ in range(100):
        more = _polygamma_sums(excess + count, sensors, half)
        fewer = _polygamma_sums(excess, sensors, half)
        step = min((spread - more[0] + fewer[0]) / (half * (more[1] - fewer[1])), most - excess)
        if not step > 1e-7 * excess:
            break
        excess += step
    return excess


@shared_kernel
def log_evidence(evidence: Evidence, gamma: float, excess: float) -> float:
    """Up to a constant, at `ν = N − 1 + excess`; an excess of 0 stands for the best one."""
    eigen, sensors, count, half, values, powers = evidence
    misfit = 0.0
    for k in range(len(values)):
        misfit += powers[k] / (values[k] + gamma)
    spread = math.log1p(misfit)
    for value in eigen:
        spread += math.log1p(value / gamma)
    if excess == 0:
        excess = _best_excess(spread, sensors, count, half)
    total = -half * ((excess + sensors - 1 + count) * spread + count * sensors * math.log(gamma))
    for i in range(sensors):
        total += math.lgamma(half * (excess + i + count)) - math.lgamma(half * (excess + i))
    return total


@shared_kernel
def _log_evidences(evidence: Evidence, gammas: Floats) -> Floats:
    logs = np.empty(len(gammas))
    for g in range(len(gammas)):
        logs[g] = log_evidence(evidence, gammas[g], 0.0)
    return logs


@helper
def _improbability(evidence: Evidence, gammas: Floats) -> Floats:
    scores = _log_evidences(evidence, gammas)
    entries = evidence.sensors * evidence.snapshots * evidence.half
    for g in range(len(scores)):
        scores[g] = math.exp(min(-scores[g] / entries, 700.0))
    return scores


_least_improbable = minimiser(_improbability)


@kernel
def most_likely(evidence: Evidence) -> tuple[float, int]:
    return _least_improbable(evidence)
