"""Finding the period of a season.

The mean squared difference between samples dips at each lag where the stream repeats. As in YIN
(de Cheveigné and Kawahara, 2002), a dip is measured against the lags before it, so that a wandering
level makes none.
"""

import numpy as np
import scipy.fft

from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared

_FEWEST = 16
_SHALLOWEST = 0.9  # a dip to more than this gains too little
_CHANCE = 4.5  # standard errors of a dip that noise may make
_A_HALF_LIFE = 0.7  # independent pairs, by Bartlett's (1946) variance for a Gaussian correlation
_FEW_CYCLES = 0.12  # the standard error of a dip that is seen once
_TOLERANCE = 1.5  # by which a period may repeat worse than its multiple


def find_period(samples: Array, current: int = 0) -> int:
    """The period that is seen at least twice and repeats best, or 0. Samples may be NaN.

    The `current` one stays while no other is clearly better.
    """
    present = ~np.isnan(samples)
    if np.count_nonzero(present) < _FEWEST:
        return 0
    first = present.argmax()
    differences, pairs, powers = _differences(samples[first:], present[first:])
    lags = np.arange(2, len(differences) - 1)
    running = np.cumsum(differences)
    usual = (running[lags - 1] - running[lags // 2 - 1]) / (lags - lags // 2)
    here = differences[lags]
    depths = here / usual
    # Where differences grow with the lag, neighbouring pairs are alike and count for less.
    telling = pairs[lags] * _evenness(samples)
    # The first lag overstates that for a smooth stream, so see too when they are half grown.
    half_grown = np.searchsorted(np.maximum.accumulate(differences), usual / 2).clip(1)
    independent = np.maximum(2 * differences[1] / here, _A_HALF_LIFE / half_grown)
    errors = (telling * np.minimum(independent, 1)) ** -0.5
    # A wandering level may also come back by chance, once or twice.
    errors = np.maximum(errors, _FEW_CYCLES * lags / pairs[lags])
    dips = (here <= differences[lags - 1]) & (here <= differences[lags + 1])
    bounds = depths * np.exp(_CHANCE * np.minimum(errors, 10))
    dips &= (depths < _SHALLOWEST) & (bounds < 1)
    # A lone event drops out at the lag that pairs it with a missing sample, which is no repetition.
    dips &= powers[lags] > usual / 4
    if not dips.any():
        return 0
    best = np.flatnonzero(dips)[bounds[dips].argmin()]
    # Each multiple of a period repeats as well as it does, and the best of them is so by chance.
    cycles = lags[best] / lags
    divides = np.abs(cycles - np.rint(cycles)) <= 0.02 * np.rint(cycles)
    close = 1 - depths >= 0.8 * (1 - depths[best])
    shortest = (dips & divides & close & (here <= _TOLERANCE * here[best])).argmax()
    period = int(lags[shortest])
    near = np.flatnonzero(np.abs(lags - period) <= period // 50)
    period = int(lags[near[here[near].argmin()]])
    if current in lags[near] and differences[current] <= 1.05 * differences[period]:
        return int(current)
    return period


def _evenness(samples: Array) -> float:
    """The share of the steps that make up their power: 1 if they are Gaussian.

    Any two great events repeat at the lag between them, so they count as two and no more.
    """
    steps = np.abs(np.diff(samples[~np.isnan(samples)]))
    if not steps.any():
        return 1.0
    steps /= steps.max()
    return float(min(np.pi / 2 * steps.mean() ** 2 / np.mean(steps**2), 1))


def _differences(samples: Array, present: Array) -> tuple[Floats, Floats, Floats]:
    """By lag, up to half the length: the pairs' mean squared difference, number and mean power.

    A steady rise adds nothing, for the differences are taken about their own mean.
    """
    count = len(samples)
    lags = count // 2 + 2
    values = np.where(present, samples - samples[present].mean(), 0)
    values /= max(np.abs(values).max(), 1e-300)
    size = scipy.fft.next_fast_len(count + lags)
    spectrum = scipy.fft.fft(values, size)
    power = squared(values)
    if present.all():
        pairs = count - np.arange(lags, dtype=float)
        energy = np.cumsum(power)[::-1][:lags] + np.cumsum(power[::-1])[::-1][:lags]
        explained = squared(np.cumsum(values[::-1])[::-1][:lags] - np.cumsum(values)[::-1][:lags])
    else:
        mask = scipy.fft.fft(present, size)
        pairs = np.rint(scipy.fft.ifft(squared(mask))[:lags].real)
        energy = scipy.fft.ifft(2 * (scipy.fft.fft(power, size) * mask.conj()).real)[:lags].real
        # Where weekends are missing, a lag's own mean may be all the difference between two days.
        times = np.where(present, np.arange(count) - np.flatnonzero(present).mean(), 0)
        slope = values @ times / (times @ times)
        sums = scipy.fft.ifft(spectrum * mask.conj())
        own = sums[:lags] - sums[-np.arange(lags)]
        steady = slope * np.arange(lags) * pairs
        explained = squared(own) - squared(own - steady)
    products = scipy.fft.ifft(squared(spectrum))[:lags].real
    pairs = np.maximum(pairs, 1)
    differences = (energy - 2 * products) / pairs - explained / pairs**2
    return np.maximum(differences, 1e-12), pairs, energy / pairs
