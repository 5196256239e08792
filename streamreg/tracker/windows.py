"""A run of factored windows, and the linear maps from their solutions to what users read."""

from typing import NamedTuple

from streamreg._simd import get, put
from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import Spectrum


class Readout(NamedTuple):
    """Maps from the SVD's coordinates: matrices of cells for each pack, or one of numbers."""

    right: Array
    """V."""
    forecasts: Array
    """`a V` for the design's row `a` at each horizon.

    For real data they are relative to the window's mean, and a last row gives the intercept.
    """
    spreads: Floats
    """From `1 / (σ² + λ)` to the variance of each tone and forecast, for unit white noise."""


class Windows(NamedTuple):
    """Lanes run over channels, and within a channel over rows (window ends)."""

    spectrum: Spectrum
    readout: Readout
    period: int
    """The readout repeats after this many lanes."""
    turn: Array
    """For each tone, the phasor from a window's end to V's origin; empty if that is sample 0."""
    level: Floats
    """Each lane's mean for real data; 0 for complex."""
    correlation: Floats
    """The least-squares residual's lag-1 correlation, as (2, lanes); 0 without error bars."""
    counts: Floats
    """For each basis, how many samples are present."""


@bare
def fill_readout(right: Array, ahead: Array, tones: int, forecasts: Array, spreads: Floats) -> None:
    """From V and the design's rows `ahead`."""
    n = len(right)
    each = len(right) // tones
    for k in range(n):
        for tone in range(tones):
            energy = 0.0
            for i in range(tone * each, (tone + 1) * each):
                energy += abs2(get(right, i, k))
            put(spreads, tone, k, energy)
        for row in range(len(ahead)):
            value = 0.0
            for i in range(n):
                value += get(ahead, row, i) * get(right, i, k)
            put(forecasts, row, k, value)
            put(spreads, tones + row, k, abs2(value))
