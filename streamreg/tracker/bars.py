"""Error bars that allow for the noise's colour, for shrinkage, and for an estimated λ."""

import math

from streamreg._simd import Pack, get, packed, put, where
from streamreg._simd.jit import abs2, bare
from streamreg.core.error_bars import judge_correlation
from streamreg.core.types import Array, Floats


@bare
def allow_for_penalty(sigmas: Floats, penalty: Pack, real: bool, inverse: Floats) -> None:
    """Raise `1 / (σ² + λ)` for λ having been estimated from the same data.

    `1/λ` is the amplitudes' variance over the noise's, and enters the error with weight f². Few
    components bear on it, so it is raised as Student's t would, by its Fisher information. Without
    this, a tone too faint to be noticed would be given as zero with no uncertainty.
    """
    information = packed(0.0)
    for k in range(len(sigmas)):
        share = get(sigmas, k) * get(sigmas, k) * get(inverse, k)
        information += share * share * (0.5 if real else 1.0)
    extra = where(information > 0, 1.5 / (information + math.sqrt(information)), 0.0) * penalty
    for k in range(len(sigmas)):
        put(inverse, k, get(inverse, k) * (1 + extra * get(inverse, k)))


@bare
def residual_correlation(
    raw: Pack, sigmas: Floats, count: Pack, free: int, real: bool, steps: Array
) -> tuple[Pack, Pack]:
    """The noise's lag-1 correlation, from the residuals', and a status bit.

    `steps[:, 1]` is each tone's phasor one sample on.
    """
    turn = 0j
    fitted = packed(0.0)
    each = 1 / max(count, 1.0)
    for k in range(len(steps)):
        turn += steps[k, 1].real if real else steps[k, 1]
    for k in range(len(sigmas)):
        fitted = where(get(sigmas, k) > 1e-6 * get(sigmas, 0), fitted + each, fitted)
    taken = fitted * (turn * (1 / len(steps))) + each * free
    re, im, flag = judge_correlation(
        raw.real, raw.imag, max(count, 1.0), fitted + each * free, taken.real, taken.imag
    )
    return complex(re, im), flag


@bare
def density(rho: Pack, step: complex) -> Pack:
    """The spectrum of AR(1) noise of unit variance, at a tone whose phasor turns by `step`."""
    size = abs2(rho)
    return (1 - size) / (1 + size - 2 * (rho * step.conjugate()).real)


@bare
def aged_ratio(ratio: Pack, noise: Pack, then: Pack) -> Pack:
    """A tone's measured ratio, now that the whitened noise's variance is `noise` and not `then`.

    If that has fallen, what made the noise uneven has probably left the window.
    """
    left = min(where(noise > 0, 2 * noise / then, 0.0), 1.0)
    return where(ratio > 1, 1 + (ratio - 1) * left * left, min(ratio / left, 1.0))


@bare
def unshrunk_power(amplitude: Pack, shortfall: Pack) -> Pack:
    """What a tone's power would be if it alone had lost the share `shortfall` of itself to λ."""
    left = max(1 - shortfall, 0.2)
    return abs2(amplitude) / (left * left)


@bare
def bias_variance(power: Pack, strongest: Pack, shortfall: Pack) -> Pack:
    """A variance whose interval covers a tone's bias, from its `unshrunk_power` and the greatest.

    λ presumes that all tones are alike. Where a few are far stronger, they share their amplitudes
    with those that they cannot be told from, and the posterior variance does not show it.
    """
    return shortfall * shortfall * (0.4 * power + 0.15 * strongest)


@bare
def surplus(recent: Pack, variance: Pack) -> Pack:
    """How much worse `recent` forecasts were than the model allows."""
    # No jump where the record takes over: it counts in full from 1.5 × the variance.
    excess = min(recent - variance, 3 * recent - 4 * variance)
    return where(excess > 0, excess, 0.0)
