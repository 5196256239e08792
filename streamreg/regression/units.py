"""The rule `auto`'s safeguard against columns in different units.

One λ takes all amplitudes to be of one size. A column of small numbers with a large amplitude is
then shrunk, however clear its effect. So where columns differ in size, a rival prior is heard: that
they all have the same effect on y, as in Zellner's (1986) g-prior.
"""

import math

from streamreg._simd.jit import bare
from streamreg.core.types import Floats

_ALIKE = 4.0  # columns whose energies lie within this factor of their mean need no safeguard
_MARGIN = 2.0  # by which the usual prior must win, in twice the log likelihood


@bare
def safe_penalty(
    penalty: float, spectrum: tuple[Floats, Floats, float], least_energy: float, real: bool
) -> float:
    """λ, lowered to what the rival would put on the smallest column unless the data refute that.

    `spectrum` has σ, one target's |b|² and then r0, and N. `least_energy` is that column's.
    """
    singular, power, samples = spectrum
    residual = power[len(singular)]
    rank = 0
    energy = 0.0
    explained = 0.0
    for k in range(len(singular)):
        rank += singular[k] > 0
        energy += singular[k] ** 2
        explained += power[k]
    freedom = samples - rank
    if not (_ALIKE * least_energy * len(singular) < energy and freedom >= 1 and residual > 0):
        return penalty
    penalised_residual = residual
    usual = 0.0
    for k in range(rank):
        shrinkage = penalty / (singular[k] ** 2 + penalty)
        penalised_residual += shrinkage * power[k]
        usual -= math.log(shrinkage)
    usual += samples * math.log(penalised_residual / samples)
    noise = residual / freedom
    # As under the usual prior, the signal is never taken to be nothing.
    signal = max(explained / rank - noise, noise / rank)
    shrinkage = noise / (signal + noise)
    rival = samples * math.log((residual + shrinkage * explained) / samples)
    rival -= rank * math.log(shrinkage)
    if (rival - usual) * (1 if real else 2) > _MARGIN:
        return penalty
    return min(penalty, least_energy * noise / signal)
