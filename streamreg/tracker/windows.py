"""A run of factored windows, and the linear maps from their solutions to what users read."""

from typing import NamedTuple

import numpy as np

from streamreg._simd import Pack, get, put
from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import Spectrum

UNRESOLVED_INFLATION = 5.0
"""A tone is unresolved where the other columns raise its variance this many times."""


class Readout(NamedTuple):
    """Maps from the SVD's coordinates: a matrix of cells for each pack, or one of numbers."""

    right: Array
    """V."""
    spreads: Floats
    """From `1 / (σ² + λ)` to the variance of each tone, for unit white noise."""


class Outputs(NamedTuple):
    """Forecasts and the terms' readings, as linear functions of each lane's coordinates.

    They are the model's steps, then its readings, and then, if any lane's noise is coloured, the
    steps again with the residual carried on.
    """

    weights: Array
    """As (owners, outputs, width). Lane l's owner is `l // share % owners`."""
    share: int
    carried: Array
    """As (steps, lanes): what the latest samples add to the last outputs. It may be empty."""


class Gaps(NamedTuple):
    """What missing samples add, in windows that share the basis of a full one. See `gaps.py`."""

    counts: Floats
    """For each lane, how many samples are present. All fields are empty if there are no gaps."""
    freedom: Floats
    """To the samples that `N − dof` is counted from."""
    variances: Floats
    """For unit white noise, as (tones and then outputs, lanes)."""
    shifts: Array
    """To the outputs, where forecasts have a λ of their own, as (outputs, lanes)."""


class Windows(NamedTuple):
    """Lanes run over channels, and within a channel over rows (window ends).

    The spectrum's projection goes on after the SVD's coordinates, with those of the samples in an
    orthonormal basis of the unpenalised columns.
    """

    spectrum: Spectrum
    readout: Readout
    outputs: Outputs
    period: int
    """The readout repeats after this many lanes."""
    turn: Array
    """For each tone, the phasor from a window's end to V's origin; empty if that is sample 0."""
    correlation: Floats
    """The least-squares residual's lag-1 correlation, as (2, lanes); 0 without error bars."""
    counts: Floats
    """For each basis, how many samples are present."""
    inflation: Floats
    """For each basis, the greatest of its tones' `inflation`."""
    worth: Floats = np.empty(0)
    """For each basis, how many samples of equal weight its own are worth; empty if `counts`."""
    gaps: Gaps | None = None

    def carrying(self, carried: Array) -> "Windows":
        return self._replace(outputs=self.outputs._replace(carried=carried))


def nothing_carried(dtype: np.dtype) -> Array:
    return np.empty((0, 0), dtype)


@bare
def fill_spreads(right: Array, spreads: Floats) -> None:
    each = len(right) // len(spreads)
    for k in range(len(right)):
        for tone in range(len(spreads)):
            energy = 0.0
            for i in range(tone * each, (tone + 1) * each):
                energy += abs2(get(right, i, k))
            put(spreads, tone, k, energy)


@bare
def inflation(spreads: Floats, sigmas: Floats, tone: int) -> Pack:
    """A tone's variance inflation factor: 1 if its columns are orthogonal to all others."""
    floor = 1e-14 * get(sigmas, 0) * get(sigmas, 0) + 1e-100
    energy = 0.0
    variance = 0.0
    for k in range(len(sigmas)):
        eigen = get(sigmas, k) * get(sigmas, k) + floor
        energy += get(spreads, tone, k) * eigen
        variance += get(spreads, tone, k) / eigen
    return energy * variance * (len(spreads) / len(sigmas)) ** 2
