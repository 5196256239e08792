"""Finding a source inside the beam, which minimum-variance weights would cancel.

Its *signature*, its true response on the sensors, lies among the strong eigenvectors. So it is
close to the steering vector's projection on them, as in the eigenspace beamformer (Feldman and
Griffiths, 1994). Other sources add a little to that projection. But a wave has the steering
vector's magnitude on every sensor and a mixture does not, which removes them (Agee, 1986).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import kernel
from streamreg.arrays.loading.sample import Aims, Sample
from streamreg.core.types import Array, Floats

_MARGIN = 1.1  # on the mismatch, since a signature is itself an estimate
_MIXING = 5.0  # eigenvalues within this ratio share their sources
_GAP = 1.5  # the least ratio between a weak source's eigenvalue and the noise's below it
_CLEAR = 2.5  # no source is spread across a wider gap
_ALIKE = 10.0  # the ratio within which two eigenvalues are of about the same power
_CROWD = 6
_MOST_STEPS = 50
_SETTLED = 1e-4


class Suspect(NamedTuple):
    """A span of eigenvectors that holds enough of the steering vector to hide a source near it."""

    span: Array
    """(sensors, vectors)"""
    projection: Array
    """Of the steering vector on the span."""
    lone: bool
    """A target is one eigenvalue, where a ridge of clutter is a crowd of about the same power."""


def least_share(mismatch: float) -> float:
    """Of a signature's power along the steering vector, for it to count as within `mismatch`."""
    return max(1 - _MARGIN * mismatch, (1 - mismatch) / 2)


def suspects(sample: Sample, aim: Aims, mismatch: float) -> Iterator[Suspect]:
    """For one aim, strongest first."""
    eigen = sample.eigen
    stop = 0
    while sample.rank:
        anchor, stop = _next_span(eigen, aim.power[0], least_share(mismatch), stop)
        if not 0 < stop < sample.dimensions:
            return
        span = sample.basis[:, :stop]
        alike = (eigen > eigen[anchor] / _ALIKE) & (eigen < eigen[anchor] * _ALIKE)
        yield Suspect(span, span @ aim.inside[0, :stop], int(alike.sum()) < _CROWD)


def unmixed(span: Array, start: Array, vector: Array) -> Array:
    """The signature near `start` in a span, with a steering vector's magnitudes, at unit length."""
    signature = start
    if span.shape[1] > 1 and np.iscomplexobj(signature):
        magnitudes = np.abs(vector)
        adjoint = span.conj().T
        for _ in range(_MOST_STEPS):
            before = signature
            signature = span @ (adjoint @ (magnitudes * np.exp(1j * np.angle(before))))
            if np.linalg.norm(signature - before) < _SETTLED:
                break
    return signature / np.linalg.norm(signature)


def restored(signature: Array, reduced: Sample, whole: Sample) -> Array:
    """A signature in a sample with directions taken out, as it is with them, at unit length."""
    waveform = (signature.conj() @ reduced.basis / np.sqrt(reduced.eigen)) @ reduced.right
    found = whole.basis @ (whole.coordinates @ waveform.conj())
    return np.asarray(found / np.linalg.norm(found))


@kernel
def _next_span(eigen: Floats, aim: Floats, share: float, start: int) -> tuple[int, int]:
    """Which eigenvalue from `start` on holds a source, and how many to keep with it; or 0 of them.

    It is the one by which `share` of the aim's remaining power is reached. The span ends at the
    first clear gap, or else the widest, among those that may be mixed with it. `eigen` and `aim`
    are (rank,).
    """
    rank = len(eigen)
    held = 0.0
    for k in range(start):
        held += aim[k]
    needed = held + share * (1 - held)
    anchor = start - 1
    while held < needed or anchor < start:
        anchor += 1
        if anchor == rank:
            return 0, 0
        held += aim[anchor]
    # Added to both sides of a gap, so that those among the least eigenvalues do not count.
    noise = eigen[3 * rank // 4]
    widest = 1.0 if eigen[anchor] > _ALIKE * noise else _GAP
    stop = 0
    for k in range(anchor, rank):
        if eigen[k] * _MIXING < eigen[anchor]:
            break
        gap = (eigen[k] + noise) / ((eigen[k + 1] if k + 1 < rank else 0.0) + noise)
        if gap > widest:
            widest = gap
            stop = k + 1
        if gap > _CLEAR:
            break
    return anchor, stop
