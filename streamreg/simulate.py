"""Seeded scenes with known truth. A sample depends only on the seed and its index."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.types import Array
from streamreg.mimo import MimoChannel as MimoChannel
from streamreg.steering import leads, phase_ramp

_PAGE = 256  # samples drawn from one generator
_TONES = 512  # in a wideband wave


def _gaussian(rng: np.random.Generator, *shape: int) -> Array:
    """Circular complex noise of unit power."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] * 0.5**0.5


def _pages(page: Callable[[int], Array], start: int, count: int) -> Array:
    numbers = range(start // _PAGE, (start + max(count, 1) - 1) // _PAGE + 1)
    return np.concatenate([page(number) for number in numbers])[start % _PAGE :][:count]


def _paged(
    draw: Callable[[np.random.Generator], Array], key: list[int], start: int, count: int
) -> Array:
    return _pages(lambda number: draw(np.random.default_rng([*key, number])), start, count)


class FadingChannel:
    """A radio channel of unit mean power: paths from random directions, in white noise.

    Each path's Doppler shift is `doppler × cos(angle)`, in cycles a sample.
    """

    def __init__(
        self, paths: int = 8, doppler: float = 0.02, snr_db: float = 20.0, seed: int = 0
    ) -> None:
        self._seed = checks.whole("seed", seed, least=0)
        paths = checks.whole("paths", paths)
        rng = np.random.default_rng(seed)
        self.frequencies = doppler * np.cos(rng.uniform(0, 2 * np.pi, paths))
        self.amplitudes = _gaussian(rng, paths) / paths**0.5
        self.noise_variance = 10 ** (-snr_db / 10)
        self.true_penalty = self.noise_variance * paths

    def signal(self, start: int, count: int) -> Array:
        """The channel without noise."""
        cycles = np.outer(np.arange(start, start + count), self.frequencies)
        values: Array = (np.exp(2j * np.pi * cycles) * self.amplitudes).sum(axis=1)
        return values

    def samples(self, start: int, count: int) -> Array:
        noise = _paged(lambda rng: _gaussian(rng, _PAGE), [self._seed, 1], start, count)
        return self.signal(start, count) + self.noise_variance**0.5 * noise


class ColouredNoise:
    """Independent complex Gaussian snapshots of a given `covariance`, and a steady target."""

    def __init__(
        self, covariance: Array, steering: Array, target_amplitude: float = 0.0, seed: int = 0
    ) -> None:
        self._seed = checks.whole("seed", seed, least=0)
        self._amplitude = target_amplitude
        self.covariance = covariance
        self.steering = steering
        self._colour = np.linalg.cholesky(covariance).T

    def noise(self, start: int, count: int) -> Array:
        def draw(rng: np.random.Generator) -> Array:
            return _gaussian(rng, _PAGE, len(self.steering)) @ self._colour

        return _paged(draw, [self._seed, 2], start, count)

    def samples(self, start: int, count: int) -> Array:
        return self.noise(start, count) + self._amplitude * self.steering

    def sinr_loss(self, weights: Array) -> Array:
        """The output SINR of each row of weights, over the best that is possible."""
        best = np.vdot(self.steering, np.linalg.solve(self.covariance, self.steering)).real
        noise = np.vecdot(weights, weights @ self.covariance.T).real
        return np.abs(weights.conj() @ self.steering) ** 2 / (noise * best)


class StapClutter(ColouredNoise):
    """An airborne radar's snapshots: a ridge of ground clutter in unit white noise.

    Snapshots and `steering` are `antenna ⊗ pulse`. The target is at broadside with Doppler
    `target_doppler`, and is in the snapshots only if `target_amplitude` is not 0. A jammer is white
    from pulse to pulse, at `jammer_frequency` cycles an antenna. With `ranges`, each run of that
    many snapshots is a cube, and the target is in its cell `target_range` alone.
    """

    def __init__(
        self,
        antennas: int = 8,
        pulses: int = 8,
        clutter_db: float = 40.0,
        target_doppler: float = 0.25,
        target_amplitude: float = 0.0,
        seed: int = 0,
        jammer_db: float | None = None,
        jammer_frequency: float = 0.3,
        ranges: int = 1,
        target_range: int = 0,
    ) -> None:
        antennas = checks.whole("antennas", antennas)
        pulses = checks.whole("pulses", pulses)
        self._ranges = checks.whole("ranges", ranges)
        self._target_range = checks.whole("target_range", target_range, 0, ranges - 1)
        steering = np.kron(phase_ramp(antennas, 0), phase_ramp(pulses, target_doppler))
        ridge = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 181)) / 2
        patches = np.array([np.kron(phase_ramp(antennas, u), phase_ramp(pulses, u)) for u in ridge])
        clutter = patches.T @ patches.conj() * 10 ** (clutter_db / 10) / len(ridge)
        if jammer_db is not None:
            clutter += np.kron(_sources(antennas, [jammer_frequency], [jammer_db]), np.eye(pulses))
        super().__init__(clutter + np.eye(antennas * pulses), steering, target_amplitude, seed)

    def samples(self, start: int, count: int) -> Array:
        there = np.arange(start, start + count)[:, None] % self._ranges == self._target_range
        return self.noise(start, count) + self._amplitude * there * self.steering


