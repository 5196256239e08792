"""What a term that changes the tones' columns, their prior or the rows' weights may say."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from streamreg.core.types import Array, Floats


class Extents(NamedTuple):
    """Where windows lie in time. A *place* runs from −1 at a window's start to 1 at its end."""

    centre: Floats
    half: Floats
    """The time from the centre to either end."""


class Shape:
    """A subclass overrides what it changes. Each method is given what the shapes before it made.

    The *coefficients* are complex, and run over `copies` and then over the tones.
    """

    copies = 1
    """How many columns it makes of each."""
    placed = False
    """Whether `columns` or `weights` depend on a row's place in its window."""
    invariant = True
    """Whether it is the same for every window, but for the tones' phases."""
    states_prior = False
    """Whether its `root` is for the true amplitudes, which no whitening filter may change."""
    bandwidth = 0.0
    """How far from its frequency a tone may be followed, in cycles per window."""
    screened_tones = sys.maxsize
    """How many of the tones, from the first, the screen fits. It takes the others for noise.

    Only a shape that states a prior may have fewer than all.
    """
    modulation: Callable[[Floats], Array] | None = None
    """From times to a factor for each tone, as (tones, times)."""

    def columns(self, columns: Array, places: Floats) -> Array:
        """The penalised columns, along the first axis."""
        return columns

    def weights(self, weights: Floats) -> Floats:
        """Of the rows of a window."""
        return weights

    def root(self, root: Array) -> Array:
        """L, where the coefficients are `L z` and the penalty is `λ ‖z‖²`."""
        return root

    def readout(self, readout: Array) -> Array:
        """From the coefficients to as many values. The first ones are the amplitudes."""
        return readout

    def bars(self, bars: Floats, values: Array) -> Floats:
        """The amplitudes' standard deviations. The values are as for `fields`."""
        return bars

    def fields(self, values: Array, frequencies: Floats, extents: Extents) -> dict[str, Array]:
        """What it adds to `Estimates`. The values are (..., copies, tones)."""
        return {}
