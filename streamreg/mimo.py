"""A simulated MIMO-OFDM channel. It is documented as `streamreg.simulate.MimoChannel`."""

import numpy as np

from streamreg.core import checks
from streamreg.core.types import Array

_RAY_SPREAD = 0.1  # radians about its cluster's direction


class MimoChannel:
    """A moving receiver's channel from a line of antennas, of unit mean power, in white noise.

    As in the clustered delay line models of 3GPP TR 38.901, rays come in clusters that share a
    delay and roughly a direction, and later clusters are weaker.

    Parameters
    ----------
    antennas
        Half a wavelength apart.
    doppler
        The largest Doppler shift, in cycles a sample.
    delay_spread
        The mean delay times the subcarriers' spacing.
    line_of_sight
        The power of a direct ray, over that of all others: the Rician K factor.
    """

    def __init__(
        self,
        antennas: int = 4,
        subcarriers: int = 32,
        *,
        doppler: float = 0.04,
        delay_spread: float = 0.1,
        clusters: int = 10,
        rays: int = 10,
        line_of_sight: float = 0.0,
        snr_db: float = 10.0,
        seed: int = 0,
    ) -> None:
        self._seed = checks.whole("seed", seed, least=0)
        self.shape = checks.whole("antennas", antennas), checks.whole("subcarriers", subcarriers)
        self.noise_variance = 10 ** (-snr_db / 10)
        size = checks.whole("clusters", clusters), checks.whole("rays", rays)
        rng = np.random.default_rng(seed)
        lateness = np.sort(rng.exponential(size=(clusters, 1)), axis=0)
        powers = np.exp(-lateness) * rng.lognormal(0, 0.7, (clusters, 1)) * np.ones(size)
        powers[0, 0] += line_of_sight * powers.sum()
        arrivals = rng.uniform(0, 2 * np.pi, (clusters, 1)) + rng.normal(0, _RAY_SPREAD, size)
        departures = rng.uniform(-1, 1, (clusters, 1)) + rng.normal(0, _RAY_SPREAD / 2, size)
        gains = np.sqrt(powers / powers.sum()) * np.exp(2j * np.pi * rng.random(size))
        across = np.exp(1j * np.pi * np.sin(departures)[..., None] * np.arange(antennas))
        along = np.exp(-2j * np.pi * delay_spread * lateness * np.arange(subcarriers))
        self.frequencies = doppler * np.cos(arrivals).ravel()
        responses = gains[..., None, None] * across[..., None] * along[:, None, None]
        self._responses = responses.reshape(clusters * rays, -1)

    def at(self, times: Array) -> Array:
        """The channel without noise, as (time, antennas, subcarriers). Times are in samples."""
        values: Array = np.exp(2j * np.pi * np.outer(times, self.frequencies)) @ self._responses
        return values.reshape(len(values), *self.shape)

    def signal(self, start: int, count: int) -> Array:
        """The same for consecutive samples."""
        return self.at(np.arange(start, start + count))

    def noise(self, start: int, count: int) -> Array:
        """By the Box-Muller transform, which takes the same number of draws for every sample."""
        bits = np.random.PCG64([self._seed, 1]).advance(2 * start * self._responses.shape[1])
        draws = np.random.Generator(bits).random((count, *self.shape, 2))
        radius = np.sqrt(-self.noise_variance * np.log1p(-draws[..., 0]))
        return np.asarray(radius * np.exp(2j * np.pi * draws[..., 1]))

    def samples(self, start: int, count: int) -> Array:
        return self.signal(start, count) + self.noise(start, count)
