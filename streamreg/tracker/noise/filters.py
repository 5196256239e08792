"""Fitting the whitening filter, and weighing it against least squares.

A tone whose amplitude changes within the span still leaves something at its frequency. Whitening
that away would take the tone with it, so the covariance is loaded until no tone lies in a notch.
"""

import cmath
import math

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array
from streamreg.tracker.noise.autoregression import fit_filter, output_variance
from streamreg.tracker.noise.ratios import Target, measure_ratios
from streamreg.tracker.noise.span import Room, Span, SpanFit

# Ratios of the amplitudes' variances, with and without a filter.
_BETTER = 1.1
CLEARLY = 2.0
_WORTHWHILE = 0.25  # the most of the noise that a long filter may leave
_NOTCH_WIDTH = 1.5  # bins of the window, to each side of a tone


@stage
def gain_at(taps: Array, cycles: float) -> complex:
    turn = cmath.exp(-2j * math.pi * cycles)
    gain = 0j
    for i in range(len(taps) - 1, -1, -1):
        gain = gain * turn + taps[i]
    return gain


@bare
def _notches_a_tone(taps: Array, target: Target) -> bool:
    side = _NOTCH_WIDTH / target.window
    for nominal in target.cycles:
        cycles = nominal * target.pace
        power = abs2(gain_at(taps, cycles))
        if power < 0.25:
            beside = min(abs2(gain_at(taps, cycles - side)), abs2(gain_at(taps, cycles + side)))
            if power <= 0.7 * beside:
                return True
    return False


@bare
def _is_long(order: int, target: Target) -> bool:
    """A filter that reaches back over a tenth of the window is slow to let go of a step."""
    return order > max(target.window // 10, 1)


@bare
def fit_whitening(
    room: Room, fit: SpanFit, target: Target, innovation: float, out: Array
) -> tuple[int, float]:
    """Fill in the filter. Returns its order, which is 0 if it gains little, and the loading."""
    loading = 0.0
    while True:
        order = fit_filter(room.covariance, fit.depth, loading, fit.freedom, room.lower, out)
        if not order or not _notches_a_tone(out[: order + 1], target):
            break
        loading = max(4 * loading, innovation)
    left = output_variance(room.covariance, out[: order + 1])
    if _is_long(order, target) and left > _WORTHWHILE * room.covariance[0, 0].real:
        order = 0
    return order, loading


@bare
def margin(order: int, target: Target, unfiltered: bool) -> float:
    """How many times better than least squares a filter must be.

    `unfiltered` says that least squares has been nearly exact, which a step can hide.
    """
    return CLEARLY if unfiltered or _is_long(order, target) else _BETTER


@stage
def scatter(span: Span, room: Room, taps: Array, target: Target) -> float:
    """The summed variance of the amplitudes under a filter, whose ratios are left in `room`."""
    measure_ratios(span, room, taps, target)
    summed = 0.0
    for tone, cycles in enumerate(target.cycles):
        summed += room.scatter[tone] / (abs2(gain_at(taps, cycles * target.pace)) + 1e-300)
    return summed
