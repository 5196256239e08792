"""Seeded scenes with known truth. A sample depends only on the seed and its index."""

from collections.abc import Callable

import numpy as np

from streamreg import _checks
from streamreg._types import Array

_PAGE = 256  # samples drawn from one generator


def _gaussian(rng: np.random.Generator, *shape: int) -> Array:
    """Circular complex noise of unit power."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] * 0.5**0.5


def _paged(
    draw: Callable[[np.random.Generator], Array], key: list[int], start: int, count: int
) -> Array:
    pages = range(start // _PAGE, (start + max(count, 1) - 1) // _PAGE + 1)
    drawn = np.concatenate([draw(np.random.default_rng([*key, page])) for page in pages])
    return drawn[start % _PAGE :][:count]


def line_steering(elements: int, frequency: float) -> Array:
    """`exp(2πj frequency n)` for a line of sensors, or a train of pulses."""
    return np.exp(2j * np.pi * frequency * np.arange(elements))


class FadingChannel:
    """A radio channel of unit mean power: paths from random directions, in white noise.

    Each path's Doppler shift is `doppler × cos(angle)`, in cycles a sample.
    """

    def __init__(
        self, paths: int = 8, doppler: float = 0.02, snr_db: float = 20.0, seed: int = 0
    ) -> None:
        self._seed = _checks.whole("seed", seed, least=0)
        paths, rng = _checks.whole("paths", paths), np.random.default_rng(seed)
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


class StapClutter:
    """An airborne radar's snapshots: a ridge of ground clutter in unit white noise.

    Snapshots and `steering` are `antenna ⊗ pulse`. The target is at broadside with Doppler
    `target_doppler`, and is in the snapshots only if `target_amplitude` is not 0.
    """

    def __init__(
        self,
        antennas: int = 8,
        pulses: int = 8,
        clutter_db: float = 40.0,
        target_doppler: float = 0.25,
        target_amplitude: float = 0.0,
        seed: int = 0,
    ) -> None:
        self._seed, self._amplitude = _checks.whole("seed", seed, least=0), target_amplitude
        antennas, pulses = _checks.whole("antennas", antennas), _checks.whole("pulses", pulses)
        self.steering = np.kron(line_steering(antennas, 0), line_steering(pulses, target_doppler))
        ridge = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 181)) / 2
        patches = np.array(
            [np.kron(line_steering(antennas, u), line_steering(pulses, u)) for u in ridge]
        )
        clutter = patches.T @ patches.conj() * 10 ** (clutter_db / 10) / len(ridge)
        self.covariance = clutter + np.eye(antennas * pulses)
        self._colour = np.linalg.cholesky(self.covariance).T

    def samples(self, start: int, count: int) -> Array:
        def draw(rng: np.random.Generator) -> Array:
            return _gaussian(rng, _PAGE, len(self.steering)) @ self._colour

        return _paged(draw, [self._seed, 2], start, count) + self._amplitude * self.steering
