"""What channels share: their principal components, in units of each channel's own noise.

Only the frequencies at which the channels hold signal are used. That leaves out most of the noise,
so that weaker components stand above its edge (Marchenko and Pastur, 1967).
"""

from typing import NamedTuple

import numpy as np
import scipy.fft

from streamreg.core.types import Array, Floats, State
from streamreg.forecast.plan import by_rows, restore_all
from streamreg.linalg.spectrum import squared

MOST_COMPONENTS = 32
_SPARE_DIRECTIONS = 8
_FEWEST = 16  # samples
_QUIETEST = 1e-7  # the least share of a channel's variance that is taken for noise
_OVERWHELMING = 100.0  # a weaker complex mean is one more path
_WILD = 50.0  # times the other channels' squared residual


class Subspace(NamedTuple):
    levels: Array
    """(channels,)"""
    gains: Floats
    """(channels,): one over the noise's std, or 0 for a channel that takes no part."""
    basis: Array
    """(channels, rank), with orthonormal columns."""
    powers: Floats
    """(rank,): of each component, over that of the noise."""

    @property
    def rank(self) -> int:
        return len(self.powers)

    def whitened(self, samples: Array) -> Array:
        """Samples (time, channels) in units of the noise."""
        return np.asarray(np.where(self.gains > 0, (samples - self.levels) * self.gains, 0))

    def expanded(self, components: Array) -> Array:
        """From components to channels, along the last axis. NaN where a channel takes no part."""
        scales = 1 / np.where(self.gains > 0, self.gains, np.nan)
        return np.asarray(by_rows(components, self.basis.conj().T) * scales + self.levels)

    def project(self, samples: Array) -> tuple[Array, Array]:
        """The components (time, rank), and which samples strayed too far to be used for them."""
        values = self.whitened(samples)
        components = self.solve(values)
        residuals = squared(values - by_rows(components, self.basis.conj().T))
        strayed = residuals > _WILD
        if len(rows := np.flatnonzero(strayed.any(axis=1))):
            usual = np.median(np.nan_to_num(residuals[rows][:, self.gains > 0]), axis=1)
            strayed[rows] &= residuals[rows] > _WILD * usual[:, None]
            components[rows] = self.solve(np.where(strayed[rows], np.nan, values[rows]))
        return components, strayed

    def solve(self, values: Array) -> Array:
        """The components of whitened values. A missing one counts as what the others imply."""
        absent = np.isnan(values)
        components = by_rows(np.where(absent, 0, values), self.basis)
        lost = np.count_nonzero(absent, axis=1)
        blank = lost == np.count_nonzero(self.gains)
        components[blank] = np.nan
        if len(rows := np.flatnonzero((lost > 0) & ~blank)):
            channels = np.flatnonzero(absent[rows].any(axis=0))
            vectors = self.basis[channels]
            outer = (vectors[:, :, None] * vectors.conj()[:, None]).reshape(len(channels), -1)
            unseen = absent[rows][:, channels].astype(float) @ outer.view(float)
            unseen = unseen.view(complex).reshape(len(rows), self.rank, self.rank)
            normal = np.diag(1 + 1 / self.powers) - unseen
            likely = np.linalg.solve(normal, components[rows, :, None])
            components[rows] += (unseen @ likely)[..., 0]
        return components

    def conversion(self, old: "Subspace") -> tuple[Array, Array]:
        """The matrix and the offset that turn the components of `old` into these."""
        ratios = np.divide(self.gains, old.gains, out=np.zeros_like(old.gains), where=old.gains > 0)
        shift = (old.levels - self.levels) * self.gains * (old.gains > 0)
        return (old.basis.conj().T * ratios) @ self.basis, shift @ self.basis


def restored_subspace(state: State, channels: int) -> Subspace:
    rank = len(state["powers"])
    subspace = Subspace(
        np.empty(channels, complex),
        np.empty(channels),
        np.empty((channels, rank), complex),
        np.empty(rank),
    )
    restore_all(subspace._asdict(), state)
    return subspace