def _sources(sensors: int, frequencies: Sequence[float], powers_db: Sequence[float]) -> Array:
    if len(frequencies) != len(powers_db):
        raise ValueError("powers_db must have an entry for each of frequencies")
    waves = phase_ramp(sensors, frequencies)
    return (waves.T * 10 ** (np.array(powers_db) / 10)) @ waves.conj()


class LineInterference(ColouredNoise):
    """A line of sensors with interferers, at `frequencies` in cycles a sensor.

    The noise has unit power, and a `correlation` between neighbouring sensors.
    """

    def __init__(
        self,
        sensors: int = 16,
        frequencies: Sequence[float] = (0.1, -0.2, 0.3),
        powers_db: Sequence[float] = (40.0, 20.0, 5.0),
        correlation: float = 0.0,
        target_frequency: float = 0.0,
        target_amplitude: float = 0.0,
        seed: int = 0,
    ) -> None:
        if not abs(correlation) < 1:
            raise ValueError(f"correlation must lie between -1 and 1, not {correlation}")
        places = np.arange(checks.whole("sensors", sensors))
        noise = correlation ** np.abs(places - places[:, None])
        covariance = noise + _sources(sensors, frequencies, powers_db)
        super().__init__(covariance, phase_ramp(sensors, target_frequency), target_amplitude, seed)


class PlaneWaves:
    """Real wideband waves that cross an array from `bearings`, in unit white noise.

    Each is a sum of many random tones within `band`: by default, 0.05 to 0.4 of the sample rate.
    """

    def __init__(
        self,
        positions: ArrayLike,
        speed: float,
        sample_rate: float = 1.0,
        bearings: Sequence[float] = (60.0,),
        powers_db: Sequence[float] = (10.0,),
        band: Sequence[float] | None = None,
        seed: int = 0,
    ) -> None:
        if len(bearings) != len(powers_db):
            raise ValueError("powers_db must have an entry for each of bearings")
        edges = np.array([0.05, 0.4]) if band is None else np.divide(band, sample_rate)
        if edges.shape != (2,) or not 0 <= edges[0] < edges[1] <= 0.5:
            raise ValueError(f"band must be [low, high] within 0 to {sample_rate / 2:g}")
        self._seed = checks.whole("seed", seed, least=0)
        rng = np.random.default_rng(seed)
        self._tones = rng.uniform(edges[0], edges[1], (len(bearings), _TONES))
        sizes = np.sqrt(2 * 10 ** (np.array(powers_db) / 10) / _TONES)
        self._amplitudes = sizes[:, None] * np.exp(2j * np.pi * rng.random(self._tones.shape))
        ahead = leads(positions, speed, bearings) * sample_rate
        self._sensors = ahead.shape[1]
        self._steering = np.exp(2j * np.pi * self._tones[..., None] * ahead[:, None])
        self._page = np.exp(2j * np.pi * np.outer(np.arange(_PAGE), self._tones))

    def _sum(self, gains: Array, start: int, count: int) -> Array:
        def page(number: int) -> Array:
            phased = self._amplitudes * np.exp(2j * np.pi * self._tones * (number * _PAGE))
            return (self._page @ (phased[..., None] * gains).reshape(-1, gains.shape[-1])).real

        return _pages(page, start, count)

    def signal(self, start: int, count: int) -> Array:
        """Each wave at the origin, as (time, waves)."""
        return self._sum(np.eye(len(self._tones))[:, None], start, count)

    def samples(self, start: int, count: int) -> Array:
        shape = (_PAGE, self._sensors)
        key = [self._seed, 3]
        noise = _paged(lambda rng: rng.standard_normal(shape), key, start, count)
        return self._sum(self._steering, start, count) + noise
