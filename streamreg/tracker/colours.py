"""What is known of each channel's noise. `noise/` learns it, and the solver applies it."""

from typing import NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats, Ints


class Colours(NamedTuple):
    """The first axis runs over channels. A filter is `[1, h₁, ..., h_order]`, padded with zeros."""

    order: Ints
    whitening: Array
    """The filter that samples and rows pass before they are fitted."""
    depth: Ints
    covariance: Array
    """Of the noise at lags 0 to `depth`. It gives the filter for a row that lacks some lags."""
    inverse_gains: Array
    """One over the whitening filter's gain at each tone."""
    ratios: Floats
    """The variance of each tone's whitened amplitude, over what it would be in white noise."""
    quietest: Floats
    """The least of the ratios of late, or 1 if that is less. λ is chosen for it."""
    variance: Floats
    """Of the whitened noise."""
    misfit: Floats
    """The variance above which correlated residuals are more than this colour allows for."""
    declined: Ints
    """1 if a filter was no better than least squares, when the two were last compared."""
    bridged: Ints
    """1 if short gaps are fitted at their predictions. With no filter, they would let noise in."""
    carry_order: Ints
    carry: Array
    """The filter that predicts the noise best. Unlike `whitening`, it may notch a tone."""
    innovation: Floats
    """The variance that it leaves."""
    total: Floats
    """The variance of the noise itself."""
    pace: Floats
    """The mean time from one sample to the next, in nominal samples."""
    evidence: Floats
    """The degrees of freedom that all this was fitted on."""

    @classmethod
    def white(cls, channels: int, most: int, tones: int, dtype: np.dtype) -> "Colours":
        """With room for filters of order `most`."""
        passing = np.tile(np.eye(1, most + 1, dtype=dtype), (channels, 1))
        return cls(
            order=np.zeros(channels, np.int64),
            whitening=passing,
            depth=np.zeros(channels, np.int64),
            covariance=np.zeros((channels, most + 1, most + 1), dtype),
            inverse_gains=np.ones((channels, tones), complex),
            ratios=np.ones((channels, tones)),
            quietest=np.ones(channels),
            variance=np.ones(channels),
            misfit=np.ones(channels),
            declined=np.zeros(channels, np.int64),
            bridged=np.zeros(channels, np.int64),
            carry_order=np.zeros(channels, np.int64),
            carry=passing.copy(),
            innovation=np.ones(channels),
            total=np.ones(channels),
            pace=np.ones(channels),
            evidence=np.zeros(channels),
        )


class Corrections(NamedTuple):
    """What colour changes in each channel's results."""

    coloured: Floats
    """1 for a channel whose noise has a colour, and otherwise 0."""
    inverse_gains: Array
    ratios: Floats
    variance: Floats
    misfit: Floats
    quietest: Floats
    taps: Array
    """As (channels, steps, order): the weights of the latest residuals in a forecast of one."""
    floors: Floats
    """As (channels, 2 × steps): the variance that the noise gives each forecast, over `variance`.

    The first half is without the taps, and the second with them.
    """


class NoiseModel(NamedTuple):
    """All that a channel's latest estimate depends on, beside the settings and λ."""

    samples: Array
    """The window, after as many samples as `covariance` has lags. NaN where one was left out."""
    whitening: Array
    """The filter `[1, h₁, ..., h_order]`."""
    covariance: Array
    """Entry (i, j) is the mean of `conj(e[t − i]) e[t − j]`."""
    gains: Array
    """The filter's gain at each tone."""
    interpolated: bool = False
    """Whether the samples that were left out were solved for, in place of shortening the filter."""
