"""A run of factored windows, and the linear maps from their solutions to what users read."""

from typing import NamedTuple

import numpy as np

from streamreg._types import Array, Floats, Ints
from streamreg.factor.spectrum import Spectrum, on_planes, squared


class Readout(NamedTuple):
    """For each basis, maps from the SVD's coordinates. K is the number of tones, H of horizons."""

    values: Floats
    """Stacked planes of `V^H ŝ` to K of Re s, K of Im s, and two groups of H.

    The groups are the forecasts' real and imaginary parts. For real data the second is instead
    the intercept. Both are then relative to the window's mean.
    """
    variances: Floats
    """`1 / (σ² + λ)` to the variance of K amplitudes and H forecasts, for unit white noise."""
    scored: Array
    """`a V` for the row `a` whose forecasts are scored: the farthest."""


class Windows(NamedTuple):
    """Lanes run over rows (window ends), and within a row over channels."""

    spectrum: Spectrum
    readout: Readout
    origins: Ints
    """For each row, the sample to which the basis refers its phases."""
    turns: Array
    """`Clock.table`, times any further phase between an origin and the basis."""
    level: Floats
    """Each lane's mean for real data; 0 for complex."""
    correlation: Floats
    """The least-squares residual's lag-1 correlation, as (2, lanes); 0 without error bars."""
    counts: Ints
    """For each basis, how many samples are present."""

    def take(self, rows: Ints) -> "Windows":
        channels = len(self.level) // len(self.origins)
        lanes = (rows[:, None] * channels + np.arange(channels)).ravel()
        bases = rows if len(self.counts) > 1 else np.zeros(1, np.int64)
        singular, samples, projection, power = self.spectrum
        return Windows(
            Spectrum(
                singular[bases], samples[bases], projection.take(lanes, 2), power.take(lanes, 1)
            ),
            Readout(*(part[bases] for part in self.readout)),
            self.origins[rows],
            self.turns,
            self.level[lanes],
            self.correlation.take(lanes, 1),
            self.counts[bases],
        )


def readout(right: Array, ahead: Array, means: Floats | None, scored: int) -> Readout:
    """The maps for V as (bases, n, n), the design's future rows, and real columns' means."""
    if means is None:
        forecast = ahead @ right
        values = np.concatenate([on_planes(right), on_planes(forecast)], axis=1)
        amplitude = squared(right)
    else:
        forecast = (ahead - means[:, None]) @ right
        intercept = np.broadcast_to(-means[:, None] @ right, forecast.shape)
        values = np.concatenate([right, forecast, intercept], axis=1)
        amplitude = np.add(*np.split(right**2, 2, axis=1))
    variances = np.concatenate([amplitude, squared(forecast)], axis=1)
    return Readout(values, variances, forecast[:, scored].astype(complex))
