"""Diagonal loading of a covariance: the rules, and the weights that follow.

With `S = Σ z z^H` over M snapshots, the loaded covariance is `S / M + λ I`. The criteria work with
`γ = M λ`, in units of S's largest eigenvalue.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamreg._jit import helper, kernel
from streamreg._types import Array, Floats
from streamreg.factor.spectrum import above_rounding, planes, squared
from streamreg.factor.thin_svd import Svd
from streamreg.selection.search import (
    GRID,
    Callback,
    fill_grid,
    searcher,
    slope_by_differences,
    workspace,
)
from streamreg.status import Status

RULES = ("auto", "loo", "ml")

_LooData: TypeAlias = tuple[Floats, Floats, Floats, Floats, Floats, float]
_MlData: TypeAlias = tuple[Floats, int, int, float]


class SingularError(ValueError):
    """Without loading, this covariance has no inverse."""


class Beam(NamedTuple):
    weights: Array
    loading: float
    status: Status


def design_beam(svd: Svd, steering: Array, rule: float | str) -> Beam:
    """The weights `Q̂⁻¹ a / (a^H Q̂⁻¹ a)` for the snapshots that `svd` factors."""
    sensors, count = len(steering), svd.Vh.shape[1]
    rank = int(above_rounding(svd.S, svd.S[0]).sum())
    basis, singular = svd.U[:, :rank], svd.S[:rank]
    inside = (steering.conj() @ basis).conj()
    outside = steering - basis @ inside if rank < sensors else np.zeros(sensors)
    status = Status.RANK_DEFICIENT if rank < sensors else Status.OK
    if not isinstance(rule, str):
        gamma = rule * count
    elif rank == 0:
        gamma, status = float(count), status | Status.NO_SOLUTION
    else:
        eigen = (singular / singular[0]) ** 2
        if rule == "ml":
            live = int((squared(basis) @ eigen > 1e-28).sum())
            found = _by_ml((eigen, live, count, 1.0 if basis.dtype.kind == "c" else 0.5))
        else:
            length = np.linalg.norm(steering)
            found = _by_loo(_loo_data(eigen, svd.Vh[:rank], inside / length, outside / length))
        gamma, status = found[0] * singular[0] ** 2, status | found[1]
    if gamma == 0 and rank < sensors:
        raise SingularError(
            f"loading 0 needs a covariance of full rank, but {count} snapshots span {rank} of "
            f'{sensors} dimensions; give more snapshots, or use loading="auto"'
        )
    least = gamma if rank < sensors else singular[-1] ** 2 + gamma
    direction = basis @ (inside * (least / (singular**2 + gamma))) + outside
    weights = direction / np.vdot(steering, direction)
    return Beam(weights, float(gamma / count), Status(status))


def _loo_data(eigen: Floats, right: Array, inside: Array, outside: Array) -> _LooData:
    leverage = np.ascontiguousarray(squared(right))
    unexplained = 1 - leverage.sum(axis=0)
    unexplained[unexplained < 1e-12] = 0
    cross = np.hstack([*planes((inside.conj() * np.sqrt(eigen))[:, None] * right)])
    return (
        eigen,
        squared(inside),
        leverage,
        unexplained,
        np.ascontiguousarray(cross),
        float(squared(outside).sum()),
    )


@helper
def _held_out_power(data: _LooData, gammas: Floats, lanes: int, out: Floats) -> None:
    """`Σ |c / (α (1 − h) + |c|²)|²`: each snapshot's output from weights trained without it."""
    eigen, aim, leverage, unexplained, cross, outside = data
    rank, count = leverage.shape
    inverse = np.empty((lanes, rank))
    for lane in range(lanes):
        for k in range(rank):
            inverse[lane, k] = 1 / (eigen[k] + gammas[lane])
    c, freed = np.dot(inverse, cross), np.dot(inverse, leverage)
    for lane in range(lanes):
        alpha, total = outside / gammas[lane], 0.0
        for k in range(rank):
            alpha += aim[k] * inverse[lane, k]
        for i in range(count):
            size = c[lane, i] ** 2 + (c[lane, count + i] ** 2 if c.shape[1] > count else 0.0)
            # 1 − h as a sum of positive terms: the subtraction would cancel at small γ.
            total += size / (alpha * (unexplained[i] + gammas[lane] * freed[lane, i]) + size) ** 2
        out[0, lane] = total


@helper
def _polygamma(x: float) -> tuple[float, float]:
    """The digamma and trigamma functions, by recurrence and then their asymptotic series."""
    first = second = 0.0
    while x < 12:
        first, second, x = first - 1 / x, second + 1 / (x * x), x + 1
    u = 1 / (x * x)
    first += math.log(x) - 0.5 / x - u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u / 240)))
    return first, second + (1 + 0.5 / x + u * (1 / 6 - u * (1 / 30 - u * (1 / 42 - u / 30)))) / x


@helper
def _best_confidence(spread: float, sensors: int, count: int, half: float) -> float:
    """The ν that maximises the evidence, given `spread = log |I + S/γ|`, less N − 1."""
    excess, most = 1e-3, 1e3 * (sensors + count)
    # The slope falls and is convex, so Newton's steps from the left never overshoot.
    for _ in range(100):
        slope, bend = -spread, 0.0
        for i in range(sensors):
            more, fewer = _polygamma(half * (excess + i + count)), _polygamma(half * (excess + i))
            slope, bend = slope + more[0] - fewer[0], bend + half * (more[1] - fewer[1])
        step = min(-slope / bend, most - excess)
        if not step > 1e-7 * excess:
            break
        excess += step
    return excess


@helper
def _improbability(data: _MlData, gammas: Floats, lanes: int, out: Floats) -> None:
    """Minus the log evidence under a Wishart prior on Q⁻¹, per entry of the data, exponentiated."""
    eigen, sensors, count, half = data
    for lane in range(lanes):
        spread = 0.0
        for value in eigen:
            spread += math.log1p(value / gammas[lane])
        excess = _best_confidence(spread, sensors, count, half)
        evidence = -half * (
            (excess + sensors - 1 + count) * spread + count * sensors * math.log(gammas[lane])
        )
        for i in range(sensors):
            evidence += math.lgamma(half * (excess + i + count)) - math.lgamma(half * (excess + i))
        out[0, lane] = math.exp(min(-evidence / (half * count * sensors), 700.0))


def _rule(value: Callback) -> Callable[[Any], tuple[float, int]]:
    search = searcher(value, slope_by_differences(value))

    @helper
    def select(data: _LooData | _MlData) -> tuple[float, int]:
        grid, scores = np.empty(GRID), np.empty((1, GRID))
        gamma, status = np.empty(1), np.empty(1, np.int64)
        fill_grid(1.0, data[0][-1], grid)
        value(data, grid, len(grid), scores)
        search(
            data,
            grid,
            scores.reshape(GRID, 1),
            (0, len(grid)),
            workspace(len(gamma)),
            gamma,
            status,
        )
        return gamma[0], status[0]

    return select


_select_loo, _select_ml = _rule(_held_out_power), _rule(_improbability)


@kernel
def _by_loo(data: _LooData) -> tuple[float, int]:
    return _select_loo(data)


@kernel
def _by_ml(data: _MlData) -> tuple[float, int]:
    return _select_ml(data)