def fit_subspace(samples: Array, real: bool) -> Subspace | None:
    """Of samples (time, channels), which may be NaN. None if they share nothing."""
    absent = np.isnan(samples)
    rows = np.flatnonzero(~absent.all(axis=1))
    if len(rows) < _FEWEST:
        return None
    samples = samples[rows[0] : rows[-1] + 1]
    absent = absent[rows[0] : rows[-1] + 1]
    usable = 2 * np.count_nonzero(~absent, axis=0) > len(rows)
    filled = np.where(usable, samples, 0)
    gappy = np.flatnonzero(usable & absent.any(axis=0))
    for channel in gappy:
        holes = np.flatnonzero(absent[:, channel])
        known = np.flatnonzero(~absent[:, channel])
        filled[holes, channel] = np.interp(holes, known, samples[known, channel])
    found = _principal(filled, real)
    if found and len(gappy):
        # The other channels know more of a hole than a line across it does.
        guesses = found.expanded(found.project(samples)[0])
        found = _principal(np.where(absent & ~np.isnan(guesses), guesses, filled), real)
    return found


def _principal(samples: Array, real: bool) -> Subspace | None:
    count = len(samples)
    values = np.ascontiguousarray(samples.T)
    means = values.mean(axis=1)
    values = values - means[:, None]
    variances = squared(values).mean(axis=1)
    live = variances > 1e-26 * squared(means) + 1e-290
    if np.count_nonzero(live) < 2:
        return None
    levels = means if real else np.where(squared(means) > _OVERWHELMING * variances, means, 0)
    # The taper rises slowly and falls fast, so that the components are those of the latest samples.
    place = (np.arange(count) + 0.5) / count
    taper = np.sqrt(place) * np.minimum(1, 32 * (1 - place))
    taper /= np.linalg.norm(taper)
    values += (means - levels)[:, None]
    spectra = scipy.fft.fft(values[live] * taper, axis=1, overwrite_x=True)
    power = squared(spectra)
    noise = np.maximum(_floor(power), _QUIETEST * variances[live])
    gains = np.zeros(len(means))
    gains[live] = noise**-0.5

    channels = len(noise)
    pooled = (1 / noise) @ power / channels
    occupied = pooled > 1 + 3 / channels**0.5
    if real:
        occupied[count // 2 + 1 :] = False
    rows = (spectra[:, occupied] * gains[live, None]).T
    if real:
        rows = np.vstack([rows.real, rows.imag]) * 2**0.5
    if not len(rows):
        return None
    (energies, vectors) = _strongest(rows)
    edge = (len(rows) ** 0.5 + channels**0.5) ** 2
    rank = min(int(np.count_nonzero(energies > 1.05 * edge)), MOST_COMPONENTS)
    if not rank:
        return None
    basis = np.zeros((len(means), rank), complex)
    basis[live] = vectors[:, :rank]
    return Subspace(levels, gains, basis, energies[:rank] / count)


def _floor(power: Floats) -> Floats:
    """The noise under each periodogram, from the weaker half of its exponential values."""
    middle = power.shape[1] // 2
    return np.asarray(np.partition(power, middle, axis=1)[:, middle] / np.log(2))


def _strongest(rows: Array) -> tuple[Floats, Array]:
    """The largest squared singular values and their right vectors, as columns.

    Subspace iteration (Halko, Martinsson and Tropp, 2011) keeps the cost linear in the channels.
    """
    size = MOST_COMPONENTS + _SPARE_DIRECTIONS
    if len(rows) > size:
        adjoint = rows.conj().T
        left = np.random.default_rng(0).standard_normal((len(rows), size))
        for _ in range(2):
            left = np.linalg.qr(rows @ np.linalg.qr(adjoint @ left)[0])[0]
        rows = left.conj().T @ rows
    (_, singular, right) = np.linalg.svd(rows, full_matrices=False)
    return singular**2, right.conj().T
