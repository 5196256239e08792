"""The `ml` and `gcv` criteria, for a pack of problems.

Each score is `Σ weight_k(λ) power_k`, so one matrix product scores a grid for many problems.
"""

import math
from typing import TypeAlias

from streamreg._simd import Pack, get, packed, put, where
from streamreg._simd.jit import bare
from streamreg.core.types import Floats

Data: TypeAlias = tuple[Floats, Floats, Floats, Pack, Pack]
"""Cells of σ², of the powers with r0 last, and for the weights; N; and N less the rank."""


@bare
def ml_weights(data: Data, lam: Pack) -> None:
    """Marginal likelihood, `log q − Σ log f / N` with `q = r0 + Σ f |b|²`, exponentiated."""
    eigen, _, weights, samples, _ = data
    n = len(eigen)
    log_product = 0.0
    for first in range(0, n, 8):  # so few factors cannot underflow
        product = packed(1.0)
        for k in range(first, min(first + 8, n)):
            f = lam / (get(eigen, k) + lam)
            put(weights, k, f)
            product *= f
        log_product += math.log(product)
    factor = math.exp(-log_product / samples)
    for k in range(n):
        put(weights, k, get(weights, k) * factor)
    put(weights, n, factor)


@bare
def ml_slope(data: Data, lam: Pack) -> tuple[Pack, Pack]:
    eigen, power, _, samples, _ = data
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
    return rise - dof, (q2 - q1 * rise * (1 / samples)) * inverse + bend


@bare
def gcv_weights(data: Data, lam: Pack) -> None:
    """Generalized cross-validation, `RSS / (N − dof)²` with `RSS = r0 + Σ f² |b|²`."""
    eigen, _, weights, _, freedom = data
    for k in range(len(eigen)):
        f = lam / (get(eigen, k) + lam)
        put(weights, k, f)
        freedom += where(get(eigen, k) > 0, f, 0.0)
    factor = 1 / (freedom * freedom)
    for k in range(len(eigen)):
        put(weights, k, get(weights, k) * get(weights, k) * factor)
    put(weights, len(eigen), factor)


@bare
def gcv_slope(data: Data, lam: Pack) -> tuple[Pack, Pack]:
    eigen, power, _, _, free = data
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
