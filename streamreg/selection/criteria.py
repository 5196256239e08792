"""The `auto`, `ml` and `gcv` criteria, for a pack of problems.

Each score is `Σ weight_k(λ) power_k`, so one matrix product scores a grid for many problems.

The marginal likelihood is MacKay's evidence (Bayesian interpolation, 1992). `auto` multiplies it
by the amplitudes' standard deviation, a prior that keeps the estimate off the boundary where they
all vanish (Chung, Rabe-Hesketh, Dorie, Gelman and Liu, 2013). `gcv` is Golub, Heath and Wahba's.
"""

import math
from typing import NamedTuple

from streamreg._simd import Pack, get, packed, put, some, where
from streamreg._simd.jit import bare
from streamreg.core.types import Floats


class Problems(NamedTuple):
    """A pack of problems with n components each."""

    eigen: Floats
    """σ², falling, as n cells."""
    power: Floats
    """|b|² and then r0, as n + 1 cells."""
    weights: Floats
    """Room for n + 1 cells."""
    samples: Pack
    """N."""
    freedom: Pack
    """N less the rank."""
    prior: Pack
    """κ, the strength of the prior on λ, in samples. 0 gives the plain likelihood."""


@bare
def ml_weights(problems: Problems, lam: Pack) -> None:
    """`log q + (κ log λ − Σ log f) / (N − κ)` with `q = r0 + Σ f |b|²`, exponentiated."""
    eigen = problems.eigen
    weights = problems.weights
    n = len(eigen)
    log_product = packed(0.0)
    if some(problems.prior > 0):
        # In units of the largest σ², so that the score cannot overflow.
        relative = where(problems.prior > 0, lam / get(eigen, 0), 1.0)
        log_product = -problems.prior * math.log(relative)
    for first in range(0, n, 8):  # so few factors cannot underflow
        product = packed(1.0)
        for k in range(first, min(first + 8, n)):
            f = lam / (get(eigen, k) + lam)
            put(weights, k, f)
            product *= f
        log_product += math.log(product)
    factor = math.exp(-log_product / (problems.samples - problems.prior))
    for k in range(n):
        put(weights, k, get(weights, k) * factor)
    put(weights, n, factor)


@bare
def ml_slope(problems: Problems, lam: Pack) -> tuple[Pack, Pack]:
    """The score's first two derivatives by log λ; those of q are `q1` and `q2`."""
    eigen = problems.eigen
    power = problems.power
    samples = problems.samples - problems.prior
    q = get(power, len(eigen))
    q1 = 0.0
    q2 = 0.0
    dof = 0.0
    bend = 0.0
    for k in range(len(eigen)):
        inverse = 1 / (get(eigen, k) + lam)
        f = lam * inverse
        h = get(eigen, k) * inverse
        term = f * get(power, k)
        q = q + term
        q1 = q1 + h * term
        q2 = q2 + h * (h - f) * term
        dof = dof + h
        bend = bend + f * h
    inverse = samples / q
    rise = q1 * inverse
    return rise - dof + problems.prior, (q2 - q1 * rise * (1 / samples)) * inverse + bend


@bare
def gcv_weights(problems: Problems, lam: Pack) -> None:
    """Generalized cross-validation, `RSS / (N − dof)²` with `RSS = r0 + Σ f² |b|²`."""
    eigen = problems.eigen
    weights = problems.weights
    freedom = problems.freedom
    for k in range(len(eigen)):
        f = lam / (get(eigen, k) + lam)
        put(weights, k, f)
        freedom += where(get(eigen, k) > 0, f, 0.0)
    factor = 1 / (freedom * freedom)
    for k in range(len(eigen)):
        put(weights, k, get(weights, k) * get(weights, k) * factor)
    put(weights, len(eigen), factor)


@bare
def gcv_slope(problems: Problems, lam: Pack) -> tuple[Pack, Pack]:
    """The first two derivatives of the score's log by log λ, from those of RSS and `N − dof`."""
    eigen = problems.eigen
    power = problems.power
    free = problems.freedom
    rss = get(power, len(eigen))
    rss1 = 0.0
    rss2 = 0.0
    free1 = 0.0
    free2 = 0.0
    for k in range(len(eigen)):
        inverse = 1 / (get(eigen, k) + lam)
        f = lam * inverse
        h = get(eigen, k) * inverse
        term = f * f * get(power, k)
        rss = rss + term
        rss1 = rss1 + 2 * h * term
        rss2 = rss2 + 2 * h * (2 * h - f) * term
        free = free + where(h > 0, f, 0.0)
        free1 = free1 + f * h
        free2 = free2 + f * h * (h - f)
    rise = rss1 / rss
    gain = free1 / free
    return rise - 2 * gain, rss2 / rss - rise * rise - 2 * (free2 / free - gain * gain)
