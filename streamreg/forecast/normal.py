"""Ridge fits, through the shared λ search, of problems given by their normal equations.

A Gram matrix keeps half the digits. ForecastRows need no more, and the models' are cheap to form.
"""

import math

import numpy as np

from streamreg._simd.jit import abs2, shared_kernel
from streamreg.core.types import Array, Floats
from streamreg.linalg.eigen import diagonalise
from streamreg.selection.penalty import select_by_likelihood

_FAINTEST = 1e-12  # a smaller share of an energy is lost to rounding


@shared_kernel
def fit_normal(
    gram: Array, cross: Array, energy: float, samples: int
) -> tuple[Array, Floats, float]:
    """From `A^H A`, `A^H y` and `‖y‖²`: the amplitudes, their leverage, and λ by `ml`.

    Leverage is how far the data, rather than the prior, fix an amplitude: from 0 to 1.
    """
    n = len(gram)
    eigen, flat = diagonalise(gram.view(np.float64))
    right = flat.view(np.complex128)
    along = np.zeros(n, np.complex128)
    singular = np.zeros((1, n))
    power = np.zeros((n + 1, 1))
    rank = 0
    residual = energy
    while rank < min(n, samples) and eigen[rank] > _FAINTEST * eigen[0]:
        for i in range(n):
            along[rank] += right[rank, i].conjugate() * cross[i]
        singular[0, rank] = math.sqrt(eigen[rank])
        power[rank, 0] = abs2(along[rank]) / eigen[rank]
        residual -= power[rank, 0]
        rank += 1
    power[n, 0] = max(residual, _FAINTEST * energy) if rank < samples else 0.0
    count = np.empty(1)
    penalty = np.empty(1)
    count[0] = samples
    select_by_likelihood(singular, count, power, 0.0, penalty, np.empty(1, np.int64))
    amplitudes = np.zeros(n, np.complex128)
    leverage = np.zeros(n)
    for k in range(rank):
        inverse = 1 / (eigen[k] + penalty[0])
        for i in range(n):
            amplitudes[i] += right[k, i] * (along[k] * inverse)
            leverage[i] += abs2(right[k, i]) * (eigen[k] * inverse)
    return amplitudes, leverage, penalty[0]
