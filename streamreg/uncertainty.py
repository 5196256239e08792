"""What all error bars share: allowing for an estimated noise level and λ, and AR(1) residuals."""

import math
from statistics import NormalDist

import numpy as np

from streamreg._jit import helper, kernel
from streamreg._lanes import STRIP
from streamreg._types import Floats
from streamreg.status import Status

_MISFIT = int(Status.MISFIT)

# Student's 95% point over the normal one, as series in 1/ν: Cornish-Fisher for real data, and for
# complex data the exact squared radius, ν (20^(1/ν) − 1) / log 20.
_Z = NormalDist().inv_cdf(0.975) ** 2
_REAL = np.array(
    [
        1,
        (_Z + 1) / 4,
        np.polyval([5, 16, 3], _Z) / 96,
        np.polyval([3, 19, 17, -15], _Z) / 384,
        np.polyval([79, 776, 1482, -1920, -945], _Z) / 92160,
    ]
)
WIDENING = {
    True: np.convolve(_REAL, _REAL),
    False: np.array([math.log(20) ** k / math.factorial(k + 1) for k in range(9)]),
}
"""By whether the data are real."""


@helper
def widened(variance: float, freedom: float, widening: Floats) -> float:
    """An estimated variance, raised so that the normal 95% interval is Student's."""
    inverse, factor = 1 / (freedom if freedom > 1 else 1.0), 0.0
    for power in range(8, -1, -1):
        factor = factor * inverse + widening[power]
    return variance * factor if freedom > 0 else np.inf


@kernel
def allow_for_penalty(singular: Floats, penalty: Floats, real: bool, inverse: Floats) -> None:
    """Raise `1 / (σ² + λ)`, as (n, lanes), for λ having been estimated from the same data.

    `1/λ` is the amplitudes' variance over the noise's, and enters the error with weight f². Few
    components bear on it, so it is raised as Student's t would, by its Fisher information. Without
    this, a tone too faint to be noticed would be given as zero with no uncertainty.
    """
    shared, spare = len(penalty) // len(singular), np.empty(STRIP)
    for basis in range(len(singular)):
        for first in range(basis * shared, (basis + 1) * shared, STRIP):
            strip = slice(first, min(first + STRIP, (basis + 1) * shared))
            lam = penalty[strip]
            for lane in range(len(lam)):
                spare[lane] = 0.0
            for k in range(len(inverse)):
                eigen, row = singular[basis, k] ** 2, inverse[k, strip]
                for lane in range(len(lam)):
                    spare[lane] += (eigen * row[lane]) ** 2 * (0.5 if real else 1.0)
            for lane in range(len(lam)):
                information = spare[lane]
                spare[lane] = 1.5 / (information + math.sqrt(information)) if information else 0.0
            for k in range(len(inverse)):
                row = inverse[k, strip]
                for lane in range(len(lam)):
                    row[lane] *= 1 + spare[lane] * lam[lane] * row[lane]


@helper
def judge_correlation(
    raw_re: float, raw_im: float, count: float, fitted: float, taken_re: float, taken_im: float
) -> tuple[float, float, int]:
    """The noise's lag-1 correlation as far as the residuals' shows it, and a status bit.

    The fit took the share `fitted` of the noise out of the residuals, and `taken` of its lag-1
    correlation with it. That is put back.
    """
    re, im = raw_re * (1 - fitted) + taken_re, raw_im * (1 - fitted) + taken_im
    evidence = (count - count * fitted) * (re * re + im * im)
    # White noise gives evidence near 1, and should leave the bars alone.
    belief = 1 - 36 / (evidence * evidence) if evidence > 6 else 0.0
    return re * belief, im * belief, _MISFIT if evidence > 16 else 0
