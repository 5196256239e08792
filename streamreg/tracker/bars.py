"""Error bars that allow for correlated residuals and for an estimated noise level."""

import math

import numpy as np

from streamreg._jit import kernel
from streamreg._lanes import STRIP, multiply
from streamreg._types import Floats, Ints
from streamreg.factor.spectrum import Solution
from streamreg.tracker.model import Model
from streamreg.tracker.windows import Windows
from streamreg.uncertainty import WIDENING, allow_for_penalty, judge_correlation, widened


def error_bars(
    model: Model,
    windows: Windows,
    solution: Solution,
    estimated: Floats | None,
    recent_error: Floats,
    status: Ints,
) -> Floats:
    """Standard deviations of the amplitudes and then the forecasts. Flags misfit in `status`.

    `estimated` is λ, if it came from the data.
    """
    if estimated is not None:
        allow_for_penalty(windows.spectrum.singular, estimated, model.real, solution.inverse)
    bars = multiply(windows.readout.variances, solution.inverse)
    _scale(
        bars, windows.spectrum.singular, windows.counts, windows.correlation,
        solution.noise_variance, solution.freedom, recent_error,
        model.tones.clock.table[1], model.real, WIDENING[model.real], model.reach, status,
    )  # fmt: skip
    return bars


@kernel
def _scale(
    bars: Floats, singular: Floats, counts: Ints, correlation: Floats,
    noise: Floats, freedom: Floats, recent_error: Floats,
    turns: Floats, real: bool, widening: Floats, reach: Floats, status: Ints,
) -> None:  # fmt: skip
    """Turn variances for unit white noise into standard deviations, in place.

    The residual is taken as AR(1), and each tone's variance is scaled by that spectrum at its
    frequency. Where recent forecasts were worse than this model allows, their record counts.
    """
    tones, shared = len(turns), len(noise) // len(counts)
    rho_re, rho_im, base, colour = (
        np.empty(STRIP),
        np.empty(STRIP),
        np.empty(STRIP),
        np.empty(STRIP),
    )
    excess = np.empty(STRIP)
    turn_re = turn_im = 0.0
    for turn in turns:
        turn_re, turn_im = (
            turn_re + turn.real / tones,
            turn_im + (0.0 if real else turn.imag / tones),
        )
    for basis in range(len(counts)):
        count, fitted = max(counts[basis], 1), 0.0
        for sigma in singular[basis]:
            fitted += 1 / count if sigma > 1e-6 * singular[basis, 0] else 0.0
        mean = 1 / count if real else 0.0
        for first in range(basis * shared, (basis + 1) * shared, STRIP):
            strip = slice(first, min(first + STRIP, (basis + 1) * shared))
            raw_re, raw_im, flags = correlation[0, strip], correlation[1, strip], status[strip]
            variance, free, recent = noise[strip], freedom[strip], recent_error[strip]
            lanes = len(variance)
            for lane in range(lanes):
                rho_re[lane], rho_im[lane], flag = judge_correlation(
                    raw_re[lane], raw_im[lane], count, fitted + mean,
                    fitted * turn_re + mean, fitted * turn_im,
                )  # fmt: skip
                colour[lane] = 0.0
                flags[lane] |= flag
            for lane in range(lanes):
                base[lane] = widened(variance[lane], free[lane], widening)
            for k in range(tones):
                bar, cos, sin = bars[k, strip], turns[k].real, turns[k].imag
                for lane in range(lanes):
                    size = rho_re[lane] ** 2 + rho_im[lane] ** 2
                    density = (1 - size) / (
                        1 + size - 2 * (rho_re[lane] * cos + rho_im[lane] * sin)
                    )
                    colour[lane] += density
                    bar[lane] = math.sqrt(base[lane] * (density * bar[lane] + 1e-300))
            for h in range(len(reach)):
                bar = bars[tones + h, strip]
                for lane in range(lanes):
                    bar[lane] = base[lane] * (1 + colour[lane] / tones * (bar[lane] + mean))
                if reach[h] == 1:
                    for lane in range(lanes):
                        # No jump where the record takes over: it counts in full from 1.5 × the bar.
                        surplus = min(recent[lane] - bar[lane], 3 * recent[lane] - 4 * bar[lane])
                        excess[lane] = surplus if surplus > 0 else 0.0
            for h in range(len(reach)):
                bar = bars[tones + h, strip]
                for lane in range(lanes):
                    bar[lane] = math.sqrt(
                        bar[lane] + (reach[h] * excess[lane] if reach[h] else 0.0)
                    )
