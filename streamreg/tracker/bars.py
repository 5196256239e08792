"""Error bars that allow for correlated residuals, and for an estimated noise level and λ."""

import math

from streamreg._simd import Pack, get, packed, put, some, where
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
def noise_colour(
    raw: Pack, sigmas: Floats, count: Pack, real: bool, steps: Array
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
    taken = fitted * (turn * (1 / len(steps))) + each * int(real)
    re, im, flag = judge_correlation(
        raw.real, raw.imag, max(count, 1.0), fitted + each * int(real), taken.real, taken.imag
    )
    return complex(re, im), flag


@bare
def scale_bars(
    bars: Floats, noise: Pack, rho: Pack, mean: Pack, recent: Pack, steps: Array, reach: Floats
) -> None:
    """Turn variances for unit white noise into standard deviations: the tones', then forecasts'.

    The residual is taken as AR(1), and each tone's variance is scaled by that spectrum at its
    frequency. Where `recent` forecasts were worse than this model allows, their record counts.
    """
    tones = len(steps)
    size = abs2(rho)
    colour = packed(0.0)
    excess = packed(0.0)
    coloured = some(size > 0)
    for k in range(tones):
        density = packed(1.0)
        if coloured:
            density = (1 - size) / (1 + size - 2 * (rho * steps[k, 1].conjugate()).real)
        colour += density
        put(bars, k, math.sqrt(noise * (density * get(bars, k) + 1e-300)))
    for h in range(len(reach)):
        bar = noise * (1 + colour * (1 / tones) * (get(bars, tones + h) + mean))
        put(bars, tones + h, bar)
        if reach[h] == 1:
            # No jump where the record takes over: it counts in full from 1.5 × the bar.
            surplus = min(recent - bar, 3 * recent - 4 * bar)
            excess = where(surplus > 0, surplus, 0.0)
    for h in range(len(reach)):
        put(
            bars,
            tones + h,
            math.sqrt(get(bars, tones + h) + (reach[h] * excess if reach[h] else 0.0)),
        )
