"""Rules that read λ off the curve of the misfit: `discrepancy`, `slope` and `lcurve`."""

import math
from typing import TypeAlias

import numpy as np

from streamreg._simd import Pack, where
from streamreg._simd.jit import bare, kernel
from streamreg.core.status import AT_LOWER, AT_UPPER, NO_SOLUTION
from streamreg.core.types import Floats, Ints
from streamreg.linalg.spectrum import Spectrum
from streamreg.selection.single import minimiser, search_range, tabulator

RULES = ("discrepancy", "slope", "lcurve")
_RSS, _SLOPE, _CURVATURE = range(len(RULES))

_Data: TypeAlias = tuple[int, Floats, Floats]
"""Which measure, σ, and one lane's powers with r0 last."""


@bare
def _measure(data: _Data, lam: Pack) -> Pack:
    """RSS, `d RSS / dλ`, or the curvature of (log RSS, log ‖ŝ‖²)."""
    which, singular, power = data
    rss = power[-1]
    rise = 0.0
    size = 0.0
    for k in range(len(singular)):
        inverse = 1 / (singular[k] ** 2 + lam)
        f = lam * inverse
        h = singular[k] ** 2 * inverse
        rss += f * f * power[k]
        rise += 2 * f * f * h * power[k]  # d RSS / d log λ
        size += f * h * power[k]  # λ ‖ŝ‖²
    if which != _CURVATURE:
        return rss if which == _RSS else rise / lam
    balance = size / rss
    speed = 1 + balance * balance
    return where(rise > 0, balance * (size / rise - 1 - balance) / (speed * math.sqrt(speed)), 0.0)


@bare
def _score(data: _Data, lam: Pack) -> Pack:
    """Positive, and least where the measure is greatest."""
    measure = _measure(data, lam)
    if data[0] == _SLOPE:
        return 1 / max(measure, 1e-300)
    size = abs(measure) + math.sqrt(1 + measure * measure)
    return where(measure > 0, 1 / size, size)


_minimise = minimiser(_score)
_tabulate = tabulator(_measure)


@kernel
def _maximise(which: int, singular: Floats, powers: Floats, penalty: Floats, status: Ints) -> None:
    for lane in range(len(penalty)):
        sigma = singular[lane * len(singular) // len(penalty)]
        penalty[lane], status[lane] = _minimise((which, sigma, powers[lane]), sigma)


@kernel
def _match(goals: Floats, singular: Floats, powers: Floats, penalty: Floats, status: Ints) -> None:
    """RSS rises with λ, so bisection finds the only root."""
    for lane in range(len(penalty)):
        basis = lane * len(singular) // len(penalty)
        data = (_RSS, singular[basis], powers[lane])
        low, high = search_range(singular[basis])
        if _measure(data, high) <= goals[basis]:
            low = high
            status[lane] = NO_SOLUTION | AT_UPPER
        elif _measure(data, low) > goals[basis]:
            high = low
            status[lane] = NO_SOLUTION | AT_LOWER
        for _ in range(50):
            middle = low * math.sqrt(high / low)
            if _measure(data, middle) > goals[basis]:
                high = middle
            else:
                low = middle
        penalty[lane] = low


def select(rule: str, spectrum: Spectrum, noise_variance: float | None) -> tuple[Floats, Ints]:
    powers = np.ascontiguousarray(spectrum.power.T)
    penalty = np.empty(len(powers))
    status = np.zeros(len(powers), np.int64)
    if rule == "discrepancy":
        assert noise_variance is not None
        _match(noise_variance * spectrum.samples, spectrum.singular, powers, penalty, status)
    else:
        _maximise(RULES.index(rule), spectrum.singular, powers, penalty, status)
    return penalty, status


@kernel
def curve(which: int, singular: Floats, power: Floats, penalties: Floats) -> Floats:
    """What rule number `which` measures, at each λ."""
    return _tabulate((which, singular, power), penalties)
