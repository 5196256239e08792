"""A signal between its samples, by ordinary kriging (Cressie, 1993) with a learned spectrum."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import toeplitz
from scipy.special import gammaincinv

from streamreg._simd.jit import bare, dot
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast.plan import restore_all
from streamreg.linalg.spectrum import squared

MEMORY = 1024
"""Even samples that the spectrum is learned from."""
NEIGHBOURS = (16, 32, 64, 96)
"""How many packets to krige from. A signal that fills more of the band needs more."""
_ENOUGH = 1.25  # times the squared error of a prediction from the most
_FEWEST = 24
_KAISER = 8.0
_FLOOR_SHARE = 0.2  # of the frequencies, at least, are taken to hold only noise
_FALSE_SIGNAL = 1e-3  # the chance that noise passes for signal at a frequency
_RANGE = 640  # the lag at which the covariance ends
_FINENESS = 48  # entries of its table for each sample
_QUIETEST = 3e-7  # the least share of noise: the table is no more exact
_UNKNOWN_MEAN = 100.0  # its prior variance
# From four entries in a row to the cubic through them, highest power first.
_CUBIC = np.linalg.inv(np.vander([-1, 0, 1, 2]))


class CovarianceTable(NamedTuple):
    """Of a signal with a power of 1."""

    cubics: Array
    """(entries, 4): the cubic from each entry of its table to the next."""
    noise: Floats
    """(1,)"""
    neighbours: Ints
    """(1,): one of `NEIGHBOURS`."""


class Kriging:
    def __init__(self, real: bool) -> None:
        self._real = real
        # Until they are learned: a flat spectrum to a fifth of the sample rate, and a little noise.
        self._spectrum = 1.0 * (np.abs(scipy.fft.fftfreq(MEMORY)) < 0.2)
        self.noise = np.array([0.02])
        cubics = np.empty((_RANGE * _FINENESS + 1, 4), complex)
        self.covariance = CovarianceTable(cubics, self.noise, np.array(NEIGHBOURS[:1]))
        self._tabulate()

    def learn(self, samples: Array) -> None:
        """From up to `MEMORY` even samples (time, channels), which may be NaN."""
        present = ~np.isnan(samples)
        if np.count_nonzero(present.any(axis=1)) < _FEWEST:
            return
        values = np.where(present, samples, 0)
        values -= present * values.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
        values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
        taper = np.kaiser(len(values), _KAISER)
        power = squared(scipy.fft.fft(values * taper[:, None], MEMORY, axis=0)).mean(axis=1)
        # The mean of several periodograms of noise has a gamma distribution.
        channels = values.shape[1]
        (low, high) = gammaincinv(channels, [_FLOOR_SHARE, 1 - _FALSE_SIGNAL]) / channels
        floor = np.quantile(power, _FLOOR_SHARE) / low
        signal = np.where(power > high * floor, power - floor, 0)
        if not signal.any():
            self.noise[0] = 10.0
        else:
            self._spectrum[:] = signal
            self.noise[0] = floor * MEMORY / signal.sum()
        self._tabulate()

    def _tabulate(self) -> None:
        padded = np.zeros(MEMORY * _FINENESS)
        padded[np.arange(-MEMORY // 2, MEMORY // 2)] = scipy.fft.fftshift(self._spectrum)
        entries = np.arange(-1, _RANGE * _FINENESS + 3)
        table = scipy.fft.fft(padded / padded.sum())[-entries] * _ending(entries / _FINENESS)
        values = table.real if self._real else table
        self.covariance.cubics[:] = sliding_window_view(values, 4) @ _CUBIC.T
        self.covariance.neighbours[0] = self._enough_neighbours(values[1::_FINENESS])

    def _enough_neighbours(self, covariances: Array) -> int:
        """The fewest that predict the next sample about as well as the most do."""
        system = toeplitz(covariances[: NEIGHBOURS[-1] + 1])
        system += (self.noise[0] + _QUIETEST) * np.eye(len(system))
        # A Cholesky factor's diagonal has the errors of predictions from ever more samples.
        errors = squared(np.linalg.cholesky(system).diagonal())
        return next(count for count in NEIGHBOURS if errors[count] <= _ENOUGH * errors[-1])

    def get_state(self) -> State:
        return {"spectrum": self._spectrum, "noise": self.noise}

    def set_state(self, state: State) -> None:
        restore_all(self.get_state(), state)
        self._tabulate()


@bare
def covariance_at(covariance: CovarianceTable, lag: float) -> complex:
    """`E y(t + lag) conj(y(t))`."""
    place = abs(lag) * _FINENESS if abs(lag) < _RANGE else float(_RANGE * _FINENESS)
    entry = int(place)
    value = 0j
    for coefficient in covariance.cubics[entry]:
        value = value * (place - entry) + coefficient
    return complex((value if lag > 0 else value.conjugate()) + _UNKNOWN_MEAN)


@bare
def factor(covariance: CovarianceTable, known: Floats, noise: Floats, system: Array) -> None:
    """The covariance of values at these positions, each with its own noise, as `L D L^H`.

    `L` is left below the diagonal of `system`, and the inverse of `D` on it. Its last row is
    room to work.
    """
    scaled = system[-1]
    for i in range(len(known)):
        pivot = covariance_at(covariance, 0.0).real + noise[i] + _QUIETEST
        for j in range(i):
            value = covariance_at(covariance, known[j] - known[i])
            value -= dot(system[j, :j], scaled).conjugate()
            scaled[j] = value.conjugate()
            system[i, j] = value * system[j, j].real
            pivot -= (value * system[i, j].conjugate()).real
        system[i, i] = 1 / pivot


@bare
def solve(system: Array, weights: Array) -> None:
    """In place: from the known values' covariances with what is wanted, to their weights for it."""
    count = len(weights)
    for i in range(count):
        for k in range(i):
            weights[i] -= system[i, k] * weights[k]
    for i in range(count - 1, -1, -1):
        weights[i] *= system[i, i].real
        for k in range(i + 1, count):
            weights[i] -= system[k, i].conjugate() * weights[k]


def _ending(lags: Floats) -> Floats:
    """Bohman's window, which ends the covariance at `_RANGE` and keeps it positive definite."""
    share = np.minimum(np.abs(lags) / _RANGE, 1)
    return np.asarray((1 - share) * np.cos(np.pi * share) + np.sin(np.pi * share) / np.pi)
