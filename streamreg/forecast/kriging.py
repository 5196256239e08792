"""A signal between its samples, by ordinary kriging (Cressie, 1993) with a learned spectrum."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import gammaincinv

from streamreg.core.types import Array, Floats, State
from streamreg.forecast.plan import restore_all
from streamreg.linalg.spectrum import squared

MEMORY = 512
"""Even samples that the spectrum is learned from."""
_FEWEST = 24
_KAISER = 7.0
_FLOOR_SHARE = 0.2  # of the frequencies, at least, are taken to hold only noise
_FALSE_SIGNAL = 1e-3  # the chance that noise passes for signal at a frequency
_RANGE = 224  # the lag at which the covariance ends
_FINENESS = 32  # entries of its table for each sample
_QUIETEST = 2e-6  # the least share of noise: the table is no more exact
_UNKNOWN_MEAN = 100.0  # its prior variance
# From four entries in a row to the cubic through them, highest power first.
_CUBIC = np.linalg.inv(np.vander([-1, 0, 1, 2]))


class Kriging:
    """The signal has a power of 1."""

    def __init__(self, real: bool) -> None:
        self._real = real
        # Until they are learned: a flat spectrum to a fifth of the sample rate, and a little noise.
        self._spectrum = 1.0 * (np.abs(scipy.fft.fftfreq(MEMORY)) < 0.2)
        self.noise = np.array([0.02])
        self._tabulate()

    def weights(self, known: Array, noise: Array, wanted: Array) -> Array:
        """(rows, known, wanted): of values at some positions, for the signal at others.

        Each value has its own share of `noise`.
        """
        system = self._covariance(known[:, None, :] - known[:, :, None])
        diagonal = np.arange(known.shape[1])
        system[:, diagonal, diagonal] += noise + _QUIETEST
        return np.linalg.solve(system, self._covariance(wanted[:, None, :] - known[:, :, None]))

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
            return
        self._spectrum[:] = signal
        self.noise[0] = floor * MEMORY / signal.sum()
        self._tabulate()

    def _tabulate(self) -> None:
        padded = np.zeros(MEMORY * _FINENESS)
        padded[np.arange(-MEMORY // 2, MEMORY // 2)] = scipy.fft.fftshift(self._spectrum)
        entries = np.arange(-1, _RANGE * _FINENESS + 3)
        table = scipy.fft.fft(padded / padded.sum())[-entries] * _ending(entries / _FINENESS)
        self._cubics = _CUBIC @ sliding_window_view(table.real if self._real else table, 4).T

    def _covariance(self, lags: Array) -> Array:
        """`E y(t + lag) conj(y(t))`."""
        places = np.minimum(np.abs(lags), _RANGE) * float(_FINENESS)
        entries = places.astype(np.int64)
        places -= entries
        values = self._cubics[0].take(entries)
        for coefficients in self._cubics[1:]:
            values *= places
            values += coefficients.take(entries)
        if not self._real:
            values.imag *= np.sign(lags)
        return np.asarray(values + _UNKNOWN_MEAN)

    def get_state(self) -> State:
        return {"spectrum": self._spectrum, "noise": self.noise}

    def set_state(self, state: State) -> None:
        restore_all(self.get_state(), state)
        self._tabulate()


def _ending(lags: Floats) -> Floats:
    """Bohman's window, which ends the covariance at `_RANGE` and keeps it positive definite."""
    share = np.minimum(np.abs(lags) / _RANGE, 1)
    return np.asarray((1 - share) * np.cos(np.pi * share) + np.sin(np.pi * share) / np.pi)
