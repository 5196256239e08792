"""Nulls from the jammers' own signatures, for training in which a strong target hides them.

Over M snapshots, a target correlates by chance with each jammer. So minimum-variance weights let
every jammer through at the target's power over M, whatever the loading. Separating the sources
avoids that, as rebuilding the interference's covariance does (Gu and Leshem, 2012). Here they are
separated by their constant modulus, which needs no geometry and ignores phase errors.
"""

from collections.abc import Callable

import numpy as np

from streamreg._simd.jit import kernel
from streamreg.arrays.loading.protection import unmixed
from streamreg.arrays.loading.sample import Sample
from streamreg.arrays.loading.sizes import reference_gamma
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared

_STRONG = 10.0  # a source's eigenvalue over the noise's
_LEAST_SHARE = 0.4  # of the steering vector's power, for the strong sources to include a target
_RIPPLE = 0.012  # the most of a wave's power by which its magnitudes may miss the steering vector's
_FIRM = 0.2  # the least change of its magnitudes, for a unit change of a signature in the span
_BEYOND_CHANCE = 2.5  # standard deviations


def separating_weights(
    sample: Sample, unit: Array, aim: Floats, is_target: Callable[[Array], bool]
) -> Array | None:
    """With unit gain on `unit`, delay-and-sum's on the targets, and nulls on the other waves.

    None unless there is a strong target, and the snapshots bear the separation out. `aim` is the
    power of `unit` along each of the sample's eigenvectors.
    """
    count = _sources_with_target(sample.eigen, aim, reference_gamma(sample), sample.count)
    if sample.real or not 2 <= count <= sample.dimensions / 2:
        return None
    span = sample.basis[:, :count]
    sizes = np.sqrt(sample.eigen[:count])
    waves = _waves(span, sizes, unit)
    targets = np.array([is_target(wave) for wave in waves.T], bool)
    if len(targets) < count or targets.all() or not targets.any():
        return None
    # Unrelated sources are orthogonal once whitened, but for chance. A wrong signature is not.
    whitened = span.conj().T @ waves / sizes[:, None]
    whitened /= np.linalg.norm(whitened, axis=0)
    overlaps = squared(whitened[:, targets].conj().T @ whitened[:, ~targets])
    by_chance = overlaps.size + _BEYOND_CHANCE * overlaps.size**0.5
    if overlaps.sum() > by_chance * sample.correlation_time / sample.count:
        return None
    spared = np.linalg.qr(np.column_stack([unit, waves[:, targets]])).Q
    nulls = waves[:, ~targets].conj().T
    free = nulls - (nulls @ spared) @ spared.conj().T
    return np.asarray(unit - np.linalg.lstsq(free, nulls @ unit)[0])


@kernel
def _sources_with_target(eigen: Floats, aim: Floats, noise: float, snapshots: int) -> int:
    """How many sources are strong, or 0 if no strong target is among them. Arrays are (rank,)."""
    count = 0
    share = 0.0
    whitened = 0.0
    while count < len(eigen) and eigen[count] > _STRONG * noise:
        share += aim[count]
        whitened += aim[count] / eigen[count]
        count += 1
    target_power = share / whitened
    return count if share >= _LEAST_SHARE and target_power >= snapshots * noise else 0


def _waves(span: Array, sizes: Floats, unit: Array) -> Array:
    """The signatures in a span of eigenvectors, as columns, up to the first that is no wave's.

    Each is sought from the strongest direction of a root of the covariance, less those before.
    """
    waves = np.empty((len(span), 0), complex)
    root = span * sizes
    left = np.eye(len(sizes), dtype=complex)  # projects, in whitened coordinates
    start = span @ (unit @ span.conj())
    for _ in sizes:
        wave = unmixed(span, start, unit)
        whitened = wave @ span.conj() / sizes
        new = left @ whitened
        if not _is_wave(wave, span, unit) or np.linalg.norm(new) < np.linalg.norm(whitened) / 2:
            break
        waves = np.column_stack([waves, wave])
        left -= np.outer(new, new.conj()) / squared(new).sum()
        start = np.linalg.svd(root @ left, full_matrices=False).U[:, 0]
    return waves


def _is_wave(signature: Array, span: Array, unit: Array) -> bool:
    """Whether it has the steering vector's magnitudes, and nothing else near it in the span has."""
    if squared(np.abs(signature) - np.abs(unit)).sum() > _RIPPLE:
        return False
    slopes = np.ascontiguousarray(span * np.exp(-1j * np.angle(signature))[:, None]).view(float)
    # The last singular value is 0, since a common phase changes no magnitude.
    return bool(np.linalg.svd(slopes, compute_uv=False)[-2] > _FIRM)
