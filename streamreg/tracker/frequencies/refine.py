"""Frequencies refined by least squares: Gauss-Newton steps, with the amplitudes projected out."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import kernel
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared

_JITTER = 1e-11  # keeps tones that meet from making the equations singular
_LONGEST_STEP = 0.4  # in resolution cells: beyond this the linearisation points anywhere
_EVEN = 1e-3  # how far a step may be from one sample, for a filter to apply
_NOISELESS = 1e-14  # a smaller share of the energy left over counts as rounding


class ToneFit(NamedTuple):
    tones: Floats
    """A row for each: its frequency at mid-window and, if it may drift, its change across it."""
    rss: float
    residual: Array
    partials: Floats
    """As (harmonics, tones): how much the RSS would rise without each."""
    step: Floats
    gain: float
    """How much the step should lower the RSS."""

    @property
    def frequencies(self) -> Floats:
        return self.tones[:, 0]

    @property
    def worth(self) -> Floats:
        return self.partials.sum(axis=0)


class Window:
    """Samples with none missing, and their times in samples. Real ones get a mean of their own.

    Each tone stands for `harmonics` sinusoids, at the multiples of its frequency. Refinement
    stops after `steps`, or when one would gain less than `tolerance` of a sample's noise. Each fit
    spends one of `budget`, and with none left there is no refinement.
    """

    def __init__(
        self,
        values: Array,
        times: Floats,
        harmonics: int = 1,
        steps: int = 20,
        tolerance: float = 1e-3,
        budget: float = math.inf,
    ) -> None:
        self.harmonics = harmonics
        self.real = values.dtype.kind != "c"
        self.span = max(float(times[-1] - times[0]), 1.0)
        if self.real:
            values = values - values[0]
            values -= values.mean()
        self._peak = max(np.abs(values).max(), 1e-300)
        self.values = values / self._peak
        self.times = times - (times[0] + times[-1]) / 2
        self.energy = max(float(squared(self.values).sum()), 1e-300)
        self._multiples = np.arange(1, harmonics + 1)
        self._steps = steps
        self._tolerance = tolerance
        self.budget = budget
        # Cycles of phase for a unit of frequency, and for a unit of drift.
        self._shapes = np.array([self.times, self.times**2 / (2 * self.span)])

    def filtered(self, taps: Array) -> "Window | None":
        """Through an FIR filter; None if too few samples have evenly spaced ones before them."""
        lags = len(taps) - 1
        uneven = np.abs(np.diff(self.times) - 1) > _EVEN
        whole = np.convolve(uneven, np.ones(lags), "valid") == 0
        if 2 * whole.sum() < len(self.values):
            return None
        values = np.convolve(self.values, taps, "valid")
        return Window(values[whole], self.times[lags:][whole], self.harmonics)

    def growth(self, tones: Floats, parts: int) -> Floats:
        """Each tone's worth in the last of so many equal parts, over that in the first."""
        length = max(len(self.values) // parts, 2)
        worths = []
        for part in slice(length), slice(-length, None):
            window = Window(self.values[part], self.times[part], self.harmonics)
            worths.append(window.fit(tones).worth * window._peak**2)
        return worths[1] / (worths[0] + _NOISELESS)

    def rss_with_envelope(self, tones: Floats, tone: int, degree: int) -> float:
        """If the amplitude of that one tone is a polynomial in time."""
        phasors = self._phasors(tones)
        powers = np.polynomial.legendre.legvander(2 * self.times / self.span, degree).T[1:]
        basis = self._basis(np.vstack([phasors, phasors[tone] * powers]))
        residual = self.values - np.linalg.lstsq(basis.T, self.values)[0] @ basis
        return max(float(squared(residual).sum()), _NOISELESS * self.energy)

    def basis(self, tones: Floats) -> Array:
        """As (columns, samples)."""
        return self._basis(self._phasors(tones))

    def _phasors(self, tones: Floats) -> Array:
        partials = (self._multiples[:, None, None] * tones).reshape(-1, tones.shape[1])
        phasors = np.empty((len(partials), len(self.values)), complex)
        _chirps(partials, self.times, self.span, phasors)
        return phasors

    def _basis(self, phasors: Array) -> Array:
        if not self.real:
            return phasors
        # So that a pair of real coefficients, read as one complex number, is the amplitude.
        basis = np.stack([phasors.real, -phasors.imag], axis=1).reshape(
            2 * len(phasors), len(self.values)
        )
        return basis - basis.mean(axis=1, keepdims=True)

    def fit(self, tones: Floats, pinned: Array | None = None) -> ToneFit:
        """Variable projection (Golub and Pereyra, 1973), with Kaufman's Jacobian.

        The step leaves alone the tones that are `pinned`.
        """
        count, terms = tones.shape
        y = self.values
        if not count:
            return ToneFit(tones, self.energy, y, np.empty((1, 0)), tones, 0.0)
        self.budget -= 1
        phasors = self._phasors(tones)
        basis = self._basis(phasors)
        adjoint = basis.conj()
        inverse = np.linalg.inv(adjoint @ basis.T + _JITTER * len(y) * np.eye(len(basis)))
        amplitudes = inverse @ (adjoint @ y)
        residual = y - amplitudes @ basis
        worth = squared(amplitudes) / inverse.diagonal().real
        partials = worth.reshape(len(self._multiples), count, -1).sum(axis=2)

        if self.real:
            amplitudes = amplitudes.view(complex)
        turning = phasors * (2j * np.pi * amplitudes * self._multiples.repeat(count))[:, None]
        if len(self._multiples) > 1:
            turning = turning.reshape(-1, count, len(y)).sum(axis=0)
        if pinned is not None:
            turning[pinned] = 0
        slopes = (turning.real if self.real else turning)[:, None] * self._shapes[:terms]
        slopes = slopes.reshape(-1, len(y))
        if self.real:
            slopes -= slopes.mean(axis=1, keepdims=True)
        slopes -= (inverse @ (adjoint @ slopes.T)).T @ basis
        flat = slopes.view(float)
        curvature = flat @ flat.T
        pull = flat @ residual.view(float)
        rss = max(float(np.vdot(residual, residual).real), _NOISELESS * self.energy, 1e-300)
        # The damping is a prior of one cell's width, so a tone that the data hardly fix stays put.
        damping = rss / len(y) * self.span**2 + _JITTER * curvature.diagonal()
        step = np.linalg.solve(curvature + np.diag(damping), pull)
        gain = float(step @ pull)
        return ToneFit(tones, rss, residual, partials, step.reshape(tones.shape), gain)

    def refine(self, tones: Floats, pinned: Array | None = None) -> ToneFit:
        fit = self.fit(tones, pinned)
        reach = 1.0
        longest = _LONGEST_STEP / self.span * np.array([1, 4])[: tones.shape[1]]
        for _ in range(self._steps):
            worthwhile = fit.gain * reach > self._tolerance * fit.rss / len(self.values)
            if self.budget <= 0 or not worthwhile:
                break
            trial = self.fit(fit.tones + reach * np.clip(fit.step, -longest, longest), pinned)
            fit, reach = (trial, 1.0) if trial.rss < fit.rss else (fit, reach / 4)
        return fit


@kernel
def _chirps(tones: Floats, times: Floats, span: float, out: Array) -> None:
    """`exp(2πj (f t + d t² / 2 span))` for each tone (f) or (f, d), by rotation where t is even."""
    for k in range(len(tones)):
        speed = 2 * math.pi * tones[k, 0]
        bend = math.pi * tones[k, 1] / span if tones.shape[1] > 1 else 0.0
        value = 0j
        turn = 0j
        twist = cmath.exp(2j * bend)
        for n, t in enumerate(times):
            if n % 256 and t - times[n - 1] == 1:
                value = value * turn
                turn = turn * twist
            else:
                value = cmath.exp(1j * (speed + bend * t) * t)
                turn = cmath.exp(1j * (speed + bend * (2 * t + 1)))
            out[k, n] = value
