"""The shape of `envelope=`: each amplitude is a polynomial in time about the window's centre.

This is the Taylor-Fourier fit (Platas-Garza and de la O Serna, 2010).
"""

import numpy as np
from numpy.polynomial import legendre

from streamreg.core.types import Array, Floats
from streamreg.tracker.shapes import Frames, Shape


class Envelope(Shape):
    placed = True

    def __init__(self, order: int, weights: Floats) -> None:
        """The polynomials are orthonormal under the rows' `weights`.

        So they are well conditioned under any taper.
        """
        if np.count_nonzero(weights) <= order:
            raise ValueError(f"envelope {order} needs more than {order} samples with a weight")
        self.copies = order + 1
        self.bandwidth = order / 5
        table = legendre.legvander(np.linspace(-1, 1, len(weights)), order)
        triangle = np.linalg.qr(table * np.sqrt(weights / weights.sum())[:, None], "r")
        self._series = np.linalg.inv(triangle)
        """A Legendre series in each column."""

    def columns(self, columns: Array, places: Floats) -> Array:
        return np.concatenate([columns * each for each in legendre.legval(places, self._series)])

    def root(self, root: Array) -> Array:
        """If all orders were equally likely, the empty ones would have a steady tone shrunk."""
        deviations = np.repeat(0.5 ** np.arange(self.copies), len(root) // self.copies)
        return deviations[:, None] * root

    def readout(self, readout: Array) -> Array:
        """To the value and the derivatives at the centre."""
        derivatives = [
            legendre.legval(0, legendre.legder(self._series, k)) for k in range(self.copies)
        ]
        mapped: Array = np.kron(derivatives, np.eye(len(readout) // self.copies)) @ readout
        return mapped

    def fields(self, values: Array, frequencies: Floats, frames: Frames) -> dict[str, Array]:
        """The phase is the imaginary part of the envelope's logarithm."""
        half = frames.half[..., None]
        fields = {"centre_time": frames.centre}
        with np.errstate(all="ignore"):
            first = values[..., 1, :] / values[..., 0, :]
            fields["centre_frequency"] = frequencies + first.imag / (2 * np.pi * half)
            if self.copies > 2:
                second = values[..., 2, :] / values[..., 0, :] - first**2
                fields["rocof"] = second.imag / (2 * np.pi * half**2)
        return fields
