"""The shape of `envelope=`: each amplitude is a polynomial in time about the window's centre.

This is the Taylor-Fourier fit (Platas-Garza and de la O Serna, 2010).
"""

import math

import numpy as np
from numpy.polynomial import legendre

from streamreg.core.types import Array, Floats
from streamreg.tracker.shapes import Extents, Shape

_CURVE_REACH = 1.1  # cycles per window: any curve follows a tone that far off, if roughly
_CLEAR = 4.0  # error bars that an amplitude must exceed before its drift is believed


class Envelope(Shape):
    placed = True

    def __init__(self, order: int, weights: Floats) -> None:
        """The polynomials are orthonormal under the rows' `weights`.

        So they are well conditioned under any taper.
        """
        if np.count_nonzero(weights) <= order:
            raise ValueError(f"envelope {order} needs more than {order} samples with a weight")
        self.copies = order + 1
        self.bandwidth = max(order / 5, _CURVE_REACH if order > 1 else 0)
        places = np.linspace(-1, 1, len(weights))
        shares = weights / weights.sum()
        table = legendre.legvander(places, order)
        triangle = np.linalg.qr(table * np.sqrt(shares)[:, None], "r")
        self._series = np.linalg.inv(triangle)
        """A Legendre series in each column."""
        self.kernel = shares * (table @ (self._series @ legendre.legval(0, self._series)))
        """Each sample's share in the value at the centre, by least squares on a full window."""
        self._leaks = {
            power: self.kernel @ places**power / math.factorial(power)
            for power in (order + 1, order + 2)
        }
        """How much of each of the next two derivatives that value takes up."""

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

    def bars(self, bars: Floats, values: Array) -> Floats:
        """With the error that the polynomial makes of a steady drift, or of a steady chirp.

        That envelope is `exp(a x + b x² / 2)`. Hermite's recurrence bounds its derivatives.
        """
        value = values[..., 0, :]
        with np.errstate(all="ignore"):
            inverse = np.nan_to_num(value.conj() / (abs(value) ** 2 + (_CLEAR * bars) ** 2))
            drift = values[..., 1, :] * inverse
            bend = abs(values[..., 2, :] * inverse - drift**2) if self.copies > 2 else 0
            sizes = [abs(value), abs(drift * value)]
            for power in range(1, self.copies + 1):
                sizes.append(abs(drift) * sizes[-1] + power * bend * sizes[-2])
            error = sum(abs(leak) * sizes[power] for power, leak in self._leaks.items())
        widened: Floats = np.hypot(bars, error)
        return widened

    def fields(self, values: Array, frequencies: Floats, extents: Extents) -> dict[str, Array]:
        """The phase is the imaginary part of the envelope's logarithm."""
        half = extents.half[..., None]
        fields = {"centre_time": extents.centre}
        with np.errstate(all="ignore"):
            first = values[..., 1, :] / values[..., 0, :]
            fields["centre_frequency"] = frequencies + first.imag / (2 * np.pi * half)
            if self.copies > 2:
                second = values[..., 2, :] / values[..., 0, :] - first**2
                fields["rocof"] = second.imag / (2 * np.pi * half**2)
        return fields
