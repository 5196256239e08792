"""What all error bars share: allowing for an estimated noise level, and AR(1) residuals."""

import math
from statistics import NormalDist

import numpy as np

from streamreg._simd import Pack, where
from streamreg._simd.jit import bare
from streamreg.core.status import MISFIT
from streamreg.core.types import Floats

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


@bare
def widened(variance: Pack, freedom: Pack, widening: Floats) -> Pack:
    """An estimated variance, raised so that the normal 95% interval is Student's."""
    inverse = 1 / where(freedom > 1, freedom, 1.0)
    factor = 0.0
    for power in range(8, -1, -1):
        factor = factor * inverse + widening[power]
    return where(freedom > 0, variance * factor, np.inf)


@bare
def judge_correlation(
    raw_re: Pack, raw_im: Pack, count: Pack, fitted: Pack, taken_re: Pack, taken_im: Pack
) -> tuple[Pack, Pack, Pack]:
    """The noise's lag-1 correlation as far as the residuals' shows it, and a status bit.

    The fit took the share `fitted` of the noise out of the residuals, and `taken` of its lag-1
    correlation with it. That is put back.
    """
    re = raw_re * (1 - fitted) + taken_re
    im = raw_im * (1 - fitted) + taken_im
    evidence = (count - count * fitted) * (re * re + im * im)
    # White noise gives evidence near 1, and should leave the bars alone.
    belief = where(evidence > 6, 1 - 36 / (evidence * evidence), 0.0)
    return re * belief, im * belief, where(evidence > 16, MISFIT, 0)
