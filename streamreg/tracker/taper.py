"""The shape of `taper=`: a weight for each place in the window."""

from typing import Any

import numpy as np

from streamreg.core.model import row_weights
from streamreg.core.types import Floats
from streamreg.tracker.shapes import Shape


class Taper(Shape):
    placed = True

    def __init__(self, taper: Any, window: int) -> None:
        """`taper` is the weights, or a list of a window's name and its parameters."""
        named = isinstance(taper, list)
        self._weights = row_weights(
            _named(*taper, size=window) if named else taper, window, "taper"
        )
        if not self._weights.any():
            raise ValueError("taper must have a weight above 0")

    def weights(self, weights: Floats) -> Floats:
        return weights * self._weights


def _named(name: str, *parameters: float, size: int) -> Floats:
    # Imported late: it takes most of a second.
    from scipy.signal import get_window

    try:
        weights: Floats = get_window((name, *parameters), size, fftbins=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"taper {name!r} is not one that SciPy can make: {error}") from None
    return np.where(np.abs(weights) < 1e-15, 0.0, weights)
