"""The shape of `prior_cov=`: the penalty is `λ s^H C⁻¹ s`."""

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core.model import Prior
from streamreg.core.types import Array
from streamreg.tracker.shapes import Shape


class AmplitudePrior(Shape):
    states_prior = True

    def __init__(self, covariance: ArrayLike, tones: int) -> None:
        self._root = Prior(tones, False, None, covariance, False).readout()
        # Amplitudes that are correlated at time 0 have turned apart by a later window.
        self.invariant = not np.tril(self._root, -1).any()

    def root(self, root: Array) -> Array:
        """Each polynomial of an envelope gets the same prior."""
        mapped: Array = np.kron(np.eye(len(root) // len(self._root)), self._root) @ root
        return mapped
