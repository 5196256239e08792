"""ESPRIT: frequencies from the shift invariance of a window's signal subspace."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg.arrays.covariance import SnapshotCovariance
from streamreg.core.types import Array, Floats

_LONGEST_SNAPSHOT = 48
_SPARSEST = 5  # a long window's snapshots overlap so much that one in this many will do
_FAINTEST = 1e-6  # singular values further below the largest count as noise of that level


def esprit(samples: Array, most: int) -> Floats:
    """At most `most` frequencies in cycles a sample; only those above 0, for real samples.

    A missing sample must be given as 0.
    """
    real = samples.dtype.kind != "c"
    half = min(len(samples) // 3, _LONGEST_SNAPSHOT) // 2
    if half < 1 or not samples.any():
        return np.empty(0)
    # Sums and differences about a snapshot's middle average forwards and backwards in time, and
    # leave a real covariance.
    lagged = sliding_window_view(samples, 2 * half)[:: min(len(samples) // 400 * 2 + 1, _SPARSEST)]
    late = lagged[:, half:]
    early = lagged[:, half - 1 :: -1]
    even = late + early
    odd = late - early
    snapshots = np.block([[even.real, odd.imag], [even.imag, -odd.real]])
    covariance = SnapshotCovariance(window=len(snapshots))
    covariance.update(snapshots)
    left, singular, _ = covariance.svd()
    rank = _order(singular, len(lagged), real, most * (2 if real else 1))
    signal = left[:half, :rank] + 1j * left[half:, :rank]
    signal = np.concatenate([signal[::-1].conj(), signal])
    shift = np.linalg.lstsq(signal[:-1], signal[1:])[0]
    found = np.angle(np.linalg.eigvals(shift)) / (2 * np.pi)
    return np.sort(found[(found > 1e-9) & (found < 0.5 - 1e-9)] if real else found)


def _order(singular: Floats, snapshots: int, real: bool, most: int) -> int:
    """The subspace's size, by minimum description length."""
    power = np.maximum(singular / singular[0], _FAINTEST)[::-1] ** 2
    rest = np.arange(1, len(power) + 1)
    misfit = (rest * np.log(np.cumsum(power) / rest) - np.cumsum(np.log(power)))[::-1]
    rank = rest - 1
    cost = rank * (2 * len(power) - rank + 1) / 4 * np.log(snapshots)
    return int(np.argmin((snapshots * misfit / (2 if real else 1) + cost)[: most + 1]))
