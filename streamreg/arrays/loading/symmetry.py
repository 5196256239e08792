"""Forward-backward averaging: on a symmetric array, a snapshot's mirror image is another.

The mirror image swaps each sensor with the one opposite it, and conjugates. Sums and differences of
opposite sensors then make the whole problem real (Huarng and Yeh, 1991).
"""

import numpy as np

from streamreg.arrays.loading.sample import Sample
from streamreg.core.types import Array, Ints
from streamreg.linalg.svd import Svd, decompose

_ASYMMETRY = 1e-12  # of a steering vector's power


def opposites(vectors: Array) -> Ints | None:
    """Each sensor's opposite, if every row of unit length is its own mirror image.

    A line or a grid, in order, is reversed. A ring is turned half round.
    """
    sensors = np.arange(vectors.shape[1])
    for order in (sensors[::-1], np.roll(sensors, len(sensors) // 2)):
        overlap = np.abs((vectors * vectors[:, order]).sum(axis=1))
        if (overlap > 1 - _ASYMMETRY).all() and (order[order] == sensors).all():
            return order
    return None


def mirrored(sample: Sample, opposite: Ints) -> Sample:
    """The same snapshots, in the eigenvectors of the covariance of them and their images."""
    sensors = np.arange(len(opposite))
    near = (sensors < opposite)[:, None]
    alone = (sensors == opposite)[:, None]
    # A unitary matrix with two entries in a column: on the sensor's own row, and its opposite's.
    own = np.where(alone, 0.5, np.where(near, 1, 1j) * 0.5**0.5)
    other = own.conj()
    turned = (own.conj() * sample.basis + own * sample.basis[opposite]) @ sample.coordinates
    parts = np.ascontiguousarray(turned).view(float)
    left, values, right = decompose(parts, min(2 * sample.rank, sample.dimensions, *parts.shape))
    basis = own * left + (other * left)[opposite]
    svd = Svd(basis, values * sample.scale, np.ascontiguousarray(right).view(complex))
    both = Sample(svd, sample.dimensions, mirrored=True)
    both.correlation_time = sample.correlation_time
    return both
