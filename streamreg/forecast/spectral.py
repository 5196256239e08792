"""Models that are sums of sinusoids: on a Doppler grid, and at estimated frequencies.

The grid's prior variances are learned by the evidence updates of MacKay (1992).
Time is counted from the window's middle, which makes a complete window's Gram matrix real.
"""

import cmath
import math
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.linalg.lapack import zgesv

from streamreg._simd.jit import kernel
from streamreg.core.types import Array, Floats, Ints
from streamreg.forecast.normal import fit_normal
from streamreg.linalg.spectrum import squared
from streamreg.tracker.frequencies.refine import Window
from streamreg.tracker.frequencies.search import revise

_LINES = 48  # frequencies on the grid
_FINENESS = 4  # grid steps to the window's resolution
_OCCUPIED = 10.0  # a bin this far above the median holds signal
_UPDATES = 3
_MOST_TONES = 10
_BUDGET = 24  # trial fits: a stream that needs more is not a few steady tones
_JITTER = 1e-12  # of the strongest line's energy: keeps a filter's equations regular


class SpectralFilters(NamedTuple):
    filters: Array
    """(horizons, window)"""
    filled: Array
    """The window, with the model's values for those missing."""


class SinusoidFit:
    """A window's fit at some frequencies, each with a prior variance."""

    def __init__(self, values: Array, present: Array, frequencies: Floats, prior: Floats) -> None:
        self._values = values
        self._absent = np.flatnonzero(~present)
        self.frequencies = frequencies
        self._adjoint, self._whole = _conjugate_basis(frequencies, len(values))
        gaps = self._adjoint[self._absent]
        self._gram = self._whole - gaps.T @ gaps.conj() if len(gaps) else self._whole + 0j
        self._cross = values @ self._adjoint
        self._totals = float(np.vdot(values, values).real), len(values) - len(gaps)
        self._fit(prior)

    def _fit(self, prior: Floats) -> None:
        root = np.sqrt(prior / max(prior.max(), 1e-300))
        self._root = root
        gram = self._gram * root * root[:, None]
        scaled, self.leverage, self._penalty = fit_normal(gram, self._cross * root, *self._totals)
        self.amplitudes = scaled * root

    def learn(self) -> None:
        """Improve the prior variances by one of MacKay's updates."""
        self._fit(squared(self.amplitudes) / np.maximum(self.leverage, 1e-300))

    def model(self, horizons: Ints) -> SpectralFilters:
        root = self._root[:, None]
        window = len(self._values)
        ahead = np.exp(np.outer(2j * np.pi * self.frequencies, (window - 1) / 2 + horizons))
        normal = self._whole * root * root.T
        normal.flat[:: len(root) + 1] += max(self._penalty, _JITTER * window)
        gains = zgesv(normal, ahead * root)[2] * root
        guesses = (self._adjoint[self._absent] @ self.amplitudes.conj()).conj()
        filled = self._values.copy()
        filled[self._absent] = guesses
        return SpectralFilters((self._adjoint @ gains).T, filled)


def spectral_models(
    values: Array, present: Array, horizons: Ints, real: bool, brief: bool
) -> Iterator[SpectralFilters]:
    """The grid with a sharp prior; a broad one, for a crowd of paths; and its tones, if few."""
    grid = SinusoidFit(values, present, *_occupied(values, present, real))
    grid.learn()
    broad = copy(grid)
    for _ in range(_UPDATES - 1):
        grid.learn()
    yield grid.model(horizons)
    yield broad.model(horizons)
    if len(tones := _tones(grid, values, present, real, _BUDGET // 2 if brief else _BUDGET)):
        yield SinusoidFit(values, present, tones, np.ones(len(tones))).model(horizons)


def _spacing(present: Array) -> int:
    """If only every nth sample is present, n. Of tones that look alike there, take the slowest."""
    return 1 if present.all() else max(int(np.gcd.reduce(np.diff(np.flatnonzero(present)))), 1)


def _occupied(values: Array, present: Array, real: bool) -> tuple[Floats, Floats]:
    """The periodogram's strongest frequencies, thinned if the band is wide, and their power."""
    size = _FINENESS * len(values)
    seen = values[present.argmax() :]
    taper = np.sin((np.arange(len(seen)) + 0.5) * (np.pi / len(seen)))
    power = squared(scipy.fft.fft(seen * taper, size))
    if real:
        power[1:] += power[:0:-1]
        power[0] *= 2
    # Smoothing over one resolution cell keeps a fade between two paths inside the band.
    step = _FINENESS // 2
    wrapped = np.concatenate([power[-step:], power, power[:step]])
    smooth = power + (wrapped[: -2 * step] + wrapped[2 * step :])
    floor = np.partition(smooth[::_FINENESS], len(values) // 2)[len(values) // 2]
    highest = size // (2 * _spacing(present))
    smooth[highest + 1 : size - highest] = 0
    thinning = 2 if np.count_nonzero(smooth > _OCCUPIED * floor) > 1.5 * _LINES else 1
    bins = thinning * np.sort(np.argpartition(smooth[::thinning], -_LINES)[-_LINES:])
    return bins / size, smooth[bins]


def _tones(grid: SinusoidFit, values: Array, present: Array, real: bool, budget: int) -> Floats:
    """The peaks of the grid's amplitudes, refined by least squares."""
    size = np.abs(grid.amplitudes)
    cycles = grid.frequencies
    apart = np.abs(cycles[:, None] - cycles)
    near = np.minimum(apart, 1 - apart) * len(values) < 1.1
    # A peak is the largest within about a resolution cell, and the data fix an amplitude there.
    peaks = (size >= (near * size).max(axis=1)) & (near @ grid.leverage > 1)
    if real:
        peaks &= (cycles > 0) & (cycles < 0.5)
    if not 0 < peaks.sum() <= _MOST_TONES:
        return np.empty(0)
    times = np.flatnonzero(present).astype(float)
    samples = (values.real if real else values)[present]
    window = Window(samples, times, steps=6, tolerance=2.0, budget=budget)
    found = revise(window, cycles[peaks, None], _MOST_TONES, local=False).frequencies
    if not len(found) or window.budget <= 0:
        return np.empty(0)
    if (spacing := _spacing(present)) > 1:
        found = found - np.rint(found * spacing) / spacing
    return np.concatenate([found, [0], -found]) if real else found


@kernel
def _conjugate_basis(frequencies: Floats, window: int) -> tuple[Array, Floats]:
    """`conj(A)` and `A^H A`, for the columns `exp(2πj f t)` over a complete window."""
    n = len(frequencies)
    basis = np.empty((window, n), np.complex128)
    gram = np.empty((n, n))
    turns = np.empty(n, np.complex128)
    for i in range(n):
        turns[i] = cmath.exp(-2j * math.pi * frequencies[i])
        basis[0, i] = cmath.exp(1j * math.pi * frequencies[i] * (window - 1))
        for j in range(i + 1):
            # Whole cycles change only the sign, and would make both sines vanish inexactly.
            whole = round(frequencies[i] - frequencies[j])
            angle = math.pi * (frequencies[i] - frequencies[j] - whole)
            total = math.sin(window * angle) / math.sin(angle) if angle else window
            gram[i, j] = gram[j, i] = -total if whole * (window - 1) % 2 else total
    for t in range(1, window):
        before = basis[t - 1]
        row = basis[t]
        for i in range(n):
            row[i] = before[i] * turns[i]
    return basis, gram
