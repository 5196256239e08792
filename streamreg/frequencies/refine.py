"""Frequencies refined by least squares: Gauss-Newton steps, with the amplitudes projected out."""

from typing import NamedTuple

import numpy as np

from streamreg._types import Array, Floats
from streamreg.factor.spectrum import squared

_JITTER = 1e-11  # keeps tones that meet from making the equations singular
_LONGEST_STEP = 0.4  # in resolution cells: beyond this the linearisation points anywhere
_NOISELESS = 1e-16  # a smaller share of the energy left over is rounding


class ToneFit(NamedTuple):
    frequencies: Floats
    rss: float
    residual: Array
    worth: Floats
    """For each frequency, how much the RSS would rise without its tones."""
    step: Floats
    gain: float
    """How much the step should lower the RSS."""


class Window:
    """Samples with none missing, and their times in samples. Real ones get a mean of their own.

    Each frequency stands for `harmonics` tones, at its multiples.
    """

    def __init__(self, values: Array, times: Floats, harmonics: int = 1) -> None:
        self.real, self.span = values.dtype.kind != "c", max(float(np.ptp(times)), 1.0)
        values = values - values.mean() if self.real else values
        self.values = values / max(np.abs(values).max(), 1e-300)
        self.times = times - (times[0] + times[-1]) / 2
        self.energy = float(squared(self.values).sum())
        self._multiples = np.arange(1, harmonics + 1)

    def fit(self, frequencies: Floats) -> ToneFit:
        count, y = len(frequencies), self.values
        if not count:
            return ToneFit(frequencies, self.energy, y, frequencies, frequencies, 0.0)
        cycles = np.outer(np.outer(self._multiples, frequencies), self.times)
        basis = phasors = np.exp(2j * np.pi * cycles)
        if self.real:
            basis = np.concatenate([phasors.real, -phasors.imag])
            basis -= basis.mean(axis=1, keepdims=True)
        adjoint = basis.conj()
        inverse = np.linalg.inv(adjoint @ basis.T + _JITTER * len(y) * np.eye(len(basis)))
        amplitudes = inverse @ (adjoint @ y)
        residual = y - amplitudes @ basis
        worth = (squared(amplitudes) / inverse.diagonal().real).reshape(-1, count).sum(axis=0)

        if self.real:
            amplitudes = amplitudes[: len(phasors)] + 1j * amplitudes[len(phasors) :]
        rates = 2j * np.pi * amplitudes * np.repeat(self._multiples, count)
        slopes = (rates[:, None] * phasors).reshape(-1, count, len(y)).sum(axis=0) * self.times
        if self.real:
            slopes = slopes.real - slopes.real.mean(axis=1, keepdims=True)
        slopes -= (inverse @ (adjoint @ slopes.T)).T @ basis
        curvature, pull = (slopes.conj() @ slopes.T).real, (slopes.conj() @ residual).real
        rss = max(float(np.vdot(residual, residual).real), _NOISELESS * self.energy, 1e-300)
        # The damping is a prior of one cell's width, so a tone that the data hardly fix stays put.
        damping = rss / len(y) * self.span**2 + _JITTER * curvature.diagonal()
        step = np.linalg.solve(curvature + np.diag(damping), pull)
        return ToneFit(frequencies, rss, residual, worth, step, float(step @ pull))

    def refine(self, frequencies: Floats, steps: int = 20, tolerance: float = 1e-3) -> ToneFit:
        """Descend until a step would gain less than `tolerance` of one sample's noise."""
        fit, reach = self.fit(frequencies), 1.0
        longest = _LONGEST_STEP / self.span
        for _ in range(steps):
            if not fit.gain * reach > tolerance * fit.rss / len(self.values):
                break
            trial = self.fit(fit.frequencies + reach * np.clip(fit.step, -longest, longest))
            fit, reach = (trial, 1.0) if trial.rss < fit.rss else (fit, reach / 4)
        return fit
